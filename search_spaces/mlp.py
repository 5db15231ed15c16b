"""A small neural network, with what makes one work on tables: dropout, AdamW and a falling learning rate."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import gen_batches

Array = NDArray[Any]


def _activate(values: Array) -> tuple[Array, Array]:
    """Squareplus, a smooth ReLU that needs no exponential, and its slope."""
    root = np.sqrt(values * values + 0.25)
    activated = 0.5 * (values + root)
    return activated, activated / root


class _Network(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        width: int = 64,
        depth: int = 2,
        epochs: int = 40,
        learning_rate: float = 0.01,
        weight_decay: float = 0.05,
        dropout: float = 0.1,
        random_state: int | None = None,
    ) -> None:
        self.width = width
        self.depth = depth
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.random_state = random_state

    def _link(self, outputs: Array) -> Array:
        return outputs

    def _fit(self, X: Any, targets: Array, sample_weight: Array | None) -> Self:
        generator = np.random.default_rng(self.random_state)
        weights = np.ones(len(targets)) if sample_weight is None else sample_weight
        X, targets, weights = (np.ascontiguousarray(part, np.float32) for part in (X, targets, weights))
        self.sizes_ = [X.shape[1], *[self.width] * self.depth, targets.shape[1]]
        self.parameters_ = self._train(X, targets, weights, generator)
        return self

    def _layers(self, flat: Array) -> tuple[Array, list[Array], list[Array]]:
        """Views of one flat vector: a scale for each input, then each layer's matrix and bias."""
        shapes = list(pairwise(self.sizes_))
        ends = np.cumsum([self.sizes_[0], *(rows * columns for rows, columns in shapes), *self.sizes_[1:]])
        scale, *parts = np.split(flat, ends[:-1])
        return (
            scale,
            [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)],
            parts[len(shapes) :],
        )

    def _train(self, X: Array, targets: Array, weights: Array, generator: np.random.Generator) -> Array:
        size = self.sizes_[0] + sum((rows + 1) * columns for rows, columns in pairwise(self.sizes_))
        flat, gradient, mean, square = np.zeros((4, size), np.float32)
        (scale, matrices, biases), (d_scale, d_matrices, d_biases) = (
            self._layers(flat),
            self._layers(gradient),
        )
        scale += 1
        for matrix in matrices:
            matrix += generator.normal(
                0, (0.1 if matrix is matrices[-1] else 1) / np.sqrt(len(matrix)), matrix.shape
            )
        batch = min(len(X), int(np.clip(2.5 * np.sqrt(len(X)), 32, 512)))
        per_epoch = len(X) // batch
        # Past 20,000 rows, more rows stand in for more passes.
        steps = max(100, int(self.epochs * per_epoch * min(1.0, (20_000 / len(X)) ** 0.7)))
        keep = ((generator.random((batch + 4096, self.width)) >= self.dropout) / (1 - self.dropout)).astype(
            np.float32
        )
        offsets = generator.integers(4096, size=(steps, self.depth)).tolist()
        for step in range(steps):
            if step % per_epoch == 0:
                order = generator.permutation(len(X))
            rows = order[step % per_epoch * batch :][:batch]
            inputs = X[rows]
            layers, slopes = [inputs * scale], []
            for matrix, bias, offset in zip(matrices, biases, offsets[step], strict=False):
                activated, slope = _activate(layers[-1] @ matrix + bias)
                layers.append(activated * keep[offset : offset + batch])
                slopes.append(slope * keep[offset : offset + batch])
            error = (self._link(layers[-1] @ matrices[-1] + biases[-1]) - targets[rows]) * (
                weights[rows, None] / batch
            )
            for number in range(self.depth, -1, -1):
                np.matmul(layers[number].T, error, out=d_matrices[number])
                error.sum(axis=0, out=d_biases[number])
                error = error @ matrices[number].T * (slopes[number - 1] if number else inputs)
            error.sum(axis=0, out=d_scale)
            mean += 0.1 * (gradient - mean)
            square += 0.02 * (gradient * gradient + 1e-16 - square)
            progress = (step + 1) / steps
            rate = self.learning_rate * min(progress / 0.1, (1.001 - progress) / 0.9)
            unbiased = (1 - 0.98 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
            flat -= rate * unbiased * mean / np.sqrt(square)
            flat[len(scale) : size - sum(self.sizes_[1:])] *= 1 - rate * self.weight_decay
            if step % 64 == 0:  # Numbers that decay towards zero become denormal, and very slow.
                mean[np.abs(mean) < 1e-20] = 0
                flat[np.abs(flat) < 1e-12] = 0
        return np.asarray(flat, float)

    def _outputs(self, X: Any) -> Array:
        X = np.asarray(X, float)
        outputs = np.zeros((len(X), self.sizes_[-1]))
        scale, matrices, biases = self._layers(self.parameters_)
        for rows in gen_batches(len(X), 512):
            values = X[rows] * scale
            for matrix, bias in zip(matrices[:-1], biases, strict=False):
                values = _activate(values @ matrix + bias)[0]
            outputs[rows] = self._link(values @ matrices[-1] + biases[-1])
        return outputs


class NetworkClassifier(ClassifierMixin, _Network):  # type: ignore[misc]
    def _link(self, outputs: Array) -> Array:
        return np.asarray(softmax(outputs, axis=1))

    def fit(self, X: Any, y: Any, sample_weight: Array | None = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        # A little smoothing keeps the network from certainty that the rows do not support.
        return self._fit(
            X, np.eye(len(self.classes_))[codes] * 0.995 + 0.005 / len(self.classes_), sample_weight
        )

    def predict_proba(self, X: Any) -> Array:
        return self._outputs(X)

    def predict(self, X: Any) -> Array:
        return np.asarray(self.classes_[self._outputs(X).argmax(axis=1)])


class NetworkRegressor(RegressorMixin, _Network):  # type: ignore[misc]
    def fit(self, X: Any, y: Any, sample_weight: Array | None = None) -> Self:
        return self._fit(X, np.asarray(y)[:, None], sample_weight)

    def predict(self, X: Any) -> Array:
        return self._outputs(X)[:, 0]
