"""What the report says of a target of classes."""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import count, listing
from harness.question.metrics import Truth
from harness.question.ordered import OrderedClasses
from harness.report.confusion import confusion_table, matrix, rates_by_class
from harness.report.content import Block, Gallery, Heading, Table, link, quoted
from harness.report.phrases import called, capitalised, score, weighting
from harness.report.plots import Axis, Plot, Series, axis, diagonal, percent
from harness.report.summary import Entry, Summary
from harness.report.text import number, percentage, shortened, span
from harness.stats import outcomes
from harness.stats.validation import Agreement

_FOLLOWED_UP = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def facts(summary: Summary) -> Iterator[str]:
    """Yield the verdict's lines on costs and on the threshold."""
    positive = summary.goal.objective.positive_label
    if summary.goal.objective.costs:
        yield _costs(summary, positive)
    if positive is not None:
        yield _operating_point(summary, positive)
    if isinstance(objective := summary.goal.objective, OrderedClasses):
        (entry, standing), truth = summary.advised, summary.rows.truth
        steps = np.abs(objective.decide(entry.out_of_fold(summary.goal), standing.threshold) - truth.y)
        right, near = (np.average(steps <= most, weights=truth.weights) for most in (0, 1))
        yield (
            f"The classes are in the order {quoted(listing(objective.labels, 12, ' < '))}. In "
            f"cross-validation, {called(entry.name)} was exactly right for {right:.1%} of the rows, and at "
            f"most one class off for {near:.1%}."
        )


def _costs(summary: Summary, positive: str | None) -> str:
    goal, constant, (entry, standing) = summary.goal, summary.constant_costs, summary.advised
    cheapest = min(constant, key=constant.__getitem__)
    line = (
        f"Giving every row the same label costs {score(goal, constant[cheapest])} a row at best, with "
        f"{quoted(cheapest)}."
    )
    if positive is not None:
        yes = goal.objective.labels.index(positive)
        (right_yes, miss), (alarm, right_no) = (
            (row[yes], row[1 - yes]) for row in (goal.objective.costs[yes], goal.objective.costs[1 - yes])
        )
        rights = (
            f", a correct flag {right_yes:,.12g} and a correct pass {right_no:,.12g}"
            if right_yes or right_no
            else ""
        )
        nobody, everybody = (score(goal, constant[label]) for label in sorted(constant, key=positive.__eq__))
        line = (
            f"To flag a row is to predict {_outcome(summary, positive)}. By your costs, failing to flag one "
            f"costs {miss:,.12g}, a false alarm {alarm:,.12g}{rights}.\n  Flagging nobody costs {nobody} a "
            f"row, and flagging everybody {everybody}."
        )
    if summary.ranking and summary.ranking.beats_baseline:
        estimate = summary.ranking.estimate if entry is summary.entries[0] else standing.estimate
        against = "that" if positive is None else "the cheaper of those two rules"
        line += (
            f" {capitalised(called(entry.name))} saves {score(goal, constant[cheapest] - estimate)} a row "
            f"against {against}."
        )
    return line


def _outcome(summary: Summary, label: str) -> str:
    return f"{quoted(summary.manifest.target)} = {quoted(label)}"


def _operating_point(summary: Summary, positive: str) -> str:
    goal, truth, (entry, standing) = summary.goal, summary.rows.truth, summary.advised
    decided = goal.objective.decide(entry.out_of_fold(goal), standing.threshold)
    flagged = decided == goal.objective.labels.index(positive)
    predicts = f"{capitalised(called(entry.name))} predicts {_outcome(summary, positive)}"
    if flagged.all() or not flagged.any():
        return f"{predicts} for {'every' if flagged.all() else 'no'} row."
    cut = (
        "0.5 (the threshold)"
        if standing.threshold is None
        else f"{standing.threshold:.3g} (a tuned threshold)"
    )
    repeats, share = len(summary.rows.folds), truth.weights @ flagged / truth.weights.sum()
    return (
        f"{predicts} when the probability is at least {cut}.\n  In cross-validation, that selects (flags) "
        f"{flagged.sum() // repeats:,} of {count(len(flagged) // repeats, 'training row')} "
        f"({share:.1%}{weighting(goal)}). The flags are right for {entry.cv_precision:.1%} of those rows "
        f"(the precision), and catch {entry.cv_recall:.1%} of the rows that really are {quoted(positive)} "
        "(the recall)."
    )


