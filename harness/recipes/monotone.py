"""Takes monotone columns past a recipe, whose steps could bend them or mix them into other columns."""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.pipeline import Pipeline

from harness.recipes.steps import Step


class MonotoneFirst(Step):
    """Gives these columns first, then where they have gaps, and then what `rest` makes of the others."""

    marks_gaps = False
    with_gaps_: tuple[str, ...] = ()

    def __init__(
        self, columns: list[str], rest: Pipeline | None, keeps_gaps: bool, marks_gaps: bool = False
    ) -> None:
        self.columns = columns
        self.rest = rest
        self.keeps_gaps = keeps_gaps
        self.marks_gaps = marks_gaps

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> Any:
        own = X[self.columns]
        # A constrained model must put a gap below or above every value, unless a free column marks it.
        self.with_gaps_ = tuple(own.columns[own.isna().any() & self.marks_gaps])
        # Some boosters cannot bin a column that is all gaps.
        self.fills_ = own.median().fillna(0).mask(self.keeps_gaps & (own.count() > 0)).to_numpy()
        return self._joined(X, self.rest and self.rest.fit_transform(X.drop(columns=self.columns), y))

    def transform(self, X: pd.DataFrame) -> Any:
        return self._joined(X, self.rest and self.rest.transform(X))

    def _joined(self, X: pd.DataFrame, others: Any) -> Any:
        own = np.column_stack([X[name].to_numpy(float) for name in self.columns])
        own = np.where(np.isnan(own), self.fills_, own)
        own = np.column_stack([own, *(X[name].isna() for name in self.with_gaps_)])
        if sparse.issparse(others):
            return sparse.hstack([own, others], "csr")
        names = [f"monotone__{name}" for name in self.columns] + [
            f"missing__{name}" for name in self.with_gaps_
        ]
        if isinstance(others, pd.DataFrame):
            return pd.concat([pd.DataFrame(own, others.index, names), others], axis=1)
        return pd.DataFrame(own, columns=names) if others is None else np.hstack([own, others])
