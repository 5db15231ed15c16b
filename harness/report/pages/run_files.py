"""Every file of the report, by its place in the run's folder."""

import json
from typing import Any

import numpy as np
import pandas as pd

from harness.report.pages import main_page
from harness.report.pages.model_page import model_page
from harness.report.phrases import parameters
from harness.report.render.content import link
from harness.report.render.csv import csv_text
from harness.report.render.html import html, svg
from harness.report.render.markdown import markdown, pictures
from harness.report.sections import learning, printed, related
from harness.report.sections.warnings import warnings_of
from harness.report.summary import Entry, Summary


def verdict(summary: Summary) -> dict[str, Any]:
    """Return the content of summary.json."""
    ranking, goal, first = summary.ranking, summary.goal, summary.entries[0]
    free = summary.conclusion.unconstrained
    return {
        "model": ranking and first.name,
        "metric": goal.metric_name,
        "estimate": ranking and ranking.estimate,
        "estimate_low": ranking and ranking.low,
        "estimate_high": ranking and ranking.high,
        "baseline": summary.baseline,
        "warnings": warnings_of(summary),
        "decisions": [
            {key: getattr(each, key) for key in ("kind", "column", "reason", "undo")}
            for each in summary.manifest.decisions
            if each.changes
        ],
        "shuffled": summary.conclusion.shuffled and vars(summary.conclusion.shuffled),
        "lower_is_better": goal.metric.sign < 0,
        "beats_baseline": bool(ranking and ranking.beats_baseline),
        "tied": [entry.name for entry, standing in summary.ranked if standing.tied],
        "cheapest_tie": summary.cheapest_tie and summary.cheapest_tie.name,
        "threshold": first.standing and summary.wording.threshold(first.standing.threshold),
        "test": first.test,
        "test_range": summary.test_range,
        "task": goal.objective.task,
        "rows": len(summary.rows.y),
        **summary.wording.summary_keys(summary),
        "columns": summary.manifest.columns,
        **({"related": related.records(summary)} if summary.manifest.related else {}),
        "constraints": summary.manifest.constraints.flags,
        "constraint_cost": free and dict(zip(("cost", "low", "high"), free.cost, strict=True)),
        "weighted": goal.weighted,
        "precision": first.cv_rates.get("precision"),
        "recall": first.cv_rates.get("recall"),
        "keep": summary.advised[0].name if summary.ranked and summary.is_own(summary.advised[0]) else None,
        "against": {
            each.name: dict(zip(("difference", "low", "high"), each.gap or (), strict=False))
            | {"beaten": summary.beats(each)}
            for _, each in summary.own
        },
    }


def leaderboard_table(summary: Summary) -> pd.DataFrame:
    """Return the content of leaderboard.csv."""
    lines = [_line(place, entry, summary) for place, entry in enumerate(summary.entries, 1)]
    table = pd.DataFrame(lines)
    types: dict[str, Any] = dict.fromkeys(table.loc[:, "train":"seconds"].columns, float)
    table["weighted"] = summary.goal.weighted
    footprints = np.array([entry.footprint or (np.nan, np.nan) for entry in summary.entries])
    table["megabytes"], table["predict_seconds"] = (
        [float(f"{each:.2g}") for each in part] for part in footprints.T
    )

    types |= {"cv_precision": float, "cv_recall": float}
    types |= {"rank": "Int64", "trials": "Int64", "tied_with_best": "boolean", "zero_weights": "Int64"}
    return table.astype(types)


def _line(place: int, entry: Entry, summary: Summary) -> dict[str, Any]:
    standing, is_blend = entry.standing or entry.rival, entry.name == "ensemble"
    config = entry.members[0].config if entry.members and not is_blend else {}
    return {
        "rank": entry.standing and place,
        "model": entry.name,
        "status": entry.status,
        "metric": summary.goal.metric_name,
        "train": entry.train,
        "train_precision": entry.train_rates.get("precision"),
        "train_recall": entry.train_rates.get("recall"),
        "cv": standing and standing.cv,
        "estimate": standing and standing.estimate,
        "estimate_low": standing and standing.low,
        "estimate_high": standing and standing.high,
        "tied_with_best": entry.standing and entry.standing.tied,
        "test": entry.test,
        "kaggle": entry.kaggle,
        "trials": None if is_blend else len(entry.trials),
        "seconds": None if is_blend else round(entry.seconds, 3),
        "recipe": config.get("preprocess"),
        "parameters": parameters(config, but="preprocess") or None,
        "threshold": standing and summary.wording.threshold(standing.threshold),
        "zero_weights": entry.final_fit.zero_weights if entry.final_fit and not is_blend else None,
        "reason": entry.reason or None,
        "cv_precision": entry.cv_rates.get("precision"),
        "cv_recall": entry.cv_rates.get("recall"),
    }


def importance_table(summary: Summary) -> pd.DataFrame:
    found = summary.conclusion.importance
    margins, losses = (found.margins, found.losses) if found else ({}, {})
    lines = [(name, loss, loss - margins[name], loss + margins[name]) for name, loss in losses.items()]
    return pd.DataFrame(lines, columns=["column", "importance", "low", "high"])


def slices_table(summary: Summary) -> pd.DataFrame:
    lines = [
        (s.column, s.value, s.rows, s.score, s.low, s.high, s.flagged, s.others, s.bias, s.why_flagged)
        for s in (summary.conclusion.slices.found if summary.conclusion.slices else [])
    ]
    header = ["column", "value", "rows", "score", "low", "high", "flagged", "others", "bias", "why"]
    return pd.DataFrame(lines, columns=header)


def pages(summary: Summary) -> dict[str, bytes]:
    report = list(main_page.report(summary))
    sending = f"To send this report to someone, take {link('report.html', 'report.html')}: it is one file."

    texts = {
        "leaderboard.md": markdown([*report, sending]),
        "report.html": html(report, main_page.question(summary)),
        **{path: svg(plot) for path, plot in pictures(report).items()},
        "summary.json": json.dumps(verdict(summary), indent=2, ensure_ascii=False) + "\n",
        **{
            f"models/{entry.name}.md": markdown(model_page(summary, entry), "../")
            for entry in summary.entries
        },
    }
    tables = {
        "leaderboard": leaderboard_table(summary),
        "importance": importance_table(summary),
        "slices": slices_table(summary),
    }
    tables |= summary.wording.tables(summary)
    if entry := printed.printed_entry(summary):
        tables["model_table"] = pd.DataFrame(printed.lines_of(entry))
    if curve := summary.conclusion.curve:
        tables["learning_curve"] = learning.csv_table(curve)
    if summary.groups is not None:
        tables["groups"] = summary.groups
    texts |= {f"{name}.csv": csv_text(each) for name, each in tables.items()}
    files = {name: text.encode(errors="replace") for name, text in texts.items()}
    files |= {f"submissions/{each.name}.csv": each.submission for each in summary.entries if each.submission}
    if summary.has_model and summary.entries[0].submission:
        files["submission.csv"] = summary.entries[0].submission
    return files
