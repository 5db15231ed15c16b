"""Fits a chosen trial again: on all rows for use, or on one fold to measure importance."""

import hashlib
import pickle
import time
import traceback

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from harness.base.arrays import Array
from harness.base.errors import describe
from harness.fitting.footprints import footprint_of
from harness.fitting.results import FinalFit, FoldModel, Trial
from harness.fitting.workspace import Workspace, pickled
from harness.model.deadline import Deadline
from harness.model.printing import coefficients, model_table, with_named_levels
from harness.question.constraints import Footprint
from harness.tables.dataset.restricting import Sweep

MORE_ROUNDS = 1.2  # A final fit has more rows than early stopping had, and so needs more rounds.
_PREDICTED_AT_ONCE, _VERIFIED_ROWS = 50_000, 300
_SHUFFLED_CELLS = 10_000_000  # Bounds the memory of a wide table's copies.


def _fit(
    workspace: Workspace,
    trial: Trial,
    fold: int | None,
    deadline: Deadline | None = None,
    train: Array | None = None,
    seeds: int = 1,
) -> Pipeline:
    problem = workspace.problem
    train = workspace.training_rows(trial, fold) if train is None else train
    workspace.recipe(trial)  # Its imports count against no time limit.
    workspace.start_clock()
    steps, matrix = workspace.fit_steps(trial, fold, train)
    workspace.start_clock()
    workspace.reseed()
    learner = workspace.learner(trial, fold, train)
    learner.rounds = trial.rounds and round(trial.rounds * MORE_ROUNDS)
    learner.calibration = trial.calibration
    learner.seeds = seeds
    problem.fit(learner, matrix, train, deadline)
    return learner.after(steps)


def _restored(workspace: Workspace, trial: Trial, kept: FoldModel) -> Pipeline:
    workspace.start_clock()
    steps, learner = workspace.loads(kept.steps)[1], pickle.loads(kept.learner)[1]
    learner.rounds, learner.calibration = learner.rounds_, trial.calibration
    return learner.after(steps)


def _predict(model: Pipeline, table: pd.DataFrame) -> Array:
    starts = range(0, len(table), _PREDICTED_AT_ONCE)
    return np.concatenate([model.predict(table.iloc[start : start + _PREDICTED_AT_ONCE]) for start in starts])


def fit_on_all_rows(
    workspace: Workspace, trial: Trial, seconds: float = np.inf, kept: FoldModel | None = None, seeds: int = 1
) -> tuple[FinalFit, bytes]:
    """Return the model's predictions, and the pickled model.

    A booster stops after `seconds`. If it then has fewer rounds than the trial, the `kept` model is used.
    """
    start = time.monotonic()
    if trial.is_local:
        return _local_fit(workspace, trial, start)
    deadline = Deadline(start + seconds) if seconds < np.inf else None
    model = _fit(workspace, trial, None, deadline, seeds=seeds)
    is_short = bool(model[-1].rounds and (model[-1].rounds_ or np.inf) < model[-1].rounds / MORE_ROUNDS)
    if is_short and kept:
        return adopt_fold_model(workspace, trial, kept)
    return _finished(workspace, trial, model, start, "cut" if is_short else "")


def _local_fit(workspace: Workspace, trial: Trial, start: float) -> tuple[FinalFit, bytes]:
    """Nothing is trained, so the trial has its predictions for the training rows, and its time, already."""
    problem, model = workspace.problem, _fit(workspace, trial, None)
    content = pickled(problem.families[trial.family].space.code.values(), model)
    test, failure = _on_test_rows(model, problem.tables_for(trial)[1])
    train = trial.predictions[-len(problem.rows.train_sample(problem.train_rows)) :]
    footprint = Footprint(len(content) / 1e6, trial.timings.row)
    seconds = time.monotonic() - start
    return FinalFit(train, test, None, None, seconds, footprint, [], False, failure), content


def _on_test_rows(model: Pipeline, rows: pd.DataFrame | None) -> tuple[Array | None, str]:
    """Return the predictions, or why there are none."""
    try:
        return None if rows is None else _predict(model, rows), ""
    except Exception as error:  # Test rows must not change the ranking, so the model keeps its place.
        traceback.print_exc()
        return None, describe(error)


def adopt_fold_model(workspace: Workspace, trial: Trial, kept: FoldModel) -> tuple[FinalFit, bytes]:
    """Return the predictions and the pickle of the last fold's model, if no time is left for a final fit."""
    start = time.monotonic()
    return _finished(workspace, trial, _restored(workspace, trial, kept), start, "fold")


