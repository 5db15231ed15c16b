"""Reads a competition's sample submission: its columns, its labels and its order of rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.question.output import OutputFormat
from harness.question.truth import Goal
from harness.tables.dataset.target import reader_of
from harness.tables.files.cells import Cells, as_text, name_key
from harness.tables.typed.number_cells import holds_fractions


def asks_for_probabilities(sample: Cells) -> bool:
    """Whether the sample plainly holds probabilities, which settles a metric left unstated."""
    columns = [name for name in sample.frame.columns if name not in sample.nameless]
    return len(columns) > 2 or any(holds_fractions(sample.frame[name]) for name in columns)


def sample_format(
    sample: Cells, goal: Goal, target: str, id_name: str | None, ids: pd.Series, warnings: list[str]
) -> tuple[OutputFormat, Array, Array]:
    """The form, the ids in the sample's order, and the test row behind each."""
    reader = reader_of(goal)
    frame = sample.frame.drop(columns=list(sample.nameless))
    if sample.nameless:
        warnings.append(f"{sample.name} has stray cells in columns with no header. They are ignored.")
    keys = pd.Index(_id_keys(ids))
    header: str | None = frame.columns[0]
    # A sample needs no id: it may hold only the target, or a probability for each class.
    has_no_id = list(frame.columns) == [sample.find(target)] or reader.names_outputs(list(frame.columns))
    if id_name and not has_no_id:
        header = sample.find(id_name) or str(
            frame.apply(lambda values: _id_keys(values).isin(keys).sum()).idxmax()
        )
        order = _row_order(sample, header, keys)
        ordered_ids = ids.to_numpy(object)[order]
    else:
        header, order = None if has_no_id else header, np.arange(len(ids))
        ordered_ids = (ids if header is None else as_text(frame[header])).to_numpy(object)
        if len(frame) != len(ids):
            raise InputError(
                f"{sample.source} has {len(frame):,} rows, the test file {len(ids):,}. Give the matching "
                "sample."
            )
        warnings.append(f"With no id in both, the test rows are matched to {sample.name} in order.")
    values = [name for name in frame.columns if name != header]
    if not values:
        raise InputError(
            f"{sample.source} needs an id column and a prediction column. Give the competition's own file."
        )
    predictions = reader.sample_columns(sample, values, warnings)
    id_header = header
    if id_name and header and sample.find(id_name) is None and name_key(id_name) in name_key(header):
        id_header = id_name
        warnings.append(
            f"{sample.name}: the header {header!r} looks like a typo, and is written as {id_name!r}."
        )
    if header and frame.columns[0] != header:
        warnings.append(
            f"{sample.name} has its id column {header!r} after the prediction. That order is kept."
        )
    columns = dict(
        (str(id_header), "id") if name == header else (name, predictions.columns[name])
        for name in frame.columns
    )
    return replace(predictions, columns=columns), ordered_ids, order


def _id_keys(ids: pd.Series) -> pd.Series:
    return as_text(ids).fillna("").str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def match_ids(ids: pd.Series, among: pd.Series) -> Array:
    """Return each id's position among the others, or -1. The nth repeat of an id matches the nth."""

    def numbered(keys: pd.Series) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([keys.to_numpy(object), keys.groupby(keys).cumcount().to_numpy()])

    return np.asarray(numbered(_id_keys(among)).get_indexer(numbered(_id_keys(ids))))


def _row_order(sample: Cells, header: str, keys: pd.Index) -> Array:
    wanted = as_text(sample.frame[header])
    order = match_ids(wanted, keys.to_series().reset_index(drop=True))
    remedy = "Give the sample that belongs to this test file."
    if (order < 0).any():
        line = wanted.index[order < 0][0]
        raise InputError(
            f"{sample.place(line, header)}: the id {wanted[line]!r} is not in the test file. {remedy}"
        )
    if len(order) < len(keys):
        absent = keys.delete(order)
        raise InputError(
            f"{sample.source} lacks {count(len(absent), 'test id')} ({listing(absent, 3)}). {remedy}"
        )
    return order
