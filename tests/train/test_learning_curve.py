from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import harness
from tests.support import inputs_of, make_table

QUICK = {"target": "y", "models": "ridge", "trials": 1, "folds": 3, "out": "run"}


@pytest.mark.parametrize(
    ("columns", "rows", "answer"), [(60, 240, "would probably help"), (1, 2_400, "help little")]
)
@pytest.mark.slow(one_in=2)
def test_the_curve_says_whether_more_rows_would_help_and_stays_in_the_pages(cli, columns, rows, answer):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    run = harness.compare(table.assign(y=table.sum(axis=1) + random.normal(size=rows)), **QUICK)
    assert answer in cli("curve --out run").out
    curve = pd.read_csv("run/learning_curve.csv")
    assert (
        list(curve) == ["rows", "score", "low", "high"]
        and curve.rows.is_monotonic_increasing
        and len(curve) >= 4
    )
    assert curve.score.iloc[-1] == pytest.approx(run.summary["estimate"]) and (curve.low < curve.high).all()
    stated = [run.summary["estimate_low"], run.summary["estimate_high"]]
    assert curve[["low", "high"]].iloc[-1].tolist() == pytest.approx(stated)
    cli("search --out run")
    cli("report --out run")
    assert answer in Path("run/report.html").read_text()
    cli("all --out run --trials 2")
    assert not Path("run/learning_curve.csv").exists()


def test_a_smaller_table_has_fewer_groups():
    rows = inputs_of(make_table(200).assign(g=np.arange(200) % 20), group="g").rows
    assert len(set(rows.metadata.groups[rows.smaller_table(np.arange(200), 50, 0)])) == 5
