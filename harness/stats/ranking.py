"""Ranks the families, and reaches the verdict."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from harness.fitting.calibration import blend
from harness.fitting.results import Trial
from harness.folds import Rows
from harness.metrics import Array, Goal
from harness.stats import ensemble
from harness.stats.resampling import Resampled, Resamples, best_of, differs, estimate


@dataclass(frozen=True)
class Standing:
    """A row of the leaderboard: the model that was chosen, and what to expect of it."""

    name: str
    members: dict[str, float]  # Weights by trial key. Only the ensemble has more than one.
    sharpness: float
    threshold: float | None
    cv: float
    estimate: float
    low: float
    high: float
    tied: bool = True

    def combine(self, goal: Goal, predictions: Mapping[str, Array]) -> Array:
        return blend(
            goal, [predictions[key] for key in self.members], list(self.members.values()), self.sharpness
        )


@dataclass(frozen=True)
class Ranking:
    standings: list[Standing]  # Best first.
    estimate: float  # The verdict: it allows for the choice among rows too.
    low: float
    high: float
    beats_baseline: bool
    outside: list[float]  # The verdict's score in each resample, for pairing with another run.


def rank(trials: Mapping[str, Sequence[Trial]], rows: Rows) -> Ranking | None:
    """`trials` are the successful ones, by family."""
    # One thread, so that sums are the same on any number of cores.
    with threadpool_limits(1):
        return _rank(trials, rows) if any(trials.values()) else None


def _rank(trials: Mapping[str, Sequence[Trial]], rows: Rows) -> Ranking:
    truth, sign = rows.truth, rows.goal.metric.sign
    resamples = Resamples(truth)
    units = len(np.unique(rows.predicted if rows.groups is None else rows.groups[rows.predicted]))
    results: dict[str, Resampled] = {}
    outside: dict[str, Array] = {}
    standings = []

    def add(
        name: str, members: dict[str, float], sharpness: float, result: Resampled, regained: float = 0.0
    ) -> None:
        results[name] = result
        own = replace(result, outside=result.outside + regained)
        outside[name] = own.outside
        standings.append(
            Standing(name, members, sharpness, result.threshold, result.cv, *estimate(own, truth, units))
        )

    # Among equals the earlier row wins: the baseline before any model, and any model before the blend.
    names = sorted((name for name in trials if trials[name]), key=lambda name: (name != "baseline", name))
    for name in names:
        best, result = best_of([resamples.of(trial.predictions) for trial in trials[name]], sign)
        add(name, {trials[name][best].key: 1.0}, 1.0, result)
    pool = [trial for name in names if name != "baseline" for trial in trials[name]]
    if len(pool) > 1:
        selection = ensemble.select(pool, resamples)
        add(
            "ensemble",
            {trial.key: weight for trial, weight in selection.members},
            *ensemble.evaluate(selection, resamples),
        )

    standings.sort(key=lambda standing: -sign * float(f"{standing.estimate:.12g}"))
    first = standings[0]
    standings = [replace(s, tied=not differs(outside[s.name], outside[first.name])) for s in standings]
    verdict = best_of(list(results.values()), sign)[1]
    baseline = next((standing for standing in standings if standing.name == "baseline"), None)
    beats = baseline is None or (not baseline.tied and differs(verdict.outside, results["baseline"].outside))
    return Ranking(
        standings, *estimate(verdict, truth, units, first.estimate), beats, verdict.outside.tolist()
    )
