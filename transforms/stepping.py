"""A time loop taken apart: its passes over arrays, and the scalar work that steers them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tuner.transforms import walk
from tuner.transforms.chains import Chain
from tuner.transforms.expr import POINTER, ZERO, Address, Buffer, Expr, Load, Var
from tuner.transforms.ir import Alias, Alloc, Body, Call, For, Let, Stmt, Store, While
from tuner.transforms.loops import Changing, Refusal
from tuner.transforms.scope import Scope


def separated(body: Body, scope: Scope) -> tuple[Body, Body]:
    """The steering and the work. All of the steering may run before any of the work."""
    if walk.leaves(body) or any(isinstance(s, Call | While) for s in walk.statements(body)):
        raise Refusal("the statements call a library, or may jump")
    body = _with_scalars_named(body, scope)
    is_work = [any(isinstance(s, For) for s in walk.statements([stmt])) for stmt in body]
    effects = [(_buffers(stmt), scope.sharing(walk.written([stmt]))) for stmt in body]
    grew = True
    while grew:
        used = {
            name
            for (names, _), work in zip(effects, is_work, strict=True)
            if work
            for name in names
        }
        changed = {
            name
            for (_, names), work in zip(effects, is_work, strict=True)
            if work
            for name in names
        }
        joining = [
            k
            for k, (names, written) in enumerate(effects)
            if not is_work[k] and (names & changed or written & used)
        ]
        for k in joining:
            is_work[k] = True
        grew = bool(joining)
    work = tuple(stmt for stmt, flag in zip(body, is_work, strict=True) if flag)
    if any(map(walk.defined, work)) or any(map(_is_rebinding, walk.statements(work))):
        raise Refusal("a scalar or an array's place depends on the arrays' contents")
    return tuple(stmt for stmt, flag in zip(body, is_work, strict=True) if not flag), work


def _with_scalars_named(body: Body, scope: Scope) -> Body:
    """A pass that loads a clock or a counter uses instead the value that it had at the time."""
    stores = (stmt for stmt in body if isinstance(stmt, Store) and not stmt.index)
    elsewhere = walk.written(s for s in body if not isinstance(s, Store) or s.index)
    clocks = {store.buffer.name for store in stores} - scope.sharing(elsewhere)
    result: list[Stmt] = []
    for position, stmt in enumerate(body):
        if clocks and (walk.bodies(stmt) or (isinstance(stmt, Store) and stmt.index)):
            exprs = (expr for inner in walk.statements([stmt]) for expr in walk.expressions(inner))
            named: dict[Expr, Var] = {
                load: Var(f"{load.buffer.name}.at{position}", load.dtype)
                for load in walk.loads(*exprs)
                if load.buffer.name in clocks
            }
            result += (Let(var, load, span=stmt.span) for load, var in named.items())
            (stmt,) = walk.rewrite_expressions((stmt,), lambda e: named.get(e, e))  # noqa: B023
        result.append(stmt)
    return tuple(result)


def _buffers(stmt: Stmt) -> set[str]:
    """Those whose contents the statement uses."""
    exprs = (expr for inner in walk.statements([stmt]) for expr in walk.expressions(inner))
    return {load.buffer.name for load in walk.loads(*exprs)} | walk.written([stmt])


def _is_rebinding(stmt: Stmt) -> bool:
    return isinstance(stmt, Store) and stmt.buffer.dtype == POINTER


@dataclass(frozen=True, slots=True)
class Stepping:
    """`lives` says for how many steps each array that a step allocates is in use."""

    loop: For
    steering: Body
    chain: Chain
    lives: Mapping[Buffer, int]

    @staticmethod
    def of(loop: For, scope: Scope) -> Stepping:
        """Raises `Refusal` unless the steps of the loop form one long chain."""
        if loop.kind != "serial" or walk.loads(loop.lower, loop.upper):
            raise Refusal(f"the number of steps of loop {loop.var.name} is not known beforehand")
        inside = scope.inside(loop)
        steering, work = separated(loop.body, inside)
        if _looks_up_its_start(loop.var, steering, work):
            raise Refusal(f"loop {loop.var.name} goes through compressed rows, not through time")
        groups, lives = _turns(steering, Changing.within((loop,), scope))
        names = {thing.name for stmt in loop.body if (thing := walk.defined(stmt))}
        steered = {name for stmt in steering for name in _buffers(stmt)}
        if steered & groups.keys():
            raise Refusal("a scalar depends on an array that takes turns with another")
        for stmt in steering:
            inside = inside.after(stmt)
        chain = Chain.of(work, inside, groups, replace(loop, body=steering + work))
        kept = chain.dimensions.keys() - (names - groups.keys())
        stores = (s for s in walk.statements(work) if isinstance(s, Store))
        revisited = (s.buffer.name for s in stores if loop.var not in walk.variables(*s.index))
        if not any(groups.get(name, name) in kept for name in revisited):
            raise Refusal(f"loop {loop.var.name} moves on through its arrays, and never comes back")
        outside = _buffers(loop) - names - groups.keys()
        if scope.sharing(groups.keys() & names) & outside:
            raise Refusal("an array that takes turns also goes by another name")
        return Stepping(loop, steering, chain, lives)


def _looks_up_its_start(step: Var, steering: Body, work: Body) -> bool:
    """Whether each pass begins at a place that the step reads from a table."""
    found: set[Var] = set()

    def is_looked_up(value: Expr) -> bool:
        return step in walk.variables(*walk.loads(value)) or bool(found & walk.variables(value))

    for stmt in steering:
        if isinstance(stmt, Let) and is_looked_up(stmt.value):
            found.add(stmt.var)
    passes = [stmt for stmt in work if isinstance(stmt, For)]
    return bool(passes) and all(is_looked_up(one.lower) for one in passes)


def _turns(steering: Body, changing: Changing) -> tuple[dict[str, str], dict[Buffer, int]]:
    """The group of each array that is handed from step to step, and the lives of new arrays."""
    readers: dict[str, Buffer] = {}
    handed: dict[str, Buffer] = {}
    for stmt in steering:
        match stmt:
            case Alias(address=Load(buffer=cell)) if (
                cell.name not in readers.keys() | handed.keys()
            ):
                readers[cell.name] = stmt.buffer
            case Store(value=Address(buffer=array, index=index)) if set(index) <= {ZERO}:
                handed[stmt.buffer.name] = array
            case _ if any(
                isinstance(s, Alias) or _is_rebinding(s) for s in walk.statements([stmt])
            ):
                raise Refusal("the arrays are not simply handed on from step to step")
    allocated = [s.buffer for s in steering if isinstance(s, Alloc) and s.buffer.shape]
    for array in (*readers.values(), *allocated):
        if changing.affects(*walk.geometry(array)):
            raise Refusal(f"the shape of {array.name} changes from step to step")
    groups: dict[str, str] = {}
    heirs = [(handed[cell], heir) for cell, heir in readers.items() if cell in handed]
    for array, heir in heirs:
        if (array.dtype, array.shape, array.strides) != (heir.dtype, heir.shape, heir.strides):
            raise Refusal(f"{array.name} and {heir.name} take turns, but differ in shape")
        kept, merged = (groups.setdefault(one.name, one.name) for one in (array, heir))
        groups = {name: kept if group == merged else group for name, group in groups.items()}
    return groups, {array: _life(array, heirs) for array in allocated}


def _life(array: Buffer, heirs: list[tuple[Buffer, Buffer]]) -> int:
    """Each name has one forebear, so the heirs of a new array form a tree."""
    return 1 + max((_life(heir, heirs) for one, heir in heirs if one == array), default=0)
