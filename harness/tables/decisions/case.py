"""What the rules that decide may look at. The test file's target is not among it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.decision import Decision
from harness.base.errors import InputError
from harness.base.settings import FEATURE_ROLES, ColumnSetting, Settings
from harness.tables.dataset.dataset import Dataset
from harness.tables.dataset.target import Hints, reader_of
from harness.tables.decisions.measures import correlations, unexplained
from harness.tables.files.cells import Cells, is_text, name_key, named
from harness.tables.levels import as_numbers, is_category, normal_scores
from harness.tables.typed.columns import infer_column

_ROWS, _CELLS, _MIN_ROWS = 20_000, 1_000_000, 500  # Of the sample.
_OUTPUTS, _MODELLED, _LEVELS = 10, 40, 12  # The most of each in a quick fit.
_DROPPED = 30  # So many dropped columns are looked at.


def sample_rows(data: Dataset) -> Array:
    size = int(np.clip(_CELLS // data.features.shape[1], _MIN_ROWS, _ROWS))
    return np.random.default_rng(0).choice(len(data.y), min(size, len(data.y)), replace=False)


@dataclass(frozen=True)
class Case:
    data: Dataset
    settings: Settings  # With the decisions so far.
    cells: Cells  # The training table, with every column.
    test: Cells | None
    test_has_target: bool
    hints: Hints
    earlier: list[Decision]
    warnings: list[str]  # A rule adds one where it may not act.
    rows: Array  # A random sample of the rows, in random order. All arrays here are for these.

    def is_kept(self, name: str) -> bool:
        return name_key(name) in self._kept

    @cached_property
    def _kept(self) -> set[str]:
        return set(map(name_key, [*named(self.settings.keep, list(self.data.roles)), *self.cells.summaries]))

    def is_declared(self, name: str) -> bool:
        """Whether the user gave it the role of a feature, or a constraint that says as much."""
        return name_key(name) in self._declared

    @cached_property
    def _declared(self) -> set[str]:
        features = [name for name, each in self.settings.columns.items() if each.role != "drop"]
        return set(map(name_key, [*features, *self.settings.monotone]))

    def has_decided(self, *kinds: str) -> bool:
        return any(each.kind in kinds for each in self.earlier)

    @cached_property
    def features(self) -> list[str]:
        """Those that may hold a trap. A summary of earlier events is no leak, however much it says."""
        roles, summaries = self.data.parser.roles, self.cells.summaries
        if self.settings.horizon:  # A forecast reads any other column's past alone.
            known = [name for each in self.earlier for name in each.changes.get("known", ())]
            roles = {name: role for name, role in roles.items() if name in known}
        return [name for name, role in roles.items() if role in FEATURE_ROLES and name not in summaries]

    @cached_property
    def unused(self) -> list[str]:
        """The table's id and its dropped columns, which still say how the rows belong together."""
        roles = self.data.roles
        return [name for name in self.data.header if roles[name].name in ("id", "drop")][:_DROPPED]

    def column(self, name: str) -> pd.Series:
        """Return any column's typed values, on all rows."""
        if name in self.data.features:
            return self.data.features[name]
        values = self.data.raw.get(name)
        if values is None or is_text(values):
            cells = replace(self.cells, frame=self.written(name).to_frame(name))
            with suppress(InputError):
                column = infer_column(cells, name, ColumnSetting(role="drop"), [])
                return column.fit(cells, self.settings.decimal, [])[1].reset_index(drop=True)
        return self.written(name).reset_index(drop=True) if values is None else values.reset_index(drop=True)

    def written(self, name: str) -> pd.Series:
        """Return a column's cells, on all rows."""
        values, lines = self.cells.frame[self.cells.find(name)], self.data.raw.index
        return values if len(values) == len(lines) else values.loc[lines]

    def test_column(self, name: str) -> pd.Series | None:
        """Return the test file's values as training's were read, if it has that column and can be read."""
        if not (self.test and self.test.find(name) and self.cells.find(name)):
            return None
        with suppress(InputError):  # Reading the whole file reports it.
            column = next((each for each in self.data.parser.columns if each.name == name), None)
            if column is None or column.kind == "verbatim":
                cells = replace(self.cells, frame=self.written(name).to_frame(name))
                column = infer_column(cells, name, ColumnSetting(role="drop"), [])
            return column.parse(self.test, self.settings.decimal, [])[0].reset_index(drop=True)
        return None

    @cached_property
    def outcome(self) -> Array:
        """The target as centred numbers, (rows, outputs). Of many classes, the commonest."""
        numbers = reader_of(self.data.target.goal).as_numbers(self.data.y[self.rows])
        numbers = numbers[:, np.sort(np.argsort(-numbers.var(axis=0), kind="stable")[:_OUTPUTS])]
        return np.asarray(numbers - numbers.mean(axis=0))

    @cached_property
    def outcome_per_exposure(self) -> Array:
        """Under an exposure, the outcome as a rate: a longer exposure is no higher risk."""
        exposures = self.data.metadata.exposures
        if exposures is None:
            return self.outcome
        rates = (self.data.y / exposures)[self.rows]
        rates = rates.clip(max=np.quantile(rates[rates > 0], 0.98) if rates.any() else 0)
        # Clipping lowers the rates of short exposures most.
        return unexplained(normal_scores(exposures[self.rows]), (rates / (rates.std() or 1))[:, None])

    @cached_property
    def numbers(self) -> pd.DataFrame:
        """The model's inputs as `as_numbers` gives them, (rows, inputs)."""
        columns = [
            values.to_numpy()[self.rows] if values.dtype.kind == "f" else as_numbers(values.iloc[self.rows])
            for _, values in self.data.features.items()
        ]
        return pd.DataFrame(np.stack(columns).T, columns=self.data.features.columns)

    @cached_property
    def strongest(self) -> list[str]:
        """The inputs that a quick fit takes, the likeliest to matter first."""
        numbers = self.numbers.loc[:, [role != "text" for role in self.data.parser.roles.values()]]
        strength = correlations((numbers - numbers.mean()).to_numpy(), self.outcome)
        return numbers.columns[np.argsort(-strength, kind="stable")[:_MODELLED]].tolist()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The strongest inputs as normal scores, (rows, inputs)."""
        return pd.DataFrame(normal_scores(self.numbers[self.strongest].to_numpy()), columns=self.strongest)

    def matrix(self, names: Iterable[str]) -> Array:
        """Return some of the strongest inputs as a linear model takes them, (rows, terms)."""
        return np.column_stack([np.zeros((len(self.rows), 0)), *map(self._terms, names)])

    def _terms(self, name: str) -> Array:
        values = self.numbers[name]
        if not is_category(self.data.features[name]):
            gaps = values.isna().to_numpy()
            scores = self.scores[name].to_numpy()
            return np.column_stack([scores, gaps]) if gaps.any() else scores
        sizes = values.fillna(-1).value_counts()
        common = sizes.index[:_LEVELS][sizes.iloc[:_LEVELS] >= 0.02 * len(values)]
        return np.asarray(values.fillna(-1).to_numpy()[:, None] == common.to_numpy(), float)

    def left_by(self, names: Iterable[str]) -> Array:
        """Return what a linear fit on these inputs leaves of the outcome."""
        return unexplained(self.matrix(names), self.outcome_per_exposure)
