"""Classes: a prediction is a probability for each, and a label follows from those."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.base.errors import InputError, listing
from harness.kinds.classes.calibration import calibrated, fit_calibration, fit_temperature, temperature_scaled
from harness.kinds.classes.metrics import METRICS, confusion_counts, cost_metric
from harness.kinds.classes.stored import StoredProbabilities
from harness.kinds.classes.thresholds import base_rate_threshold, threshold_tallies
from harness.question.kind import Corrections, Objective, weighted_mean
from harness.question.metrics import Metric, Tallied
from harness.question.scorers import Label, Scorer, pseudo_values
from harness.question.truth import Goal, Truth
from harness.tables.files.cells import label_key

_COST_SMOOTHING = 2.0  # In steps between candidate thresholds. In simulation, it saves about 1% of the cost.
_RIVAL_CLASSES = 5  # So many of the commonest classes could be the majority of a resample.
_TRUSTED_ROWS, _MIN_TRUST = 250, 0.6  # Errors in classes often cancel by chance on few rows.
_MIN_OF_CLASS = 5  # In a slice that is tested.
_MAX_COMPARED = 10  # With more classes, protected groups are compared by their error rate alone.


@dataclass(frozen=True)
class Classes(Objective):
    """One of several classes. `y` holds positions among the labels."""

    metrics = METRICS
    reader = "harness.kinds.classes.reading.ClassTarget"
    learner = "harness.kinds.classes.learner.ClassLearner"
    wording = "harness.kinds.classes.report.ClassWording"
    final_step = "harness.kinds.classes.learner.Classifier"
    task = "multiclass"
    target_type = "auto"
    stratifies = True

    labels: tuple[str, ...] = ()  # As they are written.
    typed_labels: tuple[Label, ...] = ()  # The same as the target's own values.
    costs: tuple[tuple[float, ...], ...] = ()  # By actual class, then by predicted class.

    @property
    def predicts(self) -> str:
        return "classes"

    def identity(self) -> dict[str, Any]:
        return {"costs": str(np.array(self.costs).tolist()) if self.costs else None}

    def refuse_rival(self, other: Objective) -> None:
        super().refuse_rival(other)
        known = set(map(label_key, self.labels))
        extra = [repr(label) for label in other.labels if label_key(label) not in known]
        if extra:
            raise InputError(
                f"The other run has the class {listing(extra)}, which this one lacks. Check that run, with "
                "this one as --against."
            )

    @property
    def outputs(self) -> int:
        return len(self.labels)

    @property
    def scored_classes(self) -> list[int]:
        """The classes over which a score such as precision is averaged."""
        return list(range(len(self.labels)))

    @property
    def regrets(self) -> Array:
        """For each actual class, how much more a mistake costs, on average, than the right label."""
        costs = np.array(self.costs)
        return np.asarray((costs.sum(axis=1) - len(costs) * costs.diagonal()) / (len(costs) - 1))

    def strata(self, y: Array) -> Array:
        return y

    def is_known(self, y: Array) -> Array:
        return y < len(self.labels)

    def knowing(self, y: Array, metric: Metric) -> Objective:
        if metric.needs != "labels":
            return self
        return replace(self, labels=self.labels + ("",) * (int(y.max(initial=0)) + 1 - len(self.labels)))

    def perfect(self, y: Array) -> Array:
        return np.asarray(np.eye(len(self.labels))[y])

    def within_range(self, predictions: Array) -> Array:
        return predictions.clip(0, 1)

    def decide(self, predictions: Array, threshold: float | None = None) -> Array:
        """Return the class of least expected cost or, without costs, the likeliest."""
        return np.asarray((predictions @ -np.array(self.costs) if self.costs else predictions).argmax(1))

    def decode(self, y: Array, labels: tuple[str, ...] = ()) -> Array:
        values = labels or self.typed_labels
        return np.asarray(np.array(values, object if isinstance(values[0], str) else None)[y])

    def columns(self, target: str) -> dict[str, str]:
        return {target: "label"} | {f"{target}_{label}": str(n) for n, label in enumerate(self.labels)}

    def submitted_columns(self, target: str, metric: Metric) -> dict[str, str]:
        label, *probabilities = self.columns(target).items()
        return dict(probabilities if metric.needs == "probabilities" else [label])

    def probabilities(self, predictions: Array) -> Array:
        return predictions

    def drawn_outputs(self) -> dict[int, str]:
        return {position: self.labels[position] for position in self.scored_classes}

    def explained_outputs(self, predictions: Array) -> Array:
        return self.decide(predictions)

    def leading(self, predictions: Array) -> Array:
        return predictions[:, self.scored_classes]

    def tunes_threshold(self, metric: Metric) -> bool:
        return False

    def _has_offsets(self, metric: Metric) -> bool:
        """Where labels are scored as they are, a calibration has none, so the model's own label stays."""
        return metric.needs == "probabilities" or self.tunes_threshold(metric)

    def fit_adjustment(self, values: Array, truth: Truth) -> list[float]:
        return fit_calibration(values, truth.y, truth.weights, self._has_offsets(truth.goal.metric))

    def adjusted(self, values: Array, numbers: Sequence[float]) -> Array:
        return calibrated(values, numbers)

    def cross_adjusted(self, values: Array, truth: Truth) -> tuple[Array, list[float]]:
        if values.ndim == 1 or self._has_offsets(truth.goal.metric):
            return super().cross_adjusted(values, truth)
        numbers = self.fit_adjustment(values, truth)  # A slope alone changes no label.
        return self.adjusted(values, numbers), numbers

    def metric(self, name: str) -> Metric:
        return cost_metric(self.costs) if self.costs else METRICS[name]

    def stand_in(self, scorer: Scorer, predictions: Array, threshold: float | None) -> StoredProbabilities:
        return StoredProbabilities(
            predictions, self.decide(predictions, threshold), scorer.classes, scorer.reverses_classes
        )

    def smoothed(self, scores: Array) -> Array:
        return smoothed(scores) if self.costs else scores

    def effective_size(self, metric: Metric, y: Array, size_of: Callable[[Array], float]) -> float:
        if not metric.by_class:
            return super().effective_size(metric, y, size_of)
        sizes = np.array([size_of(y == label) for label in range(len(self.labels))])
        if len(sizes) == 2:
            return max(1.0, float(sizes[self.scored_classes if metric.uses_positive else [0, 1]].min()))
        return float(np.count_nonzero(sizes) ** 2 / (1 / sizes[sizes > 0]).sum())  # For a mean over classes.

    def rarest(self, y: Array, metric: Metric) -> int:
        return int(np.bincount(y).min()) if len(self.labels) == 2 or metric.by_class else len(y)

    def is_testable(self, truth: Truth) -> bool:
        return (
            not truth.goal.metric.by_class or np.sort(np.bincount(truth.y, minlength=2))[-2] >= _MIN_OF_CLASS
        )

    def rates(self, truth: Truth, predictions: Array, threshold: float | None) -> dict[str, float]:
        """Return the positive class's precision and recall or, with more classes, their means."""
        hits, predicted, actual = np.split(confusion_counts(truth, predictions, threshold).sum(0), 3)
        return {
            name: float((hits / np.maximum(total, 1e-300))[self.scored_classes].mean())
            for name, total in {"precision": predicted, "recall": actual}.items()
        }

    def calibration_error(self, predictions: Array, truth: Truth) -> float:
        """Return the mean distance of a probability from its outcome's rate, over tenths of the rows."""
        if truth.goal.metric.needs == "labels":
            return 0.0
        errors = []
        for predicted, observed in self.predicted_and_observed(predictions, truth.y).values():
            tenths = np.array_split(np.argsort(predicted, kind="stable"), 10)
            errors.append(sum(abs(truth.weights[rows] @ (predicted - observed)[rows]) for rows in tenths))
        return float(np.mean(errors) / truth.weights.sum())

    def rival_baselines(self, truth: Truth) -> list[Array]:
        """A narrow majority may be luck."""
        if truth.goal.metric.needs != "labels":
            return []
        commonest = np.argsort(-np.bincount(truth.y, truth.weights), kind="stable")[:_RIVAL_CLASSES]
        return [self.perfect(np.full(len(truth.y), label)) for label in commonest]

    def predicted_and_observed(self, predictions: Array, y: Array) -> dict[str, tuple[Array, Array]]:
        return {self.labels[n]: (predictions[:, n], y == n) for n in self.scored_classes}

    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        decided = self.decide(predictions, threshold)
        compared = self.labels if len(self.labels) <= _MAX_COMPARED else ()
        shares = {f"selection_rate({label})": decided == code for code, label in enumerate(compared)}
        return {"error_rate": decided != y, **shares}

    @property
    def _class_weights(self) -> Array:
        return np.asarray((self.regrets / self.regrets.max()).clip(1e-4))

    def _by_regret(self, predictions: Array) -> Array:
        """Under costs, these are the probabilities that rows weighted by their class's regret would give."""
        return _normalised(predictions * self._class_weights) if self.costs else predictions

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        return np.asarray(self._by_regret(predictions) - self.perfect(y))

    def blend_weights(self, y: Array, weights: Array, typical: Array) -> Array:
        return weights * self._class_weights[y] if self.costs else weights

    def blend_trust(self, rows: int) -> float:
        return max(_MIN_TRUST, rows / (rows + _TRUSTED_ROWS))

    def blend(self, parts: Sequence[Array], weights: Collection[float], corrections: Corrections) -> Array:
        mean = parts[0]
        if len(parts) > 1:
            mean = weighted_mean(map(self._by_regret, parts), weights)
            mean = self.within_range(_normalised(mean / self._class_weights) if self.costs else mean)
        return temperature_scaled(mean, corrections.get("inverse_temperature", 1))

    def fit_corrections(self, mean: Array, truth: Truth, members: int) -> Corrections:
        if not truth.goal.metric.is_likelihood:
            return {}
        return {"inverse_temperature": fit_temperature(mean, truth.y, truth.weights)}

    def retuned(self, corrections: Corrections, mean: Array, truth: Truth) -> Corrections:
        return self.fit_corrections(mean, truth, 1)


