"""Prepares a refit: the earlier run's question and models, on a new table."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from harness.base.decision import Decision, keeping
from harness.base.errors import InputError, listing
from harness.base.settings import (
    FEATURE_ROLES,
    ColumnSetting,
    Settings,
    as_arguments,
    related_keys,
    with_one_metric,
    with_related_paths,
)
from harness.base.shell import command_line
from harness.base.toml_files import checked
from harness.prepare.families import Plan
from harness.prepare.inputs import Inputs, read_inputs
from harness.prepare.location import Flags
from harness.prepare.request import GONE, Request, is_unset, not_undone, question_keys, with_given_related
from harness.results.stored import StoredRun, by_known_names
from harness.stats.resampling import Resamples
from harness.store.folder import Folder
from harness.store.inheritance import Inheritance, Member
from harness.store.manifest import Manifest, holds_inputs, load_manifest
from harness.store.trials import load_trial, save_trial
from harness.tables.dataset.stacking import read_training_table
from harness.tables.dataset.target import reader_of
from harness.tables.files.cells import Cells, as_text, find_name, label_key, name_key, named
from harness.tables.levels import row_hashes
from harness.tables.parsing.roles import AGAINST_SIGN, CONSTANT, DECIDED, EMPTY, NOT_CHOSEN

# A refit aims at this part of its search's time. Of that, so many seconds go to starting up and the report.
_TIME_SHARE, _FIXED_SECONDS = 0.3, 9.0
_FINAL_FIT = 1.5  # Its time, over that of one fold.
_KINDS = {"continuous": "numbers", "discrete": "numbers", "date": "dates", "text": "free text"}


def refit_command(flags: Flags, earlier: Path | None, to: Path, model: str | None) -> str:
    """`earlier` is None if the earlier run, or the new table, has no file that will last."""
    if earlier is None:
        return command_line(["harness", "search", "--out", str(to)])
    given = {key: value for key, value in flags.items() if not is_unset(value)}
    words = as_arguments(checked(Settings, with_one_metric(given), "Bad setting"), list(given))
    words += ["--model", model] if model else []
    return command_line(["harness", "refit", *words, "--to", str(to), "--out", str(earlier)])


def prepare_refit(
    earlier: StoredRun, model: str | None, flags: Flags, folder: Folder, command: str, cores: int
) -> tuple[Request, Inputs]:
    """`flags` name the new tables, and any setting that changes."""
    flags, manifest = {key: value for key, value in flags.items() if not is_unset(value)}, earlier.manifest
    dropped = list(checked(Settings, {"drop": flags.pop("drop", [])}, "Bad setting").drop)
    keys = not_undone(question_keys(earlier.folder, manifest, flags), flags)
    if "keep" in flags:
        flags["keep"] = [
            *keys.get("keep", []),
            *checked(Settings, {"keep": flags["keep"]}, "Bad setting").keep,
        ]
    flags |= _todays_related(earlier, keys, flags)
    settings = checked(
        Settings, with_one_metric(_inferred(manifest, keys | flags) | keys | flags), "Bad setting"
    )
    cells = read_training_table(settings, [manifest.target])
    settings, unused = _same_columns(earlier, settings, cells, dropped)

    inheritance = _inheritance(earlier, model, len(cells.frame), cores)
    request = Request(settings, folder, command, inheritance=inheritance, origin=earlier.folder)
    request = replace(request, inherited=tuple(_still_applying(manifest, cells, settings, dropped)))
    if holds_inputs({"train": settings.train}, manifest) and "folds" not in flags:
        request = replace(request, fold_plan=manifest.fold_plan)  # So that its trials can be taken over.
    inputs = read_inputs(request, cores, replace(cells, notes=list(cells.notes)))
    missed = reader_of(inputs.rows.goal).settings_like(manifest.goal.objective)
    if missed:
        request = replace(request, settings=settings.model_copy(update=missed))
        inputs = read_inputs(request, cores, cells)
    inputs.warnings[:0] = [*_changed_classes(manifest, inputs), *_changed_columns(manifest, inputs, unused)]
    protected = [name for name, role in manifest.roles.items() if role.name == "protected"]
    if lost := [repr(name) for name in protected if not find_name(name, inputs.data.roles)]:
        inputs.warnings.insert(
            0,
            f"The table lacks the protected column {listing(lost)}, so the refit has no results by its "
            "groups. To get them, add the column and refit again.",
        )

    shared = _shared_rows(earlier, inputs)
    optimism = {name: shared * each for name, each in _optimism(earlier, inheritance).items()}
    inheritance = inheritance.model_copy(update={"shared": shared, "optimism": optimism})
    return replace(request, inheritance=inheritance), inputs


def _todays_related(earlier: StoredRun, keys: Flags, flags: Flags) -> dict[str, Any]:
    """Return the key `related`. A table that the command does not name is not read from its old path."""
    given = by_known_names(related_keys(flags.get("related", {})), [earlier])
    stored = with_related_paths(keys, lambda _: GONE)
    return with_given_related(stored, {"related": given})


def take_over_trials(request: Request, plan: Plan) -> None:
    """Copy the members' stored trials, if their table, folds, files and libraries are all the same."""
    if not (request.origin and request.inheritance):
        return
    manifest = load_manifest(request.origin)
    earlier, same_question = manifest.families, manifest.identity == load_manifest(request.folder).identity
    for name, members in request.inheritance.members.items():
        if name in plan.families and earlier[name].parts == plan.records[name].parts and same_question:
            for number, (member, config) in enumerate(zip(members, plan.families[name].starts, strict=True)):
                trial = load_trial(request.origin, earlier[name], member.number)
                save_trial(
                    request.folder,
                    plan.records[name],
                    replace(trial, number=number, config=config, rounds=None),
                )


