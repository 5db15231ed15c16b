"""Final models, which are a cache, and their predictions, which the report is made from."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from harness.base.errors import InputError, listing
from harness.base.resources import library_version
from harness.fitting.results import FinalFit
from harness.migration.runs import updated_final_fit
from harness.store.folder import DAMAGE, Folder, pack, unpack, write
from harness.store.manifest import Manifest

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


def checked_model(folder: Folder, manifest: Manifest, key: str, checksum: str | None = None) -> bytes:
    """Return the pickle, once it is known to be whole and from these library versions."""
    stem = _stem(folder, manifest, key)
    remedy = f"To train it again, run: harness search --out {folder.path}"
    try:
        saved, pickled = json.loads(Path(stem + ".json").read_bytes()), Path(stem + ".pkl").read_bytes()
        if hashlib.sha256(pickled).hexdigest() != (saved["sha256"] if checksum is None else checksum):
            raise ValueError
        then, now = saved["versions"], _versions(list(saved["versions"]))
    except DAMAGE:
        raise InputError(f"The model {key.partition('#')[0]} is not saved, or is damaged. {remedy}") from None
    if changed := [f"{name} {then[name]} (now {now[name]})" for name in then if then[name] != now[name]]:
        libraries = listing(changed).replace("sklearn", "scikit-learn")
        raise InputError(f"The model was saved with another version: {libraries}. {remedy}")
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
