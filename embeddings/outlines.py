"""What is left of a recipe on a case, judged from the steps that are known to apply there.

Replaying every recipe would tell exactly, but costs seconds, and is impossible for a neighbour.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias


class Stroke(NamedTuple):
    """One step of a recipe."""

    text: str
    probe: str = ""
    """The probe that tells whether it applies. With none, it is taken to."""
    reshapes: bool = False
    """Whether it may open the way for later steps whose probes failed."""


Outline: TypeAlias = tuple[Stroke, ...]


class Remnant(NamedTuple):
    """The steps that are left, and how many of them change the code that a graph describes."""

    steps: tuple[str, ...]
    changes: int


_OPENED = ("parallelise", "vectorise", "unroll_jam", "stream", "pack", "fuse")


class Outlines:
    """Recipes by key. One that was never added is a single step that applies everywhere."""

    def __init__(self, outlines: Mapping[str, Outline] | None = None) -> None:
        self._outlines = dict(outlines or {})
        self._remnants: dict[tuple[str, frozenset[str]], Remnant] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._outlines

    def add(self, key: str, outline: Outline) -> None:
        self._outlines[key] = outline

    def kept(self, key: str, steps: frozenset[str]) -> Remnant:
        """What may apply to a case on which the probes `steps` succeed."""
        if (found := self._remnants.get((key, steps))) is None:
            strokes = _kept(self._outlines.get(key, (Stroke(key),)), steps)
            changes = sum(stroke.probe != "fuse" for stroke in strokes)
            found = self._remnants[key, steps] = Remnant(tuple(s.text for s in strokes), changes)
        return found


def _kept(outline: Outline, steps: frozenset[str]) -> list[Stroke]:
    strokes, reshaped = [], False
    for stroke in outline:
        opened = reshaped and stroke.probe.startswith(_OPENED)
        if opened or not stroke.probe or stroke.probe in steps:
            strokes.append(stroke)
            reshaped = reshaped or stroke.reshapes
    return strokes
