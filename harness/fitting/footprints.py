"""Measures a model's size, and its time for one row."""

import time
from collections.abc import Callable
from statistics import median

from harness.question.constraints import Footprint

_CALLS, _SECONDS = 5, 0.06  # Timing ends with either.


def footprint_of(pickled: bytes | None, predict_one_row: Callable[[], object]) -> Footprint:
    times: list[float] = []
    while len(times) < _CALLS and (len(times) < 2 or sum(times) < _SECONDS):
        start = time.perf_counter()
        predict_one_row()
        times.append(time.perf_counter() - start)
    # The first call fills caches.
    return Footprint(len(pickled or b"") / 1e6, median(times[1:]))
