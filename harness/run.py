"""The command line: it parses, prints and sets the exit status. Commands import the engine only when run."""

import atexit
import gc
import io
import signal
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from harness import executors
from harness.base.console import stderr, stdout
from harness.base.errors import InputError, NoModelError
from harness.base.resources import VERSION

Function = Callable[..., Any]
_PATH = click.Path(path_type=Path)


class _MetricOption(click.Option):
    def get_help_record(self, ctx: click.Context) -> tuple[str, str] | None:
        from harness.question.metrics import METRICS

        self.help = (
            f"{', '.join(METRICS)}; a scikit-learn scorer's name; or a .py file that defines SCORER. "
            "Default: accuracy or rmse."
        )
        return super().get_help_record(ctx)


_REPEATED = {"multiple": True}
_SPECIAL: dict[str, Any] = {
    "--drop": _REPEATED,
    "--slices": _REPEATED,
    "--missing": _REPEATED,
    "--metric": {"cls": _MetricOption},
}


def _options(*rows: tuple[str, Any, str, str]) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        for name, kind, metavar, text in reversed(rows):
            keywords = {"type": kind, "metavar": metavar, "help": text, **_SPECIAL.get(name, {})}
            function = click.option(name, **keywords)(function)
        return function

    return decorate


_TRAIN = ("--train", _PATH, "FILE", "The training table: CSV, zip, Parquet or Excel. Default: the Titanic.")
_TEST = ("--test", _PATH, "FILE", "Rows to predict. If it has the target column, it is scored too.")
_LABELS = ("--test-labels", _PATH, "FILE", "Id and target of the test rows; used for scoring only.")
_DATASET = ("--dataset", _PATH, "FILE", "A dataset file, as `init` writes it. Flags override it.")
_TARGET = ("--target", str, "COLUMN", "The column to predict. Without it, --train is a Titanic file.")
_OUT = ("--out", _PATH, "DIR", "The run's folder. Default: reports/NAME.")
_SPACES = ("--spaces", _PATH, "DIR", "One more folder of search-space files.")
_locating = _options(_OUT, _TRAIN, _DATASET, _TARGET)
_data = _options(
    _TRAIN,
    _TEST,
    _LABELS,
    _TARGET,
    ("--id", str, "COLUMN", "The column that identifies rows. Default: inferred."),
    ("--drop", str, "C,C", "Columns to leave out."),
    ("--slices", str, "C,C", "Columns whose levels are scored apart. Default: the features."),
    ("--weight", str, "COLUMN", "Row weights, for fits and metrics."),
    _DATASET,
    ("--features", _PATH, "FILE", "A Python file whose derive(table) adds columns."),
    ("--task", str, "TASK", "binary, multiclass or regression. Default: inferred."),
    ("--metric", str, "METRIC", ""),
    ("--cost", str, "fn=N,fp=N", "What a miss and a false alarm cost (also tp, tn). It sets the metric."),
    ("--positive", str, "LABEL", "The positive class. Default: inferred."),
    ("--sample-submission", _PATH, "FILE", "The competition's sample, which shapes the submission."),
    ("--group", str, "COLUMN", "Rows that share its value are never split."),
    ("--time-column", str, "COLUMN", "Train on the past only."),
    ("--folds", int, "N", "Default: 5; on a large table, only some are predicted."),
    ("--repeats", int, "N", "How often the folds are drawn. Default: 1."),
    ("--seed", int, "N", "Default: 0."),
    ("--missing", str, "TEXT", "A cell that means no value. May be repeated."),
    ("--sheet", str, "NAME", "The workbook's sheet. Default: the first visible table."),
    ("--encoding", str, "NAME", "Default: detected."),
    ("--separator", str, "CHAR", "Default: detected."),
    ("--decimal", str, "CHAR", "The decimal mark. Default: detected."),
    _OUT,
)
_effort = _options(
    ("--models", str, "A,B", "The families to search. Default: all."),
    _SPACES,
    ("--trials", int, "N", "Trials for each family. Default: from the table's size."),
    ("--time", float, "SECONDS", "Wall time for the whole command."),
    ("--trial-timeout", float, "SECONDS", "The limit for one trial. Default: 600, more past 100,000 rows."),
    ("--jobs", int, "N", "Worker processes. Default, and at most: the usable cores."),
    ("--scheduler", str, "ADDRESS", "Run trials on this Dask cluster."),
)
_fresh = click.option("--fresh", is_flag=True, help="Start over, not resume. Recorded scores are kept.")


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION)
def cli() -> None:
    """Which model should I use on this table, and what will it really score?

    Example: harness all --train mine.csv --target y
    """


def _fit(flags: dict[str, Any], then_report: bool) -> None:
    started, fresh = time.monotonic() - time.process_time(), flags.pop("fresh")
    # Workers load their libraries while this process loads its own.
    with closing(executors.start(flags.pop("jobs"), flags.pop("scheduler"))) as executor:
        from harness.report.leaderboard import terminal
        from harness.train import commands

        summary = commands.fit_run(flags, executor, started, fresh, then_report)
    hint = "" if then_report else f"To write the pages, run: harness report --out {summary.folder.path}\n"
    stdout.write(terminal(summary, then_report) + hint)


@cli.command("all")
@_data
@_effort
@_fresh
def all_stages(**flags: Any) -> None:
    """Validate, search and report. With no flags: the bundled Titanic data.

    Example: harness all --train train.csv --test test.csv --target price --time 60
    """
    _fit(flags, then_report=True)


