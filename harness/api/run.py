"""A finished run, as Python sees it: using it, opening it, and comparing it with another."""

import copy
import os
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from harness import executors
from harness.base.errors import InputError, NoModelError, nearest
from harness.model.predictor import Predictor
from harness.prepare.objects import as_files
from harness.question.output import OutputFormat
from harness.report import overview
from harness.report.check import content
from harness.report.content import quoted
from harness.report.diff import Difference
from harness.report.html import inline
from harness.report.pages import leaderboard_table, verdict
from harness.report.sections import for_terminal
from harness.report.summary import Summary
from harness.report.text import say
from harness.report.verdict import facts, headline, terms
from harness.report.warnings import warnings_of
from harness.results import checking, exporting, reporting
from harness.results.collecting import collect
from harness.results.explaining import reasons, reasons_by_target
from harness.results.new_rows import NewRows
from harness.results.packing import Packed, packed, unpacked
from harness.results.predicting import check_threshold
from harness.results.stored import StoredRun, runs_in
from harness.store.folder import Folder
from harness.store.log import LOG_FILE
from harness.store.targets import Targets, load_targets
from harness.tables.files.cells import find_name
from harness.tables.files.frames import as_frame
from harness.train import commands
from harness.train.inheriting import refit_command

File = str | os.PathLike[str]
Table = pd.DataFrame | File  # Or a Polars or Arrow table.


