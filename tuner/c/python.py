"""Writes a nest as the NumPy function that means the same, for the front end to take from there."""

from __future__ import annotations

import functools
import keyword
import linecache
import math
from collections.abc import Iterator
from types import FunctionType
from typing import Any, assert_never

import numpy as np

from tuner.c import syntax
from tuner.c.syntax import (
    COMPARISONS,
    INDEX,
    Apply,
    Assign,
    Body,
    Declare,
    Element,
    Expr,
    If,
    Jump,
    Loop,
    Name,
    Nest,
    Number,
    Rebind,
    Require,
    While,
    is_float,
)

_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")
_FUNCTIONS = {
    **{f"a{name}": f"np.arc{name}" for name in _INVERSES},
    "pow": "np.power",
    "fabs": "np.abs",
    "round": "rounded",
    "erf": "special.erf",
    "erfc": "special.erfc",
}
_TESTS = (*COMPARISONS, "&&", "||", "!", "isnan", "isfinite")


def quotient(a: int, b: int) -> int:
    """C's, which is rounded towards zero."""
    if b < 0:
        a, b = -a, -b
    return a // b if a >= 0 else -(-a // b)


def remainder(a: int, b: int) -> int:
    return a % abs(b) if a >= 0 else -(-a % abs(b))


def rounded(x: Any) -> Any:
    """Halves go away from zero."""
    whole = np.trunc(x)
    return whole + np.copysign(1, x).astype(x.dtype) if np.abs(x - whole) >= 0.5 else whole


def is_whole(nest: Nest, name: str) -> bool:
    """Whether a scalar is passed as a Python integer, which makes it fit for sizes."""
    return not is_float(nest.scalars[name]) and name not in syntax.assigned(nest.body)


def lines_of(nest: Nest) -> list[tuple[int, str]]:
    """The function's body, each line with that of the C."""
    results = "".join(f"{name}, " for name in nest.changed)
    return [*_Writer(nest).block(nest.body, 1), (0, f"    return ({results})")]


def function_of(nest: Nest, name: str) -> FunctionType:
    is_usable = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
    heading = f"def {name if is_usable else 'nest'}({', '.join(nest.given)}):"
    return _compiled("".join(f"{line}\n" for line in (heading, *(x for _, x in lines_of(nest)))))


@functools.cache
def _compiled(text: str) -> FunctionType:
    from scipy import special

    from tuner.frontend.source import FROM_C
    from tuner.runtime.identity import digest

    path = f"<nest {digest(text)[:8]}>"
    linecache.cache[path] = len(text), None, text.splitlines(keepends=True), path
    scope = {
        "np": np,
        "special": special,
        **{f.__name__: f for f in (quotient, remainder, rounded)},
    }
    defined: dict[str, FunctionType] = {}
    exec(compile(text, path, "exec", dont_inherit=True), scope, defined)
    (function,) = defined.values()
    FROM_C.add(function)
    return function


class _Writer:
    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        self._whole = {name for name in nest.given if name in nest.scalars and is_whole(nest, name)}

    def block(self, body: Body, depth: int) -> Iterator[tuple[int, str]]:
        margin = "    " * depth
        stmts = [stmt for stmt in body if not isinstance(stmt, Require)]
        yield from [(0, f"{margin}pass")] * (not stmts)
        for stmt in stmts:
            yield stmt.line, margin + self._heading(stmt)
            for k, inner in enumerate(syntax.bodies(stmt)):
                if k and inner:
                    yield stmt.line, f"{margin}else:"
                yield from self.block(inner, depth + 1) if inner or not k else ()

    def _heading(self, stmt: Assign | Rebind | Declare | Loop | While | If | Jump) -> str:
        match stmt:
            case Assign(target, value):
                return f"{self.value(target)} = {self.value(value)}"
            case Rebind(pointer, array):
                return f"{pointer} = {array}"
            case Declare(name):
                own = self._nest.arrays[name]
                shape = "".join(f"{self.value(extent)}, " for extent in own.extents if extent)
                return f"{name} = np.empty(({shape}), np.{own.dtype})"
            case Loop(counter, start, stop, step, is_rising):
                size = ("" if is_rising else "-") + self.value(step)
                return (
                    f"for {counter.name} in range({self.value(start)}, {self.value(stop)}, {size}):"
                )
            case While(condition):
                return f"while {self._truth(condition)}:"
            case If(condition):
                return f"if {self._truth(condition)}:"
            case Jump(word):
                return word
            case _:
                assert_never(stmt)

    def _truth(self, expr: Expr) -> str:
        if isinstance(expr, Number):
            return str(bool(expr.value))
        if not isinstance(expr, Apply) or expr.op not in _TESTS:
            return f"({self.value(expr)} != 0)"
        if expr.op in COMPARISONS:
            return f"({f' {expr.op} '.join(map(self.value, expr.args))})"
        if expr.op in ("&&", "||"):
            return f"({(' and ' if expr.op == '&&' else ' or ').join(map(self._truth, expr.args))})"
        (operand,) = expr.args
        return (
            f"(not {self._truth(operand)})"
            if expr.op == "!"
            else f"np.{expr.op}({self.value(operand)})"
        )

    def value(self, expr: Expr) -> str:
        match expr:
            case Number():
                return _number(expr)
            case Name(name, dtype):
                return f"np.int64({name}).astype(np.{dtype})" if name in self._whole else name
            case Element(array, index):
                return f"{array}[{', '.join(map(self.value, index))}]"
            case Apply(op, args, dtype):
                if op in _TESTS:
                    return f"np.{dtype}({self._truth(expr)})"
                if op == "cast":
                    return self._cast(args[0], dtype)
                if op == "?":
                    then, otherwise = map(self.value, args[1:])
                    return f"({then} if {self._truth(args[0])} else {otherwise})"
                return _operation(op, list(map(self.value, args)), dtype)
            case _:
                assert_never(expr)

    def _cast(self, value: Expr, dtype: str) -> str:
        if dtype == INDEX and isinstance(value, Name) and value.name in self._whole:
            return value.name
        text = self.value(value)
        if dtype == INDEX:
            signed = f"{text}.astype(np.int64)" if value.dtype == "uint64" else text
            return text if value.dtype == INDEX else f"int({signed})"
        return f"{f'np.int64({text})' if value.dtype == INDEX else text}.astype(np.{dtype})"


def _number(number: Number) -> str:
    value, dtype = number.value, number.dtype
    if isinstance(value, float):
        text = (
            repr(value)
            if math.isfinite(value)
            else repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
        )
        return f"np.{dtype}({text})"
    signed = value - 2**64 * (value >= 2**63)
    text = f"({signed})" if signed > -(2**63) else f"(~{2**63 - 1})"
    if dtype == INDEX:
        return text
    return f"np.{dtype}{text}" if signed == value else f"np.int64{text}.astype(np.{dtype})"


def _operation(op: str, args: list[str], dtype: str) -> str:
    if op in ("neg", "~"):
        return f"({op.replace('neg', '-')}{args[0]})"
    if op.isalnum():
        name = "abs" if dtype == INDEX else _FUNCTIONS.get(op, f"np.{op}")
        return f"{name}({', '.join(args)})"
    left, right = args
    if op not in ("/", "%") or is_float(dtype):
        return f"({left} {op} {right})"
    if dtype == INDEX:
        return f"{'quotient' if op == '/' else 'remainder'}({left}, {right})"
    if dtype.startswith("u"):
        return f"({left} {op.replace('/', '//')} {right})"
    rest = f"np.fmod({left}, {right})"
    return rest if op == "%" else f"(({left} - {rest}) // {right})"
