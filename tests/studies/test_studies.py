import re

import pandas as pd
import pytest

from harness.base.resources import bundled
from harness.base.usercode import Code
from harness.studies import reproduce
from harness.studies.published import MODELS
from tests.support import TITANIC, save

FIGURES = {
    "perceptron": "0.771044 0.693820 0.722222 0.722488",
    "logistic regression": "0.806958 0.781457 0.690058 0.767943",
    "linear SVM": "0.801347 0.772277 0.684211 0.772727",
    "RBF SVM": "0.833895 0.816993 0.730994 0.784689",
}


def words(text):
    return " ".join(text.replace("|", " ").split())


def test_reproduce_gives_the_published_figures_and_says_where_it_does_not(cli, monkeypatch):
    search, found = reproduce.best_parameters, {}

    def once_for_the_slowest_grid(model, folds):
        if model != "linear SVM" or model not in found:
            found[model] = search(model, folds)
        return found[model]

    monkeypatch.setattr(reproduce, "best_parameters", once_for_the_slowest_grid)
    out = words(cli("reproduce").out)
    assert all(f"{model} now {figures}" in out for model, figures in FIGURES.items())
    assert (
        out.count("matches to every published digit") == 4 and "naive Bayes (defaults): does not match" in out
    )
    assert "RBF SVM 0.833895 0.816993 0.730994 0.779904" in out


@pytest.mark.slow
def test_reproduce_gives_other_figures_on_other_rows(cli, monkeypatch):
    for name, (estimator, _) in MODELS.items():
        monkeypatch.setitem(MODELS, name, (estimator, {}))  # The test above searches the grids.
    save("part.csv", pd.read_csv(TITANIC / "train.csv")[:200])
    out = words(cli("reproduce --train part.csv").out)
    assert out.count("does not match") == 5 and not any(figures in out for figures in FIGURES.values())


@pytest.mark.slow
def test_audit_finds_a_small_leak_in_scaling_and_a_large_one_in_target_encoding(cli):
    out = words(cli("audit --models rbf_svm --trials 2").out)
    assert abs(float(re.search(r"mean gap is (\S+),", out)[1])) < 0.01
    assert "0.7710 0.6938 0.7222 2 of 5" in out and "0.6790 0.5556 0.8187 1 of 5" in out
    assert "as published alpha=0.0001, class_weight=None, penalty=l2 0.7834 0.7525 0.6491" in out
    assert float(re.search(r"Ticket 681 \S+ \S+ (\S+)", out)[1]) > 0.15


def test_a_titanic_party_joins_women_and_boys_on_neighbouring_tickets_and_all_men():
    train = pd.read_csv(TITANIC / "train.csv", index_col="PassengerId")
    party = Code.read(bundled("schemas") / "titanic.py").attribute("derive")(train).Party
    assert party[8] == party[25] != party[9]  # A Palsson boy and girl; a Johnson.
    assert party[19] == party[39]  # Two Vander Plankes, on tickets 345763 and 345764.
    assert party[1] == party[7] == "men" and (party == "men").sum() == 537
