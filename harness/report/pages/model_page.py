"""One model's page: what was chosen, and how it errs on rows that it had not seen."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import listing
from harness.fitting.results import Trial
from harness.question.truth import Truth
from harness.report.phrases import direction, interval, parameters, score, weighting
from harness.report.render.content import Block, Bullets, Code, Heading, Table, link, quoted
from harness.report.render.text import number
from harness.report.sections.diagnosis import importance
from harness.report.sections.printed import coefficients
from harness.report.summary import Entry, Summary
from harness.spaces.syntax import Dimension
from harness.store.log import LOG_FILE
from harness.store.trials import space_copy

_LISTED_COLUMNS = 40
_EDGE = 0.04  # A value within this share of its range's end is at the edge.


def model_page(summary: Summary, entry: Entry) -> Iterator[Block]:
    goal, standing = summary.goal, entry.standing
    yield Heading(quoted(entry.name), 1)
    yield link("Back to the leaderboard", "leaderboard.md")
    if entry.reason:
        yield f"Status {entry.status}: {quoted(entry.reason)}"
    if standing:
        estimate = f"**{score(goal, standing.estimate)}** ({interval(goal, standing.low, standing.high)})"
        yield f"Estimate {estimate}; cv {score(goal, standing.cv)}. Scores are {direction(goal)}."
        yield from summary.wording.decision(standing.threshold)
        yield from _members(summary, entry) if entry.name == "ensemble" else _settings(summary, entry)
        yield from coefficients(summary, entry)
        if entry is summary.entries[0]:
            yield from importance(summary, _LISTED_COLUMNS)
        elif entry.name != "baseline":
            yield (
                "Importance is measured for the recommended model only. `harness explain --model` gives "
                "this one's reasons, row by row."
            )
        truth, predictions = summary.rows.truth, entry.out_of_fold(goal)
        yield Heading("Errors on held-out rows")
        yield _folds(truth, predictions, standing.threshold)
        yield from summary.wording.error_tables(truth, predictions, standing.threshold)
    yield from _failures(entry.trials)


def _members(summary: Summary, entry: Entry) -> Iterator[Block]:
    assert entry.standing
    weights, goal = entry.standing.members, summary.goal
    yield Heading("Members and weights")
    lines = [
        [quoted(t.family), t.number, number(weights[t.key]), score(goal, t.cv), quoted(parameters(t.config))]
        for t in entry.members
    ]
    yield Table(["model", "trial", "weight", "cv", "parameters"], lines, (0, 4))
    yield from summary.wording.corrections(entry.standing.corrections)


def _settings(summary: Summary, entry: Entry) -> Iterator[Block]:
    record, trial = summary.manifest.families[entry.name], entry.members[0]
    values = trial.config | {name: value for name, value in record.fixed.items() if name not in trial.config}
    del values["preprocess"]
    lines = [[quoted(k), quoted(v), "searched" if k in trial.config else "fixed"] for k, v in values.items()]
    yield Heading("Parameters")
    made_by = summary.wording.estimator(entry.name, record.estimator, trial.config)
    if record.is_own:
        made_by = "Your own estimator"
    yield f"{made_by}, from trial {trial.number} of {len(entry.trials)}, counted from 0."
    yield Table(["parameter", "value", "how"], lines, (0, 1, 2))
    notes = [
        f"{quoted(name)} = {value:g} is at the {end} edge of its range ({d.low:g} to {d.high:g}). A wider "
        "range may do better."
        for name, value in trial.config.items()
        if (d := record.dimensions.get(name)) and (end := _edge(d, value))
    ]
    if trial.sample:
        notes.append(f"It is fitted on a random sample of {trial.sample:,} rows.")
    if trial.cut:
        notes.append(f"The time budget stopped it after {trial.rounds} rounds. More time may improve it.")
    elif trial.rounds:
        notes.append(f"Early stopping ended after {trial.rounds} rounds on average.")
    notes += summary.wording.adjustment(trial.kind)
    if entry.final_fit and entry.final_fit.weights:
        notes.append(f"{entry.final_fit.zero_weights} of its {entry.final_fit.weights} weights are zero.")
    yield Bullets(notes)
    recipe = space_copy(summary.folder, record) / "recipes" / f"{trial.config['preprocess']}.toml"
    yield Heading(f"Recipe: {quoted(recipe.stem)}")
    if recipe.is_file():
        yield Code(recipe.read_text("utf-8"), "toml")


def _edge(dimension: Dimension, value: float) -> str | None:
    if dimension.choices or not dimension.holds(value) or dimension.low == dimension.high:
        return None
    low, at, high = (np.log if dimension.log else np.array)([dimension.low, value, dimension.high])
    place = (at - low) / (high - low)
    return "lower" if place <= _EDGE else "upper" if place >= 1 - _EDGE else None


def _folds(truth: Truth, predictions: Array, threshold: float | None) -> Table:
    scores = [truth.take(rows).score(predictions[rows], threshold) for rows in truth.fold_rows]
    lines = [
        [n + 1, f"{len(rows):,}", score(truth.goal, scores[n])] for n, rows in enumerate(truth.fold_rows)
    ]
    return Table(["fold", "rows", "score"], lines, (), f"Fold scores{weighting(truth.goal)}")


def _failures(trials: list[Trial]) -> Iterator[Block]:
    failed = defaultdict(list)
    for trial in trials:
        if trial.status != "ok":
            failed[trial.status, trial.reason].append(trial)
    if failed:
        yield Heading("Failed trials")
        yield f"Their tracebacks are in {LOG_FILE}, in the run's folder."
        lines = [
            f"Trial {listing(t.number for t in alike)} ({status}): {quoted(reason)}. First with "
            f"{quoted(alike[0].config)}."
            for (status, reason), alike in failed.items()
        ]
        yield Bullets(lines)
