"""Chooses what the pictures of report.html show, and words their captions."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import count
from harness.question.metrics import NOBODY, Truth
from harness.report.phrases import confusion_caption, interval, score, title
from harness.report.plots import Axis, Plot, Range, Ranges, Series, axis, percent, ranges
from harness.report.summary import Summary
from harness.report.text import number, plain, shortened
from harness.stats import outcomes
from harness.stats.importance import Effect, Importance
from harness.stats.intervals import Coverage
from harness.stats.slices import Slices

_POINTS, _COLUMNS, _SLICED_COLUMNS, _LEVELS = 1_500, 15, 4, 8


def _shares(label: str) -> Axis:
    return axis([0, 1], label, percent)


def _diagonal(name: str, values: Array | list[float]) -> Series:
    ends = [min(values), max(values)]
    return Series(name, ends, ends, "guide")


def leaderboard(summary: Summary) -> Ranges:
    goal, shown = summary.goal, 5 if summary.labelled_rows else 4
    lines = [
        Range(
            entry.name,
            s.estimate,
            s.low,
            s.high,
            [
                score(goal, s.estimate),
                interval(goal, s.low, s.high),
                *(score(goal, value) for value in (s.cv, entry.train, entry.test)),
            ][:shown],
            s.tied,
            "recommended" if entry is summary.entries[0] and summary.has_model else "tied" * s.tied,
        )
        for entry, s in summary.ranked
    ]
    header = ["model", "estimate", "95% interval", "cv", "train", "test"][: shown + 1]
    # One very poor model would compress the rest.
    most = 1.5 * summary.baseline if summary.baseline and summary.baseline > 0 > goal.metric.sign else np.inf
    return ranges(header, lines, lines[0].value, most)


def errors(summary: Summary) -> Iterator[Plot | Ranges]:
    """Yields the pictures of the recommended model's out-of-fold predictions."""
    (entry, standing), truth = summary.ranked[0], summary.rows.truth
    predictions = entry.out_of_fold(summary.goal)
    if not bool(summary.goal.objective.labels):
        yield from _residuals(truth, predictions, shortened(summary.manifest.target, 30))
        yield from [_coverage(summary.conclusion.coverage)] if summary.conclusion.coverage else []
        return
    if (points := summary.operating_points) is not None:
        yield from _thresholds(summary, points, 0.5 if standing.threshold is None else standing.threshold)
    else:
        yield _confidence(truth, predictions)
    yield _calibration(truth, predictions)


def _thresholds(summary: Summary, points: pd.DataFrame, cut: float) -> Iterator[Plot]:
    goal, first = summary.goal, summary.entries[0]
    positive, x = (
        shortened(goal.objective.positive_label, 30),
        points["threshold"].to_numpy(),
    )
    threshold = axis([0, *x, min(cut, 1)], f"threshold on the probability of the class {positive}")

    def in_use(y: Axis) -> list[Series]:
        return [Series("in use", [cut, cut], [y.low, y.high], "guide")] * (cut < NOBODY)

    yield Plot(
        "Precision and recall",
        f"Precision is the share of flagged rows that are of the class, and recall the share of the class "
        f"that is flagged. At the threshold in use they are {number(first.cv_precision)} and "
        f"{number(first.cv_recall)}.",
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
        f"Following up the fifth of the rows that it rates highest catches "
        f"{np.interp(0.2, flagged, caught):.0%} of the class {positive}.",
        _shares("rows followed up"),
        _shares(f"share of the class {positive} caught"),
        [Series("the model", flagged, caught), _diagonal("at random", [0, 1])],
    )


def _confidence(truth: Truth, predictions: Array) -> Plot:
    found = outcomes.by_confidence(truth, predictions, truth.objective.decide(predictions))
    x, kept, right = found.to_numpy().T
    return Plot(
        "Gain from a threshold",
        f"A threshold leaves the less sure rows undecided. It is right on {right[0]:.0%} of all rows, and on "
        f"{right[len(x) // 2]:.0%} of the {kept[len(x) // 2]:.0%} that it is surest of.",
        axis(x, "threshold on the predicted class's probability"),
        _shares("share"),
        [Series("right, of those decided", x, right, "line points"), Series("rows decided", x, kept)],
    )


