"""Reads the training table, which may come as several files with the same columns."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import pandas as pd

from harness.base.errors import InputError, listing
from harness.base.settings import DataSettings, files_of
from harness.tables.files import limits
from harness.tables.files.cells import Cells, Expected, as_text, is_text
from harness.tables.files.formats import read_table
from harness.tables.typed.columns import Column
from harness.tables.typed.number_cells import holds_numbers
from harness.tables.typed.numbers import proved_by_table


def read_training_table(settings: DataSettings, targets: Sequence[str]) -> Cells:
    files = files_of({"train": settings.train}).values()
    parts = [read_table(file, settings.dialect, Expected(targets)) for file in files]
    if len(parts) == 1:
        return parts[0]
    if len({(part.separator, proved_by_table(part)) for part in parts}) > 1:
        parts = [_with_decimal_points(part, settings.decimal) for part in parts]
    return _stacked(parts)


def _with_decimal_points(part: Cells, decimal: str | None) -> Cells:
    """Each file settles by itself what 1,234 means, and its numbers are then written in one way."""
    frame = part.frame.copy(deep=False)
    for name in (name for name in frame.columns if is_text(frame[name]) and holds_numbers(frame[name])):
        numbers = Column(name, "number").parse(part, decimal, [])[0]
        is_rewritten = numbers.notna() & frame[name].str.contains("[.,]")
        frame[name] = frame[name].mask(is_rewritten, as_text(numbers).str.replace(".", decimal or "."))
    return replace(part, frame=frame, separator=",")


def _stacked(parts: list[Cells]) -> Cells:
    """Each file's lines are numbered on from the last line of the one before."""
    first = parts[0]
    frames = [_as_in(first, part) for part in parts]
    for (one, frame), (other, later) in combinations(zip(parts, frames, strict=True), 2):
        if frame.reset_index(drop=True).equals(later.reset_index(drop=True)):
            raise InputError(
                f"{other.source} has the same rows as {one.source}. Give --train only one of them."
            )
    source = " + ".join(part.name for part in parts)
    rows = sum(map(len, frames))
    limits.refuse_past(limits.ROWS, rows, "rows", source)
    limits.refuse_past(limits.CELLS, rows * frames[0].shape[1], "cells", source)
    starts = [0]
    for number, frame in enumerate(frames):
        frames[number] = frame.set_axis(frame.index + starts[-1])
        starts.append(int(frames[number].index[-1]) + 1)
    mixed = [name for name in frames[0].columns if len({frame[name].dtype for frame in frames}) > 1]
    frames = [frame.assign(**{name: as_text(frame[name]) for name in mixed}) for frame in frames]
    sizes = listing(f"{part.name} ({len(part.frame):,} rows)" for part in parts)
    return replace(
        first,
        frame=pd.concat(frames),
        source=source,
        typed=all(part.typed for part in parts),
        nameless=(),
        notes=[
            f"The training files were stacked: {sizes}.",
            *(note for part in parts for note in part.notes),
        ],
        warnings=[warning for part in parts for warning in part.warnings],
        parts=tuple(zip(starts, parts, strict=False)),
    )


def _as_in(first: Cells, part: Cells) -> pd.DataFrame:
    """Return the part's columns in the first file's order and spelling, less those with no header."""
    wanted, own = (each.frame.columns.difference([*each.nameless], sort=False) for each in (first, part))
    found = [part.find(name) for name in wanted]
    lacking = [repr(name) for name, match in zip(wanted, found, strict=True) if not match]
    extra = [repr(name) for name in own if name not in found]
    if lacking or extra:
        faults = [f"lacks {listing(lacking)}"] if lacking else []
        faults += [f"also has {listing(extra)}"] if extra else []
        raise InputError(
            f"The --train files are stacked, so they need the same columns. Compared with {first.source}, "
            f"{part.source} {' and '.join(faults)}. Give them the same header, or pass one of them."
        )
    return part.frame[found].set_axis(wanted, axis=1)
