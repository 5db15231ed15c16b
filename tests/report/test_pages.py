import html
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt

import harness
from harness.report.render.content import Table, quoted
from harness.report.render.html import inline
from harness.report.render.markdown import markdown, terminal
from tests.support import board, make_table, own_model, results, save

AWKWARD = ["a|b", "<b>", "$x$", "=1+1", "*i* `c` [l](u) _u_ \\ &lt;", "# h", "~~s~~", "**b** 2**3"]
COLUMNS = "rank,model,status,metric,train,train_precision,train_recall,cv,estimate,"
COLUMNS += "estimate_low,estimate_high,tied_with_best,test,kaggle,trials,seconds"


def render(page):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(page)


@pytest.mark.parametrize("text", AWKWARD)
def test_users_text_renders_as_itself(text):
    cells = re.findall(r"<td[^>]*>(.*)</td>", render(markdown([Table(["x", "y"], [[quoted(text), 1]])])))
    assert [html.unescape(cell) for cell in cells] == [text, "1"] and "<" not in cells[0]
    assert terminal([f"**{quoted(text)}**"]) == text + "\n"
    assert (
        html.unescape(re.fullmatch("<strong><bdi>([^<]*)</bdi></strong>", inline(f"**{quoted(text)}**"))[1])
        == text
    )


@pytest.mark.in_full
def test_awkward_names_stay_text_on_every_page_and_exact_in_the_submission(cli):
    rows = (
        make_table()
        .rename(columns={"a": "a|b", "b": "$x$", "y": "<b>"})
        .replace({"yes": "=1+1", "no": "<i>"})
    )
    save("t.csv", rows)
    own_model("own", "pass")
    Path("spaces/own.toml").rename("spaces/=$x^$.toml")
    cli("all --train t.csv --test t.csv --target <b> --spaces spaces --models =$x^$ --folds 2 --out run")
    for page in Path("run").glob("**/*.md"):
        assert not re.search("<[bi]>", render(page.read_text()))
    assert ">a|b</td>" in render(Path("run/models/=$x^$.md").read_text())
    assert "'=$x^$" in board().index
    assert set(pd.read_csv("run/submission.csv")["<b>"]) == {"=1+1", "<i>"}


@pytest.mark.in_full
def test_the_folder_holds_what_the_contract_names_and_report_rebuilds_it(cli, mine):
    own_model(
        "edge",
        "assert self.mode == 'fine'",
        "C = { low = 1, high = 2 }\nmode = { choices = ['fine', 'bad'] }",
    )
    out = cli(f"all {mine} --spaces spaces --models linear_svm,edge --trials 6").out
    assert Path("run/leaderboard.csv").read_text().startswith(COLUMNS)
    verdict, first = json.loads(Path("run/summary.json").read_text()), board().index[0]
    assert list(verdict)[:7] == [
        "model",
        "metric",
        "estimate",
        "estimate_low",
        "estimate_high",
        "baseline",
        "warnings",
    ]
    assert verdict["model"] == first and f"Use {first}." in out
    assert Path("run/submission.csv").read_bytes() == Path(f"run/submissions/{first}.csv").read_bytes()
    page = Path("run/leaderboard.md").read_text()
    assert verdict["test_range"][0] <= verdict["test"] <= verdict["test_range"][1]
    assert "inside the range to expect" in page and "penalty" not in page
    assert "weights are zero" in Path("run/models/linear_svm.md").read_text()
    assert all(Path("run", link).exists() for link in re.findall(r"\]\((.*?)\)", page))
    assert max(len(line) for line in page.splitlines() if line.startswith("|")) <= 100
    edge = Path("run/models/edge.md").read_text()
    assert all(
        words in edge
        for words in ("edge of its range", "Failed trials", "Confusion", "Calibration", "Fold scores")
    )
    assert re.search(
        r"Permutation importance[^|]*(\|.*\n){2}\| a ", Path(f"run/models/{first}.md").read_text()
    )
    before = results("run")
    Path("run/leaderboard.md").unlink()
    cli(f"report {mine}")
    assert results("run") == before and Path("run/leaderboard.md").read_text() == page
    assert "another --metric" in cli(f"report {mine} --metric f1", 2).err


def test_losses_are_positive_and_marked_and_a_shifted_test_file_is_noticed(cli):
    rows = make_table(300, "regression")
    rows.loc[:1, "y"] += 60
    save("t.csv", rows)
    save("u.csv", rows.assign(y=rows.y + 50))
    cli("all --train t.csv --test u.csv --target y --models ridge --trials 1 --out run")
    page = Path("run/leaderboard.md").read_text()
    assert (
        all(words in page for words in ("lower is better", "outside the expected range", "heavy-tailed"))
        and (board().cv > 0).all()
    )
    assert "Residuals" in Path("run/models/ridge.md").read_text()


