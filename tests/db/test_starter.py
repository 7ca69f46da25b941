import gzip
import json
from dataclasses import replace

import pytest

from tests.db.samples import RECORDS
from tuner.db import DatabaseError, starter
from tuner.db.database import Database
from tuner.db.records import Records


@pytest.fixture
def path(tmp_path):
    return tmp_path / "starter.json.gz"


def test_round_trip_marks_cases_as_starters(path):
    starter.write(RECORDS, path)
    cases = tuple(replace(case, origin="starter") for case in RECORDS.cases)
    assert set(starter.read(path)) == set(replace(RECORDS, cases=cases))


def test_order_and_repetition_do_not_change_the_bytes(path):
    starter.write(RECORDS, path)
    first = path.read_bytes()
    shuffled = replace(
        RECORDS, cases=RECORDS.cases[::-1], measurements=RECORDS.measurements[::-1] * 2
    )
    starter.write(shuffled, path)
    assert path.read_bytes() == first


def test_it_is_json_and_answers_as_a_database_does(path):
    first = RECORDS.cases[0].key
    starter.write(RECORDS, path, "v1", {first: [0.6, 0.8]})
    assert len(json.loads(gzip.decompress(path.read_bytes()))) == 1 + len(RECORDS.cases)
    shipped = starter.Starter(path)
    with Database(path.with_name("same.db")) as database:
        database.add(*RECORDS)
        timings = database.timings([first, "absent"], "cpu")
    assert sorted(shipped.timings([first, "absent"], "cpu")) == sorted(timings) != []
    assert shipped.vectors("v1").vectors.tolist() == [pytest.approx([0.6, 0.8])]
    assert shipped.vectors("v2") is None


def test_a_missing_file_is_empty(path):
    assert starter.read(path) == Records()


def test_dangling_references_are_not_written(path):
    with pytest.raises(ValueError, match="not among them"):
        starter.write(replace(RECORDS, recipes=()), path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"plain text", "unreadable"),
        (gzip.compress(b'{"version": 1}')[:-9], "unreadable"),
        (gzip.compress(b'[{"version": 2}]\n'), "unreadable"),
        (gzip.compress(b'[{"version": 3}]\n'), "version 3"),
    ],
    ids=["text", "truncated", "incomplete", "newer"],
)
def test_a_bad_file_is_refused_by_name(path, content, reason):
    path.write_bytes(content)
    with pytest.raises(DatabaseError, match=reason) as caught:
        starter.read(path)
    assert caught.value.name == str(path)
