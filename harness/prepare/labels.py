"""The only reader of test labels. Nothing that fits, selects or ranks imports it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.base.settings import Settings
from harness.prepare.sample_submission import match_ids
from harness.question.rows import Predicted, RowMetadata, Rows
from harness.question.truth import Goal, Truth
from harness.store.folder import Folder
from harness.store.manifest import Manifest, load_arrays
from harness.tables.dataset.target import reader_of
from harness.tables.files.cells import Cells, Expected, as_text
from harness.tables.files.formats import read_table
from harness.tables.parsing.metadata import checked_weights, codes_of, units_of, weights_of

if TYPE_CHECKING:
    from harness.tables.dataset.dataset import Dataset
    from harness.tables.parsing.parser import ParsedRows, TableParser


@dataclass(frozen=True)
class Labels:
    rows: Array  # The test rows that have a label.
    y: Array
    weights: Array | None
    new_classes: Sequence[str]  # The true values that training lacks, as they are written.
    groups: Array | None = None  # `with_units` adds these two.
    times: Array | None = None

    def score(self, goal: Goal, predictions: Array, threshold: float | None) -> float | None:
        """Return the score of predictions for every test row, or None where it is undefined."""
        if self.rows_of_new_classes(goal) and not goal.metric.scores_new_classes:
            return None
        score = Truth.plain(self._goal(goal), self.y, self.weights).score(predictions[self.rows], threshold)
        return score if np.isfinite(score) else None

    def rows_of_new_classes(self, goal: Goal) -> int:
        return int((~goal.objective.is_known(self.y)).sum())

    def _goal(self, goal: Goal) -> Goal:
        """Return it with the new classes too, if the metric counts each class's rows."""
        return replace(
            goal, objective=goal.objective.knowing(self.y, goal.metric), weighted=self.weights is not None
        )

    def scored(self, goal: Goal) -> "Labels":
        """Return them without the rows of new classes, if the metric cannot score those."""
        if goal.metric.scores_new_classes or not self.rows_of_new_classes(goal):
            return self
        kept = goal.objective.is_known(self.y)
        arrays = {
            name: each for name, each in vars(self).items() if name != "new_classes" and each is not None
        }
        return replace(self, **{name: each[kept] for name, each in arrays.items()})

    def beside(
        self, goal: Goal, predictions: Array, threshold: float | None, features: pd.DataFrame
    ) -> Predicted:
        """`predictions` are for every test row, and `features` for some, indexed by their position."""
        labels = self.scored(goal)
        metadata = RowMetadata(labels.weights, labels.groups, labels.times)
        rows = Rows(labels._goal(goal), labels.y, np.zeros((1, len(labels.y)), np.int8), metadata)
        places = pd.Index(labels.rows).get_indexer(features.index)
        return Predicted(
            rows, predictions[labels.rows], threshold, features.set_axis(pd.Index(places))[places >= 0]
        )

    def with_units(self, units: pd.DataFrame) -> "Labels":
        """`units` is what `units_of` gives for every test row."""
        own = units.iloc[self.rows]
        return replace(self, groups=codes_of(own, "group"), times=codes_of(own, "time"))


def load_labels(folder: Folder, manifest: Manifest) -> Labels | None:
    arrays = load_arrays(folder, manifest, "labels")
    return None if arrays is None else Labels(**arrays)


def read_labels(
    settings: Settings, data: "Dataset", test: "ParsedRows", warnings: list[str]
) -> Labels | None:
    """Return the test rows' labels: from the labels file or, without one, from their own target column."""
    cells, rows, goal = test.cells, None, data.target.goal
    if settings.test_labels:
        cells, rows = _labels_file(settings.test_labels, settings, data, test.cells)
    weights = weights_of(settings.weight, data.parser, test.cells, test.derived)
    labels = labels_among(cells, data.parser, goal, weights, warnings, rows, test.cells)
    if labels is None:
        if settings.test_labels:
            raise InputError(f"{cells.source} has no labels in a column {data.parser.target!r}. Add them.")
        return None
    if not len(labels.rows):
        raise InputError(
            f"No label in {cells.source} belongs to a row of {test.cells.source}. Check that the ids match."
        )
    if len(labels.rows) < (counted := len(test.features) if weights is None else (weights != 0).sum()):
        warnings.append(
            f"Only {len(labels.rows):,} of {counted:,} test rows have a label; `test` is their score."
        )
    copied = _copied_column(test.features.iloc[labels.rows], goal.objective.strata(labels.y), data)
    if copied:
        warnings.append(
            f"The test labels only copy the column {copied!r}, which the training labels do not. They look "
            "like a sample submission, not true labels, so the `test` scores mean nothing. Ignore them."
        )
    if settings.weight and weights is None:
        warnings.append(f"The test file has no column {settings.weight!r}, so `test` is not weighted.")
    if labels.new_classes:
        undefined = f"so {goal.metric.title} is undefined and `test` is empty"
        effect = "which no model can predict" if goal.metric.scores_new_classes else undefined
        names = listing(map(repr, labels.new_classes))
        warnings.append(f"The test labels have a class that training lacks ({names}), {effect}.")
    return labels.with_units(units_of(settings.group, settings.time_column, test))


