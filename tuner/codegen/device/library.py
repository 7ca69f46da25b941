"""The small functions that kernels call. Only those in use are emitted."""

from __future__ import annotations

import re
from collections.abc import Callable

from tuner.codegen.device.dialects import Dialect
from tuner.codegen.prelude import C_TYPES, Prelude
from tuner.transforms.expr import ITEMSIZE, DType, is_complex, is_float, is_integer, real_part

_COMPLEX = {
    "add": "$T a, $T b | return __builtin_complex(a.x + b.x, a.y + b.y);",
    "subtract": "$T a, $T b | return __builtin_complex(a.x - b.x, a.y - b.y);",
    "negative": "$T a | return __builtin_complex(-a.x, -a.y);",
    "conjugate": "$T a | return __builtin_complex(a.x, -a.y);",
    "isinf": "$T a | return isinf(a.x) || isinf(a.y);",
    "isfinite": "$T a | return isfinite(a.x) && isfinite(a.y);",
}
_FMA = "$T a, $T b, $T c | return __builtin_fma$F(a, b, c);"
_OPERANDS = {
    "fma": 3,
    **dict.fromkeys(("pow", "hypot", "atan2", "nextafter", "copysign", "fmod"), 2),
}


class Library(Prelude):
    """Complex numbers are plain structs, which need no more alignment than NumPy gives them."""

    def __init__(self, dialect: Dialect) -> None:
        super().__init__(frozenset())
        self.dialect = dialect
        self.types = _Types(self._struct, {**C_TYPES, "bool": "bool"})

    def pair(self, dtype: DType) -> str:
        """The function that makes a complex number of its parts."""
        kind, part = self.types[dtype], self.types[real_part(dtype)]
        return self._function(
            kind, f"tn_pair_{dtype}", f"{part} x, {part} y", f"{kind} z = {{x, y}}; return z;"
        )

    def converter(self, source: DType, target: DType) -> str:
        """Between the complex types."""
        body = f"return {self.pair(target)}(z.x, z.y);"
        return self._function(
            self.types[target], f"tn_to_{target}", f"{self.types[source]} z", body
        )

    def equality(self, dtype: DType) -> str:
        kind, body = self.types[dtype], "return (a.x == b.x) & (a.y == b.y);"
        return self._function("bool", f"tn_equal_{dtype}", f"{kind} a, {kind} b", body)

    def shuffle(self, dtype: DType) -> str:
        """The function that takes a value from the thread `distance` further along the warp."""
        if is_complex(dtype):
            part = self.shuffle(real_part(dtype))
            moved = f"{self.pair(dtype)}({part}(value.x, distance), {part}(value.y, distance))"
        else:
            wide = "long long" if ITEMSIZE[dtype] == 8 else "int"
            moved = self.dialect.shuffle.format(
                value="value" if is_float(dtype) else f"({wide})value"
            )
        kind = self.types[dtype]
        parameters = f"{kind} value, int distance"
        return self._function(kind, f"tn_shuffle_{dtype}", parameters, f"return {moved};")

    def atomic(self, operation: str, dtype: DType, combined: Callable[[str, str], str]) -> str:
        """The function that accumulates into memory. `combined` spells the operation."""
        dialect, kind = self.dialect, self.types[dtype]
        if is_complex(dtype):
            part = self.atomic(operation, real_part(dtype), lambda a, b: f"{a} + {b}")
            body = f"{part}(&place->x, value.x); {part}(&place->y, value.y);"
        elif native := dialect.atomics.get((operation, dtype)):
            body = f"{native[1]}(({dialect.memory}{native[0]} *)place, ({native[0]})value);"
        else:
            bits, swap = dialect.swap[ITEMSIZE[dtype]]
            body = f"""
    union {{ {bits} bits; {kind} number; }} seen, wanted;
    seen.bits = {dialect.before_swap.format(memory=dialect.memory, bits=bits, swap=swap)};
    for (;;) {{
        const {bits} before = seen.bits;
        wanted.number = {combined("seen.number", "value")};
        if (wanted.bits == before) return;
        seen.bits = {swap}(({dialect.memory}{bits} *)place, before, wanted.bits);
        if (seen.bits == before) return;
    }}
"""
        parameters = f"{dialect.memory}{kind} *place, {kind} value"
        return self._function("void", f"tn_atomic_{operation}_{dtype}", parameters, body)

    def _function(self, returned: str, name: str, parameters: str, body: str) -> str:
        text = f"{self.dialect.function} {returned} {name}({parameters}) {{ {body} }}"
        return self.define(name, text)

    def _struct(self, dtype: DType) -> str:
        part = C_TYPES[real_part(dtype)]
        return self.define(f"tn_{dtype}", f"typedef struct {{ {part} x, y; }} tn_{dtype};")

    def _templates(self, dtype: DType) -> dict[str, str]:
        found = super()._templates(dtype) | {"fma": _FMA}
        if is_integer(dtype):
            found["square"] = "$T a | return (uint64_t)a * (uint64_t)a;"
        return found | _COMPLEX if is_complex(dtype) else found

    def _defined(self, operation: str, dtype: DType, text: str) -> str:
        """The CPU's functions, with gcc's built-ins exchanged for the device's."""
        real = real_part(dtype)

        def built_in(match: re.Match[str]) -> str:
            if match[1] == "complex":
                return self.pair(dtype)
            return self._from_library(operation, real, match[1])

        text = re.sub(r"__(real|imag)__ (\w+)", lambda m: f"{m[2]}.{'xy'[m[1] == 'imag']}", text)
        text = re.sub(r"__builtin_inff?\(\)", "TN_INF", text).replace("_Bool", "bool")
        text = re.sub(r"__builtin_(\w+)", built_in, text)
        return f"{self.dialect.function} {text}"

    def _from_library(self, operation: str, dtype: DType, symbol: str) -> str:
        """Both languages overload these, so each gets a form that takes only one type."""
        stem, kind = symbol[:-1] if dtype == "float32" else symbol, self.types[dtype]
        names = "abc"[: _OPERANDS.get(stem, 1)]
        parameters = ", ".join(f"{kind} {name}" for name in names)
        return self._function(
            kind, f"tn_{symbol}", parameters, f"return {stem}({', '.join(names)});"
        )


class _Types(dict[DType, str]):
    """Declares a complex type when it is first used, since a device may have no `double`."""

    def __init__(self, struct: Callable[[DType], str], plain: dict[DType, str]) -> None:
        super().__init__((dtype, kind) for dtype, kind in plain.items() if not is_complex(dtype))
        self._struct = struct

    def __missing__(self, dtype: DType) -> str:
        return self._struct(dtype)
