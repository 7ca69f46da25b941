"""Nests that hand each other neighbouring elements only, along one direction.

Such a chain can be run a stretch at a time, each stage a little behind the one that feeds it.
That is the ground for pipelines and for time tiles.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tuner.transforms import build, dependences, walk
from tuner.transforms.accesses import READ, WRITE
from tuner.transforms.alignment import Alignment, align
from tuner.transforms.expr import ITEMSIZE, ZERO, Buffer, Expr, Var
from tuner.transforms.ir import Alloc, Body, Check, For, If, Let, Stmt, Store
from tuner.transforms.loops import Refusal, clipped, coefficient, has_loops, is_tiny, retired
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope
from tuner.transforms.uses import FARTHEST, Reach, Use, greatest, reach, unwrapped, uses


@dataclass(frozen=True, slots=True)
class Touch:
    """Where a stage uses a group of arrays, relative to its own position."""

    group: str
    writes: bool
    reach: Reach


@dataclass(frozen=True, slots=True)
class Stage:
    """A statement whose `loops` run along the chain: see `place`.

    Without such loops, `spot` is the part of the statement that has one position, `position`.
    """

    stmt: Stmt
    touches: tuple[Touch, ...]
    loops: tuple[For, ...] = ()
    scale: int = 1
    spot: Stmt | None = None
    position: Expr | None = None

    def place(self, loop: For, counter: Expr) -> Expr:
        """The position of one iteration. Loops that start a few apart are taken as level."""
        ahead = build.integer_of(build.sub(loop.lower, self.loops[0].lower)) or 0
        return build.mul(build.sub(counter, ahead), self.scale)

    def clipped(self, first: Expr, stop: Expr, names: Renamer) -> Body:
        """The work at the positions from `first` to `stop`."""
        if self.position is None:

            def limits(loop: For) -> tuple[Expr, ...]:
                offsets = (build.sub(end, self.place(loop, ZERO)) for end in (first, stop))
                return tuple(build.ceildiv(offset, self.scale) for offset in offsets)

            return clipped((self.stmt,), {loop.var: limits(loop) for loop in self.loops})
        # A loop of at most one trip. An `if` might become a mask, and then touch others' elements.
        assert self.spot is not None
        lower = build.maximum(self.position, first)
        upper = build.minimum(build.add(self.position, 1), stop)
        once = For(names.var("once"), lower, upper, (self.spot,), span=self.spot.span)
        if self.spot is self.stmt:
            return (once,)
        return retired(
            walk.rewrite_statements((self.stmt,), lambda s: (once if s == self.spot else s,))
        )

    def needs(self, earlier: Stage) -> Reach | None:
        """The positions of `earlier` that must have run before this one's, relative to it."""
        found: Reach | None = None
        for ours in self.touches:
            for theirs in earlier.touches:
                if ours.group == theirs.group and (ours.writes or theirs.writes):
                    a, b = theirs.reach, ours.reach
                    span = Reach(b.low - a.high, b.high - a.low)
                    found = span | (found or span)
        return found


@dataclass(frozen=True, slots=True)
class Chain:
    """`dimensions` has the groups that lie along the chain, and `totals` what is only added to.

    The positions are about those from 0 to `length`, with `row_bytes` of data at each. Stages keep
    to their `touches` except within `margin` of either end, where they may wrap around.
    """

    stages: tuple[Stage, ...]
    dimensions: Mapping[str, int]
    totals: frozenset[tuple[str, str]]
    length: Expr
    margin: int
    row_bytes: Expr
    is_scaled: bool

    @property
    def is_innermost(self) -> bool:
        """Whether the stages run along it with their innermost loops."""
        return not any(has_loops(loop.body) for stage in self.stages for loop in stage.loops)

    @staticmethod
    def of(
        work: Sequence[Stmt],
        scope: Scope,
        groups: Mapping[str, str] | None = None,
        time: For | None = None,
    ) -> Chain:
        """Along the outermost direction that will do. Raises `Refusal` if none will.

        `groups` names alike the arrays that take turns in the steps of the loop `time`.
        """
        analysis = _Analysis(work, scope, groups or {}, time)
        refusal = Refusal("there is no loop to follow")
        for seed in analysis.seeds():
            try:
                return analysis.along(align(analysis.uses, analysis.groups, seed))
            except Refusal as error:
                refusal = error
        raise refusal


