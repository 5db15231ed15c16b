"""Shapley values of any model, on whole columns, against a background of training rows.

For each background row, the columns change to the explained row's values one at a time, in a random order and
then in its reverse. A column's value is its mean step. The steps add up to the prediction exactly, and the
reverse makes the values exact for a model whose columns interact at most in pairs.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from harness.base.arrays import Array
from harness.tables.files.cells import TEXT, as_category
from harness.tables.levels import as_numbers, is_category, levels_of

MAX_COLUMNS = 1_000
_PREDICTIONS, _MIN_BACKGROUND, _MAX_BACKGROUND = 1_500, 8, 128  # About so many are made to explain a row.
_CANDIDATES = 2_000
_BATCH_ROWS, _BATCH_CELLS = 30_000, 5_000_000
Model = Callable[[pd.DataFrame], Array]


def background_of(sample: pd.DataFrame, model: Model) -> pd.DataFrame:
    """Return a few rows whose means, spreads and mean prediction match the sample's, picked greedily."""
    size = int(np.clip(_PREDICTIONS // (2 * sample.shape[1]), _MIN_BACKGROUND, _MAX_BACKGROUND))
    if len(sample := sample.iloc[:_CANDIDATES]) <= size:
        return sample
    parts = [3 * _standardised(model(sample).reshape(len(sample), -1))]
    for _, values in sample.items():
        if is_category(values):
            codes = levels_of(values, 10, 0).codes
            parts.append(2 * np.eye(codes.max() + 1)[codes])
        else:
            numbers = _standardised(as_numbers(values)[:, None])
            parts += [numbers, numbers.clip(-3, 3) ** 2 / 3, values.isna().to_numpy(float)[:, None]]
    traits = np.hstack(parts)
    traits -= traits.mean(axis=0)
    total, lengths, picked = np.zeros(traits.shape[1]), (traits**2).sum(axis=1), []
    for _ in range(size):
        picked.append(row := int(np.argmin(lengths + 2 * traits @ total)))
        total += traits[row]
        lengths[row] = np.inf
    return sample.iloc[picked]


def _standardised(values: Array) -> Array:
    table = pd.DataFrame(values)
    return ((table - table.mean()) / table.std()).fillna(0).to_numpy()


def shapley_values(
    table: pd.DataFrame, outputs: Array, background: pd.DataFrame, model: Model, seed: int
) -> Iterator[Array]:
    """Yield, a batch of rows at a time, the base value and each column's: (rows, 1 + columns).

    `outputs`, (rows,), says which column of the model's predictions is explained. Every row gets the same
    orders, and so the same values alone or in any batch.
    """
    columns, random = table.shape[1], np.random.default_rng(seed)
    forward = random.permuted(np.tile(np.arange(columns), (len(background), 1)), axis=1)
    orders = np.vstack([forward, forward[:, ::-1]])  # (paths, columns)
    starts = model(background).reshape(len(background), -1)
    size = max(1, min(_BATCH_ROWS, _BATCH_CELLS // columns) // orders.size)
    for first in range(0, len(table), size):
        rows = slice(first, first + size)
        yield _batch(table.iloc[rows], outputs[rows], background, starts, orders, model)


def _batch(
    table: pd.DataFrame, outputs: Array, background: pd.DataFrame, starts: Array, orders: Array, model: Model
) -> Array:
    rows, origin = len(table), np.arange(len(orders)) % len(background)  # Each path's background row.
    both = {name: _joined(values, background[str(name)]) for name, values in table.items()}
    codes = np.column_stack([pd.factorize(values)[0] for values in both.values()])
    # (rows, paths, steps). A step that changes no cell needs no prediction.
    changes = np.take_along_axis(codes[:rows, None] != codes[rows + origin], orders[None], 2)
    (row, path, step), turns = np.nonzero(changes), np.argsort(orders, axis=1)
    mixed = {
        name: values.array.take(np.where(turns[path, n] <= step, row, rows + origin[path]))
        for n, (name, values) in enumerate(both.items())
    }
    levels = np.zeros((rows, len(orders), 1 + orders.shape[1]))
    levels[:, :, 0] = starts[origin][:, outputs].T
    if len(row):
        levels[row, path, 1 + step] = model(pd.DataFrame(mixed)).reshape(len(row), -1)[
            np.arange(len(row)), outputs[row]
        ]
    for n in range(orders.shape[1]):
        levels[:, :, n + 1] = np.where(changes[:, :, n], levels[:, :, n + 1], levels[:, :, n])
    by_column = np.take_along_axis(np.diff(levels, axis=2), turns[None], 2)
    return np.column_stack([levels[:, :, 0].mean(axis=1), by_column.mean(axis=1)])


def _joined(first: pd.Series, second: pd.Series) -> pd.Series:
    both: pd.Series = pd.concat([first, second])
    return as_category(both.astype(TEXT)) if is_category(first) else both
