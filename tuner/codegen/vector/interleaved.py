"""Vector loops that only add and multiply complex numbers, which then stay as they lie in memory.

Other loops part the real from the imaginary halves, at several shuffles for each load and store.
Here a product takes one, and the vectors narrow down to a single number at the end of a short row.
"""

from __future__ import annotations

from dataclasses import dataclass

from tuner.codegen.expressions import Spelling, factors
from tuner.codegen.prelude import C_TYPES
from tuner.codegen.text import Text
from tuner.codegen.vector.helpers import Helpers
from tuner.runtime.toolchain import VECTOR_MARK
from tuner.transforms import build, walk
from tuner.transforms.expr import ITEMSIZE, DType, Expr, Load, Op, Var, is_complex, real_part
from tuner.transforms.ir import Alloc, For, Let, Stmt, Store
from tuner.transforms.variation import Variation

_OPERATIONS = ("add", "subtract", "negative", "conjugate", "multiply", "square")
_MOST_UNROLLED = 16
"""Vectors, in a loop with a constant trip count."""


def interleaved_type(loop: For) -> DType | None:
    """The complex type of all that varies in the loop, if it can stay interleaved."""
    stored = {stmt.buffer.dtype for stmt in loop.body if isinstance(stmt, Store)}
    if len(stored) != 1 or not is_complex(dtype := stored.pop()):
        return None
    variation = Variation(loop)

    def is_place(load: Load) -> bool:
        if load.buffer.name in variation.locals:
            return True
        return variation.stride(load.buffer, load.index) == 1

    def fits(expr: Expr) -> bool:
        if expr.dtype != dtype or isinstance(expr, Var) or variation.is_uniform(expr):
            return expr.dtype == dtype
        if isinstance(expr, Load):
            return is_place(expr)
        return isinstance(expr, Op) and expr.name in _OPERATIONS and all(map(fits, expr.args))

    def is_plain(stmt: Stmt) -> bool:
        match stmt:
            case Let():
                return variation.step(stmt.var) is not None or fits(stmt.value)
            case Alloc():
                return stmt.buffer.dtype == dtype and not stmt.buffer.shape
            case Store(accumulate=None | "add" | "sum"):
                return is_place(Load(stmt.buffer, stmt.index)) and fits(stmt.value)
        return False

    return dtype if all(map(is_plain, loop.body)) else None


