"""A few rows take a shorter way through a recipe, and must come out as they do among many."""

import pickle

import numpy as np
import pandas as pd
import pytest

import harness
from harness.recipes import few_rows
from harness.recipes.recipe import load_recipe
from harness.tables.files.frames import read_frame
from harness.tables.parsing.roles import cast
from tests.support import ROOT, inputs_of, make_table, save

ROLES = {
    "a": "continuous",
    "gaps": "continuous",
    "empty": "continuous",
    "count": "discrete",
    "colour": "categorical",
    "town": "categorical",
    "shop": "high_cardinality",
    "when": "date",
}
BUNDLED = [
    file.stem
    for file in sorted(ROOT.glob("search_spaces/recipes/*.toml"))
    if file.stem not in ("raw", "history")
]
UNUSUAL = """
output = "{}"
continuous = [
  {{ use = "sklearn.impute.SimpleImputer", strategy = "median", keep_empty_features = true }},
  {{ use = "sklearn.preprocessing.StandardScaler", with_mean = false }},
  {{ use = "sklearn.preprocessing.MinMaxScaler" }},
]
discrete = [{{ use = "sklearn.preprocessing.OneHotEncoder", handle_unknown = "ignore", min_frequency = 30 }}]
categorical = [{{ use = "sklearn.preprocessing.OneHotEncoder", handle_unknown = "warn", max_categories = 4 }}]
high_cardinality = "drop"
"""


def features(rows, seed):
    random = np.random.default_rng(seed)
    table = make_table(rows, seed=seed).assign(
        gaps=random.normal(size=rows),
        empty=np.nan,
        count=random.poisson(2, rows),
        town=random.zipf(1.2, rows).clip(0, 150 + seed).astype(str),
        shop=random.choice([*"aBéÜ東", *map(str, range(60 + 30 * seed))], rows),
        when=pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 999, rows), "D"),
    )
    for name in ("gaps", "count", "town", "shop", "when", *["a", "colour"] * seed):
        table[name] = table[name].mask(random.random(rows) < 0.15)
    return pd.DataFrame({name: cast(table[name], role, name) for name, role in ROLES.items()})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*BUNDLED, "dense", "frame"])
@pytest.mark.slow(one_in=5)
def test_a_recipe_gives_a_few_rows_what_it_gives_them_among_many(name):
    for output in ("dense", "frame"):
        save(f"recipes/{output}.toml", UNUSUAL.format(output))
    train, new = features(400, 0), features(40, 1)
    y = np.digitize(train.a, [-0.5, 0.5][: 1 + len(name) % 2])
    pipeline = (
        load_recipe(name, [ROOT / "search_spaces", save("x", "").parent]).compile(ROLES, {}).fit(train, y)
    )
    many, few = (
        pipeline.transform(new),
        [pipeline.transform(new[a:b]) for a, b in ((0, 1), (1, 20), (20, 40))],
    )
    assert few_rows.are_few(new[:20]) and not few_rows.are_few(new)
    if isinstance(many, pd.DataFrame):
        pd.testing.assert_frame_equal(pd.concat(few).reset_index(drop=True), many, rtol=1e-6)
    else:
        dense = [getattr(each, "toarray", each.copy)() for each in (many, *few)]
        np.testing.assert_allclose(np.vstack(dense[1:]), dense[0], atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*(unseen|differ)", "error:.*feature names")
@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.slow(one_in=2)
def test_trees_and_their_ensemble_predict_one_row_as_they_do_many(inline, classes):
    train, new = features(300, 0), features(24, 1)
    y = train.a + (train.colour == "red") * 3 + (train.town == "1") * 2
    y = pd.qcut(y, classes, labels=[*"xyz"][:classes]).astype(str) if classes else y
    models = ["lightgbm", "xgboost", "random_forest", "extra_trees"]
    run = harness.compare(train.assign(y=y), "y", models=models, trials=1, folds=2)
    predict = run.predict_proba if classes else run.predict
    for model in [*models, "ensemble"]:
        parts = np.concatenate([predict(new[:1], model), predict(new[1:12], model), predict(new[12:], model)])
        np.testing.assert_allclose(parts, predict(new, model), rtol=1e-12)


def test_members_with_the_same_fitted_recipe_share_it(inline):
    train = make_table(300, "regression")
    run = harness.compare(train, "y", models="ridge,lasso,knn,rbf_svm", trials=1, folds=2)
    pipeline = run.pipeline("ensemble")
    blend, table = pipeline[-1], pipeline[0].transform(train)
    assert len({id(member[0]) for member in blend.members_}) < len(blend.members_)
    alone = [run.predict(train, member[-1].family.name) for member in blend.members_]
    np.testing.assert_allclose(blend.predict(table), np.average(alone, 0, blend.weights))
    stated = run.leaderboard.set_index("model").megabytes["ensemble"]
    assert stated == pytest.approx(len(pickle.dumps(pipeline)) / 1e6, rel=0.2)


@pytest.mark.parametrize("value", [np.inf, -1e300])
def test_an_absurd_float_in_a_frame_is_a_gap_with_a_warning(value):
    parser = inputs_of(make_table()).data.parser
    cells = read_frame(make_table(2).assign(a=[1.5, value]), parser.dialect, parser.expected)
    assert (rows := parser.read(cells)).features.a.isna().tolist() == [False, True] and rows.warnings[
        0
    ].column == "a"


def test_the_stated_size_holds_under_an_exposure_whose_members_share_nothing(inline):
    train = features(300, 0).assign(years=np.arange(300) % 3 + 1)
    train["y"] = np.random.default_rng(0).poisson(train.years * np.exp(0.5 * train.a))
    run = harness.compare(train, "y", exposure="years", models="ridge,lasso,knn,rbf_svm", trials=1, folds=2)
    stated = run.leaderboard.set_index("model").megabytes["ensemble"]
    assert stated == pytest.approx(len(pickle.dumps(run.pipeline("ensemble"))) / 1e6, rel=0.1)
