"""What the report says of predicted quantiles."""

from collections.abc import Iterator

import numpy as np
from pydantic import TypeAdapter

from harness.base.arrays import Array
from harness.base.errors import count
from harness.kinds.numbers.report import NumberWording
from harness.kinds.quantiles import Quantiles
from harness.kinds.quantiles.coverage import SliceOff, shifted_on_other_rows
from harness.question.truth import Goal, Truth
from harness.report.phrases import called, weighting
from harness.report.render.content import Block, Bullets, Heading, Table, quoted
from harness.report.render.plots import Plot, Series, axis, diagonal, share_axis
from harness.report.render.text import number, percentage
from harness.report.summary import Entry, Summary
from harness.report.wording import Measure, Wording
from harness.stats.validation import Agreement

_PARTS, _DRAWN = 5, 6


class QuantileWording(Wording):
    objective: Quantiles
    measures = NumberWording.measures

    def __init__(self, goal: Goal) -> None:
        super().__init__(goal)
        self._checked_by_name: dict[str, Array] = {}
        (middle,) = self.objective.drawn_outputs()
        self.explained_name = self.drawn_name = (
            f"prediction of the {self.objective.quantiles[middle]:g} quantile"
        )

    def measure(self, name: str) -> Measure:
        return self.measures.get(
            name, Measure(name.replace("under_q", "at or under the quantile "), is_share=True)
        )

    def facts(self, summary: Summary) -> Iterator[str]:
        yield from super().facts(summary)
        entry, _ = summary.advised
        shares = _shares(summary.rows.truth, self._checked(summary, entry))
        pairs = zip(self.objective.quantiles, shares[:, 1], strict=True)
        yield (
            "In cross-validation, the share of true values at or under the prediction of "
            f"{called(entry.name)} was "
            f"{', '.join(f'{share:.1%} for the {level:g} quantile' for level, share in pairs)}."
        )
        if np.ptp(shares, axis=1).max() > 0.02:
            yield (
                "Many true values equal their predicted quantile, so that share can lie well above the level."
            )

    def _checked(self, summary: Summary, entry: Entry) -> Array:
        assert entry.standing
        if entry.name not in self._checked_by_name:
            self._checked_by_name[entry.name] = shifted_on_other_rows(
                summary.rows.truth, entry.out_of_fold(self.goal), entry.standing.corrections
            )
        return self._checked_by_name[entry.name]

    def sections(self, summary: Summary) -> Iterator[Block]:
        yield Heading("Do the quantiles hold?")
        yield "Each row is predicted by a model that was trained and calibrated without that row."
        yield from self.error_tables(summary.rows.truth, self._checked(summary, summary.entries[0]), None)
        if "slices_off" not in summary.conclusion.findings:
            return
        found = TypeAdapter(list[SliceOff]).validate_python(summary.conclusion.findings["slices_off"])
        yield "A quantile can hold over all rows, and fail for some. " + (
            "It fails by more than chance in these slices:" if found else "Here, no slice shows that."
        )
        yield Bullets(
            [
                f"**{quoted(each.column)}: {quoted(each.value)}** ({count(each.rows, 'row')}): "
                f"{each.share:.1%} of the true values are at or under the {each.level:g} quantile."
                for each in found
            ]
        )

    def errors(self, summary: Summary) -> list[Plot]:
        checked = self._checked(summary, summary.entries[0])
        return self.calibration(summary.manifest.target, summary.rows.truth, checked)

    def error_tables(self, truth: Truth, predictions: Array, threshold: float | None) -> Iterator[Table]:
        means = np.average(predictions, 0, truth.weights)
        lines = [
            [f"{level:g}", f"{below:.1%}", f"{at_most:.1%}", number(mean, True)]
            for level, (below, at_most), mean in zip(
                self.objective.quantiles, _shares(truth, predictions), means, strict=True
            )
        ]
        caption = (
            "The share of the scored rows whose true value is under each predicted "
            f"quantile{weighting(self.goal)}. It should match the quantile."
        )
        yield Table(
            ["quantile", "rows under it", "rows at or under it", "mean prediction"],
            lines,
            (),
            caption=caption,
        )

    def agreement(self, target: str, found: Agreement) -> str:
        return (
            f"{percentage(found.predicted)} of the true values should be at or under the predicted "
            f"{found.name} quantile, and {percentage(found.observed)} were."
        )

    def calibration(self, target: str, truth: Truth, predictions: Array) -> list[Plot]:
        levels = np.array(self.objective.quantiles)
        centre = predictions.mean(axis=1)
        parts = np.array_split(np.argsort(centre, kind="stable"), min(_PARTS, len(centre)))
        x = [centre[rows].mean() for rows in parts]
        by_part = np.array([_shares(truth.take(rows), predictions[rows])[:, 1] for rows in parts])
        drawn = np.unique(np.linspace(0, len(levels) - 1, _DRAWN).round().astype(int))
        shares = share_axis("rows at or under it")
        which = (
            ""
            if len(drawn) == len(levels)
            else f" Only {len(drawn)} of the {len(levels)} quantiles are drawn."
        )
        return [
            Plot(
                "Quantile coverage",
                "A quantile that holds lies on the diagonal.",
                share_axis("quantile"),
                shares,
                [
                    Series("held-out rows", levels, _shares(truth, predictions)[:, 1], "points"),
                    diagonal("as promised", [0, 1]),
                ],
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


def _shares(truth: Truth, predictions: Array) -> Array:
    """Return the share of rows below each quantile, and that at or below it: (quantiles, 2)."""
    actual = truth.y[:, None]
    return np.column_stack(
        [np.average(each, 0, truth.weights) for each in (actual < predictions, actual <= predictions)]
    )
