"""One trial: a configuration's out-of-fold predictions."""

import time
from dataclasses import replace

import numpy as np

from harness.fitting.calibration import cross_calibrated
from harness.fitting.learner import Learner
from harness.fitting.results import Trial
from harness.fitting.workspace import Workspace
from harness.recipes.objects import resolve
from harness.spaces.family import Family


def ready_family(workspace: Workspace, name: str) -> Family:
    """The family, with its library imported before any clock starts."""
    family = workspace.problem.families[name]
    resolve(family.estimator, family.space.modules)
    return family


def run_trial(workspace: Workspace, trial: Trial) -> Trial:
    problem, family = workspace.problem, ready_family(workspace, trial.family)
    rows, recipe = problem.rows, family.space.recipes[trial.config["preprocess"]]
    splits = workspace.splits[:-1]
    # Workers that need the same recipe begin at different folds, and so share the work.
    for fold in np.random.default_rng().permutation(len(splits)):
        workspace.prepare(recipe, int(fold))
    workspace.start_clock()
    start = time.monotonic()
    parts, kinds, rounds = [], [], []
    for fold, (train, _) in enumerate(splits):
        expected = (time.monotonic() - start) / max(fold, 1) * len(splits)
        if fold and expected * (1 - fold / len(splits)) > workspace.seconds_left():
            return replace(trial, status="late", seconds=expected)
        fitted_on, predicted = workspace.matrices(recipe, fold)
        workspace.reseed()
        learner = Learner(family, trial.config, rows.goal, rows.inner(train, problem.seed))
        parts.append(learner.fit(fitted_on, rows.y[train], problem.weights(train)).raw(predicted))
        kinds.append(learner.kind_)
        rounds += [learner.rounds_] if learner.rounds_ else []
    values, calibration = np.concatenate(parts), None
    if "decision" in kinds:
        values, calibration = cross_calibrated(values, rows.truth)
    return replace(
        trial,
        seconds=time.monotonic() - start,
        cv=rows.truth.tuned(values)[0],
        kind=min(kinds),
        rounds=round(float(np.mean(rounds))) if rounds else None,
        calibration=calibration,
        values=values,
    )
