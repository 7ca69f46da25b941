"""The recipes of a subgraph's neighbours, restated for its own loops."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile

from tuner.embeddings.graph import Graph
from tuner.embeddings.matching import match_roles
from tuner.embeddings.ranking import Neighbour, Ranking
from tuner.pipeline import Choice
from tuner.search.cases import Case
from tuner.search.neighbours import Neighbourhood
from tuner.transforms import recipe as recipes
from tuner.transforms import templates
from tuner.transforms.recipe import Recipe
from tuner.transforms.steps import AsWritten, Blas, Blocks, Fuse, Pack, Recompute, Tiles

_BEFORE_FUSION = (Blocks, Blas, Pack, Tiles, Recompute)
_TWIN = 0.2
"""Our own subgraph at another size, or on other data, counts as this much nearer."""


class Advice:
    """What the neighbours of one case suggest. Legality is left to `recipe.adapt`."""

    def __init__(self, neighbourhood: Neighbourhood, case: Case) -> None:
        graph = self._graph = case.graph
        self._encoder = neighbourhood.encoder
        self._embedding = self._encoder.embed(graph)
        found = neighbourhood.nearest(self._embedding)
        self._recipes = neighbourhood.recipes(key for one in found for key in one.seconds)
        self._speakers: list[tuple[str, Graph]] = []
        neighbours = []
        for one in found:
            with suppress(ValueError):
                theirs = Graph.from_json(one.case.graph)
                seconds = {key: time for key, time in one.seconds.items() if key in self._recipes}
                is_twin = one.case.subgraph == case.members[0].key
                neighbours.append(Neighbour(one.distance - _TWIN * is_twin, seconds, theirs.steps))
                self._speakers.append((one.case.label, theirs))
        forecast = partial(self._encoder.forecast, self._embedding.vector)
        self._ranking = Ranking(neighbours, graph.steps, neighbourhood.outlines, forecast)

    def ranked(self, count: int) -> Iterator[Choice]:
        """Up to `count` recipes, in the order in which to try them."""
        return (self._restated(key, position) for key, position in self._ranking.best(count))

    def cautious(self) -> Choice | None:
        """The recipe to use without measuring it."""
        picked = self._ranking.cautious()
        return None if picked is None else self._restated(*picked)

    def _restated(self, key: str, position: int) -> Choice:
        """A template means the same everywhere. What a search found was fitted to its case."""
        recipe, (label, theirs) = self._recipes[key], self._speakers[position]
        if recipe not in templates.TEMPLATES and recipe not in templates.FOR_DEVICES:
            if not recipes.roles_used(recipe) <= self._embedding.loops.keys():
                mapping = match_roles(self._encoder.embed(theirs).loops, self._embedding.loops)
                recipe = recipes.rename_roles(recipe, mapping)
            if "fuse" in self._graph.steps - theirs.steps:
                recipe = _with_fusion(recipe)
        return Choice(recipe, label)


def _with_fusion(recipe: Recipe) -> Recipe:
    """The neighbour had nothing to fuse, so it is like our case only once that is fused."""
    if any(isinstance(step, Fuse | AsWritten) for step in recipe):
        return recipe
    first = tuple(takewhile(lambda s: isinstance(s, _BEFORE_FUSION), recipe))
    return (*first, Fuse(), *recipe[len(first) :])
