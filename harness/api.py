"""The Python interface: `compare`, `load`, the run that they return, and `diff`."""

import copy
import os
import tempfile
import time as clock
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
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
from harness.prepare.targets import with_targets
from harness.question.output import OutputFormat
from harness.report import overview
from harness.report.content import quoted
from harness.report.diff import Difference
from harness.report.html import inline
from harness.report.pages import leaderboard_table, verdict
from harness.report.sections import for_terminal
from harness.report.summary import Summary
from harness.report.text import say
from harness.report.verdict import facts, headline, terms
from harness.report.warnings import warnings_of
from harness.results import reporting
from harness.results.collecting import collect
from harness.results.explaining import reasons, reasons_by_target
from harness.results.new_rows import NewRows
from harness.results.predicting import check_threshold
from harness.results.stored import StoredRun, runs_in
from harness.store.folder import Folder
from harness.store.log import LOG_FILE
from harness.store.targets import Targets, load_targets
from harness.tables.files.cells import find_name
from harness.tables.files.frames import FRAME, as_frame
from harness.train import commands

File = str | os.PathLike[str]
Table = pd.DataFrame | File  # Or a Polars or Arrow table.


class Run:
    """A finished comparison. Get one from `compare` or `load`."""

    def __init__(self, stored: StoredRun, summary: Summary, has_files: bool = True) -> None:
        self._stored, self._summary, self._has_files = stored, summary, has_files
        names = [entry.name for entry, _ in summary.ranked]
        stored.hold(names[:1] if has_files else names, detach=not has_files)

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
        intervals, predictor = self._stored.intervals(self._name(model), level), self._predictor(model)
        return self._apply(
            predictor, rows, lambda part: intervals.around(part, predictor.values(part), level)
        )

    def explain(self, rows: Table, model: str | None = None) -> pd.DataFrame:
        """Say how much each column adds to each row's prediction, by Shapley values.

        Args:
            rows: New rows: a path, or a pandas, Polars or Arrow table with the training table's columns.
            model: The name of a row of the leaderboard. By default, the first row.

        Returns:
            The id, `base` (the mean prediction), `prediction`, and each feature's part of the difference.
        """
        return pd.concat(reasons(self._stored, self._name(model), _source(rows)), ignore_index=True)

    def _apply(
        self, predictor: Predictor, rows: Table, function: Callable[[pd.DataFrame], NDArray[Any]]
    ) -> NDArray[Any]:
        """Return the function of each batch's features, joined, and warn of what reading them found."""
        batches = NewRows(self._stored, predictor.parser, source := _source(rows))
        if not (parts := [function(batch.features) for batch in batches]):
            name = source if isinstance(source, Path) else FRAME
            raise InputError(f"{name} has a header but no rows. Give a table with data in it.")
        for warning in batches.warnings():
            if isinstance(source, Path):
                say(f"Warning: {warning}")
            else:
                warnings.warn(warning, stacklevel=3)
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


