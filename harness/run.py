"""The command line: it parses, prints and sets the exit status. Commands import the engine only when run."""

import atexit
import gc
import io
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness import executors
from harness.base.console import stderr, stdout
from harness.base.errors import InputError, NoModelError
from harness.base.options import PATH, Commands, Function, as_settings, option
from harness.base.resources import VERSION, collecting_paused
from harness.base.shell import command_line

if TYPE_CHECKING:
    from harness.results.stored import StoredRun
    from harness.train.commands import Fitted, Job

_RESUMING = (
    "Interrupted. Finished trials are kept: run the same command again (without --fresh) to resume, "
    "or `harness report` to see what finished.\n"
)
_DOES_NOT_HOLD = 3  # The exit status of `check`.


def _locating(function: Function) -> Function:
    dataset = option("--dataset", "FILE", "A dataset file, as `init` writes it. Flags override it.")
    return dataset(option("--out", "DIR", "The run's folder. Default: reports/NAME.")(function))


def _fitting(function: Function) -> Function:
    jobs = option("--jobs", "N", "Worker processes. Default, and at most: the usable cores.")
    return _locating(jobs(option("--scheduler", "ADDRESS", "Run trials on this Dask cluster.")(function)))


_FINDING = ("train", "target")  # The settings from which a run's folder follows.
_PREDICTING = (*_FINDING, "related")
_fresh = click.option("--fresh", is_flag=True, help="Start over, not resume. Recorded scores are kept.")


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(VERSION)
def cli() -> None:
    """Which model should I use on this table, and what will it really score?

    \b
    Start with:  harness all --train mine.csv --target y
    Then read:   reports/mine/leaderboard.md
    Add a model: drop one file into search_spaces/
    """


@contextmanager
def _job(flags: dict[str, Any], then_report: bool) -> Iterator["Job"]:
    """Take the flags that are no settings out of `flags`."""
    started = time.monotonic() - time.process_time()
    # Workers load their libraries while this process loads its own.
    with closing(executors.start(flags.pop("jobs"), flags.pop("scheduler"))) as executor:
        with collecting_paused():
            from harness.train.commands import Job
        gc.freeze()  # The libraries' objects never need collecting.
        yield Job(executor, started, flags.pop("fresh"), then_report, prints_verdict=True)


def _print_verdict(fitted: "Fitted", has_pages: bool) -> None:
    from harness.report.pages import main_page, overview

    summaries, folder = [summary for _, summary in fitted.runs], fitted.runs[0][0].home
    if fitted.targets:
        stdout.write(overview.for_terminal(fitted.targets, summaries, folder if has_pages else None))
    else:
        stdout.write(main_page.for_terminal(summaries[0], has_pages))
    if not has_pages:
        stdout.write(f"To write the pages, run: harness report --out {command_line([folder.path])}\n")


def _fit(flags: dict[str, Any], then_report: bool) -> None:
    with _job(flags, then_report) as job:
        from harness.train import commands

        fitted = commands.search(flags, job)
    _print_verdict(fitted, then_report)


@cli.command("all", keys=("all",))
@_fitting
@_fresh
def all_stages(**flags: Any) -> None:
    """Compare the models, and write the leaderboard. With no flags, it uses the built-in Titanic data.

    Example: harness all --train train.csv --test test.csv --target price --time 60
    """
    _fit(flags, then_report=True)


@cli.command(keys=("all",))
@_fitting
def validate(jobs: int | None, scheduler: str | None, **flags: Any) -> None:
    """Check the inputs, and print how they were read. Fits nothing.

    Example: harness validate --train mine.csv --target y
    """
    from harness.prepare import commands

    stdout.write(commands.validate(flags, jobs))


@cli.command(keys=("all",))
@_fitting
@_fresh
def search(**flags: Any) -> None:
    """Do all the fitting, or go on with it. With only --out, use the table stored there.

    Example: harness search --models knn,rbf_svm --trials 50
    """
    _fit(flags, then_report=False)


