"""The report's sections in their order, and the part of them that the terminal gets."""

from collections.abc import Iterator

from harness.base.errors import column_listing, count
from harness.base.shell import command_line
from harness.report.phrases import called, decision_lines, direction, listed_roles, roles_table, weighting
from harness.report.render.content import Block, Box, Bullets, Code, Gallery, Heading, link, quoted
from harness.report.render.markdown import terminal
from harness.report.render.text import plain
from harness.report.sections import (
    constraints,
    diagnosis,
    fairness,
    leaderboard,
    learning,
    printed,
    related,
    validation,
    verdict,
)
from harness.report.sections.warnings import warnings_of
from harness.report.summary import Summary

_LISTED_COLUMNS = 30


def question(summary: Summary) -> str:
    return f"Which model predicts {quoted(summary.manifest.target)}?"


def report(summary: Summary) -> Iterator[Block]:
    """Yield the content of both leaderboard.md and report.html."""
    is_useful = summary.has_model and summary.ranking and summary.ranking.beats_baseline
    yield Heading(question(summary), 1)
    yield Box("decision" if is_useful else "caution", "", [verdict.headline(summary), verdict.terms(summary)])
    if decisions := decision_lines(summary.manifest.decisions, ""):
        yield Box("decided", "What harness decided", [Bullets(decisions)])
    if warnings := warnings_of(summary):
        yield Box("warnings", "Warnings", [Bullets([quoted(warning) for warning in warnings])])
    if decisions or warnings:
        yield "**About this result**"  # Or Markdown would join the two lists.
    yield Bullets(
        [
            *verdict.facts(summary),
            *related.facts(summary),
            *_submission(summary, link("submission.csv", "submission.csv")),
            *summary.wording.next_step(summary, "FOLDER"),
        ]
    )
    yield from leaderboard.leaders(summary)
    if entry := printed.printed_entry(summary):
        yield from printed.whole_model(summary, entry, is_drawn=True)
    if summary.has_model and summary.groups is not None:
        yield from fairness.sections(
            summary.groups,
            summary.wording,
            f"held-out rows{weighting(summary.goal)}",
            summary.conclusion.proxies,
        )
    if summary.has_model:
        yield from related.sections(summary)
        yield from learning.sections(summary)
        yield from summary.wording.sections(summary)
        yield Heading(f"Errors of {called(summary.entries[0].name)}")
        yield summary.wording.held_out
        yield Gallery("errors", summary.wording.errors(summary))
        yield from diagnosis.importance(summary)
        yield from diagnosis.effects(summary)
        yield from diagnosis.weak_slices(summary)
        if summary.validation:
            yield Heading("On the test rows")
            yield from validation.sections(summary.manifest, summary.validation, level=3)
    if summary.ranked:
        yield from leaderboard.every_model(summary)
    yield from constraints.sections(summary)
    yield from leaderboard.model_links(summary)
    yield from _reading(summary)
    yield Heading("To repeat this run")
    yield Code(plain(summary.manifest.command), "sh")
    yield provenance(summary)


def for_terminal(summary: Summary, has_files: bool = True) -> str:
    folder, facts = summary.folder.path, [*verdict.facts(summary), *related.facts(summary)]
    ending = (
        f"Scores are {direction(summary.goal)}. `estimate` is the score to expect on new rows.\n`cv` is the "
        "best cross-validation score and `train` the score on the training rows: both flatter a model."
    )
    if has_files:
        facts += _submission(summary, quoted(folder / "submission.csv"))
        facts += summary.wording.next_step(summary, quoted(command_line([folder])))
        page = quoted(folder / "leaderboard.md")
        ending += f"\nThe full report is {page}. To send it to someone, take report.html beside it."
    header = [*leaderboard.RANKING, "train", *(["test"] if summary.labelled_rows else [])]
    return terminal(
        [
            f"{verdict.headline(summary)}\n{verdict.terms(summary)}".strip(),
            Bullets(decision_lines(summary.manifest.decisions)),
            Bullets(facts),
            Bullets([f"Warning: {quoted(warning)}" for warning in warnings_of(summary)]),
            leaderboard.ranking_table(summary, header, summary.entries),
            Bullets(list(leaderboard.missing_models(summary))),
            ending,
        ]
    )


def _submission(summary: Summary, file: str) -> Iterator[str]:
    if summary.has_model and summary.entries[0].submission:
        name = called(summary.entries[0].name)
        upload = ", which is the file to upload" if summary.is_competition else ""
        yield f"The predictions of {name} for the test rows are in {file}{upload}."


def data_facts(summary: Summary) -> list[str]:
    test = f" and {count(summary.test_rows, 'test row')}" if summary.test_rows else ""
    folds = summary.wording.folds(summary.rows, summary.manifest.settings.get("gap"))
    if (summary.rows.folds < 0).any():
        folds += " In Python, `harness.load(FOLDER).oof()` lists them."
    task = summary.wording.task(summary.manifest.target)
    return [f"{summary.wording.size(summary.rows)}{test}.", f"Task: {task}.", folds]


def _reading(summary: Summary) -> Iterator[Block]:
    roles = listed_roles(summary.manifest.roles)
    yield Heading("How the data was read")
    yield Bullets([*data_facts(summary), *map(quoted, summary.manifest.notes)])
    if len(roles) <= _LISTED_COLUMNS:
        yield roles_table(roles)
        return
    by_role: dict[str, list[str]] = {}
    for name, role in roles.items():
        by_role.setdefault(role.name, []).append(name)
    yield "The columns by role. `harness validate` lists each, with the reason."
    yield Bullets(
        [f"{role} ({len(names):,}): {quoted(column_listing(names, 12))}" for role, names in by_role.items()]
    )


def provenance(summary: Summary) -> str:
    manifest = summary.manifest
    versions = ", ".join(f"{name} {version}" for name, version in manifest.versions.items())
    return f"Seed {manifest.identity['seed']}; data hash {manifest.data_hash}.\n{quoted(versions)}."
