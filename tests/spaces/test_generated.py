import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.base.resources import bundled
from harness.base.usercode import Code
from harness.results.export import environment
from tests.support import save

AddGenerated = Code.read(bundled("search_spaces") / "generated.py").attribute("AddGenerated")


def table(rows=1_500, seed=0):
    random = np.random.default_rng(seed)
    numbers = pd.DataFrame(random.lognormal(0, 0.5, (rows, 4)) * [1, 10, 100, 1_000], columns=list("abcd"))
    return numbers.assign(shop=pd.Categorical(random.choice(list("pqrstu"), rows)))


def added(X, y, target_type="continuous"):
    return list(AddGenerated(target_type=target_type).fit(X, y).get_feature_names_out()[X.shape[1] :])


def test_a_ratio_that_decides_the_target_comes_first_and_noise_adds_next_to_nothing():
    X, noise = table(), np.random.default_rng(1).normal(size=1_500)
    assert added(X, np.sin(6 * np.log(X.a / X.b)) + 0.3 * noise)[0] in ("over(a, b)", "over(b, a)")
    assert len(added(X, noise)) <= 2


def test_columns_that_are_alike_are_summarised_together():
    X = pd.DataFrame(
        np.random.default_rng(0).integers(1, 14, (1_500, 5)).astype(float), columns=list("abcde")
    )
    assert added(X, X.nunique(axis=1) < 5, "auto")[0] == "equal_pairs(a, b, c, d, e)"


def test_a_number_is_set_against_its_categorys_mean_whatever_categories_a_new_table_has():
    X = table()
    X["a"] += 7 * X.shop.cat.codes
    step = AddGenerated(target_type="continuous").fit(X, X.a - X.a.groupby(X.shop).transform("mean"))
    whole, row = step.transform(X), X[X.shop == "t"][:1]
    assert whole["against(a, shop)"].groupby(X.shop).mean().abs().max() < 1e-4
    alone = step.transform(row.assign(shop=pd.Categorical(["t"])))
    assert alone.iloc[:, 5:].equals(whole.loc[row.index].iloc[:, 5:])
    assert step.transform(row.assign(shop=pd.Categorical(["new"])))["against(a, shop)"].isna().all()


def test_gaps_and_division_by_zero_give_gaps():
    X = table()
    step = AddGenerated(target_type="continuous").fit(X, np.sin(6 * np.log(X.a / X.b)))
    assert step.transform(X[:2].assign(a=[0, np.nan], b=0.0)).iloc[:, 5].isna().all()


@pytest.mark.parametrize(
    ("family", "recipe", "keywords"),
    [
        ("lightgbm.LGBMRegressor", "generated", {"group": "day", "weight": "w"}),
        ("sklearn.linear_model.Ridge", "generated_robust", {"time_column": "day"}),
    ],
)
@pytest.mark.usefixtures("inline")
@pytest.mark.slow(one_in=2)
def test_reasons_and_importance_name_the_users_columns(family, recipe, keywords):
    X = table(600).assign(day=np.arange(600) // 6, w=1 + np.arange(600) % 2)
    save("s/m.toml", f'preprocess = "{recipe}"\nestimator.regression = "{family}"')
    train = X.assign(y=np.log(X.a / X.b))
    run = harness.compare(train, target="y", spaces="s", models="m", trials=1, folds=2, out="run", **keywords)
    assert run.summary["model"] == "m" and run.predict(X[:1]) == pytest.approx(run.predict(X)[:1])
    assert set(pd.read_csv("run/importance.csv").iloc[:2, 0]) == {"a", "b"}
    assert not any("(" in str(name) for name in run.explain(X[:1]).to_numpy().ravel())


@pytest.mark.parametrize("flags", ["--weight w --group day", "--time-column day"])
def test_generated_features_and_a_poisson_target_are_exported_whole(flags, cli, monkeypatch):
    X = table(600).assign(day=np.arange(600) // 6, w=1 + np.arange(600) % 2)
    space = 'preprocess = "generated"\ntarget = "poisson"\nestimator.regression = "lightgbm.LGBMRegressor"\n'
    save("s/m.toml", space + 'loss.poisson.objective = "poisson"\nfixed.n_estimators = 30')
    save("train.csv", X.assign(y=X.a / X.b))
    monkeypatch.setattr(environment, "requirements", lambda folder: ([], []))  # It starts another Python.
    cli(f"all --train train.csv --target y --spaces s --models m --trials 1 --folds 2 --out run {flags}")
    cli("export --to model --out run")
    run, exported = harness.load("run"), pickle.loads(Path("model/model.pkl").read_bytes())
    assert run.summary["model"] == "m" and "poisson" in Path("run/models/m.md").read_text()
    assert exported.predict(X).y.to_numpy() == pytest.approx(run.predict(X))
