"""Chooses a blend of stored trials, and chooses it again inside every resample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.fitting.calibration import blend, fit_sharpness, from_blend_scale, to_blend_scale
from harness.fitting.results import Trial
from harness.metrics import Array, Truth
from harness.stats.resampling import Resampled, Resamples

_STEPS = 16
_CAUTION = 2  # A penalty on repeating a pick, which spreads the weight where rows are few.
_BEST_OF_A_FAMILY = 3
_MOST_CANDIDATES = 200
_MOST_MEMBERS = 12
_SMALLEST_WEIGHT = 0.02
_SAMPLE_VALUES = 12_000


@dataclass(frozen=True)
class Selection:
    candidates: list[Trial]
    weights: Array  # By resample and candidate.

    @property
    def members(self) -> list[tuple[Trial, float]]:
        """The mean of the resamples' choices, which is steadier than any one of them, less its crumbs."""
        mean = self.weights.mean(axis=0)
        order = np.argsort(-mean, kind="stable")[:_MOST_MEMBERS]
        kept = order[mean[order] >= min(_SMALLEST_WEIGHT, mean.max() / 4)]
        return [(self.candidates[n], float(mean[n] / mean[kept].sum())) for n in kept]


def select(trials: Sequence[Trial], resamples: Resamples) -> Selection:
    """Greedy selection on squared error, which needs only the Gram matrix of the trials' residuals."""
    truth, drawn = resamples.truth, resamples.drawn
    order = np.argsort(truth.block, kind="stable")
    by_block = truth.take(order)
    errors = np.stack(
        [np.bincount(truth.block, (_residuals(t.predictions, truth) ** 2).sum(1)) for t in trials]
    )
    allowed = _leaders(drawn @ errors.T, [trial.family for trial in trials])
    votes = allowed.sum(axis=0)
    kept = np.sort(np.argsort(-votes, kind="stable")[: min(_MOST_CANDIDATES, np.count_nonzero(votes))])
    candidates, allowed = [trials[n] for n in kept], allowed[:, kept]

    unit = np.sqrt(errors.sum(axis=1).min()) or 1.0  # Keeps single precision in range.
    residuals = np.stack(
        [
            (_residuals(t.predictions[order], by_block) / unit).clip(-1e9, 1e9).astype(np.float32)
            for t in candidates
        ]
    )
    blocks = np.split(residuals, np.searchsorted(by_block.block, np.arange(1, truth.blocks)), axis=1)
    flat = [block.reshape(len(candidates), -1) for block in blocks]
    gram = np.tensordot(drawn.astype(np.float32), np.stack([block @ block.T for block in flat]), 1)

    each = np.arange(len(drawn))
    own = np.where(allowed, np.einsum("bii->bi", gram), 1e30)
    caution = _CAUTION / np.sqrt(len(truth.y))
    picks, overlap = np.zeros((2, *own.shape))
    for _ in range(_STEPS):
        pick = np.argmin(own + 2 * overlap + 2 * caution * picks, axis=1)
        picks[each, pick] += 1
        overlap += gram[each, pick]
    return Selection(candidates, picks / _STEPS)


def _residuals(predictions: Array, truth: Truth) -> Array:
    goal = truth.goal
    if goal.task == "multiclass":
        errors = predictions - np.eye(len(goal.labels))[truth.y]
    elif goal.task == "binary":
        errors = predictions[:, 1:] - truth.y[:, None]
    else:
        errors = (to_blend_scale(goal, predictions) - to_blend_scale(goal, truth.y))[:, None]
    return np.asarray(errors * np.sqrt(truth.weights)[:, None])


def _leaders(errors: Array, families: list[str]) -> Array:
    """By resample, each family's few best trials on the rows drawn: the only ones that it may blend."""
    leading = np.zeros(errors.shape, dtype=bool)
    for family in set(families):
        own = np.flatnonzero(np.array(families) == family)
        best = own[np.argsort(errors[:, own], axis=1, kind="stable")[:, :_BEST_OF_A_FAMILY]]
        np.put_along_axis(leading, best, True, axis=1)
    return leading


def evaluate(selection: Selection, resamples: Resamples) -> tuple[float, Resampled]:
    """The blend's sharpness, and its record with members, weights and sharpness chosen in each resample."""
    truth, goal = resamples.truth, resamples.truth.goal
    members, weights = zip(*selection.members, strict=True)
    mixed = blend(goal, [trial.predictions for trial in members], weights)
    sharpens = goal.metric_name == "log_loss"
    sharpness = fit_sharpness(mixed, truth.y, truth.weights) if sharpens else 1.0
    final = blend(goal, [mixed], [1.0], sharpness)
    fixed = resamples.of(final)

    # Each resample's own blend is scored as a difference from the final one, which a sample of rows settles.
    size = max(1_500, _SAMPLE_VALUES // max(2, len(goal.labels)))
    rows = np.sort(np.random.default_rng(0).permutation(len(truth.y))[:size])
    sample = truth.take(rows)
    stack = np.stack([to_blend_scale(goal, trial.predictions[rows]) for trial in selection.candidates])
    final_tallies = sample.options(final[rows])[1]
    found = []
    for drawn, picks in zip(resamples.drawn, selection.weights, strict=True):
        own = np.tensordot(picks[picks > 0], stack[picks > 0], 1)
        own_sharpness = (
            fit_sharpness(own, sample.y, sample.weights * drawn[sample.block]) if sharpens else 1.0
        )
        tallies = sample.options(from_blend_scale(goal, own, own_sharpness))[1]
        found.append(_scores(sample, tallies, drawn) - _scores(sample, final_tallies, drawn))
    inside, outside = np.nan_to_num(found).T
    return sharpness, Resampled(fixed.cv, fixed.threshold, fixed.inside + inside, fixed.outside + outside)


def _scores(truth: Truth, tallies: Array, drawn: Array) -> Array:
    """On the rows drawn and on the rows left out, at the threshold that is best on the first."""
    scores = truth.combine(np.tensordot(np.stack([drawn, drawn == 0]), tallies, 1))
    return scores[:, np.argmax(scores[0] * truth.goal.metric.sign)]
