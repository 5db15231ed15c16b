"""Reads new rows a batch at a time, and gathers what the user should be warned of."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.errors import InputError, listing
from harness.question.output import row_header
from harness.results.stored import StoredRun
from harness.stats.drift import Wild
from harness.tables.files.batches import joined
from harness.tables.files.cells import Cells
from harness.tables.files.formats import read_batches
from harness.tables.files.frames import FRAME, Source
from harness.tables.levels import is_category
from harness.tables.parsing.metadata import codes_of, units_of
from harness.tables.parsing.parser import ColumnWarning, ParsedRows, TableParser
from harness.tables.related.joining import Joiner

_COMPARED_ROWS, _COMPARED_CELLS = 5_000, 2_000_000


class RandomRows:
    """A random sample of a table that comes in batches, in bounded memory."""

    def __init__(self, size: int) -> None:
        self.size, self._random, self._bar = size, np.random.default_rng(0), 1.0
        self._parts: list[pd.DataFrame] = []
        self._keys = np.zeros(0)

    def add(self, table: pd.DataFrame) -> None:
        keys = self._random.random(len(table))
        if len(keys) > self.size:
            self._bar = min(self._bar, float(np.partition(keys, self.size)[self.size]))
        self._parts.append(table if self._bar == 1 else table[keys < self._bar])
        self._keys = np.r_[self._keys, keys[keys < self._bar]]
        if len(self._keys) > 2 * self.size:
            self._parts = [self.table()]
            self._bar = float(np.partition(self._keys, self.size)[self.size])
            self._keys = self._keys[self._keys < self._bar]

    def table(self) -> pd.DataFrame:
        if len(self._parts) == 1 and len(self._keys) <= self.size:
            return self._parts[0]
        kept = np.sort(np.argsort(self._keys)[: self.size])
        categories = {name: "category" for name, values in self._parts[0].items() if is_category(values)}
        return pd.concat(self._parts).iloc[kept].astype(categories)


def generated_batches(run: StoredRun, source: Source, warnings: list[str]) -> Iterator[Cells]:
    """Yield the rows' cells, with the columns that the run's models read from related tables."""
    batches = read_batches(source, run.parser.dialect, run.parser.expected)
    if run.parser.reads_rows_together:
        return with_generated(run, [joined(list(batches))], warnings)
    return with_generated(run, batches, warnings)


def with_generated(run: StoredRun, batches: Iterable[Cells], warnings: list[str]) -> Iterator[Cells]:
    if not run.history:
        yield from batches
        return
    with Joiner(run.history, run.related) as joiner:
        yield from map(joiner.add, batches)
    warnings += joiner.warnings


class NewRows:
    def __init__(self, run: StoredRun, parser: TableParser, source: Path | pd.DataFrame) -> None:
        self._run, self._parser, self._source, self.count = run, parser, source, 0
        self._sample = RandomRows(min(_COMPARED_ROWS, _COMPARED_CELLS // len(parser.roles)))
        self._groups = RandomRows(self._sample.size)
        self._group = run.settings.group
        self._notes: list[str] = []
        self._warnings: list[ColumnWarning] = []  # Each column's, from the first batch that has any.
        self._related_warnings: list[str] = []
        self._has_more = False
        self._wild: dict[str, Wild] | None = None  # Gathered only once the sample no longer holds every row.

    def __iter__(self) -> Iterator[ParsedRows]:
        parser = self._parser
        for cells in generated_batches(self._run, self._source, self._related_warnings):
            rows, self._notes = parser.read(cells), cells.notes
            warned = {warning.column for warning in self._warnings}
            for warning in [*rows.warnings, *parser.unseen_warnings(rows)]:
                if warning.column not in warned:
                    self._warnings.append(warning)
                self._has_more |= warning not in self._warnings
            if len(rows.features):
                self._note_wild_values(rows.features)
                self.count += len(rows.features)
                self._sample.add(rows.features)
                if self._group:
                    self._groups.add(units_of(self._group, None, rows))
                yield rows

    def _note_wild_values(self, features: pd.DataFrame) -> None:
        if self.count + len(features) <= self._sample.size:
            return
        with suppress(InputError):  # `warnings` reports a damaged sample.
            if self._wild is None:
                self._wild = self._run.reference.wild(self._sample.table(), 1) if self.count else {}
            for name, found in self._run.reference.wild(features, self.count + 1).items():
                if self._wild.setdefault(name, found) is not found:
                    self._wild[name].rows += found.rows

    def ids(self, rows: ParsedRows) -> pd.Series:
        """Return the ids of the latest batch or, without any, its row numbers. The name is their header."""
        if (ids := self._parser.ids(rows.cells)) is not None:
            return ids.astype(object).rename(self._parser.id)
        numbers = np.arange(self.count - len(rows.features), self.count) + 1
        return pd.Series(numbers, name=row_header(self._parser.target))

    def changes(self, with_wild_values: bool) -> dict[str, str]:
        """Return, by column, how the rows differ from the training rows."""
        groups = codes_of(self._groups.table(), "group") if self._group else None
        table = self._sample.table().drop(
            columns=self._run.manifest.goal.objective.given_columns
        )  # Any size is right.
        return self._run.reference.changes(table, self._wild if with_wild_values else {}, groups)

    def is_misrecorded(self, column: str) -> bool:
        return self._run.reference.is_misrecorded(self._sample.table()[column])

    def warnings(self) -> Iterator[str]:
        yield from self.reading_warnings()
        try:
            changes = self.changes(with_wild_values=True) if self.count else {}
        except InputError as error:  # Predictions do not depend on the sample.
            yield f"The rows were not compared with the training rows. {error}"
            return
        if changes:
            listed = listing((f"{name!r} {change}" for name, change in changes.items()), 20, "; ")
            yield f"These rows differ from the training rows, so the score may not hold: {listed}."

    def require_rows(self) -> None:
        if not self.count:
            name = self._source if isinstance(self._source, Path) else FRAME
            raise InputError(f"{name} has a header but no rows. Give a table with data in it.")

    def reading_warnings(self) -> Iterator[str]:
        yield from self._notes[:20]
        yield from list(dict.fromkeys(self._related_warnings))[:20]
        if (code := self._parser.features) and code.data and (changed := code.data.changed()):
            yield (
                f"{listing(changed)} changed after training, and the model uses its own, earlier copy. "
                "To use the new content, run the search again."
            )
        yield from (warning.text for warning in self._warnings)
        if self._has_more:
            yield "Those counts are for one batch of rows. Later rows have more such cells."
