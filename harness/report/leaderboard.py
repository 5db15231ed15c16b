"""Renders leaderboard.md, and the part of it that the terminal gets."""

from collections.abc import Iterator

from harness.base.errors import listing
from harness.report import notes
from harness.report.diagnosis import intervals_section, leading_columns, slices_section
from harness.report.phrases import direction, interval, roles_table, score
from harness.report.summary import Entry, Summary
from harness.report.text import bullets, escape, fenced, link, number, page, plain, table
from harness.report.verdict import facts, headline
from harness.stats.ranking import Standing

_LEADERS, _LISTED_COLUMNS = 5, 30
_FOLLOWED_UP = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
_PICTURES = {
    "estimates": "Each model's estimate and interval, beside its training and test scores",
    "effects": "How the prediction moves with each leading column",
    "search": "The best cross-validated score so far, by trial",
}
_RANKING = ["#", "model", "estimate", "95% interval", "tied", "cv"]


def _submission(summary: Summary, file: str) -> list[str]:
    line = (
        f"The file to upload is {file}."
        if summary.is_competition
        else f"The test rows' predictions are in {file}."
    )
    return [line] * bool(summary.has_model and summary.entries[0].submission)


def _cells(summary: Summary, entry: Entry, standing: Standing) -> dict[str, object]:
    """Returns a model's figures, by the header of their column."""
    goal = summary.goal
    scores = {"estimate": standing.estimate, "cv": standing.cv, "train": entry.train, "test": entry.test}
    return {
        "#": [each.name for each in summary.entries].index(entry.name) + 1,
        "model": escape(entry.name),
        **{name: score(goal, value) for name, value in scores.items()},
        "95% interval": interval(goal, standing.low, standing.high),
        "tied": "yes" if standing.tied else "no",
        "precision": number(entry.cv_precision),
        "recall": number(entry.cv_recall),
        "train precision": number(entry.train_precision),
        "train recall": number(entry.train_recall),
        "kaggle": "" if entry.kaggle is None else f"{entry.kaggle:g}",
    }


def _table(header: list[str], lines: list[dict[str, object]]) -> str:
    cells = [[line[name] for name in header] for line in lines]
    return table(header, cells, [header.index("model")]) if lines else ""


def terminal(summary: Summary, has_files: bool = True) -> str:
    folder = summary.folder.path
    lines = [_cells(summary, *row) | {"model": plain(row[0].name)} for row in summary.ranked]
    where = f" The full report is {plain(folder / 'leaderboard.md')}; to send it, take report.html beside it."
    return page(
        [
            headline(summary, plain, ""),
            bullets(
                [
                    *facts(summary, plain, ""),
                    *_submission(summary, plain(folder / "submission.csv")) * has_files,
                ]
            ),
            bullets(f"Warning: {plain(warning)}" for warning in summary.warnings),
            _table([*_RANKING, "train", *["test"] * bool(summary.labelled_rows)], lines),
            bullets(notes.missing_models(summary, plain)),
            f"Scores are {direction(summary.goal)}.{where * has_files}",
        ]
    )


def _leaders(summary: Summary) -> Iterator[str]:
    goal = summary.goal
    lines = [
        _cells(summary, entry, standing)
        for place, (entry, standing) in enumerate(summary.ranked)
        if place < _LEADERS or summary.is_own(entry) or entry.name == "baseline"
    ]
    yield f"## Leaderboard: {direction(goal)}"
    yield _table([*_RANKING, *["precision", "recall"] * bool(goal.objective.labels)], lines)
    columns = [
        f"The first row is the recommended one. {notes.composition(summary, escape)}".strip(),
        "`estimate`: what to expect on new rows. It is `cv`, the best trial's out-of-fold score, corrected "
        "for the search.\n  The headline also allows for the choice among models, so it can differ from the "
        "first row's.",
        "`tied`: whether the gap to the first row, measured on the same rows, could be chance.",
    ]
    if bool(goal.objective.labels):
        which = (
            f"for the class {escape(goal.objective.positive_label)}"
            if goal.objective.task == "binary"
            else "means over classes"
        )
        columns.append(f"`precision`, `recall`: out of fold{', weighted' * goal.weighted}, {which}.")
    yield bullets([*columns * bool(lines), *notes.missing_models(summary, escape)])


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
            *([score(goal, found[0]["cost"])] if goal.objective.costs else []),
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
        *["cost per row"] * bool(goal.objective.costs),
    ]
    yield "## If you can follow up only some rows"
    yield (
        f"Taking the rows that {escape(summary.entries[0].name)} rates highest catches this share of the "
        f"class {escape(goal.objective.positive_label)}, out of fold{' and weighted' * goal.weighted}.\n"
        f"`predict --threshold` applies a cut, and {link('thresholds.csv', 'thresholds.csv')} has more."
    )
    yield table(header, lines, ()) if lines else "It gives over half of the rows its highest probability."


def _every_model(summary: Summary) -> Iterator[str]:
    has_kaggle = summary.is_competition and bool(summary.test_rows)
    header = [
        "model",
        "estimate",
        "train",
        *["train precision", "train recall"] * bool(summary.goal.objective.labels),
    ]
    header += ["test"] * bool(summary.labelled_rows) + ["kaggle"] * has_kaggle
    kaggle = (
        "`kaggle`: blank until you upload a submission and run `harness record MODEL SCORE`. It shows while "
        "that file is unchanged."
    )
    yield "## Every model: train, test and Kaggle" if has_kaggle else "## Every model"
    yield _table(header, [_cells(summary, *row) for row in summary.ranked])
    yield bullets([*notes.score_notes(summary, escape), *[kaggle] * has_kaggle])


def _roles(summary: Summary) -> str:
    if len(summary.manifest.roles) <= _LISTED_COLUMNS:
        return roles_table(summary.manifest.roles, escape)
    lines = (
        f"{role} ({len(names):,}): {escape(listing(names, 12))}"
        for role, names in summary.columns_by_role.items()
    )
    return f"The columns by role. `harness validate` lists each, with the reason.\n\n{bullets(lines)}"


def markdown(summary: Summary, pictures: list[str]) -> str:
    def picture(name: str) -> str:
        return f"![{_PICTURES[name]}](pictures/{name}.png)" * (f"pictures/{name}.png" in pictures)

    submission = _submission(summary, link("submission.csv", "submission.csv"))
    parts = [f"# Which model predicts {escape(summary.manifest.target)}?", headline(summary, escape, "**")]
    parts.append(bullets([*facts(summary, escape, "**"), *submission]))
    if summary.warnings:
        parts += ["**Warnings**", bullets(map(escape, summary.warnings))]
    parts += _leaders(summary)
    if summary.ranked:
        parts += [picture("estimates"), *_operating_points(summary), *intervals_section(summary)]
        parts += [*slices_section(summary), *leading_columns(summary), picture("effects")]
        parts += [*_every_model(summary), picture("search")]
    links = ", ".join(link(entry.name, f"models/{entry.name}.md") for entry in summary.entries)
    return page(
        [
            *parts,
            f"Each model's parameters are on its page: {links}.",
            "## How the data was read",
            bullets(notes.reading(summary, escape)),
            _roles(summary),
            "## To repeat this run",
            fenced(plain(summary.manifest.command), "sh"),
            notes.provenance(summary, escape),
            f"To send this report to someone, take {link('report.html', 'report.html')}: it is one file.",
        ]
    )
