"""Worker processes on this machine. Each can be killed alone, and none imports the user's `__main__`."""

import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

from harness.base.resources import usable_memory
from harness.executors.calls import Call, Outcome, timed_out

_SETUP_SECONDS = 120  # For imports and loading the problem, before a call's own clock starts.
_GRACE_SECONDS = 0.5  # A call over budget usually stops by itself, which saves starting a new worker.
_MEMORY_SHARE = 0.8  # Of the machine's memory, or of Dask's limit, for all workers together.
_LISTING_SECONDS = 0.5  # Finding a worker's children is slow, so it is done this rarely.
_STDERR_BYTES = 20_000  # Of a call's output, the end is kept.
_BLAS_LIMITS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_THREAD_LIMITS = ("OMP_NUM_THREADS", "LOKY_MAX_CPU_COUNT", *_BLAS_LIMITS)


class Worker:
    """One process, started again whenever it has to be killed."""

    def __init__(self, memory: float, waits: bool = False, then: "Worker | None" = None) -> None:
        """A worker that `waits` imports nothing until `wake`. After its imports, it wakes `then`."""
        self._memory, self._then = memory, then
        self.closed = False
        self._is_awake = False
        self._lock = threading.Lock()
        self._stderr = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._start()
        if not waits:
            self.wake()

    def wake(self) -> None:
        with self._lock, suppress(OSError, ValueError):  # A dead process shows as the end of its answers.
            if not self._is_awake:
                self._is_awake = True
                self._send("load")

    def _send(self, message: object) -> None:
        assert self._process.stdin
        pickle.dump(message, self._process.stdin)
        self._process.stdin.flush()

    def _start(self) -> None:
        paths = [*map(os.path.abspath, sys.path), str(Path(__file__).resolve().parents[2])]
        environment = {**os.environ, **dict.fromkeys(_THREAD_LIMITS, "1"), "PYTHONHASHSEED": "0"}
        environment["MPLBACKEND"] = "agg"
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "harness.executors.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            env={**environment, "PYTHONPATH": os.pathsep.join(paths)},
            start_new_session=True,  # Ctrl-C is for the coordinator to handle.
        )
        self._family: list[psutil.Process] = []
        self._listed = 0.0
        self._answers: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._is_awake = False
        threading.Thread(target=_relay, args=(self._process, self._answers, self._then), daemon=True).start()

    def run(self, folder: Path, call: Call) -> Outcome:
        outcome = self._run(folder, call)
        with self._lock:
            if self.closed:
                return outcome
            self._stderr.seek(max(0, self._stderr.seek(0, os.SEEK_END) - _STDERR_BYTES))
            stderr = self._stderr.read().decode(errors="replace")
            self._stderr.truncate(self._stderr.seek(0))  # The worker shares this position.
        return replace(outcome, stderr=stderr)

    def _run(self, folder: Path, call: Call) -> Outcome:
        if self._process.poll() is not None:
            self._restart()
        self.wake()
        began = started = time.monotonic()
        limit = call.limit + _SETUP_SECONDS
        with suppress(OSError, ValueError):  # A dead process shows below, as the end of its answers.
            self._send((str(folder), pickle.dumps(call), time.time() + call.allowance))
        while True:
            with suppress(queue.Empty):
                answer = self._answers.get(timeout=0.05)
                if answer is None:
                    ending = Outcome("crashed", reason=f"its process died with status {self._process.wait()}")
                    break
                message = pickle.loads(answer)
                if isinstance(message, Outcome):
                    return replace(message, seconds=time.monotonic() - started)
                started, limit = time.monotonic(), call.limit
            now = time.monotonic()
            if self.closed:
                return Outcome("crashed", reason="its worker was closed")
            if now - started > limit:
                ending = timed_out(call.limit)
                break
            if now - began > call.allowance + _GRACE_SECONDS:
                ending = Outcome("over budget")
                break
            if self._own_memory() > self._memory:
                ending = Outcome("crashed", reason=f"it used more than {self._memory / 1e9:.1f} GB of memory")
                break
        self._restart()
        return replace(ending, seconds=time.monotonic() - started)

    def _own_memory(self) -> int:
        """Return the bytes that the worker and its children hold. In a Windows venv, Python is a child."""
        if time.monotonic() > self._listed + _LISTING_SECONDS:
            self._listed = time.monotonic()
            with suppress(psutil.Error):
                process = psutil.Process(self._process.pid)
                self._family = [process, *process.children(recursive=True)]
        # Resident memory is quick to read, but counts a page that forked children share once for each.
        quick = self._total(lambda each: (use := each.memory_info()).rss - getattr(use, "shared", 0))
        if quick <= self._memory or (len(self._family) == 1 and sys.platform == "linux"):
            return quick
        exact = self._total(lambda each: getattr(use := each.memory_full_info(), "pss", use.uss))
        return min(quick, exact or quick)  # macOS gives that of another process to root only.

    def _total(self, measure: Callable[[psutil.Process], int]) -> int:
        total = 0
        for process in self._family:
            with suppress(psutil.Error):
                total += measure(process)
        return total

    def _restart(self) -> None:
        with self._lock:
            self._kill()
            if not self.closed:
                self._start()
        self.wake()

    def _kill(self) -> None:
        if self._process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    child.kill()
            self._process.kill()
            self._process.wait()
        with suppress(OSError):
            assert self._process.stdin
            self._process.stdin.close()

    def close(self) -> None:
        with self._lock:
            self.closed = True
            self._kill()
            self._stderr.close()


def _relay(
    process: subprocess.Popen[bytes], answers: queue.SimpleQueue[bytes | None], then: Worker | None
) -> None:
    assert process.stdout
    with process.stdout, suppress(EOFError, pickle.UnpicklingError, OSError):
        pickle.load(process.stdout)  # It has loaded its libraries.
        if then:
            then.wake()
        while True:
            answers.put(pickle.load(process.stdout))
    answers.put(None)


class Pool:
    """Workers that any thread can borrow for one call."""

    def __init__(self, size: int, memory: float | None = None) -> None:
        each = _MEMORY_SHARE * (memory or usable_memory()) / size
        # The last one waits for the first, since the coordinator needs a core for its own libraries.
        last = [Worker(each, waits=True)] if size > 1 else []
        self._workers = [Worker(each, then=next(iter(last), None))]
        self._workers += [*(Worker(each) for _ in range(size - 2)), *last]
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)

    def run(self, folder: Path, call: Call) -> Outcome:
        worker = self._idle.get()
        try:
            return worker.run(folder, call)
        finally:
            self._idle.put(worker)

    @property
    def closed(self) -> bool:
        return any(worker.closed for worker in self._workers)

    def close(self) -> None:
        for worker in self._workers:
            worker.close()


class LocalExecutor:
    def __init__(self, slots: int, memory: float | None = None) -> None:
        self.slots = slots
        self._pool = Pool(slots, memory)
        self._threads = ThreadPoolExecutor(slots)

    def share(self, folder: Path, libraries: list[str]) -> None:
        self._folder = folder.resolve()

    def submit(self, call: Call) -> Future[Outcome]:
        return self._threads.submit(self._pool.run, self._folder, call)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._pool.close()
        self._threads.shutdown()
