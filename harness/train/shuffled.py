"""Scores the models on shuffled folds too, where a decision chose the folds that give the cautious score."""

import math
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from harness.executors.calls import Call, Outcome
from harness.fitting.final import held_out_predictions
from harness.fitting.results import Trial
from harness.question.folds import FoldPlan, assign_folds
from harness.question.rows import Rows
from harness.stats.ranking import Ranking
from harness.stats.resampling import Resamples, best_of, estimate
from harness.store.conclusion import Shuffled
from harness.store.manifest import Manifest
from harness.train.final_fits import FinalFitter

_TIME_SHARE = 0.04  # Of a time budget.
_ROWS = 1_000  # So many are predicted, in as many folds as that takes.


def seconds_for(manifest: Manifest, budget: float | None) -> float:
    """Return 0 if no decision chose the run's folds. Shuffled rows would share related events too."""
    if manifest.related or not any(each.is_of_folds for each in manifest.decisions):
        return 0.0
    return _TIME_SHARE * budget if budget else math.inf


def score_shuffled(
    fitter: FinalFitter, ranking: Ranking, trials: dict[str, Trial], seconds: float
) -> Shuffled | None:
    """Return the best family's score, corrected for that choice. Few `seconds` allow only the quickest."""
    rows = _shuffled_rows(fitter.stored.rows, fitter.stored.manifest.acted_on.seed)
    families = [each for each in ranking.standings if each.name not in ("baseline", "ensemble")]
    candidates = sorted(
        (trials[next(iter(each.members))] for each in families), key=lambda trial: trial.seconds
    )
    calls: dict[str, list[Future[Outcome]]] = {}
    left = seconds * fitter.executor.slots
    for trial in candidates:
        left -= fitter.final_cost.final_fit_seconds(trial) * rows.fits_per_trial
        if left >= 0 or not calls:
            calls[trial.family] = [
                fitter.executor.submit(
                    Call(held_out_predictions, (trial, held_out), min(fitter.limit, 3 * seconds))
                )
                for _, held_out in rows.splits()
            ]
    resamples, scores = Resamples(rows.truth), {}
    for family, futures in calls.items():
        outcomes = [future.result() for future in futures]
        if all(each.status == "ok" for each in outcomes):
            scores[family] = resamples.score(np.concatenate([each.value for each in outcomes]))
    scores = {family: each for family, each in sorted(scores.items()) if np.isfinite(each.cv)}
    if not scores:
        return None
    best, rule = best_of(list(scores.values()), rows.goal.metric.sign)
    return Shuffled(list(scores)[best], *estimate(rule, rows.truth, rows.effective_size)[:3])


def _shuffled_rows(rows: Rows, seed: int) -> Rows:
    informative = min(len(rows.y), 10 * rows.objective.rarest(rows.y, rows.goal.metric))
    plan = FoldPlan(predicted=min(FoldPlan.folds, math.ceil(FoldPlan.folds * _ROWS / informative)))
    folds = assign_folds(rows.y, rows.objective.stratifies, None, None, plan, 1, seed)
    return Rows(rows.goal, rows.y, folds, replace(rows.metadata, groups=None, times=None, cutoffs=None))
