"""Fits a family to a forecast: across all series on their columns, or to each series' history by itself."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.kinds.forecasts import Forecast
from harness.kinds.numbers.learner import NumberLearner
from harness.kinds.quantiles.learner import QuantileLearner
from harness.model.base_learner import Learner
from harness.model.deadline import Deadline
from harness.question.forecast_rows import GIVEN, Parts
from harness.recipes.objects import parameters
from harness.spaces.family import new_estimator


class _InSpreads(Learner):
    """Its objective is the forecast's `learned`, and its values are (actual - anchor) / spread."""

    asked: Forecast

    @property
    def kind_(self) -> str:
        return "unadjusted"

    def predict(self, X: Any) -> Array:
        return self.raw(X)

    def after(self, steps: Pipeline) -> Pipeline:
        return ForecastPipeline([*steps.steps, ("model", self)])


class PointLearner(_InSpreads, NumberLearner):
    pass


class QuantilesLearner(_InSpreads, QuantileLearner):
    pass


class LocalLearner(_InSpreads):
    """It learns nothing beforehand. Its matrix is that of `Histories`."""

    def _fit_once(self, X: Any, y: Array, sample_weight: Array | None, deadline: Deadline | None) -> Self:
        self.rounds_ = None
        self.estimator_ = new_estimator(
            self.family.space, self.family.estimator, self.family.fixed | self.config, {}
        )
        return self

    def _decoded_output(self, X: Any) -> Array:
        histories, (steps, anchors, spreads) = X[:, 0], X[:, 1:].astype(float).T
        numbers = pd.factorize(np.array(list(map(id, histories))))[0]
        distinct = histories[np.unique(numbers, return_index=True)[1]]
        has_values = np.array([len(each.values) > 0 for each in distinct])
        levels = self.asked.quantiles
        forecasts = np.full((len(distinct), self.asked.horizon, len(levels) or 1), np.nan)
        if has_values.any():
            asks = (
                {"quantiles": levels}
                if levels and "quantiles" in parameters(self.estimator_.forecast)
                else {}
            )
            found = np.asarray(
                self.estimator_.forecast(list(distinct[has_values]), self.asked.horizon, **asks), float
            )
            if found.shape[:2] != (has_values.sum(), self.asked.horizon) or not np.isfinite(found).all():
                raise ValueError("`forecast` must return a finite number for each series and step")
            forecasts[has_values] = found.reshape(*found.shape[:2], -1)
        values = (forecasts[numbers, steps.astype(int) - 1] - anchors[:, None]) / spreads[:, None]
        values = np.nan_to_num(values)  # A series with no history gets its anchor.
        return np.asarray(values if levels else values[:, 0])


class ForecastPipeline(Pipeline):  # type: ignore[misc]
    """It gives its learner's values the target's unit. Its recipe leaves the given columns out."""

    def fit(self, X: pd.DataFrame, y: Any = None, **params: Any) -> Self:
        raise InputError("A forecast's pipeline cannot be fitted again. Call the run's `refit`.")

    def predict(self, X: pd.DataFrame, **params: Any) -> Array:
        given = Parts(np.zeros(len(X)), *X[list(GIVEN)].to_numpy().T)
        return np.asarray(self[-1].asked.in_unit(super().predict(X, **params), given, self[-1].calibration))
