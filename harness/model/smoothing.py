"""Fits an additive model's points under a Gaussian prior, whose variances are learned from the rows.

Each term's prior is a sum of a few kernels, such as a straight, a smooth and a rough one. Their variances are
updated by MacKay's rule, so a column without signal fades and a straight one stays straight.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from harness.base.arrays import Array

_UPDATES = 3  # Of the variances, for each Newton step.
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


def newton_step(
    gram: Array, moments: Array, priors: list[Prior], pooling: float | None, unit: float
) -> tuple[Array, float]:
    """Return the points of highest posterior density, and their effective number.

    `gram` and `moments` are X'WX and X'Wz. The first prior is the intercept's. Unless `pooling` is None, the
    others' variances are updated in place, and drawn towards the mean of their kind with that strength.
    """
    ends = np.cumsum([0, *(len(next(iter(prior.kernels.values()))) for prior in priors)])
    freedom = 1.0
    for left in reversed(range(1 if pooling is None else _UPDATES)):
        root: Any = scipy.sparse.block_diag([prior.factor() for prior in priors], "csr")
        half = root.T @ gram
        lower = scipy.linalg.cholesky(root.T @ half.T + np.eye(root.shape[1]), lower=True, check_finite=False)
        points = root @ scipy.linalg.cho_solve((lower, True), root.T @ moments, check_finite=False)
        if pooling is None or not left:
            break
        solved, pull = (
            scipy.linalg.solve_triangular(lower, half, lower=True, check_finite=False),
            moments - gram @ points,
        )
        # For each kernel: its prior and kind, its points' squared size, and their effective number.
        found = []
        for prior, start, end in list(zip(priors, ends, ends[1:], strict=False))[1:]:
            own = slice(start, end)
            precision = gram[own, own] - solved[:, own].T @ solved[:, own]
            for kind, kernel in prior.kernels.items():
                variance = prior.variances[kind]
                size, number = (
                    variance**2 * (pull[own] @ kernel @ pull[own]),
                    variance * (kernel * precision).sum(),
                )
                found.append((prior, kind, max(size, 0), max(number, 1e-9)))
        totals: dict[str, Array] = {}
        for _, kind, size, number in found:
            totals[kind] = totals.get(kind, np.zeros(2)) + np.array([size, number]) / (1 + number)
        for prior, kind, size, number in found:
            usual = totals[kind][0] / totals[kind][1]
            prior.variances[kind] = float(
                np.clip((size + pooling * usual) / (number + pooling), 1e-7 * unit, _MAX_VARIANCE * unit)
            )
        freedom = 1 + sum(number for *_, number in found)
    return np.asarray(points), freedom
