"""A recipe step that lets a network or a linear model bend at any value of a number."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data

_SAMPLE_ROWS = 50_000
_MAX_RAMPS, _MAX_CELLS = 400, 20_000_000  # These bound the cost on a wide and on a tall table.


class AddRamps(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Adds the piecewise linear encoding of Gorishniy, Rubachev and Babenko (2022), between quantiles.

    A column with few values gets a step at each, so they can act as categories and keep their order.
    """

    def __init__(self, segments: int = 12) -> None:
        self.segments = segments

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X)
        ramps, X = min(_MAX_RAMPS, _MAX_CELLS // len(X)), X[:: 1 + len(X) // _SAMPLE_ROWS]
        shares = np.linspace(0, 1, 1 + max(1, min(self.segments, ramps // X.shape[1])))
        knots = np.quantile(X, shares, axis=0, method="nearest")
        rises = np.diff(knots, axis=0) > 0
        segment, self.columns_ = np.nonzero(rises & (rises.sum(axis=0) > 1))
        self.low_, self.high_ = knots[segment, self.columns_], knots[segment + 1, self.columns_]
        self.mean_ = self._ramps(X).mean(axis=0)
        return self

    def _ramps(self, X: Any) -> Any:
        return ((X[:, self.columns_] - self.low_) / (self.high_ - self.low_)).clip(0, 1)

    def transform(self, X: Any) -> Any:
        X = validate_data(self, X, reset=False)
        return np.hstack([X, self._ramps(X) - self.mean_])
