"""The values that must not be made again, because one last bit of theirs decides something.

The same expression may round differently in two places: fused or not, vectorised or not.
"""

from __future__ import annotations

from tuner.transforms import build, walk
from tuner.transforms.expr import Address, Buffer, Const, Expr, Load, Op, is_inexact, is_integer
from tuner.transforms.ir import Body, Check, For, Reduce, Stmt
from tuner.transforms.reverse.activity import mentioned, reached, results
from tuner.transforms.reverse.preparing import EXTREMES


def fragile(body: Body) -> set[str]:
    """Those made of floats that become subscripts, or of comparisons that expect ties."""
    inside = [stmt for stmt in walk.statements(body) if not isinstance(stmt, Check)]
    extremes = {s.out.name for s in inside if isinstance(s, Reduce) and s.accumulate in EXTREMES}
    sources: dict[str, set[str]] = {}
    for stmt in inside:
        for name in _exact(stmt):
            sources.setdefault(name, set()).update(mentioned(*walk.expressions(stmt)))
    steering = reached(mentioned(*(one for stmt in inside for one in _subscripts(stmt))), sources)
    found: set[str] = set()
    for stmt in inside:
        exprs, exact = walk.expressions(stmt), _exact(stmt)
        placing = walk.subexpressions(*(exprs if exact & steering else _subscripts(stmt)))
        deciding = [node for node in placing if _from_floats(node) and is_integer(node.dtype)]
        deciding += (node for node in walk.subexpressions(*exprs) if _expects_ties(node, extremes))
        found |= (exact or mentioned(*deciding)) if deciding else set()
    return found


def _exact(stmt: Stmt) -> set[str]:
    return {thing.name for thing in results(stmt) if not is_inexact(thing.dtype)}


def _subscripts(stmt: Stmt) -> list[Expr]:
    """And extents and bounds."""
    nodes = walk.subexpressions(*walk.expressions(stmt))
    found = [at for node in nodes if isinstance(node, Load | Address) for at in node.index]
    found += walk.expressions(stmt) if isinstance(stmt, For) else getattr(stmt, "index", ())
    return [*found, *(made.shape if isinstance(made := walk.defined(stmt), Buffer) else ())]


def _from_floats(node: Expr) -> bool:
    return isinstance(node, Op) and is_inexact(node.args[0].dtype)


def _expects_ties(node: Expr, extremes: set[str]) -> bool:
    if not isinstance(node, Op) or node.name not in build.COMPARISONS or not _from_floats(node):
        return False
    if node.name in ("equal", "not_equal"):
        return not any(isinstance(arg, Const) for arg in node.args)
    return not extremes.isdisjoint(mentioned(node))
