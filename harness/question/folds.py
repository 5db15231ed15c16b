"""Splits rows into folds: stratified, grouped or time-ordered, and repeated."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import InputError, count

_MAX_STRATIFIED_GROUPS = 5_000  # Beyond this, stratifying is slow and chance balances the folds.

_FEW_GROUPS = 100
_VALIDATION_ROWS = 15_000  # Enough for early stopping, which leaves more rows to train on.


@dataclass(frozen=True)
class FoldPlan:
    """The rows are split into `folds` folds, of which the last `predicted` are predicted."""

    folds: int = 5
    predicted: int = 5

    @property
    def name(self) -> int | str:
        return self.folds if self.predicted == self.folds else f"{self.predicted} of {self.folds}"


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
        """Let the fitted model be cloned and fitted on other rows."""
        self.groups = self.times = None

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 5 if self.groups is None else max(2, min(5, len(np.unique(self.groups))))

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        assigned = self._assign(np.asarray(y), self.get_n_splits())
        for fold in np.unique(assigned):
            yield np.flatnonzero(assigned != fold), np.flatnonzero(assigned == fold)

    def validation_mask(self, y: Array) -> Array:
        """Return the rows that early stopping validates on, a tenth or less: the latest, if time matters."""
        if self.times is None or self.groups is not None:
            return np.asarray(self._assign(y, int(np.clip(len(y) // _VALIDATION_ROWS, 10, 25))) == 0)
        latest = np.asarray(self.times > np.quantile(self.times, 0.9))
        if latest.mean() < 0.05:
            # Many rows share the instant at the cut, as with whole years. Chance decides among those.
            order = np.lexsort((np.random.default_rng(self.seed).random(len(y)), -self.times))
            latest[order[: len(y) // 10]] = True
        return latest

    def _assign(self, y: Array, folds: int) -> Array:
        # A single group cannot be split, and cross-fitting has to split something.
        groups = self.groups if self.groups is not None and np.ptp(self.groups) else None
        units = len(y) if groups is None else len(np.unique(groups))
        if groups is None or not self.stratify or units <= _FEW_GROUPS:
            return _shuffled(y, self.stratify, groups, min(folds, units), self.seed)
        # Balancing each group's classes takes longer than most fits. So a group counts as its rarest class.
        _, labels, sizes = np.unique(y, return_inverse=True, return_counts=True)
        rarest_first = np.argsort(sizes[labels], kind="stable")
        group = np.unique(groups, return_inverse=True)[1]
        firsts = rarest_first[np.unique(group[rarest_first], return_index=True)[1]]
        return np.asarray(_shuffled(labels[firsts], True, None, folds, self.seed)[group])


def assign_folds(
    y: Array,
    stratify: bool,
    groups: Array | None,
    times: Array | None,
    plan: FoldPlan,
    repeats: int,
    seed: int,
) -> Array:
    """Return `Rows.folds`, (repeats, rows)."""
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
    """Cut time into one period more than there are folds. Rows of one instant are never parted."""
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
