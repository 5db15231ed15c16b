"""Writes the SQL that makes the generated columns. A run executes it, and an export holds it.

Events are not paired with rows, since a key with many of both would make that quadratic. A key's time is cut
into spans, at each cutoff and at the start of each window. Every event is added to one span, and a window is
then a run of whole spans.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from harness.base.sql_text import literal
from harness.base.sql_text import quoted_name as name
from harness.tables.related.plan import DAY, ROWS, SECOND, Generated, History, Link

# Keys match whatever their letter case, spaces, leading zeros and final ".0". A regular expression would take
# several times as long. The result ends with a space, which parts a key's columns.
MACROS = """CREATE OR REPLACE TEMP MACRO key_of(cell) AS replace(replace(
  ltrim(lower(replace(trim(CAST(cell AS VARCHAR)), ' ', '')), '0') || ' ', '.00 ', ' '), '.0 ', ' ');
"""
NUMBERED_ROWS = f"SELECT row_number() OVER () AS _row, * FROM {ROWS}"  # Every query reads it as `_rows`.


class Steps(NamedTuple):
    tables: dict[str, str]  # By name, the query of each table that the later ones read.
    result: str


def key(history: History, table: str | None, columns: Iterable[str]) -> str:
    """Return a table's key in one spelling. It is null if a part is."""
    parts = []
    for column in columns:
        cell = _cell(table, column)
        is_date = history.column(table, column).kind == "date"
        parts.append(f"key_of(CAST({cell} AS TIMESTAMP))" if is_date else f"key_of({cell})")
    return " || ".join(parts)


def _cell(table: str | None, column: str) -> str:
    return f"{name(table) if table else '_rows'}.{name(column)}"


def _ticks(history: History, table: str | None, column: str) -> str:
    if history.column(table, column).kind == "date":
        return f"epoch_us(CAST({_cell(table, column)} AS TIMESTAMP))"
    return f"CAST(round(CAST({_cell(table, column)} AS DOUBLE) * {SECOND}) AS BIGINT)"


def _known(history: History, link: Link) -> str:
    """Return the tick at which a row of this table becomes known."""
    assert link.time
    ticks = _ticks(history, link.name, link.time)
    if link.by_day:
        ticks = _end_of_day(ticks)
    if link.delay:  # A span that ends at a row's cutoff is over by then.
        return f"greatest({ticks}, {_ticks(history, link.name, link.time)} + {link.delay - 1})"
    return ticks


def _end_of_day(ticks: str) -> str:
    """A day with no time of day is known only once it has ended."""
    return f"{ticks} + CASE WHEN {ticks} % {DAY} = 0 THEN {DAY - 1} ELSE 0 END"


def _cutoff(history: History) -> str:
    assert history.time
    return f"{_ticks(history, None, history.time)} - {history.gap}"


def _matches(history: History, link: Link) -> str:
    return f"{key(history, link.parent, link.on)} = {key(history, link.name, link.on.values())}"


def _rows_with(history: History, lookups: list[Link]) -> str:
    """Return the main table, joined with these lookup tables."""
    joined = "_rows"
    for link in lookups:
        joined += f"\n  LEFT JOIN {name(link.name)} ON {_matches(history, link)}"
        if link.is_timed:
            joined += f" AND {_known(history, link)} < {_cutoff(history)}"
    return joined


def _looked_up(history: History, table: str, wanted: Sequence[Generated]) -> str:
    link, columns = history.links[table], []
    for each in wanted:
        value = _cell(table, each.column)
        if each.statistic == "count":
            value = f"CAST({key(history, table, link.on.values())} IS NOT NULL AS DOUBLE)"
        elif each.statistic == "age" and link.column(each.column).kind != "date":
            now = _cell(None, history.time or "")
            value = f"{f'year({now})' if history.has_dates else now} - CAST({value} AS DOUBLE)"
            value = f"CASE WHEN {value} >= 0 THEN {value} END"
        elif each.statistic == "age":
            ticks = _ticks(history, table, each.column)
            days = f"({_ticks(history, None, history.time or '')} - {ticks}) / {DAY}"
            value = f"CASE WHEN {_end_of_day(ticks)} < {_cutoff(history)} THEN {days} END"
        columns.append(f"{value} AS {name(each.name)}")
    return f"SELECT _rows._row,\n  {_listed(columns)}\nFROM {_rows_with(history, history.path(table))}"


