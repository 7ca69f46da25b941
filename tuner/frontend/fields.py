"""The attributes of objects made in the function, and variables that are declared `nonlocal`.

A field is a plain value until it is assigned under run-time control flow. From the next attempt
on it lives in cells, which are allocated where its object is made.
"""

from __future__ import annotations

from dataclasses import replace

from tuner.frontend import merge
from tuner.frontend.builder import Builder, Restart
from tuner.frontend.values import Array, Instance, Maybe, Refusal, Scalar, Value, describe, parts
from tuner.transforms.expr import POINTER, Load

_HINT = "give it a number or an array of the same type beforehand"


def new(b: Builder, site: object, made: Value = None) -> Instance:
    return Instance(made, {}, b.var("object"), b.clock, site, b.hole())


def get(b: Builder, owner: Instance, name: str) -> Value:
    if name in owner.cells:
        return merge.value_in(b, b.lessons.fields[owner.site, name], iter(owner.cells[name]), name)
    value, assigned = owner.fields[name], owner.assigned.get(name, 0)
    if any(parts(value)) and any(owner.born < start < assigned < end for start, end in b.closed):
        raise _learn(b, owner, name, value)  # It was computed in a block that has ended.
    return value


def put(b: Builder, owner: Instance, name: str, value: Value) -> None:
    if owner.copied:
        problem = "an object is changed after it was put into a list or chosen at run time"
        raise Refusal(problem, "make a new one")
    certain = b.certain_since(owner.born) and all(b.left[k] < owner.born for k in b.jumps)
    if name not in owner.fields and not certain:
        raise Refusal(f"`{name}` is first assigned inside a loop or a branch", _HINT)
    kind = b.lessons.fields.get((owner.site, name))
    if kind is None and not certain:
        raise _learn(b, owner, name, owner.fields[name], value)
    if kind is None:
        owner.fields[name], owner.assigned[name] = value, b.tick()
        return
    if merge.Merger(b, 0).join(kind, _kind_of(b, name, value)) != kind:
        raise _learn(b, owner, name, value)
    if name not in owner.cells:
        with b.into(owner.hole):
            owner.cells[name] = [b.alloc(name, dtype) for dtype in merge.cell_types(kind)]
        owner.fields[name] = None
    for cell, expr in zip(owner.cells[name], merge.contents(b, kind, value), strict=True):
        b.kept_pointers += cell.dtype == POINTER
        b.store(Load(cell), expr)


def _learn(b: Builder, owner: Instance, name: str, *values: Value) -> Restart:
    kind, merger = b.lessons.fields.get((owner.site, name)), merge.Merger(b, 0)
    for value in values:
        found = _kind_of(b, name, value)
        kind = found if kind is None else merger.join(kind, found)
    b.lessons.fields[owner.site, name] = kind
    return Restart()


def _kind_of(b: Builder, name: str, value: Value) -> merge.Kind:
    """In terms of the inputs alone, so that it means the same in the next attempt."""
    match value:
        case None:
            return merge.Fixed(None)
        case Scalar() | Array():
            return merge.Merger(b, 0).opened(value)
        case Maybe():
            return merge.MaybeKind(_kind_of(b, name, value.value), value.absent)
        case tuple():
            kind = merge.Merger(b, b.clock).opened(value)
            assert isinstance(kind, merge.TupleKind)
            return replace(kind, items=tuple(_kind_of(b, name, item) for item in value))
    b.lessons.wants_boxes = True
    raise Refusal(f"`{name}` is {describe(value)}, and is assigned in a loop or a branch", _HINT)
