"""Warns when a dated table is shuffled, although its target drifts with the date."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.settings import NUMBER_ROLES
from harness.tables.dataset.dataset import Dataset
from harness.tables.dataset.target import reader_of
from harness.tables.levels import ExplainedVariance, as_numbers

_ROWS, _MIN_ROWS = 20_000, 100
_DATES, _NUMBERS, _CATEGORIES = 3, 40, 20  # So many columns of each kind are looked at.
_PERIODS, _ROWS_PER_CELL = 20, 3
_MIN_EXPLAINED = 0.015  # Of the variance that the other columns and the seasons leave.
_TIME_NAME = re.compile(r"year|period|week|date|timestamp", re.IGNORECASE)  # For a column of numbers.
_BIRTH_NAME = re.compile(r"birth|born|dob", re.IGNORECASE)
_SEASONS = {"hour": 2, "day_of_week": 14, "month": 700}  # From so many days on, each has come round twice.


def trend_findings(data: Dataset) -> Iterator[str]:
    if data.metadata.times is not None:
        return
    for name in _time_columns(data)[:_DATES]:
        rows = np.random.default_rng(0).permutation(np.flatnonzero(data.features[name].notna()))[:_ROWS]
        if len(rows) >= _MIN_ROWS and (where := _drift(data, name, rows)) is not None:
            yield (
                f"The target drifts with {name!r}{where}, but the folds are shuffled, so each model is "
                "scored on periods that it was trained on. If you will predict later rows, the estimate is "
                f"too good: pass --time-column {name}, and run again. If that column does not say when a row "
                "happened, do nothing."
            )
            return


def _time_columns(data: Dataset) -> list[str]:
    return [
        name
        for name, role in data.parser.roles.items()
        if (role == "date" and not _BIRTH_NAME.search(name))
        or (role in NUMBER_ROLES and _TIME_NAME.fullmatch(name))
    ]


def _drift(data: Dataset, name: str, rows: Array) -> str | None:
    """Return words for where the target drifts: none if it does so in all rows together."""
    table, roles = data.features.iloc[rows], data.parser.roles
    left = _unexplained(data, name, rows)
    place = (pd.Series(as_numbers(table[name])).rank(method="min").to_numpy() - 1) / len(rows)
    if _explains(left, np.zeros(len(rows), int), place):
        return ""
    # In a panel, each shop can go its own way. Under --group, no model knows a held-out shop's way.
    members = [
        each for each, role in roles.items() if role in ("categorical", "high_cardinality", "discrete")
    ]
    for member in members[:_CATEGORIES] if data.metadata.groups is None else ():
        if member != name and _explains(left, pd.factorize(table[member], use_na_sentinel=False)[0], place):
            return f" within each {member!r}"
    return None


def _unexplained(data: Dataset, name: str, rows: Array) -> Array:
    """Return what a linear fit on the numbers and the seasons leaves of the target, (rows, outputs)."""
    table = data.features.iloc[rows]
    outcome = reader_of(data.target.goal).as_numbers(data.y[rows])
    others = [each for each, values in table.items() if values.dtype.kind == "f" and each != name]
    # A column that follows the date, such as a counter, would explain the drift away.
    ranks = table[others[:_NUMBERS]].rank(pct=True).fillna(0.5)
    parts = [np.ones(len(rows)), ranks.loc[:, ~(ranks.corrwith(table[name].rank()).abs() > 0.5)].to_numpy()]
    if table[name].dtype.kind == "M":
        days = np.ptp(as_numbers(table[name]))
        seasons = (getattr(table[name].dt, season) for season, least in _SEASONS.items() if days >= least)
        parts += [pd.get_dummies(season).to_numpy(float) for season in seasons]
    matrix = np.column_stack(parts)
    return np.asarray(outcome - matrix @ np.linalg.lstsq(matrix.T @ matrix, matrix.T @ outcome)[0])


def _explains(outcome: Array, members: Array, place: Array) -> bool:
    """Whether periods explain the outcome within each member. `place` in time runs from 0 to 1."""
    periods = min(_PERIODS, len(place) // (_ROWS_PER_CELL * (int(members.max()) + 1)))
    if periods < 2:
        return False
    within = outcome - pd.DataFrame(outcome).groupby(members).transform("mean").to_numpy()
    cells = np.unique(members * periods + (place * periods).astype(int), return_inverse=True)[1]
    by_chance = 4 * np.sqrt(2 * (cells.max() + 1)) / len(place)
    return bool(ExplainedVariance(within)(cells) > max(_MIN_EXPLAINED, by_chance))
