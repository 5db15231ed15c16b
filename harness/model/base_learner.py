"""One interface to every family's estimator."""

import time
from collections.abc import Sequence
from copy import deepcopy
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from harness.base.arrays import Array
from harness.base.model_table import Line
from harness.model.deadline import Deadline
from harness.model.few_rows import quick_output
from harness.model.own import OwnEstimator
from harness.question.folds import InnerFolds
from harness.question.kind import Objective
from harness.recipes.objects import parameters
from harness.spaces.family import Family, new_estimator
from harness.spaces.syntax import Config

TO_ADJUST = ("decision", "unadjusted")  # Of a learner's `kind_`. The others are "probability" and "number".


class Learner(BaseEstimator):  # type: ignore[misc]
    """One configuration of a family. With `rounds`, a booster runs that long instead of stopping early.

    A kind of question has a subclass, which codes the target and decodes what the estimator predicts. `signs`
    are those of the matrix's first columns, which are monotone. With several `seeds`, it predicts the mean of
    so many fits.
    """

    asked: Objective  # The run's, of which `objective` is the part that an estimator learns.
    recipe_checksum_ = ""  # Of the fitted steps before it, in a final model.

    def __init__(
        self,
        family: Family,
        config: Config,
        objective: Objective,
        inner: InnerFolds,
        rounds: int | None = None,
        calibration: Sequence[float] | None = None,
        signs: Sequence[int] = (),
        seeds: int = 1,
        seed_offset: int = 0,
    ) -> None:
        self.family = family
        self.config = config
        self.objective = objective
        self.inner = inner
        self.rounds = rounds
        self.calibration = calibration
        self.signs = signs
        self.seeds = seeds
        self.seed_offset = seed_offset

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"Learner({self.family.name}, {self.config})"

    @property
    def _is_raw(self) -> bool:
        return self.family.space.recipes[self.config["preprocess"]].is_raw

    def __sklearn_clone__(self) -> "Learner":
        return type(self)(**deepcopy(self.get_params(deep=False)))

    def fit(
        self, X: Any, y: Array, sample_weight: Array | None = None, deadline: Deadline | None = None
    ) -> Self:
        began = time.monotonic()
        self.others_: list[Learner] = []
        self._fit_once(X, y, sample_weight, deadline)
        seconds = time.monotonic() - began
        for offset in range(1, self.seeds):
            if deadline and time.monotonic() + seconds > deadline.at:
                break
            other = type(self)(**self.get_params(deep=False) | {"seeds": 1, "seed_offset": offset})
            self.others_.append(other.fit(X, y, sample_weight))
        return self

    def _fit_once(self, X: Any, y: Array, sample_weight: Array | None, deadline: Deadline | None) -> Self:
        self.names_ = self.family.space.column_names(X.columns) if isinstance(X, pd.DataFrame) else None
        X, y = self._matrix(X), self._encode(np.asarray(y))
        self.rounds_: int | None = None
        stopping = self.family.stopping if self.rounds is None else None
        validation = self._validation_mask(y, sample_weight) if stopping and stopping.watch else None
        self.estimator_: Any = self._estimator(X.shape[1], validates=validation is not None)
        arguments: dict[str, Any] = {}
        if self.family.space.declared.categories and isinstance(X, pd.DataFrame):
            arguments[self.family.space.declared.categories] = list(X.select_dtypes("category"))
        if stopping and validation is not None:
            rows = _by_weight(np.flatnonzero(validation), sample_weight)
            pair = (X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows], y[rows])
            values = pair if len(stopping.watch) == 2 else [[pair]]
            arguments |= dict(zip(stopping.watch, values, strict=True))
            X, y = X[~validation], y[~validation]
            sample_weight = None if sample_weight is None else sample_weight[~validation]
        if sample_weight is not None and has_fit_parameter(self.estimator_, "sample_weight"):
            # A mean of 1 keeps the strength of regularisation the same whatever the weights' unit.
            arguments["sample_weight"] = sample_weight / (1 if self._is_raw else sample_weight.mean())
        if deadline and self.family.stopping and self.family.stopping.callback:
            deadline.fit(self.family.stopping, self.estimator_, X, y, arguments)
        else:
            self.estimator_.fit(X, y, **arguments)
        if stopping and validation is not None:
            self.rounds_ = max(1, int(attrgetter(stopping.best)(self.estimator_)) + 1 - stopping.first_round)
        elif deadline and deadline.passed:
            self.rounds_ = deadline.rounds
        return self

    def _estimator(self, columns: int, validates: bool) -> Any:
        given = self.family.fixed | self.config | self._loss
        monotone = self.family.space.declared.monotone
        if self.signs and monotone:
            signs = [self._direction * sign for sign in self.signs] + [0] * (columns - len(self.signs))
            given |= monotone.set | {
                monotone.parameter: dict(enumerate(signs)) if monotone.as_dict else signs
            }
        if (stopping := self.family.stopping) and validates:
            given |= stopping.set
            if (slowness := stopping.slowness(given)) > 1 and stopping.rounds in given:
                given[stopping.rounds] = round(given[stopping.rounds] * slowness)
        elif stopping and self.rounds:
            given[stopping.rounds] = self.rounds
        offered: dict[str, Any] = {"random_state": self.inner.seed + self.seed_offset}
        if self.inner.groups is not None:
            offered["cv"] = self.inner
        estimator = new_estimator(self.family.space, self._estimator_name, given, offered)
        return OwnEstimator(estimator, self._fitted_labels()) if self._is_raw else estimator

    @property
    def _direction(self) -> int:
        """It is -1 if the prediction falls as the estimator's score rises."""
        return 1

    @property
    def _estimator_name(self) -> str:
        return self.family.estimator

    @property
    def _loss(self) -> Config:
        """The parameters that ask the estimator for the objective's loss."""
        return self.family.loss or {}

    def _validation_mask(self, y: Array, weights: Array | None) -> Array | None:
        validation = self._validation_candidates(y)
        counted = validation if weights is None else validation[weights > 0]
        return validation if 0 < counted.sum() < len(counted) else None

    def _validation_candidates(self, y: Array) -> Array:
        return self.inner.validation_mask(y)

    def _fitted_labels(self) -> list[Any]:
        return []

    def _matrix(self, X: Any) -> Any:
        if not isinstance(X, pd.DataFrame) or self._is_raw:
            return X
        if self.family.space.recipes[self.config["preprocess"]].declared.output != "frame":
            return X.to_numpy()
        return X.set_axis(self.names_ or [f"x{number}" for number in range(X.shape[1])], axis=1)

    def _encode(self, y: Array) -> Array:
        raise NotImplementedError

    def _decoded_output(self, X: Any) -> Array:
        raise NotImplementedError

    def raw(self, X: Any) -> Array:
        """Return the values before any adjustment. `kind_` says what they are."""
        X = self._matrix(X)
        values = self._decoded_output(X)
        if self.others_:
            values = np.mean([values, *(other._decoded_output(X) for other in self.others_)], axis=0)
        if len(values) != X.shape[0]:
            raise ValueError(f"it returned {len(values)} predictions for {X.shape[0]} rows")
        return values

    def predict(self, X: Any) -> Array:
        values = self.raw(X)
        if self.kind_ in TO_ADJUST and self.calibration:
            return self.objective.adjusted(values, self.calibration)
        return values

    def after(self, steps: Pipeline) -> Pipeline:
        """Return the fitted recipe and this learner as one model."""
        return Pipeline([*steps.steps, ("model", self)])

    def signed(self, weights: Array) -> tuple[Array, Sequence[str]]:
        """Return a linear estimator's weights as they are printed, (outputs, columns), and the outputs."""
        return weights, [""] * len(weights)

    def printed(self, points: Array) -> tuple[Array, list[Line]]:
        """Return an additive estimator's points, and the steps from their sum to the prediction."""
        raise NotImplementedError

    def _output(self, method: str, X: Any) -> Array:
        values = quick_output(self.estimator_, method, X)
        if values is None:
            function = getattr(self.estimator_, method)
            # CatBoost predicts on every core unless it is told otherwise, whatever it was fitted with.
            threads = {"thread_count": 1} if "thread_count" in parameters(function) else {}
            values = function(X, **threads)
        values = np.asarray(values, dtype=float)
        if not (np.abs(values) < 1e100).all():
            raise ValueError("its predictions hold NaN or infinite values")
        return values


def _by_weight(rows: Array, weights: Array | None) -> Array:
    """Return the rows, each repeated in proportion to its weight.

    Every booster takes the weights of its validation rows in a way of its own, and all take repeats.
    """
    if weights is None:
        return rows
    draws = 3 * np.count_nonzero(weights[rows])
    ends = np.cumsum(weights[rows]) / weights[rows].sum() * draws
    return np.asarray(rows[np.searchsorted(ends, np.arange(draws) + 0.5)])
