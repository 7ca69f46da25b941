"""Which values lie between the chosen inputs and the objective."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from tuner.transforms import aliasing, build, walk
from tuner.transforms.errors import NOWHERE, Span, Unsupported
from tuner.transforms.expr import POINTER, Address, Buffer, Expr, Load, Var, is_complex, is_inexact
from tuner.transforms.ir import Body, Call, Exit, For, If, Let, Stmt, Store
from tuner.transforms.reverse.chain import sources
from tuner.transforms.reverse.task import Routine, Task

_HEAP = "<heap>"
_PULLBACK = Routine("a derivative", repeatable=True, differentiable=False)


def name_of(thing: Load | Address | Var | Buffer) -> str:
    return thing.buffer.name if isinstance(thing, Load | Address) else thing.name


def results(stmt: Stmt) -> tuple[Var | Buffer, ...]:
    """What the statement itself gives a value."""
    return (stmt.var,) if isinstance(stmt, Let) else walk.targets(stmt)


def mentioned(*exprs: Expr) -> set[str]:
    nodes = walk.subexpressions(*exprs)
    return {name_of(node) for node in nodes if isinstance(node, Load | Address | Var)}


def routine_of(call: Call, task: Task) -> Routine:
    number = build.integer_of(call.args[0]) or 0
    return task.routines[number] if number < len(task.routines) else _PULLBACK


def reached(start: Iterable[str], edges: Mapping[str, set[str]]) -> set[str]:
    found, waiting = set(start), list(start)
    while waiting:
        new = edges.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found


@dataclass(frozen=True, slots=True)
class _Flow:
    """Values pass from `sources` to `targets` at a statement."""

    stmt: Stmt
    sources: set[str]
    targets: set[str]


class Activity:
    """By name, whatever the order of the statements. All views of an array count as one."""

    def __init__(self, body: Body, task: Task) -> None:
        self._body, self._task, self._roots = body, task, aliasing.roots(body)
        self._heap = {root for name in task.heap for root in self._roots.get(name, {name})}
        self._smooth = [flow for stmt in walk.statements(body) if (flow := self._flow(stmt))]
        self._varied = reached(task.gradients, _edges(self._smooth))
        self._useful = reached([task.objective], _edges(self._smooth, backwards=True))
        self._active = self._varied & self._useful
        self.is_smooth = bool(self._active)
        """Whether the objective varies smoothly with any input."""

    def _homes(self, names: Iterable[str]) -> set[str]:
        roots = (root for name in names for root in self._roots.get(name, {name}))
        return {_HEAP if root in self._heap else root for root in roots}

    def __contains__(self, thing: Load | Address | Var | Buffer) -> bool:
        dtype = thing.buffer.dtype if isinstance(thing, Address) else thing.dtype
        return is_inexact(dtype) and not self._active.isdisjoint(self._homes([name_of(thing)]))

    def touches(self, *stmts: Stmt) -> bool:
        """Whether the statements have an adjoint."""
        return any(thing in self for stmt in walk.statements(stmts) for thing in results(stmt))

    def _flow(self, stmt: Stmt) -> _Flow | None:
        given = [thing for thing in results(stmt) if is_inexact(thing.dtype)]
        if not given:
            return None
        if isinstance(stmt, Call):
            used = [buffer.name for buffer in stmt.reads if is_inexact(buffer.dtype)]
            used += (name_of(one) for arg in stmt.args for one in sources(arg))
        else:
            used = [name_of(one) for value in walk.expressions(stmt) for one in sources(value)]
        return _Flow(stmt, self._homes(used), self._homes(thing.name for thing in given))

    def require_rules(self) -> None:
        """Refuses the first statement on the way that has no derivative."""
        for flow in self._smooth:
            stmt = flow.stmt
            if not (flow.sources & self._varied and flow.targets & self._useful):
                continue
            nodes = (*results(stmt), *walk.subexpressions(*walk.expressions(stmt)))
            if _HEAP in flow.targets:
                problem = "a value that is differentiated goes into a container that changes"
                raise Unsupported(stmt.span, problem, "keep it in an array, or only append it")
            if any(is_complex(node.dtype) and self._is_varied(node) for node in nodes):
                problem = "the derivative would pass through complex numbers"
                raise Unsupported(stmt.span, problem, "write it with real and imaginary parts")
            if isinstance(stmt, Call) and not (one := routine_of(stmt, self._task)).differentiable:
                hint = "use another function there"
                hint = hint if one.repeatable else "draw standard values, then shift and scale them"
                raise Unsupported(stmt.span, f"{one.name or 'this call'} has no derivative", hint)

    def _is_varied(self, thing: Expr | Buffer) -> bool:
        names = [thing.name] if isinstance(thing, Buffer) else map(name_of, sources(thing))
        return not self._varied.isdisjoint(self._homes(names))

    def flat(self) -> dict[str, Span]:
        """The inputs that reach the objective only by way of a jump, each with the first one."""
        idle = [name for name in self._task.gradients if name not in self._useful]
        flows = list(self._influences(self._body, [])) if idle else []
        matters = reached([self._task.objective], _edges(flows, backwards=True))
        found = {}
        for name in matters.intersection(idle):
            varied = reached([name], _edges(self._smooth))
            jumps = (f for f in flows if f.sources & varied and f.targets & matters - varied)
            found[name] = next((flow.stmt.span for flow in jumps), NOWHERE)
        return {name: found[name] for name in idle if name in found}

    def _influences(self, body: Body, deciding: list[Stmt]) -> Iterator[_Flow]:
        """All flows: also those into integers, and from a test to what it decides."""
        for stmt in body:
            own = [one for one in results(stmt) if one.dtype != POINTER or isinstance(stmt, Store)]
            if targets := self._homes(thing.name for thing in own):
                for origin in (*deciding, stmt):
                    yield _Flow(origin, self._homes(mentioned(*walk.expressions(origin))), targets)
            inside = [*deciding, stmt] if isinstance(stmt, If | For) else deciding
            for inner in walk.bodies(stmt):
                exits = [
                    one
                    for one in walk.statements(inner)
                    if isinstance(one, If) and any(isinstance(s, Exit) for s in one.then)
                ]
                yield from self._influences(inner, list(dict.fromkeys([*inside, *exits])))


def _edges(flows: Iterable[_Flow], backwards: bool = False) -> dict[str, set[str]]:
    edges: dict[str, set[str]] = {}
    for flow in flows:
        starts, ends = (flow.targets, flow.sources) if backwards else (flow.sources, flow.targets)
        for start in starts:
            edges.setdefault(start, set()).update(ends)
    return edges
