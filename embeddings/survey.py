"""Estimates of what a subgraph does in one real call: trip counts, work, balance and accesses."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tuner.embeddings.accesses import Access, Mode, follow
from tuner.embeddings.sampling import LANES, UNKNOWN_TRIPS, Certainty, Data, Floats, Scope, Value
from tuner.transforms import build, walk
from tuner.transforms.expr import (
    INDEX,
    THREADS,
    ZERO,
    Address,
    Buffer,
    Const,
    DType,
    Expr,
    Load,
    Op,
    Var,
    is_complex,
    is_inexact,
)
from tuner.transforms.ir import Body, Call, Check, Exit, For, If, Let, Stmt, Store, While
from tuner.transforms.machine import Machine
from tuner.transforms.operations import DIVISIONS, MATHS
from tuner.transforms.subgraph import Subgraph

COSTS = {
    "add": 1,
    "multiply": 1,
    "divide": 4,
    "maths": 16,
    "extreme": 1,
    "select": 1,
    "integer": 1,
    "convert": 1,
    "branch": 1,
    "check": 1,
}
"""The classes of operation, with roughly how many additions each is worth. An access is worth 1."""

_MEMBERS: dict[str, Iterable[str]] = {
    "multiply": ("multiply", "square", "cube", "fourth_power"),
    "divide": DIVISIONS,
    "maths": MATHS,
    "extreme": ("minimum", "maximum", "first_min", "first_max", "fmin", "fmax"),
    "select": (*build.COMPARISONS, "select", "wrap", "logical_and", "logical_or", "logical_not"),
    "convert": ("cast", "floor", "ceil", "trunc", "rint", "whole"),
    "branch": ("choose",),
}
_CLASSES = {name: kind for kind, names in _MEMBERS.items() for name in names}
"""Any other operation counts as an addition."""

_ROW_LANES = 128 * LANES
"""Lanes for a loop over rows whose lengths are data: a few rows may hold most of the work."""

_FINE_SHARES = 16
_SLOPED = 0.2
_RAREST_BRANCH = 1e-3
_UNKNOWN_FLIPS = 0.25


@dataclass(frozen=True, slots=True)
class Statement:
    """A store or a call, with the `Let`s, checks and conditions that lead up to it.

    `runs` and `work` are per execution of the subgraph. `operations` are per run, by class.
    `taken` is the chance that the branches around it lead here, and `flips` that the least steady
    of them goes the other way in the next iteration.
    """

    dtype: DType
    runs: float
    work: float
    operations: Mapping[str, int]
    accesses: tuple[Access, ...]
    conditional: bool
    taken: float
    flips: float


@dataclass(frozen=True, slots=True)
class Loop:
    """A `For`, or a `While`, which has no axis. `entries` counts how often it is started.

    `variation` is the standard deviation of the trip count over its mean. `imbalance` is the work
    of the heaviest of the threads' contiguous shares over the mean, and `skew` the same for 16.
    """

    axis: str
    entries: float
    trips: float
    variation: float
    imbalance: float
    skew: float
    constant: bool
    triangular: bool
    data_bound: bool
    leaves_early: bool
    body: tuple[Loop | Statement, ...]
    work: float


@dataclass(frozen=True, slots=True)
class Survey:
    """`executions` is how often one call runs the subgraph, as far as its context tells."""

    body: tuple[Loop | Statement, ...]
    executions: float

    @property
    def work(self) -> float:
        return sum(part.work for part in self.body)


def survey(subgraph: Subgraph, machine: Machine, samples: Mapping[str, object]) -> Survey:
    """Samples the subgraph's iterations, always the same ones, and changes none of its data."""
    scope = Scope(Data({**samples, THREADS.name: machine.threads}, walk.written(subgraph.body)))
    executions = 1.0
    with np.errstate(all="ignore"):
        for stmt in subgraph.context:
            if isinstance(stmt, Let):
                scope.let(stmt.var, stmt.value)
            elif isinstance(stmt, For):
                trips = scope.trips(stmt.lower, stmt.upper)
                counts = np.ones(scope.lanes) * trips.numbers[0]
                executions *= float(counts.mean())
                scope = scope.enter(counts, LANES, stepped=False, writes=set())
                scope.count(stmt.var, stmt.lower, trips)
        place = _Place(scope, np.ones(scope.lanes), 1.0, (), max(2, machine.threads))
        return Survey(tuple(_block(subgraph.body, place)[0]), executions)


