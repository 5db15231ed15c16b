"""Draws the pictures. Their background is opaque, so they read on light and dark pages alike."""

import io
import os
import sys
import warnings
from contextlib import suppress
from typing import Any

import numpy as np

# matplotlib fails on import if it lacks the backend that a notebook has named. Ours needs none.
_backend = None if "matplotlib" in sys.modules else os.environ.pop("MPLBACKEND", None)
from matplotlib import colormaps, font_manager, rcParams, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

if _backend:
    os.environ["MPLBACKEND"] = _backend
    with suppress(ValueError):
        rcParams["backend"] = _backend

from harness.report.phrases import direction
from harness.report.summary import Summary
from harness.report.text import shortened
from harness.stats.importance import Effect

_BLUE, _GREY, _ORANGE = "#1565c0", "#6e7781", "#d95f02"
_LINES = 8
# For the scripts that matplotlib's own font lacks. Those that are installed are used.
_FONTS = ("Noto Sans CJK JP", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Arial Unicode MS")


def pictures(summary: Summary) -> dict[str, bytes]:
    if not summary.ranked:
        return {}
    installed = set(font_manager.get_font_names())
    fonts = {"font.family": ["DejaVu Sans", *(name for name in _FONTS if name in installed)]}
    # A name may have letters that every font lacks.
    with warnings.catch_warnings(action="ignore"), style.context(["default", fonts]):
        drawn = {"estimates": _estimates(summary), "search": _progress(summary)}
        if summary.conclusion.importance and (effects := summary.conclusion.importance.effects):
            drawn = {"effects": _effects(summary, effects), **drawn}
    return {f"pictures/{name}.png": content for name, content in drawn.items()}


def _axes(height: float, left: float, right: float) -> Axes:
    # Fixed margins: an automatic layout would draw everything twice.
    figure = Figure(figsize=(8, height), dpi=110, facecolor="white")
    axes = figure.add_axes((left, 0.6 / height, right - left, 1 - 1.1 / height))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    axes.set_axisbelow(True)
    return axes


def _png(axes: Axes) -> bytes:
    buffer, figure = io.BytesIO(), axes.get_figure(root=True)
    assert figure
    figure.savefig(buffer, format="png", facecolor="white", metadata={"Software": None})
    return buffer.getvalue()


def _name(name: str, most: int = 24) -> str:
    return shortened(name, most).replace("$", r"\$")


def _estimates(summary: Summary) -> bytes:
    entries, standings = zip(*summary.ranked, strict=True)
    axes, places = _axes(1.4 + 0.28 * len(entries), 0.24, 0.97), np.arange(len(entries))
    tied = np.array([standing.tied for standing in standings])
    estimate, low, high = np.array([(s.estimate, s.low, s.high) for s in standings]).T
    for rows, colour, label in (
        (tied, _BLUE, "estimate, tied with first"),
        (~tied, _GREY, "estimate, not tied"),
    ):
        if rows.any():
            axes.hlines(places[rows], low[rows], high[rows], colour, linewidth=2)
            axes.plot(estimate[rows], places[rows], "o", color=colour, label=label)
    for name, marker, colour in (("train", "x", "black"), ("test", "D", _ORANGE)):
        values = np.array([getattr(entry, name) for entry in entries], dtype=float)
        if np.isfinite(values).any():
            axes.plot(values, places, marker, color=colour, markersize=5, label=name)
    if summary.baseline and summary.goal.metric.sign < 0 and high.max() > 2 * summary.baseline:
        axes.set_xlim(0, 1.5 * summary.baseline)  # One very poor model would compress the rest.
    axes.set_yticks(places, [_name(entry.name) for entry in entries])
    axes.set_ylim(len(entries) - 0.5, -0.5)
    axes.set_xlabel(f"{direction(summary.goal)} (bars: 95% interval)")
    spacing = {"columnspacing": 1, "handletextpad": 0.1}
    axes.legend(loc="lower center", bbox_to_anchor=(0.42, 1), ncols=4, frameon=False, **spacing)
    return _png(axes)


def _progress(summary: Summary) -> bytes:
    axes, sign = _axes(4, 0.11, 0.7), summary.goal.metric.sign
    searched = [entry for entry, _ in summary.ranked if entry.name not in ("baseline", "ensemble")][:_LINES]
    for entry in searched:
        best = sign * np.fmax.accumulate([sign * trial.cv for trial in entry.trials])
        axes.step(
            np.arange(1, len(best) + 1), best, ".-", where="post", color=colormaps["tab10"](len(axes.lines))
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("trials")
    title = f"Best cv so far, for the leading families ({direction(summary.goal)})"
    axes.set_title(title, loc="left", fontsize=11)
    if names := [_name(entry.name) for entry in searched]:
        axes.legend(axes.lines, names, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return _png(axes)


def _effects(summary: Summary, effects: list[Effect]) -> bytes:
    across = min(len(effects), 2 if len(effects) == 4 else 3)
    height = 0.6 + 2.6 * (down := -(-len(effects) // across))
    figure = Figure(figsize=(8, height), dpi=110, facecolor="white")
    margins = {"left": 0.1, "right": 0.98, "top": 1 - 0.9 / height, "bottom": 0.9 / height}
    grid, first = figure.add_gridspec(down, across, hspace=0.85, wspace=0.1, **margins), None
    for place, effect in enumerate(effects):
        axes = figure.add_subplot(grid[place], sharey=first)
        _effect(axes, effect, summary.manifest.roles[effect.column].name)
        axes.tick_params(labelsize=8, labelleft=place % across == 0)
        first = first or axes
    assert first
    goal, names = summary.goal, [_name(name, 14) for name in effects[0].means]
    what = {
        "regression": f"prediction of {_name(summary.manifest.target)}",
        "binary": f"probability of {names[0]}",
    }
    heading = (
        f"The mean {what.get(goal.objective.task, 'probability')} as one column changes, and the others stay"
    )
    figure.suptitle(heading, x=0.02, y=1 - 0.1 / height, ha="left", fontsize=11)
    if len(names) > 1:
        place_of: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0.02, 1 - 0.28 / height)}
        figure.legend(
            first.lines[: len(names)], names, ncols=6, frameon=False, fontsize=8, columnspacing=1, **place_of
        )
    return _png(first)


def _effect(axes: Axes, effect: Effect, role: str) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e6e6e6")
    is_line = len(effect.centres) > 1
    places = np.array(effect.centres if is_line else range(len(effect.levels)))
    if is_line and role == "date":
        places = (places * 86_400).astype("datetime64[s]")
    for number, means in enumerate(effect.means.values()):
        colour = colormaps["tab10"](number)
        axes.plot(places, means[: len(places)], "o-" if is_line else "o", color=colour, markersize=4)
    if not is_line:
        is_long = len(effect.levels) * max(map(len, effect.levels)) > 26
        slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
        axes.set_xticks(places, [_name(level, 14) for level in effect.levels], **slant)
        axes.set_xlim(-0.5, len(places) - 0.5)
    elif role == "date":
        axes.set_xticks(places[[0, -1]], np.datetime_as_string(places[[0, -1]], "D"))
        for label, side in zip(axes.get_xticklabels(), ("left", "right"), strict=True):
            label.set(horizontalalignment=side)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=role == "discrete"))
    axes.set_title(_name(effect.column) + " (length)" * (role == "text"), fontsize=10, loc="left")
