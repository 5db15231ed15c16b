"""A scikit-learn scorer, applied to stored predictions."""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.usercode import Code
from harness.question.metrics import Metric, Needs, mean_of_sums

if TYPE_CHECKING:
    from harness.question.truth import Truth

Label = bool | int | float | str
# These bound the calls of a scorer: one a block or, with thresholds, five for every other one.
_SCORER_BLOCKS = 64


class _NoColumns:
    def __init__(self, rows: int) -> None:
        self.shape = (rows,)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        raise TypeError("a scorer is given predictions, but not the table's columns")


class StoredPredictions:
    """Stands in for a fitted regressor."""

    given: Needs = "numbers"  # What the scorer has asked for.
    estimator_type = "regressor"

    def __init__(self, answers: Array) -> None:
        self._answers = answers

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # Loaded late, since a report needs it for a scorer only.

        return Tags(self.estimator_type, TargetTags(required=True))

    def predict(self, X: Any) -> Array:
        return self._decoded(self._answers)

    def _decoded(self, y: Array) -> Array:
        return y.copy()

    def predict_proba(self, X: Any) -> Array:
        raise TypeError("a regression has no probabilities")

    decision_function = predict_proba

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

    non_negative: bool = False  # It is a loss, which is 0 for perfect predictions.
    takes_series: bool = False  # It fails on true values that are an array.
    reverses_classes: bool = (
        False  # scikit-learn would give it the probabilities of the other of two classes.
    )

    @property
    def title(self) -> str:
        return self.name if self.source else f"The scorer {self.name}"

    @property
    def function(self) -> Any:
        from sklearn.metrics import get_scorer

        return Code(self.name, self.source).attribute("SCORER") if self.source else get_scorer(self.name)

    def score(self, model: StoredPredictions, y: Array, weights: Array | None) -> float:
        """Return the score with its natural sign, or NaN if the scorer fails on these predictions."""
        function = self.function
        try:
            value = self.sign * model.scored_by(function, y, weights, self.takes_series)
        except Exception:
            return np.nan
        return value + 0.0 if np.isfinite(value) else np.nan

    def error(self, model: StoredPredictions, y: Array, weights: Array | None) -> Exception | None:
        """Return what the scorer raises on these predictions."""
        try:
            model.scored_by(self.function, y, weights, self.takes_series)
        except Exception as error:
            return error
        return None


def pseudo_values(truth: "Truth", predictions: Array, threshold: float | None = None) -> Array:
    """Split a scorer's score into a share for each row, to first order, by the jackknife.

    Each block is left out in turn. At a threshold, the rows in one cell of the confusion matrix are alike,
    so leaving out a few of each cell is enough.
    """
    part = truth.block if threshold is None else 2 * truth.y + truth.objective.decide(predictions, threshold)
    whole = truth.score(predictions, threshold)
    influence = np.zeros(len(part))
    for number in np.unique(part[truth.weights > 0]) if np.isfinite(whole) else ():
        rows = np.flatnonzero((part == number) & (truth.weights > 0))
        left_out = rows if threshold is None else rows[::_SCORER_BLOCKS]
        rest = np.delete(np.arange(len(part)), left_out)
        weight = truth.weights[left_out].sum()
        change = whole - truth.take(rest).score(predictions[rest], threshold)
        influence[rows] = np.nan_to_num(change) * (truth.weights.sum() - weight) / weight
    return truth.sums(whole + influence - np.average(influence, weights=truth.weights), 1)


@cache
def scorer_metric(title: str, scorer: Scorer) -> Metric:
    return Metric(
        title,
        scorer.needs,
        pseudo_values,
        mean_of_sums,
        scorer.sign,
        low=0.0 if scorer.non_negative else -np.inf,
        high=np.inf,
        tunes_threshold=scorer.tunes_threshold,
        by_class=bool(scorer.classes),
        scores_new_classes=False,
        has_unit=True,
        max_blocks=Metric.max_blocks if scorer.tunes_threshold else _SCORER_BLOCKS,
    )
