"""Places values on axes, in percent, so that a picture fits any width and its text keeps its size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
    ticks: list[tuple[float, str]]  # The value, and its text.

    def place(self, values: Any) -> Any:
        return np.round(
            np.clip((np.asarray(values, float) - self.low) / (self.high - self.low), 0, 1) * 100, 2
        )


def axis(values: Any, label: str, text: Format | None = None, steps: int = 4) -> Axis:
    """Returns an axis that holds the finite values, with up to so many steps between round ticks."""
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
    style: Literal["line", "points", "line points", "cloud", "guide"] = "line"


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str  # With the title and the axes, it is the text alternative.
    x: Axis
    y: Axis
    series: list[Series]

    def points(self, series: Series) -> list[str]:
        """Returns each as SVG's "x y", in a square of 100."""
        pairs = zip(self.x.place(series.x), 100 - self.y.place(series.y), strict=True)
        return [f"{x:.4g} {y:.4g}" for x, y in pairs if np.isfinite(x + y)]


@dataclass(frozen=True)
class Range:
    """A line of `Ranges`: a value inside its interval."""

    name: str
    value: float
    low: float
    high: float
    cells: list[str]  # The first is the value; a narrow screen shows no others.
    is_marked: bool = True
    note: str = ""


@dataclass(frozen=True)
class Ranges:
    header: list[str]  # Of the names, then of the cells.
    axis: Axis
    lines: list[Range]
    reference: float | None = None
    title: str = ""


def ranges(
    header: list[str], lines: list[Range], reference: float | None = None, most: float = np.inf
) -> Ranges:
    """The axis ends at `most`, if that comes first."""
    ends = np.array([reference, *(end for line in lines for end in (line.value, line.low, line.high))], float)
    return Ranges(header, axis(np.minimum(ends, most), "", steps=3), lines, reference)
