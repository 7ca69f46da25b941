"""Recognising a nest as `C[batch, rows, columns] op= f(left, right)`, over any semiring."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tuner.transforms import build, dependences, walk
from tuner.transforms.bounds import hull, inequalities
from tuner.transforms.expr import ZERO, Expr, Load, Op, Var, is_complex
from tuner.transforms.ir import Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import TINY, coefficient, extent, wrapped
from tuner.transforms.scope import Scope, scoped_loops
from tuner.transforms.specialise import SMALL
from tuner.transforms.strides import step_cost

Loops = tuple[For, ...]

_MOST_LETS = 8
"""Substituting more could make an expression grow out of hand."""


@dataclass(frozen=True, slots=True)
class Nest:
    """One store in perfectly nested loops. It runs where all of `conditions` are `>= 0`."""

    loops: Loops
    store: Store
    conditions: tuple[Expr, ...] = ()

    @staticmethod
    def of(stmt: Stmt) -> Nest | None:
        """`Let`s are substituted, which is right only if the store changes nothing they load."""
        loops: list[For] = []
        conditions: list[Expr] = []
        lets = 0
        while not isinstance(stmt, Store):
            if isinstance(stmt, For) and stmt.kind == "serial" and stmt.axis:
                loops.append(replace(stmt, body=()))
                body = stmt.body
            elif loops and isinstance(stmt, If) and not stmt.otherwise and _is_affine(stmt):
                conditions += inequalities(stmt.condition)
                body = stmt.then
            else:
                return None
            lets += len(body) - 1
            if not body or lets > _MOST_LETS or not all(isinstance(s, Let) for s in body[:-1]):
                return None
            while isinstance(let := body[0], Let) and len(body) > 1:
                body = walk.Substitution({let.var: let.value}).body(body[1:])
            (stmt,) = body
        if not loops or walk.loads(*limits(loops), *conditions):
            return None
        return Nest(tuple(loops), stmt, tuple(conditions))

    def substituted(self, values: dict[Var, Expr]) -> Store:
        (store,) = walk.Substitution(values).body((self.store,))
        assert isinstance(store, Store)
        return store


def _is_affine(branch: If) -> bool:
    return all(map(inequalities, build.conjuncts(branch.condition)))


def limits(loops: Iterable[For]) -> list[Expr]:
    """Expressions that are all `>= 0` just where the counters are in range."""
    return [
        natural
        for loop in loops
        for natural in (
            build.sub(loop.var, loop.lower),
            build.sub(loop.upper, build.add(loop.var, 1)),
        )
    ]


def counters(loops: Iterable[For]) -> set[Var]:
    return {loop.var for loop in loops}


def trips(loops: Iterable[For]) -> Expr:
    return build.product(map(extent, loops))


def is_small(*groups: Loops) -> bool:
    """Whether a product with these sides is over before a call or a packing would be."""
    return all(0 < (build.integer_of(trips(loops)) or 0) <= SMALL for loops in groups)


def leaves(value: Expr) -> Iterator[Expr]:
    """The largest parts of a value that cannot be evaluated piecemeal."""
    if isinstance(value, Load | Var) or (isinstance(value, Op) and value.name == "choose"):
        yield value
    else:
        for operand in walk.operands(value):
            yield from leaves(operand)


def pace(values: Iterable[Expr], var: Var) -> int:
    """How far through memory the values' loads step as `var` advances."""
    return sum(step_cost(load.buffer, load.index, var) for load in walk.loads(*values))


