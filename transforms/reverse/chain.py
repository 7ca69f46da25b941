"""The chain rule within one expression."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tuner.transforms import build, walk
from tuner.transforms.expr import FALSE, INDEX, TRUE, Const, Expr, Load, Op, Var, is_inexact
from tuner.transforms.ir import Let
from tuner.transforms.renaming import Renamer
from tuner.transforms.reverse import rules

_POLYNOMIAL = frozenset({"add", "subtract", "multiply", "negative", "cast", "square"})


@dataclass(frozen=True, slots=True)
class Contribution:
    """What the adjoint of `leaf` gains. Neither may be evaluated but where `mask` holds."""

    leaf: Load | Var
    value: Expr
    mask: Expr = TRUE


def sources(value: Expr) -> list[Load | Var]:
    """The variables and elements with which the value varies smoothly."""
    if not is_inexact(value.dtype) or isinstance(value, Const):
        return []
    if isinstance(value, Load | Var):
        return [value]
    assert isinstance(value, Op)
    return [] if value.name in rules.STEPS else [one for arg in value.args for one in sources(arg)]


def within(mask: Expr, condition: Expr) -> Expr:
    """Both, with the second evaluated only where the first holds."""
    if mask == TRUE or not walk.loads(condition):
        return build.all_of(mask, condition)
    return build.choose(mask, condition, FALSE)


class Chain:
    """With `roots`, a square passes on nothing at 0, since a root of it has no finite slope."""

    def __init__(self, is_active: Callable[[Load | Var], bool], roots: bool) -> None:
        self._is_active, self._roots = is_active, roots
        self._varies: dict[Expr, bool] = {}

    def varies(self, value: Expr) -> bool:
        if value not in self._varies:
            self._varies[value] = any(map(self._is_active, sources(value)))
        return self._varies[value]

    def pull(
        self, value: Expr, seed: Expr, *, result: Expr | None = None, gate: Expr = TRUE
    ) -> list[Contribution]:
        """`result` is where the value may be loaded from. Only points within `gate` count.

        A seed of 0 gives 0 even where a slope is infinite or NaN: such a point has been masked,
        overwritten or not selected, and has no bearing on the result.
        """
        found: dict[tuple[Load | Var, Expr], dict[Expr, Expr]] = {}

        def visit(node: Expr, known: Expr, share: Expr, opened: Expr, mask: Expr) -> None:
            if not self.varies(node) or rules.is_constant(share, 0):
                return
            if isinstance(node, Load | Var):
                by_gate = found.setdefault((node, mask), {})
                by_gate[opened] = rules.plus(by_gate.get(opened, rules.zero(node.dtype)), share)
                return
            assert isinstance(node, Op)
            for part in self._shares(node, known, share):
                lazy = node.name == "choose"
                inner = opened if lazy else build.all_of(opened, part.gate)
                deeper = within(mask, part.gate) if lazy else mask
                visit(part.operand, part.operand, part.seed, inner, deeper)

        visit(value, result or value, seed, gate, TRUE)
        return [
            Contribution(leaf, _gated(by_gate, seed), mask)
            for (leaf, mask), by_gate in found.items()
        ]

    def _shares(self, node: Op, result: Expr, seed: Expr) -> list[rules.Share]:
        if node.name == "multiply" and node.args[0] == node.args[1]:
            node = Op("square", node.args[:1], node.dtype)
        parts = rules.shares(node, result, seed)
        if node.name == "square" and self._roots:
            moved = build.compare("not_equal", node.args[0], rules.zero(node.dtype))
            return [rules.Share(node.args[0], parts[0].seed, moved)]
        return parts


def _gated(by_gate: dict[Expr, Expr], seed: Expr) -> Expr:
    nothing = rules.zero(next(iter(by_gate.values())).dtype)
    total: Expr = nothing
    for gate, value in by_gate.items():
        total = rules.plus(total, build.select(gate, value, nothing))
    if isinstance(seed, Const) or all(_stays_plain(value, seed) for value in by_gate.values()):
        return total
    return build.select(build.equal(seed, rules.zero(seed.dtype)), nothing, total)


def _stays_plain(value: Expr, seed: Expr) -> bool:
    """Whether it is linear, or a term of a contraction, which must be known for one."""
    seen: set[Expr] = {seed}
    data: set[Var] = set()
    waiting = [value]
    while waiting:
        node = waiting.pop()
        if isinstance(node, Op) and is_inexact(node.dtype) and node not in seen:
            if node.name not in _POLYNOMIAL:
                return False
            seen.add(node)
            waiting += node.args
        elif isinstance(node, Load) and node not in seen:
            data |= walk.variables(node)
    return not data or not data <= walk.variables(seed)


def _eager(node: Expr) -> tuple[Expr, ...]:
    return node.args[:1] if isinstance(node, Op) and node.name == "choose" else walk.operands(node)


def repeated(exprs: Iterable[Expr]) -> list[Op]:
    """The operations that are sure to be evaluated more than once, operands first."""
    uses: Counter[Expr] = Counter()
    order: list[Expr] = []

    def visit(node: Expr) -> None:
        uses[node] += 1
        if uses[node] == 1:
            for operand in _eager(node):
                visit(operand)
            order.append(node)

    for expr in exprs:
        visit(expr)
    return [node for node in order if isinstance(node, Op) and uses[node] > 1 and _is_data(node)]


def _is_data(node: Op) -> bool:
    """Arithmetic and tests on indices stay in view of the proofs about them."""
    return node.dtype != INDEX and (is_inexact(node.dtype) or node.args[0].dtype != INDEX)


def replaced(expr: Expr, known: dict[Expr, Expr]) -> Expr:
    """With what `known` has for its parts. That also learns the parts that were rebuilt."""
    if expr not in known:
        old = walk.operands(expr)
        new = tuple(replaced(operand, known) for operand in old)
        known[expr] = expr if new == old else walk.with_operands(expr, new)
    return known[expr]


def shared(exprs: Sequence[Expr], names: Renamer) -> tuple[list[Let], list[Expr]]:
    """Variables for what the expressions repeat, and the expressions in terms of them."""
    known: dict[Expr, Expr] = {}
    lets = []
    for node in repeated(exprs):
        lets.append(Let(names.var("part", node.dtype), replaced(node, known)))
        known[node] = lets[-1].var
    return lets, [replaced(expr, known) for expr in exprs]
