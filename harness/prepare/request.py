"""What a command asks for: its flags, laid over a dataset file, a stored run or the built-in case."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.base.decision import Decision
from harness.base.errors import InputError, listing
from harness.base.resources import bundled
from harness.base.settings import (
    CODE_KEYS,
    FILE_KEYS,
    MODEL_KEYS,
    TABLE_KEYS,
    DataSettings,
    Settings,
    as_arguments,
    files_of,
    read_dataset_file,
    related_keys,
    with_one_metric,
    with_paths,
    with_related_paths,
)
from harness.base.shell import command_line
from harness.base.table_paths import split_table
from harness.base.toml_files import checked
from harness.prepare.location import Flags, run_folder
from harness.prepare.titanic import is_titanic, titanic_keys
from harness.question.folds import FoldPlan
from harness.store.folder import Folder, holds_input
from harness.store.inheritance import Inheritance
from harness.store.manifest import Manifest, holds_inputs, load_manifest
from harness.store.targets import load_targets
from harness.tables.files.cells import find_name, name_key

_NOT_SHUFFLED = {"group", "time_column", "gap", "known_after", "together", "undated_first"}
GONE = Path("FILE")  # Stands for the file of a stored run's related table, if that is no longer there.


class ReadDifferently(InputError):
    """An upgrade has changed what a stored run's table is read as."""


@dataclass(frozen=True)
class Request:
    settings: Settings
    folder: Folder
    command: str
    stored: Manifest | None = None  # The run that supplied the table, when the command names none.
    adds_no_trials: bool = False  # The stored search had a time budget, and no more trials are asked for.
    earlier: Manifest | None = None  # The run which goes on.
    fold_plan: FoldPlan | None = None  # That of the run which goes on, unless --folds settles it.
    inheritance: Inheritance | None = None  # With one, its members are fitted, and nothing is searched.
    origin: Folder | None = None  # The run that has their space files, until this one has copies.
    inherited: tuple[Decision, ...] = ()  # That run's decisions.
    siblings: tuple[Folder, ...] = ()  # Those of the run's other targets.

    @property
    def relatives(self) -> list[Folder]:
        """The other runs that may have worked on the same rows."""
        return [*self.siblings, *([self.origin] if self.origin else [])]

    @property
    def kept_decisions(self) -> list[Decision]:
        return list(self.earlier.decisions if self.earlier and self.repeats else self.inherited)

    @property
    def pace(self) -> float | None:
        """The seconds by which optional work is sized. A refit has no deadline, and takes its search's."""
        return self.inheritance.search_seconds if self.inheritance else self.settings.time

    @cached_property
    def repeats(self) -> bool:
        """Whether the run which goes on was given the same training table and the same question."""
        if not self.earlier:
            return False
        then, now = dict(Settings(**self.earlier.settings)), dict(self.settings)
        for each in (then, now):
            each["related"] = {
                name: table.model_dump(exclude={"file"}) for name, table in each["related"].items()
            }
        keys = DataSettings.model_fields.keys() - {"test", "test_labels"}
        is_same_question = all(now[key] == then[key] for key in keys - {*FILE_KEYS})
        return is_same_question and holds_inputs({key: now[key] for key in keys}, self.earlier)

    def read_differently(self, how: str) -> "ReadDifferently":
        """Return the error for a run that `repeats`, and yet differs."""
        train = command_line(as_arguments(self.settings, ["train"]))
        return ReadDifferently(
            f"The run in {self.folder.path} cannot get more trials: its table has not changed, but this "
            f"release of harness reads it differently than the one that made the run. {how} The run's report "
            "and saved models still work. To train its recommended model on the table as it is read now, "
            f"run: harness refit {train} --to NEW_FOLDER --out {command_line([self.folder.path])}. "
            "To delete the run's results and search again, pass --fresh."
        )

    def settings_to_store(self) -> dict[str, Any]:
        """Return the stated settings with absolute paths: the user's own, not those of the run's copies."""
        stated, earlier = self.settings.stated(), self.stored.settings if self.stored else {}
        originals = files_of(earlier)

        def original(key: str, file: Path) -> str:
            is_copy = key in originals and file.is_relative_to(self.folder.store)
            return str(originals[key] if is_copy else file.resolve())

        stated = with_related_paths(with_paths(stated, original), lambda file: str(file.resolve()))
        if self.settings.spaces:
            stated["spaces"] = str(self.settings.spaces.resolve())
        for key in (key for key in MODEL_KEYS if key in stated and Path(stated[key]).expanduser().is_dir()):
            stated[key] = str(Path(stated[key]).expanduser().resolve())
        return stated | ({"time": earlier["time"]} if self.adds_no_trials else {})


