"""Copies of the elements that are overwritten before the way back has used them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from tuner.transforms import build, dependences, walk
from tuner.transforms.accesses import READ, Access, accesses
from tuner.transforms.bounds import hull
from tuner.transforms.errors import Span, Unsupported
from tuner.transforms.expr import ZERO, Address, Buffer, Expr, Load, Var
from tuner.transforms.ir import Body, Call, For, Map, Stmt
from tuner.transforms.renaming import binders
from tuner.transforms.reverse import forms, rules
from tuner.transforms.reverse.activity import mentioned
from tuner.transforms.reverse.subject import Subject, is_adjoint
from tuner.transforms.scope import Scope, scoped

Side = tuple[Expr, Expr | None]
"""Where a box starts in one dimension, and its extent. None is for a single position."""
Box = tuple[Side, ...]


@dataclass(frozen=True, slots=True)
class Snapshot:
    """`copy` goes before the statement at `position`."""

    copy: Map
    position: int
    source: str


def _whole(buffer: Buffer) -> Box:
    return tuple((ZERO, extent) for extent in buffer.shape)


class Snapshots:
    """For one block, which is the body of `loop` if that is given. `scope` is at its start."""

    def __init__(self, forward: Body, loop: For | None, scope: Scope, subject: Subject) -> None:
        self._forward, self._loop, self._scope, self._subject = forward, loop, scope, subject
        self._loops = [forms.as_loops((stmt,)) for stmt in forward]
        self._writes = [subject.changed(stmt) for stmt in forward]
        self._scopes = (
            [here for _, here in scoped((*forward, forward[0]), scope)] if forward else []
        )
        self._born = {t.name: k for k, stmt in enumerate(forward) if (t := walk.defined(stmt))}
        self._made: dict[tuple[Buffer, int, Box], Snapshot] = {}
        self.by_name: dict[str, Snapshot] = {}
        self.at_entry: dict[Buffer, Map] = {}
        """Copies to make before the loop, for elements that are read before it ever writes them."""

    def reserve(self, reader: Body, since: int) -> None:
        """Makes the whole copies that these statements will need, which may then serve others."""
        for place, box in self._endangered(reader, since, frozenset()).items():
            if box and box == _whole(place.buffer):
                self._snapshot(place.buffer, since, box, reader[0].span)

    def frozen(self, reader: Body, since: int, spared: frozenset[str] = frozenset()) -> Body:
        """The statements, reading later what they would before the block's statement at `since`.

        The arrays in `spared` are left as they are.
        """
        known: dict[Expr, Expr] = {}
        whole: dict[Buffer, Buffer] = {}
        for place, box in self._endangered(reader, since, spared).items():
            if box is None:
                known[place] = Load(self._entry(place.buffer, reader[0].span), place.index)
                continue
            array = place.buffer
            if (array, self._version(array, since), _whole(array)) in self._made:
                box = _whole(array)
            copy = self._snapshot(place.buffer, since, box, reader[0].span).copy.out
            pairs = zip(place.index, box, strict=True)
            index = tuple(build.sub(at, start) for at, (start, extent) in pairs if extent)
            known[place] = type(place)(copy, index)
            if isinstance(place, Address):
                whole[place.buffer] = copy

        def redirected(expr: Expr) -> Expr:
            expr = known.get(expr, expr)
            old = walk.operands(expr)
            new = tuple(map(redirected, old))
            return expr if new == old else walk.with_operands(expr, new)

        def rule(stmt: Stmt) -> Body:
            if isinstance(stmt, Call):
                stmt = replace(stmt, reads=tuple(whole.get(one, one) for one in stmt.reads))
            return (walk.map_parts(stmt, redirected),)

        return walk.rewrite_statements(reader, rule) if known else reader

    def _endangered(
        self, reader: Body, since: int, spared: frozenset[str]
    ) -> dict[Load | Address, Box | None]:
        """With the part to copy in each iteration, or None if one copy serves the whole loop."""
        subject, free = self._subject, walk.free(reader)
        later = set[str]().union(*self._writes[since:])
        carried = set[str]().union(*self._writes) - self._born.keys() if self._loop else set()
        risky = {name for name in free if subject.home(name) in (later | carried) - spared}
        if not risky or not (risky := {name for name in risky if not is_adjoint(name)}):
            return {}
        loops = forms.as_loops(reader)
        places = dict.fromkeys(place for place in _places(loops) if place.buffer.name in risky)
        reads = [one for one in accesses(loops) if one.mode == READ and one.buffer in risky]
        reads += (
            Access(p.buffer.name, None, READ, (), ()) for p in places if isinstance(p, Address)
        )
        writers = tuple(stmt for part in self._loops[since:] for stmt in part)
        scope = self._scopes[since]
        hit = dependences.overwritten(reads, loops, writers, {}, scope)
        if self._loop:
            rest = [x for x in reads if x not in hit and subject.home(x.buffer) in carried]
            hit += self._overwritten_by_others(rest, loops, self._loop, "<")
        lost = {(access.buffer, access.index) for access in hit}
        ranges = {s.var: (s.lower, s.upper) for s in walk.statements(loops) if isinstance(s, For)}
        inner = {thing.name for thing in binders(loops)}
        boxes: dict[Load | Address, Box | None] = {}
        for place in places:
            if (
                key := (place.buffer.name, place.index if isinstance(place, Load) else None)
            ) in lost:
                boxes[place] = box = self._box(place, ranges, inner, scope)
                own = [one for one in reads if (one.buffer, one.index) == key]
                if self._repays_entry(place, box) and not self._is_written(own, loops, since):
                    boxes[place] = None
        return boxes

    def _repays_entry(self, place: Load | Address, box: Box) -> bool:
        array, subject = place.buffer, self._subject
        is_local = not self._born.keys().isdisjoint((array.name, subject.home(array.name)))
        if (
            not self._loop
            or is_local
            or isinstance(place, Address)
            or array.name in subject.volatile
        ):
            return False
        each = subject.costs.elements(extent for _, extent in box if extent)
        return 2 * each * subject.costs.repeats(self._loop) >= subject.costs.elements(array.shape)

    def _is_written(self, reads: list[Access], reader: Body, since: int) -> bool:
        """By earlier iterations, or by this one before the statement at `since`."""
        assert self._loop
        before = tuple(stmt for part in self._loops[:since] for stmt in part)
        return bool(
            self._overwritten_by_others(reads, reader, self._loop, ">")
            or dependences.overwritten(reads, reader, before, {}, self._scopes[since])
        )

    def _entry(self, array: Buffer, span: Span) -> Buffer:
        if array not in self.at_entry:
            names = self._subject.names
            copy = Buffer(names.name(array.name), array.dtype, array.shape)
            self.at_entry[array] = forms.copied(copy, array, names, span)
        return self.at_entry[array].out

    def _overwritten_by_others(
        self, reads: list[Access], reader: Body, loop: For, relation: str
    ) -> list[Access]:
        """`relation` is that of the reading iteration to the writing one."""
        if not reads:
            return []
        limits = build.sub(loop.var, loop.lower), build.sub(loop.upper, build.add(loop.var, 1))
        within = {replace(read, domain=(*limits, *read.domain)): read for read in reads}
        steps = (replace(loop, body=tuple(stmt for part in self._loops for stmt in part)),)
        found = dependences.overwritten(within, reader, steps, {loop.var: relation}, self._scope)
        return [within[read] for read in found]

    def _box(
        self,
        place: Load | Address,
        ranges: Mapping[Var, tuple[Expr, Expr]],
        inner: set[str],
        scope: Scope,
    ) -> Box:
        def is_known(expr: Expr | None) -> bool:
            return expr is not None and not walk.loads(expr) and not mentioned(expr) & inner

        def side(subscript: Expr, extent: Expr) -> Side:
            if is_known(subscript):
                return subscript, None
            low, high = (hull(subscript, ranges, upper) for upper in (False, True))
            if low and high and is_known(low) and is_known(high):
                facts, costs = scope.facts, self._subject.costs
                start, stop = facts.maximum(low, ZERO), facts.minimum(build.add(high, 1), extent)
                length = facts.maximum(build.sub(stop, start), ZERO)
                if 2 * costs.length(length) < costs.length(extent):
                    return start, length
            return ZERO, extent

        if isinstance(place, Address):
            return _whole(place.buffer)
        return tuple(map(side, place.index, place.buffer.shape))

    def _version(self, buffer: Buffer, since: int) -> int:
        """The first position from which the array stays as it is until `since`."""
        home = self._subject.home(buffer.name)
        writers = (k + 1 for k in range(since) if home in self._writes[k])
        return max([*writers, self._born.get(buffer.name, -1) + 1])

    def _snapshot(self, buffer: Buffer, since: int, box: Box, span: Span) -> Snapshot:
        key, names = (buffer, self._version(buffer, since), box), self._subject.names
        if key not in self._made:
            if buffer.name in self._subject.volatile:
                raise unfollowed(span)
            used = mentioned(*(end for side in box for end in side if end))
            position = max([key[1], *(self._born.get(name, -1) + 1 for name in used)])
            axes = forms.axes_over((extent for _, extent in box if extent), names)
            counters, scope = iter(forms.index_of(axes)), self._scopes[position]
            index = tuple(build.add(at, next(counters)) if extent else at for at, extent in box)
            doubts = (
                build.all_of(build.less_equal(0, at), build.less(at, size))
                for (at, extent), size in zip(box, buffer.shape, strict=True)
                if not extent and not scope.in_range(at, size)
            )
            value = build.choose(
                build.all_of(*doubts), Load(buffer, index), rules.zero(buffer.dtype)
            )
            out = Buffer(names.name(buffer.name), buffer.dtype, forms.shape_of(axes))
            self._made[key] = Snapshot(Map(out, axes, value, span=span), position, buffer.name)
            self.by_name[out.name] = self._made[key]
        return self._made[key]


def unfollowed(span: Span) -> Unsupported:
    problem = "the derivative needs earlier contents of a container, or draws that it cannot repeat"
    return Unsupported(span, problem, "put those values in an array before the loop")


def _places(body: Body) -> Iterator[Load | Address]:
    exprs = (expr for stmt in walk.statements(body) for expr in walk.expressions(stmt))
    return (node for node in walk.subexpressions(*exprs) if isinstance(node, Load | Address))
