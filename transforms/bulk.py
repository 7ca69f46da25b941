"""Running a loop in blocks, with most of each block's work gathered into whole products.

A loop that *looks left* sums terms that were ready before its block began. Those sums are made
first, for the whole block. A loop that *looks right* updates elements that nothing needs before
its block ends. Those updates are made last, from saved copies of their factors.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

from tuner.transforms import build, dependences, walk
from tuner.transforms.bounds import hull
from tuner.transforms.expansion import inlined
from tuner.transforms.expr import TRUE, ZERO, Buffer, Expr, Load, Op, Var
from tuner.transforms.ir import Alloc, Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import (
    Changing,
    Refusal,
    band,
    checks,
    coefficient,
    depth,
    extent,
    is_tiny,
    rebased,
    require_plain,
    wrapped,
)
from tuner.transforms.permutation import swap
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope, map_nested
from tuner.transforms.turning import turned


@dataclass(frozen=True, slots=True)
class Blocked:
    """`missed` counts the accumulations, two loops below the blocked one, that stayed whole."""

    body: Body
    missed: int


@dataclass(frozen=True, slots=True)
class _Site:
    """An accumulation that is alone in the loop `inner`, which is in `outer` if there is one."""

    outer: For | None
    inner: For
    store: Store


@dataclass(frozen=True, slots=True)
class _Split:
    """`new` replaces `old` in the block, with `before` and `after` around the block's loop."""

    old: Stmt
    new: Body
    before: Body
    after: Body = ()
    worthwhile: Expr = TRUE


def blocked(loop: For, size: int, scope: Scope, names: Renamer) -> Blocked:
    """The loop in blocks of `size`, exchanged first with an inner loop if that gathers more."""
    require_plain(loop)
    if loop.kind != "serial" or checks(loop.body) or walk.loads(loop.lower, loop.upper):
        raise Refusal(f"loop {loop.var.name} cannot be run in blocks")
    found: list[Blocked] = []
    for *head, main in _forms(loop, scope, names) if _sites(loop.body) else ():
        assert isinstance(main, For)
        if result := _in_blocks(main, size, scope, names):
            found.append(replace(result, body=(*head, *result.body)))
            if not result.missed:
                break
    if not found:
        raise Refusal(f"no product can be gathered from blocks of loop {loop.var.name}")
    return min(found, key=lambda result: result.missed)


def _forms(loop: For, scope: Scope, names: Renamer) -> Iterator[Body]:
    yield (loop,)
    for position, inner in enumerate(loop.body):
        if isinstance(inner, For) and depth(inner.body) == 1:
            with suppress(Refusal):
                if len(loop.body) == 1:
                    yield (swap(loop, scope),)
                else:
                    yield turned(loop, position, scope, names)


def _sites(body: Body) -> list[_Site]:
    def loops(stmts: Body) -> list[For]:
        return [stmt for stmt in stmts if isinstance(stmt, For) and not is_tiny(stmt)]

    nests: list[tuple[For | None, For]] = [(a, b) for a in loops(body) for b in loops(a.body)]
    return [
        _Site(outer, inner, store)
        for outer, inner in nests or [(None, loop) for loop in loops(body)]
        if len(inner.body) == 1 and isinstance(store := inner.body[0], Store) and store.accumulate
    ]


def _in_blocks(loop: For, size: int, scope: Scope, names: Renamer) -> Blocked | None:
    number = names.var("block")
    blocks = For(number, ZERO, build.ceildiv(extent(loop), size), (), axis=loop.axis)
    start = build.add(loop.lower, build.mul(number, size))
    stop = build.minimum(loop.upper, build.add(start, size))
    point = replace(loop, lower=start, upper=stop, body=_without_lets(loop.body, scope))
    block = _Block(point, size, scope.inside(blocks), names)
    sites, splits = _sites(point.body), list[_Split]()
    for site in sites:
        with suppress(Refusal):
            split = block.split(site)
            # A loop that is rewritten whole cannot be rewritten within as well.
            if not any(_holds(a.old, b.old) for x in splits for a, b in ((x, split), (split, x))):
                splits.append(split)
    if not splits:
        return None
    body: Body = (replace(point, body=_replaced(point.body, splits)),)
    for split in splits:
        body = (*split.before, *body, *split.after)
    result: Stmt = replace(blocks, body=body, span=loop.span)
    worthwhile = build.all_of(*(split.worthwhile for split in splits))
    if not scope.facts.holds(worthwhile):
        result = If(worthwhile, (result,), names.copy((loop,)), span=loop.span)
    return Blocked((result,), len(sites) - len(splits))


