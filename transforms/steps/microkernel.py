"""The innermost work of a packed product: a tile of the target, accumulated in registers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tuner.transforms import build, walk
from tuner.transforms.expr import (
    ITEMSIZE,
    ZERO,
    Buffer,
    Const,
    DType,
    Expr,
    Load,
    Op,
    Var,
    is_complex,
    is_float,
    real_part,
)
from tuner.transforms.ir import Alloc, Body, For, Let, Math, Stmt, Store
from tuner.transforms.machine import Machine
from tuner.transforms.renaming import Renamer
from tuner.transforms.steps.products import Product, counters, leaves, trips

Operand = Callable[[int, Expr, Expr], Expr]
"""A packed element, from the number of its part, its row or column in the tile, and its depth."""


@dataclass(frozen=True, slots=True)
class MicroKernel:
    """A tile of `rows` by `vectors * lanes` elements.

    `left` and `right` are the parts of the product's value that are evaluated while packing, each
    with the variable that stands for it in `terms`. The tile has one plane, or two for complex
    numbers, and each plane accumulates its own terms.
    """

    left: tuple[tuple[Var, Expr], ...]
    right: tuple[tuple[Var, Expr], ...]
    terms: tuple[tuple[Expr, ...], ...]
    accumulate: str
    rows: int
    vectors: int
    lanes: int

    @staticmethod
    def of(
        product: Product, rows: int, vectors: int, math: Math, machine: Machine, names: Renamer
    ) -> MicroKernel:
        """It has fewer rows or vectors than asked for if they would not fit in the registers."""
        store, splitter = product.store, _Splitter(product, names)
        accumulate = build.ACCUMULATIONS[str(store.accumulate)]
        planes = _planes(splitter.split(_narrowed(store)), splitter)
        regroups = accumulate == "add" and math != "exact"
        terms = tuple(tuple(_summands(plane)) if regroups else (plane,) for plane in planes)
        terms = tuple(tuple(map(splitter.oriented, plane)) for plane in terms)
        flat = [term for plane in terms for term in plane]
        used = walk.variables(*flat)
        left, right = (
            tuple((var, part) for part, var in side.items() if var in used)
            for side in (splitter.left, splitter.right)
        )
        widest = max(ITEMSIZE[node.dtype] for node in walk.subexpressions(*flat))
        # gcc spills an accumulator if they take the very last register.
        free = machine.vector_registers - 1 - len(left) - max(_scratch(t, accumulate) for t in flat)
        lanes = max(1, machine.vector_bytes // widest)
        needed = build.integer_of(build.ceildiv(trips(product.columns), lanes)) or vectors
        vectors = max(1, min(vectors // len(terms), free // 3 // len(right), needed))
        fitting = (free - vectors * len(right)) // (vectors * len(terms))
        return MicroKernel(
            left, right, terms, accumulate, max(1, min(rows, fitting)), vectors, lanes
        )

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    @property
    def dtype(self) -> DType:
        """Of each plane."""
        return self.terms[0][0].dtype

    def value(self, planes: Sequence[Expr], dtype: DType) -> Expr:
        """An element of the target's type, from its planes."""
        parts = [build.cast(plane, real_part(dtype)) for plane in planes]
        return build.op("complex", parts, dtype) if parts[1:] else parts[0]

    def accumulations(self, totals: Sequence[Load]) -> Body:
        """One step for one element, given `Let`s for all the parts."""
        return tuple(
            Store(total.buffer, total.index, term, self.accumulate)
            for total, terms in zip(totals, self.terms, strict=True)
            for term in terms
        )

    def tile(
        self,
        depth: tuple[Expr, Expr],
        operands: tuple[Operand, Operand],
        result: Callable[[int, Expr, Expr], Load],
        names: Renamer,
        nest: Callable[[Callable[[Var], Body]], Body] | None = None,
    ) -> Body:
        """Accumulates over a range of depths, and stores to each `result(plane, row, column)`.

        Each vector is an array of its own, in loops of one vector, and so stays in a register. The
        right operand is loaded one step early, or gcc would load it again for each row. It must
        therefore have one spare depth. `nest` makes the loops of a depth that has several.
        """
        k, lane, (left, right) = names.var("k"), names.var("lane"), operands
        places = [
            (plane, row, vector)
            for row in range(self.rows)
            for vector in range(self.vectors)
            for plane in range(len(self.terms))
        ]
        shape = (Const(self.lanes),)
        sums = {at: Buffer(names.name("sum"), self.dtype, shape, space="register") for at in places}

        def across(body: Iterator[Stmt]) -> For:
            return For(lane, ZERO, Const(self.lanes), tuple(body), "vector")

        def column(vector: int) -> Expr:
            return build.add(lane, vector * self.lanes)

        held = {
            (number, vector): Buffer(names.name("held"), var.dtype, shape, space="register")
            for number, (var, _) in enumerate(self.right)
            for vector in range(self.vectors)
        }

        def fetch(at: Expr) -> For:
            return across(
                Store(one, (lane,), right(n, column(v), at)) for (n, v), one in held.items()
            )

        def step(row: int, k: Var) -> Iterator[Stmt]:
            for number, (var, _) in enumerate(self.left):
                yield Let(var, left(number, Const(row), k))
            for vector in range(self.vectors):
                loads = {
                    var: Load(held[n, vector], (lane,)) for n, (var, _) in enumerate(self.right)
                }
                totals = [Load(sums[p, row, vector], (lane,)) for p in range(len(self.terms))]
                yield from walk.Substitution(loads).body(self.accumulations(totals))

        def stored() -> Iterator[Stmt]:
            for (plane, row, vector), total in sums.items():
                place = result(plane, Const(row), column(vector))
                yield Store(place.buffer, place.index, Load(total, (lane,)))

        def steps(k: Var) -> Body:
            return *(across(step(row, k)) for row in range(self.rows)), fetch(build.add(k, 1))

        identity = build.identity(self.accumulate, self.dtype)
        return (
            *map(Alloc, (*sums.values(), *held.values())),
            fetch(depth[0]),
            across(Store(total, (lane,), identity) for total in sums.values()),
            *(nest(steps) if nest else (For(k, *depth, steps(k)),)),
            across(stored()),
        )


