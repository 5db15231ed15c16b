"""A readable model of counts as a base rate and factors."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import TweedieRegressor

import harness
from harness.model.linear import GeneralisedLinear
from harness.tables.parsing.names import is_postcode

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"target": "claims", "exposure": "years", "readable": True, "trials": 1, "folds": 2, "out": "run"}


def policies(rows=3_000, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"age": random.integers(18, 80, rows), "Post Code": random.choice([1000, 2000, 3000], rows)}
    )
    table["years"] = random.uniform(0.2, 1, rows).round(2)
    rate = (
        0.5
        * np.where(table.age < 30, 2.5, 1 + 0.3 * (table.age > 70))
        * np.where(table["Post Code"] == 2000, 2, 1)
    )
    return table.assign(claims=random.poisson(rate * table.years))


def is_in(values, band):
    if ends := re.fullmatch(r"\[(.*), (.*)\)", band):
        return values.between(float(ends[1]), float(ends[2]), "left")
    return values.astype(str) == band


def in_band(rows, line):
    return np.all(
        [
            is_in(rows[name], band)
            for name, band in zip(line.column.split(" with "), line.band.split(" with "), strict=True)
        ],
        0,
    )


@pytest.mark.parametrize("model", ["glm", "additive"])
def test_the_base_rate_and_the_factors_give_the_predictions_and_each_band_has_its_exposure(inline, model):
    table = policies()
    run = harness.compare(table, models=model, monotone="age:-", **QUICK)
    tariff, page = pd.read_csv("run/tariff.csv", dtype={"band": str}), Path("run/leaderboard.md").read_text()
    expected = tariff.factor[0] * table.years
    for line in tariff[2:].itertuples():
        own = in_band(table, line)
        expected = expected * np.where(own, line.factor, 1)
        assert [line.exposure, line.observed] == pytest.approx(
            [table.years[own].sum(), table.claims[own].sum()]
        )
        assert f"| {line.factor:.3f} |" in re.sub(" +", " ", page)
    assert run.predict(table) == pytest.approx(expected.clip(upper=tariff.factor[1] * table.years), rel=1e-9)
    assert f"The base rate is {tariff.factor[0]:.5g}" in page
    assert (np.diff(tariff.factor[tariff.band.str.startswith("[")]) <= 1e-12).all()

    # A postcode between two others gets neither's factor.
    assert [each["kind"] for each in run.summary["decisions"]] == ["postcode"]
    between, beyond = run.predict(pd.DataFrame({"age": 40, "Post Code": [1999, 9000], "years": 1}))
    assert between == beyond


def test_an_interval_is_as_wide_as_that_of_a_plain_glm(inline):
    table = policies()
    harness.compare(table, models="glm", **QUICK)
    lines = pd.read_csv("run/tariff.csv", dtype={"band": str}).dropna()
    design = sm.add_constant(
        np.column_stack([in_band(table, line) for line in lines.itertuples()]).astype(float)
    )
    plain = sm.GLM(table.claims, design, sm.families.Poisson(), exposure=table.years).fit()
    assert np.log(lines.high / lines.low).to_numpy() / 3.92 == pytest.approx(
        plain.bse[1:].to_numpy(), rel=0.12
    )


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_the_glm_is_that_of_scikit_learn(power):
    random = np.random.default_rng(0)
    X, weights = random.normal(1, 1, (300, 3)), random.random(300)
    y = random.gamma(2, np.exp(X @ [0.5, -0.3, 0]))
    theirs = TweedieRegressor(power=power, alpha=0.05, link="log", tol=1e-10).fit(X, y, weights)
    assert GeneralisedLinear(power, 0.05).fit(X, y, weights).predict(X) == pytest.approx(
        theirs.predict(X), rel=1e-4
    )


def test_a_postcode_is_known_by_its_name():
    codes = "ZIP5 zip_cd POSTCD zip_code_home postnummer area_code code_postal CodigoPostal postcode_area"
    assert all(map(is_postcode, codes.split()))
    assert not any(map(is_postcode, ["zip_income", "area", "post", "floor_area", "postal_charge"]))
