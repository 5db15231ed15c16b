"""An exported model, asked as MLflow's server asks it, but with no socket."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from mlflow import pyfunc
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations

import harness
from harness.results.export import environment
from tests.support import make_table, save

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"models": "ridge", "trials": 1, "folds": 2}


@pytest.fixture
def exported(cli, monkeypatch):
    """Exports the folder `run`, and loads the model."""
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def export(to="model"):
        cli(f"export --to {to} --out run")
        return pyfunc.load_model(to)

    return export


@pytest.fixture
def no_probe(monkeypatch):
    monkeypatch.setattr(environment, "requirements", lambda folder: ([], []))  # It starts another Python.


def ask(model, body):
    kind, text = ("text/csv", body) if isinstance(body, str) else ("application/json", json.dumps(body))
    return pd.DataFrame(
        json.loads(invocations(text, kind, model, model.metadata.get_input_schema()).response)["predictions"]
    )


def test_every_form_of_request_gets_the_answer_of_predict_or_the_cause(exported, no_probe):
    rows = pd.DataFrame({"id": [f"{n:03}" for n in range(120)], "size (m²) ": np.arange(120) / 7})
    rows["zip"], rows["two\nlines"] = ["01234", "1234", "90210"] * 40, ["None", "NA", "oak", None] * 30
    rows["sold"] = pd.date_range("2023-01-01", periods=120, freq="5D")
    noise = np.random.default_rng(0).normal(size=120)
    y = 50 * (rows.zip == "01234") + 30 * (rows["two\nlines"] == "None") + rows.index + noise
    run = harness.compare(save("t.csv", rows.assign(y=y)), "y", out="run", **QUICK)
    model, right = exported(), run.predict("t.csv")
    as_json = {
        form: json.loads(rows.to_json(orient=form, date_format="iso")) for form in ("split", "records")
    }
    milliseconds = rows.assign(sold=rows.sold.dt.as_unit("ms").astype("int64"))
    for body in [
        Path("t.csv").read_text(),
        "\ufeff" + rows.to_csv(index=False, lineterminator="\r\n"),
        {"dataframe_split": as_json["split"]},
        {"dataframe_records": as_json["records"]},
        {"dataframe_records": json.loads(milliseconds.to_json(orient="records"))},
        {"instances": as_json["records"]},
        {"inputs": as_json["records"]},
        {"inputs": pd.DataFrame(as_json["records"], dtype=object).to_dict("list")},
    ]:
        answer = ask(model, body)
        assert answer.y.tolist() == pytest.approx(right) and answer.id.tolist() == rows.id.tolist()
    row = as_json["records"][0]
    for body, words in [
        ({"dataframe_records": [row | {"sold": 1_700_000_000}]}, "not a date such as"),
        ({"dataframe_records": [row | {"zip": ["01234"]}]}, "holds a list"),
        ({"dataframe_records": [row | {"zip": 2**60 + 1}, row | {"zip": None}]}, "lost digits"),
        ({"dataframe_records": [{"id": "1", "zip": "1234", "sold": row["sold"]}]}, "size"),
        (rows[:2].to_csv(index=False) + "9,1,2,3,2023-01-01,extra\n", "Row 3 of the request has 6 fields"),
    ]:
        with pytest.raises(MlflowException, match=words) as refusal:
            ask(model, body)
        assert refusal.value.get_http_status_code() == 400


def test_numbered_columns_and_codes_that_became_numbers_are_taken(exported, no_probe):
    rows = make_table().drop(columns="id").rename(columns={"a": 1, "b": 0})
    rows["colour"] = rows.colour.map({"red": "007", "green": "070", "blue": "700"})
    right = harness.compare(rows, "y", out="run", **QUICK).predict_proba(rows)[:, 1]
    model = exported()
    for each in (rows, rows.rename(columns=str), rows.astype({"colour": int})):
        assert model.predict(each).y_yes.tolist() == pytest.approx(right)
    assert ask(model, rows.to_csv(index=False)).y_yes.tolist() == pytest.approx(right)


def test_a_header_with_a_space_after_each_comma_is_taken_as_pandas_reads_it(exported, no_probe):
    save("t.csv", make_table().to_csv(index=False).replace(",", ", "))
    right = harness.compare("t.csv", "y", out="run", **QUICK).predict("t.csv")
    assert exported().predict(pd.read_csv("t.csv")).y.tolist() == right.tolist()


@pytest.mark.slow
def test_two_exports_in_one_process_keep_their_own_modules_and_files(exported, monkeypatch):
    rows, rights, models = make_table(task="regression"), [], []
    monkeypatch.syspath_prepend("lib")
    outside = save("outside.txt", "0").resolve()
    source = f"""\
        import my_scale
        def derive(t):
            import my_scale as again
            return t.assign(a=(t.a + float(open({str(outside)!r}).read())) * my_scale.SIGN * again.SIZE)
        """
    for sign in (1, -1):
        save("lib/size.txt", str(2 + sign))
        save("lib/my_scale.py", f"SIGN = {sign}\nSIZE = int(open(__file__[:-11] + 'size.txt').read())")
        run = harness.compare(rows, "y", features=save("f.py", source), out="run", fresh=True, **QUICK)
        rights.append(run.predict(rows))
        models.append(exported(f"model{sign}"))
        for name in [name for name in sys.modules if name.startswith(("my_scale", "harness_user_"))]:
            monkeypatch.delitem(sys.modules, name)
        shutil.rmtree("lib")
    for model, right in zip(models, rights, strict=True):
        assert model.predict(rows).y.tolist() == pytest.approx(right)
    limit = next(
        line for line in Path("model1/MODEL_CARD.md").read_text().splitlines() if "does not hold" in line
    )
    assert "my_scale" not in sys.modules and "outside.txt" in limit and "size.txt" not in limit


@pytest.mark.parametrize(
    "opening", ["'data/rates.csv'", "Path(__file__).resolve().parents[1] / 'data/rates.csv'"]
)
@pytest.mark.parametrize("when", ["RATES = rates()\nrates = lambda: RATES", ""])
@pytest.mark.slow(one_in=4)
def test_a_data_file_of_the_features_file_travels_with_the_model(
    exported, no_probe, monkeypatch, opening, when
):
    save("data/rates.csv", "colour,rate\nred,1\ngreen,0\nblue,0\n")
    source = "import pandas as pd\nfrom pathlib import Path\n"
    source += f"rates = lambda: pd.read_csv({opening}, index_col=0).rate\n"
    save("code/f.py", f"{source}{when}\ndef derive(t): return t.assign(colour=t.colour.map(rates()))")
    rows = make_table(task="regression")
    right = harness.compare(rows, "y", features="code/f.py", out="run", **QUICK).predict(rows)
    save("data/rates.csv", "colour,rate\nred,0\ngreen,0\nblue,1\n")
    with pytest.warns(UserWarning, match=r"rates\.csv changed after training"):
        assert harness.load("run").predict(rows).tolist() == right.tolist()
    assert harness.compare(rows, "y", features="code/f.py", **QUICK).predict(rows).tolist() != right.tolist()
    model = exported()
    shutil.rmtree("data")
    monkeypatch.chdir("code")
    assert model.predict(rows).y.tolist() == harness.load("../run").predict(rows).tolist() == right.tolist()
    assert Path.cwd().name == "code"
