"""Quick measures of how much a column says about an outcome, which is (rows, outputs)."""

from typing import NamedTuple

import numpy as np

from harness.base.arrays import Array
from harness.tables.levels import normal_scores

_LEAST = 1e-12


class Resemblance(NamedTuple):
    share: float  # Of the variance: the intraclass correlation.
    z: float  # In standard errors above chance.


def resemblance(codes: Array, outcome: Array) -> Resemblance:
    """Return how alike the outcomes of rows with the same code are. Rows with the code -1 have none."""
    centred = outcome - outcome.mean(axis=0)
    covariance = centred.T @ centred / len(centred)
    centred, codes = centred[codes >= 0], codes[codes >= 0]
    sizes = np.bincount(codes).clip(1)
    sums = np.stack([np.bincount(codes, part) for part in centred.T], axis=1)  # (levels, outputs)
    products = (sums**2).sum(axis=1) - np.bincount(codes, (centred**2).sum(axis=1))  # Over pairs of rows.
    total = (products / sizes).sum()
    error = np.sqrt(2 * (1 - 1 / sizes).sum() * (covariance**2).sum())
    return Resemblance(
        total / max((sizes - 1).sum() * covariance.trace(), _LEAST), total / max(error, _LEAST)
    )


def smoothness(columns: Array, outcome: Array) -> Array:
    """Return, (columns,), the share of the variance that sorting by each removes between neighbours.

    That is about what the best function of the column explains. The rows must be in random order.
    """
    order = np.argsort(columns.T, axis=1)
    steps = sum((np.diff(part[order], axis=1) ** 2).mean(axis=1) for part in outcome.T)
    least = (np.diff(np.sort(outcome, axis=0), axis=0) ** 2).mean(axis=0).sum()
    return np.asarray(1 - (steps - least) / max(2 * outcome.var(axis=0).sum() - least, _LEAST))


def unexplained(matrix: Array, outcome: Array) -> Array:
    """Return each row's residual under a ridge fit on the other rows."""
    matrix = np.column_stack([np.ones(len(matrix)), matrix - matrix.mean(axis=0)])
    penalty = np.diag([0.0, *np.ones(matrix.shape[1] - 1)])
    weights = matrix @ np.linalg.inv(matrix.T @ matrix + penalty)
    leverage = (weights * matrix).sum(axis=1, keepdims=True)
    return np.asarray((outcome - matrix @ (weights.T @ outcome)) / (1 - leverage).clip(0.05))


def correlations(matrix: Array, outcome: Array) -> Array:
    """Return each column's strongest correlation with an output, without its sign: (columns,)."""
    first, second = (each - each.mean(axis=0) for each in (np.nan_to_num(matrix), outcome))
    first, second = (each / np.linalg.norm(each, axis=0).clip(_LEAST) for each in (first, second))
    return np.asarray(np.abs(first.T @ second).max(axis=1))


def rank_correlation(first: Array, second: Array) -> float:
    """Return it without its sign, and 0 if either is constant."""
    return float(correlations(normal_scores(first), normal_scores(second))[0])
