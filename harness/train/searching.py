"""All the fitting of a run: runs the trials, then ranks them and trains the final models."""

import math
import time
from dataclasses import replace

from harness.base.errors import count
from harness.base.settings import Settings
from harness.executors.calls import Executor, Outcome
from harness.fitting.results import FoldModel, Trial
from harness.prepare.families import RIVAL_SHARE, Plan
from harness.prepare.fold_plan import train_rows
from harness.prepare.request import Request
from harness.question.rows import Rows
from harness.report.render.text import say
from harness.store import trials
from harness.store.fold_models import FoldModels
from harness.store.log import Log
from harness.train import contributions, shuffled
from harness.train.final_fits import FinalFitter
from harness.train.finalizing import conclude
from harness.train.search.final_fit_cost import FinalFitCost
from harness.train.search.policy import ByCount, default_trials, expected_seconds
from harness.train.search.progress import FamilyProgress
from harness.train.search.scheduler import run_trials
from harness.train.search.time_policy import ByTime
from harness.train.storing import StoredInputs

_LONG = 15  # Seconds, from which a search says how long it will take.


def trial_limit(settings: Settings, rows: int) -> float:
    return settings.trial_timeout or 600 * max(1.0, rows / 100_000)


def train(request: Request, stored: StoredInputs, plan: Plan, executor: Executor, started: float) -> None:
    """The caller holds the folder's lock. `started` is when the command began, on the monotonic clock."""
    folder, settings, rows, log = request.folder, request.settings, stored.rows, Log(request.folder.path)
    log.write(request.command)
    for name, error in plan.broken.items():
        log.error(f"{name} could not be loaded", error)

    kept = FoldModels(folder)

    def save(trial: Trial, outcome: Outcome, model: FoldModel | None) -> None:
        # A trial can fail in being scored, after every call has come back whole.
        reason = trial.reason or _lack_of_time(trial)
        outcome = replace(outcome, status=trial.status, reason=reason)
        log.outcome(trial.family, f"trial {trial.number}, {trial.config}", outcome)
        if trial.status == "over budget":  # A later search tries it again.
            return
        trials.save_trial(folder, plan.records[trial.family], trial)
        if model:
            kept.save(trial, model)

    limit, deadline = trial_limit(settings, len(rows.y)), started + (settings.time or float("inf"))
    families = [_progress(request, rows, plan, name, limit) for name in plan.families]
    seeds = {name: family.space.declared.seeds for name, family in plan.families.items()}
    final_cost = FinalFitCost(
        rows,
        stored.test_rows,
        train_rows(stored.shape, request.pace),
        kept,
        2 if stored.manifest.constraints else 1,
        # Under a constraint, a final model is one fit, like those that were tested and measured.
        {} if stored.manifest.constraints else seeds,
        settings.time or math.inf,
    )
    start_up = time.monotonic() - started
    shuffled_seconds = shuffled.seconds_for(stored.manifest, request.pace)
    related_seconds = contributions.seconds_for(stored.manifest, request.pace)
    timed = (
        ByTime(deadline - shuffled_seconds - related_seconds, final_cost, stored.shape, start_up=start_up)
        if settings.time
        else None
    )
    fixed_seconds = start_up + final_cost.report_seconds(len(families))
    stored_trials = sum(len(each.trials) for each in families)
    if not (timed or request.inheritance):
        _announce(expected_seconds(families, rows.fits_per_trial, stored.shape) / executor.slots)
    run_trials(
        families,
        rows,
        timed or ByCount(),
        executor,
        limit,
        save,
        "Training" if request.inheritance else "Searching",
    )
    stopped_early = bool(timed and timed.stopped_early(families))

    say("Ranking, and training the final models.")
    fitter = FinalFitter(folder, stored, executor, log, limit, deadline, final_cost, kept)
    successes = {each.family.name: each.successes for each in families}
    searched = sum(len(each.trials) for each in families) > stored_trials
    unblended = timed.too_slow_to_blend(families) if timed else set()
    added = stored.earlier.contributions if stored.earlier and not searched else []
    if related_seconds and not added:
        added = contributions.measure_contributions(fitter, successes, related_seconds)
    conclusion = conclude(fitter, successes, unblended, searched, shuffled_seconds)
    conclusion.contributions = added
    needed = stored.earlier.time_needed if stored.earlier else {}
    if timed:
        searching = timed.time_needed(families, executor.slots)
        needed = {name: _rounded_up(fixed_seconds + seconds) for name, seconds in searching.items()}
    untried = [each.family.name for each in families if not each.trials]
    conclusion.time_needed = {name: needed[name] for name in untried if name in needed}
    conclusion.stopped_early = stopped_early
    conclusion.save(folder)


def _lack_of_time(trial: Trial) -> str:
    if trial.status == "over budget":
        return f"it needs over {trial.seconds:.1f} s, which --time did not leave it, and has no result"
    if trial.cut:
        return f"--time stopped it after {trial.seconds:.1f} s, and its {trial.rounds} rounds are kept"
    return ""


def _announce(seconds: float) -> None:
    if seconds <= _LONG:
        return
    duration = count(round(seconds / 60), "minute") if seconds > 50 else f"{round(seconds, -1):.0f} seconds"
    say(f"This should take roughly {duration}. To choose how long it takes, pass --time with the seconds.")


def _rounded_up(seconds: float) -> int:
    step = 10 ** max(1, int(math.log10(seconds)) - 1)
    return int(math.ceil(seconds / step) * step)


def _progress(request: Request, rows: Rows, plan: Plan, name: str, limit: float) -> FamilyProgress:
    """Return the family's stored trials, less those that lost their worker or had a shorter time limit."""
    settings, family = request.settings, plan.families[name]
    stored = trials.load_trials(request.folder, plan.records[name], say)
    stored = {
        number: trial
        for number, trial in stored.items()
        if trial.status != "crashed" and (trial.limit is None or trial.limit >= limit)
    }
    asked = settings.trials or (None if settings.time else default_trials(family, len(rows.y)))
    if asked and family.why_not_allowed:
        asked = math.ceil(RIVAL_SHARE * asked)
    quota = len(family.starts) if name == "baseline" else plan.not_extended.get(name, asked)
    # A gap below a stored trial is filled, whatever the count asked for.
    quota = None if quota is None else max(quota, max(stored, default=-1) + 1)
    return FamilyProgress(family, stored, quota, settings.seed, rows.goal.metric.sign)
