"""The command `features`: new rows, with the columns that a model reads from related tables."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from harness.base.errors import count
from harness.report.render.csv import csv_text
from harness.report.render.text import say
from harness.results.new_rows import generated_batches
from harness.results.predicting import refuse_overwriting
from harness.results.stored import StoredRun
from harness.store.writing import output
from harness.tables.files.cells import find_name
from harness.tables.files.frames import Source
from harness.tables.parsing.roles import FROM_HISTORY


def feature_tables(runs: list[StoredRun], source: Source, warnings: list[str]) -> Iterator[pd.DataFrame]:
    """Yield, a batch at a time, the rows' cells and then the generated columns of every target's model."""
    for batches in zip(*(generated_batches(run, source, warnings) for run in runs), strict=True):
        made = [run.parser.with_made_columns(cells) for run, cells in zip(runs, batches, strict=True)]
        columns = {name: values for cells in made for name, values in cells.frame.items()}
        yield pd.DataFrame(columns).drop(columns=list(batches[0].nameless))


def generated_names(runs: list[StoredRun]) -> list[str]:
    names = [each.name for run in runs if run.history for each in run.history.generated]
    names += [name for run in runs for name, role in run.manifest.roles.items() if role == FROM_HISTORY]
    return list(dict.fromkeys(names))


def features_file(runs: list[StoredRun], source: Path, to: Path) -> str:
    for run in runs:
        refuse_overwriting(run, [source], to)
    generated, rows, warnings = generated_names(runs), 0, list[str]()
    with output(to) as stream:
        for number, table in enumerate(feature_tables(runs, source, warnings)):
            ids = find_name(runs[0].parser.id or "", map(str, table))
            stream.write(csv_text(table, as_read=[ids], has_header=not number))
            rows += len(table)
    for warning in dict.fromkeys(warnings):
        say(f"Warning: {warning}")
    return f"Wrote {count(rows, 'row')} with {count(len(generated), 'generated column')} to {to}."
