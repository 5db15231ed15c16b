"""The times at which risk is predicted: those of --at, or a few round ones that enough rows reach."""

import math

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.base.model_table import exactly
from harness.kinds.survival.curves import Curves
from harness.tables.parsing.names import words

_MOST_TIMES, _USUAL_TIMES = 20, 4
# A usual time has so many rows at risk, and so large a share of them; and this chance of being followed.
_ENOUGH_ROWS, _ENOUGH_SHARE, _ENOUGH_FOLLOWED = 10, 0.1, 0.3
_ENOUGH_EVENTS = 5
_CALENDAR = {
    "day": (1, 2, 7, 14, 30, 60, 90, 180, 365, 730, 1825, 3650),
    "month": (1, 2, 3, 6, 12, 24, 36, 60, 120),
}


def stated_times(stated: list[str], y: Array, name: str, warnings: list[str]) -> tuple[float, ...]:
    texts = [part.strip() for item in stated for part in item.split(",") if part.strip()]
    try:
        times = sorted({*map(float, texts)})
    except ValueError:
        times = []
    if not 0 < len(times) <= _MOST_TIMES or not all(0 < time < math.inf for time in times):
        raise InputError(
            f"--at takes up to {_MOST_TIMES} numbers above 0, in the unit of {name!r}, as in --at 365,730. "
            f"It was given {listing(texts) or 'none'}."
        )
    longest, first = y[:, 0].max(), y[y[:, 1] > 0, 0].min()
    if times[-1] > longest:
        raise InputError(
            f"No row reached the time {exactly(times[-1])} of --at: the longest {name!r} is "
            f"{exactly(longest)}. Give times in that column's unit, such as --at "
            f"{','.join(map(exactly, usual_times(y, name)))}."
        )
    if times[0] < first:
        raise InputError(
            f"No event came by the time {exactly(times[0])} of --at: the first is at {exactly(first)}. Give "
            f"later times, in the unit of {name!r}."
        )
    if (reaching := int((y[:, 0] >= times[-1]).sum())) < _ENOUGH_ROWS:
        warnings.append(
            f"Only {count(reaching, 'row')} reached the time {exactly(times[-1])}, so the risk by then and "
            "its score are very unsure. Give earlier times with --at."
        )
    return tuple(times)


def usual_times(y: Array, name: str, unit: str = "") -> tuple[float, ...]:
    """Return up to four multiples of a round step. `unit` is "day" if the column is known to hold days."""
    curves, ordered = Curves(y), np.sort(y[:, 0])
    reaching = len(y) - np.searchsorted(ordered, ordered)
    is_reached = reaching >= max(min(_ENOUGH_ROWS, len(y) // 2), _ENOUGH_SHARE * len(y))
    is_usable = is_reached & (curves.followed(ordered) >= _ENOUGH_FOLLOWED)
    events = np.sort(y[y[:, 1] > 0, 0])
    first = max(events[min(_ENOUGH_EVENTS, len(events)) - 1], ordered[ordered > 0][0])
    last = max(ordered[is_usable].max(initial=0), first)
    power = 10.0 ** math.floor(math.log10(last / _USUAL_TIMES))
    are_whole = (ordered % 1 == 0).all()
    steps = [each * power for each in (1, 2, 2.5, 5, 10) if not are_whole or each * power % 1 == 0] or [1]
    for word in (each for each in _CALENDAR if {each, f"{each}s"} & {unit, *words(name)} and last >= 2):
        steps = [*_CALENDAR[word], *(each for each in steps if each > _CALENDAR[word][-1])]
    step = next((each for each in steps if last // each <= _USUAL_TIMES), steps[-1])
    times = [float(f"{step * number:.12g}") for number in range(1, _USUAL_TIMES + 1)]
    return tuple(time for time in times if first <= time <= last) or (float(last),)
