import cmath
import math

import numpy as np
import pytest
import scipy.special

from tests.frontend.functions.samples import check, sample

REAL = (
    *(math.sqrt, math.exp, math.exp2, math.expm1, math.log, math.log2, math.log10, math.log1p),
    *(math.sin, math.cos, math.tan, math.asin, math.acos, math.atan, math.sinh, math.cosh),
    *(math.tanh, math.asinh, math.atanh, math.cbrt, math.erf, math.erfc, math.gamma, math.lgamma),
    *(math.fabs, math.degrees, math.radians, math.floor, math.ceil, math.trunc, math.modf),
    *(math.isnan, math.isinf, math.isfinite, math.hypot),
)
COMPLEX = (
    *(cmath.exp, cmath.log, cmath.sqrt, cmath.sin, cmath.cos, cmath.tan, cmath.sinh, cmath.cosh),
    *(cmath.tanh, cmath.isnan, cmath.isinf, cmath.isfinite, cmath.phase, cmath.polar),
)


def each(functions, *operands):
    return [function(*operands) for function in functions]


def test_real_functions():
    check(each, REAL, 0.375)
    check(each, (math.atan2, math.copysign, math.fmod, math.pow, math.log, math.isclose), 7.5, 2)
    check(lambda x: (math.acosh(x), math.dist((x, 1), (0, x)), math.prod((x, 2, x))), 1.5)


def test_scipys_error_functions():
    check(each, (scipy.special.erf, scipy.special.erfc), np.linspace(-6, 6, 49))


def test_complex_functions():
    compiled = check(each, COMPLEX, 0.5 - 2j)
    check(each, COMPLEX, complex(-4, 0), compiled=compiled)
    check(lambda r, phi: cmath.rect(r, phi), 2.0, 0.7)


def test_integer_functions():
    def f(n, k):
        return math.comb(n, k), math.perm(n, k % 8), math.factorial(k % 20), math.lcm(n, -k)

    compiled = None
    for n, k in ((10, 3), (0, 0), (3, 5), (66, 33)):
        compiled = check(f, n, k, compiled=compiled)
    check(lambda n: (math.gcd(n, 12, -18), math.gcd(0, n)), 30)


def test_isqrt_is_exact_near_large_squares():
    def f(squares):
        return [math.isqrt(n) for n in squares]

    roots = np.array([1, 2, 2**26 + 1, 2**31 - 1, 3037000499])
    check(f, np.concatenate([roots**2 - 1, roots**2, [2**63 - 1]]))


def test_round_follows_the_decimal_value():
    def f(x):
        return [round(float(v), 2) for v in x], round(x[0], 2), round(x[1]), 7

    ties = np.array([2.675, 0.125, 0.375, -0.005, 1.005, 0.285, 1e300, np.inf, np.nan])
    check(f, np.concatenate([ties, np.arange(-2000, 2000) / 1000]), exact=True)


@pytest.mark.parametrize(
    ("function", "argument", "error"),
    [
        (math.sqrt, -1.0, ValueError),
        (math.lgamma, -2.0, ValueError),
        (math.exp, 1e3, OverflowError),
        (math.floor, math.nan, ValueError),
        (math.factorial, -1, ValueError),
        (cmath.log, 0j, ValueError),
    ],
)
def test_errors(function, argument, error):
    check(each, (function,), argument, raises=error)


def test_built_in_functions():
    def f(x, n):
        options = dict(low=1, high=n)  # noqa: C408
        items = list(reversed(range(3)))
        items.extend((4, 5))
        items.append(items.pop() + 1)
        total = sum(k * a * b for k, (a, b) in enumerate(zip(x, x[slice(1, None)], strict=False)))
        for i, j in np.ndindex(2, n):
            total += i * j
        for (i, j), value in np.ndenumerate(x.reshape(2, 3)):
            total += (i - j) * value
        return (
            *(total, len(x), tuple(items), min(x), max(n, 2), abs(n), pow(n, 2), divmod(-n, 2)),
            *(bool(n), int(x[0]), float(n), complex(n, 1), any(x > 9), all(x), isinstance(n, int)),
            *(tuple(options.keys()), tuple(options.values()), tuple(options.items())),
            options.get("step", 2),
        )

    check(f, sample("float64", 6), 3)
