"""A finished run, as Python sees it."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from harness.api.running import running
from harness.base.errors import InputError, nearest
from harness.base.settings import Settings
from harness.base.toml_files import checked
from harness.model.predictor import Predictor
from harness.prepare.objects import related_objects
from harness.report.pages.check import content
from harness.report.pages.main_page import for_terminal
from harness.report.pages.notebook import notebook_html
from harness.report.pages.run_files import importance_table, leaderboard_table, slices_table, verdict
from harness.report.render.text import say
from harness.report.summary import Summary
from harness.results import checking, exporting
from harness.results.collecting import collect
from harness.results.explaining import reasons
from harness.results.features import feature_tables, generated_names
from harness.results.forecasting import forecast_table
from harness.results.new_rows import NewRows
from harness.results.out_of_fold import out_of_fold_table
from harness.results.packing import Packed, packed, unpacked
from harness.results.predicting import check_threshold
from harness.results.stored import StoredRun, runs_in, source_of, with_related
from harness.store.folder import Folder
from harness.train import commands
from harness.train.inheriting import refit_command

File = str | os.PathLike[str]
Table = pd.DataFrame | File  # Or a Polars or Arrow table.
Related = Mapping[str, Table | Mapping[str, Any]] | File | Sequence[File]


class Run:
    """A finished comparison. Get one from `compare` or `load`."""

    def __init__(self, stored: StoredRun, summary: Summary, has_files: bool = True) -> None:
        self._stored, self._summary, self._has_files = stored, summary, has_files
        names = [entry.name for entry, _ in summary.ranked]
        stored.hold(names[:1] if has_files else names, detach=not has_files)
        self._packed = None if has_files else packed(stored, summary)

    @property
    def leaderboard(self) -> pd.DataFrame:
        """The content of leaderboard.csv: a row for each model, the recommended one first."""
        return leaderboard_table(self._summary)

    @property
    def summary(self) -> dict[str, Any]:
        """The verdict, as in summary.json."""
        return copy.deepcopy(verdict(self._summary))

    @property
    def importance(self) -> pd.DataFrame:
        """The content of importance.csv: how much the recommended model needs each column."""
        return importance_table(self._summary)

    @property
    def slices(self) -> pd.DataFrame:
        """The content of slices.csv: the recommended model's score for each value or range of a column."""
        return slices_table(self._summary)

    @property
    def groups(self) -> pd.DataFrame:
        """The content of groups.csv: the results for each group of any protected columns."""
        groups = self._summary.groups
        return pd.DataFrame(columns=["column", "value", "rows"]) if groups is None else groups.copy()

    def oof(self, model: str | None = None) -> pd.DataFrame:
        """Return the out-of-fold predictions: each made by a model that was trained without that row.

        Args:
            model: The name of a row of the leaderboard. By default, the first row.

        Returns:
            A row for each predicted training row and repeat, with `row`, `repeat`, `fold`, `id`, `actual`,
                `prediction` and each class's probability. `row` counts the rows that have a target, from 0.
                A forecast has a row for each origin too, with the series, the time, `origin` and `step`.
        """
        return out_of_fold_table(self._summary, self._name(model))

    def pipeline(self, model: str | None = None) -> Pipeline:
        """Return a fitted scikit-learn Pipeline that takes the table's own columns.

        Args:
            model: The name of a row of the leaderboard. By default, the first row.

        Returns:
            A copy of its own, which can be pickled, or cloned and fitted on other rows.
        """
        return copy.deepcopy(self._predictor(model).pipeline)

    def predict(
        self,
        rows: Table,
        model: str | None = None,
        *,
        threshold: float | None = None,
        related: Related | None = None,
    ) -> NDArray[Any]:
        """Predict new rows. Rows that are unlike the training rows get a warning.

        Args:
            rows: New rows: a path, or a pandas, Polars or Arrow table with the training table's columns.
            model: The name of a row of the leaderboard. By default, the first row.
            threshold: For two classes, the probability from which a row gets the positive class. By default,
                the threshold that the run chose.
            related: Today's related tables by name, if the run has any, as in `{"orders": table}`.

        Returns:
            The target's own labels, or numbers: one for each row. Several quantiles, or several targets, each
            have a column, in their order.
        """
        check_threshold(self._summary.goal.objective, threshold)
        predictor = self._predictor(model)
        return predictor.answers(self._apply(predictor, rows, related, predictor.values), threshold)

    def predict_proba(
        self, rows: Table, model: str | None = None, *, related: Related | None = None
    ) -> NDArray[Any]:
        """Predict the probability of each class.

        Args:
            rows: New rows: a path, or a pandas, Polars or Arrow table with the training table's columns.
            model: The name of a row of the leaderboard. By default, the first row.
            related: As for `predict`.

        Returns:
            A row for each new row, and a column for each class in the order of `pipeline().classes_`.
        """
        predictor = self._predictor(model)
        return self._apply(
            predictor, rows, related, lambda part: predictor.objective.probabilities(predictor.values(part))
        )

    def predict_interval(
        self, rows: Table, level: float = 0.9, model: str | None = None, *, related: Related | None = None
    ) -> NDArray[Any]:
        """Predict a range for each row's true value. This is for a regression only.

        Args:
            rows: New rows: a path, or a pandas, Polars or Arrow table with the training table's columns.
            level: The share of true values that should lie inside their range, between 0 and 1.
            model: The name of a row of the leaderboard. By default, the first row.
            related: As for `predict`.

        Returns:
            A row for each new row, with the low and the high end.
        """
        ranges, predictor = self._stored.ranges(self._name(model), level), self._predictor(model)
        return self._apply(predictor, rows, related, lambda part: ranges.around(part, predictor.values(part)))

    def forecast(
        self,
        future: Table | None = None,
        history: Table | None = None,
        *,
        interval: float | None = None,
        model: str | None = None,
        related: Related | None = None,
    ) -> pd.DataFrame:
        """Forecast the next steps of every series. This is for a run that was given a `horizon`.

        Args:
            future: The next steps' rows, with the series, the time and the columns that are known ahead. It
                is needed only if the run has such columns.
            history: Newer rows, with the target. The forecast starts after them, with no new training.
            interval: A level such as 0.9, which adds the columns `TARGET_low` and `TARGET_high`.
            model: The name of a row of the leaderboard. By default, the first row.
            related: As for `predict`.

        Returns:
            A row for each series and step, with the series' columns, the time and the target.
        """
        sources = [None if each is None else source_of(each) for each in (future, history)]
        found: list[str] = []
        table = forecast_table(
            with_tables(self._each, related), model, sources[0], sources[1], interval, found
        )
        warn(dict.fromkeys(found), table, stacklevel=2)
        return table

    def explain(
        self, rows: Table, model: str | None = None, *, related: Related | None = None
    ) -> pd.DataFrame:
        """Say how much each column adds to each row's prediction, by Shapley values.

        Args:
            rows: New rows: a path, or a pandas, Polars or Arrow table with the training table's columns.
            model: The name of a row of the leaderboard. By default, the first row.
            related: As for `predict`.

        Returns:
            The id, `base` (the mean prediction), `prediction`, and each feature's part of the difference.
        """
        (run,) = with_tables([self], related)
        return pd.concat(reasons(run, self._name(model), source_of(rows)), ignore_index=True)

    def features(self, rows: Table, related: Related | None = None) -> pd.DataFrame:
        """Add the columns that the model reads from related tables. `pipeline()` and an export take those.

        Args:
            rows: New rows: a path, or a pandas, Polars or Arrow table with the training table's columns.
            related: As for `predict`.

        Returns:
            The rows' own columns, and then the generated ones.
        """
        runs, source, found = with_tables(self._each, related), source_of(rows), list[str]()
        table = pd.concat(feature_tables(runs, source, found), ignore_index=True)
        warn(dict.fromkeys(found), source, stacklevel=2)
        if isinstance(source, Path):
            return table
        generated = table.filter(generated_names(runs)).set_axis(source.index)
        return pd.concat([source.drop(columns=generated.columns, errors="ignore"), generated], axis=1)

    def check(
        self,
        rows: Table,
        against: "Run | File | None" = None,
        model: str | None = None,
        *,
        related: Related | None = None,
        reference: str | Mapping[str, object] | None = None,
    ) -> dict[str, Any]:
        """Say whether the model still holds on new rows.

        Args:
            rows: New rows. If they have the target, the model is scored on them. If not, only their columns
                are compared with the training rows.
            against: Another run, or its folder, whose model is compared with this one on the same rows.
            model: The name of a row of the leaderboard. By default, the first row.
            related: As for `predict`.
            reference: As for `compare`. By default, the run's.

        Returns:
            The content of check.json, with `holds`, `advice`, `reasons` and the figures behind them.
        """
        if isinstance(against, Run):
            rivals = [each._stored for each in against._each]
        else:
            rivals = [] if against is None else runs_in(Folder(Path(against)))
        source = source_of(rows)
        both = with_related([*(each._stored for each in self._each), *rivals], related_objects(related))
        references = checked(Settings, {"reference": reference}, "Bad setting").reference
        found = content(
            checking.check(both[: len(self._each)], model, source, both[len(self._each) :], references)
        )
        warn(found["warnings"], source, stacklevel=2)
        return found

    def refit(
        self,
        train: Table | Sequence[Table],
        out: File | None = None,
        *,
        test: Table | None = None,
        test_labels: Table | None = None,
        related: Related | None = None,
        drop: str | Sequence[str] | None = None,
        keep: str | Sequence[str] | None = None,
        shuffle: bool | None = None,
        model: str | None = None,
        jobs: int | None = None,
        scheduler: str | None = None,
        fresh: bool = False,
    ) -> "Run":
        """Train the recommended model on a new or longer table, with no search. This run stays as it is.

        Args:
            train: The table to learn from, with the same columns as this run's, or a list of such tables.
            out: The new run's folder. Without it, no files are left.
            test: As for `compare`.
            test_labels: As for `compare`.
            related: As for `predict`.
            drop: More columns to leave out, such as one that the table no longer has.
            keep: As for `compare`.
            shuffle: As for `compare`.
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

        flags: dict[str, Any] = {"train": train, "test": test, "test_labels": test_labels, "out": out}
        flags |= {"related": related, "drop": drop, "keep": keep, "shuffle": shuffle}
        with running(flags, jobs, scheduler, fresh, command) as fitted:
            return self._of(fitted, has_files=out is not None)

    def export(
        self, to: File, model: str | None = None, *, interval: float | None = None, format: str | None = None
    ) -> Path:
        """Write the model as an MLflow model folder, which serves without harness, or as SQL.

        Args:
            to: A new or empty folder, a new SQL file, or an earlier export.
            model: The name of a row of the leaderboard. By default, the first row.
            interval: For a regression, a level such as 0.9. The served model then gives each row's range too.
            format: "mlflow" or, for a readable model, "sql". By default "sql" if `to` ends in .sql.

        Returns:
            The folder or the file.
        """
        with self._on_disk() as runs:
            exporting.export(runs, model, Path(to), interval, format)
        return Path(to)

    @classmethod
    def _of(cls, fitted: commands.Fitted, has_files: bool) -> "Run":
        return cls(*fitted.runs[0], has_files)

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
        return restored, (self._packed or packed(self._stored, self._summary),)

    def _apply(
        self,
        predictor: Predictor,
        rows: Table,
        related: Related | None,
        function: Callable[[pd.DataFrame], NDArray[Any]],
    ) -> NDArray[Any]:
        """Return the function of each batch's features, joined, and warn of what reading them found."""
        source = source_of(rows)
        batches = NewRows(with_tables([self], related)[0], predictor.parser, source)
        parts = [function(batch.features) for batch in batches]
        batches.require_rows()
        warn(batches.warnings(), source, stacklevel=3)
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
        return notebook_html(self._summary)


def with_tables(runs: list[Run], related: Related | None) -> list[StoredRun]:
    return with_related([run._stored for run in runs], related_objects(related))


def warn(texts: Iterable[str], source: Path | pd.DataFrame, stacklevel: int) -> None:
    for text in texts:
        if isinstance(source, Path):
            say(f"Warning: {text}")
        else:
            warnings.warn(text, stacklevel=stacklevel + 1)


def restored(files: Packed) -> Run:
    """Pickles name this function."""
    with unpacked(files) as stored:
        return Run(stored, collect(stored), has_files=False)
