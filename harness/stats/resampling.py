"""BBC-CV: choose on the rows that a resample draws, and score on the rows that it leaves out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.metrics import Array, Truth

RESAMPLES = 400
# A score on the rows left out varies this much more than one on all rows: 0.632 / 0.368.
_EXTRA_VARIANCE = 1.72


@dataclass(frozen=True)
class Resampled:
    """A way of choosing: its score on all rows and, by resample, on the rows drawn and left out."""

    cv: float
    threshold: float | None
    inside: Array
    outside: Array


class Resamples:
    def __init__(self, truth: Truth, number: int = RESAMPLES) -> None:
        self.truth = truth
        # The seed is fixed, so that two runs on the same rows are resampled alike and can be paired.
        drawn = np.random.default_rng(0).multinomial(
            truth.blocks, np.full(truth.blocks, 1 / truth.blocks), 4 * number
        )
        self.drawn: Array = drawn[(drawn == 0).any(axis=1)][:number].astype(float)
        self.left: Array = (self.drawn == 0).astype(float)

    def of(self, predictions: Array) -> Resampled:
        """One set of predictions. A threshold, if there is one, is chosen again in each resample."""
        truth, sign = self.truth, self.truth.goal.metric.sign
        thresholds, tallies = truth.options(predictions)
        cv = truth.combine(tallies.sum(axis=0))
        inside, outside = (truth.combine(np.tensordot(w, tallies, 1)) for w in (self.drawn, self.left))
        inside, outside = (np.where(np.isfinite(scores), scores, cv) for scores in (inside, outside))
        # With nothing to choose, the mean would be `cv` but for sampling noise and the metric's curvature.
        outside += cv - outside.mean(axis=0)
        best, chosen, each = (
            int(np.argmax(cv * sign)),
            np.argmax(inside * sign, axis=1),
            np.arange(len(inside)),
        )
        return Resampled(float(cv[best]), thresholds[best], inside[each, chosen], outside[each, chosen])


def best_of(candidates: Sequence[Resampled], sign: int) -> tuple[int, Resampled]:
    """The winner on all rows, and the record of choosing a winner in each resample."""
    inside = np.stack([candidate.inside for candidate in candidates])
    outside = np.stack([candidate.outside for candidate in candidates])
    # Rounding lets the first of equal scores win, whatever the order of summation was.
    best = int(np.argmax([float(f"{candidate.cv * sign:.12g}") for candidate in candidates]))
    chosen, each = np.argmax(inside * sign, axis=0), np.arange(inside.shape[1])
    return best, Resampled(
        candidates[best].cv, candidates[best].threshold, inside[chosen, each], outside[chosen, each]
    )


def estimate(
    result: Resampled, truth: Truth, rows: int, ceiling: float | None = None
) -> tuple[float, float, float]:
    """The corrected score, never better than `cv` or the ceiling, and its 95% interval."""
    metric = truth.goal.metric
    value = metric.sign * min(
        metric.sign * x for x in (result.outside.mean(), result.cv, ceiling) if x is not None
    )
    low, high = np.percentile(result.outside, [2.5, 97.5])
    if (metric.low, metric.high) in ((0, 1), (-1, 1)):
        # Near a perfect score every resample agrees, which is no proof of certainty.
        share, z = np.clip((value - metric.low) / (metric.high - metric.low), 0, 1), 1.96**2 / rows
        half = np.sqrt(z * share * (1 - share) + z**2 / 4)
        ends = metric.low + (metric.high - metric.low) * (share + z / 2 + np.array([-half, half])) / (1 + z)
        low, high = min(low, ends[0]), max(high, ends[1])
    value, low, high = np.clip([value, min(low, value), max(high, value)], metric.low, metric.high).tolist()
    return value, low, high


def difference(first: Array, second: Array) -> tuple[float, float, float]:
    """The paired difference on the same left-out rows, and its 95% interval."""
    low, high = np.percentile(first - second, [2.5, 97.5])
    return float(np.mean(first - second)), float(low), float(high)


def differs(first: Array, second: Array) -> bool:
    _, low, high = difference(first, second)
    noise = 1e-9 * float(np.abs(first).mean())
    return low > noise or high < -noise


def widening(rows: int, test_rows: int) -> float:
    """How much wider than the estimate's interval is the range of a score on so many new rows."""
    return float(np.sqrt(1 + rows / (_EXTRA_VARIANCE * test_rows)))
