"""The function's own statements, each behind a gate that offers it to a piece.

Statement number 7, which assigns `x`, becomes:

    if got or (driver.gates[7]() and (got := driver.enter(7, locals(), globals()))):
        if "x" in got: x = got.pop("x")
        got.pop(7, None)
    else:
        the statement

`got` holds a piece's results and the number of its last statement, so it is empty after that one.
What no piece takes runs in the function's own frame, at its own line.
"""

from __future__ import annotations
import __future__

import ast
import copy
from collections.abc import Collection, Iterator
from types import CodeType
from typing import Any

from tuner.frontend.liveness import assigned
from tuner.partial.outline import Outline, blocks, define, nodes
from tuner.transforms.errors import NOWHERE, Unsupported

RETURNED = "<returned>"
_GOT, _DRIVER = "<got>", "\0driver"
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef, ast.GeneratorExp)
_QUALIFIED = "<outer>.<locals>.<inner>"


class Rewriter:
    """Gates the statements numbered in `offered`. Loop bodies and calls get further numbers."""

    def __init__(self, outline: Outline, offered: Collection[int], helpers: bool) -> None:
        self._outline, self._helpers = outline, helpers
        self._numbers = {outline.places[number].stmt: number for number in offered}
        self.gates = len(outline.places)

    def code(self, original: CodeType, driver: object) -> CodeType:
        """Can take the place of the original in any function."""
        line = original.co_firstlineno
        body = self._block(self._outline.body, gated=True)
        inner = define("<inner>", (), [*_parsed("GOT = None", body[0]), *body], line)
        if isinstance(self._outline.definition, ast.FunctionDef):
            docstring = ast.get_docstring(self._outline.definition, clean=False)
            inner.body[:0] = [] if docstring is None else [ast.Expr(ast.Constant(docstring))]
        inner.args = copy.deepcopy(self._outline.definition.args)
        inner.args.defaults, inner.args.kw_defaults = [], [None] * len(inner.args.kwonlyargs)
        for node in ast.walk(inner.args):
            if isinstance(node, ast.arg):
                node.annotation = None
        outer = compiled(define("<outer>", original.co_freevars, [inner], line), original)
        code = _finished(_only_code(outer), original.co_qualname, driver)
        if code.co_freevars != original.co_freevars:
            raise Unsupported(NOWHERE, "its closure cannot be rebuilt", "")
        return code.replace(co_name=original.co_name, co_consts=(*code.co_consts, driver))

    def _block(self, block: list[ast.stmt], gated: bool) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for stmt in block:
            rewritten = self._statement(stmt, gated)
            if gated and stmt in self._numbers:
                rewritten = [self._gated(stmt, rewritten)]
            result += rewritten
        return result

    def _gated(self, stmt: ast.stmt, otherwise: list[ast.stmt]) -> ast.stmt:
        number = self._numbers[stmt]
        entry = f"GOT := DRIVER.enter({number}, DRIVER.locals(), DRIVER.globals())"
        (gate,) = _parsed(f"if GOT or (DRIVER.gates[{number}]() and ({entry})): pass", stmt)
        assert isinstance(gate, ast.If)
        gate.body, gate.orelse = [], otherwise
        for name in sorted(assigned([stmt])):
            gate.body += _parsed(f"if {name!r} in GOT: NAME = GOT.pop({name!r})", stmt, name)
        if any(isinstance(node, ast.Return) for node in ast.walk(stmt)):
            gate.body += _parsed(f"if {RETURNED!r} in GOT: return GOT.pop({RETURNED!r})", stmt)
        gate.body += _parsed(f"GOT.pop({number}, None)", stmt)
        return gate

    def _statement(self, stmt: ast.stmt, gated: bool) -> list[ast.stmt]:
        made = copy.deepcopy(stmt, {id(block): [] for block in blocks(stmt)})
        for own, copied in zip(blocks(stmt), _emptied(stmt, made), strict=True):
            copied += self._block(own, gated)
        if self._helpers:
            self._route_calls(made)
        if isinstance(made, ast.For | ast.While) and gated and self._is_innermost(stmt):
            # One gate for the whole body spares a loop of scalar work the gates of its statements.
            (choice,) = _parsed(f"if {self._new_gate('looks({})')}: pass", stmt)
            assert isinstance(choice, ast.If) and isinstance(stmt, ast.For | ast.While)
            choice.body, choice.orelse = made.body, self._block(stmt.body, gated=False)
            made.body = [choice]
        # An interrupt may have come while results were being taken.
        if isinstance(made, ast.Try | ast.TryStar):
            for block in filter(None, (*(part.body for part in made.handlers), made.finalbody)):
                block[:0] = _parsed("GOT = None", block[0])
        return [made, *_parsed("GOT = None", stmt)] if isinstance(made, ast.With) else [made]

    def _is_innermost(self, loop: ast.stmt) -> bool:
        inside = list(nodes(next(blocks(loop))))
        nested = (ast.For, ast.While, ast.Global, ast.Nonlocal)
        return not any(isinstance(node, nested) for node in inside) and any(
            node in self._numbers for node in inside
        )

    def _new_gate(self, question: str = "") -> str:
        self.gates += 1
        gate = f"DRIVER.gates[{self.gates - 1}]()"
        return f"{gate} and DRIVER.{question.format(self.gates - 1)}" if question else gate

    def _route_calls(self, node: ast.AST) -> None:
        """`f(x)` becomes `(driver.callee(9, f) if driver.gates[9]() else f)(x)`."""
        if isinstance(node, _SCOPES):
            return
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.stmt):
                self._route_calls(child)
        if isinstance(node, ast.Call) and _is_dotted(node.func):
            gate = self._new_gate()
            (made,) = _parsed(f"DRIVER.callee({self.gates - 1}) if {gate} else 0", node.func)
            match made:
                case ast.Expr(value=ast.IfExp(body=ast.Call() as lookup) as choice):
                    lookup.args.append(node.func)
                    choice.orelse, node.func = node.func, choice


