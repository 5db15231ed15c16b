"""What the installation and the machine offer: bundled files, library versions, cores and memory."""

import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

VERSION = "0.4.0"
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def bundled(folder: str) -> Path:
    package = Path(__file__).resolve().parents[1]
    in_wheel = package / "_bundled"
    return (in_wheel if in_wheel.is_dir() else package.parent) / folder


def library_version(module: str) -> str:
    try:
        return str(getattr(importlib.import_module(module), "__version__", "") or _installed(module))
    except Exception:  # Without libomp, XGBoost raises an error of its own.
        return "not installed"


def _installed(module: str) -> str:
    if module in sys.stdlib_module_names:
        return ""
    return " ".join(metadata.version(name) for name in metadata.packages_distributions().get(module, []))


def usable_cores() -> int:
    import joblib  # Respects affinity and container quotas; slow enough to keep out of `--help`.

    return int(joblib.cpu_count())


def usable_memory() -> int:
    import psutil  # An exported model has this module, and no use for this function.

    texts = [Path(file).read_text().strip() for file in _CONTAINER_LIMITS if Path(file).is_file()]
    return min([psutil.virtual_memory().total, *(int(text) for text in texts if text.isdigit())])


@contextmanager
def collecting_paused() -> Iterator[None]:
    """For work that makes many objects and no cycles, which the garbage collector would only slow."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
