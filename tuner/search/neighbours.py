"""The starter records and the user's database, searched as one."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import platformdirs

from tuner.db import DatabaseError, starter
from tuner.db.location import Location, describe
from tuner.db.records import CaseRecord, EmbeddingRecord, MeasurementRecord, Records
from tuner.embeddings.encoder import Embedding, Encoder
from tuner.embeddings.graph import Graph
from tuner.embeddings.index import Index
from tuner.embeddings.ranking import NEIGHBOURS

if TYPE_CHECKING:
    from tuner.db.database import Database

TARGET = "cpu"


@dataclass(frozen=True, slots=True)
class Neighbour:
    """A stored case, and the time of each recipe tried on it under one set of conditions."""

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


def time_tables(measurements: Iterable[MeasurementRecord]) -> dict[str, list[dict[str, float]]]:
    """For each case, tables of seconds by recipe. Only times within one table are comparable."""
    tables: dict[tuple[str, str, str, int], dict[str, float]] = {}
    for one in measurements:
        if one.seconds and one.target == TARGET:
            table = tables.setdefault((one.case, one.machine, one.math, one.threads), {})
            table[one.recipe] = min(one.seconds, table.get(one.recipe, one.seconds))
    by_case: dict[str, list[dict[str, float]]] = {}
    for (case, *_), table in tables.items():
        if len(table) > 1:
            by_case.setdefault(case, []).append(table)
    return by_case


class _Starter:
    """The shipped records, which are read and embedded once in a process."""

    def __init__(self, records: Records) -> None:
        self.tables = time_tables(records.measurements)
        self.cases = {case.key: case for case in records.cases if case.key in self.tables}
        self.recipes = {recipe.key: recipe.text for recipe in records.recipes}
        self._vectors: dict[str, list[EmbeddingRecord]] = {}

    def embedded(self, encoder: Encoder) -> list[EmbeddingRecord]:
        if encoder.version not in self._vectors:
            self._vectors[encoder.version] = _embed(self.cases.values(), encoder)
        return self._vectors[encoder.version]


@lru_cache(maxsize=1)
def _starter(path: Path) -> _Starter:
    return _Starter(starter.read(path))


def _embed(cases: Iterable[CaseRecord], encoder: Encoder) -> list[EmbeddingRecord]:
    """Leaves out the cases whose graphs this encoder cannot read."""
    records = []
    for case in cases:
        with suppress(ValueError):
            embedding = encoder.embed(Graph.from_json(case.graph))
            rows = list(embedding.loops.values())
            loops = np.stack(rows) if rows else np.zeros((0, 0), np.float32)
            roles = tuple(embedding.loops)
            records.append(
                EmbeddingRecord(case.key, encoder.version, embedding.vector, roles, loops)
            )
    return records


class Neighbourhood:
    """One index over every known case. Stored cases that are new to the encoder get embedded."""

    def __init__(self, encoder: Encoder, database: Database | None) -> None:
        self.encoder, self._database = encoder, database
        self._starter = _starter(starter.PATH)
        embedded = self._starter.embedded(encoder)
        self._index = Index()
        if database is not None:
            stored = database.vectors(encoder.version)
            self._index.add(stored.cases, stored.vectors)
            fresh = _embed(database.cases_without_embedding(encoder.version), encoder)
            if fresh:
                # A database that cannot be written still has neighbours to offer.
                with suppress(DatabaseError):
                    database.add(*fresh)
            embedded = [*embedded, *fresh]
        self._index.add([one.case for one in embedded], [one.vector for one in embedded])

    def nearest(self, embedding: Embedding) -> list[Neighbour]:
        """The nearest cases on which recipes have been compared, nearest first."""
        # Cases too light to have been searched are in the index too, with nothing to say.
        distances = dict(self._index.nearest(embedding.vector, 4 * NEIGHBOURS))
        sources = [(self._starter.cases, self._starter.tables)]
        if self._database is not None:
            tables = time_tables(self._database.measurements(distances))
            sources.insert(0, (self._database.cases(tables), tables))
        found = [
            Neighbour(cases[key], distance, table)
            for key, distance in distances.items()
            for cases, tables in sources
            for table in tables.get(key, ())
        ]
        return found[:NEIGHBOURS]

    def recipe_text(self, key: str) -> str:
        if key in self._starter.recipes or self._database is None:
            return self._starter.recipes[key]
        return self._database.recipes([key])[key].text
