"""The section on what each related table added."""

from collections.abc import Iterator
from typing import Any

from harness.report.phrases import interval, score, title
from harness.report.render.content import Block, Heading, Table, quoted
from harness.report.render.plots import Bar, bars
from harness.report.summary import Summary


def records(summary: Summary) -> list[dict[str, Any]]:
    """Return the key `related` of summary.json."""
    measured = {each.table: each for each in summary.conclusion.contributions}
    found = []
    for name, matched in summary.manifest.related.items():
        made = [column for column, origin in summary.manifest.generated.items() if origin.tables[-1] == name]
        used = [column for column in made if column in summary.features]
        gain = {key: getattr(measured.get(name), key, None) for key in ("gain", "low", "high")}
        found.append({"table": name, "matched": matched, "generated": made, "columns": used, **gain})
    return found


def facts(summary: Summary) -> Iterator[str]:
    goal = summary.goal
    for each in summary.conclusion.contributions:
        figures = f"{score(goal, each.gain)} (95% interval {interval(goal, each.low, each.high)})"
        if each.low > 0:
            yield f"The related table {quoted(each.table)} improves {title(goal)} by {figures}."
        else:
            yield f"The related table {quoted(each.table)} does not clearly improve {title(goal)}."


def sections(summary: Summary) -> Iterator[Block]:
    if not (found := records(summary)):
        return
    goal, measured = summary.goal, summary.conclusion.contributions
    yield Heading("What the related tables added")
    caption = "The gain was not measured, since no model could be scored again in time."
    if measured:
        caption = (
            f"The gain is how much better {title(goal)} is with a table's columns than without them, for one "
            f"model ({quoted(measured[0].model)}) on the same held-out rows. "
            "Without a table, those that are linked through it are gone too. Where two tables say the same, "
            "each can show a small gain."
        )
    yield f"{caption} Each fold chose its own summaries of events, and so did the final model."
    lines = [
        [
            quoted(each["table"]),
            f"{each['matched']:.0%}",
            f"{len(each['columns'])} of {len(each['generated'])}",
            "" if each["gain"] is None else score(goal, each["gain"]),
            "" if each["gain"] is None else interval(goal, each["low"], each["high"]),
        ]
        for each in found
    ]
    spans = [Bar(each.gain, each.low, each.high, each.low > 0) for each in measured]
    header = ["table", "rows with a match", "columns used", "gain", "95% interval"]
    yield Table(header, lines, bars=bars(spans, 0) if len(spans) == len(lines) else None)
