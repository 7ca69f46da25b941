"""Which of the neighbours' recipes to try, and in what order.

A recipe's regret on a case is `log(its time / the case's best time)`, so that the least mean
regret is the best geometric-mean speed. Recipes that come to the same on our case are one
*candidate*.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from tuner.embeddings.outlines import Outlines
from tuner.embeddings.words import Steps

NEIGHBOURS = 32
"""How many neighbours are worth asking."""

TEMPERATURE = 0.1
"""A neighbour this much farther away counts `e` times less. Training uses the same scale."""

_MISMATCH = 0.3
"""What a time is worth for each step that applied to only one of the neighbour and us."""

_LEAST_DOUBT = 0.3
"""The least regret to expect of a recipe about which nothing is known."""

_DOUBT_WEIGHT = 0.25
"""The share of the neighbours that must have tried a recipe to count as much as that doubt."""

_ALL_ROUND = 0.05
"""What a recipe's own mean regret counts for beside what it adds to those already chosen."""

_CAUTION = 0.5
"""The standard deviations of regret that are held against a recipe that will not be measured."""

_CLOSE = 0.1
"""The regret at which a neighbour speaks for a recipe `e` times less than for its best."""

_FORESIGHT = 0.6
"""What the network's forecast counts for in a candidate's expected regret."""

_ALIKE = 0.05
"""Within this distance, a neighbour's measurements take more and more of that weight."""

Forecast: TypeAlias = Callable[[Sequence[Steps]], NDArray[np.float32]]
"""See `Encoder.forecast`."""


@dataclass(frozen=True, slots=True)
class Neighbour:
    """A case's distance, the seconds that each recipe took on it, and the steps that apply."""

    distance: float
    seconds: Mapping[str, float]
    steps: frozenset[str] = frozenset()


