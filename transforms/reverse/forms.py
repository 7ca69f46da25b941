"""Small statements and conversions that the passes of differentiation share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.errors import Span
from tuner.transforms.expr import ONE, TRUE, ZERO, Address, Buffer, Expr, Load, Var
from tuner.transforms.ir import (
    Alloc,
    Axes,
    Body,
    Call,
    For,
    If,
    Map,
    Reduce,
    Scan,
    Stmt,
    Store,
    Update,
)
from tuner.transforms.renaming import Renamer

Index = tuple[Expr, ...]


def axes_over(shape: Iterable[Expr], names: Renamer) -> Axes:
    return tuple((names.var("i"), extent) for extent in shape)


def index_of(axes: Axes) -> Index:
    return tuple(ZERO if extent == ONE else var for var, extent in axes)


def shape_of(axes: Axes) -> Index:
    return tuple(extent for _, extent in axes)


def corner(buffer: Buffer) -> Index:
    return (ZERO,) * len(buffer.shape)


def filled(buffer: Buffer, value: Expr, names: Renamer, span: Span) -> Map:
    return Map(buffer, axes_over(buffer.shape, names), value, span=span)


def copied(new: Buffer, old: Buffer, names: Renamer, span: Span, row: Index = ()) -> Map:
    """A new array with the elements of `old[row]`."""
    axes = axes_over(new.shape, names)
    return Map(new, axes, Load(old, (*row, *index_of(axes))), span=span)


def assigned(
    target: Buffer, source: Buffer, names: Renamer, span: Span, row: Index = ()
) -> Store | Update:
    """`target[row] = source`."""
    axes = axes_over(source.shape, names)
    return update(target, axes, (*row, *index_of(axes)), Load(source, index_of(axes)), span)


def update(
    target: Buffer, axes: Axes, index: Index, value: Expr, span: Span, accumulate: str | None = None
) -> Store | Update:
    if axes:
        return Update(target, axes, index, value, TRUE, accumulate, span=span)
    return Store(target, index, value, accumulate, span=span)


def nest(axes: Axes, body: Body, span: Span) -> Body:
    for var, extent in reversed(axes):
        if extent == ONE:
            body = walk.Substitution({var: ZERO}).body(body)
        else:
            body = (For(var, ZERO, extent, body, span=span),)
    return body


def in_place(stmt: Stmt) -> Body:
    """A statement that makes an array, as one that fills it."""
    if not isinstance(stmt, Map | Reduce):
        return () if isinstance(stmt, Alloc) else (stmt,)
    index, span = index_of(stmt.axes), stmt.span
    if isinstance(stmt, Map):
        return (update(stmt.out, stmt.axes, index, stmt.value, span),)
    step = Update(stmt.out, stmt.axes + stmt.over, index, stmt.value, TRUE, stmt.accumulate)
    return update(stmt.out, stmt.axes, index, stmt.initial, span), replace(step, span=span)


def as_loops(body: Body) -> Body:
    """Loops that touch the same elements under the same counters, for questions of dependence."""

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, Scan):
            stmt = Map(stmt.out, stmt.axes, stmt.value)
        if isinstance(stmt, Map | Reduce):
            return Alloc(stmt.out), *as_loops(in_place(stmt))
        if not isinstance(stmt, Update):
            return (stmt,)
        inner: Body = (Store(stmt.buffer, stmt.index, stmt.value, stmt.accumulate),)
        inner = inner if stmt.mask == TRUE else (If(stmt.mask, inner),)
        for var, extent in reversed(stmt.axes):
            inner = (For(var, ZERO, extent, inner),)
        return inner

    return walk.rewrite_statements(body, rule)


def backwards(loop: For, names: Renamer) -> For:
    var = names.var(loop.var.name)
    mirrored = build.sub(build.add(loop.lower, loop.upper, -1), var)
    return replace(loop, var=var, body=walk.Substitution({loop.var: mirrored}).body(loop.body))


def on_demand(body: Body, definitions: Mapping[str, Stmt]) -> Body:
    """The statements, with each of the definitions that they use just before its first use."""
    waiting, result = dict(definitions), list[Stmt]()

    def add(stmt: Stmt) -> None:
        for name in walk.free([stmt]) if waiting else ():
            if name in waiting:
                add(waiting.pop(name))
        result.append(stmt)

    for stmt in body:
        add(stmt)
    return tuple(result)


def moved(body: Body, old: Buffer, new: Buffer, place: Callable[[Index], Index]) -> Body:
    """The statements with `new[place(index)]` for every `old[index]`."""

    def element(node: Expr) -> Expr:
        if isinstance(node, Load | Address) and node.buffer == old:
            return type(node)(new, place(node.index))
        return node

    def rule(stmt: Stmt) -> Body:
        stmt = walk.map_parts(stmt, lambda expr: walk.rewrite(expr, element))
        if isinstance(stmt, Store | Update) and stmt.buffer == old:
            return (replace(stmt, buffer=new, index=place(stmt.index)),)
        if isinstance(stmt, Call):
            return (walk.map_parts(stmt, lambda same: same, lambda b: new if b == old else b),)
        return (stmt,)

    return walk.rewrite_statements(body, rule)


def sole_counter(subscript: Expr, counters: set[Var]) -> tuple[Var, int] | None:
    """The counter and its factor, if the subscript is a multiple of just one, plus a constant."""
    terms, _ = build.linear(subscript)
    moving = [atom for atom in terms if walk.variables(atom) & counters]
    if len(moving) == 1 and isinstance(moving[0], Var):
        return moving[0], terms[moving[0]]
    return None


def is_injective(index: Index, axes: Axes) -> bool:
    """Whether different points are sure to name different elements."""
    extents = {var: extent for var, extent in axes if extent != ONE}
    told = set()
    for subscript in index:
        wrapped = getattr(subscript, "name", "") == "wrap" and walk.operands(subscript)
        found = sole_counter(wrapped[0] if wrapped else subscript, set(extents))
        if found and (not wrapped or (abs(found[1]), wrapped[1]) == (1, extents[found[0]])):
            told.add(found[0])
    return told == set(extents)
