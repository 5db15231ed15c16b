"""Gives the reasons for each prediction: Shapley values on the user's own columns."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from harness.base.console import progress_bar
from harness.base.errors import InputError, count
from harness.question.output import free_name
from harness.report.text import say, spreadsheet_safe
from harness.results.new_rows import NewRows
from harness.results.predicting import refuse_overwriting
from harness.results.stored import StoredRun
from harness.stats import shapley
from harness.store.folder import output


def reasons(run: StoredRun, model: str | None, source: Path | pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield, a batch at a time: the id, `base`, `prediction`, and a column for each feature."""
    predictor, seed = run.predictor(model), run.manifest.identity["seed"]
    names = list(predictor.parser.roles)
    if len(names) > shapley.MAX_COLUMNS:
        raise InputError(
            f"The model has {len(names):,} features, past the limit of {shapley.MAX_COLUMNS:,} for "
            "reasons. Keep the leading ones in importance.csv, and run again."
        )
    batches = NewRows(run, predictor.parser, source)
    background = shapley.background_of(run.random_sample.random[names], predictor.values)
    with progress_bar("Explaining", " rows", None) as bar:
        for rows in batches:
            bar.total, ids, values = batches.count, batches.ids(rows), predictor.values(rows.features)
            outputs, parts = predictor.objective.explained_outputs(values), []
            for part in shapley.shapley_values(rows.features, outputs, background, predictor.values, seed):
                parts.append(part)
                bar.update(len(part))
            base, *columns = np.vstack(parts).T
            prediction = values.reshape(len(ids), -1)[np.arange(len(ids)), outputs]
            table = {str(ids.name): ids.to_numpy()}
            table |= {
                free_name("base", table, "mean"): base,
                free_name("prediction", table, "model"): prediction,
            }
            by_name = dict(zip(names, columns, strict=True))
            for name in (name for name in run.manifest.roles if name in by_name):  # In the table's order.
                table[free_name(name, table, "feature")] = by_name[name]
            yield pd.DataFrame(table)
    for warning in batches.warnings():
        say(f"Warning: {warning}")


def explain_file(run: StoredRun, model: str | None, source: Path, to: Path) -> str:
    refuse_overwriting(run, source, to)
    predictor, rows = run.predictor(model), 0
    with output(to) as stream:
        for table in reasons(run, model, source):
            table = table.rename(columns=spreadsheet_safe)
            table.to_csv(stream, index=False, header=not rows, lineterminator="\n")
            rows += len(table)
    return (
        f"Wrote the reasons for {count(rows, 'prediction')} by {predictor.name} to {to}. "
        f"In each row, `base` and the columns' parts add up to the {predictor.objective.explained_name}."
    )
