"""A run as the content of its files, for one that has no folder or is pickled.

The files have a released format, which later releases open. The objects made from them have none.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.base.settings import TABLE_KEYS, files_of
from harness.results.stored import StoredRun
from harness.store.folder import Folder, write

_EXAMPLE = "store/example.json"
Packed = dict[str, bytes]  # By path in the run's folder.


def packed(run: StoredRun) -> Packed:
    """Return the files but for the pages, and the user's tables as they were given and as they were read."""
    run.require_unchanged()
    home, copies = run.folder.path, run.manifest.copies
    given = files_of({key: run.manifest.settings.get(key) for key in TABLE_KEYS})
    tables = {(home / copies[key]).parent for key in (*given, "table") if key in copies}
    files = [file for file in run.folder.store.rglob("*") if file.is_file() and file.parent not in tables]
    found = {file.relative_to(home).as_posix(): file.read_bytes() for file in files}
    # The example may have had to be read from the training table.
    manifest = run.manifest.model_copy(update={"copies": copies | {"example": _EXAMPLE}})
    return found | {
        run.folder.manifest.name: manifest.model_dump_json().encode(),
        _EXAMPLE: run.example.model_dump_json().encode(),
    }


@contextmanager
def unpacked(files: Packed) -> Iterator[StoredRun]:
    """Yield the run, from a folder that is then removed."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            write(Path(scratch, "run", name), content)
        yield StoredRun(Folder(Path(scratch, "run")))
