"""Runs a features file, and checks that it works row by row."""

import re
import sys
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.data_files import MAX_BYTES, MAX_FILES, DataFiles, named_tables, opened_files
from harness.base.errors import InputError, describe, listing
from harness.base.usercode import Code
from harness.tables.files.cells import TEXT, as_text, map_to_text, table_of


def derive(code: Code, table: pd.DataFrame) -> pd.DataFrame:
    """The table after `derive`, in the few types that the harness uses."""
    function, given = code.attribute("derive"), table.reset_index(drop=True)
    try:
        with warnings.catch_warnings(action="ignore"), code.running():
            result = function(given.copy())
    except (Exception, SystemExit) as error:
        remedy = " Add the column that it needs, or change the file." if isinstance(error, KeyError) else ""
        raise InputError(
            f"{code.path}: derive failed with {describe(error)}. It is given the columns "
            f"{listing(table.columns, 30)}; never the target.{remedy}"
        ) from None
    if (
        not isinstance(result, pd.DataFrame)
        or not result.index.equals(given.index)
        or not result.columns.is_unique
    ):
        raise InputError(
            f"{code.path}: derive must return a DataFrame with the rows it was given, in their order, "
            "and no column name twice."
        )
    columns = {str(name): _typed(values) for name, values in result.items()}
    return table_of(columns, table.index)


def first_derive(code: Code, table: pd.DataFrame, notes: list[str]) -> tuple[Code, pd.DataFrame, list[str]]:
    """Return the code with copies of its data files, the training table after `derive`, and those files.

    A file that it names by a full path is not copied, since it would go on reading the original.
    """
    with opened_files() as opened:
        derived = derive(code, table)
    opened = sorted({*opened, *named_tables(code.source, code.path)})
    # A full path may have been made from the place of the code, or of the working folder.
    near = {Path(code.path).resolve().parent, Path.cwd()} if re.search("__file__|cwd", code.source) else set()
    files = [name for name in opened if not Path(name).is_absolute() or near & {*Path(name).parents}]
    if opened:
        sys.modules.pop(code.module_name)  # So that a later run in this process sees the files opened again.
    if not files:
        return code, derived, opened
    name, names = Path(code.path).name, listing(Path(file).name for file in files)
    if len(files) <= MAX_FILES and sum(Path(file).stat().st_size for file in files) <= MAX_BYTES:
        with suppress(InputError):
            carrying = replace(code, data=DataFiles.read(files, code.path))
            derived = derive(carrying, table)
            notes.append(f"{name} reads {names}. The model keeps a copy, and predicts with that.")
            return carrying, derived, opened
    notes.append(
        f"{name} reads {names}, which the model cannot carry. Predict where those paths lead to them."
    )
    return code, derived, opened


def _typed(values: pd.Series) -> pd.Series:
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    kind = pd.api.types.infer_dtype(values, skipna=True)
    if kind in ("boolean", "integer", "floating", "mixed-integer-float", "decimal"):
        numbers = values.to_numpy(float, na_value=np.nan)
        return pd.Series(np.where(np.isfinite(numbers), numbers, np.nan), values.index)
    if kind in ("datetime64", "datetime", "date"):
        return pd.to_datetime(values, utc=True).dt.tz_localize(None).dt.as_unit("us")
    if kind in ("timedelta64", "timedelta"):
        return pd.to_timedelta(values) / pd.Timedelta(days=1)
    return map_to_text(values.astype(TEXT), lambda cell: cell or None)


def check_row_by_row(code: Code, table: pd.DataFrame, whole: pd.DataFrame) -> None:
    """Refuse a column that comes out differently on a part of the rows."""
    shuffled = np.random.default_rng(0).permutation(len(table))
    size = min((len(table) + 1) // 2, 2_000)
    with_gaps = {int(values.isna().argmax()) for _, values in table.items()}
    singles = [*sorted(with_gaps)[:25], *shuffled[:5]]
    parts = [np.arange(size), shuffled[:size], shuffled[-10:], *np.array(singles)[:, None]]
    for rows in parts:
        try:
            part = derive(code, table.iloc[rows])
        except InputError:
            # Row-wise code can fail on a few rows, as `str.split(expand=True)` does when all are blank.
            if len(rows) >= size:
                raise
            continue
        differing = [
            name for name in whole if name not in part or not same_values(part[name], whole[name].iloc[rows])
        ]
        if differing and (len(rows) >= size or all(name in part for name in differing)):
            raise InputError(
                f"{code.path}: the column {listing(map(repr, differing))} comes out differently on a part "
                "of the rows, so it learns from other rows (a fill with the mean, a count per group). That "
                "would leak across folds. Make it a recipe step, which is fitted inside each fold."
            )


def same_values(left: pd.Series, right: pd.Series) -> bool:
    if left.dtype == right.dtype == float:
        return bool(np.allclose(left, right, rtol=1e-9, atol=0, equal_nan=True))
    if left.array.equals(right.array):
        return True
    return bool(as_text(left).fillna("").eq(as_text(right).fillna("")).all())