@dataclass(frozen=True, slots=True)
class Product:
    """`store`, at the points of a box where all of `cuts` are `>= 0`.

    No load depends on both `rows` and `columns`, and the target does not depend on `depth`. The
    last of `columns` steps through the target by the least. A cut relates two of those three
    groups, each a single loop, with coefficients of 1 or -1.

    Each element of the target starts as `initial` if that is given, and `epilogue` runs for it once
    it is complete. Nothing else reads a `transient` target. `outputs` delimit those elements, in
    the manner of `limits`, unless that is not known.
    """

    batch: Loops
    rows: Loops
    columns: Loops
    depth: Loops
    cuts: tuple[Expr, ...]
    store: Store
    outputs: frozenset[Expr] | None
    initial: Expr | None = None
    epilogue: Store | None = None
    transient: bool = False

    @staticmethod
    def of(nest: Nest, scope: Scope) -> Product | None:
        store = nest.store
        if not store.accumulate or len(nest.loops) < 3 or walk.loads(*store.index):
            return None
        if is_complex(store.buffer.dtype) and build.ACCUMULATIONS[store.accumulate] != "add":
            return None
        product = _grouped(nest) or _grouped(_unskewed(nest))
        if product is None or not product._has_plain_cuts():
            return None
        box = wrapped((*product.free, *product.depth), (product.store,))
        if dependences.interference(box, lambda one: one.mode != "read", scope):
            return None
        fits = not product.cuts or product._may_fill_box(scope)
        return product if fits and product.is_independent(scope) else None

    @property
    def free(self) -> Loops:
        return (*self.batch, *self.rows, *self.columns)

    @property
    def target(self) -> Load:
        return Load(self.store.buffer, self.store.index)

    def cuts_on(self, *groups: Loops) -> list[Expr]:
        """The cuts that involve all these groups."""
        return [cut for cut in self.cuts if all(walk.variables(cut) & counters(g) for g in groups)]

    def is_independent(self, scope: Scope) -> bool:
        """Whether the elements of the target may be worked on in any order."""
        body: Body = wrapped(self.depth, (self.store,))
        if self.initial is not None:
            body = (replace(self.store, value=self.initial, accumulate=None), *body)
        body += (self.epilogue,) if self.epilogue else ()
        free = counters(self.free)
        return all(
            dependences.kind(loop, here) == "parallel"
            for loop, here in scoped_loops(wrapped(self.free, body), scope)
            if loop.var in free
        )

    def _has_plain_cuts(self) -> bool:
        everything = counters((*self.free, *self.depth))
        single = {one[0].var for one in (self.rows, self.columns, self.depth) if len(one) == 1}
        for cut in self.cuts:
            used = walk.variables(cut) & everything
            if len(used) != 2 or not used <= single:
                return False
            if any(coefficient(cut, var) not in (1, -1) for var in used):
                return False
        return True

    def _may_fill_box(self, scope: Scope) -> bool:
        """Whether operands may be loaded beyond the cuts, and targets without terms be updated."""
        if scope.threaded:
            return False
        for loop in (*self.free, *self.depth):
            scope = scope.inside(loop)
        if not all(scope.in_bounds(x.buffer, x.index) for x in walk.loads(self.store.value)):
            return False
        for cut in self.cuts_on(self.rows, self.columns):
            scope = scope.assuming(build.less_equal(0, cut))
        return not self.cuts_on(self.depth) or scope.in_bounds(self.store.buffer, self.store.index)


def _grouped(nest: Nest) -> Product | None:
    store, box = nest.store, _box(nest.loops)
    if box is None:
        return None
    placing = walk.variables(*store.index)
    free = [loop for loop in box if loop.var in placing]
    depth = [loop for loop in box if loop.var not in placing]
    if not free:
        return None
    free.sort(key=lambda loop: -step_cost(store.buffer, store.index, loop.var))
    parts = list(leaves(store.value))
    left = [part for part in parts if free[-1].var not in walk.variables(part)]
    on_left = walk.variables(*left)
    on_right = walk.variables(*(part for part in parts if part not in left))
    rows = tuple(loop for loop in free if loop.var in on_left - on_right)
    columns = tuple(loop for loop in free if loop.var not in on_left)
    batch = tuple(loop for loop in free if loop.var in on_left & on_right)
    if free[-1].var not in on_right:
        return None
    if any((build.integer_of(trips(one)) or TINY + 1) <= TINY for one in (rows, columns, depth)):
        return None
    depth.sort(key=lambda loop: -pace(left, loop.var))
    sides = set(limits(box))
    cuts = (*(one for one in limits(nest.loops) if one not in sides), *nest.conditions)
    outputs = frozenset(limits(loop for loop in nest.loops if loop.var in placing))
    known = not nest.conditions and not walk.variables(*outputs) & counters(depth)
    return Product(batch, rows, columns, tuple(depth), cuts, store, outputs if known else None)


def _box(loops: Sequence[For]) -> list[For] | None:
    """The loops with bounds so wide that they do not depend on one another."""
    ranges = {loop.var: (loop.lower, loop.upper) for loop in loops}
    box = []
    for loop in loops:
        lower, upper = hull(loop.lower, ranges, False), hull(loop.upper, ranges, True)
        if lower is None or upper is None:
            return None
        box.append(replace(loop, lower=lower, upper=upper))
    return box


def _unskewed(nest: Nest) -> Nest:
    """`for j in range(n - i): x[i + j]` becomes `for j in range(i, n): x[j]`."""
    for position in range(len(nest.loops)):
        loop, outer = nest.loops[position], counters(nest.loops[:position])
        steering = walk.variables(loop.lower, loop.upper) & outer
        subscripts = (at for load in walk.loads(nest.store.value) for at in load.index)
        moving = (at for at in subscripts if coefficient(at, loop.var) == 1 and not walk.loads(at))
        offset = build.sub(next(moving, loop.var), loop.var)
        used = walk.variables(offset) & counters(nest.loops)
        if offset == ZERO or not used or not used <= steering:
            continue
        values = {loop.var: build.sub(loop.var, offset)}
        moved = replace(
            loop, lower=build.add(loop.lower, offset), upper=build.add(loop.upper, offset)
        )
        inner = walk.Substitution(values).body(nest.loops[position + 1 :])
        nest = Nest(
            (*nest.loops[:position], moved, *(one for one in inner if isinstance(one, For))),
            nest.substituted(values),
            tuple(walk.substitute(condition, values) for condition in nest.conditions),
        )
    return nest
