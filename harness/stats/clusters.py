"""How much less the rows of a few groups say about a column than as many independent rows do."""

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.tables.levels import as_numbers, is_category

DesignEffects = tuple[float, float]  # For the training sample and for new rows: the rows that count as one.
_LEVELS = 3  # Of a category, the commonest, whose shares are looked at.


class Clusters:
    def __init__(self, table: pd.DataFrame, groups: Array) -> None:
        """`table` is a sample of the training rows, indexed by their place in `groups`."""
        sampled = np.unique(groups[table.index], return_inverse=True)[1]
        self._sampled_size, self._usual_size = _group_size(sampled), _group_size(groups)
        self._alike = {name: _intraclass_correlation(values, sampled) for name, values in table.items()}

    def design_effects(self, rows: int, groups: Array | None) -> dict[object, DesignEffects]:
        """Return Kish's, by column. Without their `groups`, new rows are taken to come in the usual ones."""
        size = min(rows, self._usual_size) if groups is None else _group_size(groups)
        return {
            name: (1 + (self._sampled_size - 1) * alike, 1 + (size - 1) * alike)
            for name, alike in self._alike.items()
        }


def _group_size(groups: Array) -> float:
    """Return the size of a random row's group, on average."""
    return float((np.unique(groups, return_counts=True)[1] ** 2).sum() / len(groups))


def _intraclass_correlation(values: pd.Series, groups: Array) -> float:
    """Return the greatest, of the column's gaps and its ranks or its commonest levels."""
    if is_category(values):
        parts = [values == level for level in values.value_counts().index[:_LEVELS]]
    else:
        parts = [pd.Series(as_numbers(values)).rank(pct=True).fillna(0.5)]
    pairs, found = (np.bincount(groups) ** 2).sum() - len(groups), [0.0]
    for part in (each.to_numpy(float) for each in [*parts, values.isna()]):
        if pairs and part.std():
            scores = (part - part.mean()) / part.std()
            found.append(((np.bincount(groups, scores) ** 2).sum() - len(scores)) / pairs)
    return min(1.0, max(found))
