"""The history that a forecast keeps, and how new rows take their place in it."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, listing
from harness.tables.files.cells import Cells, as_text, is_text
from harness.tables.parsing.schema import require_columns
from harness.tables.series import layout
from harness.tables.series.names import labels_of, numbers_among
from harness.tables.series.panel import Panel
from harness.tables.series.summaries import Summarising
from harness.tables.typed.columns import Column
from harness.tables.typed.dates import offset_in


@dataclass(frozen=True)
class Placed:
    """New rows in a history. The arrays are (rows,), and a place can lie before the panel's first."""

    history: "SeriesHistory"
    series: Array
    places: Array
    has_value: Array


@dataclass(frozen=True, eq=False)
class SeriesHistory:
    plan: Summarising
    panel: Panel
    ends: Array  # The place from which each series is forecast, (series,).
    is_aligned: bool  # All series end together. If not, each is forecast from its own end.
    keys: tuple[str, ...]  # The columns that tell the series apart.
    time: Column
    target: Column
    others: tuple[Column, ...]  # Those of the panel.
    usual_levels: dict[str, str]  # Of those that hold text. The panel has whether a cell is another.
    constants: dict[str, Array]  # By column that is the same within a series, each one's cell.
    decimal: str | None
    known: tuple[str, ...]  # The features that new rows must bring.
    ahead: bytes | None = field(default=None, repr=False)  # Their future, if the run was given it.

    def locate(self, cells: Cells, warnings: list[str]) -> tuple[Array, Array, Array]:
        """Return each row's series and step, and the names of new series, which are numbered on."""
        require_columns(cells, [*self.keys, self.time.name])
        own, names = layout.series_of(cells, self.keys)
        numbers = numbers_among(names, self.panel.names)
        is_new = numbers < 0
        numbers[is_new] = len(self.ends) + np.arange(is_new.sum())
        times = self.time.read(cells, self.decimal, warnings)
        return numbers[own], layout.steps_of(self.plan.clock, times, cells, self.time.name), names[is_new]

    def placed(self, cells: Cells, with_values: bool, warnings: list[str]) -> Placed:
        """Return the history with these rows in it. Only `with_values` is their target read."""
        series, steps, names = self.locate(cells, warnings)
        layout.refuse_repeats(cells, self.keys, self.plan.clock, series, steps)
        values = np.full(len(series), np.nan)
        if with_values and cells.find(self.target.name):
            values = self.target.read(cells, self.decimal, warnings).to_numpy(float)
        has_value, end = ~np.isnan(values), int(self.ends.max())
        starts = np.full(len(names), self.panel.starts[0])
        for number in range(0 if self.is_aligned else len(names)):
            is_own = series == len(self.ends) + number
            starts[number] = steps[is_own & has_value].max(initial=steps[is_own].min() - 1) - end
        places = steps - np.r_[self.panel.starts, starts][series]
        width = max(self.panel.values.shape[1], int(places.max()) + 1)
        layout.refuse_past_limit(len(self.ends) + len(names), width, self.plan.clock, cells.source)
        panel = self.panel.grown(width, starts, names)
        arrays = [(panel.values, values)]
        for column in (each for each in self.others if cells.find(each.name)):
            typed = column.parse(cells, self.decimal, [])[0]
            arrays.append((panel.columns[column.name], as_measure(typed, self.usual_levels.get(column.name))))
        for array, new in arrays:
            is_kept = (places >= 0) & ~np.isnan(new)
            array[series[is_kept], places[is_kept]] = new[is_kept]
        ends = np.r_[self.ends, np.full(len(names), end)]
        history = replace(self, panel=panel, ends=ends, constants=self._constants(cells, series, len(ends)))
        return Placed(history, series, places, has_value)

    def _constants(self, cells: Cells, series: Array, size: int) -> dict[str, Array]:
        found = {}
        for name, earlier in self.constants.items():
            found[name] = np.r_[earlier, np.full(size - len(earlier), None)]
            if column := cells.find(name):
                is_filled = cells.frame[column].notna().to_numpy()
                found[name][series[is_filled]] = as_text(cells.frame[column]).to_numpy(object)[is_filled]
        return found

    def latest_ends(self, placed: Placed) -> Array:
        """Return, for each series, the place of the rows' last value; -1 if they have none."""
        ends = np.full(len(placed.history.ends), -1)
        np.maximum.at(ends, placed.series[placed.has_value], placed.places[placed.has_value])
        return np.full(len(ends), ends.max()) if self.is_aligned else ends

    def continued(self, cells: Cells, warnings: list[str]) -> "SeriesHistory":
        """Return the history that ends with these rows' last value."""
        require_columns(cells, [self.target.name])
        placed = self.placed(cells, True, warnings)
        history, latest = placed.history, self.latest_ends(placed)
        if latest.max() < 0:
            raise InputError(
                f"{cells.source} has no value of {self.target.name!r} from {self.text(0, 0)} on, which is "
                "where the model's own history begins. Give the latest rows, with their values."
            )
        distances = np.where(placed.has_value, placed.places - history.ends[placed.series], 0).clip(0)
        layout.refuse_stray_time(cells, self.time.name, distances, self.panel.horizon, has_start=True)
        ends = np.where(latest >= 0, latest, history.ends)
        if (ends < history.ends).any():
            series = int((ends < history.ends).argmax())
            warnings.append(
                f"The history ends at {history.text(series, ends[series])}, before the training table does. "
                "The model has seen the steps that it now forecasts, so the forecasts are better than new "
                "ones will be."
            )
        self._warn_of_holes(cells, placed, warnings)
        history.panel.values[np.arange(history.panel.values.shape[1]) > ends[:, None]] = np.nan
        last = cells.frame[cells.find(self.time.name)].iloc[int(placed.places.argmax())]
        plan = replace(self.plan, clock=self.plan.clock.with_offset(offset_in(str(last))))
        return replace(history, plan=plan, ends=ends, ahead=None)

    def hole_before(self, placed: Placed) -> int:
        """Return how many steps lie between the end of this history and the first later row."""
        distances = placed.places - placed.history.ends[placed.series]
        return int(distances[distances > 0].min() - 1) if (distances > 0).any() else 0

    def _warn_of_holes(self, cells: Cells, placed: Placed, warnings: list[str]) -> None:
        if hole := self.hole_before(placed):
            warnings.append(
                f"{cells.name} leaves out {self.plan.clock.span(hole)} after the end of the training table. "
                "Give every row since then, or the forecasts are worse than the report says."
            )
        if absent := [repr(each.name) for each in self.others if not cells.find(each.name)]:
            warnings.append(
                f"{cells.name} lacks the column {listing(absent)}, whose latest values the model reads."
            )

    def origins(self, cells: Cells, placed: Placed) -> Array:
        """Return the place from which each row is forecast, (rows,).

        Rows with a value are cut into horizons from the end of this history, and each sees those before its
        own. The rows after them see all.
        """
        history, series, places, horizon = placed.history, placed.series, placed.places, self.panel.horizon
        ends, lasts = history.ends[series], history.panel.lasts[series]
        latest = np.maximum(ends, self.latest_ends(placed)[series])
        origins = np.where(places > latest, latest, ends + (places - ends - 1) // horizon * horizon)
        ended_early = (places <= ends) & (lasts >= 0) & (lasts < places) & (places <= lasts + horizon)
        origins = np.where(ended_early, lasts, origins)
        if self.hole_before(placed) >= horizon:
            origins = np.minimum(origins, ends)
        elif (latest > ends).any():  # The rows' values are no later history for a series that they leave out.
            is_left_out = np.isin(series, self.live()) & (lasts <= ends)
            origins = np.where(
                is_left_out & history.is_silent(series, latest), np.minimum(origins, ends), origins
            )
        if (places < 0).any():
            row = int(places.argmin())
            raise InputError(
                f"{cells.place(cells.frame.index[row], self.time.name)}: this is before "
                f"{history.text(series[row], 0)}, where the model's history begins. Leave out the earlier "
                "rows."
            )
        if (places - origins > horizon).any():
            row, span = int((places - origins).argmax()), self.plan.clock.span
            raise InputError(
                f"{cells.place(cells.frame.index[row], self.time.name)}: this is "
                f"{span(int(places[row] - origins[row]))} after {history.text(series[row], origins[row])}, "
                f"where the history ends, and the model forecasts {span(horizon)} ahead. Leave out the "
                "later rows, or train with a longer --horizon. To forecast from a later time, give "
                f"`predict` or `check` the rows in between too, with their {self.target.name!r}, or give "
                "them to `forecast` as the history."
            )
        return origins

    def text(self, series: int, place: int) -> str:
        return self.plan.clock.text(self.panel.starts[series] + place)

    def is_silent(self, series: Array, origins: Array, least: int = 0) -> Array:
        """Return whether each series has lacked a value for over `least` steps, and for longer than ever."""
        found = np.zeros(len(series), bool)
        rows = np.flatnonzero((origins >= 0) & np.isnan(self.panel.values[series, origins.clip(0)]))
        for alike in pd.Series(rows).groupby([series[rows], origins[rows]]).indices.values():
            own, origin = series[rows[alike[0]]], origins[rows[alike[0]]]
            places = np.flatnonzero(~np.isnan(self.panel.values[own, : origin + 1]))
            if len(places):
                found[rows[alike]] = origin - places[-1] > max(least, np.diff(places).max(initial=1) - 1)
        return found

    def live(self) -> Array:
        """Return the series that have not ended, as those have that are silent for over a horizon."""
        has_ended = self.is_silent(np.arange(len(self.ends)), self.ends, self.panel.horizon)
        return np.flatnonzero((self.panel.lasts >= 0) & ~has_ended)

    def next_rows(self, series: Array) -> pd.DataFrame:
        """Return the names and times of these series' next steps."""
        own, steps = (
            series.repeat(self.panel.horizon),
            np.tile(np.arange(self.panel.horizon) + 1, len(series)),
        )
        return self.labels(self.panel, own, self.panel.starts[own] + self.ends[own] + steps)

    def labels(self, panel: Panel, series: Array, steps: Array) -> pd.DataFrame:
        return labels_of(panel.names, self.keys, series).assign(
            **{self.time.name: self.plan.clock.times(steps)}
        )

    def described(self, series: Array) -> str:
        names = listing((" / ".join(each) for each in self.panel.names[series]), 3, "; ")
        return f"{len(series):,} series ({names})" if self.keys else "the series"


def as_measure(values: pd.Series, usual_level: str | None) -> Array:
    """Return a typed column as numbers. Text is 0 at its usual level, which may be a blank, and else 1."""
    return np.asarray(values.fillna("") != usual_level if is_text(values) else values, float)
