"""Traversal and rewriting of expressions and statements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import assert_never

from tuner.transforms import build
from tuner.transforms.expr import Address, Affine, Buffer, Const, Expr, Load, Op, Var
from tuner.transforms.ir import (
    Alias,
    Alloc,
    Axes,
    Block,
    Body,
    Call,
    Check,
    Exit,
    For,
    If,
    Let,
    Map,
    Reduce,
    Region,
    Return,
    Scan,
    Stmt,
    Store,
    Update,
    While,
)

# Expressions


def operands(expr: Expr) -> tuple[Expr, ...]:
    # Not `match`, which is several times slower, and this is the compiler's hottest function.
    if type(expr) is Op:
        return expr.args
    if type(expr) is Load or type(expr) is Address:
        return expr.index
    return tuple([atom for atom, _ in expr.terms]) if type(expr) is Affine else ()


def with_operands(expr: Expr, new: tuple[Expr, ...]) -> Expr:
    match expr:
        case Const() | Var():
            return expr
        case Affine(terms=terms, constant=constant):
            factors = (factor for _, factor in terms)
            return build.weighted_sum(zip(new, factors, strict=True), constant)
        case Op(name=name, dtype=dtype):
            return build.op(name, new, dtype)
        case Load(buffer=buffer) | Address(buffer=buffer):
            return type(expr)(buffer, new)
        case _:
            assert_never(expr)


def subexpressions(*exprs: Expr) -> Iterator[Expr]:
    """Every node, parents first and left to right. Shapes of buffers are not entered."""
    stack = list(exprs[::-1])
    while stack:
        expr = stack.pop()
        yield expr
        if type(expr) is not Var and type(expr) is not Const:
            stack += operands(expr)[::-1]


def count_nodes(*exprs: Expr) -> int:
    return sum(1 for _ in subexpressions(*exprs))


def loads(*exprs: Expr) -> list[Load]:
    return [node for node in subexpressions(*exprs) if isinstance(node, Load)]


def variables(*exprs: Expr) -> set[Var]:
    return {node for node in subexpressions(*exprs) if isinstance(node, Var)}


def rewrite(expr: Expr, rule: Callable[[Expr], Expr]) -> Expr:
    """Applies `rule` to every node, children first."""
    old = operands(expr)
    if old:
        new = tuple([rewrite(operand, rule) for operand in old])
        if any(a is not b for a, b in zip(old, new, strict=True)):
            expr = with_operands(expr, new)
    return rule(expr)


def geometry(buffer: Buffer) -> tuple[Expr, ...]:
    return buffer.shape + (buffer.strides or ())


class Substitution:
    """Replaces variables and renames buffers, in the shapes of buffers too."""

    def __init__(self, values: Mapping[Var, Expr], names: Mapping[str, str] | None = None) -> None:
        self._values, self._names = values, names or {}
        self._buffers: dict[Buffer, Buffer] = {}

    def expr(self, expr: Expr) -> Expr:
        # Not `rewrite`: with `i` mapped to `i - 1`, `i + 1` folds to `i`, which must then stay.
        old = operands(expr)
        new = tuple([self.expr(operand) for operand in old])
        expr = self._node(expr)
        changed = any(a is not b for a, b in zip(old, new, strict=True))
        return with_operands(expr, new) if changed else expr

    def buffer(self, buffer: Buffer) -> Buffer:
        if buffer not in self._buffers:
            changed = replace(
                buffer,
                name=self._names.get(buffer.name, buffer.name),
                shape=tuple(map(self.expr, buffer.shape)),
                strides=buffer.strides and tuple(map(self.expr, buffer.strides)),
            )
            self._buffers[buffer] = buffer if changed == buffer else changed
        return self._buffers[buffer]

    def body(self, body: Body) -> Body:
        """Where a variable that the body itself binds maps to a variable, it is renamed."""
        return tuple(
            map_bodies(map_parts(stmt, self.expr, self.buffer, self._binder), self.body)
            for stmt in body
        )

    def _binder(self, var: Var) -> Var:
        renamed = self._values.get(var, var)
        assert isinstance(renamed, Var), f"{var.name} is bound inside the rewritten body"
        return renamed

    def _node(self, expr: Expr) -> Expr:
        if isinstance(expr, Var):
            return self._values.get(expr, expr)
        if isinstance(expr, Load | Address):
            buffer = self.buffer(expr.buffer)
            return expr if buffer == expr.buffer else type(expr)(buffer, expr.index)
        return expr


def substitute(expr: Expr, values: Mapping[Var, Expr]) -> Expr:
    return Substitution(values).expr(expr)


# Statements

_NESTING = (For, While, Block, Region)


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    if isinstance(stmt, _NESTING):
        return (stmt.body,)
    return (stmt.then, stmt.otherwise) if isinstance(stmt, If) else ()


def map_bodies(stmt: Stmt, change: Callable[[Body], Body]) -> Stmt:
    if isinstance(stmt, _NESTING):
        return replace(stmt, body=change(stmt.body))
    if isinstance(stmt, If):
        return replace(stmt, then=change(stmt.then), otherwise=change(stmt.otherwise))
    return stmt


def statements(body: Iterable[Stmt]) -> Iterator[Stmt]:
    """Every statement at any depth, in the order written."""
    stack = list(body)[::-1]
    while stack:
        stmt = stack.pop()
        yield stmt
        for inner in reversed(bodies(stmt)):
            stack.extend(reversed(inner))


def rewrite_statements(body: Body, rule: Callable[[Stmt], Iterable[Stmt]]) -> Body:
    """Replaces every statement by what `rule` gives for it, innermost first."""
    return tuple(
        new
        for stmt in body
        for new in rule(map_bodies(stmt, lambda inner: rewrite_statements(inner, rule)))
    )


def _extents(axes: Axes) -> tuple[Expr, ...]:
    return tuple(extent for _, extent in axes)


def expressions(stmt: Stmt) -> tuple[Expr, ...]:
    """What the statement itself evaluates, without its bodies."""
    match stmt:
        case Store():
            return (*stmt.index, stmt.value)
        case For():
            return stmt.lower, stmt.upper
        case Let():
            return (stmt.value,)
        case Alloc():
            return geometry(stmt.buffer)
        case Alias():
            return (stmt.address, *geometry(stmt.buffer))
        case If() | Check():
            return (stmt.condition,)
        case Call():
            return stmt.args
        case Return():
            return stmt.values
        case Map() | Scan():
            return (*_extents(stmt.axes), stmt.value)
        case Reduce():
            return (*_extents(stmt.axes + stmt.over), stmt.initial, stmt.value)
        case Update():
            return (*_extents(stmt.axes), *stmt.index, stmt.value, stmt.mask)
        case While() | Block() | Exit() | Region():
            return ()
        case _:
            assert_never(stmt)


def map_parts(
    stmt: Stmt,
    expr: Callable[[Expr], Expr],
    buffer: Callable[[Buffer], Buffer] = lambda same: same,
    binder: Callable[[Var], Var] = lambda same: same,
) -> Stmt:
    """Changes the statement's own expressions, buffers and bound variables, not its bodies."""

    def each(exprs: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(map(expr, exprs))

    def axes(old: Axes) -> Axes:
        return tuple((binder(var), expr(extent)) for var, extent in old)

    match stmt:
        case Let():
            return replace(stmt, var=binder(stmt.var), value=expr(stmt.value))
        case Alloc():
            return replace(stmt, buffer=buffer(stmt.buffer))
        case Alias():
            return replace(stmt, buffer=buffer(stmt.buffer), address=expr(stmt.address))
        case Store():
            target = buffer(stmt.buffer)
            return replace(stmt, buffer=target, index=each(stmt.index), value=expr(stmt.value))
        case For():
            var = binder(stmt.var)
            return replace(stmt, var=var, lower=expr(stmt.lower), upper=expr(stmt.upper))
        case If() | Check():
            return replace(stmt, condition=expr(stmt.condition))
        case Call():
            reads, writes = tuple(map(buffer, stmt.reads)), tuple(map(buffer, stmt.writes))
            return replace(stmt, args=each(stmt.args), reads=reads, writes=writes)
        case Return():
            return replace(stmt, values=each(stmt.values))
        case Map() | Scan():
            return replace(stmt, out=buffer(stmt.out), axes=axes(stmt.axes), value=expr(stmt.value))
        case Reduce():
            shaped = replace(stmt, out=buffer(stmt.out), axes=axes(stmt.axes), over=axes(stmt.over))
            return replace(shaped, initial=expr(stmt.initial), value=expr(stmt.value))
        case Update():
            placed = replace(stmt, buffer=buffer(stmt.buffer), axes=axes(stmt.axes))
            return replace(
                placed, index=each(stmt.index), value=expr(stmt.value), mask=expr(stmt.mask)
            )
        case While() | Block() | Exit() | Region():
            return stmt
        case _:
            assert_never(stmt)


def rewrite_expressions(body: Body, rule: Callable[[Expr], Expr]) -> Body:
    """Applies `rule` to every node of every expression in the body."""
    return rewrite_statements(body, lambda s: (map_parts(s, lambda e: rewrite(e, rule)),))


def defined(stmt: Stmt) -> Var | Buffer | None:
    """What the statement names for the rest of its block."""
    if isinstance(stmt, Let):
        return stmt.var
    if isinstance(stmt, Alloc | Alias):
        return stmt.buffer
    return stmt.out if isinstance(stmt, Map | Reduce | Scan) else None


def counters(stmt: Stmt) -> tuple[Var, ...]:
    """The variables that the statement binds within itself."""
    if isinstance(stmt, For):
        return (stmt.var,)
    if isinstance(stmt, Reduce):
        return tuple(var for var, _ in stmt.axes + stmt.over)
    return tuple(var for var, _ in stmt.axes) if isinstance(stmt, Map | Scan | Update) else ()


def targets(stmt: Stmt) -> tuple[Buffer, ...]:
    """The buffers that the statement itself writes."""
    if isinstance(stmt, Store | Update):
        return (stmt.buffer,)
    if isinstance(stmt, Map | Reduce | Scan):
        return (stmt.out,)
    return stmt.writes if isinstance(stmt, Call) else ()


def written(body: Iterable[Stmt]) -> set[str]:
    """The names of the buffers that the statements write, at any depth."""
    return {buffer.name for stmt in statements(body) for buffer in targets(stmt)}


def read(body: Iterable[Stmt]) -> set[str]:
    """The names of the buffers that are loaded from or pointed to. Accumulating is not reading."""
    return {
        node.buffer.name
        for stmt in statements(body)
        for node in subexpressions(*expressions(stmt))
        if isinstance(node, Load | Address)
    }


def free(body: Iterable[Stmt]) -> dict[str, Var | Buffer]:
    """What the statements use without defining it, by name, in order of first use."""
    used: dict[str, Var | Buffer] = {}
    bound: set[str] = set()

    def note(nodes: Iterable[Expr | Buffer]) -> None:
        for node in nodes:
            thing = node.buffer if isinstance(node, Load | Address) else node
            if isinstance(thing, Var | Buffer) and thing.name not in used:
                used[thing.name] = thing
                if isinstance(thing, Buffer):
                    note(subexpressions(*geometry(thing)))

    for stmt in statements(body):
        bound.update(thing.name for thing in (defined(stmt), *counters(stmt)) if thing)
        note(targets(stmt))
        note(subexpressions(*expressions(stmt)))
    return {name: thing for name, thing in used.items() if name not in bound}


def leaves(body: Iterable[Stmt]) -> bool:
    """Whether control may jump out of the statements, other than by a failed check."""
    inside = list(statements(body))
    labels = {stmt.label for stmt in inside if isinstance(stmt, Block)}
    return any(
        isinstance(stmt, Return) or (isinstance(stmt, Exit) and stmt.label not in labels)
        for stmt in inside
    )
