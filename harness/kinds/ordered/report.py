"""What the report says of ordered classes."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.base.errors import listing
from harness.kinds.classes.report import ClassWording
from harness.kinds.ordered import OrderedClasses
from harness.report.phrases import called
from harness.report.render.content import quoted
from harness.report.render.text import number
from harness.report.summary import Summary


class OrderedWording(ClassWording):
    objective: OrderedClasses

    def facts(self, summary: Summary) -> Iterator[str]:
        yield from super().facts(summary)
        (entry, standing), truth = summary.advised, summary.rows.truth
        steps = np.abs(self.objective.decide(entry.out_of_fold(self.goal), standing.threshold) - truth.y)
        right, near = (np.average(steps <= most, weights=truth.weights) for most in (0, 1))
        yield (
            f"The classes are in the order {quoted(listing(self.objective.labels, 12, ' < '))}. In "
            f"cross-validation, {called(entry.name)} was exactly right for {right:.1%} of the rows, and at "
            f"most one class off for {near:.1%}."
        )

    def estimator(self, name: str, path: str, config: dict[str, Any]) -> str:
        return quoted(name if config.get("target") == "ranks" else path)  # That path is the classifier's.

    def decision(self, threshold: float | None) -> Iterator[str]:
        if threshold is not None:
            cuts = listing(map(number, self.objective.cut_points(threshold)), 20)
            yield f"A row's label follows from its expected rank, counted from 0, by the cut-points {cuts}."

    def threshold(self, threshold: float | None) -> None:
        """It is the stretch of the cut-points."""
