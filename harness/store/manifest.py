"""`run.json`: what a run is about, and where its stored parts are."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.question.folds import FoldPlan, Rows
from harness.question.metrics import Goal
from harness.question.output import SubmissionFormat
from harness.spaces.syntax import Dimension
from harness.store.folder import DAMAGE, Folder, pack, unpack, write
from harness.tables.dataset.roles import Role

FORMAT = 2


class FamilyRecord(BaseModel):
    looked_in: list[str] = Field(default_factory=list)  # The folders of spaces when it was searched.
    version: str = "0.1.0"  # The release whose bundled files it was searched with.
    folder: str | None = None  # Under store/families: its trials, and a copy of its files.
    parts: dict[str, str] = Field(default_factory=dict)  # What its trials depend on, each hashed.
    libraries: dict[str, str] = Field(default_factory=dict)
    estimator: str = ""
    fixed: dict[str, Any] = Field(default_factory=dict)
    dimensions: dict[str, Dimension] = Field(default_factory=dict)
    is_own: bool = False  # As `Family.is_own`.
    status: str = "ok"  # Or "skipped", or "failed" for a broken file.
    reason: str = ""


class Manifest(BaseModel):
    format: int = FORMAT
    command: str
    settings: dict[str, Any]  # As stated, with absolute paths.
    copies: dict[str, str]  # By setting, the run's own copy of the file; and the arrays.
    identity: dict[str, Any]  # What must stay the same for a run to go on.
    data_hash: str
    goal: Goal
    target: str
    label_type: str
    roles: dict[str, Role]
    form: SubmissionFormat | None
    warnings: list[str]
    labels_origin: str  # Where the test labels came from, in words.
    notes: list[str]
    versions: dict[str, str]
    families: dict[str, FamilyRecord]
    fold_plan: FoldPlan | None = None  # Format 1 has none, and predicts every fold.
    test_shifts: list[str] | None = (
        None  # How the test rows differ from the training rows, if that was checked.
    )
    legacy_reading: bool = True  # A run that began in format 1 keeps that release's reading of its tables.

    def save(self, folder: Folder) -> None:
        write(folder.manifest, self.model_dump_json(indent=1).encode(), durable=True)
        folder.drop_inputs_except(self.copies.values())


def load_manifest(folder: Folder) -> Manifest:
    if not folder.manifest.is_file():
        raise InputError(f"{folder.path} holds no run. Make one with `harness all`, or name another --out.")
    try:
        keys = json.loads(folder.manifest.read_bytes())
        if keys["format"] <= FORMAT:
            keys["goal"]["weighted"] = bool(keys["settings"].get("weight"))  # Format 1 did not note it.
            return Manifest.model_validate(keys)
    except DAMAGE:
        raise InputError(f"{folder.manifest} is damaged. Repeat the run's command with --fresh.") from None
    raise InputError(f"{folder.path} has the newer format {keys['format']}. Upgrade harness to open it.")


@dataclass(frozen=True)
class TestRows:
    """The test rows without their features."""

    ids: Array  # In the test file's order.
    submitted_ids: Array  # In the submission's order.
    order: Array  # The test row behind each row of the submission.


def keep_arrays(folder: Folder, name: str, facts: dict[str, Any]) -> str:
    """Stores the arrays, those of objects as lists, and returns their entry for `Manifest.copies`."""
    lists = {key: value.tolist() for key, value in facts.items() if getattr(value, "dtype", None) == "object"}
    return folder.keep(pack(facts | lists), f"{name}.npz")


def load_arrays(folder: Folder, manifest: Manifest, name: str) -> dict[str, Any] | None:
    if name not in manifest.copies:
        return None
    path = folder.path / manifest.copies[name]
    try:
        facts = unpack(path)
    except DAMAGE:
        raise InputError(f"{path} is damaged or gone. Run: harness search --out {folder.path}") from None
    return facts | {key: np.array(value, object) for key, value in facts.items() if isinstance(value, list)}


def row_arrays(rows: Rows, ids: Array | None) -> dict[str, Any]:
    return {"ids": ids} | {name: getattr(rows, name) for name in ("y", "folds", "weights", "groups", "times")}


def load_rows(folder: Folder, manifest: Manifest) -> tuple[Rows, Array | None]:
    """The training rows, and their ids."""
    arrays = load_arrays(folder, manifest, "rows") or {}
    ids = arrays.pop("ids")
    return Rows(manifest.goal, **arrays), ids
