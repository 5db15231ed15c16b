"""Counts, and amounts that are never negative: a mean under Tweedie's deviance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.base.settings import DataSettings
from harness.kinds.numbers import Mean
from harness.kinds.numbers.metrics import mean_loss
from harness.question.kind import Loss
from harness.question.rows import Rows
from harness.question.truth import Truth

_MIN_RELATIVE_BIAS = 0.1
_POWERS = {"poisson_deviance": 1.0, "gamma_deviance": 2.0}


@dataclass(frozen=True)
class Deviance(Mean):
    """A mean above 0. The deviance is Poisson's at a power of 1, and the gamma at 2."""

    metrics: ClassVar = {
        "poisson_deviance": mean_loss("Poisson deviance", meaning="is the error of predicted counts"),
        "gamma_deviance": mean_loss("gamma deviance", meaning="is the relative error of predicted amounts"),
        "tweedie_deviance": mean_loss(
            "Tweedie deviance", meaning="is the error of predicted amounts that are often 0"
        ),
    }
    learner = "harness.kinds.amounts.learner.DevianceLearner"
    wording = "harness.kinds.amounts.report.AmountWording"
    is_adjusted = True

    power: float = 1.5

    @classmethod
    def asked(cls, plain: Mean, metric: str, settings: DataSettings) -> Mean:
        return cls(**vars(plain), power=_POWERS.get(metric) or settings.power or cls.power)

    def identity(self) -> dict[str, Any]:
        return {"power": self.power}

    @property
    def has_whole_intervals(self) -> bool:
        return self.is_count

    def least_differences(self, spread: float, mean: float) -> tuple[float, float]:
        """Even the true model's deviance changes with the mean, so only a bias counts."""
        return np.inf, _MIN_RELATIVE_BIAS * mean

    def unscorable(self, y: Array) -> tuple[Array, str, str]:
        if self.power >= 2:
            return y <= 0, "is not above 0", "For a target with zeros, use tweedie_deviance."
        return y < 0, *super().unscorable(y)[1:]

    def unpredictable(self, predictions: Array) -> tuple[Array, str]:
        return predictions <= 0, "is not above 0"

    @property
    def losses(self) -> tuple[Loss, ...]:
        # Any of these deviances is least at the mean, so a family that lacks one can take another.
        if self.power == 1:
            return ("poisson",)
        return "tweedie" if self.power < 2 else "gamma", "poisson"

    def within_range(self, predictions: Array) -> Array:
        return predictions.clip(1e-300)

    def target_forms(self, y: Array, declared: list[str], is_raw: bool) -> list[str]:
        return ["plain"]  # The mean of a logarithm is not that of the target.

    def fit_adjustment(self, values: Array, truth: Truth) -> list[float]:
        """Return the scale at which the predictions add up to the true total."""
        return [max(float(truth.weights @ truth.y / (truth.weights @ values)), 1e-6)]

    def adjusted(self, values: Array, numbers: Sequence[float]) -> Array:
        return values * numbers[0]

    def printed_figures(
        self, model: Any, features: Any, rows: Rows, ordered: dict[str, list[str]]
    ) -> list[Sequence[Any]]:
        from harness.kinds.amounts.tariff import tariff

        return (
            list(tariff(model, features, rows, ordered))
            if getattr(model[-1].estimator_, "bands", False)
            else []
        )

    def blend_weights(self, y: Array, weights: Array, typical: Array) -> Array:
        """To second order, the deviance is the squared error over the variance."""
        return np.asarray(weights * (typical / typical.mean()).clip(0.02) ** -self.power)

    def row_losses(self, predictions: Array, y: Array) -> Array:
        power, mean = self.power, self.within_range(predictions)
        with np.errstate(all="ignore"):
            if power == 1:
                half = scipy.special.xlogy(y, y / mean) - y + mean
            elif power == 2:
                half = np.log(mean / y) + y / mean - 1
            else:
                half = y ** (2 - power) / (1 - power) / (2 - power) - y * mean ** (1 - power) / (1 - power)
                half += mean ** (2 - power) / (2 - power)
        return np.asarray(2 * half)
