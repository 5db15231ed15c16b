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