def compare(
    train: Table | None = None,
    target: str | Sequence[str] | None = None,
    *,
    test: Table | None = None,
    test_labels: Table | None = None,
    sample_submission: Table | None = None,
    dataset: File | None = None,
    features: File | Callable[[pd.DataFrame], pd.DataFrame] | None = None,
    id: str | None = None,
    drop: str | Sequence[str] | None = None,
    slices: str | Sequence[str] | None = None,
    weight: str | None = None,
    group: str | None = None,
    time_column: str | None = None,
    task: str | None = None,
    metric: File | Callable[..., float] | None = None,
    cost: str | Mapping[Any, Any] | None = None,
    exposure: str | None = None,
    power: float | None = None,
    quantiles: float | str | Sequence[float] | None = None,
    order: str | Sequence[object] | None = None,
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
    estimators: Mapping[str, Any] | None = None,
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
    """Compare model families on a table, and estimate what the best choice will score on new rows.

    This does what the command `harness all` does. A table is a path, or a pandas, Polars or Arrow table.

    Args:
        train: The table to learn from. By default, the built-in Titanic data.
        target: The name of the column to predict, or a list of several. Each of several gets a model of its
            own, and `run[NAME]` is its run.
        test: A table of rows to predict. If it has the target column, those rows are scored too.
        test_labels: A table with the id and the target of the test rows. It is used for scoring only.
        sample_submission: A competition's sample file, whose columns and row order the submission follows.
        dataset: A dataset file, as `harness init` writes it. The other arguments override its keys.
        features: A function that takes a DataFrame and returns it with more columns, or a Python file that
            defines such a function as `derive`. It must work row by row.
        id: The column that identifies rows. By default it is inferred.
        drop: Columns to leave out.
        slices: Columns whose values are scored separately. By default, the 50 most important features.
        weight: A column of row weights, for fits and scores. Rows of weight 0 are left out.
        group: A column, such as a patient's id, whose rows are never parted between training and scoring.
        time_column: A column of dates or numbers. Each model is then scored only on rows later than those
            it was trained on.
        task: "binary", "multiclass" or "regression". By default it is inferred.
        metric: The name of a built-in metric or a scikit-learn scorer, a scorer, or a Python file that
            defines `SCORER`. By default, accuracy for classes and RMSE for numbers. Models are fitted to the
            loss of a built-in metric for numbers; any other scorer only chooses among them.
        cost: What mistakes cost: "fn=10,fp=1" for a miss and a false alarm, or a dict by true and then by
            predicted class. The metric is then the mean cost of a row.
        exposure: A column with the time or volume over which the target was counted. A prediction is then
            proportional to it, and the default metric is the Poisson or the Tweedie deviance.
        power: The power of the metric "tweedie_deviance", from 1 to 3. By default 1.5.
        quantiles: One or more quantiles to predict, such as `[0.1, 0.5, 0.9]`. The metric is then "pinball".
        order: The classes from lowest to highest. The default metric is then "quadratic_kappa".
        positive: For two classes, the one to detect. By default 1, true or yes, or else the rarer class.
        folds: The number of cross-validation folds. By default 5, of which a large table scores only some.
        repeats: How many times the folds are drawn. By default, once.
        columns: Roles by column name, such as `{"zip": "categorical"}`, where the inferred one is wrong.
        missing: Cells that mean "no value", such as `["-999"]`.
        sheet: The sheet of a workbook. By default, the first visible one that holds a table.
        encoding: The encoding of text files. By default it is detected.
        separator: The character between the cells of text files. By default it is detected.
        decimal: The decimal mark, "." or ",". By default it is detected.
        models: The model families to search. By default, all that `harness models` lists.
        estimators: Your own scikit-learn estimators by name, to compare with the search.
        spaces: One more folder of search-space files.
        trials: How many settings to try for each family. By default this follows from the table's size.
        time: The seconds that the whole call may take.
        trial_timeout: The seconds that one trial may take. By default 600, and more past 100,000 rows.
        seed: The seed of the folds and the search. By default 0.
        jobs: The number of worker processes. By default, one for each core.
        scheduler: The address of a Dask scheduler on whose workers the trials run.
        out: The folder for the report and the models. Without it, no files are left.
        fresh: Whether to start over if `out` holds a run. By default that run is resumed.

    Returns:
        The finished run. Print it for the verdict and the leaderboard.

    Raises:
        InputError: If an input cannot be used. The message names the cause and the remedy.
        NoModelError: If no model could be fitted.
    """
    flags = {name: value for name, value in locals().items() if name not in ("jobs", "scheduler", "fresh")}
    started = clock.monotonic()
    # The workers end first, since Windows cannot remove a file that they have mapped.
    with tempfile.TemporaryDirectory() as scratch, closing(executors.start(jobs, scheduler)) as executor:
        flags, titles = as_files(flags | {"out": out or Path(scratch, "run")}, Path(scratch))
        try:
            arguments = (flags := with_targets(flags), executor, started, fresh, out is not None)
            if isinstance(flags["target"], list):
                targets, results = commands.fit_several(*arguments)
                runs = [Run(*each, has_files=out is not None) for each in results]
                return _Runs(targets, runs, Folder(Path(out)) if out else None)
            stored, summary = commands.fit_run(*arguments)
        except (InputError, NoModelError) as error:
            message = str(error) + (
                "" if out or LOG_FILE not in str(error) else "\nPass out= to keep that log."
            )
            for path, title in titles.items():
                message = message.replace(str(path), title)
            raise type(error)(message) from None
        return Run(stored, summary, has_files=out is not None)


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
