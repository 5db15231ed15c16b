"""A generalised additive model that can be printed: a term for each column, and a few for pairs."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.isotonic import isotonic_regression

from harness.base.arrays import Array
from harness.base.model_table import is_number
from harness.model.smoothing import Prior, gram_matrix, newton_step
from harness.recipes.terms import (
    Bands,
    Bins,
    Categories,
    Curve,
    ExactValues,
    Pair,
    Slope,
    Term,
    design_of,
    rounded,
)

_MAX_COLUMNS, _MAX_KNOTS = 100, 600  # For all curves together. These bound the cost, and the table's length.
_MAX_CLASS_KNOTS = 3_600  # For all classes together, since each has curves of its own.
_PAIRED_COLUMNS, _PAIR_SIGNIFICANCE = 20, 2.5  # The second is in standard deviations of a pair's gain.
_EXACT_COLUMNS, _MAX_EXACT, _MIN_REPEATS, _EXACT_SIGNIFICANCE = 3, 250, 3, 3.0
_STEPS, _LATER_STEPS = 8, 4  # Newton's: at first, and after a change of the terms.
_FEWEST_BANDS = 5
_UPDATES = 2  # Of the variances, in each step.
_MAX_MOVE = 2.5  # Of nearly all scores in one step, under a link.
_NEGLIGIBLE = 0.003  # A term is left out if its spread is less than this share of the whole score's.


class _Additive(BaseEstimator):  # type: ignore[misc]
    """With 2 `knots`, numbers get straight lines, and it is a GLM. `monotone` has a sign for each column."""

    link = "identity"
    bands = False  # With it, a number gets about `knots` bands in place of a curve.

    def __init__(
        self,
        knots: int = 12,
        pairs: int = 0,
        pooling: float = 0.3,
        power: float = 0.0,
        monotone: Sequence[int] | None = None,
        bands: bool = False,
    ) -> None:
        self.knots = knots
        self.pairs = pairs
        self.pooling = pooling
        self.power = power
        self.monotone = monotone
        self.bands = bands

    def _derivatives(self, scores: Array, y: Array, output: int) -> tuple[Array, Array]:
        """Return the log likelihood's slope and expected curvature in one output's score, each (rows,)."""
        raise NotImplementedError

    def _fit(self, table: pd.DataFrame, y: Array, weights: Array | None, start: Array) -> Self:
        """`start` has the intercept of each output."""
        weights = np.ones(len(y)) if weights is None else weights / weights.mean()
        signs = dict(enumerate(self.monotone or ()))
        fit = _Fit(self, table, y, weights, start)
        fit.add(
            _main_terms(table, fit.residuals(), self.knots, self.bands),
            _STEPS if len(start) == 1 else 3 * _STEPS // 2,
        )
        leading = fit.by_spread()
        curves = [term for term in leading if isinstance(term, Curve) and not signs.get(term.place)]
        fit.add(_exact_values(table, curves, *fit.residuals()), _LATER_STEPS)
        if self.pairs:
            free = [term for term in leading[:_PAIRED_COLUMNS] if not signs.get(term.place)]
            fit.add(
                _best_pairs(table, [term.place for term in free], *fit.residuals(), self.pairs), _LATER_STEPS
            )
        fit.hold_monotone(signs)
        self.terms_, self.coef_, self.intercept_ = fit.result()
        return self

    def _scores(self, X: Any) -> Array:
        """Return (rows, outputs)."""
        return np.asarray(design_of(self.terms_, pd.DataFrame(X)) @ self.coef_.T + self.intercept_)


class AdditiveRegressor(RegressorMixin, _Additive):  # type: ignore[misc]
    """With a `power` of 1 or more, it fits Tweedie's deviance through a log link."""

    @property
    def link(self) -> str:  # type: ignore[override]
        return "log" if self.power else "identity"

    def _derivatives(self, scores: Array, y: Array, output: int) -> tuple[Array, Array]:
        if not self.power:
            return y - scores[:, 0], np.ones(len(y))
        mean = np.exp(scores[:, 0].clip(-30, 30))
        return (y - mean) * mean ** (1 - self.power), mean ** (2 - self.power)

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        mean = np.average(y, weights=sample_weight)
        return self._fit(
            pd.DataFrame(X), y, sample_weight, np.array([np.log(max(mean, 1e-9)) if self.power else mean])
        )

    def predict(self, X: Any) -> Array:
        scores = self._scores(X)[:, 0]
        return np.exp(scores.clip(max=200)) if self.power else scores


