"""The terms of a model that can be printed. Each turns one column, or two, into a few indicator-like ones."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from harness.base.arrays import Array
from harness.base.model_table import Line, exactly, is_number
from harness.recipes.steps import Step

MAX_LEVELS = 150
_ROUNDING = 1e-10  # A column whose spread is so small a share of its mean has one value.


def _indicators(places: Array, width: int) -> Any:
    """A place of -1 gives a row of zeros."""
    rows = np.flatnonzero(places >= 0)
    return sparse.csr_matrix((np.ones(len(rows)), (rows, places[rows])), (len(places), width))


def rounded(values: Array) -> Array:
    """Return them with as few significant digits, from three, as keep them close to what they were."""
    for digits in range(3, 17):
        short = np.array([float(f"{value:.{digits}g}") for value in values])
        if len(values) < 2 or np.abs(short - values).max() <= np.diff(values).min() / 4:
            break
    return short


@dataclass(frozen=True)
class Slope:
    """A straight line. Its design is the standardised number, and whether it is missing."""

    place: int  # Of its column.
    mean: float
    scale: float
    width = 2

    @classmethod
    def of(cls, place: int, values: pd.Series) -> "Slope":
        mean, spread = np.nan_to_num([values.mean(), values.std()], nan=1).tolist()
        return cls(place, mean, spread if spread > _ROUNDING * abs(mean) else 1)

    def design(self, table: pd.DataFrame) -> Any:
        scaled = (table.iloc[:, self.place].to_numpy(float) - self.mean) / self.scale
        return sparse.csr_matrix(np.column_stack([np.nan_to_num(scaled), np.isnan(scaled)]))

    def lines(self, names: list[str], points: Array) -> list[Line]:
        name, slope = names[self.place], points[0] / self.scale
        return [
            Line("intercept", points=-slope * self.mean),
            Line("slope", name, points=slope),
            Line("missing", name, points=slope * self.mean + points[1]),
        ]


@dataclass(frozen=True)
class Curve:
    """Straight pieces between knots, and level past the ends. Its design is the knots, and then a gap."""

    place: int
    knots: Array

    @property
    def width(self) -> int:
        return len(self.knots) + 1

    def design(self, table: pd.DataFrame) -> Any:
        values, last = table.iloc[:, self.place].to_numpy(float), len(self.knots) - 1
        between = np.nan_to_num(np.interp(values, self.knots, np.arange(last + 1.0)))
        left = np.minimum(between.astype(int), last - 1)
        share, left = between - left, np.where(np.isnan(values), last + 1, left)
        places, shares = np.c_[left, np.minimum(left + 1, last + 1)], np.c_[1 - share, share]
        starts = np.arange(0, places.size + 1, 2)
        return sparse.csr_matrix((shares.ravel(), places.ravel(), starts), (len(values), self.width))

    def lines(self, names: list[str], points: Array) -> list[Line]:
        name, pairs = names[self.place], zip(self.knots, points[:-1], strict=True)
        return [
            *(Line("curve", name, exactly(x), points=y) for x, y in pairs),
            Line("missing", name, points=points[-1]),
        ]


class Bands(Curve):
    """Points for each range of a number. A knot begins a band, and the first band has no lower limit."""

    @classmethod
    def of(cls, place: int, values: pd.Series, most: int) -> "Bands":
        """The bands are narrower in the tails, where risks often change fastest."""
        distinct, even = np.unique(values.dropna()), np.linspace(0, 1, most, endpoint=False)
        if len(distinct) <= most:
            return cls(place, distinct.astype(float))
        knots = np.nanquantile(values, (even + (1 - np.cos(np.pi * even)) / 2) / 2, method="nearest")
        knots = np.unique(np.r_[knots, distinct[1:2] if knots[0] == knots[1] else []])
        return cls(place, np.unique(rounded(knots.astype(float))))

    def design(self, table: pd.DataFrame) -> Any:
        codes = Bins(self.place, self.knots[1:]).codes(table)
        return _indicators(np.where(codes < 0, len(self.knots), codes), self.width)

    def lines(self, names: list[str], points: Array) -> list[Line]:
        name, pairs = (
            names[self.place],
            zip(Bins(self.place, self.knots[1:]).levels, points[:-1], strict=True),
        )
        return [
            *(Line("band", name, level, points=each) for level, each in pairs),
            Line("missing", name, points=points[-1]),
        ]


@dataclass(frozen=True)
class Categories:
    """Its design is the commonest levels, then any other, and then a gap."""

    place: int
    levels: list[str]

    @classmethod
    def of(cls, place: int, values: pd.Series, most: int = MAX_LEVELS) -> "Categories":
        counts = values.value_counts()
        return cls(place, sorted(counts[counts > 0].index[:most]))

    @property
    def width(self) -> int:
        return len(self.levels) + 2

    def codes(self, table: pd.DataFrame) -> Array:
        """Return each row's level, or -1."""
        return np.asarray(
            pd.Index(self.levels, dtype=object).get_indexer(
                pd.Index(table.iloc[:, self.place].to_numpy(object), dtype=object)
            )
        )

    def design(self, table: pd.DataFrame) -> Any:
        codes = self.codes(table)
        return _indicators(
            np.where(codes < 0, len(self.levels) + table.iloc[:, self.place].isna(), codes), self.width
        )

    def lines(self, names: list[str], points: Array) -> list[Line]:
        name = names[self.place]
        found = [
            Line("category", name, level, points=each)
            for level, each in zip(self.levels, points[:-2], strict=True)
        ]
        return [*found, Line("other", name, points=points[-2]), Line("missing", name, points=points[-1])]