def sections(summary: Summary) -> Iterator[Block]:
    """Yield what to know before using the recommended model."""
    goal, points, first = summary.goal, summary.operating_points, summary.entries[0].name
    if points is None and goal.objective.costs:
        yield Heading("Your costs")
        costs = [[f"{cost:,.12g}" for cost in row] for row in goal.objective.costs]
        yield matrix(
            goal.objective.labels,
            costs,
            "",
            "What each predicted class (across) costs for each true class (down).",
        )
    if points is None or first == "baseline":
        return
    header, lines = ["follow up", "threshold", "rows flagged", "caught (recall)", "precision"], []
    for share in _FOLLOWED_UP:
        for point in points[points["flagged"].between(1e-12, share + 1e-9)].head(1).to_dict("records"):
            rows = f"{point['rows'] // len(summary.rows.folds):,} ({point['flagged']:.1%})"
            rates = [f"{point[name]:.1%}" for name in ("recall", "precision")]
            cost = [score(goal, point["cost"])] if goal.objective.costs else []
            lines.append([f"{share:.0%}", f"{point['threshold']:.12g}", rows, *rates, *cost])
    yield Heading("If you can follow up only some rows")
    yield (
        f"Suppose that you act only on the rows to which {called(first)} gives the highest probability of "
        f"{_outcome(summary, str(goal.objective.positive_label))}. The table shows what that catches, on "
        f"held-out rows{weighting(goal)}.\nTo apply a threshold, pass it to `harness predict --threshold`. "
        f"{link('thresholds.csv', 'thresholds.csv')} lists more of them."
    )
    yield Table([*header, "cost per row"] if goal.objective.costs else header, lines, ())
    if not lines:
        yield "No threshold flags fewer than half of the rows, since so many share the highest probability."


def errors(summary: Summary) -> Gallery:
    """Return the pictures of the recommended model's out-of-fold predictions."""
    (entry, standing), truth = summary.ranked[0], summary.rows.truth
    predictions = entry.out_of_fold(summary.goal)
    labels = truth.objective.decide(predictions, standing.threshold)
    common: list[Plot | Table] = [_calibration(truth, predictions), confusion_table(truth, labels)]
    if (points := summary.operating_points) is None:
        return Gallery("errors", [_confidence(truth, predictions), *common, *rates_by_class(truth, labels)])
    cut = 0.5 if standing.threshold is None else standing.threshold
    return Gallery("errors", [*_thresholds(summary, entry, points, cut), *common])


def error_tables(truth: Truth, predictions: Array, threshold: float | None) -> Iterator[Table]:
    """Yield the same for any model's own page, without pictures."""
    yield confusion_table(truth, truth.objective.decide(predictions, threshold))
    lines = [
        [f"{low:.1f} to {low + 0.1:.1f}", f"{rows:,}", number(given), number(happened)]
        for low, rows, given, happened in outcomes.calibration(truth, predictions).itertuples(index=False)
    ]
    yield Table(
        ["probability", "rows", "mean given", "happened"],
        lines,
        title=f"Calibration{weighting(truth.goal)}",
        caption=f"Rows by the probability given to {quoted(_rated_class(truth))}. If it can be trusted, the "
        "last two columns agree.",
    )


def agreement(target: str, found: Agreement) -> str:
    return (
        f"The model predicted {quoted(target)} = {quoted(found.name)} in {percentage(found.predicted)} of "
        f"the rows (its mean probability), and that occurred in {percentage(found.observed)}."
    )


