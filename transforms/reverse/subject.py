"""What all stages of one differentiation know about the program."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import combinations

from tuner.transforms import aliasing, walk
from tuner.transforms.expr import POINTER, Address, Buffer, Expr, Load, Op, Var, is_float
from tuner.transforms.ir import Alias, Body, Call, Overlaps, Stmt
from tuner.transforms.renaming import Renamer
from tuner.transforms.reverse.activity import Activity, name_of, routine_of
from tuner.transforms.reverse.chain import Chain
from tuner.transforms.reverse.costs import Costs
from tuner.transforms.reverse.task import Pullback, Task

_MARK = "'"


def is_adjoint(name: str) -> bool:
    return _MARK in name


def is_repeatable(stmt: Stmt, task: Task) -> bool:
    return not isinstance(stmt, Call) or routine_of(stmt, task).repeatable


def volatile_in(body: Body, task: Task) -> set[str]:
    """The views that cannot be followed: those of the heap, and those of another type."""
    roots = aliasing.roots(body)
    found = {root for name in task.heap for root in roots.get(name, {name})}
    found |= {name for name, homes in roots.items() if homes & found}
    for stmt in walk.statements(body):
        if isinstance(stmt, Alias):
            base = stmt.address.buffer if isinstance(stmt.address, Address) else None
            if not base or base.dtype != stmt.buffer.dtype or base.name in found:
                found.add(stmt.buffer.name)
    return found


class Subject:
    """`pinned` values are never recomputed if they can be stored. `views` gives aliases' arrays."""

    def __init__(self, body: Body, task: Task, pinned: set[str], names: Renamer) -> None:
        self.task, self.names, self.pinned = task, names, pinned
        self.activity, self.costs = Activity(body, task), Costs(body, task.samples)
        self.volatile = volatile_in(body, task)
        inside = list(walk.statements(body))
        self.aliases = {
            stmt.buffer.name: stmt
            for stmt in inside
            if isinstance(stmt, Alias) and stmt.buffer.name not in self.volatile
        }
        self.views = {k: str(aliasing.source(view.address)) for k, view in self.aliases.items()}
        self.overlaps = _overlaps(body)
        self.pullbacks: dict[Pullback, int] = {}
        nodes = walk.subexpressions(*(expr for stmt in inside for expr in walk.expressions(stmt)))
        roots = any(isinstance(node, Op) and node.name in ("sqrt", "power") for node in nodes)
        self.chain = Chain(self.activity.__contains__, roots)

    def home(self, name: str) -> str:
        return self.views.get(name, name)

    def homes(self, names: Iterable[str]) -> set[str]:
        return set(map(self.home, names))

    def changed(self, *stmts: Stmt) -> set[str]:
        """The arrays that the statements write, under whatever names."""
        roots = aliasing.roots(stmts)
        return self.homes(root for name in walk.written(stmts) for root in roots.get(name, {name}))

    def is_repeatable(self, *stmts: Stmt) -> bool:
        """Whether the statements can run again later, on copies of what they write."""
        calls = all(is_repeatable(stmt, self.task) for stmt in walk.statements(stmts))
        return calls and self.volatile.isdisjoint(walk.free(stmts))

    def adjoint(self, thing: Var | Buffer) -> Buffer:
        assert is_float(thing.dtype), thing
        name = thing.name + _MARK
        if isinstance(thing, Var):
            return Buffer(name, thing.dtype)
        is_view = thing.name in self.aliases
        return replace(thing, name=name, strides=thing.strides if is_view else None)

    def place(self, leaf: Load | Var) -> Load:
        """The adjoint of one variable or element."""
        if isinstance(leaf, Var):
            return Load(self.adjoint(leaf))
        return Load(self.adjoint(leaf.buffer), leaf.index)

    def pointer(self, address: Expr) -> Expr:
        """The same place in the adjoint, where there is one."""
        if isinstance(address, Address) and address in self.activity:
            return Address(self.adjoint(address.buffer), address.index)
        return address

    def may_overlap(self, one: Load | Var | Buffer, other: Load | Var | Buffer) -> bool:
        return self.home(name_of(one)) == self.home(name_of(other))

    def renamed(self, body: Body, arrays: dict[str, str]) -> Body:
        """The statements on other arrays, with new aliases for the outer ones that they use."""
        views = [name for name in walk.free(body) if self.views.get(name) in arrays]
        change = walk.Substitution({}, arrays | {name: self.names.name(name) for name in views})
        return change.body((*(self.aliases[name] for name in views), *body))


def _overlaps(body: Body) -> Overlaps:
    """All views of an array overlap, and so do their adjoints."""
    cells = {b.name for s in walk.statements(body) for b in walk.targets(s) if b.dtype == POINTER}
    families: dict[str, set[str]] = {}
    for name, roots in aliasing.roots(body).items():
        for root in roots if name not in cells else ():
            families.setdefault(root, {root}).add(name)
    pairs = [pair for family in families.values() for pair in combinations(family, 2)]
    return frozenset(frozenset(name + mark for name in p) for p in pairs for mark in ("", _MARK))
