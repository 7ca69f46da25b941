#!/usr/bin/env python
"""Time opening a large database, and looking up neighbours in it.

The cases are copies of the starter records', each with a vector near its original's. Copies that
a look-up reaches have all their original's measurements; the others have two, which saves disk.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from tuner.db import starter
from tuner.db.database import Database
from tuner.db.records import EmbeddingRecord, MeasurementRecord, Record
from tuner.embeddings.encoder import Encoder
from tuner.embeddings.graph import Graph
from tuner.embeddings.index import Index
from tuner.embeddings.ranking import NEIGHBOURS
from tuner.search.indexing import embed, index_of
from tuner.search.neighbours import Neighbourhood

_CHUNK = 5000


def fill(path: Path, count: int, encoder: Encoder, queries: list[Graph]) -> None:
    records, random = starter.read(), np.random.default_rng(0)
    texts = {subgraph.key: subgraph for subgraph in records.subgraphs}
    times: dict[str, list[MeasurementRecord]] = {}
    for one in records.measurements:
        times.setdefault(one.case, []).append(one)
    originals = random.integers(len(records.cases), size=count)
    vectors = np.array([one.vector for one in embed(records.cases, encoder)])[originals]
    vectors += random.normal(0, 0.02, vectors.shape).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    keys = [random.bytes(16).hex() for _ in range(count)]
    index = Index(keys, vectors)
    reached = {
        k for q in queries for k, _ in index.nearest(encoder.embed(q).vector, 2 * NEIGHBOURS)
    }
    with Database(path) as database:
        batch: list[Record] = [*records.machines, *records.recipes]
        later: list[list[MeasurementRecord]] = []
        for number, (key, original, vector) in enumerate(
            zip(keys, originals, vectors, strict=True)
        ):
            case = records.cases[original]
            own = [
                replace(one, case=key)
                for one in times.get(case.key, [])[: None if key in reached else 2]
            ]
            batch += [
                replace(texts[case.subgraph], key=key),
                replace(case, key=key, subgraph=key, origin="user"),
                EmbeddingRecord(key, encoder.version, vector, (), np.zeros((0, 0), np.float32)),
                *(() if key in reached else own),
            ]
            later += [own] if key in reached else []
            if number % _CHUNK == 0 or number == count - 1:
                database.add(*batch)
                batch = []
        # As in a search or a build, one case's measurements are written together.
        for own in later:
            database.add(*own)


def milliseconds(action: Callable[..., object], *arguments: object) -> tuple[float, float]:
    """On the clock, and of this thread's processor time, which a busy machine affects less."""
    wall, busy = time.perf_counter(), time.thread_time()
    action(*arguments)
    return 1000 * (time.perf_counter() - wall), 1000 * (time.thread_time() - busy)


def show(what: str, times: list[tuple[float, float]]) -> None:
    wall, busy = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"{what}: median {wall:.1f} ms, of which {busy:.1f} ms on the processor")


def measure(path: Path, encoder: Encoder, queries: list[Graph]) -> None:
    def reopen() -> None:
        with Database(path) as database:
            Neighbourhood(encoder, database)

    show("opening, with the index to be built", [milliseconds(reopen)])
    show("opening, with the index kept", [milliseconds(reopen) for _ in range(5)])
    with Database(path) as database:
        near = Neighbourhood(encoder, database)
        embeddings = [encoder.embed(query) for query in queries]
        show(
            "a look-up, with the neighbours' graphs and times",
            [milliseconds(near.nearest, e) for e in embeddings],
        )
        index = index_of(database, encoder)
        alone = [milliseconds(index.nearest, one.vector, NEIGHBOURS) for one in embeddings]
        show("a look-up, in the index alone", alone)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100_000)
    parser.add_argument("--db", type=Path, help="keep the database here, and reuse it")
    options = parser.parse_args()
    encoder, cases = Encoder.load(), starter.read().cases
    queries = [Graph.from_json(case.graph) for case in cases[:: max(len(cases) // 40, 1)]]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TUNER_CACHE"] = folder
        path = (options.db or Path(folder, "large.db")).absolute()
        if not path.exists():
            fill(path, options.cases, encoder, queries)
        with Database(path) as database:
            count = len(database.embedded_cases(encoder.version))
        print(f"{count} cases in {path.stat().st_size / 2**20:.0f} MiB")
        measure(path, encoder, queries)


if __name__ == "__main__":
    main()
