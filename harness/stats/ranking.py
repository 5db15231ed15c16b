"""Ranks the families and the ensemble, and estimates the score of choosing among them."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from harness.fitting.results import Trial
from harness.folds import Rows
from harness.metrics import Array, Goal
from harness.model.blending import blend
from harness.stats import ensemble
from harness.stats.resampling import BootstrapScores, Resamples, best_of, comparable, differs, estimate


@dataclass(frozen=True)
class Standing:
    """A row of the leaderboard: the model that was chosen, and what to expect of it."""

    name: str
    members: dict[str, float]  # Weights by trial key. Only the ensemble has more than one.
    inverse_temperature: float
    threshold: float | None
    cv: float
    estimate: float
    low: float
    high: float
    tied: bool = True

    def blend(self, goal: Goal, predictions: Mapping[str, Array]) -> Array:
        """Returns this row's predictions, from its members' by trial key."""
        parts = [predictions[key] for key in self.members]
        return blend(goal.metric, parts, self.members.values(), self.inverse_temperature)


@dataclass(frozen=True)
class Ranking:
    standings: list[Standing]  # Best first.
    estimate: float  # The headline: it allows for the choice among rows too.
    low: float
    high: float
    beats_baseline: bool
    out_of_bag: list[float]  # The headline's score in each resample, for pairing with another run.


def rank(trials: Mapping[str, Sequence[Trial]], rows: Rows, unblended: Container[str] = ()) -> Ranking | None:
    """Returns None if there are no `trials`, which are the successful ones, by family.

    The ensemble does without the trials whose keys are `unblended`.
    """
    with threadpool_limits(1):  # So that sums are the same on any number of cores.
        return _rank(trials, rows, unblended) if any(trials.values()) else None


def _rank(trials: Mapping[str, Sequence[Trial]], rows: Rows, unblended: Container[str]) -> Ranking:
    truth, sign, resamples = rows.truth, rows.goal.metric.sign, Resamples(rows.truth)
    units = rows.effective_size
    scores: dict[str, BootstrapScores] = {}
    standings: list[Standing] = []

    def add(
        name: str, members: dict[str, float], inverse_temperature: float, result: BootstrapScores
    ) -> None:
        scores[name], corrected = result, estimate(result, truth, units)
        standings.append(
            Standing(name, members, inverse_temperature, result.threshold, result.cv, *corrected)
        )

    families = sorted(name for name in trials if trials[name] and name != "baseline")
    for name in ["baseline", *families] if trials.get("baseline") else families:
        best, result = best_of([resamples.score(trial.predictions) for trial in trials[name]], sign)
        add(name, {trials[name][best].key: 1.0}, 1.0, result)
    pool = [trial for name in families for trial in trials[name] if trial.key not in unblended]
    if len(pool) > 1:
        selection = ensemble.select(pool, resamples)
        members = {trial.key: weight for trial, weight in selection.members}
        add("ensemble", members, *ensemble.evaluate(selection, resamples))

    # The sort is stable, so among equals the baseline comes before any model, and any model before a blend.
    ordered = sorted(standings, key=lambda standing: -comparable(standing.estimate, sign))
    if len(pool) > 1:
        # The ensemble's estimate is corrected for the choice among families, and a family's is not. So a
        # family may rank above it only if picking the best family, in each resample, beats it too.
        picked, cap = best_of([scores[name] for name in families], sign)[1], standings[-1].estimate
        if comparable(picked.out_of_bag.mean(), sign) < comparable(cap, sign):
            ordered = [_capped(s, cap, sign) if s.name in families else s for s in ordered]
            ordered.sort(key=lambda s: (-comparable(s.estimate, sign), s.name in families))
    first, headline = scores[ordered[0].name].out_of_bag, best_of(list(scores.values()), sign)[1]
    ordered = [replace(s, tied=not differs(scores[s.name].out_of_bag, first)) for s in ordered]
    baseline = scores.get("baseline")
    beats = not baseline or all(differs(baseline.out_of_bag, other) for other in (first, headline.out_of_bag))
    corrected = estimate(headline, truth, units, ordered[0].estimate)
    return Ranking(ordered, *corrected, beats, headline.out_of_bag.tolist())


def _capped(standing: Standing, cap: float, sign: int) -> Standing:
    value = sign * min(sign * standing.estimate, sign * cap)
    return replace(standing, estimate=value, low=min(standing.low, value), high=max(standing.high, value))
