"""Time tiles: many steps of a stencil on one part of its arrays, while it is in the cache."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import ClassVar

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import INDEX, POINTER, ZERO, Address, Buffer, Const, Expr, Load, Var
from tuner.transforms.ir import Alias, Alloc, Body, Check, For, Let, Stmt, Store
from tuner.transforms.loops import Changing, Refusal, checks, extent, has_loops, unordered
from tuner.transforms.pivoting import Pivoting
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope
from tuner.transforms.stepping import Stepping
from tuner.transforms.steps.pivot_blocks import in_blocks
from tuner.transforms.steps.schedule import Schedule, Step
from tuner.transforms.steps.trapezoids import Trapezoids


@dataclass(frozen=True, slots=True)
class TimeTile(Step):
    """Skew a time loop, and run up to `steps` steps at once in a wave through each thread's share.

    The wave advances by `chunk` quarters of the first-level cache at a time. The scalar work of
    those steps runs first, and leaves in tables the values and the arrays that each step uses.
    A loop over pivots needs no wave: each row takes all the steps at once.
    """

    steps: int = 16
    chunk: int = 8

    name: ClassVar = "time_tile"
    choices: ClassVar = {"steps": range(1, 257), "chunk": range(1, 257)}

    def apply(self, schedule: Schedule) -> Schedule:
        names = schedule.renamer()

        def rule(loop: For, scope: Scope) -> Body | None:
            if scope.threaded or not loop.axis or not has_loops(loop.body):
                return None
            if not dependences.is_sweep(loop, scope):
                raise Refusal(f"loop {loop.var.name} does not step through time")
            with suppress(Refusal):
                return in_blocks(Pivoting.of(loop, scope, names), self.steps, scope, names)
            stepping = Stepping.of(loop, scope)
            most = build.minimum(self.steps, extent(loop))
            chunk = self.chunk * schedule.machine.l1 // 4
            tiles = Trapezoids(stepping.chain, most, chunk, schedule.machine, names)
            return _Blocks(stepping, self.steps, names).around(tiles, scope)

        return schedule.rewrite(self, rule)

    def describe(self) -> str:
        return f"tile time by {self.steps} steps (a wave of {self.chunk / 4:g} L1)"


class _Blocks:
    """The time loop in blocks of steps."""

    def __init__(self, stepping: Stepping, most: int, names: Renamer) -> None:
        self._stepping, self._loop, self._names = stepping, stepping.loop, names
        self._start = names.var("start")
        self._needed = walk.free(stage.stmt for stage in stepping.chain.stages)
        self._homes: dict[Buffer, list[Buffer]] = {
            array: [replace(array, name=names.name(array.name)) for _ in range(life)]
            for array, life in stepping.lives.items()
            if life > 1
        }
        self._tables: dict[str, Buffer] = {}
        for stmt in reversed(stepping.steering):
            thing = walk.defined(stmt)
            if thing is None or thing.name not in self._needed:
                continue
            if isinstance(stmt, Let) and stmt.var.dtype == INDEX and not walk.loads(stmt.value):
                self._needed |= walk.free([stmt])
            elif isinstance(stmt, Let | Alias) or thing in self._homes:
                dtype = thing.dtype if isinstance(stmt, Let) else POINTER
                table = Buffer(names.name("steps"), dtype, (Const(most),), space="register")
                self._tables[thing.name] = table
            elif thing not in stepping.lives:
                raise Refusal(f"the scalar {thing.name} belongs to one step")

    def around(self, tiles: Trapezoids, scope: Scope) -> Body:
        loop, lives = self._loop, self._stepping.lives
        block, count = self._names.var("block"), self._names.var("count")
        early, steering = self._with_early_checks(scope)
        body = (
            Let(self._start, build.add(loop.lower, build.mul(block, tiles.depth))),
            Let(count, build.minimum(tiles.depth, build.sub(loop.upper, self._start))),
            *map(Alloc, self._tables.values()),
            self._steered(steering, count),
            *tiles.passes(count, self._prologue, scope),
        )
        arrays = (home for array in lives for home in self._homes.get(array, [array]))
        blocks = For(block, ZERO, build.ceildiv(extent(loop), tiles.depth), body, span=loop.span)
        return (*early, *tiles.lets, *map(Alloc, arrays), blocks)

    def _with_early_checks(self, scope: Scope) -> tuple[Body, Body]:
        """Checks that need only the step's number all run first, so no argument has to be saved."""
        steering = self._stepping.steering
        stored = Changing(frozenset(scope.sharing(walk.written(self._loop.body))))
        early: list[Stmt] = []
        for stmt in steering:
            if isinstance(stmt, Let | Check) and not stored.affects(*walk.expressions(stmt)):
                early.append(stmt)
            elif thing := walk.defined(stmt):
                stored = Changing(stored.names | {thing.name})
        if not checks(early) or len(checks(early)) < len(checks(steering)):
            return (), unordered(steering)
        ahead = self._names.copy((replace(self._loop, body=unordered(tuple(early)), axis=""),))
        return ahead, tuple(stmt for stmt in steering if not isinstance(stmt, Check))

    def _steered(self, steering: Body, count: Var) -> Stmt:
        step, loop = self._names.var("step"), self._loop
        body: list[Stmt] = [Let(loop.var, build.add(self._start, step))]
        for stmt in steering:
            if isinstance(stmt, Alloc) and stmt.buffer in self._stepping.lives:
                if stmt.buffer not in self._homes:
                    continue
                stmt = Alias(stmt.buffer, self._turn(self._homes[stmt.buffer]), span=stmt.span)
            body.append(stmt)
            if (thing := walk.defined(stmt)) and thing.name in self._tables:
                value = thing if isinstance(thing, Var) else _corner(thing)
                body.append(Store(self._tables[thing.name], (step,), value))
        return self._names.copy((For(step, ZERO, count, tuple(body), span=loop.span),))[0]

    def _turn(self, homes: list[Buffer]) -> Expr:
        turn = build.mod(build.sub(self._loop.var, self._loop.lower), len(homes))
        chosen: Expr = _corner(homes[0])
        for number, home in enumerate(homes[1:], 1):
            chosen = build.choose(build.equal(turn, number), _corner(home), chosen)
        return chosen

    def _prologue(self, step: Var) -> Body:
        body: list[Stmt] = [Let(self._loop.var, build.add(self._start, step))]
        for stmt in self._stepping.steering:
            thing = walk.defined(stmt)
            if thing and thing.name in self._tables:
                value = Load(self._tables[thing.name], (step,))
                body.append(Let(thing, value) if isinstance(thing, Var) else Alias(thing, value))
            elif isinstance(stmt, Let) and stmt.var.name in self._needed:
                body.append(stmt)
        return tuple(body)


def _corner(array: Buffer) -> Address:
    return Address(array, (ZERO,) * len(array.shape))