def events(history: History, table: str, columns: Iterable[str] = ()) -> str:
    """Return a query of a table's events: `key`, `time`, `known`, and these columns as v0, v1 and so on."""
    first, *rest = history.steps(table)[1]
    dated = history.dating(table)
    times = [_ticks(history, link.name, link.time or "") for link in dated] or ["0"]
    known = [_known(history, link) for link in dated] or ["0"]
    selected = [
        f"{key(history, first.name, first.on.values())} AS key",
        f"CAST(greatest({', '.join(times)}) AS BIGINT) AS time",
        f"CAST(greatest({', '.join(known)}) AS BIGINT) AS known",
    ]
    for number, column in enumerate(columns):
        cell = _cell(table, column)
        is_text = history.column(table, column).kind == "text"
        value = f"rtrim(lower(trim(CAST({cell} AS VARCHAR))), '.')" if is_text else f"CAST({cell} AS DOUBLE)"
        selected.append(f"{value} AS v{number}")
    joins = "".join(f"\n  JOIN {name(link.name)} ON {_matches(history, link)}" for link in rest)
    is_dated = " AND ".join(f"{ticks} IS NOT NULL" for ticks in times)
    return f"SELECT {_listed(selected)}\n  FROM {name(first.name)}{joins}\n  WHERE {is_dated}"


def cutoffs(history: History, table: str) -> str:
    """Return a query of each row's `key` into this table's events, its `time`, and its `cutoff`."""
    lookups, (first, *_) = history.steps(table)
    if history.is_timed(table):
        time, cutoff = _ticks(history, None, history.time or ""), _cutoff(history)
    else:
        time = cutoff = f"(SELECT coalesce(max(known), 0) + 1 FROM ({events(history, table)}))"
    # No key is empty, so a row with no key has no events.
    return (
        f"SELECT _rows._row, coalesce({key(history, first.parent, first.on)}, '') AS key,\n"
        f"  {time} AS time,\n  {cutoff} AS cutoff\n  FROM {_rows_with(history, lookups)}"
    )


class _Summaries:
    """The expressions of one table's summaries, at each level of the query."""

    def __init__(self, history: History, table: str, wanted: Sequence[Generated]) -> None:
        self._link = history.links[table]
        self._unit = DAY if history.is_dated(table) else SECOND
        self.sources = list(dict.fromkeys(name for each in wanted for name in each.sources))
        self.of_spans: dict[str, str] = {}  # By aggregate of events, its name.
        self.of_windows: dict[str, str] = {}  # By aggregate of spans, its name.
        self.of_last: dict[str, str] = {}  # By aggregate of the latest events, its name.
        self.windows = sorted({span for each in wanted for span in (each.window, each.against)} - {0})
        self.final = [f"{self._expression(each)} AS {name(each.name)}" for each in wanted]

    def over(self, combine: str, aggregate: str, window: int) -> str:
        span = self.of_spans.setdefault(aggregate, f"s{len(self.of_spans)}")
        return self.of_windows.setdefault(f"{combine}({span}) OVER w{window}", f"a{len(self.of_windows)}")

    def _expression(self, each: Generated) -> str:
        value = self._within(each, each.window)
        if each.against:
            share = each.window / each.against if each.statistic in ("count", "times", "sum") else 1
            return f"{value} - {self._within(each, each.against)} * {share:.17e}"
        if each.per:  # A key's first events say little of its rate, so they count for a whole period.
            elapsed = f"_cutoffs.cutoff - {self.over('min', 'min(time)', 0)}"
            return f"{value} * {each.per} / greatest({elapsed}, {each.per})"
        return value

    def _within(self, each: Generated, window: int) -> str:
        def total(aggregate: str) -> str:
            return f"coalesce({self.over('sum', f'CAST({aggregate} AS DOUBLE)', window)}, 0)"

        cell = f"v{self.sources.index(each.column)}" if each.column else ""
        precision = f"{each.precision:.0e}"
        rounded = f"round({cell} * {precision})"
        match each.statistic:
            case "count":
                return total("count(*)")
            case "times":
                return total("count(DISTINCT known)")
            case "sum":
                return f"{total(f'sum({rounded})')} / {precision}"
            case "ratio":
                assert each.divisor
                divided = self._within(replace(each, statistic="sum"), window)
                return f"{divided} / nullif({self._within(each.divisor, window)}, 0)"
            case "mean":
                return f"{total(f'sum({rounded})')} / nullif({total(f'count({cell})')}, 0) / {precision}"
            case "min" | "max":
                return self.over(each.statistic, f"{each.statistic}({cell})", window)
            case "share":
                return (
                    f"{total(f'count_if({cell} = {literal(each.level)})')} / nullif({total('count(*)')}, 0)"
                )
            case "since_last":
                return f"(_cutoffs.time - {self.over('max', 'max(time)', 0)}) / {self._unit}"
            case "since_first":
                return f"(_cutoffs.time - {self.over('min', 'min(time)', 0)}) / {self._unit}"
        # Several events can share the latest time, and have no order.
        is_text = self._link.column(each.column).kind == "text"
        aggregate = f"min({cell})" if is_text else f"sum({rounded}) / count({cell}) / {precision}"
        return self.of_last.setdefault(aggregate, f"l{len(self.of_last)}")


