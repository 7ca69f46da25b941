"""Products over any semiring, by packed operands and a register tile."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

from tuner.transforms import build, walk
from tuner.transforms.errors import IllegalStep
from tuner.transforms.expr import INDEX, ONE, THREADS, ZERO, Buffer, Const, Expr, Load, Var
from tuner.transforms.ir import Alloc, Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import extent
from tuner.transforms.machine import Machine
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope
from tuner.transforms.steps.blocking import Blocking, Share
from tuner.transforms.steps.isolation import rewrite_products
from tuner.transforms.steps.microkernel import MicroKernel
from tuner.transforms.steps.neighbours import absorbed, gathered
from tuner.transforms.steps.products import Product, is_small, trips
from tuner.transforms.steps.schedule import Schedule, Step
from tuner.transforms.steps.stretches import unravelled

_TERMS_PER_THREAD = 4
"""The least number of terms that repays a thread, in multiples of the size of L1."""
_WHOLE_PRODUCTS = 4
"""With so many products of a batch for each thread, they are not cut up."""


@dataclass(frozen=True, slots=True)
class Pack(Step):
    """`for i, j, k: C[i, j] op= f(A[i, k], B[k, j])` works on packed blocks, a tile at a time.

    Each of `i`, `j` and `k` may be several loops, there may be a batch, and bounds may be
    triangular. Elementwise nests that make an operand, start `C` or use it are drawn in. The tile
    is `vectors` wide, and has as many of `rows` as the machine's registers hold.
    """

    parallel: bool = True
    rows: int = 8
    vectors: int = 2

    name: ClassVar = "pack"
    choices: ClassVar = {"parallel": (False, True), "rows": range(1, 17), "vectors": range(1, 5)}

    def apply(self, schedule: Schedule) -> Schedule:
        names = schedule.renamer()

        def take(before: Body, stmt: Stmt, after: Body, scope: Scope) -> tuple[Body, Body] | None:
            if not (found := gathered(before, stmt, after, scope)):
                return None
            before, product, after = found
            if is_small(product.rows[-1:], product.columns[-1:], product.depth):
                return None
            return before + self._packed(product, scope, schedule, names), after

        body = absorbed(schedule.body, schedule.scope, names, lambda store: bool(store.accumulate))
        packed = rewrite_products(body, schedule.scope, take, schedule.machine, names)
        if packed == body:
            raise IllegalStep(self, "no nest is a product of two matrices")
        return schedule.regrouped(packed)

    def describe(self) -> str:
        threads = "all threads" if self.parallel else "one thread"
        return (
            f"pack products into tiles of {self.rows} rows by {self.vectors} vectors on {threads}"
        )

    def _packed(self, product: Product, scope: Scope, schedule: Schedule, names: Renamer) -> Body:
        math, machine = schedule.subgraph.math, schedule.machine
        kernel = MicroKernel.of(product, self.rows, self.vectors, math, machine, names)
        lets, simple = _with_named_extents(product, names)
        arrange = _shared if self.parallel and not scope.threaded else _in_turn
        body = lets + arrange(simple, kernel, machine, names)
        # Without terms, nothing shows that the target's subscripts are in range.
        is_touched = product.initial is not None or product.epilogue
        needed = product.free if is_touched else (*product.free, *product.depth)
        runs = build.all_of(*(build.less(loop.lower, loop.upper) for loop in needed))
        return _located(names.distinct((If(runs, body),)), product.store)


def _with_named_extents(product: Product, names: Renamer) -> tuple[Body, Product]:
    """Each loop's trip count is worked out once, and is not negative."""
    lets: list[Stmt] = []

    def named(loop: For) -> For:
        size = build.maximum(extent(loop), 0)
        if not isinstance(size, Const):
            lets.append(Let(var := names.var("extent"), size))
            size = var
        return replace(loop, upper=build.add(loop.lower, size))

    groups = (product.batch, product.rows, product.columns, product.depth)
    batch, rows, columns, depth = (tuple(map(named, group)) for group in groups)
    return tuple(lets), replace(product, batch=batch, rows=rows, columns=columns, depth=depth)


