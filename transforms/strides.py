"""How far through memory each loop's iterations step."""

from __future__ import annotations

from tuner.transforms import build, walk
from tuner.transforms.expr import ITEMSIZE, ONE, ZERO, Buffer, Expr, Op, Var
from tuner.transforms.ir import Body, Store
from tuner.transforms.loops import coefficient, elements
from tuner.transforms.machine import Machine

FAR = 8
"""The cost of a step to another cache line, where a step to the next element costs 1."""


def layout(buffer: Buffer) -> tuple[int, ...]:
    """The buffer's dimensions, from the smallest stride to the largest as far as is known."""
    dimensions = range(len(buffer.shape))
    if buffer.strides is None:
        return tuple(reversed(dimensions))
    sizes = [build.integer_of(stride) for stride in buffer.strides]
    by_columns = len(sizes) > 1 and sizes[0] in (1, -1)

    def rank(dimension: int) -> tuple[bool, int, int]:
        size = sizes[dimension]
        return not size, abs(size or 0), dimension if by_columns else -dimension

    return tuple(sorted(dimensions, key=rank))


def _unwrapped(expr: Expr) -> Expr:
    if isinstance(expr, Op) and expr.name == "wrap":
        return expr.args[0]
    return ONE if is_stretch(expr) else expr


def is_stretch(expr: Expr) -> bool:
    """Whether it is the step along an axis that is broadcast if, at run time, its length is 1."""
    return isinstance(expr, Op) and expr.name == "select" and expr.args[1:] == (ZERO, ONE)


def _moving(buffer: Buffer) -> list[int]:
    """Its layout without the axes that only make a vector broadcast over images."""
    return [k for k in layout(buffer) if buffer.shape[k] != ONE or len(buffer.shape) <= 2]


def step_cost(buffer: Buffer, index: tuple[Expr, ...], var: Var) -> int:
    """0 if the element stays put as `var` advances, 1 if it moves to the next, else more."""
    cost = 0
    for position, dimension in enumerate(_moving(buffer)):
        factor = coefficient(walk.rewrite(index[dimension], _unwrapped), var)
        if factor != 0:
            near = FAR if factor is None else min(abs(factor), FAR)
            cost = FAR * position if position else near
    return cost


def _costs(body: Body, var: Var) -> list[tuple[int, bool]]:
    """The step of each distinct access, and whether it stores."""
    distinct = {(one.buffer, one.index, isinstance(one, Store)) for one in elements(body)}
    return [(step_cost(buffer, index, var), stores) for buffer, index, stores in distinct]


def stride_costs(body: Body, var: Var) -> tuple[int, int]:
    """The cost of advancing `var` for all accesses, and for the stores among them."""
    costs = _costs(body, var)
    stored = sum(cost for cost, stores in costs if stores)
    return sum(cost for cost, _ in costs) + stored, stored


def jump_cost(body: Body, var: Var) -> int | None:
    """The cost of the steps that skip elements, or None if no access takes the next element."""
    costs = _costs(body, var)
    if all(cost != 1 for cost, _ in costs):
        return None
    return sum(cost * (1 + stores) for cost, stores in costs if cost > 1)


def itemsize(body: Body) -> int:
    """The size of the widest element that the statements store."""
    stores = (stmt for stmt in walk.statements(body) if isinstance(stmt, Store))
    return max((ITEMSIZE[store.buffer.dtype] for store in stores), default=8)


def lanes(body: Body, machine: Machine) -> int:
    """How many of those elements one vector holds."""
    return max(1, machine.vector_bytes // itemsize(body))
