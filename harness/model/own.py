"""Fits a user's own estimator as they would: on a DataFrame, and on the target's own values."""

import pickle
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context

from harness.base.arrays import Array
from harness.base.pickling import dumps
from harness.spaces.own import caller_config, own_weight_argument, unfitted_copy


class OwnEstimator:
    """Takes and gives classes as 0, 1, 2 and so on, like every other family's estimator."""

    def __init__(self, estimator: Any, labels: list[Any]) -> None:
        self.estimator, self.config = unfitted_copy(estimator), caller_config(estimator)
        self.labels = pd.Index(labels)  # By code; empty for a regression.

    def fit(self, X: pd.DataFrame, y: Array, sample_weight: Array | None = None) -> Self:
        argument = None if sample_weight is None else own_weight_argument(self.estimator, self.config)
        target = pd.Series(self.labels[y] if len(self.labels) else y, X.index)
        with config_context(**self.config):
            self.estimator.fit(X, target, **({argument: sample_weight} if argument else {}))
        return self

    def predict(self, X: pd.DataFrame) -> Array:
        values = self._output(self.estimator.predict, X)
        return self._codes(values.ravel()) if len(self.labels) else values

    @property
    def predict_proba(self) -> Any:
        return self._by_code(self.estimator.predict_proba)

    @property
    def decision_function(self) -> Any:
        return self._by_code(self.estimator.decision_function)

    def _by_code(self, method: Any) -> Any:
        def in_order(X: pd.DataFrame) -> Array:
            codes = self._codes(getattr(self.estimator, "classes_", self.labels.sort_values()))
            values = self._output(method, X)
            return np.asarray(
                values[:, np.argsort(codes)] if values.ndim > 1 else values * (codes[1] - codes[0])
            )

        return in_order

    def _output(self, method: Any, X: pd.DataFrame) -> Array:
        with config_context(**self.config):
            return np.asarray(method(X.copy()))

    def _codes(self, labels: Any) -> Array:
        codes = self.labels.get_indexer(pd.Index(labels, dtype=self.labels.dtype))
        if (codes < 0).any():
            raise ValueError("it predicts a label that the target does not have")
        return np.asarray(codes)

    # The estimator may hold lambdas, or classes from a notebook, which `pickle` alone refuses.
    def __getstate__(self) -> dict[str, Any]:
        return {"estimator": dumps(self.estimator), "labels": self.labels.tolist(), "config": self.config}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, estimator=pickle.loads(state["estimator"]), labels=pd.Index(state["labels"]))
