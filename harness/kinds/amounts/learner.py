"""Fits a family's estimator under a deviance."""

from collections.abc import Sequence

from harness.base.model_table import Line, then
from harness.kinds.amounts import Deviance
from harness.kinds.numbers.learner import MeanLearner
from harness.spaces.syntax import Config, filled


class DevianceLearner(MeanLearner):
    objective: Deviance

    @property
    def _loss(self) -> Config:
        return filled(self.family.loss or {}, {"power": self.objective.power})

    def _adjusting(self, numbers: Sequence[float]) -> list[Line]:
        return [then("multiply by", numbers[0])]
