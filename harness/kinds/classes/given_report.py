"""What `score` says of one of two classes' predictions: what it flags, and what other thresholds would."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.errors import count
from harness.kinds.classes import TwoClasses
from harness.kinds.classes.given import SCORES
from harness.kinds.classes.thresholds import operating_points
from harness.question.truth import Truth
from harness.report.phrases import weighting
from harness.report.render.content import Table, quoted
from harness.report.render.plots import Plot, Series, axis, percent
from harness.report.render.text import number, percentage, plain
from harness.tables.dataset.given import Given
from harness.tables.levels import levels_of

_FLAGGED_SHARES, _BANDS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7), 10


def _side(given: Given) -> str:
    return "at or above" if given.sign > 0 else "at or below"


def flagging(outcome: str, truth: Truth, classes: TwoClasses, given: Given) -> Iterator[str]:
    name, scores = quoted(given.name), given.sign * given.values[:, classes.positive]
    if given.form == SCORES:
        yield (
            f"{name} runs from {scores.min():g} to {scores.max():g}. It is read as a score, and not as a "
            f"probability: the {'higher' if given.sign > 0 else 'lower'}, the likelier {outcome}."
        )
        if given.threshold is None:
            yield f"To see its error rates, pass --threshold. Rows {_side(given)} that score are flagged."
            return
    is_flagged, is_positive = (
        classes.decide(given.values, given.threshold) == classes.positive,
        truth.y == classes.positive,
    )
    flagged, right = truth.weights @ is_flagged, truth.weights @ (is_flagged & is_positive)
    line = f"{name} flags {count(int(is_flagged.sum()), 'row')} as {outcome}"
    line += (
        "" if given.threshold is None else f", those {_side(given)} {given.sign * given.threshold + 0:.6g}"
    )
    if flagged:
        line += (
            f". Of those, {right / flagged:.1%} really are (the precision), which is "
            f"{right / (truth.weights @ is_positive):.1%} of all that are (the recall){weighting(truth.goal)}"
        )
    yield f"{line}."


def by_threshold(truth: Truth, classes: TwoClasses, given: Given) -> Table:
    points = pd.DataFrame(operating_points(truth, classes, given.values, given.threshold))
    scores = np.unique(given.values[:, classes.positive])
    notes = {
        int(line): ""
        for share in _FLAGGED_SHARES
        for line in points.index[points["flagged"].between(1e-12, share + 1e-9)][:1]
    }
    remark = ""
    if classes.costs:
        of_none = np.average(np.array(classes.costs)[truth.y, 1 - classes.positive], weights=truth.weights)
        if of_none < points["cost"].min() - 1e-12:
            remark = f" Flagging no row is cheaper than any of these, at {number(of_none, True)} a row."
        else:
            notes[int(points["cost"].argmin())] = "cheapest here"
            remark = " The cheapest on these rows is partly luck."
    notes |= dict.fromkeys(points.index[points["threshold"] == given.threshold], "**in use**")
    lines = {}
    for line, note in sorted(notes.items(), key=lambda pair: len(pair[1])):
        point = points.iloc[line]
        cut = point["threshold"]
        if cut != given.threshold and not (scores % 1).any():  # Between 4 and 5, it is plainer to say 5.
            cut = scores[np.searchsorted(scores, cut)]
        rates = [percentage(point[name]) for name in ("flagged", "recall", "precision")]
        cost = [number(point["cost"], True)] if classes.costs else []
        lines[point["rows"]] = [
            f"{given.sign * cut + 0:.{6 if cut == given.threshold else 12}g}",
            *rates,
            *cost,
            note,
        ]
    header = [
        "threshold",
        "rows flagged",
        "caught (recall)",
        "precision",
        *(["cost per row"] if classes.costs else []),
        "",
    ]
    caption = f"What flagging the rows {_side(given)} each threshold would do{weighting(truth.goal)}."
    caption += remark
    return Table(header, [lines[rows] for rows in sorted(lines)], (), "Thresholds", caption)


def rate_by_score(rated: str, truth: Truth, classes: TwoClasses, given: Given) -> Plot:
    levels = levels_of(pd.Series(given.sign * given.values[:, classes.positive]), _BANDS, _BANDS)
    rates = np.bincount(levels.codes, truth.weights * (truth.y == classes.positive)) / np.bincount(
        levels.codes, truth.weights
    )
    return Plot(
        "What happened, by score",
        f"The share is {percentage(rates[0])} among the lowest scores, and {percentage(rates[-1])} among "
        "the highest.",
        axis(levels.centres, plain(given.name)),
        axis([0, *rates], f"share of {rated}", percent),
        [Series("rows with similar scores", levels.centres, rates, "line points")],
    )
