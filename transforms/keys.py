"""The key of a subgraph: a digest of its structure, blind to names and to run-time sizes."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator

from tuner.transforms import build, walk
from tuner.transforms.expr import INDEX, Address, Affine, Buffer, Const, Expr, Load, Op, Var
from tuner.transforms.ir import Body, Call, Check, For, Overlaps, Stmt, Store
from tuner.transforms.renaming import binders
from tuner.transforms.strides import layout

_NAME = re.compile("\0[^\0]*\0")
_COMMUTATIVE = frozenset({"add", "multiply", "minimum", "maximum", "logical_and", "logical_or"})


def key_of(body: Body, overlaps: Overlaps) -> str:
    numbers: dict[str, int] = {}

    def number(match: re.Match[str]) -> str:
        return f"#{numbers.setdefault(match.group().strip(chr(0)), len(numbers))}"

    text = _NAME.sub(number, "\n".join(_Writer(body).lines(body, 0)))
    shared = sorted(sorted(numbers[n] for n in pair) for pair in overlaps if pair <= numbers.keys())
    return hashlib.sha256(f"{text}\n{shared}".encode()).hexdigest()[:32]


def _named(name: str) -> str:
    """A name marked to be replaced by the order of its first appearance."""
    return f"\0{name}\0"


def _blind(text: str) -> str:
    return _NAME.sub("#", text)


class _Writer:
    def __init__(self, body: Body) -> None:
        self._bound = {thing.name for thing in binders(body)}
        self._depths: dict[Var, int] = {}

    def lines(self, body: Body, depth: int) -> Iterator[str]:
        for stmt in body:
            if isinstance(stmt, For):
                self._depths[stmt.var] = depth
            parts = " ".join(map(self._expr, walk.expressions(stmt)))
            yield f"{type(stmt).__name__} {self._detail(stmt)} {parts}"
            for inner in walk.bodies(stmt):
                yield from ("{", *self.lines(inner, depth + isinstance(stmt, For)), "}")

    def _detail(self, stmt: Stmt) -> str:
        match stmt:
            case Store(buffer=buffer, accumulate=accumulate):
                return f"{self._buffer(buffer)} {build.ACCUMULATIONS.get(accumulate or '')}"
            case Check():
                return str(stmt.deferrable)
            case Call():
                return stmt.routine
        thing = walk.defined(stmt)
        return f"{_named(thing.name)}:{thing.dtype}" if thing else ""

    def _buffer(self, buffer: Buffer) -> str:
        return f"{_named(buffer.name)}:{buffer.dtype}{layout(buffer)}"

    def _is_size(self, expr: Expr) -> bool:
        """Whether it is an integer that the surroundings decide."""
        if expr.dtype != INDEX or walk.loads(expr):
            return False
        return not any(var.name in self._bound for var in walk.variables(expr))

    def _expr(self, expr: Expr) -> str:
        if isinstance(expr, Const):
            return f"{expr.value!r}:{expr.dtype}"
        if self._is_size(expr):
            return "n"
        match expr:
            case Var():
                depth = self._depths.get(expr)
                return f"{_named(expr.name)}:{expr.dtype}" if depth is None else f"i{depth}"
            case Affine(terms=terms, constant=constant):
                moving = [f"{k}*{self._expr(atom)}" for atom, k in terms if not self._is_size(atom)]
                rest = str(constant) if len(moving) == len(terms) else "n"
                return f"({'+'.join([*sorted(moving, key=_blind), rest])})"
            case Op(name=name, args=args, dtype=dtype):
                parts = list(map(self._expr, args))
                if name in _COMMUTATIVE:
                    parts.sort(key=_blind)
                return f"{name}:{dtype}({','.join(parts)})"
            case Load(buffer=buffer, index=index) | Address(buffer=buffer, index=index):
                return f"{self._buffer(buffer)}[{','.join(map(self._expr, index))}]"
