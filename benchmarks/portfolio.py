"""Stores what replay.py needs: each candidate's out-of-fold and test predictions and cost, on many splits.

    python benchmarks/portfolio.py TABLES... --splits 3 --to reports/replay

TABLES are folders as accuracy.py takes them, and candidates.toml lists the configurations. Stored results are
kept, so only new candidates are fitted; `--again FAMILY` fits a family anew after a change to its code.
`--rows` cuts the training tables. `--searched N` stores up to N trials of each family's own search instead.
"""

import argparse
import json
import pickle
import tempfile
import time
import tomllib
import warnings
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from io import StringIO
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from harness.fitting.final import fit_on_all_rows
from harness.fitting.results import Proposal
from harness.fitting.trial import run_trial
from harness.fitting.workspace import Problem, Workspace
from harness.prepare.inputs import read_inputs
from harness.prepare.request import resolve_request
from harness.recipes.recipe import load_recipe
from harness.spaces.family import make_family
from harness.spaces.space import Unavailable, load_space, space_files, space_folders
from harness.train.search.progress import FamilyProgress

MEDIUM_ROWS = 2_500  # From here on, boosters stop early and the starts differ.
LARGE_ROWS = 10_000  # From here on, a table is tall.
SEARCH_SECONDS = 4  # For each family, in a stored search.


def candidates(size):
    """Returns the keys of stored results: a family's name, and a start as JSON."""
    listed = tomllib.loads(Path(__file__).with_name("candidates.toml").read_text())[size]
    return [(family, json.dumps(start)) for family, starts in listed.items() for start in starts]


def write_split(folder, table, split, scratch, most):
    """Split 0 is the folder's own."""
    parts = [
        pd.read_csv(folder / name, dtype=str, keep_default_na=False) for name in ("train.csv", "test.csv")
    ]
    if split:
        whole = pd.concat(parts)
        strata = None if table["task"] == "regression" else whole[table["target"]]
        parts = train_test_split(whole, test_size=1 / 3, random_state=split, stratify=strata)
    train, test = parts
    train = train.sample(most, random_state=0) if len(train) > most else train
    for part, name in ((train, "train.csv"), (test, "test.csv")):
        part.to_csv(scratch / name, index=False)


def family_of(name, start, inputs):
    """Returns the family with this as its only start or, without one, as it is."""
    folders = space_folders(Path(__file__).with_name("spaces"))
    space = load_space(space_files(folders)[name], folders)
    if start is not None:
        recipe = start.get("preprocess", space.declared.preprocess[0])
        recipes = space.recipes | {recipe: load_recipe(recipe, folders)}
        declared = space.declared.model_copy(update={"start": [start], "preprocess": list(recipes)})
        space = replace(space, declared=declared, recipes=recipes)
    return make_family(space, inputs.rows, inputs.shape)


def workspace_of(family, inputs, scratch):
    table = {key: value for key, value in vars(inputs.table).items() if key != "shape"}
    problem = Problem(**table, seed=0, families={family.name: family}, keep_from=float("inf"), train_rows=10)
    problem.save(scratch)
    return Workspace(scratch)


def fit(workspace, proposal):
    """Returns the trial and its test predictions. Its seconds are the processor's, without the recipe's."""
    for fold in range(len(workspace.splits)):
        workspace.prepared(proposal, fold)
    start = time.process_time()
    trial = replace(run_trial(workspace, proposal), seconds=time.process_time() - start)
    return trial, fit_on_all_rows(workspace, trial)[0].test


def search(family, most, inputs, scratch):
    """Yields the keys and the results of the family's own search."""
    workspace, start = workspace_of(family, inputs, scratch), time.process_time()
    progress = FamilyProgress(family, {}, most, 0, inputs.rows.goal.metric.sign)
    while time.process_time() - start < SEARCH_SECONDS * min(1, family.promise) and (
        proposal := progress.propose()
    ):
        progress.running.add(proposal.number)
        result = fit(workspace, replace(proposal, sample=None))
        progress.record(result[0])
        yield (family.name, f"trial {proposal.number}"), result


def collect(folder, table, split, options):
    file = options.to / f"{table['name']}-{split}.pkl"
    results = pickle.loads(file.read_bytes())["results"] if file.exists() else {}
    results = {key: result for key, result in results.items() if key[0] not in options.again}
    with (
        tempfile.TemporaryDirectory() as name,
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore"),
    ):
        write_split(folder, table, split, scratch := Path(name), options.rows)
        files = {"train": scratch / "train.csv", "test": scratch / "test.csv"}
        keys = {key: table[key] for key in ("target", "task", "metric")}
        inputs = read_inputs(
            resolve_request({**files, **keys, "repeats": options.repeats, "time": options.time})
        )
        rows = len(inputs.rows.y)
        size = "small" if rows < MEDIUM_ROWS else "medium" if rows < LARGE_ROWS else "large"
        for key in candidates(size) if size in options.sizes else []:
            with suppress(Unavailable), redirect_stdout(StringIO()):
                if options.searched and (key[0], "trial 0") not in results:
                    results |= search(family_of(key[0], None, inputs), options.searched, inputs, scratch)
                elif not options.searched and key not in results:
                    number = sum(family == key[0] for family, _ in results)
                    family = family_of(key[0], json.loads(key[1]), inputs)
                    proposal = Proposal(family.name, number, family.starts[0])
                    results[key] = fit(workspace_of(family, inputs, scratch), proposal)
    stored = {"table": table["name"], "size": size, "rows": inputs.rows, "labels": inputs.labels}
    if results:
        file.write_bytes(pickle.dumps(stored | {"results": results}))
        print(file.stem, f"{sum(trial.seconds for trial, _ in results.values()):.0f} s of trials", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--sizes", nargs="+", default=["small", "medium", "large"])
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--time", type=float, help="Plan the folds as for this budget, on one core.")
    parser.add_argument("--searched", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--again", nargs="+", default=[])
    parser.add_argument("--to", type=Path, default=Path("reports/replay"))
    options = parser.parse_args()
    options.to.mkdir(parents=True, exist_ok=True)
    Parallel(n_jobs=-1, batch_size=1)(
        delayed(collect)(folder / table["name"], table, split, options)
        for split in range(options.splits)
        for folder in options.tables
        for table in pd.read_csv(folder / "index.csv").to_dict("records")
    )


if __name__ == "__main__":
    main()
