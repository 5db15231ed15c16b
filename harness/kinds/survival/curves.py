"""The Kaplan-Meier curves of some rows, and what they make each row count for.

True values `y` are (rows, 2): a time, and 1 if it ended in the event or 0 if it is censored.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from harness.base.arrays import Array


class Curves:
    """At one time, the events come before the censoring."""

    def __init__(self, y: Array, weights: Array | None = None) -> None:
        weights = np.ones(len(y)) if weights is None else weights
        self.is_event = y[:, 1] > 0
        # A study has followed its last rows up to its end, and so can be scored there.
        is_last = (y[:, 0] == y[:, 0].max()) & ~self.is_event
        self.ends = np.where(is_last, np.nextafter(y[:, 0], np.inf), y[:, 0])  # (rows,)
        self.times, place = np.unique(self.ends, return_inverse=True)
        self._place = place
        self._events = np.bincount(place, weights * self.is_event)
        self._at_risk = np.bincount(place, weights)[::-1].cumsum()[::-1]
        later = np.r_[self._at_risk[1:], 0]
        self._staying = later + np.bincount(place, weights * ~self.is_event)
        self._followed = np.cumprod(_shares(later, self._staying))

    def _at(self, values: Array, start: float, times: Any) -> Array:
        return np.asarray(np.r_[start, values][np.searchsorted(self.times, times, "right")])

    def risk(self, times: Any) -> Array:
        """Return the share that has had the event by each time."""
        return 1 - self._at(np.cumprod(_shares(self._staying, self._at_risk)), 1, times)

    def hazard(self, times: Any) -> Array:
        """Return the cumulative hazard, by Nelson and Aalen."""
        return self._at(np.cumsum(self._events / self._at_risk.clip(1e-300)), 0, times)

    def followed(self, times: Any) -> Array:
        """Return the chance of not being censored by each time. It is 0 past the end of follow-up."""
        return self._at(self._followed, 1, times)

    def cases(self, times: Sequence[float]) -> Array:
        """Return whether each row is known to have had the event by each time, (rows, times)."""
        return np.asarray(self.is_event & np.greater_equal.outer(times, self.ends)).T

    def weights(self, times: Sequence[float]) -> Array:
        """Return Graf's, (rows, times). A known outcome stands in for the rows censored before it."""
        of_cases = self.is_event * _inverse(self._followed)[self._place]
        of_later = _inverse(self.followed(times))[:, None]
        return np.where(np.less.outer(times, self.ends), of_later, of_cases).T

    def observed(self, times: Sequence[float]) -> Array:
        """Return values, (rows, times), whose mean is the `risk`; NaN past the end of follow-up."""
        values = self.cases(times) * _inverse(np.r_[1, self._followed])[self._place, None]
        return np.where(self.followed(times) > 0, values, np.nan)

    def martingale(self, until: float = np.inf) -> Array:
        """Return each row's events less those that its time would bring on average, (rows,)."""
        return np.asarray(self.cases([until])[:, 0] - self.hazard(np.minimum(self.ends, until)))


def _shares(parts: Array, wholes: Array) -> Array:
    return np.asarray(np.divide(parts, wholes, out=np.ones(len(parts)), where=wholes > 0))


def _inverse(chances: Array) -> Array:
    return 1 / np.where(chances > 0, chances, np.inf)


def as_records(y: Array) -> Array:
    """Return true values as a survival estimator is given them, which is scikit-survival's form."""
    records = np.empty(len(y), [("event", bool), ("time", float)])
    records["time"], records["event"] = y.T
    return records


def from_records(records: Array) -> Array:
    return np.column_stack([records["time"], records["event"]])


class KaplanMeier:
    """The baseline: every row gets the same risks."""

    def __init__(self, times: Sequence[float] = ()) -> None:
        self.times = times

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        self.risks_ = Curves(from_records(y), sample_weight).risk(self.times)
        return self

    def predict(self, X: Any) -> Array:
        return np.tile(self.risks_, (X.shape[0], 1))
