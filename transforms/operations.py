"""The operations that an `Op` may name. Every code generator implements all of them."""

from __future__ import annotations

MATHS: dict[str, str] = {
    **{
        name: name
        for name in (
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "cbrt", "hypot"),
            *("sin", "cos", "tan", "sinh", "cosh", "tanh", "erf", "erfc"),
        )
    },
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "power": "pow",
    "gamma": "tgamma",
    "lgamma": "lgamma",
    "nextafter": "nextafter",
}
"""The costly functions, with their names in C."""

DIVISIONS = frozenset({"divide", "floor_divide", "remainder", "fmod", "sqrt", "gcd"})

OPERATIONS = frozenset(
    {
        *MATHS,
        *DIVISIONS,
        *("add", "subtract", "multiply", "negative", "absolute", "sign", "copysign", "signbit"),
        *("square", "cube", "fourth_power", "floor", "ceil", "trunc", "rint"),
        "whole",  # a rounded float on its way to an integer: the same, but never -0.0
        *("minimum", "maximum", "fmin", "fmax", "first_min", "first_max"),
        *("less", "less_equal", "greater", "greater_equal", "equal", "not_equal"),
        *("logical_and", "logical_or", "logical_not", "isnan", "isinf", "isfinite"),
        *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
        *("complex", "real", "imag", "conjugate", "cast", "select", "choose", "wrap"),
    }
)

COMPLEX_OPERATIONS = frozenset(
    {
        *("add", "subtract", "multiply", "divide", "negative", "absolute", "square", "power"),
        *("sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
        *("equal", "not_equal", "isnan", "isinf", "isfinite"),
        *("real", "imag", "conjugate", "cast", "select", "choose"),
    }
)
"""Those that also take complex operands."""
