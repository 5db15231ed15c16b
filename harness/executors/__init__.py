"""Runs calls in worker processes, here or on a Dask cluster. It imports little, so workers start early."""

from harness.base.errors import InputError
from harness.base.resources import usable_cores
from harness.executors.calls import Executor
from harness.executors.local import LocalExecutor


def start(jobs: int | None, scheduler: str | None) -> Executor:
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InputError(f"--jobs must be a whole number of 1 or more, not {jobs!r}.")
    if scheduler is None:
        return LocalExecutor(min(jobs or usable_cores(), usable_cores()))
    try:
        from harness.executors.cluster import ClusterExecutor
    except ImportError:
        raise InputError('--scheduler needs Dask. In the project folder: pip install ".[dask]"') from None
    return ClusterExecutor(scheduler)
