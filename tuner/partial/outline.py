"""Which statements of a function may be cut out, and the function that a run of them becomes."""

from __future__ import annotations

import ast
import copy
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from tuner.frontend.liveness import assigned, used
from tuner.frontend.source import Definition

Names = frozenset[str]
VALUE = "<value>"
"""Holds what is about to be assigned to an attribute. No Python name, so it hides none."""

_NOTHING: Names = frozenset()
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_TRIES = (ast.Try, ast.TryStar)
_PYTHON_ONLY = (
    *(ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom, *_TRIES),
    *(ast.Global, ast.Nonlocal, ast.Delete, ast.Match, ast.NamedExpr),
)
_INTROSPECTION = frozenset({"locals", "vars", "dir", "eval", "exec", "breakpoint", "f_locals"})
_DISPLAYS = (ast.List, ast.ListComp, ast.Dict, ast.DictComp)


def blocks(stmt: ast.stmt) -> Iterator[list[ast.stmt]]:
    """The statement lists directly within a statement, in the same scope."""
    if not isinstance(stmt, _SCOPES):
        for part in (stmt, *getattr(stmt, "handlers", ()), *getattr(stmt, "cases", ())):
            fields = (getattr(part, name, None) for name in ("body", "orelse", "finalbody"))
            yield from filter(None, fields)


def nodes(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for stmt in body for node in ast.walk(stmt))


def can_be_split(definition: Definition) -> bool:
    """Not if it looks at its own variables, or has names that its class would mangle."""
    for node in ast.walk(definition):
        name = getattr(node, "id", None) or getattr(node, "attr", None) or getattr(node, "arg", "")
        is_method = isinstance(node, ast.Attribute) and name != "f_locals"
        if name in _INTROSPECTION and not is_method:
            return False
        if name and name.startswith("__") and not name.endswith("__"):
            return False
    return True


@dataclass(frozen=True, slots=True)
class Place:
    """A statement. The statements of one block have consecutive numbers, up to `block_end`."""

    stmt: ast.stmt
    block_end: int
    movable: bool
    live_after: Names
    live_on_error: Names


class Outline:
    """`variables` are the function's own names, including those of its closure."""

    def __init__(self, definition: Definition, variables: Collection[str]) -> None:
        self.definition = definition = copy.deepcopy(definition)
        self.variables = frozenset(variables) | {VALUE}
        if isinstance(definition, ast.Lambda):
            body: list[ast.stmt] = [ast.copy_location(ast.Return(definition.body), definition.body)]
        else:
            body = definition.body
        self.body = _with_values_named(body)
        every = list(nodes(self.body))
        # A nested function reads and writes these where they are, never in a piece's copy.
        self._shared = _NOTHING.union(
            *(used(node) for node in every if isinstance(node, _SCOPES)),
            *(node.names for node in every if isinstance(node, ast.Global | ast.Nonlocal)),
        )
        lazy = (used(node) for node in every if isinstance(node, ast.GeneratorExp))
        self._lazy = _NOTHING.union(*(names for names in lazy if _keeps_generator(every)))
        self._live: dict[ast.stmt, tuple[Names, Names]] = {}
        always = self._lazy | _quoted(self.body)
        self._before(self.body, always, always, always)
        self.places: list[Place] = []
        self._number(self.body)

    def _number(self, block: list[ast.stmt]) -> None:
        end = len(self.places) + len(block)
        self.places += [Place(s, end, self._is_movable(s), *self._live[s]) for s in block]
        for stmt in block:
            for inner in blocks(stmt):
                self._number(inner)

    def _is_movable(self, stmt: ast.stmt) -> bool:
        for node in ast.walk(stmt):
            stores = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if isinstance(node, _PYTHON_ONLY) or (stores and not _is_augmented(stmt, node)):
                return False
        return not _jumps_out(stmt) and not assigned([stmt]) & self._shared

    def _before(self, body: Sequence[ast.stmt], live: Names, jumps: Names, errors: Names) -> Names:
        """Liveness. `jumps` is what `break` and `continue` need, and `errors` what handlers do."""
        for stmt in reversed(body):
            self._live[stmt] = live | errors, errors
            live = self._needs(stmt, live, jumps, errors)
        return live

    def _needs(self, stmt: ast.stmt, live: Names, jumps: Names, errors: Names) -> Names:
        if isinstance(stmt, ast.Break | ast.Continue):
            return jumps
        if isinstance(stmt, ast.Assign):
            return (live - assigned(stmt.targets)) | used(stmt)
        if isinstance(stmt, ast.For | ast.While):
            head = live | self._before(stmt.orelse, live, jumps, errors)
            own = assigned([stmt.target]) if isinstance(stmt, ast.For) else _NOTHING
            head |= used(stmt.target if isinstance(stmt, ast.For) else stmt.test)
            while not (more := self._before(stmt.body, head, head, errors) - own) <= head:
                head |= more
            return head | used(stmt.iter) if isinstance(stmt, ast.For) else head
        if isinstance(stmt, ast.If):
            arms = (self._before(arm, live, jumps, errors) for arm in (stmt.body, stmt.orelse))
            return used(stmt.test).union(*arms)
        if isinstance(stmt, ast.With):
            errors |= live
        elif isinstance(stmt, _TRIES):
            later = map(used, (*stmt.handlers, *stmt.orelse, *stmt.finalbody))
            errors = errors.union(live, jumps, *later)
        for block in blocks(stmt):
            live |= self._before(block, live, jumps, errors)
        return live | used(stmt)

    def run(self, start: int, end: int) -> Run:
        places = self.places[start:end]
        body = [place.stmt for place in places]
        outputs = assigned(body) & places[-1].live_after
        known, self._live = self._live, {}
        inputs = self._before(body, outputs, _NOTHING, _NOTHING) & self.variables
        self._live = known
        exposed = bool(assigned(body) & places[0].live_on_error)
        return Run(tuple(body), tuple(sorted(inputs)), tuple(sorted(outputs)), exposed)


