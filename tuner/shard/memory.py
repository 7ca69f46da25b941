"""Block plans in the tuning database. A like block starts from them, and so looks at fewer plans.

They only bound a search, so a wrong or foreign one cannot change its result.
"""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.db import location
from tuner.db.records import DecisionRecord
from tuner.runtime.identity import digest
from tuner.search import decisions
from tuner.shard.costs import Problem
from tuner.shard.frontiers import Candidate

_KIND = "block plan"
_MOST_PLANS = 200


@dataclass(frozen=True, slots=True)
class _Stored:
    """`place` has the logarithms of the block's sizes and mesh, and `plans` the choices by name."""

    outline: str
    place: list[float]
    plans: list[list[str]]


def _outline(problem: Problem) -> str:
    """Equal for blocks that differ only in their sizes."""
    return digest(
        [rule.op.name for rule in problem.rules],
        [g.members for g in problem.groups],
        len(problem.options),
    )


def _place(problem: Problem) -> list[float]:
    sizes = [math.prod(rule.shapes[0]) for rule in problem.rules if rule.shapes]
    sizes += (
        math.prod(problem.rules[g.members[0]].shapes[-1])
        for g in problem.groups
        if problem.rules[g.members[0]].shapes
    )
    return [round(math.log2(max(n, 1)), 3) for n in (*sizes, *problem.setting.mesh * 4)]


def _names(problem: Problem) -> list[list[str]]:
    return [[getattr(one, "name", str(one)) for one in options] for options in problem.options]


class Memory:
    def __init__(self, db: location.Choice) -> None:
        self._db, self._new = db, list[DecisionRecord]()
        self._stored: list[_Stored] = []
        for record in decisions.stored(db, _KIND):
            with contextlib.suppress(ValueError, TypeError, RecursionError):
                self._stored.append(_Stored(**json.loads(record.text)))

    def seeds(self, problem: Problem) -> list[list[int]]:
        """The nearest stored block's plans, as far as this one has their layouts."""
        outline, place, names = _outline(problem), _place(problem), _names(problem)
        try:
            alike = (one for one in self._stored if one.outline == outline)
            nearest = min(alike, key=lambda one: math.dist(one.place, place), default=None)
            usable = (
                list(zip(names, plan, strict=True)) for plan in (nearest.plans if nearest else ())
            )
            return [
                [own.index(x) for own, x in pairs]
                for pairs in usable
                if all(x in own for own, x in pairs)
            ]
        except (ValueError, TypeError):
            return []

    def note(self, problem: Problem, best: Sequence[Candidate]) -> None:
        names, spread = _names(problem), best[:: 1 + len(best) // _MOST_PLANS]
        plans = [[own[k] for own, k in zip(names, one.choices, strict=True)] for one in spread]
        outline, place = _outline(problem), _place(problem)
        text = json.dumps({"outline": outline, "place": place, "plans": plans})
        self._new.append(DecisionRecord(digest(outline, place), "", _KIND, text))

    def save(self) -> None:
        decisions.store(self._db, self._new)
