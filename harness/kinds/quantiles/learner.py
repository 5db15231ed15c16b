"""Fits a family's estimators to quantiles."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from harness.base.arrays import Array
from harness.base.model_table import Line, then
from harness.kinds.numbers.learner import NumberLearner
from harness.kinds.quantiles import Quantiles
from harness.model.deadline import Deadline
from harness.spaces.syntax import Config, filled


class LevelLearner(NumberLearner):
    """One estimator of a `QuantileLearner`. Its predictions are (rows, outputs)."""

    objective: Quantiles
    level: float

    @property
    def _loss(self) -> Config:
        return filled(self.family.loss or {}, {"quantile": self.level, "quantiles": self.objective.quantiles})

    def _decoded_output(self, X: Any) -> Array:
        values = self._output("predict", X).reshape(X.shape[0], -1)
        values = values.clip(*self.bounds_) if self.bounds_ else values
        return np.asarray(self.target_.inverse_transform(values.reshape(-1, 1))).reshape(values.shape)


class QuantileLearner(NumberLearner):
    """One estimator for each quantile or, if its loss takes them all or it has none, one for all."""

    objective: Quantiles

    def _fit_once(self, X: Any, y: Array, sample_weight: Array | None, deadline: Deadline | None) -> Self:
        levels = self.objective.quantiles
        levels = levels if "{quantile}" in str(self.family.loss) else levels[:1]
        self.parts_ = []
        for done, level in enumerate(levels):
            part = LevelLearner(**self.get_params(deep=False))
            part.level = level
            share = deadline and deadline.share(1 / (len(levels) - done))
            self.parts_.append(part._fit_once(X, y, sample_weight, share))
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

    def decoding(self) -> list[Line]:
        return self.parts_[0].decoding()

    def _adjusting(self, numbers: Sequence[float]) -> list[Line]:
        if self.objective.outputs == 1:
            return super()._adjusting(numbers)
        steps = []
        for level, (intercept, slope) in zip(
            self.objective.quantiles, np.reshape(numbers, (-1, 2)), strict=True
        ):
            steps += [then("multiply by", slope, f"q{level:g}"), then("add", intercept, f"q{level:g}")]
        return [*steps, then("sort"), *self._floor()]
