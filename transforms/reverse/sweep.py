"""The way there and the way back, for blocks, loops and branches.

A statement's way back is right for memory as the statement left it. Each block then sees to what
its later statements and iterations overwrite, and to its own values going out of scope.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from tuner.transforms import build, dependences, walk
from tuner.transforms.expr import BOOL, FALSE, TRUE, Buffer, Load
from tuner.transforms.ir import (
    Alias,
    Alloc,
    Block,
    Body,
    Exit,
    For,
    If,
    Let,
    Stmt,
    Store,
    Update,
    While,
)
from tuner.transforms.reverse import forms, jumps, keeping, rules, states
from tuner.transforms.reverse.adjoints import adjoint_of
from tuner.transforms.reverse.checkpoints import checkpointed
from tuner.transforms.reverse.deferring import with_products_deferred
from tuner.transforms.reverse.keeping import Kept
from tuner.transforms.reverse.remaking import Locals
from tuner.transforms.reverse.snapshots import Snapshots, unfollowed
from tuner.transforms.reverse.subject import Subject
from tuner.transforms.reverse.task import Note, Policy
from tuner.transforms.reverse.tidying import single_assignments
from tuner.transforms.scope import Scope, nested, scoped

_WORTH_CHECKPOINTS = 4
"""A tape must be so many times the size of one snapshot."""


@dataclass(frozen=True, slots=True)
class _Part:
    """If `is_early`, the way back is right for memory as it was before the way there."""

    forward: Body
    backward: Body = ()
    is_early: bool = False
    notes: tuple[Note, ...] = ()


class Sweep:
    def __init__(self, subject: Subject, policy: Policy) -> None:
        self._subject, self._names, self._policy = subject, subject.names, policy

    def whole(
        self, body: Body, seed: Body, tail: Body, scope: Scope, inputs: dict[str, Stmt]
    ) -> tuple[Kept, tuple[Note, ...]]:
        """The way back begins with `seed` and ends with `tail`. `inputs` defines their adjoints."""
        own, backward, notes = self._reversed(body, None, scope, True)
        backward = self._with_adjoints(seed + backward + tail, own, inputs)
        return keeping.in_scope(own, backward, self._subject, self._policy.budget), notes

    # Blocks

    def _reversed(
        self, body: Body, loop: For | None, scope: Scope, once: bool
    ) -> tuple[Locals, Body, tuple[Note, ...]]:
        """`once` says that no tape is made of the block's tapes."""
        subject = self._subject
        body = jumps.opened(body, subject.activity.touches, self._names)
        parts = [self._statement(stmt, here, once) for stmt, here in scoped(body, scope)]
        forward: Body = ()
        readers = []
        for part in parts:
            since = len(forward) + (0 if part.is_early else len(part.forward))
            forward += part.forward
            readers += [(part.backward, since)] if part.backward else []
        subject.costs.learn(forward)
        snapshots = Snapshots(forward, loop, scope, subject)
        for reader in readers:
            snapshots.reserve(*reader)
        backward = tuple(stmt for reader in readers[::-1] for stmt in snapshots.frozen(*reader))
        notes = tuple(note for part in parts for note in part.notes)
        return Locals(forward, snapshots, subject), backward, notes

    def _with_adjoints(
        self, backward: Body, own: Locals, more: dict[str, Stmt] | None = None
    ) -> Body:
        """Those of the block's own values start at zero, just before they are first used."""
        subject, definitions = self._subject, dict(more or {})
        for stmt in own.with_snapshots(()):
            if (thing := walk.defined(stmt)) and thing in subject.activity:
                adjoint = subject.adjoint(thing)
                definitions[adjoint.name] = (
                    Alias(adjoint, subject.pointer(stmt.address), span=stmt.span)
                    if isinstance(stmt, Alias)
                    else forms.filled(adjoint, rules.zero(adjoint.dtype), self._names, stmt.span)
                )
        return single_assignments(forms.on_demand(backward, definitions), self._names)

    def _there_and_back(self, body: Body, scope: Scope) -> tuple[Body, tuple[Note, ...]]:
        own, backward, notes = self._reversed(body, None, scope, True)
        kept = keeping.in_scope(own, self._with_adjoints(backward, own), self._subject, None)
        return kept.forward + kept.backward, notes

    def _taped(
        self, body: Body, loop: For | None, scope: Scope, once: bool
    ) -> tuple[Kept, tuple[Note, ...]]:
        """If a value can be neither kept nor remade, the whole block runs again."""
        subject, lean = self._subject, self._policy.lean
        own, backward, notes = self._reversed(body, loop, scope, once)
        backward = self._with_adjoints(backward, own)
        if kept := keeping.on_tapes(own, backward, loop, scope, subject, lean):
            return kept, notes
        span = body[0].span
        if not subject.is_repeatable(*body):
            raise unfollowed(span)
        both, notes = self._there_and_back(body, scope)
        again = self._names.copy(states.detached(both, scope, subject, span))
        whole = (If(TRUE, body, span=span),)
        snapshots = Snapshots(whole, loop, scope, subject)
        backward = snapshots.frozen(again, 0)
        kept = keeping.on_tapes(
            Locals(whole, snapshots, subject), backward, loop, scope, subject, lean
        )
        if not kept:
            raise unfollowed(span)
        return kept, notes

    # Statements

    def _statement(self, stmt: Stmt, scope: Scope, once: bool) -> _Part:
        if isinstance(stmt, Alloc | Alias | While) or not self._subject.activity.touches(stmt):
            return _Part((stmt,))
        if isinstance(stmt, For):
            return self._loop(stmt, scope, once)
        if isinstance(stmt, If):
            return self._branch(stmt, scope, once)
        if isinstance(stmt, Block):
            return self._open_ended(stmt, scope)
        return _Part(
            (stmt,), adjoint_of(stmt, scope, self._subject), isinstance(stmt, Store | Update)
        )

    def _branch(self, branch: If, scope: Scope, once: bool) -> _Part:
        (then, notes), (other, more) = (
            self._taped(arm, None, inside, once) for arm, inside in nested(branch, scope)
        )
        forward = replace(branch, then=then.forward, otherwise=other.forward)
        backward = replace(branch, then=then.backward, otherwise=other.backward)
        back = self._names.copy((backward,)) if then.backward or other.backward else ()
        return _Part((*then.making, *other.making, forward), back, notes=notes + more)

    def _loop(self, loop: For, scope: Scope, once: bool) -> _Part:
        subject, inside = self._subject, scope.inside(loop)
        kept, inner = self._taped(loop.body, loop, inside, False)
        subject.costs.learn(kept.making)
        tapes = [stmt.buffer for stmt in kept.making if isinstance(stmt, Alloc)]
        is_known = all(subject.costs.value(n) is not None for tape in tapes for n in tape.shape)
        size = sum(map(subject.costs.size, tapes)) if is_known else None
        if once and (saving := self._checkpointed(loop, inside, size)):
            return saving
        back = replace(loop, body=kept.backward)
        if self._has_order(back, scope):
            back = forms.backwards(back, self._names)
        notes = (Note(loop.span, size), *(note for note in inner if note.is_repeated))
        forward = *kept.making, replace(loop, body=kept.forward)
        backward = (back,) if self._policy.lean else with_products_deferred(back, subject)
        return _Part(forward, self._names.copy(backward) if back.body else (), notes=notes)

    def _has_order(self, loop: For, scope: Scope) -> bool:
        if any(isinstance(stmt, Alias) for stmt in walk.statements(loop.body)):
            return True
        return dependences.kind(replace(loop, body=forms.as_loops(loop.body)), scope) == "serial"

    def _checkpointed(self, loop: For, inside: Scope, tape: int | None) -> _Part | None:
        subject, policy = self._subject, self._policy
        if policy.longest is None or (tape is not None and tape <= policy.longest):
            return None
        if not subject.is_repeatable(loop):
            return None
        step, inner = self._there_and_back(loop.body, inside)
        made = checkpointed(loop, step, policy.snapshots, subject)
        is_nested = any(note.state is not None for note in inner)
        if tape is not None and tape <= _WORTH_CHECKPOINTS * made.state and not is_nested:
            return None
        return _Part(made.forward, made.backward, notes=(Note(loop.span, tape, made.state), *inner))

    def _open_ended(self, block: Block, scope: Scope) -> _Part:
        """The length of its tape is not known beforehand, so that is made by a second run."""
        subject = self._subject
        counted = jumps.counted(block, subject.activity.touches, self._names)
        part = self._loop(counted.loop, scope, True)
        reads = subject.homes(walk.free(part.backward))
        if len(part.forward) == 1 and reads.isdisjoint(subject.changed(block)):
            return _Part(counted.counting, part.backward, notes=part.notes)
        if not subject.is_repeatable(block):
            return self._to_its_bound(block, scope)
        again = states.detached(part.forward + part.backward, scope, subject, block.span)
        notes = replace(part.notes[0], is_repeated=True), *part.notes[1:]
        return _Part(counted.counting, self._names.copy(again), True, notes)

    def _to_its_bound(self, block: Block, scope: Scope) -> _Part:
        """A `for` that cannot be run twice idles after its `break`, and has a tape to match."""
        (loop,), span = block.body, block.span
        if not isinstance(loop, For):
            raise unfollowed(span)
        goes, test = Buffer(self._names.name("goes"), BOOL), self._names.var("goes", BOOL)
        stop = Store(goes, (), FALSE, span=span), Exit(block.label)
        body = walk.rewrite_statements(loop.body, lambda s: stop if s == stop[1] else (s,))
        step = jumps.without_exits(replace(block, body=body), self._names)
        idling = replace(loop, body=(Let(test, Load(goes), span=span), If(test, step, span=span)))
        part = self._loop(idling, scope, False)
        start = Alloc(goes, span=span), Store(goes, (), build.const(True, BOOL), span=span)
        return replace(part, forward=start + part.forward)
