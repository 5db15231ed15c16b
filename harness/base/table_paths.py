"""A table's path: that of a file or, as in shop.sqlite:orders, of a table in a database file."""

import re
from pathlib import Path

DATABASES = (".sqlite", ".sqlite3", ".db", ".duckdb", ".ddb")
_IN_DATABASE = re.compile(rf"(.+(?:{'|'.join(map(re.escape, DATABASES))})):(.*)", re.IGNORECASE)


def split_table(path: Path) -> tuple[Path, str]:
    """Return the file, and the name of the table in it if the path gives one."""
    found = _IN_DATABASE.fullmatch(path.name)
    return (path.with_name(found[1]), found[2]) if found else (path, "")


def is_in_database(path: Path) -> bool:
    return split_table(path)[0].suffix.lower() in DATABASES


def table_stem(path: Path) -> str:
    """Return what the table is called: orders, for orders.csv.gz and for shop.sqlite:orders."""
    if table := split_table(path)[1]:
        return table
    return Path(path.stem if path.suffix.lower() in (".gz", ".zip") else path.name).stem
