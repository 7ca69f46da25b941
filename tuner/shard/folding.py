"""Cuts a graph into blocks, and finds those that repeat, by their structure alone."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tuner.shard.graph import Graph
from tuner.shard.layouts import Layout, Split
from tuner.shard.rules import PRODUCTS, SUMS, Rule, Strategy

_MOST_PRODUCTS = 12
"""In one block. Longer stretches are cut, since their frontiers of time and memory grow."""
_PERIODS_TRIED = 12


@dataclass(frozen=True, slots=True)
class Network:
    """The learned operators of a graph, with what planning needs of each on any mesh.

    `batches` is each one's strategy along the data axis, and `codes` number their structures.
    """

    graph: Graph
    ops: tuple[int, ...]
    batch: int
    batches: tuple[Strategy, ...]
    codes: np.ndarray[tuple[int], np.dtype[np.int64]]
    pins: tuple[str, ...]
    weighted: tuple[bool, ...]
    """Whether it is a product with a weight."""
    makers: dict[int, int]
    readers: dict[int, list[int]]
    """By value, the positions among `ops`."""
    crossing: np.ndarray[tuple[int], np.dtype[np.int64]]
    """What a cut before each costs: mostly the number of values that cross it."""

    @staticmethod
    def of(graph: Graph, pins: Sequence[str]) -> Network:
        """`pins` has a layout's name, or nothing, for each of the graph's operators."""
        values, (batch, batches) = graph.values, _along_the_batch(graph)
        ops = [k for k, op in enumerate(graph.ops) if graph.is_learned(op) or op.target is None]
        makers, readers = dict[int, int](), defaultdict[int, list[int]](list)
        numbering, codes, weighted = dict[Hashable, int](), [], []
        for position, k in enumerate(ops):
            op = graph.ops[k]
            makers |= dict.fromkeys(op.outputs, position)
            for value in op.inputs:
                readers[value].append(position)
            read = [values[value] for value in op.inputs]
            kinds = tuple(
                (x.shape, x.dtype, x.origin == "parameter", x.is_learned, x.has_gradient)
                for x in read
            )
            structure = (
                op.target,
                repr(op.arguments),
                kinds,
                batches[k],
                pins[k],
                op.records_gradient,
            )
            codes.append(numbering.setdefault(structure, len(numbering)))
            weighted.append(
                op.name in PRODUCTS and any(x.is_learned and not x.varies for x in read)
            )
        changes = np.zeros(len(ops) + 1, np.int64)
        for value, made in makers.items():
            cost = 4 + weighted[made] + (graph.ops[ops[made]].name == "reshape")
            changes[made + 1] += cost
            changes[max(readers.get(value) or [made]) + 1] -= cost
        return Network(
            graph,
            tuple(ops),
            batch,
            tuple(batches[k] for k in ops),
            np.array(codes),
            tuple(pins[k] for k in ops),
            tuple(weighted),
            makers,
            readers,
            np.cumsum(changes),
        )

    def is_shared(self, value: int) -> bool:
        """Whether it is a weight with several uses, whose layout is then a choice of its own."""
        return self.graph.values[value].origin == "parameter" and len(self.readers[value]) > 1

    def is_sum(self, value: int) -> bool:
        """Whether its maker may leave it partial along the tensor axis."""
        made = self.makers.get(value)
        return made is not None and self.graph.ops[self.ops[made]].name in SUMS

    def along_data(self, value: int) -> Layout:
        if (made := self.makers.get(value)) is None:
            return "whole"
        op = self.graph.ops[self.ops[made]]
        return self.batches[made][len(op.inputs) + op.outputs.index(value)]


def _along_the_batch(graph: Graph) -> tuple[int, list[Strategy]]:
    """The batch is the first axis of the first input. What has it is split, as far as it can be."""
    inputs = {k: x.shape[0] for k, x in enumerate(graph.values) if x.origin == "input" and x.shape}
    batch = next(iter(inputs.values()), 1)
    known = {k: Split(0) for k, size in inputs.items() if size == batch > 1}
    strategies = []
    for op in graph.ops:
        every = op.inputs + op.outputs
        given = [(k, known[value]) for k, value in enumerate(op.inputs) if value in known]
        found = None
        if given:
            found = Rule.of(op, [graph.values[k].shape for k in every]).split(*given[0], batch)
        weights = (
            k for k, value in enumerate(op.inputs) if graph.values[value].origin == "parameter"
        )
        if (
            not found
            or any(found[k] != split for k, split in given)
            or any(isinstance(found[k], Split) for k in weights)
        ):
            found = tuple("whole" for _ in every)
        made = zip(op.outputs, found[len(op.inputs) :], strict=True)
        known |= {value: layout for value, layout in made if isinstance(layout, Split)}
        strategies.append(found)
    return batch, strategies


@dataclass(frozen=True, slots=True)
class Block:
    """The operators from `start` to `stop`. Blocks with the same `structure` have the same plans.

    `inputs` are the learned values from outside it, but for weights of its own. `sums` has the
    positions of those that may arrive partial. It is no part of the structure, since that only
    adds plans, and the first of many equal layers often differs in nothing else.
    """

    start: int
    stop: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    structure: Hashable
    sums: frozenset[int]


def _block(network: Network, start: int, stop: int) -> Block:
    graph, makers, readers = network.graph, network.makers, network.readers
    ops = [graph.ops[k] for k in network.ops[start:stop]]
    made = {value: k for k, value in enumerate(value for op in ops for value in op.outputs)}
    read = [value for op in ops for value in op.inputs]
    inputs = {v: None for v in read if v not in made and (v in makers or network.is_shared(v))}
    places = made | {value: -2 - k for k, value in enumerate(inputs)}
    outputs = tuple(value for value in made if readers.get(value) and readers[value][-1] >= stop)
    wiring = tuple(places.get(value, -1) for value in (*read, *outputs))
    sources = tuple((network.along_data(value), value in makers) for value in inputs)
    structure = network.codes[start:stop].tobytes(), wiring, sources
    sums = frozenset(k for k, value in enumerate(inputs) if network.is_sum(value))
    return Block(start, stop, tuple(inputs), outputs, structure, sums)


def blocks_of(network: Network) -> list[Block]:
    edges = [*_cuts(network, 0, len(network.ops)), len(network.ops)]
    return [_block(network, *pair) for pair in itertools.pairwise(edges)]


def _cuts(network: Network, start: int, stop: int) -> Iterator[int]:
    if start == stop:
        return
    if (found := _longest_repeat(network, start, stop)) is None:
        yield from _halved(network, start, stop)
        return
    first, period, count = found
    yield from _cuts(network, start, first)
    within = [cut - first for cut in _halved(network, first, first + period)]
    yield from (first + k * period + cut for k in range(count) for cut in within)
    yield from _cuts(network, first + count * period, stop)


def _halved(network: Network, start: int, stop: int) -> Iterator[int]:
    products = [k for k in range(start, stop) if network.weighted[k]]
    if len(products) <= _MOST_PRODUCTS:
        yield start
        return
    low, high = products[len(products) // 3], products[2 * len(products) // 3]
    middle = low + 1 + int(np.argmin(network.crossing[low + 1 : high + 1]))
    yield from _halved(network, start, middle)
    yield from _halved(network, middle, stop)


def _longest_repeat(network: Network, start: int, stop: int) -> tuple[int, int, int] | None:
    """Where it begins, its period, and how often it comes. It is cut where little crosses."""
    codes, found = network.codes[start:stop], []
    products = np.flatnonzero(network.weighted[start:stop])
    periods: Counter[int] = Counter()
    for code in np.unique(codes[products]):
        places = products[codes[products] == code]
        for step in range(1, min(len(places), _MOST_PRODUCTS)):
            gaps, counts = np.unique(places[step:] - places[:-step], return_counts=True)
            periods.update(dict(zip(gaps.tolist(), counts.tolist(), strict=True)))
    for period, _ in sorted(periods.items(), key=lambda x: (-x[1], x[0]))[:_PERIODS_TRIED]:
        breaks = np.r_[-1, np.flatnonzero(codes[period:] != codes[:-period]), len(codes) - period]
        longest = int(np.argmax(np.diff(breaks)))
        first, length = start + int(breaks[longest]) + 1, int(np.diff(breaks)[longest]) - 1 + period
        count, slack = divmod(length, period)
        costs = network.crossing[first + period : first + period + slack + 1]
        # Side by side, as Q, K and V are, repeats have more and more crossing between them.
        if count > 1 and any(network.weighted[first : first + period]):
            first += int(np.argmin(costs))
            if (
                abs(network.crossing[first + period] - network.crossing[first + 2 * period]) < 4
                or count > 3
            ):
                found.append((count * period, -period, first, count))
    if not found:
        return None
    _, period, first, count = max(found)
    return first, -period, count


@dataclass(frozen=True, slots=True)
class Run:
    """Blocks of one structure in a row. Each takes the same input, or an output of the one before.

    `carried` has, for each such input's position, that of the output.
    """

    blocks: tuple[Block, ...]
    carried: dict[int, int]


def runs_of(network: Network, blocks: Sequence[Block]) -> list[Run]:
    runs: list[Run] = []
    for block in blocks:
        run = runs[-1] if runs else None
        carried = _carried(network, run.blocks[-1], block) if run else None
        if run and carried is not None and (len(run.blocks) == 1 or carried == run.carried):
            runs[-1] = Run((*run.blocks, block), carried)
        else:
            runs.append(Run((block,), {}))
    return runs


def _carried(network: Network, last: Block, block: Block) -> dict[int, int] | None:
    if last.structure != block.structure or any(
        network.readers[v][-1] >= block.stop for v in last.outputs
    ):
        return None
    carried = {k: last.outputs.index(v) for k, v in enumerate(block.inputs) if v in last.outputs}
    pairs = enumerate(zip(last.inputs, block.inputs, strict=True))
    return carried if all(k in carried or mine == theirs for k, (mine, theirs) in pairs) else None
