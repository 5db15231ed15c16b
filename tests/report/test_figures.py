"""The figures on the pages, worked out again from the held-out predictions with pandas and scikit-learn."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import harness
from tests.test_pairs import DEFAULT_SCORES, GRADES, QUESTIONS, table

pytestmark = [pytest.mark.usefixtures("inline"), pytest.mark.filterwarnings("ignore::UserWarning")]
QUANTILES = ["y_q0.1", "y_q0.5", "y_q0.9"]


class Page:
    """A run's leaderboard.md, and the training rows beside their held-out predictions."""

    def __init__(self, question):
        train = table(500, question, 0).drop(columns=["shop", "day", "w"])
        train["sex"] = np.where(train.b + train.a > 0, "f", "m")
        # Red rows are noisier, so that the page names a slice.
        noisy = train.colour.eq("red") & (train.index % 2 == 0)
        train.loc[noisy, "y"] = np.random.default_rng(0).permutation(train.y[noisy].to_numpy())
        asked = {"models": "ridge", "trials": 1, "folds": 3, "protected": "sex", **QUESTIONS[question][1]}
        self.run = harness.compare(train, "y", out="run", **asked)
        self.rows = self.run.oof().join(train.drop(columns=["id", "y"]), on="row")
        self.train, self.question, self.text = train, question, Path("run/leaderboard.md").read_text()

    def score(self, rows):
        predicted = rows[QUANTILES].to_numpy() if self.question == "quantiles" else rows.prediction
        return DEFAULT_SCORES[self.question](rows.actual, predicted)

    def says(self, sentence, *figures):
        """Each {} of the sentence holds its figure, to as many digits as it shows."""
        found = re.search(re.escape(sentence).replace(r"\{\}", r"(-?[\d,]*\.?\d+%?)"), self.text)
        assert found, sentence
        for shown, figure in zip(found.groups(), figures, strict=True):
            agree(shown, figure)

    def table(self, *header):
        """Return the first table whose header starts so, by its first column."""
        for block in re.findall(r"(?:^\|.*\n)+", self.text, re.M):
            names, _, *lines = ([c.strip(" *") for c in line.split("|")[1:-1]] for line in block.splitlines())
            if tuple(names[: len(header)]) == header:
                return pd.DataFrame(lines, columns=names).set_index(names[0])
        raise AssertionError(header)


def agree(shown, figure):
    shown = shown.split(" ")[0]
    digits = shown.replace(",", "").removesuffix("%")
    scale = 100 if shown.endswith("%") else 1
    assert float(digits) == pytest.approx(figure * scale, abs=0.51 * 10.0 ** -len(digits.partition(".")[2]))


def slice_of(rows, line):
    if line.column == "colour":
        return rows.colour == line.value
    low, _, high = line.value.partition(" to ")
    values = rows[line.column]
    # A range's ends are shown to 4 digits.
    ends = [values[(values - float(end)).abs().idxmin()] for end in (low, high or low)]
    return values.between(*ends)


def group_figures(question, rows):
    if question == "binary":
        flagged, happened = rows.prediction == "yes", rows.actual == "yes"
        return {
            "selection_rate": flagged.mean(),
            "false_positive_rate": flagged[~happened].mean(),
            "false_negative_rate": 1 - flagged[happened].mean(),
            "mean_predicted": rows.y_yes.mean(),
            "mean_observed": happened.mean(),
            "bias": rows.y_yes.mean() - happened.mean(),
        }
    if question in ("multiclass", "order"):
        shares = {f"selection_rate({label})": (rows.prediction == label).mean() for label in GRADES}
        return {"error_rate": (rows.prediction != rows.actual).mean(), **shares}
    if question == "quantiles":
        under = {f"under_{name[2:]}": (rows.actual <= rows[name]).mean() for name in QUANTILES}
        loss = DEFAULT_SCORES[question](rows.actual, rows[QUANTILES].to_numpy())
        return {"mean_observed": rows.actual.mean(), "error": loss, **under}
    errors = rows.prediction - rows.actual
    means = {"mean_predicted": rows.prediction.mean(), "mean_observed": rows.actual.mean()}
    return means | {"bias": errors.mean(), "error": errors.abs().mean()}


def check_classes(page):
    rows, is_binary = page.rows, page.question == "binary"
    counts = page.table("true class").astype(int)
    assert counts.equals(pd.crosstab(rows.actual, rows.prediction).loc[counts.index, counts.columns])
    how = {"pos_label": "yes"} if is_binary else {"average": "macro"}
    first = page.table("#", "model").iloc[0]
    agree(first.precision, metrics.precision_score(rows.actual, rows.prediction, **how))
    agree(first.recall, metrics.recall_score(rows.actual, rows.prediction, **how))
    if is_binary:
        return
    right = rows.actual == rows.prediction
    page.says("The model is right on {} of all rows", right.mean())
    for label in GRADES:
        agree(page.table("class", "precision").precision[label], right[rows.prediction == label].mean())
        agree(page.table("class", "recall").recall[label], right[rows.actual == label].mean())


