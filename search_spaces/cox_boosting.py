"""Boosts trees under Cox's partial likelihood, which LightGBM does not have."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import lightgbm
import numpy as np

from harness.base.arrays import Array
from harness.kinds.survival.cox import PartialLikelihood

_FIXED = {"verbose": -1, "num_threads": 1, "force_col_wise": True, "subsample": 0.7, "subsample_freq": 1}
_CATEGORIES = {"min_data_per_group": 20, "max_cat_to_onehot": 16}


@dataclass
class CoxBoosting:
    """It takes fewer rounds if `fit` is given too few `seconds`: `hurried_` is then how many."""

    n_estimators: int = 200
    learning_rate: float = 0.05
    num_leaves: int = 6
    min_child_samples: int = 20
    colsample_bytree: float = 0.5
    reg_lambda: float = 10.0
    extra_trees: bool = True
    monotone_constraints: Sequence[int] | None = None
    random_state: int = 0

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None, seconds: float = np.inf) -> Self:
        ends, likelihood = time.monotonic() + seconds, PartialLikelihood(y, sample_weight)

        def derivatives(scores: Array, _: object) -> tuple[Array, Array]:
            _, slopes, expected = likelihood.at(scores)
            return -slopes, expected.clip(1e-6)

        own = {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "n_estimators"}
        settings = _FIXED | _CATEGORIES | own | {"objective": "none", "feature_pre_filter": False}
        booster = lightgbm.Booster(settings, lightgbm.Dataset(X, np.zeros(len(y)), params=settings))
        self.hurried_ = None
        for done in range(1, self.n_estimators + 1):
            booster.update(fobj=derivatives)
            if time.monotonic() > ends:
                self.hurried_ = done
                break
        self.booster_ = lightgbm.Booster(model_str=booster.model_to_string())  # Without the training rows.
        return self

    def predict(self, X: Any) -> Array:
        return np.asarray(self.booster_.predict(X, num_threads=1))
