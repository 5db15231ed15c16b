"""Fits a family's estimator under a deviance."""

from collections.abc import Sequence

from harness.base.model_table import Line, then
from harness.kinds.amounts import Deviance
from harness.kinds.numbers.learner import MeanLearner
from harness.recipes.objects import parameters, resolve
from harness.spaces.syntax import Config, filled


class DevianceLearner(MeanLearner):
    objective: Deviance

    @property
    def _loss(self) -> Config:
        """A model that is printed gets bands if it can, and is then a tariff."""
        family = self.family
        is_printed = bool(family.constraints and family.constraints.readable)
        has_bands = is_printed and "bands" in parameters(resolve(family.estimator, family.space.modules))
        return filled(family.loss or {}, {"power": self.objective.power}) | (
            {"bands": True} if has_bands else {}
        )

    def _adjusting(self, numbers: Sequence[float]) -> list[Line]:
        return [then("multiply by", numbers[0])]
