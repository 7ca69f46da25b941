"""The index follows the database, and reads little of it."""

from dataclasses import replace

import pytest

from tests.embeddings import nests
from tuner.db import files
from tuner.db.database import Database
from tuner.db.records import CaseRecord, SubgraphRecord
from tuner.embeddings import training
from tuner.search import indexing

GRAPHS = [nests.graph_of(nests.matmul(2**power)) for power in range(3, 9)]
KEYS = [graph.key for graph in GRAPHS]


def untrained(seed):
    examples = [training.Example(graph, graph.key, {"a": 1.0, "b": 2.0}) for graph in GRAPHS]
    return training.fit(examples, seed=seed, epochs=0)[0]


@pytest.fixture(scope="module")
def encoder():
    return untrained(0)


@pytest.fixture
def database(db, monkeypatch):
    monkeypatch.setattr(indexing, "_WORTH_KEEPING", 1)
    with Database(db) as database:
        database.add(SubgraphRecord("s", ""), *map(case_of, GRAPHS[:4]))
        yield database


def case_of(graph):
    return CaseRecord(graph.key, "s", "label", "family", "user", graph.to_json())


def indexed(database, encoder):
    index = indexing.index_of(database, encoder)
    found = [key for key in KEYS if key in index]
    assert len(found) == len(index)
    for key, graph in zip(KEYS, GRAPHS, strict=True):
        assert key not in found or index.nearest(encoder.embed(graph).vector, 1)[0][0] == key
    return found


def kept(database, encoder):
    """The first opening embeds the cases, and the second keeps their vectors."""
    assert indexed(database, encoder) == indexed(database, encoder) == KEYS[:4]


def test_only_new_vectors_are_read(database, encoder, monkeypatch):
    kept(database, encoder)
    database.add(case_of(GRAPHS[4]))
    database.add(*indexing.embed([case_of(GRAPHS[4])], encoder))
    read, vectors = [], database.vectors
    monkeypatch.setattr(database, "vectors", lambda *a: read.append(vectors(*a)) or read[-1])
    assert indexed(database, encoder) == indexed(database, encoder) == KEYS[:5]
    assert [table.cases for table in read] == [(KEYS[4],)]


def test_a_case_that_has_left_the_database_leaves_the_index(database, encoder, db):
    kept(database, encoder)
    with files.connect(db, "rw") as connection:
        connection.execute('DELETE FROM embeddings WHERE "case" = ?', KEYS[:1])
        connection.execute("DELETE FROM cases WHERE key = ?", KEYS[:1])
    database.add(case_of(GRAPHS[5]))
    assert indexed(database, encoder) == [*KEYS[1:4], KEYS[5]]


def test_a_damaged_or_outdated_file_is_rebuilt(database, encoder):
    kept(database, encoder)
    kept(database, untrained(1))
    path = indexing._path(database)
    path.write_bytes(path.read_bytes()[:-20])
    kept(database, encoder)


def test_one_opening_embeds_a_batch_and_outdated_graphs_take_no_place(
    database, encoder, monkeypatch
):
    monkeypatch.setattr(indexing, "BATCH", 3)
    database.add(*(replace(case_of(GRAPHS[0]), key=k, graph='{"version":0,') for k in "!#$%&"))
    assert len(indexed(database, encoder)) == 3
    assert indexed(database, encoder) == KEYS[:4]
    other, done = untrained(1), []
    indexing.embed_all(database, other, done.append)
    assert done == [3, 4]
    assert sorted(database.embedded_cases(other.version)) == sorted(KEYS[:4])
