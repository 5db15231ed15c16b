"""Estimates each row's score, and recommends one row by a rule whose own score is the headline."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from harness.base.arrays import Array
from harness.fitting.results import Trial
from harness.question.constraints import Footprint
from harness.question.kind import Corrections, Objective
from harness.question.rows import Rows
from harness.stats import ensemble
from harness.stats.resampling import (
    BootstrapScores,
    Expectation,
    Resamples,
    beats,
    best_of,
    comparable,
    difference,
    differs,
    estimate,
    probably_beats,
)


@dataclass(frozen=True)
class Standing:
    """A row of the leaderboard: the model that was chosen, and what to expect of it."""

    name: str
    members: dict[str, float]  # Weights by trial key. Only the ensemble has more than one.
    corrections: Corrections
    threshold: float | None
    cv: float
    estimate: float
    low: float
    high: float
    margins: tuple[float, float] = (0.0, 0.0)  # As in `Expectation`.
    tied: bool = True

    # The headline less this row, and that difference's interval.
    gap: tuple[float, float, float] | None = None

    def blend(self, objective: Objective, predictions: Mapping[str, Array]) -> Array:
        """Return this row's predictions, from its members' by trial key."""
        return objective.blend(
            [predictions[key] for key in self.members], self.members.values(), self.corrections
        )


@dataclass(frozen=True)
class Ranking:
    standings: list[Standing]  # The recommended one first, then by estimate.
    estimate: float  # The headline: the score of the rule that recommends.
    low: float
    high: float
    beats_baseline: bool
    out_of_bag: list[float]  # The headline's score in each resample, for pairing with another run.
    margins: tuple[float, float] = (0.0, 0.0)

    def expected(self, standing: Standing) -> Expectation:
        """The recommended row's figures allow for the choice among all rows."""
        figures = self if standing is self.standings[0] else standing
        return Expectation(figures.estimate, figures.low, figures.high, figures.margins)


@dataclass(frozen=True)
class Given:
    """A blend that was chosen before, on a table that had some of these rows."""

    weights: dict[str, float]  # By trial key.
    optimism: dict[str, float]  # By row of the leaderboard, how much too good that makes its score.


def rank(
    trials: Mapping[str, Sequence[Trial]],
    rows: Rows,
    unblended: Container[str] = (),
    given: Given | None = None,
    room: Footprint | None = None,
) -> Ranking | None:
    """Return None if there are no `trials`, which are the successful ones, by family.

    The ensemble does without the trials whose keys are `unblended`, and its members fit in the `room`.
    """
    with threadpool_limits(1):  # So that sums are the same on any number of cores.
        return _rank(trials, rows, unblended, given, room) if any(trials.values()) else None


def _rank(
    trials: Mapping[str, Sequence[Trial]],
    rows: Rows,
    unblended: Container[str],
    given: Given | None,
    room: Footprint | None,
) -> Ranking:
    truth, sign, resamples = rows.truth, rows.goal.metric.sign, Resamples(rows.truth)
    scores: dict[str, BootstrapScores] = {}
    standings: dict[str, Standing] = {}

    def add(name: str, members: dict[str, float], corrections: Corrections, result: BootstrapScores) -> None:
        if given:
            result = replace(result, out_of_bag=result.out_of_bag - sign * given.optimism.get(name, 0))
        scores[name] = result
        figures = estimate(result, truth, rows.effective_size)
        standings[name] = Standing(name, members, corrections, result.threshold, result.cv, *figures)

    families = sorted(name for name in trials if trials[name] and name != "baseline")
    for name in ["baseline", *families] if trials.get("baseline") else families:
        best, result = best_of(
            [resamples.score(trial.predictions, trial.tallied) for trial in trials[name]], sign
        )
        add(name, {trials[name][best].key: 1.0}, {}, result)
    pool = [trial for name in families for trial in trials[name] if trial.key not in unblended]
    pool = [trial for trial in pool if not given or trial.key in given.weights]
    if len(pool) > (0 if given else 1):
        selection = (
            ensemble.weighted(pool, given.weights, resamples, room)
            if given
            else ensemble.select(pool, resamples, room)
        )
        add("ensemble", *(found := ensemble.evaluate(selection, resamples)))
        if len(selection.members) == 1:  # Temperature scaling is then a gain for that member's own row.
            family = selection.members[0][0].family
            scaled, plain = (comparable(standings[name].estimate, sign) for name in ("ensemble", family))
            if scaled > plain:
                add(family, *found)
            if given:
                del standings["ensemble"]

    blends = "ensemble" in standings and len(standings["ensemble"].members) > 1
    first, rule = _recommended(scores, families, blends, sign, beats)
    is_clear = first != "baseline"
    # A few origins or events can seldom prove a gain, and forgoing it costs much.
    if not is_clear and (truth.crossed or rows.objective.takes_likely_gain):
        first, rule = _recommended(scores, families, blends, sign, probably_beats)
    if first == "baseline":
        rivals = map(resamples.score, rows.objective.rival_baselines(truth))
        rule = best_of([rule, *(each for each in rivals if np.isfinite(each.cv))], sign)[1]
    # The sort is stable, so among equals the baseline comes before any model, and any model before a blend.
    ordered = sorted(standings.values(), key=lambda s: (s.name != first, -comparable(s.estimate, sign)))
    ordered = [
        replace(
            s,
            tied=not differs(scores[s.name].out_of_bag, scores[first].out_of_bag),
            gap=difference(rule.out_of_bag, scores[s.name].out_of_bag),
        )
        for s in ordered
    ]
    headline = estimate(rule, truth, rows.effective_size, ordered[0].estimate)
    return Ranking(ordered, *headline[:3], is_clear, rule.out_of_bag.tolist(), headline.margins)


def _recommended(
    scores: dict[str, BootstrapScores],
    families: list[str],
    blends: bool,
    sign: int,
    passes: Callable[[Array, Array, int], bool],
) -> tuple[str, BootstrapScores]:
    """Return the row to use, and the scores of the rule that chose it.

    The family with the best estimate is often the luckiest, so what competes with the ensemble is the rule
    of picking the best family in each resample. `blends` says whether the ensemble has several members,
    and `passes` whether a rule is far enough ahead of the baseline.
    """
    rules = [("ensemble", scores["ensemble"])] if blends else []
    if families:
        best, picking = best_of([scores[name] for name in families], sign)
        leads = blends and beats(picking.out_of_bag, scores["ensemble"].out_of_bag, sign)
        rules.insert(0 if leads else len(rules), (families[best], picking))
    for name, rule in rules:
        if "baseline" not in scores or passes(rule.out_of_bag, scores["baseline"].out_of_bag, sign):
            return name, rule
    return "baseline", scores["baseline"]
