"""The index of a database's cases: derived from it, kept in the cache, and brought up to date."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors
import safetensors.numpy

from tuner.db import DatabaseError
from tuner.db.records import CaseRecord, EmbeddingRecord, VectorTable
from tuner.embeddings.encoder import DIMENSIONS, Encoder
from tuner.embeddings.graph import JSON_START, Graph
from tuner.embeddings.index import Index
from tuner.runtime import files

if TYPE_CHECKING:
    from tuner.db.database import Database

BATCH = 1000
"""How many cases one opening embeds. The rest wait for later ones, or for `tune train`."""

_WORTH_KEEPING = 200
"""Fewer vectors than this are read from the database about as quickly as from a file."""

_EMPTY = VectorTable((), np.zeros((0, DIMENSIONS), np.float32))


def embed(cases: Iterable[CaseRecord], encoder: Encoder) -> list[EmbeddingRecord]:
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


def embed_all(database: Database, encoder: Encoder, progress: Callable[[int], None]) -> None:
    """Embeds every stored case that is new to the encoder, and says how many so far."""
    done = 0
    while fresh := _embed_some(database, encoder):
        database.add(*fresh)
        done += len(fresh)
        progress(done)


def index_of(database: Database, encoder: Encoder) -> Index:
    """Reads only the keys of the cases that the kept index has, and the vectors of the rest."""
    path = _path(database)
    kept, stored = _load(path, encoder), set(database.embedded_cases(encoder.version))
    still = [key in stored for key in kept.cases]
    if not all(still):
        keys = tuple(key for key in kept.cases if key in stored)
        kept = VectorTable(keys, kept.vectors[np.array(still)])
    added = _EMPTY
    if len(stored) > len(kept.cases):
        added = database.vectors(
            encoder.version, stored.difference(kept.cases) if any(still) else None
        )
    index = Index(kept.cases, kept.vectors)
    try:
        index.add(added.cases, added.vectors)
    except ValueError as error:
        raise DatabaseError(database.name, f"a stored embedding is damaged: {error}") from error
    if len(added.cases) >= _WORTH_KEEPING:
        vectors = np.concatenate([kept.vectors, added.vectors])
        _save(path, encoder, VectorTable(kept.cases + added.cases, vectors))
    if fresh := _embed_some(database, encoder):
        # A database that cannot be written still has neighbours to offer.
        with suppress(DatabaseError):
            database.add(*fresh)
        index.add([one.case for one in fresh], [one.vector for one in fresh])
    return index


def index_of_starter(
    cases: Callable[[], Iterable[CaseRecord]], file: Path, encoder: Encoder
) -> Index:
    """For an encoder that the starter records in `file` have no vectors of."""
    content = file.read_bytes() if file.is_file() else b""
    name = hashlib.sha256(content + encoder.version.encode()).hexdigest()[:32]
    path = files.folder() / "indexes" / f"{name}.safetensors"
    if not (table := _load(path, encoder)).cases and (made := embed(cases(), encoder)):
        table = VectorTable(tuple(e.case for e in made), np.stack([e.vector for e in made]))
        _save(path, encoder, table)
    return Index(table.cases, table.vectors)


def _embed_some(database: Database, encoder: Encoder) -> list[EmbeddingRecord]:
    return embed(database.cases_without_embedding(encoder.version, JSON_START, BATCH), encoder)


def _path(database: Database) -> Path:
    name = hashlib.sha256(database.name.encode(errors="replace")).hexdigest()[:32]
    return files.folder() / "indexes" / f"{name}.safetensors"


def _load(path: Path, encoder: Encoder) -> VectorTable:
    """A file that is missing, damaged or another encoder's is as good as an empty one."""
    with suppress(OSError, safetensors.SafetensorError, LookupError, TypeError, ValueError):
        content = safetensors.numpy.load_file(path)
        version, keys = json.loads(content["names"].tobytes())
        vectors = content["vectors"]
        fits = vectors.shape == (len(keys), DIMENSIONS) and np.isfinite(vectors).all()
        if version == encoder.version and fits:
            return VectorTable(tuple(keys), vectors)
    return _EMPTY


def _save(path: Path, encoder: Encoder, table: VectorTable) -> None:
    names = np.frombuffer(json.dumps([encoder.version, table.cases]).encode(), np.uint8)
    with suppress(OSError):
        files.write(path, safetensors.numpy.save({"names": names, "vectors": table.vectors}))
