"""Results that workers compute once and share through files."""

import hashlib
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from harness.fitting import mapped
from harness.recipes.steps import NoCache


def cached(folder: Path, key: Any, compute: Callable[[], Any]) -> Any:
    """Return what `compute` gives. A worker that needs a result in the making waits for it."""
    file = folder / f"{hashlib.sha256(pickle.dumps(key)).hexdigest()[:24]}.bin"
    if not file.exists():
        with suppress(OSError), FileLock(file.with_suffix(".lock")):  # On a full disk nothing is cached.
            if not file.exists():
                partial = file.with_suffix(".partial")
                try:
                    mapped.save(compute(), partial)
                    partial.replace(file)
                finally:
                    partial.unlink(missing_ok=True)
    return mapped.load(file) if file.exists() else compute()


class StepCache(NoCache):
    """Lets the steps of different recipes share their work. A pickled model has a `NoCache` instead."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.cost = 0.0  # The seconds that its results took to compute, here or in another worker.
        self.spent = 0.0  # The seconds that passed here.

    def get(self, key: Any, compute: Callable[[], Any]) -> Any:
        def timed() -> tuple[Any, float]:
            begun = time.monotonic()
            return compute(), time.monotonic() - begun

        start = time.monotonic()
        value, cost = cached(self._folder, key, timed)
        self.cost, self.spent = self.cost + cost, self.spent + time.monotonic() - start
        return value

    def __deepcopy__(self, memo: Any) -> "StepCache":
        return self

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return NoCache, ()
