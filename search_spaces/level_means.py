"""A recipe step that gives trees what their bins are too coarse for: the target's mean at each fine level."""

from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import check_cv

Array = NDArray[Any]
_COARSE = 32  # Trees find the effects of so many levels themselves.
_ROWS_PER_BIN = 20  # Where a number has too many values to be levels.
_PRIOR_ROWS = 10  # A level's mean is shrunk as if it had so many more rows at the overall mean.
_CELLS = 2**18 - 5  # A prime. The levels of a pair are hashed to so many.
_MAX_CLASSES, _MAX_COLUMNS, _MAX_ROWS = 4, 16, 150_000  # These bound the cost.
_MIN_GAIN = 0.003  # Of the variance that the columns' coarse effects leave.


def _means(levels: Array, values: Array, size: int = 0) -> Array:
    return np.asarray(np.bincount(levels, values, size) / (np.bincount(levels, minlength=size) + _PRIOR_ROWS))


def _left_out_means(levels: Array, values: Array) -> Array:
    others = np.bincount(levels)[levels] - 1
    return np.asarray((np.bincount(levels, values)[levels] - values) / (others + _PRIOR_ROWS))


class LevelMeans(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Replaces each column of labels by its levels' means and counts, and adds those of up to `added` more.

    The candidates are the exact values of a number, such as a day, and pairs of columns, such as a day and a
    place. A training row gets the means of the other inner folds. In time order none is added, since
    a day that matters never comes again.
    """

    def __init__(
        self, added: int = 6, cv: Any = 5, target_type: str = "auto", time_ordered: bool = False
    ) -> None:
        self.time_ordered = time_ordered
        self.added = added
        self.cv = cv
        self.target_type = target_type

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any) -> pd.DataFrame:
        self.feature_names_in_ = np.asarray(X.columns, dtype=object)
        targets = self._targets(pd.Series(np.asarray(y)))
        categories = {str(name): each.cat.categories for name, each in X.select_dtypes("category").items()}
        self.labels_ = [name for name, known in categories.items() if not isinstance(known, pd.RangeIndex)]
        sample = X.iloc[:: 1 + len(X) // _MAX_ROWS]
        self.levels_ = {name: self._levels_of(X[name] if name in categories else sample[name]) for name in X}
        self.keys_: list[tuple[str, ...]] = [(name,) for name in self.labels_]
        if not self.time_ordered:
            self.keys_ += self._best_keys(sample, targets[0, :: 1 + len(X) // _MAX_ROWS])
        self.levels_ = {name: self.levels_[name] for key in self.keys_ for name in key}
        folds = list(check_cv(self.cv).split(X, y)) if self.keys_ else []
        self.tables_, added = [], []
        for levels in self._key_levels(X):
            seen, levels = np.unique(levels, return_inverse=True)
            crossed = np.zeros((len(targets), len(X)))
            for train, rest in folds:
                for number, target in enumerate(targets):
                    crossed[number, rest] = _means(levels[train], target[train], len(seen))[levels[rest]]
            counts = np.bincount(levels)
            table = np.vstack([*(_means(levels, target) for target in targets), counts]).astype(np.float32)
            self.tables_.append((pd.Index(seen), np.pad(table, [(0, 0), (0, 1)])))  # Unseen levels are last.
            added += [*crossed, counts[levels] - 1]  # As for a new row, the count is of other rows.
        return self._joined(X, added)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        found = zip(self._key_levels(X), self.tables_, strict=True)
        return self._joined(
            X, [row for levels, (seen, table) in found for row in table[:, seen.get_indexer(levels)]]
        )

    def _targets(self, y: pd.Series) -> Array:
        """Returns (targets, rows), centred: the target, or an indicator of each of its commonest classes."""
        classes = [] if self.target_type == "continuous" else y.value_counts().index.tolist()
        columns = np.array(
            [y == label for label in classes[: 1 if len(classes) == 2 else _MAX_CLASSES]] or [y], float
        )
        centred = columns - columns.mean(axis=1, keepdims=True)
        return np.asarray(centred / (centred.std() or 1))

    def _levels_of(self, values: pd.Series) -> Any:
        """Returns the categories, or the lower edges of a number's bins."""
        if values.dtype == "category":
            return values.cat.remove_unused_categories().cat.categories
        ordered = np.sort(values.dropna().to_numpy(float))
        distinct = np.unique(ordered)
        return (
            distinct
            if len(distinct) * _ROWS_PER_BIN < 2 * len(ordered)
            else np.unique(ordered[::_ROWS_PER_BIN])
        )

    def _codes(self, values: pd.Series) -> Array:
        """Returns each row's level, from 1. A gap or an unknown label has 0."""
        known = self.levels_[values.name]
        if isinstance(known, pd.Index):
            values = values.astype("category")
            return np.append(known.get_indexer(values.cat.categories) + 1, 0)[values.cat.codes]
        return np.where(values.isna(), 0, np.searchsorted(known, values.to_numpy(float), side="right"))

    def _key_levels(self, X: pd.DataFrame) -> list[Array]:
        codes = {name: self._codes(X[name]) for name in self.levels_}
        return [
            codes[key[0]] if len(key) == 1 else (codes[key[0]] << 32) + codes[key[1]] for key in self.keys_
        ]

    def _best_keys(self, X: pd.DataFrame, target: Array) -> list[tuple[str, ...]]:
        """Picks, one at a time, the column or pair whose levels best explain what the earlier ones leave."""
        codes, residuals = {str(name): self._codes(X[name]) for name in X}, target.copy()
        coarse, effects = {}, {}
        for name, levels in codes.items():
            is_binned = not isinstance(self.levels_[name], pd.Index) and levels.max() > _COARSE
            coarse[name] = levels * _COARSE // (levels.max() + 1) if is_binned else levels
            effects[name] = np.var(fitted := _left_out_means(coarse[name], residuals))
            residuals -= fitted
        names = sorted(codes, key=lambda name: -effects[name])[:_MAX_COLUMNS]
        candidates: dict[tuple[str, ...], Array] = {(n,): codes[n] for n in names if n not in self.labels_}
        for a, b in combinations(names, 2):
            if (codes[a].max() + 1) * (codes[b].max() + 1) < 20 * len(X):  # Or few rows would share a level.
                candidates[a, b] = ((codes[a] * (codes[b].max() + 1) + codes[b]) % _CELLS).astype(np.int32)

        def gain(key: tuple[str, ...]) -> float:
            """Returns the share of the residuals' variance that the levels explain, beyond a coarse grid."""
            grid = coarse[key[0]] * (coarse[key[-1]].max() + 1) + coarse[key[-1]]
            is_smooth = not set(key) & set(self.labels_)
            left = residuals - _left_out_means(grid, residuals) if is_smooth else residuals
            fitted = _left_out_means(candidates[key], left)
            return float(max(0.0, fitted @ left) ** 2 / (fitted @ fitted * (residuals @ residuals) + 1e-300))

        gains = {key: gain(key) for key, levels in candidates.items() if levels.max() > _COARSE}
        chosen: list[tuple[str, ...]] = []
        while gains and len(chosen) < self.added:
            best = max(gains, key=gains.__getitem__)
            if gains[best] < _MIN_GAIN:
                break
            # Gains only fall as the residuals shrink, so just the leader's is measured again.
            gains[best] = gain(best)
            if gains[best] >= max(_MIN_GAIN, *gains.values()):
                chosen.append(best)
                residuals -= _left_out_means(candidates[best], residuals)
                del gains[best]
        return chosen

    def _joined(self, X: pd.DataFrame, added: list[Array]) -> pd.DataFrame:
        kept = X.drop(columns=self.labels_)
        return kept.assign(**dict(zip(self.get_feature_names_out()[kept.shape[1] :], added, strict=True)))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        names = [name for name in self.feature_names_in_ if name not in self.labels_]
        for key, (_, table) in zip(self.keys_, self.tables_, strict=True):
            parts = [*(f"mean_{number}" for number in range(len(table) - 1)), "count"]
            names += [f"{'_and_'.join(key)}_{part}" for part in parts]
        return np.array(names, dtype=object)
