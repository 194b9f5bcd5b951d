"""Chooses which candidates of a large space to try, from the times of those tried so far.

A Gaussian process predicts each candidate's speed, and how unsure that prediction is. The next ones to try
are those that are expected to improve most on the best.
"""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from tileworkbench.speed.space import Config, Point, Space

FIRST_BATCH, BATCH = 8, 4
"""The candidates of a batch compile side by side."""
SAMPLED = 2000
FITS = 48
NOISE = 0.01
"""The variance that the model leaves unexplained, as a share of that of the speeds."""
FEWEST_TRIALS, MOST_TRIALS = 16, 200

Array = np.ndarray[Any, Any]


def default_trials(size: int) -> int:
    """A fifth of a space, within bounds."""
    return min(max(size // 5, FEWEST_TRIALS), MOST_TRIALS, size)


class Guide:
    """Proposes up to `trials` configs of a space. The same times always lead to the same proposals."""

    def __init__(self, space: Space, trials: int, seed: int = 0) -> None:
        if not isinstance(trials, int) or trials < 1:
            raise ValueError(f"trials is how many candidates to try, so it cannot be {trials!r}.")
        self.space, self.trials = space, min(trials, space.size)
        self._random = np.random.default_rng(seed)
        self._gaps = [_gaps(values) for values in space.choices.values()]

    def __call__(self, tried: Sequence[tuple[Mapping[str, Any], float]]) -> list[Config]:
        """The next batch, given each config so far with its seconds, which are infinite if it failed."""
        if self.trials == self.space.size:
            return [] if tried else list(self.space)
        seen = [self.space.point(config) for config, _ in tried]
        speeds = np.array([1 / seconds for _, seconds in tried])
        fastest = [seen[i] for i in np.argsort(-speeds)[:BATCH]]
        pool = sorted(set(self.space.sample(SAMPLED, fastest, self._random)).difference(seen))
        count = min(BATCH if tried else FIRST_BATCH, self.trials - len(tried), len(pool))
        if count <= 0:
            return []
        if len(set(speeds)) > 1:
            chosen = self._promising(np.array(pool), np.array(seen), speeds, count)
        else:
            chosen = self._spread_out(np.array(pool), seen, count)
        return [self.space.config(pool[i]) for i in chosen]

    def _differences(self, these: Array, those: Array) -> Array:
        """For each pair of points, how far apart each of their settings is, squared."""
        return np.stack([gaps[these[:, None, i], those[:, i]] for i, gaps in enumerate(self._gaps)], -1)

    def _spread_out(self, pool: Array, seen: Sequence[Point], count: int) -> list[int]:
        """Points that use each value of each setting about equally often."""
        taken, chosen = list(seen), list[int]()
        for _ in range(count):
            repeats = self._random.random(len(pool)) + sum((pool == point).sum(1) ** 2 for point in taken)
            repeats[chosen] = math.inf
            chosen.append(int(repeats.argmin()))
            taken.append(pool[chosen[-1]])
        return chosen

    def _promising(self, pool: Array, seen: Array, speeds: Array, count: int) -> list[int]:
        scores = (speeds - speeds.mean()) / speeds.std()
        among_seen = self._differences(seen, seen)
        weights = self._fit(among_seen, scores)
        whiten = np.linalg.inv(_factor(among_seen @ weights))
        explained = whiten @ _likeness(self._differences(seen, pool) @ weights)
        mean, chosen = explained.T @ (whiten @ scores), list[int]()
        best = scores.max()
        for _ in range(count):
            spread = np.sqrt(np.maximum(1 - (explained**2).sum(0), 1e-9))
            gain = _expected_gain(mean - best, spread)
            gain[chosen] = -math.inf
            chosen.append(i := int(gain.argmax()))
            # Suppose that it turns out as predicted, so that the rest of the batch looks elsewhere.
            left = _likeness(self._differences(pool[[i]], pool)[0] @ weights) - explained[:, i] @ explained
            explained = np.vstack([explained, left / math.sqrt(spread[i] ** 2 + NOISE)])
            best = max(best, mean[i])
        return chosen

    def _fit(self, differences: Array, scores: Array) -> Array:
        """How much each setting matters: a random climb to the weights that make the scores most likely."""

        def surprise(logs: Array) -> float:
            factor = _factor(differences @ np.exp(logs))
            misfit = np.linalg.solve(factor, scores)
            return misfit @ misfit / 2 + np.log(factor.diagonal()).sum() + ((logs + 1) ** 2).sum() / 4

        logs = np.full(len(self._gaps), -1.0)
        least = surprise(logs)
        for _ in range(FITS):
            step = self._random.normal(size=len(logs)) * (self._random.random(len(logs)) < 0.4)
            if (found := surprise(logs + step)) < least:
                logs, least = logs + step, found
        return np.exp(logs)


def _gaps(values: Sequence[Any]) -> Array:
    """The squared distance between each two values of a setting. The last index stands for its absence.

    Numbers lie on a line, in order of size. Any other value, such as None, is equally far from all the rest.
    """
    numbers = sorted(value for value in values if isinstance(value, Real))
    places = np.eye(len(values) + 1, len(values) + 2) / math.sqrt(2)
    for i, value in enumerate(values):
        if isinstance(value, Real):
            places[i] = 0
            places[i, -1] = (numbers.index(value) / max(len(numbers) - 1, 1) - 0.5) * min(len(numbers) / 2, 2)
    return ((places[:, None] - places) ** 2).sum(-1)


def _likeness(squared: Array) -> Array:
    """Matérn's covariance of order 5/2, which allows for cliffs such as a spill."""
    distance = np.sqrt(5 * squared)
    return (1 + distance + distance**2 / 3) * np.exp(-distance)


def _factor(squared: Array) -> Array:
    return np.linalg.cholesky(_likeness(squared) + NOISE * np.eye(len(squared)))


def _expected_gain(lead: Array, spread: Array) -> Array:
    """The mean of max(x, 0), for a normal x with mean `lead` and deviation `spread`."""
    z = lead / spread
    below = np.vectorize(math.erfc)(-z / math.sqrt(2)) / 2
    return lead * below + spread * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