@cli.command(keys=("all",))
@_fitting
def report(**flags: Any) -> None:
    """Rebuild the pages from what is stored. The flags of `search` only find the run.

    Example: harness report --out reports/titanic
    """
    from harness.prepare.location import run_folder
    from harness.report.pages import main_page, overview
    from harness.results import reporting
    from harness.store.targets import load_targets

    if targets := load_targets(folder := run_folder(flags)):
        stdout.write(overview.for_terminal(targets, reporting.report_several(flags, targets), folder))
    else:
        stdout.write(main_page.for_terminal(reporting.report(flags)))


@cli.command(keys=("spaces",))
def models(spaces: Path | None) -> None:
    """List the model families, their files and their tasks.

    Example: harness models --spaces my_spaces
    """
    from harness.prepare import commands

    stdout.write(commands.models(spaces))


@cli.command(keys=("train", "test", "test_labels"))
def reproduce(**flags: Any) -> None:
    """Print the published Titanic table beside the same figures computed now.

    Example: harness reproduce
    """
    from harness.studies import commands

    stdout.write(commands.reproduce(flags))


@cli.command(keys=("all",))
@_fitting
def audit(jobs: int | None, scheduler: str | None, **flags: Any) -> None:
    """Measure what preprocessing outside the folds does to the scores.

    Example: harness audit --models perceptron,rbf_svm --trials 5
    """
    with closing(executors.start(jobs, scheduler)) as executor:
        from harness.studies import commands

        stdout.write(commands.audit(flags, executor))


@cli.command(keys=_FINDING, context_settings={"ignore_unknown_options": True})  # A score can be negative.
@click.argument("model")
@click.argument("score", type=float)
@_locating
def record(model: str, score: float, **flags: Any) -> None:
    """Store the score that Kaggle gave a model's submission.

    Example: harness record rbf_svm 0.77990
    """
    from harness.results import reporting

    stdout.write(reporting.record(flags, model, score))


@cli.command(keys=("data",))
@_locating
@option("--to", "FILE", "Where to write it. Default: NAME.toml, here or in --out.")
def init(to: Path | None, **flags: Any) -> None:
    """Write what was inferred about a table as an editable dataset file.

    Example: harness init --train mine.csv --target y
    """
    from harness.prepare import commands

    stdout.write(commands.init(flags, to))


_model = option("--model", "NAME", "A row of the leaderboard. Default: the first.")
_interval = option("--interval", "LEVEL", "Regression: add an interval that holds so many rows, such as 0.9.")


def _on_new_rows(function: Function) -> Function:
    to = option("--to", "FILE", "The CSV file to write.", required=True)
    return click.argument("file", type=PATH)(to(_model(function)))


def _stored(flags: dict[str, Any]) -> list["StoredRun"]:
    from harness.prepare.location import run_folder
    from harness.results.stored import runs_in

    return runs_in(run_folder(flags))


def _with_related(runs: list["StoredRun"], flags: dict[str, Any]) -> list["StoredRun"]:
    """Return the runs with today's related tables: those of --related, over those of a dataset file."""
    from harness.base.settings import read_dataset_file, related_keys
    from harness.results.stored import by_known_names, with_related

    stated = read_dataset_file(flags["dataset"]).get("related", {}) if flags["dataset"] else {}
    return with_related(runs, stated | by_known_names(related_keys(flags["related"]), runs))


def _tell(lines: list[str], to: Path) -> None:
    from harness.report.render.text import plain
    from harness.store.writing import is_stream

    (stderr if is_stream(to) else stdout).write("".join(f"{plain(line)}\n" for line in lines))


@cli.command(keys=_PREDICTING)
@_on_new_rows
@option("--threshold", "P", "Two classes: label from this probability of the positive one.")
@_interval
@_locating
def predict(
    file: Path, to: Path, model: str | None, threshold: float | None, interval: float | None, **flags: Any
) -> None:
    """Score new rows with a finished run. A run's folder holds code: use only your own.

    Example: harness predict new.csv --to scored.csv --out reports/mine
    """
    from harness.results import predicting

    runs = _with_related(_stored(flags), flags)
    _tell(predicting.predict_file(runs, model, file, to, threshold, interval), to)


