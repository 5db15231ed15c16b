"""What the report says of a target of classes."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import listing
from harness.kinds.classes import Classes
from harness.kinds.classes.confusion import confusion_table, matrix, rates_by_class
from harness.kinds.classes.given import LABELS
from harness.question.kind import Corrections
from harness.question.truth import Truth
from harness.report.phrases import called, capitalised, score, weighting
from harness.report.render.content import Block, Heading, Table, quoted
from harness.report.render.plots import Plot, Series, axis, diagonal, share_axis
from harness.report.render.text import number, percentage, span
from harness.report.summary import Entry, Summary
from harness.report.wording import Measure, Wording
from harness.stats.ranking import Standing
from harness.stats.validation import Agreement
from harness.tables.dataset.given import Given


class ClassWording(Wording):
    objective: Classes
    explained_name = "probability of each row's predicted class"
    drawn_name = "probability of a class"
    has_unit = False
    measures: ClassVar = {
        "error_rate": Measure("error rate", "the share of rows that get a wrong class", True)
    }
    _rated = "the likeliest class"  # Whose probability is checked.
    _rates_of = "averaged over the classes"

    @property
    def rates_note(self) -> str:  # type: ignore[override]
        return (
            "`precision` is the share of a class's predictions that are right, and `recall` the share of its "
            f"rows that are found. Both are {self._rates_of}, on held-out rows{weighting(self.goal)}."
        )

    @property
    def other_metric(self) -> str:  # type: ignore[override]
        if self.goal.metric.needs != "labels":
            return ""
        return (
            "The models may still tell likelier rows from less likely ones: to see, run again with --metric "
            "roc_auc. "
        )

    def task(self, target: str) -> str:
        return f"{super().task(target)} ({quoted(listing(self.objective.labels, 12))})"

    def prediction_name(self, target: str) -> str:
        return "probability of each class"

    def _constant_costs(self, summary: Summary) -> list[float]:
        """Return the cost of a row if every row gets one label, for each label."""
        truth = summary.rows.truth
        return list(np.average(np.array(self.objective.costs)[truth.y], 0, truth.weights).tolist())

    def _without_a_model(self, summary: Summary, constant: list[float]) -> tuple[str, str]:
        """Return what it costs to use no model, and how the next sentence refers to that."""
        cheapest = quoted(self.objective.labels[int(np.argmin(constant))])
        cost = score(self.goal, min(constant))
        return f"Giving every row the same label costs {cost} a row at best, with {cheapest}.", "that"

    def facts(self, summary: Summary) -> Iterator[str]:
        if not self.objective.costs:
            yield from super().facts(summary)
            return
        constant = self._constant_costs(summary)
        line, against = self._without_a_model(summary, constant)
        if summary.ranking and summary.ranking.beats_baseline:
            entry, standing = summary.advised
            estimate = summary.ranking.estimate if entry is summary.entries[0] else standing.estimate
            saving = score(self.goal, min(constant) - estimate)
            line += f" {capitalised(called(entry.name))} saves {saving} a row against {against}."
        yield line

    def own_model_facts(self, summary: Summary, entry: Entry, standing: Standing) -> Iterator[str]:
        threshold = self.threshold(standing.threshold)
        if (threshold is None and not self.objective.costs) or entry.members[0].kind != "probability":
            return
        how = (
            "choosing its labels by cost"
            if threshold is None
            else f"a threshold of {threshold:.3g} on its probability"
        )
        likeliest = self.objective.perfect(entry.out_of_fold(self.goal).argmax(axis=1))
        yield (
            f"{called(entry.name)} scores {score(self.goal, standing.estimate)} with {how}, which is how it "
            "is compared. If it predicts its likeliest class, it scores "
            f"{score(self.goal, summary.rows.truth.score(likeliest))}."
        )

    def warnings(self, summary: Summary) -> Iterable[str]:
        return () if self.objective.costs else super().warnings(summary)

    def sections(self, summary: Summary) -> Iterator[Block]:
        if self.objective.costs:
            cells = [[f"{cost:,.12g}" for cost in row] for row in self.objective.costs]
            caption = "What each predicted class (across) costs for each true class (down)."
            yield Heading("Your costs")
            yield matrix(self.objective.labels, cells, "", caption)

    def errors(self, summary: Summary) -> list[Plot | Table]:
        (entry, standing), truth = summary.ranked[0], summary.rows.truth
        predictions = entry.out_of_fold(self.goal)
        labels = self.objective.decide(predictions, standing.threshold)
        return [
            _confidence(truth, predictions, labels),
            *self.calibration("", truth, predictions),
            confusion_table(truth, labels),
            *rates_by_class(truth, labels),
        ]

    def _by_tenth(self, truth: Truth, predictions: Array) -> Array:
        """Return each tenth of the scale's low end, rows, weight, mean probability and observed share."""
        scored = np.array(self.objective.scored_classes)
        label = scored[predictions[:, scored].argmax(axis=1)]
        probability = predictions[np.arange(len(label)), label]
        tenth = np.minimum(probability * 10, 9).astype(int)
        lines = []
        for low in np.unique(tenth[truth.weights > 0]):
            weights = truth.weights * (tenth == low)
            means = [np.average(values, weights=weights) for values in (probability, truth.y == label)]
            lines.append([low / 10, (tenth == low).sum(), weights.sum(), *means])
        return np.array(lines)

    def calibration(self, target: str, truth: Truth, predictions: Array) -> list[Plot]:
        _, rows, weights, given, happened = self._by_tenth(truth, predictions).T
        gap = np.average(abs(given - happened), weights=weights)
        caption = (
            f"Probabilities that can be trusted follow the diagonal. These are {100 * gap:.1f} percentage "
            f"points from it on average. A dot stands for {span(f'{rows.min():,.0f}', f'{rows.max():,.0f}')} "
            f"{'rows' if rows.max() > 1 else 'row'}."
        )
        axes = share_axis(f"probability given to {self._rated}"), share_axis("how often it happened")
        series = [Series("the model", given, happened, "line points"), diagonal("perfect", [0, 1])]
        return [Plot("Calibration", caption, *axes, series)]

    def error_tables(self, truth: Truth, predictions: Array, threshold: float | None) -> Iterator[Table]:
        yield confusion_table(truth, self.objective.decide(predictions, threshold))
        lines = [
            [f"{low:.1f} to {low + 0.1:.1f}", f"{rows:,.0f}", number(given), number(happened)]
            for low, rows, _, given, happened in self._by_tenth(truth, predictions)
        ]
        yield Table(
            ["probability", "rows", "mean given", "happened"],
            lines,
            title=f"Calibration{weighting(self.goal)}",
            caption=f"Rows by the probability given to {quoted(self._rated)}. If it can be trusted, the "
            "last two columns agree.",
        )

    def measure(self, name: str) -> Measure:
        if not name.startswith("selection_rate("):
            return super().measure(name)
        label = name.removeprefix("selection_rate(").removesuffix(")")
        return Measure(f"share predicted as “{quoted(label)}”", is_share=True)

    def agreement(self, target: str, found: Agreement) -> str:
        return (
            f"The model's mean probability of {quoted(target)} = {quoted(found.name)} was "
            f"{percentage(found.predicted)}, and that class occurred in {percentage(found.observed)} of the "
            "rows."
        )

    def given_sections(self, target: str, truth: Truth, given: Given) -> Iterator[Block]:
        yield from super().given_sections(target, truth, given)
        if given.form == LABELS:
            yield confusion_table(truth, self.objective.decide(given.values))

    def corrections(self, corrections: Corrections) -> Iterator[str]:
        for power in corrections.values():
            yield f"The averaged probabilities are raised to the power {power:.2f}, then rescaled."

    def adjustment(self, output_kind: str) -> Iterator[str]:
        if output_kind == "decision":
            yield "It gives decision scores; its probabilities are calibrated from them."
        elif output_kind == "unadjusted":
            yield "It is a regression on the classes' ranks, from which their probabilities are calibrated."

    def summary_keys(self, summary: Summary) -> dict[str, Any]:
        costs = self._constant_costs(summary) if self.objective.costs else []
        return super().summary_keys(summary) | {
            "constant_costs": dict(zip(self.objective.labels, costs, strict=False))
        }


def _confidence(truth: Truth, predictions: Array, labels: Array) -> Plot:
    x, kept, right = _by_confidence(truth, predictions, labels).T
    return Plot(
        "Gain from a threshold",
        f"You can leave the less sure rows undecided. The model is right on {right[0]:.0%} of all rows, and "
        f"on {right[len(x) // 2]:.0%} of the {kept[len(x) // 2]:.0%} that it is surest of.",
        axis(x, "threshold on the predicted class's probability"),
        share_axis("share"),
        [Series("right, of those decided", x, right, "line points"), Series("rows decided", x, kept)],
    )


def _by_confidence(truth: Truth, predictions: Array, labels: Array) -> Array:
    """Return lines of a threshold on the label's probability, the share of rows kept, and of those right."""
    confidence, lines = predictions[np.arange(len(labels)), labels], []
    for threshold in np.unique(np.quantile(confidence[truth.weights > 0], np.arange(20) / 20)):
        weights = truth.weights * (confidence >= threshold)
        right = np.average(labels == truth.y, weights=weights)
        lines.append((threshold, weights.sum() / truth.weights.sum(), right))
    return np.array(lines)