class Run:
    """A finished comparison. Get one from `compare` or `load`."""

    def __init__(self, stored: StoredRun, summary: Summary, has_files: bool = True) -> None:
        self._stored, self._summary, self._has_files = stored, summary, has_files
        names = [entry.name for entry, _ in summary.ranked]
        stored.hold(names[:1] if has_files else names, detach=not has_files)
        self._packed = None if has_files else packed(stored)

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The content of leaderboard.csv: a row for each model, the recommended one first."""
        return leaderboard_table(self._summary)

    @property
    def summary(self) -> dict[str, Any]:
        """The verdict, as in summary.json."""
        return copy.deepcopy(verdict(self._summary))

    def oof(self, model: str | None = None) -> pd.DataFrame:
        """Return the out-of-fold predictions: each made by a model that was trained without that row.

        Args:
            model: The name of a row of the leaderboard. By default, the first row.

        Returns:
            A row for each predicted training row and repeat, with `row`, `repeat`, `fold`, `id`, `actual`,
                `prediction` and each class's probability. `row` counts the rows that have a target, from 0.
        """
        summary, name = self._summary, self._name(model)
        entry, standing = next(pair for pair in summary.ranked if pair[0].name == name)
        rows, goal, target = summary.rows, summary.goal, summary.manifest.target
        values, actual = entry.out_of_fold(goal), rows.truth.y
        repeat, fold = np.divmod(rows.truth.fold, int(rows.folds.max()) + 1)
        numbers, ids = summary.names.numbers, summary.names.ids
        row = rows.predicted if numbers is None else numbers[rows.predicted]
        columns: dict[str, Any] = {"row": row, "repeat": repeat, "fold": fold}
        if ids is not None:
            columns["id"] = ids[rows.predicted]
        columns["actual"] = goal.objective.decode(actual)
        table = OutputFormat(goal.objective.columns(target)).fill(
            goal.objective, None, values, standing.threshold
        )
        if goal.objective.outputs == 1 or goal.objective.labels:
            columns["prediction"] = table.pop(table.columns[0])
        columns |= {str(name): values for name, values in table.items()}
        return pd.DataFrame(columns).sort_values(["repeat", "row"], ignore_index=True)

    def pipeline(self, model: str | None = None) -> Pipeline:
        """Return a fitted scikit-learn Pipeline that takes the table's own columns.

        Args:
            model: The name of a row of the leaderboard. By default, the first row.

        Returns:
            A copy of its own, which can be pickled, or cloned and fitted on other rows.
        """
        return copy.deepcopy(self._predictor(model).pipeline)

    def predict(
        self, rows: Table, model: str | None = None, *, threshold: float | None = None
    ) -> NDArray[Any]:
        """Predict new rows. Rows that are unlike the training rows get a warning.

        Args:
            rows: New rows: a path, or a pandas, Polars or Arrow table with the training table's columns.
            model: The name of a row of the leaderboard. By default, the first row.
            threshold: For two classes, the probability from which a row gets the positive class. By default,
                the threshold that the run chose.

        Returns:
            The target's own labels, or numbers: one for each row. Several quantiles, or several targets, each
            have a column, in their order.
        """
        check_threshold(self._summary.goal.objective, threshold)
        predictor = self._predictor(model)
        return predictor.answers(self._apply(predictor, rows, predictor.values), threshold)

    def predict_proba(self, rows: Table, model: str | None = None) -> NDArray[Any]:
        """Predict the probability of each class.

        Args:
            rows: New rows: a path, or a pandas, Polars or Arrow table with the training table's columns.
            model: The name of a row of the leaderboard. By default, the first row.

        Returns:
            A row for each new row, and a column for each class in the order of `pipeline().classes_`.
        """
        if not self._summary.goal.objective.labels:
            raise InputError("A regression has no probabilities. Call predict.")
        predictor = self._predictor(model)
        return self._apply(predictor, rows, predictor.values)

    def predict_interval(self, rows: Table, level: float = 0.9, model: str | None = None) -> NDArray[Any]:
        """Predict a range for each row's true value. This is for a regression only.

        Args:
            rows: New rows: a path, or a pandas, Polars or Arrow table with the training table's columns.
            level: The share of true values that should lie inside their range, between 0 and 1.
            model: The name of a row of the leaderboard. By default, the first row.

        Returns:
            A row for each new row, with the low and the high end.
        """
        ranges, predictor = self._stored.ranges(self._name(model), level), self._predictor(model)
        return self._apply(predictor, rows, lambda part: ranges.around(part, predictor.values(part)))

    def explain(self, rows: Table, model: str | None = None) -> pd.DataFrame:
        """Say how much each column adds to each row's prediction, by Shapley values.

        Args:
            rows: New rows: a path, or a pandas, Polars or Arrow table with the training table's columns.
            model: The name of a row of the leaderboard. By default, the first row.

        Returns:
            The id, `base` (the mean prediction), `prediction`, and each feature's part of the difference.
        """
        return pd.concat(reasons(self._stored, self._name(model), _source(rows)), ignore_index=True)

    def check(
        self, rows: Table, against: "Run | File | None" = None, model: str | None = None
    ) -> dict[str, Any]:
        """Say whether the model still holds on new rows.

        Args:
            rows: New rows. If they have the target, the model is scored on them. If not, only their columns
                are compared with the training rows.
            against: Another run, or its folder, whose model is compared with this one on the same rows.
            model: The name of a row of the leaderboard. By default, the first row.

        Returns:
            The content of check.json, with `holds`, `advice`, `reasons` and the figures behind them.
        """
        other = against if isinstance(against, Run | None) else load(against)
        own, rivals = ([each._stored for each in run._each] if run else [] for run in (self, other))
        found = content(checking.check(own, model, source := _source(rows), rivals))
        _warn(found["warnings"], source, stacklevel=2)
        return found

    def refit(
        self,
        train: Table,
        out: File | None = None,
        *,
        test: Table | None = None,
        test_labels: Table | None = None,
        drop: str | Sequence[str] | None = None,
        model: str | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        fresh: bool = False,
    ) -> "Run":
        """Train the recommended model on a new or longer table, with no search. This run stays as it is.

        Args:
            train: The table to learn from, with the same columns as this run's.
            out: The new run's folder. Without it, no files are left.
            test: As for `compare`.
            test_labels: As for `compare`.
            drop: More columns to leave out, such as one that the table no longer has.
            model: The name of a row of the leaderboard. By default, the first row.
            jobs: As for `compare`.
            scheduler: As for `compare`.
            fresh: Whether to start over if `out` holds another run.

        Returns:
            A run of its own, with a new estimate, threshold and report.
        """

        def command(flags: dict[str, Any], job: commands.Job) -> commands.Fitted:
            to, _ = Path(flags.pop("out")), flags.pop("from_objects")
            with self._on_disk() as earlier:
                return commands.refit(earlier, model, flags, to, refit_command(flags, None, to, model), job)

        flags = {"train": train, "test": test, "test_labels": test_labels, "drop": drop, "out": out}
        return fitted_run(flags, jobs, scheduler, fresh, command)

    def export(self, to: File, model: str | None = None, *, interval: float | None = None) -> Path:
        """Write the model as an MLflow model folder, which serves without harness.

        Args:
            to: A new or empty folder, or an earlier export.
            model: The name of a row of the leaderboard. By default, the first row.
            interval: For a regression, a level such as 0.9. The served model then gives each row's range too.

        Returns:
            The folder.
        """
        with self._on_disk() as runs:
            exporting.export(runs, model, Path(to), interval)
        return Path(to)

    @property
    def _each(self) -> list["Run"]:
        """The run of each target."""
        return [self]

    @contextmanager
    def _on_disk(self) -> Iterator[list[StoredRun]]:
        """Yield each target's run with its folder. A run that has none gets one for the block."""
        with ExitStack() as stack:
            for run in (each for each in self._each if not each._packed):
                run._stored.require_unchanged()
            yield [
                stack.enter_context(unpacked(run._packed)) if run._packed else run._stored
                for run in self._each
            ]

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._packed or packed(self._stored),)

    def _apply(
        self, predictor: Predictor, rows: Table, function: Callable[[pd.DataFrame], NDArray[Any]]
    ) -> NDArray[Any]:
        """Return the function of each batch's features, joined, and warn of what reading them found."""
        batches = NewRows(self._stored, predictor.parser, source := _source(rows))
        parts = [function(batch.features) for batch in batches]
        batches.require_rows()
        _warn(batches.warnings(), source, stacklevel=3)
        return np.concatenate(parts)

    def _predictor(self, model: str | None) -> Predictor:
        return self._stored.predictor(self._name(model))

    def _name(self, model: str | None) -> str:
        names = [entry.name for entry, _ in self._summary.ranked]
        if not names or model not in [None, *names]:
            raise InputError(
                f"There is no result for {model or 'any model'!r}. {nearest(model or '', names)}"
            )
        return model or names[0]

    def __getitem__(self, target: str) -> "Run":
        """Return the run of one target. With several targets, most other methods need that."""
        if target != self._summary.manifest.target:
            raise KeyError(f"The run has no target {target!r}, but {self._summary.manifest.target!r}.")
        return self

    def __repr__(self) -> str:
        return for_terminal(self._summary, self._has_files)

    def _repr_html_(self) -> str:
        summary = self._summary
        lines = [*facts(summary), *(f"Warning: {quoted(warning)}" for warning in warnings_of(summary))]
        top, items = (
            inline(f"{headline(summary)} {terms(summary)}"),
            "".join(f"<li>{inline(line)}</li>" for line in lines),
        )
        columns = ["model", "status", "estimate", "estimate_low", "estimate_high", "tied_with_best", "cv"]
        table = self.leaderboard[[*columns, "cv_precision", "cv_recall", "train", "test", "trials", "reason"]]
        shown = table.dropna(axis=1, how="all").astype(object).map(lambda cell: "" if pd.isna(cell) else cell)
        rendered = shown.to_html(index=False, float_format="{:.4g}".format)
        # The class keeps a notebook from reading text between two dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{top}</p><ul>{items}</ul>{rendered}</div>'


