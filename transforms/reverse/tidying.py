"""Adjoints as someone would write them by hand, so that they fuse like any other arrays."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    ONE,
    TRUE,
    ZERO,
    Buffer,
    Const,
    Expr,
    Load,
    Op,
    Var,
    is_float,
)
from tuner.transforms.ir import Axes, Body, Let, Map, Reduce, Stmt, Store, Update
from tuner.transforms.loops import addressed
from tuner.transforms.renaming import Renamer
from tuner.transforms.reverse import forms, rules
from tuner.transforms.reverse.activity import Activity
from tuner.transforms.reverse.preparing import SUMS
from tuner.transforms.reverse.subject import is_adjoint


def versioned(body: Body, names: Renamer, activity: Activity) -> Body:
    """`single_assignments` in every block, so that old contents are there without being copied."""
    inner = (walk.map_bodies(stmt, lambda one: versioned(one, names, activity)) for stmt in body)
    return single_assignments(tuple(inner), names, lambda one: bool(one.shape) and one in activity)


def single_assignments(
    body: Body, names: Renamer, is_chosen: Callable[[Buffer], bool] = lambda x: is_adjoint(x.name)
) -> Body:
    """Each write to all of one of the block's own chosen arrays defines a new array instead."""
    result: list[Stmt] = []
    renamed: dict[str, str] = {}
    origins: dict[str, str] = {}
    constants: dict[str, Expr | None] = {}
    """The arrays that no view has been taken of, and the value of all their elements, if one."""
    for stmt in body:
        (stmt,) = walk.Substitution({}, renamed).body((stmt,)) if renamed else (stmt,)
        if isinstance(stmt, Store | Update) and stmt.buffer.name in constants:
            old = stmt.buffer.name
            new = replace(stmt.buffer, name=names.name(old))
            if definition := _redefinition(stmt, new, constants[old], names):
                origins[new.name] = origins.get(old, old)
                renamed[origins[new.name]], stmt = new.name, definition
        constants |= dict.fromkeys(walk.written([stmt]) & constants.keys())
        for name in addressed([stmt]):
            constants.pop(name, None)
        if isinstance(stmt, Map | Reduce) and is_chosen(stmt.out):
            is_uniform = isinstance(stmt, Map) and isinstance(stmt.value, Const)
            constants[stmt.out.name] = stmt.value if is_uniform else None
        result.append(stmt)
    return tuple(result)


def _redefinition(
    stmt: Store | Update, new: Buffer, constant: Expr | None, names: Renamer
) -> Map | Reduce | None:
    if stmt.accumulate and stmt.accumulate not in SUMS:
        return None
    every: Axes = stmt.axes if isinstance(stmt, Update) else ()
    extents, axes = dict(every), list[tuple[Var, Expr]]()
    for at, size in zip(stmt.index, new.shape, strict=True):
        if size == ONE and at == ZERO:
            axes.append((names.var("i"), ONE))
        elif isinstance(at, Var) and extents.pop(at, None) == size:
            axes.append((at, size))
        else:
            return None
    over = tuple(axis for axis in extents.items() if axis[1] != ONE)
    single = {var: ZERO for var, extent in extents.items() if extent == ONE}
    value, mask = (walk.substitute(x, single) for x in (stmt.value, getattr(stmt, "mask", TRUE)))
    old = constant or Load(stmt.buffer, stmt.index)
    if over:
        if not stmt.accumulate or not constant or mask != TRUE:
            return None
        return Reduce(new, tuple(axes), over, stmt.accumulate, constant, value, span=stmt.span)
    if mask != TRUE and not is_adjoint(new.name):
        return None
    value = rules.plus(old, value) if stmt.accumulate else value
    return Map(new, tuple(axes), build.choose(mask, value, old), span=stmt.span)


def with_variables(body: Body) -> Body:
    """Scalars that are defined once become variables, or constants. Sums of one term are plain."""
    writers = (s for s in walk.statements(body) if not isinstance(s, Map) and not walk.bodies(s))
    changing = walk.written(writers) | addressed(body)
    known: dict[Expr, Expr] = {}

    def fold(node: Expr) -> Expr:
        if isinstance(node, Op) and is_float(node.dtype) and node.name in ("add", "multiply"):
            return (rules.plus if node.name == "add" else rules.times)(*node.args)
        if isinstance(node, Op) and node.name == "equal":
            a, b = node.args
            if isinstance(a, Const) and isinstance(b, Const):
                return build.const(a.value == b.value, BOOL)
        return known.get(node, node) if isinstance(node, Load | Var) else node

    def looked_up(node: Expr) -> Expr:
        return known.get(node, node)

    def is_ours(stmt: Stmt) -> bool:
        return any(is_adjoint(name) for name in walk.written([stmt]) | walk.read([stmt]))

    def rule(stmt: Stmt) -> Body:
        step = fold if is_ours(stmt) and not walk.bodies(stmt) else looked_up
        stmt = walk.map_parts(stmt, lambda expr: walk.rewrite(expr, step))
        if isinstance(stmt, Let) and isinstance(stmt.value, Const) and stmt.var.dtype != INDEX:
            known[stmt.var] = stmt.value
        if isinstance(stmt, Map) and not stmt.axes and stmt.out.name not in changing:
            var = Var(stmt.out.name, stmt.out.dtype)
            known[Load(stmt.out)] = stmt.value if isinstance(stmt.value, Const | Var) else var
            return (Let(var, stmt.value, span=stmt.span),)
        if isinstance(stmt, Store | Update) and stmt.accumulate == "add":
            is_plain = isinstance(stmt, Store) or forms.is_injective(stmt.index, stmt.axes)
            if is_plain and is_adjoint(stmt.buffer.name):
                value = rules.plus(Load(stmt.buffer, stmt.index), stmt.value)
                return (replace(stmt, value=value, accumulate=None),)
        return (stmt,)

    def block(stmts: Body) -> Body:
        return tuple(walk.map_bodies(new, block) for stmt in stmts for new in rule(stmt))

    return block(body)
