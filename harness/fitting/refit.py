"""Refits a chosen trial: on all rows for use, or on one fold to measure importance."""

import pickle
import time
import traceback

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.errors import describe
from harness.fitting.results import Refit, Trial
from harness.fitting.workspace import Workspace
from harness.metrics import Array
from harness.model.learner import Learner

_MORE_ROUNDS = 1.2  # A refit has more rows than early stopping had, and so needs more rounds.
_PREDICTED_AT_ONCE = 50_000


def _fit(workspace: Workspace, trial: Trial, train: Array) -> Pipeline:
    problem, recipe = workspace.problem, workspace.recipe(trial)
    workspace.start_clock()
    steps, matrix = workspace.fit_recipe(recipe, train)
    workspace.start_clock()
    workspace.reseed()
    family, inner = problem.families[trial.family], problem.inner(train)
    rounds = trial.rounds and round(trial.rounds * _MORE_ROUNDS)
    learner = Learner(family, trial.config, problem.rows.goal, inner, rounds, trial.calibration)
    learner.fit(matrix, problem.rows.y[train], problem.weights(train))
    inner.forget_rows()
    return Pipeline([*steps.steps, ("model", learner)])


def _predict(model: Pipeline, table: pd.DataFrame) -> Array:
    starts = range(0, len(table), _PREDICTED_AT_ONCE)
    return np.concatenate([model.predict(table.iloc[start : start + _PREDICTED_AT_ONCE]) for start in starts])


def refit_on_all_rows(workspace: Workspace, trial: Trial) -> tuple[Refit, bytes]:
    """Returns the model's predictions, and the pickled model."""
    problem, start = workspace.problem, time.monotonic()
    model = _fit(workspace, trial, np.arange(len(problem.features)))
    weights = getattr(model[-1].estimator_, "coef_", None)
    try:
        test, failure = None if problem.test is None else _predict(model, problem.test), ""
    except Exception as error:  # Test rows must not change the ranking, so the model keeps its place.
        traceback.print_exc()
        test, failure = None, describe(error)
    refit = Refit(
        _predict(model, problem.features),
        test,
        None if weights is None else int(np.size(weights)),
        None if weights is None else int(np.sum(np.asarray(weights) == 0)),
        time.monotonic() - start,
        failure,
    )
    # The code goes first, so that unpickling imports it before it meets objects of its classes.
    return refit, pickle.dumps((list(problem.families[trial.family].space.code.values()), model), protocol=5)


def permuted_predictions(workspace: Workspace, trial: Trial, rows: Array, repeats: int) -> Array:
    """Returns the last fold's predictions for `rows`: as they are, then with each column shuffled.

    The shape is (1 + columns * repeats, rows), with classes as a last axis.
    """
    model = _fit(workspace, trial, workspace.splits[-1][0])
    table = workspace.problem.features.iloc[rows].reset_index(drop=True)
    generator = np.random.default_rng(workspace.problem.seed)
    orders = [generator.permutation(len(rows)) for _ in range(repeats)]
    copies = 1 + table.shape[1] * repeats
    columns = {}
    for position, (name, values) in enumerate(table.items()):
        order = np.tile(np.arange(len(rows)), (copies, 1))
        order[1 + position * repeats : 1 + (position + 1) * repeats] = orders
        columns[name] = values.array.take(order.ravel())
    predictions = _predict(model, pd.DataFrame(columns))
    return predictions.reshape(copies, len(rows), *predictions.shape[1:])
