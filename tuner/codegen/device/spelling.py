"""Expressions in a kernel, which has no complex types, and where signed overflow is undefined."""

from __future__ import annotations

import math
import re

from tuner.codegen.device.library import Library
from tuner.codegen.expressions import INFIX, Spelling, constant, offset
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    ITEMSIZE,
    Affine,
    Buffer,
    Const,
    DType,
    Expr,
    Op,
    is_complex,
    is_float,
    is_integer,
    real_part,
)

_WRAPPING = ("add", "subtract", "multiply", "negative")


class DeviceSpelling(Spelling):
    def __init__(self, library: Library, fused: bool) -> None:
        super().__init__(library, fused)
        self._library = library
        self._in_subscript = False

    def fresh(self, hint: str) -> str:
        """No word of C++ or OpenCL C ends in an underscore, and none of their macros."""
        stem = re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_")
        stem = stem if stem[:1].isalpha() else f"v{stem}"
        name, count = f"{stem}_", len(self._taken)
        while name in self._taken:
            name, count = f"{stem}_{count}_", count + 1
        self._taken.add(name)
        return name

    def element_type(self, dtype: DType) -> str:
        return "uint8_t" if dtype == BOOL else self._library.types[dtype]

    def place(self, buffer: Buffer, index: tuple[Expr, ...]) -> str:
        if not buffer.shape:
            return super().place(buffer, index)
        outside, self._in_subscript = self._in_subscript, True
        position = self.expr(offset(buffer, index))
        self._in_subscript = outside
        return f"{self.name(buffer.name)}[{position}]"

    def bare(self, expr: Expr) -> str:
        return self.expr(expr)

    def expr(self, expr: Expr, wide: bool = False) -> str:
        if isinstance(expr, Const):
            return self._constant(expr.value, expr.dtype)
        # An offset into an array cannot overflow, but what it is worked out from may wrap.
        is_offset = isinstance(expr, Affine) or (isinstance(expr, Op) and expr.name == "multiply")
        outside = self._in_subscript
        self._in_subscript = outside and is_offset
        text = super().expr(expr)
        self._in_subscript = outside
        return text

    def _constant(self, value: complex, dtype: DType) -> str:
        if is_complex(dtype):
            parts = (self._constant(part, real_part(dtype)) for part in (value.real, value.imag))
            return f"{self._library.pair(dtype)}({', '.join(parts)})"
        if is_float(dtype) and not math.isfinite(value.real):
            sign, size = "-" * (value.real < 0), "TN_NAN" if math.isnan(value.real) else "TN_INF"
            return f"({sign}({self._library.types[dtype]}){size})"
        return constant(value, dtype)

    def _affine(self, expr: Affine, wide: bool) -> str:
        if self._in_subscript:
            return super()._affine(expr, False)
        terms = [(factor, f"(uint64_t){self.expr(atom)}") for atom, factor in expr.terms]
        parts = [
            f" {'-+'[k > 0]} {text}" + (f" * {_magnitude(k)}" if abs(k) > 1 else "")
            for k, text in sorted(terms, key=lambda term: term[0] < 0)
        ]
        parts += [f" {'-+'[expr.constant > 0]} {_magnitude(expr.constant)}"] * bool(expr.constant)
        return f"((int64_t)({''.join(parts).removeprefix(' +').lstrip()}))"

    def _operation(self, op: Op, args: list[str], wide: bool) -> str:
        name, kind, library = op.name, op.args[-1].dtype, self._library
        if name == "complex":
            return f"{library.pair(op.dtype)}({', '.join(args)})"
        if name in ("choose", "select") and is_complex(kind):
            return f"({args[0]} ? {args[1]} : {args[2]})"
        if name == "choose":
            return f"(({library.types[op.dtype]})({args[0]} ? {args[1]} : {args[2]}))"
        if is_complex(kind) and name != "cast":
            if name in ("real", "imag"):
                return f"{args[0]}.{'xy'[name == 'imag']}"
            if name in ("equal", "not_equal"):
                return f"({'!' * (name != 'equal')}{library.equality(kind)}({', '.join(args)}))"
            return f"{library.function(name, kind)}({', '.join(args)})"
        if is_integer(kind) and name in _WRAPPING and not self._in_subscript:
            unsigned = "uint64_t" if ITEMSIZE[kind] == 8 else "uint32_t"
            operands = [f"({unsigned}){arg}" for arg in args]
            text = f" {INFIX[name]} ".join(operands) if name in INFIX else f"-{operands[0]}"
            return f"(({library.types[kind]})({text}))"
        return super()._operation(op, args, False).replace("(_Bool)", "(bool)")

    def _cast(self, text: str, source: DType, target: DType) -> str:
        library = self._library
        if is_complex(source) and is_complex(target):
            return f"{library.converter(source, target)}({text})"
        if is_complex(target):
            return f"{library.pair(target)}({text}, 0)"
        if is_complex(source) and target == BOOL:
            return f"(!{library.equality(source)}({text}, {self._constant(0j, source)}))"
        if is_complex(source):
            text, source = f"{text}.x", real_part(source)
        return super()._cast(text, source, target)


def _magnitude(number: int) -> str:
    return constant(abs(number), INDEX)
