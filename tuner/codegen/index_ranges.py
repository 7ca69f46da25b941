"""Guards about the least and greatest element of an index array.

Usually the array is scanned before anything runs. If the program reads each element about once,
the scan would cost a good part of the run, so each element is tested where it is loaded instead.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import reduce

import numpy as np

from tuner.transforms import aliasing, build, walk
from tuner.transforms.bounds import Facts
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    ITEMSIZE,
    ONE,
    THREADS,
    ZERO,
    Buffer,
    Const,
    Expr,
    Load,
    Op,
    Var,
)
from tuner.transforms.ir import (
    Alloc,
    Body,
    Call,
    Check,
    For,
    Let,
    Program,
    Stmt,
    Store,
    ValueRange,
    While,
)
from tuner.transforms.loops import addressed, elements, wrapped

_REJECTS = "(TN_CHECK - TN_REJECTED)"
"""The number of a check that fails as a guard does."""
_MOST_PARTS = 64
_LEAST_SHARE = 1 << 20
"""Bytes. A smaller array is better left in the cache of the core that will use it."""
_ENDS = ("minimum", "maximum")


def scanned(scan: ValueRange, briefly: Expr) -> Body:
    """Defines the least and greatest element: 0 if there is none, the first alone if `briefly`."""
    array, dtype = scan.buffer, scan.buffer.dtype
    shape = [Var(f"{array.name}.scanned{k}") for k in range(len(array.shape))]
    sizes = (build.select(briefly, build.minimum(n, 1), n) for n in array.shape)

    def named(stem: str, *size: Expr) -> list[Buffer]:
        return [Buffer(f"{array.name}.{stem}.{how}", dtype, size) for how in _ENDS]

    def reduced(ends: list[Buffer], values: list[Expr], loops: list[For]) -> Iterator[Stmt]:
        body: Body = tuple(
            Store(e, (), x, how) for e, x, how in zip(ends, values, _ENDS, strict=True)
        )
        for end, how in zip(ends, _ENDS, strict=True):
            yield from (Alloc(end), Store(end, (), build.identity(how, dtype)))
        yield from wrapped(loops, body)

    own, each, whole = named("own"), named("each", Const(_MOST_PARTS)), named("whole")
    part, parts = Var(f"{array.name}.part"), Var(f"{array.name}.parts")
    most = build.floordiv(build.product(shape), _LEAST_SHARE // ITEMSIZE[dtype])
    loops = [For(Var(f"{array.name}.at{k}"), ZERO, n, ()) for k, n in enumerate(shape)]
    element = Load(array, tuple(loop.var for loop in loops))
    if loops:
        share = build.ceildiv(shape[0], parts)
        stop = build.minimum(build.mul(build.add(part, 1), share), shape[0])
        loops[0] = replace(loops[0], lower=build.mul(part, share), upper=stop)
        loops[-1] = replace(loops[-1], kind="vector", width=16)
    kept = (Store(one, (part,), Load(end)) for one, end in zip(each, own, strict=True))
    return (
        *map(Let, shape, sizes),
        Let(parts, build.minimum(build.maximum(most, 1), build.minimum(THREADS, _MOST_PARTS))),
        *map(Alloc, each),
        For(part, ZERO, parts, (*reduced(own, [element] * 2, loops), *kept), "static"),
        *reduced(whole, [Load(one, (part,)) for one in each], [For(part, ZERO, parts, ())]),
        *_named_ends(scan, whole),
    )


def scanned_by(scan: ValueRange, schedule: Callable[[Body], Body]) -> Body:
    """The same from one plain nest, which `schedule` may rewrite."""
    array = scan.buffer
    ends = [Buffer(f"{array.name}.whole.{how}", array.dtype) for how in _ENDS]
    loops = [For(Var(f"{array.name}.at{k}"), ZERO, n, ()) for k, n in enumerate(array.shape)]
    element = Load(array, tuple(loop.var for loop in loops))
    pairs = list(zip(ends, _ENDS, strict=True))
    return (
        *map(Alloc, ends),
        *(Store(end, (), build.identity(how, array.dtype)) for end, how in pairs),
        *schedule(wrapped(loops, tuple(Store(end, (), element, how) for end, how in pairs))),
        *_named_ends(scan, ends),
    )


def _named_ends(scan: ValueRange, ends: list[Buffer]) -> Body:
    least, greatest = (build.cast(Load(end), INDEX) for end in ends)
    is_empty = Op("greater", (Load(ends[0]), Load(ends[1])), BOOL)
    return (
        Let(scan.least, build.select(is_empty, ZERO, least)),
        Let(scan.greatest, build.select(is_empty, ZERO, greatest)),
    )


def tested_in_place(program: Program) -> tuple[Body, set[ValueRange]]:
    """The body with a check before each load of some index arrays, and the scans that they replace.

    The guards must still hold for the first element. Then a run in which no check fails is the
    run on an array whose other elements equal that one, for which they all hold.
    """
    body, replaced = program.body, set()
    if program.ranges and _leaves_no_trace(program):
        for scan in program.ranges:
            limits = _limits(scan, program)
            if limits and scan.keeps_loads and _is_read_once(scan, body):
                body = _with_checks(body, scan.buffer, *limits)
                replaced.add(scan)
    return body, replaced


def _leaves_no_trace(program: Program) -> bool:
    calls = (stmt for stmt in walk.statements(program.body) if isinstance(stmt, Call))
    inputs = {buffer.name for buffer in program.parameters}
    is_native = all(call.routine != "host" for call in calls)
    return is_native and not inputs & aliasing.written_roots(program.body)


def _limits(scan: ValueRange, program: Program) -> tuple[Expr, Expr] | None:
    """What the guards allow an element to be, if they compare it with extents alone."""
    extents = {size for buffer in program.parameters for size in buffer.shape}
    kind = np.iinfo(scan.buffer.dtype)
    floors: list[Expr] = [Const(int(kind.min))]
    highest: Expr = Const(int(kind.max))
    for guard in program.guards:
        if not walk.variables(guard) & {scan.least, scan.greatest}:
            continue
        if not isinstance(guard, Op) or guard.name != "less_equal":
            return None
        terms, constant = build.linear(build.sub(guard.args[1], guard.args[0]))
        others = {atom: k for atom, k in terms.items() if atom in extents and abs(k) == 1}
        ends = {atom: k for atom, k in terms.items() if atom not in others}
        if abs(constant) >= 1 << 32 or len(others) > 2:
            return None
        if ends == {scan.least: 1}:
            floors.append(build.sub(0, build.affine(others, constant)))
        elif ends == {scan.greatest: -1}:
            highest = build.minimum(highest, build.affine(others, constant))
        else:
            return None
    facts = Facts(tuple(size for size in extents if isinstance(size, Var)))
    is_zero = ZERO in floors and all(facts.at_most(floor, ZERO) for floor in floors[1:])
    return ZERO if is_zero else reduce(build.maximum, floors), highest


def _is_read_once(scan: ValueRange, body: Body) -> bool:
    """Whether it is used only by loads that surely happen, and that move with every loop."""
    name = scan.buffer.name
    exprs = (expr for stmt in walk.statements(body) for expr in walk.expressions(stmt))
    for node in walk.subexpressions(*exprs):
        is_choice = isinstance(node, Op) and node.name == "choose"
        if node in (scan.least, scan.greatest) or (is_choice and _loads_of(name, node)):
            return False
    is_used = any(one.buffer.name == name for one in elements(body))
    return is_used and name not in addressed(body) and _moves(name, body, frozenset(), {})


def _moves(name: str, body: Body, around: frozenset[Var], flows: Mapping[Var, set[Var]]) -> bool:
    """`flows` has the counters on which each variable depends."""
    flows = dict(flows)

    def counters(*exprs: Expr) -> set[Var]:
        return {counter for var in walk.variables(*exprs) for counter in flows.get(var, ())}

    for stmt in body:
        own, inside = walk.expressions(stmt), around
        if any(not around <= counters(*load.index) for load in _loads_of(name, *own)):
            return False
        if isinstance(stmt, Let):
            flows[stmt.var] = counters(stmt.value)
        elif isinstance(stmt, For):
            flows[stmt.var] = counters(*own) | {stmt.var}
            is_single = build.sub(stmt.upper, stmt.lower) == ONE
            inside = around if is_single else around | {stmt.var}
        elif isinstance(stmt, While):
            inside = around | {Var("while")}
        if not all(_moves(name, inner, inside, flows) for inner in walk.bodies(stmt)):
            return False
    return True


def _loads_of(name: str, *exprs: Expr) -> list[Load]:
    return [load for load in walk.loads(*exprs) if load.buffer.name == name]


def _with_checks(body: Body, array: Buffer, lowest: Expr, highest: Expr) -> Body:
    dtype, unsigned = array.dtype, f"u{array.dtype.removeprefix('u')}"
    span = build.cast(build.sub(highest, lowest), unsigned)

    def check(load: Load) -> Check:
        above = build.cast(load, unsigned)
        if lowest != ZERO:
            above = build.op("subtract", [above, build.cast(build.cast(lowest, dtype), unsigned)])
        return Check(Op("less_equal", (above, span), BOOL), "", _REJECTS)

    def rule(stmt: Stmt) -> Body:
        # A load in a subscript is tested before the load that uses it.
        found = dict.fromkeys(_loads_of(array.name, *walk.expressions(stmt)))
        return (*map(check, sorted(found, key=lambda load: len(walk.loads(load)))), stmt)

    return walk.rewrite_statements(body, rule)
