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
    sums = np.zeros((truth.blocks, len(objective.times), 2))
    # A later period has had less follow-up. So each has its own censoring, and counts by its follow-up.
    periods: list[Any] = truth.fold_rows if truth.is_in_time_order else [slice(None)]
    for rows in periods:
        weights, blocks = truth.weights[rows], truth.block[rows]
        curves = Curves(truth.y[rows], weights)
        followed = curves.followed(objective.times)
        errors = (predictions[rows] - curves.cases(objective.times)) ** 2 * curves.weights(objective.times)
        for place, column in enumerate(errors.T):
            sums[:, place, 0] += followed[place] * np.bincount(blocks, weights * column, truth.blocks)
        sums[:, :, 1] += np.outer(np.bincount(blocks, weights, truth.blocks), followed)
    return sums.reshape(truth.blocks, -1)


def _mean_over_times(sums: Array, objective: object) -> Array:
    """Rows that do not reach every time have no score, since one over fewer times would be another score."""
    return np.asarray((sums[..., 0::2] / sums[..., 1::2]).mean(axis=-1))


def _ordered_pairs(truth: Truth, predictions: Array) -> Array:
    """Pairs lie within a fold, whose rows one model predicted."""
    right, pairs = np.empty((2, len(truth.y)))
    risks = predictions.mean(axis=1)
    for rows in truth.fold_rows:
        rows = rows[np.argsort(risks[rows])]
        right[rows], pairs[rows] = _pairs_of_each(risks[rows], truth.y[rows], truth.weights[rows])
    sums = truth.sums(right, pairs)
    # A pair has two rows, so leaving a row out moves the score twice as far as its own sums say.
    share = sums[:, 0].sum() / max(sums[:, 1].sum(), 1e-300)
    return np.column_stack([2 * sums[:, 0] - share * sums[:, 1], sums[:, 1]])


def _pairs_of_each(risks: Array, y: Array, weights: Array) -> tuple[Array, Array]:
    """Return the weight of each row's partners: those in the right order, and all. The risks are sorted."""
    is_event = y[:, 1] > 0
    # A pair can be ordered if its lower key is an event.
    keys = np.searchsorted(np.unique(y[is_event, 0]), y[:, 0], "right") * 2 - is_event
    ties = np.searchsorted(risks, risks - _TIED), np.searchsorted(risks, risks + _TIED, "right")
    has_ties = (ties[1] - ties[0] > 1).any()
    later_below, earlier_below = _weights_before(
        keys, weights, weights * is_event, np.stack(ties[: 1 + has_ties])
    )
    later = weights.sum() - np.cumsum(np.bincount(keys, weights))[keys]
    earlier = _before(np.bincount(keys, weights * is_event))[keys]
    return is_event * later_below.mean(axis=0) + earlier - earlier_below.mean(
        axis=0
    ), is_event * later + earlier


def _weights_before(keys: Array, weights: Array, events: Array, ends: Array) -> tuple[Array, Array]:
    """Of the rows before each of `ends`, sum the `weights` of higher keys and the `events` of lower ones.

    Both results are shaped as `ends` is, (..., rows). A wavelet matrix takes a pass for each bit of a key.
    """
    higher, lower = np.zeros((2, *ends.shape))
    arranged, starts = keys, np.zeros(len(keys), int)
    for bit in reversed(range(int(keys.max()).bit_length())):
        has_bit, ones = (keys >> bit) & 1, (arranged >> bit) & 1
        # Each of these has a line for the rows with no bit, and then one for the others.
        sums = np.concatenate([_before(weights * ones), _before(events * (1 - ones))])
        of_ones = _before(ones)
        places = np.concatenate([np.arange(len(of_ones)) - of_ones, len(keys) - of_ones[-1] + of_ones])
        starts, ends = starts + has_bit * len(of_ones), ends + has_bit * len(of_ones)
        found = sums.take(ends) - sums.take(starts)
        lower += (of_lower := found * has_bit)
        higher += found - of_lower
        starts, ends, order = places.take(starts), places.take(ends), np.argsort(ones > 0, kind="stable")
        arranged, weights, events = arranged.take(order), weights.take(order), events.take(order)
    return higher, lower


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
