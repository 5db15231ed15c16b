"""`run.json`: what a run is about, and where its stored parts are."""

import json
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, PlainSerializer, PlainValidator, TypeAdapter

from harness.base.arrays import Array
from harness.base.errors import InputError
from harness.model.compat import updated_manifest
from harness.question import losses, objective, ordered
from harness.question.constraints import Constraints, Footprint
from harness.question.folds import FoldPlan
from harness.question.metrics import Goal
from harness.question.output import OutputFormat
from harness.question.rows import RowMetadata, Rows
from harness.question.scorers import Scorer
from harness.spaces.syntax import Dimension
from harness.stats.ranking import Given
from harness.store.folder import DAMAGE, Folder, pack, unpack, write
from harness.store.inheritance import Inheritance
from harness.store.targets import load_targets
from harness.tables.dataset.roles import Role
from harness.tables.files.rules import FORMAT, Rules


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
    why_not_allowed: str = ""  # As in `Family`.
    is_twin: bool = False  # It is another family of the run, without the constraints.
    status: str = "ok"  # Or "skipped", or "failed" for a broken file.
    reason: str = ""


def _saved_goal(goal: Goal) -> dict[str, Any]:
    keys = asdict(goal)
    keys["objective"]["kind"] = type(goal.objective).__name__
    return keys


def _loaded_goal(keys: Any) -> Goal:
    if isinstance(keys, Goal):
        return keys
    kind = getattr(objective, name := keys["objective"]["kind"], None) or (vars(losses) | vars(ordered))[name]
    scorer = TypeAdapter(Scorer).validate_python(keys["scorer"]) if keys.get("scorer") else None
    return Goal(
        TypeAdapter(kind).validate_python(keys["objective"]), keys["metric_name"], scorer, keys["weighted"]
    )


class Manifest(BaseModel):
    format: int = FORMAT
    command: str
    settings: dict[str, Any]  # As stated, with absolute paths.
    copies: dict[str, str]  # By setting, the run's own copy of the file; and the arrays.
    identity: dict[str, Any]  # What must stay the same for a run to go on.
    data_hash: str
    goal: Annotated[Goal, PlainValidator(_loaded_goal), PlainSerializer(_saved_goal)]
    target: str
    roles: dict[str, Role]
    form: OutputFormat | None
    warnings: list[str]
    labels_origin: str  # Where the test labels came from, in words.
    notes: list[str]
    versions: dict[str, str]
    families: dict[str, FamilyRecord]
    fold_plan: FoldPlan | None = None  # Format 1 has none, and predicts every fold.
    test_shifts: list[str] | None = (
        None  # How the test rows differ from the training rows, if that was checked.
    )
    rules: Rules  # A run keeps the reading of its tables that it began with.
    inheritance: Inheritance | None = None  # Only a refit has one.
    constraints: Constraints = Constraints()
    columns: list[str] | None = None  # Of the table, those that the models read. Formats 1 and 2 lack it.
    overhead: Footprint | None = None  # Of reading rows, which every model adds to.

    @property
    def room(self) -> Footprint | None:
        return self.overhead and self.constraints.room(self.overhead)

    @property
    def given(self) -> Given | None:
        return Given(self.inheritance.weights, self.inheritance.optimism) if self.inheritance else None

    def save(self, folder: Folder) -> None:
        write(folder.manifest, self.model_dump_json(indent=1).encode(), durable=True)
        folder.drop_inputs_except(self.copies.values())


def load_manifest(folder: Folder) -> Manifest:
    if not folder.manifest.is_file() and (targets := load_targets(folder)):
        first = next(iter(targets.folders(folder).values())).path
        raise InputError(
            f"{folder.path} holds several targets, and this needs one. Name its folder, such as {first}."
        )
    if not folder.manifest.is_file():
        raise InputError(f"{folder.path} holds no run. Make one with `harness all`, or name another --out.")
    try:
        keys = json.loads(folder.manifest.read_bytes())
        if keys["format"] <= FORMAT:
            return Manifest.model_validate(updated_manifest(keys))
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
    """Store the arrays, those of objects as lists, and return their entry for `Manifest.copies`."""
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


@dataclass(frozen=True)
class RowNames:
    """How the user knows the training rows."""

    ids: Array | None
    numbers: Array | None  # Their places among the rows with a target, if some were left out for weight 0.


def row_arrays(rows: Rows, names: RowNames) -> dict[str, Any]:
    return vars(names) | {"y": rows.y, "folds": rows.folds} | vars(rows.metadata)


def load_rows(folder: Folder, manifest: Manifest) -> tuple[Rows, RowNames]:
    arrays = load_arrays(folder, manifest, "rows") or {}
    names = RowNames(arrays.pop("ids"), arrays.pop("numbers", None))
    return Rows(manifest.goal, arrays.pop("y"), arrays.pop("folds"), RowMetadata(**arrays)), names