def check_binary(page):
    check_classes(page)
    rows = page.rows
    flagged, happened = rows.prediction == "yes", rows.actual == "yes"
    page.says("(flags) {} of {} training rows ({})", flagged.sum(), len(rows), flagged.mean())
    page.says(
        "right for {} of those rows (the precision), and catch {}",
        happened[flagged].mean(),
        flagged[happened].mean(),
    )
    page.says("is {} where sex is “f”, and {} where", *flagged.groupby(rows.sex).mean())
    for _, line in page.table("follow up").iterrows():
        top = happened[rows.y_yes.nlargest(int(line["rows flagged"].split()[0])).index]
        agree(line["precision"], top.mean())
        agree(line["caught (recall)"], top.sum() / happened.sum())
        agree(line["threshold"], float(line["threshold"]))
        assert abs((rows.y_yes >= float(line["threshold"])).sum() - len(top)) <= 1


def check_order(page):
    check_classes(page)
    off = (page.rows.actual.map(GRADES.index) - page.rows.prediction.map(GRADES.index)).abs()
    page.says(
        "exactly right for {} of the rows, and at most one class off for {}",
        (off == 0).mean(),
        (off <= 1).mean(),
    )


def check_regression(page):
    errors = (page.rows.actual - page.rows.prediction).abs()
    ranked = np.sort(errors)
    shown = re.search(r"within ([\d.]+) of the actual value, and nine in ten within ([\d.]+\d)", page.text)
    for text, place in zip(shown.groups(), (250, 450), strict=True):
        assert ranked[place - 1] - 1e-3 <= float(text) <= ranked[place] + 1e-3


def check_exposure(page):
    rows = page.rows
    page.says("expected a total of {}, and the actual total was {}", rows.prediction.sum(), rows.actual.sum())
    tenths = rows.groupby(pd.qcut((rows.prediction / rows.years).rank(method="first"), 10, labels=False))
    for (_, line), (_, own) in zip(page.table("tenth").iterrows(), tenths, strict=False):
        agree(line["expected"], own.prediction.sum())
        agree(line["actual"], own.actual.sum())
        agree(line["actual / expected"], own.actual.sum() / own.prediction.sum())


def check_quantiles(page):
    for name, (_, line) in zip(QUANTILES, page.table("quantile").iterrows(), strict=True):
        agree(line["rows at or under it"], (page.rows.actual <= page.rows[name]).mean())
        agree(line["mean prediction"], page.rows[name].mean())


OWN_FIGURES = {
    "binary": check_binary,
    "multiclass": check_classes,
    "order": check_order,
    "regression": check_regression,
    "exposure": check_exposure,
    "quantiles": check_quantiles,
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_figures_are_those_of_the_held_out_predictions(question):
    page = Page(question)
    rows, run = page.rows, page.run
    for _, line in page.table("#", "model").iterrows():
        agree(line.cv, page.score(run.oof(line.model)))
    final = pd.DataFrame(
        run.predict(page.train), columns=QUANTILES if question == "quantiles" else ["prediction"]
    )
    agree(
        page.table("model", "estimate", "train").train.iloc[0], page.score(final.assign(actual=page.train.y))
    )

    for line in run.slices.itertuples():
        own = slice_of(rows, line)
        expected = [own.sum(), page.score(rows[own]), page.score(rows[~own])]
        assert [line.rows, line.score, line.others] == pytest.approx(expected, nan_ok=True), line
    red = rows.colour == "red"
    if question != "exposure":
        name = re.search(r"colour: red\*\* \(\d+ rows\): ([\w ]+) is", page.text)[1]
        page.says(
            f"red** ({{}} rows): {name} is {{}}, against {{}}",
            red.sum(),
            page.score(rows[red]),
            page.score(rows[~red]),
        )

    for _, line in run.groups.iterrows():
        expected = group_figures(question, rows[rows.sex == line.value])
        assert line[run.groups.columns[3::3]].to_dict() == pytest.approx(expected)
    shown = page.table("sex", "rows")
    agree(shown.iloc[0, 1], run.groups.iloc[0, 3])
    assert shown.rows.astype(int).to_dict() == rows.sex.value_counts().to_dict()
    assert "The results differ by sex" in page.text
    OWN_FIGURES[question](page)

    # The one file to send has the same figures.
    sent = Path("run/report.html").read_text()
    cells = re.findall(r"\| +(-?[\d,]+\.\d+%?) (?=\|)", page.text)
    assert cells and [cell for cell in cells if cell not in sent] == []


def test_a_slice_that_is_nearly_always_right_is_not_called_worse():
    """Kappa is 0 where one class is always predicted."""
    train = table(600, "order", 0)[["a", "b", "y"]]
    slices = harness.compare(train, "y", order=GRADES, models="ridge", trials=1, folds=3).slices
    lowest = slices[slices.column == "a"].iloc[0]
    assert lowest.score < 0.2 and not lowest.flagged