def is_streaming(stmt: Stmt, scope: Scope) -> bool:
    """Whether it passes over its arrays, rather than combining each part with many others."""
    found = uses(stmt, scope.facts)
    widest: dict[tuple[Var, ...], bool] = {}
    for use in found:
        counters = tuple(loop.var for loop in use.loops if not _is_short(loop))
        alone = (walk.variables(subscript).intersection(counters) for subscript in use.index)
        covered = {var for part in alone if len(part) == 1 for var in part}
        widest[counters] = widest.get(counters, False) or covered.issuperset(counters)
    deepest = max(map(len, widest), default=0)
    return all(covers for counters, covers in widest.items() if len(counters) == deepest)


def _is_short(loop: For) -> bool:
    trips = build.integer_of(build.sub(loop.upper, loop.lower))
    return trips is not None and trips <= 9


class _Analysis:
    def __init__(
        self, work: Sequence[Stmt], scope: Scope, groups: Mapping[str, str], time: For | None
    ) -> None:
        for stmt in walk.statements(work):
            plain = isinstance(stmt, For | If | Let | Alloc | Store)
            if not plain and not (isinstance(stmt, Check) and stmt.deferrable):
                raise Refusal("a stage holds more than loops, branches and assignments")
            if isinstance(stmt, For) and stmt.kind != "serial":
                raise Refusal(f"loop {stmt.var.name} is already {stmt.kind}")
        self._work, self._scope, self._time = work, scope, time
        self.uses = [uses(stmt, scope.facts) for stmt in work]
        used = {use.buffer.name for found in self.uses for use in found}
        changed = {groups.get(name, name) for name in walk.written(work)}
        self.groups = {n: group for n in used if (group := groups.get(n, n)) in changed}
        for name in self.groups:
            if others := scope.sharing([name]) & used - {name}:
                raise Refusal(f"{name} may share memory with {min(others)}")
        self._bound = {thing.name for thing in binders((time,) if time else tuple(work))}
        self._ends: list[Expr] = []

    def seeds(self) -> Iterator[tuple[int, For]]:
        """The loops of the heaviest nest, from the outside in."""
        weights = [
            (max((len(u.loops) for u in found), default=0), len(found)) for found in self.uses
        ]
        number = max(range(len(weights)), key=weights.__getitem__, default=None)
        if number is not None:
            path = max((use.loops for use in self.uses[number]), key=len, default=())
            yield from ((number, loop) for loop in path if not is_tiny(loop))

    def along(self, alignment: Alignment) -> Chain:
        self._ends = []
        stages, stray = [], []
        for stmt, found, loops, scale in zip(
            self._work, self.uses, alignment.loops, alignment.loop_scales, strict=True
        ):
            private = {thing.name for loop in loops for thing in binders(loop.body)}
            shared = [
                u for u in found if u.buffer.name in self.groups and u.buffer.name not in private
            ]
            lying = [u for u in shared if self.groups[u.buffer.name] in alignment.dimensions]
            stray += [
                (u, loops) for u in shared if self.groups[u.buffer.name] not in alignment.dimensions
            ]
            if loops:
                stages.append(self._sweep(stmt, lying, loops, scale, alignment))
            else:
                stages.append(self._point(stmt, lying, alignment))
        is_scaled = max((*alignment.loop_scales, *alignment.array_scales.values())) > 1
        length, margin = self._extent(alignment)
        if margin and is_scaled:
            raise Refusal("stages wrap around, and go at different paces")
        totals, row = self._totals(stray), self._row_bytes(stages)
        return Chain(tuple(stages), alignment.dimensions, totals, length, margin, row, is_scaled)

    def _placed(self, use: Use, alignment: Alignment) -> Expr:
        group = self.groups[use.buffer.name]
        return build.mul(use.index[alignment.dimensions[group]], alignment.array_scales[group])

    def _sweep(
        self, stmt: Stmt, lying: list[Use], loops: tuple[For, ...], scale: int, alignment: Alignment
    ) -> Stage:
        _require_repeatable((stmt,), loops)
        reaches: dict[tuple[str, bool], set[Reach]] = {}
        wrapping, stage = set(), Stage(stmt, (), loops, scale)
        for use in lying:
            name = use.buffer.name
            around = [loop for loop in use.loops if any(loop is one for one in loops)]
            use, wrap = unwrapped(use, alignment.dimensions[self.groups[name]])
            position = stage.place(around[0], around[0].var) if len(around) == 1 else None
            found = position and reach(build.sub(self._placed(use, alignment), position), use.facts)
            if not found:
                raise Refusal(f"a stage uses more of {name} than its neighbourhood")
            if wrap:
                self._note_wrap(*wrap, use)
                wrapping.add(name)
            reaches.setdefault((name, use.mode != READ), set()).add(found)
        if not _are_apart(reaches, wrapping, scale) and not self._is_parallel(stmt, loops):
            raise Refusal(f"loop {loops[0].var.name} carries a dependence")
        touches = (Touch(self.groups[n], w, r) for (n, w), found in reaches.items() for r in found)
        return replace(stage, touches=_merged(touches))

    def _is_parallel(self, stmt: Stmt, loops: tuple[For, ...]) -> bool:
        alone = len(loops) == 1 and loops[0] is stmt
        return alone and dependences.kind(loops[0], self._scope) == "parallel"

    def _note_wrap(self, value: Expr, period: Expr, use: Use) -> None:
        below, above = (
            greatest(e, use.facts) for e in (build.sub(0, value), build.sub(value, period))
        )
        if below is None or above is None:
            raise Refusal(f"{use.buffer.name} wraps around by an unknown amount")
        spill = max(below, above + 1, 0)
        self._ends += (period, build.sub(period, spill), build.const(spill))

    def _point(self, stmt: Stmt, lying: list[Use], alignment: Alignment) -> Stage:
        if not lying:
            raise Refusal("a statement has nothing to do with the others")
        position = self._placed(max(lying, key=lambda use: use.mode != READ), alignment)
        if any(load.buffer.name in self.groups for load in walk.loads(position)):
            raise Refusal("the place of a statement changes with the data")
        spot, inner = stmt, {thing.name for thing in binders((stmt,))}
        if walk.loads(position) or inner & {var.name for var in walk.variables(position)}:
            spot = lying[0].stmt
            stores = [one for one in walk.statements((stmt,)) if isinstance(one, Store | Check)]
            if stores != [spot] or any(use.stmt is not spot for use in lying):
                raise Refusal("a gather or scatter does more than one thing")
            if len(lying) > 1 or any(
                getattr(node, "name", "") == "choose"
                for node in walk.subexpressions(*walk.expressions(spot))
            ):
                raise Refusal("a gather or scatter uses more than one element")
        places = [self._placed(use, alignment) for use in lying]
        offsets = [
            reach(build.sub(at, position), use.facts) for at, use in zip(places, lying, strict=True)
        ]
        if not all(offsets):
            self._ends += places
            return Stage(stmt, (), spot=spot, position=position)
        touches = (
            Touch(self.groups[use.buffer.name], use.mode != READ, offset)
            for use, offset in zip(lying, offsets, strict=True)
            if offset
        )
        return Stage(stmt, _merged(touches), spot=spot, position=position)

    def _is_known(self, *exprs: Expr) -> bool:
        """Whether they have a value before the chain begins."""
        return not walk.loads(*exprs) and all(
            v.name not in self._bound for v in walk.variables(*exprs)
        )

    def _extent(self, alignment: Alignment) -> tuple[Expr, int]:
        """The chain's length, and how far from its ends the irregular uses are."""
        sizes = (
            build.mul(use.buffer.shape[alignment.dimensions[group]], alignment.array_scales[group])
            for found in self.uses
            for use in found
            if (group := self.groups.get(use.buffer.name, "")) in alignment.dimensions
        )
        length = next(filter(self._is_known, sizes), None)
        if length is None:
            raise Refusal("no array of a known size lies along the loop")
        margin = 0
        for place in self._ends:
            distances = map(build.integer_of, (place, build.sub(length, place)))
            near = [abs(d) for d in distances if d is not None and abs(d) <= 2 * FARTHEST]
            if not near:
                raise Refusal("a statement joins places that are far apart")
            margin = max(margin, min(near) + 1)
        return length, margin

    def _totals(self, stray: list[tuple[Use, tuple[For, ...]]]) -> frozenset[tuple[str, str]]:
        """What lies across the chain may be accumulated into, or have each element written once."""
        totals = set()
        for use, loops in stray:
            name = use.buffer.name
            modes = [
                one.mode for one, _ in stray if self.groups[one.buffer.name] == self.groups[name]
            ]
            if (
                use.mode not in (READ, WRITE)
                and set(modes) == {use.mode}
                and name not in self._bound
            ):
                totals.add((name, use.mode))
            elif modes != [WRITE] or loops or not self._is_written_once(use):
                raise Refusal(f"{name} ties all places of the loop together")
        return frozenset(totals)

    def _is_written_once(self, use: Use) -> bool:
        counters = {loop.var for loop in (*use.loops, self._time) if loop}
        own = set()
        for subscript in use.index:
            for var in counters:
                factor = coefficient(subscript, var)
                if factor and self._is_known(build.sub(subscript, build.mul(var, factor))):
                    own.add(var)
        return own == counters and use.buffer.name not in self._bound

    def _row_bytes(self, stages: Sequence[Stage]) -> Expr:
        rows: dict[Buffer, Expr] = {}
        for stage, found in zip(stages, self.uses, strict=True):
            counters = {loop.var for loop in stage.loops}
            for use in found:
                pairs = zip(use.index, use.buffer.shape, strict=True)
                rest = [size for at, size in pairs if not walk.variables(at) & counters]
                if len(rest) < len(use.index) and self._is_known(*rest):
                    rows[use.buffer] = build.mul(build.product(rest), ITEMSIZE[use.buffer.dtype])
        return build.maximum(build.add(*rows.values()), 1)


