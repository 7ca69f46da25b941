"""How much of the best measured speed transferred recipes reach, on families that were held out."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tuner.embeddings.encoder import Encoder
from tuner.embeddings.graph import Graph
from tuner.embeddings.outlines import Outlines
from tuner.embeddings.ranking import NEIGHBOURS, Neighbour, Ranking
from tuner.transforms.recipe import digest

TRIALS = (0, 1, 3, 5)
"""With 0 trials the cautious recipe is used unmeasured."""

METHODS = ("embedding", "fixed set", "random neighbours")

PLAIN = digest(())
"""The key of the unscheduled code, which a search times before its first trial."""


@dataclass(frozen=True, slots=True)
class Example:
    """A measured case. `seconds` is by recipe, and lacks those that failed or were not tried.

    Recipes that give the same code are timed once, and so have exactly the same time.
    """

    graph: Graph
    family: str
    seconds: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Proposal:
    """The recipe for a call that measures nothing, and all recipes in the order of trying."""

    unmeasured: str
    order: tuple[str, ...]

    @staticmethod
    def of(ranking: Ranking) -> Proposal:
        cautious = ranking.cautious()
        assert cautious is not None
        return Proposal(cautious[0], tuple(key for key, _ in ranking.best(64)))

    def tried(self, example: Example, trials: int) -> list[str]:
        """The recipes among which the choice is made. Code that has been timed costs no trial."""
        if not trials:
            return [self.unmeasured]
        seconds = example.seconds
        distinct = {seconds[PLAIN]: PLAIN} if PLAIN in seconds else {}
        failed: list[str] = []
        wanted = trials + len(distinct)
        for key in self.order:
            if len(distinct) + len(failed) == wanted:
                break
            if key in seconds:
                distinct.setdefault(seconds[key], key)
            else:
                failed.append(key)
        return [*distinct.values(), *failed]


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


def embedded(encoder: Encoder, examples: Iterable[Example]) -> NDArray[np.float32]:
    return np.array([encoder.embed(example.graph).vector for example in examples])


def from_neighbours(
    known: Sequence[Example],
    distances: NDArray[np.float32],
    example: Example,
    outlines: Outlines,
    encoder: Encoder | None = None,
) -> Proposal:
    """What the product would do, given the distance to each known example.

    Without an encoder there is no forecast, and the neighbours decide alone.
    """
    nearest = np.argsort(distances, kind="stable")[:NEIGHBOURS]
    neighbours = [Neighbour(distances[k], known[k].seconds, known[k].graph.steps) for k in nearest]
    forecast = partial(encoder.forecast, encoder.embed(example.graph).vector) if encoder else None
    return Proposal.of(Ranking(neighbours, example.graph.steps, outlines, forecast))


def fixed_set(known: Sequence[Example]) -> Proposal:
    """One order for every case: each recipe adds most to the earlier ones over all known cases."""
    return Proposal.of(Ranking([Neighbour(0.0, example.seconds) for example in known]))


def regrets(
    encoder: Encoder,
    known: Sequence[Example],
    held: Sequence[Example],
    outlines: Outlines,
    seed: int,
) -> dict[str, list[list[float]]]:
    """For each method and held-out example, the regret after each number of `TRIALS`.

    Random neighbours are all at one distance, and go through the same ranking as the nearest.
    """
    random = np.random.default_rng(seed)
    fixed = fixed_set(known)
    found: dict[str, list[list[float]]] = {method: [] for method in METHODS}
    all_distances = 1 - embedded(encoder, held) @ embedded(encoder, known).T
    for example, distances in zip(held, all_distances, strict=True):
        near = from_neighbours(known, distances, example, outlines, encoder)
        chance = from_neighbours(known, drawn(random, len(known)), example, outlines)
        for method, proposal in zip(METHODS, (near, fixed, chance), strict=True):
            found[method].append([regret(example, proposal.tried(example, n)) for n in TRIALS])
    return found


def drawn(random: np.random.Generator, count: int) -> NDArray[np.float32]:
    """Distances under which the nearest are a random draw, and all count the same."""
    return (random.permutation(count) >= NEIGHBOURS).astype(np.float32)


def shares(rows: Sequence[Sequence[float]]) -> dict[int, float]:
    """The geometric-mean share of the best speed, by trials, from one method's regrets."""
    return dict(zip(TRIALS, np.exp(-np.mean(rows, axis=0)).tolist(), strict=True))


def regret(example: Example, recipes: Sequence[str]) -> float:
    """A recipe with no time uses up its trial, and counts as the slowest one measured."""
    slowest = max(example.seconds.values())
    reached = min(example.seconds.get(recipe, slowest) for recipe in recipes)
    return math.log(reached / min(example.seconds.values()))
