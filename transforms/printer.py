"""Both IRs as readable text, in the manner of Python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import assert_never

from tuner.transforms.expr import (
    TRUE,
    Address,
    Affine,
    Buffer,
    Const,
    Expr,
    Load,
    Op,
    Var,
)
from tuner.transforms.ir import (
    Alias,
    Alloc,
    Axes,
    Block,
    Body,
    Call,
    Check,
    Exit,
    For,
    If,
    Let,
    Map,
    Program,
    Reduce,
    Region,
    Return,
    Scan,
    Stmt,
    Store,
    Update,
    While,
)

_SUM, _PRODUCT = 4, 5
_INFIX = {
    "logical_or": ("or", 1),
    "logical_and": ("and", 2),
    "less": ("<", 3),
    "less_equal": ("<=", 3),
    "greater": (">", 3),
    "greater_equal": (">=", 3),
    "equal": ("==", 3),
    "not_equal": ("!=", 3),
    "add": ("+", _SUM),
    "subtract": ("-", _SUM),
    "multiply": ("*", _PRODUCT),
    "divide": ("/", _PRODUCT),
    "floor_divide": ("//", _PRODUCT),
    "remainder": ("%", _PRODUCT),
}


def show_expr(expr: Expr, binding: int = 0) -> str:
    """`binding` is how tightly the surrounding operator binds."""
    match expr:
        case Const(value=value, dtype=dtype):
            plain = dtype in ("bool", "int64", "float64", "complex128")
            return repr(value) if plain else f"{dtype}({value!r})"
        case Var(name=name):
            return name
        case Affine():
            return f"({_affine(expr)})" if binding > _SUM else _affine(expr)
        case Op(name=name, args=(a, b)) if name in _INFIX:
            symbol, level = _INFIX[name]
            text = f"{show_expr(a, level)} {symbol} {show_expr(b, level + 1)}"
            return f"({text})" if binding > level else text
        case Op(name=name, args=args, dtype=dtype):
            return f"{dtype if name == 'cast' else name}({_list(args)})"
        case Load(buffer=buffer, index=index):
            return _element(buffer, index)
        case Address(buffer=buffer, index=index):
            return "&" + _element(buffer, index)
        case _:
            assert_never(expr)


def _affine(expr: Affine) -> str:
    parts = [
        (factor, ("" if abs(factor) == 1 else f"{abs(factor)}*") + show_expr(atom, level))
        for atom, factor in sorted(expr.terms, key=lambda term: term[1] < 0)
        for level in [_PRODUCT if factor == 1 else _PRODUCT + 1]
    ]
    if expr.constant:
        parts.append((expr.constant, str(abs(expr.constant))))
    text = "".join(f" {'-' if factor < 0 else '+'} {part}" for factor, part in parts)
    return text[3:] if text[1] == "+" else "-" + text[3:]


def _list(exprs: Iterable[Expr]) -> str:
    return ", ".join(map(show_expr, exprs))


def _element(buffer: Buffer, index: tuple[Expr, ...]) -> str:
    return f"{buffer.name}[{_list(index)}]" if index else buffer.name


def show_buffer(buffer: Buffer) -> str:
    text = f"{buffer.name}: {buffer.dtype}"
    if buffer.shape:
        text += f"[{_list(buffer.shape)}]"
    if buffer.strides:
        text += f" strides ({_list(buffer.strides)})"
    return text if buffer.space == "main" else f"{text} in {buffer.space}"


def _axes(axes: Axes) -> str:
    return ", ".join(f"{var.name} < {show_expr(extent)}" for var, extent in axes) or "()"


def _assignment(stmt: Store | Update) -> str:
    sign = {None: "", "add": "+", "multiply": "*"}.get(stmt.accumulate, stmt.accumulate)
    return f"{_element(stmt.buffer, stmt.index)} {sign}= {show_expr(stmt.value)}"


def _heading(stmt: Stmt) -> str:
    match stmt:
        case Let():
            return f"let {stmt.var.name} = {show_expr(stmt.value)}"
        case Alloc():
            return f"alloc {show_buffer(stmt.buffer)}"
        case Alias():
            return f"alias {show_buffer(stmt.buffer)} at {show_expr(stmt.address)}"
        case Store():
            return _assignment(stmt) + (f" ({stmt.collective})" if stmt.collective else "")
        case For():
            kind = "range" if stmt.kind == "serial" else stmt.kind
            width = f", width={stmt.width}" if stmt.width != 1 else ""
            width += f", ahead={stmt.ahead}" * bool(stmt.ahead) + ", streams" * stmt.streams
            return f"for {stmt.var.name} in {kind}({_list((stmt.lower, stmt.upper))}{width}):"
        case While():
            return "repeat:"
        case If():
            return f"if {show_expr(stmt.condition)}:"
        case Block():
            return f"block {stmt.label}:"
        case Exit():
            return f"exit {stmt.label}"
        case Check():
            return f"check {show_expr(stmt.condition)} else {stmt.exception}"
        case Call():
            return f"call {stmt.routine}({_list(stmt.args)})"
        case Return():
            return f"return #{stmt.form}({_list(stmt.values)})"
        case Region():
            return f"region {stmt.number}:"
        case Map():
            return f"{show_buffer(stmt.out)} = map {_axes(stmt.axes)}: {show_expr(stmt.value)}"
        case Reduce():
            how = f"{stmt.accumulate} over {_axes(stmt.over)} from {show_expr(stmt.initial)}"
            value = show_expr(stmt.value)
            return f"{show_buffer(stmt.out)} = reduce {_axes(stmt.axes)} by {how}: {value}"
        case Scan():
            how = f"{stmt.operation} along {stmt.axes[stmt.along][0].name}"
            value = show_expr(stmt.value)
            return f"{show_buffer(stmt.out)} = scan {_axes(stmt.axes)} by {how}: {value}"
        case Update():
            mask = "" if stmt.mask == TRUE else f" where {show_expr(stmt.mask)}"
            return f"update {_axes(stmt.axes)}{mask}: {_assignment(stmt)}"
        case _:
            assert_never(stmt)


def _lines(body: Body, indent: str) -> Iterator[str]:
    deeper = indent + "    "
    for stmt in body:
        yield indent + _heading(stmt)
        if isinstance(stmt, For | While | Block | Region):
            yield from _lines(stmt.body, deeper)
        elif isinstance(stmt, If):
            yield from _lines(stmt.then, deeper)
            if stmt.otherwise:
                yield indent + "else:"
                yield from _lines(stmt.otherwise, deeper)


def show(body: Body) -> str:
    return "\n".join(_lines(body, ""))


def show_program(program: Program) -> str:
    arrays = {buffer.name: show_buffer(buffer) for buffer in program.parameters}
    words = (arrays.get(word.name, f"{word.name}: {word.dtype}") for word in program.words)
    lines = [f"def {program.name}({', '.join(words)}):  # math={program.math}"]
    lines += [
        f"    let {scan.least.name}, {scan.greatest.name} = range of {scan.buffer.name}"
        for scan in program.ranges
    ]
    lines += [f"    guard {show_expr(guard)}" for guard in program.guards]
    lines += sorted(f"    overlap {', '.join(sorted(pair))}" for pair in program.overlaps)
    return "\n".join([*lines, *_lines(program.body, "    ")])
