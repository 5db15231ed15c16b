"""Computes the published Titanic table again: with its two flaws, and with both corrected."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.metrics import precision_recall_fscore_support
from sklearn.model_selection import ParameterGrid

from harness.base.arrays import Array
from harness.prepare.labels import Labels
from harness.report.render.content import Bullets, Table
from harness.report.render.markdown import terminal
from harness.studies.published import FOLDS, MODELS, PUBLISHED, published_columns, published_preprocessor

Fold = tuple[Any, Array, Any, Array]  # The training matrix and target, then the held-out ones.
_HEADER = ["train accuracy", "train precision", "train recall", "test accuracy"]


@dataclass(frozen=True)
class Trained:
    parameters: dict[str, Any]
    fitted: Any
    preprocessor: Any
    train: list[float]  # Accuracy, precision and recall.

    @property
    def settings(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.parameters.items()) or "defaults"


def fold_matrices(model: str, train: pd.DataFrame, y: Array, inside: bool) -> list[Fold]:
    folds, steps = [], published_preprocessor(model)
    matrix = steps.fit_transform(train)
    for fit, held_out in FOLDS.split(train, y):
        matrix = steps.fit(train.iloc[fit]).transform(train) if inside else matrix
        folds.append((matrix[fit], y[fit], matrix[held_out], y[held_out]))
    return folds


def best_parameters(model: str, folds: list[Fold]) -> dict[str, Any]:
    """The first best of the published grid, by mean accuracy."""
    estimator, grid = MODELS[model]

    def accuracy(parameters: dict[str, Any]) -> float:
        model = clone(estimator).set_params(**parameters)
        return float(
            np.mean([np.mean(model.fit(X, y).predict(rest) == truth) for X, y, rest, truth in folds])
        )

    with warnings.catch_warnings(action="ignore"):  # Parts of the published grid do not converge.
        best: dict[str, Any] = max(ParameterGrid(grid), key=accuracy)
    return best


def trained(model: str, parameters: dict[str, Any], train: pd.DataFrame, y: Array) -> Trained:
    steps = published_preprocessor(model)
    matrix = steps.fit_transform(train)
    with warnings.catch_warnings(action="ignore"):
        fitted = clone(MODELS[model][0]).set_params(**parameters).fit(matrix, y)
    decided = fitted.predict(matrix)
    precision, recall, *_ = precision_recall_fscore_support(y, decided, average="binary", zero_division=0)
    return Trained(parameters, fitted, steps, [float(np.mean(decided == y)), precision, recall])


def reproduce_page(raw: pd.DataFrame, y: Array, raw_test: pd.DataFrame | None, labels: Labels | None) -> str:
    train, test = published_columns(raw), None if raw_test is None else published_columns(raw_test)

    def figures(found: Trained, fitted_on_test: bool) -> list[float]:
        if test is None or labels is None:
            return found.train
        matrix = (clone(found.preprocessor).fit(test) if fitted_on_test else found.preprocessor).transform(
            test
        )
        return [*found.train, float(np.mean(found.fitted.predict(matrix)[labels.rows] == labels.y))]

    def cells(values: list[float]) -> list[str]:
        return [f"{value:.6f}" for value in values] + [""] * (4 - len(values))

    flawed, corrected, verdicts = [], [], []
    for model, published in PUBLISHED.items():
        outside, inside = (
            trained(model, best_parameters(model, fold_matrices(model, train, y, way)), train, y)
            for way in (False, True)
        )
        now = figures(outside, fitted_on_test=True)
        flawed += [[model, "published", *(f"{x:.3f}" for x in published)], [model, "now", *cells(now)]]
        corrected.append([model, *cells(figures(inside, fitted_on_test=False)), inside.settings])
        off = [_HEADER[n] for n, value in enumerate(now) if abs(value - published[n]) > 0.0005]
        verdict = f"does not match in {', '.join(off)}" if off else "matches to every published digit"
        verdicts.append(f"{model} ({outside.settings}): {verdict}.")
    remarks = (
        "The grids of naive Bayes and logistic regression were not published, so their settings are set, "
        "not searched.\nThe published test accuracy is Kaggle's; the one computed now uses the test labels "
        "given here."
    )
    return terminal(
        [
            f"# The published table, and its recipe run now on {len(y):,} rows",
            "Flaw 1: preprocessing is fitted on all training rows before the folds are cut.\nFlaw 2: it is "
            "fitted again on the test file.",
            Table(["model", "source", *_HEADER], flawed, (0, 1)),
            Bullets(verdicts),
            remarks,
            "# With both flaws corrected",
            "Preprocessing is fitted inside each fold, and never on the test file.",
            Table(["model", *_HEADER, "chosen"], corrected, (0, 5)),
        ]
    )
