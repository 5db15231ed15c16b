"""Words a model's result on new, labelled rows: for `check`, for `predict` and for the test rows."""

from collections.abc import Iterator

import numpy as np

from harness.base.errors import count
from harness.report.phrases import better, interval, score, title
from harness.report.render.content import Block, Bullets, Gallery, Heading, Table, quoted
from harness.report.render.plots import Bar, bars
from harness.report.wording import wording_of
from harness.stats.validation import Agreement, Validation
from harness.store.manifest import Manifest

_LISTED_AGREEMENTS, _LISTED_SLICES = 8, 10


def metric_title(manifest: Manifest, found: Validation) -> str:
    goal = found.known.rows.goal
    return title(goal) + (" (not weighted)" if manifest.goal.weighted and not goal.weighted else "")


def score_line(manifest: Manifest, found: Validation, is_sample: bool) -> str:
    goal, name = manifest.goal, metric_title(manifest, found)
    rows = count(found.rows, "random labelled row" if is_sample else "labelled row")
    if not np.isfinite(found.score):
        return f"On {rows}, {name} is undefined: they lack a class, or are too few."
    side, span = "inside" if found.is_inside else "OUTSIDE", interval(goal, *found.expected)
    return f"On {rows}, {name} is {score(goal, found.score)}: {side} the expected range, {span}."


def agreement_lines(manifest: Manifest, agreements: list[Agreement]) -> list[str]:
    """With many classes, those that are furthest off come first, and not all are given."""
    if len(agreements) > _LISTED_AGREEMENTS:
        agreements = sorted(
            agreements, key=lambda each: (not each.is_off, -abs(each.observed - each.predicted))
        )
    wording = wording_of(manifest.goal)
    return [wording.agreement(manifest.target, each) for each in agreements[:_LISTED_AGREEMENTS]]


def sections(manifest: Manifest, found: Validation, level: int) -> Iterator[Block]:
    """`level` is that of the headings."""
    yield Heading("The score", level)
    yield from _score(manifest, found)
    yield Heading("Predicted against observed", level)
    yield Bullets(agreement_lines(manifest, found.agreements))
    yield (
        "**That is more than chance, and enough to matter.**"
        if found.biased
        else "Any difference could be chance, is usual for this model, or is too small to matter."
    )
    plots = wording_of(manifest.goal).calibration(manifest.target, found.known.rows.truth, found.known.values)
    yield Gallery("validation", plots)
    if found.slices is not None:
        yield Heading("Slices that got worse", level)
        yield from _slices(manifest, found)


def _score(manifest: Manifest, found: Validation) -> Iterator[Block]:
    goal = manifest.goal
    if not np.isfinite(found.score):
        yield score_line(manifest, found, False)
        return
    lines = [
        [
            f"measured on {count(found.rows, 'row')}",
            score(goal, found.score),
            interval(goal, found.low, found.high),
        ],
        ["expected from training", score(goal, found.estimate), interval(goal, *found.expected)],
    ]
    drawn = bars(
        [
            Bar(found.score, found.low, found.high),
            Bar(found.estimate, found.expected[0], found.expected[1], False),
        ]
    )
    yield Table([f"{metric_title(manifest, found)}, {better(goal)}", "score", "95% range"], lines, bars=drawn)
    yield (
        "The first range is where the score on many such rows very likely lies. The second, the expected "
        "range, is where a score on this many rows should fall if nothing has changed since training."
    )


def slices_found(where: str, found: int, listed: int, fault: str) -> str:
    """Return the sentences before a list of slices."""
    return (
        f"A slice is the rows that share a value, or a range of values, in one column. In {where}, "
        f"{count(found, 'slice') if found else 'no slice'} {'are' if found > 1 else 'is'} predicted {fault}."
        + (f" These are the {listed} that cost the most." if found > listed else "")
    )


def _slices(manifest: Manifest, found: Validation) -> Iterator[Block]:
    goal, slices = manifest.goal, found.slices or []
    columns = count(len(found.known.features.columns), "leading column")
    fault = "clearly worse than in training, beyond any change that all rows share"
    yield slices_found(f"the {columns}", len(slices), _LISTED_SLICES, fault)
    yield Bullets(
        [
            f"**{quoted(each.column)}: {quoted(each.value)}** ({count(each.rows, 'row')}): "
            f"{goal.metric.title} is {score(goal, each.score)}, against {score(goal, each.before)} in "
            "training" + ("." if each.bias is None else f"; {wording_of(goal).bias(each.bias)}.")
            for each in slices[:_LISTED_SLICES]
        ]
    )
