"""Quantiles of a number, under the pinball loss."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from harness.base.arrays import Array
from harness.base.settings import DataSettings
from harness.kinds.numbers import Mean, Median
from harness.kinds.numbers.metrics import mean_loss
from harness.question.kind import Corrections, Loss, Objective
from harness.question.rows import Members, Predicted
from harness.question.truth import Truth


@dataclass(frozen=True)
class Quantiles(Median):
    """A prediction is (rows, quantiles), in rising order."""

    metrics: ClassVar = {
        "pinball": mean_loss(
            "pinball loss",
            meaning="is the error of a predicted quantile, such as a level that 90% of rows stay under",
        )
    }
    learner = "harness.kinds.quantiles.learner.QuantileLearner"
    wording = "harness.kinds.quantiles.report.QuantileWording"
    baseline = Median.baseline + '\nloss.quantile = { strategy = "quantile", quantile = "{quantile}" }'
    has_intervals = False

    quantiles: tuple[float, ...] = (0.5,)

    @classmethod
    def asked(cls, plain: Mean, metric: str, settings: DataSettings) -> Mean:
        return cls(**vars(plain), quantiles=tuple(settings.quantiles or cls.quantiles))

    @property
    def predicts(self) -> str:
        return f"the quantiles {self.quantiles}"

    def identity(self) -> dict[str, Any]:
        return {"quantiles": list(self.quantiles)}

    @property
    def levels(self) -> tuple[float, ...]:
        return self.quantiles

    @property
    def outputs(self) -> int:
        return len(self.quantiles)

    @property
    def losses(self) -> tuple[Loss, ...]:
        return ("quantile",)

    def perfect(self, y: Array) -> Array:
        return np.tile(y[:, None], self.outputs)

    def within_range(self, predictions: Array) -> Array:
        return super().within_range(np.sort(predictions, axis=1) if predictions.ndim > 1 else predictions)

    def decide(self, predictions: Array, threshold: float | None = None) -> Array:
        return predictions[:, 0] if self.outputs == 1 else predictions

    def columns(self, target: str) -> dict[str, str]:
        return {f"{target}_q{level:g}": str(position) for position, level in enumerate(self.quantiles)}

    def drawn_outputs(self) -> dict[int, str]:
        """Return the one that is nearest to the median."""
        return {int(np.abs(np.array(self.quantiles) - 0.5).argmin()): ""}

    def row_losses(self, predictions: Array, y: Array) -> Array:
        excess = predictions - y[:, None]
        return np.asarray((excess * ((excess > 0) - np.array(self.quantiles))).mean(axis=1))

    def residuals(self, predictions: Array, y: Array) -> Array:
        return np.full(len(y), np.nan)

    def predicted_and_observed(self, predictions: Array, y: Array) -> dict[str, tuple[Array, Array]]:
        pairs = zip(self.quantiles, predictions.T, strict=True)
        return {f"{level:g}": (np.full(len(y), level), y <= column) for level, column in pairs}

    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        pairs = self.predicted_and_observed(predictions, y).items()
        under = {f"under_q{name}": observed for name, (_, observed) in pairs}
        return {"mean_observed": y, "error": self.row_losses(predictions, y), **under}

    def diagnosis(self, held_out: Predicted, slices: Members, corrections: Corrections) -> dict[str, Any]:
        from harness.kinds.quantiles.coverage import shifted_on_other_rows, slices_off

        truth = held_out.rows.truth
        checked = shifted_on_other_rows(truth, held_out.values, corrections)
        sampled = held_out.features.index.to_numpy()
        return {"slices_off": slices_off(truth.take(sampled), checked[sampled], self.quantiles, slices)}

    def intervals(self, held_out: Predicted) -> Any:
        return (Median if self.outputs == 1 else Objective).intervals(self, held_out)

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        excess = predictions - y[:, None]
        return np.asarray(2 * excess * np.abs((excess > 0) - np.array(self.quantiles)))

    def blend(self, parts: Sequence[Array], weights: Collection[float], corrections: Corrections) -> Array:
        mean = super().blend(parts, weights, {})
        return self.within_range(mean + corrections["shifts"]) if corrections else mean

    def fit_corrections(self, mean: Array, truth: Truth, members: int) -> Corrections:
        return {} if members == 1 else self.retuned({}, mean, truth)

    def retuned(self, corrections: Corrections, mean: Array, truth: Truth) -> Corrections:
        """Make each level hold. A mean of quantiles errs less than its members, and so is too wide."""
        shifts = [
            float(np.quantile(truth.y - column, level, weights=truth.weights, method="inverted_cdf"))
            for column, level in zip(mean.T, self.quantiles, strict=True)
        ]
        return {"shifts": shifts}
