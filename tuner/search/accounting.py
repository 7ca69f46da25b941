"""The account of one search, for `tune show` and `tune report`."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from types import CodeType

import numpy as np

from tuner.embeddings import features
from tuner.embeddings.survey import Statement, survey
from tuner.partial.worth import is_users
from tuner.pipeline import Prepared
from tuner.reports.accounts import Account, Kin, Part
from tuner.reports.listings import Place, absolute, listings_of, whole_statements
from tuner.search.cases import Case
from tuner.search.neighbours import Neighbourhood
from tuner.transforms import walk
from tuner.transforms.expr import is_complex, is_inexact
from tuner.transforms.ir import Exit, For, Region, While
from tuner.transforms.subgraph import Subgraph

_NEIGHBOURS = 5
_ARITHMETIC = ("add", "multiply", "divide", "maths", "extreme")
_COMPLEX = {"add": 2, "multiply": 6}
"""Real operations in a complex one."""


def neighbours_of(case: Case, neighbourhood: Neighbourhood | None) -> tuple[Kin, ...]:
    found = neighbourhood.nearest(neighbourhood.encoder.embed(case.graph)) if neighbourhood else ()
    # The sizes of one kernel have one label, and the nearest speaks for them.
    nearest: dict[str, Kin] = {}
    for one in found:
        if one.case.key != case.key:
            nearest.setdefault(one.case.label, Kin(one.case.key, one.case.label, one.distance))
    return tuple(nearest.values())[:_NEIGHBOURS]


def account_of(
    name: str,
    code: CodeType,
    prepared: Prepared,
    cases: Sequence[Case],
    seconds: Mapping[str, float],
    neighbours: Mapping[str, tuple[Kin, ...]],
    progress: Sequence[float],
    note: str,
) -> Account:
    """`seconds` and `neighbours` are by case."""
    of_member = {member.number: case for case in cases for member in case.members}
    unforeseen = _in_unforeseen_loops(prepared)
    spans = dict.fromkeys((s.span.path, s.span.line) for s in walk.statements(prepared.as_traced))
    written = [(p, line) for p, line in spans if line and (p == code.co_filename or is_users(p))]
    parts, places = [], _places(prepared)
    for subgraph in prepared.subgraphs:
        case = of_member[subgraph.number]
        part = Part(
            case.key,
            whole_statements(places[subgraph.number].intersection(written)),
            neighbours.get(case.key, ()),
            seconds.get(case.key, 0.0) / len(case.members),
            _operations(subgraph, prepared),
            2 ** case.graph.feature("traffic") * max(case.graph.executions, 1),
            subgraph.number not in unforeseen,
        )
        parts.append(part)
    return Account(
        name=name,
        path=absolute(code.co_filename),
        when=time.time(),
        listings=listings_of([(code.co_filename, code.co_firstlineno), *written]),
        arguments=", ".join(_described(x) for x in prepared.inputs if isinstance(x, np.ndarray)),
        parts=tuple(parts),
        progress=tuple(progress),
        library_calls=tuple(prepared.interface.library_calls),
        note=note,
    )


def _places(prepared: Prepared) -> dict[int, set[Place]]:
    """By subgraph. A line that was inlined into others goes with those."""
    places = {one.number: {(s.path, s.line) for s in one.spans} for one in prepared.subgraphs}
    owners = {place: number for number, own in places.items() for place in own}
    users: dict[str, set[int]] = {}
    for stmt in reversed(list(walk.statements(prepared.as_traced))):
        place, defined = (stmt.span.path, stmt.span.line), walk.defined(stmt)
        numbers = {owners[place]} if place in owners else users.get(defined.name if defined else "")
        for number in numbers or ():
            places[number].add(place)
            expressions = walk.expressions(stmt)
            loaded = {load.buffer.name for load in walk.loads(*expressions)}
            for name in loaded | {var.name for var in walk.variables(*expressions)}:
                users.setdefault(name, set()).add(number)
    return places


def _described(array: np.ndarray[tuple[int, ...], np.dtype[np.generic]]) -> str:
    return f"{array.dtype}[{', '.join(map(str, array.shape))}]"


def _in_unforeseen_loops(prepared: Prepared) -> set[int]:
    """The subgraphs in or around a loop whose length is known only once it has run."""

    def is_unforeseen(stmt: object) -> bool:
        if not isinstance(stmt, For):
            return isinstance(stmt, While)
        exits = any(isinstance(inner, Exit) for inner in walk.statements(stmt.body))
        return exits and walk.leaves(stmt.body)

    loops = filter(is_unforeseen, walk.statements(prepared.program.body))
    inside = {s.number for s in walk.statements(tuple(loops)) if isinstance(s, Region)}
    return inside | {
        one.number
        for one in prepared.subgraphs
        if any(map(is_unforeseen, walk.statements(one.body)))
    }


def _operations(subgraph: Subgraph, prepared: Prepared) -> float:
    """A quotient or a maths function counts as one."""
    surveyed = survey(subgraph, prepared.machine, prepared.samples)
    total = 0.0
    for part in features.parts_within(surveyed.body):
        if isinstance(part, Statement) and is_inexact(part.dtype):
            weights = _COMPLEX if is_complex(part.dtype) else {}
            each = sum(weights.get(kind, 1) * part.operations.get(kind, 0) for kind in _ARITHMETIC)
            total += each * part.runs
    return total * max(surveyed.executions, 1)
