"""Leaves out the columns that were recorded when follow-up ended, and so give the time or the status away."""

import math
from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd
import scipy

from harness.base.arrays import Array
from harness.base.decision import Decision, keeping
from harness.tables.decisions.case import Case
from harness.tables.decisions.censoring import is_an_event
from harness.tables.levels import is_category

_RESTATES = 0.98  # A rank correlation.
_ENOUGH_ROWS, _MOST_LEVELS, _PAIRED_COLUMNS, _PAIRED_ROWS = 15, 12, 15, 300
_SHARED_ENDS = 0.15  # A second endpoint's time equals the first's in this share of the rows, beyond chance.
_ARRANGEMENTS = 50_000  # Chance then hardly ever gives the one in which the levels lie apart.
_ERRORS = 0.05  # Of the rarer status, what a copy of it may get wrong.


def leaks(case: Case) -> Iterator[Decision]:
    settled = {each.column for each in case.earlier}
    for name, finding in dict(_findings(case)).items():
        if case.is_kept(name) or name in settled or name == case.cells.find(case.settings.time_column or ""):
            continue
        if case.is_declared(name):
            case.warnings.append(
                f"{name!r} may be a leak: {finding}. It is used, since you declared its role. If it is not "
                "yet known when follow-up starts, the score is far too good: pass it to --drop."
            )
        else:
            yield Decision(
                "leak", name, f"Left out {name!r} as a leak: {finding}.", keeping(name), {"drop": [name]}
            )


def _findings(case: Case) -> Iterator[tuple[str, str]]:
    times, events = case.data.y[case.rows].T
    roles, features = case.data.parser.roles, case.data.features
    table = case.numbers[[name for name in case.features if roles[name] != "text"]]
    numbers = table[[name for name in table if not is_category(features[name])]]
    # A censored time follows from the date of entry, which is no leak. So only the events count.
    ended, ends = numbers[events > 0].iloc[:_PAIRED_ROWS], times[events > 0][:_PAIRED_ROWS]
    links = _correlations(ended, ends)
    restating = links.index[links.abs() >= _RESTATES]
    for name in restating:
        yield name, "it almost exactly matches the time, so it is probably not known in advance"
    dates = [name for name in numbers.columns if roles[name] == "date"][:_PAIRED_COLUMNS]
    paired = dict.fromkeys([*links.abs().nlargest(_PAIRED_COLUMNS).index, *dates])
    for end, start in permutations([name for name in paired if name not in restating], 2):
        if _give_the_time(ended[end].to_numpy(), ended[start].to_numpy(), ends):
            yield (
                end,
                f"together with {start!r} it gives the time away, so it was recorded when follow-up ended",
            )
    for name in (str(name) for name, values in table.items() if _cuts_the_times(values, times)):
        yield name, "its values, or its gaps, follow from the time, so it was recorded during follow-up"
    for name in (name for name in table.columns if is_an_event(case, name)):
        yield name, "it looks like the status of another event, which is not known in advance"
    outcomes = {"it almost exactly matches the status, so it is probably not known in advance": events > 0}
    for name in (str(name) for name, values in numbers.items() if _shares_ends(values.to_numpy(), times)):
        yield name, "it equals the time in many rows, so it is probably the time to another event"
        outcomes[f"it is probably the status that goes with {name!r}"] = numbers[name].to_numpy() != times
    for finding, outcome in outcomes.items():
        yield from ((str(name), finding) for name, values in table.items() if _tells(values, outcome))


def _correlations(table: pd.DataFrame, times: Array) -> pd.Series:
    usable = table.loc[:, (table.count() >= _ENOUGH_ROWS) & (table.nunique() > 2)]
    if len(np.unique(times)) <= 2:
        return pd.Series(dtype=float)
    return usable.rank().corrwith(pd.Series(times, table.index).rank()).dropna()


def _give_the_time(end: Array, start: Array, times: Array) -> bool:
    """As the dates of exit and of entry do, or the total paid and the monthly fee."""
    for made in (end - start, end / np.where(start > 0, start, np.nan)):
        is_filled = np.isfinite(made)
        if is_filled.sum() >= _ENOUGH_ROWS and len(np.unique(made[is_filled])) > 2:
            ranks = scipy.stats.rankdata([made[is_filled], times[is_filled]], axis=1)
            if np.ptp(ranks[1]) and np.corrcoef(ranks)[0, 1] >= _RESTATES:
                return True
    return False


def _cuts_the_times(values: pd.Series, times: Array) -> bool:
    """As a band of the time does, or a column for week 30 that is blank for those who had left by then."""
    for codes in (
        values.isna().to_numpy(),
        *([values.to_numpy()] if values.nunique() <= _MOST_LEVELS else []),
    ):
        parts = pd.Series(times).groupby(codes).agg(["min", "max", "size"]).sort_values("min")
        are_apart = (parts["max"].to_numpy()[:-1] < parts["min"].to_numpy()[1:]).all()
        rows = int(parts["size"].sum())
        if (
            len(parts) > 1
            and are_apart
            and math.comb(rows, min(rows - int(parts["size"].max()), rows // 2, 5)) > _ARRANGEMENTS
        ):
            return True
    return False


def _shares_ends(values: Array, times: Array) -> bool:
    """The rows are in random order, so the next row's time shows what chance gives."""
    excess = np.mean(values == times) - np.mean(values == np.roll(times, 1))
    return bool(
        excess >= max(_SHARED_ENDS, _ENOUGH_ROWS / len(times)) and len(np.unique(values[values == times])) > 4
    )


def _tells(values: pd.Series, outcome: Array) -> bool:
    """Of many values, one may mark the censored rows, as the date of an export does."""
    rarer = min(outcome.sum(), (~outcome).sum())
    if rarer < _ENOUGH_ROWS:
        return False
    codes = pd.factorize(values)[0] + 1
    if codes.max() > _MOST_LEVELS:
        codes = (codes == np.bincount(codes[~outcome]).argmax()).astype(int)
    errors = np.minimum(np.bincount(codes, outcome), np.bincount(codes, ~outcome)).sum()
    return bool(errors <= _ERRORS * rarer)
