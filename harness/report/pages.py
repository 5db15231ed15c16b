"""Every file of the report, by its place in the run's folder."""

import json
from typing import Any

from harness.report.leaderboard import markdown
from harness.report.model_page import model_page
from harness.report.summary import Summary
from harness.report.text import inert


def verdict(summary: Summary) -> dict[str, Any]:
    """The content of summary.json."""
    ranking, goal, first = summary.ranking, summary.goal, summary.entries[0]
    return {
        "model": ranking and first.name,
        "metric": goal.metric_name,
        "estimate": ranking and ranking.estimate,
        "estimate_low": ranking and ranking.low,
        "estimate_high": ranking and ranking.high,
        "baseline": summary.baseline,
        "warnings": summary.warnings,
        "lower_is_better": goal.metric.sign < 0,
        "beats_baseline": bool(ranking and ranking.beats_baseline),
        "tied": [entry.name for entry, standing in summary.ranked if standing.tied],
        "cheapest_tie": summary.cheapest_tie and summary.cheapest_tie.name,
        "threshold": first.standing and first.standing.threshold,
        "test": first.test,
        "test_range": summary.test_range,
        "task": goal.task,
        "positive": goal.labels[goal.positive] if goal.task == "binary" else None,
        "rows": len(summary.rows.y),
    }


def pages(summary: Summary) -> dict[str, bytes]:
    from harness.report.pictures import pictures  # matplotlib takes a while to load.

    files = pictures(summary)
    table = summary.table()
    for name in ("model", "recipe", "parameters", "reason"):
        table[name] = table[name].map(inert)
    texts = {
        "leaderboard.md": markdown(summary, list(files)),
        "leaderboard.csv": table.to_csv(index=False, lineterminator="\n"),
        "summary.json": json.dumps(verdict(summary), indent=2, ensure_ascii=False) + "\n",
        **{f"models/{entry.name}.md": model_page(summary, entry) for entry in summary.entries},
    }
    files |= {name: text.encode(errors="replace") for name, text in texts.items()}
    files |= {
        f"submissions/{entry.name}.csv": entry.submission for entry in summary.entries if entry.submission
    }
    if summary.has_model and summary.entries[0].submission:
        files["submission.csv"] = summary.entries[0].submission
    return files
