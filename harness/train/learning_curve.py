"""The command `curve`: trains the recommended model again on growing parts of each fold's training rows."""

from dataclasses import replace

from harness.base.console import progress_bar
from harness.base.errors import InputError
from harness.executors.calls import Call, Executor
from harness.fitting.results import Proposal
from harness.fitting.table import TrainingTable
from harness.fitting.trial import run_trial
from harness.prepare.families import plan_families
from harness.prepare.inputs import read_inputs
from harness.prepare.request import Request, resolve_request
from harness.question.rows import Predicted
from harness.report.pages.run_files import pages
from harness.report.sections.learning import for_terminal
from harness.results.collecting import collect
from harness.results.stored import StoredRun
from harness.stats.learning import LearningCurve, learning_curve
from harness.store.table import load_table
from harness.train.limiting import final_reading
from harness.train.searching import trial_limit
from harness.train.storing import share_problem

_HALVINGS, _MIN_ROWS = 4, 20


def add_curves(runs: list[StoredRun], executor: Executor) -> str:
    texts = []
    for run in runs:
        with run.folder.locked():
            run.require_unchanged()
            curve = _curve(run, executor)
            assert run.conclusion
            run.conclusion.curve = curve
            run.conclusion.save(run.folder)
            run.folder.publish(pages(summary := collect(run)))
        texts.append(for_terminal(summary, curve, len(runs) > 1))
    return "\n".join(texts)


def _table_of(run: StoredRun, request: Request) -> TrainingTable:
    if "table" in run.manifest.copies:
        return load_table(run.folder, run.manifest, run.rows)
    inputs = read_inputs(request)
    return replace(inputs.table, limits=final_reading(inputs).limits)


def _curve(run: StoredRun, executor: Executor) -> LearningCurve:
    run.standing(None)  # It refuses a run without a model.
    if run.parser.reads_rows_together:
        raise InputError(
            "A forecast has no learning curve, since its rows overlap. To see what history is worth, run it "
            "on a shorter one."
        )
    # If nothing beat the baseline, the question is whether the best model would with more rows.
    standing = next(each for each in run.standings if each.name != "baseline")
    whole = round(run.rows.fold_rows)
    sizes = [size for size in (whole >> n for n in range(_HALVINGS, 0, -1)) if size >= _MIN_ROWS]
    request = resolve_request({"out": run.folder.path}, resume=True)
    table = _table_of(run, request)
    plan = plan_families(request, table, run.manifest)
    members = [run.trial(key) for key in standing.members]
    if plan.restarts or any(trial.family not in plan.families for trial in members):
        raise InputError(
            "The run's files or libraries have changed since its search. First run: harness search --out "
            f"{run.folder.path}"
        )
    share_problem(replace(request, inheritance=None), table, plan, executor, samples_are_tables=True)
    calls = {}
    for size in sizes:
        for trial in members:
            proposal = Proposal(
                trial.family, trial.number, trial.config, sample=min(size, trial.sample or size)
            )
            calls[size, trial.key] = executor.submit(
                Call(run_trial, (proposal,), trial_limit(request.settings, whole))
            )
    last, by_size = run.held_out(standing, []), dict[int, Predicted]()
    with progress_bar("Training", " models", len(calls)) as bar:
        for size in sizes:
            outcomes = {key: calls[size, key].result() for key in standing.members}
            bar.update(len(outcomes))
            found = {
                key: each.value.predictions
                for key, each in outcomes.items()
                if each.status == "ok" == each.value.status
            }
            weights = {key: standing.members[key] for key in found}
            if sum(weights.values()) >= 0.5:  # A member can fail on few rows, as one of many neighbours does.
                by_size[size] = replace(
                    last, values=replace(standing, members=weights).blend(run.rows.objective, found)
                )
    if not by_size:
        raise InputError(
            f"{standing.name} cannot be trained on half of the {whole:,} rows of a fold. A curve needs more "
            "rows."
        )
    return learning_curve(standing.name, by_size | {whole: last}, run.expected(standing.name))
