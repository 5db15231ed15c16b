"""Turns a command with several targets into a request for each, which all share one reading of the table."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.base.errors import InputError, listing
from harness.base.settings import Dialect, Settings, files_of, read_dataset_file
from harness.base.shell import command_line, words_of
from harness.base.toml_files import checked
from harness.prepare.inputs import Inputs, blaming_an_upgrade, read_inputs
from harness.prepare.location import Flags, run_folder
from harness.prepare.request import Request, resolve_request
from harness.store.folder import Folder
from harness.store.manifest import load_manifest
from harness.store.targets import Targets, load_targets
from harness.tables.dataset.stacking import read_training_table
from harness.tables.files.cells import Cells, Expected, name_key
from harness.tables.files.formats import read_batches, read_table


@dataclass(frozen=True)
class Several:
    folder: Folder
    targets: Targets
    requests: list[Request]
    seconds: float | None  # The budget for them all.


def with_targets(flags: Flags) -> dict[str, Any]:
    """Return the flags with `target` as one name or none, or as a list of two or more."""
    keys = read_dataset_file(Path(flags["dataset"])) if flags.get("dataset") else {}
    given = flags.get("target")
    if isinstance(given, list | tuple):
        given = list(dict.fromkeys(map(str, given))) or None
    if given is None and isinstance(keys.get("target"), list):
        given = keys["target"]
    if given is None and "target" not in keys:
        stored = load_targets(run_folder(flags)) if flags.get("out") else None
        given = (
            stored.names
            if stored
            else _in_sample(keys | {k: v for k, v in flags.items() if v not in (None, ())})
        )
    return {**flags, "target": given[0] if isinstance(given, list) and len(given) == 1 else given}


def _header(file: Path, keys: Flags) -> Cells:
    dialect = checked(
        Dialect, {key: keys[key] for key in keys.keys() & Dialect.model_fields.keys()}, "Bad setting"
    )
    return next(read_batches(Path(file), dialect, Expected()))


def _in_sample(keys: Flags) -> list[str] | None:
    """Return a sample submission's columns that the training table has and the test lacks, if several."""
    if not keys.keys() >= {"train", "test", "sample_submission"}:
        return None
    train, test, sample = (
        _header(files_of(keys)[key], keys) for key in ("train", "test", "sample_submission")
    )
    names = [name for name in sample.frame.columns if train.find(name) and not test.find(name)]
    return names if len(names) > 1 else None


def resolve_several(flags: Flags, resume: bool, continues: bool | None) -> Several:
    """`flags` are as `with_targets` returns them. The rest is as for `resolve_request`."""
    folder, names = run_folder(flags), list(flags["target"])
    if len({name_key(name) for name in names}) < len(names):
        raise InputError(f"--target names one column twice: {listing(names)}. Name each once.")
    if folder.manifest.exists():
        raise InputError(f"{folder.path} holds a run of one target. Pass another --out.")
    earlier, targets = load_targets(folder), Targets(names=names, command="")
    if earlier and not any(flags.get(key) for key in ("train", "dataset")):
        _require_one_table(earlier, folder, bool(continues))
    if earlier and continues and set(earlier.names) != set(names):
        raise InputError(
            f"{folder.path} holds a run of the targets {listing(earlier.names)}. Pass --fresh to start over "
            "there, or another --out to keep both."
        )
    seconds = checked(Settings, {"time": flags.get("time")}, "Bad setting").time
    share = {"time": seconds / len(names)} if seconds else {}
    requests = [
        resolve_request(
            {
                **flags,
                **share,
                "target": name,
                "other_targets": [each for each in names if each != name],
                "out": own.path,
            },
            resume,
            continues,
        )
        for name, own in targets.folders(folder).items()
    ]
    first = requests[0]
    if flags.get("from_objects") or (earlier and first.stored):
        timed = ["--time", f"{seconds:g}"] if seconds else []
        words = ["harness", "all", "--fresh", "--out", str(folder.path), *timed]
        targets.command = earlier.command if earlier and first.stored else command_line(words)
    else:
        words = words_of(first.command)
        for flag in (flag for flag in ("--target", "--time") if flag in words):
            del words[(place := words.index(flag)) : place + 2]
        words += [word for name in names for word in ("--target", name)]
        targets.command = command_line([*words, *(["--time", f"{seconds:g}"] if seconds else [])])
    targets.sample_header = sample_header(first.settings)
    return Several(folder, targets, [replace(each, command=targets.command) for each in requests], seconds)


def _require_one_table(targets: Targets, folder: Folder, continues: bool) -> None:
    """A command that names no table takes the run's own, which an interrupted start may not have stored."""
    folders = targets.folders(folder).values()
    if all(each.manifest.exists() for each in folders):
        tables = {load_manifest(each).copies["train"] for each in folders}
        if targets.state != "restarting" or (len(tables) == 1 and not continues):
            return
    raise InputError(
        f"The run in {folder.path} was interrupted before it had stored its table. Repeat its command: "
        f"{targets.command}"
    )


def sample_header(settings: Settings) -> list[str]:
    sample = settings.sample_submission
    return list(read_table(sample, settings.dialect, Expected()).frame.columns) if sample else []


def read_each(several: Several, cores: int) -> list[Inputs]:
    """Check every target before any is searched."""
    first = several.requests[0]
    with blaming_an_upgrade(first):
        cells = read_training_table(first.settings, several.targets.names)
    found = []
    for request in several.requests:
        try:
            found.append(read_inputs(request, cores, replace(cells, notes=list(cells.notes))))
        except InputError as error:
            raise type(error)(f"For the target {request.settings.target!r}: {error}") from None
    return found
