"""Settles the columns that a run's final models read, and what workers check its constraints by."""

import pickle
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from harness.base.errors import InputError
from harness.base.settings import NUMBER_ROLES
from harness.fitting.choosing import choose_columns, choose_summaries
from harness.fitting.footprints import footprint_of
from harness.fitting.table import Limits
from harness.model.assembly import ReadRows
from harness.prepare.inputs import Inputs
from harness.question.constraints import Footprint
from harness.stats.drift import Reference
from harness.tables.dataset.dataset import Dataset
from harness.tables.dataset.lineage import needed_by
from harness.tables.dataset.restricting import narrowed, sources_of, sweeps
from harness.tables.parsing.parser import TableParser
from harness.tables.parsing.roles import NOT_CHOSEN, Role

_WRAPPING = 0.002  # Megabytes for the pipeline around the parser and the members.
_ONLY_DERIVED_FROM = Role("drop", "a summary that only the features file reads")
_TIMED_COLUMNS = 300  # A wider table's time is scaled from so many, since one call can take a second.


@dataclass(frozen=True)
class Reading:
    """What the final models read."""

    parser: TableParser
    roles: dict[str, Role]
    limits: Limits

    @property
    def columns(self) -> list[str]:
        """The table's own columns, in its order."""
        if not self.parser.features:
            return self.parser.needed
        return [name for name in self.parser.needed if self.roles[name].name != "id" or self.limits.sources]


def final_reading(inputs: Inputs) -> Reading:
    data, most = inputs.data, inputs.data.constraints.max_columns
    swept = sweeps(data.parser, data.raw, data.features, data.constraints.monotone)
    limits = replace(inputs.table.limits, sweeps=swept, ordered=_ordered_levels(data))
    if data.candidates and not most:
        return _with_chosen_summaries(inputs, limits)
    if not most:
        return Reading(data.parser, data.roles, limits)
    sources = sources_of(data.parser, data.raw)
    chosen = choose_columns(
        data.features, inputs.rows, np.arange(len(data.y)), sources, most, inputs.settings.seed
    )
    if set(chosen) <= set(inputs.rows.objective.given_columns):
        raise InputError(
            f"--max-columns {most} leaves no feature, since each needs more columns than that. Raise it."
        )
    roles = data.roles | {name: NOT_CHOSEN for name in data.parser.roles if name not in chosen}
    parser = narrowed(data.parser, chosen, sources)
    others = [name for name in data.header if name not in parser.needed and name not in parser.optional]
    parser = replace(parser, optional=(*parser.optional, *others))
    roles = {
        name: role for name, role in roles.items() if name in parser.names or name not in data.candidates
    }
    return Reading(parser, roles, replace(limits, sources=sources, final_columns=chosen))


def _with_chosen_summaries(inputs: Inputs, limits: Limits) -> Reading:
    """The other summaries are never made again, unless the features file needs them."""
    data, parser = inputs.data, inputs.data.parser
    chosen = choose_summaries(
        data.features, inputs.rows, np.arange(len(data.y)), data.candidates, inputs.settings.seed
    )
    others = set(data.candidates) - set(chosen)
    unread = others - needed_by(parser.features, data.raw, others, chosen)
    parser = replace(
        parser,
        roles={name: role for name, role in parser.roles.items() if name not in others},
        columns=[column for column in parser.columns if column.name not in unread],
        levels={name: levels for name, levels in (parser.levels or {}).items() if name not in others},
    )
    if parser.example_rows is not None:
        parser = replace(parser, example_rows=parser.example_rows.drop(columns=list(unread)))
    roles = data.roles | dict.fromkeys(others, _ONLY_DERIVED_FROM)
    roles = {name: role for name, role in roles.items() if name not in unread}
    return Reading(parser, roles, replace(limits, final_columns=chosen))


def _ordered_levels(data: Dataset) -> dict[str, list[str]]:
    """Return the levels of each ordered category, unless the features file has changed its numbers."""
    read = (each for each in data.parser.columns if each.kind == "ordered" and each.name in data.features)
    unchanged = [each for each in read if data.features[each.name].array.equals(data.raw[each.name].array)]
    return {
        each.name: list(each.levels.values())
        for each in [*unchanged, *data.parser.converted]
        if each.kind == "ordered" and data.parser.roles.get(each.name) in NUMBER_ROLES
    }


def overhead_of(data: Dataset, parser: TableParser, reference: Reference) -> Footprint:
    """Return the footprint of reading one row and comparing it with the training rows, as `predict` does."""
    size, share = pickle.dumps(parser), 1.0
    if len(parser.roles) > _TIMED_COLUMNS and not (parser.features or parser.checks):
        share = _TIMED_COLUMNS / len(parser.roles)
        parser = narrowed(
            parser, list(parser.roles)[:_TIMED_COLUMNS], {name: frozenset([name]) for name in parser.roles}
        )
    plain = {
        each.name
        for each in parser.columns
        if each.kind == "number" and each.written and each.written.units <= {""}
    }
    written = data.first_cells.frame
    names = [name for name in written if name != parser.target] if parser.checks else parser.names
    row = pd.DataFrame({name: (data.raw if name in plain else written)[name].iloc[:1] for name in names})
    with warnings.catch_warnings(action="ignore"), suppress(InputError):
        found = footprint_of(size, lambda: reference.shifts(ReadRows(parser, ()).transform(row)))
        return Footprint(found.megabytes + _WRAPPING, found.seconds / share)
    return Footprint(len(size) / 1e6 + _WRAPPING, 0.0)  # The row alone is refused, as a lone stray word is.
