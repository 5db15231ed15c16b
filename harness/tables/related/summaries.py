"""Proposes the summaries of a table of events, over windows that suit its pace. It reads no label."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harness.base.errors import count
from harness.tables.related.plan import DAY, SECOND, Generated, History, Statistic

_UNITS = {"day": DAY, "hour": 3_600 * SECOND, "minute": 60 * SECOND, "second": SECOND}
_DATE_SPANS = [
    *(number * _UNITS[unit] for unit in ("second", "minute") for number in (1, 5, 15)),
    *(hours * _UNITS["hour"] for hours in (1, 3, 6)),
    *(days * DAY for days in (1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1_825, 3_650)),
]
_NUMBER_SPANS = [digit * 10**power for power in range(3, 18) for digit in (1, 2, 3, 5)]
_WINDOWS, _MOST_STRETCH, _LEAST_STEP = 4, 200, 2  # The longest window over the shortest; one over the last.
_FINEST = 2_500  # No pace is quicker than the longest possible window over this.
_LEVELS, _LEADING_LEVELS, _LEAST_SHARE = 8, 3, 0.01
_LEAST_EVENTS = 5  # A rarer category may be one person's name.
_TIED = 0.2  # If so many events share their time with another of the key, the distinct times are counted too.
_RANKED_ROWS, _LEAST_LINK = 20_000, 0.3  # The rank correlation from which an amount grows with another.
_DIGITS = 8  # That a sum keeps of a large value.
_WORDS = {
    "count": "count",
    "times": "distinct times",
    "sum": "sum of {column}",
    "ratio": "{column} per {divisor}",
    "mean": "mean of {column}",
    "min": "lowest {column}",
    "max": "highest {column}",
    "share": "share of {column} = {level}",
    "last": "last {column}",
    "since_last": "{unit} since the last",
    "since_first": "{unit} since the first",
}

Ranked = Iterator[tuple[int, Generated]]  # A lower rank is more often of use.


@dataclass(frozen=True)
class Sample:
    """All the events of some of the keys, and those keys' rows."""

    rows: pd.DataFrame  # `_row`, which counts from 1, `key`, `time` and `cutoff`.
    events: pd.DataFrame  # `key`, `time` and `known`.
    values: pd.DataFrame  # The events' other columns.

    def past(self) -> "Sample":
        """Return it without the events that no row sees, so that those shape no column."""
        is_seen = self.events["known"] < self.rows["cutoff"].max()
        return Sample(self.rows, self.events[is_seen], self.values[is_seen])


def windows_for(sample: Sample, is_dated: bool) -> list[int]:
    """Return rising spans: from the usual time between a key's events, to most of a key's history."""
    times = sample.events[["key", "time"]].drop_duplicates().sort_values(["key", "time"])
    by_key = times.groupby("key")["time"]
    steps = by_key.diff().dropna()
    # A longer window would be cut short by the table's start for most rows.
    longest = (sample.rows["cutoff"].max() - times["time"].quantile(0.01)) / 2
    pace = max(steps.median() if len(steps) else longest, longest / _FINEST)
    longest = min(longest, _MOST_STRETCH * pace, max((by_key.max() - by_key.min()).quantile(0.9), 3 * pace))
    finest = np.diff(np.unique(times["time"])).min(initial=max(1, int(pace)))
    spans = np.array([span for span in (_DATE_SPANS if is_dated else _NUMBER_SPANS) if span >= finest])
    spans = spans[: max(1, int((spans <= longest).sum()))]
    windows: list[int] = []
    if not len(spans):
        return windows
    for wanted in np.geomspace(min(1.2 * pace, spans[-1] / 6), spans[-1], _WINDOWS):
        span = int(spans[np.abs(np.log(spans / wanted)).argmin()])
        if not windows or span >= _LEAST_STEP * windows[-1]:
            windows.append(span)
    return windows


def propose(history: History, table: str, sample: Sample, windows: list[int], most: int) -> list[Generated]:
    """Return at most so many, with their names."""
    ranked: list[tuple[int, Generated]] = []
    if not history.links[table].is_lookup:  # A lookup table adds no events to its parent's.
        ranked += _of_events(table, sample, windows)
    for name, values in sample.values.items():
        of_column = _of_numbers if values.dtype.kind == "f" else _of_categories
        ranked += of_column(Generated("", table, "last", str(name)), values.dropna(), windows)
    ranked += _ratios(table, sample.values.select_dtypes(float), windows)
    ranked.sort(key=lambda each: each[0])
    named = (replace(each, name=_name(history, each)) for _, each in ranked)
    return list({each.name: each for each in named}.values())[:most]


