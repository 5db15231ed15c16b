"""A run as bytes, so that it outlives its folder and can be pickled. Such bytes get sent."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from harness.base.settings import TABLE_KEYS, files_of
from harness.report.summary import Summary
from harness.results.stored import StoredRun
from harness.store.embeddings import cache_file
from harness.store.folder import Folder
from harness.store.manifest import load_arrays, packed_arrays, row_arrays
from harness.store.writing import write
from harness.tables.parsing.withholding import sendable_parser, withheld

Packed = dict[str, bytes]  # By path in the run's folder.


def packed(run: StoredRun, summary: Summary) -> Packed:
    """Return the files but for the pages, the user's tables, and the cells that `withholding` keeps back."""
    run.require_unchanged()
    home, copies = run.folder.path, run.manifest.copies
    given = files_of({key: run.manifest.settings.get(key) for key in TABLE_KEYS})
    left_out = {(home / copies[key]).parent for key in (*given, "table", "protected") if key in copies}
    files = [file for file in run.folder.store.rglob("*") if file.is_file() and file.parent not in left_out]
    files = [file for file in files if file != cache_file(run.folder)]
    found = {file.relative_to(home).as_posix(): file.read_bytes() for file in files}

    copies = {key: path for key, path in copies.items() if key != "protected"}
    for key, content in _without_withheld_cells(run).items():
        found[copies.setdefault(key, f"store/{key}")] = content
    if run.conclusion and summary.groups is not None:
        conclusion = run.conclusion.model_copy(update={"groups": summary.groups.to_dict("records")})
        found[run.folder.conclusion.relative_to(home).as_posix()] = conclusion.model_dump_json().encode()
    manifest = run.sendable_manifest.model_copy(update={"copies": copies})
    return found | {run.folder.manifest.name: manifest.model_dump_json().encode()}


def _without_withheld_cells(run: StoredRun) -> dict[str, bytes]:
    """Return the inputs that hold such cells, by their key in `Manifest.copies`."""
    rows, names = run.rows_and_names
    found = {
        "rows": packed_arrays(row_arrays(rows, replace(names, ids=None))),
        "sample": replace(run.sample, table=run.sample.table[run.manifest.features]).to_bytes(),
        "parser": pickle.dumps(sendable_parser(run.parser, run.manifest.roles)),
        "example": run.example.model_dump_json().encode(),
    }
    if "history" in run.manifest.copies:
        private = withheld(run.manifest.roles) - set(run.parser.names)
        sent = run.whole_history.with_copies_for(run.manifest.generated.keys() - private)
        found["history"] = pickle.dumps(sent)
    if test := load_arrays(run.folder, run.manifest, "test_rows"):
        numbers = np.arange(1, len(test["ids"]) + 1).astype(str).astype(object)
        found["test_rows"] = packed_arrays(test | {"ids": numbers, "submitted_ids": numbers[test["order"]]})
    return found


@contextmanager
def unpacked(files: Packed) -> Iterator[StoredRun]:
    """Yield the run, from a folder that is then removed."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, content in files.items():
            write(Path(scratch, "run", name), content)
        yield StoredRun(Folder(Path(scratch, "run")), can_retrain=False)
