"""What a run and each family's trials depend on, so that a change is always noticed."""

import hashlib
import json
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from harness.base.errors import InputError, listing
from harness.base.resources import library_version
from harness.base.settings import FEATURE_ROLES, Settings
from harness.base.spans import read_span
from harness.base.toml_files import parse_toml, read_source
from harness.base.usercode import stable_text
from harness.question.folds import FoldPlan
from harness.question.losses import Quantiles
from harness.question.objective import Objective
from harness.question.ordered import OrderedClasses
from harness.question.rows import Rows
from harness.spaces.family import Family
from harness.store.folder import Folder
from harness.store.manifest import FamilyRecord
from harness.store.trials import space_copy
from harness.tables.dataset.build import Dataset
from harness.tables.files.cells import name_key


def digest(content: Any) -> str:
    if isinstance(content, pd.DataFrame | pd.Series):
        content = pd.util.hash_pandas_object(content, index=False).to_numpy()
    if isinstance(content, np.ndarray):
        return hashlib.sha256(content.tobytes()).hexdigest()[:16]
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:16]


def run_identity(data: Dataset, settings: Settings, plan: FoldPlan) -> dict[str, Any]:
    """Return what a run must keep to resume. It hashes parsed values, so a table may be resaved."""
    goal = data.target.goal
    named = {key: getattr(settings, key) for key in ("target", "weight", "group", "time_column")}
    return {
        "task": goal.objective.task,
        "metric": goal.metric_name,
        "costs": (goal.objective.costs and str(np.array(goal.objective.costs).tolist())) or None,
        "scorer": goal.scorer and digest(stable_text(goal.scorer.source)),
        "positive class": goal.objective.positive_label,
        **_asked(goal.objective),
        "gap": _in_seconds(settings.gap),
        "constraints": " ".join(data.constraints.flags) or None,
        "folds": plan.name,
        **settings.model_dump(include={"repeats", "seed"}),
        **{key.replace("_", " "): name and name_key(name) for key, name in named.items()},
        "target values": digest([digest(data.y), goal.objective.labels]),
        "columns": sorted(data.header),
        "values": {
            # From 3.1 on, pandas hashes -0.0 as 0.0. Doing so here lets a run outlive that upgrade.
            name: digest(
                values + 0.0 if values.dtype.kind == "f" and data.parser.rules.format > 1 else values
            )
            for name, values in data.raw.items()
            if name != data.parser.id
        },
        "roles": {name: role.name for name, role in data.roles.items()},
        "features": data.parser.features and digest(stable_text(data.parser.features.source)),
    }


def _in_seconds(gap: str | None) -> str | None:
    """Return one spelling for 2w and 14d."""
    size, unit = read_span(gap or "0")
    return (f"{size * unit:.15g}s" if unit else f"{size:.15g}") if size else None


def _asked(objective: Objective) -> dict[str, Any]:
    return {
        "exposure": objective.exposure and name_key(objective.exposure),
        "power": objective.loss_parameters.get("power"),
        "quantiles": list(objective.quantiles) if isinstance(objective, Quantiles) else None,
        "order": list(objective.labels) if isinstance(objective, OrderedClasses) else None,
    }


def refuse_change(then: dict[str, Any], now: dict[str, Any], folder: Folder) -> None:
    then = dict.fromkeys(now) | then  # An earlier format lacks some keys.
    settings = [key for key in then if key not in ("target values", "columns", "values", "roles", "features")]
    changed = [key for key in settings if then[key] != now[key]]
    changes = [
        "the scorer" if key == "scorer" else f"the {key} (was {then[key]}, now {now[key]})" for key in changed
    ]
    roles = {
        name: {then["roles"][name], role} for name, role in now["roles"].items() if name in then["roles"]
    }
    # What an edited features file does to the columns only restarts the families.
    excused = {*FEATURE_ROLES, "drop"} if then["features"] != now["features"] else set()
    recast = {name for name, both in roles.items() if len(both) > 1 and not both <= excused}
    if recast:
        changes.append(f"the role of the column {listing(map(repr, sorted(recast)))}")
    shared = then["values"].keys() & now["values"].keys() - recast
    edited = then["columns"] != now["columns"] or any(then["values"][n] != now["values"][n] for n in shared)
    same_target = then["target"] == now["target"] and then["task"] == now["task"]
    if edited or (
        same_target and then["order"] == now["order"] and then["target values"] != now["target values"]
    ):
        changes.append("the training data")
    if changes:
        raise InputError(
            f"{folder.path} holds a run that differs in {'; '.join(changes)}. Pass --fresh to start over "
            "there, or another --out to keep both."
        )


def table_parts(data: Dataset, rows: Rows) -> dict[str, str]:
    """Return hashes of what every family's trials depend on, each under its name in messages."""
    arrays = (rows.y, rows.folds, rows.metadata.weights, rows.metadata.groups, rows.metadata.times)
    # Format 1 had only these fields. The others follow from the table, or are in `run_identity`.
    objective, goal = rows.objective, dict[str, Any](metric_name=rows.goal.metric_name)
    goal |= {
        "task": objective.task,
        "labels": objective.labels,
        "positive": getattr(objective, "positive", 1),
    }
    hashes = [None if array is None else digest(array) for array in arrays]
    hashes += [] if rows.metadata.exposures is None else [digest(rows.metadata.exposures)]
    return {
        "the features file": digest(data.parser.features and stable_text(data.parser.features.source)),
        "the table's columns or folds": digest([digest(data.features), data.parser.roles, hashes, goal]),
    }


def family_parts(family: Family) -> dict[str, str]:
    """Return hashes of what one family's trials depend on, each under its name in messages."""
    parts = {f"the file {name}": _file_digest(name, text) for name, text in family.space.files.items()}
    for name in family.libraries:
        parts[f"the library {name.replace('sklearn', 'scikit-learn')}"] = library_version(name)
    return parts


def _file_digest(name: str, text: str) -> str:
    """TOML counts by its keys but for `cost`, so that editing a comment or a cost hint loses no trial."""
    if not name.endswith(".toml"):
        return digest(stable_text(text))
    return digest({key: value for key, value in parse_toml(text, name).items() if key != "cost"})


def stored_parts(folder: Folder, name: str, record: FamilyRecord) -> dict[str, str]:
    """Return the record's hashes as they would be made today: format 1 hashed the cost hints too."""
    file, part = space_copy(folder, record) / f"{name}.toml", f"the file {name}.toml"
    with suppress(InputError):
        if record.parts.get(part) == digest(parse_toml(text := read_source(file), file)):
            return record.parts | {part: _file_digest(file.name, text)}
    return record.parts
