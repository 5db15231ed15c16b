"""Whether predicted quantiles hold: on rows that their adjustment did not see, and in each slice."""

from dataclasses import dataclass, replace

import numpy as np

from harness.base.arrays import Array
from harness.question.kind import Corrections
from harness.question.rows import Members
from harness.question.truth import Truth
from harness.stats.resampling import t_value

_MIN_ROWS = 30
_FALSE_ALARMS, _MIN_OFF, _LISTED = 0.05, 0.04, 10


@dataclass(frozen=True)
class SliceOff:
    column: str
    value: str
    rows: int
    level: float
    share: float  # Of the slice's true values, those at or under the prediction.


def shifted_on_other_rows(truth: Truth, predictions: Array, corrections: Corrections) -> Array:
    """A blend was shifted until its levels held on these very rows. Shift each part by the others alone."""
    if not corrections:
        return predictions
    parts = truth.fold if truth.fold.any() else truth.block % 4
    result = predictions.copy()
    for part in np.unique(parts) if parts.any() else ():
        own = parts == part
        others = replace(truth, weights=truth.weights * ~own)
        shifts = truth.objective.retuned({}, predictions, others)["shifts"]
        result[own] = truth.objective.within_range(predictions[own] + shifts)
    return result


def slices_off(
    truth: Truth, predictions: Array, quantiles: tuple[float, ...], slices: Members
) -> list[SliceOff]:
    """Return the slices in which a level fails by more than chance, the worst first."""
    tested = {
        (name, value): rows
        for name, levels in slices.items()
        for value, rows in levels.items()
        if np.count_nonzero(truth.weights[rows]) >= _MIN_ROWS
    }
    found = []
    for (name, value), rows in tested.items():
        own = truth.take(rows)
        t = t_value(len(np.unique(own.block)), _FALSE_ALARMS / 2 / len(tested) / len(quantiles))
        for level, column in zip(quantiles, predictions[rows].T, strict=True):
            under, at_most, weights = own.sums(own.y < column, own.y <= column, 1).T  # Each is (blocks,).
            share = at_most.sum() / weights.sum()
            # Where many true values equal the prediction, the level may lie anywhere among them.
            off = max(under.sum() / weights.sum() - level, level - share)
            by_blocks = ((at_most - share * weights) ** 2).sum()
            by_rows = level * (1 - level) * (own.weights**2).sum()
            error = np.sqrt(max(by_blocks, by_rows)) / weights.sum()
            if off > max(t * error, _MIN_OFF):
                found.append(SliceOff(name, value, len(rows), level, float(share)))
    return sorted(found, key=lambda each: -abs(each.share - each.level))[:_LISTED]
