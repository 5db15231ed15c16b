"""Renders leaderboard.md, and the part of it that the terminal gets."""

from collections.abc import Iterator
from pathlib import Path

from harness.errors import count, listing
from harness.report.diagnosis import importance_section, intervals_section, slices_section
from harness.report.phrases import (
    Text,
    direction,
    folds_line,
    interval,
    parameters,
    roles_table,
    score,
    task_line,
)
from harness.report.summary import Entry, Summary
from harness.report.text import bullets, escape, fenced, link, number, page, plain, table
from harness.report.verdict import facts, headline

_LEADERS = 5
_FOLLOWED_UP = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_SHORTCUTS = {
    "fold": "these use a model as it was scored, fitted without the held-out rows",
    "cut": "these use a refit that stopped before its last round",
}


def _verdict(summary: Summary, text: Text, bold: str, upload: str) -> list[str]:
    uploads = [f"The file to upload is {upload}."] * bool(
        summary.has_model and summary.entries[0].submission and upload
    )
    return [headline(summary, text, bold), bullets([*facts(summary, text, bold), *uploads])]


def _ranking_table(summary: Summary, text: Text) -> str:
    goal = summary.goal
    lines: list[list[object]] = [
        [
            place,
            text(entry.name),
            score(goal, s.estimate),
            interval(goal, s.low, s.high),
            "yes" if s.tied else "no",
            *(score(goal, value) for value in (s.cv, entry.train, entry.test)),
        ]
        for place, (entry, s) in enumerate(summary.ranked, 1)
    ]
    header = ["#", "model", "estimate", "95% interval", "tied", "cv", "train", "test"]
    shown = len(header) if summary.labelled_rows else -1
    return table(header[:shown], (line[:shown] for line in lines), (1,)) if lines else ""


def _reasons(summary: Summary, text: Text) -> str:
    needed = summary.conclusion.time_needed
    waiting = sorted((e.name for e in summary.entries if e.name in needed), key=needed.__getitem__)
    lines = [
        f"{text(e.name)} ({e.status}): {text(e.reason)}"
        for e in summary.entries
        if e.reason and e.name not in waiting
    ]
    if waiting:
        budgets = ", ".join(f"{text(name)} ({needed[name]:,})" for name in waiting)
        lines.append(
            "Skipped, since the time budget ran out. Repeating the command with about the --time in brackets "
            f"adds a family, and those before it: {budgets}."
        )
    for shortcut, what in _SHORTCUTS.items():
        if names := [entry.name for entry in summary.entries if shortcut in entry.shortcuts]:
            lines.append(
                f"For lack of time, {what}: {text(listing(names, 20))}. `harness search --out` with this "
                "folder refits them on all rows."
            )
    return bullets(lines)


def terminal(summary: Summary, has_files: bool = True) -> str:
    upload = plain(summary.folder.path / "submission.csv") if has_files else ""
    warnings = bullets(f"Warning: {plain(warning)}" for warning in summary.warnings)
    verdict, ranking = _verdict(summary, plain, "", upload), _ranking_table(summary, plain)
    parts = [*verdict, warnings, ranking, _reasons(summary, plain)]
    where = f" The full report is {plain(summary.folder.path / 'leaderboard.md')}." if has_files else ""
    return page([*parts, f"Scores are {direction(summary.goal)}.{where}"])


def _precision_and_recall(summary: Summary) -> Iterator[str]:
    goal, entries = summary.goal, [entry for entry, _ in summary.ranked]
    if not goal.classifies:
        return
    shown = [entry for place, entry in enumerate(entries) if place < _LEADERS or summary.is_own(entry)]
    which = (
        f"For the class {escape(goal.labels[goal.positive])}"
        if goal.task == "binary"
        else "Means over classes"
    )
    yield "## Precision and recall, out of fold" + ", weighted" * goal.weighted
    yield f"{which}." + " leaderboard.csv has every model's." * (len(shown) < len(entries))
    lines = ([escape(each.name), number(each.cv_precision), number(each.cv_recall)] for each in shown)
    yield table(["model", "precision", "recall"], lines)


def _operating_points(summary: Summary) -> Iterator[str]:
    goal, points = summary.goal, summary.operating_points
    if points is None or not summary.has_model or summary.entries[0].name == "baseline":
        return
    within = {share: points[points["flagged"] <= share + 1e-9].to_dict("records") for share in _FOLLOWED_UP}
    lines = [
        [
            f"{share:.0%}",
            f"{found[0]['threshold']:.12g}",
            *(f"{found[0][name]:.1%}" for name in ("flagged", "recall", "precision")),
            *([score(goal, found[0]["cost"])] if goal.costs else []),
        ]
        for share, found in within.items()
        if found
    ]
    header = [
        "follow up",
        "threshold",
        "flagged",
        "caught (recall)",
        "precision",
        *["cost per row"] * bool(goal.costs),
    ]
    yield "## If you can follow up only some rows"
    yield (
        f"Taking the rows that {escape(summary.entries[0].name)} rates highest catches this share of the "
        f"class {escape(goal.labels[goal.positive])}, out of fold{' and weighted' * goal.weighted}.\n"
        f"`predict --threshold` applies a cut, and {link('thresholds.csv', 'thresholds.csv')} has more."
    )
    yield table(header, lines, ()) if lines else "It gives over half of the rows its highest probability."


