"""Renders one model's page: what was chosen, and how it errs on rows that it had not seen."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from harness.base.arrays import Array
from harness.base.errors import listing
from harness.fitting.results import Trial
from harness.question.metrics import Truth
from harness.report.diagnosis import importance_section
from harness.report.phrases import confusion_caption, direction, interval, parameters, score
from harness.report.summary import Entry, Summary
from harness.report.text import bullets, escape, fenced, link, number, page, table
from harness.spaces.syntax import Dimension
from harness.stats import outcomes
from harness.store.log import LOG_FILE
from harness.store.trials import space_copy

_EDGE = 0.04  # A value within this share of its range's end is at the edge.


def model_page(summary: Summary, entry: Entry) -> str:
    goal, standing = summary.goal, entry.standing
    parts = [f"# {escape(entry.name)}", link("Back to the leaderboard", "../leaderboard.md")]
    if entry.reason:
        parts.append(f"Status {entry.status}: {escape(entry.reason)}")
    if standing:
        estimate = f"**{score(goal, standing.estimate)}** ({interval(goal, standing.low, standing.high)})"
        parts.append(f"Estimate {estimate}; cv {score(goal, standing.cv)}. Scores are {direction(goal)}.")
        if standing.threshold is not None:
            positive = escape(goal.objective.positive_label)
            parts.append(f"It predicts {positive} from a probability of {standing.threshold:.4f}.")
        parts += _members(summary, entry) if entry.name == "ensemble" else _settings(summary, entry)
        if entry is summary.entries[0]:
            parts += importance_section(summary)
        elif entry.name != "baseline":
            parts.append(
                "Importance is measured for the recommended model only. `harness explain --model` gives "
                "this one's reasons, row by row."
            )
        truth, predictions = summary.rows.truth, entry.out_of_fold(goal)
        parts += _folds(truth, predictions, standing.threshold)
        if bool(goal.objective.labels):
            parts += [*_confusion(truth, predictions, standing.threshold), *_calibration(truth, predictions)]
        else:
            parts += _residuals(truth, predictions)
    return page([*parts, *_failures(entry.trials)])


def _members(summary: Summary, entry: Entry) -> Iterator[str]:
    assert entry.standing
    weights, goal = entry.standing.members, summary.goal
    yield "## Members and weights"
    lines = (
        [escape(t.family), t.number, number(weights[t.key]), score(goal, t.cv), escape(parameters(t.config))]
        for t in entry.members
    )
    yield table(["model", "trial", "weight", "cv", "parameters"], lines, (0, 4))
    if (power := entry.standing.inverse_temperature) != 1:
        yield f"The averaged probabilities are raised to the power {power:.2f}, then rescaled."
    if (deviation := entry.standing.max_deviation) is not None:
        scale = " on the log scale" if goal.objective.log_scale else ""
        yield f"On any row, a member counts as at most {deviation:.3g} from the members' median{scale}."


def _settings(summary: Summary, entry: Entry) -> Iterator[str]:
    record, trial = summary.manifest.families[entry.name], entry.members[0]
    values = trial.config | {name: value for name, value in record.fixed.items() if name not in trial.config}
    del values["preprocess"]
    lines = [[escape(k), escape(v), "searched" if k in trial.config else "fixed"] for k, v in values.items()]
    yield "## Parameters"
    made_by = "Your own estimator" if record.is_own else escape(record.estimator)
    yield f"{made_by}, from trial {trial.number} of {len(entry.trials)}, counted from 0."
    if lines:
        yield table(["parameter", "value", "how"], lines, (0, 1, 2))
    notes = [
        f"{escape(name)} = {value:g} is at the {end} edge of its range ({d.low:g} to {d.high:g}). A wider "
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
    if trial.kind == "decision":
        notes.append("It gives decision scores; its probabilities are calibrated from them.")
    if entry.refit and entry.refit.weights:
        notes.append(f"{entry.refit.zero_weights} of its {entry.refit.weights} weights are zero.")
    yield bullets(notes)
    recipe = space_copy(summary.folder, record) / "recipes" / f"{trial.config['preprocess']}.toml"
    yield f"## Recipe: {escape(recipe.stem)}"
    if recipe.is_file():
        yield fenced(recipe.read_text("utf-8"), "toml")


def _edge(dimension: Dimension, value: float) -> str | None:
    if dimension.choices or not dimension.holds(value) or dimension.low == dimension.high:
        return None
    low, at, high = (np.log if dimension.log else np.array)([dimension.low, value, dimension.high])
    place = (at - low) / (high - low)
    return "lower" if place <= _EDGE else "upper" if place >= 1 - _EDGE else None


def _folds(truth: Truth, predictions: Array, threshold: float | None) -> Iterator[str]:
    scores = [truth.take(rows).score(predictions[rows], threshold) for rows in truth.fold_rows]
    lines = ([n + 1, len(rows), score(truth.goal, scores[n])] for n, rows in enumerate(truth.fold_rows))
    yield "## Fold scores" + ", weighted" * truth.goal.weighted
    yield table(["fold", "rows", "score"], lines, ())


def _confusion(truth: Truth, predictions: Array, threshold: float | None) -> Iterator[str]:
    labels, shown = truth.objective.labels, outcomes.largest_classes(truth)
    counts = outcomes.confusion(truth, truth.objective.decide(predictions, threshold))
    yield "## Confusion matrix, out of fold"
    yield confusion_caption(truth.goal, len(shown))
    lines = ([escape(labels[c]), *counts[c, shown]] for c in shown)
    yield table(["true", *(escape(labels[c]) for c in shown)], lines)


def _calibration(truth: Truth, predictions: Array) -> Iterator[str]:
    goal = truth.goal
    lines = (
        [f"{low:.1f} to {low + 0.1:.1f}", rows, number(given), number(happened)]
        for low, rows, given, happened in outcomes.calibration(truth, predictions).itertuples(index=False)
    )
    of = escape(goal.objective.positive_label) if goal.objective.task == "binary" else "the likeliest class"
    yield "## Calibration, out of fold" + ", weighted" * goal.weighted
    yield f"Rows by the probability given to {of}. If it can be trusted, the last two columns agree."
    yield table(["probability", "rows", "mean given", "happened"], lines)


def _residuals(truth: Truth, predictions: Array) -> Iterator[str]:
    ranges = outcomes.residual_ranges(truth, predictions).to_numpy()
    lines = ([number(value, unbounded=True) for value in line] for line in ranges)
    yield "## Residuals, out of fold" + ", not weighted" * truth.goal.weighted
    yield "True minus predicted, for each tenth of the rows by prediction. A mean far from 0 is a bias."
    yield table(["predicted", "mean residual", "5th percentile", "95th percentile"], lines, ())


def _failures(trials: list[Trial]) -> Iterator[str]:
    failed = defaultdict(list)
    for trial in trials:
        if trial.status != "ok":
            failed[trial.status, trial.reason].append(trial)
    if failed:
        yield "## Failed trials"
        yield f"Their tracebacks are in {LOG_FILE}, in the run's folder."
        yield bullets(
            f"Trial {listing(t.number for t in alike)} ({status}): {escape(reason)}. First with "
            f"{escape(alike[0].config)}."
            for (status, reason), alike in failed.items()
        )
