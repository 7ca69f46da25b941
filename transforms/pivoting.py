"""A loop whose step `k` takes something from row `k`, and then updates each row from that alone.

Shortest paths and transitive closures are of this kind. Many steps can be taken on one row at once,
as soon as the pivot rows have taken them.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from tuner.transforms import walk
from tuner.transforms.contraction import contract
from tuner.transforms.distribution import distribute
from tuner.transforms.expr import Buffer, Load, Var
from tuner.transforms.fusion import fuse
from tuner.transforms.ir import Alloc, Body, For, If, Let, Stmt, Store
from tuner.transforms.loops import Changing, Refusal, depth, elements
from tuner.transforms.renaming import Renamer, binders
from tuner.transforms.scope import Scope


@dataclass(frozen=True, slots=True)
class Pivoting:
    """Each iteration of `loop` runs `pivot` and then `rows`.

    Of the arrays that outlive a step and change, `pivot` uses only the row of the step's counter,
    and each iteration of `rows` only the row of its own. That may also read the pivot row of the
    arrays in `consulted`.
    """

    loop: For
    pivot: Body
    rows: For
    consulted: tuple[Buffer, ...]

    @staticmethod
    def of(loop: For, scope: Scope, names: Renamer) -> Pivoting:
        inside = list(walk.statements((loop,)))
        plain = all(isinstance(stmt, For | If | Let | Alloc | Store) for stmt in inside)
        serial = all(stmt.kind == "serial" for stmt in inside if isinstance(stmt, For))
        if not plain or not serial or depth(loop.body) < 2 or walk.loads(loop.lower, loop.upper):
            raise Refusal(f"loop {loop.var.name} does more than update rows")
        state = walk.written(loop.body) - {thing.name for thing in binders(loop.body)}
        used = walk.free((loop,)).keys() | {thing.name for thing in binders(loop.body)}
        if any(scope.sharing([name]) & used != {name} for name in walk.written(loop.body)):
            raise Refusal("the arrays may share memory")
        here = scope.inside(loop)
        apart = (distribute(s, here, names) if isinstance(s, For) else (s,) for s in loop.body)
        pivot, nests = _sorted(tuple(stmt for part in apart for stmt in part), state, loop.var)
        *before, rows = contract(pivot + fuse(nests, here, 1), here)
        if not isinstance(rows, For) or not nests:
            raise Refusal(f"loop {loop.var.name} does not end with a pass over rows")
        consulted = _consulted(rows, state, loop.var, here)
        if not _keeps_to(tuple(before), state, loop.var):
            raise Refusal(f"loop {loop.var.name} makes several passes over the rows")
        if not consulted and not state & walk.read(before):
            raise Refusal(f"loop {loop.var.name} takes no row as its pivot")
        if walk.written((rows,)) & {thing.name for thing in binders(tuple(before))}:
            raise Refusal("the rows hand something on to each other")
        changing = Changing.within((loop,), scope)
        shapes = (size for s in before if isinstance(s, Alloc) for size in s.buffer.shape)
        if walk.loads(rows.lower, rows.upper) or changing.affects(rows.lower, rows.upper, *shapes):
            raise Refusal("the rows change from step to step")
        return Pivoting(replace(loop, body=(*before, rows)), tuple(before), rows, consulted)


def is_pivoting(loop: For, scope: Scope) -> bool:
    with suppress(Refusal):
        Pivoting.of(loop, scope, Renamer((loop,), scope.overlaps))
        return True
    return False


def _keeps_to(body: Body, state: set[str], counter: Var) -> bool:
    return all(one.index[:1] == (counter,) for one in elements(body) if one.buffer.name in state)


def _consulted(rows: For, state: set[str], pivot: Var, scope: Scope) -> tuple[Buffer, ...]:
    found = []
    for one in elements((rows,)):
        if one.buffer.name in state and one.index[:1] != (rows.var,):
            reads_pivot = isinstance(one, Load) and one.index[:1] == (pivot,)
            if not reads_pivot or not scope.in_range(pivot, one.buffer.shape[0]):
                raise Refusal(f"a row uses other rows of {one.buffer.name}")
            found.append(one.buffer)
    return tuple(dict.fromkeys(found))


def _sorted(body: Body, state: set[str], counter: Var) -> tuple[Body, Body]:
    """The work on the pivot row, which must be free to go first, and the passes over all rows."""
    pivot: list[Stmt] = []
    nests: list[Stmt] = []
    for stmt in body:
        if not _keeps_to((stmt,), state, counter):
            nests.append(stmt)
        elif walk.written(nests) & walk.free([stmt]).keys() or (
            walk.written([stmt]) & walk.free(nests).keys()
        ):
            raise Refusal("a step works on its pivot after it has begun on the rows")
        else:
            pivot.append(stmt)
    if not all(isinstance(stmt, For) for stmt in nests):
        raise Refusal("a step uses rows other than its pivot")
    return tuple(pivot), tuple(nests)
