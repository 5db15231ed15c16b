import numpy as np
import pytest

from harness.fitting.results import Trial, counted
from harness.train.search.progress import FamilyProgress
from tests.support import make_table, workspace_for


@pytest.fixture
def ridge():
    return workspace_for(make_table(300, "regression"), models="ridge").problem.families["ridge"]


def test_suggestions_do_not_depend_on_the_order_of_finishing_and_close_in_on_the_best(ridge):
    def search(in_flight):
        progress, running = FamilyProgress(ridge, {}, 40, 0, 1), []
        while progress.remaining:
            while len(running) < in_flight and (trial := progress.propose()):
                progress.running.add(trial.number)
                running.append(trial)
            trial = running.pop()
            progress.record(Trial(**vars(trial), cv=-abs(np.log10(trial.config["alpha"]) - 3)))
        return [trial.config for trial in counted(progress.trials)]

    configs = search(1)
    assert configs == search(5)
    assert np.median([abs(np.log10(config["alpha"]) - 3) for config in configs[-15:]]) < 1


def test_trials_that_finish_after_a_family_is_given_up_do_not_count():
    statuses = ["ok", *["failed"] * 4, "ok"]
    assert len(counted({n: Trial("m", n, {}, status) for n, status in enumerate(statuses)})) == 5
