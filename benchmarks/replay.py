"""Judges a rule or a portfolio in seconds, on the predictions that portfolio.py stored.

    python benchmarks/replay.py rules     the ensemble, against the same with one part changed
    python benchmarks/replay.py members   the ensemble, against the same without one kind of candidate
    python benchmarks/replay.py length    the ensemble of a stored search, against that of its first trials
    python benchmarks/replay.py starts    orders the candidates greedily, by gain for the time, as [[start]]s

A figure is a geometric mean of ratios of test errors. Its standard error is over tables, not splits.
"""

import argparse
import json
import pickle
from contextlib import ExitStack
from functools import partial
from operator import itemgetter
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from portfolio import candidates
from threadpoolctl import threadpool_limits

from harness.kinds import classes, numbers
from harness.stats import ensemble
from harness.stats.resampling import Resamples

RESAMPLES = 12
MAX_GAIN = 0.05  # In choosing, no table counts for more than this, so that none decides alone.
OVERHEAD = 0.3  # Seconds that any trial costs: its share of a recipe, storing, ranking and a refit.
MIN_WEIGHT = 0.015  # The mean weight in blends from which a candidate is a start, whatever its gain.
ERROR_PER_SECOND = 0.02  # What a second counts for in choosing a family's first start.
RECHECKED = 8  # Gains mostly fall as a portfolio grows, so most steps measure only the leaders' again.
RULES = {
    "no discount on errors that cancel": {"_TRUSTED_ROWS": 0},
    "no penalty": {"_PENALTY": 1e-9},
    "twice the penalty": {"_PENALTY": 2 * ensemble._PENALTY},
    "no handicap on late trials": {"_LATE": 0},
    "no clipping": {"_MAX_DEVIATION": np.inf},
    "two trials a family": {"_TRIALS_PER_FAMILY": 2},
    "eight members": {"_MAX_MEMBERS": 8},
}
KINDS = ["gaussian_process", "kernel_ridge", "mlp", "catboost", "lightgbm", "xgboost"]
KINDS += ["ramps", "whitened", "generated", "poisson", "chimeraboost", "ebm"]


class Split:
    def __init__(self, file):
        vars(self).update(pickle.loads(file.read_bytes()))
        listed = candidates(self.size)
        self.results = {
            key: result for key, result in self.results.items() if key in listed or key[1].startswith("trial")
        }
        self.tests = {trial.key: test for trial, test in self.results.values()}
        self.resamples = Resamples(self.rows.truth, RESAMPLES)

    def error(self, predictions):
        score = self.labels.score(self.rows.goal, predictions, None)
        return 1 - score if self.rows.goal.metric.sign > 0 else score

    def trials(self, keys=None):
        return [self.results[key][0] for key in keys or self.results if key in self.results]

    def best_trial_error(self):
        return self.error(self.tests[max(self.trials(), key=lambda t: self.rows.goal.metric.sign * t.cv).key])

    def blend(self, keys=None):
        return ensemble.finished(ensemble.select(self.trials(keys), self.resamples), self.rows.truth)

    def ensemble_error(self, keys=None, **constants):
        """`constants` replace those of the ensemble, or of a kind of question."""
        if not self.trials(keys):
            return np.nan
        with ExitStack() as stack:
            for name, value in constants.items():
                owner = next(module for module in (ensemble, classes, numbers) if hasattr(module, name))
                stack.enter_context(patch.object(owner, name, value))
            weights, corrections = self.blend(keys)
        tests = [self.tests[key] for key in weights]
        return self.error(self.rows.objective.blend(tests, weights.values(), corrections))


def errors(splits, variants):
    """Returns the log of each variant's error, (tables, variants). A variant is a function of a split."""
    lines = [{name: np.log(variant(split)) for name, variant in variants.items()} for split in splits]
    return pd.DataFrame(lines, [split.table for split in splits]).groupby(level=0).mean()


def compared(splits, variants):
    ratios = errors(splits, variants).sub(errors(splits, {"": Split.ensemble_error})[""], axis=0)
    columns = {"mean": ratios.mean(), "median": ratios.median(), "worst": ratios.max()}
    table = np.exp(pd.DataFrame(columns)).assign(**{"standard error": ratios.sem()})
    return table.to_markdown(floatfmt=".3f")


