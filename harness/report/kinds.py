"""Which module words each kind of target. A new kind may reuse one, or bring its own."""

from collections.abc import Iterator
from typing import Protocol

from harness.base.arrays import Array
from harness.question.losses import Quantiles
from harness.question.metrics import Truth
from harness.question.objective import Objective
from harness.report import classes, numbers, quantiles
from harness.report.content import Block, Gallery, Table
from harness.report.plots import Plot
from harness.report.summary import Summary
from harness.stats.validation import Agreement


class Wording(Protocol):
    def facts(self, summary: Summary) -> Iterator[str]: ...
    def sections(self, summary: Summary) -> Iterator[Block]: ...
    def errors(self, summary: Summary) -> Gallery: ...
    def error_tables(self, truth: Truth, predictions: Array, threshold: float | None) -> Iterator[Table]: ...
    def agreement(self, target: str, found: Agreement) -> str: ...
    def calibration(self, target: str, truth: Truth, predictions: Array) -> list[Plot]: ...


def wording_of(objective: Objective) -> Wording:
    if isinstance(objective, Quantiles):
        return quantiles
    return classes if objective.labels else numbers