class AdditiveClassifier(ClassifierMixin, _Additive):  # type: ignore[misc]
    link = "logit"

    def _derivatives(self, scores: Array, y: Array, output: int) -> tuple[Array, Array]:
        label = output if scores.shape[1] > 1 else 1
        probability = _probabilities(scores)[:, label]
        return (y == label) - probability, (probability * (1 - probability)).clip(1e-6)

    def fit(self, X: Any, y: Array, sample_weight: Array | None = None) -> Self:
        self.classes_, codes = np.unique(y, return_inverse=True)
        logs = np.log(np.bincount(codes, sample_weight).clip(1e-9) / len(codes))
        return self._fit(pd.DataFrame(X), codes, sample_weight, np.diff(logs) if len(logs) == 2 else logs)

    def predict_proba(self, X: Any) -> Array:
        return _probabilities(self._scores(X))


def _probabilities(scores: Array) -> Array:
    return np.asarray(
        scipy.special.softmax(scores if scores.shape[1] > 1 else np.c_[0 * scores, scores], axis=1)
    )


class _Fit:
    """The state of one fit. `points` is (outputs, 1 + the terms' widths), with the intercept first."""

    def __init__(self, model: _Additive, table: pd.DataFrame, y: Array, weights: Array, start: Array) -> None:
        self._model, self._table, self._y, self._weights = model, table, y, weights
        self._unit = float(np.var(y) or 1) if model.link == "identity" else 1.0  # Of a score's variance.
        self._terms: list[Term] = []
        self._design = scipy.sparse.csr_matrix(np.ones((len(y), 1)))
        self._points = start[:, None].astype(float)
        wide = 100 * self._unit + 100 * start**2
        self._priors = [[Prior({"": np.ones((1, 1))}, {"": each})] for each in wide]
        self._scores, self._freedom = np.tile(start, (len(y), 1)).astype(float), 1.0

    def residuals(self) -> tuple[Array, Array]:
        """Return the weighted slopes and curvatures, each (rows, outputs), for a dispersion of 1."""
        slopes, curvatures = zip(*map(self._derivatives, range(len(self._points))), strict=True)
        return np.column_stack(slopes), np.column_stack(curvatures)

    def _derivatives(self, output: int) -> tuple[Array, Array]:
        slope, curvature = self._model._derivatives(self._scores, self._y, output)
        dispersion = 1.0
        if self._model.link != "logit":  # Pearson's estimate.
            rows = max(len(slope) - self._freedom, len(slope) / 4)
            dispersion = max(self._weights @ (slope**2 / curvature) / rows, 1e-6 * self._unit)
        return slope * self._weights / dispersion, curvature * self._weights / dispersion

    def add(self, terms: list[Term], steps: int) -> None:
        if not terms:
            return
        self._terms += terms
        self._design = scipy.sparse.hstack([self._design, design_of(terms, self._table)], "csr")
        self._points = np.pad(self._points, ((0, 0), (0, sum(term.width for term in terms))))
        for priors in self._priors:
            priors += [
                Prior(each := _kernels(term), dict.fromkeys(each, 0.05 * self._unit)) for term in terms
            ]
        self._improve(steps, self._model.pooling, set())

    def _improve(self, steps: int, pooling: float | None, held: set[int]) -> None:
        """The terms of the `held` numbers keep their points."""
        is_free = np.repeat(
            [n - 1 not in held for n in range(1 + len(self._terms))], [1, *(t.width for t in self._terms)]
        )
        design, plain = self._design[:, is_free], None
        updates = _UPDATES if len(self._points) == 1 else 1  # Several classes take more steps instead.
        for _ in range(steps):
            for output, points in enumerate(self._points):
                slope, curvature = self._derivatives(output)
                if plain is None or self._model.link != "identity":  # Otherwise only its scale changes.
                    plain = gram_matrix(design, curvature) / curvature.sum()
                gram = plain * curvature.sum()
                priors = [prior for n, prior in enumerate(self._priors[output]) if n - 1 not in held]
                new, self._freedom = newton_step(
                    gram, gram @ points[is_free] + design.T @ slope, priors, pooling, self._unit, updates
                )
                move = design @ (step := new - points[is_free])
                share = (
                    1
                    if self._model.link == "identity"
                    else _MAX_MOVE / max(_MAX_MOVE, np.quantile(abs(move), 0.99), abs(move).max() / 4)
                )
                points[is_free] += share * step
                self._scores[:, output] += share * move

    def _parts(self) -> list[slice]:
        ends = np.cumsum([1, *(term.width for term in self._terms)])
        return [slice(start, end) for start, end in pairwise(ends)]

    def _spreads(self) -> list[float]:
        return [
            float((self._design[:, part] @ self._points[:, part].T).std(axis=0).max())
            for part in self._parts()
        ]

    def by_spread(self) -> list[Slope | Curve | Categories]:
        terms = (self._terms[n] for n in np.argsort(-np.array(self._spreads()), kind="stable"))
        return [term for term in terms if isinstance(term, Slope | Curve | Categories)]

    def hold_monotone(self, signs: dict[int, int]) -> None:
        """Replace each such term by the nearest monotone one, and fit the other terms again."""
        held, rows = set(), np.asarray(self._design.sum(axis=0)).ravel()
        for number, (term, part) in enumerate(zip(self._terms, self._parts(), strict=True)):
            if isinstance(term, Slope | Curve) and (sign := signs.get(term.place)):
                points = self._points[0, part][:-1]
                if isinstance(term, Slope):
                    points[:] = sign * max(0, sign * points[0])
                else:
                    points[:] = isotonic_regression(
                        points, sample_weight=rows[part][:-1] + 0.1, increasing=sign > 0
                    )
                held.add(number)
        if held:
            self._scores = self._design @ self._points.T
            self._improve(_LATER_STEPS, None, held)

    def result(self) -> tuple[list[Term], Array, Array]:
        """Return the terms that matter, their points, and the intercepts. An average row's points are 0."""
        shares = self._weights @ self._design / self._weights.sum()
        intercepts, terms, kept = self._points[:, 0].copy(), [], [self._points[:, :0]]
        for term, part, spread in zip(self._terms, self._parts(), self._spreads(), strict=True):
            points, mean = self._points[:, part], self._points[:, part] @ shares[part]
            is_negligible = spread <= _NEGLIGIBLE * self._scores.std(axis=0).max()
            if is_negligible or isinstance(term, Curve | Categories):
                intercepts += mean
                points = points - mean[:, None]
                unseen = [n for n in (-1, -2)[: 1 + isinstance(term, Categories)] if not shares[part][n]]
                points[:, unseen] = 0  # A gap or a level that training lacks counts as average.
            if not is_negligible:
                terms.append(term)
                kept.append(points)
        return terms, np.hstack(kept), intercepts


