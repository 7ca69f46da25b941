"""When the last vector of a loop can overlap the others although the loop works in place."""

from __future__ import annotations

from tuner.transforms import build, walk
from tuner.transforms.expr import BOOL, Load, Var, is_complex
from tuner.transforms.ir import Alloc, For, Let, Overlaps, Store
from tuner.transforms.renaming import binders
from tuner.transforms.variation import Variation


def held_back(loop: For, row: Var | None, overlaps: Overlaps) -> list[Load]:
    """All that an iteration stores, if it can be kept in variables and stored after the loop.

    Not if the loop around, over `row`, comes back to it: a load that straddles two stores stalls.
    """
    if row is None or not all(isinstance(stmt, Let | Alloc | Store) for stmt in loop.body):
        return []
    variation, local = Variation(loop), set(binders(loop.body))
    held: list[Load] = []
    for stmt in loop.body:
        used, earlier = walk.loads(*walk.expressions(stmt)), tuple(held)
        if isinstance(stmt, Store) and stmt.buffer not in local:
            place = Load(stmt.buffer, stmt.index)
            counters = walk.variables(*place.index)
            plain = place.dtype != BOOL and not is_complex(place.dtype) and not counters & local
            if not plain or row not in counters or walk.loads(*place.index):
                return []
            if variation.stride(place.buffer, place.index) != 1:
                return []
            used.append(place)
            held.append(place)
        if not all(_are_apart(a, b, loop.var, overlaps) for a in earlier for b in used):
            return []
    return held


def _are_apart(a: Load, b: Load, counter: Var, overlaps: Overlaps) -> bool:
    if a.buffer.name != b.buffer.name:
        return frozenset((a.buffer.name, b.buffer.name)) not in overlaps
    pairs = zip(a.index, b.index, strict=True)
    return any(
        build.integer_of(build.sub(x, y)) for x, y in pairs if counter not in walk.variables(x)
    )
