"""Writes printed models as one query. Each of its stages adds some columns to those of the stage before."""

import math
from collections.abc import Iterator
from itertools import groupby, pairwise

from harness.base.model_table import RANGE, Line, outputs_of
from harness.base.sql_text import DOUBLE, at_largest, case, double, quoted_name
from harness.recipes.steps import DateParts, part_name
from harness.report.render.text import plain
from harness.results.export.sql_dates import date_fields, date_parts
from harness.results.export.sql_inputs import TABLE, Category, Input, input_of
from harness.tables.parsing.parser import TableParser

_MOST_EXPONENT = 300  # PostgreSQL refuses a result that is too large or too small.
_BOUNDS = ("at least", "at most")


class Query:
    def __init__(self, id_name: str | None) -> None:
        self.inputs: dict[str, Input] = {}
        self.id = "id" if id_name else "n0"
        self._stages: list[dict[str, str]] = [{"id": f"{TABLE}.{quoted_name(id_name)}"} if id_name else {}]
        self._columns = 0

    def _named(self, expression: str, stage: int = -1) -> str:
        """Our own names stand for the user's, which might differ only in case, or be too long."""
        for name in (name for name, earlier in self._stages[stage].items() if earlier == expression):
            return name
        self._columns += 1
        self._stages[stage][f"x{self._columns}"] = expression
        return f"x{self._columns}"

    def _stage(self, expressions: list[str]) -> list[str]:
        """Return names for these, so that a later expression can use each more than once."""
        if all(each.isidentifier() for each in expressions):
            return expressions
        self._stages.append({})
        return [self._named(each) for each in expressions]

    def add_model(self, parser: TableParser, lines: list[Line]) -> list[str]:
        """Return the model's predictions, as the lines give them."""
        used = dict.fromkeys(name for line in lines for name in (line.column, line.second_column) if name)
        values, inputs = self._read(parser, list(used))
        terms = [line for line in lines if line.term != "then"]
        outputs = outputs_of(lines)
        sums = [
            _sum([line for line in terms if line.output in ("", name)], values, inputs) for name in outputs
        ]
        found = self._stage(sums)
        for are_bounds, steps in groupby(
            (line for line in lines if line.term == "then"), lambda line: line.value in _BOUNDS
        ):
            if are_bounds:
                bounds = list(steps)
                found = [
                    _bounded(value, [each for each in bounds if each.output in ("", name)])
                    for value, name in zip(self._stage(found), outputs, strict=True)
                ]
                continue
            for step in steps:
                found = self._after(step, found, outputs, values)
        return self._stage(found)

    def _read(self, parser: TableParser, used: list[str]) -> tuple[dict[str, str], dict[str, Input]]:
        """Return the name of each column's value, and the input behind each that is no part of a date."""
        inputs = {name: input_of(parser, name) for name in used if name in parser.roles}
        values = {name: self._named(each.value, 0) for name, each in inputs.items()}
        self.inputs |= inputs
        for name in (name for name, role in parser.roles.items() if role == "date"):
            date = input_of(parser, name)
            printed = {part: part_name(f"{name}_{part}", parser.roles) for part in DateParts.PARTS}
            if wanted := {part: column for part, column in printed.items() if column in used}:
                self.inputs[name] = date
                fields = date_fields(self._named(date.value, 0))
                parts = date_parts(dict(zip(fields, self._stage(list(fields.values())), strict=True)))
                values |= zip(wanted.values(), self._stage([parts[part] for part in wanted]), strict=True)
        return values, inputs

    def _after(self, step: Line, found: list[str], outputs: list[str], values: dict[str, str]) -> list[str]:
        if step.value in ("exp", "logistic", "softmax", "sort"):
            found = self._stage(found)
        if step.value == "softmax":
            (largest,) = self._stage([at_largest(found, found)])
            powers = self._stage([_exp(f"({each} - {largest})") for each in found])
            (total,) = self._stage([" + ".join(powers)])
            return [f"{each} / {total}" for each in powers]
        if step.value == "sort":
            return self._sorted(found)
        number = double(step.points)
        if step.column:  # An exposure, which must be above 0.
            number = case([(f"{values[step.column]} > 0", values[step.column])], "NULL")
        return [
            _applied(step.value, value, number) if step.output in ("", name) else value
            for value, name in zip(found, outputs, strict=True)
        ]

    def _sorted(self, found: list[str]) -> list[str]:
        def rank(place: int) -> str:
            below = [
                f"{other} {'<=' if at < place else '<'} {found[place]}"
                for at, other in enumerate(found)
                if at != place
            ]
            return " + ".join(case([(each, "1")], "0") for each in below) or "0"

        ranks = self._stage([f"({rank(place)})" for place in range(len(found))])
        return [
            case(((f"{own} = {place}", value) for own, value in zip(ranks, found, strict=True)), "NULL")
            for place in range(len(found))
        ]

    def text(self, results: dict[str, str]) -> str:
        """The first of the results is the id. The others are NULL for a row that cannot be read."""
        faults = [(fault, "0") for each in self.inputs.values() if (fault := each.is_unreadable)]
        is_read = self._named(case(faults, "1"), 0)
        stages, source = [], TABLE
        for number, columns in enumerate(self._stages):
            # Numbering the rows also keeps a database from copying a stage's expressions into the next one's.
            order = f"ROW_NUMBER() OVER ({'ORDER BY n0' if number else ''}) AS n{number}"
            items = [
                *(["*"] if number else []),
                order,
                *(f"{each} AS {name}" for name, each in columns.items()),
            ]
            stages.append(
                f"stage{number} AS (\n  SELECT\n    " + ",\n    ".join(items) + f"\n  FROM {source}\n)"
            )
            source = f"stage{number}"
        items = [
            f"{case([(f'{is_read} = 1', each)], 'NULL') if place else each} AS {quoted_name(name)}"
            for place, (name, each) in enumerate(results.items())
        ]
        return (
            "WITH "
            + ",\n".join(stages)
            + "\nSELECT\n  "
            + ",\n  ".join(items)
            + f"\nFROM {source}\nORDER BY {source}.n0"
        )


