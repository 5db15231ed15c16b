"""Exports one model of a finished run."""

import warnings
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from harness.base.errors import InputError, listing
from harness.base.pickling import PortablePickler
from harness.model.predictor import Predictor, Predictors
from harness.report.pages.card import model_card, needs_files
from harness.report.render.markdown import markdown
from harness.report.render.text import say
from harness.results.collecting import collect
from harness.results.export import environment, mlflow_files, staging
from harness.results.export.sql_file import export_sql
from harness.results.stored import StoredRun, predictors_of
from harness.store.writing import write, writing
from harness.tables.parsing.names import vocabulary
from harness.tables.parsing.withholding import sendable_parser, withheld
from harness.tables.related import sql

_FORMATS = ("mlflow", "sql")
_FILE_TYPES = vocabulary(
    "sql onnx ort pmml pfa pkl pickle joblib skops sav rds h5 hdf5 keras pb tflite pt pth safetensors gguf "
    "cbm ubj bst bin mlmodel mlpackage mojo jar json xml yaml yml toml txt csv xlsx parquet html md pdf py "
    "r c js java zip tar gz tgz"
)
_KINDS = {
    "number": "numbers",
    "date": "dates",
    "boolean": "true or false",
    "duration": "times",
    "verbatim": "ids",
}


def export(
    runs: list[StoredRun], model: str | None, to: Path, level: float | None = None, form: str | None = None
) -> str:
    """`runs` has one for each target. With a `level`, the model gives prediction intervals too."""
    suffix = to.suffix.lower().removeprefix(".")
    form = str(form or ("sql" if suffix == "sql" else "mlflow")).strip().lower()
    if form not in _FORMATS:
        raise InputError(
            f"There is no --format {form!r}. Choose mlflow, for a folder that Python serves, or sql."
        )
    if suffix in _FILE_TYPES and suffix != form and not to.is_dir():
        raise InputError(
            f"--to {to} names a .{suffix} file, which this export does not write. Name a folder for an "
            "MLflow model, as in --to model, or pass --format sql --to model.sql."
        )
    if form == "mlflow":
        return _export_mlflow(runs, model, to, level)
    if level is not None:
        raise InputError(
            "The SQL gives no prediction intervals. Leave out --interval or, for a range, run with "
            "--quantiles."
        )
    return export_sql(runs, model, to)


def _export_mlflow(runs: list[StoredRun], model: str | None, to: Path, level: float | None) -> str:
    predictors = list(map(_sendable, predictors_of(runs, model, level), runs))
    served = _served(predictors)
    for each in runs:
        _refuse_overwriting(each, to)
    parser, name = served.parser, listing(dict.fromkeys(each.name for each in predictors))
    examples = [each.example for each in runs]
    example = {column: cell for each in examples for column, cell in each.cells.items()}
    example, answer, fault = _answered(
        predictors, example, {name for each in runs for name in withheld(each.manifest.roles)}
    )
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
        _write(built, _sql_files(runs))
        environment.carry_code(built)
        packages, outside = environment.requirements(built)
        optional = [name for each in predictors for name in each.parser.history_columns]
        written = examples[0].written_names
        _write(built, mlflow_files.model_files(parser, example, optional, written, answer, packages))
        cards = (
            model_card(
                collect(each),
                own.name,
                inputs,
                answer.columns,
                outside,
                level if own.ranges else None,
                _sql_file(number, len(runs)),
            )
            for number, (each, own) in enumerate(zip(runs, predictors, strict=True), 1)
        )
        _write(built, {"MODEL_CARD.md": "\n".join(map(markdown, cards))})
    warnings = [text for each in runs for text in each.cautions(model)]
    if outside:
        warnings.append(needs_files(outside))
    if fault:
        warnings.append(f"The example request is made up, and fails your schema. Edit the example. {fault}")
    for warning in warnings:
        say(f"Warning: {warning}")
    return f"Exported {name} to {to}. MODEL_CARD.md there says how to serve it."


def _sql_files(runs: list[StoredRun]) -> dict[str, str]:
    """Several targets have a file each, since each has windows and columns of its own."""
    return {
        _sql_file(number, len(runs)): sql.script(run.history)
        for number, run in enumerate(runs, 1)
        if run.history and run.history.generated
    }


def _served(predictors: list[Predictor]) -> Predictor | Predictors:
    return predictors[0] if len(predictors) == 1 else Predictors(tuple(predictors))


def _sql_file(number: int, targets: int) -> str:
    return f"features_{number}.sql" if targets > 1 else "features.sql"


def _sendable(predictor: Predictor, run: StoredRun) -> Predictor:
    return predictor.reading_with(sendable_parser(predictor.parser, run.manifest.roles))


def _answered(
    predictors: list[Predictor], example: dict[str, Any], private: set[str]
) -> tuple[dict[str, Any], pd.DataFrame, str]:
    """Return the example that the model takes, its answer, and why the schema refuses it, if it does."""
    blank = {name: None if name in private else cell for name, cell in example.items()}
    unchecked = [each.reading_with(replace(each.parser, checks=None)) for each in predictors]
    faults: list[InputError] = []
    for models, cells in product((predictors, unchecked), (example, blank)):
        try:
            with warnings.catch_warnings(action="ignore"):
                answer = _served(models).predict(pd.DataFrame([cells]))
        except InputError as error:
            faults.append(error)
        else:
            return cells, answer, str(faults[0]) if models is unchecked else ""
    raise InputError(
        f"The model fails on a made-up example row, so it would fail on other new rows too. {faults[0]}"
    )


def _write(folder: Path, texts: dict[str, str]) -> None:
    for name, text in texts.items():
        write(folder / name, text.encode(errors="replace"))


def _refuse_overwriting(run: StoredRun, to: Path) -> None:
    if run.owns(to):
        raise InputError(f"--to {to} is a part of the run. Name another folder.")
    with writing(to):
        staging.refuse_overwriting(to)