@dataclass(frozen=True, slots=True)
class _Place:
    """A point in the subgraph. `reached` is the chance in each lane that the branches lead here."""

    scope: Scope
    reached: Floats
    iterations: float
    trips: tuple[float, ...]
    threads: int
    conditional: bool = False
    taken: float = 1.0
    flips: float = 0.0

    def branch(self, chance: Floats, flips: float) -> _Place:
        reached = self.reached * np.maximum(chance, _RAREST_BRANCH)
        taken = self.taken * float(reached.sum() / self.reached.sum())
        flips = max(flips, self.flips)
        return replace(self, reached=reached, conditional=True, taken=taken, flips=flips)


def _block(body: Body, place: _Place) -> tuple[list[Loop | Statement], Floats]:
    """The loops and statements of a body, and its work in each lane."""
    parts: list[Loop | Statement] = []
    work = np.zeros(place.scope.lanes)
    pending: list[Stmt] = []
    for position, stmt in enumerate(body, 1):
        if isinstance(stmt, Let):
            place.scope.let(stmt.var, stmt.value)
        if isinstance(stmt, Let | Check | If | Store | Call):
            pending.append(stmt)
        if pending and (
            isinstance(stmt, Store | Call) or walk.bodies(stmt) or position == len(body)
        ):
            statement = _statement(pending, place)
            if statement.work:
                parts.append(statement)
                work += place.reached * (statement.work / statement.runs)
            pending = []
        if isinstance(stmt, For | While):
            loop, inside = _loop(stmt, place)
            parts.append(loop)
            work += inside
            continue
        for inner, where in zip(walk.bodies(stmt), _branches(stmt, place), strict=False):
            found, inside = _block(inner, where)
            parts += found
            work += inside
    return parts, work


def _branches(stmt: Stmt, place: _Place) -> tuple[_Place, ...]:
    if not isinstance(stmt, If):
        return (place,)
    condition = place.scope.value(stmt.condition)
    chance, flips = np.full(1, 0.5), _UNKNOWN_FLIPS
    if condition.certainty == Certainty.KNOWN:
        chance = condition.numbers[0].astype(np.float64)
        flips = float((condition.numbers[-1] != condition.numbers[0]).mean())
    return place.branch(chance, flips), place.branch(1 - chance, flips)


def _loop(loop: For | While, place: _Place) -> tuple[Loop, Floats]:
    lower, upper = (
        (loop.lower, loop.upper) if isinstance(loop, For) else (ZERO, Const(UNKNOWN_TRIPS))
    )
    trips = place.scope.trips(lower, upper)
    iterations = place.reached * trips.numbers[0]
    mean = float(iterations.sum() / place.reached.sum())
    entries = place.iterations * float(place.reached.mean())

    lanes = _ROW_LANES if _has_data_bounds(loop.body) and entries * mean > LANES / 4 else LANES
    scope = place.scope.enter(iterations, lanes, stepped=True, writes=walk.written(loop.body))
    if isinstance(loop, For):
        scope.count(loop.var, lower, trips)
    inside = replace(
        place,
        scope=scope,
        reached=np.ones(lanes),
        iterations=entries * mean,
        trips=(*place.trips, mean),
    )
    body, work = _block(loop.body, inside)
    found = Loop(
        axis=loop.axis if isinstance(loop, For) else "",
        entries=entries,
        trips=mean,
        variation=_variation(trips),
        imbalance=_imbalance(scope.progress, work, place.threads),
        skew=_imbalance(scope.progress, work, _FINE_SHARES),
        constant=isinstance(loop, For) and isinstance(build.sub(upper, lower), Const),
        triangular=trips.direct != 0 and _variation(trips) > _SLOPED,
        data_bound=isinstance(loop, While) or trips.indirect != 0,
        leaves_early=any(isinstance(s, Exit) for s in walk.statements(loop.body))
        and walk.leaves(loop.body),
        body=tuple(body),
        work=sum(part.work for part in body),
    )
    return found, _work_by_origin(scope, work, iterations)


