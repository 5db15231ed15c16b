"""The figures on the pages, worked out again from the held-out predictions with pandas and scikit-learn."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

import harness
from harness.stats.gaps import measures_in
from harness.train import diagnosing
from harness.train.diagnosing import EFFORTS
from tests.test_pairs import DEFAULT_SCORES, GRADES, QUESTIONS, table

pytestmark = [pytest.mark.usefixtures("inline"), pytest.mark.filterwarnings("ignore::UserWarning")]
QUANTILES = ["y_q0.1", "y_q0.5", "y_q0.9"]


class Page:
    """A run's leaderboard.md, and the training rows beside their held-out predictions."""

    def __init__(self, question):
        self.question = question
        self.train = train = self.made(500, 0)
        asked = {"models": "ridge", "trials": 1, "folds": 3, "protected": "sex", **QUESTIONS[question][1]}
        self.run = harness.compare(train, "y", out="run", **asked)
        self.rows = self.run.oof().join(train.drop(columns=["id", "y"]), on="row")
        self.text = Path("run/leaderboard.md").read_text()

    def made(self, rows, seed):
        found = table(rows, self.question, seed).drop(columns=["shop", "day", "w"])
        found["sex"] = np.where(found.b + found.a > 0, "f", "m")
        # Red rows are noisier, so that the page names a slice.
        noisy = found.colour.eq("red") & (found.index % 2 == 0)
        found.loc[noisy, "y"] = np.random.default_rng(0).permutation(found.y[noisy].to_numpy())
        return found

    def score(self, rows):
        predicted = rows[QUANTILES].to_numpy() if self.question == "quantiles" else rows.prediction
        return DEFAULT_SCORES[self.question](rows.actual, predicted)

    def predicted(self, rows):
        columns = QUANTILES if self.question == "quantiles" else ["prediction"]
        return pd.DataFrame(self.run.predict(rows), columns=columns).assign(actual=rows.y.to_numpy())

    def drawn(self, rows, label=None):
        """Return what the pictures of effects show, for each row."""
        if self.question in ("regression", "exposure"):
            return self.run.predict(rows)
        if self.question == "quantiles":
            return self.run.predict(rows)[:, 1]
        return self.run.predict_proba(rows)[:, GRADES.index(label) if label in GRADES else 1]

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


def figures_in(cell):
    return [float(each.replace(",", "")) for each in re.findall(r"-?[\d,]*\.?\d+", cell)]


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
            "precision": happened[flagged].mean(),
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


def check_intervals(page):
    """The resamples are others than the run's, so the ends agree only to a part of the width."""
    rows, random = (
        page.rows[["actual", *page.predicted(page.train[:2]).columns[:-1]]],
        np.random.default_rng(1),
    )
    if page.question in ("binary", "multiclass"):  # Codes are scored much faster than names.
        rows = rows.assign(actual=1, prediction=(rows.actual == rows.prediction) * 1)
    left_out = (~rows.index.isin(random.choice(rows.index, len(rows))) for _ in range(200))
    low, high = np.percentile([page.score(rows[each]) for each in left_out], [2.5, 97.5])
    first = page.table("#", "model").iloc[0]
    shown = figures_in(first["95% interval"])
    assert shown[0] == pytest.approx(low, abs=0.15 * (high - low))
    # A few very large errors widen the bad side of an RMSE on purpose.
    assert shown[1] == pytest.approx(high, abs=0.15 * (high - low)) or (
        page.question == "regression" and shown[1] > high
    )
    # With one trial, the only luck to take out is that of the cut-points between ordered classes.
    luck = 0.01 if page.question == "order" else 0
    assert float(first.estimate) == pytest.approx(page.score(rows) - luck / 2, abs=luck / 2 + 0.0006)
    page.says("**{}** on new rows (95% interval {} to {}", float(first.estimate), *shown)


def check_group_intervals(page):
    for line in page.run.groups.to_dict("records"):
        own = page.rows[page.rows.sex == line["value"]]
        if page.question in ("regression", "exposure", "quantiles"):
            name, expected = "mean_observed", stats.ttest_1samp(own.actual, 0).confidence_interval()
        else:
            name = "selection_rate" if page.question == "binary" else "selection_rate(top)"
            chosen = own.prediction.isin(["yes", "top"]).sum()
            expected = stats.binomtest(chosen, len(own)).proportion_ci(method="wilson")
        assert [line[f"{name}_low"], line[f"{name}_high"]] == pytest.approx(expected, rel=1e-4)


def check_importance(page):
    """The final model stands in for the folds' models, which had two thirds of its rows."""
    train, random = page.train, np.random.default_rng(1)
    copies = pd.concat([train] * 5, ignore_index=True)
    plain = page.score(page.predicted(train))
    sign = 1 if page.question in ("binary", "multiclass", "order") else -1
    for name, line in page.table("column", "importance").iterrows():
        shuffled = copies.assign(**{name: random.permutation(copies[name].to_numpy())})
        low, high = figures_in(line["95% interval"])
        loss = sign * (plain - page.score(page.predicted(shuffled)))
        assert low < float(line.importance) < high
        assert float(line.importance) == pytest.approx(loss, abs=0.6 * (high - low)), name


