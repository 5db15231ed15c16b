"""One trial: a configuration's out-of-fold predictions."""

import time
from dataclasses import dataclass, replace

import numpy as np

from harness.fitting.calibration import cross_calibrated
from harness.fitting.learner import Learner
from harness.fitting.workspace import Workspace
from harness.metrics import Array
from harness.recipes.objects import resolve
from harness.spaces.family import Family
from harness.spaces.syntax import Config

FAILURES_IN_A_ROW = 4


@dataclass(frozen=True)
class Trial:
    family: str
    number: int
    config: Config
    status: str = "ok"  # Or "failed", "timeout", "crashed".
    reason: str = ""
    seconds: float = 0.0
    limit: float | None = None  # The time limit that it ran into.
    cv: float = float("nan")
    kind: str = ""  # What the estimator gave: "probability", "decision" or "number".
    rounds: int | None = None  # Where early stopping ended, on average.
    calibration: list[float] | None = None
    values: Array | None = None  # Probabilities or numbers, in the order of `Rows.predicted`.

    @property
    def key(self) -> str:
        return f"{self.family}#{self.number}"

    @property
    def predictions(self) -> Array:
        assert self.values is not None
        return self.values


def given_up_at(trials: dict[int, Trial]) -> int | None:
    """The last trial that counts. It follows from the numbers, so not from the order of finishing."""
    failures = 0
    for number in range(len(trials)):
        if number not in trials:
            break
        failures = 0 if trials[number].status == "ok" else failures + 1
        if failures == FAILURES_IN_A_ROW:
            return number
    return None


def counted(trials: dict[int, Trial]) -> list[Trial]:
    last = given_up_at(trials)
    return [trials[number] for number in sorted(trials) if last is None or number <= last]


def ready_family(workspace: Workspace, name: str) -> Family:
    """The family, with its library imported before any clock starts."""
    family = workspace.problem.families[name]
    resolve(family.estimator, family.space.modules)
    return family


def run_trial(workspace: Workspace, trial: Trial) -> Trial:
    problem, family = workspace.problem, ready_family(workspace, trial.family)
    rows, recipe = problem.rows, family.space.recipes[trial.config["preprocess"]]
    splits = workspace.splits[:-1]
    # Workers that need the same recipe begin at different folds, and so share the work.
    for fold in np.random.default_rng().permutation(len(splits)):
        workspace.prepare(recipe, int(fold))
    workspace.start_clock()
    start = time.monotonic()
    parts, kinds, rounds = [], [], []
    for fold, (train, _) in enumerate(splits):
        expected = (time.monotonic() - start) / max(fold, 1) * len(splits)
        if fold and expected * (1 - fold / len(splits)) > workspace.seconds_left():
            return replace(trial, status="late", seconds=expected)
        fitted_on, predicted = workspace.matrices(recipe, fold)
        workspace.reseed()
        learner = Learner(family, trial.config, rows.goal, rows.inner(train, problem.seed))
        parts.append(learner.fit(fitted_on, rows.y[train], problem.weights(train)).raw(predicted))
        kinds.append(learner.kind_)
        rounds += [learner.rounds_] if learner.rounds_ else []
    values, calibration = np.concatenate(parts), None
    if "decision" in kinds:
        values, calibration = cross_calibrated(values, rows.truth)
    return replace(
        trial,
        seconds=time.monotonic() - start,
        cv=rows.truth.tuned(values)[0],
        kind=min(kinds),
        rounds=round(float(np.mean(rounds))) if rounds else None,
        calibration=calibration,
        values=values,
    )
