import pytest

import harness
from tests.support import board, own_model, save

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
        ("preprocess =", 'target = "poisson"\npreprocess =', "under [loss]"),
    ],
)
@pytest.mark.slow(one_in=5)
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