@dataclass(frozen=True, slots=True)
class Run:
    """Consecutive statements. If `exposed`, a handler may read a variable that they assign."""

    body: tuple[ast.stmt, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    exposed: bool

    @property
    def lines(self) -> tuple[int, int]:
        return self.body[0].lineno, max(stmt.end_lineno or stmt.lineno for stmt in self.body)

    def fresh_containers(self) -> Names:
        """The outputs that are only ever bound to a list or dict made on the spot."""
        every = list(nodes(self.body))
        made = {
            node.targets[0]
            for node in every
            if isinstance(node, ast.Assign) and len(node.targets) == 1
            if isinstance(node.value, _DISPLAYS)
        }
        names = (node for node in every if isinstance(node, ast.Name) and node not in made)
        return frozenset(self.outputs) - assigned(names) - set(self.inputs)

    def function(self, name: str, parameters: Sequence[str], line: int) -> ast.FunctionDef:
        """It returns `(False, *outputs)`, or `(True, value)` where the original returns."""
        body = copy.deepcopy(list(self.body))
        for node in list(nodes(body)):
            if isinstance(node, ast.Return):
                parts = [ast.Constant(True), node.value or ast.Constant(None)]
                node.value = ast.Tuple(parts, ast.Load())
        outputs = [ast.Constant(False), *(ast.Name(n, ast.Load()) for n in self.outputs)]
        body.append(ast.Return(ast.Tuple(outputs, ast.Load())))
        return define(name, parameters, body, line)


def define(
    name: str, parameters: Iterable[str], body: list[ast.stmt], line: int
) -> ast.FunctionDef:
    node = ast.parse("def f(): pass").body[0]
    assert isinstance(node, ast.FunctionDef)
    node.name, node.body, node.lineno, node.end_lineno = name, body, line, line
    node.args.args = [ast.arg(parameter) for parameter in parameters]
    return ast.fix_missing_locations(node)


def _with_values_named(block: list[ast.stmt]) -> list[ast.stmt]:
    """`x.a = work` becomes `value = work; x.a = value`, so that the work can be cut out."""
    result: list[ast.stmt] = []
    for stmt in block:
        for inner in blocks(stmt):
            inner[:] = _with_values_named(inner)
        match stmt:
            case ast.Assign(targets=[ast.Attribute()], value=ast.BinOp() | ast.Call()):
                parts = (
                    ast.Assign([ast.Name(VALUE, ast.Store())], stmt.value),
                    ast.Assign(stmt.targets, ast.Name(VALUE, ast.Load())),
                    ast.Delete([ast.Name(VALUE, ast.Del())]),
                )
                result += (ast.fix_missing_locations(ast.copy_location(p, stmt)) for p in parts)
            case _:
                result.append(stmt)
    return result


def _is_augmented(stmt: ast.stmt, target: ast.AST) -> bool:
    return any(isinstance(node, ast.AugAssign) and node.target is target for node in ast.walk(stmt))


def _jumps_out(stmt: ast.stmt) -> bool:
    if isinstance(stmt, ast.For | ast.While):
        return any(map(_jumps_out, stmt.orelse))
    inner = (child for block in blocks(stmt) for child in block)
    return isinstance(stmt, ast.Break | ast.Continue) or any(map(_jumps_out, inner))


def _keeps_generator(every: Sequence[ast.AST]) -> bool:
    """Whether a generator expression may outlive its statement, and read variables later."""
    consumed = {
        node.args[0]
        for node in every
        if isinstance(node, ast.Call) and node.args
        if getattr(node.func, "id", "") in ("sum", "any", "all", "min", "max", "list", "tuple")
    }
    return any(isinstance(node, ast.GeneratorExp) and node not in consumed for node in every)


def _quoted(body: Sequence[ast.stmt]) -> Names:
    """Names in text such as `frame.query("x > @limit")`, which libraries find in the caller."""
    texts = (
        node.value
        for call in nodes(body)
        if isinstance(call, ast.Call) and getattr(call.func, "id", "") != "print"
        for node in call.args
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    return frozenset(word for text in texts for word in re.findall(r"\w+", text))
