"""The built-in case: Kaggle's Titanic files."""

from pathlib import Path
from typing import Any

from harness.base.resources import bundled
from harness.base.settings import read_dataset_file

BUILT_IN = "titanic"
MADE_COLUMNS = {
    "Party": (
        "groups the women and boys who travelled together, by class, ticket and fare; all men share one value"
    ),
    "Title": "comes from the name",
    "Deck": "is the cabin's first letter",
}


def is_titanic(checks: Path | None) -> bool:
    return checks is not None and checks.name == "titanic.py"


def titanic_keys(with_files: bool) -> dict[str, Any]:
    keys = read_dataset_file(bundled("schemas") / "titanic.toml")
    return keys if with_files else keys | {"train": None, "test": None, "test_labels": None}


def labels_origin(labels: Path | None) -> str:
    if labels is None:
        return "the test file's own labels"
    is_public = labels.read_bytes() == (bundled("data/titanic") / "test_labels.csv").read_bytes()
    return "the public passenger list" if is_public else labels.name
