"""Free text through a pretrained model."""

import pickle
import shutil
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score

import harness
from harness.base.errors import InputError
from harness.prepare import embedding
from harness.recipes.encoder import Encoder
from tests.support import make_table, save
from tests.text_model import MEANINGS, noted_table, write_model

pytestmark = [pytest.mark.usefixtures("inline"), pytest.mark.filterwarnings("ignore::UserWarning")]
QUICK = {"models": "ridge", "trials": 1, "folds": 2}
FLAGS = "--train train.csv --target y --models ridge --trials 1 --folds 2 --out run"


@pytest.fixture
def embedded(monkeypatch):
    """Counts how often each text is embedded."""
    counts, embed = Counter(), Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda self, text: counts.update([text]) or embed(self, text))
    monkeypatch.setattr(embedding, "_measured_seconds", lambda texts, encoder: 1e-4)
    return counts


@pytest.fixture
def hub(monkeypatch):
    """Serves the tiny model under any name, and lists the requests."""
    folder, requests = Path(write_model("hub")), []
    files = [SimpleNamespace(rfilename=name) for name in ("onnx/model.onnx", "tokenizer.json")]

    def model_info(name, timeout):
        requests.append(name)
        return SimpleNamespace(siblings=files)

    monkeypatch.setattr(huggingface_hub, "model_info", model_info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file: folder / file)
    return requests


@pytest.mark.slow
def test_the_model_knows_words_that_training_lacks_and_travels_with_the_run(exported):
    train, new = noted_table(), noted_table(100, 1)
    assert (
        r2_score(new.y, harness.compare(train, "y", embeddings="none", **QUICK).predict(new, "ridge")) < 0.2
    )
    run = harness.compare(train, "y", embeddings=write_model("tiny"), out="run", **QUICK)
    shutil.rmtree("tiny")
    predicted = run.predict(new)
    assert r2_score(new.y, predicted) > 0.7
    assert run.predict(new[3:4]) == pytest.approx(predicted[3:4], abs=1e-9)

    pipeline = pickle.dumps(run.pipeline())
    assert exported(run).predict(new).y.to_numpy() == pytest.approx(predicted)
    for model in (pickle.loads(pipeline), pickle.loads(pickle.dumps(run)), harness.load("run")):
        assert model.predict(new) == pytest.approx(predicted)
    assert r2_score(new.y, clone(run.pipeline()).fit(train, train.y).predict(new)) > 0.7
    assert r2_score(new.y, run.refit(noted_table(300, 2)).predict(new)) > 0.7

    assert run.leaderboard.set_index("model").megabytes["ridge"] == pytest.approx(
        len(pipeline) / 1e6, rel=0.1
    )
    assert not any(MEANINGS.tobytes() in file.read_bytes() for file in Path("run/store/models").iterdir())
    assert not any(text.encode() in pipeline for text in [*train.note, *new.note])
    assert "store/embeddings.npz" not in run.__reduce__()[1][0]


@pytest.mark.slow
def test_each_text_is_embedded_once_a_run(cli, embedded):
    table, test = noted_table(), noted_table(50, 1)
    save("train.csv", table.assign(z=-table.y))
    save("test.csv", test.assign(z=0))
    cli(f"all {FLAGS} --target z --test test.csv --embeddings {write_model('tiny')}")
    cli("search --out run --trials 2")
    cli("curve --out run")
    assert {embedded[text] for text in [*table.note, *test.note]} == {1}


def test_an_ensemble_holds_the_model_once_and_embeds_a_new_row_once(embedded):
    run = harness.compare(
        noted_table(), "y", embeddings=write_model("tiny"), models="ridge,knn", trials=2, folds=2
    )
    pipeline, new = run.pipeline("ensemble"), noted_table(5, 1)
    assert len(pipeline[-1].members_) > 1 and pickle.dumps(pipeline).count(MEANINGS.tobytes()) == 1
    pipeline.predict(new)
    assert {embedded[text] for text in new.note} == {1}


