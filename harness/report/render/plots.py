"""Places values on axes, in percent, so that a picture fits any width and its text keeps its size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from harness.base.arrays import Array
from harness.report.render.text import text_width, wrapped

Format = Callable[[float], str]
Lines = list[tuple[int, str]]  # Of text, each with its height on the picture.
# In pixels: the narrowest picture, on a phone; an average letter; a line of text.
_NARROWEST, _LETTER, _LINE = 325, 7, 18


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    label: str
    ticks: Sequence[tuple[float, str]]  # The value, and its text.

    def place(self, values: Any) -> Any:
        return np.round(
            np.clip((np.asarray(values, float) - self.low) / (self.high - self.low), 0, 1) * 100, 2
        )

    def spaced(self, pixels: float) -> Sequence[tuple[float, str]]:
        """Return every tick or, if their texts would meet on so wide an axis, every other one, and so on."""
        ticks = self.ticks
        needed = _LETTER * max((len(text) for _, text in ticks), default=0) + 3
        while len(ticks) > 1 and (ticks[1][0] - ticks[0][0]) / (self.high - self.low) * pixels < needed:
            ticks = ticks[::2]
        return ticks


def axis(values: Any, label: str, text: Format | None = None, steps: int = 4) -> Axis:
    """Return an axis that holds the finite values, with up to so many steps between round ticks."""
    finite = np.asarray(values, float)[np.isfinite(np.asarray(values, float))]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    if high - low <= 1e-12 * abs(high):
        low, high = low - (abs(low) / 10 or 1), high + (abs(high) / 10 or 1)
    margin = (high - low) / 40
    low, high = low - margin, high + margin
    power = math.floor(math.log10((high - low) / (steps + 1)))
    step = next(n * 10.0**power for n in (1, 2, 2.5, 5, 10) if (high - low) / (n * 10.0**power) <= steps + 1)
    ticks = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step + 0.0
    size = max(abs(low), abs(high))
    units = [(1e9, 1e9, "B"), (1e6, 1e6, "M"), (5e3, 1e3, "k")]  # From which size, and the scale.
    fitting = ((scale, suffix) for least, scale, suffix in units if size >= least and step >= scale / 100)
    scale, suffix = next(fitting, (1, ""))

    def usual(tick: float) -> str:
        return (
            f"{tick / scale:{',' if size / scale >= 1e4 else ''}.12g}{suffix}"
            if tick and size < 1e13
            else f"{tick:.4g}"
        )

    return Axis(low, high, label, [(tick, (text or usual)(tick)) for tick in ticks.tolist()])


def share_axis(label: str) -> Axis:
    return axis([0, 1], label, percent)


@dataclass(frozen=True)
class Series:
    name: str
    x: Array | Sequence[float]
    y: Array | Sequence[float]
    style: Literal["line", "points", "line points", "cloud", "guide", "spans"] = "line"  # Spans join pairs.


@dataclass(frozen=True)
class Layout:
    """Where a plot's parts go. `left` and the legend's places across are percentages; the rest, pixels."""

    title: Lines
    y_label: Lines
    left: int
    top: int
    height: int
    x_ticks: Sequence[tuple[float, str]]
    x_label: Lines
    legend: list[tuple[int, int, Lines]]  # The series' number, its place across, and its name.
    bottom: int


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str  # With the title and the axes, it is the text alternative.
    x: Axis
    y: Axis
    series: list[Series]
    has_named_rows: bool = False  # The ticks of `y` are names.

    @property
    def layout(self) -> Layout:
        """Long texts take more lines, so that names stay whole and distinct on the narrowest screen."""

        def lines(text: str, above: int, pixels: float, size: float = 1) -> Lines:
            parts = wrapped(text, pixels / _LETTER / size)
            return [(above + round(_LINE * size) * number, part) for number, part in enumerate(parts, 1)]

        title = lines(self.title, -6, _NARROWEST - 30, 1.35)
        y_label = lines(self.y.label and f"↑ {self.y.label}", title[-1][0] + 2, _NARROWEST - 20)
        top, height = (y_label or title)[-1][0] + 16, 20 * len(self.y.ticks) if self.has_named_rows else 210
        widest = max((text_width(text) for _, text in self.y.ticks), default=0)
        left = max(14, math.ceil(100 * (_LETTER * widest + 10) / _NARROWEST))
        x_label = lines(f"{self.x.label}\u00a0→", top + height + 22, 0.88 * _NARROWEST)
        names = {n: each.name for n, each in enumerate(self.series) if each.name and len(self.series) > 1}
        columns = 2 if all(_LETTER * text_width(name) < _NARROWEST / 2 - 30 for name in names.values()) else 1
        legend, above, bottom = [], 0, x_label[-1][0] + 4
        for place, (number, name) in enumerate(names.items()):
            above = above if place % columns else bottom
            legend.append((number, 1 + 49 * (place % columns), lines(name, above, _NARROWEST - 40)))
            bottom = legend[-1][2][-1][0]
        x_ticks = self.x.spaced(_NARROWEST * (93 - left) / 100)
        return Layout(title, y_label, left, top, height, x_ticks, x_label, legend, bottom + 8)

    def marks(self, series: Series) -> str:
        """Return the series as SVG lines and circles. They hold numbers only."""
        places = zip(self.x.place(series.x), 100 - self.y.place(series.y), strict=True)
        points = [(f"{x:.4g}%", f"{y:.4g}%") for x, y in places if np.isfinite(x + y)]
        segments = [] if series.style in ("points", "cloud") else list(pairwise(points))
        segments = segments[::2] if series.style == "spans" else segments
        marks = [f'<line x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>' for (x1, y1), (x2, y2) in segments]
        if radius := {"points": 3.5, "line points": 3, "cloud": 1.8}.get(series.style):
            marks += [f'<circle cx="{x}" cy="{y}" r="{radius}" stroke="none"/>' for x, y in points]
        return "".join(marks)


def diagonal(name: str, values: Array | list[float]) -> Series:
    ends = [min(values), max(values)]
    return Series(name, ends, ends, "guide")


@dataclass(frozen=True)
class Bar:
    """A value inside its interval."""

    value: float
    low: float
    high: float
    is_marked: bool = True


@dataclass(frozen=True)
class Bars:
    """A bar for each row of a table."""

    axis: Axis
    lines: list[Bar]
    reference: float | None = None


def bars(lines: list[Bar], reference: float | None = None, most: float = np.inf) -> Bars:
    """Return the bars on an axis that holds them all, unless `most` comes first."""
    ends = np.array([reference, *(end for line in lines for end in (line.value, line.low, line.high))], float)
    return Bars(axis(np.minimum(ends, most), "", steps=3), lines, reference)
