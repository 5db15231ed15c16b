"""A recipe step for wide tables: it keeps the columns that, each alone, say something about the target."""

from typing import Any, Self

import numpy as np
from scipy import special
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import validate_data

from harness.base.arrays import Array
from harness.recipes.steps import Step, target_columns

_MAX_CLASSES = 50


class KeepRelevant(SelectorMixin, Step):  # type: ignore[misc]
    """Keeps the columns that pass a false discovery rate (Benjamini and Hochberg), within bounds on a count.

    A column counts by its correlation with the target or with any class, or by that of its distance from
    its mean, which finds a U shape. scikit-learn's selectors take a count or a rate, and one task's score.
    """

    def __init__(
        self, at_least: int = 3, at_most: int = 30, rate: float = 0.1, target_type: str = "auto"
    ) -> None:
        self.at_least = at_least
        self.at_most = at_most
        self.rate = rate
        self.target_type = target_type

    def fit(self, X: Any, y: Any) -> Self:
        X, targets = validate_data(self, X), target_columns(y, self.target_type, _MAX_CLASSES)
        forms = (X, np.abs(X - X.mean(axis=0)))
        sums = np.vstack(
            [targets.T @ form / (form.std(axis=0) + 1e-12) for form in forms]
        )  # (tests, columns)
        strength = np.abs(sums).max(axis=0).clip(0, len(X) * (1 - 1e-9)) / len(X) * (np.ptp(X, axis=0) > 0)
        order, freedom = np.argsort(-strength, kind="stable"), max(1, len(X) - 2)
        t = strength[order] * np.sqrt(freedom / (1 - strength[order] ** 2))
        p_values = 2 * special.stdtr(freedom, -t) * len(sums)
        passed = np.flatnonzero(p_values <= self.rate * np.arange(1, len(order) + 1) / len(order))
        count = np.clip(passed.max(initial=-1) + 1, self.at_least, self.at_most)
        self.support_ = np.isin(np.arange(len(order)), order[:count])
        return self

    def _get_support_mask(self) -> Array:
        return self.support_
