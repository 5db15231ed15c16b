"""A recipe step that gives trees the oblique directions which their splits, one column at a time, miss."""

from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin


class AddCombinations(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Adds a linear score of all numbers, and a contrast for each pair of the most predictive ones."""

    def __init__(self, columns: int = 6, target_type: str = "auto") -> None:
        self.columns = columns
        self.target_type = target_type

    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        self.feature_names_in_ = np.asarray(X.columns, dtype=object)
        sample = slice(None, None, 1 + len(X) // 30_000)
        numbers, y = X.iloc[sample].select_dtypes("number"), pd.Series(np.asarray(y)[sample])
        numbers = numbers.loc[:, numbers.std() > 0]
        self.names_, values = list(numbers.columns), numbers.to_numpy(float)
        self.median_, self.scale_ = np.nanmedian(values, axis=0), np.nanstd(values, axis=0)
        self.positive_ = np.nanmin(values, axis=0) >= 0
        classes = y.value_counts().index[: 1 if y.nunique() == 2 else 8]
        targets = y.rank().to_frame() if self.target_type == "continuous" else pd.get_dummies(y)[classes]
        centred, scores = (targets - targets.mean()).to_numpy(float), self._scores(values)
        scores -= scores.mean(axis=0)
        # The penalty grows with the columns, so that the score cannot memorise the rows it was fitted on.
        penalty = len(self.names_) * np.eye(min(scores.shape))
        if len(scores) < len(self.names_):  # The dual form is the smaller system.
            self.weights_ = scores.T @ np.linalg.solve(scores @ scores.T + penalty, centred)
        else:
            self.weights_ = np.linalg.solve(scores.T @ scores + penalty, scores.T @ centred)
        strength = np.linalg.norm(self.weights_, axis=1) * (numbers.nunique() > 5).to_numpy()
        self.pairs_ = list(combinations([n for n in np.argsort(-strength)[: self.columns] if strength[n]], 2))
        return self

    def _scores(self, values: Any) -> Any:
        """Returns (rows, columns), with gaps as 0. A space's code stands alone, so this is not TameTails."""
        return np.nan_to_num(np.arcsinh((values - self.median_) / self.scale_))

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        columns = [X[name].to_numpy(float) for name in self.names_]  # Faster than X[names] on one row.
        values = np.reshape(columns, (len(columns), len(X))).T
        scores = self._scores(values)
        logs = np.log(np.nan_to_num(values).clip(0) + 0.05 * self.scale_)
        # Amounts are compared by their ratio, and signed numbers by their difference.
        contrasts = [
            logs[:, a] - logs[:, b] if self.positive_[[a, b]].all() else scores[:, a] - scores[:, b]
            for a, b in self.pairs_
        ]
        # Rounding keeps a row on the same side of a split, whichever rows it is multiplied with.
        added = np.column_stack([scores @ self.weights_, *contrasts]).astype(np.float32).astype(float)
        return pd.concat(
            [X, pd.DataFrame(added, X.index, self.get_feature_names_out()[X.shape[1] :])], axis=1
        )

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        linear = [f"linear_score_{number}" for number in range(self.weights_.shape[1])]
        pairs = [f"{self.names_[a]}_against_{self.names_[b]}" for a, b in self.pairs_]
        return np.array([*self.feature_names_in_, *linear, *pairs], dtype=object)
