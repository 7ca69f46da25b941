"""Values on their way out of compiled code: the words to hand over, and how Python reads them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from tuner.frontend import columns, containers, families, operators
from tuner.frontend.builder import Builder
from tuner.frontend.inputs import Inputs
from tuner.frontend.values import (
    Array,
    Boxed,
    Dict,
    Generator,
    GrownList,
    Instance,
    ItemKind,
    List,
    Made,
    Maybe,
    Named,
    Refusal,
    Scalar,
    Slice,
    Spectral,
    Text,
    Value,
    View,
    describe,
)
from tuner.runtime.identity import library_name
from tuner.runtime.interface import Form
from tuner.transforms import build
from tuner.transforms.expr import TRUE, Expr, is_complex, real_part

_MOST_OPTIONAL = 4
"""Items of one tuple that may be None. Each doubles the number of forms."""


def cases(b: Builder, value: Value) -> list[tuple[Expr, Value]]:
    """What a value that may be or hold None is, under the first of these conditions that holds."""
    if isinstance(value, Maybe):
        found = [(build.all_of(value.present, test), case) for test, case in cases(b, value.value)]
        return [*found, (TRUE, None)]
    if isinstance(value, Spectral):
        return [(value.real, operators.real_parts(b, value)), (TRUE, value.value)]
    each = [cases(b, item) for item in value] if type(value) is tuple else []
    if not 1 < math.prod(map(len, each)) <= 2**_MOST_OPTIONAL:
        return [(TRUE, value)]
    return [
        (build.all_of(*(test for test, _ in chosen)), tuple(item for _, item in chosen))
        for chosen in itertools.product(*each)
    ]


def _object_form(b: Builder, made: Made, parts: list[Form]) -> Form:
    if made.cls not in b.classes:
        raise Refusal(f"a `{made.cls.__name__}` is used before one is made", "make one beforehand")
    return ("object", b.maker(b.classes[made.cls]), made.names, *parts)


def _item_form(b: Builder, kind: ItemKind) -> Form:
    if kind.parts:
        parts = [_item_form(b, part) for part in kind.parts]
        return _object_form(b, kind.made, parts) if kind.made else (kind.sort, *parts)
    return kind.sort, kind.dtype, kind.python, kind.rank


@dataclass
class _Handed:
    """The containers and objects of one value, in the order in which the decoder numbers them."""

    given: Callable[[Value], int | None]
    numbered: list[Value] = field(default_factory=list)
    open: set[Value] = field(default_factory=set)


def export(b: Builder, value: Value, words: list[Expr], inputs: Mapping[int, Array]) -> Form:
    """Appends the words of a value that Python only reads."""
    return _shared(b, value, words, inputs, _Handed(lambda _: None))


def result(b: Builder, value: Value, words: list[Expr], inputs: Inputs) -> Form:
    """The same for a value that the caller keeps, and whose parts must keep their identity."""
    handed = _Handed(inputs.given)
    form = _shared(b, value, words, inputs.arrays, handed)
    if cls := b.twins.among(part for part in handed.numbered if not isinstance(part, Named)):
        b.lessons.wants_boxes |= cls is list
        problem = f"one `{cls.__name__}` may be in the result twice, and would come back as two"
        raise Refusal(problem, "make a new one for each place")
    return form


def _shared(
    b: Builder, value: Value, words: list[Expr], inputs: Mapping[int, Array], handed: _Handed
) -> Form:
    if isinstance(value, Named):
        handed.numbered.append(value)
    if not isinstance(value, List | Dict | GrownList | Instance):
        return _form(b, value, words, inputs, handed)
    if (position := handed.given(value)) is not None:
        return "given", position
    if value in handed.open:
        raise Refusal(f"{describe(value)} that holds itself is returned", "return its other parts")
    for number, earlier in enumerate(handed.numbered):
        if earlier is value:
            return "again", number
    handed.numbered.append(value)
    handed.open.add(value)
    form = _form(b, value, words, inputs, handed)
    handed.open.remove(value)
    return form


def _form(
    b: Builder, value: Value, words: list[Expr], inputs: Mapping[int, Array], handed: _Handed
) -> Form:
    def each(values: list[Value] | tuple[Value, ...]) -> list[Form]:
        return [_shared(b, item, words, inputs, handed) for item in values]

    match value:
        case Scalar(expr=expr):
            halves = (build.op(part, [expr], real_part(expr.dtype)) for part in ("real", "imag"))
            words += halves if is_complex(expr.dtype) else [expr]
            return "scalar", value.dtype, value.python
        case Array():
            for position, array in inputs.items():
                if array is value:
                    return "input", position
            words += (value.address, *value.shape, *value.strides)
            return "array", value.dtype, value.rank
        case List() | GrownList() if containers.is_deque(value):
            raise Refusal("a deque is handed back to Python", "return list(...) of it")
        case Boxed():
            kind = ItemKind("boxed", family=value.family)
            held = (f.root.item for f in families.within(kind))
            leaves = (leaf for item in held if item for leaf in families.leaves(item))
            b.copies.boxes_handed_over |= any(leaf.sort == "array" for leaf in leaves)
            words.append(value.handle)
            return "boxed", families.layout(kind)
        case Generator():
            words.append(value.handle)
            return ("generator",)
        case Text():
            words += (value.codes.address, *value.codes.shape)
            return ("text",)
        case GrownList():
            b.copies.handed_over |= any(column.kind.sort == "array" for column in value.columns)
            each(columns.views(b, value))
            return "grown", _item_form(b, value.kind)
        case Named():
            return _object_form(b, value.made, each(value))
        case Instance():
            return _object_form(b, value.made, each([b.field(value, k) for k in value.fields]))
        case tuple() if type(value) is not tuple:
            raise Refusal(f"a {type(value).__name__} is handed back whole", "return its fields")
        case tuple():
            return ("tuple", *each(value))
        case List():
            return ("list", *each(value.items))
        case Dict():
            return ("dict", tuple(value.items), *each(list(value.items.values())))
        case Slice():
            return ("slice", *each((value.start, value.stop, value.step)))
        case Maybe() | Spectral():
            return _shared(b, operators.present(b, value), words, inputs, handed)
        case View():
            raise Refusal(f"{describe(value)} is handed back to Python", "return list(...) of it")
        case str() | None:
            return "constant", value
    if name := library_name(value):
        return "named", name
    raise Refusal(f"{describe(value)} cannot be handed back to Python", "return arrays and numbers")
