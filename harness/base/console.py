"""Writing to the terminal. A reader that has gone, as `head` does, must not end a run."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from tqdm import tqdm

_FIRST_LINE_SECONDS = 15.0
_IS_SILENT = ContextVar("is_silent", default=False)


@contextmanager
def silenced() -> Iterator[None]:
    token = _IS_SILENT.set(True)
    try:
        yield
    finally:
        _IS_SILENT.reset(token)


class Console:
    def __init__(self, stream: str) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(getattr(sys, self._stream), name)

    def write(self, text: str) -> None:
        stream = getattr(sys, self._stream)
        if stream is None or _IS_SILENT.get():
            return
        try:
            stream.write(text)
            stream.flush()
        except OSError:  # What is buffered would fail again when Python exits.
            with suppress(OSError), open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), stream.fileno())

    def flush(self) -> None:
        """Every write has flushed."""


stdout, stderr = Console("stdout"), Console("stderr")


class _LogLines:
    """Stands in for a progress bar in a log file or a notebook, where a plain line now and then is enough."""

    def __init__(self, title: str, unit: str, total: int | None) -> None:
        self._title, self._unit, self.total, self.n = title, unit, total, 0
        self._began, self._next = time.monotonic(), _FIRST_LINE_SECONDS

    def __enter__(self) -> Self:
        if self.total != 0:
            stderr.write(f"{self._title}.\n")
        return self

    def __exit__(self, *_: object) -> None:
        """No line is left open."""

    def set_postfix_str(self, text: str, refresh: bool) -> None:
        """A line has no room for it."""

    def update(self, steps: int = 1) -> None:
        self.n += steps
        if (seconds := time.monotonic() - self._began) > self._next:
            self._next = seconds + min(seconds, 600)
            total = f" of {self.total:,}" if self.total else ""
            stderr.write(f"{self._title}: {self.n:,}{total}{self._unit} after {seconds:.0f} s.\n")


def progress_bar(title: str, unit: str, total: int | None) -> "tqdm[Any] | _LogLines":
    if not (sys.stderr and sys.stderr.isatty()):
        return _LogLines(title, unit, total)
    from tqdm import tqdm

    shown: dict[str, Any] = {"file": stderr, "dynamic_ncols": True}
    return tqdm(total=total, desc=title, unit=unit, disable=total == 0, **shown)
