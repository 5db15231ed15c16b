"""What the report says of a numeric target."""

from collections.abc import Iterator

import numpy as np

from harness.base.arrays import Array
from harness.question.losses import Deviance
from harness.question.metrics import Truth
from harness.report.content import Block, Gallery, Heading, Table, quoted
from harness.report.phrases import NOT_MEASURED, called, weighting
from harness.report.plots import Plot, Series, axis, diagonal, percent
from harness.report.summary import Summary
from harness.report.text import number, shortened, span
from harness.stats import outcomes
from harness.stats.intervals import Coverage
from harness.stats.validation import Agreement

_POINTS = 1_500


def facts(summary: Summary) -> Iterator[str]:
    """Yield the verdict's lines on an exposure, and on the total of a count or an amount."""
    objective, truth, (entry, _) = summary.goal.objective, summary.rows.truth, summary.advised
    if objective.exposure:
        yield f"Each prediction is for the row's own {quoted(objective.exposure)}, and in proportion to it."
    if isinstance(objective, Deviance):
        totals = (
            truth.weights @ each / len(summary.rows.folds)
            for each in (entry.out_of_fold(summary.goal), truth.y)
        )
        expected, actual = (number(total, True) for total in totals)
        yield (
            f"In cross-validation, {called(entry.name)} expected a total of {expected}, and the actual "
            f"total was {actual}{weighting(summary.goal)}."
        )


def _by_tenth(summary: Summary) -> Array:
    """Return the rows, the expected and the actual total, for each tenth of the rows by predicted rate."""
    rows, expected = summary.rows, summary.entries[0].out_of_fold(summary.goal)
    exposures = 1 if rows.metadata.exposures is None else rows.metadata.exposures[rows.predicted]
    truth, tenths = (
        rows.truth,
        np.array_split(np.argsort(expected / exposures, kind="stable"), min(10, len(expected))),
    )
    lines = [
        (len(part), truth.weights[part] @ expected[part], truth.weights[part] @ truth.y[part])
        for part in tenths
    ]
    return np.asarray(np.array(lines) / len(rows.folds))


def _actual_against_expected(summary: Summary) -> Iterator[Block]:
    tenths = _by_tenth(summary)
    lines = [
        [name, f"{rows:,.0f}", number(expected, True), number(actual, True), number(actual / expected)]
        for name, (rows, expected, actual) in [*enumerate(tenths, 1), ("**all**", tenths.sum(axis=0))]
    ]
    yield Heading("Actual against expected")
    yield (
        "The held-out rows are sorted from the lowest predicted "
        f"{'rate' if summary.goal.objective.exposure else 'value'} to the highest, and cut into "
        f"tenths{weighting(summary.goal)}. In each, the actual total should be near the expected one."
    )
    yield Table(["tenth", "rows", "expected", "actual", "actual / expected"], lines)


def sections(summary: Summary) -> Iterator[Block]:
    """Yield what to know before using the recommended model."""
    if isinstance(summary.goal.objective, Deviance):
        yield from _actual_against_expected(summary)
    yield Heading("Prediction intervals")
    if not (coverage := summary.conclusion.coverage):
        too_few = "There are too few held-out rows or groups to check prediction intervals. Add more."
        yield NOT_MEASURED if coverage is None else too_few
        return
    yield (
        "`harness predict --interval 0.9` gives each row a range that should hold its true value 90% of "
        "the time. The table shows how often the ranges did so on held-out "
        f"rows{_unweighted(summary.rows.truth)}:\nover all rows, and over the quarter of the rows with the "
        "widest ranges."
    )
    lines = [
        [
            f"{each.level:.0%}",
            *(f"{share:.1%}" for share in (each.covered, each.widest_quarter)),
            number(each.widths[1], True),
            span(*(number(width, True) for width in each.widths[::2])),
        ]
        for each in coverage
    ]
    yield Table(
        ["promised", "held, all rows", "held, widest quarter", "median width", "usual widths"], lines, ()
    )


