"""What the report says of predicted quantiles."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from harness.base.arrays import Array
from harness.question.losses import Quantiles
from harness.question.metrics import Truth
from harness.report.content import Block, Gallery, Heading, Table
from harness.report.phrases import called, weighting
from harness.report.plots import Plot, Series, axis, diagonal, percent
from harness.report.summary import Summary
from harness.report.text import number, percentage
from harness.stats.validation import Agreement

_PARTS, _DRAWN = 5, 6


def _shares(truth: Truth, predictions: Array) -> Array:
    """Return the share of rows below each quantile, and that at or below it: (quantiles, 2)."""
    actual = truth.y[:, None]
    return np.column_stack(
        [np.average(each, 0, truth.weights) for each in (actual < predictions, actual <= predictions)]
    )


def facts(summary: Summary) -> Iterator[str]:
    (entry, _), truth = summary.advised, summary.rows.truth
    levels, shares = (
        cast(Quantiles, truth.objective).quantiles,
        _shares(truth, entry.out_of_fold(summary.goal)),
    )
    found = [
        f"{share:.1%} for the {level:g} quantile" for level, share in zip(levels, shares[:, 1], strict=True)
    ]
    yield (
        f"In cross-validation, the share of true values at or under the prediction of {called(entry.name)} "
        f"was {', '.join(found)}."
    )
    if np.ptp(shares, axis=1).max() > 0.02:
        yield "Many true values equal their predicted quantile, so that share can lie well above the level."


def sections(summary: Summary) -> Iterator[Block]:
    yield Heading("Do the quantiles hold?")
    yield from error_tables(summary.rows.truth, summary.entries[0].out_of_fold(summary.goal), None)


def error_tables(truth: Truth, predictions: Array, threshold: float | None) -> Iterator[Table]:
    levels, means = cast(Quantiles, truth.objective).quantiles, np.average(predictions, 0, truth.weights)
    lines = [
        [f"{level:g}", f"{below:.1%}", f"{at_most:.1%}", number(mean, True)]
        for level, (below, at_most), mean in zip(levels, _shares(truth, predictions), means, strict=True)
    ]
    caption = (
        "The share of held-out rows whose true value is under each predicted "
        f"quantile{weighting(truth.goal)}. It should match the quantile."
    )
    yield Table(
        ["quantile", "rows under it", "rows at or under it", "mean prediction"], lines, (), caption=caption
    )


def agreement(target: str, found: Agreement) -> str:
    return (
        f"{percentage(found.predicted)} of the true values should be at or under the predicted {found.name} "
        f"quantile, and {percentage(found.observed)} were."
    )


def errors(summary: Summary) -> Gallery:
    predictions = summary.entries[0].out_of_fold(summary.goal)
    return Gallery("errors", calibration(summary.manifest.target, summary.rows.truth, predictions))


def calibration(target: str, truth: Truth, predictions: Array) -> list[Plot]:
    levels, centre = np.array(cast(Quantiles, truth.objective).quantiles), predictions.mean(axis=1)
    parts = np.array_split(np.argsort(centre, kind="stable"), min(_PARTS, len(centre)))
    x = [centre[rows].mean() for rows in parts]
    by_part = np.array([_shares(truth.take(rows), predictions[rows])[:, 1] for rows in parts])
    drawn = np.unique(np.linspace(0, len(levels) - 1, _DRAWN).round().astype(int))
    shares = axis([0, 1], "rows at or under it", percent)
    overall = [
        Series("held-out rows", levels, _shares(truth, predictions)[:, 1], "points"),
        diagonal("as promised", [0, 1]),
    ]
    which = (
        "" if len(drawn) == len(levels) else f" Only {len(drawn)} of the {len(levels)} quantiles are drawn."
    )
    return [
        Plot(
            "Quantile coverage",
            "A quantile that holds lies on the diagonal.",
            axis([0, 1], "quantile", percent),
            shares,
            overall,
        ),
        Plot(
            "Coverage by prediction",
            "Each dot is a fifth of the rows. A level line means that a quantile holds for low and "
            f"high predictions alike.{which}",
            axis(x, "mean prediction"),
            shares,
            [Series(f"quantile {levels[n]:g}", x, by_part[:, n], "line points") for n in drawn],
        ),
    ]
