"""Greedy ensemble selection among stored trials, repeated inside every resample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.fitting.results import Trial
from harness.metrics import Array, Truth
from harness.model.blending import blend
from harness.model.calibration import fit_temperature, temperature_scaled
from harness.stats.resampling import BootstrapScores, Resamples

# Chosen on the development tables (docs/benchmarks.md).
_STEPS = 16
_REPEAT_PENALTY = 2  # Over the square root of the rows: it spreads the weight where rows are few.
_TRIALS_PER_FAMILY = 3
# These bound the cost: of selecting, of refitting and predicting, and of scoring a resample's own blend.
_MAX_CANDIDATES = 200
_MAX_MEMBERS, _MIN_WEIGHT = 12, 0.02
_SAMPLE_VALUES, _MIN_SAMPLE_ROWS = 12_000, 1_500


@dataclass(frozen=True)
class Selection:
    candidates: list[Trial]
    weights: Array  # (resamples, candidates)

    @property
    def members(self) -> list[tuple[Trial, float]]:
        """The resamples' mean weights, heaviest first, without the negligible ones."""
        mean = self.weights.mean(axis=0)
        order = np.argsort(-mean, kind="stable")[:_MAX_MEMBERS]
        kept = order[mean[order] >= min(_MIN_WEIGHT, mean.max() / 4)]
        return [(self.candidates[n], float(mean[n] / mean[kept].sum())) for n in kept]


def select(trials: Sequence[Trial], resamples: Resamples) -> Selection:
    """Greedy selection on squared error, which needs only the Gram matrix of the trials' residuals."""
    truth, in_bag = resamples.truth, resamples.in_bag
    errors = np.stack([np.bincount(truth.block, (_residuals(t, truth) ** 2).sum(1)) for t in trials])
    allowed = _best_of_each_family(in_bag @ errors.T, [trial.family for trial in trials])
    votes = allowed.sum(axis=0)
    kept = np.sort(np.argsort(-votes, kind="stable")[: min(_MAX_CANDIDATES, np.count_nonzero(votes))])
    candidates, allowed = [trials[n] for n in kept], allowed[:, kept]

    order = np.argsort(truth.block, kind="stable")
    unit = np.sqrt(errors.sum(axis=1).min()) or 1.0  # Keeps single precision in range.
    scaled = ((_residuals(trial, truth)[order] / unit).clip(-1e9, 1e9) for trial in candidates)
    residuals = np.stack([each.astype(np.float32) for each in scaled])
    blocks = np.split(residuals, np.searchsorted(truth.block[order], np.arange(1, truth.blocks)), axis=1)
    flat = [block.reshape(len(candidates), -1) for block in blocks]
    # (resamples, candidates, candidates)
    gram = np.tensordot(in_bag.astype(np.float32), np.stack([block @ block.T for block in flat]), 1)

    each, penalty = np.arange(len(in_bag)), _REPEAT_PENALTY / np.sqrt(len(truth.y))
    alone = np.where(allowed, np.einsum("bii->bi", gram), 1e30)
    picks, overlap = np.zeros((2, *alone.shape))
    for _ in range(_STEPS):
        pick = np.argmin(alone + 2 * overlap + 2 * penalty * picks, axis=1)
        picks[each, pick] += 1
        overlap += gram[each, pick]
    return Selection(candidates, picks / _STEPS)


def _residuals(trial: Trial, truth: Truth) -> Array:
    """Returns weighted residuals: (rows, classes) for more than two classes, else (rows, 1)."""
    goal, scale = truth.goal, truth.goal.metric.to_blend_scale
    if goal.task == "multiclass":
        errors = trial.predictions - np.eye(len(goal.labels))[truth.y]
    elif goal.task == "binary":
        errors = trial.predictions[:, 1:] - truth.y[:, None]
    else:
        errors = (scale(trial.predictions) - scale(truth.y))[:, None]
    return np.asarray(errors * np.sqrt(truth.weights)[:, None])


def _best_of_each_family(errors: Array, families: list[str]) -> Array:
    """Returns a mask, (resamples, trials), of each family's few trials of least in-bag error."""
    mask = np.zeros(errors.shape, dtype=bool)
    for family in set(families):
        own = np.flatnonzero(np.array(families) == family)
        best = own[np.argsort(errors[:, own], axis=1, kind="stable")[:, :_TRIALS_PER_FAMILY]]
        np.put_along_axis(mask, best, True, axis=1)
    return mask


def evaluate(selection: Selection, resamples: Resamples) -> tuple[float, BootstrapScores]:
    """Returns the inverse temperature, and its scores with every choice made again in each resample."""
    truth, metric = resamples.truth, resamples.truth.goal.metric
    members, weights = zip(*selection.members, strict=True)
    mean = blend(metric, [trial.predictions for trial in members], weights)
    inverse_temperature = fit_temperature(mean, truth.y, truth.weights) if metric.is_likelihood else 1.0
    chosen = temperature_scaled(mean, inverse_temperature)

    # Each resample's own blend is scored as a difference from the chosen one, for which a sample is enough.
    size = max(_MIN_SAMPLE_ROWS, _SAMPLE_VALUES // max(2, len(truth.goal.labels)))
    rows = np.sort(np.random.default_rng(0).permutation(len(truth.y))[:size])
    sample = truth.take(rows)
    stack = np.stack([metric.to_blend_scale(trial.predictions[rows]) for trial in selection.candidates])
    chosen_tallies = sample.tallies(chosen[rows])[1]
    gaps = []
    for counts, picks in zip(resamples.in_bag, selection.weights, strict=True):
        own = metric.from_blend_scale(np.tensordot(picks[picks > 0], stack[picks > 0], 1))
        if metric.is_likelihood:
            own = temperature_scaled(
                own, fit_temperature(own, sample.y, sample.weights * counts[sample.block])
            )
        gaps.append(_scores(sample, sample.tallies(own)[1], counts) - _scores(sample, chosen_tallies, counts))
    fixed, (in_bag, out_of_bag) = resamples.score(chosen), np.nan_to_num(gaps).T
    return inverse_temperature, replace(
        fixed, in_bag=fixed.in_bag + in_bag, out_of_bag=fixed.out_of_bag + out_of_bag
    )


def _scores(truth: Truth, tallies: Array, counts: Array) -> Array:
    """Returns the in-bag and the out-of-bag score, (2,), at the threshold that is best in the bag."""
    scores = truth.combine(np.tensordot(np.stack([counts, counts == 0]), tallies, 1))
    return scores[:, np.argmax(scores[0] * truth.goal.metric.sign)]
