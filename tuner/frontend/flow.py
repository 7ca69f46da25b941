"""Run-time control flow in one function's frame: branches, jumps and loops over its variables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import NoReturn

from tuner.frontend import families, fields, heap
from tuner.frontend.builder import Builder
from tuner.frontend.merge import (
    Fixed,
    Kind,
    MaybeKind,
    Merger,
    ScalarKind,
    cell_types,
    contents,
    value_in,
)
from tuner.frontend.values import (
    UNBOUND,
    Bound,
    Dict,
    Function,
    Held,
    Instance,
    List,
    Maybe,
    Raises,
    Refusal,
    Scalar,
    Super,
    Value,
    View,
)
from tuner.transforms import build
from tuner.transforms.bounds import Facts
from tuner.transforms.expr import FALSE, INDEX, Buffer, Const, Expr, Load, Var
from tuner.transforms.ir import Block, Check, Exit, For, If, Stmt, While
from tuner.transforms.walk import variables

Action = Callable[[], object]
_MOST_PASSES = 32


class Ended(Exception):
    """The path being interpreted has jumped away, returned or raised."""


@dataclass(slots=True)
class Edge:
    """The end of one path into a join, with room for the stores that the join needs."""

    hole: list[Stmt]
    facts: Facts
    variables: dict[str, Value]
    contents: dict[str, list[tuple[List | Dict, list[Value]]]] = field(default_factory=dict)
    """By variable, the lists and dicts that later statements could change, with their items."""


@dataclass(slots=True)
class Target:
    """The end of a block, with the paths that jump to it."""

    label: str
    clock: int
    edges: list[Edge] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Changes:
    """The variables that a construct may assign, and those of them that are read afterwards."""

    assigned: frozenset[str]
    live: frozenset[str]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self.assigned & self.live))


class Flow:
    def __init__(self, b: Builder, initial: dict[str, Value]) -> None:
        self.b, self.variables = b, initial
        self._homes: dict[str, Held] = {}
        """The cells of the scalars that the loops around this point carry."""
        self._targets: list[Target] = []
        self.shared: dict[str, Instance] = {}
        """Where the variables are that some function declares `nonlocal`."""

    def bind(self, name: str, value: Value) -> None:
        if name in self.shared:
            fields.put(self.b, self.shared[name], name, value)
            return
        home = self._homes.get(name)
        if (
            home
            and isinstance(value, Scalar)
            and _kind(home) == ScalarKind(value.dtype, value.python)
        ):
            # Storing at once keeps `s += x` in one piece, where it is recognised as a reduction.
            self.b.store(Load(home.cell), value.expr)
            value = Held(home.cell, home.python, value.expr if self._is_plain(value.expr) else None)
        self.variables[name] = value

    def _is_plain(self, expr: Expr) -> bool:
        sources = map(self.b.assumed.definitions.get, variables(expr))
        carried = any(isinstance(source, Load) and not source.index for source in sources)
        return expr.dtype == INDEX and not carried

    def survives(self, action: Action) -> bool:
        """Runs an action, and says whether its path goes on."""
        try:
            action()
        except Raises as raised:
            if jump := self.b.handler(raised.exception):
                jump()
            else:
                self.b.emit(Check(FALSE, raised.exception.__name__, raised.message))
            return False
        except Ended:
            return False
        return True

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        b = self.b
        length, facts, jumps = len(b.body), b.facts, dict(b.jumps)
        withdraw = b.assumed.checkpoint()
        before, counts = dict(self.variables), [len(target.edges) for target in self._targets]
        try:
            yield
        except (Ended, Raises):
            raise
        except Exception:
            del b.body[length:]
            withdraw()
            b.facts, b.jumps, self.variables = facts, jumps, before
            for target, count in zip(self._targets, counts, strict=True):
                del target.edges[count:]
            raise

    # Joins

    def _edge(self) -> Edge:
        return Edge(self.b.hole(), self.b.facts, dict(self.variables))

    def _cells(self, name: str, kind: Kind) -> list[Buffer]:
        home = self._homes.get(name)
        if home and _kind(home) == kind:
            return [home.cell]
        return [self.b.alloc(name, dtype) for dtype in cell_types(kind)]

    def _store(
        self, kinds: dict[str, Kind], cells: dict[str, list[Buffer]], env: dict[str, Value]
    ) -> None:
        stores: list[tuple[Buffer, Expr]] = []
        for name, kind in kinds.items():
            value = env.get(name, UNBOUND)
            if not (isinstance(value, Held) and cells[name] == [value.cell]):
                stores += zip(cells[name], contents(self.b, kind, value), strict=True)
        for cell, expr in stores:
            self.b.store(Load(cell), expr)

    def _load(
        self, kinds: dict[str, Kind], cells: dict[str, list[Buffer]], changes: Changes
    ) -> None:
        for name in changes.assigned:
            self.variables.pop(name, None)
        for name, kind in kinds.items():
            if isinstance(kind, ScalarKind):
                self.variables[name] = Held(cells[name][0], kind.python)
            else:
                self.variables[name] = value_in(self.b, kind, iter(cells[name]), name)

    def _join(self, edges: list[Edge], changes: Changes, clock: int, before: list[Stmt]) -> None:
        if not edges:
            raise Ended
        held = (pair for edge in edges for n in changes for pair in edge.contents.get(n, ()))
        for container, items in held:
            if list(map(id, _items(container))) != list(map(id, items)):
                problem = "a container is changed after another path has left with it"
                raise families.boxing(self.b, container, problem)
        merger = Merger(self.b, clock)
        kinds = {
            n: merger.common([edge.variables.get(n, UNBOUND) for edge in edges]) for n in changes
        }
        with self.b.into(before):
            cells = {name: self._cells(name, kind) for name, kind in kinds.items()}
        for edge in edges:
            with self.b.into(edge.hole, edge.facts):
                self._store(kinds, cells, edge.variables)
        self.variables = dict(edges[0].variables)
        self._load(kinds, cells, changes)

    # Constructs

    def branch(self, condition: Expr, then: Action, otherwise: Action, changes: Changes) -> None:
        if isinstance(condition, Const):
            (then if condition.value else otherwise)()
            return
        b, start, clock = self.b, self.variables, self.b.tick()
        before, conditions = b.hole(), (condition, build.negate(condition))
        bodies: list[list[Stmt]] = []
        edges: list[Edge | None] = []
        for holds, action in zip(conditions, (then, otherwise), strict=True):
            self.variables = dict(start)
            with b.branch(b.facts.assuming(holds)) as body, b.twins.arm(clock, len(bodies)):
                edges.append(self._edge() if self.survives(action) else None)
            bodies.append(body)
        alive = [edge for edge in edges if edge]
        if len(alive) != 1:
            b.emit(If(condition, tuple(bodies[0]), tuple(bodies[1])))
            self._join(alive, changes, clock, before)
            return
        # The one path that goes on needs no join: it continues in this block.
        ended = edges.index(None)
        b.emit(If(conditions[ended], tuple(bodies[ended])))
        b.body += bodies[1 - ended]
        b.facts, self.variables = alive[0].facts, alive[0].variables

    def block(self, hint: str, action: Callable[[Target], object], changes: Changes) -> None:
        """Runs an action that may `jump` to its own end."""
        b = self.b
        target = Target(b.name(hint), b.tick())
        self._targets.append(target)
        try:
            with b.into([]) as body:
                if self.survives(partial(action, target)):
                    self.survives(partial(self.jump, target))
        finally:
            self._targets.pop()
            b.jumps.pop(target.label, None)
        last = bool(body) and body[-1] == Exit(target.label)
        if len(target.edges) == 1 and last:
            b.body += body[:-1]
            b.facts, self.variables = target.edges[0].facts, target.edges[0].variables
            return
        before = b.hole()
        b.emit(Block(target.label, tuple(body)))
        b.closed.append((target.clock, b.tick()))
        self._join(target.edges, changes, target.clock, before)

    def leave(self, target: Target) -> None:
        """A jump from within an operation, which the caller goes on emitting around."""
        target.edges.append(edge := self._edge())
        for name, value in self.variables.items():
            edge.contents[name] = list(_contents(value, target.clock, set()))
        self.b.jumps[target.label], self.b.left[target.label] = target.clock, self.b.tick()
        self.b.emit(Exit(target.label))

    def jump(self, target: Target) -> NoReturn:
        self.leave(target)
        raise Ended

    def loop(
        self, counter: tuple[Var, Expr, Expr] | None, iteration: Action, changes: Changes
    ) -> None:
        """A loop over a counter's range, or an endless one. Repeats until the kinds hold."""
        merger = Merger(self.b, self.b.tick())
        kinds: dict[str, Kind] = {}
        for name in changes:
            value = self.variables.get(name, UNBOUND)
            kinds[name] = merger.opened(value) if isinstance(value, Scalar | Held) else Fixed(value)
        for _ in range(_MOST_PASSES):
            try:
                with self.undone_on_error():
                    self._pass(counter, iteration, changes, merger, kinds)
                    return
            except _Widened as wider:
                kinds = wider.kinds
        raise AssertionError("the kinds of a loop's variables only ever widen")

    def _pass(
        self,
        counter: tuple[Var, Expr, Expr] | None,
        iteration: Action,
        changes: Changes,
        merger: Merger,
        kinds: dict[str, Kind],
    ) -> None:
        b, entry, homes = self.b, dict(self.variables), self._homes
        b.branching.clear()
        cells = {name: self._cells(name, kind) for name, kind in kinds.items()}
        self._store(kinds, cells, entry)
        carried = ((name, kind) for name, kind in kinds.items() if isinstance(kind, ScalarKind))
        self._homes = homes | {name: Held(cells[name][0], kind.python) for name, kind in carried}
        back: dict[str, Kind] = {}
        before, allocations, kept = b.hole(), b.allocations, b.kept_pointers
        try:
            with b.branch(b.within(*counter) if counter else b.facts, repeated=True) as body:
                head = b.hole()
                self._load(kinds, cells, changes)
                if self.survives(iteration):
                    back = {n: merger.kind_of(self.variables.get(n, UNBOUND)) for n in kinds}
                    wider = {name: merger.join(kind, back[name]) for name, kind in kinds.items()}
                    if wider != kinds:
                        raise _Widened(wider)
                    self._store(kinds, cells, self.variables)
        finally:
            self._homes = homes
        self.variables = entry
        if b.allocations > allocations:
            if b.kept_pointers > kept:
                problem = "a loop makes containers, and assigns an array to an attribute"
                raise Refusal(problem, "write `x.a[...] = `")
            with b.into(before):
                state = heap.begin_loop(b)
            with b.into(head):
                heap.collect(b, state, [cell for name in kinds for cell in cells[name]])
        if counter is None:
            b.emit(While(tuple(body)))
            raise Ended
        b.emit(For(*counter, tuple(body)))
        self._load(kinds, cells, changes)
        filled = [name for name in back if _is_filled_in(kinds[name], back[name])]
        if filled and b.proves(build.less(counter[1], counter[2])):
            self.variables |= {name: self.variables[name].value for name in filled}