def calibration(target: str, truth: Truth, predictions: Array) -> list[Plot]:
    return [_calibration(truth, predictions)]


def _rated_class(truth: Truth) -> str:
    positive = truth.objective.positive_label
    return "the likeliest class" if positive is None else f"the class {shortened(positive, 60)}"


def _shares(label: str) -> Axis:
    return axis([0, 1], label, percent)


def _thresholds(summary: Summary, entry: Entry, points: pd.DataFrame, cut: float) -> Iterator[Plot]:
    goal, rated, x = summary.goal, _rated_class(summary.rows.truth), points["threshold"].to_numpy()
    threshold, x = axis([0, *x.clip(0, 1)], f"threshold for {rated}"), x.clip(0, 1)
    style: Literal["line", "points"] = "line" if len(points) > 5 else "points"  # Nothing lies between a few.
    at_cut = points.iloc[int(np.abs(points["threshold"] - cut).argmin())]

    def in_use(y: Axis) -> Series:
        return Series("threshold in use", [min(cut, 1)] * 2, [y.low, y.high], "guide")

    figures = f"precision is {number(entry.cv_precision)} and recall {number(entry.cv_recall)}"
    yield Plot(
        "Precision and recall",
        "Precision is the share of flagged rows that are of the class, and recall the share of the class "
        "that is flagged. At the threshold in use, "
        f"{figures if at_cut['rows'] else 'no row is flagged, so recall is 0'}.",
        threshold,
        y := _shares("share"),
        [
            Series("precision", x, points["precision"].where(points["rows"] > 0).to_numpy(), style),
            Series("recall", x, points["recall"].to_numpy(), style),
            in_use(y),
        ],
    )
    if goal.objective.costs:
        yield Plot(
            "Cost by threshold",
            f"At the threshold in use, a held-out row costs {score(goal, at_cut['cost'])} on average. The "
            f"lowest point, {score(goal, points['cost'].min())}, is partly luck, and the estimate allows "
            "for that.",
            threshold,
            y := axis(points["cost"], "cost of a row"),
            [Series("cost", x, points["cost"].to_numpy(), style), in_use(y)],
        )
    flagged, caught = (np.r_[0, points[name].to_numpy()[::-1]] for name in ("flagged", "recall"))
    yield Plot(
        "Gain",
        "Following up the 20% of rows with the highest probability catches "
        f"{np.interp(0.2, flagged, caught):.0%} of {quoted(rated)}.",
        _shares("rows followed up"),
        _shares(f"share of {rated} caught"),
        [Series("the model", flagged, caught), diagonal("at random", [0, 1])],
    )


def _confidence(truth: Truth, predictions: Array) -> Plot:
    x, kept, right = outcomes.by_confidence(truth, predictions).T
    return Plot(
        "Gain from a threshold",
        f"You can leave the less sure rows undecided. The model is right on {right[0]:.0%} of all rows, and "
        f"on {right[len(x) // 2]:.0%} of the {kept[len(x) // 2]:.0%} that it is surest of.",
        axis(x, "threshold on the predicted class's probability"),
        _shares("share"),
        [Series("right, of those decided", x, right, "line points"), Series("rows decided", x, kept)],
    )


def _calibration(truth: Truth, predictions: Array) -> Plot:
    _, rows, given, happened = outcomes.calibration(truth, predictions).to_numpy().T
    gap = np.average(abs(given - happened), weights=rows)
    return Plot(
        "Calibration",
        f"Probabilities that can be trusted follow the diagonal. These are {100 * gap:.1f} percentage "
        f"points from it on average. A dot stands for {span(f'{rows.min():,.0f}', f'{rows.max():,.0f}')} "
        f"{'rows' if rows.max() > 1 else 'row'}.",
        _shares(f"probability given to {_rated_class(truth)}"),
        _shares("how often it happened"),
        [Series("the model", given, happened, "line points"), diagonal("perfect", [0, 1])],
    )
