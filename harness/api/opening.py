"""Opens stored runs, and compares two."""

from pathlib import Path

from harness.api.one_target import File, Run
from harness.api.several_targets import Runs
from harness.report.pages.diff import Difference
from harness.results import reporting
from harness.results.collecting import collect
from harness.results.stored import runs_in
from harness.store.folder import Folder
from harness.store.targets import load_targets


def load(folder: File) -> Run:
    """Open a stored run. Its folder holds code, so open only folders that you trust.

    Args:
        folder: The run's folder, as `out` or `--out` named it.

    Returns:
        The run, as `compare` returned it.
    """
    home = Folder(Path(folder))
    runs = [Run(stored, collect(stored)) for stored in runs_in(home)]
    return Runs(targets, runs, home) if (targets := load_targets(home)) else runs[0]


def diff(run_a: Run | File, run_b: Run | File) -> Difference:
    """Say whether a change helped, by comparing two runs on the same rows and metric.

    Args:
        run_a: The run before the change, or its folder.
        run_b: The run after the change, or its folder.

    Returns:
        An object with `difference` (B less A), its 95% interval `low` and `high`, and `better`: "A", "B",
            or None if the difference could be chance. It prints as a short report.
    """
    first, second = (run if isinstance(run, Run) else load(run) for run in (run_a, run_b))
    return reporting.diff(first._summary, second._summary)
