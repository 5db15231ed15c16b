"""A model's out-of-fold predictions, as a table for the user."""

import numpy as np
import pandas as pd

from harness.question.output import OutputFormat
from harness.report.summary import Summary


def out_of_fold_table(summary: Summary, name: str) -> pd.DataFrame:
    entry, standing = next(pair for pair in summary.ranked if pair[0].name == name)
    rows, names, objective = summary.rows, summary.names, summary.goal.objective
    repeat, fold = np.divmod(rows.truth.fold, int(rows.folds.max()) + 1)
    numbers = rows.predicted if names.numbers is None else names.numbers[rows.predicted]
    table = pd.DataFrame({"row": numbers, "repeat": repeat, "fold": fold})
    if names.ids is not None:
        table["id"] = names.ids[rows.predicted]
    actual = objective.described(rows.truth.y, names.series)
    values = entry.out_of_fold(summary.goal)
    predicted = OutputFormat(objective.columns(summary.manifest.target)).fill(
        objective, None, values, standing.threshold
    )
    if objective.decide(values).ndim == 1:  # A row has one answer, which comes first.
        predicted = predicted.rename(columns={predicted.columns[0]: "prediction"})
    order = np.lexsort((numbers, repeat))
    return pd.concat([table, actual, predicted], axis=1).iloc[order].reset_index(drop=True)
