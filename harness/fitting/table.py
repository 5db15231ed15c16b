"""The training table as it was read: all that fitting needs of a run's inputs. It holds no test labels."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from harness.fitting.choosing import Sources
from harness.fitting.results import Proposal
from harness.question.constraints import Constraints, Footprint
from harness.question.rows import Rows
from harness.recipes.encoder import Encoder
from harness.spaces.shape import Shape
from harness.tables.dataset.restricting import Sweep
from harness.tables.parsing.own_types import OwnTypes
from harness.tables.series.panel import PANEL, Panel


@dataclass(frozen=True)
class Limits:
    """What workers need to keep the run's constraints, and to choose columns."""

    sources: Sources = field(default_factory=dict)
    final_columns: list[str] = field(default_factory=list)  # The features chosen on all rows.
    sweeps: list[Sweep] = field(default_factory=list)
    room: Footprint | None = None
    ordered: dict[str, list[str]] = field(default_factory=dict)  # The levels that a feature counts, to print.
    candidates: list[str] = field(default_factory=list)  # As in `Dataset`.
    origins: dict[str, tuple[str, ...]] = field(default_factory=dict)  # As in `Dataset`.


@dataclass(frozen=True)
class TrainingTable:
    features: pd.DataFrame
    test: pd.DataFrame | None  # The test rows' features.
    rows: Rows
    roles: dict[str, str]
    own_types: OwnTypes
    constraints: Constraints
    parts: dict[str, str]  # Hashes of what every family's trials depend on, each under its name in messages.
    limits: Limits = field(default_factory=Limits)
    encoder: Encoder | None = None
    # A forecast's history, and that with the test rows' known columns.
    panels: tuple[Panel | None, Panel | None] = (None, None)
    # If a regression's rows are regular series, how its baseline reads them.
    rule: dict[str, Any] | None = None

    def tables_for(self, proposal: Proposal) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Return the training and the test rows. Only a model that reads it gets their history with them."""
        if not proposal.is_local:
            return self.features, self.test
        test = None if self.test is None else _with(self.test, self.panels[1])
        return _with(self.features, self.panels[0]), test

    @property
    def texts(self) -> pd.Series:
        """Every cell of free text, of the training and the test rows."""
        tables = [self.features] if self.test is None else [self.features, self.test]
        names = [name for name, role in self.roles.items() if role == "text"]
        columns: list[pd.Series] = [table[name] for table in tables for name in names]
        return pd.Series(pd.concat(columns, ignore_index=True))

    @cached_property
    def shape(self) -> Shape:
        return Shape.of(self.features, self.roles, self.rows.objective.outputs, self.limits.candidates)


def _with(features: pd.DataFrame, panel: Panel | None) -> pd.DataFrame:
    features = features.copy(deep=False)
    features.attrs[PANEL] = panel
    return features
