"""Scores new rows with a finished run."""

from collections.abc import Iterator
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.base.errors import InputError, describe, nearest
from harness.base.settings import FILE_KEYS
from harness.model.pipeline_steps import FINAL_STEPS, ReadRows
from harness.question.metrics import Goal
from harness.question.output import OutputFormat
from harness.report.text import say
from harness.results.monitoring import Monitor
from harness.results.past import Past
from harness.stats.ranking import Ranking, Standing
from harness.store.conclusion import load_conclusion
from harness.store.folder import Folder, holds_input, is_stream, output
from harness.store.manifest import Manifest, load_manifest
from harness.store.models import PARSER, load_model
from harness.store.trials import load_predictions
from harness.tables.dataset.table_parser import TableParser
from harness.tables.files.cells import Cells
from harness.tables.files.formats import read_batches


def saved_pipeline(folder: Folder, model: str | None) -> Pipeline:
    """Returns a row of the leaderboard, by default the first, as a fitted pipeline over the raw columns."""
    return _assembled(folder, load_manifest(folder), _chosen(folder, model)[1])


def _chosen(folder: Folder, model: str | None) -> tuple[Ranking, Standing]:
    if (conclusion := load_conclusion(folder)) is None:
        raise InputError(
            f"The search has not finished. To finish it, run: harness search --out {folder.path}"
        )
    standings = {each.name: each for each in conclusion.ranking.standings} if conclusion.ranking else {}
    if model is None and not standings.keys() - {"baseline"}:
        raise InputError(f"{folder.path} has no fitted model. Its leaderboard gives the reasons.")
    name = model or next(iter(standings))
    if name not in standings:
        raise InputError(f"{folder.path} has no fitted model {name!r}. {nearest(name, standings)}")
    assert conclusion.ranking
    return conclusion.ranking, standings[name]


def _assembled(folder: Folder, manifest: Manifest, row: Standing) -> Pipeline:
    saved = [load_model(folder, manifest, key) for key in row.members]
    read = ReadRows(load_model(folder, manifest, PARSER), tuple({code for used, _ in saved for code in used}))
    members, weights = [pipeline for _, pipeline in saved], list(row.members.values())
    # A single model's preprocessing steps are the pipeline's own, so that `pipeline[:-1]` gives its matrix.
    steps, members = (members[0].steps[:-1], [members[0][-1]]) if len(members) == 1 else ([], members)
    kind = FINAL_STEPS[manifest.goal.objective.estimator_kind]
    model = kind(row.name, members, weights, row.inverse_temperature, row.threshold, manifest.goal.objective)
    model.max_deviation, model.members_ = row.max_deviation, members
    return Pipeline([("read", read), *steps, ("model", model)])


def checked_threshold(goal: Goal, threshold: float) -> float:
    if goal.objective.task != "binary":
        raise InputError(
            f"A threshold needs two classes, and this run's task is {goal.objective.task}. Leave it out."
        )
    if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise InputError(
            f"The threshold {threshold!r} is not a probability. Give one from 0 to 1, such as 0.2."
        )
    return float(threshold)


def values_of(pipeline: Pipeline, matrix: Any) -> Any:
    try:
        for _, step in pipeline.steps[1:-1]:
            matrix = step.transform(matrix)
        return pipeline[-1].values(matrix)
    except Exception as error:
        raise InputError(
            f"{pipeline[-1].name} failed on these rows: {describe(error)}. Try another --model."
        ) from error


def refuse_overwriting(folder: Folder, source: Path, to: Path) -> None:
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


class NewRows:
    """Reads them a batch at a time, and gathers the warnings."""

    def __init__(self, parser: TableParser, source: Path | pd.DataFrame) -> None:
        self._parser, self._source, self.count = parser, source, 0
        self._notes, self._warnings = list[str](), list[list[str]]()

    def __iter__(self) -> Iterator[tuple[Cells, pd.DataFrame, pd.Series]]:
        """Yields the cells, the features, and the ids or row numbers under their header."""
        parser = self._parser
        for cells in read_batches(self._source, parser.dialect, parser.expected):
            self._warnings.append([])
            parsed, ids, self._notes = parser.read(cells, self._warnings[-1]), parser.ids(cells), cells.notes
            self._warnings[-1] += parser.unseen_warnings(parsed)
            features = parsed.features
            numbers = pd.Series(self.count + 1 + np.arange(len(features)), name="row")
            self.count += len(features)
            if len(features):
                yield cells, features, numbers if ids is None else ids.astype(object).rename(parser.id)

    def warnings(self) -> list[str]:
        return [*self._notes[:20], *_merged(self._warnings)]


def predict_file(
    folder: Folder, model: str | None, source: Path, to: Path, threshold: float | None, level: float | None
) -> list[str]:
    """Writes the predictions a batch at a time. Returns what was done, and the score if there is one."""
    refuse_overwriting(folder, source, to)
    manifest, (ranking, standing) = load_manifest(folder), _chosen(folder, model)
    pipeline, past = _assembled(folder, manifest, standing), Past(folder, manifest, level is not None)
    parser, goal, intervals = pipeline[0].parser, manifest.goal, None
    cut = standing.threshold if threshold is None else checked_threshold(goal, threshold)
    if level is not None:
        past.refuse_classes()
        members = {key: load_predictions(folder, manifest.families, key) for key in standing.members}
        intervals = past.intervals(standing.blend(goal.objective, members), level)
    values = goal.objective.columns(parser.target)
    rows, monitor = NewRows(parser, source), Monitor(past, parser)
    with output(to) as stream:
        for cells, features, ids in rows:
            columns, predictions = (
                OutputFormat({str(ids.name): "id", **values}, goal.objective.labels),
                values_of(pipeline, features),
            )
            table = columns.fill(goal.objective, ids.to_numpy(), predictions, cut)
            if intervals and level:
                table[[f"{parser.target}_low", f"{parser.target}_high"]] = intervals.around(
                    features, predictions, level
                )
            table.to_csv(stream, index=False, header=rows.count == len(table), lineterminator="\n")
            monitor.add(cells, features, predictions)
    for warning in [*rows.warnings(), *monitor.warnings()]:
        say(f"Warning: {warning}")
    expected = ranking if standing is ranking.standings[0] else standing
    # A score is for the run's own threshold, as the range is.
    scores = monitor.score_lines((expected.estimate, expected.low, expected.high), standing.threshold)
    own_cut = " That is at the run's own threshold." * (
        threshold is not None and goal.metric.needs == "labels"
    )
    return [
        f"Wrote {rows.count:,} predictions by {standing.name} to {to}.",
        *(line + own_cut for line in scores),
    ]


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
