"""Puts an export in its place whole or not at all, and leaves the user's own files there alone."""

import glob
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from harness.base.errors import InputError

_OURS_IN_CODE = ("library", "own", "inputs.json", "harness_model_loader*.py", "__pycache__")


def _partials(to: Path) -> list[Path]:
    """Return the folders in which exports to this place were built. Each name ends in its process's id."""
    return [*to.glob(".harness-export-*"), *to.parent.glob(f".{glob.escape(to.name)}.harness-export-*")]


def refuse_overwriting(to: Path) -> None:
    is_export = any(to.glob("code/harness_model_loader*.py")) or any(to.glob(".harness-export-*"))
    if to.exists() and not is_export and (not to.is_dir() or any(to.iterdir())):
        raise InputError(f"--to {to} exists, and is not an earlier export. Name a new or empty folder.")


@contextmanager
def staged(to: Path) -> Iterator[Path]:
    """Yield an empty folder, whose content goes to `to` if the block succeeds."""
    to, pid = to.resolve(), str(os.getpid())
    for left in _partials(to):
        owner = left.name.rpartition("-")[2]
        if owner.isdigit() and (owner == pid or not psutil.pid_exists(int(owner))):
            shutil.rmtree(left, ignore_errors=True)
    # A folder that exists may be a disk of its own, and renaming works only within one.
    scratch = (
        to / f".harness-export-{pid}" if to.exists() else to.with_name(f".{to.name}.harness-export-{pid}")
    )
    try:
        (built := scratch / "new").mkdir(parents=True)
        yield built
        if scratch.parent == to:
            _swap(built, to, scratch / "old")
        else:
            built.rename(to)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _swap(built: Path, to: Path, aside: Path) -> None:
    """Only renames, which need no disk space. MLmodel goes first and comes last, so no mixture can load."""
    new = [
        path.relative_to(built) for path in (*built.glob("code/*"), *built.glob("*")) if path.name != "code"
    ]
    new.sort(key=lambda name: name.name == "MLmodel")
    old = [name for name in reversed(new) if (to / name).exists()]
    old += [path.relative_to(to) for pattern in _OURS_IN_CODE for path in to.glob(f"code/{pattern}")]
    moves = [
        *((to / name, aside / name) for name in dict.fromkeys(old)),
        *((built / name, to / name) for name in new),
    ]
    (aside / "code").mkdir(parents=True)
    (to / "code").mkdir(exist_ok=True)
    begun = 0
    try:
        for source, target in moves:
            begun += 1
            source.rename(target)
    except BaseException:
        for source, target in reversed(moves[:begun]):
            if not source.exists():
                target.rename(source)
        with suppress(OSError):
            (to / "code").rmdir()
        raise
