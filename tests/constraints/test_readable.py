import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax

import harness
from harness.base.model_table import Line
from harness.model.additive import AdditiveRegressor
from harness.model.smoothing import gram_matrix
from harness.recipes.terms import Pair
from harness.report.sections.made_up_row import made_up_row
from tests.support import make_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"target": "y", "trials": 1, "folds": 2, "readable": True, "out": "run"}
STEPS = {"add": np.add, "multiply by": np.multiply, "at least": np.maximum, "at most": np.minimum}
FUNCTIONS = {"exp": np.exp, "logistic": expit, "softmax": softmax, "sort": np.sort}


def matches(cell, value):
    if isinstance(cell, str):
        return cell == value
    return value.startswith("[") and float(value[1:].split(",")[0]) <= cell < float(value[:-1].split(",")[1])


def points(lines, row):
    """Follows docs/how-to/constraints.md for one column, or one pair."""
    first = lines.iloc[0]
    if first.term == "intercept":
        return first.points
    cell, by_term = row[first.column], dict(zip(lines.term, lines.points, strict=True))
    if first.term == "pair":
        return sum(
            each.points
            for each in lines.itertuples()
            if matches(cell, each.value) and matches(row[each.second_column], each.second_value)
        )
    if pd.isna(cell):
        return by_term["missing"]
    if first.term == "slope":
        return first.points * cell
    if first.term == "band":
        return sum(each.points for each in lines.itertuples() if matches(cell, each.value))
    if first.term == "curve":
        curve, exact = (lines[lines.term == term] for term in ("curve", "exact"))
        extra = exact.points[exact.value.astype(float) == cell].sum()
        return np.interp(cell, curve.value.astype(float), curve.points) + extra
    return dict(zip(lines.value, lines.points, strict=True)).get(cell, by_term["other"])


def by_hand(table, row):
    outputs = [name for name in table.output.unique() if name] or [""]
    terms = table[table.term != "then"]
    own = (terms[terms.output.isin(["", name])].groupby(["column", "second_column"]) for name in outputs)
    values = np.array([sum(points(lines, row) for _, lines in each) for each in own])
    for step in table[table.term == "then"].itertuples():
        if step.value in FUNCTIONS:
            values = FUNCTIONS[step.value](values)
        elif step.column:
            values = values * row[step.column]
        else:
            values = np.where(
                [step.output in ("", name) for name in outputs],
                STEPS[step.value](values, step.points),
                values,
            )
    return values


def model_table():
    table = pd.read_csv("run/model_table.csv", dtype=str).fillna("")
    return table.assign(points=pd.to_numeric(table.points))


def printed_tables():
    """Return the rows of each table under "The whole model", by its title."""
    page = Path("run/leaderboard.md").read_text().partition("## The whole model")[2].partition("\n## ")[0]
    tables = {}
    for title, text in re.findall(r"^\*\*(.*?)\.\*\*.*\n\n((?:\|.*\n)+)", page, re.M):
        header, _, *rows = (
            [cell.strip(" *") for cell in line.split("|")[1:-1]] for line in text.splitlines()
        )
        tables[title] = [header, *rows]
    return tables


def check_the_worked_example(rows, predict):
    """Reads the made-up row from the page. A column that it does not name may have any value."""
    _, *lines = printed_tables()["The made-up row"]
    row = rows[:1].copy()
    for name, *_ in lines:
        for column, value in re.findall(r"(\w+) = ([^ ]*[^ .])", name):
            row[column] = float(value) if rows[column].dtype.kind in "fi" else value
    names = [name for name, *_ in lines]
    values = np.array([own for _, *own in lines], float)
    total = names.index("sum")
    assert values[:total].sum(axis=0) == pytest.approx(values[total], rel=1e-3, abs=1e-3)
    assert len(names) - total - 2 == (model_table().term == "then").sum()
    assert values[-1] == pytest.approx(np.ravel(predict(row)), rel=1e-4)


