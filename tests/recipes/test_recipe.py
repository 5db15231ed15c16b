from pathlib import Path

import numpy as np
import pytest

import harness
from harness.base.resources import bundled
from harness.recipes.recipe import load_recipe
from tests.support import final_fit_of, make_table, save, trials_of, workspace_for

BUNDLED = [
    file.stem for file in sorted(bundled("search_spaces").glob("recipes/*.toml")) if file.stem != "history"
]
EXAMPLE = """
output = "{}"
continuous = [
  {{ use = "sklearn.impute.SimpleImputer", strategy = "median", add_indicator = true }},
  {{ use = "sklearn.preprocessing.StandardScaler" }},
]
categorical = [{{ use = "sklearn.preprocessing.OneHotEncoder", handle_unknown = "ignore" }}]
"""


def every_role(seed):
    table, n = make_table(150, seed=seed), np.arange(150)
    extra = {
        "count": n % 4,
        "city": [f"c{k % 60 + seed}" for k in n],
        "day": [f"2020-01-{k % 28 + 1:02}" for k in n],
    }
    extra["review"] = [f"it was very {word} indeed {k}" for k, word in enumerate(table.y)]
    table = table.assign(**extra, rare=np.where(n == 9, 1.5, np.nan))
    return table.mask((n % 11 == 0)[:, None] & ~table.columns.isin(["id", "y"]))


WITHOUT_TEXT = {"raw", "printable", "printable_linear"}


@pytest.mark.parametrize("recipe", [*sorted({*BUNDLED} - WITHOUT_TEXT), "dense", "sparse", "frame"])
@pytest.mark.slow(one_in=5)
def test_every_recipe_serves_every_role_with_gaps_and_unseen_levels(recipe):
    if recipe not in BUNDLED:
        save(f"s/recipes/{recipe}.toml", EXAMPLE.format(recipe))
    is_frame = recipe in ("native", "frame")
    model, size = ("HistGradientBoosting", "max_iter") if is_frame else ("ExtraTrees", "n_estimators")
    estimator = f'estimator.classification = "sklearn.ensemble.{model}Classifier"'
    save("s/m.toml", f'preprocess = ["{recipe}"]\n{estimator}\nfixed.{size} = 25')
    workspace = workspace_for(every_role(0), test=every_role(1), spaces="s", models="m", folds=2)
    predicted = final_fit_of(workspace, trials_of(workspace, "m")[0]).test.argmax(axis=1)
    assert np.mean(predicted == (every_role(1).y == "yes")) > 0.8


@pytest.mark.parametrize("recipe", BUNDLED)
@pytest.mark.parametrize("column", ["colour", "review"])
@pytest.mark.slow(one_in=5)
def test_every_recipe_serves_a_table_of_one_column_that_is_no_number(recipe, column):
    save("s/m.toml", f'preprocess = ["{recipe}"]\nestimator.classification = "sklearn.dummy.DummyClassifier"')
    workspace = workspace_for(every_role(0)[[column, "y"]], spaces="s", models="m", folds=2)
    assert final_fit_of(workspace, trials_of(workspace, "m")[0]).train.shape == (150, 2)


def test_a_misspelt_parameter_names_the_file_and_the_nearest():
    save("s/recipes/r.toml", 'continuous = [{ use = "sklearn.impute.SimpleImputer", stratgy = "mean" }]')
    with pytest.raises(
        harness.InputError, match=r"r\.toml: SimpleImputer has no parameter 'stratgy'.*'strategy'"
    ):
        load_recipe("r", [Path("s")])
