"""Reads a forecast's new rows: each gets its origin, and the columns that the history up to there gives."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import count
from harness.question.forecast_rows import GIVEN, SERIES, TIME
from harness.tables.files.cells import TEXT, Cells
from harness.tables.files.subtotals import find_subtotals
from harness.tables.parsing.parser import ColumnWarning, ParsedRows, TableParser
from harness.tables.series.history import Placed, SeriesHistory
from harness.tables.series.names import name_keys
from harness.tables.series.panel import PANEL

_FEW_STEPS = 3  # So many missing values at a series' end get no warning.


@dataclass(frozen=True, repr=False)
class SeriesParser(TableParser):
    history: SeriesHistory = field(kw_only=True)
    sees_target: bool = True  # Then a row's value is history for the horizons after its own.

    reads_rows_together = True

    def for_test_rows(self) -> "SeriesParser":
        return replace(self, sees_target=False)

    def continued(self, cells: Cells, warnings: list[str]) -> "SeriesParser":
        """Return the parser that forecasts from the end of these rows."""
        if self.has_subtotals and (target := cells.find(self.target)):
            cells = replace(cells, frame=cells.frame.drop(index=find_subtotals(cells.frame, target)[0]))
        return replace(self, history=self.history.continued(cells, warnings))

    def read(self, cells: Cells) -> ParsedRows:
        texts: list[str] = []
        placed = self.history.placed(cells, self.sees_target, texts)
        history, series = placed.history, placed.series
        origins = self.history.origins(cells, placed)
        made = history.plan.columns(history.panel, series, origins, placed.places - origins)
        constants = {
            cells.find(name) or name: pd.array(each[series], TEXT) for name, each in history.constants.items()
        }
        cells = replace(cells, frame=cells.frame.assign(**constants))
        own_roles = {name: role for name, role in self.roles.items() if name not in made}
        rows = TableParser.read(replace(self, roles=own_roles), cells)
        features = pd.concat([rows.features, made], axis=1)[list(self.roles)]
        features.attrs[PANEL] = history.panel
        used = made.filter(list(self.roles)).set_axis(cells.frame.index)
        frame = pd.concat([rows.cells.frame.drop(columns=used.columns, errors="ignore"), used], axis=1)
        warnings = [ColumnWarning(None, text) for text in [*texts, *self._cautions(cells, placed, origins)]]
        return ParsedRows(
            replace(rows.cells, frame=frame), rows.raw, rows.derived, features, [*rows.warnings, *warnings]
        )

    def _cautions(self, cells: Cells, placed: Placed, origins: Array) -> list[str]:
        history, found = placed.history, []
        is_later = placed.places > history.ends[placed.series]
        unknown = np.unique(placed.series[is_later & (history.panel.firsts[placed.series] > origins)])
        if len(unknown):
            found.append(
                f"{cells.name}: there is no history of {history.described(unknown)} before some of the "
                "rows, so those are forecast as a typical series would be. If a name is misspelt, correct "
                "it."
            )
        stale = np.unique(placed.series[is_later & history.is_silent(placed.series, origins, _FEW_STEPS)])
        if len(stale):
            found.append(
                f"{cells.name}: the latest values of {history.described(stale)} are missing, so those "
                "forecasts are worse than the report and their intervals say. If you have the values, add "
                "them."
            )
        lasts = np.r_[self.history.panel.lasts, np.full(len(history.ends) - len(self.history.ends), -1)]
        if seen := int((placed.places <= lasts[placed.series]).sum()):
            found.append(
                f"{cells.name}: {count(seen, 'row')} are no later than the history that the model was "
                "trained on, so their forecasts are better than new ones will be."
            )
        return found

    def with_made_columns(self, cells: Cells) -> Cells:
        cells = self.read(cells).cells
        return replace(cells, frame=cells.frame.drop(columns=list(GIVEN)))

    def row_keys(self, cells: Cells) -> pd.Series | None:
        history = self.history
        if not all(map(cells.find, [*history.keys, history.time.name])):
            return self.ids(cells)
        series, steps, new = history.locate(cells, [])
        keys = np.array(
            [" / ".join(each) for each in name_keys(np.vstack([history.panel.names, new]))], object
        )
        times = history.plan.clock.times(steps).astype(str).to_numpy(object)
        return pd.Series(keys[series] + " " + times, cells.frame.index, TEXT).str.strip()

    @property
    def key_columns(self) -> list[str]:
        return [*self.history.keys, self.history.time.name]

    def labelled(self, table: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
        series, steps = (features[name].to_numpy(int) for name in (SERIES, TIME))
        labels = self.history.labels(features.attrs[PANEL], series, steps)
        ids = table.iloc[:, : int(table.columns[0] == self.id)]
        return pd.concat([ids, labels, table.iloc[:, 1:]], axis=1)

    @property
    def history_columns(self) -> list[str]:
        return [self.target, *self.history.panel.columns, *self.history.constants]

    def example_request(self, cells: dict[str, Any]) -> dict[str, Any]:
        row = self.history.next_rows(self.history.live()[:1]).iloc[:1].astype(str).iloc[0]
        return {name: cell for name, cell in cells.items() if name not in self.history.constants} | dict(row)
