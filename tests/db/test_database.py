import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from tests.db.samples import KEY, RECORDS, case, embedding, measurement, tuning
from tuner.db import DatabaseError
from tuner.db.database import Database
from tuner.db.peek import stamps
from tuner.db.records import Records


@pytest.fixture(params=["file", "server"])
def location(request, location):
    return location if request.param == "file" else request.getfixturevalue("postgres_url")


def test_records_survive_reopening_whatever_their_order(location):
    with Database(location) as database:
        database.add(*reversed(list(RECORDS)))
    with Database(location) as database:
        assert database.records() == RECORDS


def test_adding_twice_changes_nothing(database):
    database.add(*RECORDS)
    database.add(*database.records(), replace(case("a"), label="renamed"))
    assert database.records() == RECORDS


def test_a_second_timing_is_kept_beside_the_first(database):
    database.add(*RECORDS, measurement(0.05))
    assert [one.seconds for one in database.measurements(["a"])] == [0.05, 0.1, 0.3, None]


def test_numpy_scalars_are_stored_as_numbers(database):
    database.add(*RECORDS, measurement(np.float64(0.1), threads=np.int64(2)))
    database.add(tuning(size_bytes=np.int64(1 << 33)))
    assert database.records() == RECORDS
    assert type(database.tunings()[0].size_bytes) is int


def test_queries_filter(database):
    database.add(*RECORDS)
    assert [one.case for one in database.measurements(math="fast")] == ["b"]
    assert len(database.measurements(["a", "absent"], status="ok", threads=2)) == 2
    assert database.measurements([]) == database.measurements(machine="other") == []
    assert list(database.cases(subgraph="nest", origin="user")) == ["b"]
    assert [recipe.key for recipe in database.records("user").recipes] == ["tiled"]


def test_more_keys_than_one_statement_takes(database):
    keys = [f"{number:05}" for number in range(1200)]
    database.add(*RECORDS, *map(case, keys))
    assert list(database.cases(f"{number:05}" for number in range(40_000))) == keys


def test_one_key_is_not_taken_for_its_letters(database):
    with pytest.raises(TypeError, match="collection of keys"):
        database.cases("ab")


def test_a_dangling_reference_stores_nothing(database):
    with pytest.raises(DatabaseError, match="not stored"):
        database.add(*RECORDS, measurement(recipe="absent"))
    assert database.records() == Records()


@pytest.mark.parametrize(
    ("status", "seconds"), [("ok", None), ("timeout", 1e9), ("ok", float("nan")), ("ok", -1.0)]
)
def test_only_success_has_a_time(status, seconds):
    with pytest.raises(ValueError, match="seconds"):
        measurement(seconds, status=status)


@pytest.mark.parametrize("roles", [(), ("outer", "unit")])
def test_embeddings_round_trip(database, roles):
    written = embedding(roles=roles)
    database.add(*RECORDS, written, embedding("b"))
    (read,) = database.embeddings("v1", ["a"]).values()
    assert read.roles == roles
    np.testing.assert_array_equal(read.vector, written.vector, strict=True)
    np.testing.assert_array_equal(read.loops, written.loops, strict=True)


def test_each_encoder_has_its_own_vectors(database):
    database.add(*RECORDS, embedding("b", start=1), embedding("a"), embedding("a", "v2"))
    database.add(embedding("a", start=5))
    table = database.vectors("v1")
    assert table.cases == ("a", "b")
    assert table.vectors.tolist() == [[5, 6, 7, 8], [1, 2, 3, 4]]
    assert database.vectors("v3").vectors.shape == (0, 0)
    assert database.cases_without_embedding("v1") == []
    assert database.cases_without_embedding("v2") == [case("b", "user")]


def test_what_an_index_asks(database):
    database.add(*RECORDS, embedding("a"), embedding("b"))
    assert sorted(database.embedded_cases("v1")) == ["a", "b"]
    assert database.embedded_cases("v2") == []
    assert database.vectors("v1", ["b", "absent"]).cases == ("b",)
    assert len(database.cases_without_embedding("v2", '{"nodes"', limit=1)) == 1
    assert database.cases_without_embedding("v2", '{"n_des"') == []
    timed = [one.timing for one in database.measurements(["a"], status="ok", target="cpu")]
    assert sorted(database.timings(["a"], "cpu")) == sorted(timed) != []


def test_a_new_graph_drops_the_embeddings_of_the_old_one(database):
    database.add(*RECORDS, embedding("a"), embedding("b"))
    database.replace_graphs({"a": "{}"})
    assert database.cases_without_embedding("v1") == [replace(case("a"), graph="{}")]
    assert database.cases()["b"] == case("b", "user")


def test_what_has_been_tried(database):
    database.add(*RECORDS)
    assert database.tried(["tiled", "absent"], "fast", "cpu") == [("machine", "b", "tiled")]


def test_a_tuning_replaces_only_its_own_row(database):
    small, fast, better = tuning(size_class=9), tuning(math="fast"), tuning(plan=(), trials=40)
    database.add(tuning(), small, fast)
    database.add(better)
    assert database.tunings("program", "machine", "safe", "cpu") == [small, better]
    assert database.tunings("program", "machine", "safe", "cpu", size_class=9) == [small]
    assert len(database.tunings(function="wärme")) == 3
    assert stamps(database.location, *KEY)["machine"] == tuple(sorted([small.stamp, better.stamp]))


def test_the_stamp_follows_what_runs():
    changed = [tuning(), tuning(winner="original"), tuning(plan=()), tuning(size_bytes=8)]
    assert len({one.stamp for one in changed}) == 4
    assert tuning(trials=99, tuned_seconds=0.5).stamp == tuning().stamp


def test_threads_create_and_write_one_database(location):
    def write(number):
        with Database(location) as database:
            database.add(*RECORDS, case(f"thread {number}"))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(8)))
    with Database(location) as database:
        assert len(database.cases()) == 10


WRITER = """
import sys
from tuner.db.database import Database
from tuner.db.records import RecipeRecord
print(flush=True)
sys.stdin.read()
with Database(sys.argv[1]) as database:
    for number in range(10):
        database.add(RecipeRecord(f"{sys.argv[2]} {number}", ""), RecipeRecord("shared", ""))
"""


def test_processes_create_and_write_one_database(location):
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, location, str(number)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        for number in range(6)
    ]
    for writer in writers:
        with writer.stdout as ready:
            ready.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait(120) for writer in writers] == [0] * 6
    with Database(location) as database:
        assert len(database.recipes()) == 61
