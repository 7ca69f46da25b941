"""Letting each row find its own best element, so that a search does not tie the rows together."""

from __future__ import annotations

from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import Buffer, Expr, Load, Op, is_complex
from tuner.transforms.ir import Alloc, Body, For, If, Stmt, Store
from tuner.transforms.loops import elements, exposed_buffers, relocated
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope


def by_row(loop: For, scope: Scope, names: Renamer) -> For:
    """`if x > best: best = x; at = j` in an inner loop runs on locals, and again after the row."""
    for inner in loop.body:
        for branch in inner.body if isinstance(inner, For) else ():
            if (
                isinstance(branch, If)
                and (search := _search(branch))
                and _owns(branch, loop, scope)
            ):
                return _with_locals(loop, branch, *search, names)
    return loop


def _search(branch: If) -> tuple[Store, str] | None:
    """The store of the best value, and whether that is a "maximum" or a "minimum"."""
    test = branch.condition
    if branch.otherwise or not isinstance(test, Op) or test.name not in ("less", "greater"):
        return None
    stores = [s for s in branch.then if isinstance(s, Store) and not s.index and not s.accumulate]
    if len(stores) != len(branch.then) or is_complex(test.args[0].dtype):
        return None
    low, high = test.args if test.name == "less" else test.args[::-1]
    for store in stores:
        if {low, high} == {Load(store.buffer), store.value}:
            return store, "maximum" if high == store.value else "minimum"
    return None


def _owns(branch: If, loop: For, scope: Scope) -> bool:
    """Whether the branch stores each of its scalars once, and only its test reads any."""
    cells = walk.written(branch.then)
    uses = sum(element.buffer.name in cells for element in elements([loop]))
    hidden = not cells & exposed_buffers([loop], scope.overlaps)
    return hidden and cells <= walk.free([loop]).keys() and uses == len(cells) + 1


def _with_locals(loop: For, branch: If, best: Store, extreme: str, names: Renamer) -> For:
    cells = [store.buffer for store in branch.then if isinstance(store, Store)]
    own = {cell: Buffer(names.name(cell.name), cell.dtype) for cell in cells}
    body: Body = loop.body
    for cell, local in own.items():
        body = relocated(body, cell, local, lambda index: index)
    found, so_far = Load(own[best.buffer]), Load(best.buffer)
    better: Expr = build.less(so_far, found) if extreme == "maximum" else build.less(found, so_far)
    start: list[Stmt] = [Alloc(local, span=branch.span) for local in own.values()]
    start.append(Store(found.buffer, (), build.identity(extreme, found.dtype), span=branch.span))
    keep = tuple(Store(cell, (), Load(local), span=branch.span) for cell, local in own.items())
    return replace(loop, body=(*start, *body, If(better, keep, span=branch.span)))
