"""What is predicted: its shape and range, the baseline, the blend's loss, the decision and the columns.

The rest of the package asks the objective. A new kind of target is a new class, here or beside this file.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from harness.base.arrays import Array

Label = bool | int | float | str
BlendLoss = Literal["brier", "squared", "absolute"]
Loss = Literal["absolute", "quantile", "poisson", "gamma", "tweedie"]  # As a space file names it.
_SKEWNESS = 0.75  # From here on, a log target is searched too. A common rule of thumb.


class Objective(ABC):
    """Predictions are (rows,) or (rows, outputs). True values `y` are numbers or class positions."""

    task: ClassVar[str]  # Its name in --task and in a space file.
    estimator_kind: ClassVar[
        Literal["classification", "regression"]
    ]  # Which of a space's estimators is used.
    target_type: ClassVar[str]  # For recipe steps, as scikit-learn's TargetEncoder takes it.
    blend_loss: ClassVar[BlendLoss]
    baseline_strategy: ClassVar[str] = "mean"  # That of scikit-learn's DummyRegressor.
    log_scale: ClassVar[bool] = False  # Models are fitted and blended on log1p of the target.
    has_intervals: ClassVar[bool] = False  # Whether the report checks prediction intervals.
    stratifies: ClassVar[bool] = False
    # What is fitted to a regressor's out-of-fold predictions, to make them what is asked: see `adjusting`.
    adjustment: ClassVar[Literal["", "scale", "quantiles", "ranks"]] = ""

    exposure: str | None = None  # The column to which a prediction is proportional.
    labels: tuple[str, ...] = ()  # The classes as they are written. A class is known by its position here.
    typed_labels: tuple[Label, ...] = ()  # The same as the target's own values.
    costs: tuple[tuple[float, ...], ...] = ()  # By actual class, then by predicted class.

    @property
    def outputs(self) -> int:
        """How many numbers a model must learn for each row."""
        return 1

    @property
    def losses(self) -> tuple[Loss, ...]:
        """The losses that a family is asked for, the best first. Without any, it uses its usual one."""
        return ()

    @property
    def loss_parameters(self) -> dict[str, Any]:
        """The values that a space file's `[loss]` can name in braces."""
        return {}

    @property
    def bounds_members(self) -> bool:
        """Whether a blend holds each member's predictions near those of the others."""
        return False

    def fit_weights(self, y: Array, weights: Array | None) -> Array | None:
        """Return how much each row counts in fitting a model."""
        return weights

    @property
    def scored_classes(self) -> list[int]:
        """The classes over which a score such as precision is averaged."""
        return list(range(len(self.labels)))

    @property
    def positive_label(self) -> str | None:
        return None

    def perfect(self, y: Array) -> Array:
        """Return the predictions that are exactly right."""
        return y

    def within_range(self, predictions: Array) -> Array:
        return predictions

    def decide(self, predictions: Array, threshold: float | None = None) -> Array:
        """Return each row's answer, coded as `y` is."""
        return predictions

    def decode(self, y: Array, labels: tuple[str, ...] = ()) -> Array:
        """Return the target's own values or, if `labels` are given, those."""
        return y

    def columns(self, target: str) -> dict[str, str]:
        """Return what `predict` writes, by header, in the terms of `OutputFormat.columns`."""
        return {target: "number"}

    def submitted_columns(self, target: str, as_probabilities: bool) -> dict[str, str]:
        return self.columns(target)

    def target_forms(self, y: Array, declared: list[str], is_raw: bool) -> list[str]:
        """Return the transforms of the target that a family searches, of those that its file declares."""
        return []

    def to_blend_scale(self, predictions: Array) -> Array:
        return predictions

    def from_blend_scale(self, values: Array) -> Array:
        return values

    def blend_weights(self, y: Array, weights: Array, typical: Array) -> Array:
        """Return how much each row counts in fitting a blend. `typical` is a good model's predictions."""
        return weights

    @abstractmethod
    def blend_errors(self, predictions: Array, y: Array) -> Array:
        """Return the errors that `blend_loss` is taken of, (rows, outputs)."""

    @abstractmethod
    def residuals(self, predictions: Array, y: Array) -> Array:
        """Return true less predicted, (rows,); NaN where a row has no single residual."""

    def predicted_and_observed(self, predictions: Array, y: Array) -> dict[str, tuple[Array, Array]]:
        """Return, by name, pairs of (rows,) whose means should agree. An observed event is true or false."""
        return {"": (predictions, y)}

    @abstractmethod
    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        """Return, by name, the values whose mean is reported for each group. A row of NaN has no say."""

    def explained_outputs(self, predictions: Array) -> Array:
        """Return the column of each row's prediction that its reasons explain, (rows,)."""
        return np.zeros(len(predictions), int)

    @property
    def explained_name(self) -> str:
        return "prediction"

    @property
    def drawn_name(self) -> str:
        return self.explained_name

    def drawn_outputs(self) -> dict[int, str]:
        """Return the names of the columns of a prediction that are worth drawing, by position."""
        return {0: ""}


