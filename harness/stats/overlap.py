"""Counts the new rows that a model was trained on."""

import numpy as np
import pandas as pd

from harness.tables.levels import row_hashes


class Overlap:
    """Only training rows that have no twin are looked for, since a common row recurs by chance."""

    def __init__(self, trained: pd.DataFrame) -> None:
        hashes, counts = np.unique(row_hashes(trained), return_counts=True)
        self._columns, self._singles = trained.columns, pd.Index(hashes[counts == 1])
        self._is_found = np.zeros(len(self._singles), bool)
        # How often a new row equals a given one of those by chance (Good and Turing).
        self._chance = 2 * (counts == 2).sum() / len(trained) / max(1, len(self._singles))
        self._new_rows = 0

    def add(self, features: pd.DataFrame) -> None:
        places = self._singles.get_indexer(pd.Index(row_hashes(features[self._columns])))
        self._is_found[places[places >= 0]] = True
        self._new_rows += len(features)

    @property
    def rows(self) -> int:
        """The training rows that were found, or 0 if chance explains them."""
        by_chance = len(self._singles) * -np.expm1(-self._chance * self._new_rows)
        found = int(self._is_found.sum())
        return (
            found if found > max(1.2 * by_chance + 4 * np.sqrt(by_chance), 2 + 0.002 * self._new_rows) else 0
        )
