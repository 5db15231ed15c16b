"""Final models, which are a cache, and their predictions, which the report is made from."""

import hashlib
import json
import warnings
from contextlib import suppress
from pathlib import Path

from harness.base.errors import InputError, listing
from harness.base.resources import library_version
from harness.base.shell import command_line
from harness.fitting.results import FinalFit
from harness.migration.runs import updated_final_fit
from harness.store.folder import DAMAGE, Folder, pack, unpack
from harness.store.manifest import Manifest
from harness.store.writing import write

# Raise this only if a pickle cannot be migrated. Stored models are then trained again.
MODEL_FORMAT = "1"
_PICKLED_LIBRARIES = ("sklearn", "pandas", "numpy")


def file_name(manifest: Manifest, key: str) -> str:
    """Return the name of a model's files, without their extensions."""
    family, _, number = key.rpartition("#")
    return f"{manifest.families[family].folder}-{number}"


def _stem(folder: Folder, manifest: Manifest, key: str) -> str:
    return str(folder.store / "models" / file_name(manifest, key))


def checksums(folder: Folder) -> dict[str, str]:
    """Return each saved model's checksum, by its file name."""
    found = {}
    for file in (folder.store / "models").glob("*.json"):
        with suppress(*DAMAGE):
            found[file.stem] = json.loads(file.read_bytes())["sha256"]
    return found


def _versions(libraries: list[str]) -> dict[str, str]:
    return {name: MODEL_FORMAT if name == "harness" else library_version(name) for name in libraries}


def save_model(folder: Folder, manifest: Manifest, key: str, final_fit: FinalFit, pickled: bytes) -> None:
    family = manifest.families[key.rpartition("#")[0]]
    versions = _versions(["harness", *_PICKLED_LIBRARIES, *family.libraries])
    stem = _stem(folder, manifest, key)
    write(Path(stem + ".pkl"), pickled)
    facts = {"versions": versions, "sha256": hashlib.sha256(pickled).hexdigest()}
    write(Path(stem + ".json"), json.dumps(facts).encode())
    write(Path(stem + ".npz"), pack({**vars(final_fit), "made_for": manifest.copies.get("test_rows")}))


def checked_model(
    folder: Folder, manifest: Manifest, key: str, checksum: str | None = None, is_strict: bool = True
) -> bytes:
    """Return the pickle, once it is known to be whole and, if `is_strict`, from these library versions."""
    stem = _stem(folder, manifest, key)
    remedy = f"To train it again, run: harness search --out {command_line([folder.path])}"
    try:
        saved, pickled = json.loads(Path(stem + ".json").read_bytes()), Path(stem + ".pkl").read_bytes()
        if hashlib.sha256(pickled).hexdigest() != (saved["sha256"] if checksum is None else checksum):
            raise ValueError
        then, now = saved["versions"], _versions(list(saved["versions"]))
    except DAMAGE:
        raise InputError(f"The model {key.partition('#')[0]} is not saved, or is damaged. {remedy}") from None
    changed = [name for name in then if then[name] != now[name]]
    if not is_strict:  # A patch release keeps what pickles need.
        changed = [name for name in changed if then[name].split(".")[:2] != now[name].split(".")[:2]]
    libraries = listing(f"{name} {then[name]} (now {now[name]})" for name in changed)
    message = f"The model was saved with another version: {libraries.replace('sklearn', 'scikit-learn')}."
    if changed and is_strict:
        raise InputError(f"{message} {remedy}")
    if changed:
        warnings.warn(
            f"{message} It may fail, or predict differently. To be safe, fit it again.", stacklevel=1
        )
    return pickled


def load_final_fit(folder: Folder, manifest: Manifest, key: str) -> FinalFit | None:
    """Return None if it was never made, is damaged, or predicts another test file."""
    try:
        facts = updated_final_fit(unpack(Path(_stem(folder, manifest, key) + ".npz")))
        return FinalFit(**facts) if facts.pop("made_for") == manifest.copies.get("test_rows") else None
    except DAMAGE:
        return None


def drop_models_except(folder: Folder, manifest: Manifest, keys: set[str]) -> None:
    kept = {_stem(folder, manifest, key) for key in keys}
    for file in (folder.store / "models").glob("*"):
        if str(file.with_suffix("")) not in kept:
            file.unlink()
