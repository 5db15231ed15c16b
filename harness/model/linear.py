"""Penalised linear models that can be printed, and held to be monotone."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from sklearn.base import BaseEstimator, RegressorMixin

from harness.base.arrays import Array
from harness.base.model_table import is_number
from harness.recipes.terms import Bands, Categories, Slope, Term, design_of

_BANDS = 10
_TOLERANCES = {"maxiter": 500, "maxcor": 30, "ftol": 1e-12, "gtol": 1e-6}


class Linear(BaseEstimator):  # type: ignore[misc]
    """Given a DataFrame, it makes a term of each column, and can be printed."""

    monotone: Sequence[int] | None  # Each column's sign.
    bands = False  # Whether a number is cut into bands, or else gets a slope.

    def design(self, X: Any) -> Any:
        return design_of(self.terms_, X) if hasattr(self, "terms_") else X

    def _fit(self, X: Any, loss: Callable[[Array], tuple[float, Array]], penalty: float) -> Any:
        """Set `coef_`, and return the design. `loss` gives its value and gradient at the rows' scores."""
        signs = list(self.monotone or [0] * X.shape[1])
        if isinstance(X, pd.DataFrame):
            self.terms_: list[Term] = [
                self._term(place, values) for place, (_, values) in enumerate(X.items())
            ]
            bases, parts = zip(*map(_coordinates, self.terms_, signs), strict=True)
            X, basis, signs = (
                self.design(X),
                scipy.sparse.block_diag(bases, "csr"),
                list(np.concatenate(parts)),
            )
        else:  # A monotone column goes past the recipe, and so is not standardised yet.
            spreads = [
                np.std(X @ np.eye(1, len(signs), place)[0]) if sign else 1 for place, sign in enumerate(signs)
            ]
            basis = scipy.sparse.diags([1 / (each or 1) for each in spreads], format="csr")
        centres = np.asarray(X.mean(axis=0)).ravel()

        def penalised(numbers: Array) -> tuple[float, Array]:
            coefficients = basis @ numbers
            value, slopes = loss(X @ coefficients - centres @ coefficients)
            gradient = basis.T @ (X.T @ slopes - centres * slopes.sum())
            return value + penalty * float(numbers @ numbers) / 2, gradient + penalty * numbers

        bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
        found = scipy.optimize.minimize(
            penalised, np.zeros(len(signs)), method="L-BFGS-B", jac=True, bounds=bounds, options=_TOLERANCES
        )
        self.coef_ = basis @ found.x
        self.intercept_ = -float(centres @ self.coef_)
        return X

    def _term(self, place: int, values: pd.Series) -> Term:
        if not is_number(values):
            return Categories.of(place, values)
        return (
            Bands.of(place, values, _BANDS)
            if self.bands and values.nunique() > 1
            else Slope.of(place, values)
        )

    def _scores(self, X: Any) -> Array:
        return np.asarray(self.design(X) @ self.coef_ + self.intercept_)


def _coordinates(term: Term, sign: int) -> tuple[Array, Array]:
    """Return what turns the fitted numbers into the term's points, (width, numbers), and their signs."""
    if not isinstance(term, Bands):
        return np.eye(term.width), np.pad([sign], (0, term.width - 1))
    # The numbers are the steps between bands, and then a gap's points over the middle band's.
    basis = np.tril(np.ones((term.width, term.width - 1)), -1)
    basis[-1] = basis[len(term.knots) // 2]
    basis[-1, -1] = 1
    return basis, np.r_[np.full(term.width - 2, sign), 0]


class GeneralisedLinear(RegressorMixin, Linear):  # type: ignore[misc]
    """Tweedie's deviance through a log link. `alpha` is as in scikit-learn's TweedieRegressor."""

    link = "log"

    def __init__(
        self,
        power: float = 1.0,
        alpha: float = 1.0,
        monotone: Sequence[int] | None = None,
        bands: bool = False,
    ) -> None:
        self.power = power
        self.alpha = alpha
        self.monotone = monotone
        self.bands = bands

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        weights, power = weights / weights.sum(), self.power

        def level(scores: Array) -> float:
            """The best intercept has a closed form."""
            totals = weights @ (y * np.exp((1 - power) * scores)), weights @ np.exp((2 - power) * scores)
            return float(np.log(max(totals[0], 1e-100) / totals[1]))

        def loss(scores: Array) -> tuple[float, Array]:
            scores = scores.clip(-100, 100)
            scores += level(scores)
            pulls = y * np.exp((1 - power) * scores), np.exp((2 - power) * scores)
            first = y * scores if power == 1 else pulls[0] / (1 - power)
            second = scores if power == 2 else pulls[1] / (2 - power)
            return float(weights @ (second - first)), weights * (pulls[1] - pulls[0])

        design = self._fit(X, loss, self.alpha)
        self.intercept_ += level((design @ self.coef_ + self.intercept_).clip(-100, 100))
        return self

    def predict(self, X: Any) -> Array:
        return np.asarray(np.exp(self._scores(X).clip(max=200)))
