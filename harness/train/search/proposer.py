"""Chooses a family's next configuration: its starts, then the rest of a small space, or else TPE."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from harness.fitting.results import Trial
from harness.spaces.family import Family, config_key
from harness.spaces.syntax import Config, Dimension, every_config

# Trial n learns from the trials up to n - LAG and no others, however many have finished. So results do
# not depend on the number of workers or on interruptions, and LAG trials of a family can run at once.
LAG = 6
SMALL_SPACE = 64  # Up to so many configurations are gone through in random order.
_ATTEMPTS = 4  # TPE can repeat itself, so from this attempt on the draw is random.


class Proposer:
    def __init__(self, family: Family, seed: int, sign: int) -> None:
        self._family, self._sign = family, sign
        self._seed = [seed, zlib.crc32(family.name.encode())]
        grid = every_config(family.dimensions)
        self._grid = grid and [grid[n] for n in np.random.default_rng(self._seed).permutation(len(grid))]
        self.size = None if grid is None else len({config_key(config) for config in [*grid, *family.starts]})
        self._study: Any = None
        self._told = 0

    def _adapts(self, number: int) -> bool:
        return number >= len(self._family.starts) and (self.size is None or self.size > SMALL_SPACE)

    def is_ready(self, number: int, trials: dict[int, Trial]) -> bool:
        return not self._adapts(number) or all(n in trials for n in range(self._told, number - LAG + 1))

    def propose(self, number: int, trials: dict[int, Trial], earlier: list[Config]) -> Config | None:
        """Return a configuration that is not among the earlier ones, or None if none is left."""
        if number < len(self._family.starts):
            return self._family.starts[number]
        seen = set(map(config_key, earlier))
        return next((new for new in self._candidates(number, trials) if config_key(new) not in seen), None)

    def _candidates(self, number: int, trials: dict[int, Trial]) -> Iterator[Config]:
        if self._adapts(number):
            for attempt in range(_ATTEMPTS if self._grid else 25 * _ATTEMPTS):
                yield self._suggest(number, attempt, trials)
        yield from self._grid or ()

    def _suggest(self, number: int, attempt: int, trials: dict[int, Trial]) -> Config:
        import optuna

        if self._study is None:
            verbosity = optuna.logging.get_verbosity()
            optuna.logging.set_verbosity(optuna.logging.ERROR)  # It would announce each new study.
            self._study = optuna.create_study(direction="maximize")
            optuna.logging.set_verbosity(verbosity)
        while self._told <= number - LAG:
            self._tell(trials[self._told])
            self._told += 1
        seed = int(np.random.default_rng([*self._seed, number, attempt]).integers(2**31))
        tpe = optuna.samplers.TPESampler(seed=seed, n_startup_trials=5, constant_liar=False)
        self._study.sampler = tpe if attempt < _ATTEMPTS - 1 else optuna.samplers.RandomSampler(seed)
        asked = self._study.ask()
        config: Config = {}
        for name, dimension in self._family.dimensions.items():
            if dimension.applies(config):
                config[name] = _sample(asked, name, dimension)
        # The study learns from `_tell` alone, so a resumed one is the same as an unbroken one.
        self._study.tell(asked, state=optuna.trial.TrialState.FAIL)
        return config

    def _tell(self, trial: Trial) -> None:
        import optuna

        params, distributions = {}, {}
        for name, dimension in self._family.dimensions.items():
            if name in trial.config and dimension.holds(value := trial.config[name]):
                params[name] = dimension.choices.index(value) if dimension.choices else value
                distributions[name] = _distribution(dimension)
        # A failure, or a model past a limit, counts as the worst there is, so that the sampler steers away.
        is_usable = np.isfinite(trial.cv) and (trial.is_allowed or self._family.why_not_allowed)
        score = self._sign * trial.cv if is_usable else -np.inf
        self._study.add_trial(optuna.create_trial(params=params, distributions=distributions, value=score))


def _sample(asked: Any, name: str, dimension: Dimension) -> Any:
    if dimension.choices:
        return dimension.choices[asked.suggest_categorical(name, range(len(dimension.choices)))]
    suggest = asked.suggest_int if dimension.is_whole else asked.suggest_float
    return dimension.rounded(suggest(name, dimension.low, dimension.high, log=dimension.log))


def _distribution(dimension: Dimension) -> Any:
    from optuna import distributions

    if dimension.choices:
        return distributions.CategoricalDistribution(range(len(dimension.choices)))
    kind = distributions.IntDistribution if dimension.is_whole else distributions.FloatDistribution
    return kind(dimension.low, dimension.high, log=dimension.log)
