"""Scores new rows with a finished run."""

from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from harness.errors import InputError, describe, nearest
from harness.metrics import Goal
from harness.model.pipeline import Classifier, ReadRows, Regressor
from harness.report.text import say
from harness.settings import FILE_KEYS
from harness.stats.ranking import Standing
from harness.store.conclusion import load_conclusion
from harness.store.folder import Folder, holds_input, is_stream, output
from harness.store.manifest import Manifest, load_manifest
from harness.store.models import PARSER, load_model
from harness.submissions.format import SubmissionFormat, class_columns
from harness.tables.files.formats import read_batches


def saved_pipeline(folder: Folder, model: str | None) -> Pipeline:
    """Returns a row of the leaderboard, by default the first, as a fitted pipeline over the raw columns."""
    manifest, conclusion = load_manifest(folder), load_conclusion(folder)
    if conclusion is None:
        raise InputError(
            f"The search has not finished. To finish it, run: harness search --out {folder.path}"
        )
    standings = {each.name: each for each in conclusion.ranking.standings} if conclusion.ranking else {}
    if model is None and not standings.keys() - {"baseline"}:
        raise InputError(f"{folder.path} has no fitted model. Its leaderboard gives the reasons.")
    name = model or next(iter(standings))
    if name not in standings:
        raise InputError(f"{folder.path} has no fitted model {name!r}. {nearest(name, standings)}")
    return _assembled(folder, manifest, standings[name])


def _assembled(folder: Folder, manifest: Manifest, row: Standing) -> Pipeline:
    saved = [load_model(folder, manifest, key) for key in row.members]
    read = ReadRows(load_model(folder, manifest, PARSER), tuple({code for used, _ in saved for code in used}))
    members, weights = [pipeline for _, pipeline in saved], list(row.members.values())
    # A single model's preprocessing steps are the pipeline's own, so that `pipeline[:-1]` gives its matrix.
    steps, members = (members[0].steps[:-1], [members[0][-1]]) if len(members) == 1 else ([], members)
    kind = Classifier if manifest.goal.classifies else Regressor
    model = kind(
        row.name, members, weights, row.inverse_temperature, row.threshold, manifest.goal, manifest.label_type
    )
    model.max_deviation, model.members_ = row.max_deviation, members
    return Pipeline([("read", read), *steps, ("model", model)])


def checked_threshold(goal: Goal, threshold: float) -> float:
    if goal.task != "binary":
        raise InputError(f"A threshold needs two classes, and this run's task is {goal.task}. Leave it out.")
    if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise InputError(
            f"The threshold {threshold!r} is not a probability. Give one from 0 to 1, such as 0.2."
        )
    return float(threshold)


def _values(pipeline: Pipeline, matrix: Any) -> Any:
    try:
        for _, step in pipeline.steps[1:-1]:
            matrix = step.transform(matrix)
        return pipeline[-1].values(matrix)
    except Exception as error:
        raise InputError(
            f"{pipeline[-1].name} failed on these rows: {describe(error)}. Try another --model."
        ) from error


def _refuse_overwriting(folder: Folder, source: Path, to: Path) -> None:
    if to.is_dir() or to.suffix.lower() in (".parquet", ".xlsx", ".xls", ".gz", ".zip", ".toml", ".py"):
        raise InputError(f"--to {to} must name a CSV file.")
    if is_stream(to):
        return
    manifest = load_manifest(folder)
    inputs = [source, *(Path(manifest.settings[key]) for key in FILE_KEYS if key in manifest.settings)]
    is_named = to.exists() and any(file.exists() and to.samefile(file) for file in inputs)
    if is_named or any(holds_input(to, copy) for copy in manifest.copies.values()):
        raise InputError(f"--to {to} would overwrite an input. Name another file.")
    if folder.owns(to):
        raise InputError(f"--to {to} would overwrite a file of the run. Name another file.")


def predict_file(
    folder: Folder, model: str | None, source: Path, to: Path, threshold: float | None = None
) -> tuple[str, int]:
    """Writes the predictions a batch at a time. Returns the model's name and the number of rows."""
    _refuse_overwriting(folder, source, to)
    pipeline = saved_pipeline(folder, model)
    parser, head, goal = pipeline[0].parser, pipeline[-1], pipeline[-1].goal
    threshold = head.threshold if threshold is None else checked_threshold(goal, threshold)
    values = {parser.target: "label" if goal.classifies else "number", **class_columns(goal, parser.target)}
    rows, notes, warnings = 0, list[str](), list[list[str]]()
    with output(to) as stream:
        for cells in read_batches(source, parser.dialect, parser.expected):
            warnings.append([])
            matrix, ids, notes = parser.read(cells, warnings[-1]), parser.ids(cells), cells.notes
            if not len(matrix):
                continue
            columns = SubmissionFormat({"row" if ids is None else parser.id: "id", **values}, goal.labels)
            keys = np.arange(rows + 1, rows + 1 + len(cells.frame)) if ids is None else ids.to_numpy(object)
            table = columns.fill(goal, keys, _values(pipeline, matrix), threshold)
            table.to_csv(stream, index=False, header=not rows, lineterminator="\n")
            rows += len(table)
    for warning in [*notes[:20], *_merged(warnings)]:
        say(f"Warning: {warning}")
    return head.name, rows


def _merged(batches: list[list[str]]) -> list[str]:
    """Returns each column's warnings from the first batch that has any."""
    first: dict[str, int] = {}
    kept, has_more = dict[str, None](), False
    for number, warnings in enumerate(batches):
        for warning in warnings:
            if first.setdefault(warning.partition("', ")[0], number) == number:
                kept[warning] = None
            has_more |= warning not in kept
    return [*kept, *["Those counts are for one batch of rows. Later rows have more such cells."] * has_more]