class _Widened(Exception):
    def __init__(self, kinds: dict[str, Kind]) -> None:
        super().__init__()
        self.kinds = kinds


def _items(container: List | Dict) -> list[Value]:
    return list(container.items.values() if isinstance(container, Dict) else container.items)


def _contents(
    value: Value, clock: int, seen: set[Value]
) -> Iterator[tuple[List | Dict, list[Value]]]:
    """The lists and dicts that a value can reach, made after that time, with their items."""
    if isinstance(value, List | Dict | Instance | Function):
        if value in seen:
            return
        seen.add(value)
    inner: Iterable[Value] = ()
    match value:
        case List() | Dict() if value.born > clock:
            yield value, (inner := _items(value))
        case List() if value.site is None:
            inner = value.items
        case Instance():
            inner = value.fields.values()
        case Function():
            inner = value.captured()
        case Bound() | Super():
            inner = [value.receiver]
        case View():
            inner = [value.owner]
        case Maybe():
            inner = [value.value]
        case tuple():
            inner = value
    for item in inner:
        yield from _contents(item, clock, seen)


def _kind(held: Held) -> ScalarKind:
    return ScalarKind(held.cell.dtype, held.python)


def _is_filled_in(kind: Kind, back: Kind) -> bool:
    """Whether a variable that may be absent on entry to a loop is present after any iteration."""
    if not isinstance(kind, MaybeKind):
        return False
    return not isinstance(back, MaybeKind | Fixed)
