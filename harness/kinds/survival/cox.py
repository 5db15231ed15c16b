"""Cox's partial likelihood, with Efron's method for tied times, and the linear model that maximises it."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from sklearn.base import BaseEstimator

from harness.base.arrays import Array
from harness.recipes.terms import LinearTerms, design_of

_TOLERANCES = {"maxiter": 500, "maxcor": 30, "ftol": 1e-12, "gtol": 1e-6}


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


class Cox(BaseEstimator):  # type: ignore[misc]
    """`penalty` is the precision of each coefficient's normal prior. `monotone` has each column's sign.

    Given a DataFrame, it makes a term of each column, and can be printed.
    """

    def __init__(self, penalty: float = 1.0, monotone: Sequence[int] | None = None) -> None:
        self.penalty = penalty
        self.monotone = monotone

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        signs = np.array(self.monotone or [0] * X.shape[1])
        if isinstance(X, pd.DataFrame):
            self.terms_ = LinearTerms().fit(X).terms_
            pairs = zip(signs, self.terms_, strict=True)
            signs = np.concatenate([np.pad([sign], (0, term.width - 1)) for sign, term in pairs])
        X, scales = self.design(X), np.ones(len(signs))
        for place in np.flatnonzero(signs).tolist() if not hasattr(self, "terms_") else ():
            # A monotone column goes past the recipe, and so is not standardised yet.
            scales[place] = np.std(X @ np.eye(1, len(signs), place)[0]) or 1
        likelihood, events = PartialLikelihood(y, sample_weight), max(1, int(y["event"].sum()))

        def loss(numbers: Array) -> tuple[float, Array]:
            value, slopes, _ = likelihood.at(X @ (numbers / scales))
            pull = self.penalty * numbers
            return float(pull @ numbers / 2 - value) / events, (pull - X.T @ slopes / scales) / events

        bounds = scipy.optimize.Bounds(np.where(signs > 0, 0, -np.inf), np.where(signs < 0, 0, np.inf))
        found = scipy.optimize.minimize(
            loss, np.zeros(len(signs)), method="L-BFGS-B", jac=True, bounds=bounds, options=_TOLERANCES
        )
        self.coef_ = found.x / scales
        self.intercept_ = -float(np.mean(X @ self.coef_))
        return self

    def design(self, X: Any) -> Any:
        return design_of(self.terms_, X) if hasattr(self, "terms_") else X

    def predict(self, X: Any) -> Array:
        """Return the logarithm of each row's hazard, relative to an average row's."""
        return np.asarray(self.design(X) @ self.coef_ + self.intercept_)
