"""What flagging the likeliest rows of a two-class table catches, from out-of-fold probabilities."""

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.question.metrics import Truth
from harness.question.objective import TwoClasses

_SHARES = np.r_[0.001, 0.002, 0.005, np.arange(1, 100) / 100]


def operating_points(
    truth: Truth, classes: TwoClasses, probabilities: Array, chosen: float | None
) -> pd.DataFrame:
    """Return thresholds.csv: the cuts that flag up to each share of the rows, 0.5 and the chosen one."""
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
    return pd.DataFrame(
        columns | {"lift": lift, "rows": rows[first].astype(int), "weighted": truth.goal.weighted}
    )


def _round_between(low: float, high: float) -> float:
    """Return a short number that parts the two, so that it can be typed as --threshold."""
    middles = (round(float(low + high) / 2, digits) for digits in range(2, 17))
    return next((middle for middle in middles if low < middle < high), float(high))
