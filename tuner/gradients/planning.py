"""Finds the quickest way to differentiate a program within a limit on memory."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tuner.gradients.errors import MemoryLimitError
from tuner.gradients.memory import Footprint, footprint, with_checks
from tuner.reports.quantities import counted, size
from tuner.runtime.interface import Request
from tuner.runtime.pullbacks import PULL
from tuner.transforms import build, recipe
from tuner.transforms.cut import assemble, cut
from tuner.transforms.ir import Body, Program
from tuner.transforms.lower import lower
from tuner.transforms.machine import Machine
from tuner.transforms.reverse.derive import differentiate
from tuner.transforms.reverse.task import Derived, Note, Policy, Pullback, Task
from tuner.transforms.subgraph import Subgraph
from tuner.transforms.templates import templates_for

_TIGHTENINGS = 3
_MOST_SNAPSHOTS = 1 << 12


@dataclass(frozen=True, slots=True)
class Planned:
    """`room` is what the limit leaves for arrays whose sizes are known beforehand."""

    derived: Derived
    policy: Policy
    limit: int | None = None
    room: int | None = None

    def requests(self, own: Sequence[Request]) -> tuple[Request, ...]:
        return *own, *(_request(own, pullback) for pullback in self.derived.pullbacks)

    def lines(self, memory: Footprint) -> Iterator[str]:
        derived = self.derived
        peak = f"peak memory: {size(memory.known)} ({memory.known} bytes), gradients included"
        peak += ", and arrays whose sizes depend on the data" if memory.open else ""
        yield peak + ("" if self.limit is None else f"; the limit is {size(self.limit)}")
        for verb, sizes in (("stored", derived.held), ("recomputed", derived.remade)):
            if sizes:
                yield f"{verb} for the way back: {counted(len(sizes), 'array')}, {size(sum(sizes))}"
        for note in dict.fromkeys(derived.loops):
            how = _described(note, self.policy.snapshots)
            yield f"loop at {Path(note.span.path).name}:{note.span.line}: {how}"
        yield from derived.doubts


def _described(note: Note, snapshots: int) -> str:
    tape = "a tape" if note.tape is None else f"a tape of {size(note.tape)}"
    again = "counted, run again, and " * note.is_repeated
    if note.state is None:
        return f"{again}reversed with {'no tape' if note.tape == 0 else tape}"
    kept = f"up to {counted(snapshots, 'snapshot')} of {size(note.state)}"
    return f"{again}reversed from {kept if note.state else 'its inputs'}, in place of {tape}"


def _request(own: Sequence[Request], pullback: Pullback) -> Request:
    call = own[pullback.routine]
    arguments = (
        "tuple",
        ("constant", call.function),
        ("constant", pullback.active),
        call.form,
        call.form,
    )
    return Request(PULL, ("tuple", arguments, ("dict", ()), ("tuple",)))


def cautious(subgraph: Subgraph, machine: Machine) -> tuple[recipe.Recipe, Body]:
    """The recipe that a plan leaves room for."""
    return recipe.adapt(templates_for(machine)[0], subgraph, machine)


def _installed_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def plan(program: Program, task: Task, limit: int | None, machine: Machine) -> Planned:
    """Raises `MemoryLimitError` if no plan fits.

    Without a limit, tapes that would crowd the machine are checkpointed all the same.
    """
    if limit is None:
        derived, most = differentiate(program, task, Policy()), _installed_bytes() // 2
        if sum(note.tape or 0 for note in derived.loops) > most:
            with suppress(MemoryLimitError):
                return plan(program, task, most, machine)
        return Planned(derived, Policy())
    planner = _Planner(program, task, limit, machine)
    policy = next(planner.fitting(), None)
    if policy is None:
        least = planner.least
        raise MemoryLimitError(program.name, limit, least.known, bool(least.open))
    derived, memory = planner.tried(policy)
    guards = (build.equal(word, task.samples[word.name]) for word in memory.words)
    limited = replace(derived.program, guards=(*derived.program.guards, *guards))
    if memory.open:
        limited = with_checks(limited, task.samples, (limit - memory.known) // memory.open)
    return Planned(
        replace(derived, program=limited), policy, limit, memory.known if memory.open else limit
    )


class _Planner:
    """Tries policies from the quickest to the smallest."""

    def __init__(self, program: Program, task: Task, limit: int, machine: Machine) -> None:
        self._program, self._task, self._limit, self._machine = program, task, limit, machine
        self._derived: dict[Policy, Derived] = {}
        self._footprints: dict[tuple[Program, bool], Footprint] = {}

    @property
    def least(self) -> Footprint:
        """Of the policies that are tried whatever the limit."""
        return min((self.tried(policy)[1] for policy in _LAST_RESORTS), key=lambda one: one.known)

    def tried(self, policy: Policy) -> tuple[Derived, Footprint]:
        if (common := replace(policy, apart=False)) not in self._derived:
            self._derived[common] = differentiate(self._program, self._task, common)
        derived = self._derived[common]
        if (key := (derived.program, policy.apart)) not in self._footprints:
            program, subgraphs = cut(lower(derived.program), policy.apart)
            whole = assemble(program, [cautious(one, self._machine)[1] for one in subgraphs])
            self._footprints[key] = footprint(whole, self._task.samples, self._machine.threads)
        return derived, self._footprints[key]

    def _excess(self, policy: Policy) -> int:
        return self.tried(policy)[1].known - self._limit

    def fitting(self) -> Iterator[Policy]:
        for lean in (False, True):
            tapes = [note.tape for note in self.tried(Policy(lean=lean))[0].loops]
            if all(tape is not None and tape <= self._limit for tape in tapes):
                yield from self._within_budget(Policy(lean=lean))
                yield from self._within_budget(Policy(lean=lean, apart=True))
        for longest in (self._limit // 2, 0):
            yield from map(self._filled, self._within_budget(Policy(lean=True, longest=longest)))
        yield from (self._filled(policy) for policy in _LAST_RESORTS if self._excess(policy) <= 0)

    def _within_budget(self, policy: Policy) -> Iterator[Policy]:
        """The ILP foresees neither fusion nor shared slots, so its budget is adjusted."""
        budget = self._limit
        for _ in range(1 + _TIGHTENINGS):
            if (excess := self._excess(policy)) <= 0:
                yield policy
                return
            if policy.budget is not None:
                modelled = self.tried(policy)[0].modelled
                if modelled > policy.budget:
                    return
                budget = modelled - excess
            policy = replace(policy, budget=budget)

    def _filled(self, policy: Policy) -> Policy:
        """With as many snapshots as there is room for."""
        derived, memory = self.tried(policy)
        each = sum(note.state + 8 for note in derived.loops if note.state)
        spare = (self._limit - memory.known) // (2 if memory.open else 1)
        more = min(spare // each, _MOST_SNAPSHOTS) if each else 0
        while more > 0:
            fuller = replace(policy, snapshots=1 + more)
            used = self.tried(fuller)[1].known - memory.known
            if used <= spare:
                return fuller
            more = min(more - 1, more * spare // used)
        return policy


_LAST_RESORTS = [
    replace(policy, apart=apart)
    for policy in (Policy(), Policy(0, True), Policy(0, True, 0))
    for apart in (False, True)
]


def within_room(
    program: Program,
    subgraphs: Sequence[Subgraph],
    bodies: Sequence[Body],
    samples: Mapping[str, Any],
    machine: Machine,
    room: int,
) -> set[int]:
    """The subgraphs that must give up their recipes for the cautious one, whose scratch fits."""

    def fits(chosen: Sequence[Body]) -> bool:
        memory = footprint(assemble(program, chosen), samples, machine.threads)
        return memory.known <= room and memory.open <= unbounded

    current = [cautious(subgraph, machine)[1] for subgraph in subgraphs]
    unbounded = footprint(assemble(program, current), samples, machine.threads).open
    refused: set[int] = set()
    for k, body in enumerate(() if fits(bodies) else bodies):
        if fits(trial := [*current[:k], body, *current[k + 1 :]]):
            current = trial
        else:
            refused.add(k)
    return refused
