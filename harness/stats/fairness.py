"""A model's rates for each group of a protected column, and the features that stand in for that column."""

from collections.abc import Container
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.question.rows import Predicted
from harness.stats.gaps import CROSSED, stated_references
from harness.stats.importance import cramers_v
from harness.stats.resampling import t_value, wilson
from harness.tables.levels import Levels, is_category, levels_of

WITHOUT_LABELS = ("selection_rate", "mean_predicted")  # The figures that need no true values.
_MAX_GROUPS, _MAX_CODES = 100, 20  # A column of more numbers than the second is cut into fifths.
_MIN_NAMED = 5
_CROSSED_COLUMNS = 4  # The first so many are crossed in pairs.
_MIN_CROSSED = 30  # Rows in a cell of two crossed columns.
_MIN_UNITS = 20  # With fewer, the spread between units is too noisy to set an interval by.
_MIN_ASSOCIATION, _PROXIES, _LEVELS = 0.3, 8, 10


@dataclass(frozen=True)
class Proxy:
    protected: str
    feature: str
    association: float  # Cramér's V.


def _groups(values: pd.Series) -> Levels:
    """Among many values, a rare one is no group: it would name a person."""
    sizes = values.value_counts()
    if is_category(values) and (sizes > 0).sum() > _MAX_CODES:
        return levels_of(values, min(_MAX_GROUPS, int((sizes >= _MIN_NAMED).sum())), 5)
    return levels_of(values, _MAX_GROUPS, _MAX_CODES // 2 if values.nunique() <= _MAX_CODES else 5)


def check_references(stated: list[str], protected: pd.DataFrame) -> None:
    groups = {str(name): _groups(values).names for name, values in protected.items()} if stated else {}
    stated_references(stated, groups, is_strict=True)


def _with_crossed(protected: pd.DataFrame) -> dict[str, Levels]:
    """Return each column's groups, and then those of pairs. A row of too small a cell has the code -1."""
    found = {str(name): _groups(values) for name, values in protected.items()}
    for (name, first), (other, second) in list(combinations(list(found.items())[:_CROSSED_COLUMNS], 2)):
        codes = first.codes * len(second.names) + second.codes
        names = [CROSSED.join(pair) for pair in product(first.names, second.names)]
        is_large = np.bincount(codes) >= _MIN_CROSSED
        if is_large.sum() > max(1, min(len(first.names), len(second.names)) - 1):
            found[name + CROSSED + other] = Levels(np.where(is_large[codes], codes, -1), names, [])
    return found


def group_rates(protected: pd.DataFrame, found: Predicted, left_out: Container[str] = ()) -> pd.DataFrame:
    """Return the groups' figures, but those `left_out`. `protected` has a row for each of `found.rows`."""
    rows, truth, lines = found.rows, found.rows.truth, []
    of_all = rows.objective.by_group(found.values, truth.y, found.threshold)
    are_rates = {name: _is_rate(values) for name, values in of_all.items() if name not in left_out}
    # Rows of one patient, and the repeats of one row, count as one draw.
    units = rows.predicted if rows.metadata.groups is None else rows.metadata.groups[rows.predicted]
    for name, levels in _with_crossed(protected).items():
        codes = levels.codes[rows.predicted]
        for code in np.unique(codes[codes >= 0]):
            own = np.flatnonzero(codes == code)
            line = {"column": name, "value": levels.names[code], "rows": len(own) // len(rows.folds)}
            # A row's values may depend on the other rows, as under censoring, so each group gets its own.
            measures = rows.objective.by_group(found.values[own], truth.y[own], found.threshold)
            weights, own_units = truth.weights[own], pd.factorize(units[own])[0]
            for measure, is_rate in are_rates.items():
                figures = _mean_with_interval(measures[measure].astype(float), weights, own_units, is_rate)
                line |= dict(zip((measure, f"{measure}_low", f"{measure}_high"), figures, strict=True))
            lines.append(line | {"units": round(_kish(weights, own_units))})
    return pd.DataFrame(lines)


def _kish(weights: Array, units: Array) -> float:
    """Return how many independent units of equal weight would tell as much."""
    totals = np.bincount(units, weights / (weights.max() or 1))
    return float(totals.sum() ** 2 / max(totals @ totals, 1))


def _is_rate(values: Array) -> bool:
    return bool(((values == 0) | (values == 1) | (values != values)).all())


def _mean_with_interval(values: Array, weights: Array, units: Array, is_rate: bool) -> tuple[float, ...]:
    """A rate gets Wilson's interval, on as many rows as its spread between units implies."""
    counted = ~np.isnan(values) & (weights > 0)
    if not counted.any():
        return np.nan, np.nan, np.nan
    values, weights, units = values[counted], weights[counted] / weights[counted].sum(), units[counted]
    mean, number = float(weights @ values), int(np.count_nonzero(np.bincount(units)))
    kish = _kish(weights, units)
    variance = float((np.bincount(units, weights * (values - mean)) ** 2).sum())
    # Few or uneven units understate their own spread.
    variance *= (t_value(round(kish)) / 1.96) ** 2 * kish / (kish - 1) if number > 1 and kish > 1 else np.nan
    if is_rate:
        is_plain = np.isclose(kish, len(values))  # Single rows of equal weight.
        shows_spread = variance > 1e-15 and number >= _MIN_UNITS
        size = mean * (1 - mean) / variance if shows_spread and not is_plain else kish
        return mean, *wilson(mean, size)
    half = 1.96 * np.sqrt(variance)
    return mean, mean - half, mean + half


def proxies(protected: pd.DataFrame, features: pd.DataFrame) -> list[Proxy]:
    """Return the features that say most about each protected column, if they say much."""
    codes, found = (
        {str(name): levels_of(values, 4 * _LEVELS, _LEVELS).codes for name, values in features.items()},
        [],
    )
    for name, values in protected.items():
        own = _groups(values).codes
        every = sorted(
            (Proxy(str(name), each, cramers_v(own, codes[each])) for each in codes),
            key=lambda each: -each.association,
        )
        found += [each for each in every[:_PROXIES] if each.association >= _MIN_ASSOCIATION]
    return found
