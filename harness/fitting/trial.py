"""One trial: a configuration's out-of-fold predictions, fold by fold."""

import time
from collections.abc import Sequence

import numpy as np

from harness.base.errors import describe
from harness.fitting.footprints import footprint_of
from harness.fitting.results import FoldModel, FoldResult, Proposal, Timings, Trial
from harness.fitting.workspace import PreparedFold, Workspace, try_pickle
from harness.model.base_learner import TO_ADJUST
from harness.model.deadline import Deadline
from harness.question.truth import Truth

# As shares of a model's time to fit: predicting as many rows as it was fitted on, and pickling the result.
_PREDICTING, _RETURNING = 0.3, 0.05


def run_trial(workspace: Workspace, proposal: Proposal) -> Trial:
    """Run every fold, and give up once the first ones show that the rest will not fit in the time left."""
    folds = len(workspace.splits)
    # Workers that need the same recipe begin at different folds, and so share the work.
    for fold in np.random.default_rng().permutation(folds):
        workspace.prepared(proposal, int(fold))
    workspace.start_clock()
    results: list[FoldResult] = []
    for fold in range(folds):
        per_fold = sum(each.seconds for each in results) / max(fold, 1)
        if fold and per_fold * (folds - fold) > workspace.seconds_left():
            return Trial(**vars(proposal), status="over budget", seconds=per_fold * folds)
        results.append(fit_fold(workspace, proposal, fold, workspace.prepared(proposal, fold)))
    return assemble(proposal, results, workspace.problem.rows.truth)


def run_fold(workspace: Workspace, proposal: Proposal, fold: int, seconds: float) -> FoldResult:
    """Run one fold. A booster stops in time to have taken about so many `seconds`."""
    # All trials share a fold's choice of columns. Charged to the first, it would leave that no rounds.
    workspace.columns(proposal, fold)
    ends = time.monotonic() + seconds
    prepared = workspace.prepared(proposal, fold)
    workspace.start_clock()
    rows = prepared.predicted.shape[0]
    afterwards = _RETURNING + _PREDICTING * rows / prepared.train.shape[0]
    stop = time.monotonic() + (ends - time.monotonic()) / (1 + afterwards)
    return fit_fold(workspace, proposal, fold, prepared, Deadline(stop, rows) if stop < np.inf else None)


def fit_fold(
    workspace: Workspace,
    proposal: Proposal,
    fold: int,
    prepared: PreparedFold,
    deadline: Deadline | None = None,
) -> FoldResult:
    problem, train, start = workspace.problem, workspace.training_rows(proposal, fold), time.monotonic()
    workspace.reseed()
    learner = workspace.learner(proposal, fold, train)
    problem.fit(learner, prepared.train, train, deadline)
    fitted = time.monotonic()
    metadata = problem.rows.metadata.take(workspace.splits[fold][1])
    values = problem.rows.objective.for_rows(learner.raw(prepared.predicted), metadata)
    end, model = time.monotonic(), None
    timings = prepared.timings._replace(row=prepared.timings.row + (end - fitted) / len(values))
    if (
        prepared.steps
        and not proposal.is_local
        and end - start + timings.recipe + timings.shared_recipe > problem.keep_from
    ):
        kept = try_pickle(learner.family.space.code.values(), learner)
        model = FoldModel(prepared.steps, kept) if kept else None
    footprint = None
    if prepared.footprint:
        own = footprint_of(
            try_pickle(learner.family.space.code.values(), learner),
            lambda: learner.raw(prepared.predicted[:1]),
        )
        footprint = prepared.footprint.plus(own)
    return FoldResult(
        fold,
        values,
        learner.kind_,
        learner.rounds_,
        bool(deadline and deadline.passed),
        end - start,
        timings,
        model,
        not learner.family.why_not_allowed and (footprint is None or footprint.fits_in(problem.limits.room)),
        footprint,
    )


def assemble(proposal: Proposal, results: Sequence[FoldResult], truth: Truth) -> Trial:
    """Return the trial that these folds, in any order, make."""
    results = sorted(results, key=lambda each: each.fold)
    values, calibration = np.concatenate([each.values for each in results]), None
    kind, rounds = min(each.kind for each in results), [each.rounds for each in results if each.rounds]
    if kind in TO_ADJUST:
        values, calibration = truth.objective.cross_adjusted(values, truth)
    (thresholds, tallies), seconds = truth.tallies(values), sum(each.seconds for each in results)
    if not np.isfinite(cv := truth.best_score(values, tallies)):
        error = truth.scoring_error(values)
        reason = f"{truth.goal.metric_name} {f'raises {describe(error)}' if error else 'is undefined'}"
        reason = f"on its predictions, {reason}"
        return Trial(**vars(proposal), status="failed", reason=reason, seconds=seconds)
    return Trial(
        **vars(proposal),
        seconds=seconds,
        cv=cv,
        thresholds=thresholds if truth.goal.scorer else [],
        tallies=tallies if truth.goal.scorer else None,
        kind=kind,
        rounds=round(float(np.mean(rounds))) if rounds else None,
        calibration=calibration,
        values=values,
        is_allowed=all(each.is_allowed for each in results),
        footprint=results[-1].footprint,
        cut=any(each.cut for each in results),
        timings=Timings(*np.median([each.timings for each in results], axis=0).tolist()),
    )