class _Splitter:
    """Names the largest subexpressions that depend on the rows or on the columns alone."""

    def __init__(self, product: Product, names: Renamer) -> None:
        self.left: dict[Expr, Var] = {}
        self.right: dict[Expr, Var] = {}
        self._rows, self._columns = counters(product.rows), counters(product.columns)
        self._all, self._names = counters((*product.free, *product.depth)), names

    def split(self, value: Expr) -> Expr:
        used = walk.variables(value)
        if not used & self._all and not walk.loads(value):
            return value
        if used & self._rows and used & self._columns:
            assert value not in leaves(value)
            return walk.with_operands(value, tuple(map(self.split, walk.operands(value))))
        return self._named(self.right if used & self._columns else self.left, value)

    def half(self, name: str, value: Expr) -> Expr:
        """The real or the imaginary part of a value that has been split."""
        dtype = real_part(value.dtype)
        for side in (self.left, self.right):
            for part, var in side.items():
                if var == value:
                    return self._named(side, build.op(name, [part], dtype))
        return build.op(name, [value], dtype)

    def oriented(self, term: Expr) -> Expr:
        """A negated product with its vector factor first, where the sign costs no instruction."""
        match term:
            case Op(name="negative", args=(Op(name="multiply", args=(a, b)),)):
                if walk.variables(b) & set(self.right.values()):
                    return build.op("negative", [build.op("multiply", (b, a))])
        return term

    def _named(self, side: dict[Expr, Var], part: Expr) -> Var:
        if part not in side:
            side[part] = self._names.var("part", part.dtype)
        return side[part]


def _narrowed(store: Store) -> Expr:
    """A short block of single-precision terms needs no wider partial sum."""
    match store:
        case Store(accumulate="sum", value=Op(name="cast", args=(term,), dtype=wide)):
            if (term.dtype, wide) in (("float32", "float64"), ("complex64", "complex128")):
                return term
    return store.value


def _planes(value: Expr, splitter: _Splitter) -> tuple[Expr, ...]:
    """Real expressions for a value, since vectors of interleaved complex numbers need shuffles."""
    if not is_complex(value.dtype):
        return (value,)

    def apply(name: str, *args: Expr) -> Expr:
        return build.op(name, args)

    match value:
        case Op(name="multiply", args=(a, b)):
            (p, q), (r, s) = _planes(a, splitter), _planes(b, splitter)
            real = apply("add", apply("multiply", p, r), apply("negative", apply("multiply", q, s)))
            return real, apply("add", apply("multiply", p, s), apply("multiply", q, r))
        case Op(name="add" | "subtract" | "negative", args=args):
            halves = zip(*(_planes(arg, splitter) for arg in args), strict=True)
            return tuple(apply(value.name, *half) for half in halves)
    return splitter.half("real", value), splitter.half("imag", value)


def _is_product(value: Expr) -> bool:
    if isinstance(value, Op) and value.name == "negative":
        return _is_product(value.args[0])
    return isinstance(value, Op) and value.name in ("multiply", "square")


def _summands(value: Expr) -> list[Expr]:
    """A sum of products term by term, so that each is one fused multiply-add."""
    if isinstance(value, Op) and value.name == "add":
        terms = [term for arg in value.args for term in _summands(arg)]
        if all(map(_is_product, terms)):
            return terms
    return [value]


def _scratch(term: Expr, accumulate: str) -> int:
    """Roughly how many registers it takes to accumulate a term, besides those of its operands."""
    nodes = list(walk.subexpressions(term))
    operations = sum(isinstance(node, Op) and node.name != "negative" for node in nodes)
    if is_float(term.dtype) and accumulate == "add" and _is_product(term):
        operations -= 1
    sees_nan = is_float(term.dtype) and accumulate in ("minimum", "maximum")
    return min(operations, 4) + 2 * sees_nan
