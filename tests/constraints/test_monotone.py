import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from harness.base.resources import bundled
from harness.fitting.final import fit_on_all_rows
from harness.fitting.results import Trial
from harness.spaces.space import load_space, space_files
from tests.support import inputs_of, make_table, said, save, workspace_for

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FOLDER = bundled("search_spaces")
SPACES = [load_space(path, [FOLDER]) for path in space_files([FOLDER]).values()]
CASES = [(space.name, recipe) for space in SPACES if space.declared.monotone for recipe in space.recipes]
QUICK = {"target": "y", "trials": 1, "folds": 2}
STEPS = np.r_[-1e6, -50, np.linspace(-4, 4, 40), 50, 1e6]


def wavy(task, rows=300):
    """The target rises with `a` on the whole but not everywhere, and is a wave in `b`."""
    table = make_table(rows, "regression")
    y = table.y + 2 * np.sin(4 * table.a) + 2 * np.cos(2 * table.b)
    table = table.assign(
        c=table.a + np.random.default_rng(1).normal(size=rows), a=table.a.mask(table.index % 17 == 0)
    )
    return table.assign(y=y if task == "regression" else np.where(y > y.median(), "yes", "no"))


def changes(predict, table, column, steps=STEPS):
    """Returns each step's change, for random rows with the column swept."""
    rows = table.sample(12, random_state=0)
    swept = rows.iloc[np.arange(12).repeat(len(steps))].assign(**{column: np.tile(steps, 12)})
    return np.diff(predict(swept).reshape(12, len(steps), -1), axis=1)


@pytest.mark.parametrize(("name", "recipe"), CASES)
@pytest.mark.slow(one_in=5)
def test_no_recipe_of_any_family_steps_against_a_constraint(name, recipe):
    if name == "catboost":
        pytest.importorskip("catboost")
    table, asked = wavy("regression"), {}
    if name.startswith("cox"):
        table, asked = table.assign(y=40 - table.y, died=table.index % 4 > 0), {"event": "died"}
    if name == "glm":
        table, asked = table.assign(y=np.exp(table.y / 5)), {"metric": "gamma_deviance"}
    workspace = workspace_for(table, monotone="a:+,b:-", models=name, folds=2, **asked)
    family, features = workspace.problem.families[name], workspace.problem.features
    rounds = {family.space.declared.early_stopping.rounds: 30} if family.space.declared.early_stopping else {}
    trial = Trial(name, 0, family.starts[0] | {"preprocess": recipe} | rounds)
    model = pickle.loads(fit_on_all_rows(workspace, trial)[1])[1]
    rises, falls = (changes(model.predict, features, column) for column in ("a", "b"))
    assert rises.min() >= -1e-9 and rises.max() > (0.02 if asked else 0.1) and falls.max() <= 1e-9


@pytest.mark.parametrize(
    ("task", "asked"),
    [
        ("binary", {"metric": "log_loss", "positive": "no"}),
        ("binary", {"cost": "fn=5,fp=1"}),
        ("regression", {}),
        ("regression", {"quantiles": [0.1, 0.9]}),
        ("regression", {"metric": "gamma_deviance"}),
    ],
    ids=str,
)
@pytest.mark.slow(one_in=5)
def test_the_ensemble_and_its_calibration_keep_it_and_rivals_only_show_the_cost(inline, task, asked):
    table, sign = wavy(task), -1 if "positive" in asked else 1
    run = harness.compare(
        table, monotone={"a": sign, "b": 1}, models="lightgbm,additive,knn", **QUICK, **asked
    )
    board = run.leaderboard.set_index("model")
    assert board.status["knn"] == board.status["lightgbm_unconstrained"] == "unconstrained"
    assert "--monotone" in board.reason["knn"] and board.estimate.notna().all()
    assert {"knn", "lightgbm_unconstrained"}.isdisjoint(run.summary["tied"])
    cost = run.summary["constraint_cost"]
    assert cost["low"] < cost["cost"] < cost["high"] and cost["cost"] > 0
    for model in ("ensemble", "lightgbm", "additive"):
        pipeline = run.pipeline(model)
        positive = 0 if "positive" in asked else 1
        predict = (
            pipeline.predict
            if task == "regression"
            else lambda rows, p=pipeline, n=positive: p.predict_proba(rows)[:, n]
        )
        assert (sign * changes(predict, table, "a")).min() >= -1e-9 <= changes(predict, table, "b").min()


DERIVE = """\
import numpy as np

def derive(table):
    band = np.where(table.income > 3, "hi", "lo")
    return table.assign(ratio=table.debt / table.income, wave=np.sin(table.income), band=band)
"""


