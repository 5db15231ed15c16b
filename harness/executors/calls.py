"""The small interface between the coordinator and its executors."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


@dataclass(frozen=True)
class Call:
    """`function(workspace, *arguments)`, in a worker."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    limit: float  # Seconds from the start of the fit; past them the outcome is "timeout".
    allowance: float = float("inf")  # Seconds of the run's budget; past them the outcome is "over budget".


@dataclass(frozen=True)
class Outcome:
    status: str  # "ok", "failed", "timeout", "crashed" or "over budget"
    value: Any = None
    reason: str = ""
    seconds: float = 0.0
    stderr: str = ""  # The worker's warnings and tracebacks during the call.


def timed_out(limit: float) -> Outcome:
    return Outcome("timeout", reason=f"it passed the time limit of {limit:g} s")


class Executor(Protocol):
    @property
    def slots(self) -> int:
        """How many calls can run at once."""

    def share(self, folder: Path, libraries: list[str]) -> None:
        """Make the problem saved in this folder the one that calls work on. It imports these `libraries`."""

    def submit(self, call: Call) -> Future[Outcome]: ...

    def close(self) -> None:
        """Stop every call at once."""
