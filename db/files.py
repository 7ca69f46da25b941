"""Look at a SQLite file through the standard library, without changing or creating it."""

import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Literal

from tuner.db.errors import DatabaseError
from tuner.db.revisions import CHOOSE_ANOTHER, VERSION_TABLE, damaged, foreign, recognise

BUSY_SECONDS = 60.0
_HEADER_BYTES = 100
# Checking every page takes time in proportion to size. In a larger file, damage is found by the
# query that meets it.
_CHECKED_BYTES = 32 << 20


def connect(path: Path, mode: Literal["ro", "rw", "rwc"]) -> sqlite3.Connection:
    """Open a connection whose transactions the caller begins."""
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}", uri=True, timeout=BUSY_SECONDS, isolation_level=None
    )
    # The file may be someone else's, with views and triggers of its own.
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection | None]:
    """A read-only snapshot of one of our databases, or None if there is none yet."""
    if _size(path) == 0:
        yield None
        return
    try:
        with closing(connect(path, "ro")) as connection:
            connection.execute("BEGIN")
            yield connection if _revision(path, connection) else None
    except sqlite3.Error as error:
        raise explain(str(path), error) from error


def check(path: Path) -> None:
    """Refuse a file that is damaged, not ours or too new, before anything can write to it."""
    with reading(path) as connection:
        if connection is not None and _size(path) <= _CHECKED_BYTES:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise damaged(str(path), verdict.splitlines()[-1])


def explain(name: str, error: sqlite3.Error) -> DatabaseError:
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_NOTADB:
            return foreign(name)
        case sqlite3.SQLITE_CORRUPT:
            return damaged(name, str(error))
        case sqlite3.SQLITE_BUSY:
            return DatabaseError(name, f"still locked by another process after {BUSY_SECONDS:g} s")
        case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN:
            return DatabaseError(
                name, f"it or its folder is read-only, or closed; {CHOOSE_ANOTHER}"
            )
        case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
            return DatabaseError(name, f"{error}; check that its disk has room")
        case _:
            return DatabaseError(name, str(error))


def _size(path: Path) -> int:
    # Only SQLite may open the file: closing another descriptor drops this process's locks on it.
    try:
        status = path.stat()
    except FileNotFoundError:
        return 0
    except OSError as error:
        raise DatabaseError(str(path), f"cannot be read: {error.strerror}") from error
    if not stat.S_ISREG(status.st_mode):
        raise DatabaseError(str(path), "not a file; name one, such as tuning.db")
    # SQLite would take a one-byte file for an empty one, and overwrite it.
    if 0 < status.st_size < _HEADER_BYTES:
        raise foreign(str(path))
    return status.st_size


def _revision(path: Path, connection: sqlite3.Connection) -> str | None:
    listing = "SELECT name FROM sqlite_master"
    try:
        rows = connection.execute(listing).fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_READONLY_ROLLBACK:
            raise
        # A writer was killed halfway. Only a connection that may write can undo its work.
        with closing(connect(path, "rw")) as recovering:
            recovering.execute(listing).fetchall()
        rows = connection.execute(listing).fetchall()
    tables = [name for (name,) in rows]
    versions = []
    if VERSION_TABLE in tables:
        versions = [v for (v,) in connection.execute(f"SELECT version_num FROM {VERSION_TABLE}")]
    return recognise(str(path), tables, versions)
