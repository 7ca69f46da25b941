"""The small C functions that give operations NumPy's meaning. Only those in use are emitted."""

from __future__ import annotations

from collections.abc import Mapping
from string import Template

from tuner.transforms.expr import ITEMSIZE, DType, is_complex, is_float, is_integer, real_part
from tuner.transforms.operations import MATHS

C_TYPES: dict[DType, str] = {
    **{dtype: f"{dtype}_t" for dtype in ITEMSIZE if "int" in dtype},
    "bool": "_Bool",
    "float32": "float",
    "float64": "double",
    "complex64": "float _Complex",
    "complex128": "double _Complex",
    "pointer": "void *",
}

# Each is `parameters | body`. $T is the operands' type, $R its real part, $U its unsigned twin,
# $F the suffix of maths functions for it, and $exp the real function of that name.
_ANY = {
    "select": "_Bool c, $T a, $T b | return c ? a : b;",
    "square": "$T a | return a * a;",
    "first_min": "$T a, $T b | return b < a ? b : a;",
    "first_max": "$T a, $T b | return b > a ? b : a;",
}
_INTEGER = {
    "minimum": "$T a, $T b | return a < b ? a : b;",
    "maximum": "$T a, $T b | return a > b ? a : b;",
    "absolute": "$T a | return a < 0 ? -($U)a : a;",
    "sign": "$T a | return (a > 0) - (a < 0);",
    "wrap": "$T a, $T n | return a < 0 ? a + n : a >= n ? a - n : a;",
    "left_shift": "$T a, $T b | return ($U)b < $BITS ? ($T)(($U)a << b) : 0;",
    "right_shift": "$T a, $T b | return ($U)b < $BITS ? a >> b : -(a < 0);",
    "power": "$T a, $T b | uint64_t x = a, y = 1; for (; b > 0; b >>= 1, x *= x) if (b & 1) y *= x;"
    " return y;",
    "gcd": "$T a, $T b | $U x = a < 0 ? -($U)a : a, y = b < 0 ? -($U)b : b;"
    " while (x) { $U r = y % x; y = x; x = r; } return y;",
}
_SIGNED = {
    "floor_divide": "$T a, $T b | if (b == 0 || b == -1) return b ? -($U)a : 0;"
    " return a / b - ((a % b != 0) & ((a < 0) != (b < 0)));",
    "remainder": "$T a, $T b | if (b == 0 || b == -1) return 0;"
    " $T r = a % b; return (r != 0) & ((r < 0) != (b < 0)) ? r + b : r;",
    "fmod": "$T a, $T b | return b == 0 || b == -1 ? 0 : a % b;",
}
_UNSIGNED = {
    "floor_divide": "$T a, $T b | return b ? a / b : 0;",
    "remainder": "$T a, $T b | return b ? a % b : 0;",
    "fmod": "$T a, $T b | return b ? a % b : 0;",
}
_FLOAT = {
    "minimum": "$T a, $T b | return (a < b) | (a != a) ? a : b;",
    "maximum": "$T a, $T b | return (a > b) | (a != a) ? a : b;",
    "fmin": "$T a, $T b | return (a < b) | (b != b) ? a : b;",
    "fmax": "$T a, $T b | return (a > b) | (b != b) ? a : b;",
    "sign": "$T a | return a > 0 ? 1 : a < 0 ? -1 : a == 0 ? 0 : a;",
    "cube": "$T a | return a * a * a;",
    "fourth_power": "$T a | $T b = a * a; return b * b;",
    "whole": "$T a | return a + ($T)0;",
    "isnan": "$T a | return a != a;",
    "isinf": "$T a | return __builtin_fabs$F(a) == __builtin_inf$F();",
    "isfinite": "$T a | return __builtin_fabs$F(a) < __builtin_inf$F();",
    "signbit": "$T a | return __builtin_copysign$F(1, a) < 0;",
    "to_uint64": "$T a | return a < 0 ? (uint64_t)(int64_t)a : (uint64_t)a;",
    "fma": "$T a, $T b, $T c |\n"
    "#if defined __FP_FAST_FMA || defined __FMA__ || defined __aarch64__\n"
    "    return __builtin_fma$F(a, b, c);\n#else\n    return a * b + c;\n#endif\n",
    "remainder": "$T a, $T b | $T r = __builtin_fmod$F(a, b); if (b == 0) return r;"
    " return r == 0 ? __builtin_copysign$F(0, b) : (b < 0) != (r < 0) ? r + b : r;",
    "floor_divide": "$T a, $T b | if (b == 0) return a / b;"
    " $T r = __builtin_fmod$F(a, b), q = (a - r) / b; if (r != 0 && (b < 0) != (r < 0)) q -= 1;"
    " if (q == 0) return __builtin_copysign$F(0, a / b);"
    " $T below = __builtin_floor$F(q); return q - below > ($T)0.5 ? below + 1 : below;",
}
_PARTS = "$R p = __real__ a, q = __imag__ a, r = __real__ b, s = __imag__ b;"
_COMPLEX = {
    "multiply": f"$T a, $T b | {_PARTS} return __builtin_complex(p * r - q * s, p * s + q * r);",
    "square": "$T a | $R p = __real__ a, q = __imag__ a;"
    " return __builtin_complex(p * p - q * q, p * q + q * p);",
    # Smith's method, as in NumPy: it does not overflow where the quotient is finite.
    "divide": f"$T a, $T b | {_PARTS} $R x = __builtin_fabs$F(r), y = __builtin_fabs$F(s);"
    " if (x == 0 && y == 0) return __builtin_complex(p / x, q / x);"
    " if (x >= y) { $R t = s / r, k = 1 / (r + s * t);"
    " return __builtin_complex((p + q * t) * k, (q - p * t) * k); }"
    " $R t = r / s, k = 1 / (s + r * t);"
    " return __builtin_complex((p * t + q) * k, (q * t - p) * k);",
    "power": "$T a, $T b | if (b == 0) return 1; $R n = __real__ b;"
    ' if (a == 0) return n > 0 ? 0 : __builtin_complex(__builtin_nan$F(""), __builtin_nan$F(""));'
    " if (__imag__ b != 0 || !(__builtin_fabs$F(n) < 100) || n != (int)n)"
    " return __builtin_cpow$F(a, b);"
    " $T y = 1; for (int k = n < 0 ? -n : n; k; k >>= 1, a *= a) if (k & 1) y *= a;"
    " return n < 0 ? 1 / y : y;",
    # These two are written out, since the C library's cannot be vectorised.
    "absolute": "$T a | $R p = __builtin_fabs$F(__real__ a), q = __builtin_fabs$F(__imag__ a);"
    " $R big = p > q ? p : q, small = p > q ? q : p, ratio = small / (big == 0 ? 1 : big);"
    " $R y = big == 0 ? p + q : big * __builtin_sqrt$F(1 + ratio * ratio), top = __builtin_inf$F();"
    " return (p == top) | (q == top) ? top : y;",
    "exp": "$T a | $R p = __real__ a, q = __imag__ a, top = __builtin_inf$F();"
    " _Bool large = p > 80, odd = !(__builtin_fabs$F(q) < top) & (__builtin_fabs$F(p) == top);"
    " $R size = $exp(large ? p - 32 : p), rest = large ? ($R)78962960182680.69 : 1;"
    " $R x = size * $cos(q) * rest, y = size * $sin(q) * rest;"
    " return __builtin_complex(odd ? size : x, q == 0 ? q : odd & (p < 0) ? 0 : y);",
    "isnan": "$T a | return (__real__ a != __real__ a) | (__imag__ a != __imag__ a);",
    "isinf": "$T a | return __builtin_isinf(__real__ a) || __builtin_isinf(__imag__ a);",
    "isfinite": "$T a | return __builtin_isfinite(__real__ a) && __builtin_isfinite(__imag__ a);",
}
_RETURNS = {
    **dict.fromkeys(("isnan", "isinf", "isfinite", "signbit"), "bool"),
    "to_uint64": "uint64",
}
_BUILT_IN = {"absolute": "fabs", "conjugate": "conj"}