def _calibration(truth: Truth, predictions: Array) -> Plot:
    goal, found = truth.goal, outcomes.calibration(truth, predictions)
    gap = np.average(abs(found["given"] - found["happened"]), weights=found["rows"])
    of = (
        f"the class {shortened(goal.objective.positive_label, 30)}"
        if goal.objective.task == "binary"
        else "the likeliest class"
    )
    return Plot(
        "Calibration",
        f"Probabilities that can be trusted follow the diagonal. These are {100 * gap:.1f} points from it on "
        f"average. A point stands for {found['rows'].min():,} to {count(found['rows'].max(), 'row')}.",
        _shares(f"probability given to {of}"),
        _shares("how often it happened"),
        [
            Series("the model", found["given"].to_numpy(), found["happened"].to_numpy(), "line points"),
            _diagonal("perfect", [0, 1]),
        ],
    )


def _residuals(truth: Truth, predictions: Array, target: str) -> Iterator[Plot]:
    rows = np.random.default_rng(0).permutation(len(predictions))[:_POINTS]
    x, actual = predictions[rows], truth.y[rows]
    centres, means, lows, highs = outcomes.residual_ranges(truth, predictions).to_numpy().T
    which = f"{len(rows):,} random rows" if len(rows) < len(predictions) else "the rows"
    both, misses = np.r_[x, actual], np.percentile(abs(truth.y - predictions), [50, 90])
    yield Plot(
        "Predicted against actual",
        f"The points are {which}. Half of all predictions are within {number(misses[0], True)} of the actual "
        f"value, and nine in ten within {number(misses[1], True)}.",
        axis(both, f"predicted {target}"),
        axis(both, f"actual {target}"),
        [Series("a row", x, actual, "cloud"), _diagonal("perfect", both)],
    )
    yield Plot(
        "Residuals",
        "Actual minus predicted. A mean far from 0 is a bias, and a wide band shows where it is less sure.",
        axis(x, f"predicted {target}"),
        axis(actual - x, "actual minus predicted"),
        [
            Series("a row", x, actual - x, "cloud"),
            Series("mean", centres, means, "line points"),
            Series("nine in ten", centres, lows, "guide"),
            Series("", centres, highs, "guide"),
        ],
    )


def _coverage(coverage: list[Coverage]) -> Plot:
    levels, covered, widest = np.array(
        [(each.level, each.covered, each.widest_quarter) for each in coverage]
    ).T
    quoted, span = min(coverage, key=lambda each: abs(each.level - 0.9)), np.r_[levels, covered, widest, 1]
    return Plot(
        "Interval coverage",
        f"Ranges meant to hold {quoted.level:.0%} of the actual values held {quoted.covered:.1%}, with a "
        f"median width of {number(quoted.widths[1], True)}. `predict --interval` gives each new row one.",
        axis(span, "the interval's level", percent),
        axis(span, "actual values inside it", percent),
        [
            Series("all rows", levels, covered, "line points"),
            Series("the widest quarter", levels, widest, "points"),
            _diagonal("as promised", span),
        ],
    )


@dataclass(frozen=True)
class Confusion:
    caption: str
    labels: list[str]
    counts: Array  # (classes, classes)
    shares: Array  # The same, of each true class's rows.
    precision: Ranges
    recall: Ranges


