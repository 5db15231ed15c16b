"""Gives every family's estimator one face: coded classes in, probabilities or numbers out."""

from collections.abc import Sequence
from copy import deepcopy
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from harness.fitting.calibration import calibrated
from harness.folds import InnerFolds
from harness.metrics import Array, Goal
from harness.recipes.objects import build
from harness.spaces.family import Family
from harness.spaces.syntax import Config


class Learner(BaseEstimator):  # type: ignore[misc]
    """One configuration of a family. With `rounds`, a booster runs that long instead of stopping early."""

    def __init__(
        self,
        family: Family,
        config: Config,
        goal: Goal,
        inner: InnerFolds,
        rounds: int | None = None,
        calibration: Sequence[float] | None = None,
    ) -> None:
        self.family = family
        self.config = config
        self.goal = goal
        self.inner = inner
        self.rounds = rounds
        self.calibration = calibration

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"Learner({self.family.name}, {self.config})"

    def __sklearn_clone__(self) -> "Learner":
        return Learner(**deepcopy(self.get_params(deep=False)))

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        X, y = self._matrix(X), self._encode(np.asarray(y))
        self.kind_ = "probability" if self.goal.classifies else "number"
        self.estimator_: Any = None
        self.rounds_: int | None = None
        if self.goal.classifies and len(self.present_) == 1:
            return self
        stopping = self.family.stopping if self.rounds is None else None
        watched = self._watched(y) if stopping else None
        self.estimator_ = self._estimator(watching=watched is not None)
        arguments: dict[str, Any] = {}
        if self.family.space.declared.categories and isinstance(X, pd.DataFrame):
            arguments[self.family.space.declared.categories] = list(X.select_dtypes("category"))
        if stopping and watched is not None:
            pair = (X[watched], y[watched])
            arguments |= dict(
                zip(stopping.watch, pair if len(stopping.watch) == 2 else [[pair]], strict=True)
            )
            X, y = X[~watched], y[~watched]
            sample_weight = None if sample_weight is None else sample_weight[~watched]
        if sample_weight is not None and has_fit_parameter(self.estimator_, "sample_weight"):
            # A mean of 1 keeps the strength of regularisation the same whatever the weights' unit.
            arguments["sample_weight"] = sample_weight / sample_weight.mean()
        self.estimator_.fit(X, y, **arguments)
        if stopping and watched is not None:
            self.rounds_ = max(1, int(attrgetter(stopping.best)(self.estimator_)))
        if self.goal.classifies and not hasattr(self.estimator_, "predict_proba"):
            self.kind_ = "decision"
        return self

    def _estimator(self, watching: bool) -> Any:
        given = self.family.fixed | {
            k: v for k, v in self.config.items() if k not in ("preprocess", "target")
        }
        if self.family.stopping and watching:
            given |= self.family.stopping.set
        elif self.family.stopping and self.rounds:
            given[self.family.stopping.rounds] = self.rounds
        offered: dict[str, Any] = {"random_state": self.inner.seed}
        if self.inner.groups is not None:
            offered["cv"] = self.inner
        return build({**given, "use": self.family.estimator}, self.family.space.modules, offered)

    def _watched(self, y: Array) -> Array | None:
        watched = self.inner.holdout(y)
        if self.goal.classifies and not np.isin(y, y[~watched]).all():
            # Every class must be fitted on; a row that comes back brings its group along.
            needed = ~np.isin(y, y[~watched])
            groups = np.arange(len(y)) if self.inner.groups is None else self.inner.groups
            watched &= ~np.isin(groups, groups[needed])
        return watched if 0 < watched.sum() < len(y) else None

    def _matrix(self, X: Any) -> Any:
        if not isinstance(X, pd.DataFrame):
            return X
        if self.family.space.recipes[self.config["preprocess"]].declared.output != "frame":
            return X.to_numpy()
        # Boosters refuse punctuation in column names.
        return X.set_axis([f"x{number}" for number in range(X.shape[1])], axis=1)

    def _encode(self, y: Array) -> Array:
        if self.goal.classifies:
            self.present_, codes = np.unique(y, return_inverse=True)
            return codes
        form = self.config["target"]
        self.shift_ = None if form == "plain" else float(form == "log1p" or y.min() <= 0)
        y = y.astype(float) if self.shift_ is None else np.log(y + self.shift_)
        self.range_ = (y.min() - 0.05 * np.ptp(y), y.max() + 0.05 * np.ptp(y))
        self.centre_, self.scale_ = (
            (float(y.mean()), float(y.std()) or 1.0)
            if self.family.space.declared.scale_target
            else (0.0, 1.0)
        )
        return np.asarray((y - self.centre_) / self.scale_)

    def raw(self, X: Any) -> Array:
        """Numbers; or, with a column for every class, probabilities or decision scores as `kind_` says."""
        X = self._matrix(X)
        values = self._class_values(X) if self.goal.classifies else self._numbers(X)
        if len(values) != X.shape[0]:
            raise ValueError(f"it returned {len(values)} predictions for {X.shape[0]} rows")
        return values

    def predict(self, X: Any) -> Array:
        values = self.raw(X)
        if self.kind_ != "decision":
            return values
        return calibrated(values, self.calibration or [1.0] + [0.0] * values.shape[1])

    def _numbers(self, X: Any) -> Array:
        values = _finite(self.estimator_.predict(X)).ravel() * self.scale_ + self.centre_
        if self.shift_ is None:
            return np.asarray(values)
        # On a log scale, a modest extrapolation comes back as an absurd number.
        return np.asarray((np.exp(values.clip(*self.range_)) - self.shift_).clip(0))

    def _class_values(self, X: Any) -> Array:
        if self.estimator_ is None:
            values = np.ones((X.shape[0], 1))
        elif self.kind_ == "probability":
            values = _finite(self.estimator_.predict_proba(X))
            if values.min() < 0 or not np.allclose(values.sum(axis=1), 1, atol=1e-3):
                raise ValueError("its probabilities are negative, or do not add up to 1")
            values = values / values.sum(axis=1, keepdims=True)
        elif hasattr(self.estimator_, "decision_function"):
            values = _finite(self.estimator_.decision_function(X))
            values = np.column_stack([-values, values]) / 2 if values.size == len(values) else values
        else:
            values = np.eye(len(self.present_))[_finite(self.estimator_.predict(X)).ravel().astype(int)]
        # A class that the fitted rows lack can never be the prediction.
        absent = 0.0 if self.kind_ == "probability" else values.min(axis=1, keepdims=True) - 1
        full = np.zeros((len(values), len(self.goal.labels))) + absent
        full[:, self.present_] = values
        return full


def _finite(predictions: Any) -> Array:
    values = np.asarray(predictions, dtype=float)
    if not (np.abs(values) < 1e100).all():
        raise ValueError("its predictions hold NaN or infinite values")
    return values
