"""How a forecast's errors go together: within a stretch of origins, and with the step."""

import numpy as np

from harness.base.arrays import Array
from harness.question.forecast_rows import Parts

_LEAST_WINDOWS = 4


def windows_of(parts: Parts, horizon: int) -> Array:
    """Return a code for each row, in time order. Origins that are under a horizon apart mostly share one."""
    origins, origin = np.unique(parts.origin, return_inverse=True)
    windows = min(len(origins), max(_LEAST_WINDOWS, int(np.ptp(origins)) // horizon + 1))
    return np.asarray(origin * windows // len(origins))


def independent_rows(parts: Parts, windows: Array) -> int:
    """The steps of a forecast err together, and are taken as worth the root of their number."""
    forecasts = len(np.unique(parts.series * (windows.max() + 1) + windows))
    return round(forecasts * float(np.sqrt(parts.step.max())))


def sizes_by_step(residuals: Array, steps: Array) -> tuple[Array, Array]:
    """Return the steps that there are, and the log of the usual size of a residual at each."""
    sizes = np.abs(residuals)
    distinct, step = np.unique(steps, return_inverse=True)
    means = np.bincount(step, sizes.clip(max=np.quantile(sizes, 0.99))) / np.bincount(step)
    return distinct, np.log(means + 0.02 * means.mean() + 1e-12)


def growth_with_step(residuals: Array, steps: Array) -> float:
    """Return the power of the step that residuals grow as."""
    distinct, logs = sizes_by_step(residuals, steps)
    return float(np.clip(np.polyfit(np.log(distinct), logs, 1)[0], 0, 1.5)) if len(distinct) > 1 else 0.0
