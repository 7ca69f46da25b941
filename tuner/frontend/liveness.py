"""Which variables may still be read, at each place where control flow joins."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator, Sequence

Names = frozenset[str]
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.Lambda)


def _own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All nodes that belong to the same scope."""
    for node in nodes:
        yield node
        if not isinstance(node, _FUNCTIONS + _COMPREHENSIONS):
            yield from _own_nodes(ast.iter_child_nodes(node))


def assigned(nodes: Iterable[ast.AST]) -> Names:
    names = set()
    for node in _own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.split(".")[0])
    return frozenset(names)


@functools.lru_cache(maxsize=4096)
def yields(*nodes: ast.AST) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in _own_nodes(nodes))


@functools.lru_cache(maxsize=4096)
def nonlocals(*nodes: ast.AST) -> Names:
    """Those that this scope declares."""
    declarations = (node for node in _own_nodes(nodes) if isinstance(node, ast.Nonlocal))
    return frozenset(name for node in declarations for name in node.names)


@functools.lru_cache(maxsize=4096)
def rebound_within(*nodes: ast.AST) -> Names:
    """The names from this scope or beyond that the functions nested in it declare `nonlocal`."""
    names = frozenset[str]()
    for node in _own_nodes(nodes):
        if isinstance(node, ast.FunctionDef):
            own = assigned(node.body) | set(parameters(node.args))
            names |= nonlocals(*node.body) | (rebound_within(*node.body) - own)
    return names


def parameters(arguments: ast.arguments) -> list[str]:
    every = (*arguments.posonlyargs, *arguments.args, arguments.vararg, *arguments.kwonlyargs)
    return [argument.arg for argument in (*every, arguments.kwarg) if argument]


def used(node: ast.AST) -> Names:
    if isinstance(node, ast.Name):
        return frozenset() if isinstance(node.ctx, ast.Store) else frozenset({node.id})
    if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
        return used(node.value) | {node.target.id}
    names = frozenset[str]().union(*map(used, ast.iter_child_nodes(node)))
    if isinstance(node, _COMPREHENSIONS):
        own = assigned(generator.target for generator in node.generators)
        return (names - own) | used(node.generators[0].iter)
    if isinstance(node, _FUNCTIONS):
        body = node.body if isinstance(node.body, list) else [node.body]
        return (names - assigned(body) - set(parameters(node.args))) | used(node.args)
    return names


class Liveness:
    """`after` each statement, and at the `head` of each loop."""

    def __init__(self, body: Sequence[ast.stmt]) -> None:
        self.after: dict[ast.stmt, Names] = {}
        self.head: dict[ast.stmt, Names] = {}
        self.handled: dict[ast.stmt, Names] = {}
        """On entry to the handlers of each `try`."""
        self._used: dict[ast.AST, Names] = {}
        self._handled: Names = frozenset()
        """What the handlers around this point read."""
        # A nested function may be called at any later time.
        nested = (n for stmt in body for n in ast.walk(stmt) if isinstance(n, _FUNCTIONS))
        self.captured = frozenset[str]().union(*map(used, nested))
        self.entry = self._block(body, self.captured, frozenset(), frozenset())

    def _uses(self, node: ast.AST) -> Names:
        if node not in self._used:
            self._used[node] = used(node) | self.captured
        return self._used[node] | self._handled

    def _block(self, body: Sequence[ast.stmt], live: Names, broke: Names, went_on: Names) -> Names:
        for stmt in reversed(body):
            self.after[stmt] = live
            live = self._before(stmt, live, broke, went_on)
        return live

    def _before(self, stmt: ast.stmt, live: Names, broke: Names, went_on: Names) -> Names:
        match stmt:
            case ast.Break():
                return broke
            case ast.Continue():
                return went_on
            case ast.Return() | ast.Raise():
                return self._uses(stmt)
            case ast.If():
                arms = (self._block(arm, live, broke, went_on) for arm in (stmt.body, stmt.orelse))
                return self._uses(stmt.test).union(*arms)
            case ast.For() | ast.While():
                return self._loop(stmt, live, self._block(stmt.orelse, live, broke, went_on))
            case ast.Try() if not stmt.finalbody:
                return self._try(stmt, live, broke, went_on)
            case ast.With():
                inside = self._block(stmt.body, live, broke, went_on)
                return inside.union(*map(self._uses, stmt.items))
            case ast.Assign():
                return (live - assigned(stmt.targets)) | self._uses(stmt)
            case ast.AnnAssign(value=value) if value is not None:
                return (live - assigned([stmt.target])) | self._uses(stmt)
        return live | self._uses(stmt)

    def _try(self, stmt: ast.Try, live: Names, broke: Names, went_on: Names) -> Names:
        outside = handled = self._handled
        for handler in stmt.handlers:
            handled |= self._block(handler.body, live, broke, went_on) | self._uses(handler)
        finished = self._block(stmt.orelse, live, broke, went_on)
        self._handled = self.handled[stmt] = handled
        before = self._block(stmt.body, finished | handled, broke, went_on)
        self._handled = outside
        return before | handled

    def _loop(self, loop: ast.For | ast.While, after: Names, finished: Names) -> Names:
        if isinstance(loop, ast.For):
            rebound, always = assigned([loop.target]), finished | self._uses(loop.target)
        else:
            endless = isinstance(loop.test, ast.Constant) and loop.test.value
            rebound, always = frozenset(), self._uses(loop.test) | (set() if endless else finished)
        head = self.head.get(loop, frozenset()) | always
        while not (more := self._block(loop.body, head, after, head) - rebound) <= head:
            head |= more
        self.head[loop] = head
        return head | self._uses(loop.iter) if isinstance(loop, ast.For) else head
