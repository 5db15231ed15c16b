"""What the report says of two classes: the threshold, and what flagging rows catches and costs."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Literal

import numpy as np
import pandas as pd

from harness.base.errors import count
from harness.kinds.classes import TwoClasses
from harness.kinds.classes.confusion import confusion_table
from harness.kinds.classes.given import LABELS, SCORES
from harness.kinds.classes.given_report import by_threshold, flagging, rate_by_score
from harness.kinds.classes.report import ClassWording
from harness.kinds.classes.thresholds import operating_points
from harness.question.truth import Goal, Truth
from harness.report.phrases import called, capitalised, score, weighting
from harness.report.render.content import Block, Gallery, Heading, Table, link, quoted
from harness.report.render.plots import Axis, Plot, Series, axis, diagonal, share_axis
from harness.report.render.text import number, shortened
from harness.report.summary import Entry, Summary
from harness.report.wording import Measure, unbiased
from harness.tables.dataset.given import Given

_FOLLOWED_UP = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


class TwoClassWording(ClassWording):
    objective: TwoClasses
    measures: ClassVar = {
        "selection_rate": Measure(
            "selection rate", "the share of rows that are predicted as the positive class", True
        ),
        "false_positive_rate": Measure(
            "false positive rate", "the share of negative rows that are predicted as positive", True
        ),
        "false_negative_rate": Measure(
            "false negative rate", "the share of positive rows that are predicted as negative", True
        ),
        "precision": Measure(
            "precision", "the share of the rows predicted as positive that really are", True
        ),
        "mean_predicted": Measure("mean predicted", "the mean probability of the positive class", True),
        "mean_observed": Measure("mean observed", "the share of rows that really are positive", True),
        "bias": Measure(
            "bias",
            "the mean probability less the share that really is positive",
            is_share=True,
            is_difference=True,
        ),
    }

    def __init__(self, goal: Goal) -> None:
        super().__init__(goal)
        label = self.objective.positive_label
        self._positive = quoted(label)
        self._rated = f"the class {shortened(label, 60)}"
        self._rates_of = f"for the class {self._positive}"
        self.explained_name = self.drawn_name = f"probability of {label}"
        self.coefficients_note = f"A positive one makes {self._positive} likelier. "
        self._points: pd.DataFrame | None = None

    def _operating_points(self, summary: Summary) -> pd.DataFrame:
        """Return thresholds.csv, which several sections need."""
        if self._points is None:
            entry, standing = summary.ranked[0]
            columns = operating_points(
                summary.rows.truth, self.objective, entry.out_of_fold(self.goal), standing.threshold
            )
            self._points = pd.DataFrame(columns)
        return self._points

    def _outcome(self, target: str) -> str:
        return f"{quoted(target)} = {self._positive}"

    def task(self, target: str) -> str:
        return f"{super().task(target)}; the positive class is {self._positive}"

    def prediction_name(self, target: str) -> str:
        return f"probability of {self._outcome(target)}"

    def facts(self, summary: Summary) -> Iterator[str]:
        yield from super().facts(summary)
        truth, (entry, standing) = summary.rows.truth, summary.advised
        flagged = (
            self.objective.decide(entry.out_of_fold(self.goal), standing.threshold) == self.objective.positive
        )
        predicts = f"{capitalised(called(entry.name))} predicts {self._outcome(summary.manifest.target)}"
        if flagged.all() or not flagged.any():
            yield f"{predicts} for {'every' if flagged.all() else 'no'} row."
            return
        cut = (
            "0.5 (the threshold)"
            if standing.threshold is None
            else f"{standing.threshold:.3g} (a tuned threshold)"
        )
        repeats = len(summary.rows.folds)
        yield (
            f"{predicts} when the probability is at least {cut}.\n  In cross-validation, that selects "
            f"(flags) {flagged.sum() // repeats:,} of {count(len(flagged) // repeats, 'training row')} "
            f"({truth.weights @ flagged / truth.weights.sum():.1%}{weighting(self.goal)}). The flags are "
            f"right for {entry.cv_rates['precision']:.1%} of those rows (the precision), and catch "
            f"{entry.cv_rates['recall']:.1%} of the rows that really are {self._positive} (the recall)."
        )

    def _without_a_model(self, summary: Summary, constant: list[float]) -> tuple[str, str]:
        yes, no, costs = self.objective.positive, 1 - self.objective.positive, self.objective.costs
        rights = ""
        if costs[yes][yes] or costs[no][no]:
            rights = f", a correct flag {costs[yes][yes]:,.12g} and a correct pass {costs[no][no]:,.12g}"
        line = (
            f"To flag a row is to predict {self._outcome(summary.manifest.target)}. By your costs, failing "
            f"to flag one costs {costs[yes][no]:,.12g}, a false alarm {costs[no][yes]:,.12g}{rights}.\n  "
            f"Flagging nobody costs {score(self.goal, constant[no])} a row, and flagging everybody "
            f"{score(self.goal, constant[yes])}."
        )
        return line, "the cheaper of those two rules"

    def overall(self, summary: Summary) -> Iterable[str]:
        return unbiased(summary)

    def sections(self, summary: Summary) -> Iterator[Block]:
        first, points = summary.entries[0].name, self._operating_points(summary)
        if first == "baseline":
            return
        lines = []
        for share in _FOLLOWED_UP:
            for point in points[points["flagged"].between(1e-12, share + 1e-9)].head(1).to_dict("records"):
                lines.append((f"{share:.0%}", point))
        cut = summary.ranked[0][1].threshold
        used = points[points["threshold"] == (0.5 if cut is None else cut)].to_dict("records")
        table = sorted(
            [*lines, *(("**in use**", point) for point in used)], key=lambda line: line[1]["flagged"]
        )
        yield Heading("If you can follow up only some rows")
        yield (
            f"Suppose that you act only on the rows to which {called(first)} gives the highest "
            f"{self.prediction_name(summary.manifest.target)}. The table shows what that catches, on "
            f"held-out rows{weighting(self.goal)}.\nTo apply a threshold, pass it to `harness predict "
            f"--threshold`. {link('thresholds.csv', 'thresholds.csv')} lists more of them."
        )
        header = ["follow up", "threshold", "rows flagged", "caught (recall)", "precision"]
        yield Table(
            [*header, "cost per row"] if self.objective.costs else header,
            [self._followed_up(summary, *line) for line in table],
            (),
        )
        if not lines:
            yield (
                "No threshold flags fewer than half of the rows, since so many share the highest probability."
            )

    def _followed_up(self, summary: Summary, name: str, point: dict[Any, Any]) -> list[str]:
        rows = f"{point['rows'] // len(summary.rows.folds):,} ({point['flagged']:.1%})"
        rates = [f"{point[rate]:.1%}" for rate in ("recall", "precision")]
        cost = [score(self.goal, point["cost"])] if self.objective.costs else []
        threshold = f"{point['threshold']:.12g}" if name.endswith("%") else f"{point['threshold']:.3g}"
        return [name, threshold, rows, *rates, *cost]

    def errors(self, summary: Summary) -> list[Plot | Table]:
        (entry, standing), truth = summary.ranked[0], summary.rows.truth
        predictions = entry.out_of_fold(self.goal)
        cut = 0.5 if standing.threshold is None else standing.threshold
        return [
            *_thresholds(self.goal, self._rated, entry, self._operating_points(summary), cut),
            *self.calibration("", truth, predictions),
            confusion_table(truth, self.objective.decide(predictions, standing.threshold)),
        ]

    def wrong_way(self, target: str, given: Given) -> str:
        if given.form == LABELS:
            return f"the rows that it flags are less often {self._outcome(target)}. Check how it is coded."
        return (
            f"its higher values go with fewer rows of {self._outcome(target)}. If it is meant so, "
            "as a credit score is, name it with --reverse."
        )

    def given_facts(self, target: str, truth: Truth, given: Given) -> Iterable[str]:
        return flagging(self._outcome(target), truth, self.objective, given)

    def given_sections(self, target: str, truth: Truth, given: Given) -> Iterator[Block]:
        yield from super().given_sections(target, truth, given)
        if given.form == SCORES:
            flags = [] if given.threshold is None else [self.objective.decide(given.values, given.threshold)]
            plot = rate_by_score(self._rated, truth, self.objective, given)
            yield Gallery("errors", [plot, *(confusion_table(truth, each) for each in flags)])
        if given.form != LABELS:
            yield by_threshold(truth, self.objective, given)

    def decision(self, threshold: float | None) -> Iterable[str]:
        cut = 0.5 if threshold is None else threshold
        return [f"The model predicts {self._positive} when its probability is at least {cut:.4g}."]

    def summary_keys(self, summary: Summary) -> dict[str, Any]:
        return super().summary_keys(summary) | {"positive": self.objective.positive_label}

    def tables(self, summary: Summary) -> dict[str, pd.DataFrame]:
        return {"thresholds": self._operating_points(summary)} if summary.ranked else {}


def _thresholds(goal: Goal, rated: str, entry: Entry, points: pd.DataFrame, cut: float) -> Iterator[Plot]:
    x = points["threshold"].to_numpy().clip(0, 1)
    threshold = axis([0, *x], f"threshold for {rated}")
    style: Literal["line", "points"] = "line" if len(points) > 5 else "points"  # Nothing lies between a few.
    at_cut = points.iloc[int(np.abs(points["threshold"] - cut).argmin())]

    def in_use(y: Axis) -> Series:
        return Series("threshold in use", [min(cut, 1)] * 2, [y.low, y.high], "guide")

    figures = (
        f"precision is {number(entry.cv_rates['precision'])} and recall {number(entry.cv_rates['recall'])}"
    )
    y = share_axis("share")
    yield Plot(
        "Precision and recall",
        "Precision is the share of flagged rows that are of the class, and recall the share of the class "
        "that is flagged. At the threshold in use, "
        f"{figures if at_cut['rows'] else 'no row is flagged, so recall is 0'}.",
        threshold,
        y,
        [
            Series("precision", x, points["precision"].where(points["rows"] > 0).to_numpy(), style),
            Series("recall", x, points["recall"].to_numpy(), style),
            in_use(y),
        ],
    )
    if "cost" in points:
        y = axis(points["cost"], "cost of a row")
        yield Plot(
            "Cost by threshold",
            f"At the threshold in use, a held-out row costs {score(goal, at_cut['cost'])} on average. The "
            f"lowest point, {score(goal, points['cost'].min())}, is partly luck, and the estimate allows "
            "for that.",
            threshold,
            y,
            [Series("cost", x, points["cost"].to_numpy(), style), in_use(y)],
        )
    flagged, caught = (np.r_[0, points[name].to_numpy()[::-1]] for name in ("flagged", "recall"))
    yield Plot(
        "Gain",
        "Following up the 20% of rows with the highest probability catches "
        f"{np.interp(0.2, flagged, caught):.0%} of {quoted(rated)}.",
        share_axis("rows followed up"),
        share_axis(f"share of {rated} caught"),
        [Series("the model", flagged, caught), diagonal("at random", [0, 1])],
    )
