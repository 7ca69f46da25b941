"""Connections, transactions and the schema's version, alike for a file and a server."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, IntegrityError, SQLAlchemyError

from tuner.db import files, schema
from tuner.db.errors import DatabaseError
from tuner.db.location import Location, describe
from tuner.db.revisions import CHOOSE_ANOTHER, HEAD, VERSION_TABLE, recognise

# Any constant would do: it names the PostgreSQL lock under which the schema changes.
_MIGRATION_LOCK = 0x4B54554E
_CONNECTING = {"connect_timeout": "10", "client_encoding": "utf8"}


class Store:
    """Hands out transactions, and turns every failure in them into a `DatabaseError`.

    One that is `read_only` creates nothing, and each of its transactions sees one snapshot.
    """

    def __init__(self, location: Location, *, read_only: bool = False) -> None:
        self.name = describe(location)
        self.is_file = isinstance(location, Path)
        if isinstance(location, Path):
            self._engine = _file_engine(location, read_only)
        else:
            self._engine = _server_engine(location, read_only)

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

    def insert(self, table: sa.Table, *, replacing: bool) -> sa.Insert:
        """A statement that replaces the row with the same identity, or else leaves it alone."""
        insert = sqlite.insert(table) if self.is_file else postgresql.insert(table)
        if not replacing:
            return insert.on_conflict_do_nothing()
        values = {c.name: insert.excluded[c.name] for c in table.columns if not c.primary_key}
        return insert.on_conflict_do_update(index_elements=list(table.primary_key), set_=values)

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

    def compact(self) -> None:
        if self.is_file:
            try:
                with self._engine.connect() as connection:
                    connection.exec_driver_sql("VACUUM")
            except SQLAlchemyError as error:
                raise self._explain(error) from error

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


def server_stamps(url: str, program: str, math: str, target: str) -> list[Any]:
    """The machines and stamps for `peek.stamps`, from a server."""
    query = sa.select(*schema.tunings.c["machine", "stamp"])
    query = query.filter_by(program=program, math=math, target=target)
    store = Store(url)
    try:
        with store.transaction() as connection:
            return list(connection.execute(query)) if store.revision(connection) else []
    finally:
        store.close()


def _file_engine(path: Path, read_only: bool) -> sa.Engine:
    files.check(path)
    if read_only and not path.exists():
        raise DatabaseError(str(path), "no such file")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        problem = f"cannot create its folder: {error.strerror}; {CHOOSE_ANOTHER}"
        raise DatabaseError(str(path), problem) from error

    def connect() -> sqlite3.Connection:
        connection = files.connect(path, "ro" if read_only else "rwc")
        connection.execute("PRAGMA foreign_keys = ON")
        return connection

    # Connecting is cheap, and a connection that is never kept cannot cross a thread or a fork.
    # The journal stays in its default mode, since WAL is unsafe on network file systems.
    return sa.create_engine("sqlite://", creator=connect, poolclass=sa.NullPool)


def _server_engine(url: str, read_only: bool) -> sa.Engine:
    name = describe(url)
    if name != url and (url.count("@") > 1 or "@" in url.partition("password=")[2]):
        # The rest of the password would be taken for a host, and show in messages.
        raise DatabaseError(name, "malformed URL; write any @ but the one before the host as %40")
    snapshot = {"isolation_level": "REPEATABLE READ", "postgresql_readonly": True}
    try:
        parsed = sa.make_url(url.replace("postgresql://", "postgresql+psycopg://", 1))
        return sa.create_engine(
            parsed.set(query={**_CONNECTING, **parsed.query}),
            pool_pre_ping=True,
            execution_options=snapshot if read_only else {},
        )
    except ImportError as error:
        package = "'kindred-tuner[postgres]'" if error.name in (None, "psycopg") else error.name
        raise DatabaseError(name, f"its driver is missing: pip install {package}") from error
    except (ArgumentError, ValueError):
        # The cause may quote the URL.
        raise DatabaseError(
            name, "malformed URL; expected postgresql://USER@HOST:PORT/NAME"
        ) from None
