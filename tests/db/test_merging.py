import itertools
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from tests.db.samples import RECORDS, case, embedding, measurement, tuning
from tuner.db import DatabaseError
from tuner.db.database import Database
from tuner.db.merging import merge


def made(location, *records):
    with Database(location) as database:
        database.add(*records)
    return location


def contents(location):
    with Database(location) as database:
        vectors = database.vectors("v1")
        return database.records(), database.tunings(), vectors.cases, vectors.vectors.tolist()


@pytest.mark.parametrize("server", [None, "source", "target"])
def test_merging_joins_and_a_second_time_changes_nothing(server, request, tmp_path):
    places = {name: tmp_path / name for name in ("source", "other", "target", "all")}
    if server:
        places[server] = request.getfixturevalue("postgres_url")
    many = [measurement(1 + k / 7) for k in range(1200)]
    parts = {
        "target": [*RECORDS, embedding("a"), tuning(math="fast")],
        "source": [*RECORDS, *many, embedding("b"), tuning()],
        "other": [*RECORDS, case("c"), measurement(case="c"), many[0]],
    }
    for name, records in parts.items():
        made(places[name], *records)
    expected = contents(made(places["all"], *itertools.chain(*parts.values())))
    sources = [places["source"], places["other"], places["target"]]
    before = contents(places["source"]), places["other"].read_bytes()

    assert [counts for _, counts in merge(sources, places["target"])] == [
        {"measurements": 1200, "embeddings": 1, "tunings": 1},
        {"cases": 1, "measurements": 1},
        {},
    ]
    assert contents(places["target"]) == expected
    assert [counts for _, counts in merge(sources, places["target"])] == [{}] * 3
    assert contents(places["target"]) == expected
    assert (contents(places["source"]), places["other"].read_bytes()) == before


def test_the_target_keeps_its_own_case_and_embedding(tmp_path):
    target = made(tmp_path / "target", *RECORDS, embedding())
    before = contents(target)
    theirs = [replace(case(), label="theirs"), *RECORDS, embedding(start=9)]
    merge([made(tmp_path / "source", *theirs)], target)
    assert contents(target) == before


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (tuning(trials=21, tuned_seconds=0.5), tuning()),
        (tuning(tuned_seconds=0.05), tuning()),
        (tuning(winner="original", tuned_seconds=None, trials=0), tuning()),
        (tuning(function="a"), tuning(function="b")),
    ],
)
def test_conflicting_tunings_are_settled_alike_both_ways(winner, loser, tmp_path):
    for k, (ours, theirs) in enumerate([(winner, loser), (loser, winner)]):
        target = made(tmp_path / f"target{k}", ours)
        merge([made(tmp_path / f"source{k}", theirs)], target)
        assert contents(target)[1] == [winner]


def executing(statement):
    def spoil(path):
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(statement)

    return spoil


FAULTS = {
    "missing": (lambda path: path.unlink(), "no such file"),
    "empty": (lambda path: path.write_bytes(b""), "is empty"),
    "text": (lambda path: path.write_text("notes " * 100), "not a Kindred Tuner database"),
    "cut short": (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
    "foreign": (executing("DROP TABLE tuner_version"), "not a Kindred Tuner database"),
    "newer": (executing("UPDATE tuner_version SET version_num = '9999'"), "newer"),
    "lost table": (executing("DROP TABLE tunings"), "no such table"),
    "dangling": (executing("DELETE FROM recipes"), "not there"),
    "altered": (executing("UPDATE measurements SET seconds = 2 * seconds"), "digest"),
    "mistyped": (executing("UPDATE tunings SET trials = 'many'"), "trials holds a str"),
    "bad plan": (executing("UPDATE tunings SET plan = '['"), "malformed row"),
    "bad vector": (executing("UPDATE embeddings SET vector = x'00'"), "malformed row"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_source_is_refused_by_name_and_nothing_is_merged(fault, tmp_path):
    spoil, message = FAULTS[fault]
    target, good = made(tmp_path / "target", tuning()), made(tmp_path / "good", *RECORDS)
    spoil(bad := made(tmp_path / "bad", *RECORDS, embedding(), tuning(trials=99)))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(DatabaseError, match=message) as caught:
        merge([good, bad], target)
    assert caught.value.name == str(bad)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
