"""Chains the blocks' plans by an integer linear program, solved by HiGHS.

A run of equal blocks has one count for each of their plans, so the program does not grow with the
number of layers. The counts must make a walk through the layouts that one block hands to the next.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse

from tuner.shard.frontiers import Candidate
from tuner.shard.layouts import Layout

State = tuple[Layout, ...]
Terms = list[tuple[int, float]]

_UNITS = 1e6
"""Times and sizes are scaled to about this, far above the solver's tolerances."""


@dataclass(frozen=True, slots=True)
class Stage:
    """`count` equal blocks, from the first one's `inputs` to the last one's `outputs`."""

    candidates: Sequence[Candidate]
    count: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    carried: Mapping[int, int]

    def before(self, candidate: Candidate) -> State:
        return tuple(candidate.ends[k] for k in self.carried)

    def after(self, candidate: Candidate) -> State:
        return tuple(candidate.ends[len(self.inputs) + k] for k in self.carried.values())


class _Program:
    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages, self.columns = stages, dict[Hashable, int]()
        self.upper: list[int] = []
        self.rows: list[tuple[Terms, float, float]] = []
        self._layouts: dict[int, dict[Layout, int]] = defaultdict(dict)
        for number, stage in enumerate(stages):
            for k in range(len(stage.candidates)):
                self.column((number, k), stage.count)
        for number, stage in enumerate(stages):
            self._add(number, stage)
        self.rows += (([(c, 1) for c in each.values()], 1, 1) for each in self._layouts.values())

    def column(self, key: Hashable, most: int = 1) -> int:
        if key not in self.columns:
            self.columns[key] = len(self.upper)
            self.upper.append(most)
        return self.columns[key]

    def _agree(self, value: int, given: Iterable[tuple[Layout, int]], count: int) -> None:
        """These columns, each with the layout that it has for the value, add up to `count`."""
        sums: dict[Layout, Terms] = defaultdict(list)
        for layout, column in given:
            sums[layout].append((column, 1))
        for layout, terms in sums.items():
            own = self._layouts[value][layout] = self.column((value, layout, "layout"))
            self.rows.append(([*terms, (own, -count)], 0, 0))

    def _add(self, number: int, stage: Stage) -> None:
        each = [(one, self.columns[number, k]) for k, one in enumerate(stage.candidates)]
        self.rows.append(([(column, 1) for _, column in each], stage.count, stage.count))
        handed = [len(stage.inputs) + k for k in stage.carried.values()]
        for k, value in enumerate(stage.inputs + stage.outputs):
            if k not in stage.carried and k not in handed:
                self._agree(value, ((one.ends[k], column) for one, column in each), stage.count)
        if not stage.carried:
            return
        balances: dict[State, Terms] = defaultdict(list)
        for one, column in each:
            balances[stage.before(one)].append((column, 1))
            balances[stage.after(one)].append((column, -1))
        sides = (
            [stage.inputs[k] for k in stage.carried],
            [stage.outputs[k] for k in stage.carried.values()],
        )
        for sign, values in zip((-1, 1), sides, strict=True):
            ends = {state: self.column((number, state, sign)) for state in balances}
            self.rows.append(([(column, 1) for column in ends.values()], 1, 1))
            for state, column in ends.items():
                balances[state].append((column, sign))
            for k, value in enumerate(values):
                self._agree(value, ((state[k], column) for state, column in ends.items()), 1)
        self.rows += ((terms, 0, 0) for terms in balances.values())

    def costs(self, field: str) -> np.ndarray[tuple[int], np.dtype[np.float64]]:
        given = [getattr(one, field) for stage in self.stages for one in stage.candidates]
        return np.array(given + [0] * (len(self.upper) - len(given)), float)

    def solved(self, objective: np.ndarray[tuple[int], np.dtype[np.float64]]) -> list[int] | None:
        entries = [(k, *term) for k, (terms, _, _) in enumerate(self.rows) for term in terms]
        rows, columns, factors = zip(*entries, strict=True)
        matrix = sparse.csr_array((factors, (rows, columns)), (len(self.rows), len(self.upper)))
        limits = optimize.LinearConstraint(
            matrix, *zip(*(row[1:] for row in self.rows), strict=True)
        )
        found = optimize.milp(
            objective,
            constraints=limits,
            integrality=np.ones(len(self.upper)),
            bounds=optimize.Bounds(0, self.upper),
            options={"mip_rel_gap": 1e-9},
        )
        return None if found.x is None else [round(count) for count in found.x]

    def walk(self, number: int, counts: Sequence[int]) -> list[Candidate] | None:
        """The stage's plans in order. If some lie apart from the walk, it rules that out."""
        stage, exits = self.stages[number], defaultdict[State, list[Candidate]](list)
        each = [(one, self.columns[number, k]) for k, one in enumerate(stage.candidates)]
        for one, column in each:
            exits[stage.before(one)] += [one] * counts[column]
        starts = {state: self.columns.get((number, state, -1)) for state in exits}
        start = next(state for state, column in starts.items() if column is None or counts[column])
        path, stack = list[Candidate](), list[Candidate]()
        while stack or exits[start]:
            if waiting := exits[stage.after(stack[-1]) if stack else start]:
                stack.append(waiting.pop())
            else:
                path.append(stack.pop())
        if not (apart := {state for state, left in exits.items() if left}):
            return path[::-1]
        inside = [(c, 1.0) for one, c in each if stage.before(one) in apart]
        entering = [
            c for one, c in each if stage.after(one) in apart and stage.before(one) not in apart
        ]
        entering += (self.columns[number, state, -1] for state in apart)
        self.rows.append((inside + [(column, -stage.count) for column in entering], -np.inf, 0))
        return None


def chain(
    stages: Sequence[Stage], limit: int | None, field: str = "seconds"
) -> list[Candidate] | None:
    """A plan for each block, with the least sum of `field` within the limit. None if none fits."""
    program = _Program(stages)
    objective, sizes = program.costs(field), program.costs("size")
    least = sum(s.count * min(getattr(one, field) for one in s.candidates) for s in stages)
    objective *= _UNITS / (least or 1)
    if limit is not None:
        if limit < sum(s.count * min(one.size for one in s.candidates) for s in stages):
            return None
        scale = min(_UNITS / max(limit, 1), 1)
        program.rows.append((list(enumerate(sizes * scale)), 0, (limit + 0.5) * scale))
    while counts := program.solved(objective):
        walks = [program.walk(number, counts) for number in range(len(stages))]
        if all(walk is not None for walk in walks):
            chosen = [one for walk in walks for one in walk or ()]
            if limit is None or (excess := sum(one.size for one in chosen) - limit) <= 0:
                return chosen
            program.rows.append(
                (list(enumerate(sizes * scale)), 0, (limit - 2 * excess) * scale - 1e-3)
            )
    return None