def errors(summary: Summary) -> Gallery:
    """Return the pictures of the recommended model's out-of-fold predictions."""
    predictions, coverage = summary.entries[0].out_of_fold(summary.goal), summary.conclusion.coverage
    plots = list(_residuals(summary.rows.truth, predictions, shortened(summary.manifest.target, 80)))
    if isinstance(summary.goal.objective, Deviance):  # Single counts scatter too widely to show a bias.
        _, expected, actual = _by_tenth(summary).T
        both = np.r_[expected, actual]
        series = [Series("a tenth of the rows", expected, actual, "line points"), diagonal("perfect", both)]
        caption = "Each dot is a tenth of the rows. A model without bias follows the diagonal."
        plots[0] = Plot(
            "Actual against expected",
            caption,
            axis(both, "expected total"),
            axis(both, "actual total"),
            series,
        )
    return Gallery("errors", [*plots, _coverage(coverage, summary.rows.truth)] if coverage else plots)


def error_tables(truth: Truth, predictions: Array, threshold: float | None) -> Iterator[Table]:
    """Yield the same for any model's own page, without pictures."""
    yield Table(
        ["predicted", "mean residual", "5th percentile", "95th percentile"],
        [[number(value, True) for value in line] for line in outcomes.residual_ranges(truth, predictions)],
        (),
        f"Residuals{_unweighted(truth)}",
        "True minus predicted, for each tenth of the rows by prediction. A mean far from 0 is a bias.",
    )


def agreement(target: str, found: Agreement) -> str:
    return (
        f"The model predicted a mean {quoted(target)} of {number(found.predicted, True)}, and the true mean "
        f"was {number(found.observed, True)}."
    )


def calibration(target: str, truth: Truth, predictions: Array) -> list[Plot]:
    return list(_residuals(truth, predictions, shortened(target, 80)))


def _unweighted(truth: Truth) -> str:
    return ", not weighted" if truth.goal.weighted else ""


def _residuals(truth: Truth, predictions: Array, target: str) -> Iterator[Plot]:
    rows = np.random.default_rng(0).permutation(len(predictions))[:_POINTS]
    x, actual = predictions[rows], truth.y[rows]
    centres, means, lows, highs = outcomes.residual_ranges(truth, predictions).T
    which = f"{len(rows):,} random rows" if len(rows) < len(predictions) else "the rows"
    both, misses = (
        np.r_[x, actual],
        np.quantile(abs(truth.y - predictions), [0.5, 0.9], weights=truth.weights, method="inverted_cdf"),
    )
    yield Plot(
        "Predicted against actual",
        f"The points are {which}. Half of all predictions are within {number(misses[0], True)} of the actual "
        f"value, and nine in ten within {number(misses[1], True)}{weighting(truth.goal)}.",
        axis(both, f"predicted {target}"),
        axis(both, f"actual {target}"),
        [Series("a row", x, actual, "cloud"), diagonal("perfect", both)],
    )
    yield Plot(
        "Residuals",
        f"A residual is the actual value minus the predicted one{_unweighted(truth)}. A mean far from 0 is "
        "a bias, and a wide band shows where the model is less sure.",
        axis(x, f"predicted {target}"),
        axis(actual - x, "actual minus predicted"),
        [
            Series("a row", x, actual - x, "cloud"),
            Series("mean", centres, means, "line points"),
            Series("nine in ten", centres, lows, "guide"),
            Series("", centres, highs, "guide"),
        ],
    )


def _coverage(coverage: list[Coverage], truth: Truth) -> Plot:
    levels, covered, widest = np.array([(c.level, c.covered, c.widest_quarter) for c in coverage]).T
    cited, shares = min(coverage, key=lambda each: abs(each.level - 0.9)), np.r_[levels, covered, widest, 1]
    return Plot(
        "Interval coverage",
        f"Ranges meant to hold {cited.level:.0%} of the actual values held {cited.covered:.1%}, with a "
        f"median width of {number(cited.widths[1], True)}{_unweighted(truth)}.",
        axis(shares, "the interval's level", percent),
        axis(shares, "actual values inside it", percent),
        [
            Series("all rows", levels, covered, "line points"),
            Series("the widest quarter", levels, widest, "points"),
            diagonal("as promised", shares),
        ],
    )
