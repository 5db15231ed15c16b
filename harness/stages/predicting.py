"""Scores new rows with a finished run."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from harness.errors import InputError, describe, nearest
from harness.model.pipeline import Classifier, ReadRows, Regressor
from harness.report.text import say
from harness.stats.ranking import Standing
from harness.store.conclusion import load_conclusion
from harness.store.folder import Folder, replacing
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
    model.members_ = members
    return Pipeline([("read", read), *steps, ("model", model)])


def _values(pipeline: Pipeline, matrix: Any) -> Any:
    try:
        for _, step in pipeline.steps[1:-1]:
            matrix = step.transform(matrix)
        return pipeline[-1].values(matrix)
    except Exception as error:
        raise InputError(
            f"{pipeline[-1].name} failed on these rows: {describe(error)}. Try another --model."
        ) from error


def predict_file(folder: Folder, model: str | None, source: Path, to: Path) -> tuple[str, int]:
    """Writes the predictions a batch at a time. Returns the model's name and the number of rows."""
    if to.is_dir() or to.suffix.lower() in (".parquet", ".xlsx", ".gz"):
        raise InputError(f"--to {to} must name a CSV file.")
    if to.resolve() == source.resolve() or folder.store.resolve() in to.resolve().parents:
        raise InputError(f"--to {to} would overwrite an input. Name another file.")
    pipeline = saved_pipeline(folder, model)
    parser, head, goal = pipeline[0].parser, pipeline[-1], pipeline[-1].goal
    values = {parser.target: "label" if goal.classifies else "number", **class_columns(goal, parser.target)}
    rows, warnings = 0, list[str]()
    with replacing(to) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        for cells in read_batches(source, parser.dialect, parser.names):
            matrix, ids = parser.read(cells, warnings), parser.ids(cells)
            if not len(matrix):
                continue
            columns = SubmissionFormat({"row" if ids is None else parser.id: "id", **values}, goal.labels)
            keys = np.arange(rows + 1, rows + 1 + len(cells.frame)) if ids is None else ids.to_numpy(object)
            table = columns.fill(goal, keys, _values(pipeline, matrix), head.threshold)
            table.to_csv(stream, index=False, header=not rows, lineterminator="\n")
            rows += len(table)
    for warning in [*cells.notes, *warnings][:20]:
        say(f"Warning: {warning}")
    return head.name, rows
