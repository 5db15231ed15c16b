"""A run as the content of its files, for one that has no folder or is pickled.

The files have a released format, which later releases open. The objects made from them have none.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.base.settings import TABLE_KEYS
from harness.results.export.example import EXAMPLE_FILE, example_of
from harness.results.stored import StoredRun
from harness.store.folder import Folder, write

Packed = dict[str, bytes]  # By path in the run's folder.


def packed(run: StoredRun) -> Packed:
    """Return the files but for the pages and the copies of the user's tables."""
    run.require_unchanged()
    home, tables = run.folder.path, {run.manifest.copies.get(key) for key in TABLE_KEYS}
    files = {
        file.relative_to(home).as_posix(): file
        for file in [run.folder.manifest, *run.folder.store.rglob("*")]
    }
    found = {name: file.read_bytes() for name, file in files.items() if file.is_file() and name not in tables}
    return found | {EXAMPLE_FILE: example_of(run).model_dump_json().encode()}


@contextmanager
def unpacked(files: Packed) -> Iterator[StoredRun]:
    """Yield the run, from a folder that is then removed."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            write(Path(scratch, "run", name), content)
        yield StoredRun(Folder(Path(scratch, "run")))
