"""Drawing into a product the elementwise nests before and after it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.expr import ZERO, Buffer, Expr, Load, Op, Var
from tuner.transforms.ir import Alloc, Body, Stmt, Store
from tuner.transforms.loops import coefficient, obstacle, wrapped
from tuner.transforms.operations import MATHS
from tuner.transforms.renaming import Renamer
from tuner.transforms.scope import Scope, map_nested
from tuner.transforms.steps.products import Nest, Product, counters, limits


def gathered(
    before: Body, stmt: Stmt, after: Body, scope: Scope
) -> tuple[Body, Product, Body] | None:
    """The product that a statement is, and what is left around it."""
    nest = Nest.of(stmt)
    product = Product.of(nest, scope) if nest else None
    if nest is None or product is None:
        return None
    fewer, richer = with_prologues(before, nest, after, scope)
    if richer != nest and (joined := Product.of(richer, scope)):
        before, product = fewer, joined
    if before and (joined := _with_initial(product, before[-1], scope)):
        before, product = before[:-1], joined
    allocs = next((k for k, one in enumerate(after) if not isinstance(one, Alloc)), len(after))
    sized = not walk.loads(*(size for one in after[:allocs] for size in walk.expressions(one)))
    if sized and after[allocs:] and (joined := _with_epilogue(product, after[allocs], scope)):
        before, after, target = before + after[:allocs], after[allocs + 1 :], product.store.buffer
        in_place = joined.epilogue is not None and joined.epilogue.buffer == target
        transient = not in_place and is_private(target, before, after, scope)
        product = replace(joined, transient=transient)
    return before, product, after


def absorbed(body: Body, scope: Scope, names: Renamer, wanted: Callable[[Store], bool]) -> Body:
    """`t = a @ b; c = rest + t` becomes `c = rest; c += a @ b`, where the second is `wanted`."""
    done: Body = ()
    while body:
        stmt, body = body[0], body[1:]
        following = Nest.of(body[0]) if body else None
        found = following and wanted(following.store) and gathered(done, stmt, body, scope)
        if found and (nests := _added_in_place(found[1], scope, names)):
            allocation = Alloc(found[1].store.buffer)
            done, body = (*(one for one in found[0] if one != allocation), *nests), found[2]
        else:
            done += (map_nested(stmt, scope, lambda inner, at: absorbed(inner, at, names, wanted)),)
        scope = scope.after(stmt)
    return done


def _added_in_place(product: Product, scope: Scope, names: Renamer) -> Body | None:
    store, last, target = product.store, product.epilogue, product.target
    zero = build.const(0, target.dtype)
    if not last or not product.transient or product.cuts or product.initial != zero:
        return None
    if scope.sharing([last.buffer.name]) & walk.read([store]) or last.buffer.dtype != target.dtype:
        return None
    old, adding = Load(last.buffer, last.index), ("add", "sum")
    value = build.op("add", (old, last.value)) if last.accumulate in adding else last.value
    if store.accumulate not in adding or last.accumulate not in (None, *adding):
        return None
    match value:
        case Op(name="add", args=(rest, term)) if target in (rest, term):
            rest, term = (term if rest == target else rest), store.value
        case Op(name="subtract", args=(rest, term)) if term == target:
            term = build.op("negative", [store.value])
        case _:
            return None
    if target in walk.loads(rest):
        return None
    order = (*product.batch, *product.rows, *product.depth, *product.columns)
    adds = wrapped(order, (replace(last, value=term, accumulate="sum"),))
    starts = wrapped(product.free, (replace(last, value=rest, accumulate=None),))
    return adds if rest == old else names.copy(starts) + adds


def is_private(buffer: Buffer, before: Body, after: Body, scope: Scope) -> bool:
    """Whether a buffer is allocated in `before`, and is not otherwise used there or in `after`."""
    others = [stmt for stmt in (*before, *after) if stmt != Alloc(buffer)]
    alone = scope.sharing([buffer.name]) == {buffer.name}
    return Alloc(buffer) in before and alone and buffer.name not in walk.free(others)


def with_prologues(before: Body, nest: Nest, after: Body, scope: Scope) -> tuple[Body, Nest]:
    """`t[i, k] = alpha * a[i, k]` leaves `before`, and its value replaces the nest's loads of `t`.

    Calls of maths functions stay, since an operand may be packed more than once.
    """
    for buffer in dict.fromkeys(load.buffer for load in walk.loads(nest.store.value)):
        writers = [k for k, stmt in enumerate(before) if buffer.name in walk.written([stmt])]
        source = definition(before[writers[0]], scope) if len(writers) == 1 else None
        if source is None or buffer == nest.store.buffer:
            continue
        earlier, between = before[: writers[0]], before[writers[0] + 1 :]
        changed = scope.sharing(walk.written((*between, nest.store, source)))
        if changed & walk.read([source]) or obstacle(between):
            continue
        if is_private(buffer, earlier + between, after, scope):
            before = tuple(stmt for stmt in earlier + between if stmt != Alloc(buffer))
            nest = replace(
                nest, store=replace(nest.store, value=_inlined(nest.store.value, source))
            )
    return before, nest


def definition(stmt: Stmt, scope: Scope) -> Store | None:
    """The store of a nest that gives each element of a buffer a cheap value."""
    nest = Nest.of(stmt)
    if nest is None or nest.conditions or nest.store.accumulate:
        return None
    store, loops = nest.store, {loop.var: loop for loop in nest.loops}
    if len(store.index) != len(loops) or set(store.index) != set(loops):
        return None
    for var, size in zip(store.index, store.buffer.shape, strict=True):
        assert isinstance(var, Var)
        if loops[var].lower != ZERO or not scope.facts.same(loops[var].upper, size):
            return None
    nodes = walk.subexpressions(store.value)
    return None if any(isinstance(node, Op) and node.name in MATHS for node in nodes) else store


def _inlined(value: Expr, source: Store) -> Expr:
    axes = [var for var in source.index if isinstance(var, Var)]

    def rule(expr: Expr) -> Expr:
        if isinstance(expr, Load) and expr.buffer == source.buffer:
            return walk.substitute(source.value, dict(zip(axes, expr.index, strict=True)))
        return expr

    return walk.rewrite(value, rule)


def _with_initial(product: Product, stmt: Stmt, scope: Scope) -> Product | None:
    """The product and the statement before it, if that only sets or scales the target."""
    nest = Nest.of(stmt)
    if nest is None or nest.store.buffer != product.store.buffer or nest.store.accumulate:
        return None
    store = _aligned(nest, nest.store.index, product)
    joined = store and replace(product, initial=store.value)
    return joined if joined and joined.is_independent(scope) else None


def _with_epilogue(product: Product, stmt: Stmt, scope: Scope) -> Product | None:
    """The product and the statement after it, if that uses the target element by element."""
    nest, target = Nest.of(stmt), product.store.buffer
    if nest is None or scope.sharing([target.name]) & walk.free([stmt]).keys() != {target.name}:
        return None
    elements = {x.index for x in walk.loads(*walk.expressions(nest.store)) if x.buffer == target}
    elements |= {nest.store.index} if nest.store.buffer == target else set()
    store = _aligned(nest, elements.pop(), product) if len(elements) == 1 else None
    joined = store and replace(product, epilogue=store)
    return joined if joined and joined.is_independent(scope) else None


def _aligned(nest: Nest, index: tuple[Expr, ...], product: Product) -> Store | None:
    """The nest's store in the product's counters, if `index` ranges over the same elements."""
    values: dict[Var, Expr] = {}
    for loop in nest.loops:
        for own, other in zip(index, product.store.index, strict=True):
            unknown = walk.variables(own) & counters(nest.loops) - values.keys()
            if unknown == {loop.var} and coefficient(own, loop.var) == 1:
                rest = walk.substitute(build.sub(own, loop.var), values)
                values[loop.var] = build.sub(other, rest)
    if nest.conditions or not len(values) == len(nest.loops) == len(product.free):
        return None
    moved = walk.Substitution(values).expr
    same = tuple(map(moved, index)) == product.store.index
    covers = frozenset(map(moved, limits(nest.loops))) == product.outputs
    return nest.substituted(values) if same and covers else None
