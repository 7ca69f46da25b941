"""Choices that are no recipes, in the tuning database. Without a usable one, work goes on."""

from __future__ import annotations

from collections.abc import Sequence

from tuner.db import DatabaseError, location
from tuner.db.database import Database
from tuner.db.records import DecisionRecord
from tuner.runtime import project
from tuner.search.choose import warn_once


def stored(
    db: location.Choice, kind: str, machine: str | None = None, key: str | None = None
) -> list[DecisionRecord]:
    try:
        if location.exists(place := location.resolve(project.around(".").database(db))):
            with Database(place) as database:
                return database.decisions(kind, machine, key)
    except DatabaseError as error:
        warn_once(error.name, f"{error}; going on without it")
    return []


def store(db: location.Choice, records: Sequence[DecisionRecord]) -> None:
    try:
        with Database(project.around(".").database(db)) as database:
            database.add(*records)
    except DatabaseError as error:
        warn_once(error.name, f"{error}; going on without it")
