"""What the report says of counts and amounts: whether the predictions add up."""

import re
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.model_table import RANGE
from harness.kinds.amounts.tariff import Factor
from harness.kinds.numbers.report import NumberWording
from harness.report.phrases import called, weighting
from harness.report.render.content import Block, Gallery, Heading, Table, link, quoted
from harness.report.render.plots import Bar, Plot, Series, axis, diagonal
from harness.report.render.text import number, span
from harness.report.summary import Entry, Summary
from harness.stats.slices import Slice


class AmountWording(NumberWording):
    def facts(self, summary: Summary) -> Iterator[str]:
        yield from super().facts(summary)
        truth, (entry, _) = summary.rows.truth, summary.advised
        totals = truth.weights @ np.c_[entry.out_of_fold(self.goal), truth.y] / len(summary.rows.folds)
        yield (
            f"In cross-validation, {called(entry.name)} expected a total of {number(totals[0], True)}, and "
            f"the actual total was {number(totals[1], True)}{weighting(self.goal)}."
        )

    def slice_title(self) -> str:
        return "actual / expected"

    def slice_figure(self, found: Slice) -> Bar:
        """The deviance changes with the mean, and so says nothing of a slice. The range is that of chance."""
        expected = found.predicted or np.nan
        margin = found.bias_margin / expected
        return Bar(1 + found.bias / expected, max(0.0, 1 - margin), 1 + margin, found.flagged)

    def slice_faults(self, found: Slice) -> Iterator[str]:
        ratio = self.slice_figure(found)
        if not np.isfinite(ratio.value):
            yield from super().slice_faults(found)
        elif found.is_biased:
            yield (
                f"the actual total is {ratio.value:.2f} times the expected one, where chance would give "
                f"{ratio.low:.2f} to {ratio.high:.2f}"
            )

    def sections(self, summary: Summary) -> Iterator[Block]:
        yield from _tariff(summary)
        tenths = _by_tenth(summary)
        lines = [
            [name, f"{rows:,.0f}", number(expected, True), number(actual, True), number(actual / expected)]
            for name, (rows, expected, actual) in [*enumerate(tenths, 1), ("**all**", tenths.sum(axis=0))]
        ]
        yield Heading("Actual against expected")
        yield (
            "The held-out rows are sorted from the lowest predicted "
            f"{'rate' if self.objective.exposure else 'value'} to the highest, and cut into "
            f"tenths{weighting(self.goal)}. In each, the actual total should be near the expected one."
        )
        yield Table(["tenth", "rows", "expected", "actual", "actual / expected"], lines)
        yield from super().sections(summary)

    def tables(self, summary: Summary) -> dict[str, pd.DataFrame]:
        factors = _with_tariff(summary)[1]
        return {"tariff": pd.DataFrame(factors)} if factors else {}

    def errors(self, summary: Summary) -> list[Plot]:
        """Single counts scatter too widely to show a bias, so the first picture is of totals."""
        _, expected, actual = _by_tenth(summary).T
        both = np.r_[expected, actual]
        totals = Plot(
            "Actual against expected",
            "Each dot is a tenth of the rows. A model without bias follows the diagonal.",
            axis(both, "expected total"),
            axis(both, "actual total"),
            [Series("a tenth of the rows", expected, actual, "line points"), diagonal("perfect", both)],
        )
        return [totals, *super().errors(summary)[1:]]


def _with_tariff(summary: Summary) -> tuple[Entry | None, list[Factor]]:
    """Return the best model that is a tariff."""
    for entry, _ in summary.ranked:
        if entry.final_fit and entry.final_fit.figures:
            return entry, [Factor(*line) for line in entry.final_fit.figures]
    return None, []


def _tariff(summary: Summary) -> Iterator[Block]:
    entry, factors = _with_tariff(summary)
    if entry is None:
        return
    (base, highest, *factors), target = factors, quoted(summary.manifest.target)
    exposure = next(map(quoted, summary.goal.objective.given_columns), "")
    yield Heading(f"The tariff: {quoted(entry.name)}")
    yield (
        f"**The base rate is {base.factor:.5g}** {target} for each "
        f"{f'1 of {exposure}' if exposure else 'row'}. Multiply it by a row's factor from each "
        f"table{f', and by its {exposure}' if exposure else ''}. That gives the prediction of "
        f"{quoted(entry.name)}, unless the rate passes {highest.factor:.5g}, where it is capped. "
        f"{link('tariff.csv', 'tariff.csv')} has every digit.\nIn each column, the band with the most "
        f"{exposure or 'rows'} has the factor 1, and the others are relative to it. The factors are "
        "smoothed: a band with little data is pulled towards the others. Smoothing does not narrow the "
        f"intervals. The last two columns are each band's totals{weighting(summary.goal)}."
    )
    by_column = groupby(factors, lambda each: each.column)
    header = ["band", "factor", "95% interval", exposure or "rows", target]
    yield Gallery(
        "tariff", [Table(header, list(map(_factor_line, own)), (0,), quoted(name)) for name, own in by_column]
    )


def _factor_line(line: Factor) -> list[str]:
    ends = "" if line.low is None or line.high is None else span(f"{line.low:.2f}", f"{line.high:.2f}")
    band = RANGE.sub(_range_in_words, line.band)
    totals = [
        f"{each:,.0f}" if each >= 100 or each.is_integer() else f"{each:.1f}"
        for each in map(float, line[-2:])
    ]
    return [quoted(band), f"{line.factor:.3f}", ends, *totals]


def _range_in_words(ends: re.Match[str]) -> str:
    low, high = ends.groups()
    return (
        f"under {high}" if low == "-inf" else f"{low} or more" if high == "inf" else f"{low} to under {high}"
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
