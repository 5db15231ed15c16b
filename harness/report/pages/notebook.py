"""A run's verdict and leaderboard, as a notebook shows them."""

import base64

import pandas as pd
from markupsafe import escape

from harness.report.pages.main_page import report
from harness.report.pages.run_files import leaderboard_table
from harness.report.phrases import decision_lines
from harness.report.render.content import quoted
from harness.report.render.html import inline, svg
from harness.report.render.markdown import pictures
from harness.report.sections.verdict import facts, headline, terms
from harness.report.sections.warnings import warnings_of
from harness.report.summary import Summary

_COLUMNS = ["model", "status", "estimate", "estimate_low", "estimate_high", "tied_with_best", "cv"]
_COLUMNS += ["cv_precision", "cv_recall", "train", "test", "trials", "reason"]


def notebook_html(summary: Summary) -> str:
    lines = decision_lines(summary.manifest.decisions)
    lines += [*facts(summary), *(f"Warning: {quoted(warning)}" for warning in warnings_of(summary))]
    top = inline(f"{headline(summary)} {terms(summary)}")
    items = "".join(f"<li>{inline(line)}</li>" for line in lines)
    table = leaderboard_table(summary)[_COLUMNS].dropna(axis=1, how="all").astype(object)
    rendered = table.map(lambda cell: "" if pd.isna(cell) else cell).to_html(
        index=False, float_format="{:.4g}".format
    )
    content = f"<p>{top}</p><ul>{items}</ul>{rendered}{_pictures(summary)}"
    # The class keeps a notebook from reading text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _pictures(summary: Summary) -> str:
    """Each is an image, which a notebook shows even if it does not trust the output."""
    images = []
    for plot in pictures(list(report(summary))).values():
        content = base64.b64encode(svg(plot).encode(errors="replace")).decode()
        images.append(f'<img alt="{escape(plot.title)}" src="data:image/svg+xml;base64,{content}">')
    return "".join(images)
