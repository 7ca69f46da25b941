"""The values that a block defines, and how each could be made again on the way back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from tuner.transforms import walk
from tuner.transforms.expr import Buffer, Var
from tuner.transforms.ir import Alias, Body, Stmt
from tuner.transforms.reverse.choice import Value
from tuner.transforms.reverse.slicing import sliced
from tuner.transforms.reverse.snapshots import Snapshots, unfollowed
from tuner.transforms.reverse.subject import Subject

_PINNED = 1e6
"""How much dearer it counts to remake a value that should be stored."""


@dataclass(frozen=True, slots=True)
class _Recipe:
    needs: set[str]
    joins: set[str]
    work: float


class Locals:
    """An array counts as one value with all its views, as it is at the end of the block.

    Its earlier contents are the block's `snapshots`, which are values too.
    """

    def __init__(self, forward: Body, snapshots: Snapshots, subject: Subject) -> None:
        self._forward, self._snapshots, self._subject = forward, snapshots, subject
        self.aliases = {stmt.buffer.name: stmt for stmt in forward if isinstance(stmt, Alias)}
        self._things: dict[str, Var | Buffer] = {}
        self._writers: dict[str, list[int]] = {}
        self._changed = [subject.changed(stmt) for stmt in forward]
        for position, stmt in enumerate(forward):
            if (thing := walk.defined(stmt)) and not isinstance(stmt, Alias):
                self._things[thing.name] = thing
                self._changed[position].add(thing.name)
            for name in self._changed[position] & self._things.keys():
                self._writers.setdefault(name, []).append(position)
        self._replays: dict[int, tuple[set[str], Body]] = {}

    def entry_copies(self, backward: Body) -> Body:
        """What these statements need to have been copied before the loop."""
        used = walk.free(backward)
        return tuple(one for one in self._snapshots.at_entry.values() if one.out.name in used)

    def thing(self, name: str) -> Var | Buffer:
        return self._things.get(name) or self._snapshots.by_name[name].copy.out

    def used_by(self, body: Iterable[Stmt]) -> set[str]:
        found = set()
        for name in walk.free(body):
            if view := self.aliases.get(name):
                if name in self._subject.volatile:
                    raise unfollowed(view.span)
                found |= self.used_by([view])
            elif name in self._things or name in self._snapshots.by_name:
                found.add(name)
        return found

    def values(
        self, demanded: Iterable[str], keeping: Callable[[Var | Buffer], float | None]
    ) -> dict[str, Value]:
        """Those that are demanded and all that could serve to remake them, in order."""
        recipes: dict[str, _Recipe | None] = {}
        waiting = sorted(demanded)
        while waiting:
            if (name := waiting.pop()) not in recipes:
                recipe = recipes[name] = self._recipe(name)
                waiting += sorted(recipe.needs | recipe.joins) if recipe else ()
        numbers = {name: k for k, name in enumerate(sorted(recipes, key=self._finished))}
        last = {name: k for k, stmt in enumerate(self._forward) for name in self._touched(stmt)}
        values = {}
        for name in numbers:
            thing, recipe = self.thing(name), recipes[name]
            weight = _PINNED if name in self._subject.pinned else 1
            values[name] = Value(
                size=self._subject.costs.size(thing) if getattr(thing, "shape", ()) else 0,
                keeping=keeping(thing),
                remaking=recipe.work * weight if recipe else None,
                needs=frozenset(numbers[one] for one in (recipe.needs if recipe else ())),
                joins=frozenset(numbers[one] for one in (recipe.joins if recipe else ())),
                last_use=last.get(name, self._finished(name)[0] - 1),
            )
        return values

    def with_snapshots(self, wanted: Iterable[str]) -> Body:
        """The block, which now makes the snapshots among `wanted`."""
        return self._interleaved([(stmt,) for stmt in self._forward], wanted)

    def replay(self, wanted: set[str]) -> Body:
        """Statements that define these values anew. They lack the block's aliases."""
        parts: list[Body] = [()] * len(self._forward)
        for position in {k for name in wanted for k in self._writers.get(name, ())}:
            part = self._slice(self._replays[position][1], wanted)
            parts[position] = part if walk.defined(part[0]) else self._subject.names.copy(part)
        return self._interleaved(parts, wanted)

    def _interleaved(self, parts: Sequence[Body], wanted: Iterable[str]) -> Body:
        copies: dict[int, list[Stmt]] = {}
        for name in sorted(wanted):
            if snapshot := self._snapshots.by_name.get(name):
                copies.setdefault(snapshot.position, []).append(snapshot.copy)
        return tuple(s for k, part in enumerate([*parts, ()]) for s in (*copies.get(k, ()), *part))

    def _touched(self, stmt: Stmt) -> Iterator[str]:
        yield from self._subject.homes(walk.free([stmt]))
        yield from (thing.name for thing in [walk.defined(stmt)] if thing)

    def _finished(self, name: str) -> tuple[int, bool, str]:
        if snapshot := self._snapshots.by_name.get(name):
            return snapshot.position, False, name
        return self._writers[name][-1], True, name

    def _slice(self, body: Body, wanted: set[str]) -> Body:
        return sliced(body, wanted, views=self._subject.views)

    def _recipe(self, name: str) -> _Recipe | None:
        subject = self._subject
        if snapshot := self._snapshots.by_name.get(name):
            source = {subject.home(snapshot.source)}
            if not source <= self._things.keys():
                return None
            needs = self.used_by([snapshot.copy]) - source
            return _Recipe(needs, source, subject.costs.work([snapshot.copy]))
        needs, joins, work = set[str](), set[str](), 0.0
        for position in self._writers[name]:
            possible, replay = self._replay(position)
            if name not in possible:
                return None
            part = self._slice(replay, {name})
            used = self.used_by(part)
            needs |= used
            joins |= used & self._changed[position]
            work += subject.costs.work(part)
        return _Recipe(needs - joins - {name}, joins - {name}, work)

    def _replay(self, position: int) -> tuple[set[str], Body]:
        """The values whose share of this statement can run again later, and those shares."""
        if position not in self._replays:
            subject, written = self._subject, (self._forward[position],)
            changed = self._changed[position]
            outer = changed - self._things.keys()
            possible = {
                name
                for name in changed - outer
                if subject.is_repeatable(*(part := self._slice(written, {name})))
                if outer.isdisjoint(subject.homes(walk.free(part)))
            }
            part = self._slice(written, possible)
            frozen = part and self._snapshots.frozen(part, position, frozenset(changed))
            self._replays[position] = possible, frozen
        return self._replays[position]
