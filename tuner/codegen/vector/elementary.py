"""Maths functions on vectors, without tables, so that they are inlined and work on any system.

The templates are read as in `helpers.py`. Lanes marked `odd`, such as the sine of a huge number,
go to the C library one at a time.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tuner.transforms.expr import DType

_RESCUED = "return __builtin_expect($any(odd), 0) ? $rescue(y, odd, %s) : y;"
_ONE, _TWO = _RESCUED % "x", _RESCUED % "x, w"

TEMPLATES = {
    # x + low = k ln 2 + r. Gives expm1(r), and k plus twice the bias in the low bits of `e`.
    "exp_parts": """$T x, $T low, $U *e |
    $T t = $fma(x, $K($log2e), $K($exp_shifter)), k = t - $K($exp_shifter);
    $T z = $fma(k, $K(-$ln2_high), x) + $fma(k, $K(-$ln2_low), low), zz = z * z;
    *e = ($U)t;
    return $fma(zz, $exp_series, z);""",
    # 2**k comes in two factors, so that overflow and subnormal results round by themselves.
    "exp": """$T x | $U e;
    $T p = $exp_parts($first_min($first_max(x, $K(-$exp_reach)), $K($exp_reach)), $K(-0.0), &e);
    $T half = ($T)(e >> 1 << $mantissa);
    return $fma(p, half, half) * ($T)((e - (e >> 1)) << $mantissa);""",
    "tame_expm1": """$T x | $U e;
    $T p = $exp_parts(x, $K(-0.0), &e), scale = ($T)((e - $bias) << $mantissa);
    return $fma(p, scale, scale - 1);""",
    "expm1": f"""$T x | $M odd = x > $K($exp_tame);
    $T y = $copysign($tame_expm1($first_max(x, $K(-40))), x); {_ONE}""",
    "tanh": """$T x | $T q = $tame_expm1(2 * $first_min($absolute(x), $K(20)));
    return $copysign(q / (q + 2), x);""",
    "sinh": f"""$T x | $M odd = $absolute(x) > $K($exp_tame);
    $T q = $tame_expm1($absolute(x)), y = $copysign((q + q / (q + 1)) / 2, x); {_ONE}""",
    "cosh": f"""$T x | $M odd = $absolute(x) > $K($exp_tame);
    $T q = $exp($absolute(x)), y = q / 2 + $K(0.5) / q; {_ONE}""",
    # x = m * 2**k for a normal x > 0. Gives m, which is between sqrt(1/2) and sqrt(2).
    "fraction": """$T x, $T *k | $U root = ($U)$K($root), m = ($U)x + (($U)$K(1) - root);
    *k = ($T)(m >> $mantissa | ($U)$K($first_whole)) - $K($first_whole + $bias);
    return ($T)((m & $fraction_bits) + root);""",
    # The same for any x, but gives log(m).
    "log_parts": """$T x, $T *k | $M odd = ~((x >= $K($smallest)) & (x < $K($inf)));
    $T m = $fraction(x, k);
    if (__builtin_expect($any(odd), 0)) {
        $T j, n = $fraction(x * $K(0x1p60), &j), edge = $select(x == 0, $K(-$inf), x);
        edge = $select(x < 0, $K($nan), edge);
        m = $select(odd, n, m);
        *k = $select(odd, $select((x > 0) & (x < 1), j - 60, edge), *k);
    }
    $T f = m - 1, s = f / (2 + f), z = s * s, zz = z * z;
    return $fma(s, $fma(z, $log_series, -f), f);""",
    "log": """$T x | $T k, y = $log_parts(x, &k);
    return $fma(k, $K($ln2_high), $fma(k, $K($ln2_low), y));""",
    "log2": "$T x | $T k, y = $log_parts(x, &k); return $fma(y, $K($log2e), k);",
    "log1p": """$T x | $T u = 1 + x, lost = (x - (u - 1)) / u;
    return $copysign($log(u) + $select(lost == lost, lost, $K(0)), $select(x < -1, $K(1), x));""",
    # The logarithm is kept as a sum of two numbers, since the exponent magnifies its error.
    "power": f"""$T x, $T w | $T k, m = $fraction(x, &k), f = m - 1, d = m + 1, over = 1 / d;
    $T s = f * over, z = s * s, zz = z * z, rest = ($fma(-s, d, f) - s * (m - (d - 1))) * over;
    $T big = k * $K($ln2_high), high = big + 2 * s, low = $fma(k, $K($ln2_low), big - high + 2 * s);
    low += $fma(s * z, $log_series, 2 * $fma(rest, z, rest));
    $T sum = high + low, t = w * sum; $U e;
    $T p = $exp_parts(t, $fma(w, low - (sum - high), $fma(w, sum, -t)), &e);
    $T scale = ($T)((e - $bias) << $mantissa), y = $fma(p, scale, scale);
    $M odd = ~((x >= $K($smallest)) & (x < $K($inf)) & ($absolute(t) < $K($exp_tame))
        & ($absolute(w * s) < 12) & -TN_FMA); {_TWO}""",
    # sin(x - n pi), with its sign changed where the lowest bit of `flip` is set.
    "turned": """$T x, $T n, $U flip |
    $T r = $fma(n, $K(-$pi_2), $fma(n, $K(-$pi_1), $fma(n, $K(-$pi_0), x)));
    $T z = r * r, zz = z * z;
    return ($T)(($U)$fma(r * z, $sin_series, r) ^ flip << ($BITS - 1));""",
    "sin": f"""$T x | $T a = $absolute(x), t = $fma(a, $K($over_pi), $K($shifter));
    $T y = $turned(a, t - $K($shifter), ($U)t ^ ($U)x >> ($BITS - 1));
    $M odd = a > $K(TN_FMA ? $sin_reach : 0); {_ONE}""",
    "cos": f"""$T x | $T a = $absolute(x), t = $fma(a, $K($over_pi), $K(0.5)) + $K($shifter);
    $T y = $select(a < $K(0x1p-27), $K(1), $turned(a, t - $K($shifter) - $K(0.5), ($U)t));
    $M odd = a > $K(TN_FMA ? $sin_reach : 0); {_ONE}""",
    # The angle of (w, x) for x, w >= 0, from that of a ratio no greater than tan(pi / 8).
    "angle": """$T x, $T w | $M steep = x > w;
    $T small = $select(steep, w, x), big = $select(steep, x, w);
    $M far = small > big * $K(0.41421356);
    $T t = $select(far, small - big, small) / $select(far, small + big, big);
    $T z = t * t, zz = z * z, eighths = $select(far, $K(1), $K(0));
    $T y = $fma(t * z, $arctan_series, t);
    eighths = $select(steep, 2 - eighths, eighths), y = $select(steep, -y, y);
    return $fma(eighths, $K($pi_0 / 4), $fma(eighths, $K($pi_1 / 4), y));""",
    "arctan": "$T x | return $copysign($angle($absolute(x), $K(1)), x);",
    "arctan2": f"""$T x, $T w | $T size = $absolute(x) + $absolute(w);
    $T y = $angle($absolute(x), $absolute(w));
    y = $copysign($select(w < 0, $K($pi_0) - (y - $K($pi_1)), y), x);
    $M odd = ~((size > $K($smallest)) & (size < $K($inf))); {_TWO}""",
    "hypot": f"""$T x, $T w | $T s = $fma(x, x, w * w), y = $sqrt(s);
    $M odd = ~((s > $K($smallest * 0x1p60)) & (s < $K($inf))) & ((x != 0) | (w != 0)); {_TWO}""",
    # A number with the sign of hypot(x, w) - h. Only a near tie takes a root.
    "excess": """$T x, $T w, $T h | $T s = $fma(x, x, w * w), t = h * $absolute(h), d = s - t;
    $M sure = $absolute(d) > $absolute(t) * $K(0x1p-18) + $K($smallest * 0x1p60);
    if (__builtin_expect(!$any(~sure), 1)) return d;
    s = $hypot(x, w);
    return $select(s == h, $K(0), s - h);""",
}
SINGLE_TEMPLATES = {
    "erf": """$T x | $T z = $first_min($absolute(x), $K(4)), zz = z * z;
    return $copysign($tame_expm1(-$fma(z, $erf_series, z)), x);""",
}
"""In double precision their polynomials would be too long."""
COMPLEX_TEMPLATES = {
    "exp": f"""$T x | $R size = $any(x.re != 0) ? $exp(x.re) : $K(1);
    $T y = {{size * $cos(x.im), size * $sin(x.im)}};
    $M odd = ~((x.re < $K($exp_tame)) & ($absolute(x.im) < $K($inf))); {_ONE}""",
}

_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097494")
_LN2 = Fraction("0.69314718055994530941723212145817656807550013436")
_TAYLOR_TERMS = 26


@dataclass(frozen=True, slots=True)
class _Series:
    """A power series, the range of its variable, and the terms to keep in each precision."""

    coefficient: Callable[[int], float]
    low: float
    high: float
    single: int
    double: int


_SERIES = {
    "exp_series": _Series(lambda k: 1 / math.factorial(k + 2), -0.347, 0.347, 5, 10),
    "log_series": _Series(lambda k: 2 / (2 * k + 3), 0, 0.0295, 4, 8),
    "sin_series": _Series(lambda k: (-1) ** (k + 1) / math.factorial(2 * k + 3), 0, 2.52, 4, 8),
    "arctan_series": _Series(lambda k: (-1) ** (k + 1) / (2 * k + 3), 0, 0.172, 5, 11),
}

_ERF = (
    *(0.128379207, 0.636616491, 0.102814451, -0.0193218277),
    *(0.000205867829, 0.00125164044, -0.000380964148, 4.07030749e-05),
)
"""`-log(erfc(z)) / z - 1` up to 4, with the least relative error in `erf`: 3.6e-8."""


def _economised(series: _Series, terms: int) -> list[float]:
    """Nearly the best polynomial: Chebyshev polynomials cancel the highest terms, one by one."""
    line = np.array([-series.high - series.low, 2]) / (series.high - series.low)
    chebyshev = [np.ones(1), line]
    while len(chebyshev) < _TAYLOR_TERMS:
        chebyshev.append(2 * np.convolve(line, chebyshev[-1]) - np.r_[chebyshev[-2], 0, 0])
    taylor = np.array([series.coefficient(k) for k in range(_TAYLOR_TERMS)])
    change = np.zeros(_TAYLOR_TERMS)
    for top in reversed(range(terms, _TAYLOR_TERMS)):
        change[: top + 1] -= (taylor[top] + change[top]) / chebyshev[top][top] * chebyshev[top]
    return [float(value) for value in (taylor + change)[:terms]]


def _polynomial(coefficients: list[float]) -> str:
    """In `z` and its square `zz`. Pairs of terms halve the chain of dependent operations."""
    pairs = [
        f"$fma($K({pair[1]!r}), z, $K({pair[0]!r}))" if len(pair) > 1 else f"$K({pair[0]!r})"
        for pair in (coefficients[k : k + 2] for k in range(0, len(coefficients), 2))
    ]
    return functools.reduce(lambda high, low: f"$fma({high}, zz,\n        {low})", pairs[::-1])


@functools.cache
def series(name: str, dtype: DType) -> str | None:
    """The template of a polynomial, if that is what `name` stands for."""
    if name == "erf_series":
        return _polynomial(list(_ERF))
    if (found := _SERIES.get(name)) is None:
        return None
    return _polynomial(_economised(found, found.single if dtype == "float32" else found.double))


@functools.cache
def constants(dtype: DType) -> dict[str, str]:
    """The numbers that the templates name."""
    info = np.finfo(dtype)
    mantissa, bias = info.nmant, info.maxexp - 1
    # Short enough that its product with any exponent is exact.
    ln2_high = Fraction(math.floor(_LN2 * 2 ** (mantissa - 12)), 2 ** (mantissa - 12))
    pi: list[float] = []
    for _ in range(3):
        pi.append(float(info.dtype.type(float(_PI - sum(map(Fraction, pi))))))
    numbers = {
        "mantissa": mantissa,
        "bias": bias,
        "fraction_bits": 2**mantissa - 1,
        "first_whole": 2.0**mantissa,
        "shifter": 1.5 * 2**mantissa,
        "exp_shifter": 1.5 * 2**mantissa + 2 * bias,
        "smallest": 2.0 ** (1 - bias),
        "exp_reach": math.log(2) * (bias + mantissa + 2),
        "exp_tame": math.log(2) * (bias - 2),
        "sin_reach": 2.0 ** (15 if dtype == "float32" else 23),
        "log2e": float(1 / _LN2),
        "ln2_high": float(ln2_high),
        "ln2_low": float(_LN2 - ln2_high),
        "root": math.sqrt(0.5),
        "over_pi": float(1 / _PI),
        **{f"pi_{k}": part for k, part in enumerate(pi)},
    }
    texts = {name: f"({value!r})" for name, value in numbers.items()}
    return texts | {"inf": "__builtin_inf()", "nan": '__builtin_nan("")'}
