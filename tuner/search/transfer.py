"""The recipes of a subgraph's neighbours, restated for its own loops."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.embeddings import ranking
from tuner.embeddings.graph import Graph
from tuner.embeddings.matching import match_roles
from tuner.pipeline import Choice
from tuner.search.neighbours import Neighbourhood
from tuner.transforms import recipe as recipes


class Advice:
    """What the neighbours of one case suggest. Legality is left to `recipe.adapt`."""

    def __init__(self, neighbourhood: Neighbourhood, graph: Graph) -> None:
        self._neighbourhood = neighbourhood
        self._embedding = neighbourhood.encoder.embed(graph)
        self._neighbours = neighbourhood.nearest(self._embedding)
        self._evidence = [(one.distance, one.seconds) for one in self._neighbours]

    def ranked(self, count: int) -> Iterator[Choice]:
        """Up to `count` recipes, in the order in which to try them."""
        for key, position in ranking.rank(self._evidence, count):
            if (choice := self._restated(key, position)) is not None:
                yield choice

    def cautious(self) -> Choice | None:
        """The recipe to use without measuring it."""
        picked = ranking.cautious(self._evidence)
        return None if picked is None else self._restated(*picked)

    def _restated(self, key: str, position: int) -> Choice | None:
        case = self._neighbours[position].case
        try:
            recipe = recipes.from_json(self._neighbourhood.recipe_text(key))
            used = recipes.roles_used(recipe)
            if not used <= self._embedding.loops.keys():
                theirs = self._neighbourhood.encoder.embed(Graph.from_json(case.graph)).loops
                recipe = recipes.rename_roles(recipe, match_roles(theirs, self._embedding.loops))
        except ValueError:
            # Another version wrote it, or someone has edited the database.
            return None
        return Choice(recipe, case.label)