def _emptied(stmt: ast.stmt, made: ast.stmt) -> Iterator[list[ast.stmt]]:
    """The copy's lists that stand for `blocks(stmt)`."""

    def parts(node: ast.stmt) -> tuple[Any, ...]:
        return node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())

    own = list(blocks(stmt))
    for part, copied in zip(parts(stmt), parts(made), strict=True):
        for name in ("body", "orelse", "finalbody"):
            if any(getattr(part, name, None) is block for block in own):
                yield getattr(copied, name)


def _is_dotted(node: ast.expr) -> bool:
    return _is_dotted(node.value) if isinstance(node, ast.Attribute) else isinstance(node, ast.Name)


def _parsed(text: str, where: ast.stmt | ast.expr, name: str = "") -> list[ast.stmt]:
    body = ast.parse(text.replace("DRIVER", repr(_DRIVER))).body
    for node in nodes(body):
        if isinstance(node, ast.Name):
            node.id = {"GOT": _GOT, "NAME": name}[node.id]
        if isinstance(node, ast.stmt | ast.expr):
            node.lineno = node.end_lineno = where.lineno
            node.col_offset = node.end_col_offset = where.col_offset
    return body


def compiled(function: ast.FunctionDef, like: CodeType) -> CodeType:
    module = ast.fix_missing_locations(ast.Module([function], []))
    flags = like.co_flags & __future__.annotations.compiler_flag
    return _only_code(compile(module, like.co_filename, "exec", flags, dont_inherit=True))


def _only_code(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def _finished(code: CodeType, qualname: str, driver: object) -> CodeType:
    """With the driver in place of its mark, and the names that the original's parts have."""

    def finish(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _finished(constant, qualname, driver)
        if isinstance(constant, str):
            return driver if constant == _DRIVER else constant.replace(_QUALIFIED, qualname)
        return constant

    return code.replace(
        co_consts=tuple(map(finish, code.co_consts)),
        co_qualname=code.co_qualname.replace(_QUALIFIED, qualname),
    )
