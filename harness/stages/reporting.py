"""The commands that write a stored run's pages. They fit nothing, and load no model library."""

import math
from pathlib import Path

from harness.errors import InputError, nearest
from harness.report.pages import pages
from harness.report.summary import Summary, summarise
from harness.report.text import plain
from harness.stages.location import Flags, run_folder
from harness.store.folder import Folder, writing
from harness.store.kaggle import record_score
from harness.store.manifest import load_manifest


def report(flags: Flags) -> Summary:
    """It takes the flags of `all`, so that one line serves both halves, but changes no setting."""
    folder = run_folder(flags)
    manifest = load_manifest(folder)
    stored = {
        **manifest.settings,
        **{key: manifest.identity[key] for key in ("task", "metric", "folds", "repeats", "seed")},
    }
    for key in ("task", "metric", "folds", "repeats", "seed", "test", "test_labels", "sample_submission"):
        given = flags.get(key)
        if isinstance(given, Path):
            same = key in stored and (
                not given.is_file() or given.read_bytes() == (folder.path / manifest.copies[key]).read_bytes()
            )
        else:
            same = given is None or str(given).lower() == str(stored[key])
        if not same:
            raise InputError(
                f"The run in {folder.path} has another --{key.replace('_', '-')}. Use `all` to change it."
            )
    with writing(folder.path), folder.locked():
        return _publish(folder)


def _publish(folder: Folder) -> Summary:
    summary = summarise(folder)
    folder.publish(pages(summary))
    return summary


def record(flags: Flags, model: str, score: float) -> str:
    folder = run_folder(flags)
    goal = load_manifest(folder).goal
    if not (math.isfinite(score) and goal.metric.low <= score <= goal.metric.high):
        raise InputError(
            f"{score:g} is not a possible {goal.metric.title} score. Give it as Kaggle shows it, such as "
            "0.77511."
        )
    with writing(folder.path), folder.locked():
        submissions = {
            entry.name: entry.submission for entry in summarise(folder).entries if entry.submission
        }
        if model not in submissions:
            remedy = nearest(model, submissions) if submissions else "Run `all` with --test first."
            raise InputError(f"{folder.path} has no submission for {model!r}. {remedy}")
        on_disk = folder.path / "submissions" / f"{model}.csv"
        if on_disk.is_file() and on_disk.read_bytes() != submissions[model]:
            raise InputError(
                f"{on_disk} was edited, or a later search has replaced that model, so this score would land "
                "on other predictions. Run `harness report`, and upload the file that it writes."
            )
        record_score(folder, submissions[model], score)
        _publish(folder)
    return (
        f"Recorded {score:g} for {plain(model)}. It shows while submissions/{plain(model)}.csv stays the "
        "same.\n"
    )
