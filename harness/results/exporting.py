"""Exports one model of a finished run."""

import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import pandas as pd

from harness.base.errors import InputError, listing
from harness.base.pickling import PortablePickler
from harness.model.predictor import Predictors
from harness.report.card import model_card, needs_files
from harness.report.markdown import markdown
from harness.report.text import say
from harness.results.collecting import collect
from harness.results.export import environment, mlflow_files, staging
from harness.results.stored import StoredRun
from harness.store.folder import Folder, write, writing
from harness.tables.dataset.table_parser import TableParser
from harness.tables.files.cells import Cells, as_text
from harness.tables.files.formats import read_batches

_KINDS = {
    "number": "numbers",
    "date": "dates",
    "boolean": "true or false",
    "duration": "times",
    "verbatim": "ids",
}


def export(runs: list[StoredRun], model: str | None, to: Path) -> str:
    """`runs` has one for each target."""
    run, predictors = runs[0], [each.predictor(model) for each in runs]
    served = predictors[0] if len(runs) == 1 else Predictors(tuple(predictors))
    for each in runs:
        _refuse_overwriting(each.folder, to)
    parser, name = served.parser, listing(dict.fromkeys(each.name for each in predictors))
    copy = run.folder.path / run.manifest.copies["train"]
    with closing(read_batches(copy, parser.dialect, parser.expected)) as batches:
        cells = next(batches)
    example = _example(cells, list(run.manifest.roles), parser)
    with warnings.catch_warnings(action="ignore"):
        answer = served.predict(pd.DataFrame([example]))
    inputs: dict[str, list[str]] = {}
    for column in (each for each in parser.columns if each.name in example):
        is_used = column.name in parser.roles or parser.features
        inputs.setdefault(_KINDS.get(column.kind, "text") if is_used else "not needed", []).append(
            column.name
        )
    with writing(to), staging.staged(to) as built:
        with (built / "model.pkl").open("wb") as stream:
            PortablePickler(stream).dump(served)
        _write(built, mlflow_files.example_files(example))
        environment.carry_code(built)
        packages, outside = environment.requirements(built)
        _write(built, mlflow_files.model_files(parser, example, cells.written_names, answer, packages))
        cards = (
            model_card(collect(each), own.name, inputs, answer.columns, outside)
            for each, own in zip(runs, predictors, strict=True)
        )
        _write(built, {"MODEL_CARD.md": "\n".join(map(markdown, cards))})
    for warning in [
        *(text for each in runs for text in each.cautions(model)),
        *([needs_files(outside)] if outside else []),
    ]:
        say(f"Warning: {warning}")
    return f"Exported {name} to {to}. MODEL_CARD.md there says how to serve it."


def _write(folder: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        write(folder / name, text.encode(errors="replace"))


def _refuse_overwriting(folder: Folder, to: Path) -> None:
    if folder.owns(to):
        raise InputError(f"--to {to} is a part of the run. Name another folder.")
    with writing(to):
        staging.refuse_overwriting(to)


def _example(cells: Cells, names: list[str], parser: TableParser) -> dict[str, Any]:
    """Return the fullest of the first training rows, without its target. Plain numbers are numbers."""
    rows = cells.frame.iloc[:100]
    best, example = int(rows.count(axis=1).argmax()), dict[str, Any]()
    columns = {column.name: column for column in parser.columns}
    for name in names:
        is_read = name in columns or name == parser.id or parser.checks
        if name == parser.target or not is_read or not (found := cells.find(name)):
            continue
        cell: Any = as_text(rows[found]).iloc[best]
        column = columns.get(name)
        if column and column.kind == "number" and not (column.written and column.written.units - {""}):
            cell = float(column.parse(cells, parser.dialect.decimal, [])[0].iloc[best])
            cell = int(cell) if cell.is_integer() and abs(cell) < 2**53 else cell
        example[name] = None if pd.isna(cell) else cell
    return example
