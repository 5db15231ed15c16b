"""What the report says of a target of classes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import count
from harness.question.metrics import NOBODY, Truth
from harness.report.content import Block, Gallery, Heading, Table, link, quoted
from harness.report.phrases import interval, score, weighting
from harness.report.plots import Axis, Bar, Bars, Plot, Series, axis, diagonal, percent
from harness.report.summary import Entry, Summary
from harness.report.text import number, shortened
from harness.stats import outcomes

_FOLLOWED_UP = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def facts(summary: Summary) -> Iterator[str]:
    """Yield the verdict's lines on costs and on the threshold."""
    goal, positive, costs = summary.goal, summary.goal.objective.positive_label, summary.constant_costs
    if costs:
        cheapest = min(costs, key=costs.__getitem__)
        line = f"The cheapest single label, {quoted(cheapest)}, costs {score(goal, costs[cheapest])} a row."
        if positive is not None:
            nobody, everybody = (score(goal, costs[label]) for label in sorted(costs, key=positive.__eq__))
            line = f"Flagging nobody costs {nobody} a row, and flagging everybody {everybody}."
        if summary.ranking and summary.ranking.beats_baseline:
            saving = score(goal, costs[cheapest] - summary.ranking.estimate)
            line += (
                f" The model saves {saving} a row against {'that' if positive is None else 'the cheaper'}."
            )
        yield line
    if positive is not None:
        yield _operating_point(summary, positive)


def _operating_point(summary: Summary, positive: str) -> str:
    goal, truth, (first, standing) = summary.goal, summary.rows.truth, summary.ranked[0]
    decided = goal.objective.decide(first.out_of_fold(goal), standing.threshold)
    flagged = decided == goal.objective.labels.index(positive)
    if flagged.all() or not flagged.any():
        return f"It predicts {quoted(positive)} for {'every' if flagged.all() else 'no'} row."
    cut = "0.5" if standing.threshold is None else f"{standing.threshold:.3g}, a tuned threshold"
    return (
        f"It predicts {quoted(positive)} from a probability of {cut}.\n  Out of fold{weighting(goal)}, that "
        f"flags {truth.weights @ flagged / truth.weights.sum():.1%} of the rows, with precision "
        f"{first.cv_precision:.3f} and recall {first.cv_recall:.3f}."
    )


def sections(summary: Summary) -> Iterator[Block]:
    """Yield what to know before using the recommended model."""
    goal, points, first = summary.goal, summary.operating_points, summary.entries[0].name
    if points is None or first == "baseline":
        return
    header = ["follow up", "threshold", "flagged", "caught (recall)", "precision"]
    lines = []
    for share in _FOLLOWED_UP:
        for point in points[points["flagged"] <= share + 1e-9].head(1).to_dict("records"):
            rates = [f"{point[name]:.1%}" for name in ("flagged", "recall", "precision")]
            cost = [score(goal, point["cost"])] if goal.objective.costs else []
            lines.append([f"{share:.0%}", f"{point['threshold']:.12g}", *rates, *cost])
    yield Heading("If you can follow up only some rows")
    yield (
        f"Taking the rows that {quoted(first)} rates highest catches this share of the class "
        f"{quoted(goal.objective.positive_label)}, out of fold{weighting(goal)}.\n"
        f"`predict --threshold` applies a cut, and {link('thresholds.csv', 'thresholds.csv')} has more."
    )
    yield Table([*header, "cost per row"] if goal.objective.costs else header, lines, ())
    if not lines:
        yield "It gives over half of the rows its highest probability."


def errors(summary: Summary) -> Gallery:
    """Return the pictures of the recommended model's out-of-fold predictions."""
    (entry, standing), truth = summary.ranked[0], summary.rows.truth
    predictions = entry.out_of_fold(summary.goal)
    labels = truth.objective.decide(predictions, standing.threshold)
    common: list[Plot | Table] = [_calibration(truth, predictions), _confusion(truth, labels)]
    if (points := summary.operating_points) is None:
        return Gallery("errors", [_confidence(truth, predictions), *common, *_rates_by_class(truth, labels)])
    cut = 0.5 if standing.threshold is None else standing.threshold
    return Gallery("errors", [*_thresholds(summary, entry, points, cut), *common])


def error_tables(truth: Truth, predictions: Array, threshold: float | None) -> Iterator[Table]:
    """Yield the same for any model's own page, without pictures."""
    yield _confusion(truth, truth.objective.decide(predictions, threshold))
    lines = [
        [f"{low:.1f} to {low + 0.1:.1f}", rows, number(given), number(happened)]
        for low, rows, given, happened in outcomes.calibration(truth, predictions).itertuples(index=False)
    ]
    yield Table(
        ["probability", "rows", "mean given", "happened"],
        lines,
        title=f"Calibration{weighting(truth.goal)}",
        caption=f"Rows by the probability given to {quoted(_rated_class(truth))}. If it can be trusted, the "
        "last two columns agree.",
    )


