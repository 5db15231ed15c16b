"""`compare`: the command `all`, from Python."""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import pandas as pd

from harness.api.one_target import File, Related, Run, Table
from harness.api.running import running
from harness.api.several_targets import Runs
from harness.train import commands


def compare(
    train: Table | Sequence[Table] | None = None,
    target: str | Sequence[str] | None = None,
    *,
    test: Table | None = None,
    test_labels: Table | None = None,
    sample_submission: Table | None = None,
    dataset: File | None = None,
    features: File | Callable[[pd.DataFrame], pd.DataFrame] | None = None,
    related: Related | None = None,
    came_first: str | Sequence[str] | None = None,
    id: str | None = None,
    drop: str | Sequence[str] | None = None,
    keep: str | Sequence[str] | None = None,
    slices: str | Sequence[str] | None = None,
    weight: str | None = None,
    group: str | None = None,
    time_column: str | None = None,
    gap: str | float | timedelta | None = None,
    known_after: str | float | timedelta | None = None,
    horizon: int | None = None,
    series: str | Sequence[str] | None = None,
    known: str | Sequence[str] | None = None,
    event: str | None = None,
    at: float | str | Sequence[float] | None = None,
    shuffle: bool | None = None,
    task: str | None = None,
    metric: File | Callable[..., float] | None = None,
    cost: str | Mapping[Any, Any] | None = None,
    exposure: str | None = None,
    power: float | None = None,
    quantiles: float | str | Sequence[float] | None = None,
    order: str | Sequence[object] | None = None,
    positive: object = None,
    monotone: str | Mapping[str, int | str] | None = None,
    readable: bool | None = None,
    max_columns: int | None = None,
    max_size: float | None = None,
    max_latency: float | None = None,
    protected: str | Sequence[str] | None = None,
    reference: str | Mapping[str, object] | None = None,
    embeddings: File | None = None,
    chronos: File | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    columns: Mapping[str, Any] | None = None,
    missing: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    models: str | Sequence[str] | None = None,
    estimators: Mapping[str, Any] | None = None,
    spaces: File | None = None,
    trials: int | None = None,
    time: float | None = None,
    trial_timeout: float | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    out: File | None = None,
    fresh: bool = False,
) -> Run:
    """Compare model families on a table, and estimate what the best choice will score on new rows.

    This does what the command `harness all` does. A table is a path, or a pandas, Polars or Arrow table.

    Args:
        train: The table to learn from, or a list of tables to stack. By default, the built-in Titanic data.
        target: The name of the column to predict, or a list of several. Each of several gets a model of its
            own, and `run[NAME]` is its run.
        test: A table of rows to predict. If it has the target column, those rows are scored too.
        test_labels: A table with the id and the target of the test rows. It is used for scoring only.
        sample_submission: A competition's sample file, whose columns and row order the submission follows.
        dataset: A dataset file, as `harness init` writes it. The other arguments override its keys.
        features: A function that takes a DataFrame and returns it with more columns, or a Python file that
            defines such a function as `derive`. It must work row by row.
        related: Other tables to make columns from, by name, as in `{"orders": table}`. In place of a table,
            a dict with the keys `file`, `on` and `time` says how it is linked.
        came_first: The related tables whose rows were all known before every outcome.
        id: The column that identifies rows. By default it is inferred.
        drop: Columns to leave out.
        keep: Columns to use as they stand. None of them is left out or taken for a group, and none of their
            values is taken for a code that means "no value".
        slices: Columns whose values are scored separately. By default, the 50 most important features.
        weight: A column of row weights, for fits and scores. Rows of weight 0 are left out.
        group: A column, such as a patient's id, whose rows are never parted between training and scoring.
        time_column: A column of dates or numbers. Each model is then scored only on rows later than those
            it was trained on.
        gap: With `time_column`, how far ahead the model predicts: "14d", "6h", or a number in the column's
            unit. Each fold is then trained only on rows more than that before its own.
        known_after: How long after its time a row's outcome is known, such as "30d". A fold is not trained on
            rows whose outcome was not yet known.
        horizon: With `time_column`, how many next steps of each series to forecast. The default metric is
            then "mase". 0 keeps a test file of future rows from making the run a forecast.
        series: The columns that tell a forecast's series apart. Without any, the table is one series.
        known: The columns whose future values a forecast is given, such as a planned price. Any other column
            that changes with time is used only up to the time from which the forecast is made.
        event: The column that says whether the target, a time, ended in the event or is censored.
            A prediction is then the risk by each time of `at`, and the default metric is "integrated_brier".
        at: With `event`, the times by which risk is predicted and scored, such as `[365, 730]`. By default, a
            few round times that enough rows reach.
        shuffle: Whether to hold rows out at random, even if the table shows copies, ids that repeat or drift.
        task: "binary", "multiclass" or "regression". By default it is inferred.
        metric: The name of a built-in metric or a scikit-learn scorer, a scorer, or a Python file that
            defines `SCORER`. By default, RMSE for numbers and accuracy for classes, or ROC AUC if one of two
            classes is rare. Models are fitted to the loss of a built-in metric for numbers.
        cost: What mistakes cost: "fn=10,fp=1" for a miss and a false alarm, or a dict by true and then by
            predicted class. The metric is then the mean cost of a row.
        exposure: A column with the time or volume over which the target was counted. A prediction is then
            proportional to it, and the default metric is the Poisson or the Tweedie deviance.
        power: The power of the metric "tweedie_deviance", from 1 to 3. By default 1.5.
        quantiles: One or more quantiles to predict, such as `[0.1, 0.5, 0.9]`. The metric is then "pinball".
        order: The classes from lowest to highest. The default metric is then "quadratic_kappa".
        positive: For two classes, the one to detect. By default 1, true or yes, or else the rarer class.
            With `event`, the status that means the event.
        monotone: By column, 1 if the prediction may only rise with it, or -1 if it may only fall, as in
            `{"income": -1}`. For two classes, that is the positive one's probability.
        readable: Whether to allow only models that can be printed whole. `model_table.csv` then has it.
        max_columns: The most columns that the model may read. They are chosen inside the folds.
        max_size: The most megabytes that the pickled model may take.
        max_latency: The most milliseconds that predicting one row may take.
        protected: Columns that are never features, and by whose groups the results are reported.
        reference: The group that the others are compared with, by protected column: `{"race": "White"}`.
            By default, the largest.
        embeddings: The pretrained model for free text: a folder, a name on the Hugging Face Hub, or "none".
        chronos: The pretrained forecaster, if its extra is installed: a folder, a name on the Hugging Face
            Hub, or "none". By default "amazon/chronos-2".
        folds: The number of cross-validation folds. By default 5, of which a large table scores only some.
        repeats: How many times the folds are drawn. By default, once.
        columns: Roles by column name, such as `{"zip": "categorical"}`, where the inferred one is wrong.
        missing: Cells that mean "no value", such as `["-999"]`.
        sheet: The sheet of a workbook. By default, the first visible one that holds a table.
        encoding: The encoding of text files. By default it is detected.
        separator: The character between the cells of text files. By default it is detected.
        decimal: The decimal mark, "." or ",". By default it is detected.
        models: The model families to search. By default, all that `harness models` lists.
        estimators: Your own scikit-learn estimators by name, to compare with the search.
        spaces: One more folder of search-space files.
        trials: How many settings to try for each family. By default this follows from the table's size.
        time: The seconds that the whole call may take.
        trial_timeout: The seconds that one trial may take. By default 600, and more past 100,000 rows.
        seed: The seed of the folds and the search. By default 0.
        jobs: The number of worker processes. By default, one for each core.
        scheduler: The address of a Dask scheduler on whose workers the trials run.
        out: The folder for the report and the models. Without it, no files are left.
        fresh: Whether to start over if `out` holds a run. By default that run is resumed.

    Returns:
        The finished run. Print it for the verdict and the leaderboard.

    Raises:
        InputError: If an input cannot be used. The message names the cause and the remedy.
        NoModelError: If no model could be fitted.
    """
    flags = {name: value for name, value in locals().items() if name not in ("jobs", "scheduler", "fresh")}
    with running(flags, jobs, scheduler, fresh, commands.search) as fitted:
        return Runs._of(fitted, has_files=out is not None)
