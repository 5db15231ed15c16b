"""All that is found in a training table, and in its test table."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.errors import count, listing
from harness.tables.dataset.dataset import Dataset
from harness.tables.dataset.target import reader_of
from harness.tables.findings.codes import code_findings
from harness.tables.findings.leaks import leak_findings
from harness.tables.findings.trends import trend_findings
from harness.tables.parsing.roles import AGAINST_SIGN, named_like_id


def training_findings(data: Dataset, folds: int) -> Iterator[str]:
    yield from leak_findings(data)
    yield from code_findings(data)
    yield from trend_findings(data)
    yield from reader_of(data.target.goal).findings(data.y, folds)
    if repeats := _repeated_rows(data):
        yield (
            f"The table has {count(repeats, 'duplicate row')}, which {'was' if repeats == 1 else 'were'} "
            "kept. If such rows are copies and no coincidence, the scores are too good: remove them, and "
            "run again."
        )
    for name, role in data.roles.items():
        if role.name == "high_cardinality" and named_like_id(name) and data.metadata.groups is None:
            yield (
                f"{name!r} looks like an id that repeats. If new rows will have new ones, pass it as --group."
            )
        named_like_date = role.name == "continuous" and re.search(r"date|(\b|_)day$", name, re.IGNORECASE)
        if named_like_date and data.features[name].dropna().between(25_000, 55_000).all():
            yield (
                f"{name!r} looks like a spreadsheet's date serial numbers, and is used as a plain number. "
                "Format it as dates to get months and weekdays too."
            )
    dropped = [
        f"{name!r} ({role.reason})"
        for name, role in data.roles.items()
        if role.name == "drop" and not role.is_declared and role != AGAINST_SIGN
    ]
    if dropped:
        yield (
            f"Ignored, and not used as features: {listing(dropped)}. If that is right, do nothing. To use "
            "such a column, give it a role in a dataset file (see `harness init`)."
        )


def test_findings(data: Dataset, raw: pd.DataFrame, test: pd.DataFrame) -> Iterator[str]:
    names = [name for name in raw if name != data.parser.id]
    new, old = _contents(data, raw[names], test), _contents(data, data.raw[names], data.features)
    shared = new.shape[1] and int(_hashes(new).isin(_hashes(old)).sum())
    if shared:
        yield (
            f"{count(shared, 'test row')} of {len(test):,} are also in the training table, with the same "
            "features. If they are the same cases, the test score is too good: remove them from one table."
        )
    if unseen := _unseen(data, test, expected=False):
        yield (
            f"The test file has unseen categories, which the training table lacks: {unseen}. Those rows are "
            "predicted less well. If the categories are only spelt differently, correct them."
        )


def test_notes(data: Dataset, test: pd.DataFrame) -> Iterator[str]:
    if unseen := _unseen(data, test, expected=True):
        yield (
            f"The test file has unseen categories in {unseen}. That is expected where many categories are "
            "rare, and the estimate allows for it."
        )


def _unseen(data: Dataset, test: pd.DataFrame, expected: bool) -> str:
    """List the columns that have about as many new categories as training suggests, or else more."""
    found = []
    for name, cells in data.parser.unseen(test):
        # The share of rows whose category occurs once estimates that of new ones (Good and Turing).
        usual = len(test) * (data.features[name].value_counts() == 1).sum() / len(data.y)
        if (len(cells) <= 1.5 * usual + 2 * np.sqrt(usual)) == expected:
            found.append(f"{name!r} ({count(len(cells), 'row')}, such as {cells.iloc[0]!r})")
    return listing(found, 20)


def _contents(data: Dataset, raw: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
    """Return what makes two rows alike. A features file can tell rows apart by their id."""
    if not data.parser.features:
        return raw
    return pd.concat([raw.reset_index(drop=True), features], axis=1, ignore_index=True)


def _hashes(table: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(table, index=False)


def _repeated_rows(data: Dataset) -> int:
    names = [name for name in data.parser.names if name != data.parser.id] or data.parser.names
    table = _contents(data, data.raw[names], data.features)
    # Rows that already differ in their first columns need no look at the rest.
    alike = _hashes(table.iloc[:, :4]).duplicated(keep=False).to_numpy()
    if not alike.any():
        return 0
    return int(pd.DataFrame(data.y[alike]).assign(row=_hashes(table[alike]).array).duplicated().sum())