def table_of(task, rows, seed):
    table = make_table(rows, "regression", seed).assign(years=np.resize([0.5, 1, 2], rows))
    y = np.exp((table.y - 20 + 3 * (table.a > 0) * (table.b > 0) + np.cos(2 * table.b)) / 3)
    labels = {
        "binary": np.where(y > 1.5, "yes", "no"),
        "multiclass": np.array(["low", "mid", "top"])[np.searchsorted([1, 3], y)],
    }
    return table.assign(y=labels.get(task, y.round(2)), b=table.b.mask(table.index % 13 == 0))


@pytest.mark.parametrize(
    ("task", "model", "asked"),
    [
        ("binary", "additive", {"monotone": "a:-", "positive": "no", "max_columns": 3}),
        ("binary", "ridge", {"metric": "log_loss"}),
        ("multiclass", "additive", {}),
        ("multiclass", "logistic_regression", {"order": "low,mid,top"}),
        ("regression", "additive", {}),
        ("regression", "additive", {"quantiles": [0.2, 0.9]}),
        ("regression", "lasso", {"metric": "rmsle"}),
        ("regression", "ridge", {"metric": "mae"}),
        ("regression", "glm", {"exposure": "years"}),
    ],
    ids=str,
)
@pytest.mark.slow(one_in=5)
def test_a_prediction_worked_out_from_the_table_is_the_models_own(inline, task, model, asked):
    run = harness.compare(table_of(task, 400, 0), models=model, **QUICK, **asked)
    rows = table_of(task, 14, 1).drop(columns="y")
    rows.loc[1:3, "colour"], rows.loc[3:5, "a"] = ["mauve", None, "red"], [-40, 40, np.nan]
    table = model_table()

    def predict(rows):
        values = run.predict(rows) if task == "regression" else run.predict_proba(rows)
        return values[:, ["no", "yes"].index(run.summary["positive"])] if task == "binary" else values

    expected = predict(rows)
    found = np.array([by_hand(table, row) for _, row in rows.iterrows()])
    assert run.summary["model"] == model and found == pytest.approx(expected.reshape(found.shape), rel=1e-9)
    assert "The whole model" in Path("run/report.html").read_text()
    check_the_worked_example(rows, predict)


@pytest.mark.parametrize(
    "levels",
    [
        ["Jan", "Feb", "Apr", "Sept", "Dec", "(unknown)"],
        ["Monday", "Tuesday", "Friday", "Sunday"],
        ["-10", "-2", "1.25", "1.5", "9", "1,000", "many"],
        ["room 2", "room 10", "Suite"],
        ["Ann", "May", "Zoe"],
    ],
    ids=lambda levels: levels[0],
)
@pytest.mark.slow(one_in=5)
def test_levels_are_listed_in_their_natural_order(inline, levels):
    table = make_table(200, "regression").assign(level=np.resize(levels, 200))
    harness.compare(table, models="ridge", columns={"level": "categorical"}, **QUICK)
    assert [name for name, _ in printed_tables()["level"][1:-2]] == levels


def test_a_wide_grid_is_printed_in_parts_and_in_order(inline):
    days = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
    codes = np.arange(700) % 7
    table = make_table(700, "regression").assign(day=np.array(days)[codes])
    table["y"] += 3 * codes * (table.a > 0)
    harness.compare(table, models="additive", **QUICK)
    parts = [rows for title, rows in printed_tables().items() if title.startswith("a with day (part")]
    assert [header[1:] for header, *_ in parts] == [days[:3], days[3:6], days[6:]]
    lines = model_table().query("column == 'a' and second_column == 'day'")
    points = np.hstack([[row[1:] for row in rows] for _, *rows in parts]).astype(float)
    assert points.ravel() == pytest.approx(lines.points.to_numpy(), rel=1e-4)


def test_a_column_that_is_only_in_a_pair_gets_a_value_of_its_grid():
    lines = [Line("pair", "a", "[-inf, -3)", "b", level, 1.0) for level in ("x", "y", "z")]
    assert made_up_row(lines, []) == {"a": -4, "b": "y"}


