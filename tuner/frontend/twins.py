"""Keeps one list or object from coming back to Python as several.

A growing list stores copies of the lists and objects that are put into it, and so does a join.
Neither copy nor source may change afterwards, so only the caller could tell them apart.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tuner.frontend.values import GrownList, Instance, ItemKind, List, Value

Mutable = List | GrownList | Instance


def _class_of(value: Value) -> type:
    return value.cls if isinstance(value, Instance) else list


def _classes_in(kind: ItemKind) -> Iterator[type]:
    if kind.sort in ("list", "numbers"):
        yield list
    elif kind.made and not issubclass(kind.made.cls, tuple):
        yield kind.made.cls
    for part in kind.parts:
        yield from _classes_in(part)


@dataclass
class Twins:
    rebuilt: set[Mutable] = field(default_factory=set)
    """Copies that came out of a growing list or a join."""
    repeated: set[type] = field(default_factory=set)
    """The classes of values that may be in growing lists twice, or be the caller's."""
    _arms: dict[int, int] = field(default_factory=dict)
    """Which way each `if` around this point went, by the clock at its start."""
    _stored: dict[Mutable, tuple[int, list[dict[int, int]]]] = field(default_factory=dict)
    """Of each value in a growing list: when it was made, and the arms that put it there."""

    @contextmanager
    def arm(self, clock: int, which: int) -> Iterator[None]:
        outside, self._arms = self._arms, self._arms | {clock: which}
        try:
            yield
        finally:
            self._arms = outside

    def store(self, value: Mutable, loop_start: int) -> None:
        """Notes that a growing list gets a value, in a loop that began then, or 0."""
        born, earlier = self._stored.setdefault(value, (value.born, []))
        apart = (any(self._arms.get(k, way) != way for k, way in arms.items()) for arms in earlier)
        if born < loop_start or not all(apart):
            self.repeated.add(_class_of(value))
        earlier.append(self._arms)

    def among(self, values: Iterable[Value]) -> type | None:
        """The class of a value that may be more than once among these, or in them."""
        listed: list[type] = []
        copies: list[type] = []
        sources: list[type] = []
        for value in values:
            if isinstance(value, GrownList):
                listed += _classes_in(value.kind)
            if value in self.rebuilt:
                copies.append(_class_of(value))
            elif value in self._stored or (isinstance(value, Instance) and value.copied):
                sources.append(_class_of(value))
        for cls in listed + copies:
            beside = cls in copies and (listed + copies).count(cls) > 1
            if beside or cls in sources or (cls in listed and cls in self.repeated):
                return cls
        return None
