"""Finds out whether a scorer would clearly prefer the same predictions shifted or scaled."""

from dataclasses import dataclass

import numpy as np

from harness.base.arrays import Array
from harness.question.truth import Truth
from harness.stats.resampling import t_value

_PARTS, _MAX_ROWS = 8, 20_000
_STEPS = np.array([0.1, 0.25, 0.5, 0.9, 1.4, 2.0])  # In standard deviations of the residuals.
_MIN_GAIN = 0.03  # As a share of the distance from a perfect score.


@dataclass(frozen=True)
class Offset:
    shift: float
    scale: float
    score: float  # With them, where `before` is without.
    before: float


def better_offset(truth: Truth, predictions: Array) -> Offset | None:
    """Each eighth of the rows is scored with the change that is best on the others."""
    rows = np.random.default_rng(0).permutation(len(truth.y))[:_MAX_ROWS]
    truth, predictions, sign = truth.take(rows), predictions[rows], truth.goal.metric.sign
    steps = np.r_[-_STEPS, _STEPS] * np.std(truth.y - predictions)
    scales = np.exp((steps / (np.abs(predictions).mean() or 1)).clip(-1.5, 1.5))
    changes = [(0.0, 1.0), *((float(step), 1.0) for step in steps), *((0.0, float(each)) for each in scales)]
    changed = [truth.objective.within_range(shift + scale * predictions) for shift, scale in changes]
    parts = [np.flatnonzero(truth.block % _PARTS == part) for part in np.unique(truth.block % _PARTS)]
    # (changes, parts), where higher is better.
    scores = sign * np.array([[truth.take(part).score(each[part]) for part in parts] for each in changed])
    if len(parts) < 3 or np.isnan(scores[0]).any():
        return None
    scores = np.where(np.isnan(scores), scores[0], scores)
    chosen = (scores.sum(axis=1, keepdims=True) - scores).argmax(axis=0)
    gains, best = scores[chosen, np.arange(len(parts))] - scores[0], int(scores.sum(axis=1).argmax())
    before, after = truth.score(predictions), truth.score(changed[best])
    is_clear = gains.mean() > t_value(len(parts)) * gains.std(ddof=1) / np.sqrt(len(parts))
    matters = sign * (after - before) > _MIN_GAIN * abs(np.nan_to_num(truth.score(truth.y)) - before)
    return Offset(*changes[best], after, before) if is_clear and matters else None