@pytest.mark.slow
def test_only_a_table_with_text_asks_the_hub_and_a_line_says_so(cli, hub):
    save("train.csv", make_table())
    cli(f"all {FLAGS}")
    assert hub == []
    save("train.csv", noted_table())
    assert "Downloading the text model Xenova/all-MiniLM-L6-v2" in cli(f"all {FLAGS} --fresh").err
    assert "by the pretrained model Xenova/all-MiniLM-L6-v2" in Path("run/leaderboard.md").read_text()
    cli("search --out run --trials 2")
    assert hub == ["Xenova/all-MiniLM-L6-v2"]
    next(Path("run").rglob("encoder.npz")).write_text("damaged")
    assert "searched again" not in cli("search --out run").err and len(hub) == 2
    cli("search --out run --embeddings some/other")
    assert hub[-1] == "some/other"
    assert "because the text model changed" in cli("search --out run --embeddings none").err


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("", "could not be downloaded"),
        ("--max-size 50", "too large and slow"),
        ("--time 5", "would take too long on these 200 texts"),
        ("--seed 1", "the package tokenizers is not installed"),
    ],
)
@pytest.mark.slow(one_in=4)
def test_without_the_model_the_run_goes_on_and_says_why(cli, monkeypatch, flags, reason):
    save("train.csv", noted_table())
    monkeypatch.setattr(embedding, "_TEXT_SECONDS", 0.1)
    if "package" in reason:
        monkeypatch.setitem(sys.modules, "tokenizers", None)
    assert reason in cli(f"all {FLAGS} {flags}").err
    assert reason in cli("search --out run").err and reason in Path("run/leaderboard.md").read_text()


def test_a_named_model_that_cannot_be_used_is_an_error():
    Path("empty").mkdir()
    Path(write_model("broken"), "onnx/model.onnx").write_text("no model")
    for name, reason in {
        "empty": "lacks tokenizer.json",
        "broken": "cannot embed",
        "gone": "no folder",
    }.items():
        with pytest.raises(InputError, match=f"--embeddings {name} cannot be used, because .*{reason}"):
            harness.compare(noted_table(), "y", embeddings=name, out="run", **QUICK)
    assert not Path("run").exists()


@pytest.mark.slow
def test_a_short_budget_reads_the_start_of_each_text(monkeypatch, embedded, hub):
    table = noted_table().assign(note=lambda rows: (rows.note + " ") * 80)
    monkeypatch.setattr(embedding, "_TOKEN_SECONDS", 30 * embedding._TIME_SHARE / 200 / 200)
    harness.compare(table, "y", time=30, out="run", **QUICK)
    assert "the first 128 tokens" in Path("run/leaderboard.md").read_text()


def test_a_recipe_can_take_the_vectors_and_a_dataset_file_can_name_the_folder(cli):
    save("spaces/recipes/vectors.toml", 'text = [{ use = "harness.recipes.text.Embeddings" }]')
    save("spaces/mine.toml", 'preprocess = "vectors"\nestimator.regression = "sklearn.linear_model.Ridge"')
    save("case/train.csv", noted_table())
    save("case/case.toml", 'train = "train.csv"\ntarget = "y"\nembeddings = "tiny"')
    write_model("case/tiny")
    cli("all --dataset case/case.toml --spaces spaces --models mine --folds 2 --out run")
    new = noted_table(100, 1)
    assert np.corrcoef(harness.load("run").predict(new), new.y)[0, 1] > 0.85
    cli("all --dataset case/case.toml --spaces spaces --models mine --folds 2 --out plain --embeddings none")
    assert np.ptp(harness.load("plain").predict(new.assign(a=1), "mine")) == 0


def test_init_names_the_models_folder_from_where_the_dataset_file_is(cli):
    save("train.csv", noted_table())
    Path("case").mkdir()
    cli(f"init --train train.csv --target y --embeddings {write_model('tiny')} --to case/case.toml")
    assert 'embeddings = "../tiny"' in Path("case/case.toml").read_text()
