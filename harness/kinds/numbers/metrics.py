"""The metrics of a number."""

from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from harness.base.arrays import Array
from harness.question.metrics import Metric, loss_metric, mean_of_sums
from harness.question.truth import Truth

if TYPE_CHECKING:
    from harness.kinds.numbers import Mean


def row_losses(truth: Truth, predictions: Array) -> Array:
    return truth.sums(cast("Mean", truth.objective).row_losses(predictions, truth.y), 1)


def _squared_log_errors(truth: Truth, predictions: Array) -> Array:
    return truth.sums((np.log1p(predictions.clip(0)) - np.log1p(truth.y)) ** 2, 1)


def _errors_and_moments(truth: Truth, predictions: Array) -> Array:
    centred = truth.y - truth.y.mean()
    return truth.sums((predictions - truth.y) ** 2, 1, centred, centred**2)


def _root_mean(sums: Array, objective: object) -> Array:
    return np.asarray(np.sqrt(mean_of_sums(sums, objective)))


def _r2(sums: Array, objective: object) -> Array:
    spread = sums[..., 3] - sums[..., 2] ** 2 / sums[..., 1]
    return np.where(spread > 1e-12 * sums[..., 3], 1 - sums[..., 0] / spread, np.nan)


mean_loss = partial(loss_metric, needs="numbers", tally=row_losses, combine=mean_of_sums)

SQUARED = {
    "rmse": mean_loss(
        "RMSE",
        combine=_root_mean,
        squares_errors=True,
        meaning="is the typical error in the target's own unit, where large errors count for more",
    ),
    "r2": Metric(
        "R2",
        "numbers",
        _errors_and_moments,
        _r2,
        low=-np.inf,
        is_relative=True,
        squares_errors=True,
        meaning="is the share of the target's variation that is explained: 0 for none, 1 for all",
    ),
}
LOGARITHMIC = {
    "rmsle": mean_loss(
        "RMSLE",
        tally=_squared_log_errors,
        combine=_root_mean,
        meaning="is the typical relative error: 0.1 means about 10%",
    )
}
ABSOLUTE = {"mae": mean_loss("MAE", meaning="is the average size of an error, in the target's own unit")}
RELATIVE = {
    "mape": mean_loss("MAPE", meaning="is the average error as a share of the true value: 0.1 means 10%")
}