def check_effects(page):
    train, has_grades = page.train, page.question in ("multiclass", "order")
    shown = page.table("value", "likeliest class" if has_grades else "mean")
    assert shown.rows.astype(int).to_dict() == train.colour.value_counts().to_dict()
    for colour, line in shown.iterrows():
        drawn = page.drawn(train.assign(colour=colour), line.get("likeliest class"))
        margin = 0.12 * drawn.std()
        assert float(line.iloc[-2]) == pytest.approx(drawn.mean(), abs=margin)
    if has_grades:
        return
    sentence = re.search(r"\*\*a\.\*\* The mean starts from .*?\)\.", page.text)[0]
    first, first_at, last, last_at = figures_in(sentence.removeprefix("**a.**"))
    for mean, at, tenth in ((first, first_at, train.a.nsmallest(50)), (last, last_at, train.a.nlargest(50))):
        assert at == pytest.approx(tenth.median(), abs=0.006)
        set_to_tenth = train.assign(a=np.resize(tenth, len(train)))
        assert mean == pytest.approx(page.drawn(set_to_tenth).mean(), abs=3 * margin)


def calibration_gap(rows, weights=1):
    if "y_yes" in rows:
        given, happened = rows.y_yes, rows.actual == "yes"
    else:
        probabilities = rows[[f"y_{label}" for label in GRADES]]
        given, happened = probabilities.max(axis=1), probabilities.idxmax(axis=1) == "y_" + rows.actual
    by_tenth = ((given - happened) * weights).groupby((given * 10).clip(upper=9).astype(int)).sum()
    return 100 * by_tenth.abs().sum() / np.broadcast_to(weights, len(rows)).sum()


def check_coverage(page):
    """New rows from the same source must be held as often as the page says, but for chance."""
    new = page.made(4_000, 1)
    low, high = page.run.predict_interval(new, 0.8).T
    line = page.table("promised").loc["80%"]
    assert figures_in(line["held, all rows"]) == pytest.approx([100 * new.y.between(low, high).mean()], abs=4)
    assert float(line["median width"]) == pytest.approx(
        np.median(high - low), abs=1 if page.question == "exposure" else 0.3
    )


def check_classes(page):
    rows, is_binary = page.rows, page.question == "binary"
    counts = page.table("true class").astype(int)
    assert counts.equals(pd.crosstab(rows.actual, rows.prediction).loc[counts.index, counts.columns])
    how = {"pos_label": "yes"} if is_binary else {"average": "macro"}
    first = page.table("#", "model").iloc[0]
    agree(first.precision, metrics.precision_score(rows.actual, rows.prediction, **how))
    agree(first.recall, metrics.recall_score(rows.actual, rows.prediction, **how))
    page.says("These are {} percentage points from it", calibration_gap(rows))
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
    page.says("is {} for “f”, against {} for", *flagged.groupby(rows.sex).mean())
    caught = happened[rows.y_yes.nlargest(100).index].sum() / happened.sum()
    page.says("20% of rows with the highest probability catches {}", caught)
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
    check_coverage(page)
    errors = (page.rows.actual - page.rows.prediction).abs()
    ranked = np.sort(errors)
    shown = re.search(r"within ([\d.]+) of the actual value, and nine in ten within ([\d.]+\d)", page.text)
    for text, place in zip(shown.groups(), (250, 450), strict=True):
        assert ranked[place - 1] - 1e-3 <= float(text) <= ranked[place] + 1e-3


def check_exposure(page):
    check_coverage(page)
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


# The page of a time to an event has other figures, which tests/kinds/test_survival.py checks.
@pytest.mark.parametrize("question", [name for name in QUESTIONS if name != "event"])
@pytest.mark.slow(one_in=4)
def test_the_figures_are_those_of_the_held_out_predictions(question, monkeypatch):
    monkeypatch.setattr(diagnosing, "EFFORTS", EFFORTS)  # Other tests measure importance on one fold.
    page = Page(question)
    rows, run = page.rows, page.run
    for _, line in page.table("#", "model").iterrows():
        agree(line.cv, page.score(run.oof(line.model)))
    agree(page.table("model", "estimate", "train").train.iloc[0], page.score(page.predicted(page.train)))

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
        assert line[measures_in(run.groups)].to_dict() == pytest.approx(expected)
    shown = page.table("sex", "rows")
    agree(shown.iloc[0, 1], run.groups.iloc[0, 3])
    assert shown.rows.astype(int).to_dict() == rows.sex.value_counts().to_dict()
    assert "The results differ by sex" in page.text
    for check in (
        check_intervals,
        check_group_intervals,
        check_importance,
        check_effects,
        OWN_FIGURES[question],
    ):
        check(page)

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


def test_the_gap_in_calibration_is_weighted():
    train = table(500, "binary", 0)[["a", "b", "y"]].assign(w=lambda rows: 1 + 30 * (rows.a.abs() < 0.3))
    rows = harness.compare(train, "y", weight="w", models="ridge", trials=1, folds=3, out="run").oof()
    gap = calibration_gap(rows, train.w[rows.row].to_numpy())
    assert f"These are {gap:.1f} percentage points" in Path("run/leaderboard.md").read_text()


def test_quantiles_are_checked_in_the_slices_that_are_asked_for():
    train = table(900, "quantiles", 0)[["a", "colour", "y"]]
    train["y"] += 3 * (train.colour == "red")
    asked = {"quantiles": "0.5", "drop": "colour", "slices": "colour"}
    rows = harness.compare(train, "y", models="ridge", trials=1, folds=3, out="run", **asked).oof()
    red = rows[train.colour[rows.row].to_numpy() == "red"]
    share = (red.actual <= red.prediction).mean()
    assert f"red** ({len(red)} rows): {share:.1%} of the true" in Path("run/leaderboard.md").read_text()
