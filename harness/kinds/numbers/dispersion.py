"""How counts and amounts scatter around their predicted mean. That holds at any exposure.

The variance is `scale * mean + excess * mean**2`: that of events which occur at random, and that of the
differences between rows which the model does not see.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from harness.base.arrays import Array
from harness.question.rows import Predicted
from harness.question.truth import Truth

_MAX_ROWS, _DRAWS, _TINY = 20_000, 200, 1e-9


@dataclass(frozen=True)
class Dispersion:
    scale: float
    excess: float
    excess_error: float  # Its standard error.
    size: float  # The mean of one event. It is 1 for counts, and 0 for an amount that is never 0.

    @classmethod
    def of(cls, y: Array, means: Array, is_count: bool) -> "Dispersion":
        """Fit it by weighted least squares on the squared residuals."""
        means, squares = means.clip(_TINY), (y - means) ** 2
        terms = np.column_stack([means, means**2])
        found = np.array([squares.sum() / means.sum(), 0.0])
        for _ in range(4):
            variances = terms @ found + _TINY
            # A square's variance is twice the variance squared, and for rare events the variance itself.
            weights = 1 / np.sqrt(2 * variances**2 + found[0] ** 2 * variances)
            found = scipy.optimize.nnls(terms * weights[:, None], squares * weights)[0]
            if is_count and _could_be_poisson(terms * weights[:, None], squares * weights, found):
                excess = (weights * means) ** 2 @ (squares - means) / ((weights * means**2) ** 2).sum()
                found = np.array([1.0, max(0.0, excess)])
        misses = weights**2 * means**2 * (squares - terms @ found)
        error = np.sqrt((misses**2).sum()) / ((weights * means**2) ** 2).sum()
        size = 1.0 if is_count else _event_size(y, means, found[0])
        return cls(float(found[0]), float(found[1]), float(error), size)

    def variances(self, means: Array) -> Array:
        return np.asarray(self.scale * means + self.excess * means**2)

    def draw(self, means: Array, excess: float, random: np.random.Generator) -> Array:
        means = means.clip(_TINY)
        if excess > 1e-6:
            means = means * random.gamma(1 / excess, excess, len(means))
        if not self.size:
            scale = max(self.scale, _TINY * means.mean())
            return np.asarray(random.gamma(means / scale, scale))
        events = random.poisson((means / self.size).clip(max=1e15))
        spread = self.scale / self.size - 1  # Of one event's size, squared and relative.
        if self.size == 1:  # Events that come in clusters scatter more.
            return np.asarray(
                random.poisson(random.gamma(means / spread, spread)) if spread > 0.01 else events, float
            )
        return np.asarray(
            random.gamma(events / spread, self.size * spread) if spread > 0.01 else events * self.size
        )


def _could_be_poisson(terms: Array, squares: Array, found: Array) -> bool:
    """Whether a scale of 1 fits. With small means, the two terms are hard to tell apart."""
    inverse = np.linalg.pinv(terms.T @ terms)
    influence = (terms * (squares - terms @ found)[:, None]) @ inverse
    return bool(abs(found[0] - 1) < 3 * np.sqrt((influence[:, 0] ** 2).sum()))


def _event_size(y: Array, means: Array, scale: float) -> float:
    """Return the size at which as many rows would have no event as are 0."""
    sizes = scale * np.geomspace(0.01, 1, 60)
    if not (y == 0).any() or not scale:
        return 0.0
    return float(min(sizes, key=lambda size: abs(np.exp(-means / size).mean() - (y == 0).mean())))


def expected_score(old: Predicted, new: Predicted, is_count: bool) -> tuple[float, float, float]:
    """Return the new rows' score and its range, were their predictions as good as the old ones.

    True values are drawn around the predictions. The same is done for the old rows, to correct for what
    such draws leave out.
    """
    random = np.random.default_rng(0)
    before, now = (_sample(each, random) for each in (old, new))
    found = Dispersion.of(before[0].y, before[1], is_count)
    # The model knows the overall rate only as well as the old rows show it.
    rate_error = np.sqrt(found.variances(old.values).sum()) / old.values.sum()
    scores = np.zeros((2, _DRAWS))
    for draw in range(_DRAWS):
        excess = max(0.0, found.excess + found.excess_error * random.normal())
        factors = 1.0, np.exp(rate_error * random.normal())
        for side, (truth, means) in enumerate((before, now)):
            drawn = Truth.plain(truth.goal, found.draw(means * factors[side], excess, random), truth.weights)
            scores[side, draw] = drawn.score(means)
    scores = scores[:, np.isfinite(scores).all(axis=0)]
    metric, actual = old.rows.goal.metric, before[0].score(before[1])
    # As errors, so that a ratio has a meaning for R2 too.
    perfect = before[0].score(before[0].y)
    errors = np.abs(scores - perfect).clip(_TINY)
    ratios = np.log(errors[1] / errors[0])
    usual = np.log(errors[0]).mean()
    is_modelled = abs(np.log(abs(actual - perfect) + _TINY) - usual) < 2 * np.log(errors[0]).std()
    logs = np.log(errors[1]) if is_modelled else ratios + np.log(abs(actual - perfect) + _TINY)
    middle, *ends = perfect - metric.sign * np.exp(logs.mean() + np.array([0, -2.4, 2.4]) * logs.std())
    return float(middle), float(min(ends)), float(max(ends))


def _sample(found: Predicted, random: np.random.Generator) -> tuple[Truth, Array]:
    rows = random.permutation(len(found.values))[:_MAX_ROWS]
    truth = found.rows.truth.take(rows)
    return Truth.plain(truth.goal, truth.y, truth.weights), found.values[rows]
