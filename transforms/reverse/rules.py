"""The derivative of each scalar operation.

Where one has a kink, these are JAX's: `abs` has slope 0 at 0, and equal operands of `maximum`
share alike.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from tuner.transforms import build
from tuner.transforms.expr import BOOL, TRUE, Const, DType, Expr, Op

STEPS = frozenset({"floor", "ceil", "trunc", "rint", "whole", "sign", "floor_divide"})
"""The operations from floats to floats that are constant between jumps."""


def is_constant(expr: Expr, value: float) -> bool:
    return isinstance(expr, Const) and expr.value == value


def zero(dtype: DType) -> Const:
    return build.const(0, dtype)


def negative(a: Expr) -> Expr:
    return a.args[0] if isinstance(a, Op) and a.name == "negative" else build.op("negative", [a])


def plus(a: Expr, b: Expr) -> Expr:
    if is_constant(a, 0) or is_constant(b, 0):
        return b if is_constant(a, 0) else a
    if isinstance(b, Op) and b.name == "negative":
        return build.op("subtract", [a, b.args[0]])
    return build.op("add", [a, b])


def times(a: Expr, b: Expr) -> Expr:
    for one, other in ((a, b), (b, a)):
        if is_constant(one, 0):
            return one
        if is_constant(one, 1) or is_constant(one, -1):
            return other if is_constant(one, 1) else negative(other)
    return build.op("multiply", [a, b])


@dataclass(frozen=True, slots=True)
class _Term:
    """An expression with operators, so that the rules read as formulas."""

    expr: Expr

    def of(self, other: _Term | float) -> Expr:
        return other.expr if isinstance(other, _Term) else build.const(other, self.expr.dtype)

    def apply(self, name: str, *others: _Term | float) -> _Term:
        return _Term(build.op(name, [self.expr, *map(self.of, others)]))

    def test(self, name: str, other: _Term | float) -> Expr:
        return build.compare(name, self.expr, self.of(other))

    def unless(self, condition: Expr, other: _Term | float = 0) -> _Term:
        return _Term(build.select(condition, self.of(other), self.expr))

    def __add__(self, other: _Term | float) -> _Term:
        return _Term(plus(self.expr, self.of(other)))

    def __sub__(self, other: _Term | float) -> _Term:
        return self.apply("subtract", other)

    def __rsub__(self, other: float) -> _Term:
        return _Term(self.of(other)) - self

    def __mul__(self, other: _Term | float) -> _Term:
        return _Term(times(self.expr, self.of(other)))

    def __truediv__(self, other: _Term | float) -> _Term:
        return self.apply("divide", other)

    def __rtruediv__(self, other: float) -> _Term:
        return _Term(self.of(other)) / self

    def __neg__(self) -> _Term:
        return _Term(negative(self.expr))


_BERNOULLI = (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_SHIFT = 10


def _digamma(x: _Term) -> _Term:
    """By its asymptotic series ten further on, and by reflection below a half."""
    reflected = x.test("less", 0.5)
    near = x.unless(reflected, 1 - x)
    far = near + _SHIFT
    step, series = 1 / far.apply("square"), _Term(x.of(0))
    for coefficient in _BERNOULLI:
        series = (series + coefficient) * step
    value = far.apply("log") - 0.5 / far - series
    for k in range(_SHIFT):
        value = value - 1 / (near + k)
    return value.unless(reflected, value - math.pi / ((x - x.apply("rint")) * math.pi).apply("tan"))


def _gaussian(x: _Term) -> _Term:
    return (-x.apply("square")).apply("exp") * (2 / math.sqrt(math.pi))


def _cosine(x: _Term) -> _Term:
    return ((1 - x) * (x + 1)).apply("sqrt")


_UNARY: dict[str, Callable[[_Term, _Term, _Term], _Term]] = {
    # From the seed, the operand and the result.
    "negative": lambda s, x, y: -s,
    "absolute": lambda s, x, y: s * x.apply("sign"),
    "square": lambda s, x, y: s * (x * 2),
    "cube": lambda s, x, y: s * (x.apply("square") * 3),
    "fourth_power": lambda s, x, y: s * (x.apply("cube") * 4),
    "sqrt": lambda s, x, y: s * (0.5 / y),
    "cbrt": lambda s, x, y: s / (y.apply("square") * 3),
    "exp": lambda s, x, y: s * y,
    "exp2": lambda s, x, y: s * (y * math.log(2)),
    "expm1": lambda s, x, y: s * x.apply("exp"),
    "log": lambda s, x, y: s / x,
    "log2": lambda s, x, y: s / (x * math.log(2)),
    "log10": lambda s, x, y: s / (x * math.log(10)),
    "log1p": lambda s, x, y: s / (x + 1),
    "sin": lambda s, x, y: s * x.apply("cos"),
    "cos": lambda s, x, y: -(s * x.apply("sin")),
    "tan": lambda s, x, y: s * (y.apply("square") + 1),
    "sinh": lambda s, x, y: s * x.apply("cosh"),
    "cosh": lambda s, x, y: s * x.apply("sinh"),
    "tanh": lambda s, x, y: s * ((1 - y) * (y + 1)),
    "arcsin": lambda s, x, y: s / _cosine(x),
    "arccos": lambda s, x, y: -(s / _cosine(x)),
    "arctan": lambda s, x, y: s / (x.apply("square") + 1),
    "arcsinh": lambda s, x, y: s / x.apply("hypot", 1),
    "arccosh": lambda s, x, y: s / ((x - 1).apply("sqrt") * (x + 1).apply("sqrt")),
    "arctanh": lambda s, x, y: s / ((1 - x) * (x + 1)),
    "erf": lambda s, x, y: s * _gaussian(x),
    "erfc": lambda s, x, y: -(s * _gaussian(x)),
    "gamma": lambda s, x, y: s * (y * _digamma(x)),
    "lgamma": lambda s, x, y: s * _digamma(x),
}


def _power(s: _Term, a: _Term, b: _Term, y: _Term) -> tuple[_Term, _Term]:
    by_base = (b * a.apply("power", b - 1)).unless(b.test("equal", 0))
    return s * by_base, s * (y * a.apply("log")).unless(y.test("equal", 0))


def _hypot(s: _Term, a: _Term, b: _Term, y: _Term) -> tuple[_Term, _Term]:
    scale = (s / y).unless(y.test("equal", 0))
    return scale * a, scale * b


def _arctan2(s: _Term, a: _Term, b: _Term, y: _Term) -> tuple[_Term, _Term]:
    scale = s / (a.apply("square") + b.apply("square"))
    return scale * b, -(scale * a)


_BINARY: dict[str, Callable[[_Term, _Term, _Term, _Term], tuple[_Term, _Term]]] = {
    "add": lambda s, a, b, y: (s, s),
    "subtract": lambda s, a, b, y: (s, -s),
    "multiply": lambda s, a, b, y: (s * b, s * a),
    "divide": lambda s, a, b, y: (s / b, -(s / b * y)),
    "power": _power,
    "hypot": _hypot,
    "arctan2": _arctan2,
    "remainder": lambda s, a, b, y: (s, -(s * a.apply("floor_divide", b))),
    "fmod": lambda s, a, b, y: (s, -(s * ((a - y) / b).apply("rint"))),
    "copysign": lambda s, a, b, y: (s * (a.apply("sign") * y.apply("sign")), s * 0),
    "nextafter": lambda s, a, b, y: (s, s * 0),
}


@dataclass(frozen=True, slots=True)
class Share:
    """What an operand gets of the seed where `gate` holds. Elsewhere it gets exactly nothing."""

    operand: Expr
    seed: Expr
    gate: Expr = TRUE


def shares(node: Op, result: Expr, seed: Expr) -> list[Share]:
    """`result` is the node, or another expression for its value."""
    name, args, s = node.name, node.args, _Term(seed)
    if name == "cast":
        return [Share(args[0], build.cast(seed, args[0].dtype))]
    if name in ("select", "choose"):
        return [Share(args[1], seed, args[0]), Share(args[2], seed, build.negate(args[0]))]
    if name in _UNARY:
        return [Share(args[0], _UNARY[name](s, _Term(args[0]), _Term(result)).expr)]
    a, b = args
    if name in _BINARY:
        left, right = _BINARY[name](s, _Term(a), _Term(b), _Term(result))
        return [Share(a, left.expr), Share(b, right.expr)]
    better = "less" if "min" in name else "greater"
    first, second = build.compare(better, a, b), build.compare(better, b, a)
    if name.startswith("first"):
        return [Share(a, seed, build.negate(second)), Share(b, seed, second)]
    if name in ("fmin", "fmax"):
        first = build.any_of(first, build.op("isnan", [b], BOOL))
        second = build.any_of(second, build.op("isnan", [a], BOOL))
    part = s.unless(build.equal(a, b), s * 0.5).expr
    return [Share(a, part, build.negate(second)), Share(b, part, build.negate(first))]
