"""The adjoint of one statement that holds no others.

It reads the values that the statement read, and adds to the adjoints of their places. That of a
store or an update is right for memory as it was before it, and any other for memory after it.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

from tuner.transforms import build, walk
from tuner.transforms.accesses import READ, accesses
from tuner.transforms.dependences import overwritten
from tuner.transforms.expr import BOOL, ONE, TRUE, Address, Buffer, Const, Expr, Load, Op, Var
from tuner.transforms.ir import Axes, Body, Call, If, Let, Map, Reduce, Stmt, Store, Update
from tuner.transforms.operations import DIVISIONS, MATHS
from tuner.transforms.reverse import forms, gathers, rules
from tuner.transforms.reverse.chain import Contribution, repeated, replaced, shared, within
from tuner.transforms.reverse.preparing import SUMS
from tuner.transforms.reverse.subject import Subject
from tuner.transforms.reverse.task import Pullback
from tuner.transforms.scope import Scope

_MOST_APART = 60
"""Nodes in what several contributions share, beyond which they are made in one nest."""


def adjoint_of(stmt: Stmt, scope: Scope, subject: Subject) -> Body:
    writer = _Adjoint(stmt, scope, subject)
    match stmt:
        case Let():
            return writer.pulled(stmt.value, subject.place(stmt.var), (), stmt.var)
        case Map():
            out = Load(stmt.out, forms.index_of(stmt.axes))
            return writer.pulled(stmt.value, subject.place(out), stmt.axes, out)
        case Reduce():
            return writer.reduction(stmt)
        case Store():
            return writer.store(stmt)
        case Update():
            return writer.update(stmt)
    assert isinstance(stmt, Call), stmt
    return (_pulled_call(stmt, subject),)


def _pulled_call(call: Call, subject: Subject) -> Call:
    words = call.args[1:]
    arrays = [word for word in words if isinstance(word, Address)]
    flags = tuple(array in subject.activity for array in arrays)
    pullback = Pullback(build.integer_of(call.args[0]) or 0, flags)
    number = len(subject.task.routines) + subject.pullbacks.setdefault(
        pullback, len(subject.pullbacks)
    )
    reads = tuple(dict.fromkeys(array.buffer for array in arrays))
    writes = tuple(subject.adjoint(buffer) for buffer in reads if buffer in subject.activity)
    args = Const(number), *words, *map(subject.pointer, words)
    return Call("host", args, reads, writes, span=call.span)


def _is_costly(node: Expr) -> bool:
    nodes = (one for one in walk.subexpressions(node) if isinstance(one, Op))
    return any(one.name in MATHS or one.name in DIVISIONS for one in nodes if one.dtype != "int64")


class _Adjoint:
    def __init__(self, stmt: Stmt, scope: Scope, subject: Subject) -> None:
        self._span, self._scope, self._subject = stmt.span, scope, subject
        self._names, self._chain = subject.names, subject.chain

    def pulled(self, value: Expr, seed: Expr, axes: Axes, result: Expr | None = None) -> Body:
        return self._spread(self._chain.pull(value, seed, result=result), axes)

    # Statements

    def store(self, store: Store) -> Body:
        target = Load(store.buffer, store.index)
        place, seed = self._subject.place(target), self._names.var("seed", target.dtype)
        value = rules.plus(target, store.value) if store.accumulate else store.value
        found = self._chain.pull(value, seed)
        own = next((one for one in found if one.leaf == target and one.mask == TRUE), None)
        kept = own.value if own else rules.zero(target.dtype)
        others = [self._placed(one) for one in found if one is not own]
        first = None if kept == seed else Contribution(place, kept)
        return Let(seed, place, span=self._span), *self._scalars(others, first)

    def update(self, update: Update) -> Body:
        target, axes = Load(update.buffer, update.index), update.axes
        seed = self._subject.place(target)

        def pull(seed: Expr) -> list[Contribution]:
            found = self._chain.pull(update.value, seed)
            return [replace(one, mask=within(update.mask, one.mask)) for one in found]

        def replacing(value: Expr) -> Body:
            new = Update(seed.buffer, axes, seed.index, value, update.mask, span=self._span)
            return () if update.accumulate or value == seed else (new,)

        found = pull(seed)
        own = self._overwritten(found, update)
        others = self._spread([one for one in found if one not in own], axes)
        if not own:
            return others + replacing(rules.zero(seed.dtype))
        if not update.accumulate:
            if [(one.leaf, one.mask) for one in own] == [(target, update.mask)]:
                return others + replacing(own[0].value)
            kind = gathers.family(target, axes)
            if kind and all(gathers.family(one.leaf, axes) == kind for one in own):
                before, every = self._materialised(found, axes)
                pairs = list(zip(found, every, strict=True))
                others = self._spread([new for old, new in pairs if old not in own], axes)
                members = [self._placed(new) for old, new in pairs if old in own]
                cleared = Contribution(seed, seed, update.mask)
                return before + others + self._gathered(members, cleared, axes)
        copy, held = self._table(build.choose(update.mask, seed, rules.zero(seed.dtype)), axes)
        found, same = pull(held), (target, update.mask)
        stays = [one for one in found if (one.leaf, one.mask) == same and not update.accumulate]
        value = stays[0].value if stays else rules.zero(seed.dtype)
        rest = self._spread([one for one in found if one not in stays], axes)
        return copy, *replacing(seed if value == held else value), *rest

    def _overwritten(self, found: list[Contribution], update: Update) -> list[Contribution]:
        """The contributions to elements that the update may write."""
        near = [one for one in found if self._subject.may_overlap(one.leaf, update.buffer)]
        if not near:
            return []
        loops = forms.as_loops((update,))
        reads = (one for one in accesses(loops) if one.mode == READ)
        hit = {(x.buffer, x.index) for x in overwritten(reads, loops, loops, {}, self._scope)}
        return [
            one
            for one in near
            if not isinstance(one.leaf, Load)
            or one.leaf.buffer != update.buffer
            or (update.buffer.name, one.leaf.index) in hit
        ]

    def reduction(self, stmt: Reduce) -> Body:
        every, index = stmt.axes + stmt.over, forms.index_of(stmt.axes)
        seed = self._subject.place(Load(stmt.out, index))
        if stmt.accumulate in SUMS:
            return self.pulled(stmt.value, seed, every) + self.pulled(stmt.initial, seed, stmt.axes)
        # The extreme is found again, among the very values that it is then compared with.
        made: list[Stmt] = []
        value, dtype = stmt.value, stmt.out.dtype
        if _is_costly(value):
            table, value = self._table(value, every)
            made.append(table)
        best, ties = (replace(stmt.out, name=self._names.name(k)) for k in ("extreme", "ties"))

        def attains(one: Expr) -> Expr:
            return build.any_of(build.equal(one, Load(best, index)), build.op("isnan", [one], BOOL))

        def counted(one: Expr) -> Expr:
            return build.select(attains(one), build.const(1, dtype), rules.zero(dtype))

        start = (
            rules.zero(dtype)
            if stmt.initial == build.identity(stmt.accumulate, dtype)
            else counted(stmt.initial)
        )
        made.append(replace(stmt, out=best, value=value))
        made.append(replace(stmt, out=ties, accumulate="add", initial=start, value=counted(value)))
        table, share = self._table(build.op("divide", [seed, Load(ties, index)]), stmt.axes)
        inner = self._chain.pull(stmt.value, share, gate=attains(value))
        first = self._chain.pull(stmt.initial, share, gate=attains(stmt.initial))
        return *made, table, *self._spread(inner, every), *self._spread(first, stmt.axes)

    # Contributions

    def _placed(self, one: Contribution) -> Contribution:
        return replace(one, leaf=self._subject.place(one.leaf))

    def _table(self, value: Expr, axes: Axes) -> tuple[Map, Load]:
        used = walk.variables(value)
        own = tuple(axis for axis in axes if axis[0] in used)
        table = Buffer(self._names.name("part"), value.dtype, forms.shape_of(own))
        return Map(table, own, value, span=self._span), Load(table, forms.index_of(own))

    def _spread(self, found: Sequence[Contribution], axes: Axes) -> Body:
        """Adds the contributions of every point to the adjoints."""
        if not axes:
            return self._scalars([self._placed(one) for one in found], None)
        families: dict[Hashable, list[int]] = {}
        for k, one in enumerate(found):
            families.setdefault(gathers.family(one.leaf, axes), []).append(k)
        stencils = [
            members
            for kind, members in families.items()
            if kind and gathers.is_stencil([found[k] for k in members])
        ]
        result: Body = ()
        if stencils:
            result, found = self._materialised(found, axes)
        placed = [self._placed(one) for one in found]
        for members in stencils:
            result += self._gathered([placed[k] for k in members], None, axes)
        rest = [one for k, one in enumerate(placed) if not any(k in ks for ks in stencils)]
        if self._belong_together(rest):
            return result + forms.nest(axes, self._scalars(rest, None, axes), self._span)
        return result + tuple(self._added(one, axes) for one in rest)

    def _belong_together(self, found: Sequence[Contribution]) -> bool:
        common = repeated(one.value for one in found if one.mask == TRUE)
        return any(_is_costly(n) or walk.count_nodes(n) > _MOST_APART for n in common)

    def _materialised(
        self, found: Sequence[Contribution], axes: Axes
    ) -> tuple[Body, list[Contribution]]:
        """Arrays for the costly parts that a gather would otherwise work out for each neighbour."""
        known: dict[Expr, Expr] = {}
        tables: list[Stmt] = []
        values = [one.value for one in found if one.mask == TRUE]
        common = repeated(values)
        for node in common:
            inner = replaced(node, dict(known))
            if _is_costly(inner) or walk.count_nodes(inner) > _MOST_APART:
                table, known[node] = self._table(inner, axes)
                tables.append(table)
        return tuple(tables), [replace(one, value=replaced(one.value, known)) for one in found]

    def _gathered(
        self, members: list[Contribution], cleared: Contribution | None, axes: Axes
    ) -> Body:
        return gathers.gathered(members, cleared, axes, self._scope, self._names, self._span)

    def _added(self, one: Contribution, axes: Axes) -> Update:
        assert isinstance(one.leaf, Load)
        target, how = one.leaf, _accumulation(one.leaf, axes)
        return Update(target.buffer, axes, target.index, one.value, one.mask, how, span=self._span)

    def _scalars(
        self, found: Sequence[Contribution], first: Contribution | None, axes: Axes = ()
    ) -> Body:
        """`first` replaces its place's value, before the others add to theirs."""
        every = [*filter(None, [first]), *found]
        guarded = [build.choose(x.mask, x.value, rules.zero(x.value.dtype)) for x in every]
        lets, values = shared(guarded, self._names)
        result: list[Stmt] = [replace(let, span=self._span) for let in lets]
        for one, value in zip(every, values, strict=True):
            assert isinstance(one.leaf, Load)
            how = None if one is first else _accumulation(one.leaf, axes)
            mask: Expr = TRUE
            if one.mask != TRUE and one.leaf.index:
                mask, value = one.mask, one.value
            store = Store(one.leaf.buffer, one.leaf.index, value, how, span=self._span)
            result.append(store if mask == TRUE else If(mask, (store,), span=self._span))
        return tuple(result)


def _accumulation(target: Load, axes: Axes) -> str:
    """A sum over whole axes is made in blocks, to be as accurate as NumPy's."""
    moving: set[Var] = {var for var, extent in axes if extent != ONE}
    return "sum" if moving - walk.variables(*target.index) else "add"
