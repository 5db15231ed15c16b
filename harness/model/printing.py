"""Writes a fitted model as the lines of a table."""

import re
from contextlib import suppress
from itertools import compress, product

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.base.arrays import Array
from harness.base.model_table import NUMBER, RANGE, Line, is_in, points_of, worked_out
from harness.recipes.steps import printed_names, without_prefix
from harness.recipes.terms import LinearTerms, Term

_LISTED_COEFFICIENTS = 60
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"


def model_table(model: Pipeline, features: pd.DataFrame) -> list[Line]:
    """Return the whole model, once its lines are seen to give its own predictions for these rows."""
    learner, table = model[-1], model[0].transform(features)
    names = printed_names(table.columns, features.columns)
    estimator = learner.estimator_
    terms = (model[-2] if isinstance(model[-2], LinearTerms) else estimator).terms_
    # (outputs, 1 + the terms' widths), with the intercept first.
    points = np.c_[np.ravel(estimator.intercept_), np.atleast_2d(estimator.coef_)]
    points, steps = learner.printed(points)
    points, outputs = learner.signed(points)
    lines = [
        line._replace(output=name)
        for name, own in zip(outputs, points, strict=True)
        for line in _lines(terms, names, own)
    ]
    lines += steps
    given = {name: features[name].to_numpy() for name in learner.objective.given_columns}
    table = table.set_axis(names, axis=1).assign(**given)
    predicted = learner.objective.leading(model.predict(features))
    if not np.allclose(worked_out(lines, table), predicted, 1e-6, 1e-9 * np.abs(predicted).max()):
        raise ValueError("its printed table does not give its predictions")
    return lines


def with_named_levels(lines: list[Line], ordered: dict[str, list[str]]) -> list[Line]:
    """The model sees an ordered category as 0, 1, 2 and so on. Return its lines by the levels' own names."""

    def covered(column: str, span: str) -> list[str]:
        if column not in ordered:
            return [span]
        return list(compress(ordered[column], is_in(pd.Series(range(len(ordered[column]))), span)))

    found = []
    for line in lines:
        if line.term == "pair":
            cells = product(covered(line.column, line.value), covered(line.second_column, line.second_value))
            found += [line._replace(value=one, second_value=other) for one, other in cells]
        elif line.column not in ordered:
            found.append(line)
        elif line.term == "missing":  # Each column has one. An unknown level is read as missing.
            own = [
                each
                for each in lines
                if each.term != "pair" and (each.column, each.output) == (line.column, line.output)
            ]
            levels = ordered[line.column]
            points = points_of(own, pd.DataFrame({line.column: range(len(levels))})).tolist()
            found += [
                line._replace(term="category", value=level, points=each)
                for level, each in zip(levels, points, strict=True)
            ]
            found += [line._replace(term="other"), line]
    return found


def _lines(terms: list[Term], names: list[str], points: Array) -> list[Line]:
    intercept, *parts = np.split(points, np.cumsum([1, *(term.width for term in terms)])[:-1])
    lines = [
        line
        for term, own in zip(terms, parts, strict=True)
        if own.any()
        for line in _in_natural_order(term.lines(names, own))
    ]
    total = intercept[0] + sum(line.points or 0 for line in lines if line.term == "intercept")
    lines = [Line("intercept", points=total), *(line for line in lines if line.term != "intercept")]
    return [line._replace(points=float(line.points or 0) + 0.0) for line in lines]


def _in_natural_order(lines: list[Line]) -> list[Line]:
    """Return one term's lines with its levels in the order in which a reader looks for them."""
    levels = [line for line in lines if line.term in ("category", "pair")]
    down = _places({line.value for line in levels})
    across = _places({line.second_value for line in levels})
    levels.sort(key=lambda line: (down[line.value], across[line.second_value]))
    return levels + [line for line in lines if line.term not in ("category", "pair")]


def _places(levels: set[str]) -> dict[str, int]:
    ordered = sorted(levels, key=_by_numbers)
    for calendar in (_MONTHS.split(), _WEEKDAYS.split()):
        places = {level: _place_in(calendar, level) for level in levels}
        # One "May" among first names is no month.
        if sum(place < len(calendar) for place in places.values()) > len(levels) / 2:
            ordered.sort(key=places.__getitem__)
    return {level: place for place, level in enumerate(ordered)}


def _place_in(calendar: list[str], level: str) -> int:
    """Return the place of the name that the level spells or abbreviates, or else the place after the last."""
    start = level.lower().strip(". ")
    places = [place for place, name in enumerate(calendar) if name.startswith(start)]
    return places[0] if len(places) == 1 else len(calendar)


def _by_numbers(level: str) -> tuple[float, list[str], str]:
    """Return a key that puts numbers and ranges first, by size, and then "room 2" before "room 10"."""
    text = re.sub(r",(?=\d{3}\b)", "", level.lower())
    number = RANGE.fullmatch(text) or re.fullmatch(f"({NUMBER})", text)
    parts = [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]
    return float(number[1]) if number else np.inf, parts, level


def coefficients(model: Pipeline, weights: Array) -> list[Line]:
    """Return a linear model's largest, for the columns as its recipe made them."""
    weights, outputs = model[-1].signed(np.atleast_2d(weights))
    names = []
    with suppress(Exception):  # A step need not name its output.
        names = [without_prefix(name) for name in model[:-1].get_feature_names_out()]

    largest = np.argsort(-np.abs(weights), None, "stable")[
        : min(_LISTED_COEFFICIENTS, np.count_nonzero(weights))
    ]
    return [
        Line(
            "slope",
            names[column] if len(names) == weights.shape[1] else f"column {column + 1} of the recipe",
            points=float(weights[output, column]),
            output=outputs[output],
        )
        for output, column in zip(*np.unravel_index(largest, weights.shape), strict=True)
    ]
