"""The commands `reproduce` and `audit`."""

import tempfile
from pathlib import Path

from harness.base.errors import InputError
from harness.executors.calls import Executor
from harness.prepare.families import plan_families
from harness.prepare.inputs import read_inputs
from harness.prepare.location import Flags
from harness.prepare.request import Request, resolve_request
from harness.prepare.titanic import is_titanic, titanic_keys
from harness.report.render.text import say
from harness.store.folder import Folder
from harness.studies.audit import audit_page
from harness.studies.reproduce import reproduce_page
from harness.train.searching import trial_limit
from harness.train.storing import share_problem


def reproduce(flags: Flags) -> str:
    if not flags.get("test"):  # Another training file is scored on the bundled test rows.
        bundled = titanic_keys(with_files=True)
        flags = {**flags, **{key: flags.get(key) or bundled[key] for key in ("test", "test_labels")}}
    inputs = read_inputs(resolve_request(flags))
    return reproduce_page(
        inputs.data.raw, inputs.data.y, inputs.test.raw if inputs.test else None, inputs.labels
    )


def audit(flags: Flags, executor: Executor) -> str:
    request = resolve_request(flags)
    settings, inputs = request.settings, read_inputs(request, executor.slots)
    if inputs.data.panel:
        raise InputError(
            "`audit` compares ways to preprocess a table's rows, and does not apply to a forecast."
        )
    plan = plan_families(request, inputs.table, None)
    for warning in plan.warnings:
        say(f"Warning: {warning}")
    del plan.families["baseline"]
    say(f"Fitting {len(plan.families)} families both ways.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        problem = share_problem(Request(settings, Folder(Path(scratch)), ""), inputs.table, plan, executor)
        trials, limit = settings.trials or 3, trial_limit(settings, len(inputs.rows.y))
        return audit_page(problem, executor, trials, limit, inputs.data.raw, is_titanic(settings.checks))
