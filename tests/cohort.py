"""A made-up cohort, and the figures of censored times as the textbook works them out, a row at a time."""

import numpy as np

from tests.support import make_table


def make_cohort(rows=300, seed=0, unit=1):
    """`y` is the time, in steps of `unit`, and `died` its status. About half the rows are censored."""
    table, random = make_table(rows, "regression", seed), np.random.default_rng(seed + 1_000)
    onset = 100 * random.exponential(size=rows) / np.exp(table.a + 0.7 * (table.colour == "red"))
    end = random.uniform(0, 200, rows)
    return table.assign(y=np.ceil(np.minimum(onset, end) / unit) * unit, died=(onset <= end).astype(int))


def kaplan_meier(times, events, at):
    """Returns the risk by that time."""
    times, events = np.asarray(times), np.asarray(events) > 0
    steps = np.unique(times[events & (times <= at)])
    return 1 - np.prod([1 - (events & (times == each)).sum() / (times >= each).sum() for each in steps])


def followed(times, events, at):
    """Returns the chance of not being censored by that time. At one time, the events come first."""
    steps = np.unique(times[~events & (times <= at)])
    ends = [((~events & (times == each)).sum(), (times > each).sum()) for each in steps]
    return np.prod([later / (later + censored) for censored, later in ends])


def brier(times, events, risks, at, periods=None):
    """Each of the `periods` has its own censoring, and counts by its rows and their follow-up."""
    times, events, risks = np.asarray(times), np.asarray(events) > 0, np.asarray(risks)
    periods = np.zeros(len(times)) if periods is None else np.asarray(periods)
    errors, sizes = np.zeros((2, len(at)))
    for own in (periods == each for each in np.unique(periods)):
        chance = {each: followed(times[own], events[own], each) for each in {*times[own], *at}}
        for column, limit in enumerate(at):
            for time, event, risk in zip(times[own], events[own], risks[own, column], strict=True):
                if time > limit:
                    errors[column] += risk**2
                elif event and chance[limit]:
                    errors[column] += (1 - risk) ** 2 * chance[limit] / chance[time]
            sizes[column] += own.sum() * chance[limit]
    return np.mean(errors / sizes)


def concordance(times, events, risks):
    times, events, risks = np.asarray(times), np.asarray(events) > 0, np.asarray(risks)
    is_first = events[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~events))
    gaps = (risks[:, None] - risks)[is_first]
    return np.where(np.abs(gaps) <= 1e-8, 0.5, gaps > 0).mean()
