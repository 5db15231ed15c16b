"""Decides how rows are held out when they are predicted from earlier events."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.decision import SHUFFLE, Decision
from harness.base.settings import Settings
from harness.tables.decisions.measures import correlations
from harness.tables.levels import normal_scores
from harness.tables.related.plan import DAY, SECOND
from harness.tables.related.summaries import Sample

KNOWN_AFTER = "known_after"
_DAYS = (1, 2, 3, 7, 14, 21, 28, 30, 45, 60, 90, 120, 180, 365)
_STEPS = (2, 3, 4, 5, 6, 8, 10, 12)  # Of the rows' times, where those are numbers.
_MIN_ROWS, _MAX_ROWS, _SUMMED = 100, 4_000, 5
# The events that follow a row make its outcome if they leave this share of what the earlier ones leave.
_LEFT_BY_FUTURE = 0.7
_SAME, _CLASSES = 0.99, 20


def time_order(times: pd.Series, settings: Settings, source: str) -> Iterator[Decision]:
    if settings.time_column or settings.shuffle or times.nunique() < 2:
        return
    reason = (
        f"Held rows out in time order, by {times.name!r}: they are predicted from the events in {source} "
        "before that time, so the score is for later rows."
    )
    yield Decision("time", str(times.name), reason, SHUFFLE, {"time_column": times.name})


def holds_the_outcome(sample: Sample, outcome: Array) -> bool:
    """Whether the rows themselves are among the events, with their outcome under any name."""
    events = sample.events[["key", "time"]].assign(place=np.arange(len(sample.events)))
    pairs = sample.rows.merge(events).drop_duplicates("_row")
    if len(pairs) < len(sample.rows) / 2 or sample.values.empty:
        return False
    values, own = sample.values.iloc[pairs["place"]], outcome[pairs["_row"] - 1]
    usable = [name for name, each in values.items() if each.dtype.kind == "f" or each.nunique() <= _CLASSES]
    matrix = pd.get_dummies(values[usable]).to_numpy(float) if usable else np.zeros((len(own), 1))
    return bool(correlations(matrix, own).max() > _SAME)


def outcome_span(samples: dict[str, Sample], outcome: Array, is_dated: bool) -> Iterator[Decision]:
    """Find an outcome that is made of the events after a row, such as a purchase in the next 30 days.

    Rows whose spans overlap share their outcome's events, so one must not be trained on to score the other.
    `outcome` is (rows, outputs), with NaN where a row has none.
    """
    found = []
    for table, sample in samples.items():
        rows = sample.rows[~np.isnan(outcome[sample.rows["_row"] - 1, 0])]
        rows = rows.sample(min(len(rows), _MAX_ROWS), random_state=0)
        if rows["time"].nunique() < 2:
            continue
        step = int(np.median(np.diff(np.unique(rows["time"]))))
        spans = [days * DAY for days in _DAYS] if is_dated else [steps * step for steps in (1, *_STEPS)]
        # The events must reach to the end of a span, for at least half of the rows.
        room = sample.events["time"].max() + spans[0] - rows["time"]
        spans = [span for span in spans if span <= room.quantile(0.5, "lower")]
        rows = rows[room >= max(spans, default=np.inf)]
        if len(rows) < _MIN_ROWS:
            continue
        future, past = _unexplained(sample, rows, normal_scores(outcome[rows["_row"] - 1]), spans)
        best = int(future.argmin())
        if future[best] < _LEFT_BY_FUTURE * past.min() and spans[best] > 1.1 * step:
            found.append((future[best], spans[best], table))
    if not found:
        return
    _, span, table = min(found)
    stated = f"{span // DAY}d" if is_dated else f"{span / SECOND:.15g}"
    words = f"{span // DAY} days" if is_dated else stated
    reason = (
        f"Took each outcome to be known {words} after its row's time: it follows from the events of {table} "
        "in that span. A fold is not trained on rows whose outcome was not yet known."
    )
    yield Decision(KNOWN_AFTER, None, reason, "--known-after 0", {"known_after": stated})


def _unexplained(sample: Sample, rows: pd.DataFrame, outcome: Array, spans: list[int]) -> tuple[Array, Array]:
    """Return the share of the outcome that the events of each span leave: after the rows, and before."""
    keys = pd.factorize(pd.concat([sample.events["key"], rows["key"]]))[0]
    instants, instant = np.unique(sample.events["time"], return_inverse=True)
    # One rising number for a key and a time, so that one search finds every row's place.
    event_keys, row_keys = np.split(keys * (len(instants) + 1), [len(instant)])
    order = np.argsort(event_keys + instant)
    places = (event_keys + instant)[order]
    amounts = sample.values.select_dtypes(float).iloc[:, :_SUMMED].fillna(0).to_numpy(float)
    summed = np.column_stack([np.ones(len(order)), amounts[order]])
    running = np.vstack([np.zeros(summed.shape[1]), summed.cumsum(axis=0)])

    def totals(shift: int) -> Array:
        """Return the running totals at each row's time plus `shift`: (rows, sums)."""
        reached = instants.searchsorted(rows["time"].to_numpy() + shift)
        return np.asarray(running[places.searchsorted(row_keys + reached)])

    def left(sums: Array) -> float:
        sums = np.abs(sums).round(4)
        return 1 - float(correlations(np.hstack([normal_scores(sums), sums > 0]), outcome).max()) ** 2

    now = totals(0)
    future = [left(totals(span) - now) for span in spans]
    past = [left(now - totals(-span)) for span in spans]
    return np.array(future), np.array(past)