def _in_turn(product: Product, kernel: MicroKernel, machine: Machine, names: Renamer) -> Body:
    rows, columns = (Share(ZERO, count) for count in _strips(product, kernel))
    body = Blocking(product, kernel, machine, names).share(rows, columns)
    if not product.batch:
        return body
    number = names.var("product")
    return (For(number, ZERO, trips(product.batch), unravelled(product.batch, number) + body),)


def _strips(product: Product, kernel: MicroKernel) -> tuple[Expr, Expr]:
    rows, columns = trips(product.rows), trips(product.columns)
    return build.ceildiv(rows, kernel.rows), build.ceildiv(columns, kernel.width)


def _shared(product: Product, kernel: MicroKernel, machine: Machine, names: Renamer) -> Body:
    """Each thread takes whole products of the batch, or else a piece of each."""
    batch, parts, pieces, part, task = map(
        names.var, ("products", "parts", "pieces", "part", "task")
    )
    work = trips((*product.free, *product.depth))
    worthwhile = build.maximum(build.floordiv(work, _TERMS_PER_THREAD * machine.l1), 1)
    whole = build.any_of(
        build.less_equal(build.mul(parts, _WHOLE_PRODUCTS), batch),
        build.equal(build.mod(batch, parts), 0),
    )
    grid, (down, across) = _grid(product, pieces, names)
    row, column = names.var("row"), names.var("column")
    row_strips, column_strips = _strips(product, kernel)
    share = _in_rotation if product.cuts_on(product.rows) else _even
    row_lets, rows = share(row_strips, row, down, names)
    column_lets, columns = _even(column_strips, column, across, names)
    own = Blocking(product, kernel, machine, names).share(rows, columns)
    body = (
        *unravelled(product.batch, build.floordiv(task, pieces)),
        Let(row, build.floordiv(build.mod(task, pieces), across)),
        Let(column, build.mod(task, across)),
        *row_lets,
        *column_lets,
        If(build.all_of(build.less(0, rows.count), build.less(0, columns.count)), own),
    )
    task_lets, tasks = _even(build.mul(batch, pieces), part, parts, names)
    body = (*task_lets, For(task, tasks.first, build.add(tasks.first, tasks.count), body))
    return (
        Let(batch, trips(product.batch)),
        Let(parts, build.minimum(worthwhile, THREADS)),
        Let(pieces, build.select(whole, ONE, parts)),
        *grid,
        For(part, ZERO, parts, body, "static"),
    )


def _even(total: Expr, number: Expr, many: Expr, names: Renamer) -> tuple[Body, Share]:
    first, count = names.var("first"), names.var("count")
    begin, stop = (build.floordiv(build.mul(total, build.add(number, k)), many) for k in (0, 1))
    return (Let(first, begin), Let(count, build.sub(stop, first))), Share(first, count)


def _in_rotation(total: Expr, number: Expr, many: Expr, names: Renamer) -> tuple[Body, Share]:
    """Taking turns evens out the rows of a triangle."""
    count = names.var("count")
    return (Let(count, build.ceildiv(build.sub(total, number), many)),), Share(number, count, many)


def _grid(product: Product, pieces: Var, names: Renamer) -> tuple[Body, tuple[Expr, Expr]]:
    """How many pieces down and across, so that they are nearly square and the least is packed."""
    if product.cuts_on(product.columns):
        return (), (pieces, ONE)
    down, across, tried = map(names.var, ("down", "across", "tried"))
    best = Buffer(names.name("best"), INDEX)

    def cost(many: Expr) -> Expr:
        left = build.mul(trips(product.rows), build.floordiv(pieces, many))
        return build.add(left, build.mul(trips(product.columns), many))

    divides = build.equal(build.mod(pieces, tried), 0)
    better = build.all_of(divides, build.less_equal(cost(tried), cost(Load(best))))
    return (
        Alloc(best),
        Store(best, (), ONE),
        For(tried, ONE, build.add(pieces, 1), (If(better, (Store(best, (), tried),)),)),
        Let(down, Load(best)),
        Let(across, build.floordiv(pieces, down)),
    ), (down, across)


def _located(body: Body, source: Stmt) -> Body:
    return walk.rewrite_statements(body, lambda stmt: (replace(stmt, span=source.span),))
