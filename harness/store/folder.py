"""A run's folder: claiming it, locking it, and what it holds."""

import hashlib
import io
import json
import shutil
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from harness.base.arrays import Array
from harness.base.errors import InputError, describe
from harness.base.shell import command_line
from harness.base.table_paths import is_in_database, split_table
from harness.store.log import LOG_FILE, Log
from harness.store.writing import replace_files, replacing, set_aside, write, writing
from harness.tables.files.databases import as_parquet

_PAGES = (
    *("leaderboard.md", "leaderboard.csv", "summary.json", "report.html", "submission.csv"),
    *(
        "thresholds.csv",
        "importance.csv",
        "slices.csv",
        "model_table.csv",
        "tariff.csv",
        "groups.csv",
        "learning_curve.csv",
    ),
    *("submissions", "models", "pictures"),
)
DAMAGE = (
    OSError,
    AttributeError,
    ValueError,
    KeyError,
    TypeError,
    EOFError,
    zipfile.BadZipFile,
    NotImplementedError,
)


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def store(self) -> Path:
        return self.path / "store"

    @property
    def manifest(self) -> Path:
        return self.path / "run.json"

    @property
    def conclusion(self) -> Path:
        return self.store / "finish.json"

    @property
    def scratch(self) -> Path:
        return self.store / "scratch"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder for this process, and log the traceback of an unexpected error."""
        lock = FileLock(self.store / "lock", blocking=False)
        with writing(self.path):
            self._claim()
            try:
                lock.acquire()
            except Timeout:
                raise InputError(
                    f"{self.path} is in use by another run. Wait, or pass another --out."
                ) from None
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            (log := Log(self.path)).error("The command stopped", error)
            if isinstance(error, OSError):
                raise InputError(f"The command stopped: {describe(error)}. {log.path} shows where.") from None
            raise
        finally:
            shutil.rmtree(self.scratch, ignore_errors=True)
            lock.release()

    def _claim(self) -> None:
        if self.path.is_file():
            raise InputError(f"--out {self.path} is a file. Name a folder.")
        marker = self.store / "harness"
        if not marker.exists():
            for name in (*_PAGES, "run.json", "store"):
                found = self.path / name
                if found.is_file() or (found.is_dir() and any(found.iterdir())):
                    raise InputError(
                        f"{found} is not from a run, and could be overwritten. Pass another --out."
                    )
            self.store.mkdir(parents=True, exist_ok=True)
            marker.touch()

    def keep(self, source: Path | bytes, name: str) -> str:
        """Copies an input under its content's hash, so that the manifest never names a half-replaced file."""
        if isinstance(source, Path) and is_in_database(source):
            source, name = as_parquet(source), "table.parquet"
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as stream:
            copy = self.store / "inputs" / _content_hash(stream) / name
            if isinstance(source, bytes) or source.resolve() != copy.resolve():
                stream.seek(0)
                with replacing(copy) as partial, partial.open("wb") as target:
                    shutil.copyfileobj(stream, target)
        return copy.relative_to(self.path).as_posix()

    def owns(self, file: Path) -> bool:
        """Whether the run has written this file, or will."""
        path, home = file.resolve(), self.path.resolve()
        own = (*_PAGES, "run.json", "kaggle.json", "store", "targets", "targets.json", LOG_FILE)
        return home in path.parents and path.relative_to(home).parts[0].lower() in own

    def drop_inputs_except(self, kept: Iterable[str]) -> None:
        used = {(self.path / name).parent for name in kept}
        for folder in set((self.store / "inputs").iterdir()) - used:
            shutil.rmtree(folder, ignore_errors=True)

    def publish(self, pages: Mapping[str, bytes]) -> None:
        """Write the pages, and removes those written earlier that are not among them. Nothing else."""
        listed = self.store / "pages.txt"
        earlier = set(listed.read_text("utf-8").splitlines()) if listed.exists() else set()
        earlier = {name for name in earlier if Path(name).parts[0] in _PAGES and ".." not in Path(name).parts}
        # The list names a page before that is written, so that no interruption makes it the user's own.
        set_aside(self.path, pages.keys() - earlier)
        write(listed, "\n".join(sorted(earlier | pages.keys())).encode())
        replace_files(self.path, pages, earlier | pages.keys())
        write(listed, "\n".join(sorted(pages)).encode())

    def discard(self) -> None:
        """Remove the run, if it is one. The user's own files and recorded scores stay."""
        if not (self.store / "harness").exists():
            return
        self.publish({})
        for name in ("run.json", LOG_FILE):
            (self.path / name).unlink(missing_ok=True)
        shutil.rmtree(self.store, ignore_errors=True)
        for folder in [*(self.path / name for name in _PAGES), self.path]:
            with suppress(OSError):
                folder.rmdir()

    def start_over(self) -> None:
        self.publish({})
        for name in ("families", "models"):
            shutil.rmtree(self.store / name, ignore_errors=True)


def _content_hash(stream: Any) -> str:
    return hashlib.file_digest(stream, "sha256").hexdigest()[:12]


def holds_input(file: Path, copy: str) -> bool:
    """Whether the file has the content that `Folder.keep` stored as `copy`."""
    if split_table(file)[1]:
        with suppress(InputError, OSError):
            return _content_hash(io.BytesIO(as_parquet(file))) == Path(copy).parent.name
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return _content_hash(stream) == Path(copy).parent.name


def pack(facts: Mapping[str, Any]) -> bytes:
    """An .npz archive, with no pickles: the arrays, and the rest as JSON. Its checksums reveal damage."""
    arrays: dict[str, Any] = {name: value for name, value in facts.items() if isinstance(value, np.ndarray)}
    rest = json.dumps({name: value for name, value in facts.items() if name not in arrays}, default=str)
    buffer = io.BytesIO()
    np.savez(buffer, facts=np.frombuffer(rest.encode(), np.uint8), **arrays)
    return buffer.getvalue()


def unpack(file: Path | io.BytesIO) -> dict[str, Any]:
    with file.open("rb") if isinstance(file, Path) else file as stream, np.load(stream) as archive:
        arrays: dict[str, Array] = dict(archive)
    facts: dict[str, Any] = json.loads(arrays.pop("facts").tobytes())
    return facts | arrays


@contextmanager
def reading(folder: Folder, name: str | Path) -> Iterator[Path]:
    """Word the error of a block that reads this file of the run."""
    try:
        yield folder.path / name
    except DAMAGE:
        remedy = f"Run: harness search --out {command_line([folder.path])}"
        raise InputError(f"{folder.path / name} is damaged or gone. {remedy}") from None
