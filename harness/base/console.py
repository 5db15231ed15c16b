"""Writing to the terminal. A reader that has gone, as `head` does, must not end a run."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


class Console:
    def __init__(self, stream: str) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(getattr(sys, self._stream), name)

    def write(self, text: str) -> None:
        stream = getattr(sys, self._stream)
        if stream is None:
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


def progress_bar(title: str, unit: str, total: int | None) -> "tqdm[Any]":
    from tqdm import tqdm

    # In a log file or a notebook, a line now and then is enough.
    shown: dict[str, Any] = {"mininterval": 0.1 if sys.stderr and sys.stderr.isatty() else 10, "file": stderr}
    return tqdm(total=total, desc=title, unit=unit, disable=total == 0, dynamic_ncols=True, **shown)
