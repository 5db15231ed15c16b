"""The data files that a user's code opens, such as a table of rates, and the copies that travel with it."""

import atexit
import hashlib
import os
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

MAX_FILES, MAX_BYTES = 20, 200_000_000
_WORKING_FOLDER = threading.RLock()  # It belongs to the whole process.
_watched: dict[int, set[str]] = {}  # By thread.


@dataclass(frozen=True, repr=False)
class DataFiles:
    """Copies, laid out as the originals lay. Paths are relative to a folder above them all."""

    contents: tuple[tuple[str, bytes], ...]
    working_folder: str
    code_file: str
    originals: str  # That folder, on the machine that trained.

    @classmethod
    def read(cls, files: list[str], code_file: str) -> "DataFiles":
        places = [Path(os.path.abspath(name)) for name in (".", code_file, *files)]
        top = Path(os.path.commonpath([places[0], *(place.parent for place in places[1:])]))
        here, code, *names = (place.relative_to(top).as_posix() for place in places)
        return cls(
            tuple((name, (top / name).read_bytes()) for name in sorted(set(names))), here, code, str(top)
        )

    def with_content(self, file: str, content: bytes) -> "DataFiles | None":
        """Return the copies with other content for this file, or None if it is not among them."""
        copies = dict(self.contents)
        name = Path(os.path.relpath(file, self.originals)).as_posix()
        return replace(self, contents=tuple((copies | {name: content}).items())) if name in copies else None

    @property
    def names(self) -> list[str]:
        return [Path(name).name for name, _ in self.contents]

    @cached_property
    def digest(self) -> str:
        digests = [(name, hashlib.sha256(content).hexdigest()) for name, content in self.contents]
        return hashlib.sha256(repr([digests, self.working_folder, self.code_file]).encode()).hexdigest()[:16]

    @property
    def home(self) -> Path:
        """The folder into which this process has unpacked them."""
        home = _scratch() / self.digest
        with _WORKING_FOLDER:
            for name, content in self.contents:
                if not (file := home / name).exists():
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(content)
            for folder in (home / self.working_folder, (home / self.code_file).parent):
                folder.mkdir(parents=True, exist_ok=True)
        return home

    @contextmanager
    def in_reach(self) -> Iterator[None]:
        """Make a relative path lead to its copy."""
        with _WORKING_FOLDER, chdir(self.home / self.working_folder):
            yield

    def changed(self) -> list[str]:
        """Return the originals that are still there, and differ from their copies."""
        files = ((Path(self.originals, name), content) for name, content in self.contents)
        return [file.name for file, content in files if file.is_file() and file.read_bytes() != content]


@cache
def _scratch() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="harness-data-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@contextmanager
def opened_files() -> Iterator[list[str]]:
    """Gather the data files that this thread reads in the block, each by the path that it was given."""
    _watch()
    found: list[str] = []
    names = _watched[threading.get_ident()] = set[str]()
    try:
        yield found
    finally:
        del _watched[threading.get_ident()]
    found += sorted(filter(_is_data, names))


def named_tables(source: str, code_file: str) -> Iterator[str]:
    """Yield the tables that the code spells out, where its libraries may open them unseen by Python."""
    suffixes = "parquet|pq|duckdb" + ("|csv|tsv" if re.search("duckdb|polars|pyarrow", source) else "")
    for name in re.findall(rf"""["']([^"'\n]+\.(?:{suffixes}))(?=["'])""", source, re.IGNORECASE):
        places = [name, *([os.path.abspath(Path(code_file).parent / name)] if "__file__" in source else [])]
        yield from filter(os.path.isfile, places)


@cache  # A hook cannot be removed, so it is added once.
def _watch() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _watched and event in ("open", "sqlite3.connect") and threading.get_ident() in _watched:
            is_read = event != "open" or not arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if is_read and isinstance(arguments[0], str | os.PathLike):
                _watched[threading.get_ident()].add(os.fsdecode(arguments[0]))

    sys.addaudithook(hook)


def _is_data(name: str) -> bool:
    """Whether it is a file of the user's: not code, and no part of Python, a package or the system."""
    file = Path(os.path.abspath(name))
    others = [
        sys.base_prefix + "/lib",
        sys.prefix + "/lib",
        "/proc",
        "/sys",
        "/etc",
        "/usr/share",
        "/usr/lib",
    ]
    return (
        file.is_file()
        and file.suffix not in (".py", ".pyc")
        and not any(part.endswith(("site-packages", "dist-packages", ".egg-info")) for part in file.parts)
        and not any(map(file.is_relative_to, others))
    )
