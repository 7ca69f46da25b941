"""Has each value that the way back reads either kept or remade, whichever costs less."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace

from tuner.transforms import walk
from tuner.transforms.expr import Buffer, Var
from tuner.transforms.ir import Body, For, Stmt
from tuner.transforms.loops import addressed
from tuner.transforms.reverse import choice, forms
from tuner.transforms.reverse.remaking import Locals
from tuner.transforms.reverse.subject import Subject
from tuner.transforms.reverse.tapes import Tapes, recorded
from tuner.transforms.scope import Scope

_PER_BYTE = 2.5
"""The cost of writing a tape and reading it back, in additions."""
_FOR_SCALARS = 4
_WHEN_LEAN = 1e4
_MOST_STAGES = 24


@dataclass(frozen=True, slots=True)
class Kept:
    """`making` defines the tapes, before the loop or branch. The last two are for the record."""

    making: Body
    forward: Body
    backward: Body
    held: tuple[Var | Buffer, ...]
    remade: tuple[Var | Buffer, ...]
    peak: int = 0


def on_tapes(
    own: Locals, backward: Body, loop: For | None, scope: Scope, subject: Subject, lean: bool
) -> Kept | None:
    """For a block whose values go out of scope. None if one can be neither kept nor remade."""
    forward = own.with_snapshots(())
    tapes, pointed = Tapes(forward, loop, scope, subject), addressed(forward + backward)

    def keeping(thing: Var | Buffer) -> float | None:
        if not tapes.tape(thing, thing.name in pointed):
            return None
        weight = (1 if getattr(thing, "shape", ()) else _FOR_SCALARS) * (_WHEN_LEAN if lean else 1)
        return _PER_BYTE * weight * subject.costs.size(thing)

    demand = own.used_by(backward)
    values = own.values(demand, keeping)
    names = list(values)
    problem = choice.Problem(tuple(values.values()), (frozenset(map(names.index, demand)),))
    if not (chosen := choice.cheapest(problem)):
        return None
    held, remade = ([names[k] for k in sorted(each[0])] for each in (chosen.held, chosen.remade))
    forward = own.with_snapshots(held)
    backward = forms.on_demand(own.replay(set(remade)) + backward, own.aliases)
    making = own.entry_copies(backward)
    loads: dict[str, Stmt] = {}
    pointed = addressed(forward + backward)
    for thing in map(own.thing, held):
        if not (tape := tapes.tape(thing, thing.name in pointed)):
            return None
        forward, backward, load = recorded(thing, tape, forward, backward, subject)
        making += tuple(replace(stmt, span=_origin(thing, own).span) for stmt in tape.making)
        loads |= {thing.name: load} if load else {}
    stored, again = (tuple(map(own.thing, each)) for each in (held, remade))
    return Kept(making, forward, forms.on_demand(backward, loads), stored, again)


def _origin(thing: Var | Buffer, own: Locals) -> Stmt:
    return next(s for s in own.with_snapshots([thing.name]) if walk.defined(s) == thing)


def in_scope(own: Locals, backward: Body, subject: Subject, budget: int | None) -> Kept:
    """For a block that its way back follows at once. Without a budget, all is kept."""
    everything = sorted(own.used_by(backward))
    if budget is None or not everything:
        held = tuple(map(own.thing, everything))
        return Kept((), own.with_snapshots(everything), backward, held, ())
    stages, costs = _stages(backward, own), subject.costs
    values = own.values(everything, lambda _: 0.0)
    names, alive = list(values), iter(costs.profile(backward, subject.views))
    problem = choice.Problem(
        tuple(values.values()),
        tuple(frozenset(map(names.index, own.used_by(stage))) for stage in stages),
        tuple(costs.profile(own.with_snapshots(()), subject.views)),
        tuple(max(itertools.islice(alive, len(stage))) for stage in stages),
    )
    chosen = choice.keeping_all(problem)
    if choice.peak(problem, chosen) > budget:
        chosen = choice.cheapest(problem, budget) or choice.smallest(problem) or chosen
    result: list[Stmt] = []
    for stage, numbers in zip(stages, chosen.remade, strict=True):
        stage = own.replay({names[k] for k in numbers}) + stage
        views = {name: view for name, view in own.aliases.items() if name not in subject.volatile}
        result += forms.on_demand(stage, views)

    def things(numbers: Iterable[int]) -> tuple[Var | Buffer, ...]:
        return tuple(own.thing(names[k]) for k in sorted(numbers))

    forward = own.with_snapshots(names[k] for k in chosen.held[0])
    remade = things(frozenset[int]().union(*chosen.remade))
    return Kept(
        (), forward, tuple(result), things(chosen.held[0]), remade, choice.peak(problem, chosen)
    )


def _stages(backward: Body, own: Locals) -> list[Body]:
    """A stage for each statement that reads an array of the block, unless those are very many."""
    starts = [
        position
        for position, stmt in enumerate(backward)
        if any(getattr(own.thing(name), "shape", ()) for name in own.used_by([stmt]))
    ]
    ends = sorted({0, *starts, *(k + 1 for k in starts)} - {len(backward)})
    ends = [*ends[:: -(-len(ends) // _MOST_STAGES)], len(backward)]
    return [backward[start:stop] for start, stop in itertools.pairwise(ends)]
