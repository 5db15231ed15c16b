"""A random survival forest, made of scikit-learn's regression trees."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

from harness.base.arrays import Array
from harness.kinds.survival.curves import Curves, from_records

_CARRIED = 1e-6  # Outputs of this size are averaged in the leaves, and have no say in the splits.


@dataclass
class SurvivalForest:
    """It splits on martingale residuals, which is close to the log-rank test and far quicker."""

    times: Sequence[float] = ()
    n_estimators: int = 100
    max_features: float = 0.5
    min_samples_leaf: int = 6
    extra_trees: bool = True
    random_state: int = 0

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        curves = Curves(from_records(y), sample_weight)
        # Both are (rows, times), and count up to each time.
        events = curves.cases(self.times).astype(float)
        expected = curves.hazard(np.minimum.outer(curves.ends, self.times))
        self.hazards_ = np.diff(curves.hazard(self.times), prepend=0)
        self.forest_ = (ExtraTreesRegressor if self.extra_trees else RandomForestRegressor)(
            self.n_estimators,
            max_features=self.max_features,
            min_samples_leaf=self.min_samples_leaf,
            max_leaf_nodes=1_000,  # It bounds a model's size.
            random_state=self.random_state,
        )
        self.forest_.fit(X, np.hstack([events - expected, _CARRIED * expected]), sample_weight)
        return self

    def predict(self, X: Any) -> Array:
        """Between two times, a row's hazard is everyone's, times its leaves' events over those expected."""
        excess, expected = (np.diff(each, prepend=0) for each in np.hsplit(self.forest_.predict(X), 2))
        ratios = 1 + excess / (expected / _CARRIED + 1e-3 * self.hazards_ + 1e-12)
        return np.asarray(-np.expm1(-(ratios.clip(0) * self.hazards_).cumsum(axis=1)))
