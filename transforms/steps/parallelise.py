"""Sharing a loop among threads."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from tuner.transforms import build, dependences, walk
from tuner.transforms.bounds import hull
from tuner.transforms.expr import ITEMSIZE, ONE, THREADS, ZERO, Buffer, Const, Expr, Var
from tuner.transforms.ir import Body, Call, For, If, Let, Stmt, While
from tuner.transforms.loops import Refusal, extent, has_loops, loops_in, pinned, unordered
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import THREADED, Scope
from tuner.transforms.steps.panels import Panels, outermost
from tuner.transforms.steps.partials import Accumulator, privatised
from tuner.transforms.steps.schedule import Schedule, Step
from tuner.transforms.steps.shares import balanced, collapsed, next_level, uneven_work
from tuner.transforms.strides import lanes

SCHEDULES = ("static", "balanced", "cyclic", "dynamic")

_UNKNOWN_TRIPS = 16
_WORK_PER_PRIVATE_ELEMENT = 8
_NEGLIGIBLE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Parallelise(Step):
    """Run the outermost loop of an axis on all threads.

    static    each thread takes one contiguous share
    balanced  the same, but the shares of a triangle or of compressed rows hold equal work, and
              those of two perfectly nested loops are cut from both
    cyclic    threads take turns, `chunk` iterations each
    dynamic   an idle thread takes the next `chunk` iterations

    An innermost loop's chunks are counted in runs of 16 vectors. Where the shares of an inner
    loop never meet, each thread runs the loops around it too, for its own share.

    Accumulations go to partial results, which are combined in a fixed order. So that their number
    stays small, a dynamic loop that accumulates into an array is run cyclically.
    """

    loop: str
    schedule: Literal["static", "balanced", "cyclic", "dynamic"] = "static"
    chunk: int = 1

    name: ClassVar = "parallelise"
    role_fields: ClassVar = ("loop",)
    choices: ClassVar = {"schedule": SCHEDULES, "chunk": range(1, 4097)}

    def apply(self, schedule: Schedule) -> Schedule:
        axes, names = schedule.axes(self, self.loop), schedule.renamer()

        def rule(root: For, scope: Scope) -> Body | None:
            if not outermost((root,), axes):
                return None
            if scope.threaded or any(loop.kind in THREADED for loop in loops_in((root,))):
                raise Refusal(f"the nest of loop {root.var.name} is already parallel")
            if root.axis not in axes:
                lets: Body = ()
            else:
                lets, root = pinned(root, names)
            (changed,) = _single_threaded(unordered((root,)))
            assert isinstance(changed, For)
            panels = Panels.of(changed, outermost((changed,), axes), scope)
            return lets + self._shared(panels, schedule, names)

        return schedule.rewrite(self, rule)

    def describe(self) -> str:
        chunks = f" ({self.schedule}, chunks of {self.chunk})"
        how = {"static": "", "balanced": " (balanced)"}.get(self.schedule, chunks)
        return f"run the {self.loop} loop in parallel{how}"

    def _shared(self, panels: Panels, schedule: Schedule, names: Renamer) -> Body:
        root, scope, machine = panels.root, panels.scope, schedule.machine
        sums = [Accumulator.of(*found, root, scope) for found in sorted(panels.accumulated())]
        innermost = not any(has_loops(loop.body) for loop in panels.targets)
        work, parts = _work((root,), {}, root), names.var("parts")
        repeated = innermost and len(scope.facts.order) > len(schedule.scope.facts.order)
        if repeated and scope.facts.at_most(work, machine.l1):
            raise Refusal(f"loop {root.var.name} is too short for threads")
        even = self.schedule == "balanced" and _evened(panels, bool(sums), parts, names)
        if not (sums or panels.around or innermost or even or self.schedule == "cyclic"):
            if self.schedule == "dynamic":
                return (replace(root, kind="dynamic", width=self.chunk),)
            return (replace(root, kind="static"),)
        private = build.add(*(build.product(one.shape) for one in sums if one.shape))
        run = 16 * lanes(root.body, machine) if innermost else 1
        lets, loop = even or self._pieces(panels, parts, run, private != ZERO, names)
        allocs, combines = [], []
        for accumulator in sums:
            alloc, loop, combine = privatised(accumulator, loop, names)
            allocs.append(alloc)
            combines.append(combine)
        body: Body = (*lets, *allocs, loop, *combines)
        grain = build.add(machine.l1, build.mul(private, _WORK_PER_PRIVATE_ELEMENT))
        most = build.floordiv(work, grain)
        if private != ZERO:
            most = build.minimum(most, _affordable(sums, root))
        counted = Let(parts, build.minimum(build.maximum(most, 1), THREADS), span=root.span)
        if private != ZERO:
            return counted, If(build.less(ONE, parts), body, names.copy((root,)), span=root.span)
        if repeated:
            # Started again and again, a short loop would spend most of its time on its shares.
            long = build.less_equal(2 * machine.l1, work)
            return (If(long, (counted, *body), names.copy((root,)), span=root.span),)
        return counted, *body

    def _pieces(
        self, panels: Panels, parts: Var, run: int, arrays: bool, names: Renamer
    ) -> tuple[Body, For]:
        """A parallel loop from 0, each of whose iterations does some stretches of the nest."""
        part, length = names.var("part"), build.sub(panels.upper, panels.lower)
        loop = For(part, ZERO, parts, (), "static", span=panels.root.span)

        def stretch(number: Expr, size: Expr) -> Body:
            return panels.clipped(build.add(panels.lower, build.mul(number, size)), size)

        if self.schedule in ("static", "balanced"):
            share, step = names.var("share"), min(run, 16)
            size = build.mul(build.ceildiv(length, build.mul(parts, step)), step)
            let = Let(share, build.maximum(size, 0), span=loop.span)
            return (let,), replace(loop, body=stretch(part, share))
        size = Const(self.chunk * run)
        chunks = build.ceildiv(length, size)
        if self.schedule == "dynamic" and not arrays:
            return (), replace(loop, upper=chunks, kind="dynamic", body=stretch(part, size))
        turn = names.var("turn")
        body = stretch(build.add(build.mul(turn, parts), part), size)
        turns = For(turn, ZERO, build.ceildiv(chunks, parts), body, span=loop.span)
        return (), replace(loop, body=(turns,))


def _evened(panels: Panels, sums: bool, parts: Var, names: Renamer) -> tuple[Body, For] | None:
    """What finds shares of equal work and the loop over them, if even stretches might not be."""
    root, scope, part = panels.root, panels.scope, names.var("part")
    if panels.around:
        return None
    if work := uneven_work(root, scope):
        finding, body = balanced(root, work, part, parts, names)
    elif not sums and (inner := next_level(root)) and _is_parallel(inner, scope.inside(root)):
        finding, body = collapsed(root, inner, part, parts, names)
    else:
        return None
    return finding, For(part, ZERO, parts, body, "static", span=root.span)


def _is_parallel(loop: For, scope: Scope) -> bool:
    return dependences.kind(loop, scope) == "parallel"


def _affordable(sums: list[Accumulator], root: For) -> Expr:
    """How many copies of the accumulators fit in as much memory as the nest reads."""

    def size(buffer: Buffer, shape: tuple[Expr, ...]) -> Expr:
        return build.mul(build.product(shape), ITEMSIZE[buffer.dtype])

    loaded = walk.read((root,))
    inputs = (one for name, one in walk.free((root,)).items() if name in loaded)
    read = build.add(*(size(one, one.shape) for one in inputs if isinstance(one, Buffer)))
    each = build.add(*(size(one.buffer, one.shape) for one in sums))
    return build.floordiv(build.maximum(read, _NEGLIGIBLE_BYTES), build.maximum(each, 1))


def _single_threaded(body: Body) -> Body:
    """The statements with their library calls told to use one thread."""

    def restrain(stmt: Stmt) -> Body:
        if isinstance(stmt, Call) and stmt.args[:1] == (THREADS,):
            return (replace(stmt, args=(ONE, *stmt.args[1:])),)
        return (stmt,)

    return walk.rewrite_statements(body, restrain)


def _work(body: Body, ranges: dict[Var, tuple[Expr, Expr]], root: For) -> Expr:
    """Roughly how many operations the statements do, in terms of what is known before `root`."""
    total: list[Expr | int] = []
    for stmt in body:
        total.append(walk.count_nodes(*walk.expressions(stmt)))
        trips: Expr | int = _UNKNOWN_TRIPS if isinstance(stmt, While) else 1
        inside = ranges
        if isinstance(stmt, For):
            trips = _trips(stmt, ranges, root)
            inside = {**ranges, stmt.var: (stmt.lower, stmt.upper)}
        total += (build.mul(trips, _work(inner, inside, root)) for inner in walk.bodies(stmt))
    return build.add(*total)


def _trips(loop: For, ranges: dict[Var, tuple[Expr, Expr]], root: For) -> Expr | int:
    most = hull(extent(loop), ranges, upper=True)
    if most is None or walk.loads(most) or walk.variables(most).intersection(binders((root,))):
        return _UNKNOWN_TRIPS
    return most
