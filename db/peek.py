"""The call path's one question, answered without loading SQLAlchemy for a file."""

from pathlib import Path

from tuner.db.files import reading
from tuner.db.location import Choice, resolve

_STAMPS = "SELECT machine, stamp FROM tunings WHERE program = ? AND math = ? AND target = ?"


def stamps(location: Choice, program: str, math: str, target: str) -> dict[str, tuple[str, ...]]:
    """By machine, the sorted stamps of a program's tunings.

    Code that was cached under the same stamps is current. A database that does not exist yet has
    none, and is not created.
    """
    place = resolve(location)
    if isinstance(place, Path):
        with reading(place) as connection:
            rows = list(connection.execute(_STAMPS, (program, math, target))) if connection else []
    else:
        from tuner.db.store import server_stamps

        rows = server_stamps(place, program, math, target)
    found: dict[str, tuple[str, ...]] = {}
    for machine, stamp in sorted((str(machine), str(stamp)) for machine, stamp in rows):
        found[machine] = (*found.get(machine, ()), stamp)
    return found
