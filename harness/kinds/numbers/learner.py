"""Fits a family's estimator to a number: as it is, as its logarithm, or as a rate."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from harness.base.arrays import Array
from harness.base.model_table import Line, then
from harness.kinds.numbers import Mean
from harness.model.base_learner import Learner
from harness.model.deadline import Deadline
from harness.question.rows import RowMetadata
from harness.spaces.syntax import Config

_LOG_MARGIN = 0.05  # How far past the training range, as a share of it, a log-scale prediction may lie.
# The least prediction under a deviance, as a share of the target's mean. A plain fit can be far below 0.
_TINY_MEAN, _PLAIN_FLOOR = 1e-6, 0.05
_CEILING = 2.0  # The greatest prediction, over the greatest target. A log link can extrapolate absurdly.
_LOGARITHMS = {"log": (np.log, np.exp), "log1p": (np.log1p, np.expm1)}


class NumberLearner(Learner):
    objective: Mean

    def _fit_once(self, X: Any, y: Array, sample_weight: Array | None, deadline: Deadline | None) -> Self:
        return super()._fit_once(X, y, self.objective.fit_weights(np.asarray(y), sample_weight), deadline)

    def after(self, steps: Pipeline) -> Pipeline:
        return (RatePipeline if self.objective.exposure else Pipeline)([*steps.steps, ("model", self)])

    @property
    def kind_(self) -> str:
        """The baseline and a user's own estimator are judged as they stand."""
        is_plain = self._is_raw or self.family.name == "baseline" or not self.objective.is_adjusted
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

    def printed(self, points: Array) -> tuple[Array, list[Line]]:
        steps = self.decoding()
        if getattr(self.estimator_, "link", "") == "log":
            steps.insert(0, then("exp"))
        else:  # So that the points are in the target's unit.
            scale, shift, *steps = steps
            points = points * (scale.points or 1)
            points[:, 0] += shift.points or 0
        if self.kind_ == "unadjusted" and self.calibration:
            steps += self._adjusting(self.calibration)
        if self.objective.exposure:
            steps.append(Line("then", self.objective.exposure, "multiply by the column"))
        return points, [step for step in steps if step not in (then("multiply by", 1), then("add", 0))]

    def decoding(self) -> list[Line]:
        """Return the steps that `_decoded_output` applies to the estimator's prediction."""
        scaler = self.target_[-1]
        scale, mean = (scaler.scale_[0], scaler.mean_[0]) if scaler.with_std else (1, 0)
        steps = [then("multiply by", scale), then("add", mean)]
        if self.bounds_:
            low, high = np.array(self.bounds_) * scale + mean
            steps += [then("at least", low), then("at most", high), then("exp")]
            if self.target_[0].inverse_func is np.expm1:
                steps += [then("add", -1), then("at least", 0)]
        return [*steps, *self._floor()]

    def _adjusting(self, numbers: Sequence[float]) -> list[Line]:
        return [then("multiply by", numbers[1]), then("add", numbers[0]), *self._floor()]

    def _floor(self) -> list[Line]:
        return [then("at least", self.objective.floor)] if self.objective.non_negative else []


class MeanLearner(NumberLearner):
    """Under a deviance. The target is only divided by its mean, since such a loss needs it at or above 0."""

    @property
    def _has_loss(self) -> bool:
        return bool(self._loss) or self._is_raw

    @property
    def _loss(self) -> Config:
        return self.family.space.declared.loss["poisson"]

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

    def decoding(self) -> list[Line]:
        if not self._has_loss:
            return [*super().decoding(), then("at least", _PLAIN_FLOOR * self.mean_)]
        limits = [then("at least", _TINY_MEAN * self.mean_), then("at most", self.ceiling_)]
        return [then("multiply by", self.unit_), then("add", 0), *limits]

    def _floor(self) -> list[Line]:
        return []


class RatePipeline(Pipeline):  # type: ignore[misc]
    """It learns the rate, and predicts for each row's own exposure. Its recipe leaves that column out."""

    def _metadata(self, X: pd.DataFrame, weights: Array | None = None) -> RowMetadata:
        return RowMetadata(weights, exposures=np.asarray(X[self[-1].objective.exposure], float))

    def fit(self, X: pd.DataFrame, y: Any = None, **params: Any) -> Self:
        objective = self[-1].objective
        metadata = self._metadata(X, params.get("model__sample_weight"))
        matrix = Pipeline(self.steps[:-1]).fit_transform(X, objective.recipe_target(y, metadata))
        self[-1].fit(matrix, *objective.fitted_on(y, metadata))
        return self

    def predict(self, X: pd.DataFrame, **params: Any) -> Array:
        return np.asarray(super().predict(X, **params) * self._metadata(X).exposures)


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
