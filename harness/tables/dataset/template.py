"""Writes what was inferred about a table as an editable dataset file."""

import os
from pathlib import Path
from typing import Any

from harness.base.decision import Decision
from harness.base.settings import FEATURE_ROLES, MODEL_KEYS, DataSettings, with_paths
from harness.base.toml_lines import toml_pair
from harness.tables.dataset.dataset import Dataset
from harness.tables.dataset.target import reader_of
from harness.tables.parsing.roles import AGAINST_SIGN, FROM_HISTORY, NAMELESS, SAVED_INDEX
from harness.tables.related.plan import Link, related_lines

_HEADING = """\
# How harness reads this table. Edit it, then run: harness all --dataset {name}
# Paths are relative to this file. Flags override these keys.
"""
_COLUMNS = f"""
# Roles: {", ".join(FEATURE_ROLES)}, drop.
# Also {{ ordered = ["low", "high"] }} and {{ date = "day-first" }}.
[columns]
"""


def dataset_file(
    data: Dataset, settings: DataSettings, decisions: list[Decision], links: list[Link], path: Path
) -> str:
    """`settings` hold the decisions, each of which is explained beside its first key."""
    goal = data.target.goal
    keys = settings.model_dump(
        include=set(DataSettings.model_fields) - {"columns", "drop", "related"}, exclude_defaults=True
    )

    def relative(file: Path) -> str:
        return Path(os.path.relpath(file.resolve(), path.resolve().parent)).as_posix()

    keys = with_paths(keys, lambda _, file: relative(file))
    for key in (key for key in MODEL_KEYS if key in keys and Path(keys[key]).is_dir()):
        keys[key] = relative(Path(keys[key]))
    metric = keys.pop("scorer", None) or settings.metric or goal.metric_name
    keys |= {"target": data.parser.target, "task": None, "metric": metric}
    comments = {"task": data.target.reason}
    if data.parser.id:
        keys["id"], comments["id"] = data.parser.id, data.roles[data.parser.id].reason
    keys |= reader_of(goal).settings()
    reasons = {name: role.reason for name, role in data.roles.items()}
    for each in (each for each in decisions if each.changes):
        key = next(iter(each.changes))
        if key in ("drop", "columns"):
            reasons[each.column or ""] = each.line
        else:
            is_added = key in comments and isinstance(each.changes[key], dict | list)
            comments[key] = f"{comments[key]} {each.line}" if is_added else each.line
    lines = [_line(key, value, comments.get(key)) for key, value in keys.items() if value is not None]
    stated = {name.casefold(): setting for name, setting in settings.columns.items()}
    columns = []
    for name, role in data.roles.items():
        if (
            name not in data.candidates
            and role.name in (*FEATURE_ROLES, "drop")
            and role not in (NAMELESS, SAVED_INDEX, AGAINST_SIGN, FROM_HISTORY)
        ):
            setting = stated.get(name.casefold())
            details = setting.model_dump(exclude_defaults=True) if setting else {}
            value = {**details, "role": role.name} if details.keys() - {"role"} else role.name
            columns.append(_line(name, value, reasons[name]))
    by_name = {link.name: link for link in links}
    for name, related in settings.related.items():
        found = {"on": by_name[name].on, "time": by_name[name].time} if name in by_name else {}
        stated_keys = related.model_dump(exclude_defaults=True) | {"file": relative(related.file)}
        lines.append(f"\n{related_lines(name, stated_keys | found)}")
    return _HEADING.format(name=path.name) + "".join(lines) + _COLUMNS + "".join(columns)


def _line(key: str, value: Any, comment: str | None) -> str:
    text = toml_pair(key, value)
    return f"{text:<40} # {comment}\n" if comment else text + "\n"
