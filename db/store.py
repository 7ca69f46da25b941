"""Connections, transactions and the schema's version, alike for a file and a server."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.exc import ArgumentError, IntegrityError, SQLAlchemyError

from tuner.db import files, schema
from tuner.db.errors import DatabaseError
from tuner.db.location import Location, describe
from tuner.db.revisions import HEAD, VERSION_TABLE, recognise

# Any constant would do: it names the PostgreSQL lock under which the schema changes.
_MIGRATION_LOCK = 0x4B54554E


class Store:
    """Hands out transactions, and turns every failure in them into a `DatabaseError`."""

    def __init__(self, location: Location) -> None:
        self.name = describe(location)
        self.is_file = isinstance(location, Path)
        self._engine = (
            _file_engine(location) if isinstance(location, Path) else _server_engine(location)
        )

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                if self.is_file:
                    # A reader that later turns writer would fail at once instead of waiting.
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        except SQLAlchemyError as error:
            raise self._explain(error) from error

    def revision(self, connection: sa.Connection) -> str | None:
        """The schema's version, or None for an empty database. Refuses one we cannot use."""
        tables = sa.inspect(connection).get_table_names()
        versions = []
        if VERSION_TABLE in tables:
            versions = list(connection.scalars(sa.text(f"SELECT version_num FROM {VERSION_TABLE}")))
        return recognise(self.name, tables, versions)

    def bring_up_to_date(self) -> None:
        with self.transaction() as connection:
            if self.revision(connection) == HEAD:
                return
        from tuner.db import migrations

        with self.transaction(write=True) as connection:
            if not self.is_file:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
            # Another process may have done it while this one waited for the lock.
            if self.revision(connection) != HEAD:
                migrations.upgrade(connection)

    def _explain(self, error: SQLAlchemyError) -> DatabaseError:
        cause = getattr(error, "orig", None) or error
        detail = str(cause).partition("\n")[0]
        if isinstance(error, IntegrityError):
            return DatabaseError(
                self.name, f"a record is incomplete, or refers to one that is not stored ({detail})"
            )
        if isinstance(cause, sqlite3.Error):
            return files.explain(self.name, cause)
        return DatabaseError(self.name, detail)


def server_stamps(url: str, program: str, machine: str, math: str, target: str) -> tuple[str, ...]:
    """`peek.stamps` for a server."""
    query = sa.select(schema.tunings.c.stamp).filter_by(
        program=program, machine=machine, math=math, target=target
    )
    store = Store(url)
    try:
        with store.transaction() as connection:
            return tuple(sorted(connection.scalars(query))) if store.revision(connection) else ()
    finally:
        store.close()


def _file_engine(path: Path) -> sa.Engine:
    files.check(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DatabaseError(str(path), f"cannot create its folder: {error.strerror}") from error

    def connect() -> sqlite3.Connection:
        connection = files.connect(path, "rwc")
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    # Connecting is cheap, and a connection that is never kept cannot cross a thread or a fork.
    # The journal stays in its default mode, since WAL is unsafe on network file systems.
    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)


def _server_engine(url: str) -> sa.Engine:
    try:
        return sa.create_engine(url, pool_pre_ping=True)
    except ImportError as error:
        raise DatabaseError(
            describe(url), f"its driver is missing; install the package {error.name}"
        ) from error
    except (ArgumentError, ValueError) as error:
        raise DatabaseError(
            describe(url), "malformed URL; expected postgresql://USER@HOST:PORT/NAME"
        ) from error
