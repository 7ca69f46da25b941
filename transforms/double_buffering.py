"""Swapping two arrays in each step of a loop, where the program copies one into the other.

    t = f(u); u[box] = t              the new values are computed straight into the spare array
    old = u.copy(); u[box] = f(old)   `u` itself is the old array
    new[box] = f(u); u[:] = new       `new` is the spare array

Only the margins around the box are still copied. On every way out, `u` is back in its own memory.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

from tuner.transforms import aliasing, boxes, build, walk
from tuner.transforms.boxes import Filling, Margins
from tuner.transforms.expr import BOOL, FALSE, POINTER, ZERO, Address, Buffer, Const, Expr, Load
from tuner.transforms.ir import (
    Alias,
    Alloc,
    Block,
    Body,
    Call,
    Exit,
    For,
    If,
    Let,
    Program,
    Return,
    Stmt,
    Store,
    While,
)
from tuner.transforms.loops import addressed, checks, exposed_buffers, relocated, unordered
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope


@dataclass(frozen=True, slots=True)
class _Plan:
    """How the statement at `copy` in a loop's body is done away with.

    `state` changes sides at `flip`. `other` stands for its new side if `ahead`, else for the old,
    `shift` elements further on. With `keeps_frame`, `other` has margins that outlast the step.
    """

    state: Buffer
    other: Buffer
    copy: int
    flip: int
    margins: Margins
    ahead: bool
    shift: tuple[int, ...]
    keeps_frame: bool = False

    def shifted(self, index: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(map(build.add, index, self.shift))


def double_buffered(program: Program, scope: Scope, names: Renamer) -> Program:
    body = _Swapper(program, scope, names).block(program.body, frozenset(), False)
    if body == program.body:
        return program
    changed = replace(program, body=body)
    return replace(changed, overlaps=aliasing.renewed(changed))


class _Swapper:
    def __init__(self, program: Program, scope: Scope, names: Renamer) -> None:
        self._scope, self._names = scope, names
        inside = list(walk.statements(program.body))
        self._allocated = {stmt.buffer.name for stmt in inside if isinstance(stmt, Alloc)}
        self._exposed = exposed_buffers(program.body, program.overlaps)
        self._calls_python = any(map(_is_host_call, inside))

    def block(self, body: Body, private: frozenset[str], repeated: bool) -> Body:
        """Arrays in `private` belong to one iteration of a loop that swaps would make serial."""
        result: list[Stmt] = []
        if repeated:
            private |= {stmt.buffer.name for stmt in body if isinstance(stmt, Alloc)}
        for position, stmt in enumerate(body):
            inner = repeated or isinstance(stmt, For)
            stmt = walk.map_bodies(stmt, lambda b: self.block(b, private, inner))  # noqa: B023
            afterwards: Body = ()
            while isinstance(stmt, For | While):
                plan = self._plan(stmt, private, (tuple(result), body[position + 1 :]))
                if plan is None:
                    break
                before, stmt, after = _Rewrite(plan, stmt, self._scope, self._names).parts()
                result += before
                afterwards += after
            result += (stmt, *afterwards)
        return tuple(result)

    def _plan(
        self, loop: For | While, private: frozenset[str], around: tuple[Body, Body]
    ) -> _Plan | None:
        def is_scratch(buffer: Buffer) -> bool:
            """Whether nothing sees it after the loop."""
            own = Alloc(buffer) in loop.body
            unused = own or (Alloc(buffer) in around[0] and buffer.name not in walk.free(around[1]))
            return unused and buffer.name not in self._exposed

        for plan in _plans(loop.body):
            if (
                plan.state.name not in private
                and is_scratch(plan.other)
                and self._may_move(plan.state, loop)
            ):
                return plan
        return None

    def _may_move(self, state: Buffer, loop: For | While) -> bool:
        """Whether nothing in the loop can tell where the array is."""
        if state.strides is not None or all(isinstance(size, Const) for size in state.shape):
            return False
        local = {thing.name for thing in binders((loop,))}
        others = self._scope.sharing([state.name]) - {state.name}
        if state.name in local | addressed((loop,)) or others & (local | walk.free((loop,)).keys()):
            return False
        may_fail = checks(loop.body) or any(map(_is_host_call, walk.statements(loop.body)))
        return state.name in self._allocated or not (may_fail and self._calls_python)


def _is_host_call(stmt: Stmt) -> bool:
    return isinstance(stmt, Call) and stmt.routine == "host"


def _users(buffer: Buffer, body: Body) -> list[int]:
    return [k for k, stmt in enumerate(body) if buffer.name in walk.free([stmt])]


def _plans(body: Body) -> Iterator[_Plan]:
    for at, stmt in enumerate(body):
        if (copy := Filling.of(stmt)) and (source := copy.source):
            yield from filter(
                None, (kind(body, at, copy, *source) for kind in (_renewal, _snapshot))
            )


def _renewal(body: Body, at: int, copy: Filling, new: Buffer, taken: Margins) -> _Plan | None:
    """The plan for `state[box] = new[...]`."""
    state, users = copy.store.buffer, _users(new, body)
    shift = tuple(ours - theirs for (ours, _), (theirs, _) in zip(copy.margins, taken, strict=True))
    if users[-1] != at or len(users) < 2:
        return None
    plan = _Plan(state, new, at, at, copy.margins, True, shift)
    whole = not any(map(any, taken))
    if Alloc(new) in body:
        return plan if whole else None
    first = Filling.of(body[users[0]])
    if not first or first.store.buffer != new or new.name in walk.read([body[users[0]]]):
        return None
    if new.shape != state.shape or any(shift):
        return None
    if copy.is_whole:
        return replace(plan, margins=first.margins, keeps_frame=True)
    return plan if len(users) == 2 and first.margins == taken else None


def _snapshot(body: Body, at: int, copy: Filling, state: Buffer, taken: Margins) -> _Plan | None:
    """The plan for `old[...] = state`, which is next written by a nest that fills a box of it."""
    old = copy.store.buffer
    if not copy.is_whole or any(map(any, taken)) or _users(old, body)[0] != at:
        return None
    writers = (k for k in range(at + 1, len(body)) if state.name in walk.written([body[k]]))
    flip = next(writers, None)
    filling = None if flip is None else Filling.of(body[flip])
    if flip is None or filling is None or old.name in walk.written(body[at + 1 :]):
        return None
    exprs = (expr for stmt in walk.statements([body[flip]]) for expr in walk.expressions(stmt))
    if any(one.buffer == state and one.index != filling.store.index for one in walk.loads(*exprs)):
        return None
    return _Plan(state, old, at, flip, filling.margins, False, (0,) * len(taken))


class _Rewrite:
    def __init__(self, plan: _Plan, loop: For | While, scope: Scope, names: Renamer) -> None:
        self._plan, self._loop, self._scope, self._names = plan, loop, scope, names
        self._span, state = loop.body[plan.copy].span, plan.state
        self._exposed = addressed(loop.body)
        self._reuses = Alloc(plan.other) not in loop.body and plan.other.shape == state.shape
        self._spare = plan.other if self._reuses else self._like(state, "spare")
        writers = [k for k, stmt in enumerate(loop.body) if state.name in walk.written([stmt])]
        self._steady = not plan.keeps_frame and all(map(self._fills_box, writers))
        """Whether the margins never change, so that one copy of them before the loop will do."""
        # A later nest that fills the box anew may as well change sides too. Then it need not wait
        # for those that still read the old values.
        later = (k for k in writers if k > plan.flip and plan.ahead and self._steady)
        self._flips = [
            plan.flip,
            *(k for k in later if state.name not in walk.read([loop.body[k]])),
        ]
        self._swaps = len(self._flips) % 2 == 1
        self._old = self._like(state, "old") if self._swaps else state
        self._new = self._like(state, "new") if self._swaps else self._spare
        self._cells = [Buffer(names.name(side), POINTER) for side in ("old_at", "new_at")]
        self._moved = Buffer(names.name("moved"), BOOL)

    def _like(self, buffer: Buffer, role: str) -> Buffer:
        return replace(buffer, name=self._names.name(f"{buffer.name.split('__')[0]}_{role}"))

    def _fills_box(self, position: int) -> bool:
        filling = Filling.of(self._loop.body[position])
        return filling is not None and filling.margins == self._plan.margins

    def parts(self) -> tuple[Body, Stmt, Body]:
        """What goes before the loop, the loop, and what goes after it."""
        state, span, body = self._plan.state, self._span, self._step()
        before: Body = () if self._reuses else (Alloc(self._spare, span=span),)
        before += self._frame(self._spare, state) if self._steady else ()
        if not self._swaps:
            return before, replace(self._loop, body=unordered(body)), ()
        before += tuple(Alloc(cell, span=span) for cell in (*self._cells, self._moved))
        before += (*self._point(state, self._spare), Store(self._moved, (), FALSE, span=span))
        sides = zip((self._old, self._new), self._cells, strict=True)
        body = (
            *(Alias(side, Load(cell), span=span) for side, cell in sides),
            *body,
            *self._point(self._new, self._old),
            Store(self._moved, (), build.negate(Load(self._moved)), span=span),
        )
        after = self._returned(flipped=False) if isinstance(self._loop, For) else ()
        return before, replace(self._loop, body=unordered(body)), after

    def _point(self, old: Buffer, new: Buffer) -> Body:
        corner = (ZERO,) * len(old.shape)
        pairs = zip(self._cells, (old, new), strict=True)
        return tuple(Store(cell, (), Address(at, corner), span=self._span) for cell, at in pairs)

    def _frame(self, target: Buffer, source: Buffer) -> Body:
        sides = boxes.frame(target.shape, self._plan.margins, self._scope.facts)
        return tuple(boxes.copy(target, source, side, self._names, self._span) for side in sides)

    def _returned(self, flipped: bool) -> Body:
        """Puts the state back in its own memory, if it is not there."""
        state, moved = self._plan.state, Load(self._moved) if self._swaps else FALSE
        away = build.negate(moved) if flipped else moved
        back = boxes.copy(state, self._spare, boxes.whole(state.shape), self._names, self._span)
        return () if away == FALSE else (If(away, (back,), span=self._span),)

    def _absorbed(self) -> dict[_Plan, Buffer]:
        """The copies that vanish, each with the side that its other array becomes."""
        plan, body = self._plan, self._loop.body
        found = {plan: self._new if plan.ahead else self._old}
        for count, (previous, at) in enumerate(pairwise(self._flips)):
            for later in _plans(body):
                own = later.copy == at and later.ahead and Alloc(later.other) in body
                if (
                    own
                    and later.other.name not in self._exposed
                    and _users(later.other, body)[0] > previous
                ):
                    found[later] = self._new if count % 2 else self._old
        return found

    def _step(self) -> Body:
        plan, old, new, absorbed = self._plan, self._old, self._new, self._absorbed()
        result: list[Stmt] = []
        flipped = False

        def across(stmt: Stmt) -> Body:
            side = old if flipped else new
            return (replace(stmt, buffer=side) if isinstance(stmt, Store) else stmt,)

        for position, stmt in enumerate(self._loop.body):
            if not any(position == one.copy or stmt == Alloc(one.other) for one in absorbed):
                part = relocated((stmt,), plan.state, new if flipped else old, tuple)
                part = walk.rewrite_statements(part, across) if position in self._flips else part
                for one, side in absorbed.items():
                    if one.other.name in walk.free([stmt]):
                        part = relocated(part, one.other, side, one.shifted)
                result += self._with_exits_prepared(part, flipped)
            if position == plan.flip and not self._steady:
                result += self._frame(old, new) if plan.keeps_frame else self._frame(new, old)
            flipped ^= position in self._flips
        return tuple(result)

    def _with_exits_prepared(self, body: Body, flipped: bool) -> Body:
        labels = {stmt.label for stmt in walk.statements(body) if isinstance(stmt, Block)}

        def rule(stmt: Stmt) -> Body:
            if isinstance(stmt, Exit) and stmt.label not in labels:
                return (*self._returned(flipped), stmt)
            if isinstance(stmt, Return):
                # Its values may be loads from either side, and the copy overwrites one of them.
                values = [
                    Let(self._names.var("value", v.dtype), v)
                    for v in stmt.values
                    if v.dtype != POINTER
                ]
                named = {let.value: let.var for let in values}
                words = tuple(named.get(value, value) for value in stmt.values)
                return (*values, *self._returned(flipped), replace(stmt, values=words))
            return (stmt,)

        return walk.rewrite_statements(body, rule)
