"""What the report says of a numeric target."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from pydantic import BaseModel

from harness.base.arrays import Array
from harness.kinds.numbers import Mean
from harness.kinds.numbers.intervals import Coverage
from harness.question.kind import Corrections
from harness.question.truth import Goal, Truth
from harness.report.phrases import NOT_MEASURED, called, weighting
from harness.report.render.content import Block, Heading, Table, quoted
from harness.report.render.plots import Plot, Series, axis, diagonal, percent
from harness.report.render.text import number, shortened, span
from harness.report.summary import Summary
from harness.report.wording import Measure, Wording, unbiased

_POINTS = 1_500
_HEAVY_TAIL_SHARE = 0.3  # Of the squared error, in the worst 1% of rows. Normal errors have 8% there.
_NOTABLE_BIAS, _LARGE_BIAS = 0.05, 0.1  # Shares of the total. The first must also be beyond chance.


class _Findings(BaseModel):
    """What `Mean.diagnosis` gave."""

    coverage: list[Coverage] | None = None


class NumberWording(Wording):
    objective: Mean
    measures: ClassVar = {
        "mean_predicted": Measure("mean predicted", "the mean of the predictions"),
        "mean_observed": Measure("mean observed", "the mean of the true values"),
        "bias": Measure("bias", "the mean of predicted less true", is_difference=True),
        "error": Measure("error", "the mean size of an error, or for quantiles the pinball loss"),
    }

    def __init__(self, goal: Goal) -> None:
        super().__init__(goal)
        self.scale = " on the log scale" if self.objective.log_scale else ""

    def facts(self, summary: Summary) -> Iterator[str]:
        yield from super().facts(summary)
        for exposure in self.objective.given_columns:
            yield f"Each prediction is for the row's own {quoted(exposure)}, and in proportion to it."

    def warnings(self, summary: Summary) -> Iterator[str]:

        total = _total_bias(summary)
        if total is None:
            yield from super().warnings(summary)
        elif abs(total[0]) >= min(_LARGE_BIAS, max(_NOTABLE_BIAS, 2 * total[1])):
            advice = "Allow for this bias wherever you add predictions up."
            if not self.objective.is_mean:
                advice = (
                    f"{self.goal.metric.title} aims at the typical row, and not at the total, which causes "
                    "this bias. If you will add predictions up, run again with --metric rmse."
                )
            yield f"{_total_line(summary, total[0])} {advice}"
        if self.goal.metric.squares_errors:
            yield from _of_heavy_tails(summary.rows.truth, summary.entries[0].out_of_fold(self.goal))

    def overall(self, summary: Summary) -> list[str]:
        total = _total_bias(summary)
        return [_total_line(summary, total[0])] if total else unbiased(summary)

    def sections(self, summary: Summary) -> Iterator[Block]:
        coverage = _Findings(**summary.conclusion.findings).coverage
        yield Heading("Prediction intervals")
        if not coverage:
            too_few = "There are too few held-out rows or groups to check prediction intervals. Add more."
            yield NOT_MEASURED if coverage is None else too_few
            return
        yield (
            "`harness predict --interval 0.9` gives each row a range that should hold its true value 90% of "
            "the time. The table shows how often the ranges did so on held-out "
            f"rows{_unweighted(summary.rows.truth)}:\nover all rows, and over the quarter of the rows with "
            "the widest ranges."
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

    def errors(self, summary: Summary) -> list[Plot]:
        coverage = _Findings(**summary.conclusion.findings).coverage
        plots = super().errors(summary)
        return [*plots, _coverage(coverage, summary.rows.truth)] if coverage else plots

    def calibration(self, target: str, truth: Truth, predictions: Array) -> list[Plot]:
        return list(_residuals(truth, predictions, shortened(target, 80)))

    def error_tables(self, truth: Truth, predictions: Array, threshold: float | None) -> Iterator[Table]:
        yield Table(
            ["predicted", "mean residual", "5th percentile", "95th percentile"],
            [[number(value, True) for value in line] for line in _residual_ranges(truth, predictions)],
            (),
            f"Residuals{_unweighted(truth)}",
            "True minus predicted, for each tenth of the rows by prediction. A mean far from 0 is a bias.",
        )

    def corrections(self, corrections: Corrections) -> Iterator[str]:
        for deviation in corrections.values():
            yield (
                f"On any row, a member counts as at most {deviation:.3g} from the members' "
                f"median{self.scale}."
            )


def _of_heavy_tails(truth: Truth, predictions: Array) -> Iterator[str]:
    squares = np.sort(truth.weights * (predictions - truth.y) ** 2)
    worst = max(2, len(squares) // 100)
    share = squares[-worst:].sum() / (squares.sum() or 1)
    if share > _HEAVY_TAIL_SHARE and len(squares) >= 50:
        yield (
            f"A few very large errors decide the score (they are heavy-tailed): the worst {worst:,} rows "
            f"make {share:.0%} of the squared error, so the score on new rows is uncertain. Check the "
            "extreme values of the target, or use --metric mae, which is steadier."
        )


def _total_line(summary: Summary, share: float) -> str:
    gap = f"{abs(share):.{0 if abs(share) >= 0.1 else 1}%} {'more' if share > 0 else 'less'}"
    total = f"{gap} than the true values" if abs(share) >= 0.001 else "the true total, within 0.1%"
    return f"The predictions of {called(summary.entries[0].name)} add up to {total}."


def _unweighted(truth: Truth) -> str:
    return ", not weighted" if truth.goal.weighted else ""


def _residuals(truth: Truth, predictions: Array, target: str) -> Iterator[Plot]:
    rows = np.random.default_rng(0).permutation(len(predictions))[:_POINTS]
    x, actual = predictions[rows], truth.y[rows]
    centres, means, lows, highs = _residual_ranges(truth, predictions).T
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


def _total_bias(summary: Summary) -> tuple[float, float] | None:
    """For amounts, return by what share the recommended model's total is too high, and its standard error."""
    truth = summary.rows.truth
    if truth.y.min() < 0 or not truth.y.any():
        return None
    excess, actual = truth.sums(summary.entries[0].out_of_fold(summary.goal) - truth.y, truth.y).T
    share = excess.sum() / actual.sum()
    return float(share), float(np.sqrt(((excess - share * actual) ** 2).sum()) / actual.sum())


def _residual_ranges(truth: Truth, predictions: Array) -> Array:
    """Return, for each tenth of the rows: the mean prediction, and the residuals' mean, 5% and 95% points."""
    residuals = truth.y - predictions
    lines = [
        (predictions[rows].mean(), residuals[rows].mean(), *np.percentile(residuals[rows], [5, 95]))
        for rows in np.array_split(np.argsort(predictions), min(10, len(predictions)))
    ]
    return np.array(lines)
