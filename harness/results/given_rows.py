"""Decides which rows `score` counts, and which of them belong together."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count
from harness.base.settings import Settings
from harness.stats.validation import MIN_BLOCKS
from harness.tables.dataset.choosing import is_numeric
from harness.tables.decisions.cell_values import number_codes
from harness.tables.files.cells import GAP_WORDS, Cells, as_text, even_sample, find_name, is_text, named
from harness.tables.parsing.metadata import checked_weights
from harness.tables.parsing.names import is_id
from harness.tables.typed.columns import infer_column, with_codes

_MOST_IDS, _REPEATED = 3, 0.05  # The second is the share of the rows that repeat an earlier row's id.


def typed(cells: Cells, name: str, settings: Settings, warnings: list[str]) -> pd.Series:
    column = with_codes(infer_column(cells, name, None, []), settings)
    return column.fit(cells, settings.decimal, warnings)[1].rename(name)


def counted(cells: Cells, target: str, names: list[str], settings: Settings, warnings: list[str]) -> Cells:
    """Return the rows that have a weight, and all the predictions, so that those are compared alike."""
    if name := cells.find(settings.weight or ""):
        weights = checked_weights(typed(cells, name, settings, []), cells)
        cells = cells if weights.all() else replace(cells, frame=cells.frame[weights > 0])
    classes = set(as_text(even_sample(cells.frame[target])).str.lower())
    is_kept = ~_holds_code(cells, target, settings, warnings)
    for name in names:
        values = cells.frame[name]
        is_word = values.str.lower().isin(GAP_WORDS - classes) if is_text(values) else False
        is_blank = (values.isna() | is_word).to_numpy() | _holds_code(cells, name, settings, warnings)
        if is_blank.all():
            raise InputError(f"{cells.source}: the column {name!r} has no predictions. Name another.")
        if is_blank.any():
            warnings.append(
                f"{name!r} has no prediction for {count(int(is_blank.sum()), 'row')} "
                f"({is_blank.mean():.1%}). They are left out of every figure. If they are the hard ones, "
                "its score is too good."
            )
        is_kept &= ~is_blank
    return cells if is_kept.all() else replace(cells, frame=cells.frame[is_kept])


def _is_kept(name: str, settings: Settings) -> bool:
    return bool(find_name(name, named(settings.keep, [name])))


def _holds_code(cells: Cells, name: str, settings: Settings, warnings: list[str]) -> Array:
    """Return which rows hold a number such as -999, as a vendor writes where it has no score."""
    is_code = np.zeros(len(cells.frame), bool)
    if _is_kept(name, settings) or not is_numeric(even_sample(cells.frame[name])):
        return is_code
    values = typed(cells, name, settings, []).to_numpy()
    is_target = name == cells.find(settings.target or "")
    for code, rows in number_codes(values, is_target).items() if values.dtype.kind == "f" else ():
        is_code |= values == float(code)
        warnings.append(
            f"Read {code} in {name!r} as a code for no value, and left out its {count(rows, 'row')}: it lies "
            f"far from the other values. To undo this, pass --keep {name}."
        )
    return is_code


def possible_ids(header: list[str], settings: Settings) -> list[str]:
    if settings.group or settings.time_column:
        return []
    return [name for name in header if is_id(name) and not _is_kept(name, settings)][:_MOST_IDS]


def with_group(cells: Cells, used: set[str], settings: Settings, warnings: list[str]) -> Settings:
    """Rows that share an id are not independent. Of several such ids, the finest is taken."""
    ids = cells.frame[
        [name for name in possible_ids(list(cells.frame.columns), settings) if name not in used]
    ]
    sizes = {str(name): values.nunique() for name, values in ids.items() if values.notna().all()}
    sizes = {name: size for name, size in sizes.items() if MIN_BLOCKS <= size <= (1 - _REPEATED) * len(ids)}
    if not sizes:
        return settings
    name = max(sizes, key=sizes.__getitem__)
    warnings.append(
        f"{count(len(ids), 'row')} share {sizes[name]:,} values of {name!r}, so the intervals are those of "
        f"--group {name}. To undo this, pass --keep {name}."
    )
    return settings.model_copy(update={"group": name})