@cli.command(keys=_PREDICTING)
@option("--to", "FILE", "The CSV file to write.", required=True)
@option("--future", "FILE", "The next steps' rows, with the columns of --known.")
@option("--history", "FILE", "Newer rows, with the target. The forecast starts after them.")
@_model
@_interval
@_locating
def forecast(
    to: Path,
    future: Path | None,
    history: Path | None,
    model: str | None,
    interval: float | None,
    **flags: Any,
) -> None:
    """Write the next steps of every series, from a run that was given --horizon.

    Example: harness forecast --to next.csv --interval 0.9 --out reports/sales
    """
    from harness.results.forecasting import forecast_file

    _tell([forecast_file(_with_related(_stored(flags), flags), model, future, history, interval, to)], to)


@cli.command(keys=_PREDICTING)
@_on_new_rows
@_locating
def explain(file: Path, to: Path, model: str | None, **flags: Any) -> None:
    """Write how much each column adds to each row's prediction.

    Example: harness explain new.csv --to reasons.csv --out reports/mine
    """
    from harness.results import explaining

    _tell([explaining.explain_file(_with_related(_stored(flags), flags), model, file, to)], to)


@cli.command(keys=_PREDICTING)
@click.argument("file", type=PATH)
@option("--to", "FILE", "The CSV file to write.", required=True)
@_locating
def features(file: Path, to: Path, **flags: Any) -> None:
    """Write the rows with the columns that the model reads from related tables.

    Example: harness features new.csv --related orders.csv --to features.csv --out reports/mine
    """
    from harness.results.features import features_file

    _tell([features_file(_with_related(_stored(flags), flags), file, to)], to)


@cli.command(keys=_FINDING)
@option("--to", "PATH", "The folder to write or, for SQL, the file.", required=True)
@option("--format", "FORMAT", "mlflow or, for a readable model, sql. Default: sql if --to ends in .sql.")
@_model
@_interval
@_locating
def export(to: Path, format: str | None, model: str | None, interval: float | None, **flags: Any) -> None:
    """Write a model for use without harness: as an MLflow folder, or as SQL.

    Example: harness export --to model --out reports/mine
    """
    from harness.results import exporting

    _tell([exporting.export(_stored(flags), model, to, interval, format)], to)


@cli.command(
    keys=("question", "reference", "slices", "dialect"),
    helps={
        "target": "The column of true values.",
        "metric": "Any that `all` takes. Default: one that suits the predictions, such as roc_auc or rmse.",
        "at": "With --event, the times by which the columns give the risk.",
        "quantiles": "The quantiles that the columns hold, such as 0.1,0.5,0.9.",
        "weight": "How much each row matters.",
        "keep": "Read no value in these columns as a code such as -999, and group no rows by them.",
        "group": "Rows that share its value are alike, as one person's are. The intervals allow for that.",
        "time_column": "Rows that are close in time are alike. The intervals allow for that.",
        "protected": "Results are compared between these columns' groups, such as women and men.",
    },
)
@click.argument("file", type=PATH)
@option("--predictions", "C,C", "The columns to judge. May be repeated.", required=True, multiple=True)
@option(
    "--threshold",
    "[COLUMN=]T",
    "Two classes: a row at or above it is flagged. May be repeated.",
    multiple=True,
)
@option(
    "--to",
    "DIR",
    "The folder for score.html, score.json and groups.csv. Without it, the verdict is only printed.",
)
@option("--reverse", "C,C", "Scores in which lower means riskier, as in a credit score.", multiple=True)
def score(file: Path, to: Path | None, **flags: Any) -> None:
    """Judge predictions that were made elsewhere. Trains nothing.

    Example: harness score loans.csv --target default --predictions vendor,rule --to audit
    """
    from harness.report.pages.score import for_terminal
    from harness.results import scoring
    from harness.results.given_table import Judging

    if isinstance(flags["target"], list):
        raise InputError("`score` takes one --target. Run it for each.")
    judged = Judging(*(list(flags.pop(name)) for name in ("predictions", "threshold", "reverse")))
    stdout.write(for_terminal(scoring.score(file, as_settings(flags), judged, to)))
    if to:
        _tell(["", f"The page to send is {to / 'score.html'}, and score.json is beside it."], to)