class _Runs(Run):
    """A run of several targets. What needs a single one says so."""

    def __init__(self, targets: Targets, runs: list[Run], folder: Folder | None) -> None:
        self._targets, self._runs, self._folder = targets, runs, folder
        self._summaries = [run._summary for run in runs]

    def __getattr__(self, name: str) -> Any:
        if name not in ("_stored", "_summary"):
            raise AttributeError(name)
        raise InputError(
            f"This run has several targets. Choose one first, as in run[{self._targets.names[0]!r}]."
        )

    def __getitem__(self, target: str) -> Run:
        if (name := find_name(str(target), self._targets.names)) is None:
            raise KeyError(f"The run has no target {target!r}. {nearest(str(target), self._targets.names)}")
        return self._runs[self._targets.names.index(name)]

    @property
    def _each(self) -> list[Run]:
        return self._runs

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored_several, (self._targets.model_dump_json(), self._runs)

    @property
    def leaderboard(self) -> pd.DataFrame:
        return overview.leaderboard_table(self._targets, self._summaries)

    @property
    def summary(self) -> dict[str, Any]:
        return copy.deepcopy(overview.verdict(self._targets, self._summaries))

    def predict(
        self, rows: Table, model: str | None = None, *, threshold: float | None = None
    ) -> NDArray[Any]:
        columns = [run.predict(rows, model, threshold=threshold) for run in self._runs]
        is_mixed = len({each.dtype for each in columns}) > 1
        return np.column_stack([each.astype(object) if is_mixed else each for each in columns])

    def explain(self, rows: Table, model: str | None = None) -> pd.DataFrame:
        stored = [run._stored for run in self._runs]
        return pd.concat(reasons_by_target(stored, model, _source(rows)), ignore_index=True)

    def __repr__(self) -> str:
        return overview.for_terminal(self._targets, self._summaries, self._folder)

    def _repr_html_(self) -> str:
        pairs = zip(self._targets.names, self._runs, strict=True)
        return "".join(f"<h3>{inline(quoted(name))}</h3>{run._repr_html_()}" for name, run in pairs)


