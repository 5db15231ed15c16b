"""Greedy ensemble selection among stored trials, repeated inside every resample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.base.arrays import Array
from harness.fitting.results import Trial
from harness.question.constraints import Footprint
from harness.question.kind import Corrections
from harness.question.truth import Truth
from harness.stats.resampling import BootstrapScores, Resamples

# Chosen on the replay bench (docs/benchmarks.md).
_STEPS = 32
_PENALTY = 7.0  # On squared weights, over the square root of the rows.
# A search fits the folds' noise, which resamples of the same rows do not all reveal. So past a family's first
# trials, a trial's error counts as larger: by this share, times the logarithm of its number, over the rows.
_LATE, _FIRST_TRIALS = 6.0, 3
_TRIALS_PER_FAMILY = 12  # With fewer, a search's lucky near-repeats crowd out a family's varied starts.
# These bound the cost: of selecting, of the final fits and predicting, and of scoring a resample's own blend.
_MAX_CANDIDATES = 200
_MAX_MEMBERS, _MIN_WEIGHT = 16, 0.015
_SAMPLE_VALUES, _MIN_SAMPLE_ROWS = 12_000, 1_500
_TYPICAL_TRIALS = 10  # The mean of so many of the best stands for a row's true mean, in a deviance's weights.
_SCORER_RESAMPLES = 100  # Under a scorer, so many blends are scored, and stand for the rest.


@dataclass(frozen=True)
class Selection:
    candidates: list[Trial]
    weights: Array  # (resamples, candidates)
    room: Footprint | None = None  # For all members together.

    @property
    def members(self) -> list[tuple[Trial, float]]:
        """The resamples' mean weights, heaviest first, without the negligible ones."""
        mean = self.weights.mean(axis=0)
        order = np.argsort(-mean, kind="stable")[:_MAX_MEMBERS]
        kept = order[mean[order] >= min(_MIN_WEIGHT, mean.max() / 4)]
        shares, used, fitting = _shares_of_room(self.candidates, self.room), np.zeros(2), list[int]()
        for n in kept:
            if not fitting or (used + shares[n] <= 1).all():
                used += shares[n]
                fitting.append(n)
        kept = np.array(fitting)
        return [(self.candidates[n], float(mean[n] / mean[kept].sum())) for n in kept]


def _shares_of_room(trials: Sequence[Trial], room: Footprint | None) -> Array:
    """Return (trials, 2): of the size, and of the time."""
    return np.array([np.divide(trial.footprint or (0, 0), room or 1) for trial in trials])


def weighted(
    trials: Sequence[Trial], weights: dict[str, float], resamples: Resamples, room: Footprint | None
) -> Selection:
    """Return the selection that has these weights, by trial key, in every resample."""
    own = np.array([weights[trial.key] for trial in trials])
    return Selection(list(trials), np.tile(own / own.sum(), (len(resamples.in_bag), 1)), room)


def select(trials: Sequence[Trial], resamples: Resamples, room: Footprint | None = None) -> Selection:
    """Greedy selection, which needs only the Gram matrix of the trials' residuals."""
    truth, in_bag = resamples.truth, resamples.in_bag
    smoothing = truth.objective.blend_smoothing([trial.predictions for trial in trials], truth.y)
    leaders = sorted(trials, key=lambda trial: -truth.goal.metric.sign * trial.cv)[:_TYPICAL_TRIALS]
    weights = truth.objective.blend_weights(
        truth.y, truth.weights, np.mean([t.predictions for t in leaders], 0)
    )
    errors = np.stack(
        [np.bincount(truth.block, (_residuals(t, truth, weights, smoothing) ** 2).sum(1)) for t in trials]
    )
    rows = truth.objective.independent_rows(truth.y)
    late = _LATE * np.log1p([max(0, trial.number - _FIRST_TRIALS) for trial in trials]) / rows
    allowed = _best_of_each_family(in_bag @ errors.T * (1 + late), [trial.family for trial in trials])
    votes = allowed.sum(axis=0)
    kept = np.sort(np.lexsort((errors.sum(axis=1), -votes))[: min(_MAX_CANDIDATES, np.count_nonzero(votes))])
    candidates, allowed = [trials[n] for n in kept], allowed[:, kept]

    order = np.argsort(truth.block, kind="stable")
    unit = np.sqrt(errors.sum(axis=1).min()) or 1.0  # Keeps single precision in range.
    scaled = (
        (_residuals(trial, truth, weights, smoothing)[order] / unit).clip(-1e9, 1e9) for trial in candidates
    )
    residuals = np.stack([each.astype(np.float32) for each in scaled])
    blocks = np.split(residuals, np.searchsorted(truth.block[order], np.arange(1, truth.blocks)), axis=1)
    flat = [block.reshape(len(candidates), -1) for block in blocks]
    # (resamples, candidates, candidates)
    gram = np.tensordot(in_bag.astype(np.float32), np.stack([block @ block.T for block in flat]), 1)

    trust = truth.objective.blend_trust(rows)
    penalty = np.full(allowed.shape, _PENALTY / np.sqrt(rows))
    shares = _shares_of_room(candidates, room)
    first = _greedy(gram, allowed, trust, penalty, late[kept], shares)
    # The further a trial is from the blend, the more its weight depends on chance, and the more it is shrunk.
    overlap = np.einsum("bij,bj->bi", gram, first.astype(np.float32))
    distances = np.einsum("bii->bi", gram) - 2 * overlap + (first * overlap).sum(axis=1, keepdims=True)
    distances = distances.clip(1e-6)
    penalty *= distances / (first * distances).sum(axis=1, keepdims=True)
    return Selection(candidates, _greedy(gram, allowed, trust, penalty, late[kept], shares), room)