def write_interleaved(loop: For, dtype: DType, out: Text, c: Spelling, vector_bytes: int) -> None:
    counter, end = c.name(loop.var.name), c.fresh(f"{loop.var.name}_end")
    trips, variation = build.integer_of(build.sub(loop.upper, loop.lower)), Variation(loop)
    count = widest = max(vector_bytes // ITEMSIZE[dtype], 1)
    with out.braces():
        stop = loop.upper if trips is not None else build.maximum(loop.upper, loop.lower)
        out.line(f"const int64_t {end} = {c.bare(stop)};")
        out.line(f"int64_t {counter} = {c.bare(loop.lower)};")
        while count:
            heading = f"if ({counter} < {end} - {count - 1})"
            if count == widest:
                heading = f"{VECTOR_MARK} for (; {counter} < {end} - {count - 1};)"
            if count == widest and trips is not None and trips <= _MOST_UNROLLED * count:
                out.line("#pragma GCC unroll 64")
                heading = f"{VECTOR_MARK} for (int tn_k = 0; tn_k < {trips // count}; tn_k++)"
            pairs = _Pairs(c, Helpers(c.prelude, 2 * count), variation, real_part(dtype))
            with out.braces(heading):
                for stmt in loop.body:
                    out.line(pairs.statement(stmt))
                out.line(f"{counter} += {count};")
            count //= 2


@dataclass(frozen=True, slots=True)
class _Pairs:
    """Spells complex values as vectors of the type `real`, with two lanes for each number."""

    c: Spelling
    helpers: Helpers
    variation: Variation
    real: DType

    @property
    def _type(self) -> str:
        return self.helpers.type(self.real)

    def statement(self, stmt: Stmt) -> str:
        c = self.c
        if isinstance(stmt, Alloc):
            return f"{self._type} {c.name(stmt.buffer.name)} = {{0}};"
        if isinstance(stmt, Let) and self.variation.step(stmt.var) is not None:
            named = f"const {C_TYPES[stmt.var.dtype]} {c.name(stmt.var.name)}"
            return f"{named} = {c.bare(stmt.value)};"
        if isinstance(stmt, Let):
            return f"const {self._type} {c.name(stmt.var.name)} = {self._vector(stmt.value)};"
        assert isinstance(stmt, Store)
        place = self._vector(Load(stmt.buffer, stmt.index))
        if not stmt.accumulate:
            return f"{place} = {self._vector(stmt.value)};"
        if c.fused and (pair := factors(stmt.value)):
            return f"{place} = {self._product(*pair, onto=place)};"
        return f"{place} += {self._vector(stmt.value)};"

    def _vector(self, expr: Expr) -> str:
        if self.variation.is_uniform(expr):
            number = self.c.fresh("number")
            lanes = self._repeated(f"__real__ {number}", f"__imag__ {number}")
            return f"({{ const {C_TYPES[expr.dtype]} {number} = {self.c.bare(expr)}; {lanes}; }})"
        match expr:
            case Var(name=name):
                return self.c.name(name)
            case Load(buffer=buffer) if buffer.name in self.variation.locals:
                return self.c.name(buffer.name)
            case Load():
                return f"(*({self._type} *)&{self.c.expr(expr)})"
            case Op(name="add" | "subtract", args=(a, b)):
                return f"({self._vector(a)} {'+' if expr.name == 'add' else '-'} {self._vector(b)})"
            case Op(name="negative", args=(a,)):
                return f"(-{self._vector(a)})"
            case Op(name="conjugate", args=(a,)):
                return self._flipped(self._vector(a), "0.0", "-0.0")
        operands = walk.operands(expr)
        return self._product(operands[0], operands[-1])

    def _product(self, a: Expr, b: Expr, onto: str | None = None) -> str:
        """`a * re(b) + i a * im(b)`, with the bits of the scalar product unless it is fused."""
        a, b = (b, a) if self.variation.is_uniform(a) else (a, b)
        helpers, x, y = self.helpers, self.c.fresh("factor"), self.c.fresh("factor")
        lanes = range(helpers.lanes)
        named = f"const {self._type} {x} = {self._vector(a)};"
        turned = helpers.shuffle(self.real, x, x, [k ^ 1 for k in lanes])
        if self.variation.is_uniform(b):
            named += f" const {C_TYPES[b.dtype]} {y} = {self.c.bare(b)};"
            re, im = (helpers.all(f"{part} {y}", self.real) for part in ("__real__", "__imag__"))
        else:
            named += f" const {self._type} {y} = {self._vector(b)};"
            re, im = (helpers.shuffle(self.real, y, y, [k & ~1 | n for k in lanes]) for n in (0, 1))
        im = self._flipped(im, "-0.0", "0.0")
        if onto is None:
            return f"({{ {named} {x} * {re} + {turned} * {im}; }})"
        total = helpers.call("fma", self.real, x, re, onto)
        return f"({{ {named} {helpers.call('fma', self.real, turned, im, total)}; }})"

    def _repeated(self, even: str, odd: str) -> str:
        return f"(({self._type}){{{', '.join([even, odd] * (self.helpers.lanes // 2))}}})"

    def _flipped(self, vector: str, even: str, odd: str) -> str:
        """With its sign changed in the lanes whose zero is negative."""
        bits = self.helpers.type(f"int{8 * ITEMSIZE[self.real]}")
        return f"(({self._type})(({bits}){vector} ^ ({bits}){self._repeated(even, odd)}))"
