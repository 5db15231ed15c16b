"""Final models, which are a cache, and their predictions, which the report is made from."""

import hashlib
import json
import pickle
from pathlib import Path
from typing import Any

from harness.errors import InputError, listing
from harness.fitting.results import Final
from harness.resources import library_version
from harness.store.folder import DAMAGE, Folder, pack, unpack, write
from harness.store.manifest import Manifest

# Raise this when a class that is pickled into models changes shape. Old models are then refitted.
MODEL_FORMAT = "1"
READER = "reader"
_PICKLED_LIBRARIES = ("sklearn", "pandas", "numpy")


def _stem(folder: Folder, manifest: Manifest, key: str) -> str:
    family, _, number = key.rpartition("#")
    return str(folder.store / "models" / (f"{manifest.families[family].folder}-{number}" if family else key))


def _versions(libraries: list[str]) -> dict[str, str]:
    return {name: MODEL_FORMAT if name == "harness" else library_version(name) for name in libraries}


def save_model(folder: Folder, manifest: Manifest, key: str, pickled: bytes) -> None:
    family = manifest.families.get(key.rpartition("#")[0])
    versions = _versions(["harness", *_PICKLED_LIBRARIES, *(family.libraries if family else ())])
    stem = _stem(folder, manifest, key)
    write(Path(stem + ".pkl"), pickled)
    write(
        Path(stem + ".json"),
        json.dumps({"versions": versions, "sha256": hashlib.sha256(pickled).hexdigest()}).encode(),
    )


def checked_model(folder: Folder, manifest: Manifest, key: str) -> bytes:
    """The pickle, once it is known to be whole and from these library versions."""
    stem = _stem(folder, manifest, key)
    remedy = f"To refit it, run: harness search --out {folder.path}"
    try:
        saved, pickled = json.loads(Path(stem + ".json").read_bytes()), Path(stem + ".pkl").read_bytes()
        if hashlib.sha256(pickled).hexdigest() != saved["sha256"]:
            raise ValueError
        now = _versions(list(saved["versions"]))
    except DAMAGE:
        raise InputError(
            f"The model {key.partition('#')[0]} is not saved, or its file is damaged. {remedy}"
        ) from None
    changed = [
        f"{name} {then} (now {now[name]})" for name, then in saved["versions"].items() if then != now[name]
    ]
    if changed:
        raise InputError(
            "The model was saved with another version: "
            f"{listing(changed).replace('sklearn', 'scikit-learn')}. {remedy}"
        )
    return pickled


def load_model(folder: Folder, manifest: Manifest, key: str) -> Any:
    return pickle.loads(checked_model(folder, manifest, key))


def save_final(folder: Folder, manifest: Manifest, key: str, final: Final) -> None:
    write(
        Path(_stem(folder, manifest, key) + ".npz"),
        pack({**vars(final), "made_for": manifest.copies.get("test_rows")}),
    )


def load_final(folder: Folder, manifest: Manifest, key: str) -> Final | None:
    """None if it was never made, is damaged, or predicts another test file."""
    try:
        facts = unpack(Path(_stem(folder, manifest, key) + ".npz"))
        return Final(**facts) if facts.pop("made_for") == manifest.copies.get("test_rows") else None
    except DAMAGE:
        return None


def drop_models_except(folder: Folder, manifest: Manifest, keys: set[str]) -> None:
    kept = {_stem(folder, manifest, key) for key in {*keys, READER}}
    for file in (folder.store / "models").glob("*"):
        if str(file.with_suffix("")) not in kept:
            file.unlink()
