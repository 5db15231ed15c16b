"""One interface to every family's estimator: coded classes in, probabilities or numbers out."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from operator import attrgetter
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils.validation import has_fit_parameter

from harness.base.arrays import Array
from harness.model.adjusting import adjusted
from harness.model.calibration import calibrated
from harness.model.deadline import Deadline
from harness.model.own import OwnEstimator
from harness.question.folds import InnerFolds
from harness.question.losses import Deviance, Quantiles
from harness.question.objective import Objective
from harness.recipes import few_rows
from harness.recipes.objects import parameters
from harness.spaces.family import Family, new_estimator
from harness.spaces.syntax import Config, filled

Operation = tuple[str, float | None]  # As a line of model_table.csv has it.
_LOG_MARGIN = 0.05  # How far past the training range, as a share of it, a log-scale prediction may lie.
# The least prediction under a deviance, as a share of the target's mean. A plain fit can be far below 0.
_TINY_MEAN, _PLAIN_FLOOR = 1e-6, 0.05
_CEILING = 2.0  # The greatest prediction, over the greatest target. A log link can extrapolate absurdly.
_LOGARITHMS = {"log": (np.log, np.exp), "log1p": (np.log1p, np.expm1)}


class Learner(BaseEstimator):  # type: ignore[misc]
    """One configuration of a family. With `rounds`, a booster runs that long instead of stopping early.

    A subclass codes the target for its kind of estimator, and decodes what that predicts.
    """

    # Models of earlier releases lack these, and get the defaults.
    signs: Sequence[int] = ()  # Of the matrix's first columns, which are monotone.
    names_: list[str] | None = None

    def __init__(
        self,
        family: Family,
        config: Config,
        objective: Objective,
        inner: InnerFolds,
        rounds: int | None = None,
        calibration: Sequence[float] | None = None,
        signs: Sequence[int] = (),
    ) -> None:
        self.family = family
        self.config = config
        self.objective = objective
        self.inner = inner
        self.rounds = rounds
        self.calibration = calibration
        self.signs = signs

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
        sample_weight = self.objective.fit_weights(np.asarray(y), sample_weight)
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
        given = (
            self.family.fixed | self.config | filled(self.family.loss_of(self.config), self._loss_parameters)
        )
        if self.signs and (monotone := self.family.space.declared.monotone):
            # An estimator's constraint is on the second class's probability.
            way = -1 if self.objective.scored_classes == [0] else 1
            signs = [way * sign for sign in self.signs] + [0] * (columns - len(self.signs))
            given |= monotone.set | {
                monotone.parameter: dict(enumerate(signs)) if monotone.as_dict else signs
            }
        if (stopping := self.family.stopping) and validates:
            given |= stopping.set
            if (slowness := stopping.slowness(given)) > 1 and stopping.rounds in given:
                given[stopping.rounds] = round(given[stopping.rounds] * slowness)
        elif stopping and self.rounds:
            given[stopping.rounds] = self.rounds
        offered: dict[str, Any] = {"random_state": self.inner.seed}
        if self.inner.groups is not None:
            offered["cv"] = self.inner
        estimator = new_estimator(self.family.space, self.family.estimator_of(self.config), given, offered)
        return OwnEstimator(estimator, self._fitted_labels()) if self._is_raw else estimator

    @property
    def _loss_parameters(self) -> dict[str, Any]:
        return self.objective.loss_parameters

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
        """Return numbers, (rows,); or probabilities or decision scores as `kind_` says, (rows, classes)."""
        X = self._matrix(X)
        values = self._decoded_output(X)
        if len(values) != X.shape[0]:
            raise ValueError(f"it returned {len(values)} predictions for {X.shape[0]} rows")
        return values

    def predict(self, X: Any) -> Array:
        values = self.raw(X)
        if self.kind_ == "unadjusted" and self.calibration:
            return adjusted(self.objective, values, self.calibration)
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
    @property
    def kind_(self) -> str:
        """The baseline and a user's own estimator are judged as they stand."""
        is_plain = self._is_raw or self.family.name == "baseline" or not self.objective.adjustment
        return "number" if is_plain else "unadjusted"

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

    def decoding(self) -> list[Operation]:
        """Return what `_decoded_output` does to the estimator's prediction, for a printed model."""
        scaler, inverse = self.target_[-1], self.target_[0].inverse_func
        scale, mean = (float(scaler.scale_[0]), float(scaler.mean_[0])) if scaler.with_std else (1.0, 0.0)
        steps: list[Operation] = [("multiply by", scale), ("add", mean)]
        if self.bounds_:
            low, high = (float(end * scale + mean) for end in self.bounds_)
            steps += [("at least", low), ("at most", high), ("exp", None)]
            steps += [("add", -1), ("at least", 0)] if inverse is np.expm1 else []
        return [*steps, *self.floor()]

    def floor(self) -> list[Operation]:
        least = float(self.objective.within_range(np.array([-np.inf]))[0])
        return [("at least", least)] if least > -np.inf else []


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