def confusion(summary: Summary) -> Confusion:
    (entry, standing), truth, goal = summary.ranked[0], summary.rows.truth, summary.goal
    labels, shown = (
        goal.objective.decide(entry.out_of_fold(goal), standing.threshold),
        outcomes.largest_classes(truth),
    )
    counts, weights = outcomes.confusion(truth, labels), outcomes.confusion(truth, labels, truth.weights)
    names, block = [goal.objective.labels[n] for n in shown], np.ix_(shown, shown)

    def rates(name: str, totals: Array) -> Ranges:
        values = (weights.diagonal() / totals.clip(1e-300))[shown].tolist()
        lines = [Range(n, value, 0, value, [number(value)]) for n, value in zip(names, values, strict=True)]
        return Ranges(
            ["class", name], axis([0, 1], "", percent, 2), lines, title=f"{name.capitalize()} by class"
        )

    return Confusion(
        confusion_caption(goal, len(shown)),
        names,
        counts[block],
        (counts / counts.sum(axis=1, keepdims=True).clip(1))[block],
        rates("precision", weights.sum(axis=0)),
        rates("recall", weights.sum(axis=1)),
    )


def importance(summary: Summary, found: Importance) -> Ranges:
    lines = []
    for name, loss in islice(found.losses.items(), _COLUMNS):
        low, high = (loss + side * found.margins.get(name, 0) for side in (-1, 1))
        span = interval(summary.goal, low, high) if name in found.margins else ""
        lines.append(Range(name, loss, low, high, [score(summary.goal, loss), span], low > 0))
    return ranges(["column", "loss", "95% interval"], lines, 0)


def effects(summary: Summary, found: list[Effect]) -> Iterator[Plot | Ranges]:
    goal = summary.goal
    means = [mean for effect in found for line in effect.means.values() for mean in line]
    for effect in found:
        if len(effect.centres) > 2:
            label = "mean probability" if bool(goal.objective.labels) else "mean prediction"
            yield _curves(
                effect,
                summary.manifest.roles[effect.column].name,
                axis(means, label),
                bool(goal.objective.labels),
            )
            continue
        lines = []
        for n, level in enumerate(effect.levels):
            # With many classes, the one that this level raises most.
            name, line = max(effect.means.items(), key=lambda each: each[1][n] - np.mean(each[1]))
            cells, note = [number(line[n], not bool(goal.objective.labels))], name * (len(effect.means) > 1)
            lines.append(Range(level, line[n], line[n], line[n], cells, note=note))
        yield Ranges(["level", "mean"], axis(means, "", steps=3), lines, title=effect.column)


def _curves(effect: Effect, role: str, y: Axis, is_share: bool) -> Plot:
    x, name = effect.centres, shortened(effect.column, 30)
    if role == "date":
        ends = [(day, str(np.datetime64(round(day), "D"))) for day in (x[0], x[-1])]
        across = Axis(x[0] - np.ptp(x) / 8, x[-1] + np.ptp(x) / 8, name, ends)
    else:
        across = axis(x, f"length of {name}" if role == "text" else name)
    first, last = (number(next(iter(effect.means.values()))[n], not is_share) for n in (0, len(x) - 1))
    caption = (
        f"From {first} at its lowest to {last} at its highest."
        if len(effect.means) == 1
        else "A line for each class."
    )
    series = [
        Series(shortened(label, 30), x, means[: len(x)], "line points")
        for label, means in effect.means.items()
    ]
    return Plot(plain(effect.column), caption, across, y, series)


def slices(summary: Summary, found: Slices) -> Iterator[Ranges]:
    """Yields the levels of the flagged columns; without any, of the leading ones."""
    goal, columns = summary.goal, dict.fromkeys(each.column for each in found.flagged or found.found[:1])
    for column in islice(columns, _SLICED_COLUMNS):
        levels = [each for each in found.found if each.column == column and np.isfinite(each.score)]
        kept = sorted(levels, key=lambda each: (not each.flagged, -each.rows))[:_LEVELS]
        lines = [
            Range(
                s.value,
                *(s.score, s.low, s.high),
                [score(goal, s.score), f"{s.rows:,}"],
                s.flagged,
                " and ".join(["worse"] * s.is_worse + ["biased"] * s.is_biased),
            )
            for s in levels
            if s in kept
        ]
        yield from [replace(ranges(["level", title(goal), "rows"], lines), title=column)] * bool(lines)
