"""The Python interface: `compare`, `load` and the run that they return."""

import copy
import html
import os
import tempfile
import time as clock
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from harness import executors
from harness.errors import InputError, NoModelError, nearest
from harness.report.leaderboard import terminal
from harness.report.pages import leaderboard_table, verdict
from harness.report.summary import Summary
from harness.report.text import say
from harness.stages import commands
from harness.stages.collecting import collect
from harness.stages.predicting import saved_pipeline
from harness.store.folder import Folder
from harness.store.log import LOG_FILE
from harness.submissions.format import class_columns
from harness.tables.dataset.target import typed_labels
from harness.tables.files.formats import read_table
from harness.tables.files.frames import as_frame, storable

File = str | os.PathLike[str]
Table = pd.DataFrame | File  # Or a Polars or Arrow table.
_TABLES = ("train", "test", "test_labels", "sample_submission")


class Run:
    """A finished comparison. Get one from `compare` or `load`."""

    def __init__(self, summary: Summary) -> None:
        self._summary = summary
        self._pipelines: dict[str, Pipeline] = {}
        self._on_disk = True

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The rows of leaderboard.csv."""
        return leaderboard_table(self._summary)

    @property
    def summary(self) -> dict[str, Any]:
        """The verdict, as in summary.json."""
        return copy.deepcopy(verdict(self._summary))

    def oof(self, model: str | None = None) -> pd.DataFrame:
        """Out-of-fold predictions: a line for each predicted training row and repeat."""
        summary, name = self._summary, self._name(model)
        entry, standing = next(pair for pair in summary.ranked if pair[0].name == name)
        rows, goal, target = summary.rows, summary.goal, summary.manifest.target
        values, actual = entry.out_of_fold(goal), rows.truth.y
        repeat, fold = np.divmod(rows.truth.fold, int(rows.folds.max()) + 1)
        columns: dict[str, Any] = {"row": rows.predicted, "repeat": repeat, "fold": fold}
        if summary.ids is not None:
            columns["id"] = summary.ids[rows.predicted]
        if goal.classifies:
            labels = typed_labels(goal.labels, summary.manifest.label_type)
            columns |= {
                "actual": labels[actual],
                "prediction": labels[goal.decide(values, standing.threshold)],
            }
            columns |= dict(zip(class_columns(goal, target), values.T, strict=True))
        else:
            columns |= {"actual": actual, "prediction": values}
        return pd.DataFrame(columns).sort_values(["repeat", "row"], ignore_index=True)

    def pipeline(self, model: str | None = None) -> Pipeline:
        """A fitted scikit-learn pipeline that takes the raw columns. It is the caller's own copy."""
        return copy.deepcopy(self._pipeline(model))

    def predict(self, rows: Table, model: str | None = None) -> NDArray[Any]:
        """The target's own labels, or numbers."""
        return self._apply("predict", rows, model)

    def predict_proba(self, rows: Table, model: str | None = None) -> NDArray[Any]:
        """A column for each class, in the order of `pipeline().classes_`."""
        if not self._summary.goal.classifies:
            raise InputError("A regression has no probabilities. Call predict.")
        return self._apply("predict_proba", rows, model)

    def _apply(self, method: str, rows: Table, model: str | None) -> NDArray[Any]:
        pipeline = self._pipeline(model)
        if not isinstance(rows, str | os.PathLike):
            return np.asarray(getattr(pipeline, method)(rows))
        parser, warnings = pipeline[0].parser, list[str]()
        cells = read_table(Path(rows), parser.dialect, parser.expected)
        features = parser.read(cells, warnings)
        for warning in [*cells.notes, *warnings]:
            say(f"Warning: {warning}")
        return np.asarray(getattr(pipeline[1:], method)(features))

    def _name(self, model: str | None) -> str:
        names = [entry.name for entry, _ in self._summary.ranked]
        if not names or model not in [None, *names]:
            raise InputError(
                f"There is no result for {model or 'any model'!r}. {nearest(model or '', names)}"
            )
        return model or names[0]

    def _pipeline(self, model: str | None) -> Pipeline:
        name = self._name(model)
        if name not in self._pipelines:
            if not self._on_disk:
                raise InputError(f"The time budget left {name} without a refit. Compare with more time.")
            self._pipelines[name] = saved_pipeline(self._summary.folder, name)
        return self._pipelines[name]

    def _load_pipelines(self) -> None:
        """Makes the run independent of its folder."""
        for entry, _ in self._summary.ranked:
            with suppress(InputError):
                self._pipeline(entry.name)
        self._on_disk = False

    def __repr__(self) -> str:
        return terminal(self._summary, self._on_disk)

    def _repr_html_(self) -> str:
        headline = html.escape(repr(self).partition("\n\n")[0])
        warnings = "".join(f"<li>{html.escape(warning)}</li>" for warning in self._summary.warnings)
        table = self.leaderboard.loc[:, :"seconds"].dropna(axis=1, how="all")
        rendered = table.to_html(index=False, na_rep="", float_format="{:.4g}".format)
        return f"<p>{headline}</p><ul>{warnings}</ul>{rendered}"


def compare(
    train: Table | None = None,
    target: str | None = None,
    *,
    test: Table | None = None,
    test_labels: Table | None = None,
    sample_submission: Table | None = None,
    dataset: File | None = None,
    features: File | None = None,
    id: str | None = None,
    drop: str | Sequence[str] | None = None,
    weight: str | None = None,
    group: str | None = None,
    time_column: str | None = None,
    task: str | None = None,
    metric: str | None = None,
    positive: object = None,
    folds: int | None = None,
    repeats: int | None = None,
    columns: Mapping[str, Any] | None = None,
    missing: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    models: str | Sequence[str] | None = None,
    spaces: File | None = None,
    trials: int | None = None,
    time: float | None = None,
    trial_timeout: float | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: File | None = None,
    fresh: bool = False,
) -> Run:
    """Does what `harness all` does, with its flags as keywords. Without `out`, it leaves no files."""
    flags = {name: value for name, value in locals().items() if name not in ("jobs", "scheduler", "fresh")}
    started = clock.monotonic()
    with closing(executors.start(jobs, scheduler)) as executor, tempfile.TemporaryDirectory() as scratch:
        # The run keeps a copy of each table, so a DataFrame takes the same path as a file.
        names = [name for name in _TABLES if not isinstance(flags[name], str | os.PathLike | None)]
        frames = {name: Path(scratch, f"{name}.parquet") for name in names}
        for name, path in frames.items():
            storable(as_frame(flags[name], f"`{name}`"), f"The {name} DataFrame").to_parquet(path)
        try:
            flags |= {**frames, "out": out or Path(scratch, "run")}
            run = Run(commands.fit_run(flags, executor, started, fresh, then_report=out is not None))
        except (InputError, NoModelError) as error:
            message = str(error) + (
                "" if out or LOG_FILE not in str(error) else "\nPass out= to keep that log."
            )
            for name, path in frames.items():
                message = message.replace(str(path), f"The {name} DataFrame")
            raise type(error)(message) from None
        if out is None:
            run._load_pipelines()
    return run


def load(folder: File) -> Run:
    """Opens a run's folder. Its models hold code, so open only folders that you trust."""
    return Run(collect(Folder(Path(folder))))
