"""One interface to every family's estimator: coded classes in, probabilities or numbers out."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import has_fit_parameter

from harness.base.arrays import Array
from harness.model.calibration import calibrated
from harness.model.deadline import Deadline
from harness.model.own import OwnEstimator
from harness.question.folds import InnerFolds
from harness.question.objective import Objective
from harness.recipes import few_rows
from harness.recipes.objects import parameters
from harness.spaces.family import Family, new_estimator
from harness.spaces.syntax import Config

_LOG_MARGIN = 0.05  # How far past the training range, as a share of it, a log-scale prediction may lie.
_LOGARITHMS = {"log": (np.log, np.exp), "log1p": (np.log1p, np.expm1)}


class Learner(BaseEstimator):  # type: ignore[misc]
    """One configuration of a family. With `rounds`, a booster runs that long instead of stopping early.

    A subclass codes the target for its kind of estimator, and decodes what that predicts.
    """

    def __init__(
        self,
        family: Family,
        config: Config,
        objective: Objective,
        inner: InnerFolds,
        rounds: int | None = None,
        calibration: Sequence[float] | None = None,
    ) -> None:
        self.family = family
        self.config = config
        self.objective = objective
        self.inner = inner
        self.rounds = rounds
        self.calibration = calibration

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
        X, y = self._matrix(X), self._encode(np.asarray(y))
        self.rounds_: int | None = None
        stopping = self.family.stopping if self.rounds is None else None
        validation = self._validation_mask(y, sample_weight) if stopping else None
        self.estimator_: Any = self._estimator(validates=validation is not None)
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
            deadline.fit(self.family.stopping.callback, self.estimator_, X, y, arguments)
        else:
            self.estimator_.fit(X, y, **arguments)
        if stopping and validation is not None:
            self.rounds_ = max(1, int(attrgetter(stopping.best)(self.estimator_)) + 1 - stopping.first_round)
        elif deadline and deadline.passed:
            self.rounds_ = deadline.rounds
        return self

    def _estimator(self, validates: bool) -> Any:
        given = self.family.fixed | self.config
        if self.family.stopping and validates:
            given |= self.family.stopping.set
        elif self.family.stopping and self.rounds:
            given[self.family.stopping.rounds] = self.rounds
        offered: dict[str, Any] = {"random_state": self.inner.seed}
        if self.inner.groups is not None:
            offered["cv"] = self.inner
        estimator = new_estimator(self.family.space, self.family.estimator, given, offered)
        return OwnEstimator(estimator, self._fitted_labels()) if self._is_raw else estimator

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
        # Boosters refuse punctuation in column names.
        return X.set_axis([f"x{number}" for number in range(X.shape[1])], axis=1)

    def _encode(self, y: Array) -> Array:
        raise NotImplementedError

    def _decoded_output(self, X: Any) -> Array:
        raise NotImplementedError

    def raw(self, X: Any) -> Array:
        """Return numbers, (rows,); or probabilities or decision scores as `kind_` says, (rows, classes)."""
        X = self._matrix(X)
        values = self._decoded_output(X)
        if len(values) != X.shape[0]:
            raise ValueError(f"it returned {len(values)} predictions for {X.shape[0]} rows")
        return values

    def predict(self, X: Any) -> Array:
        values = self.raw(X)
        if self.kind_ != "decision":
            return values
        return calibrated(values, self.calibration or [1.0] + [0.0] * values.shape[1])

    def _output(self, method: str, X: Any) -> Array:
        function = getattr(self.estimator_, method)
        # CatBoost predicts on every core unless it is told otherwise, whatever it was fitted with.
        threads = {"thread_count": 1} if "thread_count" in parameters(function) else {}
        with warnings.catch_warnings():
            if hasattr(self.estimator_, "booster_") and (codes := few_rows.as_codes(X)) is not None:
                X = codes  # LightGBM takes 5 ms to make this matrix itself.
                warnings.filterwarnings("ignore", "X does not have valid feature names")
            values = np.asarray(function(X, **threads), dtype=float)
        if not (np.abs(values) < 1e100).all():
            raise ValueError("its predictions hold NaN or infinite values")
        return values


class NumberLearner(Learner):
    kind_ = "number"

    def _encode(self, y: Array) -> Array:
        form = self.config["target"]
        logarithm = None if form == "plain" else "log1p" if form == "log1p" or y.min() <= 0 else "log"
        # TransformedTargetRegressor would leave the target of early stopping's validation rows as it is.
        is_extreme = not self._is_raw and _needs_scaling(_LOGARITHMS[logarithm][0](y) if logarithm else y)
        self.target_ = target_transformer(logarithm, self.family.space.declared.scale_target or is_extreme)
        encoded = np.asarray(self.target_.fit_transform(y.astype(float)[:, None])).ravel()
        margin = _LOG_MARGIN * np.ptp(encoded)
        self.bounds_ = (encoded.min() - margin, encoded.max() + margin) if logarithm else None
        return encoded

    def _decoded_output(self, X: Any) -> Array:
        values = self._output("predict", X).reshape(-1, 1)
        if self.bounds_:  # On a log scale, a modest extrapolation comes back as an absurd number.
            values = values.clip(*self.bounds_)
        numbers = np.asarray(self.target_.inverse_transform(values)).ravel()
        if self.bounds_ or self.objective.log_scale:
            return self.objective.within_range(numbers.clip(0))
        # A user's own estimator is judged as it stands.
        return numbers if self._is_raw else self.objective.within_range(numbers)


class ClassLearner(Learner):
    def fit(
        self, X: Any, y: Array, sample_weight: Array | None = None, deadline: Deadline | None = None
    ) -> Self:
        self.present_, self.kind_ = np.unique(y), "probability"
        if len(self.present_) == 1:
            self.estimator_ = self.rounds_ = None
        elif not hasattr(super().fit(X, y, sample_weight, deadline).estimator_, "predict_proba"):
            self.kind_ = "decision"
        return self

    def _encode(self, y: Array) -> Array:
        return np.asarray(np.searchsorted(self.present_, y))

    def _fitted_labels(self) -> list[Any]:
        return list(self.objective.decode(self.present_).tolist())

    def _validation_candidates(self, y: Array) -> Array:
        """Every class must be fitted on. A row that returns to training takes its group with it."""
        validation = self.inner.validation_mask(y)
        needed = ~np.isin(y, y[~validation])
        groups = np.arange(len(y)) if self.inner.groups is None else self.inner.groups
        return np.asarray(validation & ~np.isin(groups, groups[needed]))

    def _decoded_output(self, X: Any) -> Array:
        if self.estimator_ is None:
            values = np.ones((X.shape[0], 1))
        elif self.kind_ == "probability":
            values = self._output("predict_proba", X)
            if values.min() < 0 or not np.allclose(values.sum(axis=1), 1, atol=1e-3):
                raise ValueError("its probabilities are negative, or do not add up to 1")
            values = values / values.sum(axis=1, keepdims=True)
        elif hasattr(self.estimator_, "decision_function"):
            values = self._output("decision_function", X)
            values = np.column_stack([-values, values]) / 2 if values.size == len(values) else values
        else:
            values = np.eye(len(self.present_))[self._output("predict", X).ravel().astype(int)]
        # A class that the fitted rows lack can never be the prediction.
        absent = 0.0 if self.kind_ == "probability" else values.min(axis=1, keepdims=True) - 1
        full = np.zeros((len(values), len(self.objective.labels))) + absent
        full[:, self.present_] = values
        return full


LEARNERS: dict[str, type[Learner]] = {"classification": ClassLearner, "regression": NumberLearner}


def target_transformer(logarithm: str | None, standardise: bool) -> Pipeline:
    """Return an unfitted, invertible transformer of a regression's target, (rows, 1)."""
    functions = _LOGARITHMS[logarithm] if logarithm else (None, None)
    scaler = StandardScaler(with_mean=standardise, with_std=standardise)
    return make_pipeline(FunctionTransformer(*functions, check_inverse=False), scaler).set_output(
        transform="default"
    )


def _needs_scaling(y: Array) -> bool:
    """Whether single precision, or a library's fixed tolerances, would lose the differences in the target."""
    return bool(abs(y.mean()) > 1e3 * y.std() or not 1e-2 < y.std() < 1e9)


def _by_weight(rows: Array, weights: Array | None) -> Array:
    """Return the rows, each repeated in proportion to its weight.

    Every booster takes the weights of its validation rows in a way of its own, and all take repeats.
    """
    if weights is None:
        return rows
    draws = 3 * np.count_nonzero(weights[rows])
    ends = np.cumsum(weights[rows]) / weights[rows].sum() * draws
    return np.asarray(rows[np.searchsorted(ends, np.arange(draws) + 0.5)])
