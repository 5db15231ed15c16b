"""Each command as a function: the stages, in order."""

import sys
import tempfile
from pathlib import Path

from harness.errors import InputError, NoModelError
from harness.executors.calls import Executor
from harness.report.leaderboard import task_line
from harness.report.pages import pages
from harness.report.summary import Summary, summarise
from harness.report.text import plain
from harness.stages import searching
from harness.stages.families import Plan, plan_families
from harness.stages.inputs import read_inputs
from harness.stages.location import Flags, table_name
from harness.stages.request import settle
from harness.store.folder import write, writing
from harness.studies import audit as audit_study
from harness.studies import reproduce as reproduce_study
from harness.studies.titanic import is_titanic, titanic_keys
from harness.tables.dataset_file import dataset_file


def say(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def validate(flags: Flags) -> str:
    request = settle(flags)
    inputs = read_inputs(request.settings)
    if request.settings.models or request.settings.spaces:
        inputs.warnings.extend(plan_families(request, inputs, None).warnings)
    return inputs.describe()


def search(flags: Flags, executor: Executor, started: float, fresh: bool, then_report: bool) -> Summary:
    request = settle(flags, goes_on=not (fresh or then_report))
    inputs, folder = read_inputs(request.settings), request.folder

    def planned() -> Plan:
        return plan_families(request, inputs, searching.earlier_run(request, inputs, fresh))

    # Bad input leaves no folder behind; and a folder that exists is read only under its lock.
    plan = None if folder.manifest.exists() else planned()
    with writing(folder.path), folder.locked():
        plan = planned() if plan is None or folder.manifest.exists() else plan
        goal = inputs.rows.goal
        say(
            f"{len(inputs.rows.y):,} rows. Task: {task_line(goal, inputs.data.reader.target, plain)}. "
            f"Metric: {goal.metric_name}."
        )
        for message in [
            *inputs.notes,
            *(f"Warning: {text}" for text in [*inputs.warnings, *plan.warnings]),
            *plan.restarts,
        ]:
            say(message)
        searching.search(request, inputs, plan, executor, started, fresh, say)
        executor.close()
        summary = summarise(folder)
        if then_report:
            folder.publish(pages(summary))
    if not summary.has_model:
        causes = [plain(f"  {e.name} ({e.status}): {e.reason}") for e in summary.entries if e.reason]
        raise NoModelError(
            "\n".join(["No model could be fitted.", *(causes or ["  No family suits this task."])])
        )
    return summary


def init(flags: Flags, to: Path | None) -> str:
    settings = settle(flags).settings
    path = to or Path(flags.get("out") or "", f"{table_name(flags)}.toml")
    if path.is_dir() or (path.exists() and path.stat().st_size):
        raise InputError(
            f"{path} exists, and may hold your edits. Delete it, or name another file with --to."
        )
    text = dataset_file(read_inputs(settings).data, settings, path)
    with writing(path):
        write(path, text.encode())
    say(f"Wrote {path}. Edit it, then run: harness all --dataset {path}")
    return text


def reproduce(flags: Flags) -> str:
    # Another training file is scored on the bundled test rows, unless it brings its own.
    files = (
        {}
        if flags.get("test")
        else {key: titanic_keys(with_files=True)[key] for key in ("test", "test_labels")}
    )
    settings = settle({**files, **{key: value for key, value in flags.items() if value}}).settings
    inputs = read_inputs(settings)
    return reproduce_study.reproduce(
        inputs.data.raw, inputs.data.y, inputs.test.raw if inputs.test else None, inputs.labels
    )


def audit(flags: Flags, executor: Executor) -> str:
    request = settle(flags)
    settings, inputs = request.settings, read_inputs(request.settings)
    plan = plan_families(request, inputs, None)
    for warning in plan.warnings:
        say(f"Warning: {warning}")
    problem = searching.make_problem(inputs, plan, settings.seed)
    say(f"Fitting {len(plan.families) - 1} families both ways.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        problem.save(Path(scratch))
        executor.share(Path(scratch))
        trials, limit = settings.trials or 3, searching.trial_limit(settings, len(inputs.rows.y))
        return audit_study.audit(
            problem, executor, trials, limit, inputs.data.raw, is_titanic(settings.checks)
        )
