"""The objective of classes that have an order, such as grades."""

from dataclasses import dataclass

import numpy as np

from harness.base.arrays import Array
from harness.question.objective import Classes


@dataclass(frozen=True)
class OrderedClasses(Classes):
    """The labels are in their order, so a class's position is its rank.

    Under quadratic kappa, the best label is the expected rank, moved away from the mean rank by a factor of
    1 / kappa and rounded. That stretch is tuned as a threshold is, and it places every cut-point.
    """

    adjustment = "ranks"

    mean_rank: float = 0.0

    def expected_ranks(self, predictions: Array) -> Array:
        return np.asarray(predictions @ np.arange(len(self.labels)))

    def cut_points(self, stretch: float) -> Array:
        """Return the expected ranks at which one label gives way to the next, (classes - 1,)."""
        return np.asarray(self.mean_rank + (np.arange(len(self.labels) - 1) + 0.5 - self.mean_rank) / stretch)

    def decide(self, predictions: Array, threshold: float | None = None) -> Array:
        if threshold is None:
            return super().decide(predictions)
        return np.asarray(np.searchsorted(self.cut_points(threshold), self.expected_ranks(predictions)))

    def target_forms(self, y: Array, declared: list[str], is_raw: bool) -> list[str]:
        return ["ranks", "classes"] if "ranks" in declared else []

    def blend_errors(self, predictions: Array, y: Array) -> Array:
        """The errors of the cumulative probabilities count a far miss for more than a near one."""
        errors = np.cumsum(self.to_blend_scale(predictions) - self.perfect(y), axis=1)[:, :-1]
        return np.column_stack([errors, errors.sum(axis=1)])
