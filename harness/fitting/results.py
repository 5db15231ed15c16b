"""What is asked of workers, and what they send back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from harness.base.arrays import Array
from harness.question.constraints import Footprint
from harness.question.forecast_rows import HISTORY
from harness.question.metrics import Tallied
from harness.spaces.syntax import Config

FAILURES_IN_A_ROW = 4  # After so many, a family is given up.


@dataclass(frozen=True)
class Proposal:
    """A configuration to try."""

    family: str
    number: int
    config: Config
    sample: int | None = field(default=None, kw_only=True)  # The most rows that it is fitted on.
    without: str = field(default="", kw_only=True)  # A related table whose columns it does not read.

    @property
    def key(self) -> str:
        return f"{self.family}#{self.number}"

    @property
    def is_local(self) -> bool:
        """Whether it forecasts each series from its own history. It then trains on nothing."""
        return bool(self.config.get("preprocess") == HISTORY)


class Timings(NamedTuple):
    """What a time budget needs to know of a trial, besides the `seconds` of its own fits."""

    recipe: float = 0.0  # Seconds to fit its recipe on one fold.
    row: float = 1e-5  # Seconds to preprocess and predict one row.
    shared_recipe: float = 0.0  # Seconds to fit the cached text features, which all recipes share.
    shared_row: float = 0.0  # Seconds to transform one row by those.


@dataclass(frozen=True)
class Trial(Proposal):
    """The result of trying one. Its fields are the keys of a stored trial."""

    status: str = "ok"  # As in `Outcome`.
    reason: str = ""
    seconds: float = 0.0
    limit: float | None = None  # The time limit that it ran into.
    cv: float = float("nan")
    kind: str = ""  # What the estimator gave: "probability", "decision", "number" or "unadjusted".
    rounds: int | None = None  # Where early stopping ended, on average.
    calibration: list[float] | None = None
    values: Array | None = None  # (predictions,) or (predictions, classes), in the order of `Rows.predicted`.
    cut: bool = False  # The time budget ended a booster's rounds.
    timings: Timings = field(default_factory=Timings)
    # Under a scorer, what `Truth.tallies` gave, since it is too slow to compute for every ranking.
    thresholds: list[float | None] = field(default_factory=list)
    tallies: Array | None = None
    is_allowed: bool = True  # Under the run's constraints.
    footprint: Footprint | None = None  # Expected of its final model. Measured only under a limit.

    @property
    def tallied(self) -> Tallied | None:
        return None if self.tallies is None else (self.thresholds, self.tallies)

    @property
    def predictions(self) -> Array:
        assert self.values is not None
        return self.values


@dataclass(frozen=True)
class FoldModel:
    """The last fold's fitted recipe and `Learner`, each pickled after the code that it needs."""

    steps: bytes
    learner: bytes


@dataclass(frozen=True)
class FoldResult:
    """One fold of a trial, whose fields of the same names these are."""

    fold: int
    values: Array
    kind: str
    rounds: int | None
    cut: bool
    seconds: float
    timings: Timings
    model: FoldModel | None
    is_allowed: bool = True
    footprint: Footprint | None = None


def given_up_at(trials: dict[int, Trial]) -> int | None:
    """Return the number of the trial that ended a family's search, whatever the order of finishing."""
    failures = 0
    for number in range(len(trials)):
        if number not in trials:
            break
        failures = 0 if trials[number].status == "ok" else failures + 1
        if failures == FAILURES_IN_A_ROW:
            return number
    return None


def counted(trials: dict[int, Trial]) -> list[Trial]:
    """Return the trials in order, up to the one at which the family was given up."""
    last = given_up_at(trials)
    return [trials[number] for number in sorted(trials) if last is None or number <= last]


@dataclass(frozen=True)
class FinalFit:
    """What is kept of a final model, apart from the model itself."""

    train: Array  # Its predictions for `Rows.train_sample` of this size.
    test: Array | None
    weights: int | None  # How many a linear model has.
    zero_weights: int | None
    seconds: float
    footprint: Sequence[float] | None  # A `Footprint`, if it is known.
    lines: Sequence[Sequence[Any]]  # Each a `Line`: the whole model, or a linear one's coefficients.
    is_whole: bool
    test_failure: str = ""
    shortcut: str = ""  # For lack of time: "fold" if it is the last fold's model, "cut" if it lacks rounds.
    embeds: bool = False  # It needs the run's text model, which its footprint leaves out.
    recipe: str = ""  # The checksum of its fitted recipe, which the members of an ensemble can share.
    recipe_footprint: Sequence[float] = (0.0, 0.0)  # That part of its `footprint`.
    figures: Sequence[Sequence[Any]] = ()  # The objective's `printed_figures`.


def joint_footprint(fits: Iterable[FinalFit]) -> Footprint:
    """Return that of these models together. A recipe that several have counts once."""
    total, recipes = np.zeros(2), set()
    for fit in fits:
        total += fit.footprint or (0, 0)
        if fit.recipe and fit.recipe in recipes:
            total -= fit.recipe_footprint
        recipes.add(fit.recipe)
    return Footprint(*total.tolist())
