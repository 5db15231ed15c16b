"""Checks new rows as they are predicted: whether they are like the training rows, and how they score."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.prepare.labels import labels_among
from harness.report.phrases import interval, score, title
from harness.results.past import Past
from harness.stats.levels import is_category
from harness.stats.resampling import expected_range
from harness.tables.dataset.metadata import weights_of
from harness.tables.dataset.table_parser import TableParser
from harness.tables.files.cells import Cells

_COMPARED_ROWS, _COMPARED_CELLS, _SCORED_ROWS = 5_000, 2_000_000, 100_000


class _RandomRows:
    """A random sample of a table that comes in batches, in bounded memory."""

    def __init__(self, size: int) -> None:
        self._size, self._random, self._bar = size, np.random.default_rng(0), 1.0
        self._parts: list[pd.DataFrame] = []
        self._keys = np.zeros(0)

    def add(self, table: pd.DataFrame) -> None:
        keys = self._random.random(len(table))
        if len(keys) > self._size:
            self._bar = min(self._bar, float(np.partition(keys, self._size)[self._size]))
        self._parts.append(table[keys < self._bar])
        self._keys = np.r_[self._keys, keys[keys < self._bar]]
        if len(self._keys) > 2 * self._size:
            self._parts = [self.table()]
            self._bar = float(np.partition(self._keys, self._size)[self._size])
            self._keys = self._keys[self._keys < self._bar]

    def table(self) -> pd.DataFrame:
        kept = np.sort(np.argsort(self._keys)[: self._size])
        categories = {name: "category" for name, values in self._parts[0].items() if is_category(values)}
        return pd.concat(self._parts).iloc[kept].astype(categories)


def shift_warning(past: Past, features: pd.DataFrame) -> str | None:
    if len(features) > _COMPARED_ROWS:
        features = features.sample(_COMPARED_ROWS, random_state=0)
    try:
        shifts = past.reference.shifts(features)
    except InputError as error:  # Predictions do not depend on the sample.
        return f"The rows were not compared with the training rows. {error}"
    return (
        f"These rows differ from the training rows, so the score may not hold: {listing(shifts, 20, '; ')}."
        if shifts
        else None
    )


class Monitor:
    def __init__(self, past: Past, parser: TableParser) -> None:
        self._past, self._parser, self._weight = past, parser, past.manifest.settings.get("weight")
        self._features = _RandomRows(min(_COMPARED_ROWS, _COMPARED_CELLS // len(parser.roles)))
        # With one seed and size, these two keep the same rows.
        self._labels, self._predictions = _RandomRows(_SCORED_ROWS), _RandomRows(_SCORED_ROWS)
        self._cells: Cells | None = None
        self._rows = 0

    def add(self, cells: Cells, features: pd.DataFrame, predictions: Array) -> None:
        self._features.add(features)
        self._rows += len(features)
        if target := cells.find(self._parser.target):
            names = [target, *filter(None, [self._weight and cells.find(self._weight)])]
            self._cells = replace(cells, frame=cells.frame.iloc[:0])
            self._labels.add(cells.frame[names])
            self._predictions.add(pd.DataFrame(predictions))

    def warnings(self) -> list[str]:
        return list(filter(None, [shift_warning(self._past, self._features.table())])) if self._rows else []

    def score_lines(self, figures: tuple[float, float, float], threshold: float | None) -> Iterator[str]:
        """Yields the score, if the rows have the target. `figures` are the model's estimate and interval."""
        if self._cells is None:
            return
        goal, cells = self._past.manifest.goal, replace(self._cells, frame=self._labels.table())
        try:
            labels = labels_among(
                cells, self._parser, goal, weights_of(self._weight, self._parser, cells, pd.DataFrame()), []
            )
        except InputError as error:
            yield f"The rows are not scored. {error}"
            return
        if labels is None:
            return
        predictions = self._predictions.table().to_numpy()
        value = labels.score(
            goal, predictions if bool(goal.objective.labels) else predictions[:, 0], threshold
        )
        rows = count(len(labels.rows), "random labelled row" if self._rows > _SCORED_ROWS else "labelled row")
        name = title(replace(goal, weighted=labels.weights is not None)) + " (not weighted)" * (
            goal.weighted and labels.weights is None
        )
        if value is None:
            yield f"On {rows}, {name} is undefined: they lack a class, or have one that training lacks."
            return
        low, high = expected_range(
            figures, goal.metric, len(np.unique(self._past.rows.predicted)), len(labels.rows)
        )
        side = "inside" if low - 1e-9 <= value <= high + 1e-9 else "OUTSIDE"
        span = interval(goal, low, high)
        yield f"On {rows}, {name} is {score(goal, value)}: {side} the expected range, {span}."