@dataclass(frozen=True)
class TwoClasses(Classes):
    """A row is flagged as the positive class from a threshold on that class's probability."""

    wording = "harness.kinds.classes.two_class_report.TwoClassWording"
    task = "binary"
    takes_threshold = True

    positive: int = 1
    matches_base_rate: bool = False  # Under a metric of probabilities, which no threshold changes.

    @property
    def positive_label(self) -> str:
        return self.labels[self.positive]

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"positive class": self.positive_label}

    def scored_identity(self, goal: Goal) -> dict[str, Any]:
        return self.identity() if goal.metric.uses_positive or goal.scorer else super().identity()

    @property
    def outputs(self) -> int:
        return 1

    @property
    def scored_classes(self) -> list[int]:
        return [self.positive]

    def decide(self, predictions: Array, threshold: float | None = None) -> Array:
        if threshold is None:
            return super().decide(predictions)
        return np.where(predictions[:, self.positive] >= threshold, self.positive, 1 - self.positive)

    def check_threshold(self, threshold: float) -> None:
        if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError(
                f"The threshold {threshold!r} is not a probability. Give one from 0 to 1, such as 0.2."
            )

    def submitted_columns(self, target: str, metric: Metric) -> dict[str, str]:
        return {target: str(self.positive) if metric.needs == "probabilities" else "label"}

    def flagged(self, predictions: Array, threshold: float | None) -> dict[str, int]:
        return {self.positive_label: int((self.decide(predictions, threshold) == self.positive).sum())}

    def explained_outputs(self, predictions: Array) -> Array:
        return np.full(len(predictions), self.positive)

    def tunes_threshold(self, metric: Metric) -> bool:
        return metric.tunes_threshold

    def tally(self, truth: Truth, predictions: Array, threshold: float | None) -> Array:
        if threshold is None or truth.goal.metric.needs == "probabilities":
            return super().tally(truth, predictions, None)
        if truth.goal.scorer:
            return pseudo_values(truth, predictions, threshold)
        return super().tally(truth, self.perfect(self.decide(predictions, threshold)), None)

    def tallies(self, truth: Truth, predictions: Array) -> Tallied:
        if truth.goal.metric.tunes_threshold:
            return threshold_tallies(truth, self, predictions)
        thresholds, sums = super().tallies(truth, predictions)
        if self.matches_base_rate and truth.goal.metric.needs == "probabilities":
            thresholds = [base_rate_threshold(truth, self, predictions)]
        return thresholds, sums

    def residuals(self, predictions: Array, y: Array) -> Array:
        return np.asarray((y == self.positive) - predictions[:, self.positive])

    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        flagged = self.decide(predictions, threshold) == self.positive
        happened = y == self.positive
        return {
            "selection_rate": flagged,
            "false_positive_rate": np.where(happened, np.nan, flagged),
            "false_negative_rate": np.where(happened, ~flagged, np.nan),
            "precision": np.where(flagged, happened, np.nan),
            "mean_predicted": predictions[:, self.positive],
            "mean_observed": happened,
            "bias": predictions[:, self.positive] - happened,
        }

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        return np.asarray(self._by_regret(predictions)[:, 1:] - y[:, None])


def smoothed(scores: Array) -> Array:
    """The best point of a jagged curve is largely chance."""
    return np.asarray(scipy.ndimage.gaussian_filter1d(scores, _COST_SMOOTHING, mode="nearest"))


def _normalised(values: Array) -> Array:
    return np.asarray(values / (values @ np.ones((values.shape[1], 1))))
