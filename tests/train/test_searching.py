from concurrent.futures import Future
from pathlib import Path

from harness.executors.calls import Outcome
from harness.train import searching
from harness.train.search import time_policy
from tests.support import Inline, board


def test_a_trial_that_runs_out_of_time_is_logged_with_its_cause(cli, mine, monkeypatch):
    submit, late = Inline.submit, Future()
    late.set_result(Outcome("over budget"))
    monkeypatch.setattr(
        Inline, "submit", lambda self, call: late if call.arguments[0].family == "knn" else submit(self, call)
    )
    monkeypatch.setattr("harness.train.search.trial_costs._AFTER_ABANDONING", 1e12)
    cli(f"all {mine} --models ridge,knn --trials 1 --time 60000")  # This process's earlier tests count too.
    assert board().status["knn"] == "skipped"
    assert "which --time did not leave it" in Path("run/harness.log").read_text().partition("knn, trial 0")[2]


def test_a_search_that_stops_early_says_so(cli, mine, monkeypatch):
    monkeypatch.setattr(time_policy, "_FRUITLESS", 2)
    monkeypatch.setattr(time_policy, "_ROWS_PER_FRUITLESS", 1e9)
    assert "The search stopped before its time was up" in cli(f"all {mine} --models ridge --time 6000").out
    assert board().trials["ridge"] < 30


def test_a_long_search_without_a_budget_says_how_long_it_will_take(cli, mine, monkeypatch):
    assert "should take" not in cli(f"all {mine} --models ridge --trials 1").err
    monkeypatch.setattr(searching, "expected_seconds", lambda *_: 590)
    said = cli(f"all {mine} --models ridge --trials 2").err
    assert "This should take roughly 10 minutes. To choose how long it takes, pass --time" in said
