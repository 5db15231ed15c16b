"""Applies a user's pandera schema to the training table."""

from dataclasses import replace
from pathlib import Path

from harness.base.errors import InputError, count, listing
from harness.base.settings import Settings
from harness.base.usercode import Code
from harness.tables.files.cells import Cells, as_text, named
from harness.tables.parsing import schema
from harness.tables.typed.number_cells import holds_numbers


def checked_cells(cells: Cells, checks: Code, settings: Settings, warnings: list[str]) -> Cells:
    """Return the cells under the schema's spelling, once they have passed it."""
    if cells.generated:  # The schema describes the user's own table.
        own = replace(cells, frame=cells.frame.drop(columns=list(cells.generated)), generated={})
        own = checked_cells(own, checks, settings, warnings)
        return replace(
            own, frame=own.frame.join(cells.frame[list(cells.generated)]), generated=cells.generated
        )
    written = schema.written_schema(checks)
    declared = schema.declared_columns(cells, written)
    found = {cells.find(name): name for name in declared if cells.find(name)}
    if len(found) < sum(column.required for column in declared.values()) / 2:
        raise InputError(
            f"{cells.source} does not have the columns of "
            f"{Path(checks.path).name} ({listing(written.columns, 4)}). For a "
            "table of your own, pass --target with the column to predict; this one has "
            f"{listing(cells.frame.columns, 20)}."
        )
    schema.check_written(cells, written, settings.decimal)
    if schema.alters_table(written):
        warnings.append(
            f"{Path(checks.path).name} only checks the table: its parsers and defaults change no cell, and "
            "no row is dropped. Make such changes in a features file."
        )
    mentioned = [
        settings.target,
        settings.id,
        settings.group,
        settings.weight,
        settings.time_column,
        settings.exposure,
        settings.event,
        *settings.drop,
        *settings.other_targets,
        *named(
            [*settings.slices, *settings.protected, *settings.keep, *settings.series, *settings.known],
            list(cells.frame.columns),
        ),
    ]
    kept = {cells.find(name) for name in [*mentioned, *settings.columns] if name}
    extra = [name for name in cells.frame.columns if name not in found and name not in kept]
    extra = extra if written.strict == "filter" else []
    if extra:
        cells.notes.append(
            f"Ignored {count(len(extra), 'extra column')}, not in the schema: {listing(extra)}."
        )
    frame = cells.frame.drop(columns=extra).rename(columns=found)
    categories = {found.get(name, name): levels for name, levels in cells.categories.items()}
    for name in found.values():
        dtype = str(declared[name].dtype)
        if dtype == "category" or (dtype.startswith("str") and holds_numbers(as_text(frame[name]))):
            categories.setdefault(name, None)
    nameless = tuple(name for name in cells.nameless if name in frame)
    return replace(cells, frame=frame, nameless=nameless, categories=categories)
