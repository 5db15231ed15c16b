"""Speed and memory. Run it on an otherwise idle machine.

python benchmarks/speed.py [grids] [titanic] [first_trial] [reading] [wide] [scaling] [jobs] [large]
                           [one_row] [predicting] [reasons]
"""

import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import harness, measure, write_table
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.pipeline import Pipeline

from harness import compare, executors
from harness.base.resources import bundled
from harness.fitting.results import Trial
from harness.prepare.families import plan_families
from harness.prepare.inputs import read_inputs
from harness.prepare.request import resolve_request
from harness.results.collecting import collect
from harness.results.stored import StoredRun
from harness.stats.ranking import rank
from harness.store.folder import Folder
from harness.store.trials import save_trial
from harness.studies import published
from harness.train.search.policy import ByCount
from harness.train.search.progress import FamilyProgress
from harness.train.search.scheduler import run_trials
from harness.train.storing import share_problem

SCALE = '{ use = "sklearn.preprocessing.StandardScaler" }'
MODE = '{ use = "sklearn.impute.SimpleImputer", strategy = "most_frequent" }'
PUBLISHED_RECIPE = f"""
output = "sparse"
continuous = [{SCALE}, {{ use = "sklearn.impute.SimpleImputer" }}]
discrete = [{SCALE}, {MODE}]
categorical = [{MODE}, {{ use = "sklearn.preprocessing.OneHotEncoder" }}]
"""
GRIDS = {"perceptron": "linear_model.Perceptron", "linear SVM": "svm.LinearSVC", "RBF SVM": "svm.SVC"}
LINEAR = "logistic_regression,ridge,linear_svm,sgd_svm"


def grids(folder):
    """The published grids through our scheduler, workers and store, and through GridSearchCV."""
    (folder / "recipes").mkdir()
    (folder / "recipes" / "published.toml").write_text(PUBLISHED_RECIPE)
    for name, estimator in GRIDS.items():
        (folder / f"{name}.toml").write_text(
            f'preprocess = "published"\nestimator.classification = "sklearn.{estimator}"'
        )
    request = resolve_request(
        {"spaces": folder, "models": list(GRIDS), "drop": ["Title,FamilySize,Alone,Deck,FarePerPerson,Party"]}
    )
    inputs = read_inputs(request)
    plan = plan_families(request, inputs.table, None)
    recipe, splits = plan.families["RBF SVM"].space.recipes["published"], list(inputs.rows.splits())

    def theirs(name):
        estimator, grid = published.MODELS[name]
        pipeline = Pipeline([("recipe", recipe.compile(inputs.data.parser.roles, {})), ("model", estimator)])
        prefixed = [
            {f"model__{key}": [value] for key, value in point.items()} for point in ParameterGrid(grid)
        ]
        found = GridSearchCV(pipeline, prefixed, cv=splits, n_jobs=2, refit=False).fit(
            inputs.data.features, inputs.rows.y
        )
        scores = [found.cv_results_[f"split{fold}_test_score"] for fold in range(5)]
        return np.average(scores, axis=0, weights=[len(rows) for _, rows in splits])

    def ours(executor, workspace):
        share_problem(replace(request, folder=Folder(workspace)), inputs.table, plan, executor)
        families = []
        for name in GRIDS:
            estimator, grid = published.MODELS[name]
            starts = [
                {"preprocess": "published", **estimator.get_params(), **point}
                for point in ParameterGrid(grid)
            ]
            families.append(
                FamilyProgress(replace(plan.families[name], starts=starts), {}, len(starts), 0, 1)
            )
        run_trials(
            families,
            inputs.rows,
            ByCount(),
            executor,
            60,
            lambda t, *_: save_trial(Folder(workspace), plan.records[t.family], t),
        )
        return [trial.cv for progress in families for trial in progress.successes]

    with closing(executors.start(2, None)) as executor, warnings.catch_warnings(action="ignore"):
        theirs("perceptron"), ours(executor, folder / "warm")  # Start-up is set aside on both sides.
        start = time.perf_counter()
        expected = np.concatenate([theirs(name) for name in GRIDS])
        middle = time.perf_counter()
        found = ours(executor, folder / "timed")
        end = time.perf_counter()
    print(
        f"{len(found)} configurations: GridSearchCV {middle - start:.1f} s, harness {end - middle:.1f} s, "
        f"{(middle - start) / (end - middle):.1f} times as fast; largest gap in scores "
        f"{np.abs(expected - found).max():.1e}"
    )


def titanic(folder):
    print(f"--help: {min(harness('--help', every=0.01).seconds for _ in range(3)):.2f} s")
    print("all:", harness("all", "--out", folder / "run"))
    print("report:", harness("report", "--out", folder / "run"))


def first_trial(folder):
    """From the command's start until the first trial has ended and is stored: the median of five runs."""
    seconds = []
    for number in range(5):
        out, start = folder / str(number), time.perf_counter()
        command = [sys.executable, "-m", "harness.run", "all", "--out", out]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None and not any(out.glob("store/families/*/trials/0*")):
                time.sleep(0.03)
            seconds.append(time.perf_counter() - start)
            run.kill()
    print(f"the first trial is stored after {np.median(seconds):.1f} s")


def reading(folder):
    table = write_table(folder / "t.csv", 1_000_000)
    theirs = measure(sys.executable, "-c", f"import pandas; pandas.read_csv({str(table)!r})", every=0.05)
    ours = harness("validate", "--train", table, "--target", "y", every=0.2)
    print(
        f"read_csv: {theirs}; validate: {ours}; {ours.seconds / theirs.seconds:.1f} and "
        f"{ours.megabytes / theirs.megabytes:.1f} times"
    )


