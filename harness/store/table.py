"""The training table as it was read. A run's models can be trained again from it, with no reader."""

import pickle
from pathlib import Path

from pyarrow import feather

from harness.base.hashing import digest
from harness.fitting.table import Limits, TrainingTable
from harness.question.rows import Rows
from harness.store.embeddings import load_encoder
from harness.store.folder import Folder, reading
from harness.store.manifest import Manifest
from harness.store.writing import replacing, write
from harness.tables.dataset.restricting import Sweep
from harness.tables.files.frames import from_bytes, to_bytes
from harness.tables.parsing.own_types import OwnType

_FEATURES, _TEST, _REST = "features.arrow", "test.arrow", "rest.pkl"


def keep_table(folder: Folder, table: TrainingTable, test_hash: str | None) -> str:
    """Return its entry for `Manifest.copies`. A table that is there already is not written again."""
    home = Path("store/inputs", digest([table.parts, test_hash, table.constraints.flags]))
    limits = vars(table.limits) | {
        "sweeps": [vars(each) | {"features": to_bytes(each.features)} for each in table.limits.sweeps]
    }
    for name, frame in {_FEATURES: table.features, _TEST: table.test}.items():
        if frame is not None and not (folder.path / home / name).exists():
            with replacing(folder.path / home / name) as partial:
                feather.write_feather(frame, partial)
    types = {name: vars(each) for name, each in table.own_types.items()}
    write(
        folder.path / home / _REST,
        pickle.dumps((table.roles, types, table.parts, limits, table.panels, table.rule)),
    )
    return (home / _REST).as_posix()


def load_table(folder: Folder, manifest: Manifest, rows: Rows) -> TrainingTable:
    with reading(folder, manifest.copies["table"]) as path:
        roles, types, parts, limits, panels, rule = pickle.loads(path.read_bytes())
        features = from_bytes(path.with_name(_FEATURES).read_bytes())
        test = from_bytes(path.with_name(_TEST).read_bytes()) if "test_rows" in manifest.copies else None
    limits["sweeps"] = [
        Sweep(**each | {"features": from_bytes(each["features"])}) for each in limits["sweeps"]
    ]
    own_types = {name: OwnType(**each) for name, each in types.items()}
    encoder = load_encoder(folder, manifest)
    return TrainingTable(
        features,
        test,
        rows,
        roles,
        own_types,
        manifest.constraints,
        parts,
        Limits(**limits),
        encoder,
        panels,
        rule,
    )
