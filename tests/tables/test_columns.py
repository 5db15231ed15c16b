import numpy as np
import pandas as pd
import pytest

from harness import InputError
from tests.support import inputs_of, make_table, said, save

NAN = np.nan


def column(cells, separator=",", **settings):
    table = make_table(10 * len(cells)).drop(columns=["a", "b"]).assign(c=cells * 10)
    inputs = inputs_of(table.to_csv(index=False, sep=separator), **settings)
    return inputs.data.features["c"].tolist()[: len(cells)], inputs


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1.5", "?", " ", "N/A", "2"], [1.5, NAN, NAN, NAN, 2]),
        (["$1,200.50", "-$3", "(45.00)", "12-", "−7"], [1200.5, -3, -45, -12, -7]),
        (["12%", "7.5 %"], [12, 7.5]),
        (["1.234,5 €", "7,225", "1 000"], [1234.5, 7.225, 1000]),
        (["1,234", "12,345,678", "1,23,456"], [1234, 12345678, 123456]),
        (["1,234", "5"], [1234, 5]),
        (["5 kg", "7.5 kg", "１２"], [5, 7.5, 12]),
        (["1e3", "#DIV/0!", "inf", "-2.5E-1"], [1000, NAN, NAN, -0.25]),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, numbers):
    np.testing.assert_array_equal(column(cells)[0], numbers)


def test_unusable_cells_are_counted():
    assert "20 cells could not be read as a number" in said(column(["1.5", "#REF!", "inf", "2.5"])[1])


def test_a_number_that_reads_two_ways_is_refused_until_the_mark_is_stated():
    with pytest.raises(InputError, match=r"line 2, column 'c': '1,234' can mean 1234 or 1\.234"):
        column(["1,234", "5"], ";")
    assert column(["1,234", "5"], ";", decimal=",")[0] == [1.234, 5]


def test_another_columns_decimal_comma_makes_a_point_a_thousands_mark():
    text = "a;b;y\n" + "1,5;1.200;0\n2,25;950;1\n" * 10
    assert inputs_of(text).data.features["b"].tolist()[:2] == [1200, 950]


@pytest.mark.parametrize(
    "cells", [["None", "NA", "US"], ["007", "7", "012"], ["0", "1", "3+"], ["5 kg", "5 lb", "7 kg"]]
)
def test_categories_that_look_like_gaps_or_numbers_stay_apart(cells):
    found = column([*cells, ""])[0]
    assert found[:3] == cells and pd.isna(found[3])


def test_spellings_of_one_category_are_merged_and_said():
    found, inputs = column(["Paris", "Paris", " PARIS ", "paris.", "Rome"])
    assert found == ["Paris"] * 4 + ["Rome"] and "merged" in said(inputs)


def test_accents_read_alike_however_they_are_composed():
    assert column(["cafe\u0301", "tea"])[0][0] == "caf\u00e9"


def test_blanks_in_a_true_false_column_stay_missing():
    found = column(["True", "", "FALSE"])[0]
    assert found[0] != found[2] and pd.isna(found[1])


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31", "2024-02-01 00:00:00"],
        ["31/01/2024", "01/02/2024 00:00"],
        ["1/31/24", "2/1/24 12:00 AM"],
        ["31.01.2024", "2024/02/01"],
        ["Jan 31, 2024", "1 February 2024"],
        ["2024-01-31T05:30:00+05:30", "2024-02-01T00:00:00Z"],
    ],
)
def test_date_spellings_give_one_date_column(cells):
    assert column(cells)[0] == [pd.Timestamp("2024-01-31"), pd.Timestamp("2024-02-01")]


def test_ambiguous_dates_are_refused_until_their_order_is_stated():
    cells = ["01/02/2024", "03/04/2024"]
    with pytest.raises(InputError, match="day or the month first"):
        column(cells)
    assert column(cells, columns={"c": {"date": "month-first"}})[0][0] == pd.Timestamp("2024-01-02")
    with pytest.raises(InputError, match="has the month first"):
        column(["13/02/2024", "02/13/2024"])


