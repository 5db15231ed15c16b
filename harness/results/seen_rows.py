"""The rows of a check that a run's model was trained on, and what is done about them."""

import pandas as pd

from harness.base.errors import InputError, count
from harness.question.rows import Rows
from harness.results.monitoring import Labelled, Monitor
from harness.results.new_rows import NewRows
from harness.results.stored import StoredRun
from harness.stats.overlap import Overlap
from harness.tables.files.frames import Source

_LEAST_UNSEEN_ROWS = 30  # Fewer are likelier to be training rows that were edited.
_FLATTERING_SHARE = 0.05  # Of the checked rows, so many training rows can change a verdict.


class SeenRows(Overlap):
    def __init__(self, run: StoredRun) -> None:
        super().__init__(run.sample.table[run.manifest.features])
        self._run = run

    def are_among(self, labelled: Labelled) -> bool:
        """Whether training rows, with their old outcomes, are among the scored rows."""
        if not self.rows:
            return False
        new = _outcomes(labelled.predicted.rows).set_axis(labelled.lines)
        return self.has_old_outcomes(_outcomes(self._run.rows), new)

    @property
    def are_many(self) -> bool:
        known_share = len(self._run.sample.table) / len(self._run.rows.y)
        return len(self.lines) / known_share >= _FLATTERING_SHARE * self.new_rows

    def left_out(self, model: str | None, source: Source) -> tuple[Monitor, Labelled] | None:
        """Score the other rows alone, if there are enough, and if the run can tell all its training rows."""
        run = self._run
        # A forecaster also learns from values that are no row of its own.
        if len(run.sample.table) < len(run.rows.y) or run.parser.reads_rows_together:
            return None
        predictor, monitor = run.predictor(model), Monitor(run, model, run.sliced_columns)
        for rows in NewRows(run, predictor.parser, source):
            monitor.add(rows, predictor.values(rows.features), ~rows.cells.frame.index.isin(self.lines))
        try:
            labelled = monitor.labelled()
        except InputError:  # All the rows could be scored, but these cannot: their weights may all be 0.
            return None
        return (monitor, labelled) if labelled and len(labelled.lines) >= _LEAST_UNSEEN_ROWS else None

    def warning(self, whose: str, are_left_out: bool) -> str:
        if are_left_out:
            return (
                f"{whose} model was trained on {count(len(self.lines), 'row')} among these. They would "
                "flatter its score, and are left out of it."
            )
        return (
            f"{whose} model was trained on at least {count(self.rows, 'row')} among these, so its score here "
            "is too good. Check it on rows that it has not seen."
        )


def _outcomes(rows: Rows) -> pd.Series:
    """Classes are named, since another run may number them otherwise."""
    values, labels = pd.Series(rows.y.reshape(len(rows.y), -1)[:, 0]), rows.objective.labels
    return values.map(dict(enumerate(labels))) if labels else values
