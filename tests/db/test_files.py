"""Files that are missing, unusable, or left behind by a killed writer."""

import pickle
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.db.samples import KEY, RECORDS, embedding, tuning
from tuner.db import DatabaseError
from tuner.db.database import Database
from tuner.db.peek import stamps


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def another_program(path):
    path.unlink()
    execute(path, "CREATE TABLE customers (name)")


SPOILERS = {
    "text": (lambda path: path.write_text("notes\n" * 100), "not a Kindred Tuner database"),
    "one byte": (lambda path: path.write_text("x"), "not a Kindred Tuner database"),
    "another program's": (another_program, "not a Kindred Tuner database"),
    "truncated": (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
    "no version": (lambda path: execute(path, "DELETE FROM tuner_version"), "damaged"),
    "newer": (lambda path: execute(path, "UPDATE tuner_version SET version_num = '9'"), "newer"),
}


@pytest.mark.parametrize("use", [Database, lambda path: stamps(path, *KEY)], ids=["open", "peek"])
@pytest.mark.parametrize("kind", SPOILERS)
def test_an_unusable_file_is_named_and_left_alone(database, location, kind, use):
    spoil, reason = SPOILERS[kind]
    spoil(location)
    before = location.read_bytes()
    with pytest.raises(DatabaseError) as caught:
        use(location)
    assert str(caught.value).startswith(str(location))
    assert reason in caught.value.problem
    assert location.read_bytes() == before
    assert list(location.parent.iterdir()) == [location]


def test_damage_in_the_middle_is_found_on_opening(database, location):
    content = location.read_bytes()
    location.write_bytes(content[:16384] + b"\xff" * 4096 + content[20480:])
    with pytest.raises(DatabaseError, match=r"damaged \("):
        Database(location)


@pytest.mark.parametrize("plan", ["{", "3", '[{"step": 1}]', '[{"subgraph": 1, "recipe": 2}]'])
def test_a_malformed_plan_is_damage(database, location, plan):
    database.add(tuning())
    execute(location, f"UPDATE tunings SET plan = '{plan}'")
    with pytest.raises(DatabaseError, match="malformed row"):
        database.tunings()


def test_vectors_of_unequal_width_are_damage(database, location):
    database.add(*RECORDS, embedding("a"), embedding("b"))
    execute(location, "UPDATE embeddings SET vector = zeroblob(8) WHERE \"case\" = 'b'")
    with pytest.raises(DatabaseError, match="widths"):
        database.vectors("v1")


def test_a_folder_or_a_path_through_a_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DatabaseError, match="not a file"):
        Database(tmp_path)
    with pytest.raises(DatabaseError, match="Not a directory"):
        Database(tmp_path / "file" / "tuning.db")


def test_peeking_creates_nothing(location):
    assert stamps(location, *KEY) == {}
    assert not location.parent.exists()


def test_an_empty_file_is_a_new_database(tmp_path):
    path = tmp_path / "tuning.db"
    path.touch()
    assert stamps(path, *KEY) == {}
    with Database(path) as database:
        database.add(tuning())
    assert stamps(path, *KEY) == {"machine": (tuning().stamp,)}
    assert execute(path, "PRAGMA journal_mode") == [("delete",)]


KILLED_WRITER = """
import os, sqlite3, sys
connection = sqlite3.connect(sys.argv[1])
connection.execute("PRAGMA cache_size = 1")
connection.execute("UPDATE tunings SET stamp = 'unfinished', source = hex(zeroblob(500000))")
os._exit(0)
"""


def test_peeking_after_a_writer_was_killed(database, location):
    database.add(tuning())
    subprocess.run([sys.executable, "-c", KILLED_WRITER, location], check=True)
    assert location.with_name("tuning.db-journal").exists()
    assert stamps(location, *KEY) == {"machine": (tuning().stamp,)}
    assert database.tunings() == [tuning()]


IMPORTS = """
import sys
from tuner.db import location, peek, starter
assert peek.stamps(sys.argv[1], "program", "safe", "cpu")
assert "sqlalchemy" not in sys.modules
from tuner.db.database import Database
Database(sys.argv[1]).close()
assert "alembic" not in sys.modules
"""


def test_heavy_libraries_load_only_when_needed(database, location):
    database.add(tuning())
    run = subprocess.run([sys.executable, "-c", IMPORTS, location], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


def test_the_error_crosses_processes():
    assert str(pickle.loads(pickle.dumps(DatabaseError("a.db", "full")))) == "a.db: full"
