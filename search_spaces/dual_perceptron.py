"""The perceptron in its dual form: a count for each row instead of a weight for each column."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

Array = NDArray[Any]


class DualPerceptron(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """More than two classes are fitted one against the rest. The Gram matrix takes 8 * rows ** 2 bytes."""

    def __init__(
        self,
        kernel: str = "linear",
        gamma: float | None = None,
        degree: int = 3,
        learning_rate: float = 1.0,
        max_iter: int = 20,
        average: bool = False,
        shuffle: bool = False,
        max_rows: int = 10_000,
        random_state: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.average = average
        self.shuffle = shuffle
        self.max_rows = max_rows
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        if len(y) > self.max_rows:
            raise ValueError(
                f"{len(y):,} rows are past max_rows={self.max_rows:,}; the Gram matrix is too large."
            )
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise ValueError("The rows hold one class, and two are needed.")
        gram = self._kernel(X, X)
        wanted = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        signs = np.where(y == wanted[:, None], 1.0, -1.0)
        alphas, biases, epochs = zip(*(self._fit_one(gram, row) for row in signs), strict=True)
        self.alpha_, self.intercept_, self.n_iter_ = np.array(alphas), np.array(biases), max(epochs)
        used = self.alpha_.any(axis=0)
        self.support_vectors_, self.dual_coef_ = X[used], (self.alpha_ * signs)[:, used]
        return self

    def _fit_one(self, gram: Array, signs: Array) -> tuple[Array, float, int]:
        generator, rows = check_random_state(self.random_state), len(signs)
        alpha, scores, late = np.zeros((3, rows))
        epoch = 0
        for epoch in range(1, self.max_iter + 1):
            order = generator.permutation(rows) if self.shuffle else np.arange(rows)
            mistakes = 0
            for step, row in enumerate(order.tolist(), (epoch - 1) * rows):
                if signs[row] * scores[row] <= 0:
                    alpha[row] += self.learning_rate
                    late[row] += self.learning_rate * step
                    scores += self.learning_rate * signs[row] * (gram[row] + 1)  # The 1 is the bias.
                    mistakes += 1
            if not mistakes:
                break
        if self.average:  # The mean over all steps: an update counts for the steps after it.
            alpha -= late / (epoch * rows)
        return alpha, float(alpha @ signs), epoch

    def _kernel(self, left: Array, right: Array) -> Array:
        settings = {"gamma": self.gamma, "degree": self.degree}
        return np.asarray(pairwise_kernels(left, right, metric=self.kernel, filter_params=True, **settings))

    def decision_function(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, reset=False)
        parts = [
            self._kernel(X[rows], self.support_vectors_) @ self.dual_coef_.T
            for rows in gen_batches(len(X), 2_000)
        ]
        scores: Array = np.concatenate(parts) + self.intercept_
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        scores = self.decision_function(X)
        return np.asarray(
            self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]
        )
