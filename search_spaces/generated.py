"""A recipe step that adds the arithmetic of columns which explains what a quick booster misses."""

from collections.abc import Callable, Iterator
from itertools import combinations, product
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin

Array = NDArray[Any]
Formula = Any  # A column's position, or a tuple of an operation's name and its operands, which are formulas.

_ARITHMETIC = {"minus": np.subtract, "plus": np.add, "times": np.multiply, "over": np.divide}
# Each is of columns that are alike, (rows, columns).
_SUMMARIES: dict[str, Callable[[Array], Any]] = {
    "equal_pairs": lambda part: sum((part[:, n, None] == part[:, :n]).sum(1) for n in range(part.shape[1])),
    "range": lambda part: np.fmax.reduce(part, axis=1) - np.fmin.reduce(part, axis=1),
    "least": lambda part: np.fmin.reduce(part, axis=1),
    "greatest": lambda part: np.fmax.reduce(part, axis=1),
    "mean": lambda part: part.mean(axis=1),
    "spread": lambda part: part.std(axis=1),
}
# These bound the cost.
_MAX_ROWS, _MAX_CLASSES, _MAX_COLUMNS, _MAX_GROUPINGS, _MAX_ALIKE, _MAX_SETS = 12_000, 8, 12, 4, 40, 6
_BINS = 16
_ROWS_PER_LEVEL = 20  # On average, for a column to group rows by.
_MIN_EVIDENCE = 4.0  # In standard errors. Of hundreds of useless candidates, about one reaches it.
_BOOSTER = {"num_leaves": 8, "learning_rate": 0.3, "max_bin": 63, "num_threads": 1, "verbose": -1}
_ROUNDS = 30


