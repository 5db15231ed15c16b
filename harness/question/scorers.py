"""A scikit-learn scorer, applied to stored predictions."""

import warnings
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.usercode import Code
from harness.question.objective import Label

Needs = Literal["labels", "probabilities", "numbers"]


class _NoColumns:
    def __init__(self, rows: int) -> None:
        self.shape = (rows,)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        raise TypeError("a scorer is given predictions, but not the table's columns")


class StoredPredictions:
    """Stands in for a fitted estimator. `classes` are the labels that the scorer is to see, by position."""

    def __init__(self, predictions: Array, decided: Array, classes: tuple[Any, ...]) -> None:
        self._predictions, self._decided, self._classes = predictions, decided, np.array(classes)
        self._order = np.argsort(self._classes)
        self.classes_ = self._classes[self._order]
        self.gave_probabilities = False

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # Loaded late, since a report needs it for a scorer only.

        return Tags("classifier" if len(self._classes) else "regressor", TargetTags(required=True))

    def predict(self, X: Any) -> Array:
        return self._decoded(self._decided)

    def _decoded(self, y: Array) -> Array:
        return self._classes[y] if len(self._classes) else y.copy()

    def predict_proba(self, X: Any) -> Array:
        if not len(self._classes):
            raise TypeError("a regression has no probabilities")
        self.gave_probabilities = True
        return self._predictions[:, self._order]

    def decision_function(self, X: Any) -> Array:
        logs = np.log(self.predict_proba(X).clip(1e-300))
        return np.asarray(logs[:, 1] - logs[:, 0] if len(self._classes) == 2 else logs)

    def scored_by(self, function: Any, y: Array, weights: Array | None, as_series: bool = False) -> float:
        column: Any = pd.Series if as_series else np.asarray
        given = {} if weights is None else {"sample_weight": column(weights.copy())}
        with warnings.catch_warnings(action="ignore"):
            return float(function(self, _NoColumns(len(y)), column(self._decoded(y)), **given))


@dataclass(frozen=True)
class Scorer:
    """A scorer, and what trying it out showed."""

    name: str  # scikit-learn's name for it, or the file that defines it.
    source: str = ""  # That file's text.
    classes: tuple[Label, ...] = ()
    sign: int = 1  # -1 for a loss, which scikit-learn negates.
    needs: Needs = "numbers"
    tunes_threshold: bool = False
    absolute_errors: bool = False  # It forgives a few large errors, as MAE does.
    non_negative: bool = False  # It is a loss, which is 0 for perfect predictions.
    takes_series: bool = False  # It fails on true values that are an array.

    @property
    def function(self) -> Any:
        from sklearn.metrics import get_scorer

        return Code(self.name, self.source).attribute("SCORER") if self.source else get_scorer(self.name)

    def score(self, y: Array, predictions: Array, decided: Array, weights: Array | None) -> float:
        """Return the score with its natural sign, or NaN if the scorer fails on these predictions."""
        function, model = self.function, StoredPredictions(predictions, decided, self.classes)
        try:
            value = self.sign * model.scored_by(function, y, weights, self.takes_series)
        except Exception:
            return np.nan
        return value + 0.0 if np.isfinite(value) else np.nan

    def error(self, y: Array, predictions: Array, decided: Array, weights: Array | None) -> Exception | None:
        """Return what the scorer raises on these predictions."""
        model = StoredPredictions(predictions, decided, self.classes)
        try:
            model.scored_by(self.function, y, weights, self.takes_series)
        except Exception as error:
            return error
        return None
