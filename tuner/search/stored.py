"""Which stored tuning serves which sizes, and what it says."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tuner.db.records import TuningRecord
from tuner.pipeline import Choice, Prepared
from tuner.transforms import recipe as recipes

LARGEST = 2**62


def size_class(size_bytes: int) -> int:
    """A function has one tuning for each class: sizes within a factor of two."""
    return size_bytes.bit_length()


def nearest(
    tunings: Sequence[TuningRecord], size_bytes: int
) -> tuple[TuningRecord, tuple[int, int]] | None:
    """The tuning whose size is nearest in ratio, and the sizes for which that is so."""
    ordered = sorted(tunings, key=lambda tuning: tuning.size_bytes)
    lower = 0
    for tuning, following in zip(ordered, [*ordered[1:], None], strict=False):
        if following is None:
            return tuning, (lower, LARGEST)
        upper = math.isqrt(max(tuning.size_bytes * following.size_bytes, 0)) + 1
        if size_bytes < upper:
            return tuning, (lower, upper)
        lower = upper
    return None


def stored_choices(tuning: TuningRecord, prepared: Prepared) -> list[Choice] | None:
    """One for each subgraph, not yet checked for legality. None if the plan cannot be used."""
    if [entry.subgraph for entry in tuning.plan] != [one.key for one in prepared.subgraphs]:
        return None
    try:
        return [Choice(recipes.from_json(entry.recipe), entry.neighbour) for entry in tuning.plan]
    except ValueError:
        return None
