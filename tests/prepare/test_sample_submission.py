import numpy as np
import pandas as pd
import pytest

from harness import InputError
from tests.support import inputs_of, make_table, said, save

IDS = ["007", "0001_01", "1234567890123456789"]


def submit(sample, task="binary", y=None, **settings):
    train = make_table(task=task)
    train = train if y is None else train.assign(y=y * 75)
    settings |= {"sample_submission": save("sample.csv", sample)} if sample else {}
    inputs = inputs_of(train, test=make_table(3, task).assign(id=IDS).drop(columns="y"), **settings)
    probabilities = np.array([[0.75, 0.25], [0.25, 0.75], [0.0, 1.0]]) if task == "binary" else np.eye(3)
    rows = inputs.test.rows
    table = inputs.test.format.fill(
        inputs.rows.objective, rows.submitted_ids, probabilities[rows.order], None
    )
    return table.to_csv(index=False).split(), said(inputs)


def sample(header, *values):
    return pd.DataFrame([[key, *values] for key in IDS], columns=header.split(","))


def test_ids_are_written_exactly_as_read():
    assert submit(None)[0] == ["id,y", "007,no", "0001_01,yes", "1234567890123456789,yes"]


def test_the_sample_fixes_row_order_and_asks_for_probabilities():
    assert submit(sample("id,chance", 0.5).iloc[::-1].to_csv(index=False))[0][::3] == [
        "id,chance",
        "007,0.25",
    ]


def test_a_sample_of_zeros_follows_the_metric():
    zeros = sample("id,y", 0).to_csv(index=False)
    assert submit(zeros, y=[0, 1])[0][1] == "007,0"
    assert submit(zeros, y=[0, 1], metric="roc_auc")[0][1] == "007,0.25"


def test_class_columns_are_matched_by_name():
    lines, _ = submit(sample("id,y_top,y_low,y_mid", 0.3, 0.3, 0.4).to_csv(index=False), "multiclass")
    assert lines[:2] == ["id,y_top,y_low,y_mid", "007,0.0,1.0,0.0"]


def test_labels_take_the_samples_spelling():
    assert submit(sample("id,y", "False").to_csv(index=False), y=[0, 1])[0][1:3] == [
        "007,False",
        "0001_01,True",
    ]


@pytest.mark.parametrize(
    ("damaged", "header", "words"),
    [
        (sample("id,y", "1.0"), "id,y", "labels like '1.0'"),
        (sample("id,y,,", 1, "", "total"), "id,y", "stray cells"),
        (sample("bid,y", 1), "id,y", "typo"),
        (sample("id,y", 1).iloc[:, ::-1], "y,id", "after the prediction"),
    ],
)
def test_a_damaged_sample_gives_a_valid_submission_and_a_warning(damaged, header, words):
    lines, warnings = submit(damaged.to_csv(index=False), y=[0, 1])
    assert lines[0] == header and set(lines[1].split(",")) == {"007", "0"} and words in warnings


def test_a_sample_for_other_rows_is_refused():
    with pytest.raises(InputError, match="line 2, column 'id': the id '8' is not in the test file"):
        submit(sample("id,y", "no").replace("007", "8").to_csv(index=False))
