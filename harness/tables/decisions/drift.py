"""Finds the column that says when a row happened, if the target drifts with it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.tables.decisions.case import Case
from harness.tables.decisions.measures import rank_correlation, resemblance, unexplained
from harness.tables.files.cells import is_text
from harness.tables.levels import ExplainedVariance, as_numbers, is_category, normal_scores
from harness.tables.parsing import names
from harness.tables.typed.dates import holds_dates

_MIN_ROWS, _MAX_BLANK = 40, 0.15
_DATES, _MEMBERS, _SLOPES = 4, 10, 3  # So many columns of each kind are looked at.
_PERIODS, _ROWS_PER_CELL = 20, 4
# Of the variance that the other columns and the seasons leave, and in standard errors.
_MIN_SHARE, _MIN_LOCAL_SHARE, _CLEAR, _VERY_CLEAR = 0.02, 0.08, 4.0, 6.0
_CYCLES = {"month": 12, "quarter": 4, "qtr": 4, "week": 53, "wk": 53, "day": 31, "time": 24}  # Their ends.
_SEASONS = {"hour": 2, "day_of_week": 14, "month": 700}  # From so many days on, each has come round twice.


@dataclass(frozen=True)
class Drift:
    column: str
    times: Array  # For all rows, as numbers. NaN where there is none.
    share: float
    is_calendar: bool  # Or else it may count from each entity's own start, as the day of a trial does.
    is_among: bool | None  # Whether the test file's times lie among the training times.


def find_drift(case: Case, entities: Array | None, left_out: set[str | None]) -> Drift | None:
    """`entities` are codes for all rows. The rows of one entity count as one, if they share a period."""
    found = []
    for name in [name for name in _candidates(case) if name not in left_out][:_DATES]:
        values = case.column(name)
        if values.dtype.kind not in "fM" or values.isna().mean() > _MAX_BLANK:
            continue
        times = as_numbers(values)
        is_date = values.dtype.kind == "M" or (names.is_moment(name) and np.nanmin(times) > 1_000)
        if not (is_date or _orders_rows(name, times)):
            continue
        share = _drifting_share(case, name, values.iloc[case.rows], entities)
        if share:
            is_calendar = is_date or _are_years(times)
            found.append(Drift(name, times, share, is_calendar, _is_among(case.test_column(name), times)))
    return max(found, key=lambda each: (each.is_among is False, each.share), default=None)


def _candidates(case: Case) -> list[str]:
    roles = case.data.parser.roles
    dates = [name for name in case.features if roles[name] == "date"]
    written = {name: case.written(name) for name in case.unused}
    dates += [name for name, values in written.items() if is_text(values) and holds_dates(values)]
    numbers = [
        name for name in [*case.features, *case.unused] if names.is_period(name) or names.is_moment(name)
    ]
    return [name for name in dict.fromkeys([*dates, *numbers]) if not names.is_beginning(name)]


def _orders_rows(name: str, times: Array) -> bool:
    """Whether a number such as `year` says when a row happened. It may be a car's, or a month of the year."""
    steps = np.sign(np.diff(times[~np.isnan(times)]))
    forward, backward = sorted([(steps > 0).sum(), (steps < 0).sum()], reverse=True)
    if not backward:
        return True
    words = names.words(name)
    if not _are_years(times) and any(np.nanmax(times) <= _CYCLES.get(word, -np.inf) for word in words):
        return False
    sizes = pd.Series(times).value_counts()
    is_panel = sizes.min() >= max(2, 0.8 * sizes.max())
    return bool(is_panel or (backward < forward / 2.5 and "time" not in words))


def _are_years(times: Array) -> bool:
    return bool(np.nanmin(times) >= 1600 and np.nanmax(times) <= 2100)


def _is_among(new: pd.Series | None, times: Array) -> bool | None:
    if new is None or new.dtype.kind not in "fM" or not new.count():
        return None
    return bool((as_numbers(new.dropna()) < np.nanmax(times)).mean() >= 0.5)