def _rated_class(truth: Truth) -> str:
    positive = truth.objective.positive_label
    return "the likeliest class" if positive is None else f"the class {shortened(positive, 20)}"


def _shares(label: str) -> Axis:
    return axis([0, 1], label, percent)


def _thresholds(summary: Summary, entry: Entry, points: pd.DataFrame, cut: float) -> Iterator[Plot]:
    goal, rated, x = summary.goal, _rated_class(summary.rows.truth), points["threshold"].to_numpy()
    threshold = axis([0, *x, min(cut, 1)], f"threshold for {rated}")

    def in_use(y: Axis) -> list[Series]:
        return [Series("in use", [cut, cut], [y.low, y.high], "guide")] if cut < NOBODY else []

    yield Plot(
        "Precision and recall",
        "Precision is the share of flagged rows that are of the class, and recall the share of the class "
        f"that is flagged. At the threshold in use they are {number(entry.cv_precision)} and "
        f"{number(entry.cv_recall)}.",
        threshold,
        y := _shares("share"),
        [*(Series(name, x, points[name].to_numpy()) for name in ("precision", "recall")), *in_use(y)],
    )
    if goal.objective.costs:
        yield Plot(
            "Cost by threshold",
            f"The mean cost of a row runs from {interval(goal, points['cost'].min(), points['cost'].max())}, "
            "by the threshold. The lowest point is partly luck; the expected score allows for that.",
            threshold,
            y := axis(points["cost"], "cost of a row"),
            [Series("cost", x, points["cost"].to_numpy()), *in_use(y)],
        )
    flagged, caught = (np.r_[0, points[name].to_numpy()[::-1]] for name in ("flagged", "recall"))
    yield Plot(
        "Gain",
        "Following up the fifth of the rows that it rates highest catches "
        f"{np.interp(0.2, flagged, caught):.0%} of {quoted(rated)}.",
        _shares("rows followed up"),
        _shares(f"share of {rated} caught"),
        [Series("the model", flagged, caught), diagonal("at random", [0, 1])],
    )


def _confidence(truth: Truth, predictions: Array) -> Plot:
    x, kept, right = outcomes.by_confidence(truth, predictions).T
    return Plot(
        "Gain from a threshold",
        f"A threshold leaves the less sure rows undecided. It is right on {right[0]:.0%} of all rows, and on "
        f"{right[len(x) // 2]:.0%} of the {kept[len(x) // 2]:.0%} that it is surest of.",
        axis(x, "threshold on the predicted class's probability"),
        _shares("share"),
        [Series("right, of those decided", x, right, "line points"), Series("rows decided", x, kept)],
    )


def _calibration(truth: Truth, predictions: Array) -> Plot:
    _, rows, given, happened = outcomes.calibration(truth, predictions).to_numpy().T
    gap = np.average(abs(given - happened), weights=rows)
    return Plot(
        "Calibration",
        f"Probabilities that can be trusted follow the diagonal. These are {100 * gap:.1f} points from it on "
        f"average. A point stands for {rows.min():,.0f} to {count(int(rows.max()), 'row')}.",
        _shares(f"probability given to {_rated_class(truth)}"),
        _shares("how often it happened"),
        [Series("the model", given, happened, "line points"), diagonal("perfect", [0, 1])],
    )


def _confusion(truth: Truth, labels: Array) -> Table:
    shown, counts = outcomes.largest_classes(truth), outcomes.confusion(truth, labels)
    names, block = [quoted(truth.objective.labels[n]) for n in shown], np.ix_(shown, shown)
    caption = "A row is a true class, a column a predicted one."
    if len(shown) < len(counts):
        caption += f" The {len(shown)} largest classes."
    if truth.goal.weighted:
        caption += " These are counts of rows, not weighted."
    lines = [[name, *(f"{rows:,}" for rows in line)] for name, line in zip(names, counts[block], strict=True)]
    shares = (counts / counts.sum(axis=1, keepdims=True).clip(1))[block]
    return Table(["true", *names], lines, title="Confusion matrix", caption=caption, shades=shares)


def _rates_by_class(truth: Truth, labels: Array) -> Iterator[Table]:
    shown, weights = outcomes.largest_classes(truth), outcomes.confusion(truth, labels, truth.weights)
    for name, totals, caption in (
        ("precision", weights.sum(0), "Of the rows predicted as a class, the share that are of it."),
        ("recall", weights.sum(1), "Of a class's rows, the share that are predicted as it."),
    ):
        rates = weights.diagonal() / totals.clip(1e-300)
        lines = [[quoted(truth.objective.labels[n]), number(rates[n])] for n in shown]
        bars = Bars(axis([0, 1], "", percent, 2), [Bar(rates[n], 0, rates[n]) for n in shown])
        yield Table(["class", name], lines, title=f"{name.capitalize()} by class", caption=caption, bars=bars)