def _comparison(summary: Summary) -> Iterator[str]:
    goal = summary.goal
    shown = [0, 1, *([2, 3] if goal.classifies else []), 4, *([5, 6] if summary.test_rows else [])]
    lines = [
        [
            escape(e.name),
            score(goal, e.train),
            number(e.train_precision),
            number(e.train_recall),
            score(goal, s.cv),
            score(goal, e.test),
            "" if e.kaggle is None else f"{e.kaggle:g}",
        ]
        for e, s in summary.ranked
    ]
    header = ["model", "train", "train precision", "train recall", "cv", "test", "kaggle"]
    yield "## Train, test and Kaggle"
    yield table([header[n] for n in shown], ([line[n] for n in shown] for line in lines))
    notes = ["`train`: the final model on the rows it was fitted on. It flatters flexible models."]
    if summary.train_rows < len(summary.rows.y):
        notes[0] += f" It is measured on {summary.train_rows:,} random rows."
    if goal.classifies:
        notes.append("`train precision`, `train recall`: on the same rows, so they flatter too.")
    if goal.weighted:
        test = ", but for `test`, whose rows have no weights" * bool(
            summary.labelled_rows and not summary.test_is_weighted
        )
        notes.append(f"Every figure is weighted by {escape(summary.manifest.settings['weight'])}{test}.")
    if summary.test_rows:
        origin = summary.manifest.labels_origin or "the test labels, if there are any"
        notes.append(
            f"`test`: computed here, from {escape(origin)}. It is not a Kaggle score, and no choice used it."
        )
        notes.append(
            "`kaggle`: only what `harness record MODEL SCORE` stored, while that submission is unchanged."
        )
    yield bullets(notes)


def _chosen(entry: Entry, is_own: bool) -> str:
    if not entry.standing:
        return entry.status
    if entry.name == "ensemble" and len(entry.members) == 1:
        return f"{escape(entry.members[0].family)} alone, since no other model added to it"
    if entry.name == "ensemble":
        return "a blend of " + escape(listing(dict.fromkeys(trial.family for trial in entry.members), 12))
    if entry.name == "baseline":
        return "the same prediction for every row"
    config = entry.members[0].config
    if is_own and not config.keys() - {"preprocess", "target"}:
        return "your own estimator, as it was given"
    parts = [f"recipe {config['preprocess']}", parameters(config, but="preprocess")]
    if entry.refit and entry.refit.weights:
        parts.append(f"{entry.refit.zero_weights} of {entry.refit.weights} weights are zero")
    return escape("; ".join(part for part in parts if part))


def _reading(summary: Summary) -> Iterator[str]:
    manifest, rows = summary.manifest, summary.rows
    yield "## How the data was read"
    lines = [
        f"{count(len(rows.y), 'training row')}"
        + (f" and {count(summary.test_rows, 'test row')}." if summary.test_rows else "."),
        f"Task: {task_line(rows.goal, manifest.target, escape)}.",
        folds_line(rows)
        + " In Python, `harness.load(FOLDER).oof()` lists them." * bool((rows.folds < 0).any()),
    ]
    yield bullets([*lines, *map(escape, manifest.notes)])
    yield roles_table(manifest.roles, escape)
    yield "## To repeat this run"
    yield fenced(plain(manifest.command), "sh")
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    yield bullets(
        [f"Seed {manifest.identity['seed']}; data hash {manifest.data_hash}.", f"{escape(versions)}."]
    )


def markdown(summary: Summary, pictures: list[str]) -> str:
    parts = [f"# Which model predicts {escape(summary.manifest.target)}?"]
    parts += _verdict(summary, escape, "**", link("submission.csv", "submission.csv"))
    if summary.warnings:
        parts += ["**Warnings**", bullets(map(escape, summary.warnings))]
    parts.append(f"## Leaderboard: {direction(summary.goal)}")
    parts += [_ranking_table(summary, escape), _reasons(summary, escape)]
    if summary.ranked:
        columns = [
            "`estimate`: what to expect on new rows. It is `cv`, corrected for having kept the best of "
            "many trials.\n  The headline also allows for the choice among models, so it can differ from "
            "the first row's.",
            "The first row is the recommended one. The others follow by estimate.",
            "`95% interval`: where the true score plausibly lies.",
            "`tied`: whether the gap to the first row, measured on the same rows, could be chance.",
            "`cv`: the best trial's out-of-fold score. The search has inflated it.",
        ]
        parts += [
            bullets(columns),
            *_precision_and_recall(summary),
            *_operating_points(summary),
            *intervals_section(summary),
            *slices_section(summary),
            *importance_section(summary, _LEADERS, ""),
            *_comparison(summary),
            "## Pictures",
        ]
        parts += [f"![{Path(picture).stem}]({picture})" for picture in pictures]
    lines = (
        f"{link(each.name, f'models/{each.name}.md')}: {_chosen(each, summary.is_own(each))}"
        for each in summary.entries
    )
    return page([*parts, "## What was chosen", bullets(lines), *_reading(summary)])
