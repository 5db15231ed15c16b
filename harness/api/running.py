"""Runs a command for Python: objects become files, and a run without `out` gets a temporary folder."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from harness import executors
from harness.base.errors import InputError, NoModelError
from harness.prepare.objects import as_files
from harness.store.log import LOG_FILE
from harness.train.commands import Fitted, Job


@contextmanager
def running(
    flags: dict[str, Any],
    jobs: int | None,
    scheduler: str | None,
    fresh: bool,
    command: Callable[[dict[str, Any], Job], Fitted],
) -> Iterator[Fitted]:
    """Yield what the command has fitted. Its folder lasts for the block, or for good if `out` names it."""
    started, out = time.monotonic(), flags["out"]
    # The workers end first, since Windows cannot remove a file that they have mapped.
    with tempfile.TemporaryDirectory() as scratch, closing(executors.start(jobs, scheduler)) as executor:
        flags, titles = as_files(flags | {"out": out or Path(scratch, "run")}, Path(scratch))
        try:
            fitted = command(flags, Job(executor, started, fresh, then_report=out is not None))
        except (InputError, NoModelError) as error:
            message = str(error) + (
                "" if out or LOG_FILE not in str(error) else "\nPass out= to keep that log."
            )
            for path, title in titles.items():
                message = message.replace(str(path), title)
            raise type(error)(message) from None
        yield fitted
