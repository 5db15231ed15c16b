"""The thresholds of two classes: the candidates, and what flagging the likeliest rows catches."""

from typing import TYPE_CHECKING, Any

import numpy as np

from harness.base.arrays import Array
from harness.question.metrics import Tallied
from harness.question.scorers import pseudo_values
from harness.question.truth import Truth

if TYPE_CHECKING:
    from harness.kinds.classes import TwoClasses

_SHARES = np.r_[0.001, 0.002, 0.005, np.arange(1, 100) / 100]


def operating_points(
    truth: Truth, classes: "TwoClasses", probabilities: Array, chosen: float | None
) -> dict[str, Any]:
    """Return the columns of thresholds.csv: a cut for each share of the rows, 0.5 and the chosen cut."""
    probability = probabilities[:, classes.positive]
    values, level = np.unique(probability, return_inverse=True)
    # Each is (levels + 1,): the sum from that level up.
    rows, weight, caught = (
        np.r_[np.bincount(level, each)[::-1].cumsum()[::-1], 0]
        for each in (np.ones(len(level)), truth.weights, truth.weights * (truth.y == classes.positive))
    )
    lowest = np.unique(np.searchsorted(-weight, -(_SHARES + 1e-12) * weight[0]))
    between = (_round_between(values[n - 1], values[n]) for n in lowest[lowest < len(values)])
    cuts = np.unique([0.0, 0.5, *between, *([] if chosen is None else [chosen])])
    first = np.searchsorted(values, cuts)
    is_kept = (weight[first] > 0) | (cuts == (0.5 if chosen is None else chosen))  # That may flag no row.
    cuts, first = cuts[is_kept], first[is_kept]
    columns = {
        "threshold": cuts,
        "flagged": weight[first] / weight[0],
        "precision": caught[first] / weight[first].clip(1e-300),
        "recall": caught[first] / (caught[0] or np.nan),
    }
    if classes.costs:
        false_alarms, missed = weight[first] - caught[first], caught[0] - caught[first]
        excess = (
            missed * classes.regrets[classes.positive] + false_alarms * classes.regrets[1 - classes.positive]
        )
        columns["cost"] = (excess + truth.weights @ np.diagonal(classes.costs)[truth.y]) / weight[0]
    lift = columns["precision"] * weight[0] / (caught[0] or np.nan)
    return columns | {"lift": lift, "rows": rows[first].astype(int), "weighted": truth.goal.weighted}


def base_rate_threshold(truth: Truth, classes: "TwoClasses", probabilities: Array) -> float | None:
    """Return the one that flags about as many rows as are positive; None if each fold has one probability."""
    values, level = np.unique(probabilities[:, classes.positive], return_inverse=True)
    if len(values) <= truth.fold.max() + 1:
        return None
    flagged = np.bincount(level, truth.weights)[::-1].cumsum()[::-1]  # From each value up.
    lowest = 1 + int(np.abs(flagged[1:] - truth.weights @ (truth.y == classes.positive)).argmin())
    return _round_between(values[lowest - 1], values[lowest])


def _round_between(low: float, high: float) -> float:
    """Return a short number that parts the two, so that it can be typed as --threshold."""
    middles = (round(float(low + high) / 2, digits) for digits in range(2, 17))
    return next((middle for middle in middles if low < middle < high), float(high))


# Candidate thresholds flag rows at these multiples of the positive class's odds: from 0.14 to 55.
_THRESHOLD_ODDS = np.exp(np.linspace(-2, 4, 31))
# For costs, the odds of the threshold are these multiples of those that true probabilities would call for.
_COST_ODDS = np.exp(np.linspace(-5, 5, 51))
NOBODY = 1.001  # The threshold that flags no row.


def _candidate_thresholds(truth: Truth, classes: "TwoClasses", probability: Array) -> Array:
    if classes.costs:
        odds = classes.regrets[1 - classes.positive] / classes.regrets[classes.positive] * _COST_ODDS
        return np.array([0.0, *(odds / (1 + odds)), NOBODY])
    actual = truth.y == classes.positive
    odds = (actual.sum() + 1) / ((~actual).sum() + 1) * _THRESHOLD_ODDS[:: 2 if truth.goal.scorer else 1]
    # The offset keeps a threshold off the values themselves, where rounding would decide.
    return np.unique([0.0, 0.5, *(np.quantile(probability, 1 / (1 + odds)) + 1e-9)])


def threshold_tallies(truth: Truth, classes: "TwoClasses", predictions: Array) -> Tallied:
    probability = predictions[:, classes.positive]
    cuts = _candidate_thresholds(truth, classes, probability)
    if truth.goal.scorer:
        sums = np.stack([pseudo_values(truth, predictions, cut) for cut in cuts], axis=1)
        kept = np.isfinite(sums).all(axis=(0, 2)) | ~np.isfinite(sums[..., 0]).any()
        return cuts[kept].tolist(), sums[:, kept]
    passed = np.searchsorted(cuts, probability, side="right") - 1
    cell = (truth.block * len(cuts) + passed) * 2 + truth.y
    counts = np.bincount(cell, truth.weights, truth.blocks * len(cuts) * 2).reshape(truth.blocks, -1, 2)
    flagged = counts[:, ::-1].cumsum(axis=1)[:, ::-1]  # (blocks, thresholds, actual class)
    totals = np.broadcast_to(flagged[:, :1], flagged.shape)
    is_positive = np.arange(2) == classes.positive
    hits = np.where(is_positive, flagged, totals - flagged)
    predicted = np.where(is_positive, flagged.sum(2)[..., None], (totals - flagged).sum(2)[..., None])
    return cuts.tolist(), np.concatenate([hits, predicted, totals], axis=2)
