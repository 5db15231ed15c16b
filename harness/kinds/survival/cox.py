"""Cox's partial likelihood, with Efron's method for tied times, and the linear model that maximises it."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from harness.base.arrays import Array
from harness.model.linear import Linear


class PartialLikelihood:
    """A row's score is the logarithm of its hazard ratio. `y` has the fields "event" and "time"."""

    def __init__(self, y: Array, weights: Array | None = None) -> None:
        self._weights = np.ones(len(y)) if weights is None else weights
        self._is_event = y["event"] & (self._weights > 0)
        self._times, self._place = np.unique(y["time"], return_inverse=True)
        # These three are (events,): its time, the share of its ties that have gone, and their mean weight.
        self._of_event = np.sort(self._place[self._is_event])
        ties = np.bincount(self._of_event)[self._of_event]
        self._gone = (np.arange(len(ties)) - np.searchsorted(self._of_event, self._of_event)) / ties
        self._counts = self._by_time(self._weights * self._is_event)[self._of_event] / ties

    def _by_time(self, values: Array, places: Array | None = None) -> Array:
        places = self._place if places is None else places
        if values.ndim > 1:
            return np.column_stack([self._by_time(column, places) for column in values.T])
        return np.bincount(places, values, len(self._times))

    def _at_risk(self, values: Array) -> Array:
        """Return the sums over the rows that are at risk at each event, (events, ...)."""
        later = self._by_time(values)[::-1].cumsum(axis=0)[::-1]
        tied = self._by_time((values.T * self._is_event).T)
        return np.asarray(later[self._of_event] - (tied[self._of_event].T * self._gone).T)

    def _while_at_risk(self, values: Array) -> Array:
        """Return the sums over the events at which each row is at risk, (rows, ...)."""
        so_far = self._by_time(values, self._of_event).cumsum(axis=0)[self._place]
        missed = self._by_time((values.T * self._gone).T, self._of_event)[self._place]
        return np.asarray(so_far - (missed.T * self._is_event).T)

    def _hazards(self, scores: Array) -> tuple[Array, Array]:
        """Return each row's, relative to the highest, and their sum at each event."""
        hazards = self._weights * np.exp(scores - scores.max())
        return hazards, self._at_risk(hazards).clip(1e-300)

    def at(self, scores: Array) -> tuple[float, Array, Array]:
        """Return the log likelihood, its slope in each score, and each row's expected events."""
        hazards, totals = self._hazards(scores)
        events = self._weights * self._is_event
        expected = hazards * self._while_at_risk(self._counts / totals)
        return (
            float(events @ (scores - scores.max()) - self._counts @ np.log(totals)),
            events - expected,
            expected,
        )

    def baseline(self, scores: Array, times: Sequence[float]) -> Array:
        """Return the cumulative hazard at these times of a row whose score is 0."""
        jumps = self._by_time(self._counts / self._hazards(scores)[1], self._of_event)
        return np.asarray(
            np.r_[0, jumps.cumsum()][np.searchsorted(self._times, times, "right")] * np.exp(-scores.max())
        )

    def covariance(self, X: Array, scores: Array, penalty: float, clusters: Array | None) -> Array:
        """Return that of a linear model's coefficients. With the rows' `clusters`, it is the sandwich."""
        hazards, totals = self._hazards(scores)
        _, slopes, expected = self.at(scores)
        means = self._at_risk(hazards[:, None] * X) / totals[:, None]  # (events, columns)
        information = (X.T * expected) @ X - (means.T * self._counts) @ means
        inverse = np.linalg.pinv(information + penalty * np.eye(X.shape[1]), hermitian=True)
        if clusters is None:
            return np.asarray(inverse)
        ties = np.bincount(self._of_event, minlength=len(self._times)).clip(1)
        at_own_event = (self._by_time(means, self._of_event) / ties[:, None])[self._place]
        residuals = slopes[:, None] * X - (self._weights * self._is_event)[:, None] * at_own_event
        residuals += hazards[:, None] * self._while_at_risk(means * (self._counts / totals)[:, None])
        summed = np.column_stack([np.bincount(clusters, column) for column in residuals.T])
        return np.asarray(inverse @ (summed.T @ summed + penalty * np.eye(X.shape[1])) @ inverse)


class Cox(Linear):
    """`penalty` is the precision of each coefficient's normal prior."""

    def __init__(self, penalty: float = 1.0, monotone: Sequence[int] | None = None) -> None:
        self.penalty = penalty
        self.monotone = monotone

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        likelihood, events = PartialLikelihood(y, sample_weight), max(1, int(y["event"].sum()))

        def loss(scores: Array) -> tuple[float, Array]:
            value, slopes, _ = likelihood.at(scores)
            return -value / events, -slopes / events

        self._fit(X, loss, self.penalty / events)
        return self

    def predict(self, X: Any) -> Array:
        """Return the logarithm of each row's hazard, relative to an average row's."""
        return self._scores(X)
