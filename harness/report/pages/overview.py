"""The pages of a run of several targets: each one's verdict, and one submission for them all."""

import io
import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import pandas as pd

from harness.question.output import side_by_side
from harness.report.pages import main_page
from harness.report.pages import run_files as of_one
from harness.report.phrases import decision_lines, direction, interval, score
from harness.report.render.content import Block, Box, Bullets, Code, Heading, Table, link, quoted
from harness.report.render.csv import csv_text
from harness.report.render.html import html
from harness.report.render.markdown import markdown, terminal
from harness.report.render.text import plain
from harness.report.sections.verdict import facts, headline, terms
from harness.report.sections.warnings import warnings_of
from harness.report.summary import Summary
from harness.store.folder import Folder
from harness.store.targets import Targets


def _table(targets: Targets, summaries: list[Summary]) -> Table:
    lines = []
    for name, summary in zip(targets.names, summaries, strict=True):
        if summary.ranking:
            goal, (entry, standing) = summary.goal, summary.advised
            figures = summary.ranking if entry is summary.entries[0] else standing
            scores = score(goal, figures.estimate), interval(goal, figures.low, figures.high)
            lines.append(
                [quoted(name), quoted(entry.name), direction(goal), *scores, score(goal, summary.baseline)]
            )
    return Table(["target", "model", "metric", "estimate", "95% interval", "baseline"], lines, (0, 1, 2))


def _blocks(targets: Targets, summaries: list[Summary], folder: Folder | None) -> Iterator[Block]:
    yield _table(targets, summaries)
    yield (
        "Each target has a model of its own, and none is a feature of another. The estimate is the score "
        "to expect on new rows."
    )
    for name, summary in zip(targets.names, summaries, strict=True):
        yield Heading(quoted(name))
        is_useful = summary.ranking and summary.ranking.beats_baseline
        yield Box("decision" if is_useful else "caution", "", [headline(summary), terms(summary)])
        lines = decision_lines(summary.manifest.decisions)
        lines += [*(f"Warning: {quoted(warning)}" for warning in warnings_of(summary)), *facts(summary)]
        if folder:
            page = (summary.folder.path.relative_to(folder.path) / "leaderboard.md").as_posix()
            lines.append(f"The full report on this target is {link(page, page)}, with report.html beside it.")
        yield Bullets(lines)


def _whole(targets: Targets, summaries: list[Summary], title: str) -> Iterator[Block]:
    """The page to send has each target's whole report, since its reader has no other file."""
    yield Heading(title, 1)
    yield from islice(_blocks(targets, summaries, None), 2)
    for summary in summaries:
        for block in main_page.report(summary):
            yield replace(block, level=min(block.level + 1, 4)) if isinstance(block, Heading) else block


def for_terminal(targets: Targets, summaries: list[Summary], folder: Folder | None) -> str:
    ending = [f"This overview is {quoted(folder.path / 'leaderboard.md')}."] if folder else []
    return terminal([*_blocks(targets, summaries, folder), *ending])


def leaderboard_table(targets: Targets, summaries: list[Summary]) -> pd.DataFrame:
    tables = (of_one.leaderboard_table(summary) for summary in summaries)
    return pd.concat(
        [each.assign(target=name) for name, each in zip(targets.names, tables, strict=True)],
        ignore_index=True,
    )


def verdict(targets: Targets, summaries: list[Summary]) -> dict[str, Any]:
    return {"targets": dict(zip(targets.names, map(of_one.verdict, summaries), strict=True))}


def pages(targets: Targets, folder: Folder, summaries: list[Summary]) -> dict[str, bytes]:
    title = f"Which models predict these {len(summaries)} targets?"
    blocks = [
        Heading(title, 1),
        *_blocks(targets, summaries, folder),
        Heading("To repeat this run"),
        Code(plain(targets.command), "sh"),
    ]

    texts = {
        "leaderboard.md": markdown(blocks),
        "report.html": html(_whole(targets, summaries, title), title),
        "leaderboard.csv": csv_text(leaderboard_table(targets, summaries)),
        "summary.json": json.dumps(verdict(targets, summaries), indent=2, ensure_ascii=False) + "\n",
    }
    if all(files := [summary.entries[0].submission or b"" for summary in summaries]):
        joined = side_by_side(
            [pd.read_csv(io.BytesIO(each), dtype=str, keep_default_na=False) for each in files], targets.names
        )
        if sorted(targets.sample_header) == sorted(joined.columns):
            joined = joined[targets.sample_header]
        texts["submission.csv"] = csv_text(joined, as_read=joined.columns, keeps_header=True)
    return {name: text.encode(errors="replace") for name, text in texts.items()}
