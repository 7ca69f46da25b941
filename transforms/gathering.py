"""Bringing nests together in a block, by moving what is independent out of the way."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from tuner.transforms import walk
from tuner.transforms.ir import Body
from tuner.transforms.loops import checks, obstacle
from tuner.transforms.scope import Scope

T = TypeVar("T")

_REACH = 32
"""How many statements back a nest looks for a partner. It keeps long blocks linear."""


@dataclass(frozen=True, slots=True)
class Effects:
    """What statements do, by name. `guards` is a check that later accesses may rely on."""

    uses: frozenset[str]
    changes: frozenset[str]
    checks: bool
    guards: bool
    fixed: bool

    @staticmethod
    def of(body: Body, scope: Scope, keep_checks: bool) -> Effects:
        """With `keep_checks`, nothing may move across an ordered check."""
        found = checks(body)
        defined = (thing.name for stmt in body if (thing := walk.defined(stmt)))
        return Effects(
            uses=frozenset(walk.free(body)),
            changes=frozenset(scope.sharing(walk.written(body)).union(defined)),
            checks=bool(found),
            guards=any(not check.deferrable for check in found),
            fixed=bool(obstacle(body)) or (keep_checks and any(check.ordered for check in found)),
        )

    def __or__(self, other: Effects) -> Effects:
        return Effects(
            self.uses | other.uses,
            self.changes | other.changes,
            self.checks or other.checks,
            self.guards or other.guards,
            self.fixed or other.fixed,
        )

    def precedes(self, later: Effects) -> bool:
        """Whether `later` has to stay after these statements."""
        if self.fixed or later.fixed or self.guards or (self.checks and later.checks):
            return True
        return bool(self.changes & later.uses or self.uses & later.changes)


@dataclass(frozen=True, slots=True)
class Entry(Generic[T]):
    item: T
    effects: Effects
    is_nest: bool


def gather(entries: Iterable[Entry[T]], join: Callable[[T, T], T | None]) -> list[T]:
    """Joins each nest to an earlier one where it can get there and `join` agrees.

    The nearest nest that it depends on is asked first, then the others from the earliest on.
    """
    placed: list[Entry[T]] = []
    for entry in entries:
        if not entry.is_nest or not _place(entry, placed, join):
            placed.append(entry)
    return [entry.item for entry in placed]


def _place(entry: Entry[T], placed: list[Entry[T]], join: Callable[[T, T], T | None]) -> bool:
    needed: list[int] = []  # What the entry takes with it.

    def settle(position: int) -> bool:
        partner = placed[position]
        item = join(partner.item, entry.item)
        if item is None:
            return False
        later = range(position + 1, len(placed))
        placed[position:] = [
            *(placed[k] for k in later if k in needed),
            Entry(item, partner.effects | entry.effects, is_nest=True),
            *(placed[k] for k in later if k not in needed),
        ]
        return True

    unrelated = []
    for position in reversed(range(max(0, len(placed) - _REACH), len(placed))):
        other = placed[position]
        if any(other.effects.precedes(placed[k].effects) for k in needed):
            needed.append(position)
        elif other.effects.precedes(entry.effects):
            if other.is_nest and settle(position):
                return True
            needed.append(position)
        elif other.is_nest:
            unrelated.append(position)
    return any(map(settle, reversed(unrelated)))
