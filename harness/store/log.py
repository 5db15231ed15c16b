"""The run's log: tracebacks and warnings, which are too long for a page."""

import traceback
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from harness.executors.calls import Outcome

LOG_FILE = "harness.log"


class Log:
    def __init__(self, folder: Path) -> None:
        self.path = folder / LOG_FILE
        self._seen: set[tuple[str, str]] = set()

    def write(self, heading: str, text: str = "") -> None:
        # A log that cannot be written must not end the run.
        with suppress(OSError), self.path.open("a", encoding="utf-8", errors="replace") as stream:
            stream.write(f"== {datetime.now():%Y-%m-%d %H:%M:%S} {heading}\n{text}\n")

    def outcome(self, family: str, what: str, outcome: Outcome) -> None:
        """Log every failure, and each of a family's warnings once."""
        if outcome.reason:
            self.write(f"{family}, {what} ({outcome.status}): {outcome.reason}", outcome.stderr)
        elif new := [line for line in outcome.stderr.splitlines() if (family, line) not in self._seen]:
            self._seen.update((family, line) for line in new)
            self.write(f"{family}, {what}:", "\n".join(dict.fromkeys(new)) + "\n")

    def error(self, heading: str, error: BaseException) -> None:
        while error.__context__:  # The first error is the cause; later ones only reword it.
            error = error.__context__
        self.write(heading, "".join(traceback.format_exception(error)))