def _main_terms(table: pd.DataFrame, residuals: tuple[Array, Array], knots: int, bands: bool) -> list[Term]:
    places = [place for place in range(table.shape[1]) if table.iloc[:, place].nunique(dropna=False) > 1]
    if len(places) > _MAX_COLUMNS:
        gains = [
            _gain(axis.codes(table) + 1, *residuals) for axis in (_axis(table, place, 4) for place in places)
        ]
        places = sorted(np.array(places)[np.argsort(gains)[-_MAX_COLUMNS:]].tolist())
    terms: list[Term] = []
    most = min(_MAX_KNOTS, _MAX_CLASS_KNOTS // residuals[0].shape[1])
    even = np.linspace(0, 1, min(knots, max(4, most // max(1, len(places)))))
    shares = (even + (1 - np.cos(np.pi * even)) / 2) / 2  # Closer in the tails, where values lie far apart.
    for place in places:
        if not is_number(values := table.iloc[:, place]):
            terms.append(Categories.of(place, values))
        elif bands and values.nunique() > 1:
            terms.append(Bands.of(place, values, max(_FEWEST_BANDS, len(shares))))
        elif knots <= 2 or len(distinct := np.unique(values.dropna())) < 2:
            terms.append(Slope.of(place, values))
        else:
            chosen = (
                distinct
                if len(distinct) <= len(shares)
                else np.nanquantile(values, shares.clip(0, 1), method="nearest")
            )
            terms.append(Curve(place, rounded(np.unique(chosen).astype(float))))
    return terms


def _axis(table: pd.DataFrame, place: int, size: int) -> Bins | Categories:
    if not is_number(values := table.iloc[:, place]):
        return Categories.of(place, values, 2 * size)
    distinct = np.unique(values.dropna())
    cuts = (
        distinct
        if len(distinct) <= size
        else np.nanquantile(values, np.arange(size) / size, method="nearest")
    )
    cuts = np.unique(np.r_[cuts, distinct[1:2] if len(np.unique(cuts)) < 2 else []])[1:]
    # Halfway to the value below, so that rounding moves no row across.
    return Bins(place, rounded((cuts + distinct[np.searchsorted(distinct, cuts) - 1]) / 2))


def _gain(cells: Array, slopes: Array, curvatures: Array, unspent: float = 0.7) -> float:
    """Return the score test of giving each cell a point of its own, in standard deviations.

    `unspent` is the share of the cells' degrees of freedom that the terms so far have left.
    """
    found = freedom = 0.0
    for slope, curvature in zip(slopes.T, curvatures.T, strict=True):
        information = np.bincount(cells, curvature)
        shrunk = information + 3 * curvature.mean()
        found += (np.bincount(cells, slope) ** 2 / shrunk).sum()
        freedom += (information / shrunk).sum()
    return float((found - unspent * freedom) / np.sqrt(2 * freedom))


def _exact_values(table: pd.DataFrame, curves: list[Curve], slopes: Array, curvatures: Array) -> list[Term]:
    """Return a term for the few numbers whose repeated values differ in ways that their curves miss."""
    gains: list[tuple[float, Term]] = []
    for curve in curves:
        counts = table.iloc[:, curve.place].astype(float).value_counts()
        repeated = np.sort(counts[counts >= _MIN_REPEATS].index[:_MAX_EXACT])
        if len(counts) > len(curve.knots) and len(repeated):
            term = ExactValues(curve.place, repeated)
            gains.append((_gain(term.codes(table) + 1, slopes, curvatures, 1.0), term))
    best = sorted(gains, key=lambda each: -each[0])[:_EXACT_COLUMNS]
    return [term for gain, term in best if gain >= _EXACT_SIGNIFICANCE]


def _best_pairs(
    table: pd.DataFrame, places: list[int], slopes: Array, curvatures: Array, most: int
) -> list[Term]:
    axes = [_axis(table, place, int(np.clip(len(table) ** 0.25, 3, 8))) for place in sorted(places)]
    codes = {axis.place: axis.codes(table) + 1 for axis in axes}
    candidates = [Pair(one, other) for one, other in combinations(axes, 2)]
    chosen: list[Term] = []

    def cells(pair: Pair) -> Array:
        return np.asarray(codes[pair.first.place] * (len(pair.second.levels) + 1) + codes[pair.second.place])

    while candidates and len(chosen) < most:
        gains = np.array([_gain(cells(pair), slopes, curvatures) for pair in candidates])
        if gains.max() < _PAIR_SIGNIFICANCE:
            break
        best, *candidates = (candidates[n] for n in np.argsort(-gains, kind="stable")[: 8 * most])
        chosen.append(best)
        # What it explains is taken out, so that the next pair is no near copy.
        own = cells(best)
        means = [
            np.bincount(own, g) / (np.bincount(own, h) + 3 * h.mean())
            for g, h in zip(slopes.T, curvatures.T, strict=True)
        ]
        slopes = slopes - curvatures * np.column_stack(means)[own]
    return chosen


def _kernels(term: Term) -> dict[str, Array]:
    if isinstance(term, Slope):
        return {"straight": np.diag([1.0, 0]), "gap": np.diag([0, 1.0])}
    if isinstance(term, Categories):
        return {"levels": np.eye(term.width)}
    if isinstance(term, ExactValues):
        return {"values": np.eye(term.width)}
    if isinstance(term, Pair):
        return {
            "cells": np.eye(term.width),
            "surface": np.kron(_closeness(term.first), _closeness(term.second)),
        }
    rank = np.linspace(0, 1, len(term.knots))
    apart, scaled = np.abs(rank - rank[:, None]), (term.knots - np.median(term.knots)) / term.knots.std()
    shapes = {"straight": np.outer(scaled, scaled)}
    if len(term.knots) > 2:
        shapes |= {"smooth": np.exp(-((apart / 0.4) ** 2)), "rough": np.exp(-apart / 0.1)}
    gap = np.diag(np.arange(term.width) == len(term.knots)).astype(float)
    return {kind: np.pad(each, (0, 1)) for kind, each in shapes.items()} | {"gap": gap}


def _closeness(axis: Bins | Categories) -> Array:
    rank = np.linspace(0, 1, len(axis.levels))
    return np.exp(-(((rank - rank[:, None]) / 0.5) ** 2)) if isinstance(axis, Bins) else np.eye(len(rank))