def test_what_a_features_file_derives_is_constrained_too_or_left_out(inline):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"income": random.uniform(1, 9, 300), "debt": random.uniform(1, 9, 300)})
    table["y"] = table.debt / table.income + np.sin(table.income) + random.normal(0, 0.1, 300)
    settings = {"features": save("features.py", DERIVE), "monotone": "Income:-"}
    inputs = inputs_of(table, **settings)
    assert inputs.data.constraints.signs == {"income": -1, "ratio": 1} and "Left out 'wave', 'band'" in said(
        inputs
    )
    run = harness.compare(table, models="lightgbm", **QUICK, **settings)
    assert changes(run.pipeline().predict, table, "income", np.linspace(-20, 20, 81)).max() <= 1e-9


def test_a_model_that_only_claims_to_be_monotone_is_caught_by_the_sweep(inline):
    save(
        "spaces/liar.py",
        "from sklearn.tree import DecisionTreeRegressor\ndef tree(signs=None):\n    return "
        "DecisionTreeRegressor()\n",
    )
    save("spaces/liar.toml", 'estimator.regression = "liar.tree"\nmonotone.parameter = "signs"\n')
    run = harness.compare(
        wavy("regression"), monotone="a:+", spaces="spaces", models="liar,additive", **QUICK
    )
    assert "a sweep of 'a'" in run.leaderboard.set_index("model").reason["liar"]


@pytest.mark.parametrize(("name", "column"), [("b", "b"), ("x0", "a")])
def test_a_space_file_names_columns_as_the_table_does_or_by_their_place(inline, name, column):
    space = f"""\
        preprocess = ["native"]
        estimator.regression = "sklearn.ensemble.HistGradientBoostingRegressor"
        fixed = {{ max_iter = 20, monotonic_cst = {{ {name} = -1 }} }}
        """
    save("spaces/mine.toml", space)
    run = harness.compare(table := wavy("regression"), spaces="spaces", models="mine", **QUICK)
    assert changes(run.pipeline("mine").predict, table, column).max() <= 0


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--monotone a", 2, "income:-,debt:+"),
        ("--monotone aa:+", 2, "Did you mean 'a'"),
        ("--monotone colour:+", 2, "ordered"),
        ("--monotone a:+ --target colour", 2, "two classes"),
        ("--monotone a:+ --models knn", 1, "The closest is knn, but it cannot be held to --monotone"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_named(cli, flags, status, message):
    save("train.csv", make_table())
    target = "" if "--target" in flags else "--target y"
    assert message in cli(f"all --train train.csv {target} --trials 1 --out run {flags}", status).err
    assert status == 2 or "No model meets" in Path("run/leaderboard.md").read_text()


def test_a_repeated_flag_adds_up_and_a_column_that_no_model_reads_is_named(cli, mine):
    said = cli(f"all {mine} --monotone a:+ --monotone b:- --drop b --models additive --trials 1")
    assert "never falls when a rises" in said.out and "names 'b', which no model reads" in said.out + said.err


def test_a_gap_in_a_monotone_column_has_an_effect_of_its_own(inline):
    table = make_table(600, "regression")
    is_gap = table.index % 4 == 0
    # In the middle of the range, where no monotone curve could put it.
    table = table.assign(y=table.y.mask(is_gap, 20 + 5 * table.b), a=table.a.mask(is_gap))
    run = harness.compare(table, monotone={"a": 1}, models="lightgbm", **QUICK)
    assert np.corrcoef(run.predict(table[is_gap], "lightgbm"), table.b[is_gap])[0, 1] > 0.9
    swept = table[:50].loc[np.arange(50).repeat(len(STEPS))].assign(a=np.tile(STEPS, 50))
    assert (np.diff(run.predict(swept, "lightgbm").reshape(50, -1)) >= 0).all()


def test_an_exposure_that_the_features_file_makes_is_not_capped(inline):
    table = make_table(400).assign(months=lambda rows: 1 + rows.index % 12)
    table["y"] = np.random.default_rng(0).poisson(table.months / 4 * np.exp(0.5 * table.a))
    features = save("f.py", "def derive(table): return table.assign(years=table.months / 12)")
    asked = {"features": features, "exposure": "years", "monotone": {"months": 1, "a": 1}}
    run = harness.compare(table, models="additive", **asked, **QUICK)
    short, long = run.predict(pd.concat([table[:1].assign(months=each) for each in (12, 24)]), "additive")
    assert long >= 2 * short * (1 - 1e-9)
