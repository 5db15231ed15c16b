"""How far the next period's score may lie from that of the folds, when those are in time order."""

from dataclasses import replace

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.question.truth import Truth

_MAX_T = 3.2  # Student's t for four periods. For fewer it would make the interval useless.
_BY_CHANCE = 1.5  # So many times the folds' sampling variance is put down to chance.


def period_margins(truth: Truth, tally: Array) -> tuple[float, float]:
    """Return how much lower and higher a new period may score. `tally` is (blocks, terms).

    It is the prediction interval of a random-effects model, and is 0 if the periods differ only by chance.
    """
    periods = int(truth.fold.max()) + 1
    if not truth.is_in_time_order or periods < 2:
        return 0.0, 0.0
    metric, whole = truth.goal.metric, float(truth.combine(tally.sum(axis=0)))
    is_ratio = metric.sign < 0 and metric.low == 0 and whole > 0  # An error grows by factors.
    period = np.round(np.bincount(truth.block, truth.fold) / np.bincount(truth.block).clip(1))
    scores, variances = [], []
    for own in (tally[: len(period)][period == each] for each in np.unique(period)):
        # The period's score, and then its score without each block.
        values = truth.combine(own.sum(axis=0) - np.vstack([0 * own[:1], own]))
        values = np.log(values.clip(whole / 100)) if is_ratio else values
        if len(own) > 1 and np.isfinite(values).all():
            scores.append(values[0])
            variances.append((len(own) - 1) * values[1:].var())
    if len(scores) < 2:
        return 0.0, 0.0
    excess = max(0.0, float(np.var(scores, ddof=1) - _BY_CHANCE * np.mean(variances)))
    half = min(scipy.special.stdtrit(len(scores) - 1, 0.975), _MAX_T) * np.sqrt(
        excess * (1 + 1 / len(scores))
    )
    sides = np.array([half, half])
    if truth.has_history:  # Early folds had few rows and short histories, and the final model has neither.
        later = np.mean(scores[len(scores) // 2 :])
        gain = max(0.0, metric.sign * float(later - np.mean(scores[: len(scores) // 2])))
        sides[int(metric.sign > 0)] += gain
    if is_ratio:
        return float(-whole * np.expm1(-sides[0])), float(whole * np.expm1(sides[1]))
    return float(sides[0]), float(sides[1])


def period_scores(truth: Truth, tally: Array) -> Array:
    """Return the score of each stretch of time that crosses the series, (periods, ...)."""
    assert truth.crossed
    is_of = np.unique(truth.crossed.period)[:, None] == truth.crossed.period
    scores = truth.combine(np.tensordot(is_of, tally, 1))
    return np.where(np.isfinite(scores), scores, truth.combine(tally.sum(axis=0)))


def origin_margins(truth: Truth, predictions: Array) -> tuple[float, float]:
    """Return how much lower and higher one more origin of the same series may score."""
    assert truth.crossed
    origin, periods = truth.crossed.origin, len(np.unique(truth.crossed.period))
    tally = replace(truth, block=origin, blocks=int(origin.max()) + 1).tally(predictions, None)
    metric, whole, scores = truth.goal.metric, float(truth.combine(tally.sum(axis=0))), truth.combine(tally)
    scores = scores[np.isfinite(scores)]
    if min(periods, len(scores)) < 2:
        return 0.0, 0.0
    # Origins that overlap say only as much as their stretches do.
    t = min(scipy.special.stdtrit(periods - 1, 0.975), _MAX_T) * np.sqrt(1 + 1 / periods)
    if metric.sign > 0 or not whole > 0:
        return float(t * scores.std(ddof=1)), float(t * scores.std(ddof=1))
    # An error is skewed: less than a logarithm would undo, and about as much as a cube root does.
    roots = np.cbrt(scores)
    low, high = np.clip(roots.mean() + np.array([-t, t]) * roots.std(ddof=1), 0, None) ** 3
    return max(0.0, float(whole - low)), max(0.0, float(high - whole))
