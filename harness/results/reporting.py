"""The commands that work on stored results alone. They fit nothing, and load no model library."""

import math
from pathlib import Path

import numpy as np

from harness.base.errors import InputError, nearest
from harness.base.settings import DataSettings, Settings, flag_name, with_one_metric
from harness.base.toml_files import checked
from harness.prepare.location import Flags, run_folder
from harness.report.pages import overview
from harness.report.pages.diff import Difference, worded
from harness.report.pages.run_files import pages
from harness.report.render.text import plain
from harness.report.summary import Summary
from harness.results.collecting import collect
from harness.results.stored import StoredRun
from harness.stats.resampling import difference, differs
from harness.store.folder import Folder, holds_input
from harness.store.kaggle import record_score
from harness.store.manifest import Manifest, load_manifest
from harness.store.targets import Targets
from harness.tables.files.cells import name_key


def report(flags: Flags) -> Summary:
    """Write the pages. It takes the flags of `all`, but refuses one that would change the results."""
    folder = run_folder(flags)
    _refuse_other_settings(flags, folder, load_manifest(folder))
    with folder.locked():
        folder.publish(pages(summary := collect(StoredRun(folder))))
    return summary


def report_several(flags: Flags, targets: Targets) -> list[Summary]:
    folder = run_folder(flags)
    if flags.get("target") not in (None, targets.names):
        raise InputError(
            f"{folder.path} has another --target, and `report` fits nothing. Use `all` to change it."
        )
    with folder.locked():
        summaries = [
            report({**flags, "target": None, "out": own.path}) for own in targets.folders(folder).values()
        ]
        folder.publish(overview.pages(targets, folder, summaries))
    return summaries


def diff_by_target(first: list[Summary], second: list[Summary]) -> dict[str, Difference]:
    before, after = ({each.manifest.target: each for each in runs} for runs in (first, second))
    if before.keys() != after.keys():
        raise InputError("The two runs have other targets. To compare one target, name its two folders.")
    return {name: diff(before[name], after[name]) for name in before}


def _refuse_other_settings(flags: Flags, folder: Folder, manifest: Manifest) -> None:
    # `train` only finds the run, and a run has no copy of its related tables to compare with.
    keys = DataSettings.model_fields.keys() - {"train", "related"}
    flags = with_one_metric(
        {key: value for key, value in flags.items() if key in keys and value not in (None, ())}
    )
    given, stated = checked(Settings, flags, "Bad setting"), Settings(**manifest.settings)
    inferred = manifest.identity | {"positive": manifest.identity.get("positive class")}
    inferred["id"] = next((name for name, role in manifest.roles.items() if role.name == "id"), None)
    for key in (key for key in flags if flags[key] is not None):
        value, copy = getattr(given, key), manifest.copies.get(key)
        if isinstance(value, Path):
            is_same = bool(copy and (not value.is_file() or holds_input(value, copy)))
        else:
            is_same = _spelling(value) in (_spelling(getattr(stated, key)), _spelling(inferred.get(key)))
        if not is_same:
            flag = flag_name("metric" if key == "scorer" else key)
            raise InputError(
                f"{folder.path} has another {flag}, and `report` fits nothing. Use `all` to change it."
            )


def _spelling(value: object) -> object:
    """Return a setting's value so that other spellings of the same names are equal."""
    if isinstance(value, list):
        return {name_key(name) for item in value for name in str(item).split(",")}
    return name_key(value) if isinstance(value, str) else value


def record(flags: Flags, model: str, score: float) -> str:
    folder = run_folder(flags)
    metric = load_manifest(folder).goal.metric
    if not (math.isfinite(score) and metric.low <= score <= metric.high):
        raise InputError(f"{score:g} is not a possible {metric.title} score. Give it as Kaggle shows it.")
    with folder.locked():
        submissions = {
            entry.name: entry.submission for entry in collect(StoredRun(folder)).entries if entry.submission
        }
        if model not in submissions:
            remedy = nearest(model, submissions) if submissions else "Run `all` with --test first."
            raise InputError(f"{folder.path} has no submission for {model!r}. {remedy}")
        on_disk = folder.path / "submissions" / f"{model}.csv"
        if on_disk.is_file() and on_disk.read_bytes() != submissions[model]:
            raise InputError(
                f"{on_disk} was edited, or a later search has replaced that model, so this score belongs "
                "to other predictions. Run `harness report`, and upload the file that it writes."
            )
        record_score(folder, submissions[model], score)
        folder.publish(pages(collect(StoredRun(folder))))
    return (
        plain(f"Recorded {score:g} for {model}. It shows while submissions/{model}.csv stays the same.")
        + "\n"
    )


def diff(first: Summary, second: Summary) -> Difference:
    """Return whether a change helped: the two runs' headlines, paired on the same resamples."""
    places = [str(run.folder.path) if run.folder.path.exists() else "" for run in (first, second)]
    run_a, run_b = places[0] or "A", places[1] or "B"
    if not (first.ranking and second.ranking):
        raise InputError(f"{run_b if first.ranking else run_a} has no finished trial. Run its search first.")
    if why := _mismatch(first, second):
        raise InputError(f"{run_a} and {run_b} cannot be paired: {why}. Use the same rows and metric.")
    before, after = np.array(first.ranking.out_of_bag), np.array(second.ranking.out_of_bag)
    return worded({"A": first, "B": second}, places, difference(after, before), differs(after, before))


def _mismatch(first: Summary, second: Summary) -> str | None:
    a, b = first.rows, second.rows
    if a.goal.metric_name != b.goal.metric_name:
        return f"their metrics differ ({a.goal.metric_name} and {b.goal.metric_name})"
    for key in [*a.objective.scored_identity(a.goal), *b.objective.scored_identity(b.goal), "scorer"]:
        if first.manifest.identity.get(key) != second.manifest.identity.get(key):
            return f"they differ in their {key}"
    ids_a, ids_b = first.names.ids, second.names.ids
    same_ids = ids_a is None or ids_b is None or np.array_equal(ids_a, ids_b)
    if not (same_ids and np.array_equal(a.y, b.y)):
        return "their rows differ, or are in another order, or have another target"

    layouts = [set(zip(rows.predicted, rows.truth.block, rows.truth.weights, strict=True)) for rows in (a, b)]
    return None if layouts[0] == layouts[1] else "their rows have other groups, weights or order in time"
