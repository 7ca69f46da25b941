"""How the values in a vector loop differ from lane to lane."""

from __future__ import annotations

from collections.abc import Iterator

from tuner.transforms import build, walk
from tuner.transforms.expr import (
    INDEX,
    ITEMSIZE,
    ONE,
    POINTER,
    ZERO,
    Affine,
    Buffer,
    DType,
    Expr,
    Load,
    Op,
    Var,
    real_part,
)
from tuner.transforms.ir import Alloc, Block, Check, Exit, For, If, Let, Stmt, Store, While
from tuner.transforms.loops import elements


class Variation:
    """A value is *uniform* (its step is zero), *linear* (an index with one step), or *varying*.

    Only varying values are vectors. The others are scalars, which hold the first lane's value.
    """

    def __init__(self, loop: For) -> None:
        self._loop = loop
        self._inside = list(walk.statements(loop.body))
        self.locals = {stmt.buffer.name for stmt in self._inside if isinstance(stmt, Alloc)}
        self._steps: dict[Expr, Expr | None] = {loop.var: ONE}
        self.texts: dict[Var, str] = {}
        for stmt in self._inside:
            if isinstance(stmt, Let):
                self._steps[stmt.var] = self.step(stmt.value)

    def given(self, text: str, dtype: DType) -> Var:
        """A varying value that is spelt already."""
        var = Var(f"({text})", dtype)
        self._steps[var], self.texts[var] = None, text
        return var

    def step(self, expr: Expr) -> Expr | None:
        """What is added from one lane to the next, or None if that is not the same for all."""
        if expr not in self._steps:
            self._steps[expr] = self._step(expr)
        return self._steps[expr]

    def _step(self, expr: Expr) -> Expr | None:
        if isinstance(expr, Load) and expr.buffer.name in self.locals:
            return None
        found = [self.step(operand) for operand in walk.operands(expr)]
        steps = [step for step in found if step is not None]
        if len(steps) < len(found):
            return None
        if all(step == ZERO for step in steps):
            return ZERO
        if isinstance(expr, Affine):
            return build.weighted_sum(zip(steps, (k for _, k in expr.terms), strict=True))
        if isinstance(expr, Op) and (expr.name, expr.dtype) == ("multiply", INDEX):
            for step, other, its_step in zip(steps, expr.args[::-1], steps[::-1], strict=True):
                if its_step == ZERO and not walk.loads(other):
                    return build.mul(step, other)
        return None

    def is_uniform(self, *exprs: Expr) -> bool:
        return all(self.step(expr) == ZERO for expr in exprs)

    def distance(self, buffer: Buffer, index: tuple[Expr, ...]) -> Expr | None:
        """How many elements apart the lanes' accesses are, if they are evenly spaced."""
        total: Expr = ZERO
        for subscript, stride in zip(index, build.strides_of(buffer), strict=True):
            if (step := self.step(subscript)) is None:
                return None
            total = build.add(total, build.mul(step, stride))
        return total

    def stride(self, buffer: Buffer, index: tuple[Expr, ...]) -> int | None:
        """The distance, if it is a constant."""
        distance = self.distance(buffer, index)
        return None if distance is None else build.integer_of(distance)

    def _is_plain(self, element: Load | Store) -> bool:
        """Whether lanes take neighbouring elements, at an address known before the body runs."""
        bound = {stmt.var for stmt in self._inside if isinstance(stmt, Let | For)}
        if walk.loads(*element.index) or walk.variables(*element.index) & bound:
            return False
        return element.buffer.space == "main" and self.stride(element.buffer, element.index) == 1

    def following(self, row: Var, ahead: int) -> list[Load]:
        """What the lanes will touch when the counter `row` is `ahead` further on."""
        places = (Load(one.buffer, one.index) for one in elements(self._loop.body))
        moving = (p for p in places if row in walk.variables(p) and self._is_plain(p))
        later = walk.Substitution({row: build.add(row, ahead)})
        first = {place.buffer: place for place in reversed(list(moving))}
        return [Load(place.buffer, tuple(map(later.expr, place.index))) for place in first.values()]

    def fills_vectors(self, store: Store) -> bool:
        is_wide = ITEMSIZE[store.buffer.dtype] == self.widest() >= 4
        return is_wide and self._is_plain(store)

    def widest(self) -> int:
        """The bytes in a lane of the widest vector. Subscripts are worked out as scalars."""
        sizes = [1]
        for stmt in self._inside:
            if isinstance(stmt, Store):
                sizes.append(ITEMSIZE[real_part(stmt.value.dtype)])
                sizes += self._sizes(stmt.value)
            elif isinstance(stmt, Let) and self.step(stmt.var) is None:
                sizes += self._sizes(stmt.value)
            elif isinstance(stmt, If | Check):
                sizes += self._sizes(stmt.condition)
            elif isinstance(stmt, Alloc):
                sizes.append(ITEMSIZE[real_part(stmt.buffer.dtype)])
        return max(sizes)

    def _sizes(self, expr: Expr) -> Iterator[int]:
        if self.is_uniform(expr):
            return
        yield ITEMSIZE[real_part(expr.dtype)]
        if isinstance(expr, Op | Affine):
            for operand in walk.operands(expr):
                yield from self._sizes(operand)

    def is_supported(self) -> bool:
        return not walk.leaves(self._loop.body) and all(map(self._supports, self._inside))

    def _supports(self, stmt: Stmt) -> bool:
        nodes = list(walk.subexpressions(*walk.expressions(stmt)))
        accesses = [node for node in (*nodes, stmt) if isinstance(node, Load | Store)]
        if any(node.dtype == POINTER for node in nodes) or not all(
            self.is_uniform(*one.index) for one in accesses if one.buffer.name in self.locals
        ):
            return False
        match stmt:
            case Alloc(buffer=buffer):
                small = not buffer.shape or (buffer.space == "register" and not buffer.strides)
                return small and buffer.dtype != POINTER
            case For():
                in_order = stmt.kind in ("serial", "unrolled")
                return in_order and self.is_uniform(stmt.lower, stmt.upper)
            case Store(index=()) if stmt.buffer.name not in self.locals:
                return stmt.accumulate is not None and stmt.buffer.dtype != POINTER
        return isinstance(stmt, Let | Store | If | Check | While | Block | Exit)
