"""A finished run of several targets, as Python sees it."""

import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from harness.api.one_target import Related, Run, Table, with_tables
from harness.base.errors import InputError, nearest
from harness.report.pages import overview
from harness.report.render.content import quoted
from harness.report.render.html import inline
from harness.results.explaining import reasons_by_target
from harness.results.stored import source_of
from harness.store.folder import Folder
from harness.store.targets import Targets
from harness.tables.files.cells import find_name
from harness.train.commands import Fitted


class Runs(Run):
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

    @classmethod
    def _of(cls, fitted: Fitted, has_files: bool) -> Run:
        if not fitted.targets:
            return Run._of(fitted, has_files)
        runs = [Run(*each, has_files) for each in fitted.runs]
        return cls(fitted.targets, runs, fitted.runs[0][0].home if has_files else None)

    def __reduce__(self) -> tuple[Any, ...]:
        return restored, (self._targets.model_dump_json(), self._runs)

    @property
    def leaderboard(self) -> pd.DataFrame:
        return overview.leaderboard_table(self._targets, self._summaries)

    @property
    def summary(self) -> dict[str, Any]:
        return copy.deepcopy(overview.verdict(self._targets, self._summaries))

    def predict(
        self,
        rows: Table,
        model: str | None = None,
        *,
        threshold: float | None = None,
        related: Related | None = None,
    ) -> NDArray[Any]:
        columns = [run.predict(rows, model, threshold=threshold, related=related) for run in self._runs]
        is_mixed = len({each.dtype for each in columns}) > 1
        return np.column_stack([each.astype(object) if is_mixed else each for each in columns])

    def explain(
        self, rows: Table, model: str | None = None, *, related: Related | None = None
    ) -> pd.DataFrame:
        stored = with_tables(self._runs, related)
        return pd.concat(reasons_by_target(stored, model, source_of(rows)), ignore_index=True)

    def __repr__(self) -> str:
        return overview.for_terminal(self._targets, self._summaries, self._folder)

    def _repr_html_(self) -> str:
        pairs = zip(self._targets.names, self._runs, strict=True)
        return "".join(f"<h3>{inline(quoted(name))}</h3>{run._repr_html_()}" for name, run in pairs)


def restored(targets: str, runs: list[Run]) -> Run:
    """Pickles name this function."""
    return Runs(Targets.model_validate_json(targets), runs, None)
