"""Which of a block's nests go together in one subgraph."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from tuner.transforms import walk
from tuner.transforms.chaining import is_chain, streams
from tuner.transforms.expr import Buffer
from tuner.transforms.fusion import fuse, go_together, merge
from tuner.transforms.gathering import Effects, Entry, gather
from tuner.transforms.ir import Alloc, Body, For, Stmt, Store
from tuner.transforms.loops import Refusal, checks, obstacle
from tuner.transforms.scope import Scope

_MOST_NESTS = 48
"""How many nests one subgraph may hold. It bounds the cost of a step."""


@dataclass(frozen=True, slots=True)
class Group:
    """Nests on their way to becoming a subgraph. `fused` is them with their outer loops fused."""

    normal: Body
    written: Body
    fused: Body
    scope: Scope
    is_time_loop: bool = False

    def then(self, other: Group, fused: Body) -> Group:
        return Group(self.normal + other.normal, self.written + other.written, fused, other.scope)


class Grouper:
    """`observable` says whether the caller can tell how far a failed call got."""

    def __init__(self, observable: bool) -> None:
        self._observable = observable

    def append(self, items: list[Stmt | Group], item: Stmt | Group) -> None:
        """A nest takes with it the one before, if that sets the values that it accumulates into."""
        if isinstance(item, Group) and (fill := self._take_fill(items, item)):
            item = fill.then(item, fuse(fill.fused + item.fused, item.scope, 1))
        items.append(item)

    def grouped(self, items: list[Stmt | Group], scope: Scope) -> list[Stmt | Group]:
        """First nests that could be fused are joined, then those that could form a pipeline."""
        entries = (
            Entry(item, Effects.of(body_of(item), scope, self._observable), isinstance(item, Group))
            for item in items
        )
        stretches = map(self._chained, _stretches(gather(entries, self._join)))
        return self._chained([item for part in stretches for item in part])

    def _chained(self, items: list[Stmt | Group]) -> list[Stmt | Group]:
        """Joins the groups that cannot be fused, but could follow each other as a pipeline."""
        result: list[Stmt | Group] = []
        run: Group | None = None
        pending: list[Stmt] = []  # What has come since the run.
        for item in items:
            if not isinstance(item, Group):
                (pending if run else result).append(item)
                continue
            links = self._is_link(item)
            if run and links and (longer := self._extended(run, pending, item)):
                before, run = longer
                result, pending = [*result, *before], []
                continue
            result += [*filter(None, [run]), *pending, *([] if links else [item])]
            run, pending = item if links else None, []
        return [*result, *filter(None, [run]), *pending]

    def _is_link(self, group: Group) -> bool:
        fixed = obstacle(group.normal) or self.is_pinned(group.normal)
        return not fixed and streams(group.normal, group.scope)

    def _extended(
        self, run: Group, between: list[Stmt], group: Group
    ) -> tuple[list[Stmt], Group] | None:
        """What must then go before the run, and the run with the group at its end."""
        scope, before, inside = group.scope, list[Stmt](), list[Stmt]()
        passed = Effects.of(run.normal, scope, self._observable)
        for stmt in between:
            effects = Effects.of((stmt,), scope, self._observable)
            if not passed.precedes(effects):
                before.append(stmt)
            elif isinstance(stmt, Store):
                inside.append(stmt)
                passed |= effects
            else:
                return None
        normal = (*run.normal, *inside, *group.normal)
        if is_too_long(normal) or not is_chain(normal, scope):
            return None
        if not passed.precedes(Effects.of(group.normal, scope, False)) and not (
            _arrays(run.normal) & _arrays(group.normal)
        ):
            return None
        return before, Group(normal, (*run.written, *inside, *group.written), normal, scope)

    def is_pinned(self, body: Body) -> bool:
        return self._observable and any(check.ordered for check in checks(body))

    def _take_fill(self, items: list[Stmt | Group], nest: Group) -> Group | None:
        """Removes the last item if it only sets the values that `nest` accumulates into."""
        if not items or not isinstance(fill := items[-1], Group) or self.is_pinned(nest.normal):
            return None
        if fill.is_time_loop or nest.is_time_loop:
            return None
        stores = (stmt for stmt in walk.statements(nest.normal) if isinstance(stmt, Store))
        if _filled(fill.normal) not in {store.buffer for store in stores if store.accumulate}:
            return None
        items.pop()
        return fill

    def _join(self, first: Stmt | Group, second: Stmt | Group) -> Group | None:
        assert isinstance(first, Group) and isinstance(second, Group)
        normal, scope = first.normal + second.normal, second.scope
        if first.is_time_loop or second.is_time_loop:
            return None
        if len(normal) > _MOST_NESTS or self.is_pinned(normal):
            return None
        (*before, earlier), (*preamble, later) = first.fused, second.fused
        assert isinstance(earlier, For) and isinstance(later, For)
        if not go_together(first.fused, second.fused):
            return None
        if preamble:
            passed, moved = (Effects.of(b, scope, True) for b in ((earlier,), tuple(preamble)))
            if passed.precedes(moved):
                return None
        try:
            return first.then(second, (*before, *preamble, merge(earlier, later, scope)))
        except Refusal:
            return None


def body_of(item: Stmt | Group) -> Body:
    return item.normal if isinstance(item, Group) else (item,)


def _stretches(items: list[Stmt | Group]) -> Iterator[list[Stmt | Group]]:
    """The items, cut wherever no temporary is on its way from one group to another."""
    local = {item.buffer.name for item in items if isinstance(item, Alloc)}
    used = [_arrays(item.normal) & local if isinstance(item, Group) else set() for item in items]
    last = {name: position for position, names in enumerate(used) for name in names}
    start = needed = 0
    for position, names in enumerate(used):
        needed = max([needed, *(last[name] for name in names)])
        if needed <= position:
            yield items[start : position + 1]
            start = position + 1


def is_too_long(body: Body) -> bool:
    return sum(isinstance(stmt, For) for stmt in body) > _MOST_NESTS


def _arrays(body: Body) -> set[str]:
    return {name for name, thing in walk.free(body).items() if getattr(thing, "shape", ())}


def _filled(body: Body) -> Buffer | None:
    """The buffer that the statements do nothing but fill."""
    match body:
        case (For() as loop,):
            return _filled(loop.body)
        case (Store(buffer=buffer, accumulate=None, value=value),) if not walk.loads(value):
            return buffer
    return None
