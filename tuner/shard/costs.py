"""The time and memory of a block on a mesh, as a sum of terms that each depend on few choices."""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tuner.shard.folding import Block, Network
from tuner.shard.graph import Value
from tuner.shard.groups import Option, groups_of, rules_of
from tuner.shard.hardware import Hardware
from tuner.shard.layouts import Layout, Move, Split, divides, route
from tuner.shard.rules import Rule, Strategy

Cost = tuple[float, int]
"""Seconds of a training step, and bytes on each device."""

_VIEWS = ("reshape", "permute", "expand", "chunk", "slice", "select", "unbind", "detach", "narrow")
_PASSES = 3
"""The backward pass takes about twice the forward one."""
_COPIES = 4
"""Of a weight that is trained: itself, its gradient, and Adam's two moments."""
_UPDATE_PASSES = 10
"""How often an optimiser's step reads or writes as many bytes as a weight has."""


@dataclass(frozen=True, slots=True)
class Setting:
    """`held` has, by name, the layouts of the weights that have been placed already."""

    mesh: tuple[int, int]
    hardware: Hardware
    held: Mapping[str, Layout]

    def seconds(self, move: Move) -> float:
        link, count = self.hardware.link(move.axis, self.mesh), self.mesh[move.axis == "tensor"]
        return sum(link.seconds(one, move.size, count) for one in move.collectives)

    def of_weight(self, weight: Value, layout: Layout) -> Cost:
        size = weight.size // (self.mesh[1] if isinstance(layout, Split) else 1)
        if not weight.has_gradient:
            return 0.0, size
        return _UPDATE_PASSES * size / self.hardware.bandwidth, _COPIES * size

    def weight_layouts(self, weight: Value) -> list[Layout]:
        if weight.name in self.held:
            return [self.held[weight.name]]
        return ["whole", *self.splits(weight.shape)]

    def splits(self, shape: tuple[int, ...]) -> list[Layout]:
        every = map(Split, range(len(shape) if self.mesh[1] > 1 else 0))
        return [split for split in every if divides(shape, split, self.mesh[1])]


@dataclass(frozen=True, slots=True)
class Term:
    """`cost` takes the choice of each of the `variables`."""

    variables: tuple[int, ...]
    cost: Callable[..., Cost]


