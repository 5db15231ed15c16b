"""Kernel ridge regression that learns which directions matter, from the gradients of its own fit.

The idea is the recursive feature machine of Radhakrishnan, Beaglehole, Pandit and Belkin (2024).
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

Array = NDArray[Any]


def _distances(left: Array, right: Array) -> Array:
    squares = left @ (-2 * right.T)
    squares += (left**2).sum(axis=1)[:, None]
    squares += (right**2).sum(axis=1)
    return np.asarray(np.sqrt(np.maximum(squares, 0, out=squares), out=squares))


def _weights(sample_weight: Any, rows: int) -> Array:
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (rows,) or not weights.any():
        raise ValueError("sample_weight needs one weight a row, and not all may be zero.")
    return weights


class _KernelRidge(BaseEstimator):  # type: ignore[misc]
    """`bandwidth` is in typical distances between rows. The metric is learned anew `rounds` times."""

    def __init__(
        self,
        alpha: float = 0.1,
        bandwidth: float = 2.0,
        rounds: int = 1,
        diagonal: bool = True,
        smooth: bool = False,
    ) -> None:
        self.alpha = alpha
        self.bandwidth = bandwidth
        self.rounds = rounds
        self.diagonal = diagonal
        self.smooth = smooth

    def _kernel(self, distances: Array) -> Array:
        """Matern's kernel of order 3/2 if smooth, else of order 1/2, which is Laplace's."""
        kernel: Array = np.exp(-distances)
        return kernel * (1 + distances) if self.smooth else kernel

    def _fit(self, X: Array, targets: Array, sample_weight: Any) -> Self:
        """`targets` is (rows, outputs)."""
        weights = np.maximum(_weights(sample_weight, len(X)), 1e-9)
        self.centre_, self.mean_ = X.mean(axis=0), np.average(targets, axis=0, weights=weights)
        X, targets = X - self.centre_, targets - self.mean_
        self.map_ = np.eye(X.shape[1])
        for _ in range(self.rounds):
            sample = slice(None, None, 1 + len(X) // 2_000)  # The metric needs fewer rows than the fit does.
            self.map_ = self._learned_map(self._solve(X[sample], targets[sample], weights[sample]))
        self._solve(X, targets, weights)
        return self

    def _solve(self, X: Array, targets: Array, weights: Array) -> Array:
        """Sets the dual coefficients, and returns the scaled distances, (rows, rows)."""
        self.rows_ = X @ self.map_
        distances = _distances(self.rows_, self.rows_)
        shrink = (3 if self.smooth else 1) / (self.bandwidth * (distances.mean() or 1.0))
        self.map_, self.rows_ = self.map_ * shrink, self.rows_ * shrink
        distances *= shrink
        kernel = self._kernel(distances)
        kernel[np.diag_indices(len(X))] += self.alpha / weights
        self.dual_ = linalg.cho_solve(
            linalg.cho_factor(kernel.T, overwrite_a=True, check_finite=False), targets
        )
        return distances

    def _learned_map(self, distances: Array) -> Array:
        """Returns the square root of the fit's average gradient outer product, (columns, columns)."""
        slopes = (
            np.exp(-distances)
            if self.smooth
            else np.exp(-distances) / np.where(distances > 1e-6, distances, np.inf)
        )
        outer = np.zeros_like(self.map_)
        for dual in self.dual_.T:
            gradients = (
                slopes @ (dual[:, None] * self.rows_) - (slopes @ dual)[:, None] * self.rows_
            ) @ self.map_.T
            outer += gradients.T @ gradients
        outer /= np.trace(outer) or 1.0
        if self.diagonal:
            return np.diag(np.sqrt(np.diag(outer)))
        values, vectors = np.linalg.eigh(outer)
        return np.asarray(vectors * np.sqrt(values.clip(0)))

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        mapped = (validate_data(self, X, dtype=float, reset=False) - self.centre_) @ self.map_
        parts = [
            self._kernel(_distances(mapped[rows], self.rows_)) @ self.dual_
            for rows in gen_batches(len(mapped), 256)
        ]
        return np.asarray(np.concatenate(parts) + self.mean_)


class KernelRidgeClassifier(ClassifierMixin, _KernelRidge):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Array | None = None) -> Self:
        X, y = validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("The rows hold one class, and two are needed.")
        targets = 2 * np.eye(len(self.classes_))[codes] - 1
        return self._fit(X, targets[:, 1:] if len(self.classes_) == 2 else targets, sample_weight)

    def decision_function(self, X: Any) -> Array:
        scores = self._outputs(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return np.asarray(
            self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
        )


class KernelRidgeRegressor(RegressorMixin, _KernelRidge):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Array | None = None) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        return self._fit(X, y.astype(float)[:, None], sample_weight)

    def predict(self, X: Any) -> Array:
        return self._outputs(X)[:, 0]
