"""The wheel, used from outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.manual import examples
from tests.support import ROOT, TITANIC, process, save

EXAMPLE = (
    examples(ROOT / "docs" / "how-to" / "python.md")[0][1].replace("jobs=2", "jobs=1, folds=2")
    + "assert '_bundled' in __import__('os').listdir(harness.__path__[0])\n"
)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in ("harness", "schemas", "search_spaces", "data"):
        shutil.copytree(ROOT / name, source / name)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=source,
        check=True,
        capture_output=True,
    )
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
    return site


@pytest.fixture(autouse=True)
def installed(site, monkeypatch, empty_folder):
    monkeypatch.setenv("PYTHONPATH", str(site))


def test_the_wheel_adds_only_harness_and_runs_in_an_empty_folder(site):
    assert [name for name in os.listdir(site) if not name.endswith(".dist-info")] == ["harness"]
    done = process("all", "--models", "dual_perceptron,mlp", "--trials", "1", "--folds", "2", "--jobs", "1")
    assert done.returncode == 0, done.stderr
    assert len(Path("reports/titanic/submission.csv").read_text().splitlines()) == 419
    assert str(site) in Path("reports/titanic/run.json").read_text()


@pytest.mark.slow
def test_the_python_example_runs_once_in_a_script_with_no_main_guard():
    shutil.copytree(TITANIC, "data/titanic")
    script = save("script.py", "open('starts', 'a').write('x')\n" + EXAMPLE)
    subprocess.run([sys.executable, script], check=True, capture_output=True)
    assert Path("starts").read_text() == "x"


@pytest.mark.slow
def test_the_python_example_runs_in_a_jupyter_kernel_and_shows_its_leaderboard():
    shutil.copytree(TITANIC, "data/titanic")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in (EXAMPLE, "run")])
    NotebookClient(notebook, timeout=200).execute()
    assert "rbf_svm" in notebook.cells[1].outputs[0].data["text/html"]
