"""Choices that are no recipes, in the tuning database. Without a usable one, work goes on."""

from __future__ import annotations

from collections.abc import Sequence

from tuner.db import DatabaseError, location
from tuner.db.database import Database
from tuner.db.records import DecisionRecord
from tuner.search.choose import warn_once


def stored(
    db: location.Choice, kind: str, machine: str | None = None, key: str | None = None
) -> list[DecisionRecord]:
    """Asking creates no database."""
    try:
        if location.exists(place := location.resolve(db)):
            with Database(place) as database:
                return database.decisions(kind, machine, key)
    except DatabaseError as error:
        warn_once(error.name, f"{error}; going on without it")
    return []


def store(db: location.Choice, records: Sequence[DecisionRecord]) -> None:
    try:
        with Database(db) as database:
            database.add(*records)
    except DatabaseError as error:
        warn_once(error.name, f"{error}; going on without it")
