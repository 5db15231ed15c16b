"""What a run has settled about its related tables: how they link, and which columns are made from them.

Times are counted in whole ticks, so that comparing them is exact: a microsecond for dates, and a millionth of
the unit for numbers.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from harness.base.settings import Dialect
from harness.base.toml_lines import toml_pair
from harness.tables.files.frames import from_bytes, to_bytes
from harness.tables.typed.columns import Column

SECOND = 1_000_000  # Ticks. So is the unit of a time that is a number.
DAY = 86_400 * SECOND
ROWS = "rows"  # The main table's name in SQL.

Statistic = Literal[
    "value",
    "age",
    "count",
    "times",
    "sum",
    "ratio",
    "mean",
    "min",
    "max",
    "share",
    "last",
    "since_last",
    "since_first",
]


@dataclass(frozen=True)
class Coverage:
    """The period of a table's events in training, in ticks. Today's table is compared with it."""

    start: int
    span: int
    patience: int  # A table that ends longer than this before a row is stale.
    keys: int


@dataclass(frozen=True)
class Link:
    """A related table, and how it hangs on its parent."""

    name: str
    parent: str | None  # Another related table, or None for the main one.
    on: dict[str, str]  # By the parent's column, its own.
    time: str | None
    is_lookup: bool  # It has one row for each key, and is stored with the run.
    columns: tuple[Column, ...]  # How its cells are read.
    came_first: bool = False  # The user says that all its rows precede every prediction.
    by_day: bool = False  # A time of midnight means some time on that day.
    delay: int = 0  # How long after its time an event becomes known.
    coverage: Coverage | None = None
    matched: float = 0.0  # The share of the training rows that found a row of it.
    stored: bytes = b""  # A lookup table's rows, in Arrow's format.

    def column(self, name: str) -> Column:
        return next(each for each in self.columns if each.name == name)

    @property
    def is_timed(self) -> bool:
        """Whether its rows are hidden from the rows that they do not precede."""
        return bool(self.time and not self.came_first)


@dataclass(frozen=True)
class Generated:
    """A column that is made from a related table: a lookup table's value, or a summary of events."""

    name: str
    table: str
    statistic: Statistic
    column: str = ""
    level: str = ""  # Of a share.
    divisor: "Generated | None" = None  # Of a ratio: the sum that this one is divided by.
    window: int = 0  # The ticks before the cutoff that it covers; 0 for all of them.
    against: int = 0  # In a trend, the longer window that it is compared with.
    per: int = 0  # In a rate, the ticks that it is given for.
    # Values are rounded to this many parts of 1, so that their sum is the same in any order.
    precision: float = 1.0

    @property
    def is_summary(self) -> bool:
        return self.statistic not in ("value", "age")

    @property
    def sources(self) -> list[str]:
        """The columns of its table that it is made from."""
        return [name for name in (self.column, self.divisor and self.divisor.column) if name]

    @property
    def grows(self) -> bool:
        """Whether it rises as time passes, so that later rows are expected to have higher values."""
        is_total = self.statistic == "count" and not (self.window or self.per)
        return is_total or self.statistic in ("age", "since_first")


@dataclass(frozen=True)
class History:
    columns: tuple[Column, ...]  # How the main table's keys and time are read.
    time: str | None
    gap: int  # A row's cutoff is so long before its time.
    links: dict[str, Link]  # A parent comes before its children.
    dialect: Dialect
    generated: tuple[Generated, ...] = ()

    def path(self, name: str) -> list[Link]:
        """Return the links that lead from the main table to this one."""
        link = self.links[name]
        return [*(self.path(link.parent) if link.parent else ()), link]

    def steps(self, name: str) -> tuple[list[Link], list[Link]]:
        """Return that path in two parts: the lookup tables, and the rest, from its first table of events."""
        path = self.path(name)
        first = next((place for place, link in enumerate(path) if not link.is_lookup), len(path))
        return path[:first], path[first:]

    def dating(self, name: str) -> list[Link]:
        """Return the tables whose times date this one's events. An event is known when all its parts are."""
        steps = self.steps(name)[1]
        return [link for link in steps if link.is_timed] or [link for link in steps if link.time][:1]

    def is_timed(self, name: str) -> bool:
        """Whether a row's time decides which of this table's events it sees."""
        return any(link.is_timed for link in self.dating(name))

    def is_dated(self, name: str) -> bool:
        """Whether this table's events have dates, and not numbers or nothing, for their times."""
        return any(link.column(link.time or "").kind == "date" for link in self.dating(name))

    @property
    def has_dates(self) -> bool:
        """Whether the rows' times are dates."""
        return bool(self.time and self.column(None, self.time).kind == "date")

    def column(self, table: str | None, name: str) -> Column:
        if table:
            return self.links[table].column(name)
        return next(each for each in self.columns if each.name == name)

    def made_from(self, table: str) -> list[Generated]:
        return [each for each in self.generated if each.table == table]

    def with_link(self, link: Link) -> "History":
        return replace(self, links=self.links | {link.name: link})

    def only(self, names: Collection[str]) -> "History":
        """Return the plan for these generated columns. It needs only their tables and source columns."""
        generated = tuple(each for each in self.generated if each.name in names)
        used = {link.name for each in generated for link in self.path(each.table)}
        links = [link for link in self.links.values() if link.name in used]
        needed = {(each.table, name) for each in generated for name in each.sources}
        needed |= {(link.name, name or "") for link in links for name in (*link.on.values(), link.time)}
        needed |= {(link.parent or "", name) for link in links for name in link.on}

        def narrowed(link: Link) -> Link:
            return replace(link, columns=tuple(c for c in link.columns if (link.name, c.name) in needed))

        return replace(
            self,
            columns=tuple(c for c in self.columns if ("", c.name) in needed or c.name == self.time),
            links={link.name: narrowed(link) for link in links},
            generated=generated,
        )

    def with_copies_for(self, names: Collection[str]) -> "History":
        """Return it with only those columns of the lookup tables' copies that these generated ones need."""
        history, needed = self, self.only(names).links
        for link in (link for link in self.links.values() if link.stored):
            columns = [each.name for each in needed[link.name].columns] if link.name in needed else []
            copy = to_bytes(from_bytes(link.stored)[columns]) if columns else b""
            history = history.with_link(replace(link, stored=copy))
        return history


def related_lines(name: str, keys: dict[str, Any]) -> str:
    """Return a related table's part of a dataset file."""
    on = keys.get("on")
    if isinstance(on, dict) and list(on) == list(on.values()):
        keys = keys | {"on": list(on) if len(on) > 1 else next(iter(on))}
    heading = f"[related.{toml_pair(name, 0).removesuffix(' = 0')}]\n"
    return heading + "".join(f"{toml_pair(key, value)}\n" for key, value in keys.items() if value)


def in_ticks(times: pd.Series) -> pd.Series:
    if times.dtype.kind == "M":
        return times.astype("datetime64[us]").astype("int64")
    return (times * SECOND).round().astype("int64")
