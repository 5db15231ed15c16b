"""New rows are read as the training rows were, and each gets one answer."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import harness
from harness import InputError
from harness.tables.files.formats import read_table
from tests.support import inputs_of, make_table, save


def read(parser, rows):
    """Returns the features of a file's content or a DataFrame, and what was said."""
    source = rows if isinstance(rows, pd.DataFrame | Path) else save("new.csv", rows)
    rows = parser.read(read_table(source, parser.dialect, parser.expected))
    warnings = [warning.text for warning in [*rows.warnings, *parser.unseen_warnings(rows)]]
    return rows.features, " ".join([*rows.cells.notes, *warnings])


def trained_on(cells, separator=",", encoding="utf-8", **columns):
    table = pd.DataFrame({"c": (cells * 60)[:60], "k": list("uvw") * 20, "y": [0, 1] * 30} | columns)
    return inputs_of(table.to_csv(index=False, sep=separator).encode(encoding)).data.parser


@pytest.mark.parametrize(
    ("training", "separator", "new", "value", "words"),
    [
        (["7,5", "1,25"], ",", 'c,k\n"7,225",u', 7.225, ""),
        (["7,5", "1,25"], ",", 'c,k\n"7,225",u\n7.5,u', 7.225, "marks are mixed"),
        (["7,5", "1,25"], ";", "c,k\n7.225,u", 7.225, ""),
        (["1.234,5", "950"], ";", "c;k\n1.200;u", 1200, ""),
        (["1.234,5", "950"], ";", pd.DataFrame({"c": ["1.200"], "k": "u"}), 1200, ""),
        (["1,234.5", "950"], "\t", "c\tk\n1,200\tu", 1200, ""),
        (["1.5", "2"], ",", "c;k\n1,234;u", 1.234, "no training cell has ','"),
        (["1.5", "2"], ",", "c;k\n1.200;u\n3,5;u", 1200, ""),
        (["0.12", "0.5"], ",", "c,k\n25%,u", 0.25, "12% is read as 0.12"),
        (["12.5", "50"], ",", "c,k\n25%,u", 25, "12% is read as 12"),
        (["12%", "50%"], ",", "c,k\n0.25,u", 0.25, "only the training cells have a percent sign"),
        (["5 years", "7 years"], ",", "c,k\n1 Year,u", 1, ""),
        (["500", "700"], ",", "c,k\n2 kg,u", 2, "the unit 'kg'"),
        (["$5", "$7"], ",", "c,k\n3 USD,u", 3, ""),
        (["1", "0"], ",", "c,k\nTRUE,u", 1, ""),
        (["yes", "no"], ",", pd.DataFrame({"c": [True], "k": "u"}), "yes", ""),
        (["3 days", "5 days"], ",", pd.DataFrame({"c": [pd.Timedelta(hours=36)], "k": "u"}), 1.5, ""),
        (["08:30", "17:05"], ",", "c,k\n6:00 PM,u", 0.75, ""),
        (["08:30", "17:05"], ",", "c,k\n3600,u", 3600, "read as if they had the unit 'day'"),
        (["1.5", "2.5"], ",", "c,k\n1e60,u", np.nan, "became missing"),
        ([*map(str, range(29)), "pending"], ",", "c,k\npending,u", np.nan, "became missing"),
        (["north", "south"], ",", "c,k\nN,u", "N", "in 'c', unseen categories"),
        (["13/01/2024", "14/01/2024"], ",", "c,k\n01/13/2024,u", pd.Timestamp("2024-01-13"), "month-first"),
    ],
)
def test_a_cell_is_read_as_in_training_or_its_reading_is_named(training, separator, new, value, words):
    features, text = read(trained_on(training, separator), new)
    np.testing.assert_equal(features.c[0], value)
    assert words in text and bool(text) == bool(words)


@pytest.mark.parametrize(("training", "cell"), [(["5 kg", "7 kg"], "11 lb"), (["$5", "$7"], "€5")])
def test_another_unit_is_refused(training, cell):
    with pytest.raises(InputError, match=f"{cell!r} is not a number in"):
        read(trained_on(training), f"c,k\n{cell},u")


def test_whole_numbers_take_the_decimal_mark_of_their_training_file():
    parser = trained_on(["5", "900"], ";", k=["1,5", "2,25"] * 30)
    assert read(parser, "c;k\n1.200;2")[0].c[0] == 1200


