"""Each command as a function: the stages, in order."""

import errno
import math
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.errors import InputError, NoModelError, nearest
from harness.executors.calls import Executor
from harness.report.leaderboard import task_line
from harness.report.pages import pages
from harness.report.summary import Summary, summarise
from harness.report.text import plain
from harness.stages import searching
from harness.stages.families import Plan, plan_families
from harness.stages.inputs import read_inputs
from harness.stages.request import run_folder, settle, table_name
from harness.store.folder import Folder, write
from harness.store.kaggle import record_score
from harness.store.manifest import load_manifest
from harness.studies import audit as audit_study
from harness.studies import reproduce as reproduce_study
from harness.studies.titanic import is_titanic, titanic_keys
from harness.tables.dataset_file import dataset_file

Flags = Mapping[str, Any]


def say(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


@contextmanager
def writing(place: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None)
        remedy = "Free some disk space" if is_full else "Check the path and its permissions"
        raise InputError(
            f"Cannot write to {place}: {error.strerror or error}. {remedy}, then repeat the command. "
            "What was finished is kept."
        ) from None


def validate(flags: Flags) -> str:
    request = settle(flags)
    inputs = read_inputs(request.settings)
    if request.settings.models or request.settings.spaces:
        inputs.warnings.extend(plan_families(request, inputs, None).warnings)
    return inputs.describe()


def search(flags: Flags, executor: Executor, started: float, fresh: bool, then_report: bool) -> Summary:
    request = settle(flags)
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


def report(flags: Flags) -> Summary:
    """It takes the flags of `all`, so that one line serves both halves, but changes no setting."""
    folder = run_folder(flags)
    manifest = load_manifest(folder)
    stored = {
        **manifest.settings,
        **{key: manifest.identity[key] for key in ("task", "metric", "folds", "repeats", "seed")},
    }
    for key in ("task", "metric", "folds", "repeats", "seed", "test", "test_labels", "sample_submission"):
        given = flags.get(key)
        if isinstance(given, Path):
            same = key in stored and (
                not given.is_file() or given.read_bytes() == (folder.path / manifest.copies[key]).read_bytes()
            )
        else:
            same = given is None or str(given).lower() == str(stored[key])
        if not same:
            raise InputError(
                f"The run in {folder.path} has another --{key.replace('_', '-')}. Use `all` to change it."
            )
    with writing(folder.path), folder.locked():
        return _publish(folder)


def _publish(folder: Folder) -> Summary:
    summary = summarise(folder)
    folder.publish(pages(summary))
    return summary


def record(flags: Flags, model: str, score: float) -> str:
    folder = run_folder(flags)
    goal = load_manifest(folder).goal
    if not (math.isfinite(score) and goal.metric.low <= score <= goal.metric.high):
        raise InputError(
            f"{score:g} is not a possible {goal.metric.title} score. Give it as Kaggle shows it, such as "
            "0.77511."
        )
    with writing(folder.path), folder.locked():
        submissions = {
            entry.name: entry.submission for entry in summarise(folder).entries if entry.submission
        }
        if model not in submissions:
            remedy = nearest(model, submissions) if submissions else "Run `all` with --test first."
            raise InputError(f"{folder.path} has no submission for {model!r}. {remedy}")
        on_disk = folder.path / "submissions" / f"{model}.csv"
        if on_disk.is_file() and on_disk.read_bytes() != submissions[model]:
            raise InputError(
                f"{on_disk} was edited, or a later search has replaced that model, so this score would land "
                "on other predictions. Run `harness report`, and upload the file that it writes."
            )
        record_score(folder, submissions[model], score)
        _publish(folder)
    return (
        f"Recorded {score:g} for {plain(model)}. It shows while submissions/{plain(model)}.csv stays the "
        "same.\n"
    )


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
