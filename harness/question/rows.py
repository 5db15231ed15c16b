"""The rows that a run fits and scores: their true values, what each counts for, and their folds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.question.folds import InnerFolds
from harness.question.kind import Objective
from harness.question.truth import Crossed, Goal, Truth

Members = dict[str, dict[str, Array]]  # The rows of each slice, by column and level.
_ENOUGH_PERIODS, _SNAPSHOT_BLOCKS = 20, 120
_ENOUGH_SERIES = 10


@dataclass(frozen=True)
class RowMetadata:
    """What each row counts for. Each array is (rows,), or None where the run names no such column."""

    weights: Array | None = None
    groups: Array | None = None  # Codes. Rows that share one are never on both sides of a split.
    times: Array | None = None  # Ranks in time order.
    exposures: Array | None = None
    cutoffs: Array | None = None  # Under a gap, a row is predicted only from rows of a lower rank than this.
    entities: Array | None = None  # Codes. In a table of a few dates, they part each date's rows into blocks.

    def take(self, rows: Array) -> "RowMetadata":
        return RowMetadata(
            **{name: None if each is None else each[rows] for name, each in vars(self).items()}
        )


@dataclass(frozen=True)
class Rows:
    """The training rows without their features: all that scoring stored predictions needs."""

    goal: Goal
    y: Array
    folds: Array  # (repeats, rows): the fold that predicts the row; -1 if none does.
    metadata: RowMetadata = field(default_factory=RowMetadata)

    @property
    def objective(self) -> Objective:
        return self.goal.objective

    def splits(self) -> Iterator[tuple[Array, Array]]:
        """Yield the training rows and the predicted rows of each fold of each repeat."""
        for assigned in self.folds:
            for fold in range(assigned.max() + 1):
                usable = assigned != fold if self.metadata.times is None else assigned < fold
                if self.metadata.cutoffs is not None:
                    usable &= self.metadata.times < self.metadata.cutoffs[assigned == fold].min()
                if self.metadata.groups is not None:
                    usable &= ~np.isin(self.metadata.groups, self.metadata.groups[assigned == fold])
                yield np.flatnonzero(usable), np.flatnonzero(assigned == fold)

    @cached_property
    def predicted(self) -> Array:
        """The row of each stored prediction, (predictions,): fold after fold, as `splits` gives them."""
        return np.concatenate([held_out for _, held_out in self.splits()])

    @cached_property
    def unsplit_truth(self) -> Truth:
        """The true values of all rows, in the table's order."""
        return Truth.plain(self.goal, self.y, self.metadata.weights)

    @cached_property
    def truth(self) -> Truth:
        """The true value of each stored prediction."""
        fold = np.concatenate([np.full(len(rows), number) for number, (_, rows) in enumerate(self.splits())])
        block, crossed = self._crossed_blocks() or (self._blocks(), None)
        return replace(
            self.unsplit_truth.take(self.predicted),
            fold=fold,
            block=block,
            blocks=int(block.max()) + 1,
            is_in_time_order=self.metadata.times is not None,
            has_history=self.metadata.entities is not None,
            crossed=crossed,
        )

    def _crossed_blocks(self) -> tuple[Array, Crossed] | None:
        """A few series cannot be resampled, so their stretches of time are."""
        found = self.objective.crossed(self.y[self.predicted])
        if found is None:
            return None
        series, origin, period = (np.unique(each, return_inverse=True)[1] for each in found)
        parts = min(series.max() + 1, max(_ENOUGH_SERIES, self.goal.metric.max_blocks // (period.max() + 1)))
        parts = parts if parts >= _ENOUGH_SERIES else 1
        pairs, block = np.unique(period * parts + series % parts, return_inverse=True)
        if len(pairs) == 1:
            return None
        cluster = np.unique(pairs % parts if parts > 1 else pairs, return_inverse=True)[1]
        return block, Crossed(cluster, pairs // parts, origin)

    def _blocks(self) -> Array:
        """Return each prediction's bootstrap block. The seed plays no part, so two runs can be paired."""
        rows, most = self.predicted, self.goal.metric.max_blocks
        if self.metadata.groups is None and self.metadata.times is not None:
            # Neighbours in time resemble each other, so they stay together.
            instant = np.searchsorted(np.sort(self.metadata.times[rows]), self.metadata.times[rows])
            periods = int(np.clip(np.sqrt(len(rows)), _ENOUGH_PERIODS, most))
            block = np.unique(instant * periods // len(rows), return_inverse=True)[1]
            if self.metadata.entities is None or block.max() + 1 >= _ENOUGH_PERIODS:
                return block
            parts = max(1, min(most, _SNAPSHOT_BLOCKS) // (block.max() + 1))
            return np.unique(block * parts + self.metadata.entities[rows] % parts, return_inverse=True)[1]
        unit = np.unique(
            rows if self.metadata.groups is None else self.metadata.groups[rows], return_inverse=True
        )[1]
        return np.asarray(np.random.default_rng(0).permutation(unit.max() + 1)[unit] % most)

    @cached_property
    def effective_size(self) -> float:
        """How many independent rows or groups inform the metric. Uses Kish's effective sample size."""
        rows = np.unique(self.predicted)
        unit = rows if self.metadata.groups is None else self.metadata.groups[rows]
        weights = self.unsplit_truth.weights[rows] / self.unsplit_truth.weights.max()

        def size_of(among: Array) -> float:
            kish = weights[among].sum() ** 2 / max((weights[among] ** 2).sum(), 1e-300)
            return float(min(kish, len(np.unique(unit[among]))))

        return self.objective.effective_size(self.goal.metric, self.y[rows], size_of)

    @cached_property
    def interval_rows(self) -> int:
        """How many rows an estimate's interval is for: all that are scored or, of series, one origin's."""
        if self.truth.crossed:
            return len(self.predicted) // (int(self.truth.crossed.origin.max()) + 1)
        return len(np.unique(self.predicted))

    @property
    def fits_per_trial(self) -> int:
        return len(self.folds) * (int(self.folds.max()) + 1)

    @cached_property
    def fold_rows(self) -> float:
        """How many rows a fold trains on, on average."""
        return sum(len(train) for train, _ in self.splits()) / self.fits_per_trial

    def sample(self, rows: Array, size: int | None, seed: int) -> Array:
        """Return at most `size` of the rows, in their order. Each class keeps its share, and a row."""
        if size is None or size >= len(rows):
            return rows
        shuffled = np.random.default_rng(seed).permutation(rows)
        place = np.zeros(len(rows))
        strata = self.objective.strata(self.y[shuffled])
        for stratum in np.unique(strata):
            is_member = strata == stratum
            place[is_member] = np.linspace(0, 1, is_member.sum(), endpoint=False)
        return np.sort(shuffled[np.argsort(place, kind="stable")[:size]])

    def smaller_table(self, rows: Array, size: int | None, seed: int) -> Array:
        """As `sample`, but a group is taken whole before the next is begun."""
        if self.metadata.groups is None:
            return self.sample(rows, size, seed)
        place = np.random.default_rng(seed).permutation(self.metadata.groups.max() + 1)
        return np.sort(rows[np.argsort(place[self.metadata.groups[rows]], kind="stable")[:size]])

    def train_sample(self, size: int) -> Array:
        """Return the rows that a `train` score is measured on. A smaller sample is part of a larger one."""
        if self.truth.crossed:  # A model of each series by itself takes as long for one step as for all.
            return np.arange(len(self.y))[-min(size, len(self.predicted)) :]
        return self.sample(np.arange(len(self.y)), size, 0)

    def recipe_target(self, rows: Array) -> Array:
        return self.objective.recipe_target(self.y[rows], self.metadata.take(rows))

    def inner(self, rows: Array, seed: int) -> InnerFolds:
        metadata = self.metadata.take(rows)
        return InnerFolds(self.objective.stratifies, seed, metadata.groups, metadata.times)


@dataclass(frozen=True)
class Predicted:
    """One model's predictions for rows that it was not fitted on, and whose true values are known."""

    rows: Rows
    values: Array
    threshold: float | None
    features: pd.DataFrame  # Of some or none of the rows, indexed by their position in `values`.
