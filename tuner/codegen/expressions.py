"""Expressions, names and types in C."""

from __future__ import annotations

import math
import re
from typing import assert_never

from tuner.codegen.prelude import C_TYPES, Prelude
from tuner.transforms import build
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    ITEMSIZE,
    POINTER,
    THREADS,
    ZERO,
    Address,
    Affine,
    Buffer,
    Const,
    DType,
    Expr,
    Load,
    Op,
    Var,
    is_complex,
    is_float,
    is_integer,
    real_part,
)

INFIX = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
    "logical_and": "&",
    "logical_or": "|",
    "bitwise_and": "&",
    "bitwise_or": "|",
    "bitwise_xor": "^",
}
_PREFIX = {
    "negative": "-",
    "invert": "~",
    "logical_not": "!",
    "real": "__real__ ",
    "imag": "__imag__ ",
}
_RESERVED = re.compile(
    r"_.*|tn_.*|TN_.*|region_.*|tuner_.*|u?int\d+_t|cx|in|out|thread|status|lane|auto|asm|"
    r"break|case|char|const|continue|default|do|double|else|enum|extern|float|for|goto|if|inline|"
    r"int|long|register|restrict|return|short|signed|sizeof|static|struct|switch|typedef|typeof|"
    r"union|unsigned|void|volatile|while"
)


def element_type(dtype: DType) -> str:
    """In memory. Compilers vectorise bytes better than `_Bool`."""
    return "uint8_t" if dtype == BOOL else C_TYPES[dtype]


def word_field(dtype: DType) -> str:
    return "p" if dtype == POINTER else "f" if is_float(dtype) else "i"


def string(text: str) -> str:
    """A C literal that holds exactly this text, whatever is in it."""
    escaped = re.sub(rb"[^A-Za-z0-9 .,:_()\[\]{}\"-]", lambda m: b"\\%03o" % m[0][0], text.encode())
    return '"' + escaped.decode().replace('"', '\\"') + '"'


def constant(value: complex, dtype: DType) -> str:
    if is_complex(dtype):
        halves = (constant(half, real_part(dtype)) for half in (value.real, value.imag))
        return f"__builtin_complex({', '.join(halves)})"
    if is_float(dtype):
        suffix, real = "f" if dtype == "float32" else "", value.real
        text = f'__builtin_nan{suffix}("")' if math.isnan(real) else f"{abs(real)!r}{suffix}"
        text = f"__builtin_inf{suffix}()" if math.isinf(real) else text
        return f"(-{text})" if math.copysign(1, real) < 0 else text
    number = int(value.real)
    text = (
        "(-9223372036854775807 - 1)"
        if number == -(1 << 63)
        else f"{number}{'u' * (number >= 1 << 63)}"
    )
    if dtype in (INDEX, "int32", BOOL):
        return f"({text})" if text[0] == "-" else text
    return f"(({C_TYPES[dtype]}){text})"


