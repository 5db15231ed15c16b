"""Whether predicted quantiles hold: on rows that their adjustment did not see, and in each slice."""

from dataclasses import dataclass, replace

import numpy as np

from harness.base.arrays import Array
from harness.question.rows import Predicted
from harness.question.truth import Truth
from harness.stats.resampling import t_value
from harness.tables.levels import levels_of

_COLUMNS, _LEVELS, _RANGES, _MIN_ROWS = 50, 20, 5, 30
_FALSE_ALARMS, _MIN_OFF, _LISTED = 0.05, 0.04, 10


@dataclass(frozen=True)
class SliceOff:
    column: str
    value: str
    rows: int
    level: float
    share: float  # Of the slice's true values, those at or under the prediction.


def shifted_on_other_rows(truth: Truth, predictions: Array) -> Array:
    """A blend was shifted until its levels held on these very rows. Shift each part by the others alone."""
    parts = truth.fold if truth.fold.any() else truth.block % 4
    result = predictions.copy()
    for part in np.unique(parts) if parts.any() else ():
        own = parts == part
        others = replace(truth, weights=truth.weights * ~own)
        shifts = truth.objective.retuned({}, predictions, others)["shifts"]
        result[own] = truth.objective.within_range(predictions[own] + shifts)
    return result


def slices_off(held_out: Predicted, quantiles: tuple[float, ...]) -> list[SliceOff]:
    """Return the slices in which a level fails by more than chance, the worst first."""
    positions = held_out.features.index.to_numpy()
    truth, predictions = held_out.rows.truth.take(positions), held_out.values[positions]
    slices: dict[tuple[str, str], np.ndarray] = {}
    for name, values in held_out.features.iloc[:, :_COLUMNS].items():
        levels = levels_of(values, _LEVELS, _RANGES)
        slices |= {
            (str(name), value): np.flatnonzero(levels.codes == code)
            for code, value in enumerate(levels.names)
        }
    slices = {key: rows for key, rows in slices.items() if len(rows) >= _MIN_ROWS}
    found = []
    for (name, value), rows in slices.items():
        own = truth.take(rows)
        blocks = len(np.unique(own.block))
        for level, column in zip(quantiles, predictions[rows].T, strict=True):
            under, at_most, weights = own.sums(own.y < column, own.y <= column, 1).T
            share = at_most.sum() / weights.sum()
            # Where many true values equal the prediction, the level may lie anywhere among them.
            off = max(under.sum() / weights.sum() - level, level - share)
            variance = max(
                ((at_most - share * weights) ** 2).sum(), level * (1 - level) * (own.weights**2).sum()
            )
            limit = (
                t_value(blocks, _FALSE_ALARMS / 2 / len(slices) / len(quantiles))
                * np.sqrt(variance)
                / weights.sum()
            )
            if off > max(limit, _MIN_OFF):
                found.append(SliceOff(name, value, len(rows), level, float(share)))
    return sorted(found, key=lambda each: -abs(each.share - each.level))[:_LISTED]
