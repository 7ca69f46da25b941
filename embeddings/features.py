"""The numbers that describe loops, statements, arrays and whole subgraphs to the network.

Counts and sizes are base-2 logarithms, shares go from 0 to 1, and sizes are also given relative to
the machine's caches. Raise `FEATURE_VERSION` with any change to a feature's meaning or order.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from tuner.embeddings.accesses import STRIDES, Access
from tuner.embeddings.survey import COSTS, Loop, Statement, Survey
from tuner.transforms.expr import ITEMSIZE, is_complex, is_inexact
from tuner.transforms.ir import Math
from tuner.transforms.loops import TINY
from tuner.transforms.machine import Machine

FEATURE_VERSION = 2

Row: TypeAlias = tuple[float, ...]
Use: TypeAlias = tuple[Access, float]
"""An access, and how often it runs."""

_CACHES = ("bytes", "over_l1", "over_l2", "over_l3")
_STRIDES = tuple(f"stride_{stride}" for stride in STRIDES)

STEPS = (
    *("as_written", "blocks", "blas", "gemm", "pack", "recompute", "fuse", "skew", "time_tile"),
    *("pipeline.rolling", "pipeline.tiles", "pipeline.shared", "layout.inner", "layout.next"),
    *("parallelise.free", "unroll_jam.next", "vectorise.unit", "vectorise.next", "stream"),
)
"""The steps that `probes` tries."""

MARKS = ("free", "next", "unit", "lanes_unit", "lanes_next")
"""The roles that a loop may have, and whether vectorising by a role puts it in lanes."""

LOOP = (
    *("share", "outermost", "innermost", "first_parallel", "depth", "height", "children"),
    *("parallel", "reduction", "serial", "constant", "triangular", "data_bound", "leaves_early"),
    *MARKS,
    *("trips", "vectors", "work", "grain", "variation", "imbalance", "skew"),
    *("reuse", "conflicts", "irregularity"),
    *_CACHES,
    *_STRIDES,
    *(f"store_{name}" for name in _STRIDES),
)
STATEMENT = (
    *("share", "depth", "cost", "accesses", "itemsize", "inexact", "complex"),
    *("conditional", "taken", "flips", "accumulates", "in_place", "points", "scatters", "gathers"),
    *("terms", "least_reuse", "most_reuse"),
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
    *("traffic", "passes", "pressure", "time_steps", "stages", "fused_away", "temporaries"),
    *("outputs", "idle", "flips", "imbalance", "skew", "threaded", "thread_grain"),
    *("lanes_unit", "lanes_next"),
    *_CACHES,
    *STEPS,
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


def loop_row(
    loop: Loop, kinds: Sequence[str], marks: Collection[str], total_work: float, machine: Machine
) -> Row:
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
        **{mark: mark in marks for mark in MARKS},
        "constant": loop.constant,
        "triangular": loop.triangular,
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


def _product_shape(statement: Statement, around: Sequence[tuple[Loop, str]]) -> dict[str, float]:
    """For `c[i, j] += a[i, k] * b[k, j]`, the lengths of `k`, and of `i` and `j` by size."""
    operands = [a for a in statement.accesses if a.mode == "reads" and a.buffer.shape]
    unordered = [(d, loop) for d, (loop, kind) in enumerate(around) if kind != "serial"]
    reuses = [
        math.prod(loop.trips for depth, loop in unordered if access.strides[depth] == "zero")
        for access in operands
    ]
    return {
        "terms": _log(math.prod(loop.trips for loop, kind in around if kind == "reduction")),
        "least_reuse": _log(min(reuses, default=1)),
        "most_reuse": _log(max(reuses, default=1)),
    }


def statement_row(
    statement: Statement, around: Sequence[tuple[Loop, str]], total_work: float
) -> Row:
    """`around` are the enclosing loops with their kinds, outermost first."""
    read = Counter(access.buffer.name for access in statement.accesses if access.mode == "reads")
    indirect = {a.mode for a in statement.accesses if "indirect" in a.strides[-1:]}
    values = {
        "share": _share(statement.work, total_work),
        "depth": len(around),
        "cost": _log(statement.work / statement.runs),
        "accesses": _log(len(statement.accesses)),
        "itemsize": math.log2(ITEMSIZE[statement.dtype]),
        "inexact": is_inexact(statement.dtype),
        "complex": is_complex(statement.dtype),
        "conditional": statement.conditional,
        "taken": math.log2(max(statement.taken, 1e-3)),
        "flips": statement.flips,
        "points": _log(max(read.values(), default=0)),
        "scatters": bool(indirect - {"reads"}),
        "gathers": "reads" in indirect,
        **_product_shape(statement, around),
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


def _is_time_loop(loop: Loop, kinds: Mapping[str, str]) -> bool:
    """Whether it runs in order, and each iteration sweeps over much the same data."""
    inner = [part for part in loop.body if isinstance(part, Loop)]
    if not inner or kinds.get(loop.axis, "serial") != "serial":
        return False
    return 4 * _footprint(uses_within(inner), 1) > _footprint(uses_within(loop.body), 0)


def _traffic(body: Sequence[Loop | Statement], kinds: Mapping[str, str], depth: int = 0) -> float:
    """The bytes that would move if no nest found anything in the caches."""
    return sum(
        loop.trips * _traffic(loop.body, kinds, 1)
        if not depth and _is_time_loop(loop, kinds)
        else _footprint(uses_within(loop.body), depth)
        for loop in body
        if isinstance(loop, Loop)
    )


def _marked(body: Sequence[Loop | Statement], axes: Collection[str]) -> Iterator[Loop]:
    """The outermost of the loops with these axes."""
    for part in body:
        if isinstance(part, Loop):
            yield from (part,) if part.axis in axes else _marked(part.body, axes)


def _flow(survey: Survey, kinds: Mapping[str, str], local: Collection[str]) -> dict[str, float]:
    uses = uses_within(survey.body)
    footprint, traffic = _footprint(uses, 0), _traffic(survey.body, kinds)
    read = {access.buffer.name for access, _ in uses if access.mode != "writes"}
    steps = (p.trips for p in survey.body if isinstance(p, Loop) and _is_time_loop(p, kinds))
    return {
        "traffic": _log(traffic),
        "passes": _log(_share(traffic, footprint)),
        "pressure": _log(_share(survey.work, traffic)),
        "time_steps": _log(max(steps, default=0)),
        "temporaries": _share(
            _footprint((u for u in uses if u[0].buffer.name in local), 0), footprint
        ),
        "outputs": _share(
            _footprint((u for u in uses if u[0].buffer.name not in read), 0), footprint
        ),
    }


def _opportunities(survey: Survey, marks: Mapping[str, Collection[str]]) -> dict[str, float]:
    """What threads and lanes would find to do, and what masks would waste."""
    statements = [part for part in parts_within(survey.body) if isinstance(part, Statement)]
    unmasked = sum(part.work / part.taken for part in statements)
    free = list(_marked(survey.body, marks["free"]))
    threaded = sum(loop.work for loop in free)
    return {
        "idle": math.log2(max(_share(unmasked, survey.work), 1)),
        "flips": _share(sum(s.flips * s.work / s.taken for s in statements), unmasked),
        "imbalance": _share(sum(x.work * math.log2(x.imbalance) for x in free), threaded) * 4,
        "skew": _share(sum(loop.work * math.log2(loop.skew) for loop in free), threaded),
        "threaded": _share(threaded, survey.work),
        "thread_grain": _over(_share(threaded, sum(x.entries for x in free)), 8 * _THREAD_START),
        **{
            mark: _share(sum(loop.work for loop in _marked(survey.body, marks[mark])), survey.work)
            for mark in ("lanes_unit", "lanes_next")
        },
    }


@dataclass(frozen=True, slots=True)
class Analysis:
    """What the compiler knows of a subgraph, whatever its sizes."""

    math: Math
    steps: Collection[str]
    kinds: Mapping[str, str]
    """By axis."""
    marks: Mapping[str, Collection[str]]
    """The axes that have each of `MARKS`."""
    local: Collection[str]
    """The arrays that are allocated inside."""
    fused_away: int
    """How many loops fusion saves."""


def summary_row(survey: Survey, analysis: Analysis, machine: Machine) -> Row:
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
        "exact": analysis.math == "exact",
        "fast": analysis.math == "fast",
        "threads": math.log2(machine.threads),
        "vector_bytes": math.log2(machine.vector_bytes),
        "stages": _log(sum(isinstance(part, Loop) and _height(part) == 1 for part in parts)),
        "fused_away": _log(analysis.fused_away),
        **_flow(survey, analysis.kinds, analysis.local),
        **_opportunities(survey, analysis.marks),
        **{step: step in analysis.steps for step in STEPS},
        **_caches(footprint, machine),
    }
    return _row(SUMMARY, values)