@dataclass(frozen=True)
class Mean(Objective):
    """A number, under squared error."""

    task, estimator_kind, target_type = "regression", "regression", "continuous"
    blend_loss: ClassVar[BlendLoss] = "squared"
    has_intervals = True

    non_negative: bool = False  # No value of the target is below 0, and so no prediction is.
    floor: float = 0.0  # The least prediction then. It is above 0 for a metric that is undefined at 0.
    exposure: str | None = None
    is_count: bool = False  # Every value of the target is a whole number of 0 or more.
    # These are here so that a metric can turn one kind of number into another.
    power: float = 1.5
    quantiles: tuple[float, ...] = (0.5,)
    names_quantiles: bool = True  # In the headers. A run under a scorer writes the target's name alone.

    @property
    def bounds_members(self) -> bool:
        return not self.exposure  # A bound in the target's unit would not be in proportion to it.

    def row_losses(self, predictions: Array, y: Array) -> Array:
        return np.asarray((y - predictions) ** 2)

    def within_range(self, predictions: Array) -> Array:
        return predictions.clip(self.floor) if self.non_negative else predictions

    def target_forms(self, y: Array, declared: list[str], is_raw: bool) -> list[str]:
        if self.log_scale and not is_raw:
            return ["log1p"]
        is_skewed = y.min() >= 0 and np.mean(((y - y.mean()) / y.std()) ** 3) > _SKEWNESS
        # Poisson's loss aims at the mean, so it does not suit a median or quantiles.
        suits = {"plain": True, "log": is_skewed, "poisson": is_skewed and self.blend_loss == "squared"}
        return [form for form in declared if suits.get(form)] or ["plain"]

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        return -self.residuals(predictions, y)[:, None]

    def residuals(self, predictions: Array, y: Array) -> Array:
        return np.asarray(self.to_blend_scale(y) - self.to_blend_scale(predictions))

    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        errors = predictions - y
        return {"mean_predicted": predictions, "mean_observed": y, "bias": errors, "error": np.abs(errors)}


class Median(Mean):
    """A number, under absolute error."""

    blend_loss, baseline_strategy, adjustment = "absolute", "median", "quantiles"

    @property
    def losses(self) -> tuple[Loss, ...]:
        return ("absolute",)

    def row_losses(self, predictions: Array, y: Array) -> Array:
        return np.asarray(np.abs(y - predictions))


class LogMean(Mean):
    """A number, under the squared error of its log1p."""

    log_scale = True

    def to_blend_scale(self, predictions: Array) -> Array:
        return np.asarray(np.log1p(predictions))

    def from_blend_scale(self, values: Array) -> Array:
        return np.asarray(np.expm1(values))


