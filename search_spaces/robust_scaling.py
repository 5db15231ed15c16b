"""Recipe steps that fill gaps, scale columns and compress their long tails."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.impute import SimpleImputer
from sklearn.utils.validation import validate_data

_SAMPLE_ROWS = 50_000


class SampledImputer(SimpleImputer):  # type: ignore[misc]
    """Learns from an even sample of a large table, whose exact medians take seconds and three copies."""

    def fit(self, X: Any, y: Any = None) -> Self:
        super().fit(X[:: 1 + len(X) // _SAMPLE_ROWS])
        return self


class TameTails(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Linear near the median and logarithmic far from it, so that no outlier dominates a distance.

    RobustScaler, arcsinh and StandardScaler, or skrub's SquashingScaler, score the same, 3.6 times slower.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        X = validate_data(self, X)
        X = X[:: 1 + len(X) // _SAMPLE_ROWS]
        low, self.median_, high = np.percentile(X, [15, 50, 85], axis=0)
        spread = np.where(high > low, (high - low) / 2, X.std(axis=0))
        self.spread_ = np.where(spread > 0, spread, 1.0)
        compressed = self._compress(X)
        # A column that is rarely off its median, such as a rare gap's indicator, is not blown up.
        rare = np.where(high > low, 1.0, 2.0)
        self.mean_, self.scale_ = compressed.mean(axis=0), np.maximum(compressed.std(axis=0), 0.3) * rare
        return self

    def _compress(self, X: Any) -> Any:
        values = X - self.median_  # The rest is in place, which saves a large table's memory.
        values /= self.spread_
        return np.arcsinh(values, out=values)

    def transform(self, X: Any) -> Any:
        values = self._compress(validate_data(self, X, reset=False))
        values -= self.mean_
        values /= self.scale_
        return values
