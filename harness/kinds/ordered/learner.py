"""Fits a family's regressor to the ranks of ordered classes."""

from typing import Any

import numpy as np

from harness.base.arrays import Array
from harness.kinds.numbers.learner import target_transformer
from harness.model.base_learner import Learner


class RankLearner(Learner):
    """Its objective's adjustment gives the classes' probabilities."""

    kind_ = "unadjusted"

    @property
    def _estimator_name(self) -> str:
        return str(self.family.space.declared.estimator.regression)

    def _encode(self, y: Array) -> Array:
        self.target_ = target_transformer(None, self.family.space.declared.scale_target)
        return np.asarray(self.target_.fit_transform(y.astype(float)[:, None])).ravel()

    def _decoded_output(self, X: Any) -> Array:
        return np.asarray(self.target_.inverse_transform(self._output("predict", X).reshape(-1, 1))).ravel()
