"""The best plan on one mesh: each distinct block is searched once, and the blocks are chained."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from tuner.shard.chaining import Stage, chain
from tuner.shard.costs import Problem, Setting
from tuner.shard.folding import Block, Network, Run
from tuner.shard.frontiers import Candidate, frontier
from tuner.shard.memory import Memory


@dataclass(frozen=True, slots=True)
class Found:
    """`chosen` has a plan for each block, and then for each weight that several operators use."""

    setting: Setting
    chosen: Sequence[Candidate]

    @property
    def seconds(self) -> float:
        return sum(one.seconds for one in self.chosen)

    @property
    def size(self) -> int:
        return sum(one.size for one in self.chosen)


def shared_weights(network: Network) -> list[int]:
    values = network.graph.values
    return [
        v
        for v, uses in network.readers.items()
        if len(uses) > 1 and values[v].origin == "parameter"
    ]


def _held(network: Network, block: Block, setting: Setting) -> Hashable:
    ops = (network.graph.ops[k] for k in network.ops[block.start : block.stop] if setting.held)
    return tuple(setting.held.get(network.graph.values[v].name) for op in ops for v in op.inputs)


class Search:
    """Unless it `folds`, each block is searched by itself."""

    def __init__(
        self,
        network: Network,
        runs: Sequence[Run],
        shared: Sequence[int],
        setting: Setting,
        memory: Memory | None,
        folds: bool = True,
    ) -> None:
        self._setting, self._stages = setting, list[Stage]()
        self.looked = self.seeded = 0
        """How many partial plans it looked at, and how many blocks began from stored ones."""
        tables: dict[Hashable, list[Candidate]] = {}
        keys = [
            (first.structure, _held(network, first, setting)) if folds else first.start
            for first in (run.blocks[0] for run in runs)
        ]
        sums: dict[Hashable, frozenset[int]] = defaultdict(frozenset)
        for key, run in zip(keys, runs, strict=True):
            sums[key] = sums[key].union(*(block.sums for block in run.blocks))
        for key, run in zip(keys, runs, strict=True):
            first, last = run.blocks[0], run.blocks[-1]
            if key not in tables:
                # Chaining leaves out the plans for a partial input where its maker has none.
                problem = Problem(network, replace(first, sums=sums[key]), setting)
                seeds = memory.seeds(problem) if memory else []
                tables[key], looked = frontier(problem, seeds)
                self.looked, self.seeded = self.looked + looked, self.seeded + bool(seeds)
                if memory:
                    memory.note(problem, tables[key])
            self._stages.append(
                Stage(tables[key], len(run.blocks), first.inputs, last.outputs, run.carried)
            )
        for value in shared:
            weight = network.graph.values[value]
            each = [
                Candidate(*setting.of_weight(weight, x), (x,), ())
                for x in setting.weight_layouts(weight)
            ]
            self._stages.append(Stage(each, 1, (), (value,), {}))
        self.distinct = len(tables)

    @property
    def least_seconds(self) -> float:
        """No plan is quicker."""
        return sum(s.count * min(one.seconds for one in s.candidates) for s in self._stages)

    def best(self, limit: int | None, field: str = "seconds") -> Found | None:
        chosen = chain(self._stages, limit, field)
        return None if chosen is None else Found(self._setting, chosen)
