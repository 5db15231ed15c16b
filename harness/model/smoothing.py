"""Fits an additive model's points under a Gaussian prior, whose variances are learned from the rows.

Each term's prior is a sum of a few kernels, such as a straight, a smooth and a rough one. Their variances are
updated by MacKay's rule, so a column without signal fades and a straight one stays straight.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import scipy

from harness.base.arrays import Array

_DENSE, _BLOCK = 0.05, 4_000  # From this share of filled cells, dense blocks of so many rows are quicker.
_MAX_VARIANCE = 300.0  # Over the first one. It keeps the points finite on separable classes.


@dataclass
class Prior:
    kernels: dict[str, Array]  # By kind, each (width, width).
    variances: dict[str, float]

    def factor(self) -> Array:
        """Return a root of its covariance, (width, rank)."""
        sizes, vectors = np.linalg.eigh(
            sum(self.variances[kind] * each for kind, each in self.kernels.items())
        )
        kept = sizes > 1e-9 * sizes[-1]
        return np.asarray(vectors[:, kept] * np.sqrt(sizes[kept]))


def gram_matrix(design: Any, curvature: Array) -> Array:
    """Return X'WX."""
    scaled = scipy.sparse.diags(np.sqrt(curvature)) @ design
    if scaled.nnz < _DENSE * np.prod(scaled.shape, dtype=float):
        return np.asarray((scaled.T @ scaled).toarray())
    blocks = (scaled[start : start + _BLOCK].toarray() for start in range(0, len(curvature), _BLOCK))
    return np.asarray(sum(block.T @ block for block in blocks))


def newton_step(
    gram: Array, moments: Array, priors: list[Prior], pooling: float | None, unit: float, updates: int
) -> tuple[Array, float]:
    """Return the points of highest posterior density, and their effective number.

    `gram` and `moments` are X'WX and X'Wz. The first prior is the intercept's. Unless `pooling` is None, the
    others' variances are updated so many times, in place, and drawn towards the mean of their kind with that
    strength.
    """
    ends = np.cumsum([0, *(len(next(iter(prior.kernels.values()))) for prior in priors)])
    parts, freedom = [slice(start, end) for start, end in pairwise(ends)], 1.0
    for _ in range(updates):
        roots = [prior.factor() for prior in priors]
        half = np.vstack([root.T @ gram[own] for root, own in zip(roots, parts, strict=True)])
        whole = np.hstack([half[:, own] @ root for root, own in zip(roots, parts, strict=True)])
        lower = scipy.linalg.cholesky(whole + np.eye(len(whole)), lower=True, check_finite=False)
        joint = scipy.linalg.block_diag(*roots)
        points = joint @ scipy.linalg.cho_solve((lower, True), joint.T @ moments, check_finite=False)
        if pooling is None:
            break
        solved = scipy.linalg.solve_triangular(lower, half, lower=True, check_finite=False)
        pull = moments - gram @ points
        # For each kernel: its prior and kind, its points' squared size, and their effective number.
        found = []
        for prior, own in zip(priors[1:], parts[1:], strict=True):
            precision = gram[own, own] - solved[:, own].T @ solved[:, own]
            for kind, kernel in prior.kernels.items():
                variance = prior.variances[kind]
                size = variance**2 * (pull[own] @ kernel @ pull[own])
                number = variance * (kernel * precision).sum()
                found.append((prior, kind, max(size, 0), max(number, 1e-9)))
        totals: dict[str, Array] = {}
        for _, kind, size, number in found:
            totals[kind] = totals.get(kind, np.zeros(2)) + np.array([size, number]) / (1 + number)
        for prior, kind, size, number in found:
            usual = totals[kind][0] / totals[kind][1]
            prior.variances[kind] = min(
                max((size + pooling * usual) / (number + pooling), 1e-7 * unit), _MAX_VARIANCE * unit
            )
        freedom = 1 + sum(number for *_, number in found)
    return np.asarray(points), freedom