def test_declared_order_gaps_and_roles_are_followed():
    assert column(["Gd", "po", "Ex"], columns={"c": {"ordered": ["Po", "Gd", "Ex"]}})[0] == [1, 0, 2]
    with pytest.raises(InputError, match="'Ex' is not a declared level"):
        column(["Gd"] * 9 + ["Ex"], columns={"c": {"ordered": ["Po", "Gd"]}})
    np.testing.assert_array_equal(
        column(["1.5", "-999", "-999.0", "2"], missing=["-999"])[0], [1.5, NAN, NAN, 2]
    )
    assert column(["20", "60.0"], columns={"c": "categorical"})[0] == ["20", "60"]


def test_a_test_file_in_another_dialect_gives_the_same_features():
    test = make_table(30, seed=1)
    other = test.assign(colour=test.colour.str.upper()).iloc[:, ::-1].rename(columns=str.upper)
    path = save("other.csv", other.to_csv(index=False, sep=";", decimal=","))
    expected = inputs_of(make_table(), test=test).test.features
    pd.testing.assert_frame_equal(inputs_of(make_table(), test=path).test.features, expected)


def test_na_in_a_test_column_is_a_gap_where_training_has_no_such_category():
    assert inputs_of(make_table(), test=make_table(20).assign(colour="NA")).test.features.colour.isna().all()


def test_a_test_column_of_the_wrong_kind_is_refused():
    with pytest.raises(InputError, match="line 2, column 'a': 'tall' is not a number"):
        inputs_of(make_table(), test=make_table(20).assign(a="tall"))


@pytest.mark.parametrize(
    "cells",
    [
        ["06:00", "18:00", "00:45"],
        ["6:00 AM", "6:00:00 p.m.", "12:45 am"],
        ["0 days 06:00:00", "18:00:00", "-1 day, 24:45:00"],
    ],
)
def test_times_are_numbers_of_days(cells):
    assert column(cells)[0] == [0.25, 0.75, 1 / 32]


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n}.5 {'kmpl' if n > 1 else 'km/kg'}" for n in range(15)],
        [f"Mon Mar {n} 12:00:00 UTC 2021" for n in range(15)],
        [*(f"{n}:30" for n in range(45, 60)), "1:02:10"],
    ],
)
def test_a_column_of_mostly_digits_that_is_no_number_is_named_with_a_cell(cells):
    warnings = " ".join(column(cells)[1].warnings)
    assert "'c' is mostly digits" in warnings and any(repr(cell) in warnings for cell in cells)
    assert "mostly digits" not in said(column(cells, columns={"c": "categorical"})[1])


def test_currencies_that_are_mixed_in_training_are_never_read_alike():
    values, inputs = column(["$5", "$6", "$7", "$8", "€7"])
    assert values == pytest.approx([5, 6, 7, 8, NAN], nan_ok=True) and "'€7'" in said(inputs)
    with pytest.raises(InputError, match="'€7' is not a number"):
        column(["$5", "€7"])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["8GB", "16 GB", "512MB", "1TB"], [8, 16, 0.5, 1024]),
        (["2kg", "3 kg", "500g"], [2, 3, 0.5]),
        (["€1.2M", "€500K", "€3bn", "€0", "€2.5 m"], [1.2e6, 5e5, 3e9, 0, 2.5e6]),
        (["1.5k", "900", "2M"], [1500, 900, 2e6]),
        (["5m", "7 m", "20cm"], [5, 7, 0.2]),
        (["31", "twenty", "Forty-two", "58"], [31, 20, 42, 58]),
        (["12%", "40%", "55%", "0.5"], [12, 40, 55, 50]),
        (["12A", "14L", "3B", "7K"], ["12A", "14L", "3B", "7K"]),
        (["two", "four"], ["two", "four"]),
    ],
)
def test_units_multiples_and_words_are_numbers_but_codes_are_not(cells, numbers):
    assert column(cells)[0] == pytest.approx(numbers)


def test_a_new_row_is_converted_to_the_training_unit():
    test = make_table(2).assign(c=["2TB", "256MB"])
    assert column(["8GB", "16GB"], test=test)[1].test.features.c.tolist() == [2048, 0.25]
