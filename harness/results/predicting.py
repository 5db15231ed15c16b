"""The command `predict`, and the checks of its options."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from harness.base.errors import InputError, count
from harness.base.settings import files_of
from harness.base.table_paths import DATABASES
from harness.model.predictor import Predictor
from harness.question.kind import Objective
from harness.question.output import side_by_side
from harness.report.render.content import as_plain
from harness.report.render.csv import csv_text
from harness.report.render.text import say
from harness.report.sections.validation import agreement_lines, score_line
from harness.results.monitoring import Monitor
from harness.results.new_rows import NewRows
from harness.results.stored import StoredRun, for_those_that_suit, predictors_of
from harness.store.folder import holds_input
from harness.store.writing import is_stream, output

_NOT_CSV = (".parquet", ".xlsx", ".xls", ".gz", ".zip", ".toml", ".py", *DATABASES)


def check_threshold(objective: Objective, threshold: float | None) -> None:
    if threshold is not None:
        objective.check_threshold(threshold)


def refuse_overwriting(run: StoredRun, sources: list[Path], to: Path) -> None:
    if to.is_dir() or to.suffix.lower() in _NOT_CSV:
        raise InputError(f"--to {to} must name a CSV file.")
    if is_stream(to):
        return
    manifest = run.manifest
    inputs = [*sources, *files_of(manifest.settings).values()]
    inputs += [each.file for each in run.settings.related.values()]
    inputs += [each for each in run.related.values() if isinstance(each, Path)]
    is_named = to.exists() and any(file.exists() and to.samefile(file) for file in inputs)
    if is_named or any(holds_input(to, copy) for copy in manifest.copies.values()):
        raise InputError(f"--to {to} would overwrite an input. Name another file.")
    if run.owns(to):
        raise InputError(f"--to {to} would overwrite a file of the run. Name another file.")


class _TargetColumns:
    """One target's columns of the file that `predict` writes, a batch at a time."""

    def __init__(
        self, run: StoredRun, model: str | None, predictor: Predictor, source: Path, threshold: float | None
    ) -> None:
        self._run, self.predictor, self._threshold = run, predictor, threshold
        self._flagged: Counter[str] = Counter()
        check_threshold(predictor.objective, threshold)
        self.batches, self._monitor = NewRows(run, predictor.parser, source), Monitor(run, model, [])

    def __iter__(self) -> Iterator[pd.DataFrame]:
        predictor = self.predictor
        for rows in self.batches:
            values, ids = predictor.values(rows.features), self.batches.ids(rows)
            table = predictor.table(ids, rows.features, values, self._threshold, as_written=True)
            self._flagged.update(predictor.objective.flagged(values, predictor.threshold(self._threshold)))
            self._monitor.add(rows, values)
            yield table

    def lines(self, to: Path) -> Iterator[str]:
        """Yield what was done, and the score if there is one."""
        line = f"Wrote {count(self.batches.count, 'prediction')} by {self.predictor.name} to {to}."
        for label, rows in self._flagged.items():
            line += f" The class {label} is predicted for {count(rows, 'row')}."
        yield line
        try:
            labelled = self._monitor.labelled()
        except InputError as error:
            yield f"The rows are not scored. {error}"
            return
        if labelled:
            scored = score_line(self._run.manifest, labelled.validation, labelled.is_sample)
            has_other_cut = self._threshold is not None and self._run.manifest.goal.metric.needs == "labels"
            yield f"{scored} That is at the run's own threshold." if has_other_cut else scored
            if labelled.validation.is_worse or labelled.validation.biased:
                lines = agreement_lines(self._run.manifest, labelled.validation.biased)
                yield as_plain(" ".join([*lines, "For a verdict and advice, run `harness check`."]))


def predict_file(
    runs: list[StoredRun],
    model: str | None,
    source: Path,
    to: Path,
    threshold: float | None,
    level: float | None,
) -> list[str]:
    """Write the predictions for each target. The threshold and the level apply to those that they suit."""
    thresholds = for_those_that_suit(threshold, [run.manifest.goal.objective.takes_threshold for run in runs])
    parts = []
    for run, predictor, own in zip(runs, predictors_of(runs, model, level), thresholds, strict=True):
        refuse_overwriting(run, [source], to)
        parts.append(_TargetColumns(run, model, predictor, source, own))
    with output(to) as stream:
        for number, tables in enumerate(zip(*parts, strict=True)):
            table = side_by_side(list(tables), [run.manifest.target for run in runs])
            stream.write(csv_text(table, as_read=table.columns, has_header=not number))
    cautions = [text for run in runs for text in run.cautions(model)]
    for warning in dict.fromkeys([*cautions, *(text for part in parts for text in part.batches.warnings())]):
        say(f"Warning: {warning}")
    prefixes = [f"{run.manifest.target}: " if len(runs) > 1 else "" for run in runs]
    return [prefix + line for prefix, part in zip(prefixes, parts, strict=True) for line in part.lines(to)]