def _inferred(manifest: Manifest, stated: Flags) -> dict[str, Any]:
    """Return what the earlier run inferred, and a new table could make it infer otherwise."""
    keys = reader_of(manifest.goal).refit_settings()
    return keys if stated.get("cost") else keys | {"metric": manifest.goal.metric_name}


def _still_applying(
    manifest: Manifest, cells: Cells, settings: Settings, dropped: list[str]
) -> Iterator[Decision]:
    """Yield the earlier run's decisions that the new table and the refit's own flags leave standing."""
    header = _own_columns(manifest)
    for each in manifest.decisions:
        column = each.column or manifest.target
        is_undone = (
            (settings.shuffle and each.is_of_folds)
            or (settings.cost and "metric" in each.changes)
            or (
                find_name(column, settings.keep) and (each.undo == keeping(column) or "group" in each.changes)
            )
            or (find_name(column, named(dropped, header)) and "keep" in each.changes)
        )
        is_gone = column in header and not cells.find(column)
        if is_gone and each.is_of_folds and not is_undone:
            raise InputError(
                f"{cells.source} lacks the column {column!r}, by which the earlier run held rows out. Add "
                "it, or pass --shuffle."
            )
        if not (is_undone or is_gone):
            yield each


def _own_columns(manifest: Manifest) -> list[str]:
    return [name for name in manifest.identity["columns"] if name not in manifest.generated]


def _same_columns(
    earlier: StoredRun, settings: Settings, cells: Cells, dropped: list[str]
) -> tuple[Settings, list[str]]:
    """Return the settings under which the same columns are features, and the new columns, which are not."""
    roles, header = earlier.manifest.roles, _own_columns(earlier.manifest)
    dropped = named(dropped, [*roles, *cells.frame.columns])
    gone = [name for name in header if not cells.find(name)]
    if needed := [
        repr(name)
        for name in gone
        if name in earlier.manifest.features and name_key(name) not in map(name_key, dropped)
    ]:
        raise InputError(
            f"{cells.source} lacks the column {listing(needed)}, which the models use. Add it or, to refit "
            f"without it, name it with --drop. The header has {listing(cells.frame.columns, 20)}."
        )
    known = {
        cells.find(name)
        for name in [
            *header,
            *earlier.manifest.generated,
            *settings.other_targets,
            *settings.columns,
            *dropped,
        ]
    }
    new = [name for name in cells.frame.columns if name not in known and name not in cells.nameless]
    ignored = [
        name
        for name in header
        if roles[name].name == "drop"
        and roles[name] not in (CONSTANT, EMPTY, NOT_CHOSEN, AGAINST_SIGN)
        and roles[name].reason != DECIDED
    ]

    columns = _with_date_orders(earlier, settings.columns, [*dropped, *ignored])

    def kept(names: list[str]) -> list[str]:
        return [name for name in dict.fromkeys(names) if not find_name(name, gone)]

    changes = {
        "drop": kept([*named(settings.drop, list(roles)), *dropped, *ignored, *new]),
        "keep": [name for name in kept(named(settings.keep, list(roles))) if not find_name(name, dropped)],
        "protected": kept(named(settings.protected, list(roles))),
        "monotone": {name: settings.monotone[name] for name in kept(list(settings.monotone))},
        "slices": kept(named(settings.slices, list(roles))),
        "columns": {name: columns[name] for name in kept(list(columns))},
        "id": next(iter(kept([name for name, role in roles.items() if role.name == "id"])), None),
    }
    return settings.model_copy(update=changes), new


def _with_date_orders(
    earlier: StoredRun, stated: dict[str, ColumnSetting], dropped: list[str]
) -> dict[str, ColumnSetting]:
    """A new table may not prove by itself whether the day or the month comes first."""
    columns = dict(stated)
    try:
        read = earlier.parser.columns
    except InputError:  # Early formats kept the parser among the models, which may have been deleted.
        return columns
    for each in (each for each in read if each.style in ("day-first", "month-first")):
        name = find_name(each.name, stated) or each.name
        role = "drop" if find_name(name, dropped) else ""
        setting = columns[name].model_dump() if name in columns else {"role": role}
        columns[name] = ColumnSetting.model_validate(setting | {"date": each.style})
    return columns


