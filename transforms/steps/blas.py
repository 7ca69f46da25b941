"""Handing matrix products to BLAS."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

from tuner.transforms import build, dependences, walk
from tuner.transforms.errors import IllegalStep
from tuner.transforms.expr import BOOL, ONE, THREADS, ZERO, Address, Const, Expr, Load, Op, Var
from tuner.transforms.ir import Body, Call, For, If, Stmt, Store
from tuner.transforms.loops import Changing, band, coefficient, extent, is_tiny, retired, wrapped
from tuner.transforms.scope import Scope, map_nested, scoped
from tuner.transforms.steps.schedule import Schedule, Step

_ROUTINES = {"float32": "sgemm", "float64": "dgemm"}


@dataclass(frozen=True, slots=True)
class Blas(Step):
    """`for i, j, k: C[i, j] += alpha * A[i, k] * B[k, j]` becomes a call, as does its zero-fill.

    One of `i` and `j` may be missing, and further loops stay around the call. The loops remain for
    products too small to repay a call, and for an `alpha` with which BLAS would lose a NaN.
    """

    parallel: bool = True

    name: ClassVar = "blas"
    choices: ClassVar = {"parallel": (False, True)}

    def apply(self, schedule: Schedule) -> Schedule:
        def block(body: Body, scope: Scope) -> Body:
            result: list[Stmt] = []
            for stmt, here in scoped(body, scope):
                product = _Product.of(stmt, here) if isinstance(stmt, For) else None
                if product is None or (schedule.subgraph.math == "exact" and product.is_scaled):
                    result.append(map_nested(stmt, here, block))
                    continue
                fill = (result.pop(),) if result and product.is_cleared_by(result[-1]) else ()
                threads = THREADS if self.parallel and not here.threaded else ONE
                result += product.called(threads, fill, least=schedule.machine.l1 // 32)
            return tuple(result)

        body = block(schedule.body, schedule.scope)
        if body == schedule.body:
            raise IllegalStep(self, "no nest is a floating-point matrix product")
        return schedule.regrouped(body)

    def describe(self) -> str:
        return "call BLAS" + (" on all threads" if self.parallel else " on one thread")


@dataclass(frozen=True, slots=True)
class _Product:
    """`store` adds `alpha * left * right`. `rows` or `columns` is None for a vector."""

    batch: tuple[For, ...]
    rows: For | None
    columns: For | None
    depth: For
    store: Store
    left: Load
    right: Load
    alpha: Expr
    inner: tuple[For, ...]

    @staticmethod
    def of(nest: For, scope: Scope) -> _Product | None:
        loops = band(nest)
        store, *others = loops[-1].body or (None,)
        if others or not isinstance(store, Store) or store.accumulate not in ("add", "sum"):
            return None
        if store.buffer.dtype not in _ROUTINES or any(
            loop.kind != "serial" or not loop.axis or walk.loads(loop.lower, loop.upper)
            for loop in loops
        ):
            return None
        changing, factors = Changing.within((nest,), scope), _factors(store.value)
        scalars = [factor for factor in factors if not changing.affects(factor)]
        if any(load.index for load in walk.loads(*scalars)):
            return None
        match [factor for factor in factors if changing.affects(factor)]:
            case [Load() as left, Load() as right]:
                unit: Expr = build.const(1.0, "float64")
                wide = [build.cast(scalar, "float64") for scalar in scalars] or [unit]
                alpha = reduce(lambda a, b: build.op("multiply", (a, b)), wide)
                product = _Product._arranged(loops, store, left, right, alpha)
                tangled = dependences.interference((nest,), lambda one: one.mode == "add", scope)
                return None if tangled else product
        return None

    @staticmethod
    def _arranged(
        loops: list[For], store: Store, left: Load, right: Load, alpha: Expr
    ) -> _Product | None:
        indices = store.index, left.index, right.index
        steering = walk.variables(*(bound for loop in loops for bound in (loop.lower, loop.upper)))
        chosen: dict[tuple[bool, ...], For] = {}
        for loop in loops:
            steps = [[coefficient(subscript, loop.var) for subscript in one] for one in indices]
            affine = all(None not in one for one in steps)
            if affine and not is_tiny(loop) and loop.var not in steering:
                chosen[tuple(map(any, steps))] = loop
        rows, columns = chosen.get((True, True, False)), chosen.get((True, False, True))
        depth = chosen.get((False, True, True))
        if depth is None or not (rows or columns):
            return None
        # Two counters in one subscript make a convolution, whose rows overlap.
        counters = {loop.var for loop in loops}
        if any(len(counters & walk.variables(at)) > 1 for index in indices for at in index):
            return None
        if rows is None:
            rows, columns, left, right = columns, None, right, left
        used = [loop.var for loop in (rows, columns, depth) if loop]
        batch = tuple(loop for loop in loops if loop.var not in used)
        inner = tuple(loop for loop in loops if loop.var in used)
        return _Product(batch, rows, columns, depth, store, left, right, alpha, inner)

    @property
    def is_scaled(self) -> bool:
        return not isinstance(self.alpha, Const) or abs(self.alpha.value) != 1

    def is_cleared_by(self, stmt: Stmt) -> bool:
        """Whether the statement zeroes just the elements that the product accumulates into."""
        if self.batch or not isinstance(stmt, For):
            return False
        loops = band(stmt)
        match loops[-1].body:
            case (Store(accumulate=None, value=Const(value=0)) as fill,):
                own = [loop for loop in (self.rows, self.columns) if loop]
                return fill.buffer == self.store.buffer and any(
                    _same_elements(loops, fill, order, self.store) for order in (own, own[::-1])
                )
        return False

    def called(self, threads: Expr, fill: Body, least: int) -> Body:
        sizes = [extent(loop) if loop else ONE for loop in (self.rows, self.columns, self.depth)]
        beta = build.const(0.0 if fill else 1.0, "float64")
        target = Load(self.store.buffer, self.store.index)
        args = (
            *(threads, *sizes, self.alpha, beta),
            *self._matrix(self.left, self.rows, self.depth),
            *self._matrix(self.right, self.depth, self.columns),
            *self._matrix(target, self.rows, self.columns),
        )
        reads = (self.left.buffer, self.right.buffer, target.buffer)
        call = Call(_ROUTINES[target.dtype], args, reads, (target.buffer,), span=self.store.span)
        magnitude = build.op("absolute", [build.cast(self.alpha, target.dtype)])
        zero, infinity = (build.const(value, target.dtype) for value in (0.0, math.inf))
        suitable = build.all_of(
            *(build.less(ZERO, size) for size in sizes),
            build.less_equal(least, build.product(sizes)),
            build.op("less", (zero, magnitude), BOOL),
            build.op("less", (magnitude, infinity), BOOL),
        )
        loops = retired(fill + wrapped(self.inner, (self.store,)))
        return wrapped(self.batch, (If(suitable, (call,), loops, span=self.store.span),))

    def _matrix(self, element: Load, *loops: For | None) -> tuple[Expr, ...]:
        """The address of the first element, and the strides along `loops`."""
        corner: dict[Var, Expr] = {loop.var: loop.lower for loop in self.inner}
        first = tuple(walk.substitute(subscript, corner) for subscript in element.index)
        dimensions = list(zip(element.index, build.strides_of(element.buffer), strict=True))
        strides = (
            build.weighted_sum((apart, coefficient(at, loop.var) or 0) for at, apart in dimensions)
            if loop
            else ONE
            for loop in loops
        )
        return Address(element.buffer, first), *strides


def _factors(value: Expr) -> list[Expr]:
    match value:
        case Op(name="multiply", args=args):
            return [factor for arg in args for factor in _factors(arg)]
        case Op(name="negative", args=(inner,)):
            return [build.const(-1.0, value.dtype), *_factors(inner)]
    return [value]


def _same_elements(loops: list[For], store: Store, others: list[For], other: Store) -> bool:
    if [(a.lower, a.upper) for a in loops] != [(b.lower, b.upper) for b in others]:
        return False
    renamed: dict[Var, Expr] = {a.var: b.var for a, b in zip(loops, others, strict=True)}
    return tuple(walk.substitute(subscript, renamed) for subscript in store.index) == other.index