SUPPORT = {
    "TN_DRAIN": """\
/* Stores that go past the caches are not ordered with others. */
#ifdef __SSE__
#define TN_DRAIN __builtin_ia32_sfence()
#else
#define TN_DRAIN
#endif""",
    "TN_SCALAR": """\
/* Keeps the C compiler from vectorising a loop that is too short to gain. */
#define TN_SCALAR __asm__("")""",
    "tn_reserve": """\
static inline void *tn_reserve(tn_context *cx, tn_slot *slot, double bytes) {
    return bytes < slot->bytes ? slot->data : cx->grow(slot, bytes);
}""",
    "tn_unused": """\
/* The first of some slots, `step` apart, that none of the listed pointers is in. */
static tn_slot *tn_unused(tn_context *cx, tn_slot *slot, int64_t step, int n, const int *cells) {
    for (int k = 0; k < n; k++) {
        char *at = cx->pointers[cells[k]];
        if (at && at >= slot->data && at - slot->data < slot->bytes) slot += step, k = -1;
    }
    return slot;
}""",
}


class Prelude:
    """`vector_functions` are the C maths functions that the system has vector versions of."""

    types: Mapping[DType, str] = C_TYPES

    def __init__(self, vector_functions: frozenset[str]) -> None:
        self.vector_functions = vector_functions
        self._definitions: dict[str, str] = {}

    def text(self) -> str:
        return "\n".join(self._definitions.values())

    def define(self, name: str, text: str) -> str:
        self._definitions.setdefault(name, text)
        return name

    def defines(self, name: str) -> bool:
        return name in self._definitions

    def need(self, name: str) -> str:
        return self.define(name, SUPPORT[name])

    def function(self, operation: str, dtype: DType) -> str:
        """The name of the C function for an operation on operands of this type."""
        name, suffix = f"tn_{operation}_{dtype}", "f" if real_part(dtype) == "float32" else ""
        template = self._templates(dtype).get(operation)
        if template:
            parameters, body = template.split(" |", 1)
            own = real_part(dtype) if operation == "absolute" else dtype
            returned = self.types[_RETURNS.get(operation, own)]
            fields = {"T": self.types[dtype], "R": self.types[real_part(dtype)], "F": suffix}
            fields |= {"U": f"uint{8 * ITEMSIZE[dtype]}_t", "BITS": str(8 * ITEMSIZE[dtype])}
            used = (other for other in Template(body).get_identifiers() if other in MATHS)
            fields |= {other: self.function(other, real_part(dtype)) for other in used}
            text = Template(f"{returned} {name}({parameters}) {{{body} }}").substitute(fields)
            self._definitions[name] = self._defined(operation, dtype, text)
            return name
        symbol = (MATHS.get(operation) or _BUILT_IN.get(operation, operation)) + suffix
        return self._from_library(operation, dtype, symbol)

    def _templates(self, dtype: DType) -> dict[str, str]:
        if is_complex(dtype):
            return _ANY | _COMPLEX
        if is_float(dtype):
            return _ANY | _FLOAT
        return _ANY | _INTEGER | (_SIGNED if dtype.startswith("int") else _UNSIGNED)

    def _defined(self, operation: str, dtype: DType, text: str) -> str:
        # Extents such as `2**k` are in subscripts, and C compilers move no loop out of a loop.
        is_loop = operation == "power" and is_integer(dtype)
        return f"static {'__attribute__((const, noinline))' if is_loop else 'inline'} {text}"

    def _from_library(self, operation: str, dtype: DType, symbol: str) -> str:
        name = f"tn_{operation}_{dtype}"
        if is_complex(dtype):
            return f"__builtin_{'c' * (operation != 'conjugate')}{symbol}"
        if symbol not in self.vector_functions:
            return f"__builtin_{symbol}"
        operands = ", ".join(
            [C_TYPES[dtype]] * (2 if operation in ("power", "hypot", "arctan2") else 1)
        )
        self._definitions[name] = (
            f'__attribute__((simd("notinbranch"), const, nothrow)) {C_TYPES[dtype]} '
            f'{name}({operands}) __asm__("{symbol}");'
        )
        return name
