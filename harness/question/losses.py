"""The objectives of a number under a loss other than squared or absolute error."""

from typing import Any

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.question.objective import Loss, Mean, Median


class RelativeMedian(Median):
    """A number, under its absolute error as a share of the true value."""

    def fit_weights(self, y: Array, weights: Array | None) -> Array | None:
        return np.asarray((1 if weights is None else weights) / np.abs(y))

    def blend_weights(self, y: Array, weights: Array, typical: Array) -> Array:
        return np.asarray(weights / np.abs(y))

    def row_losses(self, predictions: Array, y: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.abs((y - predictions) / y))


class Deviance(Mean):
    """A mean above 0, under Tweedie's deviance: Poisson's at a power of 1, and the gamma at 2."""

    adjustment = "scale"

    @property
    def losses(self) -> tuple[Loss, ...]:
        # Any of these deviances is least at the mean, so a family that lacks one can take another.
        return ("poisson",) if self.power == 1 else ("tweedie" if self.power < 2 else "gamma", "poisson")

    @property
    def loss_parameters(self) -> dict[str, Any]:
        return {"power": self.power}

    def within_range(self, predictions: Array) -> Array:
        return predictions.clip(1e-300)

    def target_forms(self, y: Array, declared: list[str], is_raw: bool) -> list[str]:
        return ["plain"]  # The mean of a logarithm is not that of the target.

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


class Quantiles(Median):
    """Quantiles of a number, under the pinball loss. A prediction is (rows, quantiles), in rising order."""

    has_intervals = False

    @property
    def outputs(self) -> int:
        return len(self.quantiles)

    @property
    def losses(self) -> tuple[Loss, ...]:
        return ("quantile",)

    @property
    def bounds_members(self) -> bool:
        return False

    def perfect(self, y: Array) -> Array:
        return np.tile(y[:, None], self.outputs)

    def within_range(self, predictions: Array) -> Array:
        return super().within_range(np.sort(predictions, axis=1) if predictions.ndim > 1 else predictions)

    def decide(self, predictions: Array, threshold: float | None = None) -> Array:
        return predictions[:, 0] if self.outputs == 1 else predictions

    def columns(self, target: str) -> dict[str, str]:
        if not self.names_quantiles:
            return {target: "number"}
        return {f"{target}_q{level:g}": str(position) for position, level in enumerate(self.quantiles)}

    def row_losses(self, predictions: Array, y: Array) -> Array:
        excess = predictions - y[:, None]
        return np.asarray((excess * ((excess > 0) - np.array(self.quantiles))).mean(axis=1))

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        excess = predictions - y[:, None]
        return np.asarray(2 * excess * np.abs((excess > 0) - np.array(self.quantiles)))

    def residuals(self, predictions: Array, y: Array) -> Array:
        return np.full(len(y), np.nan)

    def predicted_and_observed(self, predictions: Array, y: Array) -> dict[str, tuple[Array, Array]]:
        pairs = zip(self.quantiles, predictions.T, strict=True)
        return {f"{level:g}": (np.full(len(y), level), y <= column) for level, column in pairs}

    def by_group(self, predictions: Array, y: Array, threshold: float | None) -> dict[str, Array]:
        under = {
            f"under_q{name}": pair[1] for name, pair in self.predicted_and_observed(predictions, y).items()
        }
        return {"mean_observed": y, "error": self.row_losses(predictions, y), **under}

    @property
    def _middle(self) -> int:
        return int(np.abs(np.array(self.quantiles) - 0.5).argmin())

    def explained_outputs(self, predictions: Array) -> Array:
        return np.full(len(predictions), self._middle)

    @property
    def explained_name(self) -> str:
        return f"prediction of the {self.quantiles[self._middle]:g} quantile"

    def drawn_outputs(self) -> dict[int, str]:
        return {self._middle: ""}