def _finished(
    workspace: Workspace, trial: Trial, model: Pipeline, start: float, shortcut: str
) -> tuple[FinalFit, bytes]:
    problem = workspace.problem
    # One seed's coefficients do not describe the mean of several.
    weights = None if model[-1].others_ else getattr(model[-1].estimator_, "coef_", None)
    family, row = problem.families[trial.family], problem.features.iloc[:1]
    for sweep in problem.limits.sweeps:
        _refuse_step_against(sweep, model)
    for name, sign in workspace.signs(trial, None).items():
        _refuse_step_against(_step_of_each_row(problem.features, name, sign), model)
    lines, is_whole = [], bool(family.constraints and family.constraints.readable)
    if is_whole:
        lines = model_table(model, problem.features.iloc[problem.rows.train_sample(_VERIFIED_ROWS)])
        lines = with_named_levels(lines, problem.limits.ordered)
    elif weights is not None and not family.is_own and not hasattr(model[-1].estimator_, "terms_"):
        lines = coefficients(model, weights)
    steps = pickled((), model.steps[:-1])
    if type(model) is Pipeline:  # A subclass predicts in a way of its own, and so shares no recipe.
        model[-1].recipe_checksum_ = hashlib.sha256(steps).hexdigest()[:16]
    content = pickled(family.space.code.values(), model)
    of_recipe, whole = _footprints(model, row, steps, content)
    test, failure = _on_test_rows(model, problem.test)
    calls = workspace.encoder and workspace.encoder.calls
    train = _predict(model, problem.features.iloc[problem.rows.train_sample(problem.train_rows)])
    final_fit = FinalFit(
        train,
        test,
        None if weights is None else int(np.size(weights)),
        None if weights is None else int(np.sum(np.asarray(weights) == 0)),
        time.monotonic() - start,
        whole,
        lines,
        is_whole,
        failure,
        shortcut,
        embeds=bool(workspace.encoder and workspace.encoder.calls != calls),
        recipe=model[-1].recipe_checksum_,
        recipe_footprint=of_recipe,
        figures=problem.rows.objective.printed_figures(
            model, problem.features, problem.rows, problem.limits.ordered
        )
        if is_whole
        else (),
    )
    return final_fit, content


def _footprints(
    model: Pipeline, row: pd.DataFrame, steps: bytes, content: bytes
) -> tuple[Footprint, Footprint]:
    """Return the recipe's footprint and the whole model's. `steps` and `content` are their pickles."""
    recipe = model[:-1]
    matrices = []
    of_recipe = footprint_of(steps, lambda: matrices.append(recipe.transform(row)))
    size, seconds = footprint_of(content, lambda: model[-1].predict(matrices[0]))
    return of_recipe, Footprint(size, of_recipe.seconds + seconds)


def _step_of_each_row(features: pd.DataFrame, name: str, sign: int) -> Sweep:
    """Return every row twice: with its own value of the feature and with another row's, the lower first."""
    filled = features[features[name].notna()]
    own = filled[name].to_numpy()
    pairs = np.sort(np.column_stack([own, np.random.default_rng(0).permutation(own)]))
    return Sweep(name, sign, filled.iloc[np.arange(len(own)).repeat(2)].assign(**{name: pairs.ravel()}), 2)


def _refuse_step_against(sweep: Sweep, model: Pipeline) -> None:
    if not len(sweep.features):
        return
    values = model[-1].objective.leading(_predict(model, sweep.features))
    values = values.reshape(len(sweep.features) // sweep.steps, sweep.steps, -1)
    if (sweep.sign * np.diff(values, axis=1)).min() < -1e-7 * np.abs(values).max():
        raise ValueError(f"a sweep of {sweep.column!r} moves its prediction against --monotone")


def held_out_predictions(workspace: Workspace, trial: Trial, held_out: Array) -> Array:
    """Return the predictions for these rows, from a fit on the others, whatever the run's folds are."""
    problem = workspace.problem
    others = np.setdiff1d(np.arange(len(problem.rows.y)), held_out)
    model = _fit(workspace, trial, None, train=problem.rows.sample(others, trial.sample, problem.seed))
    return _predict(model, problem.features.iloc[held_out])


def permuted_predictions(
    workspace: Workspace,
    trial: Trial,
    fold: int,
    rows: Array,
    sets: list[list[str]],
    orders: Array,
    kept: FoldModel | None = None,
) -> Array:
    """Return a fold's predictions for `rows`: as they are, then with each set of columns in each order.

    `orders` is (repeats, rows). The result is (1 + sets * repeats, rows), with classes as a last axis.
    """
    model = _restored(workspace, trial, kept) if kept else _fit(workspace, trial, fold)
    table, same = workspace.problem.features.iloc[rows], np.arange(len(rows))
    copies = [([], same), *((names, order) for names in sets for order in orders)]
    step, parts = max(1, _SHUFFLED_CELLS // table.size), []
    for batch in (copies[start : start + step] for start in range(0, len(copies), step)):
        columns = {
            name: values.array.take(
                np.concatenate([order if name in names else same for names, order in batch])
            )
            for name, values in table.items()
        }
        parts.append(_predict(model, pd.DataFrame(columns)))
    return np.concatenate(parts).reshape(len(copies), len(rows), *parts[0].shape[1:])
