"""The starter records and the user's database, searched as one."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import platformdirs

from tuner.db import starter
from tuner.db.location import Location, describe
from tuner.db.records import CaseRecord, Timing
from tuner.embeddings.encoder import Embedding, Encoder
from tuner.embeddings.index import Index
from tuner.embeddings.outlines import Outlines
from tuner.embeddings.probes import outline
from tuner.embeddings.ranking import NEIGHBOURS
from tuner.runtime import targets
from tuner.search.indexing import index_of, index_of_starter
from tuner.transforms import recipe as recipes
from tuner.transforms.machine import Device
from tuner.transforms.recipe import Recipe

if TYPE_CHECKING:
    from tuner.db.database import Database


Source: TypeAlias = "Database | starter.Starter"

_FOREIGN = 0.05
"""Times from another machine count as those of a case that is this much farther away."""

_MOST_VISITED = 4 * NEIGHBOURS


@dataclass(frozen=True, slots=True)
class Table:
    """Seconds by recipe, on one case under one set of conditions. Only these are comparable."""

    case: str
    machine: str
    seconds: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Found:
    """A neighbour, as it is stored."""

    case: CaseRecord
    distance: float
    seconds: Mapping[str, float]


def weights_path(location: Location) -> Path:
    """Where `tune train` leaves the weights that go with a database."""
    if isinstance(location, Path):
        return location.with_name(location.name + ".safetensors")
    name = hashlib.sha256(describe(location).encode()).hexdigest()[:16]
    return platformdirs.user_data_path("kindred-tuner", appauthor=False) / f"{name}.safetensors"


def load_encoder(location: Location | None) -> Encoder | None:
    """The database's own encoder where it has a usable one, else the shipped one, else None."""
    for path in (None,) if location is None else (weights_path(location), None):
        with suppress(OSError, ValueError):
            return Encoder.load(path)
    return None


def time_tables(timings: Iterable[Timing]) -> list[Table]:
    """The tables that compare two or more recipes."""
    tables: dict[tuple[str, str, str, int], dict[str, float]] = {}
    for case, machine, math, threads, recipe, seconds in timings:
        table = tables.setdefault((case, machine, math, threads), {})
        if seconds and (recipe not in table or seconds < table[recipe]):
            table[recipe] = seconds
    return [Table(key[0], key[1], tables[key]) for key in sorted(tables) if len(tables[key]) > 1]


@lru_cache(maxsize=1)
def _starter(path: Path) -> tuple[starter.Starter, dict[str, Index]]:
    """The shipped records, which are read once in a process, and their index by encoder."""
    return starter.Starter(path), {}


def _starter_index(encoder: Encoder) -> tuple[starter.Starter, Index]:
    shipped, indexes = _starter(starter.PATH)
    if encoder.version not in indexes:
        if (table := shipped.vectors(encoder.version)) is not None:
            indexes[encoder.version] = Index(table.cases, table.vectors)
        else:
            indexes[encoder.version] = index_of_starter(
                lambda: shipped.cases().values(), starter.PATH, encoder
            )
    return shipped, indexes[encoder.version]


class Neighbourhood:
    """Every known case. Graphs, measurements and recipes are read for neighbours only."""

    def __init__(
        self, encoder: Encoder, database: Database | None, device: Device | None = None
    ) -> None:
        self.encoder, self._device = encoder, device
        self.outlines = Outlines()
        """Of the recipes that `recipes` has given."""
        self._sources: list[tuple[Source, Index]] = [_starter_index(encoder)]
        if database is not None:
            self._sources.insert(0, (database, index_of(database, encoder)))
        self._recipes: dict[str, Recipe | None] = {}

    def nearest(self, embedding: Embedding) -> list[Found]:
        """The nearest cases on which recipes have been compared, nearest first."""
        queue = sorted(
            (distance, number, key)
            for number, (_, index) in enumerate(self._sources)
            for key, distance in index.nearest(embedding.vector, _MOST_VISITED)
        )
        found: list[Found] = []
        # Cases too light to have been searched are in the index too, with nothing to say.
        while queue and len(found) < NEIGHBOURS:
            count = max(NEIGHBOURS - len(found), NEIGHBOURS // 2)
            visited, queue = queue[:count], queue[count:]
            for number, (source, _) in enumerate(self._sources):
                if distances := {key: d for d, origin, key in visited if origin == number}:
                    found += _read(source, distances, self._device)
        return sorted(found, key=lambda one: one.distance)[:NEIGHBOURS]

    def recipes(self, keys: Iterable[str]) -> dict[str, Recipe]:
        """Leaves out those that another version wrote, or that someone has edited."""
        wanted = set(keys)
        for source, _ in reversed(self._sources):
            if missing := wanted - self._recipes.keys():
                for key, record in source.recipes(missing).items():
                    self._recipes[key] = None
                    with suppress(ValueError):
                        recipe = self._recipes[key] = recipes.from_json(record.text)
                        self.outlines.add(key, outline(recipe))
        return {key: found for key in wanted if (found := self._recipes.get(key)) is not None}


def _read(source: Source, distances: Mapping[str, float], device: Device | None) -> list[Found]:
    tables = time_tables(source.timings(distances, targets.filed_under(device)))
    cases = source.cases({table.case for table in tables})
    here = targets.key_of(device)
    return [
        Found(cases[one.case], distances[one.case] + _FOREIGN * (one.machine != here), one.seconds)
        for one in tables
        if one.case in cases
    ]
