"""A Gaussian process that learns from the marginal likelihood how each column matters.

Its kernel is a sum of two parts, each with a relevance for every column: a line, and a Matern kernel.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

Array = NDArray[Any]
_BATCH = 400  # Rows a step: the likelihood costs their cube.
_MIN_NOISE = 1e-5  # Of the target's variance. It keeps the kernel matrix positive definite.
_NEWTON_STEPS = 5


def _distances(left: Array, right: Array) -> Array:
    squares = left @ (-2 * right.T)
    squares += (left**2).sum(axis=1)[:, None]
    squares += (right**2).sum(axis=1)
    return np.asarray(np.sqrt(np.maximum(squares, 0, out=squares), out=squares))


def _factor(kernel: Array, noise: Array) -> Any:
    """Returns the Cholesky factor of the kernel with the noise on its diagonal."""
    noisy = kernel.copy()
    noisy[np.diag_indices(len(noisy))] += noise
    return linalg.cho_factor(noisy.T, overwrite_a=True, check_finite=False)


class _Process(BaseEstimator):  # type: ignore[misc]
    """`spread` is the prior's standard deviation of the columns' log relevances around their mean."""

    def __init__(
        self,
        spread: float = 1.5,
        steps: int = 30,
        smooth: bool = True,
        random_state: int | None = None,
    ) -> None:
        self.spread = spread
        self.steps = steps
        self.smooth = smooth
        self.random_state = random_state

    def _learn(self, X: Array, targets: Array, sample_weight: Any) -> tuple[Array, Array]:
        """Learns the kernel from `targets`, (rows, outputs), centred. Returns it, and the rows' weights."""
        weights = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        if weights.shape != (len(X),) or not weights.any():
            raise ValueError("sample_weight needs one weight a row, and not all may be zero.")
        weights = np.maximum(weights, 1e-9)
        self.centre_ = X.mean(axis=0)
        self.rows_ = X = X - self.centre_
        self.unit_ = 1 / (X.var(axis=0).sum() or 1.0)
        # Adam, on the logarithms: by part, a level and each column's offset from it; then Matern's variance
        # and the noise.
        self.logs_ = np.r_[np.zeros(2 * X.shape[1]), np.log([0.3, 0.2, 1.0, 0.3])]
        mean, square = np.zeros((2, len(self.logs_)))
        generator, targets = np.random.default_rng(self.random_state), targets / (targets.std() or 1.0)
        for step in range(1, self.steps + 1):
            rows = generator.permutation(len(X))[:_BATCH]
            gradient = self._gradient(X[rows], targets[rows], weights[rows]) * len(X) / len(rows)
            gradient[:-4] += self.logs_[:-4] / self.spread**2
            mean += 0.3 * (gradient - mean)
            square += 0.1 * (gradient**2 - square)
            direction = mean / (1 - 0.7**step) / (np.sqrt(square / (1 - 0.9**step)) + 1e-8)
            self.logs_ -= 0.6 * (1 - (step - 1) / self.steps) * direction
        return self._kernel(X, X), weights

    def _scales(self) -> tuple[Array, Array, float, float]:
        """Returns the roots of the relevances in Matern's part and in the line, and the two variances."""
        offsets = self.logs_[:-4].reshape(2, -1)
        levels = self.logs_[-4:-2, None]
        matern, line = np.sqrt(np.exp(offsets + levels) * self.unit_)
        return matern, line, np.exp(self.logs_[-2]), np.exp(self.logs_[-1])

    def _kernel(self, left: Array, right: Array) -> Array:
        lengths, scales, variance, _ = self._scales()
        distances = _distances(left * lengths, right * lengths)
        kernel: Array = variance * np.exp(-distances)
        if self.smooth:
            kernel *= np.add(distances, 1, out=distances)
        kernel += (left * scales**2) @ right.T
        return kernel

    def _loss_matrix(self, X: Array, targets: Array, weights: Array) -> Array:
        """Returns the derivative of the negative log marginal likelihood by the kernel, (rows, rows)."""
        factor = _factor(self._kernel(X, X), (self._scales()[3] + _MIN_NOISE) / weights)[0]
        inverse = np.triu(linalg.lapack.dpotri(factor, overwrite_c=True)[0])
        inverse += np.triu(inverse, 1).T
        dual = inverse @ targets
        return np.asarray((targets.shape[1] * inverse - dual @ dual.T) / 2)

    def _gradient(self, X: Array, targets: Array, weights: Array) -> Array:
        """Returns the derivative of the negative log marginal likelihood by `logs_`."""
        lengths, scales, variance, noise = self._scales()
        outer = self._loss_matrix(X, targets, weights)
        scaled = X * lengths
        basis = X * scales
        distances = _distances(scaled, scaled)
        decay = variance * np.exp(-distances) * outer
        slopes = decay if self.smooth else decay / np.where(distances > 1e-6, distances, np.inf)
        matern = (scaled * (slopes @ scaled)).sum(axis=0) - slopes.sum(axis=1) @ scaled**2
        offsets = np.stack([matern, (basis * (outer @ basis)).sum(axis=0)])
        by_variance = decay.sum() + (np.vdot(decay, distances) if self.smooth else 0)
        return np.asarray(
            np.r_[offsets.ravel(), offsets.sum(axis=1), by_variance, noise * np.diag(outer) @ (1 / weights)]
        )

    def _outputs(self, X: Any) -> Array:
        """Returns (rows, outputs)."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False) - self.centre_
        parts = [self._kernel(X[rows], self.rows_) @ self.dual_ for rows in gen_batches(len(X), 512)]
        return np.asarray(np.concatenate(parts) + self.mean_)

    def _fit(self, X: Array, targets: Array, sample_weight: Any) -> Self:
        self.mean_ = targets.mean(axis=0)
        kernel, weights = self._learn(X, targets - self.mean_, sample_weight)
        factor = _factor(kernel, (self._scales()[3] + _MIN_NOISE) / weights)
        self.dual_ = linalg.cho_solve(factor, targets - self.mean_)
        return self


class ProcessRegressor(RegressorMixin, _Process):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Array | None = None) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        return self._fit(X, y.astype(float)[:, None], sample_weight)

    def predict(self, X: Any) -> Array:
        return self._outputs(X)[:, 0]


class ProcessClassifier(ClassifierMixin, _Process):  # type: ignore[misc]
    """Regresses on an indicator of each class. Two classes then get the logistic likelihood's mode."""

    def fit(self, X: Any, y: Any, sample_weight: Array | None = None) -> Self:
        X, y = validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("The rows hold one class, and two are needed.")
        if len(self.classes_) > 2:
            return self._fit(X, np.eye(len(self.classes_))[codes], sample_weight)
        rate = codes.mean()
        kernel, weights = self._learn(X, codes[:, None] - rate, sample_weight)
        # The less noise is left, the steeper the logits must be.
        noise = float(np.clip(self._scales()[3], 0.1, 1))
        gain = 1 / (noise**2 * rate * (1 - rate))
        self.mean_, latent = np.log(rate / (1 - rate)), np.zeros(len(X))
        for _ in range(_NEWTON_STEPS):
            fitted = expit(latent + self.mean_).clip(1e-4, 1 - 1e-4)
            curvature = fitted * (1 - fitted)
            factor = _factor(kernel, 1 / (gain * curvature * weights))
            self.dual_ = linalg.cho_solve(factor, latent + (codes - fitted) / curvature)[:, None]
            latent = kernel @ self.dual_[:, 0]
        return self

    def decision_function(self, X: Any) -> Array:
        scores = self._outputs(X)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return np.asarray(
            self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
        )