@dataclass(frozen=True)
class Classes(Objective):
    """One of several classes. A prediction is a probability for each."""

    task, estimator_kind, target_type, blend_loss = "multiclass", "classification", "auto", "brier"
    stratifies = True

    labels: tuple[str, ...] = ()
    typed_labels: tuple[Label, ...] = ()
    costs: tuple[tuple[float, ...], ...] = ()

    @property
    def outputs(self) -> int:
        return len(self.labels)

    @property
    def regrets(self) -> Array:
        """For each actual class, how much more a mistake costs, on average, than the right label."""
        costs = np.array(self.costs)
        return np.asarray((costs.sum(axis=1) - len(costs) * costs.diagonal()) / (len(costs) - 1))

    @property
    def _class_weights(self) -> Array:
        return np.asarray((self.regrets / self.regrets.max()).clip(1e-4))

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
        return {target: "label"} | self._probability_columns(target)

    def submitted_columns(self, target: str, as_probabilities: bool) -> dict[str, str]:
        return self._probability_columns(target) if as_probabilities else {target: "label"}

    def _probability_columns(self, target: str) -> dict[str, str]:
        return {f"{target}_{label}": str(position) for position, label in enumerate(self.labels)}

    def to_blend_scale(self, predictions: Array) -> Array:
        """Under costs, these are the probabilities that rows weighted by their class's regret would give."""
        return _normalised(predictions * self._class_weights) if self.costs else predictions

    def from_blend_scale(self, values: Array) -> Array:
        return _normalised(values / self._class_weights) if self.costs else values

    def blend_weights(self, y: Array, weights: Array, typical: Array) -> Array:
        return weights * self._class_weights[y] if self.costs else weights

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        return np.asarray(self.to_blend_scale(predictions) - self.perfect(y))

    def residuals(self, predictions: Array, y: Array) -> Array:
        return np.full(len(y), np.nan)

    def predicted_and_observed(self, predictions: Array, y: Array) -> dict[str, tuple[Array, Array]]:
        return {self.labels[n]: (predictions[:, n], y == n) for n in self.scored_classes}

    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        return {"error_rate": self.decide(predictions, threshold) != y}

    def explained_outputs(self, predictions: Array) -> Array:
        return self.decide(predictions)

    @property
    def explained_name(self) -> str:
        return "probability of each row's predicted class"

    @property
    def drawn_name(self) -> str:
        return "probability of a class" if self.outputs > 1 else self.explained_name

    def drawn_outputs(self) -> dict[int, str]:
        return dict(enumerate(self.labels))


@dataclass(frozen=True)
class TwoClasses(Classes):
    """A row is flagged as the positive class from a threshold on that class's probability."""

    task = "binary"

    positive: int = 1

    @property
    def outputs(self) -> int:
        return 1

    @property
    def positive_label(self) -> str:
        return self.labels[self.positive]

    @property
    def scored_classes(self) -> list[int]:
        return [self.positive]

    def decide(self, predictions: Array, threshold: float | None = None) -> Array:
        if threshold is None:
            return super().decide(predictions)
        return np.where(predictions[:, self.positive] >= threshold, self.positive, 1 - self.positive)

    def submitted_columns(self, target: str, as_probabilities: bool) -> dict[str, str]:
        return {target: str(self.positive) if as_probabilities else "label"}

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        return np.asarray(self.to_blend_scale(predictions)[:, 1:] - y[:, None])

    def residuals(self, predictions: Array, y: Array) -> Array:
        return np.asarray((y == self.positive) - predictions[:, self.positive])

    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        flagged, happened = self.decide(predictions, threshold) == self.positive, y == self.positive
        return {
            "selection_rate": flagged,
            "false_positive_rate": np.where(happened, np.nan, flagged),
            "false_negative_rate": np.where(happened, ~flagged, np.nan),
            "mean_predicted": predictions[:, self.positive],
            "mean_observed": happened,
        }

    def explained_outputs(self, predictions: Array) -> Array:
        return np.full(len(predictions), self.positive)

    @property
    def explained_name(self) -> str:
        return f"probability of {self.positive_label}"

    def drawn_outputs(self) -> dict[int, str]:
        return {self.positive: self.positive_label}


def _normalised(values: Array) -> Array:
    return np.asarray(values / (values @ np.ones((values.shape[1], 1))))
