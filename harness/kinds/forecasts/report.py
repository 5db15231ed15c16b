"""What the report says of a forecast."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import BaseModel

from harness.base.arrays import Array
from harness.base.errors import count, listing
from harness.kinds.forecasts import Forecast
from harness.kinds.forecasts.intervals import Coverage
from harness.kinds.forecasts.pictures import error_by_step, examples, scores_by_step
from harness.kinds.numbers.report import NumberWording
from harness.kinds.quantiles.report import QuantileWording
from harness.question.forecast_rows import Parts
from harness.question.rows import Rows
from harness.question.truth import Goal, Truth
from harness.report.phrases import called, score, title
from harness.report.render.content import Block, Gallery, Heading, Table, quoted
from harness.report.render.plots import Plot
from harness.report.summary import Summary
from harness.report.wording import Measure, Wording
from harness.stats.validation import Agreement

_LISTED_STEPS = 12


class _Findings(BaseModel):
    """What `Forecast.diagnosis` gave."""

    coverage: list[Coverage] = []


class ForecastWording(Wording):
    objective: Forecast
    drawn_name = "forecast"
    new_rows = "on the next forecast"
    wide_interval = "The next forecast's score very likely lies inside the 95% interval."
    held_out = "Each of these forecasts was made from an earlier time, by a model that knew nothing later."

    def __init__(self, goal: Goal) -> None:
        super().__init__(goal)
        plain = QuantileWording if self.objective.quantiles else NumberWording
        self._plain = plain(Goal(self.objective.learned, goal.metric_name))

    def task(self, target: str) -> str:
        objective = self.objective
        task = f"forecasting {quoted(target)} for the next {objective.clock.span(objective.horizon)}"
        if objective.series:
            task += f", for each {quoted(' and '.join(objective.series))}"
        if objective.quantiles:
            task += f", at the quantiles {listing(f'{each:g}' for each in objective.quantiles)}"
        return task

    def size(self, rows: Rows) -> str:
        examples = f"made into {len(rows.y):,} rows for the models, each a step as seen from an earlier time"
        return f"{count(self.objective.table_rows, 'training row')} ({examples})"

    def folds(self, rows: Rows, gap: str | None) -> str:
        parts, clock = Parts(*rows.truth.y.T), self.objective.clock
        series, origins = len(np.unique(parts.series)), len(np.unique(parts.origin))
        every = len(np.unique(Parts(*rows.y.T).series))
        which = f"{series:,} series" if series == every else f"{series:,} of the {every:,} series"
        season = f" The season is {clock.span(self.objective.season)}." if self.objective.season > 1 else ""
        return (
            f"Scores come from forecasts of {which} from {count(origins, 'past origin')} (the last step that "
            f"a forecast knows), each over the whole horizon.{season}"
        )

    def facts(self, summary: Summary) -> Iterator[str]:
        yield from super().facts(summary)
        if known := [quoted(name) for name in self.objective.known]:
            yield (
                f"The score assumes that the future of {listing(known)} is known exactly. If you will have "
                "to guess it, expect worse."
            )

    def next_step(self, summary: Summary, folder: str) -> Iterator[str]:
        future = " --future FILE" if self.objective.known and not summary.test_rows else ""
        yield f"To write the forecast, run `harness forecast{future} --to forecast.csv --out {folder}`."

    def serving(self, summary: Summary) -> Iterator[str]:
        target, span = quoted(summary.manifest.target), self.objective.clock.span(self.objective.horizon)
        yield (
            f"model.pkl holds each series' latest values, and a request asks for rows up to {span} after "
            f"those. To forecast from a later time, send every row since then too, with its {target}, and "
            "leave that blank in the rows to forecast. Every row gets an answer."
        )

    def measure(self, name: str) -> Measure:
        return self._plain.measure(name)

    def agreement(self, target: str, found: Agreement) -> str:
        return self._plain.agreement(target, found)

    def adjustment(self, output_kind: str) -> Iterator[str]:
        if self.objective.quantiles:
            yield "Each quantile is shifted until it holds on held-out rows, by more at later steps."

    def sections(self, summary: Summary) -> Iterator[Block]:
        first, truth = summary.entries[0], summary.rows.truth
        predictions = first.out_of_fold(self.goal)
        yield Heading("Forecasts against what happened")
        yield f"These are past forecasts by {called(first.name)}, made with nothing that came later."
        yield Gallery("forecasts", list(examples(summary, predictions)))
        if self.objective.quantiles:
            yield from self._quantiles(truth, predictions)
        elif coverage := _Findings(**summary.conclusion.findings).coverage:
            yield Heading("Prediction intervals")
            yield (
                "`harness forecast --interval 0.9` gives each step a range that should hold its true value "
                "90% of the time. The table shows how often such ranges held the true values of past "
                "forecasts, whose errors played no part in setting them."
            )
            lines = [
                [
                    f"{each.level:.0%}",
                    *(f"{share:.1%}" for share in (each.covered, each.first_step, each.last_step)),
                ]
                for each in coverage
            ]
            yield Table(["promised", "held, all steps", "held, first step", "held, last step"], lines, ())

    def _quantiles(self, truth: Truth, predictions: Array) -> Iterator[Block]:
        parts = Parts(*truth.y.T)
        yield Heading("Do the quantiles hold?")
        yield "The table gives the share of the true values that were at or under each forecast quantile."
        among = (parts.step > 0, parts.step == parts.step.min(), parts.step == parts.step.max())
        lines = [
            [f"{level:.4g}", *(f"{(parts.actual <= column)[rows].mean():.1%}" for rows in among)]
            for level, column in zip(self.objective.quantiles, predictions.T, strict=True)
        ]
        yield Table(["quantile", "all steps", "first step", "last step"], lines, ())

    def errors(self, summary: Summary) -> list[Any]:
        shown = [summary.entries[0], *(each for each, _ in summary.ranked[1:] if each.name == "baseline")]
        by_model = {each.name: each.out_of_fold(self.goal) for each in shown}
        return [error_by_step(summary.rows.truth, by_model)]

    def calibration(self, target: str, truth: Truth, predictions: Array) -> list[Plot]:
        return [error_by_step(truth, {"the model": predictions})]

    def error_tables(self, truth: Truth, predictions: Array, threshold: float | None) -> Iterator[Table]:
        steps, scores = scores_by_step(truth, predictions)
        shown = np.unique(np.linspace(0, len(steps) - 1, _LISTED_STEPS).round().astype(int))
        lines = [[int(steps[place]), score(self.goal, float(scores[place]))] for place in shown]
        yield Table(["steps ahead", title(self.goal)], lines, (), "Error by step")

    def summary_keys(self, summary: Summary) -> dict[str, Any]:
        objective = self.objective
        forecast = {
            "horizon": objective.horizon,
            "step": objective.clock.name,
            "season": objective.season,
            "series": list(objective.series),
            "known": list(objective.known),
        }
        return super().summary_keys(summary) | {"rows": objective.table_rows, "forecast": forecast}