def labels_among(
    cells: Cells,
    parser: "TableParser",
    goal: Goal,
    weights: pd.Series | None,
    warnings: list[str],
    rows: Array | None = None,
    predicted: Cells | None = None,
) -> Labels | None:
    """Return the labels in the target column of `cells`, if there are any, but for rows of weight 0.

    If the `predicted` rows, which have the `weights`, are another table, `rows` gives each label's row or -1.
    """
    given = (predicted or cells).frame
    places = pd.Series(np.arange(len(cells.frame)) if rows is None else rows, cells.frame.index)
    if weights is not None and (weights != 0).any():
        cells = replace(cells, frame=cells.frame[~places.isin(np.flatnonzero(weights == 0))])
    name = cells.find(parser.target)
    if not name:
        return None
    values = reader_of(goal).true_values(cells, parser, warnings)
    if not len(values):
        return None
    values = values[places[values.index] >= 0]
    rows = places[values.index].to_numpy()
    counted = None if weights is None else checked_weights(weights.iloc[rows], predicted or cells)
    is_new = ~goal.objective.is_known(values.to_numpy())
    new_classes = as_text(cells.frame[name].loc[values.index[is_new]]).unique().tolist()
    return Labels(rows, reader_of(goal).with_given(values.to_numpy(), given.iloc[rows]), counted, new_classes)


def _labels_file(path: Path, settings: Settings, data: "Dataset", test: Cells) -> tuple[Cells, Array]:
    parser = data.parser
    names = [parser.target, *data.target.goal.objective.outcome_columns, *([parser.id] if parser.id else [])]
    cells = read_table(path, settings.dialect, Expected(names, True, parser.encoding, id=parser.id))
    ids, test_ids = parser.row_keys(cells), parser.row_keys(test)
    if not all(map(cells.find, parser.key_columns)):
        ids, test_ids = parser.ids(cells), parser.ids(test)
    if ids is not None and test_ids is not None:
        rows = match_ids(ids, test_ids)
        repeated = ids[(rows < 0) & ids.isin(test_ids).to_numpy()]
        if len(repeated):
            place = cells.place(repeated.index[0], str(parser.id or parser.key_columns[-1]))
            raise InputError(f"{place}: the id {repeated.iloc[0]!r} appears twice. Keep one label for it.")
        return cells, rows
    if test_ids is not None and cells.frame.shape[1] > 1:
        raise InputError(
            f"{path} has no column {data.parser.id!r} to match its rows to the test file by. Add it."
        )
    if len(cells.frame) != len(test.frame):
        raise InputError(
            f"{path} has {count(len(cells.frame), 'row')} and the test file {len(test.frame):,}, with no id "
            "to match them by. Give both an id column, and name it with --id."
        )
    return cells, np.arange(len(test.frame))


def _copied_column(features: pd.DataFrame, y: Array, data: "Dataset") -> str | None:
    def decides(values: pd.Series, labels: Array) -> bool:
        return bool(pd.Series(labels).groupby(as_text(values).fillna("").to_numpy()).nunique().max() == 1)

    if len(y) < 30 or np.sort(np.bincount(y))[:-1].sum() < 8:
        return None
    few = [name for name in features.columns if features[name].iloc[:1_000].nunique() <= min(10, len(y) / 10)]
    copied = (name for name in few if decides(features[name], y) and not decides(data.features[name], data.y))
    return next(copied, None)