@cli.command(keys=(*_PREDICTING, "reference"))
@click.argument("file", type=PATH)
@option("--to", "DIR", "The folder for check.json and check.html. Without it, the verdict is only printed.")
@option("--against", "DIR", "Another run, whose model is compared with this one on the same rows.")
@_model
@_locating
def check(file: Path, to: Path | None, against: Path | None, model: str | None, **flags: Any) -> int:
    """Say whether a model still holds on new rows. The exit status is 0 if it does, and 3 if not.

    Example: harness check march.csv --to checks/march --out reports/mine
    """
    from harness.report.pages.check import for_terminal
    from harness.results import checking

    runs, rivals = _stored(flags), _stored({"out": against}) if against else []
    both = _with_related([*runs, *rivals], flags)
    runs, rivals = both[: len(runs)], both[len(runs) :]
    if to:
        checking.refuse_overwriting(both, file, to)
    checks = checking.check(runs, model, file, rivals, list(flags["reference"]))
    stdout.write(for_terminal(checks))
    if to:
        checking.save(checks, to)
        _tell(["", f"The page to send is {to / 'check.html'}, and check.json is beside it."], to)
    return 0 if all(each.holds for each in checks) else _DOES_NOT_HOLD


@cli.command(
    keys=(
        "test",
        "test_labels",
        "sample_submission",
        "related",
        "drop",
        "keep",
        "shuffle",
        "order",
        "cost",
        "folds",
        "dialect",
    )
)
@option(
    "--train",
    "FILE",
    "The new or longer training table. Repeat it to stack files.",
    required=True,
    multiple=True,
)
@option("--to", "DIR", "The new run's folder.", required=True)
@_model
@_fitting
@_fresh
def refit(to: Path, model: str | None, out: Path | None, dataset: Path | None, **flags: Any) -> None:
    """Train the model that the run in --out recommends on another table, with no search.

    The other flags default to that run's settings.

    Example: harness refit --train longer.csv --to reports/april --out reports/mine
    """
    with _job(flags, then_report=True) as job:
        from harness.train import commands, inheriting

        earlier = _stored({"out": out, "dataset": dataset})
        home = earlier[0].home if len(earlier) > 1 else earlier[0].folder
        command = inheriting.refit_command(flags, home.path, to, model)
        fitted = commands.refit(earlier, model, flags, to, command, job)
    _print_verdict(fitted, has_pages=True)


@cli.command(keys=_FINDING)
@_fitting
def curve(jobs: int | None, scheduler: str | None, **flags: Any) -> None:
    """Say whether more rows would help. It trains the model on growing parts of its table.

    Example: harness curve --out reports/mine
    """
    with closing(executors.start(jobs, scheduler)) as executor:
        from harness.train import learning_curve

        stdout.write(learning_curve.add_curves(_stored(flags), executor))


@cli.command()
@click.argument("run_a", type=PATH)
@click.argument("run_b", type=PATH)
def diff(run_a: Path, run_b: Path) -> None:
    """Say whether a change helped. It gives two runs' paired difference, with its interval.

    Example: harness diff reports/before reports/after
    """
    from harness.results import collecting, reporting

    first, second = ([*map(collecting.collect, _stored({"out": run}))] for run in (run_a, run_b))
    if len(first) == len(second) == 1:
        stdout.write(repr(reporting.diff(first[0], second[0])))
    else:
        stdout.write("\n".join(map(repr, reporting.diff_by_target(first, second).values())))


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
        status = cli.main(arguments, prog_name="harness", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        return 2
    except (InputError, NoModelError) as error:
        stderr.write(f"Error: {error}\n")
        return 2 if isinstance(error, InputError) else 1
    except (click.Abort, KeyboardInterrupt):
        was_searching = (sys.argv[1:] if arguments is None else arguments)[:1] in (["all"], ["search"])
        stderr.write(_RESUMING if was_searching else "Interrupted. Files from before are as they were.\n")
        return 130
    return status or 0


if __name__ == "__main__":
    sys.exit(main())
