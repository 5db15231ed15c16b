"""Finds the columns that give the target away."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.settings import FEATURE_ROLES, NUMBER_ROLES
from harness.tables.dataset.dataset import Dataset
from harness.tables.dataset.target import TargetReader, reader_of
from harness.tables.files.cells import GAP_WORDS, as_text
from harness.tables.levels import ExplainedVariance

_SAMPLE = 20_000  # Rows on which leaks are looked for.


def leak_findings(data: Dataset) -> Iterator[str]:
    rows = np.random.default_rng(0).permutation(len(data.y))[:_SAMPLE]
    reader, y = reader_of(data.target.goal), data.y[rows]
    explained = ExplainedVariance(reader.as_numbers(y))
    advice = (
        "If its value is not yet known when you need a prediction, the scores are far too good: pass the "
        "column to --drop, and run again."
    )
    for name, column in data.features.items():
        role = data.parser.roles[str(name)]
        if role not in FEATURE_ROLES:
            continue
        ordered = role in (*NUMBER_ROLES, "date")
        if ordered:
            values = column.to_numpy()[rows]
            gaps, (levels, order) = pd.isna(values), _levels_and_ranks(values)
        else:
            gaps = as_text(column.iloc[rows]).str.lower().fillna("").isin(GAP_WORDS | {""}).to_numpy()
            levels = pd.factorize(column.iloc[rows])[0] + 1
        if gaps.any() and explained(gaps.astype(int)) >= reader.leak_share:
            yield f"{name!r} gives the target away by where it is missing: a likely leak. {advice}"
        elif explained(levels) >= reader.leak_share or (ordered and _orders_target(order, y, reader)):
            yield f"{name!r} alone gives the target away: a likely leak. {advice}"


def _levels_and_ranks(values: Array) -> tuple[Array, Array]:
    """Return each row's value or bin as a number from 1, and its rank. A gap has 0 and NaN."""
    filled, levels, ranks = ~pd.isna(values), np.zeros(len(values), int), np.full(len(values), np.nan)
    _, codes, sizes = np.unique(values[filled], return_inverse=True, return_counts=True)
    ranks[filled] = (sizes.cumsum() - (sizes - 1) / 2)[codes]
    bins = min(64, len(values) / 8)
    levels[filled] = 1 + (codes if len(sizes) <= 64 else ranks[filled] / len(codes) * bins)
    return levels, ranks


def _orders_target(order: Array, y: Array, reader: TargetReader) -> bool:
    """Whether sorting by the column all but sorts the target, which bins can miss."""
    gaps = np.isnan(order)
    if np.count_nonzero(gaps) > 0.2 * len(y) or len(y) < 20:
        return False
    return reader.follows(np.where(gaps, order[~gaps].mean(), order), y)