def wide(folder):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 4_000)).round(4)).add_prefix("x")
    table.assign(y=table.x0 + table.x1 > 0).to_csv(path := folder / "t.csv", index=False)
    script = (
        f"import pandas, pandera.pandas, sklearn.compose, sklearn.metrics; pandas.read_csv({str(path)!r})"
    )
    theirs = min(measure(sys.executable, "-c", script, every=1).seconds for _ in range(3))
    ours = min(harness("validate", "--train", path, "--target", "y", every=1).seconds for _ in range(3))
    print(f"imports and read_csv: {theirs:.1f} s; validate: {ours:.1f} s; {ours / theirs:.1f} times")


def scaling(folder):
    for rows in (10_000, 100_000, 1_000_000):
        flags = ["--train", write_table(folder / "t.csv", rows), "--target", "y", "--out", folder / str(rows)]
        print(
            f"{rows:,} rows:",
            harness("all", *flags, "--models", LINEAR, "--trials", 1, every=0.5),
            flush=True,
        )


def jobs(folder):
    flags = [
        "--train",
        write_table(folder / "t.csv", 6_000),
        "--target",
        "y",
        "--models",
        "rbf_svm,sigmoid_svm",
        "--trials",
        14,
    ]
    one, two = (harness("search", *flags, "--jobs", n, "--out", folder / str(n), every=1) for n in (1, 2))
    print(f"one job: {one}; two: {two}; {one.seconds / two.seconds:.2f} times as fast")

    request = resolve_request({"models": ["rbf_svm"]})
    inputs = read_inputs(request)
    plan, random = plan_families(request, inputs.table, None), np.random.default_rng(0)
    progress, policy = FamilyProgress(plan.families["rbf_svm"], {}, 100, 0, 1), ByCount()
    start = time.process_time()
    while picked := policy.pick([progress], 1):
        trial = Trial(**vars(picked.proposal), cv=random.random(), values=random.random((891, 2)))
        progress.running.add(trial.number)
        save_trial(Folder(folder), plan.records["rbf_svm"], trial)
        progress.record(trial)
    print(f"the coordinator proposes and stores a trial in {(time.process_time() - start) * 10:.1f} ms")


def large(folder):
    usage = harness(
        "all",
        "--train",
        write_table(folder / "t.csv", 100_000),
        "--target",
        "y",
        "--out",
        folder / "run",
        every=1,
    )
    summary = collect(StoredRun(Folder(folder / "run")))
    start = time.perf_counter()
    rank(
        {entry.name: [t for t in entry.trials if t.status == "ok"] for entry in summary.entries}, summary.rows
    )
    print(f"default run on 100,000 rows: {usage}; of that, statistics {time.perf_counter() - start:.1f} s")
    print(
        pd.read_csv(folder / "run" / "leaderboard.csv")[
            ["model", "status", "estimate", "trials", "seconds"]
        ].to_string()
    )


def one_row(folder):
    """The median of 200 calls of `run.predict`, with the checks on new rows."""
    mixed = pd.read_csv(write_table(folder / "t.csv", 1_000))
    tables = {
        "5 columns": mixed[["x0", "x1", "x2", "x3", "c0", "y"]],
        "10 columns": mixed[[*(f"x{n}" for n in range(7)), "c0", "c1", "c2", "y"]],
        "28 columns": mixed,
        "the Titanic, with its schema and features": None,
    }
    models, found = ["logistic_regression", "rbf_svm", "lightgbm", "catboost", "random_forest"], {}
    for name, table in tables.items():
        run = compare(table, None if table is None else "y", models=models, trials=1)
        row = (pd.read_csv(bundled("data") / "titanic" / "test.csv") if table is None else table)[:1]
        with warnings.catch_warnings(action="ignore"):
            times = {
                model: timeit.repeat(partial(run.predict, row, model), number=1, repeat=200)
                for model in [*models, "ensemble"]
            }
        found[name] = pd.DataFrame(times).median() * 1e3
    print(pd.DataFrame(found).T.to_markdown(floatfmt=".1f"))


def predicting(folder):
    """`predict` with its checks, and without. The rows have the target, so they are scored too."""
    flags = ["--train", write_table(folder / "t.csv", 20_000), "--target", "y", "--out", folder / "run"]
    harness("all", *flags, "--models", "logistic_regression", "--trials", 1)
    script = (
        "from harness import run; from harness.results import new_rows as rows, monitoring; {}; run.main()"
    )
    patches = {
        "with": "pass",
        "without": "monitoring.Monitor.add = rows.RandomRows.add = rows.NewRows.warnings = lambda *_: []",
    }
    for rows in (250_000, 1_000_000):
        command = ["predict", write_table(folder / "new.csv", rows), "--to", folder / "p.csv", *flags[-2:]]
        usages = {name: [] for name in patches}
        for name in [*patches] * 5:
            usages[name].append(
                measure(sys.executable, "-c", script.format(patches[name]), *command, every=0.1)
            )
        for name, each in usages.items():
            print(f"{rows:,} rows, {name} checks, the fastest of five:", min(each, key=lambda u: u.seconds))


def reasons(folder):
    harness("all", "--out", folder / "run")
    pd.read_csv(bundled("data") / "titanic" / "test.csv")[:100].to_csv(folder / "t.csv", index=False)
    usage = harness("explain", folder / "t.csv", "--to", folder / "why.csv", "--out", folder / "run")
    print("explain, 100 rows of the Titanic ensemble:", usage)


if __name__ == "__main__":
    for name in sys.argv[1:] or [
        "grids",
        "titanic",
        "first_trial",
        "reading",
        "wide",
        "scaling",
        "jobs",
        "large",
        "one_row",
        "predicting",
        "reasons",
    ]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
