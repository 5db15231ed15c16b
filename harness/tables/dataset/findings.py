"""Warnings about the data that could save a user from a wrong conclusion."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.base.errors import count, listing
from harness.base.settings import NUMBER_ROLES
from harness.tables.dataset.build import Dataset
from harness.tables.dataset.codes import code_findings
from harness.tables.dataset.roles import AGAINST_SIGN, named_like_id
from harness.tables.dataset.trends import trend_findings
from harness.tables.files.cells import GAP_WORDS, as_text
from harness.tables.levels import ExplainedVariance

_SAMPLE = 20_000  # Rows on which leaks are looked for.
_RARE_CLASS_ROWS = 50


def training_findings(data: Dataset, folds: int) -> Iterator[str]:
    yield from _leaks(data)
    yield from code_findings(data)
    yield from trend_findings(data)
    yield from _rare_classes(data, folds)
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
    return int(pd.DataFrame({"row": _hashes(table[alike]), "y": data.y[alike]}).duplicated().sum())


def _rare_classes(data: Dataset, folds: int) -> Iterator[str]:
    goal = data.target.goal
    if not goal.objective.labels:
        return
    sizes = np.bincount(data.y)
    rare = [
        f"{goal.objective.labels[c]!r} ({count(sizes[c], 'row')})"
        for c in np.argsort(sizes)
        if sizes[c] < _RARE_CLASS_ROWS
    ]
    if rare:
        lacking = f" Some of the {folds} folds hold none of it." if sizes.min() < folds else ""
        yield (
            f"Rare class: {listing(rare, 3)}.{lacking} With under {_RARE_CLASS_ROWS} rows of a class, the "
            "score is less certain, and that class is predicted less well. Add rows of it, or merge it "
            "with another."
        )
    if goal.metric.favours_majority and sizes.max() > 0.9 * sizes.sum():
        largest = goal.objective.labels[sizes.argmax()]
        yield (
            f"{sizes.max() / sizes.sum():.0%} of the rows are {largest!r}, so accuracy "
            "says little: always predicting that class scores as much. Say what mistakes cost, as in --cost "
            "fn=10,fp=1, or choose another --metric, such as balanced_accuracy or average_precision."
        )


def _leaks(data: Dataset) -> Iterator[str]:
    rows = np.random.default_rng(0).permutation(len(data.y))[:_SAMPLE]
    objective, y = data.target.goal.objective, data.y[rows]
    ranks = pd.Series(y).rank().to_numpy()
    outcome, enough = (objective.perfect(y), 0.85) if objective.labels else (ranks[:, None], 0.97)
    explained = ExplainedVariance(outcome[:, :1] if len(objective.labels) == 2 else outcome)
    advice = (
        "If its value is not yet known when you need a prediction, the scores are far too good: pass the "
        "column to --drop, and run again."
    )
    for name, column in data.features.items():
        if (role := data.parser.roles[str(name)]) == "exposure":
            continue
        ordered = role in (*NUMBER_ROLES, "date")
        if ordered:
            values = column.to_numpy()[rows]
            gaps, (levels, order) = pd.isna(values), _levels_and_ranks(values)
        else:
            gaps = as_text(column.iloc[rows]).str.lower().fillna("").isin(GAP_WORDS | {""}).to_numpy()
            levels = pd.factorize(column.iloc[rows])[0] + 1
        if gaps.any() and explained(gaps.astype(int)) >= enough:
            yield f"{name!r} gives the target away by where it is missing: a likely leak. {advice}"
        elif explained(levels) >= enough or (
            ordered and _orders_target(order, y, ranks, len(objective.labels))
        ):
            yield f"{name!r} alone gives the target away: a likely leak. {advice}"


def _levels_and_ranks(values: Array) -> tuple[Array, Array]:
    """Return each row's value or bin as a number from 1, and its rank. A gap has 0 and NaN."""
    filled, levels, ranks = ~pd.isna(values), np.zeros(len(values), int), np.full(len(values), np.nan)
    _, codes, sizes = np.unique(values[filled], return_inverse=True, return_counts=True)
    ranks[filled] = (sizes.cumsum() - (sizes - 1) / 2)[codes]
    bins = min(64, len(values) / 8)
    levels[filled] = 1 + (codes if len(sizes) <= 64 else ranks[filled] / len(codes) * bins)
    return levels, ranks


def _orders_target(order: Array, y: Array, ranks: Array, classes: int) -> bool:
    """Whether sorting by the column all but sorts the target, which bins can miss."""
    gaps = np.isnan(order)
    if classes > 2 or np.count_nonzero(gaps) > 0.2 * len(y) or len(y) < 20:
        return False
    order = np.where(gaps, order[~gaps].mean(), order) if gaps.any() else order
    if classes == 2:
        sizes = np.bincount(y, minlength=2)
        return bool(sizes.min() >= 8 and abs(np.diff(np.bincount(y, order) / sizes)[0]) / len(y) >= 0.495)
    return bool(order.std() and ranks.std() and abs(np.corrcoef(order, ranks)[0, 1]) >= 0.99)
