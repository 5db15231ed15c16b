"""A code that `--missing` names is a gap however the file spells it."""

import pytest

from tests.support import inputs_of, make_table

SPELLINGS = ["-12", "-12.00", "\N{MINUS SIGN}12", "(12)", "12-", "-1.20E+01", "\uff0d\uff11\uff12"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_the_code_is_a_gap_and_its_opposite_is_a_number(spelling):
    table = make_table(60).astype({"a": str})
    table.loc[:1, "a"] = [spelling, "12"]
    values = inputs_of(table, missing=["-12"]).data.features.a
    assert values.isna().tolist() == [True] + [False] * 59 and values[1] == 12


@pytest.mark.parametrize(("other", "is_gap"), [("1,234.5", True), ("1.234,5", False)])
def test_a_code_with_a_thousands_mark_is_read_by_the_decimal_mark_of_its_column(other, is_gap):
    table = make_table(60).assign(a=[str(number) for number in range(60)])
    table.loc[:1, "a"] = ["-9,999", other]
    assert inputs_of(table, missing=["-9999"]).data.features.a.isna().sum() == is_gap


def test_a_target_that_is_the_code_in_another_spelling_is_left_out():
    table = make_table(60, "regression").astype({"y": str})
    table.loc[0, "y"] = "(12)"
    assert len(inputs_of(table, missing=["-12"]).data.y) == 59