class MeanLearner(NumberLearner):
    """Under a deviance. The target is only divided by its mean, since such a loss needs it at or above 0."""

    @property
    def _has_loss(self) -> bool:
        return bool(self.family.loss_of(self.config)) or self._is_raw

    def _encode(self, y: Array) -> Array:
        self.mean_ = float(y.mean()) or 1.0
        self.ceiling_ = np.inf if self._is_raw else _CEILING * max(float(y.max()), self.mean_)
        self.unit_ = 1.0 if self._is_raw else self.mean_
        return y / self.unit_ if self._has_loss else super()._encode(y)

    def _decoded_output(self, X: Any) -> Array:
        if self._has_loss:
            means = self._output("predict", X).ravel() * self.unit_
            return np.asarray(means.clip(_TINY_MEAN * self.mean_, self.ceiling_))
        return np.asarray(super()._decoded_output(X).clip(_PLAIN_FLOOR * self.mean_))

    def decoding(self) -> list[Operation]:
        if self._has_loss:
            return [
                ("multiply by", self.unit_),
                ("at least", _TINY_MEAN * self.mean_),
                ("at most", self.ceiling_),
            ]
        return [*super().decoding(), ("at least", _PLAIN_FLOOR * self.mean_)]

    def floor(self) -> list[Operation]:
        return []


class RankLearner(NumberLearner):
    """A regression on ordered classes' ranks. Its adjustment gives the classes' probabilities."""

    def _encode(self, y: Array) -> Array:
        self.target_ = target_transformer(None, self.family.space.declared.scale_target)
        return np.asarray(self.target_.fit_transform(y.astype(float)[:, None])).ravel()

    def _decoded_output(self, X: Any) -> Array:
        return np.asarray(self.target_.inverse_transform(self._output("predict", X).reshape(-1, 1))).ravel()


class _LevelLearner(NumberLearner):
    """One estimator of a `QuantileLearner`. Its predictions are (rows, outputs)."""

    level: float

    @property
    def _loss_parameters(self) -> dict[str, Any]:
        return {"quantile": self.level, "quantiles": cast(Quantiles, self.objective).quantiles}

    def _decoded_output(self, X: Any) -> Array:
        values = self._output("predict", X).reshape(X.shape[0], -1)
        values = values.clip(*self.bounds_) if self.bounds_ else values
        return np.asarray(self.target_.inverse_transform(values.reshape(-1, 1))).reshape(values.shape)


class QuantileLearner(NumberLearner):
    """One estimator for each quantile or, if its loss takes them all or it has none, one for all."""

    def fit(
        self, X: Any, y: Array, sample_weight: Array | None = None, deadline: Deadline | None = None
    ) -> Self:
        levels = cast(Quantiles, self.objective).quantiles
        levels = levels if "{quantile}" in str(self.family.loss) else levels[:1]
        self.parts_ = []
        for done, level in enumerate(levels):
            (part := _LevelLearner(**self.get_params(deep=False))).level = level
            share = deadline and deadline.share(1 / (len(levels) - done))
            self.parts_.append(part.fit(X, y, sample_weight, share))
            if deadline and share:
                deadline.passed |= share.passed
        rounds = [part.rounds_ for part in self.parts_ if part.rounds_]
        self.estimator_, self.names_ = self.parts_[0].estimator_, self.parts_[0].names_
        self.rounds_ = round(float(np.mean(rounds))) if rounds else None
        return self

    def _decoded_output(self, X: Any) -> Array:
        values = np.hstack([part._decoded_output(X) for part in self.parts_])
        wanted = self.objective.outputs
        if self._is_raw and values.shape[1] != wanted:
            raise ValueError(
                f"it predicts {values.shape[1]} values for a row, and there are {wanted} quantiles"
            )
        values = np.broadcast_to(values, (len(values), wanted))
        return np.sort(values) if self._is_raw else self.objective.within_range(values)

    def decoding(self) -> list[Operation]:
        return self.parts_[0].decoding()


LEARNERS: dict[str, type[Learner]] = {"classification": ClassLearner, "regression": NumberLearner}


def learner_class(objective: Objective, config: Config) -> type[Learner]:
    if config.get("target") == "ranks":
        return RankLearner
    if config.get("target") == "poisson":
        return MeanLearner
    special: dict[type[Objective], type[Learner]] = {Deviance: MeanLearner, Quantiles: QuantileLearner}
    return special.get(type(objective), LEARNERS[objective.estimator_kind])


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
