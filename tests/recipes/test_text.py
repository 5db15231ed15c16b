import pickle
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

from harness.fitting.final import fit_on_all_rows
from harness.recipes import text
from harness.recipes.text import NGrams, TextScores
from tests.support import inputs_of, make_table, trials_of, workspace_for


def texts(rows, words, length, between=" ", seed=0):
    cells = np.random.default_rng(seed).choice(words, (rows, length))
    return pd.Series([between.join(row) for row in cells], dtype="str")


def test_words_and_pairs_are_weighted_as_scikit_learn_weighs_them(monkeypatch):
    monkeypatch.setattr(text, "_takes_characters", lambda _: False)
    cells = texts(80, ["Good", "good", "bad", "not", "étude", "x1", "!", "हिंदी"], 9)

    def ngrams(cell):
        words = ["^", *cell.lower().split(), "^"]
        return [*words[:-1], *map(" ".join, pairwise(words))]

    ours = NGrams().fit_transform(cells)
    theirs = TfidfVectorizer(analyzer=ngrams, min_df=2, sublinear_tf=True).fit_transform(cells)
    assert ours.shape == theirs.shape
    np.testing.assert_allclose((ours @ ours.T).toarray(), (theirs @ theirs.T).toarray(), atol=1e-5)


def test_a_cells_ngrams_do_not_depend_on_its_neighbours(monkeypatch):
    cells = pd.concat(
        [texts(40, ["ab", "b", "😀", "好", "\0", "İ", "\n"], 3, ""), pd.Series(["", " ", "a"] * 2)]
    )
    step = NGrams().fit(cells)
    together = step.transform(cells).toarray()
    alone = np.vstack([step.transform(cells.iloc[[row]]).toarray() for row in range(len(cells))])
    np.testing.assert_array_equal(together, alone)


@pytest.mark.parametrize("cells", [[""] * 10, list("abcdefghij")])
def test_a_fold_with_no_shared_words_still_gives_numbers(cells):
    assert np.isfinite(TextScores(cv=2).fit_transform(pd.Series(cells), np.arange(10) % 2)).all()


def test_a_training_rows_score_has_not_seen_its_label():
    cells, y = texts(400, [f"w{n}" for n in range(600)], 12), np.random.default_rng(1).integers(2, size=400)
    step = TextScores()
    crossed, seen = (
        roc_auc_score(y, each[:, 1]) for each in (step.fit_transform(cells, y), step.transform(cells))
    )
    assert abs(crossed - 0.5) < 0.1 < 0.35 < abs(seen - 0.5)


def negations():
    cells = texts(400, [f"w{n}" for n in range(30)], 6)
    is_good, is_negated = np.random.default_rng(1).random((2, 400)) < 0.5
    pairs = np.where(is_negated, " not ", " very ") + np.where(is_good, "good", "bad").astype(object)
    return cells + pairs, is_good != is_negated


def surnames():
    is_slavic = np.random.default_rng(1).random(400) < 0.5
    return texts(400, list("abdeiklmorst"), 6, "") + np.where(is_slavic, "ov", "son"), is_slavic


def chinese():
    is_good = np.random.default_rng(1).random(400) < 0.5
    filler = [texts(400, list("我们的这个东西是了在有和"), 6, "", seed) for seed in (0, 1)]
    return filler[0] + np.where(is_good, "很好不差", "不好很差") + filler[1], is_good


@pytest.mark.parametrize("make", [negations, surnames, chinese])
def test_linear_models_and_trees_learn_from_word_pairs_names_and_text_without_spaces(make):
    cells, y = make()
    workspace = workspace_for(
        make_table(400).assign(t=cells, y=y), models="logistic_regression,lightgbm", folds=2
    )
    assert workspace.problem.roles["t"] == "text"
    linear, trees = (trials_of(workspace, name)[0] for name in ("logistic_regression", "lightgbm"))
    assert linear.config["preprocess"] == "ngrams" and min(linear.cv, trees.cv) > 0.85


def test_codes_are_still_dropped_and_a_table_without_text_searches_no_ngrams():
    table = make_table().assign(code=texts(150, list("0123456789abcdef"), 8, ""))
    assert inputs_of(table).data.roles["code"].name == "drop"
    family = workspace_for(table, models="ridge").problem.families["ridge"]
    assert family.dimensions["preprocess"].choices == ["scaled", "spline", "robust", "ramps"]


def test_recipes_share_the_work_on_text_and_a_final_model_needs_no_cache(monkeypatch):
    cells, y = surnames()
    workspace = workspace_for(make_table(400).assign(t=cells, y=y), models="ridge,naive_bayes", folds=2)
    trials_of(workspace, "naive_bayes")
    with monkeypatch.context() as patch:
        for name in ("_counts", "_cross_fitted"):
            patch.setattr(text, name, None)
        trial = trials_of(workspace, "ridge", 4)[0]
    refit, pickled = fit_on_all_rows(workspace, trial)
    assert trial.timings.shared_recipe > 0 and b"scratch" not in pickled
    shutil.rmtree("scratch")
    np.testing.assert_array_equal(pickle.loads(pickled)[1].predict(workspace.problem.features), refit.train)
