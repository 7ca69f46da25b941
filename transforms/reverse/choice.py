"""Store or recompute: an integer linear program, solved by HiGHS.

The way back is a row of stages. On entry to each, a value is held or not; within it, values are
remade in their original order. One that is held or remade may be held on into the next stage.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

_MOST_NODES = 2000
"""Of branch and bound. A limit on time would make the plan depend on the machine's load."""

Held: TypeAlias = tuple[str, int, int]
"""A variable: "held" or "remade", a value, and a stage."""
Row: TypeAlias = tuple[dict[Held, float], float]
"""Coefficients, and a constant."""


@dataclass(frozen=True, slots=True)
class Value:
    """`keeping` and `remaking` are costs, or None for what cannot be done.

    To remake it, the values in `needs` must be at hand, and those in `joins` remade with it.
    The way there last uses it at its point `last_use`.
    """

    size: int
    keeping: float | None
    remaking: float | None
    needs: frozenset[int] = frozenset()
    joins: frozenset[int] = frozenset()
    last_use: int = 0


@dataclass(frozen=True, slots=True)
class Problem:
    """`there` and `back` are the bytes in use at each point and stage, whatever is chosen."""

    values: tuple[Value, ...]
    demands: tuple[frozenset[int], ...]
    there: tuple[int, ...] = ()
    back: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Choice:
    """For each stage."""

    held: tuple[frozenset[int], ...]
    remade: tuple[frozenset[int], ...]

    def has(self, variable: Held) -> bool:
        kind, value, stage = variable
        sets = self.held if kind == "held" else self.remade
        return stage < len(sets) and value in sets[stage]

    def total(self, row: Row) -> float:
        return row[1] + sum(factor for variable, factor in row[0].items() if self.has(variable))


def ancestors(problem: Problem, demand: frozenset[int]) -> set[int]:
    found, waiting = set(demand), list(demand)
    while waiting:
        value = problem.values[waiting.pop()]
        new = (value.needs | value.joins) - found if value.remaking is not None else set()
        found |= new
        waiting += new
    return found


def cost(problem: Problem) -> Row:
    terms: dict[Held, float] = {}
    for k, value in enumerate(problem.values):
        terms["held", k, 0] = value.keeping or 0.0
        terms |= {("remade", k, j): value.remaking or 0.0 for j in range(len(problem.demands))}
    return terms, 0.0


def rules(problem: Problem) -> Iterator[Row]:
    """Each is at least 0 for a choice that works."""
    for j, demand in enumerate(problem.demands):
        for k, value in enumerate(problem.values):
            held, remade = ("held", k, j), ("remade", k, j)
            yield {held: -1, remade: -1}, 1
            yield {held: 1, remade: 1, ("held", k, j + 1): -1}, 0
            if k in demand:
                yield {held: 1, remade: 1}, -1
            if value.remaking is None:
                yield {remade: -1}, 0
                continue
            for u in value.needs:
                yield {("held", u, j): 1, ("remade", u, j): 1, remade: -1}, 0
            for u in value.joins:
                yield {("remade", u, j): 1, remade: -1}, 0
    for k, value in enumerate(problem.values):
        if value.keeping is None:
            yield {("held", k, 0): -1}, 0


def footprints(problem: Problem) -> Iterator[Row]:
    """The bytes in use at each point of the way there, and at each step of each stage."""
    values = problem.values
    for point, base in enumerate(problem.there):
        yield {("held", k, 0): v.size for k, v in enumerate(values) if v.last_use < point}, base
    for j, (demand, base) in enumerate(zip(problem.demands, problem.back, strict=False)):
        steps = sorted(ancestors(problem, demand))
        last = {u: k for k in steps for u in (*values[k].needs, *values[k].joins, k)}
        last |= dict.fromkeys(demand, len(values))
        for step in (*(k for k in steps if values[k].remaking is not None), len(values)):
            terms: dict[Held, float] = {}
            for k, value in enumerate(values):
                if last.get(k, -1) < step and k <= step:
                    terms["held", k, j + 1] = value.size
                    continue
                terms["held", k, j] = value.size
                if k <= step:
                    terms["remade", k, j] = value.size
            yield terms, base


