"""Joining databases."""

from collections import Counter
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import astuple
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from tuner.db import rows, schema
from tuner.db.errors import DatabaseError
from tuner.db.location import Choice, Location, resolve
from tuner.db.records import TuningRecord
from tuner.db.store import Store

_BATCH = 500
_TABLES = schema.metadata.sorted_tables
"""Each follows those it refers to."""
_ADDED = {"remarks": "0002", "decisions": "0003"}
"""The revisions that brought the later tables."""


def merge(sources: Sequence[Choice], target: Choice = None) -> list[tuple[str, Counter[str]]]:
    """Adds all the sources to the target, or none. Gives each one's name and new rows by table."""
    place = resolve(target)
    with ExitStack() as stack:
        opened = [
            (where, stack.enter_context(closing(Store(where, read_only=True))))
            for where in map(resolve, sources)
        ]
        for _, source in opened:
            with source.transaction() as connection:
                if source.revision(connection) is None:
                    raise DatabaseError(source.name, "is empty")
        store = stack.enter_context(closing(Store(place)))
        store.bring_up_to_date()
        with store.transaction(write=True) as connection:
            return [
                (source.name, Counter() if _same(where, place) else _add(source, store, connection))
                for where, source in opened
            ]


def _same(source: Location, target: Location) -> bool:
    if isinstance(source, Path) and isinstance(target, Path):
        return source.samefile(target)
    return source == target


def _add(source: Store, target: Store, connection: sa.Connection) -> Counter[str]:
    added: Counter[str] = Counter()
    with closing(_batches(source)) as batches:
        for table, batch in batches:
            is_tunings = table is schema.tunings
            if (
                new := _better(connection, batch)
                if is_tunings
                else _absent(connection, table, batch)
            ):
                connection.execute(target.insert(table, replacing=is_tunings), new)
                added[table.name] += len(new)
    return added


def _identity(table: sa.Table, row: rows.Row) -> tuple[Any, ...]:
    return tuple(row[column.name] for column in table.primary_key)


def _alike(table: sa.Table, batch: Sequence[rows.Row]) -> sa.ColumnElement[bool]:
    """Narrows a query to the rows that may have the identity of one in the batch."""
    first = next(iter(table.primary_key))
    return first.in_({row[first.name] for row in batch})


def _absent(connection: sa.Connection, table: sa.Table, batch: list[rows.Row]) -> list[rows.Row]:
    query = sa.select(*table.primary_key).where(_alike(table, batch))
    stored = set(map(tuple, connection.execute(query)))
    return [row for row in batch if _identity(table, row) not in stored]


def _better(connection: sa.Connection, batch: list[rows.Row]) -> list[rows.Row]:
    table = schema.tunings
    query = sa.select(table).where(_alike(table, batch)).with_for_update()
    stored = {_identity(table, row): row for row in connection.execute(query).mappings()}
    return [
        row
        for row in batch
        if (rival := stored.get(_identity(table, row))) is None
        or _rank(rows.to_tuning(row)) < _rank(rows.to_tuning(rival))
    ]


def _rank(tuning: TuningRecord) -> tuple[bool, int, float, str]:
    """The least wins. No two tie, so the order of merging does not matter."""
    found_wrong = tuning.winner == "original" and tuning.tuned_seconds is None
    seconds = tuning.tuned_seconds if tuning.winner == "tuned" else tuning.original_seconds
    return not found_wrong, -tuning.trials, seconds or float("inf"), repr(astuple(tuning))


def _batches(source: Store) -> Generator[tuple[sa.Table, list[rows.Row]], None, None]:
    """Every row, checked here so that a fault is the source's and not the target's."""
    keys: dict[str, set[str]] = {}
    try:
        with source.transaction() as connection:
            revision = source.revision(connection) or ""
            is_first = revision == "0001"
            for table in _TABLES:
                # A source is only read, so an older one is taken as its upgrade would leave it.
                if revision < _ADDED.get(table.name, ""):
                    continue
                columns = (
                    sa.null().label(c.name) if is_first and c is schema.tunings.c.account else c
                    for c in table.columns
                )
                query = sa.select(*columns).order_by(*table.primary_key)
                own = keys[table.name] = set()
                with connection.execute(query.execution_options(yield_per=_BATCH)) as result:
                    for batch in result.mappings().partitions():
                        for row in batch:
                            _check(table, row, keys)
                        if table is not schema.measurements and "key" in table.c:
                            own.update(row["key"] for row in batch)
                        yield table, [dict(row) for row in batch]
    except (TypeError, ValueError, RecursionError) as error:
        raise DatabaseError(source.name, f"damaged (malformed row: {error})") from error


def _check(table: sa.Table, row: rows.Row, keys: dict[str, set[str]]) -> None:
    for column in table.columns:
        value = row[column.name]
        if not isinstance(value, column.type.python_type) and (value, column.nullable) != (
            None,
            True,
        ):
            raise ValueError(f"{column} holds a {type(value).__name__}")
        for reference in column.foreign_keys:
            if value not in keys[reference.column.table.name]:
                raise ValueError(f"{column} refers to a row that is not there")
    if table is schema.embeddings:
        rows.to_embedding(row)
    elif table is schema.measurements and rows.to_measurement(row).key != row["key"]:
        raise ValueError("a measurement does not match its digest")
    elif table is schema.tunings and rows.to_tuning(row).stamp != row["stamp"]:
        raise ValueError("a tuning does not match its stamp")
