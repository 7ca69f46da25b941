"""Which of the neighbours' recipes to try, and in what order.

A recipe's regret on a case is `log(its time / the case's best time)`, so that the least mean
regret is the best geometric-mean speed.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Neighbour: TypeAlias = tuple[float, Mapping[str, float]]
"""A case's distance, as `Index.nearest` gives it, and the seconds that each recipe took on it."""

NEIGHBOURS = 32
"""How many neighbours are worth asking."""

TEMPERATURE = 0.1
"""A neighbour this much farther away counts `e` times less. Training uses the same scale."""

_LEAST_DOUBT = 0.3
"""The least regret to expect of a recipe about which nothing is known."""

_DOUBT_WEIGHT = 0.25
"""The share of the neighbours that must have tried a recipe to count as much as that doubt."""

_ALL_ROUND = 0.05
"""What a recipe's own mean regret counts for beside what it adds to those already chosen."""

_CLOSE = 0.1
"""The regret at which a neighbour speaks for a recipe `e` times less than for its best."""


@dataclass(frozen=True, slots=True)
class _Evidence:
    """A row for each neighbour that measured anything, and a column for each recipe."""

    recipes: list[str]
    positions: list[int]
    weights: NDArray[np.float64]
    measured: NDArray[np.bool_]
    regrets: NDArray[np.float64]
    """Zero where not measured."""

    def filled(self, quantile: float) -> NDArray[np.float64]:
        """The regrets, with a guess wherever a neighbour never tried a recipe.

        The guess lies between what the recipe did elsewhere and that quantile of the neighbour's
        own row, nearer the first as more of the neighbours tried it.
        """
        ordered = np.sort(np.where(self.measured, self.regrets, np.inf), axis=1)
        places = np.ceil(quantile * (self.measured.sum(axis=1) - 1)).astype(int)
        doubt = np.maximum(ordered[np.arange(len(places)), places], _LEAST_DOUBT)
        support = self.weights @ self.measured + _DOUBT_WEIGHT
        guesses = (self.weights @ self.regrets + _DOUBT_WEIGHT * doubt[:, None]) / support
        return np.where(self.measured, self.regrets, guesses)

    def pick(self, column: int) -> tuple[str, int]:
        praise = np.log(self.weights) - self.regrets[:, column] / _CLOSE
        speaker = np.argmax(np.where(self.measured[:, column], praise, -np.inf))
        return self.recipes[column], self.positions[speaker]


def _gather(neighbours: Sequence[Neighbour]) -> _Evidence | None:
    rows = {
        position: {recipe: math.log(time) for recipe, time in times.items() if 0 < time < math.inf}
        for position, (distance, times) in enumerate(neighbours)
        if math.isfinite(distance)
    }
    rows = {position: row for position, row in rows.items() if row}
    if not rows:
        return None
    recipes = sorted({recipe for row in rows.values() for recipe in row})
    logs = np.array([[row.get(recipe, np.inf) for recipe in recipes] for row in rows.values()])
    measured = np.isfinite(logs)
    regrets = np.where(measured, logs - logs.min(axis=1, keepdims=True), 0.0)

    distances = np.array([neighbours[position][0] for position in rows])
    nearness = np.exp(np.maximum((distances.min() - distances) / TEMPERATURE, -50))
    # The best of two recipes says little, and the best of one says nothing.
    tried = measured.sum(axis=1)
    weights = nearness * (tried - 0.99) / (tried + 1)
    return _Evidence(recipes, list(rows), weights / weights.sum(), measured, regrets)


def rank(neighbours: Sequence[Neighbour], count: int) -> list[tuple[str, int]]:
    """Up to `count` recipes, each with the position of the neighbour that speaks most for it.

    The first has the least expected regret. Each later one most lowers the expected regret of the
    best so far, so it tends to suit the neighbours that the earlier ones did not.
    """
    evidence = _gather(neighbours)
    if evidence is None:
        return []
    regrets = evidence.filled(0.5)
    alone = evidence.weights @ regrets
    best = np.full((len(regrets), 1), np.inf)
    chosen: list[int] = []
    for _ in range(min(count, len(evidence.recipes))):
        costs = evidence.weights @ np.minimum(best, regrets) + _ALL_ROUND * alone
        costs[chosen] = np.inf
        chosen.append(int(np.argmin(costs)))
        best = np.minimum(best, regrets[:, chosen[-1:]])
    return [evidence.pick(column) for column in chosen]


def cautious(neighbours: Sequence[Neighbour]) -> tuple[str, int] | None:
    """The recipe to use without measuring it, or None if no neighbour measured any.

    It has the least mean plus standard deviation of regret, where a neighbour that never tried a
    recipe fears the worst.
    """
    evidence = _gather(neighbours)
    if evidence is None:
        return None
    regrets = evidence.filled(1.0)
    mean = evidence.weights @ regrets
    deviation = np.sqrt(evidence.weights @ (regrets - mean) ** 2)
    return evidence.pick(int(np.argmin(mean + deviation)))