def resolve_request(given: Flags, resume: bool = False, continues: bool | None = None) -> Request:
    """With `resume`, even a stored run on the bundled table supplies the settings that flags leave out.

    `continues` says whether the folder's run goes on. By default it does if it supplies the table.
    """
    flags = {key: value for key, value in given.items() if not is_unset(value)}
    folder, names_folder = run_folder(flags), flags.pop("out", None) is not None
    from_objects = flags.pop("from_objects", False)
    if (targets := load_targets(folder)) and continues is not None:
        raise InputError(
            f"{folder.path} holds a run of the targets {listing(targets.names)}. Pass another --out."
        )
    if isinstance(flags.get("target"), list | tuple):
        raise InputError("This command takes one --target. Run it for each.")
    dataset, stored = flags.pop("dataset", None), None
    if names_folder and not dataset and "train" in flags and "target" not in flags:
        flags = _question_of(folder, flags) | flags
    if dataset:
        keys = read_dataset_file(Path(dataset))
    elif "train" in flags:
        keys = {} if "target" in flags else titanic_keys(with_files=False)
    else:
        stored = _stored_run(folder, resume) if names_folder else None
        keys = _stored_keys(folder, stored, flags) if stored else titanic_keys(with_files=True)
        if "test" in flags:  # These belong to the test file that is being replaced.
            keys |= {"test_labels": None, "sample_submission": None}
    continues = bool(stored) if continues is None else continues and folder.manifest.exists()
    earlier = load_manifest(folder) if continues else None
    if earlier and earlier.keeps_bundled_code:
        for key in earlier.copies.keys() & {"features", "checks"}:
            if Path(keys.get(key) or "").parent == bundled("schemas"):
                keys[key] = _whole_copy(folder, earlier, key)
    laid_over = with_one_metric(flags) | with_given_related(keys, flags)
    settings = checked(Settings, not_undone(keys, flags) | laid_over, "Bad setting")
    for key in ("train", "target"):
        if not getattr(settings, key):
            raise InputError(f"{dataset or 'The command'} names no {key}. Add that key, or pass --{key}.")
    plan = None
    if earlier and not settings.folds and earlier.settings.get("folds", FoldPlan.folds) == FoldPlan.folds:
        plan = earlier.fold_plan
    words = [*(["--dataset", str(dataset)] if dataset else []), *as_arguments(settings, list(flags))]
    if not stored:
        command = ["harness", "all", *words]
        if from_objects:  # Their files are temporary, but the run keeps copies.
            timed = as_arguments(settings, ["time"] if settings.time else [])
            verb = "all" if "train" in flags else "search"  # `all` alone means the built-in case.
            command = ["harness", verb, "--fresh", "--out", str(folder.path), *timed]
        return Request(settings, folder, command_line(command), earlier=earlier, fold_plan=plan)
    added = command_line(words)
    repeated = stored.command if added in stored.command else f"{stored.command} {added}"
    searches = bool(flags.keys() & {"trials", "time", "models"})
    if stored.inheritance and continues and not searches:
        return Request(settings, folder, stored.command, stored, False, earlier, plan, stored.inheritance)
    if stored.inheritance:
        repeated = command_line(["harness", "all", "--fresh", "--out", str(folder.path), *words])
    return Request(
        settings, folder, repeated, stored, "time" in stored.settings and not searches, earlier, plan
    )


