"""BBC-CV: choose on a bootstrap resample's in-bag rows, and score on its out-of-bag rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.question.metrics import Metric, Tallied
from harness.question.truth import Crossed, Truth
from harness.stats.periods import origin_margins, period_margins, period_scores

RESAMPLES = 400  # Leaves ten beyond each end of a 95% interval.
_EXTRA_VARIANCE = 1.72  # Of an out-of-bag score, over that of a score on all rows: 0.632 / 0.368.
_SCORER_BLOCKS = 8
# Past this tail index, and its own noise, the bad side of an interval grows. Chosen in simulation.
_LIGHT_TAIL, _TAIL_NOISE, _WIDENING, _MAX_WIDENING = 0.28, 0.6, 20, 4.0


@dataclass(frozen=True)
class BootstrapScores:
    """How a selection rule scores: on all rows, and when it chooses again in each resample."""

    cv: float
    threshold: float | None
    in_bag: Array  # (resamples,)
    out_of_bag: Array  # (resamples,)
    widening: float = 1.0  # Of the interval's bad side, for heavy-tailed errors.
    margins: tuple[float, float] = (0.0, 0.0)  # As `period_margins` gives them.


class Expectation(NamedTuple):
    """A score to expect, and its 95% interval."""

    estimate: float
    low: float
    high: float
    margins: tuple[float, float] = (0.0, 0.0)  # The part of each side that more rows would not narrow.


class Resamples:
    def __init__(self, truth: Truth, number: int | None = None) -> None:
        self.truth, number = truth, number or RESAMPLES
        cluster = truth.crossed.cluster if truth.crossed else np.arange(truth.blocks)
        units = int(cluster.max()) + 1
        # The seed is fixed, so that two runs on the same rows are resampled alike and can be paired.
        counts = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), 4 * number)
        # Both are (resamples, blocks): how often a block is drawn, and 1 where it is not.
        self.in_bag: Array = counts[(counts == 0).any(axis=1)][:number, cluster].astype(float)
        self.out_of_bag: Array = (self.in_bag == 0).astype(float)
        self._shocks = truth.crossed and _period_shocks(truth.crossed, len(self.in_bag))

    def score(self, predictions: Array, tallied: Tallied | None = None) -> BootstrapScores:
        """Score one set of predictions. A threshold, if there is one, is chosen again in each resample."""
        truth, goal = self.truth, self.truth.goal
        thresholds, tallies = tallied or truth.tallies(predictions)
        cv = truth.combine(tallies.sum(axis=0))
        by_bag = (truth.combine(np.tensordot(bag, tallies, 1)) for bag in (self.in_bag, self.out_of_bag))
        in_bag, out_of_bag = (np.where(np.isfinite(scores), scores, cv) for scores in by_bag)
        # With nothing to choose, the mean would be `cv` but for sampling noise and the metric's curvature.
        out_of_bag += cv - out_of_bag.mean(axis=0)
        if self._shocks is not None:
            by_period = period_scores(truth, tallies)
            out_of_bag += self._shocks @ (by_period - by_period.mean(axis=0))
        best, chosen = goal.best_threshold(cv), (np.arange(len(in_bag)), goal.best_threshold(in_bag))
        widening = tail_widening(truth, predictions) if goal.metric.squares_errors else 1.0
        if truth.crossed:
            margins = origin_margins(truth, predictions)
        else:
            margins = period_margins(truth, tallies[:, int(best)])
        return BootstrapScores(
            float(cv[best]), thresholds[int(best)], in_bag[chosen], out_of_bag[chosen], widening, margins
        )


def _period_shocks(crossed: Crossed, resamples: int) -> Array:
    """Return a wild bootstrap's weights, (resamples, periods), for what a period does to all its series.

    They bring the spread between the periods up to what Student's t asks of so few.
    """
    periods = len(np.unique(crossed.period))
    share = (t_value(periods, 0.05) / 1.96) ** 2
    if np.array_equal(crossed.cluster, np.unique(crossed.period, return_inverse=True)[1]):
        share = max(0.0, share - 1)  # The resamples draw periods already.
    shocks = np.random.default_rng(1).normal(size=(resamples, periods))
    return np.asarray(
        (shocks - shocks.mean(axis=0)) * np.sqrt(share * _EXTRA_VARIANCE / periods / max(periods - 1, 1))
    )


def tail_widening(truth: Truth, predictions: Array) -> float:
    """New rows will bring larger errors than any so far, which no resample can. Uses Hill's tail index."""
    sizes, rows = np.sqrt(truth.weights) * np.abs(predictions - truth.y), len(truth.y)
    tail = min(int(2 * np.sqrt(rows)), rows // 4)
    largest = np.partition(sizes, rows - tail - 1)[rows - tail - 1 :]
    if not (tail and largest[0] > 0):
        return 1.0
    excess = np.log(largest[1:] / largest[0]).mean() - _LIGHT_TAIL - _TAIL_NOISE / np.sqrt(rows)
    return float(np.clip(1 + _WIDENING * excess, 1, _MAX_WIDENING))


def comparable(score: float, sign: int) -> float:
    """Return the score so that higher is better, rounded so that the order of summation breaks no tie."""
    return float(f"{sign * score:.12g}")


def best_of(candidates: Sequence[BootstrapScores], sign: int) -> tuple[int, BootstrapScores]:
    """Return the winner on all rows, and the scores of choosing a winner in each resample."""
    in_bag = np.stack([candidate.in_bag for candidate in candidates])
    out_of_bag = np.stack([candidate.out_of_bag for candidate in candidates])
    best = int(np.argmax([comparable(candidate.cv, sign) for candidate in candidates]))
    winner, chosen = candidates[best], (np.argmax(in_bag * sign, axis=0), np.arange(in_bag.shape[1]))
    return best, replace(winner, in_bag=in_bag[chosen], out_of_bag=out_of_bag[chosen])


def estimate(
    scores: BootstrapScores, truth: Truth, units: float, at_most: float | None = None
) -> Expectation:
    """Return the corrected score, never better than `cv` or `at_most`, and its 95% interval.

    `units` is `Rows.effective_size`.
    """
    metric, sign = truth.goal.metric, truth.goal.metric.sign
    value = sign * min(sign * x for x in (scores.out_of_bag.mean(), scores.cv, at_most) if x is not None)
    low, high = np.percentile(scores.out_of_bag, [2.5, 97.5])
    if scores.widening > 1:
        low, high = (
            end + (scores.widening - 1) * (end - value) * (sign * (end - value) < 0) for end in (low, high)
        )
    # Some scores of a constant prediction, such as its ROC AUC of 0.5, are the same on any rows.
    is_certain = metric.by_class and high - low < 1e-12 and value <= 0.5 + 1e-12
    if not is_certain:
        low, high = at_least_wilson(metric, value, low, high, units)
    low, high = min(low, value), max(high, value)
    if any(scores.margins):
        low, high = (
            value - np.hypot(value - low, scores.margins[0]),
            value + np.hypot(high - value, scores.margins[1]),
        )
    value, low, high = np.clip([value, low, high], metric.low, metric.high).tolist()
    return Expectation(value, low, high, scores.margins)


def at_least_wilson(
    metric: Metric, value: float, low: float, high: float, units: float
) -> tuple[float, float]:
    """Near a perfect score every resample agrees, so a bounded metric's interval is at least Wilson's."""
    if metric.low == -np.inf or metric.high != 1:
        return low, high
    ends = wilson(value, units)
    return min(low, ends[0]), max(high, ends[1])


def wilson(value: float, units: float) -> tuple[float, float]:
    """Return the 95% interval of a share among so many independent units."""
    share, z = float(np.clip(value, 0, 1)), 1.96**2 / units
    half = float(np.sqrt(z * share * (1 - share) + z**2 / 4))
    return min(share, (share + z / 2 - half) / (1 + z)), max(share, (share + z / 2 + half) / (1 + z))


def difference(first: Array, second: Array) -> tuple[float, float, float]:
    """Return the paired difference of two out-of-bag scores, each (resamples,), and its 95% interval.

    The mean is measured on all rows, so it varies less than one resample's difference does. Where a few
    rows stretch the spread to one side, the percentile on the other side is nearer, and is used.
    """
    gaps = first - second
    mean, half = float(gaps.mean()), 1.96 * float(np.sqrt(gaps.var() / _EXTRA_VARIANCE))
    low, high = np.percentile(gaps, [2.5, 97.5]).tolist()
    return mean, min(mean, max(low, mean - half)), max(mean, min(high, mean + half))


def differs(first: Array, second: Array) -> bool:
    _, low, high = difference(first, second)
    noise = 1e-9 * float(np.abs(first).mean())
    return low > noise or high < -noise


def beats(first: Array, second: Array, sign: int) -> bool:
    return differs(first, second) and bool(sign * np.mean(first - second) > 0)


def probably_beats(first: Array, second: Array, sign: int) -> bool:
    """Whether the first is better by its standard error, which five in six equal models would not be."""
    gaps = sign * (first - second)
    return bool(gaps.mean() > max(np.sqrt(gaps.var() / _EXTRA_VARIANCE), 1e-9 * np.abs(first).mean()))


def test_range_factor(rows: int, test_rows: float) -> float:
    """Return how much wider than the estimate's interval is the range of a score on so many new rows."""
    return float(np.sqrt(1 + rows / (_EXTRA_VARIANCE * test_rows)))


def for_jackknife(truth: Truth) -> Truth:
    """Return it with only the blocks that have rows, and under a scorer with few, since each is a call."""
    block = np.unique(
        truth.block % (_SCORER_BLOCKS if truth.goal.scorer else truth.blocks), return_inverse=True
    )[1]
    return replace(truth, block=block, blocks=int(block.max()) + 1)


def leaving_out_each(truth: Truth, tally: Array) -> tuple[float, Array]:
    """Return the score from a tally, (blocks, terms), and the score without each block, (blocks,)."""
    return float(truth.combine(tally.sum(0))), truth.combine(tally.sum(0) - tally)


def standard_error(leaving_out: Array) -> float:
    """Return the jackknife's, or NaN if there is one block."""
    values = leaving_out[np.isfinite(leaving_out)]
    return float(np.sqrt((len(values) - 1) * values.var())) if len(values) > 1 else np.nan


def t_value(blocks: int, tail: float = 0.025) -> float:
    return float(scipy.special.stdtrit(max(1, blocks - 1), 1 - tail))


def expected_range(figures: Expectation, metric: Metric, rows: int, new_rows: float) -> tuple[float, ...]:
    """Return where a score on so many new rows should fall, from an estimate and its interval."""
    sides, margins = np.array([figures.low, figures.high]) - figures.estimate, np.array(figures.margins)
    by_sampling = test_range_factor(rows, new_rows) * np.sqrt((sides**2 - margins**2).clip(0))
    widened = figures.estimate + np.array([-1, 1]) * np.hypot(by_sampling, margins)
    return tuple(widened.clip(metric.low, metric.high).tolist())
