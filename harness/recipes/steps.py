"""The few preprocessing steps that scikit-learn lacks."""

from collections.abc import Callable, Container, Iterable
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.utils.extmath import randomized_svd

from harness.base.arrays import Array
from harness.recipes import few_rows
from harness.recipes.objects import DEFAULT_CONFIG
from harness.tables.files.cells import TEXT
from harness.tables.parsing.own_types import OwnTypes


def without_prefix(name: object) -> str:
    """A ColumnTransformer puts its part's name before each column's, as in `continuous__age`."""
    return str(name).partition("__")[2] or str(name)


def part_name(name: str, features: Container[str]) -> str:
    """Return what a date's part is printed as. The table may have a `start_month` of its own."""
    return f"{name} (from the date)" if name in features else name


def printed_names(made: Iterable[str], features: Container[str]) -> list[str]:
    return [part_name(without_prefix(name), features if name.startswith("date__") else ()) for name in made]


class Step(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    def _remember(self, table: pd.DataFrame) -> Self:
        self.feature_names_in_ = np.asarray(table.columns, dtype=object)
        self.n_features_in_ = table.shape[1]
        return self


class NoCache:
    """What a step's `shared_cache` is outside a search."""

    def get(self, key: Any, compute: Callable[[], Any]) -> Any:
        return compute()


def target_columns(y: Any, target_type: str, classes: int) -> Array:
    """Return (rows, columns), standardised: the target, or an indicator of each of its commonest classes."""
    values = pd.Series(np.asarray(y))
    if target_type == "continuous":
        columns = values.to_numpy(float)[:, None]
    else:
        common = values.value_counts().index[: 1 if values.nunique() == 2 else classes]
        columns = values.to_numpy()[:, None] == common.to_numpy()
    spread = columns.std(axis=0)
    return np.asarray((columns - columns.mean(axis=0)) / np.where(spread > 0, spread, 1))


class KeepNumbers(OneToOneFeatureMixin, Step):  # type: ignore[misc]
    """Leaves gaps to the model, except in a column with nothing else, which some boosters cannot bin."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.fills_ = {name: 0.0 for name, filled in X.count().items() if filled < 3}
        return self._remember(X)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        return X.fillna(self.fills_)

    def few_rows_columns(self, X: pd.DataFrame) -> list[Array]:
        columns = {name: X[name].to_numpy() for name in self.feature_names_in_}
        return [np.where(np.isnan(each), self.fills_.get(name, each), each) for name, each in columns.items()]


class KeepCategories(OneToOneFeatureMixin, Step):  # type: ignore[misc]
    """Numbers the fold's commonest levels. A gap is level 0, and so is a level that the fold lacks."""

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        counts = {name: values.astype(TEXT).value_counts() for name, values in X.items()}
        self.levels_ = {name: found.index[:250].sort_values() for name, found in counts.items()}
        return self._remember(X)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        columns = {}
        for name, levels in self.levels_.items():
            codes, distinct = pd.factorize(X[name], use_na_sentinel=False)
            numbers = levels.get_indexer(distinct.astype(TEXT)) + 1
            columns[name] = pd.Categorical.from_codes(numbers[codes], pd.RangeIndex(len(levels) + 1))
        return pd.DataFrame(columns, index=X.index)

    def few_rows_columns(self, X: pd.DataFrame) -> list[Any]:
        return [
            pd.Categorical.from_codes(
                few_rows.positions(levels.to_numpy(object), np.asarray(X[name].array)) + 1,
                pd.RangeIndex(len(levels) + 1),
            )
            for name, levels in self.levels_.items()
        ]


class DateParts(Step):
    """Each date as a point in time, and its place in the year, the month, the week and the day.

    skrub's DatetimeEncoder scores the same in eight times the time.
    """

    PARTS = ("days", "month", "day", "weekday", "hour", "year_sine", "year_cosine")

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        return self._remember(X)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        parts = []
        for _, dates in X.items():
            days = (dates - pd.Timestamp(0).as_unit("us")) / pd.Timedelta(days=1)
            angle = 2 * np.pi * dates.dt.day_of_year / 365.25
            calendar = [dates.dt.month, dates.dt.day, dates.dt.day_of_week]
            parts += [days, *calendar, days % 1 * 24, np.sin(angle), np.cos(angle)]
        return pd.DataFrame(np.column_stack(parts).astype(float), X.index, self.get_feature_names_out())

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array([f"{name}_{part}" for name in self.feature_names_in_ for part in self.PARTS], object)


class TextVectors(Step):
    """One text column as the leading singular vectors of its TF-IDF matrix, at a mean variance of 1.

    TruncatedSVD scores the same, but fails on a fold with almost no words.
    """

    def __init__(self, directions: int = 40, random_state: int = 0) -> None:
        self.directions = directions
        self.random_state = random_state

    def fit(self, X: pd.Series, y: Any = None) -> Self:
        self.words_ = TfidfVectorizer(token_pattern=r"\w+", sublinear_tf=True, min_df=2, max_features=30_000)
        # Two spare documents keep the vocabulary from being empty, which the vectoriser refuses.
        matrix = self.words_.fit_transform([*X, "_", "_"])
        components = min(self.directions, *matrix.shape)
        basis = randomized_svd(matrix, components, random_state=self.random_state)[2].T
        self.basis_ = basis / max(np.sqrt((matrix @ basis).var(axis=0).mean()), 1e-9)
        return self

    def transform(self, X: pd.Series) -> Array:
        return np.asarray(self.words_.transform(X) @ self.basis_)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        name = "text" if input_features is None else input_features[0]
        return np.array([f"{name}_{number}" for number in range(self.basis_.shape[1])], dtype=object)


class DenseColumns(ColumnTransformer):  # type: ignore[misc]
    """Gives a DataFrame with named columns, also where a step's own output is sparse or unnamed."""

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        self.__dict__.pop("_names", None)
        with config_context(**DEFAULT_CONFIG):
            return self._finish(super().fit_transform(X, y, **params))

    def transform(self, X: Any, **params: Any) -> Any:
        with config_context(**DEFAULT_CONFIG):
            if params or self.sparse_threshold or not few_rows.are_few(X):
                return self._finish(super().transform(X, **params))
            columns = few_rows.transformed(self, X, False)
        return self._finish(np.column_stack(columns) if columns else np.zeros((len(X), 0)))

    @cached_property
    def _names(self) -> pd.Index:
        # scikit-learn notes no indices where every role is dropped.
        width = max((each.stop for each in getattr(self, "output_indices_", {}).values()), default=0)
        try:
            names = list(self.get_feature_names_out())
        except (AttributeError, ValueError):  # A user's step need not name its output.
            names = []
        return pd.Index(names if len(set(names)) == width else [f"x{number}" for number in range(width)])

    def _finish(self, matrix: Any) -> Any:
        return pd.DataFrame(matrix, columns=self._names, copy=False)


class SparseColumns(DenseColumns):
    def _finish(self, matrix: Any) -> Any:
        return sparse.csr_matrix(matrix)


class FrameColumns(ColumnTransformer):  # type: ignore[misc]
    """Gives a DataFrame in which categories stay categories."""

    def fit_transform(self, X: Any, y: Any = None, **params: Any) -> Any:
        self.names_ = None
        table = super().fit_transform(X, y, **params)
        self.names_ = list(table)
        return table

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """Every `transform` asks for them."""
        names = getattr(self, "names_", None)
        return super().get_feature_names_out(input_features) if names is None else np.array(names, object)

    def transform(self, X: Any, **params: Any) -> Any:
        if params or not few_rows.are_few(X):
            return super().transform(X, **params)
        columns = zip(self.get_feature_names_out(), few_rows.transformed(self, X, True), strict=True)
        return pd.DataFrame(dict(columns), X.index, copy=False)


class RawColumns(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Gives the features back the order and the types that the user's table has."""

    def __init__(self, types: OwnTypes) -> None:
        self.types = types

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        return f"RawColumns({len(self.types)} columns)"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        columns = {
            name: own.restored(pd.Series(own.constant[0], X.index) if own.constant else X[name])
            for name, own in self.types.items()
        }
        return pd.DataFrame(columns).reset_index(drop=True)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        return np.array(list(self.types), dtype=object)
