"""Vector types, and the small C functions that give operations on them NumPy's meaning.

A condition is a mask: signed integers that are all ones or all zeros. A complex vector is a pair
of real ones.
"""

from __future__ import annotations

from string import Template

from tuner.codegen.prelude import C_TYPES, Prelude
from tuner.codegen.vector import elementary, instructions
from tuner.transforms.expr import ITEMSIZE, DType, is_complex, is_float, real_part
from tuner.transforms.operations import MATHS

LANE = "tn_lane"
"""The counter of `TN_LANES`."""

_COMMON = f"""\
#ifndef __has_builtin
#define __has_builtin(name) 1
#endif
#if defined __FMA__ || defined __aarch64__
#define TN_FMA 1
#else
#define TN_FMA 0
#endif
#ifdef __clang__
#define tn_shuffle(M, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define tn_shuffle(M, a, b, ...) __builtin_shuffle(a, b, (M){{__VA_ARGS__}})
#endif
#define TN_INLINE static inline __attribute__((always_inline))
#define TN_LANES(n) _Pragma("GCC unroll 64") for (int64_t {LANE} = 0; {LANE} < n; {LANE}++)"""

# Each is `parameters | body`. $T is the operands' type, $E one element, $R the real part, $M the
# mask, $U its unsigned twin, $K(x) a number in all $N lanes, and $exp the real helper of that name.
_EACH = "TN_LANES($N)"
_REAL = {
    "select": "$M m, $T a, $T b | return ($T)((($M)a & m) | (($M)b & ~m));",
    "square": "$T a | return a * a;",
    "first_min": "$T a, $T b | return $select(b < a, b, a);",
    "first_max": "$T a, $T b | return $select(b > a, b, a);",
    "load_where": f"const $E *p, $M m | $T a = {{0}}; {_EACH} if (m[{LANE}]) a[{LANE}] = p[{LANE}];"
    " return a;",
    "store_where": f"$E *p, $M m, $T a | {_EACH} if (m[{LANE}]) p[{LANE}] = a[{LANE}];",
    "stream": "$E *p, $T a | *($T *)p = a;",
    "any": f"$M a | $E all = 0; {_EACH} all |= a[{LANE}]; return all != 0;",
}
_INTEGER = {
    "minimum": "$T a, $T b | return $select(a < b, a, b);",
    "maximum": "$T a, $T b | return $select(a > b, a, b);",
    "absolute": "$T a | return $select(a < 0, -a, a);",
    "sign": "$T a | return ($T)(a < 0) - ($T)(a > 0);",
    "wrap": "$T a, $T n | return a + (n & ($T)(a < 0)) - (n & ($T)(a >= n));",
    "left_shift": "$T a, $T b | return ($T)(($U)a << (($U)b & ($BITS - 1))) & ($T)(($U)b < $BITS);",
    "right_shift": "$T a, $T b |"
    " return $select(($U)b < $BITS, a >> (b & ($BITS - 1)), ($T)(a < 0));",
}
_FLOAT = {
    "minimum": "$T a, $T b | return $select(a != a, a, $first_min(b, a));",
    "maximum": "$T a, $T b | return $select(a != a, a, $first_max(b, a));",
    "fmin": "$T a, $T b | return $select(b != b, a, $first_min(b, a));",
    "fmax": "$T a, $T b | return $select(b != b, a, $first_max(b, a));",
    "absolute": "$T a | return ($T)(($M)a & ~($M)$K(-0.0));",
    "copysign": "$T a, $T b | return ($T)(($M)$absolute(a) | (($M)b & ($M)$K(-0.0)));",
    "sign": "$T a |"
    " return $select(a > 0, $K(1), $select(a < 0, $K(-1), $select(a == 0, $K(0), a)));",
    "cube": "$T a | return a * a * a;",
    "fourth_power": "$T a | $T b = a * a; return b * b;",
    "whole": "$T a | return a + 0;",
    "isnan": "$T a | return a != a;",
    "isinf": "$T a | return $absolute(a) == $K($inf);",
    "isfinite": "$T a | return $absolute(a) < $K($inf);",
    "signbit": "$T a | return ($M)a < 0;",
    "fma": f"$T a, $T b, $T c | if (!TN_FMA) return a * b + c;"
    f" {_EACH} c[{LANE}] = __builtin_fma$F(a[{LANE}], b[{LANE}], c[{LANE}]); return c;",
    **{
        name: f"$T a | {_EACH} a[{LANE}] = __builtin_{name}$F(a[{LANE}]); return a;"
        for name in ("sqrt", "floor", "ceil", "trunc", "rint")
    },
    **elementary.TEMPLATES,
}
_COMPLEX = {
    "select": "$M m, $T a, $T b | return ($T){$select(m, a.re, b.re), $select(m, a.im, b.im)};",
    "all": "$E a | return ($T){$K(__real__ a), $K(__imag__ a)};",
    "complex": "$R a, $R b | return ($T){a, b};",
    "real": "$T a | return a.re;",
    "imag": "$T a | return a.im;",
    "add": "$T a, $T b | return ($T){a.re + b.re, a.im + b.im};",
    "subtract": "$T a, $T b | return ($T){a.re - b.re, a.im - b.im};",
    "negative": "$T a | return ($T){-a.re, -a.im};",
    "conjugate": "$T a | return ($T){a.re, -a.im};",
    "multiply": "$T a, $T b | return ($T){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};",
    "fma": "$T a, $T b, $T c | return ($T){$fma(-a.im, b.im, $fma(a.re, b.re, c.re)),"
    " $fma(a.im, b.re, $fma(a.re, b.im, c.im))};",
    "square": "$T a | $R both = a.re * a.im; return ($T){a.re * a.re - a.im * a.im, both + both};",
    # Smith's method, as for scalars.
    "divide": """$T a, $T b | $M wide = $absolute(b.re) >= $absolute(b.im);
    $R big = $select(wide, b.re, b.im), small = $select(wide, b.im, b.re);
    $R t = small / big, k = 1 / (big + small * t), p = a.re, q = a.im;
    $T y = {$select(wide, p + q * t, p * t + q) * k, $select(wide, q - p * t, q * t - p) * k};
    $M odd = big == 0; return __builtin_expect($any(odd), 0) ? $rescue(y, odd, a, b) : y;""",
    "absolute": "$T a | return $hypot(a.re, a.im);",
    "equal": "$T a, $T b | return (a.re == b.re) & (a.im == b.im);",
    "not_equal": "$T a, $T b | return (a.re != b.re) | (a.im != b.im);",
    "isnan": "$T a | return $isnan(a.re) | $isnan(a.im);",
    "isinf": "$T a | return $isinf(a.re) | $isinf(a.im);",
    "isfinite": "$T a | return $isfinite(a.re) & $isfinite(a.im);",
    "load": "const $E *p | $R a = *($R *)p, b = (($R *)p)[1];"
    " return ($T){tn_shuffle($M, a, b, $EVEN), tn_shuffle($M, a, b, $ODD)};",
    "store": "$E *p, $T a | *($R *)p = tn_shuffle($M, a.re, a.im, $FRONT);"
    " (($R *)p)[1] = tn_shuffle($M, a.re, a.im, $BACK);",
    **elementary.COMPLEX_TEMPLATES,
}
_TESTS = ("isnan", "isinf", "isfinite", "signbit", "equal", "not_equal")
_RETURNS = {
    **dict.fromkeys(_TESTS, "$M"),
    **dict.fromkeys(("store", "store_where", "stream"), "void"),
    **dict.fromkeys(("real", "imag", "absolute"), "$R"),
    "any": "int",
}
_BINARY = ("power", "hypot", "arctan2", "divide")
_LIBRARY = {16: (("__SSE2__", "b"), ("__aarch64__", "n")), 32: (("__AVX2__", "d"),)}
_LIBRARY[64] = (("__AVX512F__", "e"),)
"""By the vector's size, the letters in the names of glibc's vector functions."""


