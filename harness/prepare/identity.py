"""What a run and each family's trials depend on, so that a change is always noticed."""

from typing import Any

from harness.base.errors import listing
from harness.base.hashing import digest
from harness.base.resources import library_version
from harness.base.settings import FEATURE_ROLES, Settings
from harness.base.spans import read_span
from harness.base.toml_files import parse_toml
from harness.base.usercode import stable_text
from harness.question.folds import FoldPlan
from harness.question.rows import Rows
from harness.spaces.family import Family
from harness.spaces.syntax import WEIGHTS
from harness.tables.dataset.dataset import Dataset
from harness.tables.files.cells import name_key


def run_identity(data: Dataset, settings: Settings, plan: FoldPlan) -> dict[str, Any]:
    """Return what a run must keep to resume. It hashes parsed values, so a table may be resaved."""
    goal = data.target.goal
    named = {key: getattr(settings, key) for key in ("target", "exposure", "weight", "group", "time_column")}
    found = {
        "task": goal.objective.task,
        "metric": goal.metric_name,
        "scorer": goal.scorer and digest(stable_text(goal.scorer.source)),
        **goal.objective.identity(),
        "gap": _in_seconds(settings.gap),
        "span to the outcome": _in_seconds(settings.known_after),
        "constraints": " ".join(data.constraints.flags) or None,
        "folds": plan.name,
        **settings.model_dump(include={"repeats", "seed"}),
        **{key.replace("_", " "): name and name_key(name) for key, name in named.items()},
        "target values": digest([digest(data.y), goal.objective.labels]),
        "columns": sorted(data.header),
        "values": {
            # From 3.1 on, pandas hashes -0.0 as 0.0. Doing so here lets a run outlive that upgrade.
            name: digest(values + 0.0 if values.dtype.kind == "f" else values)
            for name, values in data.raw.items()
            if name != data.parser.id
        },
        "roles": {name: role.name for name, role in data.roles.items()},
        "related tables": listing(sorted(settings.related)) or None,
        "features": data.parser.features and digest(stable_text(data.parser.features.source)),
    }
    return {key: value for key, value in found.items() if value is not None}


def changes(then: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """Return how two runs' identities differ, in words."""
    settings = [
        key for key in now | then if key not in ("target values", "columns", "values", "roles", "features")
    ]
    changed = [key for key in settings if then.get(key) != now.get(key)]
    found = [
        "the scorer" if key == "scorer" else f"the {key} (was {then.get(key)}, now {now.get(key)})"
        for key in changed
    ]
    roles = {
        name: {then["roles"][name], role} for name, role in now["roles"].items() if name in then["roles"]
    }
    # What an edited features file does to the columns only restarts the families.
    excused = {*FEATURE_ROLES, "drop"} if then.get("features") != now.get("features") else set()
    recast = {name for name, both in roles.items() if len(both) > 1 and not both <= excused}
    if recast:
        found.append(f"the role of the column {listing(map(repr, sorted(recast)))}")
    shared = then["values"].keys() & now["values"].keys() - recast
    is_edited = then["columns"] != now["columns"] or any(
        then["values"][n] != now["values"][n] for n in shared
    )
    is_same_target = not {"target", "task", "order"} & set(changed)
    if "horizon" in now | then and {"horizon", "series", "folds"} & set(changed):
        return found  # A forecast's rows follow from these.
    if is_edited or (is_same_target and then["target values"] != now["target values"]):
        found.append("the training data")
    return found


def _in_seconds(gap: str | None) -> str | None:
    """Return one spelling for 2w and 14d."""
    size, unit = read_span(gap or "0")
    return (f"{size * unit:.15g}s" if unit else f"{size:.15g}") if size else None


def table_parts(data: Dataset, rows: Rows) -> dict[str, str]:
    """Return hashes of what every family's trials depend on, each under its name in messages."""
    arrays = (rows.y, rows.folds, rows.metadata.weights, rows.metadata.groups, rows.metadata.times)
    objective = rows.objective
    # The rest of the objective follows from the table, or is in `run_identity`.
    goal = {
        "metric_name": rows.goal.metric_name,
        "task": objective.task,
        "labels": objective.labels,
        "positive": vars(objective).get("positive", 1),
    }
    hashes = [None if array is None else digest(array) for array in arrays]
    hashes += [digest(data.panel.values)] if data.panel else []
    hashes += [] if rows.metadata.exposures is None else [digest(rows.metadata.exposures)]
    return {
        "the features file": digest(data.parser.features and stable_text(data.parser.features.source)),
        "the table's columns or folds": digest([digest(data.features), data.parser.roles, hashes, goal]),
    }


def family_parts(family: Family) -> dict[str, str]:
    """Return hashes of what one family's trials depend on, each under its name in messages."""
    parts = {f"the file {name}": _file_digest(name, text) for name, text in family.space.files.items()}
    if family.is_pretrained:
        parts["the pretrained model"] = str(family.fixed[WEIGHTS])
    for name in family.libraries:
        parts[f"the library {name.replace('sklearn', 'scikit-learn')}"] = library_version(name)
    return parts


def _file_digest(name: str, text: str) -> str:
    """TOML counts by its keys but for `cost`, so that editing a comment or a cost hint loses no trial."""
    if not name.endswith(".toml"):
        return digest(stable_text(text))
    return digest({key: value for key, value in parse_toml(text, name).items() if key != "cost"})
