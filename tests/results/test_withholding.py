"""No cell of an id, a group, a dropped column or a protected one is in anything that is made to be sent."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.results.export import environment
from tests.support import make_table, save

pytestmark = [pytest.mark.usefixtures("inline"), pytest.mark.filterwarnings("ignore::UserWarning")]
MARKER = "qzx"
DERIVE = "def derive(table):\n    return table.assign(length=table.email.str.len(), ab=table.a * table.b)"
QUICK = {"models": "ridge", "trials": 1, "folds": 2}


def marked(rows, seed, task="binary"):
    """`town` has too many values for its rare ones to be groups. `ssn` and `sum` draw warnings."""
    table, random = make_table(rows, task, seed), np.random.default_rng(seed)
    numbers = random.permutation(10_000)[:rows] + 10_000 * (seed + 1)
    return table.assign(
        id=[f"{MARKER}{n}" for n in numbers],
        email=[f"{MARKER}{n}@example.org" for n in numbers],
        ssn=[f"{n}-{MARKER}-{n % 97}" for n in numbers],
        shop=[f"{MARKER}-{seed}-{n % 30}" for n in range(rows)],
        town=["Leeds" if n % 3 else f"{MARKER}ton{n}" for n in numbers],
        sum=[f"{MARKER}!" if n == 5 else str(n % 40) for n in range(rows)],
    )


def has_marker(content):
    """Look inside archives and Parquet files too, and at NumPy's wide characters."""
    if content.startswith(b"PAR1"):
        return MARKER in pd.read_parquet(io.BytesIO(content)).to_csv().lower()
    if content.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(content))
        return any(has_marker(archive.read(name)) for name in archive.namelist())
    return any(MARKER.encode(encoding) in content.lower() for encoding in ("utf-8", "utf-32-le"))


def leaks_in(files):
    return [str(file) for file in files if file.is_file() and has_marker(file.read_bytes())]


def leaks_in_pickle(run):
    """A run pickles as the files of a folder."""
    _, (files,) = run.__reduce__()
    assert len(files) > 5
    return [name for name, content in files.items() if has_marker(content)]


@pytest.mark.parametrize(
    ("task", "targets"),
    [
        ("binary", "--target y --weight w"),
        ("regression", "--target y --target z --time-column day"),
    ],
)
def test_no_command_puts_a_marker_into_a_file_to_send(cli, monkeypatch, task, targets):
    monkeypatch.setattr(environment, "requirements", lambda folder: ([], []))  # It starts another Python.
    for name, seed in {"train.csv": 0, "new.csv": 1}.items():
        table = marked(240, seed, task).assign(w=np.arange(240) % 3 + 1, day=np.arange(240) % 30 + 30 * seed)
        save(name, table.assign(z=table.b + table.a.round()) if "z" in targets else table)
    flags = "--drop email,sum --protected town --group shop --models ridge,knn --trials 1 --folds 2"
    cli(f"all --train train.csv --test new.csv {targets} --features {save('f.py', DERIVE)} {flags} --out run")
    cli("curve --out run")
    cli("check new.csv --to checked --out run")
    cli("refit --train new.csv --to later --out run")
    cli("export --to model --out run")
    cli("export --to later_model --out later")

    pages = [
        file
        for folder in ("run", "later")
        for file in Path(folder).rglob("*")
        if "store" not in file.parts
        and "submission" not in str(file)
        and file.name not in ("run.json", "harness.log")
    ]
    sent = [
        *pages,
        *(file for folder in ("checked", "model", "later_model") for file in Path(folder).rglob("*")),
    ]
    assert {"report.html", "check.html", "MODEL_CARD.md", "model.pkl", "groups.csv"} <= {
        each.name for each in sent
    }
    assert leaks_in(sent) == [] and leaks_in([Path("run/submission.csv")])

    whole = harness.load("run")
    run = whole["y"] if "z" in targets else whole
    assert leaks_in_pickle(run) == [] and not has_marker(pickle.dumps(run.pipeline()))
    assert MARKER not in run._repr_html_().lower()
    assert pickle.loads(pickle.dumps(whole)).predict("new.csv").tolist() == whole.predict("new.csv").tolist()


def test_a_pickled_estimator_holds_no_marker():
    table = marked(200, 0)
    X = table.drop(columns=["y", "shop"])
    model = harness.Classifier(drop=["email", "sum"], protected="town", **QUICK).fit(
        X, table.y, groups=table.shop
    )
    assert leaks_in_pickle(model.run_) == [] and not has_marker(pickle.dumps(model))
    assert pickle.loads(pickle.dumps(model)).run_.groups.rows.sum() == 200


def test_the_example_request_is_no_row_of_the_table(exported):
    table = make_table()
    model = exported(harness.compare(table, "y", **QUICK))
    example = json.loads(Path("model/serving_input_example.json").read_text())["dataframe_split"]
    row = pd.DataFrame(example["data"], columns=example["columns"])
    assert (
        row.id[0] not in set(table.id)
        and row.merge(table, on=["a", "b"]).empty
        and len(model.predict(row)) == 1
    )