def _summarised(history: History, table: str, wanted: Sequence[Generated]) -> Steps:
    parts = _Summaries(history, table, wanted)
    latest = parts.over("max", "max(known)", 0) if parts.of_last else ""
    ends = ", ".join(["cutoff", *(f"cutoff - {window}" for window in parts.windows)])
    frames = [
        f"w{window} AS (PARTITION BY id ORDER BY ending "
        f"RANGE {window - 1 if window else 'UNBOUNDED'} PRECEDING)"
        for window in (0, *parts.windows)
    ]
    # Each use reads the events again, which takes less memory than keeping them.
    matched = f"""(SELECT * EXCLUDE (key) FROM ({events(history, table, parts.sources)})
  JOIN (SELECT DISTINCT key, id FROM _cutoffs) USING (key)) AS _events"""
    steps = {
        "_cutoffs": f"SELECT *, dense_rank() OVER (ORDER BY key) AS id FROM ({cutoffs(history, table)})",
        "_endings": f"""SELECT id, ending, bool_or(ending = cutoff) AS is_cutoff
  FROM (SELECT id, cutoff, unnest([{ends}]) AS ending FROM _cutoffs) GROUP BY ALL""",
        "_spans": f"""SELECT _endings.id, ending,
  {_aliased(parts.of_spans)}
  FROM {matched}
  ASOF JOIN _endings ON _events.id = _endings.id AND known < ending GROUP BY ALL""",
        "_windows": f"""SELECT id, ending,
  {_aliased(parts.of_windows)}
  FROM _endings LEFT JOIN _spans USING (id, ending) WHERE is_cutoff OR _spans.id IS NOT NULL
  WINDOW {_listed(frames)}
  QUALIFY is_cutoff""",
    }
    joins = "LEFT JOIN _windows ON _windows.id = _cutoffs.id AND ending = cutoff"
    if latest:
        steps["_latest"] = f"""SELECT id, known,
  {_aliased(parts.of_last)}
  FROM {matched}
  SEMI JOIN (SELECT id, {latest} AS known FROM _windows) USING (id, known) GROUP BY ALL"""
        joins += f"\n  LEFT JOIN _latest ON _latest.id = _cutoffs.id AND known = {latest}"
    return Steps(steps, f"SELECT _row,\n  {_listed(parts.final)}\nFROM _cutoffs {joins}")


def _listed(items: Iterable[str]) -> str:
    return ",\n  ".join(items)


def _aliased(names: dict[str, str]) -> str:
    return _listed(f"{expression} AS {alias}" for expression, alias in names.items())


def _as_clause(tables: dict[str, str]) -> str:
    named = ",\n".join(f"{title} AS MATERIALIZED ({query})" for title, query in tables.items())
    return f"WITH {named}\n" if tables else ""


def columns_of(history: History, table: str, wanted: Sequence[Generated]) -> Steps:
    """Return the steps that give `_row` and these columns of one table, in any order of the rows."""
    if history.steps(table)[1]:
        return _summarised(history, table, wanted)
    return Steps({}, _looked_up(history, table, wanted))


def script(history: History) -> str:
    """Return the statements that add every generated column to the rows."""
    parts: dict[str, str] = {}
    for table in (table for table in history.links if history.made_from(table)):
        steps = columns_of(history, table, history.made_from(table))
        parts[f"_from{len(parts)}"] = f"\n\n{_as_clause(steps.tables)}{steps.result}"
    joins = "".join(f" JOIN {title} USING (_row)" for title in parts)
    clause = _as_clause({"_rows": NUMBERED_ROWS} | parts)
    return f"{MACROS}\n{clause}\nSELECT * EXCLUDE (_row) FROM _rows{joins} ORDER BY _row;\n"
