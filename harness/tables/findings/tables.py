"""All that is found in a training table, and in its test table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.errors import count, listing
from harness.tables.dataset.dataset import Dataset
from harness.tables.dataset.target import reader_of
from harness.tables.files.cells import Cells
from harness.tables.levels import row_hashes
from harness.tables.parsing.roles import AGAINST_SIGN, EVENT_KEY, FEW_DATES

_FEW_DUPLICATES = 6


def training_findings(data: Dataset, folds: int) -> Iterator[str]:

    yield from reader_of(data.target.goal).findings(data.y, folds)
    for name, levels in (data.parser.levels or {}).items():
        if label := next((each for each in levels if each.lower() in ("subtotal", "grand total")), None):
            rows = count(int((data.features[name] == label).sum()), "row")
            yield f"{name!r} is {label!r} in {rows}. If such a row adds up other rows, remove it."
    dropped = [
        f"{name!r} ({role.reason})"
        for name, role in data.roles.items()
        if role.name == "drop" and not role.is_declared and role not in (AGAINST_SIGN, EVENT_KEY, FEW_DATES)
    ]
    if dropped:
        yield (
            f"Ignored, and not used as features: {listing(dropped)}. If that is right, do nothing. To use "
            "such a column, give it a role in a dataset file (see `harness init`)."
        )


def training_notes(data: Dataset, cells: Cells) -> Iterator[str]:
    """`cells` have every column, since rows that differ in one that is not used are no repeats."""
    if data.metadata.groups is not None or data.metadata.times is not None:
        return
    # Rows that already differ in their first features need no look at the rest.
    alike = np.arange(len(data.features))
    for width in (4, 8, 16, 64):
        alike = alike[pd.Index(row_hashes(data.features.iloc[alike, :width])).duplicated(keep=False)]
        if len(alike) <= _FEW_DUPLICATES:
            return
    rows = cells.frame.loc[data.raw.index[alike]].drop(columns=list(cells.nameless))
    repeats = int(pd.Index(row_hashes(rows)).duplicated().sum())
    if repeats > _FEW_DUPLICATES:
        yield (
            f"{count(repeats, 'row')} equal an earlier row in every column. They are kept, since separate "
            "cases can be alike. If they are the same records twice, remove them: they make the score too "
            "good."
        )


def test_findings(data: Dataset, raw: pd.DataFrame, test: pd.DataFrame, has_copies: bool) -> Iterator[str]:
    names = [name for name in raw if name != data.parser.id]
    new, old = _contents(data, raw[names], test), _contents(data, data.raw[names], data.features)
    known = pd.Index(row_hashes(old))
    shared = new.shape[1] and int(pd.Index(row_hashes(new)).isin(known).sum())
    # Rows coincide between the tables as often as within the training table, unless those are copies.
    by_chance = 0 if has_copies else known.duplicated(keep=False).mean() * len(test)
    if shared > max(1.5 * by_chance + 3 * np.sqrt(by_chance), 0.01 * len(test)):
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
