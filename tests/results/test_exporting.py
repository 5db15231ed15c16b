import errno
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from harness.results.export import environment
from tests.support import make_table, own_model, save

# Stands in for an environment without harness: what is left of it must come from the folder.
ELSEWHERE = """
import json, sys
sys.meta_path[:] = [each for each in sys.meta_path if "editable" not in repr(each)]
sys.modules.update(dict.fromkeys("optuna matplotlib lightgbm psutil chardet python_calamine".split()))
import mlflow.pyfunc, pandas as pd
from mlflow.pyfunc import scoring_server

model = mlflow.pyfunc.load_model("model")
model.predict(pd.read_csv("test.csv")).to_csv("served.csv", index=False)
assert "library" in sys.modules["harness"].__file__
assert len(model.predict(model.input_example)) == 1
request = json.dumps({"dataframe_records": [{"id": "new", "a": 1, "b": None, "colour": "mauve"}]})
schema = model.metadata.get_input_schema()
print(scoring_server.invocations(request, "application/json", model, schema).response)
try:
    scoring_server.invocations(request.replace('"a": 1', '"a": "abc"'), "application/json", model, schema)
except mlflow.MlflowException as error:
    print(json.dumps(error.message))
"""


def packages(folder="model"):
    return {line.partition("==")[0] for line in Path(folder, "requirements.txt").read_text().split()}


def test_the_folder_predicts_without_harness_the_run_or_the_users_files(cli, mine, monkeypatch):
    own_model("own", "pass")
    save("lib/my_helpers/__init__.py", "from . import scales")
    save("lib/my_helpers/scales.py", "import tabulate\ndef halved(values): return values / 2")
    save("f.py", "from my_helpers.scales import halved\ndef derive(t): return t.assign(h=halved(t.a * t.b))")
    monkeypatch.syspath_prepend("lib")
    cli(f"all {mine} --features f.py --spaces spaces --models own,knn,ridge --trials 1")
    cli("predict test.csv --to expected.csv --model ensemble --out run")
    cli("export --to model --model ensemble --out run")
    del sys.modules["my_helpers"], sys.modules["my_helpers.scales"]
    for folder in ("run", "spaces", "lib"):
        shutil.rmtree(folder)
    Path("f.py").unlink()
    monkeypatch.delenv("PYTHONPATH")
    done = subprocess.run([sys.executable, "-c", ELSEWHERE], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    pd.testing.assert_frame_equal(pd.read_csv("served.csv"), pd.read_csv("expected.csv"), rtol=1e-12)
    response, refusal = map(json.loads, done.stdout.splitlines())
    (answer,) = response["predictions"]
    assert "'abc' is not a number" in refusal
    assert isinstance(json.loads(Path("model/input_example.json").read_text())["data"][0][1], float)
    assert (answer["id"], answer["y"]) == ("new", "yes") and answer["y_yes"] > 0.5
    assert "tabulate" in packages() and "ensemble predicts y" in Path("model/MODEL_CARD.md").read_text()


@pytest.mark.slow
def test_requirements_are_those_of_the_one_model_and_only_an_export_is_replaced(cli):
    save("t.csv", make_table(task="regression").drop(columns="id"))
    cli("all --train t.csv --target y --models ridge,lightgbm --trials 1 --folds 2 --out run")
    cli("export --to model --model lightgbm --out run")
    with_booster = packages()
    save("model/notes.txt", "mine")
    cli("export --to model --model ridge --out run")
    assert with_booster - packages() == {"lightgbm"} and Path("model/notes.txt").read_text() == "mine"
    assert "scikit-learn" in packages() and not {"matplotlib", "optuna", "harness", "joblib"} & with_booster
    outputs = json.loads(json.loads(Path("model/MLmodel").read_text())["signature"]["outputs"])
    assert [each["name"] for each in outputs] == ["row", "y"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--to train.csv", "does not write"),
        ("--to train.csv --format sql", "does not write"),
        ("--to .", "not an earlier export"),
        ("--to run", "not an earlier export"),
        ("--to run/models/x", "part of the run"),
        ("--to model --model rigde", "Did you mean 'ridge'"),
    ],
)
@pytest.mark.slow(one_in=4)
def test_a_bad_export_is_refused_and_writes_nothing(cli, mine, flags, words):
    cli(f"search {mine} --models ridge --trials 1")
    before = set(Path().rglob("*"))
    assert words in cli(f"export {flags} --out run", 2).err and set(Path().rglob("*")) == before


def contents():
    return {
        path: path.is_file() and path.read_bytes() for path in Path().rglob("*") if path.parts[0] != "run"
    }


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
@pytest.mark.slow(one_in=2)
def test_an_export_that_is_stopped_at_any_step_leaves_all_as_it_was(cli, mine, monkeypatch, fault):
    monkeypatch.setattr(environment, "requirements", lambda folder: ([], []))  # It starts another Python.
    cli(f"search {mine} --models ridge,knn --trials 1")

    def stop_at(name, step):
        real, calls = getattr(Path, name), iter(range(99))

        def stopping(*arguments, **keywords):
            if next(calls) == step:
                raise fault
            return real(*arguments, **keywords)

        before = contents()
        with monkeypatch.context() as patch:
            patch.setattr(Path, name, stopping)
            cli("export --to model --model knn --out run", 2 if isinstance(fault, OSError) else 130)
        assert contents() == before

    stop_at("replace", 2)
    save(".model.harness-export-999999999/new/model.pkl", "left by an export that was killed")
    cli("export --to model --model ridge --out run")
    assert not list(Path().glob(".*")) and b"PosixPath" not in Path("model/model.pkl").read_bytes()
    save("model/code/mine.py", "")
    for name, step in [("replace", 2), ("rename", 0), ("rename", 5), ("rename", 15)]:
        stop_at(name, step)
    cli("export --to model --model knn --out run")
    assert "knn predicts" in Path("model/MODEL_CARD.md").read_text() and Path("model/code/mine.py").exists()
