"""Fits a family's estimator to classes, and ends the pipeline that users keep."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from sklearn.base import ClassifierMixin

from harness.base.arrays import Array
from harness.base.errors import InputError, listing
from harness.base.model_table import Line, then
from harness.kinds.classes import Classes
from harness.model.assembly import Blend
from harness.model.base_learner import Learner
from harness.model.deadline import Deadline
from harness.tables.files.cells import as_text, label_key


class ClassLearner(Learner):
    objective: Classes

    def _fit_once(self, X: Any, y: Array, sample_weight: Array | None, deadline: Deadline | None) -> Self:
        self.present_, self.kind_ = np.unique(y), "probability"
        if len(self.present_) == 1:
            self.estimator_ = self.rounds_ = None
        elif not hasattr(super()._fit_once(X, y, sample_weight, deadline).estimator_, "predict_proba"):
            self.kind_ = "decision"
        return self

    def _encode(self, y: Array) -> Array:
        return np.asarray(np.searchsorted(self.present_, y))

    @property
    def _direction(self) -> int:
        """An estimator's score is that of the second class."""
        return -1 if self.objective.scored_classes == [0] else 1

    def predict(self, X: Any) -> Array:
        if self.kind_ == "decision" and not self.calibration:
            return np.asarray(scipy.special.softmax(self.raw(X), axis=1))
        return super().predict(X)

    def signed(self, weights: Array) -> tuple[Array, Sequence[str]]:
        if len(weights) == len(self.objective.labels):
            return weights, self.objective.labels
        return super().signed(self._direction * weights)

    def printed(self, points: Array) -> tuple[Array, list[Line]]:
        if self.kind_ == "decision" and self.calibration:
            slope, *offsets = self.calibration
            points = points * slope
            points[:, 0] += offsets if len(points) > 1 else np.diff(offsets)
        return points, [then("softmax" if len(points) > 1 else "logistic")]

    def _fitted_labels(self) -> list[Any]:
        return list(self.objective.decode(self.present_).tolist())

    def _validation_candidates(self, y: Array) -> Array:
        """Every class must be fitted on. A row that returns to training takes its group with it."""
        validation = self.inner.validation_mask(y)
        needed = ~np.isin(y, y[~validation])
        groups = np.arange(len(y)) if self.inner.groups is None else self.inner.groups
        return np.asarray(validation & ~np.isin(groups, groups[needed]))

    def _decoded_output(self, X: Any) -> Array:
        if self.estimator_ is None:
            values = np.ones((X.shape[0], 1))
        elif self.kind_ == "probability":
            values = self._output("predict_proba", X)
            if values.min() < 0 or not np.allclose(values.sum(axis=1), 1, atol=1e-3):
                raise ValueError("its probabilities are negative, or do not add up to 1")
            values = values / values.sum(axis=1, keepdims=True)
        elif hasattr(self.estimator_, "decision_function"):
            values = self._output("decision_function", X)
            values = np.column_stack([-values, values]) / 2 if values.size == len(values) else values
        else:
            values = np.eye(len(self.present_))[self._output("predict", X).ravel().astype(int)]
        # A class that the fitted rows lack can never be the prediction.
        absent = 0.0 if self.kind_ == "probability" else values.min(axis=1, keepdims=True) - 1
        full = np.zeros((len(values), len(self.objective.labels))) + absent
        full[:, self.present_] = values
        return full


class Classifier(ClassifierMixin, Blend):  # type: ignore[misc]
    @property
    def classes_(self) -> Array:
        return self.objective.decode(np.arange(len(self.objective.labels)))

    def _coded(self, y: Any) -> Array:
        keys = pd.Index([label_key(label) for label in self.objective.labels])
        codes = keys.get_indexer(pd.Index(as_text(pd.Series(np.asarray(y))).fillna("").map(label_key)))
        if (codes < 0).any():
            raise InputError(
                f"y holds a label that is not one of the classes {listing(self.objective.labels)}."
            )
        return np.asarray(codes)

    def predict_proba(self, X: Any) -> Array:
        return self.values(X)

    def predict(self, X: Any) -> Array:
        return self.objective.decode(self.objective.decide(self.values(X), self.threshold))
