"""Fresh names. From the normal form on, no two statements of a subgraph bind the same name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from tuner.transforms import walk
from tuner.transforms.expr import INDEX, Buffer, DType, Expr, Var
from tuner.transforms.ir import Alias, Block, Body, Exit, Overlaps, Stmt


def binders(body: Body) -> list[Var | Buffer]:
    """The variables and buffers that the statements define, at any depth."""
    return [
        thing
        for stmt in walk.statements(body)
        for thing in (walk.defined(stmt), *walk.counters(stmt))
        if thing is not None
    ]


def _labels(body: Body) -> list[str]:
    return [stmt.label for stmt in walk.statements(body) if isinstance(stmt, Block)]


class Renamer:
    """A deterministic source of names that `body` does not use.

    Aliases and the buffers in `overlaps` are never renamed, since overlaps are kept by name.
    """

    def __init__(self, body: Body, overlaps: Overlaps) -> None:
        self._taken = {*walk.free(body), *(thing.name for thing in binders(body)), *_labels(body)}
        aliases = {stmt.buffer.name for stmt in walk.statements(body) if isinstance(stmt, Alias)}
        self._fixed = aliases.union(*overlaps)
        self._counts: dict[str, int] = {}

    @classmethod
    def of_everything(cls, body: Body) -> Renamer:
        """One that renames aliases too, for a program whose overlaps will be worked out anew."""
        names = cls(body, frozenset())
        names._fixed = set()
        return names

    def name(self, hint: str) -> str:
        stem = hint.split("__")[0]
        while True:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}__{self._counts[stem]}"
            if name not in self._taken and name not in self._fixed:
                return name

    def var(self, hint: str, dtype: DType = INDEX) -> Var:
        return Var(self.name(hint), dtype)

    def copy(self, body: Body, values: Mapping[Var, Expr] | None = None) -> Body:
        """The statements with new names for all that they bind, and `values` substituted."""
        variables, buffers = dict(values or {}), {}
        for thing in binders(body):
            if isinstance(thing, Var):
                variables[thing] = self.var(thing.name, thing.dtype)
            elif thing.name not in self._fixed:
                buffers[thing.name] = self.name(thing.name)
        copied = walk.Substitution(variables, buffers).body(body)
        labels = {label: self.name(label) for label in _labels(body)}

        def relabel(stmt: Stmt) -> Body:
            if isinstance(stmt, Block | Exit) and stmt.label in labels:
                return (replace(stmt, label=labels[stmt.label]),)
            return (stmt,)

        return walk.rewrite_statements(copied, relabel) if labels else copied

    def distinct(self, body: Body) -> Body:
        """The statements with the second and later definitions of each name renamed."""
        return self._distinct(body, {}, {}, set())

    def _distinct(
        self, body: Body, variables: dict[Var, Var], buffers: dict[str, str], seen: set[str]
    ) -> Body:
        variables, buffers = dict(variables), dict(buffers)
        result = []
        for stmt in body:
            for thing in filter(None, (walk.defined(stmt), *walk.counters(stmt))):
                if thing.name in seen and isinstance(thing, Var):
                    variables[thing] = self.var(thing.name, thing.dtype)
                elif thing.name in seen and thing.name not in self._fixed:
                    buffers[thing.name] = self.name(thing.name)
                seen.add(thing.name)
            if variables or buffers:
                change = walk.Substitution(variables, buffers)
                stmt = walk.map_parts(
                    stmt, change.expr, change.buffer, lambda var: variables.get(var, var)
                )
            result.append(
                walk.map_bodies(stmt, lambda inner: self._distinct(inner, variables, buffers, seen))
            )
        return tuple(result)
