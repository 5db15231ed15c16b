"""Stored trials: one file each, in a folder named after everything that they depend on."""

import shutil
from collections.abc import Callable
from pathlib import Path

from harness.fitting.results import Timings, Trial
from harness.migration.runs import updated_trial
from harness.question.constraints import Footprint
from harness.store.folder import DAMAGE, Folder, pack, reading, unpack
from harness.store.manifest import FamilyRecord
from harness.store.writing import write


def family_folder(folder: Folder, record: FamilyRecord) -> Path:
    assert record.folder
    return folder.store / "families" / record.folder


def space_copy(folder: Folder, record: FamilyRecord) -> Path:
    return family_folder(folder, record) / "space"


def keep_space(folder: Folder, record: FamilyRecord, files: dict[str, str]) -> None:
    for name, text in files.items():
        write(space_copy(folder, record) / name, text.encode())


def drop_families_except(folder: Folder, records: list[FamilyRecord]) -> None:
    kept = {family_folder(folder, record) for record in records if record.folder}
    for stale in set((folder.store / "families").glob("*")) - kept:
        shutil.rmtree(stale, ignore_errors=True)


def save_trial(folder: Folder, record: FamilyRecord, trial: Trial) -> None:
    write(family_folder(folder, record) / "trials" / f"{trial.number:05}.npz", pack(vars(trial)))


def trial_files(folder: Folder, record: FamilyRecord) -> list[Path]:
    return sorted((family_folder(folder, record) / "trials").glob("[0-9]*.npz")) if record.folder else []


def _read(file: Path) -> Trial:
    facts = updated_trial(unpack(file))
    facts["timings"] = Timings(*facts["timings"])
    facts["footprint"] = facts["footprint"] and Footprint(*facts["footprint"])
    trial = Trial(**facts)
    if trial.number != int(file.stem) or (trial.status == "ok" and trial.values is None):
        raise ValueError
    return trial


def load_trials(folder: Folder, record: FamilyRecord, say: Callable[[str], None]) -> dict[int, Trial]:
    trials = {}
    for file in trial_files(folder, record):
        try:
            trials[int(file.stem)] = _read(file)
        except DAMAGE:
            say(f"The trial file {file} is damaged. It is left out, and a search runs it again.")
    return trials


def load_trial(folder: Folder, record: FamilyRecord, number: int) -> Trial:
    with reading(folder, f"store/families/{record.folder}/trials/{number:05}.npz") as file:
        return _read(file)
