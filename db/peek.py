"""The call path's one question, answered without loading SQLAlchemy for a file."""

from pathlib import Path

from tuner.db.files import reading
from tuner.db.location import Choice, resolve

_STAMPS = "SELECT stamp FROM tunings WHERE program = ? AND machine = ? AND math = ? AND target = ?"


def stamps(
    location: Choice, program_key: str, machine: str, math: str, target: str
) -> tuple[str, ...]:
    """The sorted stamps of a program's tunings. Code cached under the same stamps is current.

    A database that does not exist yet has none, and is not created.
    """
    place = resolve(location)
    key = (program_key, machine, math, target)
    if not isinstance(place, Path):
        from tuner.db.store import server_stamps

        return server_stamps(place, *key)
    with reading(place) as connection:
        if connection is None:
            return ()
        return tuple(sorted(str(stamp) for (stamp,) in connection.execute(_STAMPS, key)))
