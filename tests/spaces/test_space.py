import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

import harness
from harness.resources import bundled
from harness.spaces.space import load_space, space_files
from harness.usercode import Code
from tests.support import board, make_table, own_model, save

FOLDER = bundled("search_spaces")
CASES = [
    (name, task) for name, path in space_files([FOLDER]).items() for task in load_space(path, [FOLDER]).tasks
]
LDA = """
preprocess = ["scaled"]
[estimator]
classification = "sklearn.discriminant_analysis.LinearDiscriminantAnalysis"
[fixed]
tol = 1e-4
[search]
solver = { choices = ["svd", "lsqr"] }
shrinkage = { low = 1e-4, high = 1.0, log = true, when = { solver = ["lsqr"] } }
"""


@pytest.mark.parametrize(("name", "task"), CASES)
def test_every_space_file_fits_every_task_that_it_declares_and_its_refit_is_sound(inline, name, task):
    awkward = {"a": "a:b[0]", "b": "x<5", "colour": "a|b 颜色"}
    table = make_table(150, task).rename(columns=awkward).assign(w=np.arange(150) % 3 + 1)
    metric = "r2" if task == "regression" else "accuracy"
    run = harness.compare(table, "y", models=name, trials=2, folds=3, weight="w", metric=metric)
    rows = run.leaderboard.set_index("model")
    assert rows.status[name] == "ok", rows.reason[name]
    assert rows.cv[name] > rows.cv["baseline"] + 0.1
    assert rows.train[name] > rows.cv[name] - 0.06


@pytest.mark.parametrize("name", [name for name, task in CASES if task == "binary"])
def test_no_refitted_winner_collapses_on_the_titanic(inline, name):
    cheap = load_space(FOLDER / f"{name}.toml", [FOLDER]).declared.cost.seconds < 0.05
    row = (
        harness.compare(models=name, trials=10 if cheap else 1, folds=3)
        .leaderboard.set_index("model")
        .loc[name]
    )
    assert row.cv > 0.74 and row.train > row.cv - 0.03


def test_dropping_in_a_file_adds_a_model_and_no_configuration_is_tried_twice(cli, mine):
    save("search_spaces/lda.toml", LDA)
    assert "search_spaces/lda.toml" in cli("models").out
    cli(f"all {mine} --models lda --trials 14")
    trials = next(e.trials for e in harness.load("run")._summary.entries if e.name == "lda")
    assert trials[0].config == {"preprocess": "scaled", "solver": "svd"}
    assert len({str(trial.config) for trial in trials}) == 14
    assert all(
        ("shrinkage" in t.config) == (t.config["solver"] == "lsqr") and t.status == "ok" for t in trials
    )


def test_a_small_space_is_exhausted_and_a_later_folder_wins(cli, mine):
    own_model("knn", "pass", "C = { low = 1, high = 3 }\nmode = { choices = ['None', [1, 2]] }")
    cli(f"all {mine} --spaces spaces --models knn --trials 50")
    assert board().trials["knn"] == 6


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[fixed]", "[fixd]", "Did you mean 'fixed'"),
        ("tol =", "toll =", "Did you mean 'tol'"),
        ("low =", "lo =", "Did you mean 'low'"),
        ('"scaled"', '"scaeld"', "Did you mean 'scaled'"),
        ('solver = ["lsqr"]', 'solver = ["lsq"]', "Did you mean 'lsqr'"),
        ("high = 1.0", "high = 1e-9", "must be below"),
        ("Analysis", "Analisys", "Did you mean 'LinearDiscriminantAnalysis'"),
        ("[search]", "[search", "not valid TOML"),
    ],
)
def test_a_broken_file_is_reported_by_path_and_the_rest_still_run(cli, mine, old, new, words):
    save("spaces/lda.toml", LDA.replace(old, new))
    error = cli(f"all {mine} --spaces spaces --models lda", 2).err
    assert "spaces/lda.toml" in error and words in error
    cli(f"all {mine} --spaces spaces --models lda,ridge --trials 1")
    assert board().status.to_dict() == {"ridge": "ok", "baseline": "ok", "lda": "failed"}


@pytest.mark.parametrize(
    ("line", "words"), [("max_rows = 99", "row limit of 99"), ("requires = 'no_such'", "package no_such")]
)
def test_a_family_that_cannot_run_is_skipped_with_the_reason(cli, mine, line, words):
    save("spaces/lda.toml", line + LDA)
    cli(f"all {mine} --spaces spaces --models lda,ridge --trials 1")
    assert board().status["lda"] == "skipped" and words in board().reason["lda"]


def dual_perceptron(**parameters):
    return Code.read(FOLDER / "dual_perceptron.py").attribute("DualPerceptron")(**parameters)


def test_the_dual_perceptron_ends_where_the_worked_example_does():
    fitted = dual_perceptron().fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    assert fitted.alpha_.tolist() == [[2, 0, 5]] and fitted.intercept_.tolist() == [-3]
    with pytest.raises(ValueError, match="max_rows"):
        dual_perceptron(max_rows=2).fit([[3, 3], [4, 3], [1, 1]], [1, 1, -1])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("parameters", [{}, {"kernel": "rbf", "average": True, "shuffle": True}])
def test_the_dual_perceptron_passes_scikit_learns_checks(parameters):
    assert all(result["status"] != "failed" for result in check_estimator(dual_perceptron(**parameters)))
