"""Names for loops that mean the same in different nests, so that a recipe fits them all.

Roles are given along a nest's heaviest path of loops, passing over tiny constant ones:

    outer                   the outermost loop
    inner, next, third      the innermost loop, the one around it, and the one around that
    unit                    the loop that steps through memory by the least
    free                    the outermost loop that need not run in order
    parallel.K, reduction.K, serial.K      the loops of each kind, from the outside in

A loop beside that path shares the roles of the loop at its height there, if their bounds agree.
Nests of equal depth in one time loop each have all their roles.
Every innermost loop is `inner`, and every path has its `unit`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from tuner.transforms import dependences, walk
from tuner.transforms.ir import Body, For, Let
from tuner.transforms.loops import is_tiny
from tuner.transforms.scope import Scope, scoped_loops
from tuner.transforms.strides import jump_cost
from tuner.transforms.subgraph import Subgraph

Path: TypeAlias = tuple[For, ...]

HEIGHTS = ("inner", "next", "third")
_ROLE = re.compile(r"outer|inner|next|third|unit|free|(parallel|reduction|serial)\.[0-9]{1,2}")


def is_role(text: object) -> bool:
    return isinstance(text, str) and _ROLE.fullmatch(text) is not None


def roles(subgraph: Subgraph) -> dict[str, str]:
    """The axis of the loop that has each role, in the subgraph's heaviest nest."""
    heaviest = max(_paths(subgraph.body), key=_weight, default=())
    return {role: loop.axis for role, loop in _along(heaviest, loop_kinds(subgraph)).items()}


def loop_kinds(subgraph: Subgraph) -> dict[str, str]:
    """Whether each axis is "parallel", a "reduction" or "serial"."""
    return _kinds(subgraph.body, Scope(subgraph.facts, subgraph.overlaps))


def axes_by_role(body: Body, scope: Scope) -> dict[str, frozenset[str]]:
    """The axes that have each role, in any nest."""
    kinds = _kinds(body, scope)
    nests: dict[str, list[Path]] = {}
    for path in _paths(body):
        nests.setdefault(path[0].axis, []).append(path)
    found: dict[str, frozenset[str]] = {}
    for paths in nests.values():
        for role, loop in _in_nest(paths, kinds):
            found[role] = found.get(role, frozenset()) | {loop.axis}
    return found


def _kinds(body: Body, scope: Scope) -> dict[str, str]:
    loops = scoped_loops(body, scope)
    return {loop.axis: dependences.kind(loop, here) for loop, here in loops if loop.axis}


def _paths(body: Body) -> list[Path]:
    """Every chain of loops from the outside to an innermost one."""
    found: list[Path] = []
    for stmt in body:
        below = [path for inner in walk.bodies(stmt) for path in _paths(inner)]
        if isinstance(stmt, For) and stmt.axis and not is_tiny(stmt):
            below = [(stmt, *path) for path in below or [()]]
        found += below
    return found


def _weight(path: Path) -> tuple[int, int]:
    exprs = (expr for stmt in walk.statements(path[-1].body) for expr in walk.expressions(stmt))
    return len(path), walk.count_nodes(*exprs)


def _in_nest(paths: list[Path], kinds: Mapping[str, str]) -> Iterator[tuple[str, For]]:
    main = max(paths, key=_weight)
    given = _along(main, kinds)
    yield from given.items()
    taken = {loop.axis for loop in main}
    for path in paths:
        side = tuple(loop for loop in path if loop.axis not in taken)
        if len(side) == len(main) - 1 > 0 and kinds[main[0].axis] == "serial":
            yield from _along(path, kinds).items()
        elif side:
            yield from (("inner", side[-1]), ("unit", _unit(side, kinds)))
        for loop, peer in zip(reversed(side), reversed(main), strict=False):
            if (loop.lower, loop.upper) == (peer.lower, peer.upper):
                yield from ((role, loop) for role in given if given[role] is peer)


def _along(path: Path, kinds: Mapping[str, str]) -> dict[str, For]:
    if not path:
        return {}
    found = {"outer": path[0], "unit": _unit(path, kinds)}
    found.update(zip(HEIGHTS, reversed(path), strict=False))
    for loop in reversed(path):
        if kinds[loop.axis] != "serial":
            found["free"] = loop
    for kind in ("parallel", "reduction", "serial"):
        alike = (loop for loop in path if kinds[loop.axis] == kind)
        found.update((f"{kind}.{count}", loop) for count, loop in enumerate(alike))
    return found


def _unit(path: Path, kinds: Mapping[str, str]) -> For:
    """Between equals, as in a convolution, lanes are better spent on outputs than on terms."""
    ranks = {
        position: (cost, kinds[loop.axis] != "parallel", -position)
        for position, loop in enumerate(path)
        if kinds[loop.axis] != "serial" and not _is_ragged(path[position:])
        if (cost := jump_cost(path[-1].body, loop.var)) is not None
    }
    # A recurrence, or an iteration that stops when it has converged, runs beside its neighbours.
    waits = walk.leaves(path[-1].body) or kinds[path[-1].axis] == "serial"
    across = len(path) > 1 and waits and kinds[path[-2].axis] != "serial"
    return path[min(ranks, key=ranks.__getitem__, default=-2 if across else -1)]


def _is_ragged(path: Path) -> bool:
    """Whether the first loop's iterations, like compressed rows, each look up an inner range."""
    bounds = [bound for loop in path[1:] for bound in (loop.lower, loop.upper)]
    lets = (stmt for stmt in walk.statements(path[0].body) if isinstance(stmt, Let))
    bounds += [let.value for let in lets if let.var in walk.variables(*bounds)]
    return any(path[0].var in walk.variables(load) for load in walk.loads(*bounds))
