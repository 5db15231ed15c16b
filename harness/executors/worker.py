"""A worker process: reads calls from stdin and answers on stdout, until its coordinator goes."""

import ctypes
import faulthandler
import gc
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from functools import partial
from pathlib import Path
from typing import IO, Any

from harness.base.errors import describe
from harness.executors.calls import Outcome

_PR_SET_PDEATHSIG = 1


def _listen(requests: IO[bytes], inbox: queue.SimpleQueue[Any]) -> None:
    try:
        while True:
            inbox.put(pickle.load(requests))
    finally:
        os._exit(0)


def main() -> None:
    if sys.platform == "linux":  # A fit stuck in C code never lets `_listen` see the pipe close.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    silence = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1):  # What a model reads or prints must not touch the pipes.
        os.dup2(silence, stream)
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
    faulthandler.enable()  # A crash in C code then leaves a traceback on stderr, which the coordinator logs.

    def send(message: object) -> None:
        pickle.dump(pickle.dumps(message, protocol=5), answers, protocol=5)
        answers.flush()

    inbox.get()  # The coordinator says when there is a core free for loading the libraries.
    gc.disable()  # Collecting while modules load only costs time.
    import harness.fitting.final  # noqa: F401
    from harness.fitting.workspace import Workspace

    gc.freeze()
    gc.enable()
    send("loaded")

    def start_clock(limit: float) -> None:
        faulthandler.dump_traceback_later(min(0.9 * limit, threading.TIMEOUT_MAX))  # Shows where a fit hangs.
        send("started")

    workspace = None
    while True:
        folder, request, deadline = inbox.get()
        try:
            if workspace is None or workspace.folder != Path(folder):
                workspace = Workspace(Path(folder))
            call = pickle.loads(request)
            workspace.start_clock = partial(start_clock, call.limit)
            workspace.deadline = time.monotonic() + deadline - time.time()
            send(Outcome("ok", call.function(workspace, *call.arguments)))
        except BaseException as error:
            traceback.print_exc()
            if isinstance(error, MemoryError):
                send(Outcome("crashed", reason=f"it ran out of memory ({describe(error)})"))
            else:
                send(Outcome("failed", reason=describe(error)))
        faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
