"""Masked iterations on whole arrays, run one point at a time until that point stops changing.

    for n in range(limit):               for each point:
        live = abs(z) < 2                    for n in range(limit):
        z[live] = z[live] ** 2 + c[live]         if not abs(z) < 2: break
        last[live] = n                           z = z ** 2 + c; last = n

A step that leaves a point as it was would do so again, if its masks do not depend on the counter.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from tuner.transforms import build, walk
from tuner.transforms.bounds import Facts
from tuner.transforms.expr import (
    BOOL,
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Buffer,
    Expr,
    Load,
    Op,
    Var,
    is_integer,
)
from tuner.transforms.inline import inline
from tuner.transforms.ir import (
    Alloc,
    Axes,
    Block,
    Body,
    Exit,
    For,
    If,
    Let,
    Map,
    Program,
    Stmt,
    Store,
    Update,
)
from tuner.transforms.loops import Changing, Refusal, addressed, wrapped
from tuner.transforms.rebinding import in_place
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, rewrite_loops

_LARGEST_TEST = 400
"""Nodes."""


def settled(program: Program) -> Program:
    names = Renamer(program.body, program.overlaps)
    known = Scope(Facts().assuming(*program.guards), program.overlaps)

    def rule(loop: For, scope: Scope) -> Body | None:
        try:
            steps = in_place(loop, scope, names)
            if not _is_whole_arrays(steps.loop):
                return None
            return steps.around(_Point(steps.loop, scope, names).nest())
        except Refusal:
            return None

    body = rewrite_loops(program.body, known, rule)
    return program if body == program.body else inline(replace(program, body=body))


def _is_whole_arrays(loop: For) -> bool:
    arrays = [stmt for stmt in loop.body if not isinstance(stmt, Let)]
    plain = all(isinstance(stmt, Map | Update) and stmt.axes for stmt in arrays)
    return plain and any(isinstance(stmt, Update) for stmt in arrays) and not addressed(loop.body)


class _Point:
    """One point's share of the loop. Each array that is updated is a scalar meanwhile."""

    def __init__(self, loop: For, scope: Scope, names: Renamer) -> None:
        self._loop, self._scope, self._names = loop, scope, names
        self._changing = Changing.within((loop,), scope)
        first = next(stmt for stmt in loop.body if isinstance(stmt, Update))
        self._axes: Axes = tuple((names.var("point"), extent) for _, extent in first.axes)
        self._index = tuple(ZERO if extent == ONE else var for var, extent in self._axes)
        self._nest = [For(var, ZERO, extent, (), span=loop.span) for var, extent in self._axes]
        self._state: dict[Load, Buffer] = {}
        self._held: dict[Expr, Expr] = {}
        """What stands for each element that the loop writes."""

    def nest(self) -> Body:
        loop, span = self._loop, self._loop.span
        extents = [extent for _, extent in self._axes]
        if self._changing.affects(loop.lower, loop.upper, *extents):
            raise Refusal("the loop changes its own extents")
        own = [self._at_point(stmt) for stmt in loop.body]
        for update in own:
            if isinstance(update, Update):
                self._keep(Load(update.buffer, update.index))
        label = self._names.name("settled")
        step = _until_still([new for stmt in own for new in self._scalar(stmt)], loop.var, label)
        body: Body = (
            *map(Alloc, self._state.values()),
            *(Store(scalar, (), at, span=span) for at, scalar in self._state.items()),
            Block(label, (replace(loop, body=step),), span=span),
            *(Store(at.buffer, at.index, Load(one), span=span) for at, one in self._state.items()),
        )
        return wrapped(self._nest, body)

    def _at_point(self, stmt: Stmt) -> Stmt:
        if not isinstance(stmt, Map | Update):
            return stmt
        if [extent for _, extent in stmt.axes] != [extent for _, extent in self._axes]:
            raise Refusal("the arrays differ in shape")
        same = walk.Substitution(dict(zip(walk.counters(stmt), self._index, strict=True)))
        return walk.map_parts(stmt, same.expr)

    def _keep(self, element: Load) -> None:
        name, counters = element.buffer.name, {var for var, _ in self._axes}
        moving = (at for at in element.index if walk.variables(at) & counters)
        told = [[atom for atom in build.linear(at)[0] if atom in counters] for at in moving]
        distinct = {atoms[0] for atoms in told if len(atoms) == 1} >= set(self._index) - {ZERO}
        rest = [
            atom for at in element.index for atom in build.linear(at)[0] if atom not in counters
        ]
        if not distinct or walk.variables(*rest) & counters or self._changing.affects(*rest):
            raise Refusal(f"points may share elements of {name}")
        if not reduce(Scope.inside, self._nest, self._scope).in_bounds(
            element.buffer, element.index
        ):
            raise Refusal(f"only its mask may keep an update inside {name}")
        shared = any(at.buffer.name == name and at != element for at in self._state)
        if shared or self._scope.sharing([name]) != {name} or name not in walk.free([self._loop]):
            raise Refusal(f"{name} is reached in more than one way")
        if element not in self._state:
            self._state[element] = scalar = Buffer(self._names.name(name), element.dtype)
            self._held[element] = Load(scalar)

    def _value(self, expr: Expr) -> Expr:
        for load in walk.loads(expr):
            if load.buffer.name in self._changing.names and load not in self._held:
                raise Refusal(f"a point needs other points of {load.buffer.name}")
        return walk.rewrite(expr, lambda node: self._held.get(node, node))

    def _scalar(self, stmt: Stmt) -> Body:
        if isinstance(stmt, Let):
            if any(load.buffer.name in self._changing.names for load in walk.loads(stmt.value)):
                raise Refusal("all points need one of them")
            return (stmt,)
        if isinstance(stmt, Map):
            var = self._names.var(stmt.out.name, stmt.out.dtype)
            let = Let(var, self._value(stmt.value), span=stmt.span)
            self._held[Load(stmt.out, self._index)] = var
            return (let,)
        assert isinstance(stmt, Update)
        scalar, value = self._state[Load(stmt.buffer, stmt.index)], self._value(stmt.value)
        if stmt.accumulate:
            value = build.op(build.ACCUMULATIONS[stmt.accumulate], (Load(scalar), value))
        matters, value = _change(Load(scalar), value)
        mask = self._value(stmt.mask)
        if mask != TRUE and any(load.index for load in walk.loads(matters)):
            matters = build.choose(mask, matters, FALSE)
        store = Store(scalar, (), value, span=stmt.span)
        return (If(build.all_of(mask, matters), (store,), span=stmt.span),)


