"""Handing matrix products to BLAS."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial, reduce
from typing import ClassVar

from tuner.transforms import build, dependences, walk
from tuner.transforms.errors import IllegalStep
from tuner.transforms.expr import BOOL, ONE, THREADS, ZERO, Address, Const, Expr, Load, Op, Var
from tuner.transforms.ir import Body, Call, For, If, Stmt, Store
from tuner.transforms.loops import Changing, coefficient, extent, is_tiny, retired, wrapped
from tuner.transforms.scope import Scope
from tuner.transforms.steps.isolation import rewrite_products
from tuner.transforms.steps.neighbours import absorbed, with_prologues
from tuner.transforms.steps.products import Loops, Nest, counters, is_small, pace, trips
from tuner.transforms.steps.schedule import Schedule, Step

_ROUTINES = {"float32": "sgemm", "float64": "dgemm"}


@dataclass(frozen=True, slots=True)
class Blas(Step):
    """`for i, j, k: C[i, j] += alpha * A[i, k] * B[k, j]` becomes a call, with a scaling of `C`.

    Each of `i`, `j` and `k` may be several loops that step evenly through memory, and further
    loops stay around the call. One of `i` and `j` may be missing. The loops remain
    for products too small to repay a call, and for factors with which BLAS would lose a NaN.
    """

    parallel: bool = True

    name: ClassVar[str] = "blas"
    suits_devices: ClassVar = True
    choices: ClassVar = {"parallel": (False, True)}
    takes_vectors: ClassVar[bool] = True

    def apply(self, schedule: Schedule) -> Schedule:
        scope, machine, names = schedule.scope, schedule.machine, schedule.renamer()
        if machine.device and not machine.device.has_blas:
            raise IllegalStep(self, "the device has no BLAS")
        if not schedule.subgraph.has_blas:
            raise IllegalStep(self, "the program has no BLAS")
        body = start = schedule.body
        if schedule.subgraph.math != "exact":
            body = start = absorbed(body, scope, names, _is_update)
        for vectors in (False, True) if self.takes_vectors else (False,):
            take = partial(self._take, schedule, vectors)
            body = rewrite_products(body, scope, take, machine, names, isolate=not vectors)
        if body == start:
            raise IllegalStep(self, "no nest is a floating-point matrix product")
        return schedule.regrouped(body)

    def describe(self) -> str:
        what = "call BLAS" if self.takes_vectors else "call BLAS for products of two matrices"
        return what + (" on all threads" if self.parallel else " on one thread")

    def _take(
        self, schedule: Schedule, vectors: bool, before: Body, stmt: Stmt, after: Body, scope: Scope
    ) -> tuple[Body, Body] | None:
        def recognised(nest: Nest | None) -> _Product | None:
            found = nest and _Product.of(nest, scope)
            if not found or (schedule.subgraph.math == "exact" and found.is_scaled):
                return None
            if vectors:
                return found
            small = is_small(found.rows, found.columns, found.depth)
            return found if found.columns and not small else None

        nest = Nest.of(stmt)
        if not nest or not (product := recognised(nest)):
            return None
        if schedule.machine.device and not is_small(product.batch):
            return (*before, stmt), after  # One kernel is better than a launch for each product.
        fewer, richer = with_prologues(before, nest, after, scope)
        if richer != nest and (scaled := recognised(richer)):
            before, product = fewer, scaled
        beta = product.factor_of(before[-1]) if before else None
        before, scaling = (before[:-1], before[-1:]) if beta else (before, ())
        threads = THREADS if self.parallel and not scope.threaded else ONE
        return before + product.called(threads, beta, scaling, schedule.machine.l1 // 32), after


@dataclass(frozen=True, slots=True)
class Gemm(Blas):
    """`Blas` that leaves products with a vector as loops, which can share a pass over a matrix."""

    name: ClassVar[str] = "gemm"
    takes_vectors: ClassVar[bool] = False


def _is_update(store: Store) -> bool:
    """Whether it is `c += t` or `c = beta * c + t`, which BLAS does at no further cost."""
    loads = walk.loads(store.value)
    own = Load(store.buffer, store.index) in loads
    return (
        store.buffer.dtype in _ROUTINES and len(loads) == 1 + own and own != bool(store.accumulate)
    )


@dataclass(frozen=True, slots=True)
class _Product:
    """`store` adds `alpha * left * right`. For a vector there are no `columns`."""

    batch: Loops
    rows: Loops
    columns: Loops
    depth: Loops
    store: Store
    left: Load
    right: Load
    alpha: Expr
    inner: Loops

    @staticmethod
    def of(nest: Nest, scope: Scope) -> _Product | None:
        store, body = nest.store, wrapped(nest.loops, (nest.store,))
        if nest.conditions or store.accumulate not in ("add", "sum"):
            return None
        if store.buffer.dtype not in _ROUTINES:
            return None
        changing, factors = Changing.within(body, scope), _factors(store.value)
        scalars = [factor for factor in factors if not changing.affects(factor)]
        if any(load.index for load in walk.loads(*scalars)):
            return None
        match [factor for factor in factors if changing.affects(factor)]:
            case [Load() as left, Load() as right]:
                unit: Expr = build.const(1.0, "float64")
                wide = [build.cast(scalar, "float64") for scalar in scalars] or [unit]
                alpha = reduce(lambda a, b: build.op("multiply", (a, b)), wide)
                product = _Product._arranged(nest.loops, store, left, right, alpha)
                tangled = dependences.interference(body, lambda one: one.mode == "add", scope)
                return None if tangled else product
        return None

    @staticmethod
    def _arranged(
        loops: Loops, store: Store, left: Load, right: Load, alpha: Expr
    ) -> _Product | None:
        elements = Load(store.buffer, store.index), left, right
        steering = walk.variables(*(bound for loop in loops for bound in (loop.lower, loop.upper)))
        groups: dict[tuple[bool, ...], list[For]] = {}
        for loop in loops:
            steps = [[coefficient(at, loop.var) for at in one.index] for one in elements]
            if all(None not in one for one in steps) and loop.var not in steering:
                groups.setdefault(tuple(map(any, steps)), []).append(loop)
        rows, columns, depth = (
            _merged(groups.get(uses, []), elements)
            for uses in ((True, True, False), (True, False, True), (False, True, True))
        )
        if not depth or not (rows or columns):
            return None
        # Two counters in one subscript make a convolution, whose rows overlap.
        subscripts = (at for one in elements for at in one.index)
        if any(len(counters(loops) & walk.variables(at)) > 1 for at in subscripts):
            return None
        used = counters((*rows, *columns, *depth))
        if not rows:
            rows, columns, left, right = columns, (), right, left
        batch = tuple(loop for loop in loops if loop.var not in used)
        inner = tuple(loop for loop in loops if loop.var in used)
        return _Product(batch, rows, columns, depth, store, left, right, alpha, inner)

    @property
    def is_scaled(self) -> bool:
        return not isinstance(self.alpha, Const) or abs(self.alpha.value) != 1

    def factor_of(self, stmt: Stmt) -> Expr | None:
        """By what the statement scales just the elements that the product accumulates into.

        The constant zero means that it clears them.
        """
        nest, target = Nest.of(stmt), self.store.buffer
        if self.batch or not nest or nest.conditions or nest.store.accumulate:
            return None
        if nest.store.buffer != target or not _same_elements(
            nest, self.rows + self.columns, self.store
        ):
            return None
        old = Load(target, nest.store.index)
        match nest.store.value:
            case Const(value=0):
                return build.const(0.0, "float64")
            case Op(name="multiply", args=(a, b)) if old in (a, b):
                factor = b if a == old else a
                varies = walk.loads(factor) or walk.variables(factor) & counters(nest.loops)
                return None if varies or _is_zero(factor) else build.cast(factor, "float64")
        return None

    def called(self, threads: Expr, beta: Expr | None, scaling: Body, least: int) -> Body:
        """`scaling` multiplies the target by `beta`."""
        beta = beta or build.const(1.0, "float64")
        sizes = [trips(loops) for loops in (self.rows, self.columns, self.depth)]
        target = Load(self.store.buffer, self.store.index)
        args = (
            *(threads, *sizes, self.alpha, beta),
            *self._matrix(self.left, self.rows, self.depth),
            *self._matrix(self.right, self.depth, self.columns),
            *self._matrix(target, self.rows, self.columns),
        )
        reads = (self.left.buffer, self.right.buffer, target.buffer)
        call = Call(_ROUTINES[target.dtype], args, reads, (target.buffer,), span=self.store.span)
        zero, infinity = (build.const(value, target.dtype) for value in (0.0, math.inf))
        factors = (self.alpha,) if _is_zero(beta) else (self.alpha, beta)
        magnitudes = [build.op("absolute", [build.cast(one, target.dtype)]) for one in factors]
        suitable = build.all_of(
            *(build.less(ZERO, extent(loop)) for loop in (*self.rows, *self.columns, *self.depth)),
            build.less_equal(least, build.product(sizes)),
            *(build.op("less", (zero, magnitude), BOOL) for magnitude in magnitudes),
            *(build.op("less", (magnitude, infinity), BOOL) for magnitude in magnitudes),
        )
        loops = retired(scaling + wrapped(self.inner, (self.store,)))
        return wrapped(self.batch, (If(suitable, (call,), loops, span=self.store.span),))

    def _matrix(self, element: Load, *groups: Loops) -> tuple[Expr, ...]:
        """The address of the first element, and the strides along `groups`."""
        corner: dict[Var, Expr] = {loop.var: loop.lower for loop in self.inner}
        first = tuple(walk.substitute(subscript, corner) for subscript in element.index)
        strides = (_stride(element, loops[-1]) if loops else ONE for loops in groups)
        return Address(element.buffer, first), *strides


def _is_zero(value: Expr) -> bool:
    return isinstance(value, Const) and value.value == 0


def _stride(element: Load, loop: For) -> Expr:
    dimensions = zip(element.index, build.strides_of(element.buffer), strict=True)
    return build.weighted_sum((apart, coefficient(at, loop.var) or 0) for at, apart in dimensions)


def _merged(loops: list[For], elements: tuple[Load, ...]) -> Loops:
    """The loop with the least strides, inside each that goes on in memory where it leaves off."""

    def continues(outer: For, inner: For) -> bool:
        ends = (build.mul(_stride(one, inner), extent(inner)) for one in elements)
        gaps = map(build.sub, (_stride(one, outer) for one in elements), ends)
        return all(build.expanded(gap) == ZERO for gap in gaps)

    def chain(last: For) -> Loops:
        found = [last]
        while outer := next((x for x in loops if x not in found and continues(x, found[0])), None):
            found.insert(0, outer)
        return tuple(found)

    chains = (one for one in map(chain, reversed(loops)) if not all(map(is_tiny, one)))
    return min(chains, key=lambda one: (pace(elements, one[-1].var), -len(one)), default=())


def _factors(value: Expr) -> list[Expr]:
    match value:
        case Op(name="multiply", args=args):
            return [factor for arg in args for factor in _factors(arg)]
        case Op(name="negative", args=(inner,)):
            return [build.const(-1.0, value.dtype), *_factors(inner)]
    return [value]


def _same_elements(nest: Nest, loops: Loops, store: Store) -> bool:
    """Whether the nest stores once to each element that `store` reaches in `loops`."""

    def by_place(some: Loops, index: tuple[Expr, ...]) -> list[For]:
        return sorted(some, key=lambda x: [x.var in walk.variables(at) for at in index])

    own, others = by_place(nest.loops, nest.store.index), by_place(loops, store.index)
    if [(a.lower, a.upper) for a in own] != [(b.lower, b.upper) for b in others]:
        return False
    renamed: dict[Var, Expr] = {a.var: b.var for a, b in zip(own, others, strict=True)}
    return nest.substituted(renamed).index == store.index