class Ranking:
    """What neighbours say about a case to which `steps` apply.

    Recipes are given by key, each with the position of the neighbour that speaks most for it.
    """

    def __init__(
        self,
        neighbours: Sequence[Neighbour],
        steps: frozenset[str] = frozenset(),
        outlines: Outlines | None = None,
        forecast: Forecast | None = None,
    ) -> None:
        self._steps, self._outlines = steps, outlines or Outlines()
        logs = {
            position: {key: math.log(t) for key, t in one.seconds.items() if 0 < t < math.inf}
            for position, one in enumerate(neighbours)
            if math.isfinite(one.distance)
        }
        self._logs = {position: row for position, row in logs.items() if row}
        candidates: dict[tuple[str, ...], list[str]] = {}
        for key in sorted({key for row in self._logs.values() for key in row}):
            candidates.setdefault(self._outlines.kept(key, steps).steps, []).append(key)
        self._candidates = list(candidates.values())
        if not candidates:
            return
        rows = [self._row(row, neighbours[position].steps) for position, row in self._logs.items()]
        times, self._trust = np.array(rows).transpose(2, 0, 1)
        self._measured = self._trust > 0
        self._regrets = np.where(self._measured, times - times.min(axis=1, keepdims=True), 0.0)

        distances = np.array([neighbours[position].distance for position in self._logs])
        nearness = np.exp(np.maximum((distances.min() - distances) / TEMPERATURE, -50))
        # The best of two recipes says little, and the best of one says nothing.
        tried = np.array([len(row) for row in self._logs.values()])
        weights = nearness * (tried - 0.99) / (tried + 1)
        self._weights: NDArray[np.float64] = weights / weights.sum()
        self._forecast = (
            forecast(list(candidates)) if forecast else np.full(len(candidates), np.nan)
        )
        self._foresight = _FORESIGHT * float(np.clip(distances.min() / _ALIKE, 0, 1))

    def best(self, count: int) -> list[tuple[str, int]]:
        """Up to `count` recipes, in the order in which to try them.

        The first has the least expected regret. Each later one most lowers the expected regret
        of the best so far, so it tends to suit the neighbours that the earlier ones did not.
        """
        if not self._candidates:
            return []
        regrets = self._foreseen(self._filled(0.5))
        alone = self._weights @ regrets
        best = np.full((len(regrets), 1), np.inf)
        chosen: list[int] = []
        for _ in range(min(count, len(self._candidates))):
            costs = self._weights @ np.minimum(best, regrets) + _ALL_ROUND * alone
            costs[chosen] = np.inf
            chosen.append(int(np.argmin(costs)))
            best = np.minimum(best, regrets[:, chosen[-1:]])
        return [self._pick(column) for column in chosen]

    def cautious(self) -> tuple[str, int] | None:
        """The recipe to use without measuring it, or None if no neighbour measured any.

        Variation counts against it, and a neighbour that never tried it fears the worst.
        """
        if not self._candidates:
            return None
        regrets = self._foreseen(self._filled(1.0))
        mean = self._weights @ regrets
        deviation = np.sqrt(self._weights @ (regrets - mean) ** 2)
        return self._pick(int(np.argmin(mean + _CAUTION * deviation)))

    def _row(self, logs: Mapping[str, float], theirs: frozenset[str]) -> list[tuple[float, float]]:
        """For each candidate, one neighbour's log time and how far to trust it.

        A recipe stands for a candidate if the two agree in the steps that apply to both cases.
        """
        kept, ours = self._outlines.kept, self._steps
        both = ours & theirs
        alike: dict[tuple[str, ...], list[tuple[int, str, float]]] = {}
        for key, log in logs.items():
            common = kept(key, both)
            extra = kept(key, theirs).changes - common.changes
            alike.setdefault(common.steps, []).append((extra, key, log))
        row = []
        for keys in self._candidates:
            common = kept(keys[0], both)
            found = [(n, key not in keys, log) for n, key, log in alike.get(common.steps, ())]
            extra, _, log = min(found, default=(0, False, math.inf))
            lacking = kept(keys[0], ours).changes - common.changes
            row.append((log, _MISMATCH ** (extra + lacking) if found else 0.0))
        return row

    def _filled(self, quantile: float) -> NDArray[np.float64]:
        """The regrets, with guesses in so far as a neighbour cannot speak for a candidate.

        The guess is what the candidate did for those who can. Where a neighbour never tried it,
        that moves towards a quantile of its own row, the more so the fewer did. It is also taken
        to be no better there than the best of the neighbour's other candidates that others tried.
        """
        regrets, measured, trust = self._regrets, self._measured, self._trust
        trusted = self._weights[:, None] * trust
        usual = (trusted * regrets).sum(axis=0) / trusted.sum(axis=0)
        ordered = np.sort(np.where(measured, regrets, np.inf), axis=1)
        places = np.ceil(quantile * (measured.sum(axis=1) - 1)).astype(int)
        doubt = np.maximum(ordered[np.arange(len(places)), places], _LEAST_DOUBT)
        support = self._weights @ measured
        guesses = (support * usual + _DOUBT_WEIGHT * doubt[:, None]) / (support + _DOUBT_WEIGHT)
        shared = measured & (measured.sum(axis=0) > 1)
        floor = np.where(shared, regrets, np.inf).min(axis=1, keepdims=True)
        guesses = np.maximum(guesses, np.where(np.isfinite(floor), floor, 0.0))
        believed = trust * regrets + (1 - trust) * usual
        return np.asarray(np.where(measured, believed, guesses), np.float64)

    def _foreseen(self, regrets: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each candidate's mean moves towards its forecast. How the neighbours differ is kept."""
        gaps = self._forecast - self._weights @ regrets
        if np.isnan(gaps).all():
            return regrets
        return np.asarray(regrets + self._foresight * np.nan_to_num(gaps - np.nanmean(gaps)))

    def _pick(self, column: int) -> tuple[str, int]:
        weights = self._weights * self._trust[:, column]
        _, _, key, position = min(
            (self._regrets[row, column] / _CLOSE - math.log(weights[row]), logs[key], key, position)
            for row, (position, logs) in enumerate(self._logs.items())
            for key in self._candidates[column]
            if key in logs
        )
        return key, position