@pytest.mark.parametrize("model", ["additive", "ridge"])
def test_an_ordered_category_is_printed_by_the_names_of_its_levels(inline, model):
    levels, table = ["low", "mid", "high"], make_table(900, "regression")
    codes = np.arange(900) % 3
    table = table.assign(grade=np.array(levels)[codes], y=table.y + codes + 6 * (codes == 2) * (table.a > 0))
    run = harness.compare(table, models=model, columns={"grade": {"ordered": levels}}, **QUICK)
    lines, rows = model_table(), table[:10].assign(grade=[*levels, *levels, *levels[1:], "new", None])
    assert lines.value[(lines.column == "grade") & (lines.term == "category")].tolist() == levels
    assert model == "ridge" or "high" in {*lines.second_value, *lines.value[lines.term == "pair"]}
    assert [by_hand(lines, row)[0] for _, row in rows.iterrows()] == pytest.approx(run.predict(rows))
    check_the_worked_example(rows, run.predict)


def test_the_verdict_says_whose_table_it_is_when_the_baseline_wins(inline):
    table = make_table(300, "regression")
    run = harness.compare(table.assign(y=table.a * table.b), models="ridge,knn", **QUICK)
    page = Path("run/leaderboard.md").read_text()
    assert run.summary["model"] == "baseline"
    assert "ridge can be worked out by hand" in page and "loosen those" in page


def test_a_number_that_acts_as_a_code_gets_points_for_its_exact_values(inline):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"district": random.integers(60, size=900), "a": random.normal(size=900).round(1)})
    table["y"] = 9 + random.normal(size=60)[table.district] + table.a + 0.2 * random.normal(size=900)
    run = harness.compare(table, models="additive", **QUICK)
    lines, rows = model_table(), pd.DataFrame({"district": [3, 17, 99, np.nan], "a": 0.5})
    assert set(lines.column[lines.term == "exact"]) == {"district"} and run.summary["estimate"] < 0.4
    assert [by_hand(lines, row)[0] for _, row in rows.iterrows()] == pytest.approx(run.predict(rows))
    assert "district, exact values" in Path("run/leaderboard.md").read_text()
    rising = AdditiveRegressor(monotone=[1, 0]).fit(table[["district", "a"]], table.y.to_numpy())
    assert np.diff(rising.predict(pd.DataFrame({"district": range(60), "a": 0.5}))).min() > -1e-12


@pytest.mark.parametrize("density", [0.01, 0.3])
def test_the_gram_matrix_is_the_same_sparse_or_in_dense_blocks(density):
    design, weights = sparse.random(9_000, 20, density, "csr", random_state=0), np.linspace(0, 2, 9_000)
    assert gram_matrix(design, weights) == pytest.approx(design.T @ (design.toarray() * weights[:, None]))


def test_other_models_are_marked_and_nothing_is_blended(inline):
    run = harness.compare(table_of("binary", 300, 0), models="additive,logistic_regression,knn", **QUICK)
    board = run.leaderboard.set_index("model")
    assert "ensemble" not in board.index and "--readable" in board.reason["knn"]
    cost = run.summary["constraint_cost"]
    assert cost["low"] <= cost["cost"] <= cost["high"]
    assert re.search("The constraints (cost|have no measurable cost)", Path("run/leaderboard.md").read_text())


def test_a_linear_models_page_has_its_coefficients(inline):
    run = harness.compare(make_table(), models="logistic_regression", **QUICK | {"readable": None})
    largest = np.abs(run.pipeline()[-1].members_[0].estimator_.coef_).max()
    page = Path("run/models/logistic_regression.md").read_text().partition("## Coefficients")[2]
    assert re.search(r"^\| a +\| +(\S+)", page, re.M)[1] == f"{largest:.5g}"


def test_the_additive_model_finds_a_curve_and_a_pair_and_lets_noise_fade():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(3_000, 8)))
    truth = np.sin(2 * X[0]) + X[1] + 2 * (X[2] > 0) * (X[3] > 0)
    model = AdditiveRegressor(pairs=2).fit(X[:1_500], (truth + random.normal(size=3_000))[:1_500].to_numpy())
    pairs = [(term.first.place, term.second.place) for term in model.terms_ if isinstance(term, Pair)]
    assert pairs == [(2, 3)] and np.std(model.predict(X[1_500:]) - truth[1_500:]) < 0.3
