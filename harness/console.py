"""Writing to the terminal. A reader that has gone, as `head` does, must not end a run."""

import os
import sys
from contextlib import suppress
from typing import Any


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
