"""Writes into the user's folders: whole files only, and never over one that harness did not write."""

import errno
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import IO

from harness.base.errors import InputError


def replace_files(folder: Path, files: Mapping[str, bytes], ours: Collection[str]) -> None:
    """Write the files, and remove the rest of `ours`, written earlier. A file in the way is renamed."""
    set_aside(folder, files.keys() - set(ours))
    for name, content in files.items():
        write(folder / name, content)
    for name in set(ours) - files.keys():
        with writing(folder / name):
            (folder / name).unlink(missing_ok=True)


def set_aside(folder: Path, names: Collection[str]) -> None:
    for path in (folder / name for name in names if (folder / name).is_file()):
        stems = (f"{path.stem}.yours{f'-{number}' if number > 1 else ''}" for number in count(1))
        with writing(path):
            path.rename(next(each for each in map(path.with_stem, stems) if not each.exists()))


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device or a descriptor such as /dev/stdout, which must not be replaced."""
    return path.is_fifo() or path.is_char_device() or str(path.parent) in ("/dev", "/dev/fd", "/proc/self/fd")


@contextmanager
def output(path: Path) -> Iterator[IO[str]]:
    """Open the file that the user named with --to. A link is followed, and a stream is written to."""
    with nullcontext(path) if is_stream(path) else replacing(path.resolve()) as file, writing(path):
        mode = "a" if is_stream(path) else "w"
        with suppress(BrokenPipeError), file.open(mode, encoding="utf-8", newline="") as stream:
            yield stream


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name that becomes `path` only if the block succeeds."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write(path: Path, content: bytes, durable: bool = False) -> None:
    """`durable` is for what cannot be made again, and so must survive a power cut."""
    with replacing(path) as partial, partial.open("wb") as stream:
        stream.write(content)
        if durable:
            stream.flush()
            os.fsync(stream.fileno())


@contextmanager
def writing(place: Path) -> Iterator[None]:
    """Word the OSError of a block that only writes."""
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None)
        remedy = "Check the path and its permissions, close the file if a spreadsheet has it open"
        remedy = "Free some disk space" if is_full else remedy
        raise InputError(
            f"Cannot write to {place}: {error.strerror or error}. {remedy}, then repeat the command. "
            "What was finished is kept."
        ) from None
