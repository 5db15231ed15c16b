"""The Brier score for censored times, and Harrell's concordance index."""

from typing import Any

import numpy as np

from harness.base.arrays import Array
from harness.kinds.survival.curves import Curves
from harness.question.metrics import Metric, loss_metric, mean_of_sums
from harness.question.truth import Truth

BRIER, CONCORDANCE = "integrated_brier", "concordance"
_TIED = 1e-8  # Risks that are so close count as equal.


def _squared_errors(truth: Truth, predictions: Array) -> Array:
    """Return, for each time, the sum of the errors and of the weights."""
    objective: Any = truth.objective
    errors, counts = np.zeros((2, *predictions.shape))
    # A later period has had less follow-up. So each has its own censoring, and counts by its follow-up.
    for rows in truth.fold_rows if truth.is_in_time_order else [np.arange(len(truth.y))]:
        curves = Curves(truth.y[rows], truth.weights[rows])
        counts[rows] = followed = curves.followed(objective.times)
        squares = (predictions[rows] - curves.cases(objective.times)) ** 2
        errors[rows] = squares * curves.weights(objective.times) * followed
    return truth.sums(*(column for pair in zip(errors.T, counts.T, strict=True) for column in pair))


def _mean_over_times(sums: Array, objective: object) -> Array:
    """Rows that do not reach every time have no score, since one over fewer times would be another score."""
    return np.asarray((sums[..., 0::2] / sums[..., 1::2]).mean(axis=-1))


def _ordered_pairs(truth: Truth, predictions: Array) -> Array:
    """Pairs lie within a fold, whose rows one model predicted."""
    risks, (times, events) = predictions.mean(axis=1), truth.y.T
    order = np.lexsort((risks, truth.fold))
    # A pair can be ordered if its lower key is an event.
    keys = (2 * np.unique(times, return_inverse=True)[1] + (events == 0))[order]
    later, earlier = _weights_beside(
        keys, truth.weights[order], events[order], _bounds(risks, truth.fold, order)
    )
    later *= events[order]
    right, pairs = np.empty((2, len(order)))
    right[order] = later[0] + (later[1] + earlier[1]) / 2 + earlier[2]
    pairs[order] = later.sum(axis=0) + earlier.sum(axis=0)
    sums = truth.sums(right, pairs)
    # A pair has two rows, so leaving a row out moves the score twice as far as its own sums say.
    share = sums[:, 0].sum() / max(sums[:, 1].sum(), 1e-300)
    return np.column_stack([2 * sums[:, 0] - share * sums[:, 1], sums[:, 1]])


def _bounds(risks: Array, folds: Array, order: Array) -> Array:
    """Return the places in `order` that bound each row's fold and its ties, (4, rows)."""
    bounds, start = [], 0
    for own in np.split(risks[order], np.flatnonzero(np.diff(folds[order])) + 1):
        ties = np.searchsorted(own, own - _TIED), np.searchsorted(own, own + _TIED, "right")
        bounds.append(start + np.stack([np.zeros(len(own), int), *ties, np.full(len(own), len(own))]))
        start += len(own)
    return np.hstack(bounds)


def _weights_beside(keys: Array, weights: Array, events: Array, bounds: Array) -> tuple[Array, Array]:
    """Return the weight of the rows of a higher key, and of the events of a lower key, each (3, rows).

    They are counted between each row's `bounds`. A wavelet matrix does that in a pass for each bit of a key.
    """
    higher, lower = np.zeros((2, *bounds.shape))
    arranged = np.arange(len(keys))
    for bit in reversed(range(int(keys.max()).bit_length())):
        has_bit = (keys >> bit) & 1 > 0
        ones, own = has_bit[arranged], weights[arranged]
        higher += _before(own * ones)[bounds] * ~has_bit
        lower += _before(own * events[arranged] * ~ones)[bounds] * has_bit
        zeros = _before(~ones)
        bounds = np.where(has_bit, zeros[-1] + bounds - zeros[bounds], zeros[bounds])
        arranged = np.concatenate([arranged[~ones], arranged[ones]])
    return np.diff(higher, axis=0), np.diff(lower, axis=0)


def _before(values: Array) -> Array:
    return np.concatenate([[0], np.cumsum(values)])


METRICS = {
    BRIER: loss_metric(
        "integrated Brier score",
        "numbers",
        _squared_errors,
        _mean_over_times,
        has_unit=False,
        meaning=(
            "is the mean squared error of the predicted risks, averaged over their times. It allows for the "
            "rows whose follow-up stopped early"
        ),
    ),
    CONCORDANCE: Metric(
        "concordance",
        "numbers",
        _ordered_pairs,
        mean_of_sums,
        by_class=True,
        is_relative=True,
        meaning="is how often, of two rows, the one whose event comes first is given the higher risk",
    ),
}
