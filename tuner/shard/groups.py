"""The choices within one block: a layout for each product with a weight, and for what lies between.

Operators that hand activations to each other without a product in between form a group, and are
split alike. A split that does not pass through all of them is no choice.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from tuner.shard.errors import ShardError
from tuner.shard.folding import Block, Network
from tuner.shard.graph import Value
from tuner.shard.layouts import Layout, Split, local
from tuner.shard.rules import SUMS, Rule, Strategy

NAMES = ("replicated", "data", "sequence", "column", "row", "vocabulary", "expert")
"""Of the layouts of a product with a weight."""


@dataclass(frozen=True, slots=True)
class Option:
    """A strategy for each operator of a group, by its position in the block."""

    name: str
    strategies: dict[int, Strategy]


@dataclass(frozen=True, slots=True)
class Group:
    members: tuple[int, ...]
    options: tuple[Option, ...]


def rules_of(network: Network, block: Block, data: int) -> list[Rule]:
    """At the shapes that the data axis leaves to each device."""
    rules = []
    for k in range(block.start, block.stop):
        op = network.graph.ops[network.ops[k]]
        pairs = zip(op.inputs + op.outputs, network.batches[k], strict=True)
        rules.append(Rule.of(op, [local(network.graph.values[v].shape, x, data) for v, x in pairs]))
    return rules


def groups_of(network: Network, block: Block, rules: Sequence[Rule], count: int) -> list[Group]:
    """In the order of their first operators. `count` is the devices along the tensor axis."""
    weighted = network.weighted[block.start : block.stop]
    links = _links(rules, weighted, network.graph.values)
    groups, seen = [], set[int]()
    for first in range(len(rules)):
        if first not in seen and not weighted[first]:
            members = _reached(first, links)
            seen.update(members)
            groups.append(Group(members, tuple(_options(members, rules, links, count))))
    outers: dict[int, set[Split]] = defaultdict(set)
    for option in (option for group in groups for option in group.options):
        for k, strategy in option.strategies.items():
            for value, layout in zip(
                rules[k].op.inputs + rules[k].op.outputs, strategy, strict=True
            ):
                outers[value].update([layout] if isinstance(layout, Split) else [])
    for k in (k for k in range(len(rules)) if weighted[k]):
        options = list(_products(k, rules[k], network.graph.values, outers, count))
        groups.append(Group((k,), _pinned(options, network.pins[block.start + k], rules[k], count)))
    return sorted(groups, key=lambda group: group.members[0])


Links = Mapping[int, list[tuple[int, int, int]]]
"""By operator: a position among its tensors, and the operator and position at the other end."""


def _links(rules: Sequence[Rule], weighted: Sequence[bool], values: Sequence[Value]) -> Links:
    links: dict[int, list[tuple[int, int, int]]] = defaultdict(list)
    makers: dict[int, tuple[int, int]] = {}
    for k, rule in enumerate(rules):
        op = rule.op
        if weighted[k] or not rule.is_known:
            continue
        for position, value in enumerate(op.inputs):
            if value in makers and values[value].varies == values[op.outputs[0]].varies:
                links[k].append((position, *makers[value]))
                links[makers[value][0]].append((makers[value][1], k, position))
        # What may be a partial sum is added up before it goes on.
        if op.name not in SUMS:
            makers |= {value: (k, j) for j, value in enumerate(op.outputs, len(op.inputs))}
    return links


def _reached(first: int, links: Links) -> tuple[int, ...]:
    found, waiting = {first}, [first]
    while waiting:
        new = {other for _, other, _ in links[waiting.pop()]} - found
        found |= new
        waiting += new
    return tuple(sorted(found))


def _options(
    members: Sequence[int], rules: Sequence[Rule], links: Links, count: int
) -> Iterator[Option]:
    yield Option("replicated", {k: rules[k].whole for k in members})
    tried: set[tuple[int, int, Layout]] = set()
    for k in members if count > 1 else ():
        for position, shape in enumerate(rules[k].shapes):
            for split in map(Split, range(len(shape))):
                if (k, position, split) not in tried and (
                    found := _spread((k, position, split), rules, links, count, tried)
                ):
                    yield Option(f"split {k - members[0]}.{position}.{split.dim}", found)


def _spread(
    seed: tuple[int, int, Layout],
    rules: Sequence[Rule],
    links: Links,
    count: int,
    tried: set[tuple[int, int, Layout]],
) -> dict[int, Strategy] | None:
    """The strategies that one split forces on a whole group, if they agree."""
    found, waiting = dict[int, Strategy](), [seed]
    while waiting:
        k, position, layout = waiting.pop()
        if k in found and found[k][position] == layout:
            continue
        strategy = rules[k].split(position, layout, count) if isinstance(layout, Split) else None
        if k in found or strategy is None:
            return None
        found[k] = strategy
        tried.update((k, *pair) for pair in enumerate(strategy))
        waiting += ((other, there, strategy[here]) for here, other, there in links[k])
    return found


def _products(
    k: int, rule: Rule, values: Sequence[Value], outers: Mapping[int, set[Split]], count: int
) -> Iterator[Option]:
    """With each split of stretches that a neighbour can use, such as by heads within Q, K and V."""
    found = {rule.whole: None}
    for position, value in enumerate(rule.op.inputs + rule.op.outputs if count > 1 else ()):
        splits = {*map(Split, range(len(rule.shapes[position]))), *outers.get(value, ())}
        found |= {s: None for one in sorted(splits) if (s := rule.split(position, one, count))}
    return (Option(name_of(rule, strategy, values), {k: strategy}) for strategy in found)


def name_of(rule: Rule, strategy: Strategy, values: Sequence[Value]) -> str:
    """Of the strategy of a product with a weight."""
    read = [values[value] for value in rule.op.inputs]
    splits = [isinstance(layout, Split) for layout in strategy]
    weights = [x.is_learned and not x.varies for x in read]
    if isinstance(result := strategy[-1], str):
        summed = "vocabulary" if rule.op.name == "embedding" else "row"
        return "replicated" if result == "whole" else summed
    if not any(split and weight for split, weight in zip(splits, weights, strict=False)):
        return "data" if result == Split(0) else "sequence"
    is_stacked = rule.op.name in ("bmm", "matmul", "einsum") and any(
        weight and layout == Split(0) and len(x.shape) > 2
        for weight, layout, x in zip(weights, strategy, read, strict=False)
    )
    return "expert" if is_stacked else "column"


def _pinned(options: list[Option], pin: str, rule: Rule, count: int) -> tuple[Option, ...]:
    chosen = tuple(option for option in options if option.name == pin or not pin or count == 1)
    if not chosen:
        shapes = " and ".join(map(str, rule.shapes[: len(rule.op.inputs)]))
        why = f"the sizes {shapes} do not divide among {count} devices in that way"
        raise ShardError(f"{rule.op.module or 'the model'} cannot have the layout {pin!r}: {why}")
    return chosen