def not_undone(keys: dict[str, Any], flags: Flags) -> dict[str, Any]:
    """Return a dataset file's keys, or a stored run's, less those that --shuffle and --keep reverse."""
    undone = {*_NOT_SHUFFLED} if flags.get("shuffle") else set()
    if flags.keys() & _NOT_SHUFFLED:
        undone.add("shuffle")
    if flags.keys() & {"metric", "cost"}:
        undone.add("match_base_rate")
    if flags.get("horizon") == 0:
        undone |= {"series", "known", *(["metric"] if keys.get("metric") == "mase" else [])}
    keep = checked(Settings, {"keep": flags.get("keep", [])}, "Bad setting").keep
    kept = {name_key(name) for item in keep for name in [item, *item.split(",")]}
    undone |= {key for key in ("group", "subtotals") if name_key(keys.get(key) or "") in kept}
    keys = {key: value for key, value in keys.items() if key not in undone}
    if "drop" in keys:
        keys["drop"] = [name for name in keys["drop"] if name_key(name) not in kept]
    if "codes" in keys:
        keys["codes"] = {name: each for name, each in keys["codes"].items() if name_key(name) not in kept}
    if "columns" in keys:
        keys["columns"] = {
            name: each
            for name, each in keys["columns"].items()
            if name_key(name) not in kept or (each.get("role") != "drop" and each.get("date") != "serial")
        }
    return keys


def with_given_related(keys: Flags, flags: Flags) -> dict[str, Any]:
    """Return the key `related`, in which a flag replaces a table's file and leaves its `on` and `time`."""
    if "related" not in flags:
        return {}
    known, given = dict(keys.get("related", {})), related_keys(flags["related"])
    if not isinstance(given, dict):
        return {"related": given}
    for name, each in given.items():
        name = find_name(name, known) or name
        known[name] = known.get(name, {}) | each
    return {"related": known}


def is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, tuple) and not value)


def _stored_run(folder: Folder, resume: bool) -> Manifest | None:
    if not folder.manifest.exists():
        return None
    stored = load_manifest(folder)
    is_bundled = stored.settings["train"] == str(titanic_keys(with_files=True)["train"].resolve())
    return stored if resume or not is_bundled else None


def _question_of(folder: Folder, flags: Flags) -> dict[str, Any]:
    """Return the settings of the folder's run that hold for a new table too: all but its other tables."""
    stored = load_manifest(folder) if folder.manifest.exists() else None
    if not stored or is_titanic(Path(stored.settings.get("checks", ""))):
        return {}
    return question_keys(folder, stored, flags)


def question_keys(folder: Folder, stored: Manifest, flags: Flags) -> dict[str, Any]:
    keys = _stored_keys(folder, stored, dict.fromkeys(TABLE_KEYS) | dict(flags))
    unwanted = {*TABLE_KEYS, *(("metric", "scorer", "cost") if flags.keys() & {"metric", "cost"} else ())}
    keys = {key: value for key, value in keys.items() if key not in unwanted and value is not None}
    return keys | ({"metric": keys.pop("scorer")} if "scorer" in keys else {})


def _stored_keys(folder: Folder, stored: Manifest, flags: Flags) -> dict[str, Any]:
    """Tables come from the run's own copies; code from the user's files while they exist, so edits count."""
    keys: dict[str, Any] = stored.settings | {"time": None}  # A time budget is spent once.
    if "time" in flags:
        keys["trials"] = None

    def usable(key: str, file: Path) -> Path:
        is_live = key.partition(".")[0] in flags or (key in CODE_KEYS and file.is_file())
        return file if is_live else _whole_copy(folder, stored, key)

    keys = with_related_paths(
        with_paths(keys, usable), lambda file: file if split_table(file)[0].exists() else GONE
    )
    if "spaces" in keys and not Path(keys["spaces"]).is_dir():
        del keys["spaces"]
    return keys


def _whole_copy(folder: Folder, stored: Manifest, key: str) -> Path:
    """Return the run's copy of an input or, if that is damaged, the original while it is unchanged."""
    copy = folder.path / stored.copies[key]
    for file in (copy, files_of(stored.settings)[key]):
        if holds_input(file, stored.copies[key]):
            return file
    raise InputError(f"{copy} is damaged or gone. Repeat the run's own command, which names that file.")