def _greedy(gram: Array, allowed: Array, trust: float, penalty: Array, late: Array, shares: Array) -> Array:
    """Return weights, (resamples, candidates), picked one step at a time with replacement.

    A blend's squared error is its members' mean error less what cancels, of which the share `trust` counts.
    """
    each, alone = np.arange(len(gram)), np.where(allowed, np.einsum("bii->bi", gram), 1e30)
    picks, overlap = np.zeros((2, *alone.shape))
    for step in range(1, _STEPS + 1):
        added = trust * (alone + 2 * overlap) + (1 - trust) * step * alone + penalty * (2 * picks + 1)
        if shares.any():  # A new member needs room beside those that the resample has.
            used = (picks > 0) @ shares
            added = np.where((picks > 0) | (used[:, None] + shares <= 1).all(axis=2), added, np.inf)
        pick = np.argmin(added + 2 * step * late, axis=1)
        picks[each, pick] += 1
        overlap += gram[each, pick]
    return np.asarray(picks / _STEPS)


def _residuals(trial: Trial, truth: Truth, weights: Array, smoothing: float) -> Array:
    """Return residuals whose squares add up to the loss: (rows, outputs).

    With `smoothing`, the loss is the absolute error, rounded off within that distance of zero.
    """
    objective = truth.objective
    errors = objective.blend_errors(trial.predictions, truth.y)
    if smoothing:
        errors = errors / np.sqrt(np.hypot(errors, smoothing))
    return np.asarray(errors * np.sqrt(weights)[:, None])


def _best_of_each_family(errors: Array, families: list[str]) -> Array:
    """Return a mask, (resamples, trials), of each family's trials of least in-bag error."""
    mask = np.zeros(errors.shape, dtype=bool)
    for family in set(families):
        own = np.flatnonzero(np.array(families) == family)
        best = own[np.argsort(errors[:, own], axis=1, kind="stable")[:, :_TRIALS_PER_FAMILY]]
        np.put_along_axis(mask, best, True, axis=1)
    return mask


def finished(selection: Selection, truth: Truth) -> tuple[dict[str, float], Corrections]:
    """Return the weights by trial key, and what the blend learns once those are known."""
    members = {trial.key: weight for trial, weight in selection.members}
    mean = truth.objective.blend([trial.predictions for trial, _ in selection.members], members.values(), {})
    return members, truth.objective.fit_corrections(mean, truth, len(members))


def evaluate(
    selection: Selection, resamples: Resamples
) -> tuple[dict[str, float], Corrections, BootstrapScores]:
    """Return the `finished` blend, and its scores with every choice made again in each resample."""
    truth, objective = resamples.truth, resamples.truth.objective
    members, corrections = finished(selection, truth)
    chosen = objective.blend(
        [trial.predictions for trial, _ in selection.members], members.values(), corrections
    )
    # Each resample's own blend is scored as a difference from the chosen one, for which a sample is enough.
    size = max(_MIN_SAMPLE_ROWS, _SAMPLE_VALUES // max(2, objective.outputs))
    rows = np.sort(np.random.default_rng(0).permutation(len(truth.y))[:size])
    sample, sampled = truth.take(rows), [trial.predictions[rows] for trial in selection.candidates]
    fixed, gaps = resamples.score(chosen), []
    chosen_tallies = None if truth.goal.scorer else sample.tallies(chosen[rows])[1]
    scored = _SCORER_RESAMPLES if truth.goal.scorer else None
    for counts, picks in zip(resamples.in_bag[:scored], selection.weights[:scored], strict=True):
        picked = np.flatnonzero(picks)
        parts = [sampled[n] for n in picked]
        own = objective.blend(parts, picks[picked], {})
        if corrections:
            in_bag = replace(sample, weights=sample.weights * counts[sample.block])
            own = objective.blend(parts, picks[picked], objective.retuned(corrections, own, in_bag))
        if chosen_tallies is None:
            # Two calls of the scorer. The rows are repeated to their full number, in case it is a total.
            out = np.resize(np.flatnonzero(counts[sample.block] == 0), len(rows))
            scores = [sample.take(out).score(each[out], fixed.threshold) for each in (own, chosen[rows])]
            gaps.append(scores[0] - scores[1])
        else:
            gaps.append(
                _score(sample, sample.tallies(own)[1], counts) - _score(sample, chosen_tallies, counts)
            )
    correction = np.resize(np.nan_to_num(gaps), len(fixed.out_of_bag))
    return members, corrections, replace(fixed, out_of_bag=fixed.out_of_bag + correction)


def _score(truth: Truth, tallies: Array, counts: Array) -> float:
    """Return the out-of-bag score at the threshold that is best in the bag."""
    scores = truth.combine(np.tensordot(np.stack([counts, counts == 0]), tallies, 1))
    return float(scores[1, truth.goal.best_threshold(scores[0])])
