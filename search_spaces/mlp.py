"""A small neural network, with what makes one work on tables: dropout, AdamW and a falling learning rate."""

import time
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

Array = NDArray[Any]
Layers = tuple[Array, list[Array], list[Array]]
_MASK_OFFSETS = 4096
_CORNER = 0.03  # In standard deviations of the target.
_MIN_STEPS, _PACING = 100, 32  # The pace is checked every so many steps.


def _activate(values: Array, softness: float) -> tuple[Array, Array]:
    """Squareplus, a smooth ReLU that needs no exponential, and its slope."""
    root = np.sqrt(values * values + softness)
    activated = 0.5 * (values + root)
    return activated, activated / root


def _weights(sample_weight: Any, rows: int) -> Array:
    weights = np.ones(rows) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (rows,) or not weights.any():
        raise ValueError("sample_weight needs one weight a row, and not all may be zero.")
    return weights


class _Network(BaseEstimator):  # type: ignore[misc]
    """A regression's loss is Tweedie's deviance of this `power`, or the pinball loss of these `quantiles`.

    It takes at most `max_steps`, and fewer if `fit` is given too few `seconds`: `hurried_` is then how many.
    A low `softness` sharpens the activation's corner, which suits a target with little noise.
    """

    def __init__(
        self,
        width: int = 64,
        depth: int = 2,
        epochs: int = 40,
        learning_rate: float = 0.01,
        weight_decay: float = 0.05,
        dropout: float = 0.1,
        random_state: int | None = None,
        power: float = 0.0,
        quantiles: tuple[float, ...] = (),
        max_steps: int | None = None,
        softness: float = 0.25,
    ) -> None:
        self.width = width
        self.depth = depth
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.dropout = dropout
        self.random_state = random_state
        self.power = power
        self.quantiles = quantiles
        self.max_steps = max_steps
        self.softness = softness

    def _link(self, outputs: Array) -> Array:
        return outputs

    def _loss_slope(self, outputs: Array, targets: Array) -> Array:
        return self._link(outputs) - targets

    def _fit(self, X: Array, targets: Array, sample_weight: Any, seconds: float) -> Self:
        """`targets` is (rows, outputs)."""
        weights = _weights(sample_weight, len(X))
        X, targets, weights = (np.ascontiguousarray(part, np.float32) for part in (X, targets, weights))
        self.sizes_ = [X.shape[1], *[self.width] * self.depth, targets.shape[1]]
        self.parameters_ = self._train(X, targets, weights, seconds)
        return self

    def _layers(self, flat: Array) -> Layers:
        """Returns views of one flat vector: each input's scale, the matrices and the biases."""
        shapes = list(pairwise(self.sizes_))
        lengths = [self.sizes_[0], *(rows * columns for rows, columns in shapes), *self.sizes_[1:-1]]
        scale, *parts = np.split(flat, np.cumsum(lengths))
        matrices = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)]
        return scale, matrices, parts[len(shapes) :]

    def _backpropagate(
        self, layers: Layers, X: Array, targets: Array, weights: Array, masks: list[Array], out: Layers
    ) -> None:
        """Writes the gradient of the batch's mean loss to `out`.

        `masks` holds each hidden layer's dropout factors, (rows, width).
        """
        scale, matrices, biases = layers
        d_scale, d_matrices, d_biases = out
        values = [X * scale]
        slopes = []
        for matrix, bias, mask in zip(matrices, biases, masks, strict=False):
            activated, slope = _activate(values[-1] @ matrix + bias, self.softness)
            values.append(activated * mask)
            slopes.append(slope * mask)
        error = self._loss_slope(values[-1] @ matrices[-1] + biases[-1], targets) * (
            weights[:, None] / len(X)
        )
        for number in range(self.depth, -1, -1):
            np.matmul(values[number].T, error, out=d_matrices[number])
            error.sum(axis=0, out=d_biases[number])
            error = error @ matrices[number].T
            if number:
                error *= slopes[number - 1]
        (error * X).sum(axis=0, out=d_scale)

    def _train(self, X: Array, targets: Array, weights: Array, seconds: float) -> Array:
        """Returns the flat vector of parameters, after AdamW with a linear warm-up and decay."""
        generator = np.random.default_rng(self.random_state)
        undecayed = self.sizes_[0]
        size = undecayed + sum((rows + 1) * columns for rows, columns in pairwise(self.sizes_))
        flat, gradient, mean, square = np.zeros((4, size), np.float32)
        layers, gradients = self._layers(flat), self._layers(gradient)
        scale, matrices, _ = layers
        scale += 1
        for matrix in matrices:
            gain = 0.1 if matrix is matrices[-1] else 1
            matrix += generator.normal(0, gain / np.sqrt(len(matrix)), matrix.shape)
        batch = min(len(X), int(np.clip(2.5 * np.sqrt(len(X)), 32, 512)))
        per_epoch = len(X) // batch
        # Past 20,000 rows, more rows stand in for more passes.
        planned = max(_MIN_STEPS, int(self.epochs * per_epoch * min(1.0, (20_000 / len(X)) ** 0.7)))
        steps = planned = min(planned, self.max_steps or planned)
        # Dropout masks are windows on one random table, which is much faster than drawing each.
        kept = generator.random((batch + _MASK_OFFSETS, self.width)) >= self.dropout
        table = (kept / (1 - self.dropout)).astype(np.float32)
        offsets = generator.integers(_MASK_OFFSETS, size=(steps, self.depth)).tolist()
        start = time.monotonic()
        for step in range(planned):
            if step and step % _PACING == 0:  # A shorter schedule beats one that is broken off.
                affordable = step * seconds / max(time.monotonic() - start, 1e-9)
                steps = int(min(planned, max(affordable, _MIN_STEPS, step + 1)))
            if step >= steps:
                break
            if step % per_epoch == 0:
                order = generator.permutation(len(X))
            rows = order[step % per_epoch * batch :][:batch]
            masks = [table[offset : offset + batch] for offset in offsets[step]]
            self._backpropagate(layers, X[rows], targets[rows], weights[rows], masks, gradients)
            mean += 0.1 * (gradient - mean)
            square += 0.05 * (gradient * gradient + 1e-16 - square)
            progress = (step + 1) / steps
            rate = self.learning_rate * min(progress / 0.1, (1.001 - progress) / 0.9)
            unbiased = (1 - 0.95 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
            flat -= rate * unbiased * mean / np.sqrt(square)
            flat[undecayed : size - sum(self.sizes_[1:])] *= 1 - rate * self.weight_decay
            if step % 64 == 0:  # Numbers that decay towards zero become denormal, and very slow.
                mean[np.abs(mean) < 1e-20] = 0
                flat[np.abs(flat) < 1e-12] = 0
        self.hurried_ = steps if steps < planned else None
        return np.asarray(flat, float)

    def _outputs(self, X: Any) -> Array:
        """Returns (rows, outputs)."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False)
        outputs = np.zeros((len(X), self.sizes_[-1]))
        scale, matrices, biases = self._layers(self.parameters_)
        for rows in gen_batches(len(X), 512):
            values = X[rows] * scale
            for matrix, bias in zip(matrices[:-1], biases, strict=False):
                values = _activate(values @ matrix + bias, self.softness)[0]
            outputs[rows] = self._link(values @ matrices[-1] + biases[-1])
        return outputs


class NetworkClassifier(ClassifierMixin, _Network):  # type: ignore[misc]
    def _link(self, outputs: Array) -> Array:
        return np.asarray(softmax(outputs, axis=1))

    def fit(self, X: Any, y: Any, sample_weight: Array | None = None, seconds: float = np.inf) -> Self:
        X, y = validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        # Label smoothing keeps the network from being overconfident.
        targets = np.eye(len(self.classes_))[codes] * 0.995 + 0.005 / len(self.classes_)
        return self._fit(X, targets, sample_weight, seconds)

    def predict_proba(self, X: Any) -> Array:
        return self._outputs(X)

    def predict(self, X: Any) -> Array:
        likeliest = self._outputs(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class NetworkRegressor(RegressorMixin, _Network):  # type: ignore[misc]
    def _link(self, outputs: Array) -> Array:
        return np.exp(outputs.clip(-12, 8)) if self.power else outputs

    def _loss_slope(self, outputs: Array, targets: Array) -> Array:
        if self.quantiles:  # The pinball loss, with its corner rounded off.
            return np.asarray(expit((outputs - targets) / _CORNER) - np.array(self.quantiles, np.float32))
        means = self._link(outputs)
        return np.asarray((means - targets) * means ** (1 - self.power) if self.power else means - targets)

    def fit(self, X: Any, y: Any, sample_weight: Array | None = None, seconds: float = np.inf) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        return self._fit(X, np.tile(y[:, None], len(self.quantiles) or 1), sample_weight, seconds)

    def predict(self, X: Any) -> Array:
        outputs = self._outputs(X)
        return outputs if len(self.quantiles) > 1 else outputs[:, 0]
