"""What the report asks of a kind of question. Each kind names its subclass as `Objective.wording`."""

from collections.abc import Iterable, Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, cast

import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import count
from harness.question.kind import Corrections
from harness.question.rows import Rows
from harness.question.truth import Goal, Truth
from harness.report.phrases import called, capitalised, folds_line, score, title
from harness.report.render.content import Block, Gallery, Table, quoted
from harness.report.render.plots import Bar, Plot
from harness.report.render.text import number

if TYPE_CHECKING:
    from harness.report.summary import Entry, Summary
    from harness.stats.ranking import Standing
    from harness.stats.slices import Slice
    from harness.stats.validation import Agreement
    from harness.tables.dataset.given import Given


class Measure(NamedTuple):
    """A column of groups.csv."""

    title: str
    meaning: str = ""
    is_share: bool = False
    is_difference: bool = False  # It should be 0, and can lie on either side.


class Wording:
    """The defaults suit any kind, and say little."""

    explained_name = "prediction"  # What a row's reasons add up to.
    drawn_name = "prediction"  # What the pictures of effects show.
    new_rows = "on new rows"  # Where the estimate holds.
    wide_interval = (
        "Over the next period, the score very likely lies inside the 95% interval. That is wide, since past "
        "periods scored differently."
    )
    held_out = (
        "These figures come from held-out rows: each row was predicted by a model that was trained "
        "without it."
    )
    scale = ""  # On which a residual is measured.
    has_unit = True  # A prediction is of any size, and no probability.
    rates_note = ""  # It explains the objective's `rates`.
    coefficients_note = ""
    other_metric = ""  # Advice for a run in which nothing beats the baseline.
    measures: ClassVar[dict[str, Measure]] = {}  # By the names that the objective's `by_group` gives.

    def __init__(self, goal: Goal) -> None:
        self.goal = goal
        self.objective: Any = goal.objective

    def task(self, target: str) -> str:
        return f"{self.objective.task}, predicting {quoted(target)}"

    def size(self, rows: Rows) -> str:
        return count(len(rows.y), "training row")

    def folds(self, rows: Rows, gap: str | None) -> str:
        return folds_line(rows, gap)

    def estimator(self, name: str, path: str, config: dict[str, Any]) -> str:
        """Return what made a family's model. `path` is that of its estimator for the run's task."""
        return quoted(path)

    def prediction_name(self, target: str) -> str:
        return f"predicted {quoted(target)}"

    def bias(self, mean: float) -> str:
        """`mean` is that of the residuals."""
        size = f"too {'low' if mean > 0 else 'high'} by {number(abs(mean), True)}"
        return f"the {quoted(self.drawn_name)} is {size} on average{self.scale}"

    def slice_title(self) -> str:
        """Return the name of the figure that a table of slices shows."""
        return title(self.goal)

    def slice_figure(self, found: "Slice") -> Bar:
        return Bar(found.score, found.low, found.high, found.flagged)

    def slice_faults(self, found: "Slice") -> Iterator[str]:
        if found.is_worse or not found.flagged:
            here, elsewhere = score(self.goal, found.score), score(self.goal, found.others)
            yield f"{title(self.goal)} is {here}, against {elsewhere} elsewhere"
        if found.is_biased:
            yield self.bias(found.bias)

    def measure(self, name: str) -> Measure:
        return self.measures.get(name, Measure(name.replace("_", " ")))

    def facts(self, summary: "Summary") -> Iterator[str]:
        """Yield the verdict's lines on the baseline, and on whatever else a reader must know at once."""
        first = summary.entries[0].name
        if summary.baseline is not None and first != "baseline":
            line = f"The baseline, {summary.baseline_is}, scores {score(self.goal, summary.baseline)}."
            if summary.ranking and summary.ranking.beats_baseline:
                line += f" {capitalised(called(first))} clearly beats that in cross-validation."
            yield line
        trials = [trial for entry in summary.entries if entry.name == "baseline" for trial in entry.trials]
        rules = [trial for trial in trials if trial.status == "ok"]
        if len(rules) > 1:
            scores = ", ".join(f"{each.config['rule']} {score(self.goal, each.cv)}" for each in rules)
            yield f"The baseline is the best of these simple rules for series, whose `cv` is: {scores}."

    def next_step(self, summary: "Summary", folder: str) -> Iterable[str]:
        """Return how to use the model, if that is not `predict`."""
        return ()

    def serving(self, summary: "Summary") -> Iterable[str]:
        """Return what else a request to the exported model may hold."""
        return ()

    def own_model_facts(self, summary: "Summary", entry: "Entry", standing: "Standing") -> Iterable[str]:
        return ()

    def warnings(self, summary: "Summary") -> Iterable[str]:
        """Return those on the recommended model's errors."""
        slices = summary.conclusion.slices
        if not (slices and slices.bias):
            return ()
        mean = slices.bias[0]
        return [
            f"The {self.drawn_name} from {called(summary.entries[0].name)} is too "
            f"{'low' if mean > 0 else 'high'} by {number(abs(mean), True)} on average. Allow for this bias "
            "wherever you add predictions up."
        ]

    def overall(self, summary: "Summary") -> Iterable[str]:
        """Return the last lines on where the recommended model fails, about all rows together."""
        return ()

    def sections(self, summary: "Summary") -> Iterable[Block]:
        """Return what to know before using the recommended model."""
        return ()

    def errors(self, summary: "Summary") -> list[Any]:
        """Return plots and tables of the recommended model's out-of-fold predictions."""
        return self.calibration(
            summary.manifest.target, summary.rows.truth, summary.entries[0].out_of_fold(self.goal)
        )

    def calibration(self, target: str, truth: Truth, predictions: Array) -> list[Plot]:
        """Return pictures of predictions against what happened."""
        return []

    def error_tables(self, truth: Truth, predictions: Array, threshold: float | None) -> Iterable[Table]:
        """Return the errors for any model's own page, without pictures."""
        return ()

    def agreement(self, target: str, found: "Agreement") -> str:
        return (
            f"The model predicted a mean {quoted(found.name or target)} of {number(found.predicted, True)}, "
            f"and the true mean was {number(found.observed, True)}."
        )

    def wrong_way(self, target: str, given: "Given") -> str:
        """Return what it means that predictions from elsewhere point the wrong way."""
        return f"its higher values go with lower values of {quoted(target)}."

    def given_facts(self, target: str, truth: Truth, given: "Given") -> Iterable[str]:
        """Return how predictions from elsewhere were read, and what they come to."""
        return ()

    def given_sections(self, target: str, truth: Truth, given: "Given") -> Iterator[Block]:
        if given.is_on_scale:
            tables = self.error_tables(truth, given.values, given.threshold)
            yield Gallery("errors", [*self.calibration(target, truth, given.values), *tables])

    def decision(self, threshold: float | None) -> Iterable[str]:
        """Return how a model's answer follows from its prediction."""
        return ()

    def corrections(self, corrections: Corrections) -> Iterable[str]:
        """Return what a blend does besides averaging."""
        return ()

    def adjustment(self, output_kind: str) -> Iterable[str]:
        """Return what is done to an estimator's values of this `Trial.kind`."""
        if output_kind != "unadjusted":
            return ()
        return ["Its predictions are adjusted for the metric, by a line that is fitted to held-out rows."]

    def threshold(self, threshold: float | None) -> float | None:
        """Return a model's threshold if it is one that the user can apply."""
        return threshold

    def summary_keys(self, summary: "Summary") -> dict[str, Any]:
        """Return its part of summary.json."""
        return {"positive": None, "constant_costs": {}}

    def tables(self, summary: "Summary") -> dict[str, pd.DataFrame]:
        """Return its CSV files, by their names without the extension."""
        return {}


def wording_of(goal: Goal) -> Wording:
    return cast(Wording, resolve_name(goal.objective.wording)(goal))


def unbiased(summary: "Summary") -> list[str]:
    """Return a line if the residuals were tested for a bias, and have none."""
    slices = summary.conclusion.slices
    return (
        ["Over all rows, the predictions are not clearly too high or too low."]
        if slices and not slices.bias
        else []
    )
