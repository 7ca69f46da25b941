"""A block's best plans: for each layout of its inputs and outputs, those that no other plan beats
in both time and memory. Dynamic programming keeps only the choices that later terms depend on."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tuner.shard.costs import Problem, Term
from tuner.shard.layouts import Layout

Point = tuple[float, int, tuple[int, ...]]
"""Seconds, bytes, and the choices that give them."""

_TIE = 1 - 1e-12


@dataclass(frozen=True, slots=True)
class Candidate:
    """`choices` are by variable. `ends` are the layouts of the inputs, and then of the outputs."""

    seconds: float
    size: int
    ends: tuple[Layout, ...]
    choices: tuple[int, ...]


def _best(points: Iterable[Point]) -> list[Point]:
    kept: list[Point] = []
    for point in sorted(points, key=lambda point: (point[1], point[0])):
        if not kept or point[0] < _TIE * kept[-1][0]:
            kept.append(point)
    return kept


def candidate(problem: Problem, terms: Sequence[Term], choices: Sequence[int]) -> Candidate:
    costs = [term.cost(*(choices[v] for v in term.variables)) for term in terms]
    given = dict(enumerate(choices))
    ends = tuple(problem.layout(v, given) for v in problem.block.inputs + problem.block.outputs)
    return Candidate(sum(c[0] for c in costs), sum(c[1] for c in costs), ends, tuple(choices))


def frontier(problem: Problem, seeds: Iterable[Sequence[int]] = ()) -> tuple[list[Candidate], int]:
    """Also how many partial plans it looked at. Those that a seed already beats are not pursued."""
    terms, block = problem.terms(), problem.block
    kept = sorted({v for value in block.inputs + block.outputs for v in problem.sources(value)})
    order = _order(len(problem.options), terms, kept)
    due: dict[int, list[Term]] = defaultdict(list)
    for term in terms:
        due[max(map(order.index, term.variables))].append(term)
    bounds: dict[tuple[int, ...], list[Candidate]] = defaultdict(list)
    for seed in seeds:
        bounds[tuple(seed[v] for v in kept)].append(candidate(problem, terms, seed))
    states: dict[tuple[int, ...], list[Point]] = {(): [(0.0, 0, ())]}
    live, looked = list[int](), 0
    for step, variable in enumerate(order):
        later = [term for k in range(step + 1, len(order)) for term in due[k]]
        known = [*live, variable]
        live = [v for v in known if v in kept or any(v in term.variables for term in later)]
        states = _extended(states, len(problem.options[variable]), due[step], known, live)
        looked += sum(map(len, states.values()))
        if bounds and set(kept) <= set(live):
            states = _pruned(states, bounds, [live.index(v) for v in kept], _least(problem, later))
    found: dict[tuple[Layout, ...], list[Point]] = defaultdict(list)
    for points in states.values():
        each = [
            (*point[:2], tuple(point[2][order.index(v)] for v in range(len(order))))
            for point in points
        ]
        found[candidate(problem, (), each[0][2]).ends] += each
    best = [Candidate(*p[:2], ends, p[2]) for ends, points in found.items() for p in _best(points)]
    return best, looked


def _order(count: int, terms: Sequence[Term], kept: Sequence[int]) -> list[int]:
    """Next comes the variable that leaves the fewest open."""
    order, neighbours = list[int](), defaultdict[int, set[int]](set)
    for term in terms:
        for variable in term.variables:
            neighbours[variable].update(term.variables)

    def left_open(variable: int) -> tuple[int, int]:
        done = {*order, variable}
        return sum(v in kept or not neighbours[v] <= done for v in done), variable

    while len(order) < count:
        order.append(min((v for v in range(count) if v not in order), key=left_open))
    return order


def _extended(
    states: dict[tuple[int, ...], list[Point]],
    count: int,
    terms: Sequence[Term],
    known: list[int],
    live: list[int],
) -> dict[tuple[int, ...], list[Point]]:
    """With each choice for the last of the `known` variables, by the choices of the `live` ones."""
    places = [(term.cost, [known.index(v) for v in term.variables]) for term in terms]
    staying, grown = [known.index(v) for v in live], defaultdict[tuple[int, ...], list[Point]](list)
    for (state, points), choice in itertools.product(states.items(), range(count)):
        chosen, seconds, size = (*state, choice), 0.0, 0
        for cost, positions in places:
            more = cost(*[chosen[k] for k in positions])
            seconds, size = seconds + more[0], size + more[1]
        key = tuple([chosen[k] for k in staying])
        grown[key] += [(t + seconds, m + size, (*path, choice)) for t, m, path in points]
    return {key: _best(points) for key, points in grown.items()}


def _least(problem: Problem, terms: Sequence[Term]) -> tuple[float, int]:
    """A bound on what these terms add."""
    single = (term for term in terms if len(term.variables) == 1)
    costs = [
        list(map(term.cost, range(len(problem.options[term.variables[0]])))) for term in single
    ]
    return sum(min(c[0] for c in each) for each in costs), sum(
        min(c[1] for c in each) for each in costs
    )


def _pruned(
    states: dict[tuple[int, ...], list[Point]],
    bounds: dict[tuple[int, ...], list[Candidate]],
    positions: Sequence[int],
    least: tuple[float, int],
) -> dict[tuple[int, ...], list[Point]]:
    def is_beaten(point: Point, rivals: Sequence[Candidate]) -> bool:
        seconds, size = point[0] + least[0], point[1] + least[1]
        return any(rival.seconds < (1 - 1e-9) * seconds and rival.size <= size for rival in rivals)

    left = {
        state: [
            p
            for p in points
            if not is_beaten(p, bounds.get(tuple(state[k] for k in positions), ()))
        ]
        for state, points in states.items()
    }
    return {state: points for state, points in left.items() if points}
