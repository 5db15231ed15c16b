"""A run stores its table as it was read, so its models outlast a change of the reader."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.base.settings import Dialect
from harness.results.collecting import collect
from harness.results.packing import packed
from harness.results.stored import StoredRun
from harness.store.folder import Folder
from harness.store.table import load_table
from harness.tables.files import batches
from tests.support import inputs_of, make_table, save

FLAGS = "--train t.csv --test u.csv --folds 2 --trials 1 --out run"
DERIVE = "def derive(table):\n    return table.assign(twice=2 * table.a)\n"


def change_the_reader(monkeypatch):
    """From now on, the colour green is read as a gap."""
    usual = batches._with_gaps
    monkeypatch.setattr(batches, "_with_gaps", lambda cells, _: usual(cells, Dialect(missing=["green"])))


@pytest.mark.parametrize(
    "more",
    [
        "--target y --models ridge,lightgbm --features f.py --monotone a:+ --max-columns 2",
        "--target y --target b --models ridge",
    ],
)
@pytest.mark.slow(one_in=2)
def test_after_an_upgrade_the_same_models_are_made_from_the_stored_table(cli, monkeypatch, more):
    save("t.csv", make_table(200, "regression"))
    rows = pd.read_csv(save("u.csv", make_table(20, "regression", 1))).query("colour != 'green'")
    save("f.py", DERIVE)
    cli(f"all {FLAGS} {more}")
    before = harness.load("run")
    predicted, figures = (
        before.predict(rows),
        before.leaderboard[["model", "cv", "estimate", "train", "test"]],
    )

    change_the_reader(monkeypatch)
    monkeypatch.setattr("sklearn.__version__", "9.9")
    with pytest.raises(harness.InputError, match="harness search --out"):
        harness.load("run").predict(rows)
    for line in ("search --out run --trials 2", f"all {FLAGS} {more}"):
        message = cli(line, 2).err
        assert "harness refit" in message and "--fresh" in message
    assert "read differently" in cli("search --out run").err
    after = harness.load("run")
    np.testing.assert_allclose(after.predict(rows), predicted)
    pd.testing.assert_frame_equal(after.leaderboard[figures.columns], figures)


def test_the_stored_table_is_exactly_what_was_fitted_and_is_not_in_a_pickle(cli):
    table = make_table(60).assign(
        day=pd.date_range("2024", periods=60), note=[f"a b c {n}" for n in range(60)]
    )
    save("t.csv", table.assign(colour=table.colour.where(table.a > -1)))
    cli("search --train t.csv --target y --folds 2 --trials 1 --models ridge --out run")
    run, read = StoredRun(Folder(Path("run"))), inputs_of(Path("t.csv")).table
    stored = load_table(run.folder, run.manifest, run.rows)
    pd.testing.assert_frame_equal(stored.features, read.features)
    assert stored.own_types == read.own_types
    assert not [name for name in packed(run, collect(run)) if name.endswith((".arrow", ".csv"))]


def test_a_changed_table_is_not_blamed_on_an_upgrade(cli, mine):
    cli(f"search {mine} --models ridge --trials 1")
    shutil.copy("test.csv", "train.csv")
    assert "differs in the training data. Pass --fresh" in cli(f"search {mine}", 2).err
