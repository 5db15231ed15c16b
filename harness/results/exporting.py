"""Exports one model of a finished run."""

import warnings
from pathlib import Path

import pandas as pd

from harness.base.errors import InputError, listing
from harness.base.pickling import PortablePickler
from harness.model.predictor import Predictors
from harness.report.pages.card import model_card, needs_files
from harness.report.render.markdown import markdown
from harness.report.render.text import say
from harness.results.collecting import collect
from harness.results.export import environment, mlflow_files, staging
from harness.results.stored import StoredRun, predictors_of
from harness.store.folder import write, writing

_KINDS = {
    "number": "numbers",
    "date": "dates",
    "boolean": "true or false",
    "duration": "times",
    "verbatim": "ids",
}


def export(runs: list[StoredRun], model: str | None, to: Path, level: float | None = None) -> str:
    """`runs` has one for each target. With a `level`, the model gives prediction intervals too."""
    predictors = predictors_of(runs, model, level)
    served = predictors[0] if len(runs) == 1 else Predictors(tuple(predictors))
    for each in runs:
        _refuse_overwriting(each, to)
    parser, name = served.parser, listing(dict.fromkeys(each.name for each in predictors))
    examples = [each.example for each in runs]
    example = {column: cell for each in examples for column, cell in each.cells.items()}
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
        _write(built, mlflow_files.model_files(parser, example, examples[0].written_names, answer, packages))
        cards = (
            model_card(
                collect(each), own.name, inputs, answer.columns, outside, level if own.ranges else None
            )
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


def _refuse_overwriting(run: StoredRun, to: Path) -> None:
    if run.owns(to):
        raise InputError(f"--to {to} is a part of the run. Name another folder.")
    with writing(to):
        staging.refuse_overwriting(to)