def _changed_classes(manifest: Manifest, inputs: Inputs) -> list[str]:
    old, new = (
        {label_key(label): repr(label) for label in each.objective.labels}
        for each in (manifest.goal, inputs.rows.goal)
    )
    found = []
    if added := [label for key, label in new.items() if key not in old]:
        found.append(
            f"The table has a new class: {listing(added)}. The models now learn it too, but their settings "
            "were chosen without it, so a new search may do better."
        )
    if lost := [label for key, label in old.items() if key not in new]:
        found.append(
            f"The table has no row of the class {listing(lost)}, so the new models never predict it."
        )
    return found


def _changed_columns(manifest: Manifest, inputs: Inputs, new: list[str]) -> Iterator[str]:
    if new:
        yield (
            f"The table has a new column: {listing(map(repr, new))}. It is not used, since the models were "
            "chosen without it. To use it, search again with `harness all`."
        )
    if any(
        role == NOT_CHOSEN and not find_name(name, inputs.data.roles) for name, role in manifest.roles.items()
    ):
        yield (
            "The table lacks some of the columns that --max-columns chose among, so that choice is not made "
            "again. On rows that the earlier table had too, the estimate is then too good."
        )
    before = {name_key(name): _kind(role) for name, role in manifest.identity["roles"].items()}
    for name, role in inputs.data.roles.items():
        if (then := before.get(name_key(name), _kind("drop"))) != _kind(role.name) and not role.is_declared:
            yield (
                f"The column {name!r} has changed: it was {then}, and is now {_kind(role.name)} "
                f"({role.reason}). If you did not mean that, correct its cells, and refit again."
            )


def _kind(role: str) -> str:
    return f"used as {_KINDS.get(role, 'categories')}" if role in FEATURE_ROLES else "no feature"


def _inheritance(earlier: StoredRun, model: str | None, rows: int, cores: int) -> Inheritance:
    standing, manifest = earlier.standing(model), earlier.manifest
    if standing.name == "baseline":
        raise InputError(
            f"For {manifest.target!r}, nothing beat the baseline, so there is no model to refit. Search the "
            "new table with `harness all`, or name a model with --model."
        )
    own = (
        each
        for each in earlier.standings
        if each.name in manifest.families and manifest.families[each.name].is_own
    )
    weights = {key: 0.0 for each in own for key in each.members} | standing.members
    members, fold_seconds = dict[str, list[Member]](), 0.0
    for key, weight in weights.items():
        trial = earlier.trial(key)
        members.setdefault(trial.family, []).append(
            Member(number=trial.number, config=trial.config, rounds=trial.rounds, weight=weight)
        )
        fold_seconds += trial.seconds / earlier.rows.fits_per_trial + trial.timings.recipe / 2
    seconds = manifest.inheritance.search_seconds if manifest.inheritance else manifest.settings.get("time")
    fold_seconds *= max(1, rows / len(earlier.rows.y))
    folds = None
    if seconds:
        folds = max(1, int((_TIME_SHARE * seconds - _FIXED_SECONDS) * cores / fold_seconds - _FINAL_FIT))
    return Inheritance(
        model=standing.name, members=members, rows=len(earlier.rows.y), search_seconds=seconds, folds=folds
    )


def _optimism(earlier: StoredRun, inheritance: Inheritance) -> dict[str, float]:
    """Return how much the search's choice flattered each row, on the table on which it was made.

    A refit tunes the threshold again, and corrects for that itself. So that part is left out here.
    """
    sign = earlier.manifest.goal.metric.sign
    resamples = Resamples(earlier.rows.truth)
    found = {}
    for each in earlier.standings:
        if each.name in (*inheritance.members, inheritance.model):
            unchosen = resamples.score(earlier.out_of_fold(each)).out_of_bag.mean()
            found[each.name] = max(0.0, float(sign * (unchosen - earlier.expected(each.name)[0])))
    return {"ensemble": found[inheritance.model]} | found


def _shared_rows(earlier: StoredRun, inputs: Inputs) -> float:
    """Return the share of the new table's rows that the earlier one had, by their features or their ids."""
    data, numbers = inputs.data, earlier.rows_and_names[1].numbers
    if data.panel and numbers is not None:  # Its rows move with the origins, so the cautious guess is all.
        return min(1, int(numbers.max() + 1) / data.table_rows)
    try:
        sample = earlier.sample.table
    except InputError:  # Then the cautious guess is that the new table has them all.
        return min(1, len(earlier.rows.y) / len(data.y))
    new_names = {name: find_name(name, data.features.columns) for name in earlier.manifest.features}
    alike = {
        old: new
        for old, new in new_names.items()
        if new and _kind(earlier.manifest.roles[old].name) == _kind(data.roles[new].name)
    }
    recurring = 0.0
    if alike:
        hashes = row_hashes(data.features[list(alike.values())])
        recurring = pd.Index(row_hashes(sample[list(alike)])).isin(hashes).mean()
    if (ids := earlier.rows_and_names[1].ids) is not None and data.parser.id in data.raw:
        recurring = max(recurring, pd.Index(ids).isin(as_text(data.raw[data.parser.id])).mean())
    return float(np.minimum(1, recurring * len(earlier.rows.y) / len(data.y)))