def test_a_percentage_that_a_workbook_holds_as_a_fraction_is_scaled():
    pd.DataFrame({"c": [0.25], "k": "u"}).to_excel("new.xlsx", index=False)
    assert read(trained_on(["12%", "50%"]), Path("new.xlsx"))[0].c[0] == 25


@pytest.mark.parametrize(
    ("words", "encoding"), [(["£5 off", "Größe", "Zürich"], "cp1252"), (["м", "женский", "другой"], "cp1251")]
)
def test_new_rows_get_the_training_encoding_unless_they_are_unicode(words, encoding):
    parser = trained_on(words, encoding=encoding)
    for saved_as in (encoding, "utf-8", "utf-16"):
        assert read(parser, f"c,k\n{words[0]},u\n".encode(saved_as))[0].c[0] == words[0]


@pytest.mark.parametrize(
    ("ending", "rows", "words"),
    [
        ("5,average\n", 5, ""),
        ("NA,NA\n", 5, ""),
        (",\n5,poor\n", 6, ""),
        ("\n\n5,poor\n", 5, ""),
        (",\n,\n", 4, "left out 2 rows"),
        ("Total,10\n", 4, "is a total"),
    ],
)
def test_only_what_cannot_be_a_row_goes_without_a_prediction(ending, rows, words):
    parser = trained_on(["1.5", "2"], k=["poor", "average", "good"] * 20)
    features, text = read(parser, "c,k\n" + "1,good\n" * 4 + ending)
    assert len(features) == rows and words in text


def saved_as(table, way):
    if way == "frame":
        return table
    if way == "arrow":
        return pa.Table.from_pandas(table, preserve_index=False)
    path = Path(f"rows.{way.strip(';')}")
    if way == "parquet":
        table.to_parquet(path)
    elif way == "xlsx":
        table.assign(wait=table.wait.map(str)).to_excel(path, index=False)
    else:
        dialect = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "cp1252"}
        table.to_csv(path, index=False, **(dialect if ";" in way else {"sep": "\t"} if way == "tsv" else {}))
    return path


WAYS = ["frame", "arrow", "parquet", "xlsx", "csv", "csv;", "tsv", "csv.gz", "csv.zip"]


@pytest.mark.filterwarnings("ignore:the DataFrame")
@pytest.mark.parametrize("seed", range(len(WAYS)))
@pytest.mark.slow(one_in=5)
def test_a_row_gets_one_prediction_alone_or_in_a_batch_from_any_file_or_frame(inline, seed):
    random, size = np.random.default_rng(seed), 50
    table = pd.DataFrame(
        {
            "amount": (random.normal(size=size) * 10 ** random.integers(4)).round(random.integers(1, 4)),
            "share": random.random(size).round(2),
            "count": pd.array(random.integers(2_000, size=size)),
            "kind": random.choice(["café noir", "thé vert", "average", "a, b"], size),
            "flag": pd.array(random.random(size) < 0.5),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(random.integers(400, size=size), "D"),
            "wait": pd.to_timedelta(random.integers(20, size=size) * 6, "h"),
        }
    )
    table = table.mask(random.random(table.shape) < 0.1)
    train = saved_as(table.assign(y=random.normal(size=size).round(2)), WAYS[seed])
    run = harness.compare(train, "y", models="ridge", trials=1, folds=2)
    roles = run.pipeline()[0].parser.roles
    assert [roles[name] for name in ("amount", "day", "wait")] == ["continuous", "date", "continuous"]
    whole = run.predict(table, "ridge")
    for way in random.permutation(WAYS)[:4]:
        np.testing.assert_allclose(run.predict(saved_as(table, way), "ridge"), whole, atol=1e-9)
        row = int(random.integers(size))
        np.testing.assert_allclose(run.predict(saved_as(table[row : row + 1], way), "ridge"), whole[row])


def test_a_sample_submission_needs_no_id():
    test = make_table(20, seed=1)
    for sample in (test[["y"]], pd.DataFrame({"no": [0.5] * 20, "yes": 0.5})):
        assert list(inputs_of(make_table(), test=test, sample_submission=sample).test.format.columns) == list(
            sample
        )
