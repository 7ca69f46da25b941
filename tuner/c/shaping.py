"""From the statements of a nest, as they were read, to the `Nest` that is compiled."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace

from tuner.c import integers, syntax
from tuner.c.delinearising import Splitter
from tuner.c.parsing import Cursor
from tuner.c.places import Places
from tuner.c.statements import Reader
from tuner.c.syntax import (
    INDEX,
    Apply,
    Array,
    Assign,
    Body,
    Declare,
    Element,
    Expr,
    Name,
    Nest,
    NotUnderstood,
    Number,
    Rebind,
)
from tuner.c.usage import Range, Usage

_MOST_STATEMENTS = 400


def nest_of(cursors: Sequence[Cursor], where: Range, usage: Usage) -> Nest:
    """Raises `NotUnderstood`."""
    places, line = Places(usage), cursors[0].extent.start.line
    reader = Reader(places, cursors, lambda declaration: usage.is_read_later(declaration, where))
    body = _without_cells(reader.block(*cursors), places)
    if sum(1 for _ in syntax.statements(body)) > _MOST_STATEMENTS:
        raise NotUnderstood(line, f"it has over {_MOST_STATEMENTS} statements")
    moved = {stmt.pointer for stmt in syntax.statements(body) if isinstance(stmt, Rebind)}
    early = syntax.exposed(body, set())

    def is_seen(name: str) -> bool:
        if name not in places.declarations:
            return True
        is_carried = name in early and usage.repeats(where)
        return is_carried or usage.is_read_later(places.declarations[name], where)

    variables = [name for name in places.outside if name in places.scalars or name in moved]
    changed = [
        name
        for name in variables
        if name in {*syntax.assigned(body), *reader.uncountable} and is_seen(name)
    ]
    body = integers.without_dead(body, changed)
    read = syntax.mentioned(*(x for s in syntax.statements(body) for x in syntax.expressions(s)))
    if reader.uncountable & read.union(changed):
        raise NotUnderstood(
            line, "the last value of a counter is used, and a `break` or a step decides it"
        )
    draft = Nest(body, places.arrays, places.scalars, places.outside, (), tuple(changed))
    steady = set(places.outside) - {*syntax.assigned(body), *syntax.written(draft)}
    body = integers.substituted(body, {*early, *changed}, steady)
    scalars = steady.intersection(places.scalars)
    body = integers.Exact(scalars, usage.wraps).block(body)
    body, arrays = _with_axes(body, places.arrays, Splitter(scalars), line)
    return _closed(replace(draft, body=body, arrays=arrays))


def _without_cells(body: Body, places: Places) -> Body:
    """A scalar in memory that the nest only reads is passed by value."""
    kin, stored = syntax.families(body, places.arrays), syntax.assigned(body)
    plain = {
        name
        for name in places.cells
        if name not in stored and len(kin[name]) == 1 and not places.arrays[name].is_walked
    }
    for name in plain:
        places.scalars[name], places.outside[name] = (
            places.arrays.pop(name).dtype,
            places.cells[name],
        )
        places.declarations.pop(name, None)

    def by_value(expr: Expr) -> Expr:
        return (
            Name(expr.array, expr.dtype)
            if isinstance(expr, Element) and expr.array in plain
            else expr
        )

    return syntax.everywhere(body, by_value)


def _with_axes(
    body: Body, arrays: dict[str, Array], splitter: Splitter, line: int
) -> tuple[Body, dict[str, Array]]:
    kin, shaped, pitches = syntax.families(body, arrays), dict[str, Array](), {}
    every = (x for stmt in syntax.statements(body) for x in syntax.expressions(stmt))
    elements = [part for part in syntax.parts(*every) if isinstance(part, Element)]
    local = {stmt.array for stmt in syntax.statements(body) if isinstance(stmt, Declare)}
    for name, array in arrays.items():
        members = [arrays[one] for one in kin[name]]
        if len({(one.dtype, *map(_constant, one.extents[1:])) for one in members}) > 1:
            raise NotUnderstood(line, "pointers to different types of rows are exchanged")
        if name in local and (len(members) > 1 or array.is_walked):
            raise NotUnderstood(line, "an array of its own is reached through a pointer")
        extents = (array.extents[0] if len(members) == 1 else None, *array.extents[1:])
        array = replace(array, extents=extents, is_walked=any(one.is_walked for one in members))
        own = (one.index[0] for one in elements if one.array in kin[name])
        if len(extents) == 1 and name not in local and len(found := splitter.pitches(own)) > 1:
            pitches[name], strides = found, tuple(pitch.as_expression() for pitch in found)
            shaped[name] = Array(array.dtype, (None,) * len(found), strides)
        else:
            shaped[name] = replace(
                array, strides=tuple(_product(extents[k + 1 :]) for k in range(len(extents)))
            )

    def split(expr: Expr) -> Expr:
        if isinstance(expr, Element) and expr.array in pitches:
            return replace(expr, index=splitter.split(expr.index[0], pitches[expr.array]))
        return expr

    return syntax.everywhere(body, split), shaped


def _constant(extent: Expr | None) -> object:
    return extent.value if isinstance(extent, Number) else None


def _product(extents: Sequence[Expr | None]) -> Expr:
    factors = [extent for extent in extents if extent is not None] or [Number(1)]
    return functools.reduce(lambda a, b: Apply("*", (a, b), INDEX), factors)


def _closed(nest: Nest) -> Nest:
    """With what it must be given, and a value for those of its own scalars that need one."""
    known: set[str] = set()
    early = syntax.exposed(nest.body, known) | (set(nest.changed) - known)
    shapes = (x for one in nest.arrays.values() for x in (*one.extents, *one.strides) if x)
    wanted = early | syntax.mentioned(*shapes)
    given = tuple(
        name
        for name in nest.outside
        if name in wanted and (name in nest.arrays or name in nest.scalars)
    )
    every = (x for stmt in syntax.statements(nest.body) for x in syntax.expressions(stmt))
    names = dict.fromkeys(part for part in syntax.parts(*every) if isinstance(part, Name))
    unset = (name for name in names if name.name in early and name.name not in nest.outside)
    start = tuple(Assign(name, syntax.cast(Number(0), name.dtype)) for name in unset)
    return replace(nest, body=start + nest.body, given=given)
