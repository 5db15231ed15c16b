"""The commands that work on stored results alone. They fit nothing, and load no model library."""

import math
from pathlib import Path

import numpy as np

from harness.base.errors import InputError, nearest
from harness.base.settings import Settings, with_one_metric
from harness.base.toml_files import checked
from harness.prepare.location import Flags, run_folder
from harness.report.diff import Difference, worded
from harness.report.pages import pages
from harness.report.summary import Summary
from harness.report.text import plain
from harness.results.collecting import collect
from harness.stats.resampling import difference, differs
from harness.store.kaggle import record_score
from harness.store.manifest import load_manifest


def report(flags: Flags) -> Summary:
    """Writes the pages. It takes the flags of `all`, but refuses one that would change a setting."""
    folder = run_folder(flags)
    manifest = load_manifest(folder)
    flags = with_one_metric({key: value for key, value in flags.items() if value is not None})
    settled = manifest.identity | {"cost": manifest.settings.get("cost")}
    files = ("test", "test_labels", "sample_submission", "scorer")
    for key in ("task", "metric", "cost", "folds", "repeats", "seed", *files):
        given, copy = flags.get(key), manifest.copies.get(key)
        if isinstance(given, Path):
            same = copy and (not given.is_file() or given.read_bytes() == (folder.path / copy).read_bytes())
        else:
            stated = (
                getattr(checked(Settings, {key: given}, "Bad setting"), key) if given is not None else None
            )
            same = given is None or stated in (settled[key], manifest.settings.get(key))
        if not same:
            flag = "metric" if key == "scorer" else key.replace("_", "-")
            raise InputError(f"{folder.path} has another --{flag}. Use `all` to change it.")
    if flags.get("slices") and list(flags["slices"]) != manifest.settings.get("slices"):
        raise InputError(f"{folder.path} has other --slices. Use `all` to change them: no trial is lost.")
    with folder.locked():
        folder.publish(pages(summary := collect(folder)))
    return summary


def record(flags: Flags, model: str, score: float) -> str:
    folder = run_folder(flags)
    metric = load_manifest(folder).goal.metric
    if not (math.isfinite(score) and metric.low <= score <= metric.high):
        raise InputError(f"{score:g} is not a possible {metric.title} score. Give it as Kaggle shows it.")
    with folder.locked():
        submissions = {entry.name: entry.submission for entry in collect(folder).entries if entry.submission}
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
        folder.publish(pages(collect(folder)))
    return (
        plain(f"Recorded {score:g} for {model}. It shows while submissions/{model}.csv stays the same.")
        + "\n"
    )


def diff(first: Summary, second: Summary) -> Difference:
    """Returns whether a change helped: the two runs' headlines, paired on the same resamples."""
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
    for key in ("costs", "scorer"):
        if first.manifest.identity.get(key) != second.manifest.identity.get(key):
            return f"they differ in their {key}"
    same_ids = first.ids is None or second.ids is None or np.array_equal(first.ids, second.ids)
    if not (same_ids and np.array_equal(a.y, b.y)):
        return "their rows differ, or are in another order, or have another target"
    if (
        a.goal.metric.uses_positive or a.goal.scorer
    ) and a.objective.positive_label != b.objective.positive_label:
        return "their positive classes differ"
    layouts = [set(zip(rows.predicted, rows.truth.block, rows.truth.weights, strict=True)) for rows in (a, b)]
    return None if layouts[0] == layouts[1] else "their rows have other groups, weights or order in time"
