"""`score`, which judges predictions that were made elsewhere."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

import harness
from harness.kinds.classes.metrics import METRICS
from tests.cohort import brier, concordance, make_cohort
from tests.support import save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def loans(rows=600, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"race": random.choice(["White", "=Black", "<b>"], rows, p=[0.3, 0.6, 0.1])})
    table["sex"], table["w"] = random.choice(["f", "m"], rows), random.integers(1, 4, rows)
    signal = random.normal(size=rows) + 1.2 * (table.race == "=Black") - 1
    table["y"] = np.where(random.random(rows) < expit(1.5 * signal), "yes", "no")
    table["p"], table["decile"] = (
        expit(1.5 * signal),
        pd.qcut(signal + random.normal(size=rows), 10, labels=False) + 1,
    )
    return table.assign(
        rule=np.where(signal > 0, "YES", "No"), flag=(signal > 0).astype(int), fico=700 - 50 * signal
    )


def figure(table, predictions, **asked):
    return next(iter(harness.score(table, "y", predictions, **asked)["predictions"].values()))["score"]


OF_LABELS = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": metrics.f1_score,
    "f1_macro": partial(metrics.f1_score, average="macro"),
    "mcc": metrics.matthews_corrcoef,
    "quadratic_kappa": partial(metrics.cohen_kappa_score, weights="quadratic"),
    "recall": metrics.recall_score,
}
OF_SCORES = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
OF_SIZES = {
    "rmsle": metrics.root_mean_squared_log_error,
    "mape": metrics.mean_absolute_percentage_error,
    "gamma_deviance": metrics.mean_gamma_deviance,
}
OF_PROBABILITIES = {"log_loss": metrics.log_loss, "brier": metrics.brier_score_loss}


@pytest.mark.parametrize(("weight", "positive"), [(None, "yes"), ("w", "no")])
def test_scores_of_classes_are_those_of_scikit_learn(weight, positive):
    assert {*OF_LABELS, *OF_SCORES, *OF_PROBABILITIES} > {*METRICS}
    table = loans(200)[["y", "w", "p", "decile", "rule", "flag"]]
    y, weights = table.y == positive, table[weight] if weight else None
    cases = [
        ("p", None, OF_LABELS, table.p >= 0.5),
        ("p", 0.3, OF_LABELS, table.p >= 0.3),
        ("decile", 5, OF_LABELS, table.decile >= 5),
        ("rule", None, OF_LABELS | OF_SCORES, table.rule.str.lower() == positive),
        ("decile", 5, OF_SCORES, table.decile),
        ("p", None, OF_SCORES | OF_PROBABILITIES, table.p),
    ]
    for column, threshold, functions, predicted in cases:
        for name, function in functions.items():
            asked = {"metric": name, "threshold": threshold, "weight": weight, "positive": positive}
            found = figure(table[["y", "w", column]], column, **asked)
            assert found == pytest.approx(function(y, predicted, sample_weight=weights), abs=1e-12), asked
    y = table.y == "yes"
    assert figure(table, "flag") == pytest.approx(metrics.accuracy_score(y, table.flag), abs=1e-12)
    cost = np.average(np.where(y, 4 * (table.p < 0.2), table.p >= 0.2), weights=weights)
    assert figure(table, "p", cost="fn=4,fp=1", weight=weight) == pytest.approx(cost, abs=1e-12)


def test_scores_of_other_kinds_are_too():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"mean": random.gamma(2, 0.5, 400), "years": random.uniform(0.5, 2, 400), "w": random.random(400)}
    )
    table = table.assign(y=random.poisson(table["mean"]), low=table["mean"] / 2, high=2 * table["mean"])
    cases = [
        ({}, metrics.root_mean_squared_error),
        ({"metric": "mae"}, metrics.mean_absolute_error),
        ({"metric": "r2"}, metrics.r2_score),
        ({"exposure": "years"}, metrics.mean_poisson_deviance),
        ({"power": 1.3}, partial(metrics.mean_tweedie_deviance, power=1.3)),
        ({"quantiles": 0.9}, partial(metrics.mean_pinball_loss, alpha=0.9)),
    ]
    for asked, function in cases:
        expected = function(table.y, table["mean"], sample_weight=table.w)
        assert figure(table, "mean", weight="w", **asked) == pytest.approx(expected, abs=1e-12), asked
    sizes = table.assign(y=table.y + 0.5)
    for name, function in OF_SIZES.items():
        expected = function(sizes.y, sizes["mean"], sample_weight=sizes.w)
        assert figure(sizes, "mean", weight="w", metric=name) == pytest.approx(expected, abs=1e-12), name
    both = [
        metrics.mean_pinball_loss(table.y, table[name], alpha=level)
        for name, level in (("low", 0.1), ("high", 0.9))
    ]
    assert figure(table, "low,high", quantiles="0.1,0.9") == pytest.approx(np.mean(both), abs=1e-12)
    rate = table.y.sum() / table.years.sum()
    found = harness.score(table, "y", "mean", exposure="years")
    assert found["baseline"] == pytest.approx(metrics.mean_poisson_deviance(table.y, rate * table.years))

    chances = softmax(random.normal(size=(400, 3)), axis=1)
    table = pd.DataFrame(chances, columns=["p_a", "p_b", "p_c"]).assign(
        y=[random.choice([*"abc"], p=p) for p in chances]
    )
    assert figure(table, "p_c,p_a,p_b") == pytest.approx(metrics.log_loss(table.y, chances), abs=1e-12)
    table["label"] = np.array([*"abc"])[chances.argmax(axis=1)]
    for name in ("accuracy", "balanced_accuracy", "f1_macro", "mcc"):
        expected = pytest.approx(OF_LABELS[name](table.y, table.label), abs=1e-12)
        assert [figure(table, each, metric=name) for each in ("label", "p_a,p_b,p_c")] == [expected] * 2
    expected = metrics.roc_auc_score(table.y, chances, multi_class="ovr")
    assert figure(table, "p_a,p_b,p_c", metric="roc_auc") == pytest.approx(expected, abs=1e-12)
    kappa = metrics.cohen_kappa_score(table.y, table.label, weights="quadratic")
    assert figure(table, "label", order="a,b,c") == pytest.approx(kappa, abs=1e-12)

    table = make_cohort().assign(early=lambda rows: expit(rows.a - 1), late=lambda rows: expit(rows.a + 1))
    expected = brier(table.y, table.died, table[["early", "late"]], [30, 100])
    assert figure(table, "early,late", event="died", at=[30, 100]) == pytest.approx(expected)
    assert figure(table, "a", event="died") == pytest.approx(concordance(table.y, table.died, table.a))


def test_the_page_its_groups_and_its_comparisons(cli):
    table = loans(1_500)
    save("t.csv", table)
    flags = "--predictions p,decile,rule,fico --threshold decile=5 --weight w"
    flags += " --protected race,sex --reference race=white"
    said = cli(f"score t.csv --target y {flags} --to out").out
    found, page = json.loads(Path("out/score.json").read_text()), Path("out/score.html").read_text()
    assert (found["metric"], found["rows"], found["best"], found["baseline"]) == ("roc_auc", 1_500, "p", 0.5)
    by_name = found["predictions"]
    assert [each["read_as"] for each in by_name.values()] == ["probabilities", "scores", "labels", "scores"]
    assert [name for name in by_name if by_name[name]["points_the_wrong_way"]] == [
        "fico"
    ] and "fico points the wrong way" in said
    assert by_name["decile"]["against_best"]["difference"] == pytest.approx(
        by_name["decile"]["score"] - by_name["p"]["score"]
    )
    assert not by_name["decile"]["tied"] and by_name["decile"]["beats_baseline"]
    assert "<b>" not in page and not re.search(r"\bnan\b|src=|href=\"http", page)

    def rate(own):
        return np.average(own.decile >= 5, weights=own.w * (own.y == "no"))

    black, white = (rate(table[table.race == each]) for each in ("=Black", "White"))
    lines = pd.read_csv("out/groups.csv").set_index(["predictions", "value"]).sort_index()
    line = lines.loc["decile", "'=Black"]
    ends = [f"false_positive_rate{each}" for each in ("", "_difference", "_ratio")]
    assert line[ends].tolist() == pytest.approx([black, black - white, black / white], abs=1e-12)
    assert (
        line.reference == "White" and "false_positive_rate" in line.differs and f"{black / white:.2f}" in page
    )
    crossed = lines.loc["decile", "'=Black × f"]
    assert crossed.false_positive_rate == pytest.approx(
        rate(table[(table.race == "=Black") & (table.sex == "f")])
    )
    assert (
        crossed.reference.startswith("White × ")
        and "differ by race:" in said
        and "No difference by sex" in said
    )
    # A score is never taken for a probability, and without a threshold it flags no row.
    assert (
        "mean_predicted" in by_name["p"]["groups"][0]
        and "mean_predicted" not in by_name["decile"]["groups"][0]
    )
    assert "selection_rate" not in by_name["fico"]["groups"][0] and page.count(">Calibration</text>") == 1
    flagged = table.decile >= 5
    assert f"{np.average(table.y == 'yes', weights=table.w * flagged):.1%} really are" in " ".join(
        said.split()
    )

    cli(f"score t.csv --target y {flags} --to out")
    save("mine/groups.csv", "column,value,rows\n")
    assert "did not write" in cli(f"score t.csv --target y {flags} --to mine", 2).err


def test_a_weak_slice_is_named_and_blank_predictions_are_left_out_of_all():
    table = loans(4_000)
    table = table.assign(
        p=table.p.mask(table.sex == "f", 0.3 + table.p / 100), decile=table.decile.mask(table.index < 40)
    )
    found = harness.score(table, "y", ["p", "decile"], metric="roc_auc")
    assert found["rows"] == 3_960 and "'decile' has no prediction for 40 rows" in found["warnings"][0]
    noisy = table.assign(p=table.p.mask(table.sex == "f", np.random.default_rng(1).random(4_000)))
    assert ("sex", "f") in [
        (each["column"], each["value"])
        for each in harness.score(noisy, "y", "p")["predictions"]["p"]["weak_slices"]
    ]


def test_copies_in_a_group_do_not_narrow_the_interval():
    table = loans(600).assign(person=np.arange(600))
    once, copied = (
        harness.score(each, "y", "p", group="person", protected="sex")["predictions"]["p"]
        for each in (table, pd.concat([table] * 9))
    )
    assert copied["high"] - copied["low"] == pytest.approx(once["high"] - once["low"], rel=0.1)
    key = "selection_rate_difference_low"
    assert [each[key] for each in copied["groups"]] == pytest.approx(
        [each[key] for each in once["groups"]], abs=1e-3
    )


@pytest.mark.parametrize(
    ("predictions", "asked", "message"),
    [
        ("decile", {"metric": "log_loss"}, "is for probabilities, and 'decile' is read as a score"),
        ("rule", {"metric": "brier"}, "holds labels"),
        ("decile", {"metric": "accuracy"}, "Pass --threshold"),
        ("decile", {"cost": "fn=2,fp=1"}, "Pass --threshold"),
        ("p,decile", {"threshold": 5}, "not on its scale"),
        ("p", {"threshold": {"q": 1}}, "must be a number"),
        ("race", {}, "is no class"),
        ("y", {}, "cannot also be a prediction"),
        ("pp", {}, "no column 'pp'"),
        ("p", {"protected": "race", "reference": "race=Wite"}, "no group 'Wite'"),
        ("p", {"reference": "race=White"}, "a column of --protected"),
        ("p", {"target": "decile", "threshold": 3}, "needs two classes"),
        ("flag", {"target": "decile", "metric": "poisson_deviance"}, "is not above 0"),
        ("p", {"target": "fico", "quantiles": "0.1,0.9"}, "each model needs 2"),
        ("p", {"target": "race"}, "whole set of their probabilities"),
    ],
)
def test_what_cannot_be_judged_gets_its_error(predictions, asked, message):
    with pytest.raises(harness.InputError, match=message):
        harness.score(loans(100), predictions=predictions, **{"target": "y"} | asked)


def test_the_interval_of_roc_auc_is_as_wide_as_delongs_and_never_of_no_width():
    table = loans(3_000)[["y", "p"]]
    yes, no = (table.p[table.y == each].to_numpy() for each in ("yes", "no"))
    wins = yes[:, None] > no
    error = np.sqrt(wins.mean(1).var() / len(yes) + wins.mean(0).var() / len(no))
    found = harness.score(table, "y", "p")["predictions"]["p"]
    assert found["high"] - found["low"] == pytest.approx(3.92 * error, rel=0.15)
    perfect = harness.score(table[:40].assign(p=lambda rows: (rows.y == "yes") / 2 + 0.2), "y", "p")
    assert perfect["predictions"]["p"]["low"] < 0.9


def test_a_reversed_score_flags_its_low_values_and_leaves_the_other_columns_alone():
    table = loans().assign(fico=lambda rows: rows.fico.round())
    found = harness.score(
        table, "y", "p,fico", reverse="FICO", threshold={"fico": 700}, protected="sex", to="audit"
    )["predictions"]
    y, fico, page = table.y == "yes", found["fico"], Path("audit/score.html").read_text("utf-8")
    assert [found["p"]["score"], fico["score"]] == pytest.approx(
        [metrics.roc_auc_score(y, each) for each in (table.p, -table.fico)]
    )
    assert [each["selection_rate"] for each in fico["groups"]] == pytest.approx(
        (table.fico <= 700).groupby(table.sex).mean().tolist()
    )
    assert fico["threshold"] == 700 and not fico["points_the_wrong_way"]
    assert "at or below 700" in page and "-700" not in page
    with pytest.raises(harness.InputError, match="--reverse is for a score"):
        harness.score(table, "y", "rule", reverse="rule")


@pytest.mark.parametrize(
    ("column", "cell"), [("p", -1), ("fico", -999), ("fico", 9999), ("y", "pending"), ("y", -999)]
)
def test_a_code_or_a_stray_word_is_no_value(column, cell):
    table = loans()[["y", "p", "fico"]].assign(y=lambda rows: (rows.y == "yes").astype(int))
    marked = table.assign(**{column: table[column].astype(object).mask(table.index < 12, cell)})
    found, clean = (harness.score(save("t.csv", each), "y", "p,fico") for each in (marked, table[12:]))
    assert found["predictions"] == clean["predictions"] and str(cell) in found["warnings"][0]
    if column == "fico":
        assert harness.score(marked, "y", "fico", keep="fico")["rows"] == len(table)


def test_percentages_a_total_and_a_repeated_id_are_read_as_they_are_meant():
    table = loans()[["y", "p"]].assign(y=lambda rows: (rows.y == "yes").astype(int)).round(3)
    clean = harness.score(table, "y", "p", metric="brier")["predictions"]["p"]["score"]
    assert figure(table.assign(p=table.p.map("{:.1%}".format)), "p", metric="brier") == pytest.approx(clean)
    with_total = f"{table.to_csv(index=False)}{table.y.sum()},{table.p.sum():.3f}\n"
    assert figure(save("t.csv", with_total), "p", metric="brier") == pytest.approx(clean)

    copies = pd.concat([table.assign(client_id=table.index)] * 5)
    found, grouped, kept = (
        harness.score(copies, "y", "p", **asked)["predictions"]["p"]["low"]
        for asked in ({}, {"group": "client_id"}, {"keep": "client_id"})
    )
    assert found == grouped < kept


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "f1_macro", "mcc"])
def test_a_predicted_class_that_no_row_has_is_wrong_and_a_misspelt_one_is_refused(metric):
    table = loans().assign(y=lambda rows: rows.race)
    table["rule"] = table.race.where(table.p < 0.8, "White").where(table.index > 9, "Asian")
    found = harness.score(table, "y", "rule", metric=metric, protected="sex", to="audit")
    assert found["predictions"]["rule"]["score"] == pytest.approx(OF_LABELS[metric](table.y, table.rule))
    assert "predicts 'Asian' for 10 rows" in found["warnings"][0]
    with pytest.raises(harness.InputError, match="'Wite' is no class"):
        harness.score(table.assign(rule=table.race.replace("White", "Wite")), "y", "rule")


@pytest.mark.parametrize(
    ("cells", "threshold"), [(np.float32([0.1, 0.7, 0.1, 0.9]), 0.7), (["1%", "19.9%", "1%", "90%"], 0.199)]
)
def test_a_row_at_the_threshold_is_flagged_however_its_number_is_stored(cells, threshold):
    table = pd.DataFrame({"y": [0, 1] * 20, "p": np.tile(cells, 10)})
    assert figure(table, "p", threshold=threshold, metric="accuracy") == 1


@pytest.mark.parametrize("positives", [1, 2, 3])
def test_noise_seldom_beats_the_baseline_on_a_few_positive_rows(positives):
    table = pd.DataFrame(np.random.default_rng(0).random((200, 20))).add_prefix("p")
    found = harness.score(table.assign(y=(table.index < positives) * 1), "y", list(table))["predictions"]
    assert sum(each["beats_baseline"] for each in found.values()) <= 1


def test_no_slice_names_a_person():
    table = loans(1_000)[["y", "p"]]
    person = table.index % 25
    table["p"] = table.p.mask(person == 3, 0.99)
    forms = {
        "contact": "ann{}@x.com",
        "last_name": "Ann{}",
        "patient": "P{}",
        "tax": "123-45-67{:02}",
        "region": "R{}",
    }
    table = table.assign(**{name: person.map(form.format) for name, form in forms.items()})
    found = harness.score(table, "y", "p")["predictions"]["p"]
    assert {each["column"] for each in found["weak_slices"]} == {"region"}


def test_a_verdict_says_what_was_not_compared():
    table = pd.DataFrame(
        {"y": [0, 1] * 101, "p": [0.9] * 100 + [0.1] * 102, "g": [*"A" * 100, *"B" * 100, *"CC"]}
    )
    said = harness.score(table, "y", "p", protected="g", reference="g=C")["predictions"]["p"]["findings"]
    assert "the reference group has under 10 rows" in said[-1] and "**" not in "".join(said)
    said = harness.score(table[100:], "y", "p", protected="g")["predictions"]["p"]["findings"]
    assert "needs two groups of at least 10 rows" in said[-1]


def test_no_threshold_is_called_cheapest_where_flagging_nobody_is():
    table = pd.DataFrame({"y": [0, 1, 0, 0, 1] * 20, "p": [1, 2, 3, 4, 4] * 20})
    harness.score(table, "y", "p", threshold=3, cost="fn=1,fp=10", to="audit")
    page = Path("audit/score.html").read_text("utf-8")
    assert "cheapest here" not in page and "no row is cheaper than any of these, at 0.4000" in page


def test_predictions_that_do_not_fit_the_target_are_refused():
    shares = pd.DataFrame(
        softmax(np.random.default_rng(0).normal(size=(40, 3)), 1), columns=["p_a", "p_b", "p_c"]
    )
    with pytest.raises(harness.InputError, match="only two classes"):
        harness.score(shares.assign(y=["a", "b"] * 20), "y", list(shares))
    table = shares.assign(y=shares.p_a.map("{:.1%}".format))
    for target, predictions in (("y", "p_a"), ("p_a", "y")):
        with pytest.raises(harness.InputError, match="Write both in the same way"):
            harness.score(table, target, predictions)
    assert figure(table.assign(p_a=100 * table.p_a), "p_a") < 0.05