def _has_data_bounds(body: Body) -> bool:
    """Whether the length of a loop in the body comes from an array."""
    loaded: set[Var] = set()
    for stmt in walk.statements(body):
        if isinstance(stmt, For) or (isinstance(stmt, Let) and not is_inexact(stmt.var.dtype)):
            exprs = walk.expressions(stmt)
            if any(load.index for load in walk.loads(*exprs)) or walk.variables(*exprs) & loaded:
                if isinstance(stmt, For):
                    return True
                loaded.add(stmt.var)
    return False


def _work_by_origin(scope: Scope, work: Floats, iterations: Floats) -> Floats:
    """The work of a whole loop in each enclosing lane, from that of its sampled iterations."""
    samples = np.bincount(scope.origins, minlength=len(iterations))
    totals = np.bincount(scope.origins, work, len(iterations))
    return iterations * np.where(samples > 0, totals / np.maximum(samples, 1), work.mean())


def _variation(trips: Value) -> float:
    """Zero unless the trip count changes within one execution of the subgraph."""
    counts = trips.numbers
    return float(counts[0].std() / counts[0].mean()) if (counts != counts[0]).any() else 0.0


def _imbalance(progress: Floats, work: Floats, shares: int) -> float:
    share = (progress * shares).astype(np.intp)
    samples = np.bincount(share)
    loads = np.bincount(share, work)[samples > 0] / samples[samples > 0]
    return max(1.0, float(loads.max() / loads.mean())) if loads.any() else 1.0


def _statement(stmts: Sequence[Stmt], place: _Place) -> Statement:
    last = stmts[-1]
    nodes = _distinct(expr for stmt in stmts for expr in walk.expressions(stmt))
    operations = Counter(_class_of(node.name, node.dtype) for node in nodes if isinstance(node, Op))
    operations["check"] += sum(isinstance(stmt, Check) for stmt in stmts)
    operations["branch"] += isinstance(last, If)
    written = last.writes if isinstance(last, Call) else ()
    uses: list[tuple[Buffer, tuple[Expr, ...], Mode]] = [
        (node.buffer, node.index, "writes" if node.buffer in written else "reads")
        for node in nodes
        if isinstance(node, Load | Address)
    ]
    if isinstance(last, Store):
        uses.append((last.buffer, last.index, "accumulates" if last.accumulate else "writes"))
        if last.accumulate:
            operations[_class_of(last.accumulate, last.buffer.dtype)] += 1

    dtypes = [buffer.dtype for buffer, _, _ in reversed(uses)]
    dtype = next(filter(is_inexact, dtypes), dtypes[0] if dtypes else INDEX)
    cost = float(sum(COSTS[kind] * count for kind, count in operations.items()) + len(uses))
    if is_complex(dtype):
        cost *= 3
    if isinstance(last, Call) and last.routine.endswith("gemm"):
        cost += 2 * math.prod(max(0.0, place.scope.mean(extent)) for extent in last.args[1:4])
    runs = place.iterations * float(place.reached.mean())
    accesses = tuple(follow(*use, place.scope, place.trips) for use in uses)
    branching = place.conditional, place.taken, place.flips
    return Statement(dtype, runs, runs * cost, operations, accesses, *branching)


def _distinct(exprs: Iterable[Expr]) -> list[Expr]:
    """Each subexpression once, as a compiler would evaluate it."""
    seen: dict[Expr, None] = {}
    stack = list(exprs)
    while stack:
        expr = stack.pop()
        if expr not in seen:
            seen[expr] = None
            stack.extend(walk.operands(expr))
    return list(seen)


def _class_of(name: str, dtype: DType) -> str:
    kind = _CLASSES.get(name, "add")
    return "integer" if kind in ("add", "multiply") and not is_inexact(dtype) else kind
