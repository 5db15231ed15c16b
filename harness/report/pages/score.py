"""The verdict of `score`, as a page, for the terminal, and as the content of score.json."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from harness.base.errors import count
from harness.question.rows import Rows
from harness.question.truth import Goal
from harness.report.phrases import better, capitalised, interval, score, title, weighting
from harness.report.render.content import Block, Box, Bullets, Heading, Table, as_plain, quoted
from harness.report.render.json import as_records, defined
from harness.report.render.markdown import terminal
from harness.report.render.plots import Bar, bars
from harness.report.sections import fairness
from harness.report.sections.validation import slices_found
from harness.report.wording import Wording, wording_of
from harness.stats.slices import Slices
from harness.stats.validation import Agreement
from harness.tables.dataset.given import Given

Difference = tuple[float, float, float]  # With its 95% interval.
_LISTED_SLICES, _LISTED_AGREEMENTS = 8, 4


@dataclass(frozen=True)
class Judged:
    given: Given
    score: float
    low: float
    high: float
    less_baseline: Difference
    less_best: Difference
    points_the_wrong_way: bool
    slices: Slices | None
    groups: pd.DataFrame | None  # Its lines of groups.csv.


@dataclass(frozen=True)
class Scoring:
    file: str
    target: str
    rows: Rows
    baseline: float
    models: list[Judged]
    best: int
    warnings: list[str]

    @property
    def goal(self) -> Goal:
        return self.rows.goal

    def side(self, difference: Difference) -> int:
        """Return 1 if it is clearly for the better, -1 if for the worse, and 0 if it could be chance."""
        _, low, high = difference
        noise = 1e-12 * abs(self.baseline)
        return self.goal.metric.sign * (int(low > noise) - int(high < -noise))


def question(found: Scoring) -> str:
    return f"How well is {quoted(found.target)} predicted?"


def _headline(found: Scoring) -> str:
    best, goal = found.models[found.best], found.goal
    name = quoted(best.given.name)
    verdict = f"{name} scores best" if len(found.models) > 1 else f"{name} beats the baseline"
    if found.side(best.less_baseline) < 1:
        verdict = f"{'NO COLUMN BEATS' if len(found.models) > 1 else f'{name} DOES NOT BEAT'} THE BASELINE"
    return (
        f"**{verdict}.** On {count(len(found.rows.y), 'row')} of {quoted(found.file)}, {name} has "
        f"{title(goal)} **{score(goal, best.score)}** (95% interval {interval(goal, best.low, best.high)}; "
        f"{better(goal)})."
    )


def _terms(found: Scoring) -> str:
    metric = found.goal.metric
    return (
        f"{capitalised(metric.title)} {metric.meaning}. The baseline, the best guess that ignores every "
        f"column, scores {score(found.goal, found.baseline)}. These figures hold only if no model was "
        "trained on these rows, which harness cannot see."
    )


def _agreements(found: Scoring, model: Judged) -> list[Agreement]:
    truth = found.rows.truth
    pairs = (
        truth.objective.predicted_and_observed(model.given.values, truth.y) if model.given.is_on_scale else {}
    )
    means = {
        name: [float(np.average(each, weights=truth.weights)) for each in pair]
        for name, pair in pairs.items()
    }
    return [Agreement(name, predicted, observed, False) for name, (predicted, observed) in means.items()]


def _findings(found: Scoring, model: Judged, wording: Wording) -> Iterator[str]:
    goal, name = found.goal, quoted(model.given.name)
    if model.points_the_wrong_way:
        meaning = wording.wrong_way(found.target, model.given)
        yield f"**{name} points the wrong way:** {meaning} It is scored as it stands."
    yield from wording.given_facts(found.target, found.rows.truth, model.given)
    if model is not found.models[found.best]:
        best, (gap, low, high) = quoted(found.models[found.best].given.name), model.less_best
        verdict = "is clearly worse than" if found.side(model.less_best) else "is statistically tied with"
        difference = f"{score(goal, gap)} (95% interval {interval(goal, low, high)})"
        yield f"{name} {verdict} {best}: the difference is {difference}."
    if found.side(model.less_baseline) < 0:
        yield f"**{name} is clearly worse than the baseline.**"
    yield from (
        wording.agreement(found.target, each) for each in _agreements(found, model)[:_LISTED_AGREEMENTS]
    )
    if model.slices and model.slices.bias:
        yield f"**That is a bias, and more than chance:** {wording.bias(model.slices.bias[0])}."
    if model.groups is not None:
        yield from fairness.facts(model.groups, wording)


def _table(found: Scoring) -> Table:
    goal, lines = found.goal, []
    models = sorted(found.models, key=lambda each: -goal.metric.sign * each.score)
    for each in models:
        answers = [
            "yes" if holds else "no"
            for holds in (found.side(each.less_baseline) > 0, not found.side(each.less_best))
        ]
        lines.append(
            [
                quoted(each.given.name),
                each.given.form,
                score(goal, each.score),
                interval(goal, each.low, each.high),
                *answers,
            ]
        )
    header = [
        "predictions",
        "read as",
        title(goal),
        "95% interval",
        "beats the baseline",
        "tied with the best",
    ]
    kept = len(header) - (len(models) == 1)
    drawn = bars([Bar(each.score, each.low, each.high) for each in models], found.baseline)
    return Table(header[:kept], [line[:kept] for line in lines], (0, 1), bars=drawn)


def _weak_slices(slices: Slices, wording: Wording) -> Iterator[Block]:
    flagged, columns = slices.flagged, count(len({each.column for each in slices.found}), "other column")
    yield Heading("Where it fails", 3)
    fault = "clearly worse than the rest, or too high or too low"
    yield slices_found(f"{columns}, on {count(slices.rows, 'row')}", len(flagged), _LISTED_SLICES, fault)
    yield Bullets(
        [
            f"**{quoted(each.column)}: {quoted(each.value)}** ({count(each.rows, 'row')}): "
            f"{'; '.join(wording.slice_faults(each))}."
            for each in flagged[:_LISTED_SLICES]
        ]
    )


def page(found: Scoring) -> Iterator[Block]:
    wording, is_useful = wording_of(found.goal), found.side(found.models[found.best].less_baseline) > 0
    yield Heading(question(found), 1)
    yield Box("decision" if is_useful else "caution", "", [_headline(found), _terms(found)])
    if found.warnings:
        yield Box("warnings", "Warnings", [Bullets(list(map(quoted, found.warnings)))])
    yield _table(found)
    for model in found.models:
        yield Heading(quoted(model.given.name))
        yield Bullets(list(_findings(found, model, wording)))
        yield from wording.given_sections(found.target, found.rows.truth, model.given)
        if model.groups is not None:
            yield from fairness.sections(
                model.groups, wording, f"all the rows{weighting(found.goal)}", None, 3
            )
        if model.slices:
            yield from _weak_slices(model.slices, wording)
    yield f"Scored by harness on {date.today()}. Task: {wording.task(found.target)}."


def for_terminal(found: Scoring) -> str:
    wording = wording_of(found.goal)
    blocks: list[Block] = [
        f"{_headline(found)}\n{_terms(found)}",
        Bullets([f"Warning: {quoted(each)}" for each in found.warnings]),
        _table(found),
    ]
    for model in found.models:
        if findings := list(_findings(found, model, wording)):
            blocks += [f"{quoted(model.given.name)}:", Bullets(findings)]
    return terminal(blocks)


def content(found: Scoring) -> dict[str, Any]:
    """Return the content of score.json."""
    wording = wording_of(found.goal)
    return {
        "metric": found.goal.metric_name,
        "lower_is_better": found.goal.metric.sign < 0,
        "rows": len(found.rows.y),
        **defined(["baseline"], [found.baseline]),
        "best": found.models[found.best].given.name,
        "warnings": found.warnings,
        "predictions": {each.given.name: _content(found, each, wording) for each in found.models},
    }


def _content(found: Scoring, model: Judged, wording: Wording) -> dict[str, Any]:
    slices = model.slices.flagged if model.slices else []
    return {
        **defined(("score", "low", "high"), (model.score, model.low, model.high)),
        "read_as": model.given.form,
        "threshold": model.given.threshold and model.given.sign * model.given.threshold,
        "points_the_wrong_way": model.points_the_wrong_way,
        "beats_baseline": found.side(model.less_baseline) > 0,
        "tied": not found.side(model.less_best),
        "against_baseline": defined(("difference", "low", "high"), model.less_baseline),
        "against_best": defined(("difference", "low", "high"), model.less_best),
        "findings": list(map(as_plain, _findings(found, model, wording))),
        "groups": [] if model.groups is None else as_records(model.groups),
        "weak_slices": [
            {"column": each.column, "value": each.value, "rows": each.rows, "why": each.why_flagged}
            | defined(("score", "others", "bias"), (each.score, each.others, each.bias))
            for each in slices
        ],
    }
