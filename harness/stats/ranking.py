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
    standings: dict[str, Standing] = {}

    def add(name: str, members: dict[str, float], sharpness: float, result: Resampled) -> None:
        results[name] = result
        standings[name] = Standing(
            name, members, sharpness, result.threshold, result.cv, *estimate(result, truth, units)
        )

    for name in sorted(
        (name for name in trials if trials[name]), key=lambda name: (name != "baseline", name)
    ):
        best, result = best_of([resamples.of(trial.predictions) for trial in trials[name]], sign)
        add(name, {trials[name][best].key: 1.0}, 1.0, result)
    families = [name for name in results if name != "baseline"]
    pool = [trial for name in families for trial in trials[name]]
    ceiling = np.inf
    if len(pool) > 1:
        selection = ensemble.select(pool, resamples)
        add(
            "ensemble",
            {trial.key: weight for trial, weight in selection.members},
            *ensemble.evaluate(selection, resamples),
        )
        # The ensemble has paid for choosing among families, and the luckiest family has not. So a family
        # may stand above it only if picking the best family, in each resample, beats it too.
        picked = best_of([results[name] for name in families], sign)[1].outside.mean()
        if _level(picked, sign) < _level(standings["ensemble"].estimate, sign):
            ceiling = sign * standings["ensemble"].estimate

    # The sort is stable, so among equals the baseline comes before any model, and any model before a blend.
    ordered = sorted(standings.values(), key=lambda standing: -_level(standing.estimate, sign))
    if ceiling < np.inf:
        ordered = [
            _capped(standing, ceiling, sign) if standing.name in families else standing
            for standing in ordered
        ]
        ordered.sort(key=lambda standing: (-_level(standing.estimate, sign), standing.name in families))
    first = ordered[0]
    ordered = [
        replace(s, tied=not differs(results[s.name].outside, results[first.name].outside)) for s in ordered
    ]
    verdict = best_of(list(results.values()), sign)[1]
    beats = all(
        not s.tied and differs(verdict.outside, results[s.name].outside)
        for s in ordered
        if s.name == "baseline"
    )
    return Ranking(ordered, *estimate(verdict, truth, units, first.estimate), beats, verdict.outside.tolist())


def _level(score: float, sign: int) -> float:
    """Higher is better, and rounding noise is no difference."""
    return float(f"{sign * score:.12g}")


def _capped(standing: Standing, ceiling: float, sign: int) -> Standing:
    value = sign * min(sign * standing.estimate, ceiling)
    return replace(standing, estimate=value, low=min(standing.low, value), high=max(standing.high, value))
