import sys
import traceback
from pathlib import Path

import pytest

from tuner.db import DatabaseError
from tuner.db.database import Database
from tuner.db.location import describe, resolve


def test_argument_then_environment_then_data_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TUNER_DB", "team.db")
    assert resolve("mine.db") == tmp_path / "mine.db"
    assert resolve() == tmp_path / "team.db"
    monkeypatch.delenv("TUNER_DB")
    assert resolve().parts[-2:] == ("kindred-tuner", "tuning.db")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("~/a.db", Path.home() / "a.db"),
        ("sqlite:////data/a.db", Path("/data/a.db")),
        ("postgres://me@server/db", "postgresql://me@server/db"),
        ("postgresql+psycopg://server/db", "postgresql+psycopg://server/db"),
    ],
)
def test_forms(given, expected):
    assert resolve(given) == resolve(expected) == expected


@pytest.mark.parametrize("url", ["mysql://server/db", "sqlite://", "sqlite:///:memory:"])
def test_other_urls_are_refused(url):
    with pytest.raises(DatabaseError, match="unsupported URL"):
        resolve(url)


def test_passwords_are_hidden():
    assert describe("postgresql://me:s@cret@server/db") == "postgresql://me:***@server/db"
    assert describe("postgresql://server/db?password=x") == "postgresql://server/db?password=***"


@pytest.mark.parametrize(
    "url",
    [
        "postgresql+nothing://me:secret@/db",
        "postgresql://me:very@secret@127.0.0.1/db",
        "postgresql://me:secret/db",
        "postgresql:/me:secret@127.0.0.1/db",
        "PostgreSQL://me:secret@127.0.0.1/db",
        "host=127.0.0.1 password=secret",
    ],
)
def test_a_malformed_url_is_refused_without_showing_the_password(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DatabaseError, match="malformed URL") as caught:
        Database(url)
    assert "secret" not in "".join(traceback.format_exception(caught.value))
    assert not list(tmp_path.iterdir())


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(DatabaseError, match=r"kindred-tuner\[postgres\]"):
        Database("postgresql:///db")
