"""The command `predict`, and the checks of its options."""

from numbers import Real
from pathlib import Path

from harness.base.errors import InputError, count
from harness.base.settings import FILE_KEYS
from harness.question.objective import Objective, TwoClasses
from harness.question.output import free_name
from harness.report.text import say, spreadsheet_safe
from harness.results.monitoring import Monitor
from harness.results.new_rows import NewRows
from harness.results.stored import StoredRun
from harness.store.folder import holds_input, is_stream, output


def check_threshold(objective: Objective, threshold: float | None) -> None:
    if threshold is None:
        return
    if not isinstance(objective, TwoClasses):
        raise InputError(
            f"A threshold needs two classes, and this run's task is {objective.task}. Leave it out."
        )
    if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise InputError(
            f"The threshold {threshold!r} is not a probability. Give one from 0 to 1, such as 0.2."
        )


def refuse_overwriting(run: StoredRun, source: Path, to: Path) -> None:
    if to.is_dir() or to.suffix.lower() in (".parquet", ".xlsx", ".xls", ".gz", ".zip", ".toml", ".py"):
        raise InputError(f"--to {to} must name a CSV file.")
    if is_stream(to):
        return
    manifest = run.manifest
    inputs = [source, *(Path(manifest.settings[key]) for key in FILE_KEYS if key in manifest.settings)]
    is_named = to.exists() and any(file.exists() and to.samefile(file) for file in inputs)
    if is_named or any(holds_input(to, copy) for copy in manifest.copies.values()):
        raise InputError(f"--to {to} would overwrite an input. Name another file.")
    if run.folder.owns(to):
        raise InputError(f"--to {to} would overwrite a file of the run. Name another file.")


def predict_file(
    run: StoredRun, model: str | None, source: Path, to: Path, threshold: float | None, level: float | None
) -> list[str]:
    """Write the predictions a batch at a time. Return what was done, and the score if there is one."""
    refuse_overwriting(run, source, to)
    predictor = run.predictor(model)
    check_threshold(predictor.objective, threshold)
    intervals = None if level is None else run.intervals(model, level)
    batches, monitor = NewRows(run, predictor.parser, source), Monitor(run, model)
    positive, flagged = predictor.objective.positive_label, 0
    with output(to) as stream:
        for rows in batches:
            values = predictor.values(rows.features)
            table = predictor.table(batches.ids(rows), values, threshold, as_written=True)
            flagged += int((table.iloc[:, 1] == positive).sum()) if positive else 0
            if intervals and level:
                headers = [
                    free_name(f"{predictor.parser.target}_{end}", table, "predicted")
                    for end in ("low", "high")
                ]
                table[headers] = intervals.around(rows.features, values, level)
            table = table.rename(columns=spreadsheet_safe)
            table.to_csv(stream, index=False, header=batches.count == len(table), lineterminator="\n")
            monitor.add(rows, values)
    for warning in [*run.cautions(model), *batches.warnings()]:
        say(f"Warning: {warning}")
    lines = [f"Wrote {count(batches.count, 'prediction')} by {predictor.name} to {to}."]
    if positive is not None:
        lines[0] += f" The class {positive} is predicted for {count(flagged, 'row')}."
    if line := monitor.score_line():
        depends_on_threshold = threshold is not None and run.manifest.goal.metric.needs == "labels"
        lines.append(f"{line} That is at the run's own threshold." if depends_on_threshold else line)
    return lines