def comment(text: str) -> str:
    """Users' text stays on its line. Some tools part a script at every semicolon, or pair its quotes."""
    return "-- " + plain(text).translate(str.maketrans(";'\"", ",’”"))


def _exp(value: str) -> str:
    limits = [
        (f"{value} < -{_MOST_EXPONENT}", f"-{_MOST_EXPONENT}"),
        (f"{value} > {_MOST_EXPONENT}", f"{_MOST_EXPONENT}"),
    ]
    return f"EXP({case(limits, value)})"


def _applied(operation: str, value: str, number: str) -> str:
    if operation == "exp":
        return _exp(value)
    if operation == "logistic":
        return f"(1 / (1 + {_exp(f'(-{value})')}))"
    return f"({value} {'+' if operation == 'add' else '*'} {number})"


def _bounded(value: str, steps: list[Line]) -> str:
    low, high = -math.inf, math.inf
    for step in steps:
        limit = max if step.value == "at least" else min
        low, high = limit(low, step.points or 0), limit(high, step.points or 0)
    ends = [(sign, end) for sign, end in (("<", low), (">", high)) if math.isfinite(end)]
    return case(((f"{value} {sign} {double(end)}", double(end)) for sign, end in ends), value)


def _sum(lines: list[Line], values: dict[str, str], inputs: dict[str, Input]) -> str:
    terms: dict[tuple[str, str, bool], list[Line]] = {}
    for line in lines:
        terms.setdefault((line.column, line.second_column, line.term == "exact"), []).append(line)

    def holds(column: str, level: str) -> str:
        value, ends = values[column], RANGE.fullmatch(level)
        if not ends or isinstance(inputs.get(column), Category):
            return inputs[column].has_level(value, level)
        limits = [
            f"{value} {sign} {double(float(end))}"
            for sign, end in zip((">=", "<"), ends.groups(), strict=True)
            if "inf" not in end
        ]
        return " AND ".join(limits) or f"{value} IS NOT NULL"

    parts = [
        f"CAST({double(sum(line.points or 0 for line in lines if line.term == 'intercept'))} AS {DOUBLE})"
    ]
    for (column, second, _), own in terms.items():
        if not column:
            continue
        value, by_term = values[column], {line.term: line.points for line in own}
        branches = [(f"{value} IS NULL", double(by_term["missing"]))] if "missing" in by_term else []
        otherwise = (
            f"{double(by_term['slope'])} * {value}" if "slope" in by_term else double(by_term.get("other"))
        )
        if knots := [(float(line.value), line.points or 0) for line in own if line.term == "curve"]:
            branches, otherwise = [*branches, *_pieces(value, knots)], double(knots[-1][1])
        for line in own:
            if line.term == "exact":  # A database may read the last digit of a fraction otherwise.
                exact = float(line.value)
                branches.append(
                    (f"ABS({value} - {double(exact)}) <= {double(1e-15 * abs(exact))}", double(line.points))
                )
            elif line.term in ("category", "band", "pair"):
                conditions = [
                    holds(column, line.value),
                    *([holds(second, line.second_value)] if second else []),
                ]
                branches.append((" AND ".join(conditions), double(line.points)))
        parts.append(
            f"{comment(' with '.join(filter(None, [column, second])))}\n    + {case(branches, otherwise)}"
        )
    return "\n    ".join(parts)


def _pieces(value: str, knots: list[tuple[float, float]]) -> Iterator[tuple[str, str]]:
    yield f"{value} <= {double(knots[0][0])}", double(knots[0][1])
    for (x, y), (next_x, next_y) in pairwise(knots):
        yield (
            f"{value} < {double(next_x)}",
            f"{double(y)} + {double((next_y - y) / (next_x - x))} * ({value} - {double(x)})",
        )