def rules(splits):
    variants = {name: partial(Split.ensemble_error, **constants) for name, constants in RULES.items()}
    return compared(splits, {"the best trial alone": Split.best_trial_error, **variants})


def members(splits):
    def without(kind, split):
        return split.ensemble_error([key for key in split.results if kind not in "".join(key)])

    return compared(splits, {f"without {kind}": partial(without, kind) for kind in KINDS})


def length(splits):
    def first(most, late, split):
        keys = [key for key, (trial, _) in split.results.items() if trial.number < most]
        return split.ensemble_error(keys, _LATE=late)

    rules = {"with the handicap": ensemble._LATE, "without it": 0}
    lengths = [(most, name) for name in rules for most in (2, 4, 16, 60)]
    return compared(
        splits, {f"{most} trials, {name}": partial(first, most, rules[name]) for most, name in lengths}
    )


def greedy_order(splits, seconds):
    """Adds the candidate of most gain for its time, until none gains."""
    # The first is measured against a poor model, so that it is a good one and not only a cheap one.
    now = errors(splits, {"": Split.ensemble_error})[""] + 3 * MAX_GAIN
    chosen, values = [], pd.Series(np.inf, seconds.index)
    while len(values):
        is_full = len(chosen) in (0, 1, 2, 4) or len(chosen) % 8 == 0 or values.max() <= 0
        keys = list(values.index if is_full else values.nlargest(RECHECKED).index)
        variants = {n: partial(Split.ensemble_error, keys=[*chosen, key]) for n, key in enumerate(keys)}
        gains = errors(splits, variants).rsub(now, axis=0).fillna(0)
        most = MAX_GAIN if chosen else 3 * MAX_GAIN
        values[keys] = gains.clip(-most, most).mean().to_numpy() / (seconds[keys] + OVERHEAD)
        best = values[keys].idxmax()
        if values[best] > 0:
            chosen, now, values = [*chosen, best], now - gains[keys.index(best)], values.drop(best)
        elif is_full:
            break
    return chosen


def starts(splits):
    """A family starts with its best candidate alone, then its greedy ones, then those often blended."""
    lines = [
        {
            "family": key[0],
            "start": key[1],
            "seconds": trial.seconds,
            "error": min(np.log(split.error(test) / whole), 6 * MAX_GAIN),
            "weight": weights.get(trial.key, 0),
        }
        for split in splits
        for whole, weights in [(split.ensemble_error(), split.blend()[0])]
        for key, (trial, test) in split.results.items()
    ]
    means = pd.DataFrame(lines).groupby(["family", "start"]).mean()
    best_alone = (means.error + ERROR_PER_SECOND * means.seconds).groupby("family").idxmin()
    greedy = greedy_order(splits, means.seconds)
    used = means.weight[means.weight >= MIN_WEIGHT].sort_values(ascending=False).index
    text = []
    for key in sorted(dict.fromkeys([*best_alone, *greedy, *used]), key=itemgetter(0)):
        place = f"; greedy pick {greedy.index(key) + 1}" if key in greedy else ""
        text += [f"# {key[0]}.toml: {means.seconds[key]:.2f} s, mean weight {means.weight[key]:.3f}{place}"]
        text += ["[[start]]", *(f"{k} = {json.dumps(v)}" for k, v in json.loads(key[1]).items()), ""]
    return "\n".join(text)


COMMANDS = {command.__name__: command for command in (rules, members, length, starts)}


def report(command, folder, size):
    splits = [split for split in map(Split, sorted(folder.glob("*.pkl"))) if split.size == size]
    with threadpool_limits(1):
        text = COMMANDS[command](splits) if splits else ""
    return f"# {size}: {len(splits)} splits of {len({split.table for split in splits})} tables\n\n{text}\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("--stored", type=Path, default=Path("reports/replay"))
    options = parser.parse_args()
    jobs = (delayed(report)(options.command, options.stored, size) for size in ("small", "medium", "large"))
    print(*Parallel(n_jobs=2)(jobs), sep="\n")


if __name__ == "__main__":
    main()
