"""Decides which operators fuse into one region, across reductions and views.

Each gets a level, which rises only where a value of ours passes through a call that is not. What
is connected within a level is a region, so no region can both feed a call and need its result.
"""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from torch.fx import Graph, Node, map_arg

from tuner.models import graphs
from tuner.models.lowering import sort_of

Group = tuple[Node, ...]

_LARGEST = 120
"""Operators in a region. Compiling takes more than linear time."""
_LONGEST_CHAIN = 12
_WORTH_RECOMPUTING = 1 << 18
"""Elements. Fewer stay in the caches."""


def fusible(graph: Graph) -> set[Node]:
    return {node for node in graph.nodes if sort_of(node) in ("map", "reduction", "other")}


def recompute(graph: Graph) -> None:
    """A short chain from one array is repeated in each region that needs it, and not stored."""
    ours, sources = fusible(graph), _sources(graph)
    levels = _levels(sources, ours)
    copies: dict[tuple[Node, int], Node] = {}

    def is_chained(node: Node) -> bool:
        """Whether it would be stored only for later regions."""
        is_map = sort_of(node) == "map" and graphs.elements(node) >= _WORTH_RECOMPUTING
        return is_map and all(user in ours for user in graphs.consumers(node))

    chained = set(filter(is_chained, sources))

    def chain(node: Node) -> set[Node]:
        found, waiting = {node}, [node]
        while waiting and len(found) <= _LONGEST_CHAIN:
            new = chained.intersection(waiting.pop().all_input_nodes) - found
            found |= new
            waiting += new
        return found

    def copied(node: Node, level: int) -> Node:
        if node in chained and (node, level) not in copies:
            args, kwargs = map_arg((node.args, node.kwargs), lambda given: copied(given, level))
            assert callable(node.target)
            copies[node, level] = graphs.Editor(node.next, node)(node.target, *args, **kwargs)
        return copies.get((node, level), node)

    for node in [node for node in sources if node in chained]:
        later = [user for user in node.users if levels.get(user, -1) > levels[node]]
        links = chain(node) if later else set()
        roots = {one for link in links for one in link.all_input_nodes if one not in links}
        read = sum(graphs.size(root) for root in roots if _is_large(root, node))
        if len(links) <= _LONGEST_CHAIN and read <= graphs.size(node):
            for user in later:
                user.replace_input_with(node, copied(node, levels[user]))
    graphs.drop_unused(graph)


def regions(graph: Graph, ours: Collection[Node]) -> list[Group]:
    sources = _sources(graph)
    levels = _levels(sources, ours)
    leaders = {node: node for node in ours}

    def leader(node: Node) -> Node:
        while leaders[node] is not node:
            leaders[node] = node = leaders[leaders[node]]
        return node

    readers: dict[tuple[Node, int], Node] = {}
    for node in (node for node in sources if node in ours):
        for source in sources[node]:
            if source in ours and levels[source] == levels[node]:
                leaders[leader(node)] = leader(source)
            elif _is_large(source, node) and graphs.is_tensor(source):
                # Operators that read the same array read it once.
                leaders[leader(node)] = leader(readers.setdefault((source, levels[node]), node))
    joined: dict[Node, list[Node]] = defaultdict(list)
    for node in sources:
        if node in ours and not graphs.is_item(node):
            joined[leader(node)].append(node)
    return [
        tuple(part for node in nodes[start : start + _LARGEST] for part in _with_items(node))
        for nodes in joined.values()
        for start in range(0, len(nodes), _LARGEST)
    ]


def _with_items(node: Node) -> list[Node]:
    return [node, *filter(graphs.is_item, node.users)]


def through_views(node: Node) -> Iterable[Node]:
    """What a node reads: the values that its views are of, and the sizes that they take."""
    for given in node.all_input_nodes:
        yield from through_views(given) if sort_of(given) == "view" else [given]


def _sources(graph: Graph) -> dict[Node, list[Node]]:
    """Of each node but views, in order. Effects follow each other."""
    sources = {n: list(through_views(n)) for n in graph.nodes if sort_of(n) != "view"}
    effects = list(filter(graphs.is_effectful, sources))
    for earlier, later in itertools.pairwise(effects):
        sources[later].append(earlier)
    return sources


def _is_large(source: Node, node: Node) -> bool:
    return 4 * graphs.elements(source) > graphs.elements(node)


def _levels(sources: Mapping[Node, Sequence[Node]], ours: Collection[Node]) -> dict[Node, int]:
    """As early as can be. But what only transforms arrays that exist anyway waits for its users."""
    levels: dict[Node, int] = {}
    loose: set[Node] = set()
    users: dict[Node, list[Node]] = defaultdict(list)
    for node, given in sources.items():
        steps = (levels[one] + (one in ours and node not in ours) for one in given)
        level = levels[node] = max(steps, default=0)
        fresh = (one for one in given if one in ours and levels[one] == level and one not in loose)
        is_single = graphs.is_tensor(node) and not graphs.is_item(node)
        may_wait = node in ours and is_single and sort_of(node) != "reduction"
        if may_wait and not any(_is_large(one, node) for one in fresh):
            loose.add(node)
        for one in given if node.op != "output" else ():
            users[one].append(node)
    for node in reversed(list(sources)):
        if node in loose:
            latest = (levels[user] - (user not in ours) for user in users[node])
            levels[node] = min(latest, default=levels[node])
    return levels


def schedule(graph: Graph, groups: Sequence[Group], needs: Sequence[Sequence[Node]]) -> list[Group]:
    """Every node alone or in its group, as near to the graph's order as the groups' needs allow."""
    units = {node: group for group in groups for node in group}
    units |= {node: (node,) for node in graph.nodes if node not in units}
    wanted = {unit: list(unit[0].all_input_nodes) for unit in units.values()}
    wanted |= {group: list(given) for group, given in zip(groups, needs, strict=True)}
    effects = [unit for node in graph.nodes if graphs.is_effectful(node) for unit in [units[node]]]
    for earlier, later in itertools.pairwise(effects):
        wanted[later].append(earlier[0])
    position = {node: k for k, node in enumerate(graph.nodes)}
    place = {unit[0]: max(map(position.__getitem__, unit)) for unit in wanted}
    waiting = {unit[0]: {units[node][0] for node in given} for unit, given in wanted.items()}
    followers: dict[Node, list[Node]] = defaultdict(list)
    for first, given in waiting.items():
        for one in given:
            followers[one].append(first)
    ready = sorted((place[first], first) for first, given in waiting.items() if not given)
    ordered = []
    while ready:
        first = heapq.heappop(ready)[1]
        ordered.append(units[first])
        for follower in followers[first]:
            waiting[follower].remove(first)
            if not waiting[follower]:
                heapq.heappush(ready, (place[follower], follower))
    assert len(ordered) == len(wanted), "regions depend on each other"
    return ordered
