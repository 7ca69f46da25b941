"""Work on `a[mask]` is done in place under the mask, unless a packed array is really needed.

The front end lists the positions where a mask holds, and gathers through those lists. Where all
that follows is elementwise or a reduction, the lists go. Where they stay, no branch fills them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from tuner.transforms import aliasing, build, walk
from tuner.transforms.bounds import Facts
from tuner.transforms.expr import BOOL, INDEX, TRUE, ZERO, Buffer, Expr, Load, Var, is_complex
from tuner.transforms.ir import (
    Alloc,
    Axes,
    Body,
    Check,
    For,
    If,
    Let,
    Map,
    Program,
    Reduce,
    Stmt,
    Store,
    Update,
)
from tuner.transforms.loops import Refusal, addressed, band, wrapped
from tuner.transforms.scope import Scope


@dataclass(frozen=True, slots=True)
class _Listing:
    """Statements that count where `mask` holds, and put each such position in `columns`."""

    statements: Body
    count: Var
    axes: Axes
    mask: Expr
    columns: tuple[Buffer, ...]
    filled: Buffer

    @property
    def counters(self) -> tuple[Var, ...]:
        return tuple(var for var, _ in self.axes)

    def is_of(self, axes: Axes, mask: Expr) -> bool:
        if [extent for _, extent in axes] != [extent for _, extent in self.axes]:
            return False
        renamed = {var: own for (var, _), own in zip(axes, self.counters, strict=True)}
        return walk.substitute(mask, renamed) == self.mask


def uncompacted(program: Program) -> Program:
    related = aliasing.neighbours(program.overlaps)

    def block(body: Body, facts: Facts) -> Body:
        done: list[Stmt] = []
        while body:
            if listing := _listing(body):
                rest = _without_twins(listing, body[len(listing.statements) :], related)
                try:
                    body = tuple(_InPlace(listing, facts).statements(rest))
                    done += listing.statements[:2]
                except Refusal:
                    body = rest
                    done += _branchless(listing)
            else:
                stmt, body = body[0], body[1:]
                done.append(nested(stmt, facts))
        return tuple(done)

    def nested(stmt: Stmt, facts: Facts) -> Stmt:
        inside = facts.within(stmt.var, stmt.lower, stmt.upper) if isinstance(stmt, For) else facts
        return walk.map_bodies(stmt, lambda body: block(body, inside))

    return replace(program, body=block(program.body, Facts().assuming(*program.guards)))


def _listing(body: Body) -> _Listing | None:
    """The listing that the statements begin with."""
    match body[:2]:
        case (Reduce(axes=(), accumulate="add") as total, Let(var=count, value=value)):
            length = len(total.over) + 5
        case _:
            return None
    match body[2:length]:
        case (*made, Alloc(buffer=filled), Store() as start, For() as nest):
            columns = tuple(stmt.buffer for stmt in made if isinstance(stmt, Alloc))
        case _:
            return None
    loops = band(nest)
    match loops[-1].body:
        case (If(then=(Let(var=slot), *_), otherwise=()) as test,):
            axes = tuple((loop.var, loop.upper) for loop in loops)
        case _:
            return None
    stores = (Store(one, (slot,), loop.var) for one, loop in zip(columns, loops, strict=False))
    filling = (Let(slot, Load(filled)), *stores, Store(filled, (), build.add(slot, 1)))
    listing = _Listing(body[:length], count, axes, test.condition, columns, filled)
    is_exact = (
        (value, total.initial) == (Load(total.out), ZERO)
        and (start, test.then) == (Store(filled, (), ZERO), filling)
        and [(one.shape, one.dtype) for one in columns] == [((count,), INDEX)] * len(loops)
        and all(loop.lower == ZERO for loop in loops)
        and listing.is_of(total.over, _uncast(total.value))
    )
    return listing if is_exact and filled.name not in walk.free(body[length:]) else None


def _uncast(value: Expr) -> Expr:
    operands = walk.operands(value)
    return operands[0] if operands and value == build.cast(operands[0], INDEX) else value


def _neutral(reduce: Reduce) -> Expr:
    """A sum that starts from plus zero never is minus zero, and masking to zero takes no blend."""
    zero = build.const(0, reduce.value.dtype)
    if build.ACCUMULATIONS[reduce.accumulate] == "add" and reduce.initial == zero:
        return zero
    return build.identity(reduce.accumulate, reduce.value.dtype)


def _without_twins(first: _Listing, rest: Body, related: Mapping[str, set[str]]) -> Body:
    """Later listings of the same mask give way to the first, so that their lengths are one."""
    sources = {load.buffer.name for load in walk.loads(first.mask)}
    sources = sources.union(*(related.get(name, ()) for name in sources))
    position = 0
    while position < len(rest) and not sources & walk.written(rest[position : position + 1]):
        twin = _listing(rest[position:])
        if twin and first.is_of(twin.axes, twin.mask):
            before, after = rest[:position], rest[position + len(twin.statements) :]
            names = {
                old.name: new.name for old, new in zip(twin.columns, first.columns, strict=True)
            }
            escaping = walk.written(before + after) | addressed(before + after)
            if not escaping & {*names, *names.values()}:
                after = walk.Substitution({twin.count: first.count}, names).body(after)
                passed = (s for s in after if not (isinstance(s, Check) and s.condition == TRUE))
                rest = (*before, twin.statements[0], *passed)
        position += 1
    return rest


def _branchless(listing: _Listing) -> Body:
    """Every position is written to the next free slot, which is kept only if the mask holds."""
    *head, nest = listing.statements
    assert isinstance(nest, For)
    loops = band(nest)
    (test,) = loops[-1].body
    assert isinstance(test, If)
    *filling, advance = test.then
    filled = Load(listing.filled)
    step = Store(listing.filled, (), build.add(filled, build.cast(listing.mask, INDEX)))
    room = build.less(filled, listing.count)
    body = (*filling, replace(step, span=advance.span))
    return *head, *wrapped(loops, (replace(test, condition=room, then=body),))


class _InPlace:
    """Gives each packed array the shape of the mask. Raises `Refusal` if one must be packed."""

    def __init__(self, listing: _Listing, facts: Facts) -> None:
        self._listing, self._index = listing, listing.counters
        for var, extent in listing.axes:
            facts = facts.within(var, ZERO, extent)
        self._scope = Scope(facts)
        self._shape = tuple(extent for _, extent in listing.axes)
        self._kept = Buffer(f"{listing.count.name}.mask", BOOL, self._shape)
        self._mask = Load(self._kept, self._index)
        self._spread: dict[str, Expr] = {
            column.name: var for column, var in zip(listing.columns, self._index, strict=True)
        }

    def statements(self, body: Body) -> Iterator[Stmt]:
        listing = self._listing
        yield Map(self._kept, listing.axes, listing.mask, span=listing.statements[0].span)
        for stmt in body:
            yield self._statement(stmt) if self._spread.keys() & walk.free((stmt,)) else stmt

    def _statement(self, stmt: Stmt) -> Stmt:
        count, axes = self._listing.count, self._listing.axes
        match stmt:
            case Map(axes=((at, extent),)) if extent == count:
                out = Buffer(stmt.out.name, stmt.out.dtype, self._shape)
                value = self._guarded(self._value(stmt.value, at))
                self._spread[out.name] = Load(out, self._index)
                return replace(stmt, out=out, axes=axes, value=value)
            case Reduce(axes=(), over=((at, extent),)) if extent == count:
                if stmt.accumulate == "multiply" and is_complex(stmt.out.dtype):
                    raise Refusal("a factor of one would turn an infinite product into NaN")
                value = self._value(stmt.value, at)
                pick = build.select if self._is_safe(value) else build.choose
                value = pick(self._mask, value, _neutral(stmt))
                return replace(stmt, over=axes, value=value)
            case Update(axes=((at, extent),)) if extent == count and stmt.mask == TRUE:
                place = self._value(Load(stmt.buffer, stmt.index), at)
                if isinstance(place, Load):
                    index = tuple(map(self._guarded, place.index))
                    value = self._guarded(self._value(stmt.value, at))
                    moved = replace(stmt, buffer=place.buffer, index=index, value=value)
                    return replace(moved, axes=axes, mask=self._mask)
            case For(lower=lower, upper=extent) if (lower, extent) == (ZERO, count):
                return self._loop(stmt)
        raise Refusal("a packed array is used as a whole")

    def _loop(self, loop: For) -> Stmt:
        def statement(stmt: Stmt) -> Body:
            if not isinstance(stmt, Let | Store | If | Check):
                raise Refusal("a loop over a packed array holds more than assignments")
            if self._spread.keys() & walk.written((stmt,)):
                raise Refusal("a packed array is written element by element")
            return (walk.map_parts(stmt, lambda expr: self._value(expr, loop.var)),)

        body = walk.rewrite_statements(loop.body, statement)
        nest = [For(var, ZERO, extent, (), span=loop.span) for var, extent in self._listing.axes]
        return wrapped(nest, (If(self._mask, body, span=loop.span),))[0]

    def _value(self, expr: Expr, at: Var) -> Expr:
        """At a position of the mask, in place of the element `at` of the packed arrays."""
        single = build.equal(self._listing.count, 1)
        stretched = build.mul(at, build.select(single, ZERO, build.const(1)))

        def rule(node: Expr) -> Expr:
            if not isinstance(node, Load) or node.buffer.name not in self._spread:
                return at if node == stretched else node
            if node.index != (at,):
                raise Refusal("a packed array is read out of order")
            return self._spread[node.buffer.name]

        value = walk.rewrite(expr, rule)
        if at in walk.variables(value) or addressed((Let(at, value),)):
            raise Refusal("a position among the packed elements is needed")
        return value

    def _is_safe(self, value: Expr) -> bool:
        return all(self._scope.in_bounds(load.buffer, load.index) for load in walk.loads(value))

    def _guarded(self, value: Expr) -> Expr:
        if self._is_safe(value):
            return value
        return build.choose(self._mask, value, build.const(0, value.dtype))
