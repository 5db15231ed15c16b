"""Gathers the labels of new rows as they are predicted, and scores the model on them."""

from dataclasses import dataclass, replace

import pandas as pd

from harness.base.arrays import Array
from harness.prepare.labels import labels_among
from harness.question.rows import Predicted
from harness.results.new_rows import RandomRows
from harness.results.stored import StoredRun
from harness.stats.fairness import group_rates
from harness.stats.validation import Validation, validate
from harness.store.sample import NEW_ROWS
from harness.tables.dataset.restricting import protected_columns
from harness.tables.files.cells import Cells
from harness.tables.parsing.metadata import units_of, weights_of
from harness.tables.parsing.parser import ParsedRows

_SCORED_ROWS, _SCORED_VALUES = 250_000, 5_000_000  # These bound the memory.


@dataclass(frozen=True)
class Labelled:
    predicted: Predicted
    validation: Validation
    lines: pd.Index  # Of the scored rows, in their source.
    is_sample: bool
    new_classes: list[str]
    new_class_share: float
    warnings: list[str]


class Monitor:
    def __init__(self, run: StoredRun, model: str | None, sliced: list[str]) -> None:
        self._run, self._model, self._parser, self._sliced = run, model, run.predictor(model).parser, sliced
        size = min(_SCORED_ROWS, _SCORED_VALUES // run.manifest.goal.objective.outputs)
        # With one seed, these keep the same rows, and a smaller one some of them.
        self._labels, self._weights, self._units, self._predictions = (RandomRows(size) for _ in range(4))
        self._protected, self._features = RandomRows(size), RandomRows(min(size, NEW_ROWS))
        self._cells: Cells | None = None
        self._rows, self._is_weighted, self._row_shape = 0, False, tuple[int, ...]()

    def add(self, rows: ParsedRows, predictions: Array, is_wanted: Array | bool = True) -> None:
        frame, settings = rows.cells.frame, self._run.settings
        if not (target := rows.cells.find(self._parser.target)):
            return
        filled = frame[target].notna().to_numpy() & is_wanted
        if not filled.any():
            return
        self._cells = replace(rows.cells, frame=frame.iloc[:0])
        self._rows, self._row_shape = self._rows + int(filled.sum()), predictions.shape[1:]
        objective = self._run.manifest.goal.objective
        parts = map(rows.cells.find, [*objective.outcome_columns, *objective.given_columns])
        self._labels.add(frame[[target, *filter(None, parts)]][filled])
        self._predictions.add(pd.DataFrame(predictions[filled]))
        self._units.add(units_of(settings.group, settings.time_column, rows)[filled])
        self._features.add(rows.features[self._sliced].set_axis(frame.index)[filled])
        self._protected.add(protected_columns(self._parser, rows.cells, rows.derived)[filled])
        weights = weights_of(settings.weight, self._parser, rows.cells, rows.derived)
        if weights is not None:
            self._is_weighted = True
            self._weights.add(weights.to_frame()[filled])

    def group_rates(self, labelled: Labelled) -> pd.DataFrame | None:
        """Return the content of groups.csv, if the rows have a protected column."""
        protected = self._protected.table().loc[labelled.lines]
        return group_rates(protected, labelled.predicted) if len(protected.columns) else None

    def labelled(self) -> Labelled | None:
        """Return None if no row has a label. Rows are scored at the run's own threshold."""
        if self._cells is None:
            return None
        run, cells, warnings = self._run, replace(self._cells, frame=self._labels.table()), list[str]()
        goal, standing, lines = run.manifest.goal, run.standing(self._model), cells.frame.index
        weights = self._weights.table().iloc[:, 0] if self._is_weighted else None
        if (labels := labels_among(cells, self._parser, goal, weights, warnings)) is None:
            return None
        predictions, features = self._predictions.table().to_numpy(), self._features.table()
        predicted = labels.with_units(self._units.table()).beside(
            goal,
            predictions.reshape(-1, *self._row_shape),
            standing.threshold,
            features.set_axis(pd.Index(lines.get_indexer(features.index))),
        )
        return Labelled(
            predicted,
            validate(run.held_out(standing, self._sliced), run.expected(self._model), predicted),
            lines[labels.scored(goal).rows],
            self._rows > self._labels.size,
            list(labels.new_classes),
            labels.rows_of_new_classes(goal) / len(labels.y),
            warnings,
        )
