"""One trial: a configuration's out-of-fold predictions."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from harness.fitting.results import Proposal, Trial
from harness.fitting.workspace import Workspace
from harness.model.calibration import cross_calibrated
from harness.model.learner import Learner


def run_trial(workspace: Workspace, proposal: Proposal) -> Trial:
    recipe = workspace.recipe(proposal)
    # Workers that need the same recipe begin at different folds, and so share the work.
    for fold in np.random.default_rng().permutation(len(workspace.splits)):
        workspace.prepare(recipe, int(fold))
    return cross_validate(workspace, proposal, partial(workspace.matrices, recipe))


def cross_validate(
    workspace: Workspace, proposal: Proposal, matrices: Callable[[int], tuple[Any, Any]]
) -> Trial:
    """Fits and predicts every fold. `matrices` gives a fold's training and predicted rows, preprocessed."""
    problem, rows, folds = workspace.problem, workspace.problem.rows, len(workspace.splits)
    workspace.start_clock()
    start = time.monotonic()
    parts, kinds, rounds = [], [], []
    for fold, (train, _) in enumerate(workspace.splits):
        per_fold = (time.monotonic() - start) / max(fold, 1)
        if fold and per_fold * (folds - fold) > workspace.seconds_left():
            return Trial(**vars(proposal), status="over budget", seconds=per_fold * folds)
        X_train, X_predicted = matrices(fold)
        workspace.reseed()
        learner = Learner(problem.families[proposal.family], proposal.config, rows.goal, problem.inner(train))
        parts.append(learner.fit(X_train, rows.y[train], problem.weights(train)).raw(X_predicted))
        kinds.append(learner.kind_)
        rounds += [learner.rounds_] if learner.rounds_ else []
    values, calibration = np.concatenate(parts), None
    if "decision" in kinds:
        values, calibration = cross_calibrated(values, rows.truth)
    return Trial(
        **vars(proposal),
        seconds=time.monotonic() - start,
        cv=rows.truth.best_score(values),
        kind=min(kinds),
        rounds=round(float(np.mean(rounds))) if rounds else None,
        calibration=calibration,
        values=values,
    )
