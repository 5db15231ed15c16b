"""An accelerated-failure model with logistic errors, on the clock of the Kaplan-Meier curve.

A column then multiplies the odds of the event by any time. So hazard ratios fade with time, as they often do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.kernel_approximation import RBFSampler

from harness.base.arrays import Array
from harness.kinds.survival.curves import Curves, from_records

_WAVES, _LEAST_RISK = 300, 1e-5


@dataclass
class ProportionalOdds:
    """Beside the columns it has random waves, which stand for a Gaussian kernel. `bend` is their size."""

    times: Sequence[float] = ()
    penalty: float = 10.0
    bend: float = 0.0
    sharpness: float = 0.7
    random_state: int = 0

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> Self:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        curves, events = Curves(from_records(y), weights), y["event"].astype(float)
        # An event is placed in the middle of its step of the curve.
        before = curves.risk(np.nextafter(curves.ends, -np.inf))
        clock = _log_odds((1 - events / 2) * curves.risk(curves.ends) + events / 2 * before)
        gamma = self.sharpness / (X.var(axis=0).sum() or 1)
        self.waves_ = RBFSampler(gamma=gamma, n_components=_WAVES, random_state=self.random_state).fit(X)
        design, count = self._design(X), max(1.0, weights @ events)

        def loss(numbers: Array) -> tuple[float, Array]:
            """They are the logarithm of the clock's speed, the intercept, and the coefficients."""
            times, coefficients = np.exp(numbers[0]) * clock, numbers[2:]
            scores = times + numbers[1] + design @ coefficients
            likelihood = weights @ (events * (scores + numbers[0]) - (1 + events) * np.logaddexp(0, scores))
            slopes = weights * (events - (1 + events) * expit(scores))
            pull = self.penalty * coefficients
            gradient = np.r_[slopes @ times + weights @ events, slopes.sum(), slopes @ design - pull]
            return (pull @ coefficients / 2 - likelihood) / count, -gradient / count

        bounds = [(-2, 2)] + [(None, None)] * (
            1 + design.shape[1]
        )  # Tied times could make the speed infinite.
        found = minimize(loss, np.zeros(len(bounds)), method="L-BFGS-B", jac=True, bounds=bounds).x
        self.offsets_ = np.exp(found[0]) * _log_odds(curves.risk(self.times)) + found[1]
        self.coefficients_ = found[2:]
        return self

    def _design(self, X: Array) -> Array:
        return np.hstack([X, self.bend * self.waves_.transform(X)]) if self.bend else X

    def predict(self, X: Any) -> Array:
        return np.asarray(expit((self._design(X) @ self.coefficients_)[:, None] + self.offsets_))


def _log_odds(risks: Array) -> Array:
    return np.asarray(logit(risks.clip(_LEAST_RISK, 1 - _LEAST_RISK)))