class AddGenerated(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Adds up to `added` columns. The candidates are sums, differences, products and ratios of two or three
    columns, a number less its category's mean, and summaries of columns that are alike.
    """

    def __init__(self, added: int = 16, target_type: str = "auto") -> None:
        self.added = added
        self.target_type = target_type

    def fit(self, X: Any, y: Any) -> Self:
        table = pd.DataFrame(X)
        self.feature_names_in_ = np.asarray(table.columns.astype(str), dtype=object)
        sample = slice(None, None, 1 + len(table) // _MAX_ROWS)
        is_category = (table.dtypes == "category").to_numpy()
        self.categories_ = {
            n: column.cat.categories for n, (_, column) in enumerate(table.items()) if is_category[n]
        }
        values = self._numbers(table.iloc[sample])
        self.formulas_: list[Formula] = []
        self.means_: dict[Formula, tuple[Array, Array]] = {}
        y = np.asarray(y)[sample]
        if len(np.unique(y)) < 2:
            return self
        residuals = _Residuals(values, y, is_category, self.target_type == "continuous")
        levels = np.array([len(np.unique(column)) for column in values.T])
        ranked = [int(n) for n in np.argsort(-residuals.importance, kind="stable") if levels[n] > 1]
        numbers = [n for n in ranked if not is_category[n] and levels[n] > 2]
        leading = numbers[:_MAX_COLUMNS]
        groupings = [n for n in ranked if 2 < levels[n] <= len(y) / _ROWS_PER_LEVEL][:_MAX_GROUPINGS]
        for a, by in product(leading, groupings):
            if a != by:
                means = pd.Series(values[:, a]).groupby(values[:, by]).mean()
                self.means_["against", a, by] = means.index.to_numpy(), means.to_numpy()
        pairs = [(name, a, b) for a, b in combinations(leading, 2) for name in _ARITHMETIC]
        summaries = [(name, *alike) for alike in _alike(values, numbers) for name in _SUMMARIES]
        self._choose([*summaries, *pairs, *self.means_], values, residuals, self.added * 2 // 3)
        inner = [each for each in self.formulas_ if each[0] in _ARITHMETIC][:4]
        triples = [(name, a, b) for a, b, name in product(inner, leading, _ARITHMETIC) if b not in a]
        self._choose(triples, values, residuals, self.added)
        self.means_ = {key: each for key, each in self.means_.items() if key in self.formulas_}
        return self

    def _numbers(self, table: pd.DataFrame) -> Array:
        """Return (rows, columns), with each category as its place among the training ones, or -1."""
        columns = []
        for n, (_, values) in enumerate(table.items()):
            if n in self.categories_:
                values = values.astype("category")
                places = self.categories_[n].get_indexer(values.cat.categories)
                columns.append(np.append(places, -1)[values.cat.codes])
            else:
                columns.append(values.to_numpy(float))
        return np.array(columns, float).T

    def _choose(self, candidates: list[Formula], values: Array, residuals: "_Residuals", most: int) -> None:
        """Add, one at a time, the candidate that best explains what the earlier ones leave."""
        bins = {each: _binned(self._column(each, values)) for each in candidates}
        evidence = {each: residuals.evidence(bins[each]) for each in candidates}
        while evidence and len(self.formulas_) < most:
            best = max(evidence, key=evidence.__getitem__)
            if evidence[best] < _MIN_EVIDENCE:
                break
            # Evidence mostly falls as the residuals shrink, so just the leader's is measured again.
            evidence[best] = residuals.evidence(bins[best])
            if evidence[best] >= max(_MIN_EVIDENCE, *evidence.values()):
                self.formulas_.append(best)
                residuals.explain(bins[best])
                del evidence[best]

    def _column(self, formula: Formula, values: Array) -> Array:
        if isinstance(formula, int):
            return values[:, formula]
        name, *operands = formula
        with np.errstate(all="ignore"):
            if name in _SUMMARIES:
                found = _SUMMARIES[name](values[:, operands])
            elif name in _ARITHMETIC:
                found = _ARITHMETIC[name](*(self._column(each, values) for each in operands))
            else:
                (levels, means), by = self.means_[formula], values[:, operands[1]]
                place = np.searchsorted(levels, by).clip(0, len(levels) - 1)
                found = values[:, operands[0]] - np.where(levels[place] == by, means[place], np.nan)
            # Rounding keeps a row on the same side of a split, whichever rows it is summed with.
            found = np.asarray(found, np.float32).astype(float)
        return np.where(np.isfinite(found), found, np.nan)

    def transform(self, X: Any) -> Any:
        if not self.formulas_:
            return X
        values = self._numbers(X) if isinstance(X, pd.DataFrame) else np.asarray(X, float)
        added = np.column_stack([self._column(each, values) for each in self.formulas_])
        if not isinstance(X, pd.DataFrame):
            return np.hstack([values, added])
        return pd.concat(
            [X, pd.DataFrame(added, X.index, self.get_feature_names_out()[X.shape[1] :])], axis=1
        )

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        known = list(self.feature_names_in_ if input_features is None else input_features)

        def name_of(formula: Formula) -> str:
            if isinstance(formula, int):
                return str(known[formula])
            return f"{formula[0]}({', '.join(map(name_of, formula[1:]))})"

        return np.array([*known, *map(name_of, self.formulas_)], dtype=object)


class _Residuals:
    """What a quick booster leaves of the target, and its variance: each is (outputs, rows)."""

    def __init__(self, values: Array, y: Array, is_category: Array, is_number: bool) -> None:
        import lightgbm  # A fitted step predicts without it.

        if is_number:  # Extreme values would decide alone.
            target = np.arcsinh((y - np.median(y)) / (2 * y.std()))
            loss: dict[str, Any] = {"objective": "l2"}
        else:
            common = pd.Series(y).value_counts().index[:_MAX_CLASSES]
            target = common.get_indexer(pd.Index(y)) % len(common)  # Any others join the rarest.
            loss = {"objective": "multiclass", "num_class": len(common)}
            loss = {"lambda_l2": 3} | (loss if len(common) > 2 else {"objective": "binary"})
        rows = lightgbm.Dataset(values, target, categorical_feature=np.flatnonzero(is_category).tolist())
        booster = lightgbm.train(_BOOSTER | loss | {"force_col_wise": True}, rows, _ROUNDS)
        self.importance = booster.feature_importance("gain")
        fitted = np.reshape(booster.predict(values, num_threads=1), (len(y), -1)).T
        actual = target[None] if len(fitted) == 1 else target == np.arange(len(fitted))[:, None]
        self._errors = actual - fitted
        expected = self._errors.var() if is_number else fitted * (1 - fitted)
        self._variances = (self._errors**2 + expected) / 2
        self._curvatures = np.ones_like(fitted) if is_number else expected + 1e-6

    def evidence(self, bins: Array) -> float:
        """Return a score test of the bins' mean errors, in standard errors."""
        freedom = np.count_nonzero(np.bincount(bins)) - 1
        statistic = sum(
            (
                np.bincount(bins, errors) ** 2
                / (np.bincount(bins, variances) + 5 * variances.mean() + 1e-300)
            ).sum()
            for errors, variances in zip(self._errors, self._variances, strict=True)
        )
        freedom *= max(1, len(self._errors) - 1)
        return float((statistic - freedom) / np.sqrt(2 * freedom)) if freedom else 0.0

    def explain(self, bins: Array) -> None:
        for errors, curvatures in zip(self._errors, self._curvatures, strict=True):
            errors -= curvatures * (np.bincount(bins, errors) / (np.bincount(bins, curvatures) + 1))[bins]


def _binned(column: Array) -> Array:
    """Return each row's bin. Gaps have the last."""
    sample = np.sort(column[:: 1 + len(column) // 1_500])
    edges = np.unique(sample := sample[~np.isnan(sample)])
    if len(edges) > _BINS:
        edges = np.unique(sample[len(sample) * np.arange(1, _BINS) // _BINS])
    bins = sum((column >= edge).view(np.uint8) for edge in edges)
    return np.asarray(np.where(np.isnan(column), len(edges) + 1, bins), np.uint8)


def _alike(values: Array, numbers: list[int]) -> Iterator[list[int]]:
    """Yield sets of three or more columns on one scale, such as a survey's answers or repeated readings."""
    left = numbers[: _MAX_SETS * _MAX_ALIKE]
    ends = {
        n: np.nanpercentile(values[:2_000, n], [2, 98]) for n in left if np.isfinite(values[:2_000, n]).any()
    }
    left, sets = list(ends), 0
    while left and sets < _MAX_SETS:
        first = ends[left[0]]
        alike = [n for n in left if np.abs(ends[n] - first).max() <= 0.2 * np.ptp(first)]
        left = [n for n in left if n not in alike]
        if len(alike) >= 3:
            sets += 1
            yield sorted(alike[:_MAX_ALIKE])
