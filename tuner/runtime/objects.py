"""Rebuilds the objects that a compiled function made and returns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any


class Given:
    """Holds a list or dict of the caller's that is returned. It stays in this process."""

    __slots__ = ("value",)

    def __init__(self, value: object = None) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return Given, ()


class Maker:
    """Makes instances of a class from their fields, without running any of its code.

    Another process may be unable to import the class, so there it makes plain tuples.
    """

    __slots__ = ("_cls",)

    def __init__(self, cls: Any = tuple) -> None:
        self._cls = cls

    def __reduce__(self) -> tuple[Any, ...]:
        return Maker, ()

    def __call__(self, names: Sequence[str], values: Sequence[Any]) -> Any:
        if issubclass(self._cls, tuple):
            return tuple.__new__(self._cls, values)
        made = self._cls.__new__(self._cls)
        for name, value in zip(names, values, strict=True):
            object.__setattr__(made, name, value)
        return made

    def each(self, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[Any]:
        return [self(names, row) for row in rows]
