"""`exp` and `log` without branches or tables, so that loops with them vectorise on any system.

They stand in where the C library has no vector versions, as on Arm before glibc 2.38.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from string import Template

from tuner.transforms.expr import DType

_EXP = """\
static inline $T $name($T x) {
    x = x > $limit$F ? $limit$F : x < -$limit$F ? -$limit$F : x;
    $T k = __builtin_rint$F(x * $log2e$F), half = __builtin_rint$F(k * 0.5$F);
    $T z = $fma(k, -$ln2_low$F, $fma(k, -$ln2_high$F, x));
    /* 2**k comes in two factors, so that overflow and subnormal results round by themselves. */
    union { $T real; $U bits; } p = {half + $shifter$F}, q = {k - half + $shifter$F};
    p.bits <<= $mantissa, q.bits <<= $mantissa;
    return $fma($exp_series, p.real, 0) * q.real;
}"""
_LOG = """\
static inline $T $name($T x) {
    _Bool tiny = x < $smallest$F;
    /* x = m * 2**k, with m between sqrt(1/2) and sqrt(2). */
    union { $T real; $U bits; } m = {tiny ? x * 0x1p60$F : x},
        e = {$power$F}, root = {$root$F}, one = {1};
    m.bits += one.bits - root.bits;
    e.bits |= m.bits >> $mantissa;
    m.bits = (m.bits & ((($U)1 << $mantissa) - 1)) + root.bits;
    $T k = e.real - (tiny ? $shifter$F + 60 : $shifter$F);
    $T f = m.real - 1, s = f / (2 + f), z = s * s;
    $T y = $fma(k, $ln2_high$F, $fma(k, $ln2_low$F, $fma(s, $fma(z, $log_series, -f), f)));
    $T odd = x == 0 ? -__builtin_inf$F() : x < 0 ? __builtin_nan$F("") : x;
    return (x > 0) & (x < __builtin_inf$F()) ? y : odd;
}"""
FUNCTIONS = {"exp": _EXP, "log": _LOG}
_LN2_REMAINDER = 2.3190468138462996e-17
"""What the nearest float64 to ln 2 falls short by."""


@dataclass(frozen=True, slots=True)
class _Format:
    c_type: str
    suffix: str
    mantissa: int
    bias: int
    exp_terms: int
    log_terms: int


_FORMATS = {
    "float32": _Format("float", "f", 23, 127, 8, 5),
    "float64": _Format("double", "", 52, 1023, 14, 11),
}


def definition(operation: str, dtype: DType, name: str, fma: str) -> str:
    """The C function `name`. `fma` names the multiply-add for this type."""
    form = _FORMATS[dtype]

    def horner(coefficients: list[float]) -> str:
        text = f"{coefficients[-1]!r}{form.suffix}"
        for coefficient in coefficients[-2::-1]:
            text = f"{fma}({text}, z, {coefficient!r}{form.suffix})"
        return text

    # Short enough that its product with any exponent is exact.
    ln2_high = math.floor(math.log(2) * 2 ** (form.mantissa - 12)) / 2 ** (form.mantissa - 12)
    return Template(FUNCTIONS[operation]).substitute(
        name=name,
        fma=fma,
        T=form.c_type,
        F=form.suffix,
        U="uint32_t" if dtype == "float32" else "uint64_t",
        mantissa=form.mantissa,
        limit=math.log(2) * (form.bias + form.mantissa + 2),
        log2e=1 / math.log(2),
        ln2_high=ln2_high,
        ln2_low=math.log(2) - ln2_high + _LN2_REMAINDER,
        power=2.0**form.mantissa,
        shifter=2.0**form.mantissa + form.bias,
        smallest=2.0 ** (1 - form.bias),
        root=math.sqrt(0.5),
        exp_series=horner([1 / math.factorial(k) for k in range(form.exp_terms)]),
        log_series=horner([2 / (2 * k + 3) for k in range(form.log_terms)]),
    )
