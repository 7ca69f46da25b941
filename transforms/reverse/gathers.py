"""The adjoint of a stencil as a stencil: each element collects from its neighbours.

    b[i] = a[i - 1] + a[i + 1]      a'[i - 1] += b'[i]; a'[i + 1] += b'[i]
                                    a'[j] += (b'[j + 1] if there is one) + (b'[j - 1] likewise)

That is one pass in which no two iterations write the same element.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import reduce

from tuner.transforms import build, walk
from tuner.transforms.errors import Span
from tuner.transforms.expr import INDEX, ONE, ZERO, Expr, Load, Op, Var
from tuner.transforms.ir import Axes, Body, For, If
from tuner.transforms.renaming import Renamer
from tuner.transforms.reverse import forms, rules
from tuner.transforms.reverse.chain import Contribution, within
from tuner.transforms.scope import Scope


@dataclass(frozen=True, slots=True)
class _Shift:
    """The subscript `factor * (counter + by) + rest`, or that of a ring, `wrap(counter + turn)`."""

    counter: Var | None
    factor: int
    rest: Expr
    by: int = 0
    turn: Expr | None = None


def _shifts(index: forms.Index, axes: Axes) -> tuple[_Shift, ...] | None:
    extents = {var: extent for var, extent in axes if extent != ONE}
    found = []
    for subscript in index:
        inner, period = subscript, None
        if isinstance(subscript, Op) and subscript.name == "wrap":
            inner, period = subscript.args
        if not walk.variables(subscript) & extents.keys():
            found.append(_Shift(None, 0, subscript))
            continue
        if walk.loads(subscript) or not (sole := forms.sole_counter(inner, set(extents))):
            return None
        counter, factor = sole
        rest = build.sub(inner, build.mul(counter, factor))
        if period is None:
            by = build.linear(rest)[1] // factor
            found.append(_Shift(counter, factor, build.sub(rest, by * factor), by))
        elif factor == 1 and period == extents[counter]:
            found.append(_Shift(counter, 1, ZERO, turn=rest))
        else:
            return None
    counters = [shift.counter for shift in found if shift.counter]
    return tuple(found) if len(counters) == len(set(counters)) == len(extents) else None


def family(leaf: Load | Var, axes: Axes) -> Hashable:
    """Equal for elements that are a fixed distance apart. None unless it moves with every axis."""
    shifts = _shifts(leaf.index, axes) if isinstance(leaf, Load) else None
    if not isinstance(leaf, Load) or not shifts:
        return None
    return leaf.buffer, tuple((shift.counter, shift.factor, shift.rest) for shift in shifts)


def is_stencil(members: Sequence[Contribution]) -> bool:
    subscripts = (at for one in members for at in walk.operands(one.leaf))
    turns = any(isinstance(at, Op) and at.name == "wrap" for at in subscripts)
    return turns or len({one.leaf for one in members}) > 1


def gathered(
    members: Sequence[Contribution],
    cleared: Contribution | None,
    axes: Axes,
    scope: Scope,
    names: Renamer,
    span: Span,
) -> Body:
    """The `members` are of one family, and their leaves are in the adjoint.

    The elements of `cleared` first lose their old values, which the members may still read.
    """
    every = [*members, *filter(None, [cleared])]
    shifts = [_shifts(walk.operands(one.leaf), axes) or () for one in every]
    extents, inside = dict(axes), scope
    new_axes, index, starts = [], [], []
    for column in zip(*shifts, strict=True):
        first, (low, high) = column[0], (pick(s.by for s in column) for pick in (min, max))
        starts.append(low)
        if first.counter is None:
            index.append(first.rest)
            continue
        new_axes.append((var := names.var("j"), build.add(extents[first.counter], high - low)))
        index.append(build.add(build.mul(build.add(var, low), first.factor), first.rest))
        inside = inside.inside(For(var, ZERO, new_axes[-1][1], ()))
    assert isinstance(every[0].leaf, Load)
    target = Load(every[0].leaf.buffer, tuple(index))
    nothing = rules.zero(target.dtype)

    def pulled(one: Contribution, own: tuple[_Shift, ...]) -> tuple[Expr, Expr]:
        """Where the contribution reaches the new point, and its value there."""
        moving = [(shift, low) for shift, low in zip(own, starts, strict=True) if shift.counter]
        values: dict[Var, Expr] = {var: ZERO for var, extent in axes if extent == ONE}
        tests = []
        for (shift, low), (var, _) in zip(moving, new_axes, strict=True):
            assert shift.counter
            at, extent = build.add(var, low - shift.by), extents[shift.counter]
            tests += [build.less_equal(0, at), build.less(at, extent)]
            turned = shift.turn and build.op("wrap", [build.sub(at, shift.turn), extent], INDEX)
            values[shift.counter] = turned or at
        moved = walk.Substitution(values)
        reach = build.all_of(*(test for test in tests if not inside.facts.holds(test)))
        return within(reach, _decided(moved.expr(one.mask), inside)), moved.expr(one.value)

    terms = [build.choose(*pulled(*pair), nothing) for pair in zip(members, shifts, strict=False)]
    if cleared:
        terms.insert(0, build.select(pulled(cleared, shifts[-1])[0], nothing, target))
    value, how = reduce(rules.plus, terms), None if cleared else "add"
    body = (forms.update(target.buffer, tuple(new_axes), target.index, value, span, how),)
    if inside.in_bounds(target.buffer, target.index):
        return body
    return (If(build.all_of(*(build.less(0, n) for n in extents.values())), body, span=span),)


def _decided(condition: Expr, scope: Scope) -> Expr:
    return build.all_of(*(one for one in build.conjuncts(condition) if not scope.facts.holds(one)))
