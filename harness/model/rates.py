"""A model of an amount over an exposure: it learns the rate, and predicts for each row's own exposure."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.base.arrays import Array


def as_rates(y: Array, weights: Array | None, exposures: Array | None) -> tuple[Array, Array | None]:
    """Return the target and the weights that an estimator is given."""
    return (
        (y, weights)
        if exposures is None
        else (y / exposures, exposures * (1 if weights is None else weights))
    )


def recipe_target(y: Array, exposures: Array | None) -> Array:
    """Steps take no weights, so this is a rate in which a short exposure's chance counts for less."""
    if exposures is None:
        return y
    rate = y.sum() / exposures.sum()
    return np.asarray(rate + (y - rate * exposures) / exposures.mean())


class RatePipeline(Pipeline):  # type: ignore[misc]
    """Its table has the exposure's column, which its recipe leaves out."""

    def _exposures(self, X: pd.DataFrame) -> Array:
        return np.asarray(X[self.steps[-1][1].objective.exposure], float)

    def fit(self, X: pd.DataFrame, y: Any = None, **params: Any) -> Self:
        exposures = self._exposures(X)
        matrix = Pipeline(self.steps[:-1]).fit_transform(X, recipe_target(y, exposures))
        self.steps[-1][1].fit(matrix, *as_rates(y, params.get("model__sample_weight"), exposures))
        return self

    def predict(self, X: pd.DataFrame, **params: Any) -> Array:
        return np.asarray(super().predict(X, **params) * self._exposures(X))
