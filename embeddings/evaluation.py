"""How much of the best measured speed transferred recipes reach, on families that were held out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tuner.embeddings.encoder import Encoder
from tuner.embeddings.graph import Graph
from tuner.embeddings.ranking import NEIGHBOURS, Neighbour, cautious, rank

TRIALS = (0, 1, 3, 5)
"""With 0 trials the cautious recipe is used unmeasured."""

METHODS = ("embedding", "fixed set", "random neighbours")


@dataclass(frozen=True, slots=True)
class Example:
    """A measured case. `seconds` is by recipe, and lacks those that failed or were not tried."""

    graph: Graph
    family: str
    seconds: Mapping[str, float]


def splits(
    examples: Sequence[Example], folds: int, seed: int
) -> Iterator[tuple[list[Example], list[Example]]]:
    """The known and the held-out examples of each fold. No family is on both sides."""
    families = sorted({example.family for example in examples})
    order = np.random.default_rng(seed).permutation(len(families))
    for fold in range(min(folds, len(families))):
        held = {families[position] for position in order[fold::folds]}
        known = [example for example in examples if example.family not in held]
        yield known, [example for example in examples if example.family in held]


def regrets(
    encoder: Encoder, known: Sequence[Example], held: Sequence[Example], seed: int
) -> dict[str, list[list[float]]]:
    """For each method and held-out example, the regret after each number of `TRIALS`.

    The fixed set is the ranking of all known examples at one distance. Random neighbours are
    the embedding's distances with other examples behind them.
    """
    random = np.random.default_rng(seed)
    vectors = np.array([encoder.embed(example.graph).vector for example in known])
    fixed = _proposals([(0.0, example.seconds) for example in known])
    found: dict[str, list[list[float]]] = {method: [] for method in METHODS}
    for example in held:
        distances = 1 - vectors @ encoder.embed(example.graph).vector
        nearest = np.argsort(distances, kind="stable")[:NEIGHBOURS]
        others = random.permutation(len(known))[:NEIGHBOURS]
        near, chance = (
            _proposals(
                [(distances[a], known[b].seconds) for a, b in zip(nearest, rows, strict=True)]
            )
            for rows in (nearest, others)
        )
        for method, proposals in zip(METHODS, (near, fixed, chance), strict=True):
            found[method].append([_regret(example, recipes) for recipes in proposals])
    return found


def shares(rows: Sequence[Sequence[float]]) -> dict[int, float]:
    """The geometric-mean share of the best speed, by trials, from one method's regrets."""
    return dict(zip(TRIALS, np.exp(-np.mean(rows, axis=0)).tolist(), strict=True))


def _proposals(neighbours: Sequence[Neighbour]) -> list[list[str]]:
    ranked = [recipe for recipe, _ in rank(neighbours, max(TRIALS))]
    unmeasured = cautious(neighbours)
    assert unmeasured is not None
    return [ranked[:trials] if trials else [unmeasured[0]] for trials in TRIALS]


def _regret(example: Example, recipes: Sequence[str]) -> float:
    """A recipe with no time uses up its trial, and counts as the slowest one measured."""
    slowest = max(example.seconds.values())
    reached = min(example.seconds.get(recipe, slowest) for recipe in recipes)
    return math.log(reached / min(example.seconds.values()))
