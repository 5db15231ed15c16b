"""What a run and each family's trials depend on, so that a change is always noticed."""

import hashlib
import json
from typing import Any

import numpy as np
import pandas as pd

from harness.errors import InputError, listing
from harness.resources import library_version
from harness.settings import FEATURE_ROLES, Settings
from harness.spaces.family import Family
from harness.stages.inputs import Inputs
from harness.store.folder import Folder
from harness.tables.cells import name_key
from harness.toml_files import parse_toml

_PLAIN_KEYS = (
    "task",
    "metric",
    "positive class",
    "folds",
    "repeats",
    "seed",
    "target",
    "weight",
    "group",
    "time column",
)


def digest(content: Any) -> str:
    if isinstance(content, pd.DataFrame | pd.Series):
        content = pd.util.hash_pandas_object(content, index=False).to_numpy()
    data = (
        content.tobytes()
        if isinstance(content, np.ndarray)
        else json.dumps(content, sort_keys=True, default=str).encode()
    )
    return hashlib.sha256(data).hexdigest()[:16]


def run_identity(inputs: Inputs, settings: Settings) -> dict[str, Any]:
    """Of parsed values, not bytes: saving the same table another way is no change."""
    data, goal = inputs.data, inputs.rows.goal
    roles = (
        name and name_key(name)
        for name in (settings.target, settings.weight, settings.group, settings.time_column)
    )
    positive = goal.labels[goal.positive] if goal.task == "binary" else None
    plain = (goal.task, goal.metric_name, positive, settings.folds, settings.repeats, settings.seed, *roles)
    return {
        **dict(zip(_PLAIN_KEYS, plain, strict=True)),
        "target values": digest([digest(data.y), goal.labels]),
        "columns": sorted(data.header),
        "values": {name: digest(values) for name, values in data.raw.items() if name != data.reader.id},
        "roles": {name: role.name for name, role in data.roles.items()},
        "features": data.reader.features and digest(data.reader.features.source),
    }


def refuse_change(then: dict[str, Any], now: dict[str, Any], folder: Folder) -> None:
    changes = [f"the {key} (was {then[key]}, now {now[key]})" for key in _PLAIN_KEYS if then[key] != now[key]]
    # What a features file does to the columns is its own change, and only restarts the families.
    compared = [
        name
        for name in then["roles"].keys() & now["roles"].keys()
        if then["roles"][name] != now["roles"][name]
    ]
    if then["features"] != now["features"]:
        compared = [
            name
            for name in compared
            if not {then["roles"][name], now["roles"][name]} <= {*FEATURE_ROLES, "drop"}
        ]
    if compared:
        changes.append(f"the role of the column {listing(map(repr, sorted(compared)))}")
    shared = then["values"].keys() & now["values"].keys() - set(compared)
    edited = any(then["values"][name] != now["values"][name] for name in shared)
    same_target = then["target"] == now["target"] and then["task"] == now["task"]
    if (
        edited
        or then["columns"] != now["columns"]
        or (same_target and then["target values"] != now["target values"])
    ):
        changes.append("the training data")
    if changes:
        raise InputError(
            f"{folder.path} holds a run that differs in {'; '.join(changes)}. Pass --fresh to start over "
            "there, or another --out to keep both."
        )


def table_parts(inputs: Inputs) -> dict[str, str]:
    data, rows = inputs.data, inputs.rows
    arrays = [
        None if part is None else digest(part)
        for part in (rows.y, rows.folds, rows.weights, rows.groups, rows.times)
    ]
    return {
        "the features file": digest(data.reader.features and data.reader.features.source),
        "the table's columns or folds": digest(
            [digest(data.features), data.reader.roles, arrays, vars(rows.goal)]
        ),
    }


def family_parts(family: Family) -> dict[str, str]:
    """TOML counts by its keys, so that editing a comment costs no search."""
    files = family.space.files.items()
    parts = {
        f"the file {name}": digest(parse_toml(text, name) if name.endswith(".toml") else text)
        for name, text in files
    }
    return parts | {
        f"the library {name.replace('sklearn', 'scikit-learn')}": library_version(name)
        for name in family.libraries
    }
