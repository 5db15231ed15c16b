"""Scores new rows as they are predicted, if they have the target."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count
from harness.prepare.labels import labels_among
from harness.report.phrases import interval, score, title
from harness.results.new_rows import RandomRows
from harness.results.stored import StoredRun
from harness.stats.resampling import expected_range
from harness.tables.dataset.metadata import weights_of
from harness.tables.dataset.table_parser import ParsedRows
from harness.tables.files.cells import Cells

_SCORED_ROWS = 100_000


class Monitor:
    def __init__(self, run: StoredRun, model: str | None) -> None:
        self._run, self._model, self._parser = run, model, run.predictor(model).parser
        # With one seed and size, these keep the same rows.
        self._labels, self._weights, self._predictions = (RandomRows(_SCORED_ROWS) for _ in range(3))
        self._cells: Cells | None = None
        self._rows, self._is_weighted, self._row_shape = 0, False, tuple[int, ...]()

    def add(self, rows: ParsedRows, predictions: Array) -> None:
        if not (target := rows.cells.find(self._parser.target)):
            return
        self._cells = replace(rows.cells, frame=rows.cells.frame.iloc[:0])
        self._rows, self._row_shape = self._rows + len(predictions), predictions.shape[1:]
        self._labels.add(rows.cells.frame[[target]])
        self._predictions.add(pd.DataFrame(predictions))
        weights = weights_of(
            self._run.manifest.settings.get("weight"), self._parser, rows.cells, rows.derived
        )
        if weights is not None:
            self._is_weighted = True
            self._weights.add(weights.to_frame())

    def score_line(self) -> str | None:
        """Return a sentence with the score at the run's own threshold, or None if no row has a label."""
        if self._cells is None:
            return None
        goal, cells = self._run.manifest.goal, replace(self._cells, frame=self._labels.table())
        weights = self._weights.table().iloc[:, 0] if self._is_weighted else None
        try:
            labels = labels_among(cells, self._parser, goal, weights, [])
        except InputError as error:
            return f"The rows are not scored. {error}"
        if labels is None:
            return None
        predictions = self._predictions.table().to_numpy().reshape(-1, *self._row_shape)
        value = labels.score(goal, predictions, self._run.standing(self._model).threshold)
        rows = count(len(labels.rows), "random labelled row" if self._rows > _SCORED_ROWS else "labelled row")
        name = title(replace(goal, weighted=self._is_weighted))
        if goal.weighted and not self._is_weighted:
            name += " (not weighted)"
        if value is None:
            return f"On {rows}, {name} is undefined: they lack a class, or have one that training lacks."
        expected, trained = self._run.expected(self._model), len(np.unique(self._run.rows.predicted))
        figures = expected.estimate, expected.low, expected.high
        low, high = expected_range(figures, goal.metric, trained, len(labels.rows))
        side = "inside" if low - 1e-9 <= value <= high + 1e-9 else "OUTSIDE"
        span = interval(goal, low, high)
        return f"On {rows}, {name} is {score(goal, value)}: {side} the expected range, {span}."
