"""Reads a competition's sample submission: its columns, its labels and its order of rows."""

import re

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import InputError, count, listing
from harness.question.metrics import Goal
from harness.question.objective import Objective, TwoClasses
from harness.question.output import OutputFormat
from harness.tables.dataset.target import label_key
from harness.tables.files.cells import Cells, as_text, name_key, value_key

_SYNONYMS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def asks_for_probabilities(sample: Cells) -> bool:
    """Whether the sample plainly holds probabilities, which settles a metric left unstated."""
    columns = [name for name in sample.frame.columns if name not in sample.nameless]
    return len(columns) > 2 or any(_fractions(sample.frame[name]) for name in columns)


def _fractions(values: pd.Series) -> bool:
    numbers = pd.to_numeric(as_text(values).str.replace(",", "."), errors="coerce")
    return bool(numbers.between(0, 1).all() and (numbers % 1 != 0).any())


def sample_format(
    sample: Cells, goal: Goal, target: str, id_name: str | None, ids: pd.Series, warnings: list[str]
) -> tuple[OutputFormat, Array, Array]:
    """The form, the ids in the sample's order, and the test row behind each."""
    objective, frame = goal.objective, sample.frame.drop(columns=list(sample.nameless))
    if sample.nameless:
        warnings.append(f"{sample.name} has stray cells in columns with no header. They are ignored.")
    keys = pd.Index(_id_keys(ids))
    header: str | None = frame.columns[0]
    # A sample needs no id: it may hold only the target, or a probability for each class.
    has_no_id = list(frame.columns) == [sample.find(target)] or (
        len(_class_headers(list(frame.columns), objective)) == frame.shape[1] > 1
    )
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
    labels = objective.labels
    if not objective.labels and objective.outputs > 1:
        if len(values) != objective.outputs:
            raise InputError(
                f"{sample.source} has {count(len(values), 'prediction column')}, and there are "
                f"{objective.outputs} quantiles. Ask for one for each, in rising order."
            )
        holds = {header: str(position) for position, header in enumerate(values)}
    elif len(values) > 1:
        holds = _probability_columns(sample, values, objective)
    else:
        kind, labels = _one_column(
            sample, values[0], objective, goal.metric.needs == "probabilities", warnings
        )
        holds = {values[0]: kind}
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
        (str(id_header), "id") if name == header else (name, holds[name]) for name in frame.columns
    )
    return OutputFormat(columns, labels), ordered_ids, order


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


def _class_headers(headers: list[str], objective: Objective) -> dict[str, str]:
    """Return the headers that end in a class, each with that class's position."""
    holds = {}
    for header in headers:
        key = value_key(header)
        ends = [
            label
            for label in objective.labels
            if re.search(rf"(^|[\W_]|(?<=\D)(?=\d)){re.escape(label_key(label))}$", key)
        ]
        if ends:
            holds[header] = str(objective.labels.index(max(ends, key=len)))
    return holds


def _probability_columns(sample: Cells, headers: list[str], objective: Objective) -> dict[str, str]:
    holds = _class_headers(headers, objective)
    if len(set(holds.values())) != len(headers) or len(headers) != len(objective.labels):
        wanted = f"one, or one for each class ({listing(objective.labels)})" if objective.labels else "one"
        raise InputError(
            f"{sample.source} has the prediction columns {listing(headers)}, but this task needs {wanted}."
        )
    return holds


def _one_column(
    sample: Cells, header: str, objective: Objective, wants_probabilities: bool, warnings: list[str]
) -> tuple[str, tuple[str, ...]]:
    if not objective.labels:
        return "number", ()
    shown = as_text(sample.frame[header]).dropna().unique().tolist()
    keys = [label_key(label) for label in objective.labels]
    # A sample of all zeros is a placeholder: it says "a number", and the metric says which.
    placeholder = {label_key(cell) for cell in shown} in ({"0"}, {"1"}, set()) or any(
        "." in cell for cell in shown
    )
    fractions = _fractions(sample.frame[header]) and not all(label_key(cell) in keys for cell in shown)
    if isinstance(objective, TwoClasses) and (fractions or (placeholder and wants_probabilities)):
        return str(objective.positive), objective.labels
    if all(label_key(cell) in keys for cell in shown):
        if any(cell not in objective.labels for cell in shown):
            example = next(cell for cell in shown if cell not in objective.labels)
            if label_key(example) == example.lower():
                return "label", _in_sample_case(objective.labels, keys, shown)
            warnings.append(f"{sample.name} writes labels like {example!r}; ours are written as in training.")
        return "label", objective.labels
    meanings = [_SYNONYMS.get(key, key) for key in keys]
    for pair in (("0", "1"), ("False", "True"), ("No", "Yes")):
        if sorted(meanings) == ["0", "1"] and {label_key(cell) for cell in shown} <= {
            word.lower() for word in pair
        }:
            labels = tuple(pair[int(meaning)] for meaning in meanings)
            return "label", _in_sample_case(labels, [label.lower() for label in labels], shown)
    stray = next(cell for cell in shown if label_key(cell) not in keys)
    raise InputError(
        f"{sample.source}: {stray!r} in {header!r} is neither a class ({listing(objective.labels)}) nor a "
        "probability of one of two. Give the competition's own sample, or leave it out."
    )


def _in_sample_case(labels: tuple[str, ...], keys: list[str], shown: list[str]) -> tuple[str, ...]:
    """The labels in the sample's letter case, also those that it happens not to show."""
    for style in (str.lower, str.upper, str.capitalize):
        if all(style(cell) == cell for cell in shown):
            return tuple(style(label) for label in labels)
    by_key = {label_key(cell): cell for cell in shown}
    return tuple(by_key.get(key, label) for key, label in zip(keys, labels, strict=True))