def test_a_recorded_score_shows_only_while_its_submission_is_unchanged(cli, mine):
    flags = f"all {mine} --models ridge --trials 1"
    cli(flags)
    assert board().kaggle.isna().all()
    assert "not a possible" in cli("record ridge 77.5 --out run", 2).err
    assert "Did you mean 'ridge'" in cli("record rigde 0.7 --out run", 2).err
    cli("record ridge 0.77511 --out run")
    assert board().kaggle.dropna().to_dict() == {"ridge": 0.77511}
    save("run/submissions/ridge.csv", "edited")
    assert "was edited" in cli("record ridge 0.7 --out run", 2).err
    cli(f"{flags} --drop a --fresh")
    assert board().kaggle.isna().all()
    cli(f"{flags} --fresh")
    assert board().kaggle["ridge"] == 0.77511


def test_kaggle_is_named_only_for_a_competition_and_an_absent_score_says_why(cli, mine):
    def pages(command):
        return cli(command).out + "".join(file.read_text() for file in Path("run").glob("**/*.md"))

    flags = "--train train.csv --target y --models ridge --trials 1 --folds 2 --out run"
    assert "no test file was given. Pass one with `--test`" in pages(f"all {flags}")
    save("test.csv", test := make_table(60, seed=1).drop(columns="y"))
    unlabelled = pages(f"all {flags} --test test.csv")
    assert "`--test-labels`" in unlabelled and not re.search("kaggle|upload", unlabelled, re.IGNORECASE)
    save("sample.csv", test[["id"]].assign(y="no"))
    assert "| kaggle |" in pages(f"all {flags} --test test.csv --sample-submission sample.csv")
    assert "kaggle" not in pages(f"all {flags} --test test.csv --fresh")
    assert re.search(r"ridge .* 0\.75 \|", pages("record ridge 0.75 --out run"))


@pytest.mark.slow
def test_diff_tells_a_real_change_from_none_and_refuses_other_rows(cli, mine):
    save("other.csv", make_table(seed=3))
    changes = {
        "full": "",
        "less": "--drop a",
        "seed": "--seed 1",
        "auc": "--metric roc_auc",
        "rows": "--train other.csv",
    }
    for name, change in changes.items():
        cli(f"search {mine} --models ridge --trials 1 {change} --out {name}")
    gain, loss, none = (harness.diff(a, b) for a, b in (("less", "full"), ("full", "less"), ("full", "seed")))
    assert (gain.better, loss.better, none.better) == ("B", "A", None)
    assert gain.difference == pytest.approx(-loss.difference)
    assert "B is better" in cli("diff less full").out and "B is worse" in cli("diff full less").out
    assert "No clear difference" in cli("diff full seed").out
    assert "metrics differ" in cli("diff full auc", 2).err and "rows differ" in cli("diff full rows", 2).err


def test_a_report_ranks_what_is_left_when_losing_trials_are_damaged(cli, mine):
    cli(f"all {mine} --models knn --trials 8")
    before, used = board(), harness.load("run")._summary.entries
    members = {trial.number for entry in used for trial in entry.members if trial.family == "knn"}
    for number in set(range(8)) - members:
        next(Path("run").glob(f"store/families/knn*/trials/*{number}.npz")).write_text("")
    assert "is damaged" in cli("report --out run").out
    assert board().trials["knn"] == len(members) and not board().estimate.equals(before.estimate)


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_the_markdown_and_the_html_have_the_same_words_and_pictures(cli, task):
    save("t.csv", make_table(task=task))
    cli("all --train t.csv --target y --models ridge --trials 1 --folds 2 --out run")
    source, sent = (Path("run", name).read_text("utf-8") for name in ("leaderboard.md", "report.html"))

    def words(page):
        text = re.sub(r"<svg xmlns.*?</svg>\s*(?=<figcaption)|<td class=.range.*?</td>", "", page, flags=re.S)
        return set(re.findall(r"\w+(?:\.\d+)?", html.unescape(re.sub("<[^>]*>", " ", text))))

    body = sent[sent.index("<main>") :]
    assert words(body) <= words(render(source))
    pictures = [
        ElementTree.parse(Path("run", path)).getroot() for path in re.findall(r"!\[.*\]\((.*)\)", source)
    ]
    titles = [picture.find("{*}title").text for picture in pictures]
    assert len(titles) > 5 and titles == re.findall("<title>(.*)</title>", body)


def test_on_noise_the_baseline_is_first_and_the_page_says_why_better_estimates_are_not(cli):
    rows = make_table(120).assign(y=make_table(120, seed=2).y)
    save("t.csv", rows)
    cli("all --train t.csv --test t.csv --target y --metric roc_auc --models ridge,knn --trials 1 --out run")
    better = board().query("estimate > 0.5").index
    assert board().index[0] == "baseline" and len(better)
    line = re.search(
        r"a better estimate .* than the baseline: (.*) luck", Path("run/leaderboard.md").read_text()
    )
    assert all(name in line[1] for name in better)
    assert harness.load("run").predict(rows).tolist() == [rows.y.mode()[0]] * 120
    assert "so this is the baseline" in cli("predict t.csv --to p.csv --out run").err
