"""Which folder a command means."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.base.settings import files_of
from harness.base.table_paths import table_stem
from harness.prepare.titanic import BUILT_IN
from harness.store.folder import Folder

Flags = Mapping[str, Any]


def run_folder(flags: Flags) -> Folder:
    return Folder(Path(flags.get("out") or Path("reports", table_name(flags))))


def table_name(flags: Flags) -> str:
    if flags.get("dataset"):
        return Path(flags["dataset"]).stem
    if not flags.get("train"):
        return BUILT_IN
    train = files_of({"train": flags["train"]})["train"]
    stem = table_stem(train)
    return train.resolve().parent.name or stem if stem.lower() == "train" else stem
