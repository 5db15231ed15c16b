"""Tells copied rows from rows that coincide because the columns are few and coarse."""

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.tables.levels import cell_hashes, row_hashes

_MIN_COPIED, _MIN_SHARE = 7, 0.01  # Of the distinct rows. Fewer cannot move a score.
_OVER_CHANCE = 5
_MAX_COPIES = 20  # Of a row, on average.
_ROWS, _COLUMNS, _FINEST = 20_000, 40, 4


def find_copies(features: pd.DataFrame, sample: pd.DataFrame) -> Array | None:
    """Return a code for each row that its copies share. `sample` holds some of the rows, as numbers."""
    if features.shape[1] < 2:
        return None
    distinct = (np.diff(np.sort(sample.to_numpy(), axis=0), axis=0) > 0).sum(axis=0)
    finest = sample.columns[np.argsort(-distinct, kind="stable")]
    # Rows that already differ in their finest columns need no look at the rest.
    hashes = row_hashes(features[finest[:_FINEST]])
    alike = np.flatnonzero(pd.Index(hashes).duplicated(keep=False))
    if len(alike) < max(2 * _MIN_COPIED, _MIN_SHARE * len(hashes)):
        return None
    hashes[alike] = row_hashes(features.iloc[alike])
    codes = pd.factorize(hashes)[0]
    sizes = np.bincount(codes)
    copied = np.count_nonzero(sizes > 1)
    if copied < max(_MIN_COPIED, _MIN_SHARE * len(sizes)) or sizes.mean() > _MAX_COPIES:
        return None
    firsts = np.flatnonzero(~pd.Index(codes).duplicated())
    shown = np.random.default_rng(0).permutation(firsts)[:_ROWS]
    by_chance = _coincidences(features.iloc[shown][finest]) * (len(firsts) / len(shown)) ** 2
    return codes if copied > _OVER_CHANCE * by_chance else None


def _coincidences(distinct: pd.DataFrame) -> float:
    """Return how many pairs of rows would agree by chance, from those that differ in one column only."""
    whole, expected = row_hashes(distinct), 0.0
    for own in cell_hashes(distinct.iloc[:, :_COLUMNS]):
        agreeing = min(_pairs(own) / (len(own) * (len(own) - 1) / 2), 0.999)
        expected = max(expected, _pairs(whole - own) * agreeing / (1 - agreeing))
    return expected


def _pairs(hashes: Array) -> float:
    sizes = np.bincount(pd.factorize(hashes)[0])
    return float((sizes * (sizes - 1)).sum() / 2)
