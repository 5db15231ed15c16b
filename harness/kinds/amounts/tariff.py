"""A printed model of counts or amounts as a tariff: a base rate, and a factor for each band."""

from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from harness.base.arrays import Array
from harness.base.model_table import Line, is_in
from harness.question.rows import Rows
from harness.recipes.steps import printed_names
from harness.recipes.terms import Bands, Categories, Slope, design_of

if TYPE_CHECKING:
    from sklearn.pipeline import Pipeline

_WEAK_PRIOR = 0.25  # A precision. It keeps an interval finite where one column's bands lie inside another's.
_NAMES = {"other": "(any other)", "missing": "(missing)"}


class Factor(NamedTuple):
    """A line of tariff.csv. The first two are the base rate and the highest rate, and have no column."""

    column: str
    band: str
    factor: float
    low: float | None
    high: float | None
    exposure: float
    observed: float  # The band's total of the target.


def tariff(
    model: "Pipeline", features: pd.DataFrame, rows: Rows, ordered: dict[str, list[str]]
) -> list[Factor]:
    """Each column's band with the most exposure has the factor 1. `ordered` has levels, by column."""
    learner, table = model[-1], model[0].transform(features)
    names, terms = printed_names(table.columns, features.columns), learner.estimator_.terms_
    design, points = design_of(terms, table).tocsc(), np.ravel(learner.estimator_.coef_)
    weights = rows.unsplit_truth.weights
    row_exposures = weights if rows.metadata.exposures is None else weights * rows.metadata.exposures
    exposures, observed = design.T @ row_exposures, design.T @ (weights * rows.y)

    lines, is_main, is_base = list[Line](), np.zeros(len(points), bool), np.zeros(len(points), bool)
    base, logs = float(np.ravel(learner.estimator_.intercept_)[0]), points.copy()
    for term in terms:
        own = slice(len(lines), len(lines) + term.width)
        if isinstance(term, Slope):  # Its column has one value, so only a gap can make a difference.
            lines += [Line("", names[term.place]), Line("missing", names[term.place])]
            is_main[own.stop - 1] = True
            continue
        lines += term.lines(names, points[own])
        if isinstance(term, Bands | Categories):
            largest = own.start + int(exposures[own].argmax())
            is_main[own], is_base[largest] = True, True
            base += points[largest]
            logs[own] -= points[largest]

    constant = {names[term.place] for term in terms if isinstance(term, Slope)}
    is_estimated = ~is_base & (exposures > 0)
    errors = _errors(design, is_main & is_estimated, model.predict(features), features, rows)
    totals = float(row_exposures.sum()), float(weights @ rows.y)
    rates = _rates(float(np.exp(base)), learner.printed(np.zeros((1, 1)))[1])
    found = [Factor("", name, rate, None, None, *totals) for name, rate in rates.items()]
    for place, line in enumerate(lines):
        factor, low, high = np.exp(logs[place] + np.array([0, -1.96, 1.96]) * errors[place]).tolist()
        ends = (low, high) if is_estimated[place] else (None, None)
        totals = float(exposures[place]), float(observed[place])
        if line.term and (line.column not in constant or is_estimated[place]):
            found.append(Factor._make([*_described(line, ordered), factor, *ends, *totals]))
    return found


def _rates(base: float, steps: list[Line]) -> dict[str, float]:
    """Return the base rate and the highest rate in the target's unit, after a printed model's last steps."""
    highest = np.inf
    for step in steps:
        if step.value == "multiply by" and step.points:
            base, highest = base * step.points, highest * step.points
        elif step.value == "at most" and step.points:
            highest = min(highest, step.points)
    return {"base rate": base, "highest rate": highest}


def _errors(design: Any, is_joint: Array, predicted: Array, features: pd.DataFrame, rows: Rows) -> Array:
    """Return the standard errors of the factors' logarithms, as a GLM with no smoothing would have them.

    The main terms are estimated together. A pair's cell is taken alone, since a grid holds its margins.
    """
    objective: Any = rows.objective
    rates, weights = objective.fitted_on(rows.y, rows.metadata)
    weights, means = (
        np.ones(len(rates)) if weights is None else weights,
        objective.as_rates(predicted, features),
    )
    slopes = weights * (rates - means) * means ** (1 - objective.power)
    curvatures = weights * means ** (2 - objective.power)
    joint = scipy.sparse.hstack([np.ones((len(rates), 1)), design[:, is_joint]], "csr")
    dispersion = (slopes**2 / curvatures).sum() / max(len(rates) - joint.shape[1], len(rates) / 4)
    information = (joint.T @ scipy.sparse.diags(curvatures) @ joint).toarray()
    inverse = np.linalg.pinv(
        information + dispersion * _WEAK_PRIOR * np.eye(len(information)), hermitian=True
    )
    # The sandwich allows for groups and uneven spread, but is too small for a band with few claims.
    groups = np.arange(len(rates)) if rows.metadata.groups is None else rows.metadata.groups
    summed = scipy.sparse.csr_matrix((slopes, (groups, np.arange(len(rates))))) @ joint
    sandwich = inverse @ (summed.T @ summed).toarray() @ inverse
    variances = 1 / (design.T @ curvatures / dispersion + _WEAK_PRIOR).clip(_WEAK_PRIOR)
    variances[is_joint] = np.maximum(dispersion * inverse.diagonal(), sandwich.diagonal())[1:]
    return np.asarray(np.sqrt(variances))


def _described(line: Line, ordered: dict[str, list[str]]) -> tuple[str, str]:
    """Return the line's column and band. A pair has two of each."""
    pairs = [(line.column, line.value), (line.second_column, line.second_value)]
    bands = {}
    for column, band in pairs if line.term == "pair" else pairs[:1]:
        if column in ordered and line.term in ("band", "pair"):
            ranks = pd.Series(range(len(ordered[column])))
            band = ", ".join(compress(ordered[column], is_in(ranks, band)))
        bands[column] = _NAMES.get(line.term, band)
    return " with ".join(bands), " with ".join(bands.values())
