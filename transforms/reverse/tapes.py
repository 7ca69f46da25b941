"""Where a value made inside a loop or a branch is kept for the way back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tuner.transforms import build, walk
from tuner.transforms.bounds import hull
from tuner.transforms.expr import INDEX, ZERO, Address, Buffer, Expr, Load, Var
from tuner.transforms.ir import Alias, Alloc, Body, Check, For, Let, Scan, Stmt, Store
from tuner.transforms.reverse import forms
from tuner.transforms.reverse.activity import mentioned
from tuner.transforms.reverse.subject import Subject
from tuner.transforms.scope import Scope


@dataclass(frozen=True, slots=True)
class Tape:
    """`making` goes before the loop. Each iteration's value is at `buffer[row]`.

    If `is_flat`, the values differ in size, and lie end to end.
    """

    making: Body
    buffer: Buffer
    row: forms.Index
    is_flat: bool = False


class Tapes:
    """For the block `forward`: the body of `loop`, or else an arm of a branch."""

    def __init__(self, forward: Body, loop: For | None, scope: Scope, subject: Subject) -> None:
        self._forward, self._loop, self._facts, self._subject = forward, loop, scope.facts, subject
        self._local = {thing.name for stmt in forward if (thing := walk.defined(stmt))}
        self._changing = self._local | subject.changed(*forward) | subject.volatile

    def tape(self, thing: Var | Buffer, is_addressed: bool) -> Tape | None:
        """None if its size cannot be known beforehand."""
        name, shape = self._subject.names.name(f"tape_{thing.name}"), getattr(thing, "shape", ())
        loop, lead, row = self._loop, list[Expr](), forms.Index()
        if loop:
            lead, row = [build.sub(loop.upper, loop.lower)], (build.sub(loop.var, loop.lower),)
        ranges = {loop.var: (loop.lower, loop.upper)} if loop else {}
        widest = [hull(extent, ranges, upper=True) for extent in shape]
        known = [x for x in widest if x is not None and self._local.isdisjoint(mentioned(x))]
        if len(known) == len(shape) and (not is_addressed or known[1:] == list(shape[1:])):
            extents = tuple(self._facts.maximum(extent, ZERO) for extent in lead + known)
            if not is_addressed or extents[len(lead) + 1 :] == shape[1:]:
                buffer = Buffer(name, thing.dtype, extents)
                return Tape((Alloc(buffer),), buffer, row)
        return self._flat(name, thing, loop) if loop and isinstance(thing, Buffer) else None

    def _flat(self, name: str, array: Buffer, loop: For) -> Tape | None:
        names, size = self._subject.names, build.product(build.maximum(n, 0) for n in array.shape)
        steering = tuple(self._steering())
        if not self._local.isdisjoint(walk.free([*steering, Let(Var(""), size)])):
            return None
        trips, step = (
            build.maximum(build.sub(loop.upper, loop.lower), 0),
            build.sub(loop.var, loop.lower),
        )
        starts, total = (
            Buffer(names.name("starts"), INDEX, (build.add(trips, 1),)),
            names.var("total"),
        )
        following = Store(starts, (build.add(step, 1),), build.add(Load(starts, (step,)), size))
        counting = names.copy((replace(loop, body=(*steering, following)),))
        buffer = Buffer(name, array.dtype, (total,))
        making = (
            Alloc(starts),
            Store(starts, (ZERO,), ZERO),
            *counting,
            Let(total, Load(starts, (trips,))),
        )
        return Tape((*making, Alloc(buffer)), buffer, (Load(starts, (step,)),), is_flat=True)

    def _steering(self) -> Iterator[Stmt]:
        """The variables and checks of the block that depend on nothing that the loop changes."""
        unknown = set(self._changing)
        for stmt in self._forward:
            used = self._subject.homes(mentioned(*walk.expressions(stmt)))
            if isinstance(stmt, Let | Check) and not used & unknown:
                unknown -= {stmt.var.name} if isinstance(stmt, Let) else set()
                yield stmt


def recorded(
    thing: Var | Buffer, tape: Tape, forward: Body, backward: Body, subject: Subject
) -> tuple[Body, Body, Stmt | None]:
    """The two blocks, of which the first now fills the tape and the second reads it.

    The second may lack a definition, which is then given too.
    """
    names, made = subject.names, next(stmt for stmt in forward if walk.defined(stmt) == thing)
    span = made.span
    if isinstance(thing, Var):
        saving = Store(tape.buffer, tape.row, thing, span=span)
        return (*forward, saving), backward, Let(thing, Load(tape.buffer, tape.row), span=span)
    if not thing.shape:
        saving_cell = forms.assigned(tape.buffer, thing, names, span, tape.row)
        loading = forms.copied(thing, tape.buffer, names, span, tape.row)
        return (*forward, saving_cell), backward, loading
    filling = forms.in_place(made)
    if isinstance(made, Scan):
        own = replace(thing, name=names.name(thing.name))
        filling = replace(made, out=own), forms.assigned(thing, own, names, span)
    view: Body = (Alias(thing, Address(tape.buffer, tape.row), span=span),) if tape.is_flat else ()
    forward = tuple(new for s in forward for new in (view + filling if s is made else (s,)))
    if tape.is_flat:
        return forward, backward, view[0]

    def in_row(index: forms.Index) -> forms.Index:
        return tape.row + index

    forward, backward = (forms.moved(b, thing, tape.buffer, in_row) for b in (forward, backward))
    return forward, backward, None
