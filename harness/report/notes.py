"""Words what every page says below its tables: what is absent and why, and how the run was made."""

from collections.abc import Iterator

from harness.base.errors import count, listing
from harness.report.phrases import Text, folds_line, task_line
from harness.report.summary import Summary

_SHORTCUTS = {
    "fold": "these use a model as it was scored, fitted without the held-out rows",
    "cut": "these use a refit that stopped before its last round",
}


def missing_models(summary: Summary, text: Text) -> Iterator[str]:
    needed = summary.conclusion.time_needed
    waiting = sorted((e.name for e in summary.entries if e.name in needed), key=needed.__getitem__)
    for entry in summary.entries:
        if entry.reason and entry.name not in waiting:
            yield f"{text(entry.name)} ({entry.status}): {text(entry.reason)}"
    if waiting:
        budgets = ", ".join(f"{text(name)} ({needed[name]:,})" for name in waiting)
        yield (
            "Skipped, since the time budget ran out. Repeating the command with about the --time in brackets "
            f"adds a family, and those before it: {budgets}."
        )
    for shortcut, what in _SHORTCUTS.items():
        if names := [entry.name for entry in summary.entries if shortcut in entry.shortcuts]:
            yield (
                f"For lack of time, {what}: {text(listing(names, 20))}. `harness search --out` with this "
                "folder refits them on all rows."
            )


def score_notes(summary: Summary, text: Text) -> Iterator[str]:
    """Yields what the training and test scores are, or why one is absent."""
    entries = [entry for entry, _ in summary.ranked]
    sampled = f" It is measured on {summary.train_rows:,} random rows." * (
        summary.train_rows < len(summary.rows.y)
    )
    yield f"`train`: the final model on the rows it was fitted on. It flatters flexible models.{sampled}"
    if not summary.test_rows:
        yield "There is no `test` score, since no test file was given. Pass one with `--test`."
    elif not summary.labelled_rows:
        yield "There is no `test` score, since the test rows have no labels. Pass them with `--test-labels`."
    else:
        yield (
            f"`test`: computed here, from {text(summary.manifest.labels_origin)}. "
            f"{'It is not a Kaggle score, and no' if summary.is_competition else 'No'} choice used it."
        )
        if any(entry.test is None and entry.refit and not entry.test_failure for entry in entries):
            yield (
                "A blank `test` is undefined: the test rows lack a class, or have one that training lacks. "
                "Give test rows with the training classes."
            )
    if unfitted := [entry.name for entry in entries if entry.refit is None]:
        yield (
            f"Without a refit, there are only out-of-fold scores for {text(listing(unfitted))}. "
            "`harness search --out` with this folder adds the rest."
        )
    if summary.goal.weighted:
        is_plain = bool(summary.labelled_rows and not summary.test_is_weighted)
        test = ", but for `test`, whose rows have no weights" * is_plain
        yield f"Every figure is weighted by {text(summary.manifest.settings['weight'])}{test}."


def reading(summary: Summary, text: Text) -> Iterator[str]:
    manifest, rows = summary.manifest, summary.rows
    test = f" and {count(summary.test_rows, 'test row')}" * bool(summary.test_rows)
    yield f"{count(len(rows.y), 'training row')}{test}."
    yield f"Task: {task_line(rows.goal, manifest.target, text)}."
    yield folds_line(rows) + " In Python, `harness.load(FOLDER).oof()` lists them." * bool(
        (rows.folds < 0).any()
    )
    yield from map(text, manifest.notes)


def provenance(summary: Summary, text: Text) -> str:
    manifest = summary.manifest
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    return f"Seed {manifest.identity['seed']}; data hash {manifest.data_hash}.\n{text(versions)}."


def composition(summary: Summary, text: Text) -> str:
    """Returns what the ensemble is made of, or nothing if there is none."""
    members = [trial for entry in summary.entries if entry.name == "ensemble" for trial in entry.members]
    if len(members) == 1:
        return f"The ensemble is {text(members[0].family)} alone, since no other model added to it."
    families = dict.fromkeys(trial.family for trial in members)
    return f"The ensemble is a blend of {text(listing(families, 12))}." * bool(members)
