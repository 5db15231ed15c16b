"""What the report says of the time to an event."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import count, listing
from harness.base.model_table import exactly
from harness.kinds.survival import Survival
from harness.kinds.survival.curves import Curves
from harness.kinds.survival.pictures import by_risk_group, calibration_plot
from harness.question.rows import Rows
from harness.question.truth import Goal, Truth
from harness.report.phrases import called, weighting
from harness.report.render.content import Block, Gallery, Heading, Table, quoted
from harness.report.render.plots import Plot
from harness.report.render.text import percentage, span
from harness.report.sections.printed import printed_entry
from harness.report.summary import Summary
from harness.report.wording import Measure, Wording
from harness.stats.validation import Agreement
from harness.tables.dataset.given import Given


class SurvivalWording(Wording):
    objective: Survival
    has_unit = False
    coefficients_note = "Each is the logarithm of a hazard ratio, so a positive one brings the event sooner. "

    def __init__(self, goal: Goal) -> None:
        super().__init__(goal)
        self._last = exactly(self.objective.times[-1])
        self.explained_name = self.drawn_name = f"risk by time {self._last}"

    def task(self, target: str) -> str:
        return f"time to an event, predicting {self.objective.predicts} in {quoted(target)}"

    def size(self, rows: Rows) -> str:
        return f"{super().size(rows)} with {count(int(rows.y[:, 1].sum()), 'event')}"

    def prediction_name(self, target: str) -> str:
        return "risk by each time"

    def bias(self, mean: float) -> str:
        side = "low" if mean > 0 else "high"
        return f"the {self.drawn_name} is too {side} by {100 * abs(mean):.1f} percentage points or more"

    def measure(self, name: str) -> Measure:
        return {
            "mean_predicted": Measure(f"predicted {self.drawn_name}", is_share=True),
            "mean_observed": Measure(
                f"observed {self.drawn_name}", "the group's own Kaplan-Meier estimate", True
            ),
            "error": Measure("integrated Brier score"),
        }[name]

    def facts(self, summary: Summary) -> Iterator[str]:
        objective, truth = self.objective, summary.rows.unsplit_truth
        risks = Curves(truth.y, truth.weights).risk(objective.times)
        yield (
            "A prediction is the risk: the probability that the event "
            f"({quoted(objective.outcome_columns[0])} is {quoted(objective.event)}) comes by the time that "
            f"{quoted(summary.manifest.target)} reaches {listing(map(exactly, objective.times), 20)}. --at "
            "sets those times."
        )
        yield (
            f"{percentage(1 - truth.y[:, 1].mean())} of the rows are censored: their follow-up stopped "
            "before any event. The Kaplan-Meier curve allows for that, and gives risks of "
            f"{listing(map(percentage, risks), 20)}{weighting(self.goal)}. The baseline predicts those for "
            "every row."
        )
        yield from super().facts(summary)

    def warnings(self, summary: Summary) -> list[str]:
        slices = summary.conclusion.slices
        if not (slices and slices.bias):
            return []
        return [
            f"For {called(summary.entries[0].name)}, {self.bias(slices.bias[0])} on average. Allow for this "
            "wherever you add risks up."
        ]

    def sections(self, summary: Summary) -> Iterator[Block]:
        yield from _hazard_ratios(summary)
        target, predictions = summary.manifest.target, summary.entries[0].out_of_fold(self.goal)
        yield Heading("Risk groups")
        yield (
            "The rows are put into groups of about equal size by the risk that "
            f"{called(summary.entries[0].name)} predicted, when it was trained without them. Each "
            "Kaplan-Meier curve shows what then happened to a group. A row is at risk until its event, or "
            "until its follow-up stops."
        )
        yield Gallery("risk_groups", by_risk_group(target, summary.rows, predictions, self.objective.times))

    def errors(self, summary: Summary) -> list[Any]:
        predictions = summary.entries[0].out_of_fold(self.goal)
        return [*super().errors(summary), *self.error_tables(summary.rows.truth, predictions, None)]

    def calibration(self, target: str, truth: Truth, predictions: Array) -> list[Plot]:
        pairs = zip(self.objective.times, predictions.T, strict=True)
        return [plot for time, risks in pairs if (plot := calibration_plot(truth, risks, time))]

    def error_tables(self, truth: Truth, predictions: Array, threshold: float | None) -> Iterator[Table]:
        curves, times = Curves(truth.y, truth.weights), self.objective.times
        figures = zip(times, np.average(predictions, 0, truth.weights), curves.risk(times), strict=True)
        lines = [[exactly(time), percentage(mean), percentage(observed)] for time, mean, observed in figures]
        caption = f"The observed risk is the Kaplan-Meier estimate on the same rows{weighting(self.goal)}."
        yield Table(
            ["by time", "mean predicted risk", "observed risk"], lines, (), "All rows together", caption
        )

    def agreement(self, target: str, found: Agreement) -> str:
        return (
            f"By time {found.name}, the mean predicted risk is {percentage(found.predicted)}, and the "
            f"observed risk is {percentage(found.observed)}."
        )

    def wrong_way(self, target: str, given: Given) -> str:
        if given.is_on_scale:
            return "its higher values go with a later event. If it is the chance of no event, give 1 less it."
        return "its higher values go with a later event. If it is meant so, name it with --reverse."

    def adjustment(self, output_kind: str) -> list[str]:
        return ["Its risks are calibrated, by a logistic regression on held-out rows."] * (
            output_kind == "unadjusted"
        )

    def summary_keys(self, summary: Summary) -> dict[str, Any]:
        objective = self.objective
        own = {
            "event": objective.outcome_columns[0],
            "positive": objective.event,
            "at": list(objective.times),
        }
        return super().summary_keys(summary) | own


def _hazard_ratios(summary: Summary) -> Iterator[Block]:
    entry = printed_entry(summary)
    if not (entry and entry.final_fit and entry.final_fit.figures):
        return
    lines = [
        [quoted(column), _compared(level, against), f"{ratio:.3f}", span(f"{low:.3f}", f"{high:.3f}")]
        for column, level, against, ratio, low, high in entry.final_fit.figures
    ]
    yield Heading(f"Hazard ratios of {quoted(entry.name)}")
    yield (
        "The hazard is the rate at which the event comes to rows that have not had it yet. A ratio of 2 "
        "means twice that rate at any time, with the other columns held equal. An interval that includes 1 "
        "shows no clear link. A link is not proof of a cause. A slight penalty draws the ratios a little "
        "towards 1."
    )
    yield Table(["column", "comparison", "hazard ratio", "95% interval"], lines, (0, 1))


def _compared(level: str | None, against: Any) -> str:
    if level is not None:
        return f"{quoted(level)} against {quoted(against)}"
    return f"for each rise of {exactly(against)}" if against else "missing, against the mean"
