"""Values where control flow joins.

A variable that differs between the incoming paths is passed through cells: rank-0 buffers that
every path stores into, and that are read after the join. An array passes as a pointer, so
`u, v = v, u` copies nothing. A `Kind` is what the paths have in common, and says which cells.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeAlias

from tuner.frontend import arrays, boxes, columns, families, scalars, texts
from tuner.frontend.builder import Builder
from tuner.frontend.values import (
    UNBOUND,
    Array,
    Boxed,
    Dict,
    Family,
    Held,
    Instance,
    List,
    Made,
    Maybe,
    Named,
    NumberList,
    Refusal,
    Scalar,
    Stream,
    Text,
    Value,
    describe,
    is_deque_site,
    parts,
)
from tuner.transforms import build
from tuner.transforms.expr import (
    BOOL,
    FALSE,
    INDEX,
    ONE,
    POINTER,
    TRUE,
    Buffer,
    Const,
    DType,
    Expr,
    Load,
)
from tuner.transforms.ir import Alias


class Unmergeable(Refusal):
    """The paths give values of different sorts."""


@dataclass(frozen=True, slots=True, eq=False)
class Fixed:
    """The very same value on every path."""

    value: Value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and _identical(self.value, other.value)

    __hash__ = None  # type: ignore[assignment]


@dataclass(frozen=True, slots=True)
class ScalarKind:
    dtype: DType
    python: bool


@dataclass(frozen=True, slots=True)
class ArrayKind:
    """An extent of None varies. If not `packed`, strides vary too, but for a `unit` last one."""

    dtype: DType
    shape: tuple[Expr | None, ...]
    order: arrays.Order
    packed: bool
    unit: bool
    writeable: bool


@dataclass(frozen=True, slots=True)
class TupleKind:
    items: tuple[Kind, ...]
    is_list: bool = False
    made: Made | None = None
    """If the items are the fields of an object."""


@dataclass(frozen=True, slots=True)
class MaybeKind:
    kind: Kind
    absent: Value


@dataclass(frozen=True, slots=True)
class BoxedKind:
    family: Family


@dataclass(frozen=True, slots=True)
class TextKind:
    """A string of any length."""


Kind: TypeAlias = Fixed | ScalarKind | ArrayKind | TupleKind | MaybeKind | BoxedKind | TextKind
_CODES = ArrayKind(texts.CODE, (None,), (0,), packed=True, unit=True, writeable=False)


def _identical(a: Value, b: Value) -> bool:
    return a is b or (type(a) is type(b) and bool(a == b))


class Merger:
    """Joins values at the end of a construct that began at `clock`."""

    def __init__(self, b: Builder, clock: int) -> None:
        self._b, self._clock = b, clock

    def kind_of(self, value: Value) -> Kind:
        lasting = not isinstance(value, Stream) and self._b.predates(parts(value), self._clock)
        return Fixed(value) if lasting else self.opened(value)

    def opened(self, value: Value) -> Kind:
        """The kind of a value that must pass through cells."""
        match value:
            case Scalar():
                return ScalarKind(value.dtype, value.python)
            case Held():
                return ScalarKind(value.cell.dtype, value.python)
            case Array():
                return self._array_kind(value)
            case Named():
                return TupleKind(tuple(map(self.kind_of, value)), made=value.made)
            case tuple():
                return TupleKind(tuple(map(self.kind_of, value)))
            case Instance() if value.cls and not value.cells:
                value.copied = True
                return TupleKind(tuple(map(self.kind_of, value.fields.values())), made=value.made)
            case Boxed():
                return BoxedKind(value.family)
            case Text() | str() if isinstance(value, Text) or self._b.lessons.boxing:
                return TextKind()
            case List() | Dict() | NumberList() if self._b.lessons.boxing and value.site:
                raise families.boxing(
                    self._b, value, f"{describe(value)} depends on the path taken"
                )
            case List() if value.born > self._clock and not is_deque_site(value.site):
                self._b.lessons.wants_boxes = True
                return TupleKind(tuple(map(self.kind_of, value.items)), is_list=True)
            case Maybe():
                return MaybeKind(self.kind_of(value.value), value.absent)
        self._b.lessons.wants_boxes |= isinstance(value, List | Dict | NumberList | str)
        problem = f"{describe(value)} depends on the path taken at run time"
        raise Unmergeable(problem, "keep only numbers, arrays and tuples of them in such variables")

    def _array_kind(self, array: Array) -> ArrayKind:
        order = arrays.memory_order(array)
        laid_out = array.along(order)
        wanted = build.strides_of(Buffer("", array.dtype, laid_out.shape))
        triples = zip(laid_out.shape, laid_out.strides, wanted, strict=True)
        packed = all(extent == ONE or actual == expected for extent, actual, expected in triples)
        shape = tuple(e if self._b.predates([e], self._clock) else None for e in array.shape)
        unit = packed or laid_out.strides[-1] == ONE
        return ArrayKind(array.dtype, shape, order, packed, unit, array.writeable)

    def common(self, values: Sequence[Value]) -> Kind:
        return reduce(self.join, map(self.kind_of, values))

    def join(self, x: Kind, y: Kind) -> Kind:
        if x == y:
            return x
        for one, other in ((x, y), (y, x)):
            if isinstance(one, Fixed) and (one.value is None or one.value is UNBOUND):
                return self._optional(other, one.value)
        x, y = (self.opened(kind.value) if isinstance(kind, Fixed) else kind for kind in (x, y))
        match x, y:
            case MaybeKind(), MaybeKind():
                return self._optional(MaybeKind(self.join(x.kind, y.kind), x.absent), y.absent)
            case MaybeKind(), _:
                return MaybeKind(self.join(x.kind, y), x.absent)
            case _, MaybeKind():
                return MaybeKind(self.join(x, y.kind), y.absent)
            case BoxedKind(), BoxedKind():
                families.unite(x.family, y.family)
                return x
            case TextKind(), TextKind():
                return x
            case ScalarKind(), ScalarKind():
                return ScalarKind(*scalars.joined((x.dtype, x.python), (y.dtype, y.python)))
            case ArrayKind(), ArrayKind() if (x.dtype, len(x.shape)) == (y.dtype, len(y.shape)):
                return self._join_arrays(x, y)
            case TupleKind(), TupleKind() if _outline(x) == _outline(y):
                return replace(x, items=tuple(map(self.join, x.items, y.items)))
        problem = f"a value is {_in_words(x)} on one path and {_in_words(y)} on another"
        raise Unmergeable(problem, "give it the same type and rank on every path")

    def _optional(self, kind: Kind, absent: Value) -> Kind:
        other = kind.absent if isinstance(kind, MaybeKind) else getattr(kind, "value", absent)
        if isinstance(other, Maybe):
            return self._optional(self.opened(other), absent)
        if (other is None or other is UNBOUND) and other is not absent:
            raise Unmergeable("a variable may be None or unassigned", "assign it before the branch")
        return kind if isinstance(kind, MaybeKind) else MaybeKind(kind, absent)

    def _join_arrays(self, x: ArrayKind, y: ArrayKind) -> ArrayKind:
        shape = tuple(
            a if a and b and self._b.same(a, b) else None
            for a, b in zip(x.shape, y.shape, strict=True)
        )
        alike = x.order == y.order
        packed, unit = alike and x.packed and y.packed, alike and x.unit and y.unit
        return ArrayKind(x.dtype, shape, x.order, packed, unit, x.writeable and y.writeable)


def _outline(kind: TupleKind) -> tuple[object, ...]:
    return len(kind.items), kind.is_list, kind.made


def _in_words(kind: Kind) -> str:
    if isinstance(kind, ArrayKind):
        return f"a {len(kind.shape)}-dimensional {kind.dtype} array"
    if isinstance(kind, BoxedKind | TextKind):
        return f"a {kind.family.sort}" if isinstance(kind, BoxedKind) else "a string"
    return f"a sequence of {len(kind.items)}" if isinstance(kind, TupleKind) else "a scalar"


def _varying_strides(kind: ArrayKind) -> tuple[int, ...]:
    return () if kind.packed else kind.order[:-1] if kind.unit else kind.order


def cell_types(kind: Kind) -> list[DType]:
    match kind:
        case Fixed():
            return []
        case ScalarKind():
            return [kind.dtype]
        case BoxedKind():
            return [INDEX]
        case TextKind():
            return cell_types(_CODES)
        case ArrayKind():
            return [POINTER] + [INDEX] * (kind.shape.count(None) + len(_varying_strides(kind)))
        case TupleKind():
            return [dtype for item in kind.items for dtype in cell_types(item)]
        case MaybeKind():
            return [BOOL, *cell_types(kind.kind)]


def scalar_of(b: Builder, held: Held) -> Scalar:
    return Scalar(held.known or b.let(Load(held.cell), held.cell.name), held.python)


def contents(b: Builder, kind: Kind, value: Value) -> list[Expr]:
    """What one path stores in the cells."""
    match kind:
        case Fixed():
            return []
        case ScalarKind():
            scalar = scalar_of(b, value) if isinstance(value, Held) else value
            return [scalars.narrowed(b, scalar, kind.dtype)]
        case BoxedKind():
            return [value.handle]
        case TextKind():
            return contents(b, _CODES, texts.codes(b, value))
        case ArrayKind():
            extents = [e for e, known in zip(value.shape, kind.shape, strict=True) if known is None]
            return [value.address, *extents, *(value.strides[k] for k in _varying_strides(kind))]
        case TupleKind():
            items = value.items if isinstance(value, List) else value
            if isinstance(value, Instance):
                items = [b.field(value, name) for name in value.fields]
            pairs = zip(kind.items, items, strict=True)
            return [expr for pair in pairs for expr in contents(b, *pair)]
        case MaybeKind() if value is kind.absent:
            return [FALSE, *(_blank(dtype) for dtype in cell_types(kind.kind))]
        case MaybeKind():
            present, inner = (
                (value.present, value.value) if isinstance(value, Maybe) else (TRUE, value)
            )
            return [present, *contents(b, kind.kind, inner)]


def _blank(dtype: DType) -> Expr:
    return Const(0, POINTER) if dtype == POINTER else build.const(0, dtype)


def value_in(b: Builder, kind: Kind, cells: Iterator[Buffer], hint: str) -> Value:
    """The value after the join."""
    match kind:
        case Fixed():
            return kind.value
        case ScalarKind():
            return Scalar(b.let(Load(next(cells)), hint), kind.python)
        case BoxedKind():
            return boxes.at_handle(kind.family, b.let(Load(next(cells)), hint))
        case TextKind():
            return Text(_array_in(b, _CODES, cells, hint))
        case ArrayKind():
            return _array_in(b, kind, cells, hint)
        case TupleKind():
            items = [value_in(b, item, cells, hint) for item in kind.items]
            if kind.made:
                return columns.rebuilt(b, kind.made, items)
            return columns.rebuilt_list(b, items) if kind.is_list else tuple(items)
        case MaybeKind():
            # As an inequality, so that a test of it becomes a fact.
            present = build.less(0, b.let(build.cast(Load(next(cells)), INDEX), f"has_{hint}"))
            return Maybe(value_in(b, kind.kind, cells, hint), present, kind.absent)


def _array_in(b: Builder, kind: ArrayKind, cells: Iterator[Buffer], hint: str) -> Array:
    pointer = next(cells)
    shape = [extent or b.let(Load(next(cells)), "extent") for extent in kind.shape]
    varying = (e for e, known in zip(shape, kind.shape, strict=True) if known is None)
    b.facts = b.facts.assuming(*(build.less_equal(0, extent) for extent in varying))
    strides = [b.let(Load(next(cells)), "stride") for _ in _varying_strides(kind)]
    explicit = None if kind.packed else (*strides, ONE)[: len(shape)]
    buffer = Buffer(b.name(hint), kind.dtype, tuple(shape[k] for k in kind.order), explicit)
    b.emit(Alias(buffer, Load(pointer)))
    return replace(Array.whole(buffer, kind.order), writeable=kind.writeable)