@cli.command()
@_data
@_effort
def validate(jobs: int | None, scheduler: str | None, **flags: Any) -> None:
    """Check the inputs, and print how they were read. Fits nothing.

    Example: harness validate --train mine.csv --target y
    """
    from harness.prepare import commands

    stdout.write(commands.validate(flags, jobs))


@cli.command()
@_data
@_effort
@_fresh
def search(**flags: Any) -> None:
    """Do all the fitting, or go on with it. With only --out, use the table stored there.

    Example: harness search --models knn,rbf_svm --trials 50
    """
    _fit(flags, then_report=False)


@cli.command()
@_data
@_effort
def report(**flags: Any) -> None:
    """Rebuild the pages from what is stored. The flags of `search` only find the run.

    Example: harness report --out reports/titanic
    """
    from harness.report.leaderboard import terminal
    from harness.results import reporting

    stdout.write(terminal(reporting.report(flags)))


@cli.command()
@_options(_SPACES)
def models(spaces: Path | None) -> None:
    """List the model families, their files and their tasks.

    Example: harness models --spaces my_spaces
    """
    from harness.prepare import commands

    stdout.write(commands.models(spaces))


@cli.command()
@_options(_TRAIN, _TEST, _LABELS)
def reproduce(**flags: Any) -> None:
    """Print the published Titanic table beside the same figures computed now.

    Example: harness reproduce
    """
    from harness.studies import commands

    stdout.write(commands.reproduce(flags))


@cli.command()
@_data
@_effort
def audit(jobs: int | None, scheduler: str | None, **flags: Any) -> None:
    """Measure what preprocessing outside the folds does to the scores.

    Example: harness audit --models perceptron,rbf_svm --trials 5
    """
    with closing(executors.start(jobs, scheduler)) as executor:
        from harness.studies import commands

        stdout.write(commands.audit(flags, executor))


@cli.command(context_settings={"ignore_unknown_options": True})  # So that a score can be negative.
@click.argument("model")
@click.argument("score", type=float)
@_locating
def record(model: str, score: float, **flags: Any) -> None:
    """Store the score that Kaggle gave a model's submission.

    Example: harness record rbf_svm 0.77990
    """
    from harness.results import reporting

    stdout.write(reporting.record(flags, model, score))


@cli.command()
@_data
@_options(("--to", _PATH, "FILE", "Where to write it. Default: NAME.toml, here or in --out."))
def init(to: Path | None, **flags: Any) -> None:
    """Write what was inferred about a table as an editable dataset file.

    Example: harness init --train mine.csv --target y
    """
    from harness.prepare import commands

    stdout.write(commands.init(flags, to))


_model = click.option("--model", metavar="NAME", help="A row of the leaderboard. Default: the first.")


def _on_new_rows(function: Function) -> Function:
    to = click.option("--to", type=_PATH, required=True, metavar="FILE", help="The CSV file to write.")
    return click.argument("file", type=_PATH)(to(_model(function)))


def _tell(lines: list[str], to: Path) -> None:
    from harness.report.text import plain
    from harness.store.folder import is_stream

    (stderr if is_stream(to) else stdout).write("".join(f"{plain(line)}\n" for line in lines))


@cli.command()
@_on_new_rows
@_options(
    ("--threshold", float, "P", "Two classes: label from this probability of the positive one."),
    ("--interval", float, "LEVEL", "Regression: add an interval that holds so many rows, such as 0.9."),
)
@_locating
def predict(
    file: Path, to: Path, model: str | None, threshold: float | None, interval: float | None, **flags: Any
) -> None:
    """Score new rows with a finished run. A run's folder holds code: use only your own.

    Example: harness predict new.csv --to scored.csv --out reports/mine
    """
    from harness.prepare import location
    from harness.results import predicting

    _tell(predicting.predict_file(location.run_folder(flags), model, file, to, threshold, interval), to)


@cli.command()
@_on_new_rows
@_locating
def explain(file: Path, to: Path, model: str | None, **flags: Any) -> None:
    """Write how much each column adds to each row's prediction.

    Example: harness explain new.csv --to reasons.csv --out reports/mine
    """
    from harness.prepare import location
    from harness.results import explaining

    _tell([explaining.explain_file(location.run_folder(flags), model, file, to)], to)


@cli.command()
@click.option("--to", type=_PATH, required=True, metavar="DIR", help="The folder to write.")
@_model
@_locating
def export(to: Path, model: str | None, **flags: Any) -> None:
    """Write a fitted model as an MLflow model folder, which serves without harness.

    Example: harness export --to model --out reports/mine
    """
    from harness.prepare import location
    from harness.results import exporting

    _tell([exporting.export(location.run_folder(flags), model, to)], to)


@cli.command()
@click.argument("run_a", type=_PATH)
@click.argument("run_b", type=_PATH)
def diff(run_a: Path, run_b: Path) -> None:
    """Say whether a change helped: the paired difference, with its interval.

    Example: harness diff reports/before reports/after
    """
    from harness.results import collecting, reporting
    from harness.store.folder import Folder

    stdout.write(repr(reporting.diff(collecting.collect(Folder(run_a)), collecting.collect(Folder(run_b)))))


def main(arguments: list[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A console that cannot show a letter must not end the run.
            stream.reconfigure(errors="backslashreplace")
    # Collecting garbage while libraries load, and again on the way out, takes a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        cli.main(arguments, prog_name="harness", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return 2
    except (InputError, NoModelError) as error:
        stderr.write(f"Error: {error}\n")
        return 2 if isinstance(error, InputError) else 1
    except (click.Abort, KeyboardInterrupt):
        stderr.write(
            "Interrupted. Finished trials are kept: run the same command again (without --fresh) to resume, "
            "or `harness report` to see what finished.\n"
        )
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
