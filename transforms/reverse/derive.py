"""From a program that computes an objective to one that also computes its gradients."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import replace

from tuner.transforms import aliasing, build, walk
from tuner.transforms.bounds import Facts
from tuner.transforms.errors import Unsupported
from tuner.transforms.expr import Buffer, Var
from tuner.transforms.inline import inline
from tuner.transforms.ir import Alloc, Body, Check, Program, Return, Stmt, Store
from tuner.transforms.renaming import Renamer
from tuner.transforms.reverse import forms, rules
from tuner.transforms.reverse.activity import Activity
from tuner.transforms.reverse.fragile import fragile
from tuner.transforms.reverse.leftovers import (
    without_copies,
    without_first_fills,
    without_held_slices,
    without_idle_clearing,
)
from tuner.transforms.reverse.pointers import without_pointers
from tuner.transforms.reverse.preparing import prepared
from tuner.transforms.reverse.slicing import sliced
from tuner.transforms.reverse.subject import Subject, is_repeatable
from tuner.transforms.reverse.sweep import Sweep
from tuner.transforms.reverse.task import Derived, Policy, Task
from tuner.transforms.reverse.tidying import versioned, with_variables
from tuner.transforms.scope import Scope
from tuner.transforms.simplify import structure


def differentiate(program: Program, task: Task, policy: Policy) -> Derived:
    """Raises `Unsupported` for what has no derivative."""
    names = Renamer.of_everything(program.body)
    program = replace(program, body=names.distinct(program.body))
    repeatable = functools.partial(is_repeatable, task=task)
    sizing, body = without_pointers(program, task.heap, repeatable, names)
    body = names.distinct(body)
    activity = Activity(body, task)
    activity.require_rules()
    doubts = tuple(_doubts(activity, task))
    scope = _scope(program)
    body = versioned(body, names, activity)
    body, pinned = prepared(body, task, scope, names)
    subject = Subject(body, task, pinned | fragile(body), names)
    scope = replace(scope, overlaps=subject.overlaps)

    end = next(
        k for k, s in enumerate(body) if isinstance(s, Store) and s.buffer.name == task.objective
    )
    objective, span = walk.targets(body[end])[0], body[end].span
    seed = Store(subject.adjoint(objective), (), build.const(1, objective.dtype), span=span)
    tail, inputs = _tail(body[end + 1 :], program, subject)
    seeding = (seed,) if objective in subject.activity else ()
    kept, notes = Sweep(subject, policy).whole(body[: end + 1], seeding, tail, scope, inputs)

    def is_needed(stmt: Stmt) -> bool:
        return isinstance(stmt, Return | Check) or not repeatable(stmt)

    body = names.distinct(structure((*sizing, *kept.forward, *kept.backward)))
    body = without_idle_clearing(body, scope)
    for _ in range(2):
        program = replace(program, body=sliced(with_variables(body), task.heap, is_needed))
        program = inline(replace(program, overlaps=aliasing.renewed(program)))
        body = without_copies(without_first_fills(program.body))
        overlaps = aliasing.renewed(replace(program, body=body))
        body = without_held_slices(body, Scope(overlaps=overlaps))
    program = replace(program, body=body)
    program = replace(program, overlaps=aliasing.renewed(program))
    ranges = tuple(replace(scan, keeps_loads=False) for scan in program.ranges)
    held, remade = (
        tuple(subject.costs.size(thing) for thing in things if getattr(thing, "shape", ()))
        for things in (kept.held, kept.remade)
    )
    program = replace(program, ranges=ranges)
    return Derived(program, tuple(subject.pullbacks), notes, doubts, held, remade, kept.peak)


def _scope(program: Program) -> Scope:
    extents = (size for buffer in program.parameters for size in buffer.shape)
    sizes = tuple(dict.fromkeys(size for size in extents if isinstance(size, Var)))
    return functools.reduce(Scope.assuming, program.guards, Scope(Facts(sizes)))


def _tail(tail: Body, program: Program, subject: Subject) -> tuple[Body, dict[str, Stmt]]:
    """With the inputs' adjoints in place of the gradients' buffers, and their definitions."""
    given: tuple[Var | Buffer, ...] = (*program.words, *program.parameters)
    inputs = {thing.name: thing for thing in given}
    adjoints = {new: subject.adjoint(inputs[name]) for name, new in subject.task.gradients.items()}
    definitions: dict[str, Stmt] = {
        adjoint.name: forms.filled(adjoint, rules.zero(adjoint.dtype), subject.names, tail[-1].span)
        for adjoint in adjoints.values()
    }
    rest = tuple(s for s in tail if not (isinstance(s, Alloc) and s.buffer.name in adjoints))
    renaming = walk.Substitution({}, {name: adjoint.name for name, adjoint in adjoints.items()})
    return renaming.body(rest), definitions


def _doubts(activity: Activity, task: Task) -> Iterator[str]:
    """A gradient that is zero only because of a jump is an error if all are, and else a warning."""
    flat = activity.flat()
    for name, span in flat.items():
        problem = (
            f"`{task.labels[name]}` reaches the result only through a comparison, a rounding or "
            "an index, so its gradient is zero wherever it has one"
        )
        if not activity.is_smooth:
            raise Unsupported(span, problem, "use a smooth form of this step")
        yield f"{span.path}:{span.line}: {problem}"
