"""Renders leaderboard.md, and the part of it that the terminal gets."""

from collections.abc import Iterator
from pathlib import Path

from harness.errors import count, listing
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

_SHORTCUTS = {
    "fold": "these use a model as it was scored, fitted without the held-out rows",
    "cut": "these use a refit that stopped before its last round",
}


def _verdict(summary: Summary, text: Text, bold: str, upload: str) -> Iterator[str]:
    ranking, goal, first = summary.ranking, summary.goal, summary.entries[0]
    if not ranking or not summary.has_model:
        yield f"{bold}No model could be fitted.{bold} The reasons are below."
        return
    expectation = (
        f"Expect {goal.metric.title} {bold}{score(goal, ranking.estimate)}{bold} on new rows (95% interval "
        f"{interval(goal, ranking.low, ranking.high)}{'; lower is better' if goal.metric.sign < 0 else ''})."
    )
    if ranking.beats_baseline:
        yield f"{bold}Use {text(first.name)}.{bold} {expectation}"
    else:
        yield (
            f"{bold}NOTHING BEATS THE BASELINE. Rely on none of these models.{bold}\n"
            f"First is {text(first.name)}. {expectation}"
        )
    ties = [entry.name for entry, standing in summary.ranked[1:] if standing.tied]
    facts = ["No other model ties with it."]
    if ties and summary.cheapest_tie:
        cheapest = text(summary.cheapest_tie.name)
        facts = [f"Tied with it: {text(listing(ties, 5))}.\n  The cheapest of the tied models is {cheapest}."]
    if summary.passed_over:
        facts.append(_why_not_first(summary, text))
    if summary.baseline is not None and first.name != "baseline":
        facts.append(f"The baseline, which ignores every column, scores {score(goal, summary.baseline)}.")
    if (threshold := ranking.standings[0].threshold) is not None:
        positive = text(goal.labels[goal.positive])
        facts.append(f"It predicts {positive} from a probability of {threshold:.3f}, a tuned threshold.")
    if span := summary.test_range:
        rows = summary.labelled_rows or summary.test_rows
        line = f"On {count(rows, 'test row')}, expect {interval(goal, *span)}."
        if first.test is not None:
            side = "inside" if summary.test_is_in_range else f"{bold}outside{bold}"
            line += f" It scored {score(goal, first.test)}, {side} that range."
        facts.append(line)
    if summary.rows.folds.min() < 0 and summary.rows.times is None:
        facts.append(f"Every model was scored on the same {len(summary.rows.predicted):,} held-out rows.")
    if first.submission and upload:
        facts.append(f"The file to upload is {upload}.")
    yield bullets(facts)


def _why_not_first(summary: Summary, text: Text) -> str:
    names, first = summary.passed_over, summary.entries[0].name
    reasons = {
        "baseline": "no model beats the baseline by more than chance, allowing for the choice among them",
        "ensemble": "the best of many is partly lucky, and picking it does not clearly beat the ensemble",
    }
    reason = reasons.get(first, f"the rule that the headline scores picks a family by `cv`: {text(first)}")
    verb = "has" if len(names) == 1 else "have"
    return f"{text(listing(names, 5))} {verb} a better estimate, but {reason}."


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
        which = "of the positive class" if goal.task == "binary" else "averaged over the classes"
        notes.append(f"`train precision`, `train recall`: on the same rows, {which}.")
    if summary.test_rows:
        origin = summary.manifest.labels_origin or "the test labels, if there are any"
        notes.append(
            f"`test`: computed here, from {escape(origin)}. It is not a Kaggle score, and no choice used it."
        )
        notes.append(
            "`kaggle`: only what `harness record MODEL SCORE` stored, while that submission is unchanged."
        )
    yield bullets(notes)


def _chosen(entry: Entry) -> str:
    if not entry.standing:
        return entry.status
    if entry.name == "ensemble" and len(entry.members) == 1:
        return f"{escape(entry.members[0].family)} alone, since no other model added to it"
    if entry.name == "ensemble":
        return "a blend of " + escape(listing(dict.fromkeys(trial.family for trial in entry.members), 12))
    if entry.name == "baseline":
        return "the same prediction for every row"
    config = entry.members[0].config
    parts = [f"recipe {config['preprocess']}", parameters(config, but="preprocess")]
    if entry.refit and entry.refit.weights:
        parts.append(f"{entry.refit.zero_weights} of {entry.refit.weights} weights are zero")
    return escape("; ".join(part for part in parts if part))


def _reading(summary: Summary) -> Iterator[str]:
    manifest, rows = summary.manifest, summary.rows
    yield "## How the data was read"
    facts = [
        f"{count(len(rows.y), 'training row')}"
        + (f" and {count(summary.test_rows, 'test row')}." if summary.test_rows else "."),
        f"Task: {task_line(rows.goal, manifest.target, escape)}.",
        folds_line(rows)
        + " In Python, `harness.load(FOLDER).oof()` lists them." * bool((rows.folds < 0).any()),
    ]
    yield bullets([*facts, *map(escape, manifest.notes)])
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
        parts += [bullets(columns), *_comparison(summary), "## Pictures"]
        parts += [f"![{Path(picture).stem}]({picture})" for picture in pictures]
    lines = (f"{link(each.name, f'models/{each.name}.md')}: {_chosen(each)}" for each in summary.entries)
    return page([*parts, "## What was chosen", bullets(lines), *_reading(summary)])
