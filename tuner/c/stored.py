"""What the database says of the nests that were tuned. Asking a file needs only `sqlite3`."""

from __future__ import annotations

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tuner.db import location
from tuner.db.files import reading

KIND = "c nest"

_IDLE = re.compile(rb"\s+|/\*.*?\*/|//[^\n]*", re.S)
_SIGN_BYTES = 48


@dataclass(frozen=True, slots=True)
class Stored:
    """`sample` has each argument of the call that was tuned: a number, or extents and strides.

    A file that lacks `function` or `sign`, which is how the nest begins, need not be parsed.
    """

    function: str
    sign: str
    math: str
    sample: list[Any]
    is_faster: bool

    def to_json(self) -> str:
        return json.dumps(asdict(self))


def squeezed(text: bytes) -> str:
    return _IDLE.sub(b"", text).decode("latin-1")


def sign_of(nest: bytes) -> str:
    return squeezed(nest)[:_SIGN_BYTES]


def likely_in(text: bytes, db: location.Choice) -> dict[str, Stored]:
    """By key, the tuned nests that this source may have."""
    named = {key: one for key, one in _every(db).items() if one.function.encode() in text}
    plain = squeezed(text) if named else ""
    return {key: one for key, one in named.items() if one.is_faster and one.sign in plain}


def _every(db: location.Choice) -> dict[str, Stored]:
    if isinstance(place := location.resolve(db), Path):
        with reading(place) as connection:
            is_there = connection and connection.execute("PRAGMA table_info(decisions)").fetchall()
            query = "SELECT key, text FROM decisions WHERE kind = ?"
            rows = connection.execute(query, (KIND,)).fetchall() if connection and is_there else []
    else:
        from tuner.db.database import Database

        with Database(place) as database:
            rows = [(one.key, one.text) for one in database.decisions(KIND)]
    return {key: found for key, text in rows if (found := _parsed(text))}


def _parsed(text: str) -> Stored | None:
    try:
        found = Stored(**json.loads(text))
    except (ValueError, TypeError, RecursionError):
        return None
    is_text = isinstance(found.function, str) and isinstance(found.sign, str)
    return found if is_text and found.math in ("exact", "safe", "fast") else None
