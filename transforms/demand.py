"""Whether all that a program computes from an array is sure to be needed.

Rewrites drop work that nothing needs, as the rest of `x[at]` is in `x[at][:3]`. An index that is
no longer loaded cannot be tested where it is loaded, though the original would raise for it.
"""

from __future__ import annotations

from collections.abc import Iterator

from tuner.transforms import build, walk
from tuner.transforms.expr import ONE, TRUE, Address, Buffer, Expr, Load, Op, Var
from tuner.transforms.ir import Alias, Body, Check, Let, Map, Reduce, Scan, Stmt, Store, Update


def is_all_needed(array: Buffer, body: Body, later: frozenset[str] = frozenset()) -> bool:
    """Of the array IR as it was traced: whether each load of the array counts towards an effect.

    `later` names what the statements after the body use whole.
    """
    needed: set[str] = set()
    checked = {stmt.condition for stmt in body if isinstance(stmt, Check)}
    for stmt in reversed(body):
        if walk.leaves([stmt]):
            needed.clear()
        if not all(is_all_needed(array, inner, later | needed) for inner in walk.bodies(stmt)):
            return False
        exprs = _counting(stmt, needed, later)
        sure = {node for expr in exprs for node in _surely_evaluated(expr)}
        own = walk.loads(*walk.expressions(stmt))
        if any(load.buffer.name == array.name and load not in sure for load in own):
            return False
        needed.update(_used_whole(sure, stmt, checked))
    return True


def _counting(stmt: Stmt, needed: set[str], later: frozenset[str]) -> tuple[Expr, ...]:
    """Those of its expressions that no rewrite can do without, at any point of its axes."""
    match stmt:
        case Let(var=var):
            counts = var.name in needed
        case Map(out=out) | Reduce(out=out) | Scan(out=out):
            counts = out.name in needed
        case Store(buffer=target) | Update(buffer=target):
            counts = not target.shape or target.name in needed or target.name in later
        case _:
            counts = not isinstance(stmt, Check)
    if counts and isinstance(stmt, Update) and stmt.mask != TRUE:
        return (stmt.mask,)
    return walk.expressions(stmt) if counts else ()


def _surely_evaluated(expr: Expr) -> Iterator[Expr]:
    yield expr
    is_choice = isinstance(expr, Op) and expr.name in ("select", "choose")
    for operand in walk.operands(expr)[: 1 if is_choice else None]:
        yield from _surely_evaluated(operand)


def _used_whole(nodes: set[Expr], stmt: Stmt, checked: set[Expr]) -> Iterator[str]:
    axes = getattr(stmt, "axes", ()) + getattr(stmt, "over", ())
    moving = {var: extent for var, extent in axes if extent != ONE}

    def same(a: Expr, b: Expr) -> bool:
        return a == b or build.equal(a, b) in checked or build.equal(b, a) in checked

    for node in nodes:
        if isinstance(node, Var):
            yield node.name
        elif isinstance(node, Address) and not isinstance(stmt, Alias):
            yield node.buffer.name
        elif isinstance(node, Load):
            sizes = zip(node.index, node.buffer.shape, strict=True)
            along = [(at, size) for at, size in sizes if size != ONE]
            once = len(along) == len(moving) and {at for at, _ in along} == moving.keys()
            if once and all(same(size, moving[at]) for at, size in along):
                yield node.buffer.name
