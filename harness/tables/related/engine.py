"""The DuckDB database that holds a command's related tables. It lives in memory, and spills to disk."""

import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Self

import pandas as pd
import pyarrow as pa

from harness.base.console import progress_bar
from harness.base.errors import InputError, describe
from harness.base.resources import usable_cores
from harness.tables.files.databases import OFFLINE
from harness.tables.related.sql import MACROS, Steps

_MEMORY = "900MB"
_POLL_SECONDS = 0.2


class Engine:
    def __init__(self) -> None:
        import duckdb  # Only a run with related tables waits for it.

        self._errors = duckdb.Error
        self._spill = tempfile.TemporaryDirectory(prefix="harness-duckdb-")
        settings: dict[str, Any] = {"threads": usable_cores(), "memory_limit": _MEMORY}
        self._connection = duckdb.connect(config=OFFLINE | settings | {"temp_directory": self._spill.name})
        self.run(
            "SET TimeZone = 'UTC'; SET enable_progress_bar = true; SET enable_progress_bar_print = false"
        )
        self.run(MACROS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        self._spill.cleanup()

    def register(self, name: str, table: pa.Table | pd.DataFrame) -> None:
        if isinstance(table, pd.DataFrame):  # So that NaN becomes null.
            table = pa.Table.from_pandas(table, preserve_index=False)
        self._connection.register(name, table)

    def run(self, statement: str) -> pa.Table:
        try:
            result = self._connection.sql(statement)
            return None if result is None else result.to_arrow_table()
        except self._errors as error:
            cause = describe(error).partition(" LINE ")[0]
            raise InputError(
                f"A related table could not be read or joined ({cause}). Correct the cell that this names, "
                "or use a smaller part of the table."
            ) from None

    def one_row(self, query: str) -> list[Any]:
        return [column[0].as_py() for column in self.run(query).columns]

    def keep(self, name: str, query: str) -> None:
        self.run(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")

    def run_steps(self, steps: Steps, title: str | None) -> pa.Table:
        """With a `title`, progress is shown. DuckDB can tell it for each step, and not for them all."""
        with ThreadPoolExecutor(1) as thread, progress_bar(title or "", "%", 100 if title else 0) as bar:
            for done, (name, query) in enumerate(steps.tables.items()):
                step = thread.submit(self.keep, name, query)
                try:
                    while not wait([step], _POLL_SECONDS).done and title:
                        percent = (100 * done + self._connection.query_progress()) / len(steps.tables)
                        bar.update(max(0, int(percent - bar.n)))
                    step.result()
                except KeyboardInterrupt:
                    self._connection.interrupt()
                    raise
            result = self.run(steps.result)
            if title:
                bar.update(100 - int(bar.n))
        self.run("".join(f"DROP TABLE {name};" for name in steps.tables))
        return result