def _source(rows: Table) -> Path | pd.DataFrame:
    return Path(rows) if isinstance(rows, str | os.PathLike) else as_frame(rows, "Rows")


def _warn(texts: Iterable[str], source: Path | pd.DataFrame, stacklevel: int) -> None:
    for text in texts:
        if isinstance(source, Path):
            say(f"Warning: {text}")
        else:
            warnings.warn(text, stacklevel=stacklevel + 1)


def fitted_run(
    flags: dict[str, Any],
    jobs: int | None,
    scheduler: str | None,
    fresh: bool,
    command: Callable[[dict[str, Any], commands.Job], commands.Fitted],
) -> Run:
    """Run a command on files that stand for the objects among the flags. Without `out`, it leaves none."""
    started, out = time.monotonic(), flags["out"]
    # The workers end first, since Windows cannot remove a file that they have mapped.
    with tempfile.TemporaryDirectory() as scratch, closing(executors.start(jobs, scheduler)) as executor:
        flags, titles = as_files(flags | {"out": out or Path(scratch, "run")}, Path(scratch))
        try:
            fitted = command(flags, commands.Job(executor, started, fresh, then_report=out is not None))
        except (InputError, NoModelError) as error:
            message = str(error) + (
                "" if out or LOG_FILE not in str(error) else "\nPass out= to keep that log."
            )
            for path, title in titles.items():
                message = message.replace(str(path), title)
            raise type(error)(message) from None
        runs = [Run(*each, has_files=out is not None) for each in fitted.runs]
    return _Runs(fitted.targets, runs, Folder(Path(out)) if out else None) if fitted.targets else runs[0]


def _restored(files: Packed) -> Run:
    """Pickles name this function, so it must stay here."""
    with unpacked(files) as stored:
        return Run(stored, collect(stored), has_files=False)


def _restored_several(targets: str, runs: list[Run]) -> Run:
    """Pickles name this one too."""
    return _Runs(Targets.model_validate_json(targets), runs, None)


def load(folder: File) -> Run:
    """Open a stored run. Its folder holds code, so open only folders that you trust.

    Args:
        folder: The run's folder, as `out` or `--out` named it.

    Returns:
        The run, as `compare` returned it.
    """
    home = Folder(Path(folder))
    runs = [Run(stored, collect(stored)) for stored in runs_in(home)]
    return _Runs(targets, runs, home) if (targets := load_targets(home)) else runs[0]


def diff(run_a: Run | File, run_b: Run | File) -> Difference:
    """Say whether a change helped, by comparing two runs on the same rows and metric.

    Args:
        run_a: The run before the change, or its folder.
        run_b: The run after the change, or its folder.

    Returns:
        An object with `difference` (B less A), its 95% interval `low` and `high`, and `better`: "A", "B",
            or None if the difference could be chance. It prints as a short report.
    """
    first, second = (run if isinstance(run, Run) else load(run) for run in (run_a, run_b))
    return reporting.diff(first._summary, second._summary)
