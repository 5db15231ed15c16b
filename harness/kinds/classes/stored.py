"""Stored probabilities, in the form of the classifier that a scorer expects."""

from typing import Any

import numpy as np

from harness.base.arrays import Array
from harness.question.metrics import Needs
from harness.question.scorers import Label, StoredPredictions


class StoredProbabilities(StoredPredictions):
    """`classes` are the labels that the scorer is to see, by position."""

    given: Needs = "labels"
    estimator_type = "classifier"

    def __init__(
        self, probabilities: Array, answers: Array, classes: tuple[Label, ...], is_reversed: bool = False
    ) -> None:
        super().__init__(answers)
        self._labels = np.array(classes)
        self._order = np.argsort(self._labels)[:: -1 if is_reversed else 1]
        self.classes_ = self._labels[self._order]
        self._probabilities = probabilities

    def _decoded(self, y: Array) -> Array:
        return self._labels[y]

    def predict_proba(self, X: Any) -> Array:
        self.given = "probabilities"
        return self._probabilities[:, self._order]

    def decision_function(self, X: Any) -> Array:
        logs = np.log(self.predict_proba(X).clip(1e-300))
        return np.asarray(logs[:, 1] - logs[:, 0] if len(self._labels) == 2 else logs)
