"""Combines the predictions of an ensemble's members."""

from collections.abc import Collection, Sequence

import numpy as np

from harness.metrics import Array, Metric
from harness.model.calibration import temperature_scaled


def blend(
    metric: Metric, predictions: Sequence[Array], weights: Collection[float], inverse_temperature: float = 1.0
) -> Array:
    """Returns the weighted mean, shaped as each member's predictions are, at the given temperature."""
    if len(predictions) == 1:
        return temperature_scaled(predictions[0], inverse_temperature)
    total = sum(w * metric.to_blend_scale(part) for part, w in zip(predictions, weights, strict=True))
    return temperature_scaled(metric.from_blend_scale(np.asarray(total) / sum(weights)), inverse_temperature)
