"""Everything that the pages say about a run, with the warnings that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import listing
from harness.base.settings import FEATURE_ROLES
from harness.fitting.results import Refit, Trial
from harness.question.metrics import Goal
from harness.question.objective import TwoClasses
from harness.question.rows import Rows
from harness.stats.ranking import Ranking, Standing
from harness.stats.resampling import comparable
from harness.stats.thresholds import operating_points
from harness.store.conclusion import Conclusion
from harness.store.folder import Folder
from harness.store.log import LOG_FILE
from harness.store.manifest import Manifest, RowNames

_HEAVY_TAIL_SHARE = 0.3  # Of the squared error, in the worst 1% of rows. Normal errors have 8% there.
_FEW_GROUPS = 20


@dataclass(eq=False)
class Entry:
    """A row of the leaderboard."""

    name: str
    status: str
    reason: str = ""
    trials: list[Trial] = field(default_factory=list)
    standing: Standing | None = None
    members: list[Trial] = field(default_factory=list)
    refit: Refit | None = None  # The first member's.
    shortcuts: frozenset[str] = frozenset()  # Those of all its members' refits.
    train: float | None = None
    train_precision: float | None = None
    train_recall: float | None = None
    cv_precision: float | None = None
    cv_recall: float | None = None
    test: float | None = None
    test_failure: str = ""
    kaggle: float | None = None
    submission: bytes | None = None

    @property
    def seconds(self) -> float:
        return sum(trial.seconds for trial in self.trials)

    def out_of_fold(self, goal: Goal) -> Array:
        assert self.standing
        return self.standing.blend(goal.objective, {trial.key: trial.predictions for trial in self.members})


@dataclass(frozen=True)
class Summary:
    folder: Folder
    manifest: Manifest
    rows: Rows
    names: RowNames
    conclusion: Conclusion
    entries: list[Entry]  # The recommended one first; those with no score last.
    test_rows: int
    labelled_rows: int
    test_range: tuple[float, ...] | None  # Where the first row's test score should fall.
    damage: list[str]
    test_is_weighted: bool
    is_competition: bool

    @property
    def goal(self) -> Goal:
        return self.manifest.goal

    @property
    def ranking(self) -> Ranking | None:
        return self.conclusion.ranking

    @property
    def ranked(self) -> list[tuple[Entry, Standing]]:
        return [(entry, entry.standing) for entry in self.entries if entry.standing]

    @property
    def features(self) -> list[str]:
        return [name for name, role in self.manifest.roles.items() if role.name in FEATURE_ROLES]

    @property
    def has_model(self) -> bool:
        return any(entry.name != "baseline" for entry, _ in self.ranked)

    @property
    def baseline(self) -> float | None:
        return next((standing.estimate for entry, standing in self.ranked if entry.name == "baseline"), None)

    @property
    def constant_costs(self) -> dict[str, float]:
        """Under costs, the cost of a row if every row gets one label, by that label."""
        objective, truth = self.goal.objective, self.rows.truth
        if not objective.costs:
            return {}
        means = np.average(np.array(objective.costs)[truth.y], 0, truth.weights).tolist()
        return dict(zip(objective.labels, means, strict=True))

    @property
    def own(self) -> list[tuple[Entry, Standing]]:
        """The rows of the models that the user brought."""
        return [(entry, standing) for entry, standing in self.ranked if self.is_own(entry)]

    def is_own(self, entry: Entry) -> bool:
        return entry.name in self.manifest.families and self.manifest.families[entry.name].is_own

    def beats(self, standing: Standing) -> bool:
        """Whether the recommendation is better than this row by more than chance."""
        is_first = standing.name == self.entries[0].name
        return not is_first and min(self.goal.metric.sign * end for end in standing.gap or (0,)) > 0

    def likeliest_class_score(self, entry: Entry) -> float:
        objective = self.goal.objective
        likeliest = objective.perfect(entry.out_of_fold(self.goal).argmax(axis=1))
        return self.rows.truth.score(likeliest)

    @cached_property
    def operating_points(self) -> pd.DataFrame | None:
        if not (isinstance(self.goal.objective, TwoClasses) and self.ranked):
            return None
        entry, standing = self.ranked[0]
        return operating_points(
            self.rows.truth, self.goal.objective, entry.out_of_fold(self.goal), standing.threshold
        )

    @property
    def passed_over(self) -> list[str]:
        """The rows with a better estimate than the recommended one."""
        values = {entry.name: comparable(s.estimate, self.goal.metric.sign) for entry, s in self.ranked}
        return [name for name, value in values.items() if value > values[self.entries[0].name]]

    @property
    def cheapest_tie(self) -> Entry | None:
        tied = [entry for entry, standing in self.ranked if standing.tied]
        return min(tied, key=lambda entry: sum(trial.seconds for trial in entry.members), default=None)

    @property
    def train_rows(self) -> int:
        """How many rows the `train` scores were measured on."""
        return min((len(e.refit.train) for e in self.entries if e.refit), default=len(self.rows.y))

    @property
    def test_is_in_range(self) -> bool:
        span, test = self.test_range, self.entries[0].test
        return span is None or test is None or span[0] - 1e-9 <= test <= span[1] + 1e-9

    @cached_property
    def warnings(self) -> list[str]:
        return [*self._verdict_warnings(), *self.manifest.warnings, *self.damage]

    def _verdict_warnings(self) -> Iterator[str]:
        if not self.has_model:
            yield "No model could be fitted."
        elif self.ranking and not self.ranking.beats_baseline:
            yield (
                "Nothing beats the baseline: no model is measurably better than one that ignores every "
                "column."
            )
        shifts = self.manifest.test_shifts
        differences = f"The test rows differ from the training rows: {listing(shifts or (), 20, '; ')}."
        if not self.test_is_in_range:
            unchecked = (
                "`harness search --out` with this folder compares their columns with the training rows'."
            )
            alike = (
                "No column differs clearly from the training rows, so the cause is chance, or a change in "
                "how the target follows from the columns."
            )
            cause = differences if shifts else unchecked if shifts is None else alike
            yield f"The test score is outside the expected range. {cause}"
        elif shifts:
            yield differences
        if self.ranked and self.goal.metric.squares_errors:
            truth = self.rows.truth
            squares = np.sort(truth.weights * (self.entries[0].out_of_fold(self.goal) - truth.y) ** 2)
            worst = squares[-max(2, len(squares) // 100) :].sum() / (squares.sum() or 1)
            if worst > _HEAVY_TAIL_SHARE and len(squares) >= 50:
                yield (
                    f"Errors are heavy-tailed: the worst few rows make {worst:.0%} of the squared error, so "
                    "the interval may be too narrow. --metric mae is steadier."
                )
        groups = self.rows.metadata.groups
        if groups is not None and (distinct := len(np.unique(groups))) < _FEW_GROUPS:
            yield f"There are only {distinct} groups, so the interval may be too narrow."
        if broken := [f"{e.name} ({e.status})" for e in self.entries if e.status not in ("ok", "skipped")]:
            yield f"No result for {listing(broken)}. The reasons are below the table."
        for entry in (each for each in self.entries if self.is_own(each) and not each.standing):
            roles = self.manifest.roles.items()
            withheld = [repr(name) for name, role in roles if role.name not in (*FEATURE_ROLES, "target")]
            hint = f" It is not given {listing(withheld)}. If it needs one, declare its role in `columns`."
            yield f"Nothing was compared with {entry.name}, which has no result.{hint if withheld else ''}"
        if failed := [entry for entry in self.entries if entry.test_failure]:
            yield (
                f"No submission from {listing(entry.name for entry in failed)}: predicting the test rows "
                f"failed with {failed[0].test_failure} (details in {LOG_FILE})."
            )
        if failure := self.conclusion.importance_failure:
            yield f"Measuring importance failed for {failure} (details in {LOG_FILE})."
        if unfitted := [entry.name for entry, _ in self.ranked if entry.refit is None]:
            yield (
                f"Left out for lack of time, or not finished: the refit of {listing(unfitted)}. "
                "`harness search --out` with this folder makes it."
            )
