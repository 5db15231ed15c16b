"""The types of a DataFrame or a Parquet file mean what they say."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.prepare.inputs import read_inputs
from harness.prepare.request import resolve_request
from harness.tables.files import layout
from harness.tables.files.frames import storable
from tests.support import inputs_of, make_table, save

N = np.arange(150)


@pytest.fixture(params=["a Parquet file", "a DataFrame"])
def read(request, monkeypatch):
    monkeypatch.setattr(layout, "BATCH_CELLS", 400)

    def inputs(table, **settings):
        (storable(table, "") if request.param == "a DataFrame" else table).to_parquet("t.parquet")
        return inputs_of(Path("t.parquet"), **settings)

    return inputs


def test_categories_and_durations_keep_their_meaning(read, cli):
    table = make_table().assign(
        store=pd.Categorical(N % 30),
        postcode=pd.Categorical(N % 50),
        code=pd.Categorical(2**60 + N % 3),
        size=pd.Categorical.from_codes(N % 3, ["small", "medium", "large"], ordered=True),
        wait=pd.to_timedelta(N * 6, "h"),
    )
    data = read(table).data
    roles = [data.parser.roles[name] for name in table.columns[5:]]
    assert roles == ["categorical", "high_cardinality", "categorical", "discrete", "continuous"]
    assert data.features.code.nunique() == 3 and data.features["size"][:3].tolist() == [0, 1, 2]
    assert data.features.wait.tolist() == list(N / 4)
    cli("init --train t.parquet --target y")
    assert read_inputs(resolve_request({"dataset": Path("t.toml")})).data.roles["size"].name == "discrete"


def test_derive_gets_times_as_text_and_the_model_as_numbers(read):
    features = save("f.py", "def derive(t): return t.assign(hour=t.leaves.str[:2].astype(float))")
    found = read(make_table().assign(leaves=["06:00", "18:00"] * 75), features=features).data.features
    assert found.leaves[:2].tolist() == [0.25, 0.75] and found.hour[:2].tolist() == [6, 18]


@pytest.mark.parametrize("index", [pd.RangeIndex(500, 650, name="who"), pd.Index(N[::-1] * 7, name="who")])
def test_a_named_index_is_the_id(read, index):
    data = read(make_table().drop(columns="id").set_index(index)).data
    assert data.parser.id == "who" and data.raw.who.astype(int).tolist() == list(index)


def test_only_the_named_levels_of_an_index_are_columns(read):
    table = make_table().set_index([pd.Index(N % 4, name="shop"), pd.Index(N)])
    assert list(read(table).data.features) == ["a", "b", "colour", "shop"]


def test_a_target_of_categories_is_classes_however_many(read):
    assert read(make_table().assign(y=pd.Categorical(N % 25))).rows.objective.task == "multiclass"


def test_long_whole_labels_come_back_whole(inline):
    table = make_table().assign(y=lambda t: 2**60 + (t.y == "yes"))
    found = harness.compare(table, "y", models="ridge", trials=1, folds=2).predict(table)
    assert set(found.tolist()) == {2**60, 2**60 + 1}


@pytest.mark.parametrize(
    "arguments",
    [
        {"train": make_table().to_numpy()},
        {"target": make_table().y},
        {"weight": N},
        {"test_labels": make_table().y},
        {"trials": list(N)},
    ],
    ids=lambda arguments: next(iter(arguments)),
)
def test_an_array_in_place_of_a_table_or_a_name_gets_a_short_message(inline, arguments):
    with pytest.raises(harness.InputError, match=next(iter(arguments))) as caught:
        harness.compare(**{"train": make_table(), "target": "y"} | arguments)
    assert len(str(caught.value)) < 150
