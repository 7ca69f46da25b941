"""Loop distribution: `for i: A; B` becomes `for i: A` and `for i: B`."""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import dependences, walk
from tuner.transforms.expr import ZERO
from tuner.transforms.ir import Body, For
from tuner.transforms.loops import Changing, checks, obstacle, rebased, unordered
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope


def distribute(loop: For, scope: Scope, names: Renamer) -> Body:
    """As many loops as dependences allow. A name's definition and its uses stay together."""
    if len(loop.body) < 2 or loop.kind != "serial" or obstacle(loop.body):
        return (loop,)
    if Changing.within(loop.body, scope).affects(loop.lower, loop.upper):
        return (loop,)
    count, ties = len(loop.body), _ties(loop.body)
    if len(_components(count, ties)) == 1:
        return (loop,)
    parts = _components(count, ties | dependences.precedences(loop, scope))
    if len(parts) == 1:
        return (loop,)
    first, *rest = (replace(loop, body=tuple(loop.body[k] for k in part)) for part in parts)
    return unordered((first, *(rebased(one, names.var(loop.var.name), ZERO) for one in rest)))


def _ties(body: Body) -> set[tuple[int, int]]:
    """Edges, both ways, between statements that must share a loop."""
    homes: dict[str, int] = {}
    guard: int | None = None
    ties = set()
    for position, stmt in enumerate(body):
        ties |= {(homes[name], position) for name in walk.free([stmt]) if name in homes}
        if guard is not None:
            ties.add((guard, position))
        elif any(not check.deferrable for check in checks([stmt])):
            guard = position
        if thing := walk.defined(stmt):
            homes[thing.name] = position
    return ties | {(b, a) for a, b in ties}


def _components(count: int, edges: set[tuple[int, int]]) -> list[list[int]]:
    """The strongly connected components, sources first and otherwise in their first order."""
    ancestors = [1 << node for node in range(count)]
    for source, sink in edges:
        ancestors[sink] |= 1 << source
    for middle in range(count):
        through = ancestors[middle]
        ancestors = [mask | through if mask >> middle & 1 else mask for mask in ancestors]
    members: dict[int, list[int]] = {}
    for node, mask in enumerate(ancestors):
        members.setdefault(mask, []).append(node)
    # A component's ancestors include those of its predecessors, so its mask is the greater.
    return [members[mask] for mask in sorted(members)]
