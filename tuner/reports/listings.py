"""The source of the user's functions, as it stood when they were tuned."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from tuner.runtime.identity import digest

Place: TypeAlias = tuple[str, int]
"""A file and a line."""

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


@dataclass(frozen=True, slots=True)
class Listing:
    """One outermost function. `meaning` digests it without comments, layout or decorators."""

    path: str
    first: int
    lines: tuple[str, ...]
    meaning: str

    def numbered(self) -> Iterator[tuple[int, str]]:
        return enumerate(self.lines, self.first)

    def is_edited(self) -> bool:
        """Whether its file is here, and no longer has it. One that does not parse may yet."""
        if not os.path.isfile(self.path):
            return False
        linecache.checkcache(self.path)
        functions = _functions(self.path)
        return functions is not None and self.meaning not in map(_meaning, functions)


def listings_of(places: Iterable[Place]) -> tuple[Listing, ...]:
    """The functions that hold these lines, each once."""
    found: dict[ast.AST, Listing] = {}
    for path, line in places:
        if (node := _holding(path, line)) and node not in found:
            first, last = _extent(node)
            lines = tuple(text.rstrip() for text in linecache.getlines(path)[first - 1 : last])
            found[node] = Listing(absolute(path), first, lines, _meaning(node))
    return tuple(found.values())


def whole_statements(places: Iterable[Place]) -> tuple[Place, ...]:
    """Every line of the statements at these lines, with the headings of the blocks around them."""
    found: set[Place] = set()
    for path, line in set(places):
        function = _holding(path, line)
        for node in ast.walk(function) if function else ():
            if isinstance(node, ast.stmt | ast.Lambda) and _holds(node, line):
                body, last = getattr(node, "body", None), _extent(node)[1]
                if isinstance(body, list):
                    last = max(node.lineno, _end_of_heading(node))
                found.update((absolute(path), k) for k in range(node.lineno, last + 1))
    return tuple(sorted(found))


def absolute(path: str) -> str:
    """A notebook's cell has a name, but no file."""
    return os.path.abspath(path) if os.path.isfile(path) else path


def _end_of_heading(node: ast.AST) -> int:
    parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
    arguments = ast.walk(node.args) if isinstance(node, ast.FunctionDef) else ()
    return max((getattr(part, "end_lineno", 0) for part in (*parts, *arguments)), default=0)


def _extent(node: ast.stmt | ast.expr) -> tuple[int, int]:
    first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
    return first, node.end_lineno or first


def _holds(node: ast.stmt | ast.expr, line: int) -> bool:
    first, last = _extent(node)
    return first <= line <= last


def _holding(path: str, line: int) -> ast.stmt | ast.expr | None:
    return next((node for node in _functions(path) or () if _holds(node, line)), None)


def _functions(path: str) -> tuple[ast.stmt | ast.expr, ...] | None:
    return _parsed("".join(linecache.getlines(path)))


@functools.lru_cache(maxsize=32)
def _parsed(text: str) -> tuple[ast.stmt | ast.expr, ...] | None:
    def outermost(node: ast.AST) -> Iterator[ast.stmt | ast.expr]:
        for child in ast.iter_child_nodes(node):
            yield from (child,) if isinstance(child, _FUNCTIONS) else outermost(child)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return tuple(outermost(ast.parse(text)))
    except (SyntaxError, ValueError, RecursionError):
        return None


@functools.lru_cache(maxsize=1024)
def _meaning(node: ast.AST) -> str:
    assert isinstance(node, _FUNCTIONS)
    names = [part.arg for part in ast.walk(node.args) if isinstance(part, ast.arg)]
    if isinstance(node, ast.Lambda):
        return digest(names, ast.unparse(node.body))
    return digest(names, *map(ast.unparse, node.body[ast.get_docstring(node) is not None :]))