def _of_events(table: str, sample: Sample, windows: list[int]) -> Ranked:
    counting = Generated("", table, "count")
    yield 0, counting
    if not windows:
        return
    yield 0, replace(counting, statistic="since_last")
    yield 1, replace(counting, statistic="since_first")
    has_ties = sample.events.duplicated(["key", "time"]).mean() > _TIED
    counts: list[Statistic] = ["count", "times"] if has_ties else ["count"]
    for each in (replace(counting, statistic=statistic) for statistic in counts):
        yield from ((0, replace(each, window=window)) for window in windows)
        yield 1, replace(each, per=_middle(windows))
        yield from ((2, replace(each, window=window, against=windows[-1])) for window in windows[:-1][:2])


def _of_numbers(last: Generated, values: pd.Series, windows: list[int]) -> Ranked:
    if values.nunique() < 2:
        return
    last = replace(last, precision=_precision(values))
    total, mean = replace(last, statistic="sum"), replace(last, statistic="mean")
    extremes: list[Statistic] = ["max", "min"] if values.nunique() > 2 else []
    yield 1, mean
    yield from ((3, replace(last, statistic=each, window=max(windows, default=0))) for each in extremes)
    if not windows:
        yield 1, total
        return
    yield 1, last
    yield 2, replace(total, per=_middle(windows))
    for window in windows:
        yield 1 if window == _middle(windows) else 2, replace(total, window=window)
        yield 2 if window in (windows[0], windows[-1]) else 3, replace(mean, window=window)
    if len(windows) > 1:
        yield from ((4, replace(each, window=windows[0], against=windows[-1])) for each in (total, mean))


def _precision(values: pd.Series) -> float:
    size = values[values != 0].abs().quantile(0.99)
    return float(10.0 ** (_DIGITS - np.ceil(np.log10(size))))


def _ratios(table: str, numbers: pd.DataFrame, windows: list[int]) -> Ranked:
    """Where amounts grow with an event's size, each is also given for a unit of that size, as a price is."""
    amounts = numbers.loc[:, (numbers.min() >= 0) & (numbers.nunique() > 2)].iloc[:_RANKED_ROWS]
    links = amounts.corr("spearman").fillna(0)
    if len(links) < 2:
        return
    # Of two that go together, the size is the one that is seldom 0.
    size = str((links.sum() * (amounts > 0).mean()).idxmax())
    divisor = Generated("", table, "sum", size, precision=_precision(amounts[size]))
    for name in links.index[links[size] > _LEAST_LINK].drop(size):
        ratio = replace(
            divisor, statistic="ratio", column=name, divisor=divisor, precision=_precision(amounts[name])
        )
        yield 2, ratio
        yield from ((3, replace(ratio, window=window)) for window in windows[:-1])


def _of_categories(last: Generated, values: pd.Series, windows: list[int]) -> Ranked:
    shares = values.value_counts(normalize=True).sort_index().sort_values(ascending=False, kind="stable")
    levels = shares.index[shares >= max(_LEAST_SHARE, _LEAST_EVENTS / max(len(values), 1))][
        : min(_LEVELS, len(shares) - 1)
    ]
    if len(levels) and windows and shares.iloc[:_LEVELS].sum() > 0.9:
        yield 2, last
    for place, level in enumerate(levels):
        share, rank = replace(last, statistic="share", level=level), 1 if place < _LEADING_LEVELS else 3
        yield rank, share
        if windows:
            yield rank + 1, replace(share, window=_middle(windows))


def _middle(windows: list[int]) -> int:
    return windows[len(windows) // 2 if len(windows) > 2 else 0]


def _name(history: History, each: Generated) -> str:
    dating = history.dating(each.table)
    unit = "days" if history.is_dated(each.table) else "time"

    def span(ticks: int) -> str:
        if not history.is_dated(each.table):
            return f"{ticks / SECOND:g} {'unit' if ticks == SECOND else 'units'} of {dating[0].time}"
        name, size = next((name, size) for name, size in _UNITS.items() if ticks % size == 0)
        return count(ticks // size, name).removeprefix("1 ")

    level = " ".join("".join(filter(str.isprintable, each.level)).split())
    text = _WORDS[each.statistic].format(
        column=each.column, level=level[:40], unit=unit, divisor=each.sources[-1:] and each.sources[-1]
    )
    if each.against:
        text = f"trend in {text}, last {span(each.window)} against last {span(each.against)}"
    elif each.window:
        text += f", last {span(each.window)}"
    elif each.per:
        text += f" per {span(each.per)}, all time"
    elif dating and each.statistic in ("count", "mean", "ratio", "share"):
        text += ", all time"
    return f"{each.table}: {text}"
