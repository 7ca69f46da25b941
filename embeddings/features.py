"""The numbers that describe loops, statements, arrays and whole subgraphs to the network.

Counts and sizes are base-2 logarithms, shares go from 0 to 1, and sizes are also given relative to
the machine's caches. Raise `FEATURE_VERSION` with any change to a feature's meaning or order.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from tuner.embeddings.accesses import STRIDES, Access
from tuner.embeddings.survey import COSTS, Loop, Statement, Survey
from tuner.transforms.expr import ITEMSIZE, is_complex, is_inexact
from tuner.transforms.ir import Math
from tuner.transforms.loops import TINY
from tuner.transforms.machine import Machine

FEATURE_VERSION = 1

Row: TypeAlias = tuple[float, ...]
Use: TypeAlias = tuple[Access, float]
"""An access, and how often it runs."""

_CACHES = ("bytes", "over_l1", "over_l2", "over_l3")
_STRIDES = tuple(f"stride_{stride}" for stride in STRIDES)

LOOP = (
    *("share", "outermost", "innermost", "first_parallel", "depth", "height", "children"),
    *("parallel", "reduction", "serial", "constant", "data_bound", "leaves_early"),
    *("trips", "vectors", "work", "grain", "variation", "imbalance", "skew"),
    *("reuse", "conflicts", "irregularity"),
    *_CACHES,
    *_STRIDES,
    *(f"store_{name}" for name in _STRIDES),
)
STATEMENT = (
    *("share", "depth", "cost", "accesses", "itemsize", "inexact", "complex"),
    *("conditional", "accumulates", "in_place"),
    *COSTS,
)
ARRAY = (
    *("share", "rank", "itemsize", "inexact", "uses", "irregularity", "local"),
    *("reads", "writes", "accumulates"),
    *_CACHES,
)
SUMMARY = (
    *("work", "grain", "executions", "intensity", "nests", "loops", "statements", "arrays"),
    *("exact", "fast", "threads", "vector_bytes"),
    *_CACHES,
)

_THREAD_START = 1 << 15
"""About the work at which starting threads begins to pay."""

_CONFLICT = 1024
"""Strides that are a multiple of this many bytes fall into few sets of a cache."""


def _row(names: Sequence[str], values: Mapping[str, float]) -> Row:
    assert set(names) == set(values), set(names) ^ set(values)
    return tuple(round(float(values[name]), 2) for name in names)


def _log(amount: float) -> float:
    return math.log2(1 + amount)


def _over(amount: float, threshold: float) -> float:
    """From -1 far below the threshold to 1 far above it."""
    return math.tanh(math.log2(max(amount, 1e-9) / max(threshold, 1)) / 2)


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def _caches(size: float, machine: Machine) -> dict[str, float]:
    overs = (_over(size, cache) for cache in (machine.l1, machine.l2, machine.l3))
    return dict(zip(_CACHES, (_log(size), *overs), strict=True))


def _stride_shares(uses: Sequence[Use], depth: int, prefix: str = "") -> dict[str, float]:
    total = sum(runs for _, runs in uses)
    return {
        f"{prefix}stride_{stride}": _share(
            sum(runs for access, runs in uses if access.strides[depth] == stride), total
        )
        for stride in STRIDES
    }


def parts_within(body: Iterable[Loop | Statement]) -> Iterator[Loop | Statement]:
    """Every loop and statement at any depth, in the order written."""
    for part in body:
        yield part
        if isinstance(part, Loop):
            yield from parts_within(part.body)


def uses_within(body: Iterable[Loop | Statement]) -> list[Use]:
    statements = (part for part in parts_within(body) if isinstance(part, Statement))
    return [(access, part.runs) for part in statements for access in part.accesses]


def _footprint(uses: Iterable[Use], depth: int) -> float:
    """The bytes that a loop touches, if the accesses to one array overlap as a stencil's do."""
    largest: dict[str, float] = {}
    for access, _ in uses:
        touched = access.footprints[depth] if access.footprints else 0.0
        largest[access.buffer.name] = max(touched, largest.get(access.buffer.name, 0.0))
    return sum(largest.values())


def _is_tiny(loop: Loop) -> bool:
    return loop.constant and round(loop.trips) <= TINY


def _height(loop: Loop) -> int:
    """How deep the nest is. As for roles, a tiny loop such as one over x, y, z does not count."""
    below = max((_height(part) for part in loop.body if isinstance(part, Loop)), default=0)
    return below + (not _is_tiny(loop))


