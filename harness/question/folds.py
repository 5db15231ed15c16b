"""Splits rows into folds: stratified, grouped or time-ordered, and repeated."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import InputError, count
from harness.question.metrics import Goal, Truth

_MAX_STRATIFIED_GROUPS = 5_000  # Beyond this, stratifying is slow and chance balances the folds.

_VALIDATION_ROWS = 15_000  # Enough for early stopping, which leaves more rows to train on.


@dataclass(frozen=True)
class FoldPlan:
    """The rows are split into `folds` folds, of which the last `predicted` are predicted."""

    folds: int = 5
    predicted: int = 5

    @property
    def name(self) -> int | str:
        return self.folds if self.predicted == self.folds else f"{self.predicted} of {self.folds}"


@dataclass(frozen=True)
class Rows:
    """The training rows without their features: all that scoring stored predictions needs."""

    goal: Goal
    y: Array
    folds: Array  # (repeats, rows): the fold that predicts the row; -1 if none does.
    weights: Array | None = None
    groups: Array | None = None
    times: Array | None = None

    def splits(self) -> Iterator[tuple[Array, Array]]:
        """Yields the training rows and the predicted rows of each fold of each repeat."""
        for assigned in self.folds:
            for fold in range(assigned.max() + 1):
                usable = assigned != fold if self.times is None else assigned < fold
                if self.groups is not None:
                    usable &= ~np.isin(self.groups, self.groups[assigned == fold])
                yield np.flatnonzero(usable), np.flatnonzero(assigned == fold)

    @cached_property
    def predicted(self) -> Array:
        """The row of each stored prediction, (predictions,): fold after fold, as `splits` gives them."""
        return np.concatenate([held_out for _, held_out in self.splits()])

    @cached_property
    def truth(self) -> Truth:
        fold = np.concatenate([np.full(len(rows), number) for number, (_, rows) in enumerate(self.splits())])
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        rows, block = self.predicted, self._blocks()
        return Truth(self.goal, self.y[rows], weights[rows], fold, block, int(block.max()) + 1)

    def _blocks(self) -> Array:
        """Returns each prediction's bootstrap block. The seed plays no part, so two runs can be paired."""
        rows, most = self.predicted, self.goal.metric.max_blocks
        if self.groups is None and self.times is not None:
            # Neighbours in time resemble each other, so they stay together.
            instant = np.searchsorted(np.sort(self.times[rows]), self.times[rows])
            periods = int(np.clip(np.sqrt(len(rows)), 20, most))
            return np.unique(instant * periods // len(rows), return_inverse=True)[1]
        unit = np.unique(rows if self.groups is None else self.groups[rows], return_inverse=True)[1]
        return np.asarray(np.random.default_rng(0).permutation(unit.max() + 1)[unit] % most)

    @cached_property
    def effective_size(self) -> float:
        """How many independent rows or groups inform the metric. Uneven weights count as Kish has it."""
        rows, goal = np.unique(self.predicted), self.goal
        unit = rows if self.groups is None else self.groups[rows]
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows] / self.weights.max()

        def size(among: Array) -> float:
            kish = weights[among].sum() ** 2 / max((weights[among] ** 2).sum(), 1e-300)
            return float(min(kish, len(np.unique(unit[among]))))

        if not goal.metric.by_class:
            return size(np.arange(len(rows)))
        sizes = np.array([size(self.y[rows] == label) for label in range(len(goal.labels))])
        if goal.task == "binary":
            return max(1.0, sizes[goal.positive] if goal.metric.uses_positive else sizes.min())
        return float(np.count_nonzero(sizes) ** 2 / (1 / sizes[sizes > 0]).sum())  # For a mean over classes.

    @property
    def fits_per_trial(self) -> int:
        return len(self.folds) * (int(self.folds.max()) + 1)

    def sample(self, rows: Array, size: int | None, seed: int) -> Array:
        """Returns at most `size` of the rows, in their order. Each class keeps its share, and a row."""
        if size is None or size >= len(rows):
            return rows
        shuffled = np.random.default_rng(seed).permutation(rows)
        place = np.zeros(len(rows))
        for label in range(len(self.goal.labels)):
            is_member = self.y[shuffled] == label
            place[is_member] = np.linspace(0, 1, is_member.sum(), endpoint=False)
        return np.sort(shuffled[np.argsort(place, kind="stable")[:size]])

    def train_sample(self, size: int) -> Array:
        """Returns the rows that a `train` score is measured on. A smaller sample is part of a larger one."""
        return self.sample(np.arange(len(self.y)), size, 0)

    def inner(self, rows: Array, seed: int) -> "InnerFolds":
        groups, times = (None if values is None else values[rows] for values in (self.groups, self.times))
        return InnerFolds(self.goal.classifies, seed, groups, times)


