"""A plan spelt out for one graph: each operator's strategy, and the way of each of its inputs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tuner.shard.costs import Problem, Setting
from tuner.shard.folding import Block, Network
from tuner.shard.layouts import Layout, Move, route
from tuner.shard.rules import Rule, Strategy


@dataclass(frozen=True, slots=True)
class Step:
    """`rule` has the shapes that the data axis leaves. Moves are shared within a `block`."""

    rule: Rule
    along_data: Strategy
    along_tensor: Strategy
    routes: tuple[tuple[Move, ...], ...]
    block: int


@dataclass(slots=True)
class Schedule:
    """`steps` are by the learned operators' places in the graph, and `weights` by name."""

    steps: dict[int, Step] = field(default_factory=dict)
    weights: dict[str, Layout] = field(default_factory=dict)
    moves: list[Move] = field(default_factory=list)


def schedule_of(
    network: Network, blocks: Sequence[Block], setting: Setting, choices: Sequence[Sequence[int]]
) -> Schedule:
    schedule, values = Schedule(), network.graph.values
    for number, (block, chosen) in enumerate(zip(blocks, choices, strict=True)):
        problem, given = Problem(network, block, setting), dict(enumerate(chosen))
        routes: dict[tuple[int, int], tuple[Move, ...]] = {}
        for value, uses in problem.uses.items():
            if uses:
                routes |= dict(zip(uses, problem.routes(value, given), strict=True))
                schedule.moves += problem.moves(value, given)
            if values[value].origin == "parameter":
                schedule.weights[values[value].name] = problem.layout(value, given)
        for k, rule in enumerate(problem.rules):
            data, tensor = problem.along_data(k), problem.strategy(k, given)
            ways = (
                routes[k, j]
                if (k, j) in routes
                else route(
                    values[value].size,
                    False,
                    setting.mesh,
                    ("whole", "whole"),
                    (data[j], tensor[j]),
                )
                for j, value in enumerate(rule.op.inputs)
            )
            schedule.steps[network.ops[block.start + k]] = Step(
                rule, data, tensor, tuple(ways), number
            )
    return schedule
