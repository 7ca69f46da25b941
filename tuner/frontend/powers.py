"""Floats to small constant powers, as products and roots that stay within 4 ulp."""

from __future__ import annotations

import math

from tuner.transforms import build
from tuner.transforms.expr import Const, Expr, Op, is_float
from tuner.transforms.ir import Math

_NAMED = {2: "square", 3: "cube", 4: "fourth_power"}


def small_power(base: Expr, exponent: Expr, mode: Math) -> Expr | None:
    """None where `pow` must do it. Under `exact`, only what NumPy itself does without `pow`."""
    if not isinstance(exponent, Const):
        return None
    if exponent.value in (-1, 0, 1, 2):
        return _whole(base, int(exponent.value.real))
    if mode == "exact" or not (is_float(base.dtype) or exponent.value in (3, 4)):
        return None
    if exponent.value in range(-3, 7):
        return _whole(base, int(exponent.value.real))
    return _half(base, exponent.value.real) if exponent.value in (-1.5, -0.5, 1.5, 2.5) else None


def _whole(base: Expr, count: int) -> Expr:
    one = build.const(1, base.dtype)
    if count < 0:
        # The reciprocal comes first, so that nothing overflows unless the result does.
        return _whole(build.op("divide", [one, base]), -count)
    if count < 2:
        return base if count else one
    if count == 5:
        return build.op("multiply", [base, _whole(base, 4)])
    return _whole(_whole(base, 2), 3) if count == 6 else Op(_NAMED[count], (base,), base.dtype)


def _half(base: Expr, power: float) -> Expr:
    """For `pow`, unlike `sqrt`, minus zero and minus infinity are as good as the positive ones."""
    size, infinity = build.op("absolute", [base]), build.const(math.inf, base.dtype)
    radicand = build.select(build.equal(base, build.op("negative", [infinity])), infinity, base)
    root = build.op("sqrt", [radicand])
    if power == -1.5:
        # One division, with a scale by which the divisor is normal wherever the result is finite.
        one, down, up = (build.const(2.0**k, base.dtype) for k in (0, -64, 64))
        scale = build.select(build.less(one, base), down, up)
        scaled = build.op("multiply", [radicand, scale])
        return build.op("divide", [scale, build.op("multiply", [scaled, root])])
    root = build.op("absolute", [root])
    return build.op("multiply" if power > 0 else "divide", [_whole(size, int(power)), root])
