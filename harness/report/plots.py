"""Places values on axes, in percent, so that a picture fits any width and its text keeps its size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from harness.base.arrays import Array

Format = Callable[[float], str]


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
    scale, suffix = next(
        (
            each
            for each in ((1e9, "B"), (1e6, "M"), (1e3, "k"))
            if size >= 5 * each[0] and step >= each[0] / 10
        ),
        (1, ""),
    )

    def usual(tick: float) -> str:
        return f"{tick / scale:.12g}{suffix}" if tick and size < 1e13 else f"{tick:.4g}"

    return Axis(low, high, label, [(tick, (text or usual)(tick)) for tick in ticks.tolist()])


@dataclass(frozen=True)
class Series:
    name: str
    x: Array | Sequence[float]
    y: Array | Sequence[float]
    style: Literal["line", "points", "line points", "cloud", "guide", "spans"] = "line"  # Spans join pairs.


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str  # With the title and the axes, it is the text alternative.
    x: Axis
    y: Axis
    series: list[Series]
    has_named_rows: bool = False  # The ticks of `y` are names.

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
