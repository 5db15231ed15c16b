"""The sizes past which input is refused before it is loaded."""

from harness.base.errors import InputError

BYTES = 2_000_000_000
WORKBOOK_BYTES = 500_000_000
WORKBOOK_CELLS = 50_000_000
ROWS = 10_000_000
COLUMNS = 10_000
CELLS = 300_000_000
LINE_CHARACTERS = 4_000_000
CLASSES = 200


def refuse_past(limit: int, found: int, what: str, source: object) -> None:
    if found > limit:
        raise InputError(f"{source} is past the limit of {limit:,} {what}. Use a smaller part of it.")
