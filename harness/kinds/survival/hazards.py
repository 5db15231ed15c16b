"""Fits any classifier to discrete-time hazards: whether a row that reaches a period has its event in it."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from harness.base.arrays import Array
from harness.kinds.classes import TwoClasses
from harness.kinds.classes.learner import ClassLearner
from harness.kinds.survival import PERIODS, Survival
from harness.kinds.survival.curves import Curves
from harness.model.base_learner import Learner
from harness.model.deadline import Deadline
from harness.question.output import free_name

_HIGHEST, _MOST_SURVIVED, _AT_ONCE = 1 - 1e-6, 120_000, 20_000
_MOST_CELLS, _ENOUGH_ROWS = 10_000_000, 100_000  # These bound the memory, since estimators copy the matrix.
_OUTCOMES = TwoClasses(("0", "1"), (0, 1))


class HazardLearner(Learner):
    """The periods have about equal hazards, so that a classifier which ignores the period is still right."""

    objective: Survival
    kind_ = "unadjusted"

    def _fit_once(self, X: Any, y: Array, sample_weight: Array | None, deadline: Deadline | None) -> Self:
        curves, times = Curves(y, sample_weight), self.objective.times
        # The cumulative hazard serves as the clock. These are its values where the periods meet.
        edges = _edges(curves, times[-1])
        self.shares_ = _shares_of_periods(curves.hazard(times), edges).T  # (periods, times)
        reached, is_case = _shares_of_periods(curves.hazard(curves.ends), edges), curves.cases(times[-1:])
        is_event = is_case & (reached > 0) & (np.c_[reached[:, 1:], np.zeros(len(y))] == 0)
        # As in a life table, the rows that are censored within a period count for half of it.
        is_survived = (reached >= 0.5) & ~is_event
        # Of very many periods with no event, a sample says nearly as much. Its share then corrects the odds.
        self.kept_ = min(1.0, max(_MOST_SURVIVED, is_event.sum()) / max(1, is_survived.sum()))
        draws = np.random.default_rng(self.inner.seed).random(is_survived.shape)
        chances = is_event + self.kept_ * is_survived
        most = max(_ENOUGH_ROWS, _MOST_CELLS * len(y) / max(1, X.size))
        rows, periods = np.nonzero(draws < chances * min(1, most / max(1, chances.sum())))
        groups = rows if self.inner.groups is None else self.inner.groups[rows]
        inner = replace(self.inner, stratify=True, groups=groups, times=None)
        own = {"objective": _OUTCOMES, "inner": inner, "calibration": None, "seeds": 1}
        self.estimator_ = ClassLearner(**self.get_params(deep=False) | own)
        weights = None if sample_weight is None else sample_weight[rows]
        self.estimator_.fit(
            self._with_period(X, rows, periods), is_event[rows, periods].astype(int), weights, deadline
        )
        inner.forget_rows()
        self.rounds_ = self.estimator_.rounds_
        return self

    def _with_period(self, X: Any, rows: Array, periods: Array) -> Any:
        """Return these rows with their period as the last column, scaled about as the others are."""
        column = periods - (len(self.shares_) - 1) / 2
        if isinstance(X, pd.DataFrame):
            return (
                X.iloc[rows]
                .reset_index(drop=True)
                .assign(**{free_name("period", X.columns, "of time"): column})
            )
        if scipy.sparse.issparse(X):
            return scipy.sparse.hstack([X.tocsr()[rows], column[:, None]], "csr", X.dtype)
        matrix = np.empty((len(rows), X.shape[1] + 1), np.result_type(X.dtype, np.float32))
        matrix[:, -1] = column
        for start in range(0, len(rows), _AT_ONCE):  # So that it is never held twice.
            matrix[start : start + _AT_ONCE, :-1] = X[rows[start : start + _AT_ONCE]]
        return matrix

    def _matrix(self, X: Any) -> Any:
        return X

    def _decoded_output(self, X: Any) -> Array:
        rows, periods = np.indices((X.shape[0], len(self.shares_))).reshape(2, -1)
        batches = (slice(start, start + _AT_ONCE) for start in range(0, len(rows), _AT_ONCE))
        parts = [self.estimator_.predict(self._with_period(X, rows[each], periods[each])) for each in batches]
        hazards = np.concatenate(parts)[:, 1].reshape(X.shape[0], -1)
        hazards = hazards * self.kept_ / (1 - hazards * (1 - self.kept_))
        return np.asarray(-np.expm1(np.log1p(-hazards.clip(0, _HIGHEST)) @ self.shares_))


def _edges(curves: Curves, last: float) -> Array:
    """Tied events stay in one period, so there may be fewer periods."""
    steps = np.r_[0, curves.hazard(curves.times[curves.times <= last])]
    edges = np.unique(steps[np.searchsorted(steps, np.linspace(0, steps[-1], PERIODS + 1))])
    return edges if len(edges) > 1 else np.array([-1.0, 0.0])


def _shares_of_periods(hazards: Array, edges: Array) -> Array:
    """Return how much of each period has passed at each cumulative hazard, (hazards, periods)."""
    return np.asarray(((hazards[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1))