class Spelling:
    """Spells expressions. `places` holds the rank-0 buffers that are not plain local variables."""

    def __init__(self, prelude: Prelude, fused: bool) -> None:
        self.prelude, self.fused = prelude, fused
        self.places: dict[str, str] = {}
        self._names: dict[str, str] = {THREADS.name: "cx->threads"}
        self._taken: set[str] = set()

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_]", "_", hint)
        stem = name = (
            f"v_{stem}" if not stem or stem[0].isdigit() or _RESERVED.fullmatch(stem) else stem
        )
        count = len(self._taken)
        while name in self._taken:
            name, count = f"{stem}_{count}", count + 1
        self._taken.add(name)
        return name

    def name(self, name: str) -> str:
        if name not in self._names:
            self._names[name] = self.fresh(name)
        return self._names[name]

    def verbatim(self, text: str, dtype: DType) -> Var:
        """An expression that is spelt as `text`."""
        self._names[f"[{text}]"] = text
        return Var(f"[{text}]", dtype)

    def place(self, buffer: Buffer, index: tuple[Expr, ...]) -> str:
        if not buffer.shape:
            return self.places.get(buffer.name) or self.name(buffer.name)
        return f"{self.name(buffer.name)}[{self.bare(offset(buffer, index))}]"

    def bare(self, expr: Expr) -> str:
        """Without parentheses around the whole."""
        text = self.expr(expr)
        infix = isinstance(expr, Op) and expr.name in INFIX and self._is_plain(expr)
        return text[1:-1] if isinstance(expr, Affine) or infix else text

    def expr(self, expr: Expr, wide: bool = False) -> str:
        """With `wide`, sums and products of indices cannot overflow."""
        match expr:
            case Const():
                return constant(expr.value, expr.dtype)
            case Var():
                return self.name(expr.name)
            case Affine():
                return self._affine(expr, wide)
            case Load():
                return self.place(expr.buffer, expr.index)
            case Address():
                return f"&{self.place(expr.buffer, expr.index)}"
            case Op():
                return self._operation(expr, [self.expr(arg, wide) for arg in expr.args], wide)
            case _:
                assert_never(expr)

    def _affine(self, expr: Affine, wide: bool) -> str:
        text = ""
        for atom, factor in sorted(expr.terms, key=lambda term: term[1] < 0):
            size = "" if abs(factor) == 1 else f"{constant(abs(factor), INDEX)} * "
            text += (
                f" {'-' if factor < 0 else '+'} {size}{'(__int128)' * wide}{self.expr(atom, wide)}"
            )
        if expr.constant == -(1 << 63):
            text += f" + {constant(expr.constant, INDEX)}"
        elif expr.constant:
            text += f" {'-' if expr.constant < 0 else '+'} {abs(expr.constant)}"
        return f"({text[3:] if text[1] == '+' else '-' + text[3:]})"

    def _is_plain(self, op: Op) -> bool:
        """Whether C's own operator gives the result, in the right type."""
        narrow = is_integer(op.dtype) and ITEMSIZE[op.dtype] < 4
        return not narrow and not (is_complex(op.dtype) and op.name in ("multiply", "divide"))

    def _operation(self, op: Op, args: list[str], wide: bool) -> str:
        name, kind = op.name, op.args[-1].dtype
        if name == "cast":
            return self._cast(args[0], kind, op.dtype)
        if name == "choose":
            return f"(({C_TYPES[op.dtype]})({args[0]} ? {args[1]} : {args[2]}))"
        if name == "prefetch":
            return f"(__builtin_prefetch({args[0]}, 0, 2), 0)"
        if name == "complex":
            return f"__builtin_complex({args[0]}, {args[1]})"
        if name in _PREFIX or (name in INFIX and (self._is_plain(op) or is_integer(op.dtype))):
            first = (
                f"(__int128){args[0]}" if wide and name == "multiply" and kind == INDEX else args[0]
            )
            text = (
                f"({_PREFIX[name]}{first})"
                if name in _PREFIX
                else f"({first} {INFIX[name]} {args[1]})"
            )
            return text if self._is_plain(op) else f"(({C_TYPES[op.dtype]}){text})"
        divisor = build.integer_of(op.args[-1]) or 0
        if name in ("floor_divide", "remainder") and divisor > 0 and divisor.bit_count() == 1:
            how = f">> {divisor.bit_length() - 1}" if name == "floor_divide" else f"& {divisor - 1}"
            return f"(({C_TYPES[op.dtype]})({args[0]} {how}))"
        return f"{self.prelude.function(name, kind)}({', '.join(args)})"

    def _cast(self, text: str, source: DType, target: DType) -> str:
        if target == BOOL:
            return f"({text} != 0)"
        if is_complex(source) and not is_complex(target):
            text, source = f"(__real__ {text})", real_part(source)
        if is_float(source) and target == "uint64":
            return f"{self.prelude.function(f'to_{target}', source)}({text})"
        if is_float(source) and is_integer(target) and target not in ("int32", INDEX):
            text = f"({'int64_t' if target == 'uint32' else 'int32_t'}){text}"
        return f"(({C_TYPES[target]}){text})"

    def accumulation(self, place: str, accumulate: str, value: Expr) -> str:
        """The new value of `place`."""
        name, dtype = build.ACCUMULATIONS[accumulate], value.dtype
        if name == "add" and self.fused and is_float(dtype) and (pair := factors(value)):
            operands = ", ".join([*map(self.bare, pair), place])
            return f"{self.prelude.function('fma', dtype)}({operands})"
        return self._operation(Op(name, (value, value), dtype), [place, self.expr(value)], False)


def factors(value: Expr) -> tuple[Expr, Expr] | None:
    match value:
        case Op(name="multiply", args=(a, b)):
            return a, b
        case Op(name="square", args=(a,)):
            return a, a
        case Op(name="negative", args=(inner,)) if pair := factors(inner):
            return Op("negative", pair[:1], value.dtype), pair[1]
    return None


def offset(buffer: Buffer, index: tuple[Expr, ...]) -> Expr:
    if buffer.strides is not None:
        return build.add(*map(build.mul, index, buffer.strides))
    total: Expr = ZERO
    for position, extent in zip(index, buffer.shape, strict=True):
        total = build.add(build.mul(total, extent), position)
    return total