def loop_row(loop: Loop, kinds: Sequence[str], total_work: float, machine: Machine) -> Row:
    """`kinds` are those of the enclosing loops, outermost first, and then the loop's own."""
    depth, kind = len(kinds) - 1, kinds[-1]
    uses = uses_within(loop.body)
    elements = [(access, runs) for access, runs in uses if access.buffer.shape]
    stores = [(access, runs) for access, runs in uses if access.mode != "reads"]
    footprint = _footprint(elements, depth)
    count = sum(runs for _, runs in elements)
    traffic = sum(runs * ITEMSIZE[access.buffer.dtype] for access, runs in elements)
    itemsize = _share(traffic, count) or 8
    conflicts = sum(
        runs for access, runs in elements if (jump := access.jumps[depth]) and not jump % _CONFLICT
    )
    values = {
        "share": _share(loop.work, total_work),
        "outermost": depth == 0,
        "innermost": _height(loop) == 1 and not _is_tiny(loop),
        "first_parallel": kind == "parallel" and "parallel" not in kinds[:-1],
        "depth": depth,
        "height": _height(loop),
        "children": _log(len(loop.body)),
        **{name: kind == name for name in ("parallel", "reduction", "serial")},
        "constant": loop.constant,
        "data_bound": loop.data_bound,
        "leaves_early": loop.leaves_early,
        "trips": _log(loop.trips),
        "vectors": _over(loop.trips * itemsize, 2 * machine.vector_bytes),
        "work": _log(loop.work / loop.entries),
        "grain": _over(loop.work / loop.entries, _THREAD_START),
        "variation": _log(loop.variation),
        "imbalance": math.log2(loop.imbalance),
        "skew": math.log2(loop.skew),
        "reuse": _log(_share(traffic / loop.entries, footprint)),
        "conflicts": _share(conflicts, count),
        "irregularity": max((access.irregularity for access, _ in elements), default=0.0),
        **_caches(footprint, machine),
        **_stride_shares(elements, depth),
        **_stride_shares(stores, depth, "store_"),
    }
    return _row(LOOP, values)


def statement_row(statement: Statement, depth: int, total_work: float) -> Row:
    read = {access.buffer.name for access in statement.accesses if access.mode == "reads"}
    values = {
        "share": _share(statement.work, total_work),
        "depth": depth,
        "cost": _log(statement.work / statement.runs),
        "accesses": _log(len(statement.accesses)),
        "itemsize": math.log2(ITEMSIZE[statement.dtype]),
        "inexact": is_inexact(statement.dtype),
        "complex": is_complex(statement.dtype),
        "conditional": statement.conditional,
        "accumulates": any(access.mode == "accumulates" for access in statement.accesses),
        "in_place": any(a.mode != "reads" and a.buffer.name in read for a in statement.accesses),
        **{kind: _log(statement.operations.get(kind, 0)) for kind in COSTS},
    }
    return _row(STATEMENT, values)


def array_row(uses: Sequence[Use], total_runs: float, local: bool, machine: Machine) -> Row:
    """`uses` are all of one array's. A `local` array is allocated inside the subgraph."""
    first = uses[0][0]
    modes = {access.mode for access, _ in uses}
    values = {
        "share": _share(sum(runs for _, runs in uses), total_runs),
        "rank": len(first.buffer.shape),
        "itemsize": math.log2(ITEMSIZE[first.buffer.dtype]),
        "inexact": is_inexact(first.buffer.dtype),
        "uses": _log(len(uses)),
        "irregularity": max(access.irregularity for access, _ in uses),
        "local": local,
        **{mode: mode in modes for mode in ("reads", "writes", "accumulates")},
        **_caches(first.size_bytes, machine),
    }
    return _row(ARRAY, values)


def summary_row(survey: Survey, mode: Math, machine: Machine) -> Row:
    parts = list(parts_within(survey.body))
    loops = sum(isinstance(part, Loop) for part in parts)
    uses = uses_within(survey.body)
    footprint = _footprint(uses, 0)
    values = {
        "work": _log(survey.work),
        "grain": _over(survey.work, _THREAD_START),
        "executions": _log(survey.executions),
        "intensity": _log(_share(survey.work, footprint)),
        "nests": _log(sum(isinstance(part, Loop) for part in survey.body)),
        "loops": _log(loops),
        "statements": _log(len(parts) - loops),
        "arrays": _log(len({access.buffer.name for access, _ in uses if access.buffer.shape})),
        "exact": mode == "exact",
        "fast": mode == "fast",
        "threads": math.log2(machine.threads),
        "vector_bytes": math.log2(machine.vector_bytes),
        **_caches(footprint, machine),
    }
    return _row(SUMMARY, values)