def _holds(outer: Stmt, inner: Stmt) -> bool:
    return any(stmt is inner for stmt in walk.statements([outer]))


def _without_lets(body: Body, scope: Scope) -> Body:
    return tuple(map_nested(stmt, scope, _without_lets) for stmt in inlined(body, scope, True))


def _replaced(body: Body, splits: list[_Split]) -> Body:
    result: list[Stmt] = []
    for stmt in body:
        own = [split.new for split in splits if split.old is stmt]
        result += own[0] if own else (walk.map_bodies(stmt, lambda b: _replaced(b, splits)),)
    return tuple(result)


def _factors(value: Expr, row: Changing, column: Var) -> list[Expr]:
    """The largest parts of `value` that do not vary with both the row and the column."""
    if not row.affects(value) or column not in walk.variables(value):
        return [value]
    if not isinstance(value, Op) or value.name == "choose":
        raise Refusal("a term is not made of a row's part and a column's")
    return [part for arg in value.args for part in _factors(arg, row, column)]


class _Block:
    """One block, which is the loop `point`, seen from just outside it."""

    def __init__(self, point: For, size: int, scope: Scope, names: Renamer) -> None:
        self._point, self._size, self._scope, self._names = point, size, scope, names
        self._changing = Changing.within((point,), scope)

    def split(self, site: _Site) -> _Split:
        outer, inner, store = site.outer, site.inner, site.store
        loops = [outer, inner] if outer else [inner]
        bounds = [bound for loop in loops for bound in (loop.lower, loop.upper)]
        if walk.loads(*bounds, *store.index):
            raise Refusal("a range or a subscript depends on data")
        plain = len(band(self._point)) > 2 or not outer
        if plain and self._point.var not in walk.variables(*bounds):
            raise Refusal("the nest is a whole product already")
        moving = walk.variables(*store.index)
        if inner.var not in moving:
            return self._brought_forward(loops[:-1], inner, store)
        if outer and outer.var in moving:
            return self._put_off(outer, inner, store)
        if outer is None or len(outer.body) > 1:
            raise Refusal(f"no loop around loop {inner.var.name} does nothing but sum")
        return self._brought_forward([inner], outer, store)

    def _limit(self, bound: Expr, over: For, upper: bool, row: Var | None = None) -> Expr:
        """The greatest or least value of a bound over a loop. It may still vary with `row`."""
        found = hull(bound, {over.var: (over.lower, over.upper)}, upper)
        if found is None or self._changing.affects(*walk.variables(found) - {row}):
            raise Refusal("a range varies with more than the blocked loop")
        return found

    def _widest(self, loop: For, over: For) -> For:
        lower, upper = self._limit(loop.lower, over, False), self._limit(loop.upper, over, True)
        return replace(loop, lower=lower, upper=upper)

    def _common(self, loop: For, over: For, row: Var | None = None) -> tuple[For, For]:
        """The iterations that are there all through the loop `over`, and the others."""
        lower = self._limit(loop.lower, over, True, row)
        upper = self._limit(loop.upper, over, False, row)
        facts = self._scope.inside(self._point).facts
        if (lower, upper) == (loop.lower, loop.upper):
            rest = replace(loop, upper=lower)
        elif upper == loop.upper:
            rest = replace(loop, upper=facts.minimum(lower, upper))
        elif lower == loop.lower:
            rest = replace(loop, lower=facts.maximum(lower, upper))
        else:
            raise Refusal(f"both ends of loop {loop.var.name} move")
        return replace(loop, lower=lower, upper=upper), rest

    def _panel(self, hint: str, dtype: str, loops: list[For]) -> Load:
        """An element of a new array with a row for each iteration of the block."""
        shape = tuple(build.maximum(extent(one), 0) for one in (self._point, *loops))
        index = tuple(build.sub(one.var, one.lower) for one in (self._point, *loops))
        return Load(Buffer(self._names.name(hint), dtype, shape), index)

    def _inside(self, *loops: For) -> Scope:
        return reduce(Scope.inside, (self._point, *loops), self._scope)

    # Looking left

    def _brought_forward(self, sums: list[For], terms: For, store: Store) -> _Split:
        """Each iteration of `sums`, one loop or none, sums over `terms`, in or around it."""
        around, within = (sums, []) if terms.body == (store,) else ([], sums)
        dependences.require_reorderable(terms, self._inside(*around))
        if not self._inside(*sums).in_bounds(store.buffer, store.index):
            raise Refusal("an empty sum may have no element to go to")
        shifts = {loop.var: self._shift(loop, store.value) for loop in sums}
        value = walk.substitute(store.value, {v: build.sub(v, by) for v, by in shifts.items()})
        across = [self._widest(rebased(one, one.var, shifts[one.var]), self._point) for one in sums]
        ready, rest = self._common(terms, self._point)
        self._require_product(value, across, ready)
        self._require_ready(
            wrapped([*across, ready], (Let(Var("term", value.dtype), value),)), (*around, terms)[0]
        )
        before, total = self._gathered(replace(store, value=value), across, ready)
        found = walk.substitute(total, {v: build.add(v, by) for v, by in shifts.items()})
        adding = self._names.copy(wrapped(within, (replace(store, value=found),)))
        if extent(rest) != ZERO:
            return _Split(terms, (*adding, rest), before)
        # Short sums would not repay their panel, which could outgrow the factors too.
        long = build.less_equal(self._size // 2, extent(ready))
        return _Split(terms, adding, before, worthwhile=long)

    def _gathered(self, store: Store, across: list[For], terms: For) -> tuple[Body, Expr]:
        """What sums the terms for the whole block, and where an iteration finds its sum."""
        point = self._point
        # Rows that are taken from the last to the first, as in a back substitution, go upright.
        slopes = {coefficient(at, point.var) for one in walk.loads(store.value) for at in one.index}
        mirror: dict[Var, Expr] = {}
        if slopes == {-1, 0}:
            mirror = {point.var: build.sub(build.add(point.lower, point.upper, -1), point.var)}
        total = self._panel("ready", store.buffer.dtype, across)
        value = walk.substitute(store.value, mirror)
        step = replace(store, buffer=total.buffer, index=total.index, value=value)
        start = build.identity(str(store.accumulate), total.dtype)
        fill = wrapped([point, *across], (replace(step, value=start, accumulate=None),))
        product = wrapped([point, *across, terms], (step,))
        body = (Alloc(total.buffer), *self._names.copy(fill), *self._names.copy(product))
        return body, walk.substitute(total, mirror)

    def _shift(self, loop: For, value: Expr) -> Expr:
        """What to add to a counter so that it shares no subscript with the block's."""
        for load in walk.loads(value):
            for subscript in load.index:
                if coefficient(subscript, loop.var) == 1:
                    return build.mul(self._point.var, coefficient(subscript, self._point.var) or 0)
        return ZERO

    def _require_product(self, value: Expr, across: list[For], terms: For) -> None:
        """Some load must be shared by the block, and all be safe over the widest ranges."""
        counters = [loop.var for loop in (self._point, *across, terms)]
        local = frozenset(one.name for one in binders((self._point,)) if one not in counters)
        scope, loads = self._inside(*across, terms), walk.loads(value)
        safe = all(scope.in_bounds(load.buffer, load.index) for load in loads)
        if Changing(local).affects(value) or not safe:
            raise Refusal("a term cannot be computed before its turn")
        shared = any(counters[0] not in walk.variables(load) for load in loads)
        if not shared or not walk.variables(value).issuperset(counters):
            raise Refusal("the sums of a block share nothing, or are all alike")
        for loop in across:
            _factors(value, Changing(frozenset([counters[0].name])), loop.var)

    def _require_ready(self, terms: Body, nest: For) -> None:
        """Nothing that runs in the block before a term is computed may write what it reads."""
        point, scope = self._point, self._scope
        product = wrapped([point], terms)
        so_far = replace(point, body=point.body[: point.body.index(nest) + 1])
        earlier = dependences.between((point,), product, {point.var: "<"}, scope)
        own = dependences.between((so_far,), product, {point.var: "="}, scope)
        if found := next(earlier, None) or next(own, None):
            raise Refusal(f"the terms are not ready: there is {found}")

    # Looking right

    def _put_off(self, rows: For, columns: For, store: Store) -> _Split:
        point, others = self._point, walk.variables(*store.index) - {rows.var, columns.var}
        if self._changing.affects(*others) or store.buffer in binders((point,)):
            raise Refusal(f"the block does not come back to the same part of {store.buffer.name}")
        dependences.require_reorderable(rows, self._inside())
        far_rows, near_rows = self._beyond(rows)
        far_columns, near_columns = self._beyond(columns, rows.var)
        self._require_unseen(wrapped([point, far_rows, far_columns], (replace(store, value=TRUE),)))
        every = self._widest(far_columns, far_rows)
        saved: dict[Expr, Load] = {}
        saves: dict[bool, Body] = {False: (), True: ()}
        row = Changing(frozenset(one.name for one in binders((rows,)) if one != columns.var))
        for factor in filter(self._changing.affects, _factors(store.value, row, columns.var)):
            by_column = columns.var in walk.variables(factor)
            element = self._panel("factor", factor.dtype, [every if by_column else far_rows])
            saves[by_column] += (Store(element.buffer, element.index, factor, span=store.span),)
            saved[factor] = element
        self._require_steady((), saves[False], columns, self._inside(rows))
        self._require_steady((every,), saves[True], rows, self._inside())
        late = replace(store, value=_with_parts(store.value, saved))
        after = self._rectangular(
            self._names.copy(wrapped([point, far_rows, far_columns], (late,)))
        )
        body = _replaced(rows.body, [_Split(columns, (*saves[False], *_if_any(near_columns)), ())])
        first = self._names.copy((replace(every, body=saves[True]), *_if_any(near_rows)))
        allocs = tuple(Alloc(element.buffer) for element in saved.values())
        return _Split(rows, (*first, replace(far_rows, body=body)), allocs, after)

    def _rectangular(self, product: Body) -> Body:
        """A product into a triangle is made of products into blocks of its rows."""
        (nest,) = product
        assert isinstance(nest, For)
        try:
            return blocked(nest, self._size, self._scope, self._names).body
        except Refusal:
            return product

    def _beyond(self, loop: For, row: Var | None = None) -> tuple[For, For]:
        """The iterations past the block's last pivot, and the others."""
        point = self._point
        # A range that starts at the pivot would otherwise keep the last one.
        over = replace(point, upper=build.add(point.upper, int(loop.lower == point.var)))
        return self._common(loop, over, row)

    def _require_steady(
        self, around: tuple[For, ...], saves: Body, loop: For, scope: Scope
    ) -> None:
        """The factors must be safe to load before the loop, and the same as they are in it."""
        inside = reduce(Scope.inside, around, scope)
        values = (stmt.value for stmt in saves if isinstance(stmt, Store))
        safe = all(inside.in_bounds(load.buffer, load.index) for load in walk.loads(*values))
        if not safe or any(dependences.between(wrapped(around, saves), (loop,), {}, scope)):
            raise Refusal(f"a factor changes during loop {loop.var.name}")

    def _require_unseen(self, updates: Body) -> None:
        """Nothing in the block may notice that the updates have not been made."""
        if found := dependences.binding(
            dependences.between(updates, (self._point,), {}, self._scope)
        ):
            raise Refusal(f"the updates cannot wait: there is {found}")


def _if_any(loop: For) -> Body:
    return () if extent(loop) == ZERO else (loop,)


def _with_parts(value: Expr, parts: dict[Expr, Load]) -> Expr:
    if value in parts:
        return parts[value]
    return walk.with_operands(value, tuple(_with_parts(one, parts) for one in walk.operands(value)))