@dataclass
class InnerFolds:
    """A scikit-learn splitter for use inside one fit. It keeps groups whole, as the outer folds do."""

    stratify: bool
    seed: int
    groups: Array | None = None
    times: Array | None = None

    def __deepcopy__(self, memo: Any) -> "InnerFolds":
        return self  # Clones share it, so that `forget_rows` reaches them all.

    def forget_rows(self) -> None:
        """Lets the fitted model be cloned and fitted on other rows."""
        self.groups = self.times = None

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 5 if self.groups is None else max(2, min(5, len(np.unique(self.groups))))

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        assigned = self._assign(np.asarray(y), self.get_n_splits())
        for fold in np.unique(assigned):
            yield np.flatnonzero(assigned != fold), np.flatnonzero(assigned == fold)

    def validation_mask(self, y: Array) -> Array:
        """Returns the rows that early stopping validates on, a tenth or less: the latest, if time matters."""
        if self.times is not None and self.groups is None:
            return np.asarray(self.times > np.quantile(self.times, 0.9))
        return np.asarray(self._assign(y, int(np.clip(len(y) // _VALIDATION_ROWS, 10, 25))) == 0)

    def _assign(self, y: Array, folds: int) -> Array:
        # A single group cannot be split, and cross-fitting has to split something.
        groups = self.groups if self.groups is not None and np.ptp(self.groups) else None
        units = len(y) if groups is None else len(np.unique(groups))
        return _shuffled(y, self.stratify, groups, min(folds, units), self.seed)


def assign_folds(
    y: Array,
    stratify: bool,
    groups: Array | None,
    times: Array | None,
    plan: FoldPlan,
    repeats: int,
    seed: int,
) -> Array:
    """Returns `Rows.folds`, (repeats, rows)."""
    folds, unpredicted = plan.folds, plan.folds - plan.predicted
    if times is not None:
        if repeats > 1:
            raise InputError("Time order allows only one way to split. Leave out --repeats.")
        return np.asarray(np.maximum(_forward(times, folds)[None] - unpredicted, -1))
    units, noun = (len(y), "row") if groups is None else (len(np.unique(groups)), "group")
    if units < folds:
        raise InputError(
            f"The table has {count(units, noun)}, fewer than the {folds} folds. Add data, or lower --folds."
        )
    assigned = np.stack([_shuffled(y, stratify, groups, folds, seed + repeat) for repeat in range(repeats)])
    return np.asarray(np.maximum(assigned - unpredicted, -1))


def _shuffled(y: Array, stratify: bool, groups: Array | None, folds: int, seed: int) -> Array:
    # Loaded here, so that a report, which only reads folds, does not wait for scikit-learn.
    from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

    stratify = stratify and np.unique(y, return_counts=True)[1].max() >= folds
    if groups is None:
        splitter = StratifiedKFold if stratify else KFold
    else:
        few = len(np.unique(groups)) <= _MAX_STRATIFIED_GROUPS
        splitter = StratifiedGroupKFold if stratify and few else GroupKFold
    assigned = np.zeros(len(y), dtype=np.int8)
    with warnings.catch_warnings(action="ignore"):  # Rare classes get a warning of our own.
        for fold, (_, rows) in enumerate(
            splitter(folds, shuffle=True, random_state=seed).split(y, y, groups)
        ):
            assigned[rows] = fold
    if len(np.unique(assigned)) < folds:  # Stratifying a few uneven groups can leave a fold empty.
        return _shuffled(y, False, groups, folds, seed)
    return assigned


def _forward(times: Array, folds: int) -> Array:
    """Cuts time into one period more than there are folds. Rows of one instant are never parted."""
    instants, instant = np.unique(times, return_inverse=True)
    if len(instants) <= folds:
        raise InputError(
            f"The time column has {count(len(instants), 'distinct value')}, and {folds} folds need "
            f"{folds + 1}. Lower --folds."
        )
    period = np.searchsorted(np.sort(instant), instant) * (folds + 1) // len(times)
    if len(np.unique(period)) <= folds:
        period = instant * (folds + 1) // len(instants)
    return np.asarray(period - 1, dtype=np.int8)
