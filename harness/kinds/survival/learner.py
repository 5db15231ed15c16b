"""Fits a family's survival estimator, and turns what it predicts into risks."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import config_context

from harness.base.arrays import Array
from harness.base.model_table import Line, then
from harness.kinds.survival import Survival
from harness.kinds.survival.cox import Cox, PartialLikelihood
from harness.kinds.survival.curves import as_records
from harness.kinds.survival.hazards import HazardLearner
from harness.model.base_learner import Learner
from harness.model.deadline import Deadline
from harness.model.own import OwnEstimator
from harness.recipes.objects import parameters, resolve
from harness.spaces.family import Family
from harness.spaces.own import own_weight_argument
from harness.spaces.syntax import Config

_MOST_SCORE = 300  # Its exponential is still a number.


def for_family(family: Family, *arguments: Any) -> Learner:
    estimators = family.space.declared.estimator
    # A user's own estimator that is neither a classifier nor a regressor is declared as both.
    is_direct = estimators.survival or (family.is_own and estimators.regression)
    return (SurvivalLearner if is_direct else HazardLearner)(family, *arguments)


class SurvivalLearner(Learner):
    """An estimator predicts survival functions, a risk for each of its `times`, or log hazard ratios."""

    objective: Survival

    def _fit_once(self, X: Any, y: Array, sample_weight: Array | None, deadline: Deadline | None) -> Self:
        super()._fit_once(X, y, sample_weight, deadline)
        self.baseline_: Array | None = None  # The cumulative hazard of a score of 0, (times,).
        has_curves = self._takes_times or hasattr(self.estimator_, "predict_survival_function")
        is_final = self._is_raw or isinstance(self.estimator_, Cox) or self.family.name == "baseline"
        self.kind_ = "probability" if is_final else "unadjusted"
        if not has_curves:
            self._fit_baseline(self._matrix(X), y, sample_weight)
        return self

    def _fit_baseline(self, X: Any, y: Array, weights: Array | None) -> None:
        weights = None if weights is None else weights / weights.mean()
        likelihood, scores = PartialLikelihood(as_records(y), weights), self._output("predict", X)
        self.baseline_ = likelihood.baseline(scores, self.objective.times)
        if isinstance(self.estimator_, Cox) and hasattr(self.estimator_, "terms_"):
            clusters = self.inner.groups
            if clusters is None and weights is not None:
                clusters = np.arange(len(y))
            design = self.estimator_.design(X).toarray()
            self.covariance_ = likelihood.covariance(design, scores, self.estimator_.penalty, clusters)
            self.filled_ = np.count_nonzero(design, axis=0)  # For an indicator, the rows that have its level.

    @property
    def _takes_times(self) -> bool:
        return "times" in parameters(resolve(self.family.estimator, self.family.space.modules))

    @property
    def _loss(self) -> Config:
        return {"times": list(self.objective.times)} if self._takes_times else {}

    def _estimator(self, columns: int, validates: bool) -> Any:
        found = super()._estimator(columns, validates)
        return OwnSurvivalEstimator(found.estimator, []) if self._is_raw else found

    def _encode(self, y: Array) -> Array:
        return as_records(y)

    def _decoded_output(self, X: Any) -> Array:
        times = self.objective.times
        if self.baseline_ is not None:
            ratios = np.exp(self._output("predict", X).clip(max=_MOST_SCORE))
            return np.asarray(-np.expm1(-np.outer(ratios, self.baseline_)))
        if hasattr(self.estimator_, "predict_survival_function"):
            curves = self.estimator_.predict_survival_function(X)
            risks = 1 - np.array([curve(np.clip(times, *curve.domain)) for curve in curves])
        else:
            risks = self._output("predict", X)
        if risks.shape[1:] != (len(times),) or not (np.abs(risks - 0.5) <= 0.5 + 1e-9).all():
            raise ValueError("it must predict a risk from 0 to 1 for each row and time")
        return self.objective.within_range(risks)

    def printed(self, points: Array) -> tuple[Array, list[Line]]:
        assert self.baseline_ is not None
        pairs = zip(self.objective.suffixes, self.baseline_, strict=True)
        by_time = [then("multiply by", -hazard, name) for name, hazard in pairs]
        return points, [then("exp"), *by_time, then("exp"), then("multiply by", -1), then("add", 1)]


class OwnSurvivalEstimator(OwnEstimator):
    def fit(self, X: pd.DataFrame, y: Array, sample_weight: Array | None = None) -> Self:
        argument = None if sample_weight is None else own_weight_argument(self.estimator, self.config)
        with config_context(**self.config):
            self.estimator.fit(X, y, **({argument: sample_weight} if argument else {}))
        return self

    @property
    def predict_survival_function(self) -> Any:
        method = self.estimator.predict_survival_function
        return lambda X: self._output(method, X)
