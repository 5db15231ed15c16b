"""Refits a chosen trial: on all rows for use, or on one fold to measure importance."""

import pickle
import time

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.fitting.learner import Learner
from harness.fitting.results import Final, Trial
from harness.fitting.trial import ready_family
from harness.fitting.workspace import Workspace
from harness.metrics import Array

_MORE_ROUNDS = 1.2  # The final fit has more rows than early stopping had, and so needs more rounds.
_PREDICTED_AT_ONCE = 50_000


def _refit(workspace: Workspace, trial: Trial, fold: int) -> Pipeline:
    problem, family = workspace.problem, ready_family(workspace, trial.family)
    train = workspace.splits[fold][0]
    workspace.start_clock()
    steps, matrix, _ = workspace.preprocess(family.space.recipes[trial.config["preprocess"]], fold)
    workspace.start_clock()
    workspace.reseed()
    inner = problem.rows.inner(train, problem.seed)
    rounds = trial.rounds and round(trial.rounds * _MORE_ROUNDS)
    learner = Learner(family, trial.config, problem.rows.goal, inner, rounds, trial.calibration)
    learner.fit(matrix, problem.rows.y[train], problem.weights(train))
    inner.forget_rows()
    return Pipeline([*steps.steps, ("model", learner)])


def _predict(model: Pipeline, table: pd.DataFrame) -> Array:
    starts = range(0, len(table), _PREDICTED_AT_ONCE)
    return np.concatenate([model.predict(table.iloc[start : start + _PREDICTED_AT_ONCE]) for start in starts])


def fit_final(workspace: Workspace, trial: Trial) -> tuple[Final, bytes]:
    problem, start = workspace.problem, time.monotonic()
    model = _refit(workspace, trial, -1)
    weights = getattr(model[-1].estimator_, "coef_", None)
    final = Final(
        _predict(model, problem.features),
        None if problem.test is None else _predict(model, problem.test),
        None if weights is None else int(np.size(weights)),
        None if weights is None else int(np.sum(np.asarray(weights) == 0)),
        time.monotonic() - start,
    )
    # The code goes first, so that unpickling imports it before it meets objects of its classes.
    return final, pickle.dumps((list(problem.families[trial.family].space.code.values()), model), protocol=5)


def shuffled_predictions(workspace: Workspace, trial: Trial, rows: Array, repeats: int) -> Array:
    """From the last fold's model: predictions for `rows` as they are, then with each column shuffled."""
    model = _refit(workspace, trial, -2)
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
