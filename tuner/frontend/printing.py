"""`print` as a request to Python, which also does the formatting.

Only strict code has it. Elsewhere a `print` is better left between two pieces, which can be tuned.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tuner.frontend import forms
from tuner.frontend.builder import Builder
from tuner.frontend.values import Array, Boxed, Dict, List, Maybe, Refusal, Value
from tuner.runtime.interface import Request
from tuner.transforms.expr import Address, Const, Expr
from tuner.transforms.ir import Call

Evaluate = Callable[[ast.expr], Value]

_ALLOWED = ContextVar("printing", default=False)


@contextmanager
def allowed(whether: bool) -> Iterator[None]:
    token = _ALLOWED.set(whether)
    try:
        yield
    finally:
        _ALLOWED.reset(token)


def emit(b: Builder, call: ast.Call, evaluate: Evaluate) -> None:
    if not _ALLOWED.get():
        raise Refusal("`print` is left to Python", "with strict=True, compiled code calls it")
    texts = tuple(_text(argument, evaluate) for argument in call.args)
    words: list[Expr] = []
    form = forms.export(b, (texts, _keywords(call, evaluate), ()), words, {})
    reads = dict.fromkeys(word.buffer for word in words if isinstance(word, Address))
    b.emit(Call("host", (Const(len(b.requests)), *words), tuple(reads), ()))
    b.requests.append(Request("tuner.runtime.printing:show", form, pure=False))


def _text(node: ast.expr, evaluate: Evaluate) -> tuple[Value, ...]:
    """The arguments of `runtime.printing._text`."""
    match node:
        case ast.JoinedStr():
            fields: list[Value] = []
            return "format", _template(node, fields, evaluate), tuple(fields), Dict({})
        case ast.Call(func=ast.Attribute(ast.Constant(str(template)), "format")):
            args = tuple(_checked(evaluate(argument)) for argument in node.args)
            return "format", template, args, _keywords(node, evaluate)
        case ast.BinOp(ast.Constant(str(template)), ast.Mod()):
            return "percent", template, _checked(evaluate(node.right))
    value = evaluate(node)
    return "value", value if isinstance(value, Array) else _checked(value)


def _template(node: ast.expr, fields: list[Value], evaluate: Evaluate) -> str:
    """An f-string as text for `str.format`."""
    match node:
        case ast.JoinedStr():
            return "".join(_template(part, fields, evaluate) for part in node.values)
        case ast.FormattedValue():
            fields.append(_checked(evaluate(node.value)))
            field = f"{len(fields) - 1}" + (f"!{node.conversion:c}" if node.conversion > 0 else "")
            spec = _template(node.format_spec, fields, evaluate) if node.format_spec else ""
            return f"{{{field}:{spec}}}"
    return str(evaluate(node)).replace("{", "{{").replace("}", "}}")


def _keywords(call: ast.Call, evaluate: Evaluate) -> Dict:
    if not all(keyword.arg for keyword in call.keywords):
        raise Refusal("`**` cannot be compiled in `print`", "pass the keywords one by one")
    return Dict({keyword.arg: _checked(evaluate(keyword.value)) for keyword in call.keywords})


def _checked(value: Value) -> Value:
    """It is formatted only when all the arguments are known, so it must not change meanwhile."""
    if isinstance(value, Array | List | Dict | Maybe | Boxed):
        raise Refusal("only numbers and text can be formatted in `print`", "print it by itself")
    return tuple(map(_checked, value)) if type(value) is tuple else value
