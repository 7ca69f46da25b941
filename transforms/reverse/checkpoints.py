"""Binomial checkpointing (Griewank, 1992): a loop reversed from a few snapshots of its state.

With `s` snapshots and each step run at most `r` times more, `C(s + r, s)` steps can be reversed.
The schedule is worked out at run time, so the code does not depend on the number of steps.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from tuner.transforms import build, walk
from tuner.transforms.expr import INDEX, ONE, ZERO, Buffer, Expr, Load
from tuner.transforms.ir import Alloc, Block, Body, Exit, For, If, Let, Store, While
from tuner.transforms.reverse import forms
from tuner.transforms.reverse.slicing import sliced
from tuner.transforms.reverse.states import for_adjoints, guards_memory, state_of
from tuner.transforms.reverse.subject import Subject


@dataclass(frozen=True, slots=True)
class Checkpointed:
    """`state` is the size of one snapshot, in bytes."""

    forward: Body
    backward: Body
    state: int


def checkpointed(loop: For, step: Body, most: int, subject: Subject) -> Checkpointed:
    """`step` runs one iteration and its way back. At `most` so many snapshots are held."""
    names, span = subject.names, loop.span
    step = for_adjoints(step, subject)
    wanted = subject.homes(walk.free(step)) & subject.changed(*loop.body)
    advance = sliced((loop,), wanted, views=subject.views)
    advance = advance and sliced((loop,), wanted, guards_memory, subject.views)
    state = state_of(advance, subject)
    if not state:
        return Checkpointed(
            (loop,), names.copy((forms.backwards(replace(loop, body=step), names),)), 0
        )
    trips = build.maximum(build.sub(loop.upper, loop.lower), 1)
    stack = _Stack(state, build.minimum(trips, most), subject, loop)
    last = build.sub(loop.upper, 1)
    forward = *stack.opening(), *stack.push(loop.lower), *stack.running(loop, last)

    start, again = names.var("start"), names.var(loop.var.name)
    assert isinstance(advance[0], For)
    catching_up = For(
        again, start, loop.var, names.copy(advance[0].body, {loop.var: again}), span=span
    )
    body = (
        *stack.restoring(),
        Let(start, stack.latest, span=span),
        *stack.running(catching_up, loop.var),
        *step,
        If(build.equal(stack.latest, loop.var), stack.pop(), span=span),
    )
    copies = {array.name: names.name(array.name) for array in state}
    allocs = tuple(Alloc(replace(array, name=copies[array.name]), span=span) for array in state)
    back = subject.renamed((forms.backwards(replace(loop, body=body), names),), copies)
    return Checkpointed(forward, names.copy(allocs + back), sum(map(subject.costs.size, state)))


class _Stack:
    """Of snapshots, each with the iteration that it comes before."""

    def __init__(self, state: list[Buffer], room: Expr, subject: Subject, loop: For) -> None:
        self._names, self._room, self._span = subject.names, room, loop.span
        name = self._names.name
        self._saved = {a: Buffer(name("snapshots"), a.dtype, (room, *a.shape)) for a in state}
        self._times, self._top = Buffer(name("times"), INDEX, (room,)), Buffer(name("top"), INDEX)
        self.latest = Load(self._times, (Load(self._top),))

    def _set(self, cell: Buffer, value: Expr | int) -> Store:
        return Store(cell, (), build.as_expr(value), span=self._span)

    def _cell(self, hint: str, value: Expr) -> tuple[Buffer, Body]:
        cell = Buffer(self._names.name(hint), INDEX)
        return cell, (Alloc(cell, span=self._span), self._set(cell, value))

    def opening(self) -> Body:
        buffers = (*self._saved.values(), self._times, self._top)
        return *(Alloc(buffer, span=self._span) for buffer in buffers), self._set(self._top, -1)

    def push(self, time: Expr) -> Body:
        slot, span = self._names.var("slot"), self._span
        return (
            Let(slot, build.add(Load(self._top), 1), span=span),
            self._set(self._top, slot),
            Store(self._times, (slot,), time, span=span),
            *(
                forms.assigned(to, array, self._names, span, (slot,))
                for array, to in self._saved.items()
            ),
        )

    def pop(self) -> Body:
        return (self._set(self._top, build.sub(Load(self._top), 1)),)

    def restoring(self) -> Body:
        slot, span = self._names.var("slot"), self._span
        copies = (
            forms.copied(array, saved, self._names, span, (slot,))
            for array, saved in self._saved.items()
        )
        return Let(slot, Load(self._top), span=span), *(
            s for copy in copies for s in forms.in_place(copy)
        )

    def running(self, loop: For, end: Expr) -> Body:
        """The loop from the latest snapshot on, which takes those that reversing `end` needs."""
        due, making = self._cell("due", loop.lower)
        after = build.add(loop.var, 1)
        taking = *self.push(after), self._planning(due, after, end)
        body = *loop.body, If(build.equal(Load(due), after), taking, span=self._span)
        return *making, self._planning(due, loop.lower, end), replace(loop, body=body)

    def _planning(self, due: Buffer, now: Expr, end: Expr) -> If:
        """Sets `due` to the time of the next snapshot, if there is to be one before `end`."""
        names, span = self._names, self._span
        steps, free, stride = (
            build.sub(build.add(end, 1), now),
            names.var("free"),
            names.var("stride"),
        )
        (rounds, a), (reach, b), (before, c) = (
            self._cell(*pair) for pair in (("rounds", ZERO), ("reach", ONE), ("before", ONE))
        )
        label, both = names.name("enough"), build.add(free, Load(rounds))
        growing = (
            If(build.less_equal(steps, Load(reach)), (Exit(label),), span=span),
            self._set(rounds, build.add(Load(rounds), 1)),
            self._set(before, Load(reach)),
            self._set(reach, build.floordiv(build.mul(Load(reach), both), Load(rounds))),
        )
        beyond = build.floordiv(build.mul(Load(before), free), build.sub(both, 1))
        time = build.add(now, stride)
        body = (
            Let(free, build.sub(self._room, Load(self._top)), span=span),
            *a + b + c,
            Block(label, (While(growing, span=span),), span=span),
            Let(stride, build.minimum(Load(before), build.sub(steps, beyond)), span=span),
            If(build.less(time, end), (self._set(due, time),), span=span),
        )
        has_room = build.less(build.add(Load(self._top), 1), self._room)
        return If(build.all_of(has_room, build.less(2, steps)), body, span=span)
