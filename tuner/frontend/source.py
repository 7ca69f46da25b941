"""Finds the syntax tree of a live function, and makes sure that it is the code that runs."""

from __future__ import annotations

import ast
import dis
import functools
import io
import linecache
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from tuner.runtime.identity import as_written
from tuner.runtime.wrapper import ARRIVED
from tuner.transforms.errors import Span, Unsupported

Definition = ast.FunctionDef | ast.Lambda

OUTLINED = weakref.WeakKeyDictionary[FunctionType, tuple[Definition, list[str]]]()
"""The definitions of functions that were cut out of others, and so stand in no file."""

FROM_C = weakref.WeakSet[Any]()
"""The functions that stand for C loop nests. Their code will run without Python."""

# Bytecode varies with what else the module holds, and with how a notebook compiles it.
_INCIDENTAL = frozenset({"PUSH_NULL", "NOP", "EXTENDED_ARG", "PRECALL", "CACHE", "NOT_TAKEN"})
_JUMPS = frozenset(dis.hasjrel) | frozenset(dis.hasjabs)


def definition(function: FunctionType) -> tuple[Definition, list[str]]:
    """The function's node, and the lines of its file."""
    if function in OUTLINED:
        return OUTLINED[function]
    code = as_written(function.__code__)
    where = Span(code.co_filename, code.co_firstlineno)
    for attempt in range(2):
        if attempt:
            linecache.checkcache(code.co_filename)
        lines = linecache.getlines(code.co_filename, function.__globals__)
        for text in ["".join(lines)] if lines else list(ARRIVED):
            for node, compiled in _definitions(text).get(code.co_firstlineno, ()):
                # pytest rewrites the bytecode of assertions.
                rewritten = "@pytest_ar" in code.co_names and compiled.co_name == code.co_name
                if (rewritten and lines) or _essence(compiled) == _essence(code):
                    return node, lines or io.StringIO(text).readlines()
    if not lines:
        problem = f"the source of {function.__name__} is not available"
        raise Unsupported(where, problem, "define the function in a file or a notebook")
    problem = f"the source of {function.__name__} is not that of the running code"
    raise Unsupported(where, problem, "reload the module, or restart Python")


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[int, list[tuple[Definition, CodeType]]]:
    """Each function of a file with its compiled code, by first line."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text)
            flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            module = compile(tree, "<source>", "exec", flags=flags, dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}
    codes: dict[tuple[int, str], list[CodeType]] = {}
    for code in _nested(module):
        codes.setdefault((code.co_firstlineno, code.co_name), []).append(code)
    found: dict[int, list[tuple[Definition, CodeType]]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            line = min([node.lineno, *(part.lineno for part in node.decorator_list)])
            found.setdefault(line, []).extend((node, c) for c in codes.get((line, node.name), ()))
        elif isinstance(node, ast.Lambda):
            mine = (c for c in codes.get((node.lineno, "<lambda>"), ()) if _is_body(node.body, c))
            found.setdefault(node.lineno, []).extend((node, code) for code in mine)
    return found


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _is_body(body: ast.expr, code: CodeType) -> bool:
    """Tells apart the lambdas of one line."""
    places = [
        (line, start) for line, _, start, end in code.co_positions() if line and start and end
    ]
    first, last = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    inner = [node.body for node in ast.walk(body) if isinstance(node, ast.Lambda)]
    own = any(place < (n.lineno, n.col_offset) for n in inner[:1] for place in places)
    return any(first <= place < last for place in places) and (own or not inner)


def _essence(code: CodeType) -> list[object]:
    code = as_written(code)
    steps: list[object] = [code.co_varnames]
    kept = [step for step in dis.get_instructions(code) if step.opname not in _INCIDENTAL]
    for step in kept:
        operand = step.argval
        if step.opcode in _JUMPS:
            operand = sum(other.offset < operand for other in kept)
        shown = _essence(operand) if isinstance(operand, CodeType) else (type(operand), operand)
        steps.append((step.opname.replace("METHOD", "ATTR"), shown))
    return steps
