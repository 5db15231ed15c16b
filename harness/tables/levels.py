"""A feature as numbers, or as a few named levels, whatever its type."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from harness.base.arrays import Array

MISSING = "(missing)"


@dataclass(frozen=True)
class Levels:
    codes: Array  # (rows,)
    names: list[str]
    centres: list[float]  # The median of each range of numbers. Other levels have none, and come last.


def is_category(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype)


def as_numbers(values: pd.Series) -> Array:
    """Return floats, (rows,), with NaN for a gap: a category's code, a date's day or a text's length."""
    if is_category(values):
        return np.where(values.isna(), np.nan, values.cat.codes)
    if values.dtype.kind == "M":
        return np.asarray(values.to_numpy() - np.datetime64("1970", "us")) / np.timedelta64(1, "D")
    if values.dtype.kind == "f":
        return values.to_numpy()
    lengths = values.str.len().to_numpy(float, na_value=0)
    return np.where(lengths > 0, lengths, np.nan)


def levels_of(values: pd.Series, most: int, ranges: int) -> Levels:
    """Return the `most` commonest categories, or up to so many `ranges` that hold about equal rows."""
    if is_category(values):
        counts = values.value_counts(sort=False)
        kept = counts[counts > 0].nlargest(most).sort_index().index.tolist()
        codes, names, centres = pd.Index(kept, dtype=object).get_indexer(values.to_numpy(object)), kept, []
        codes, gaps = np.where(codes < 0, len(kept), codes), values.isna().to_numpy()
        names += ["(other)"] if (codes[~gaps] == len(kept)).any() else []
    else:
        gaps = np.isnan(numbers := as_numbers(values))
        tops = np.unique(numbers[~gaps])
        if len(tops) > 2 * ranges:
            tops = np.unique(np.quantile(numbers[~gaps], np.arange(1, ranges + 1) / ranges, method="lower"))
        codes = np.searchsorted(tops, numbers)
        parts = [numbers[codes == code] for code in range(len(tops))]
        names, centres = _range_names(parts, values.dtype.kind), [float(np.median(part)) for part in parts]
    return Levels(np.where(gaps, len(names), codes), [*names, MISSING] if gaps.any() else names, centres)


def _range_names(parts: list[Array], kind: str) -> list[str]:
    ends = sorted({end for part in parts for end in (part.min(), part.max())})
    if kind == "M":
        texts = {
            end: str(pd.Timestamp(round(end * 86_400), unit="s")).removesuffix(" 00:00:00") for end in ends
        }
    else:  # With as few digits as tell the ends apart.
        digits = next((n for n in range(4, 17) if len({f"{end:.{n}g}" for end in ends}) == len(ends)), 17)
        texts = {end: number_text(end, digits) for end in ends}
    names = (f"{texts[p.min()]} to {texts[p.max()]}" if np.ptp(p) else texts[p[0]] for p in parts)
    return [name if kind in "fM" else f"length {name}" for name in names]


def number_text(value: float, digits: int = 3) -> str:
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"


def rank_matrix(table: pd.DataFrame) -> Array:
    """Return standardised ranks, (rows, columns), so that a product of two gives Spearman's correlation."""
    ranks = pd.DataFrame(np.column_stack([as_numbers(values) for _, values in table.items()])).rank()
    centred = (ranks - ranks.mean()).fillna(0).to_numpy()
    return np.asarray(centred / np.linalg.norm(centred, axis=0).clip(1e-9))


class ExplainedVariance:
    """The share of an outcome's variance that the other rows of each row's level explain."""

    def __init__(self, outcome: Array) -> None:
        self._centred = np.ascontiguousarray((outcome - outcome.mean(axis=0)).T)  # (outputs, rows)
        self._squares = (self._centred**2).sum(axis=0)
        self._total = max(self._squares.sum(), 1e-12)

    def __call__(self, levels: Array) -> float:
        sizes, squares = np.bincount(levels).clip(1), np.bincount(levels, self._squares)
        within = squares.copy()
        for part in self._centred:
            within -= np.bincount(levels, part) ** 2 / sizes
        # Leaving a row out stretches its distance from its level's mean. A lone row gets the overall mean.
        errors = np.where(sizes > 1, within * (sizes / np.maximum(sizes - 1, 1)) ** 2, squares)
        return float(1 - errors.sum() / self._total)


def normal_scores(values: Array) -> Array:
    """Return (rows, columns) as normal quantiles of their ranks, so that no outlier decides. A gap is 0."""
    ranks = pd.DataFrame(values).rank()
    return np.asarray(np.nan_to_num(scipy.special.ndtri((ranks / (ranks.count() + 1)).to_numpy())))


def cell_hashes(table: pd.DataFrame) -> Iterator[Array]:
    """Yield each column's, (rows,). Equal cells in other columns have other hashes."""
    for place, (_, values) in enumerate(table.items()):
        yield pd.util.hash_array(
            pd.util.hash_pandas_object(values, index=False).to_numpy() + np.uint64(place)
        )


def row_hashes(table: pd.DataFrame) -> Array:
    """Return the sums of the cells' hashes, (rows,), from which a column can be taken out again."""
    return sum(cell_hashes(table), np.zeros(len(table), np.uint64))