def _require_repeatable(body: Body, loops: tuple[For, ...]) -> None:
    """What is around the loops runs again for each stretch."""
    for stmt in body:
        if not any(stmt is loop for loop in loops):
            if isinstance(stmt, Store | Check):
                raise Refusal(f"there is other work beside loop {loops[0].var.name}")
            for inner in walk.bodies(stmt):
                _require_repeatable(inner, loops)


def _are_apart(
    reaches: Mapping[tuple[str, bool], set[Reach]], wrapping: set[str], scale: int
) -> bool:
    """Whether no position of a stage uses an element that another of its positions writes."""

    def offsets(name: str, writes: bool) -> set[int]:
        return {
            at for one in reaches.get((name, writes), ()) for at in range(one.low, one.high + 1)
        }

    return not any(
        name in wrapping or (theirs != ours and (theirs - ours) % scale == 0)
        for name, writes in reaches
        if writes
        for ours in offsets(name, True)
        for theirs in offsets(name, True) | offsets(name, False)
    )


def _merged(touches: Iterable[Touch]) -> tuple[Touch, ...]:
    widest: dict[tuple[str, bool], Reach] = {}
    for touch in touches:
        key = touch.group, touch.writes
        widest[key] = touch.reach | widest.get(key, touch.reach)
    return tuple(Touch(*key, found) for key, found in widest.items())
