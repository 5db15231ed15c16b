"""Measures what each related table adds: one model is scored again without that table's columns."""

import math

import pandas as pd

from harness.base.settings import FEATURE_ROLES
from harness.executors.calls import Call
from harness.fitting.results import Proposal, Trial
from harness.fitting.trial import run_trial
from harness.question.rows import Predicted, Rows
from harness.stats.resampling import Resamples
from harness.stats.validation import Jackknife
from harness.store.conclusion import Contribution
from harness.store.manifest import Manifest
from harness.train.final_fits import FinalFitter

_SHARE_EACH, _MOST_SHARE = 0.025, 0.1  # Of a time budget, for one table and for all.


def seconds_for(manifest: Manifest, budget: float | None) -> float:
    if not manifest.related:
        return 0.0
    return min(_SHARE_EACH * len(manifest.related), _MOST_SHARE) * budget if budget else math.inf


def measure_contributions(
    fitter: FinalFitter, successes: dict[str, list[Trial]], seconds: float
) -> list[Contribution]:
    """The model is a family's first trial, since a tuned one is tuned to the columns that it had."""
    manifest, rows = fitter.stored.manifest, fitter.stored.rows
    firsts = [
        min(trials, key=lambda trial: trial.number)
        for name, trials in successes.items()
        if trials and name != "baseline" and not manifest.families[name].is_own
    ]
    firsts = [trial for trial in firsts if trial.is_allowed and not trial.cut] or firsts
    if not firsts:
        return []
    rounds = math.ceil(len(manifest.related) / fitter.executor.slots)

    def cost(trial: Trial) -> float:
        preparing = trial.timings.recipe * rows.fits_per_trial + trial.timings.row * len(rows.predicted)
        return rounds * (trial.seconds + preparing)

    affordable = [trial for trial in firsts if cost(trial) <= seconds]
    model = max(affordable or [min(firsts, key=cost)], key=lambda trial: rows.goal.metric.sign * trial.cv)
    limit = min(fitter.limit, 3 * max(seconds, cost(model)))
    calls = {}
    for name in manifest.related:
        lost = [column for column, origin in manifest.generated.items() if name in origin.tables]
        proposal = Proposal(model.family, model.number, model.config, sample=model.sample, without=name)
        if any(role.name in FEATURE_ROLES for column, role in manifest.roles.items() if column not in lost):
            calls[name] = fitter.executor.submit(Call(run_trial, (proposal,), limit))
    found = []
    for name in manifest.related:
        # Where a table gives every column, the model without it is the baseline.
        without = calls[name].result().value if name in calls else next(iter(successes["baseline"]), None)
        if without is not None and without.status == "ok":
            ends = Jackknife(_held_out(rows, model)).less(Jackknife(_held_out(rows, without)))
            gain, *interval = (rows.goal.metric.sign * each + 0.0 for each in ends)
            found.append(Contribution(name, model.family, gain, min(interval), max(interval)))
    return found


def _held_out(rows: Rows, trial: Trial) -> Predicted:
    threshold = Resamples(rows.truth, 1).score(trial.predictions, trial.tallied).threshold
    return Predicted(rows, trial.predictions, threshold, pd.DataFrame())
