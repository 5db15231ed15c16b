"""Finds the new rows that a model was trained on."""

import numpy as np
import pandas as pd

from harness.tables.levels import row_hashes

_CORRECTED = 0.1  # Some old outcomes may have been corrected: this share of those that chance would change.


class Overlap:
    """Only training rows that have no twin count as evidence, since a common row recurs by chance."""

    def __init__(self, trained: pd.DataFrame) -> None:
        hashes, first, self._counts = np.unique(row_hashes(trained), return_index=True, return_counts=True)
        self._columns, self._hashes, self._rows = trained.columns, pd.Index(hashes), trained.index[first]
        self._places = pd.Series([], dtype=int)  # Among the hashes, by the new row's line.
        self.new_rows = 0

    def add(self, features: pd.DataFrame, lines: pd.Index) -> None:
        """A training row accounts for one new row only."""
        places = pd.Series(self._hashes.get_indexer(pd.Index(row_hashes(features[self._columns]))), lines)
        places = pd.concat([self._places, places[places >= 0]])
        self._places = places[places.groupby(places).cumcount() < self._counts[places]]
        self.new_rows += len(features)

    @property
    def lines(self) -> pd.Index:
        """The lines of the new rows that have a training row's features, whether or not by chance."""
        return self._places.index

    @property
    def _singles(self) -> pd.Series:
        return self._places.loc[self._places.isin(np.flatnonzero(self._counts == 1))]

    @property
    def rows(self) -> int:
        """The training rows that were found, or 0 if chance explains them."""
        singles, found = (self._counts == 1).sum(), len(self._singles)
        # How often a new row equals a given one of those by chance (Good and Turing).
        chance = 2 * (self._counts == 2).sum() / self._counts.sum() / max(1, singles)
        by_chance = singles * -np.expm1(-chance * self.new_rows)
        return (
            found if found > max(1.2 * by_chance + 4 * np.sqrt(by_chance), 2 + 0.002 * self.new_rows) else 0
        )

    def has_old_outcomes(self, old: pd.Series, new: pd.Series) -> bool:
        """Whether the matched rows still have their outcomes of training, and so are not of a later period.

        `old` is indexed by training row, and `new` by line.
        """
        singles = self._singles
        singles = singles[singles.index.isin(new.index)]
        then, now = old[self._rows[singles]].to_numpy(), new[singles.index].to_numpy()
        shuffled = np.random.default_rng(0).permutation(then)
        return bool(len(now) and (now != then).sum() <= _CORRECTED * (now != shuffled).sum())
