"""Runs calls on a Dask cluster. Each Dask worker keeps local workers, so limits and crashes work alike."""

import shutil
import sys
import tempfile
import time
import uuid
from concurrent.futures import Future
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import distributed

from harness.base.errors import InputError, describe, listing
from harness.base.resources import VERSION, usable_memory
from harness.executors.calls import Call, Outcome
from harness.executors.local import Pool

_CONNECT_SECONDS = 5
_WORKER_WAIT_SECONDS = 30
_ALWAYS_USED = ["sklearn", "pandas", "numpy", "scipy", "pyarrow", "distributed"]
_dask: Any = distributed  # Its functions carry no annotations.


class _ProblemPlugin(distributed.WorkerPlugin):
    """Carries the problem to every Dask worker, also to those that join later."""

    def __init__(self, name: str, files: dict[str, bytes], versions: dict[str, str]) -> None:
        self.name, self.files, self.versions = name, files, versions

    def setup(self, worker: Any) -> None:
        self.mismatch = _mismatch(self.versions, _versions(list(self.versions)))
        self.folder = Path(tempfile.mkdtemp(prefix="harness-", dir=worker.local_directory))
        for name, content in self.files.items():
            (self.folder / name).write_bytes(content)
        self.files = {}
        # Dask watches only its own process, and the fits run in others.
        limit = min(worker.memory_manager.memory_limit or usable_memory(), usable_memory())
        self.pool = Pool(worker.state.nthreads, limit)

    def teardown(self, worker: Any) -> None:
        self.pool.close()
        shutil.rmtree(self.folder, ignore_errors=True)


class _CleanupPlugin(distributed.SchedulerPlugin):
    """Removes the problem from the cluster when its coordinator goes, even by being killed."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self.client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client:
            scheduler.loop.add_callback(self._clear, scheduler)

    async def _clear(self, scheduler: Any) -> None:
        scheduler.remove_plugin(self.name)
        with suppress(ValueError):
            await scheduler.unregister_worker_plugin(None, self.name)


def _versions(libraries: list[str]) -> dict[str, str]:
    """Libraries are known by the name that is imported, since xgboost and xgboost-cpu are one."""
    packages = metadata.packages_distributions()
    found = {name: metadata.version(packages[name][0]) if name in packages else "none" for name in libraries}
    return found | {"python": f"{sys.version_info[0]}.{sys.version_info[1]}", "harness": VERSION}


def _mismatch(ours: dict[str, str], theirs: dict[str, str]) -> str:
    return listing(f"{key} {theirs[key]} there, {ours[key]} here" for key in ours if ours[key] != theirs[key])


def _run(name: str, call: Call) -> Outcome:
    worker = _dask.get_worker()
    plugin: _ProblemPlugin = worker.plugins[name]
    if plugin.mismatch:
        raise _version_error(worker.address, plugin.mismatch)
    outcome = plugin.pool.run(plugin.folder, call)
    if outcome.status == "crashed":
        time.sleep(0.5)  # If the Dask worker itself is going down, the trial did not cause it.
        if plugin.pool.closed:
            raise _dask.Reschedule
    return outcome


def _version_error(worker: str, mismatch: str) -> InputError:
    return InputError(
        f"The Dask worker {worker} has other versions: {mismatch}. Install the same ones on all."
    )


class ClusterExecutor:
    def __init__(self, address: str) -> None:
        self._address, self._name = address, f"harness-{uuid.uuid4().hex}"
        self._pending: set[Any] = set()
        try:
            self._client = _dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address} ({describe(error)}). Start one with `dask "
                "scheduler`, or correct the address."
            ) from None
        try:
            self._check_workers(_ALWAYS_USED)
        except BaseException:
            self.close()
            raise

    def _check_workers(self, libraries: list[str]) -> dict[str, str]:
        """Return the versions here, once every worker is known to have the same."""
        ours = _versions(libraries)
        try:
            self._client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
            found = self._client.run(_versions, libraries)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {self._address} has no workers. Run: dask worker {self._address}"
            ) from None
        except Exception as error:
            raise _version_error("pool", f"harness cannot be imported ({describe(error)})") from None
        for worker, versions in found.items():
            if mismatch := _mismatch(ours, versions):
                raise _version_error(worker, mismatch)
        self._counted = (0.0, 1)
        return ours

    @property
    def slots(self) -> int:
        if time.monotonic() - self._counted[0] > 2:
            try:
                self._counted = (time.monotonic(), max(1, sum(self._client.nthreads().values())))
            except Exception as error:
                raise self._lost(error) from None
        return self._counted[1]

    def _lost(self, error: BaseException) -> InputError:
        return InputError(
            f"Lost the Dask scheduler at {self._address} ({describe(error)}). Finished trials are kept: "
            "start it again, and repeat the command."
        )

    def share(self, folder: Path, libraries: list[str]) -> None:
        versions = self._check_workers([*_ALWAYS_USED, *libraries])
        files = {file.name: file.read_bytes() for file in folder.iterdir()}
        self._client.register_plugin(_CleanupPlugin(self._name, self._client.id))
        self._client.register_plugin(_ProblemPlugin(self._name, files, versions))

    def submit(self, call: Call) -> Future[Outcome]:
        result: Future[Outcome] = Future()

        def finish(remote: Any) -> None:
            self._pending.discard(remote)
            try:
                result.set_result(remote.result())
            except _dask.KilledWorker:
                result.set_result(Outcome("crashed", reason="every Dask worker that tried it died"))
            except BaseException as error:
                result.set_exception(error if isinstance(error, InputError) else self._lost(error))

        try:
            remote = self._client.submit(_run, self._name, call, pure=False)
        except Exception as error:
            raise self._lost(error) from None
        self._pending.add(remote)  # Dask forgets a task that nobody holds.
        remote.add_done_callback(finish)
        return result

    def close(self) -> None:
        with suppress(Exception):
            self._client.close(timeout=1)