def _change(old: Load, new: Expr) -> tuple[Expr, Expr]:
    """A condition without which `new` is `old`, and what `new` is under it."""
    if isinstance(new, Op) and new.name in ("select", "choose") and old in new.args[1:]:
        test, chosen, other = new.args
        return (test, chosen) if other == old else (build.negate(test), other)
    if old.dtype == BOOL:
        return build.compare("not_equal", new, old), new
    for node in walk.operands(new) if is_integer(old.dtype) else ():
        is_flag = isinstance(node, Op) and node.name == "cast" and node.args[0].dtype == BOOL
        if is_flag and new == build.op("add", (old, node)):
            return walk.operands(node)[0], build.op("add", (old, build.const(1, old.dtype)))
    return TRUE, new


def _until_still(step: list[Stmt], counter: Var, label: str) -> Body:
    """The step, with a test before its first store of whether any would be reached."""
    first = next(position for position, stmt in enumerate(step) if isinstance(stmt, If))
    moving, later, tests = {counter}, dict[Var, Expr](), list[Expr]()
    for position, stmt in enumerate(step):
        value = walk.substitute(walk.expressions(stmt)[0], later)
        if walk.count_nodes(value) > _LARGEST_TEST:
            raise Refusal("the test would cost too much")
        if not isinstance(stmt, Let):
            tests.append(value)
        elif position > first:
            later[stmt.var] = value
        elif walk.variables(value) & moving:
            moving.add(stmt.var)
    if TRUE in tests or walk.variables(*tests) & moving:
        raise Refusal("a point may change at any time")
    if any(walk.loads(*load.index) for load in walk.loads(*tests)):
        raise Refusal("a subscript may be out of range before its time")
    changes = build.any_of(*tests)

    def unguarded(position: int, stmt: Stmt) -> Body:
        is_implied = isinstance(stmt, If) and stmt.condition == changes
        is_fresh = position == 0 or not walk.loads(changes)
        return walk.bodies(stmt)[0] if is_implied and is_fresh else (stmt,)

    rest = (new for position, stmt in enumerate(step[first:]) for new in unguarded(position, stmt))
    return (*step[:first], If(build.negate(changes), (Exit(label),)), *rest)
