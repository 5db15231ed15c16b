"""Permutation importance of the first-ranked model, on rows that it was not fitted on."""

import numpy as np

from harness.fitting.calibration import blend
from harness.folds import Rows
from harness.metrics import Array
from harness.stats.ranking import Standing
from harness.store.finish import Importance

MOST_COLUMNS = 300
MOST_MEMBERS = 3


def held_out_sample(rows: Rows, columns: int, predictions: int) -> tuple[Array, int]:
    """Positions in `rows.truth` from the last fold, and the shuffles that make about so many predictions."""
    last = np.flatnonzero(rows.truth.fold == rows.truth.fold.max())
    size = int(np.clip(predictions // columns, 100, 2_000))
    chosen = np.sort(np.random.default_rng(0).permutation(last)[:size])
    return chosen, int(np.clip(predictions // (columns * len(chosen)), 1, 5))


def importance(
    standing: Standing, shuffled: dict[str, Array], rows: Rows, sample: Array, columns: list[str]
) -> Importance | None:
    truth, weights = rows.truth.take(sample), [standing.members[key] for key in shuffled]
    versions = zip(*shuffled.values(), strict=True)
    scores = np.array(
        [
            truth.score(blend(rows.goal, parts, weights, standing.sharpness), standing.threshold)
            for parts in versions
        ]
    )
    losses = rows.goal.metric.sign * (scores[0] - scores[1:].reshape(len(columns), -1).mean(axis=1))
    if not np.isfinite(losses).all():
        return None
    by_column = {columns[n]: float(losses[n]) for n in np.argsort(-losses, kind="stable")}
    return Importance(of=standing.members, measured_on=list(shuffled), rows=len(sample), losses=by_column)