def peak(problem: Problem, choice: Choice) -> int:
    return int(max(map(choice.total, footprints(problem)), default=0))


def keeping_all(problem: Problem) -> Choice:
    demands = problem.demands
    held = tuple(frozenset[int]().union(*demands[j:]) for j in range(len(demands)))
    return Choice(held, (frozenset(),) * len(demands))


def cheapest(problem: Problem, limit: int | None = None) -> Choice | None:
    """The choice of least cost whose peak is within the limit, if there is one."""
    rows = list(rules(problem))
    if limit is not None:
        rows += (
            ({v: -f for v, f in terms.items()}, limit - base) for terms, base in footprints(problem)
        )
    return _solved(problem, cost(problem)[0], rows)


def smallest(problem: Problem) -> Choice | None:
    """The cheapest of the choices with the least peak."""
    unit = max((value.size for value in problem.values), default=1)
    top: Held = ("peak", 0, 0)
    rows = list(rules(problem))
    rows += (
        ({top: unit} | {v: -f for v, f in terms.items()}, -base)
        for terms, base in footprints(problem)
    )
    least = _solved(problem, {top: 1.0}, rows)
    return least and (cheapest(problem, peak(problem, least)) or least)


def _solved(problem: Problem, objective: dict[Held, float], rows: list[Row]) -> Choice | None:
    from scipy.optimize import Bounds, LinearConstraint, milp
    from scipy.sparse import csr_array

    stages = range(len(problem.demands))
    within = [ancestors(problem, demand) for demand in problem.demands]
    free: list[Held] = [("remade", k, j) for j in stages for k in sorted(within[j])]
    free += (("held", k, j) for j in stages for k in sorted(set[int]().union(*within[j:])))
    binary = len(free)
    free += (variable for variable in objective if variable[0] == "peak")
    columns = {variable: column for column, variable in enumerate(free)}
    entries, lower = list[tuple[float, int, int]](), list[float]()
    for terms, constant in rows:
        own = {columns[v]: factor for v, factor in terms.items() if v in columns and factor}
        if not own and constant < 0:
            return None
        if own:
            scale = max(map(abs, own.values()))
            entries += ((factor / scale, len(lower), column) for column, factor in own.items())
            lower.append(-constant / scale)
    if not binary:
        return keeping_all(problem)
    factors, *places = zip(*entries, strict=True)
    costs = np.array([objective.get(variable, 0.0) for variable in free])
    is_binary = np.arange(len(free)) < binary
    found = milp(
        costs / max(np.median(costs[costs > 0]) if costs.any() else 1.0, costs.max() * 1e-9),
        constraints=LinearConstraint(csr_array((factors, places), (len(lower), len(free))), lower),
        integrality=is_binary,
        bounds=Bounds(0, np.where(is_binary, 1, np.inf)),
        options={"node_limit": _MOST_NODES, "mip_rel_gap": 0},
    )
    if found.x is None:
        return None
    chosen = {variable for variable, x in zip(free, found.x, strict=True) if x > 0.5}
    held, remade = (
        tuple(frozenset(k for kind, k, at in chosen if (kind, at) == (wanted, j)) for j in stages)
        for wanted in ("held", "remade")
    )
    return _without_waste(problem, Choice(held, remade))


def _without_waste(problem: Problem, choice: Choice) -> Choice:
    """What costs nothing may have been chosen for no reason."""
    held: list[frozenset[int]] = [frozenset()]
    remade: list[frozenset[int]] = []
    for j in reversed(range(len(problem.demands))):
        needed, waiting = set[int](), list(problem.demands[j] | held[0])
        while waiting:
            if (k := waiting.pop()) not in needed:
                needed.add(k)
                value = problem.values[k]
                waiting += value.needs | value.joins if k in choice.remade[j] else ()
        held.insert(0, choice.held[j] & needed)
        remade.insert(0, choice.remade[j] & needed)
    return Choice(tuple(held[:-1]), tuple(remade))