class Problem:
    """The variables are the block's groups, and then the layouts in which its inputs arrive."""

    def __init__(self, network: Network, block: Block, setting: Setting) -> None:
        self.network, self.block, self.setting = network, block, setting
        self.rules = rules_of(network, block, setting.mesh[0])
        self.groups = groups_of(network, block, self.rules, setting.mesh[1])
        self._group = {k: number for number, group in enumerate(self.groups) for k in group.members}
        self.uses: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """By learned value: each operator that reads it, and at which position."""
        self._makers: dict[int, tuple[int, int]] = {}
        for k, rule in enumerate(self.rules):
            for position, value in enumerate(rule.op.inputs):
                self.uses[value] += [(k, position)] * network.graph.values[value].is_learned
            self._makers |= {v: (k, j) for j, v in enumerate(rule.op.outputs, len(rule.op.inputs))}
        self.options: list[Sequence[Any]] = [group.options for group in self.groups]
        self.options += map(self._arrivals, block.inputs)

    def _arrivals(self, value: int) -> list[Layout]:
        network, (k, position) = self.network, self.uses[value][0]
        if value not in network.makers:
            return self.setting.weight_layouts(network.graph.values[value])
        wanted = (option.strategies[k][position] for option in self.groups[self._group[k]].options)
        is_same = self._data(value) == self.along_data(k)[position]
        shape = self.rules[k].shapes[position] if is_same else network.graph.values[value].shape
        found: list[Layout] = ["whole", *self.setting.splits(shape)]
        found += (layout for layout in wanted if isinstance(layout, Split) and is_same)
        may_be_partial = self.block.inputs.index(value) in self.block.sums
        may_be_partial &= self.setting.mesh[1] > 1
        return list(dict.fromkeys([*found, "partial"] if may_be_partial else found))

    def along_data(self, k: int) -> Strategy:
        is_split = self.setting.mesh[0] > 1
        return self.network.batches[self.block.start + k] if is_split else self.rules[k].whole

    def _data(self, value: int) -> Layout:
        return self.network.along_data(value) if self.setting.mesh[0] > 1 else "whole"

    # Given the choices of some variables

    def strategy(self, k: int, choices: Mapping[int, int]) -> Strategy:
        return self.groups[self._group[k]].options[choices[self._group[k]]].strategies[k]

    def layout(self, value: int, choices: Mapping[int, int]) -> Layout:
        """Along the tensor axis. A weight with one use lies as that needs it."""
        if value in self._makers:
            return self.strategy(self._makers[value][0], choices)[self._makers[value][1]]
        if value in self.block.inputs:
            variable = len(self.groups) + self.block.inputs.index(value)
            found: Layout = self.options[variable][choices[variable]]
            return found
        (k, position), weight = self.uses[value][0], self.network.graph.values[value]
        needed = self.strategy(k, choices)[position]
        return self.setting.held.get(weight.name, needed if isinstance(needed, Split) else "whole")

    def routes(self, value: int, choices: Mapping[int, int]) -> Iterator[tuple[Move, ...]]:
        """For each of its uses."""
        read, source = (
            self.network.graph.values[value],
            (self._data(value), self.layout(value, choices)),
        )
        for k, position in self.uses[value]:
            op = self.rules[k].op
            passes = not op.outputs or any(
                self.network.graph.values[v].has_gradient for v in op.outputs
            )
            target = self.along_data(k)[position], self.strategy(k, choices)[position]
            yield route(read.size, read.has_gradient and passes, self.setting.mesh, source, target)

    def moves(self, value: int, choices: Mapping[int, int]) -> list[Move]:
        """Uses whose routes begin alike share that much."""
        starts = (path[: k + 1] for path in self.routes(value, choices) for k in range(len(path)))
        return [start[-1] for start in dict.fromkeys(starts)]

    def ends(self, value: int) -> set[int]:
        """The variables that decide how it lies, and how it is used."""
        found = {self._group[k] for k, _ in self.uses.get(value, ())}
        return found | self.sources(value)

    def sources(self, value: int) -> set[int]:
        if value in self.block.inputs:
            return {len(self.groups) + self.block.inputs.index(value)}
        return {self._group[self._makers[value][0]]} if value in self._makers else set()

    def terms(self) -> list[Term]:
        found = [
            Term((number,), [self._of_option(option) for option in group.options].__getitem__)
            for number, group in enumerate(self.groups)
        ]
        for value, uses in self.uses.items():
            ends = tuple(sorted(self.ends(value)))
            if uses:
                found.append(
                    Term(ends, functools.cache(functools.partial(self._of_value, value, ends)))
                )
        return found

    def _of_value(self, value: int, variables: tuple[int, ...], *chosen: int) -> Cost:
        choices, setting = dict(zip(variables, chosen, strict=True)), self.setting
        moves = self.moves(value, choices)
        seconds = sum(map(setting.seconds, moves))
        size = sum(
            move.size
            // (setting.mesh[move.axis == "tensor"] if isinstance(move.target, Split) else 1)
            for move in moves
            if (move.source, move.target) != ("whole", "shared")
        )
        if self.sources(value):
            return seconds, size
        own = setting.of_weight(self.network.graph.values[value], self.layout(value, choices))
        return seconds + own[0], size + own[1]

    def _of_option(self, option: Option) -> Cost:
        each = [self._of_operator(self.rules[k], s) for k, s in option.strategies.items()]
        return sum(seconds for seconds, _ in each), sum(size for _, size in each)

    def _of_operator(self, rule: Rule, strategy: Strategy) -> Cost:
        """Every result that has a gradient is taken to be kept for the backward pass."""
        op, values, setting = rule.op, self.network.graph.values, self.setting
        if op.name in _VIEWS or op.target is None:
            return 0.0, 0
        shares = [setting.mesh[1] if isinstance(layout, Split) else 1 for layout in strategy]
        every = zip(op.inputs + op.outputs, rule.shapes, shares, strict=True)
        sizes = [math.prod(shape) * values[v].dtype.itemsize // n for v, shape, n in every]
        computing = rule.operations() / max(shares) / setting.hardware.operations
        has_gradient = any(values[value].has_gradient for value in op.outputs)
        seconds = (computing + sum(sizes) / setting.hardware.bandwidth) * (
            _PASSES if has_gradient else 1
        )
        return seconds, sum(sizes[len(op.inputs) :]) * has_gradient
