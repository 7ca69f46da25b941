"""Running statements again on the way back, on copies of the arrays that they write."""

from __future__ import annotations

from tuner.transforms import build, walk
from tuner.transforms.errors import Span
from tuner.transforms.expr import Address, Buffer, Expr, Load
from tuner.transforms.ir import Body, Check, Map, Stmt, Store, Update
from tuner.transforms.loops import addressed
from tuner.transforms.renaming import binders
from tuner.transforms.reverse import forms, rules
from tuner.transforms.reverse.activity import mentioned
from tuner.transforms.reverse.slicing import sliced
from tuner.transforms.reverse.subject import Subject, is_adjoint
from tuner.transforms.scope import Scope


def guards_memory(stmt: Stmt) -> bool:
    return isinstance(stmt, Check) and not stmt.deferrable


def for_adjoints(body: Body, subject: Subject) -> Body:
    """Without what serves no adjoint. Checks stay, since a second run may round differently."""
    wanted = filter(is_adjoint, walk.free(body))
    return sliced(body, wanted, guards_memory, subject.views)


def state_of(body: Body, subject: Subject) -> list[Buffer]:
    """The arrays from outside that the statements write, other than adjoints."""
    changed, found = subject.changed(*body), dict[str, Buffer]()
    for name, thing in walk.free(body).items():
        if isinstance(thing, Buffer) and subject.home(name) in changed and not is_adjoint(name):
            address = subject.aliases[name].address if name in subject.aliases else None
            root = address.buffer if isinstance(address, Address) else thing
            found[root.name] = root
    return list(found.values())


def detached(body: Body, scope: Scope, subject: Subject, span: Span) -> Body:
    """What the statements do to adjoints, with no other effect. Right for memory before them."""
    body, names = for_adjoints(body, subject), subject.names
    copies: list[Stmt] = []
    for array in state_of(body, subject):
        fixed = _fixed_subscripts(array, body, subject)
        axes = forms.axes_over(
            (n for n, at in zip(array.shape, fixed, strict=True) if not at), names
        )
        copy, counters = (
            Buffer(names.name(array.name), array.dtype, forms.shape_of(axes)),
            iter(forms.index_of(axes)),
        )
        doubts = (
            build.all_of(build.less_equal(0, at), build.less(at, extent))
            for at, extent in zip(fixed, array.shape, strict=True)
            if at and not scope.in_range(at, extent)
        )
        element = Load(array, tuple(at or next(counters) for at in fixed))
        value = build.choose(build.all_of(*doubts), element, rules.zero(array.dtype))
        copies.append(Map(copy, axes, value, span=span))
        body = (
            _within(body, array, copy, fixed)
            if any(fixed)
            else subject.renamed(body, {array.name: copy.name})
        )
    return *copies, *body


def _within(body: Body, array: Buffer, part: Buffer, fixed: list[Expr | None]) -> Body:
    def place(index: forms.Index) -> forms.Index:
        return tuple(at for at, known in zip(index, fixed, strict=True) if not known)

    return forms.moved(body, array, part, place)


def _fixed_subscripts(array: Buffer, body: Body, subject: Subject) -> list[Expr | None]:
    """For each dimension, the one position that the statements touch, if there is only one."""
    if array.name in addressed(body) or array.name in map(subject.views.get, walk.free(body)):
        return [None] * len(array.shape)
    inside, local = list(walk.statements(body)), {thing.name for thing in binders(body)}
    places = [s.index for s in inside if isinstance(s, Store | Update) and s.buffer == array]
    places += (
        x.index for s in inside for x in walk.loads(*walk.expressions(s)) if x.buffer == array
    )
    return [
        None
        if len(set(column)) > 1 or walk.loads(column[0]) or mentioned(column[0]) & local
        else column[0]
        for column in zip(*places, strict=True)
    ]
