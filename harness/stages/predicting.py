"""Scores new rows with a finished run."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.pipeline import Pipeline

from harness.errors import InputError, nearest
from harness.finalize.predictor import load_pipeline
from harness.store.finish import load_finish
from harness.store.folder import Folder, replacing
from harness.store.manifest import load_manifest
from harness.tables.read import read_batches
from harness.tables.submission import Form, class_columns


def saved_pipeline(folder: Folder, model: str | None) -> Pipeline:
    manifest, finish = load_manifest(folder), load_finish(folder)
    if finish is None:
        raise InputError(
            f"The search in {folder.path} has not finished. To finish it, run: harness search --out "
            f"{folder.path}"
        )
    standings = {standing.name: standing for standing in finish.ranking.standings} if finish.ranking else {}
    if model is None and not standings.keys() - {"baseline"}:
        raise InputError(f"{folder.path} has no fitted model. Its leaderboard gives the reasons.")
    name = model or next(iter(standings))
    if name not in standings:
        raise InputError(f"{folder.path} has no fitted model {name!r}. {nearest(name, standings)}")
    return load_pipeline(folder, manifest, standings[name])


def predict_file(
    folder: Folder, model: str | None, source: Path, to: Path, say: Callable[[str], None]
) -> tuple[str, int]:
    """Writes the predictions a batch at a time. Returns the model's name and the number of rows."""
    if to.is_dir() or to.suffix.lower() in (".parquet", ".xlsx", ".gz"):
        raise InputError(f"--to {to} must name a CSV file.")
    if to.resolve() == source.resolve() or folder.store.resolve() in to.resolve().parents:
        raise InputError(f"--to {to} would overwrite an input. Name another file.")
    pipeline = saved_pipeline(folder, model)
    reader, head = pipeline[0].reader, pipeline[-1]
    goal = head.goal
    values = (
        {reader.target: "label", **class_columns(goal, reader.target)}
        if goal.classifies
        else {reader.target: "number"}
    )
    rows = 0
    warnings: list[str] = []
    with replacing(to) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        for cells in read_batches(source, reader.dialect, reader.names):
            matrix, ids = reader.read(cells, warnings), reader.ids(cells)
            if not len(matrix):
                continue
            for _, step in pipeline.steps[1:-1]:
                matrix = step.transform(matrix)
            form = Form({"row" if ids is None else reader.id: "id", **values}, goal.labels)
            keys = np.arange(rows + 1, rows + 1 + len(cells.frame)) if ids is None else ids.to_numpy(object)
            table = form.fill(goal, keys, head.values(matrix), head.standing.threshold)
            table.to_csv(stream, index=False, header=not rows, lineterminator="\n")
            rows += len(table)
    for warning in [*cells.notes, *warnings][:20]:
        say(f"Warning: {warning}")
    return head.standing.name, rows
