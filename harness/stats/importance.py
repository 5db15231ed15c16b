"""Permutation importance of the recommended model, on rows that it was not fitted on."""

from dataclasses import dataclass

import numpy as np

from harness.metrics import Array, Truth
from harness.model.blending import blend
from harness.stats.ranking import Standing

# These bound its cost.
MAX_COLUMNS, MAX_MEMBERS = 300, 3
_MIN_ROWS, _MAX_ROWS, _MAX_REPEATS = 100, 2_000, 5


@dataclass(frozen=True)
class Importance:
    of: dict[str, float]  # The members of the model that it describes.
    measured_on: list[str]
    rows: int
    losses: dict[str, float]  # By column, how much worse the score is when it is shuffled.


def held_out_sample(truth: Truth, columns: int, predictions: int) -> tuple[Array, int]:
    """Returns positions in the last fold, and the shuffles a column that make about so many predictions."""
    size = int(np.clip(predictions // columns, _MIN_ROWS, _MAX_ROWS))
    chosen = np.sort(np.random.default_rng(0).permutation(truth.fold_rows[-1])[:size])
    return chosen, int(np.clip(predictions // (columns * len(chosen)), 1, _MAX_REPEATS))


def measure(
    model: Standing, permuted: dict[str, Array], truth: Truth, columns: list[str]
) -> Importance | None:
    """Returns None where the metric is undefined. `permuted` holds members' `permuted_predictions`."""
    metric, weights = truth.goal.metric, [model.members[key] for key in permuted]
    blends = (
        blend(truth.goal, parts, weights, model.inverse_temperature, model.max_deviation)
        for parts in zip(*permuted.values(), strict=True)
    )
    scores = np.array([truth.score(predictions, model.threshold) for predictions in blends])
    losses = metric.sign * (scores[0] - scores[1:].reshape(len(columns), -1).mean(axis=1))
    by_column = {columns[n]: float(losses[n]) for n in np.argsort(-losses, kind="stable")}
    is_defined = np.isfinite(losses).all()
    return Importance(model.members, list(permuted), len(truth.y), by_column) if is_defined else None