@dataclass(frozen=True)
class ExactValues:
    """Points for single values of a number, beside its curve: a district's code, or a round price."""

    place: int
    values: Array

    @property
    def width(self) -> int:
        return len(self.values)

    def codes(self, table: pd.DataFrame) -> Array:
        """Return each row's place among the values, or -1."""
        return np.asarray(pd.Index(self.values).get_indexer(pd.Index(table.iloc[:, self.place], dtype=float)))

    def design(self, table: pd.DataFrame) -> Any:
        return _indicators(self.codes(table), self.width)

    def lines(self, names: list[str], points: Array) -> list[Line]:
        pairs = zip(self.values, points, strict=True)
        return [Line("exact", names[self.place], exactly(value), points=each) for value, each in pairs]


@dataclass(frozen=True)
class Bins:
    """A number's ranges, for a pair."""

    place: int
    cuts: Array  # Each begins a range.

    @property
    def levels(self) -> list[str]:
        ends = ["-inf", *map(exactly, self.cuts), "inf"]
        return [f"[{ends[n]}, {ends[n + 1]})" for n in range(len(ends) - 1)]

    def codes(self, table: pd.DataFrame) -> Array:
        values = table.iloc[:, self.place].to_numpy(float)
        return np.where(np.isnan(values), -1, np.searchsorted(self.cuts, values, "right"))


@dataclass(frozen=True)
class Pair:
    """A grid over two columns. A row outside it, or with a gap, gets nothing."""

    first: Bins | Categories
    second: Bins | Categories

    @property
    def width(self) -> int:
        return len(self.first.levels) * len(self.second.levels)

    def design(self, table: pd.DataFrame) -> Any:
        one, other = self.first.codes(table), self.second.codes(table)
        return _indicators(
            np.where((one < 0) | (other < 0), -1, one * len(self.second.levels) + other), self.width
        )

    def lines(self, names: list[str], points: Array) -> list[Line]:
        cells = ((one, other) for one in self.first.levels for other in self.second.levels)
        return [
            Line("pair", names[self.first.place], one, names[self.second.place], other, each)
            for (one, other), each in zip(cells, points, strict=True)
        ]


Term = Slope | Curve | Categories | ExactValues | Pair


def design_of(terms: list[Term], table: pd.DataFrame) -> Any:
    """Return a sparse matrix, (rows, the terms' widths)."""
    return sparse.hstack([sparse.csr_matrix((len(table), 0)), *(term.design(table) for term in terms)], "csr")


class LinearTerms(Step):
    """A slope for each number and an indicator for each category, for any linear estimator to fit."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.terms_: list[Term] = [
            (Slope if is_number(values) else Categories).of(place, values)
            for place, (_, values) in enumerate(X.items())
        ]
        return self

    def transform(self, X: pd.DataFrame) -> Array:
        return np.asarray(design_of(self.terms_, X).toarray())