def _drifting_share(case: Case, name: str, values: pd.Series, entities: Array | None) -> float:
    """Return how much of the target's unexplained variance time explains; 0 unless that is clear."""
    filled = values.notna().to_numpy()
    ranks = pd.Series(as_numbers(values)[filled]).rank(method="min").to_numpy() - 1
    if len(ranks) < _MIN_ROWS or len(np.unique(ranks)) < 3:
        return 0.0
    place = ranks / len(ranks)
    # A column that follows the time, such as a counter, would explain the drift away.
    steady = [each for each in case.strongest if each != name and not _follows(case, each, filled, place)]
    left = unexplained(
        np.hstack([case.matrix(steady)[filled], _seasons(values[filled])]), case.outcome_per_exposure[filled]
    )
    units = np.arange(len(place)) if entities is None else _own_codes(entities[case.rows][filled])

    def share(members: Array, periods: int, outcome: Array, least: float, clear: float) -> float:
        if periods < 2:
            return 0.0
        cells = pd.factorize(members * periods + (place * periods).astype(int))[0]
        within = outcome - pd.DataFrame(outcome).groupby(members).transform("mean").to_numpy()
        # Each entity's rows in a cell are averaged, since they are no independent evidence.
        if entities is not None:
            pairs = pd.DataFrame(within).groupby([cells, units]).mean()
            cells, within = pairs.index.get_level_values(0).to_numpy(), pairs.to_numpy()
        found = resemblance(cells, within)
        return found.share if found.share > least and found.z > clear else 0.0

    everyone, most = np.zeros(len(place), int), len(place) // _ROWS_PER_CELL
    shares = [
        share(everyone, min(most, periods), left, _MIN_SHARE, _CLEAR + 1 / periods**0.5)
        for periods in (5, _PERIODS)
    ]
    shares.append(share(everyone, most, left, _MIN_LOCAL_SHARE, _VERY_CLEAR))
    if entities is not None:
        own = left - pd.DataFrame(left).groupby(units).transform("mean").to_numpy()
        shares.append(share(everyone, min(most, _PERIODS), own, _MIN_SHARE, _VERY_CLEAR))
    # In a panel each shop can go its own way, and a feature's effect can change while the mean stays.
    categories = [each for each in steady if is_category(case.data.features[each])]
    for member in categories[:_MEMBERS]:
        members = pd.factorize(case.numbers[member][filled], use_na_sentinel=False)[0]
        periods = min(_PERIODS, most // (int(members.max()) + 1))
        shares.append(share(members, periods, left, 2 * _MIN_SHARE, _VERY_CLEAR))
    for feature in [each for each in steady if each not in categories][:_SLOPES]:
        slopes = left * normal_scores(case.numbers[feature].to_numpy()[filled])
        shares.append(share(everyone, min(most, 5), slopes, 2 * _MIN_SHARE, 2 * _CLEAR))
    return max(shares)


def _own_codes(codes: Array) -> Array:
    return np.where(codes < 0, codes.max() + 1 + np.arange(len(codes)), codes)


def _follows(case: Case, name: str, filled: Array, place: Array) -> bool:
    values = case.numbers[name][filled]
    if is_category(case.data.features[name]):
        return ExplainedVariance(place[:, None])(pd.factorize(values)[0] + 1) > 0.25
    return rank_correlation(values.to_numpy(), place) > 0.5


def _seasons(values: pd.Series) -> Array:
    """Return terms for the patterns that repeat, which are no drift: (rows, terms)."""
    parts = [np.zeros((len(values), 0))]
    if values.dtype.kind == "M":
        days = as_numbers(values)
        seasons = [getattr(values.dt, season) for season, least in _SEASONS.items() if np.ptp(days) >= least]
        parts += [pd.get_dummies(season).to_numpy(float) for season in seasons]
        if np.ptp(days) >= _SEASONS["month"]:
            angles = np.outer(days, [1, 2]) * 2 * np.pi / 365.25
            parts += [np.sin(angles), np.cos(angles)]
    return np.hstack(parts)
