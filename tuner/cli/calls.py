"""The calls that a build measures, and their order."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tuner.cli.discovery import Source
from tuner.cli.loading import Example

T = TypeVar("T")

SCALES = (1 / 512, 1 / 16, 1.0)


@dataclass(frozen=True, slots=True)
class Call:
    """A function, with what is passed to its example."""

    source: Source
    function: str
    variant: object = None
    scale: float | None = None

    @property
    def family(self) -> str:
        return self.function.partition("__")[0] or self.function

    @property
    def options(self) -> dict[str, object]:
        given = {"variant": self.variant, "scale": self.scale}
        return {name: value for name, value in given.items() if value is not None}

    def __str__(self) -> str:
        details = [] if self.variant is None else [str(self.variant)]
        if self.scale is not None:
            details.append("scale 1" if self.scale == 1 else f"scale 1/{1 / self.scale:g}")
        return f"{self.function} ({', '.join(details)})" if details else self.function


def calls_of(source: Source, example: Example) -> list[Call]:
    return [
        Call(source, example.name, variant, scale)
        for variant in example.variants or [None]
        for scale in (SCALES if example.scalable else [None])
    ]


def in_rounds(calls: Iterable[Call]) -> list[Call]:
    """Every family has a call before any has two, and each round mixes the files and the scales."""
    families: dict[str, list[Call]] = {}
    for call in calls:
        families.setdefault(call.family, []).append(call)
    files: dict[Source, list[list[Call]]] = {}
    for members in families.values():
        files.setdefault(members[0].source, []).append(members)
    mixed = enumerate(_in_turn(files.values()))
    return list(_in_turn([_mixed(members, first) for first, members in mixed]))


def _mixed(family: Sequence[Call], first: int) -> list[Call]:
    """The functions and variants in turn, and likewise the scales, from the one at `first`."""
    scales = [*SCALES[first % len(SCALES) :], *SCALES[: first % len(SCALES)], None]
    left, ordered = sorted(family, key=lambda call: scales.index(call.scale)), list[Call]()

    def covered(call: Call) -> tuple[int, int]:
        kind = sum((one.function, one.variant) == (call.function, call.variant) for one in ordered)
        return kind, sum(one.scale == call.scale for one in ordered)

    while left:
        ordered.append(min(left, key=covered))
        left.remove(ordered[-1])
    return ordered


def _in_turn(groups: Iterable[Sequence[T]]) -> Iterator[T]:
    return (item for turn in itertools.zip_longest(*groups) for item in turn if item is not None)
