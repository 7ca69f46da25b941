"""The statements that read the same in C and in a GPU's language."""

from __future__ import annotations

from contextlib import AbstractContextManager

from tuner.codegen.expressions import Spelling
from tuner.codegen.text import Text
from tuner.transforms.expr import Const, Var
from tuner.transforms.ir import Block, Body, Exit, For, If, Let, Stmt, Store, While


class Statements:
    _UNROLL = "#pragma GCC unroll 64"

    def __init__(self, spelling: Spelling) -> None:
        self._c, self._out = spelling, Text()
        self._labels: dict[str, str] = {}

    def _line(self, text: str) -> None:
        self._out.line(text)

    def _braces(self, heading: str = "") -> AbstractContextManager[None]:
        return self._out.braces(heading)

    def _block(self, body: Body) -> None:
        for stmt in body:
            self._statement(stmt)

    def _statement(self, stmt: Stmt) -> None:
        c = self._c
        match stmt:
            case Let(var=var):
                kind = c.prelude.types[var.dtype]
                self._line(f"const {kind} {c.name(var.name)} = {c.bare(stmt.value)};")
            case Store(accumulate=how):
                place = c.place(stmt.buffer, stmt.index)
                value = c.accumulation(place, how, stmt.value) if how else c.bare(stmt.value)
                self._line(f"{place} = {value};")
            case For():
                self._loop(stmt)
            case While():
                with self._braces("for (;;)"):
                    self._block(stmt.body)
            case If():
                with self._braces(f"if ({c.bare(stmt.condition)})"):
                    self._block(stmt.then)
                if stmt.otherwise:
                    with self._braces("else"):
                        self._block(stmt.otherwise)
            case Block():
                self._labels[stmt.label] = label = c.fresh(f"after_{stmt.label}")
                with self._braces():
                    self._block(stmt.body)
                self._line(f"{label}:;")
            case Exit():
                self._line(f"goto {self._labels[stmt.label]};")
            case _:
                raise AssertionError(f"{type(stmt).__name__} has not been lowered")

    def _loop(self, loop: For) -> None:
        c = self._c
        lower, upper = c.bare(loop.lower), c.expr(loop.upper)
        if not isinstance(loop.upper, Const | Var):
            upper = c.fresh(f"{loop.var.name}_end")
            self._line(f"const int64_t {upper} = {c.bare(loop.upper)};")
        if loop.kind == "unrolled":
            self._line(self._UNROLL)
        counter = c.name(loop.var.name)
        with self._braces(f"for (int64_t {counter} = {lower}; {counter} < {upper}; {counter}++)"):
            self._block(loop.body)
