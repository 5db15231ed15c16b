"""`run.json`: what a run is about, and where its stored parts are."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, PlainSerializer, PlainValidator, TypeAdapter

from harness.base.arrays import Array
from harness.base.decision import Decision, with_decisions
from harness.base.errors import InputError
from harness.base.resources import VERSION
from harness.base.settings import INPUT_ROLES, Settings, files_of
from harness.migration.runs import updated_arrays, updated_manifest
from harness.question.constraints import Constraints, Footprint
from harness.question.folds import FoldPlan
from harness.question.kind import kinds
from harness.question.output import OutputFormat
from harness.question.rows import RowMetadata, Rows
from harness.question.scorers import Scorer
from harness.question.truth import Goal
from harness.spaces.syntax import Dimension
from harness.stats.ranking import Given
from harness.store.folder import DAMAGE, Folder, holds_input, pack, reading, unpack
from harness.store.inheritance import Inheritance
from harness.store.targets import load_targets
from harness.store.writing import write
from harness.tables.files.cells import Origin, find_name, name_key, named
from harness.tables.parsing.roles import FROM_HISTORY, PLACING, Role

FORMAT = 4  # Of the runs that this release writes.


class FamilyRecord(BaseModel):
    looked_in: list[str] = Field(default_factory=list)  # The folders of spaces when it was searched.
    version: str = VERSION  # The release whose bundled files it was searched with.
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
    objective = TypeAdapter(kinds()[keys["objective"]["kind"]]).validate_python(keys["objective"])
    scorer = TypeAdapter(Scorer).validate_python(keys["scorer"]) if keys.get("scorer") else None
    return Goal(objective, keys["metric_name"], scorer, keys["weighted"])


class TextModel(BaseModel):
    """Whether a run embeds its free text. The model itself is among the run's copies."""

    note: str
    footprint: Footprint | None = None  # None if the text is not embedded.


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
    fold_plan: FoldPlan
    test_shifts: list[str] | None = None  # How the test rows differ from the training rows, if that is known.
    # So that an upgrade does not change a run that goes on: it gets these bundled families only if --models
    # names them, and it may keep its own copies of the bundled schema and features.
    newer_families: list[str] = []
    keeps_bundled_code: bool = False
    inheritance: Inheritance | None = None  # Only a refit has one.
    constraints: Constraints = Constraints()
    columns: list[str]  # Of the table, those that the models read.
    overhead: Footprint | None = None  # Of reading rows, which every model adds to.
    decisions: list[Decision] = []
    text_model: TextModel | None = None
    related: dict[str, float] = {}  # By related table, the share of the rows that have a match in it.
    generated: dict[str, Origin] = {}  # All the columns that were made from those. The models read some.

    @property
    def advancing(self) -> list[str]:
        """The columns that are expected to be higher in later rows."""
        return advancing(self.acted_on.time_column, self.generated)

    @property
    def acted_on(self) -> Settings:
        """The stated settings, with the decisions."""
        return with_decisions(Settings(**self.settings), self.decisions)

    @property
    def features(self) -> list[str]:
        """What the models read, after the features file, in their order."""
        return sorted((name for name, role in self.roles.items() if role.name in INPUT_ROLES), key=name_key)

    @property
    def own_features(self) -> list[str]:
        return own_features(self.roles)

    @property
    def sliced(self) -> list[str]:
        """The columns that --slices names."""
        names = named(self.settings.get("slices", []), list(self.roles))
        return list(dict.fromkeys(filter(None, (find_name(name, self.roles) for name in names))))

    @property
    def room(self) -> Footprint | None:
        return self.overhead and self.constraints.room(self.overhead)

    @property
    def given(self) -> Given | None:
        return Given(self.inheritance.weights, self.inheritance.optimism) if self.inheritance else None

    def save(self, folder: Folder) -> None:
        write(folder.manifest, self.model_dump_json(indent=1).encode(), durable=True)
        folder.drop_inputs_except(self.copies.values())


def own_features(roles: dict[str, Role]) -> list[str]:
    """Return what the models read, less what a forecast makes. Slices and drift are about these."""
    names = (
        name
        for name, role in roles.items()
        if role.name in INPUT_ROLES and role not in (FROM_HISTORY, PLACING)
    )
    return sorted(names, key=name_key)


def advancing(time_column: str | None, generated: dict[str, Origin]) -> list[str]:
    return [*filter(None, [time_column]), *(name for name, origin in generated.items() if origin.grows)]


def holds_inputs(keys: Mapping[str, Any], manifest: Manifest) -> bool:
    """Whether these settings name files with the same content as the run's did."""
    files, stored = files_of(keys), files_of({key: manifest.settings.get(key) for key in keys})
    return files.keys() == stored.keys() and all(
        holds_input(file, manifest.copies[key]) for key, file in files.items()
    )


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
            return Manifest.model_validate(updated_manifest(keys, folder.path))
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
    """Store them, and return their entry for `Manifest.copies`."""
    return folder.keep(packed_arrays(facts), f"{name}.npz")


def packed_arrays(facts: dict[str, Any]) -> bytes:
    lists = {key: value.tolist() for key, value in facts.items() if getattr(value, "dtype", None) == "object"}
    return pack(facts | lists)


def load_arrays(folder: Folder, manifest: Manifest, name: str) -> dict[str, Any] | None:
    if name not in manifest.copies:
        return None
    with reading(folder, manifest.copies[name]) as path:
        facts = updated_arrays(name, unpack(path))
    return facts | {key: np.array(value, object) for key, value in facts.items() if isinstance(value, list)}


@dataclass(frozen=True)
class RowNames:
    """How the user knows the training rows."""

    ids: Array | None
    numbers: Array | None  # Their places among the rows with a target, if they are not all of those.
    series: Array | None = None  # A forecast's, as `Panel.names`.


def row_arrays(rows: Rows, names: RowNames) -> dict[str, Any]:
    return vars(names) | {"y": rows.y, "folds": rows.folds} | vars(rows.metadata)


def load_rows(folder: Folder, manifest: Manifest) -> tuple[Rows, RowNames]:
    arrays = load_arrays(folder, manifest, "rows") or {}
    names = RowNames(arrays.pop("ids"), arrays.pop("numbers"), arrays.pop("series", None))
    return Rows(manifest.goal, arrays.pop("y"), arrays.pop("folds"), RowMetadata(**arrays)), names
