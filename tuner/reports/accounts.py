"""What the database keeps about a function for people to read. Nothing here decides what runs."""

from __future__ import annotations

import itertools
import json
import os
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass, is_dataclass, replace
from typing import Any, get_args, get_origin, get_type_hints

from tuner.db.records import RemarkRecord
from tuner.reports.listings import Listing, Place, absolute, listings_of
from tuner.runtime.identity import digest

VERSION = 1
_LARGEST = 1e30
_MOST_COPIES = 8


@dataclass(frozen=True, slots=True)
class Kin:
    """A neighbour of a subgraph, when its search began."""

    case: str
    label: str
    distance: float


@dataclass(frozen=True, slots=True)
class Part:
    """One subgraph. Its seconds, floating-point operations and bytes are those of a whole call."""

    case: str
    lines: tuple[Place, ...]
    neighbours: tuple[Kin, ...]
    seconds: float
    operations: float
    traffic: float
    is_counted: bool
    """False if a loop of unknown length makes the operations and bytes a guess."""


@dataclass(frozen=True, slots=True)
class Account:
    """`name` may end in the lines of a piece. The first listing is the function's own."""

    name: str
    path: str
    when: float
    listings: tuple[Listing, ...]
    arguments: str = ""
    parts: tuple[Part, ...] = ()
    progress: tuple[float, ...] = ()
    """The best seconds before the first trial, and after each."""
    library_calls: tuple[str, ...] = ()
    python: tuple[tuple[int, str], ...] = ()
    """Each line that stays in Python, and why."""
    note: str = ""
    copies: tuple[tuple[Listing, ...], ...] = ()
    """The listings, without their lines, of other files in which the same code was tuned."""

    def is_edited(self) -> bool:
        def is_intact(copy: tuple[Listing, ...]) -> bool:
            return all(os.path.isfile(one.path) and not one.is_edited() for one in copy)

        edited = any(listing.is_edited() for listing in self.listings)
        return edited and not any(map(is_intact, filter(None, self.copies)))

    def following(self, earlier: Account) -> Account:
        """With the earlier searches for the same tuning, which may have begun from another file."""
        progress = itertools.accumulate((*earlier.progress, *self.progress[1:]), min)
        own, last = (tuple(replace(x, lines=()) for x in a.listings) for a in (self, earlier))
        copies = [copy for copy in dict.fromkeys([last, *earlier.copies]) if copy != own]
        return replace(self, progress=tuple(progress), copies=tuple(copies[:_MOST_COPIES]))

    def to_json(self) -> str:
        return json.dumps({"version": VERSION, **asdict(self)}, separators=(",", ":"))

    @staticmethod
    def from_json(text: str | None) -> Account | None:
        """None for anything that this version did not write. The text may be anyone's."""
        try:
            content = json.loads(text or "")
            found: Account = _read(Account, content)
            return found if content["version"] == VERSION else None
        except (TypeError, ValueError, KeyError, RecursionError):
            return None


def _read(kind: Any, value: Any) -> Any:
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**{name: _read(k, value[name]) for name, k in get_type_hints(kind).items()})
    if get_origin(kind) is tuple and isinstance(value, list):
        kinds = get_args(kind)
        kinds = kinds[:1] * len(value) if kinds[-1] is ... else kinds
        return tuple(_read(*pair) for pair in zip(kinds, value, strict=True))
    if kind in (int, float) and type(value) in (int, kind) and 0 <= value < _LARGEST:
        return kind(value)
    if kind in (str, bool) and type(value) is kind:
        return value
    raise ValueError(f"{value!r} is no {kind}")


def remark(name: str, place: Place, reasons: Mapping[int, str]) -> RemarkRecord:
    """That these lines of the function defined at `place` stay in Python."""
    listings = listings_of([place])
    python = tuple(sorted(reasons.items()))
    account = Account(name, absolute(place[0]), time.time(), listings, python=python)
    key = digest(name, *(listing.meaning for listing in listings))
    return RemarkRecord(key, name.rpartition(".")[2], account.to_json())
