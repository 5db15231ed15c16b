"""Settles what is asked for, from flags, a dataset file, the built-in case or a stored run."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.errors import InputError
from harness.settings import FILE_KEYS, Settings, read_dataset_file
from harness.stages.location import run_folder
from harness.store.folder import Folder
from harness.store.manifest import Manifest, load_manifest
from harness.studies import titanic
from harness.toml_files import checked


@dataclass(frozen=True)
class Request:
    settings: Settings
    folder: Folder
    command: str
    stored: Manifest | None = None  # The run that supplied the table, when the command names none.
    refit_only: bool = False  # The stored search had a time budget, and this command gives no new one.


def settle(given: Mapping[str, Any], goes_on: bool = False) -> Request:
    """`goes_on` makes even a Titanic run supply the settings that the flags leave out."""
    flags = {
        key: value
        for key, value in given.items()
        if value is not None and not (isinstance(value, tuple) and not value)
    }
    folder = run_folder(flags)
    names_folder, dataset = flags.pop("out", None), flags.get("dataset")
    command = _command(flags)
    flags.pop("dataset", None)
    stored, refit_only = None, False
    if dataset:
        keys = read_dataset_file(Path(dataset))
    elif "train" in flags:
        keys = {} if "target" in flags else titanic.titanic_keys(with_files=False)
    else:
        keys = titanic.titanic_keys(with_files=True)
        found = load_manifest(folder) if names_folder and folder.manifest.exists() else None
        if found and (goes_on or Path(found.settings["train"]) != keys["train"].resolve()):
            stored = found
            keys = _stored_keys(folder, stored)
            added = command.removeprefix("harness all")
            command = stored.command if added in stored.command else stored.command + added
            if flags.keys() & {"trials", "time"}:
                keys.pop("trials", None)
            timed = keys.pop("time", None)
            refit_only = bool(timed) and not flags.keys() & {"trials", "time", "models"}
        if "test" in flags:  # These belong to the test file that is being replaced.
            keys = {
                key: value for key, value in keys.items() if key not in ("test_labels", "sample_submission")
            }
    settings = checked(Settings, keys | flags, "Bad setting")
    for key in ("train", "target"):
        if not getattr(settings, key):
            raise InputError(
                f"{dataset or 'The command'} names no {key}. Add the key `{key}`, or pass --{key}."
            )
    return Request(settings, folder, command, stored, refit_only)


def _stored_keys(folder: Folder, stored: Manifest) -> dict[str, Any]:
    """Tables come from the run's own copies; code from the user's files while they exist, so edits count."""
    keys = dict(stored.settings)
    for key in keys.keys() & FILE_KEYS:
        if key not in ("features", "checks") or not Path(keys[key]).is_file():
            keys[key] = folder.path / stored.copies[key]
    if "spaces" in keys and not Path(keys["spaces"]).is_dir():
        del keys["spaces"]
    return keys


def _command(flags: Mapping[str, Any]) -> str:
    words = ["harness", "all"]
    for key, value in flags.items():
        if key not in ("columns", "checks"):  # Only Python and dataset files can set these.
            for item in value if isinstance(value, list | tuple) else [value]:
                words += [f"--{key.replace('_', '-')}", f"{item:g}" if isinstance(item, float) else str(item)]
    return shlex.join(words)
