"""Whether a function is worth a GPU, judged from its cautious kernels at this call's sizes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tuner.frontend.trace import deep_stack
from tuner.measure.estimate import sampled, value_of
from tuner.pipeline import Prepared
from tuner.transforms import recipe, walk
from tuner.transforms.cut import assemble
from tuner.transforms.ir import Body, Call, For, If, Let, Stmt, While
from tuner.transforms.machine import Device
from tuner.transforms.steps.gpu import kernels
from tuner.transforms.templates import FOR_DEVICES

# A rough model, whose unit is one scalar operation on the host.
_LAUNCH = 20_000
_CPU_GAIN = 8
"""Of vectors and threads, on a parallel loop."""
_THREAD_SLOWNESS = 10
_MOST_THREADS = 10_000
_UNKNOWN_TRIPS = 10


@dataclass(frozen=True, slots=True)
class Placement:
    """`prepared` has no device if the function stays on the CPU, and `reason` then says why."""

    prepared: Prepared
    reason: str = ""


def placed(prepared: Prepared, device: Device | None, at_any_size: bool = False) -> Placement:
    if device is None:
        return Placement(prepared)
    there = replace(prepared, device=device)
    with deep_stack():
        bodies = [recipe.adapt(FOR_DEVICES[0], one, there.machine)[1] for one in there.subgraphs]
        program = assemble(there.program, bodies)
        known = {**dict(program.examples), **prepared.samples}
        serial, parallel, on_device = _costs(program.body, known, 0)
    if not kernels.uses_device(program.body) or serial > parallel:
        return Placement(prepared, "too little of its work can run in parallel")
    if on_device > parallel / _CPU_GAIN and not at_any_size:
        return Placement(prepared, "its parallel loops are too short to repay launching kernels")
    return Placement(there)


def _costs(body: Body, outer: Mapping[str, object], depth: int) -> NDArray[np.float64]:
    """The operations that run in order, those in parallel kernels, and the time of the launches."""
    known, total = dict(outer), np.zeros(3)
    for stmt in body:
        total[0] += walk.count_nodes(*walk.expressions(stmt))
        if isinstance(stmt, Let):
            known[stmt.var.name] = value_of(stmt.value, known)
        total += _launch(stmt, known) if kernels.is_launch(stmt) else _inside(stmt, known, depth)
    return total


def _inside(stmt: Stmt, known: Mapping[str, object], depth: int) -> NDArray[np.float64]:
    if isinstance(stmt, If) and (holds := value_of(stmt.condition, known)) is not None:
        return _costs(stmt.then if holds else stmt.otherwise, known, depth)
    if isinstance(stmt, For):
        lower, upper = value_of(stmt.lower, known), value_of(stmt.upper, known)
        if lower is not None and upper is not None:
            points = sampled(lower, upper, depth)
            each = (_costs(stmt.body, {**known, stmt.var.name: at}, depth + 1) for at in points)
            return sum(each, np.zeros(3)) * max(upper - lower, 0) / max(len(points), 1)
    costs = [_costs(inner, known, depth + 1) for inner in walk.bodies(stmt)]
    if isinstance(stmt, If):
        return max(costs, key=np.sum)
    return sum(costs, np.zeros(3)) * (_UNKNOWN_TRIPS if isinstance(stmt, For | While) else 1)


def _launch(stmt: Stmt, known: Mapping[str, object]) -> NDArray[np.float64]:
    if isinstance(stmt, Call):
        sizes = [float(value_of(size, known) or _UNKNOWN_TRIPS) for size in stmt.args[1:4]]
        work, threads = sizes[0] * sizes[1] * sizes[2], sizes[0] * sizes[1]
    else:
        assert isinstance(stmt, For)
        grid = kernels.grid_of(stmt)
        work = _inside(replace(stmt, kind="serial", body=_in_order(stmt.body)), known, 1)[0]
        ends = ((value_of(loop.lower, known), value_of(loop.upper, known)) for loop in grid)
        counts = (_UNKNOWN_TRIPS if a is None or b is None else b - a for a, b in ends)
        threads = kernels.threads_of(stmt) * float(np.prod(list(counts), dtype=float))
    time = _LAUNCH + work * _THREAD_SLOWNESS / min(max(threads, 1), _MOST_THREADS)
    return np.array([work, 0, time] if threads <= 1 else [0, work, time])


def _in_order(body: Body) -> Body:
    return walk.rewrite_statements(
        body, lambda stmt: (replace(stmt, kind="serial") if kernels.is_kernel(stmt) else stmt,)
    )