def mask_type(dtype: DType) -> DType:
    """The integers that are as wide as one lane of this type."""
    return f"int{8 * ITEMSIZE[real_part(dtype)]}"


def lane_of(vector: str, dtype: DType, lane: str = LANE) -> str:
    if is_complex(dtype):
        return f"__builtin_complex({vector}.re[{lane}], {vector}.im[{lane}])"
    return f"{vector}[{lane}]"


def set_lane(vector: str, dtype: DType, scalar: str) -> str:
    """A statement."""
    if not is_complex(dtype):
        return f"{vector}[{LANE}] = {scalar};"
    parts = f"{vector}.re[{LANE}] = __real__ tn_z, {vector}.im[{LANE}] = __imag__ tn_z;"
    return f"{{ {C_TYPES[dtype]} tn_z = {scalar}; {parts} }}"


def listed(numbers: range | list[int]) -> str:
    return ", ".join(map(str, numbers))


class Helpers:
    """For vectors of one number of lanes. Only what is asked for is defined."""

    def __init__(self, prelude: Prelude, lanes: int) -> None:
        self.prelude, self.lanes = prelude, lanes
        prelude.define("TN_LANES", _COMMON)

    def type(self, dtype: DType) -> str:
        name = f"tn_{dtype[0]}{8 * ITEMSIZE[dtype]}x{self.lanes}"
        if is_complex(dtype):
            text = f"typedef struct {{ {self.type(real_part(dtype))} re, im; }} {name};"
        else:
            # The processors' built-in functions know no vectors of `long`.
            element = "long long" if dtype == "int64" else C_TYPES[dtype]
            size = f"vector_size({self.lanes * ITEMSIZE[dtype]}), aligned({ITEMSIZE[dtype]})"
            text = f"typedef {element} {name} __attribute__(({size}));\n"
            text += f"#define {name}_all(x) (({element})(x) - ({name}){{0}})"
        return self.prelude.define(name, text)

    def all(self, scalar: str, dtype: DType) -> str:
        """The same number in every lane."""
        if is_complex(dtype):
            return self.call("all", dtype, scalar)
        return f"{self.type(dtype)}_all({scalar})"

    def counting(self, dtype: DType) -> str:
        return f"(({self.type(dtype)}){{{listed(range(self.lanes))}}})"

    def shuffle(self, dtype: DType, first: str, second: str, picks: range | list[int]) -> str:
        return f"tn_shuffle({self.type(mask_type(dtype))}, {first}, {second}, {listed(picks)})"

    def has(self, operation: str, dtype: DType) -> bool:
        """Whether the operation is done on whole vectors."""
        return operation in _templates(dtype) or self._in_library(operation, dtype)

    def call(self, operation: str, dtype: DType, *args: str) -> str:
        return f"{self.function(operation, dtype)}({', '.join(args)})"

    def function(self, operation: str, dtype: DType) -> str:
        name = f"{self.type(dtype)}_{operation}"
        if self.prelude.defines(name):
            return name
        if operation not in _templates(dtype):
            return self.prelude.define(name, self._library(name, operation, dtype))
        parameters, body = _templates(dtype)[operation].split(" |", 1)
        offers = instructions.offers(operation, dtype, self.lanes)
        cases = "".join(
            f"\n#{'elif' if k else 'if'} defined {macro} && __has_builtin({builtin})\n"
            f"    {text.replace('@', builtin)}"
            for k, (macro, builtin, text) in enumerate(offers)
        )
        body = f"{cases}\n#else\n   {body}\n#endif\n" if cases else f"{body} "
        text = f"TN_INLINE {_RETURNS.get(operation, '$T')} {name}({parameters}) {{{body}}}"
        return self.prelude.define(name, self._filled(text, operation, dtype))

    def _filled(self, text: str, operation: str, dtype: DType) -> str:
        template = Template(text)
        names = template.get_identifiers()
        return template.substitute({name: self._field(name, operation, dtype) for name in names})

    def _field(self, name: str, operation: str, dtype: DType) -> str:
        real, mask, n = real_part(dtype), mask_type(dtype), self.lanes
        types = {"T": dtype, "R": real, "M": mask, "U": f"u{mask}"}
        woven = [k // 2 + k % 2 * n for k in range(2 * n)]
        plain = {
            "E": C_TYPES[dtype],
            "K": f"{self.type(real)}_all",
            "N": str(n),
            "F": "f" if real == "float32" else "",
            "BITS": str(8 * ITEMSIZE[real]),
            "EVEN": listed(range(0, 2 * n, 2)),
            "ODD": listed(range(1, 2 * n, 2)),
            "FRONT": listed(woven[:n]),
            "BACK": listed(woven[n:]),
        }
        if name in types or name in plain:
            return plain[name] if name in plain else self.type(types[name])
        if name == "rescue":
            return self._rescue(operation, dtype)
        if name in _templates(real):
            return self.function(name, mask if name == "any" else real)
        polynomial = elementary.series(name, real)
        return (
            self._filled(polynomial, "", real) if polynomial else elementary.constants(real)[name]
        )

    def _one_by_one(self, operation: str, dtype: DType) -> tuple[str, str]:
        """The parameters for the operands, and a statement that computes one lane of `y`."""
        names = ("a", "b") if operation in _BINARY else ("a",)
        operands = ", ".join(lane_of(name, dtype) for name in names)
        scalar = f"{self.prelude.function(operation, dtype)}({operands})"
        parameters = ", ".join(f"{self.type(dtype)} {name}" for name in names)
        return parameters, set_lane("y", dtype, scalar)

    def _rescue(self, operation: str, dtype: DType) -> str:
        kind, mask = self.type(dtype), self.type(mask_type(dtype))
        name = f"{kind}_{operation}_rescue"
        parameters, statement = self._one_by_one(operation, dtype)
        return self.prelude.define(
            name,
            f"__attribute__((noinline, cold, const)) static {kind} "
            f"{name}({kind} y, {mask} odd, {parameters}) {{\n"
            f"    for (int {LANE} = 0; {LANE} < {self.lanes}; {LANE}++)"
            f" if (odd[{LANE}]) {statement}\n    return y;\n}}",
        )

    def _in_library(self, operation: str, dtype: DType) -> bool:
        symbol = MATHS.get(operation, "") + "f" * (dtype == "float32")
        whole = is_float(dtype) and self.lanes * ITEMSIZE[dtype] in _LIBRARY
        return whole and symbol in self.prelude.vector_functions

    def _library(self, name: str, operation: str, dtype: DType) -> str:
        kind, symbol = self.type(dtype), MATHS[operation] + "f" * (dtype == "float32")
        parameters, statement = self._one_by_one(operation, dtype)
        shape = f"N{self.lanes}{'vv' if operation in _BINARY else 'v'}"
        declared = "".join(
            f"#{'elif' if k else 'if'} defined {macro}\n__attribute__((const, nothrow)) {kind} "
            f'{name}({parameters}) __asm__("_ZGV{letter}{shape}_{symbol}");\n'
            for k, (macro, letter) in enumerate(_LIBRARY[self.lanes * ITEMSIZE[dtype]])
        )
        body = f"{kind} y = a; TN_LANES({self.lanes}) {statement} return y;"
        return f"{declared}#else\nTN_INLINE {kind} {name}({parameters}) {{ {body} }}\n#endif"


_REAL_FLOAT, _REAL_INTEGER = _REAL | _FLOAT, _REAL | _INTEGER
_SINGLE = _REAL_FLOAT | elementary.SINGLE_TEMPLATES


def _templates(dtype: DType) -> dict[str, str]:
    if dtype == "float32":
        return _SINGLE
    return _COMPLEX if is_complex(dtype) else _REAL_FLOAT if is_float(dtype) else _REAL_INTEGER
