"""What the front end knows about a Python value while it interprets a function.

Strings, None, Ellipsis, tuples and library objects (`np.sum`, dtypes) stand for themselves.
"""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, TypeAlias

from tuner.transforms import build
from tuner.transforms.expr import (
    BOOL,
    INDEX,
    ONE,
    ZERO,
    Address,
    Buffer,
    DType,
    Expr,
    Load,
    Number,
)
from tuner.transforms.ir import Stmt

Value: TypeAlias = Any
Index: TypeAlias = tuple[Expr, ...]


class Refusal(Exception):
    """A construct that cannot be compiled. The interpreter adds where it stands."""

    def __init__(self, problem: str, hint: str = "move it out of the compiled function") -> None:
        super().__init__(problem, hint)
        self.problem, self.hint = problem, hint


class Raises(Exception):
    """The user's program raises a built-in exception whenever it gets here."""

    def __init__(self, exception: type[BaseException], message: str) -> None:
        super().__init__(exception, message)
        self.exception, self.message = exception, message


@dataclass(frozen=True, slots=True)
class Scalar:
    """A NumPy scalar or, if `python`, a bool, int, float or complex, which promotes weakly."""

    expr: Expr
    python: bool = False

    @property
    def dtype(self) -> DType:
        return self.expr.dtype


_PYTHON_DTYPES = {bool: BOOL, int: INDEX, float: "float64", complex: "complex128"}


def number(value: Number) -> Scalar:
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        raise Refusal(f"the integer {value} does not fit in 64 bits", "write it as a float")
    return Scalar(build.const(value, _PYTHON_DTYPES[type(value)]), python=True)


def integer(expr: Expr | int) -> Scalar:
    return Scalar(build.as_expr(expr), python=True)


Move: TypeAlias = tuple[tuple[int, Expr], ...]
"""How far one step along an axis of a view goes along each axis of its buffer."""


@dataclass(frozen=True, slots=True)
class Array:
    """A view of a buffer: element `i` is at `origin + sum(i[k] * moves[k])`."""

    buffer: Buffer
    shape: Index
    origin: Index
    moves: tuple[Move, ...]
    writeable: bool = True

    @staticmethod
    def whole(buffer: Buffer, order: tuple[int, ...] | None = None) -> Array:
        """All of a buffer, whose axis `k` is the view's axis `order[k]`."""
        rank = len(buffer.shape)
        places = range(rank) if order is None else [order.index(axis) for axis in range(rank)]
        shape = tuple(buffer.shape[place] for place in places)
        return Array(buffer, shape, (ZERO,) * rank, tuple(((place, ONE),) for place in places))

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Expr:
        return build.product(self.shape)

    @property
    def address(self) -> Address:
        return Address(self.buffer, self.origin)

    @property
    def strides(self) -> Index:
        """In elements."""
        strides = build.strides_of(self.buffer)
        return tuple(
            build.add(*(build.mul(step, strides[axis]) for axis, step in move))
            for move in self.moves
        )

    def locate(self, index: Index) -> Index:
        place = list(self.origin)
        for position, move in zip(index, self.moves, strict=True):
            for axis, step in move:
                place[axis] = build.add(place[axis], build.mul(position, step))
        return tuple(place)

    def at(self, index: Index) -> Load:
        return Load(self.buffer, self.locate(index))

    def along(self, axes: tuple[int | None, ...]) -> Array:
        """With these of its axes, in this order. None is a new axis of length 1."""
        shape = tuple(ONE if axis is None else self.shape[axis] for axis in axes)
        moves = tuple(() if axis is None else self.moves[axis] for axis in axes)
        return Array(self.buffer, shape, self.origin, moves, self.writeable)


@dataclass(frozen=True, slots=True)
class Slice:
    start: Value
    stop: Value
    step: Value


@dataclass(frozen=True, slots=True)
class Range:
    """`range(start, start + length * step, step)`. A negative length counts as 0."""

    start: Expr
    length: Expr
    step: Expr


@dataclass(frozen=True, slots=True)
class Stream:
    """An iterator. `item` emits the code that fetches one item; if `static`, only at constants.

    A negative length counts as 0. `lists` are those that it reads, which may not grow meanwhile.
    If it has `more`, that says whether there is an item at a position, whatever the length.
    """

    length: Expr
    item: Callable[[Expr], Value]
    static: bool = False
    lists: tuple[List | Dict | GrownList | Watch, ...] = ()
    more: Callable[[Expr], Expr] | None = None
    eager: bool = False
    """Whether its items were computed beforehand, where Python's come one by one."""


@dataclass(frozen=True, slots=True, eq=False)
class Listing:
    """A sequence of run-time length that never changes, whose items are made of `sources`."""

    items: Stream
    sources: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Watch:
    """How often a boxed container had changed its length when an iteration began."""

    handle: Expr
    changes: Expr


@dataclass(eq=False, slots=True)
class List:
    """A list whose length is known while compiling.

    `born` is the builder's clock at its creation, or -1 if it may not be changed. `site` names
    the expression that made it.
    """

    items: list[Value]
    born: int = -1
    site: object = None
    changes: int = 0
    """How often items have been added or removed."""


@dataclass(eq=False, slots=True)
class Dict:
    items: dict[Any, Value]
    born: int = -1
    site: object = None


DEQUE = "deque"
"""The last part of the site of a list that stands for a `collections.deque`."""


def is_deque_site(site: object) -> bool:
    return isinstance(site, tuple) and site[-1] == DEQUE


@dataclass(frozen=True, slots=True)
class ItemKind:
    """What each item of a container is. "numbers" is itself a list, of scalars."""

    sort: Literal["scalar", "array", "numbers", "tuple", "list", "text", "optional", "boxed"]
    dtype: DType = ""
    python: bool = False
    rank: int = 0
    parts: tuple[ItemKind, ...] = ()
    family: Family | None = None
    made: Made | None = None
    """If the parts are the fields of an object."""


@dataclass(eq=False, slots=True)
class Family:
    """Boxed containers that are laid out alike. See `families.py`.

    `sort` is the name of the Python class, or "record" for a list or dict of mixed types.
    `detail` is a defaultdict's factory, or the keys of a record that is a dict.
    """

    sort: str
    detail: Value = None
    key: ItemKind | None = None
    item: ItemKind | None = None
    same: Family | None = None
    """The family that it has become part of."""
    seen_empty: bool = False
    frozen: bool = False
    """Whether it may be a copy of the caller's."""
    scrambled: bool = False
    """Whether a set may have been built otherwise than CPython builds it."""

    @property
    def root(self) -> Family:
        return self.same.root if self.same else self


@dataclass(frozen=True, slots=True)
class Boxed:
    """A container on the heap."""

    handle: Expr
    origin: Family

    @property
    def family(self) -> Family:
        return self.origin.root


class BoxedList(Boxed):
    """Also a deque, or a tuple of the caller's whose length varies."""


class BoxedDict(Boxed):
    """Also a defaultdict or a Counter."""


class BoxedSet(Boxed):
    """A set."""


@dataclass(frozen=True, slots=True)
class View:
    """The "keys", "values" or "items" of a dict, which follow its changes."""

    owner: Boxed | Dict
    part: str


@dataclass(frozen=True, slots=True)
class Flat:
    """`array.flat`."""

    array: Array


@dataclass(frozen=True, slots=True)
class Bytes:
    """An encoded string, for `np.frombuffer`."""

    array: Array


@dataclass(frozen=True, slots=True)
class Spectral:
    """Complex numbers, of which NumPy has only the real parts where `real` holds."""

    value: Array | Scalar
    real: Expr


@dataclass(frozen=True, slots=True, eq=False)
class Generator:
    """An `np.random.Generator`, by its position among the call's inputs and those that it made.

    Drawing from a `private` one has no effect beyond the call. `made` takes statements for just
    after it is made, unless it is an input.
    """

    handle: Expr
    private: bool = False
    made: list[Stmt] | None = None


@dataclass(frozen=True, slots=True)
class Memory:
    """The heap as integers, as floats, as the elements of arrays and as the letters of strings."""

    words: Buffer
    reals: Buffer
    elements: Buffer
    letters: Buffer


@dataclass(frozen=True, slots=True)
class Text:
    """A string that is known only at run time. Its code points are adjacent, and never change."""

    codes: Array


@dataclass(slots=True)
class Column:
    """One scalar or array of every item. The first array to be stored sets `shape`."""

    pointer: Buffer
    kind: ItemKind
    shape: Index | None


@dataclass(frozen=True, slots=True)
class Settled:
    """A growing list's length at some time, after so many changes."""

    length: Expr
    changes: int
    clock: int


@dataclass(slots=True, eq=False)
class GrownList:
    """A list whose length is known only at run time. Its state is in rank-0 buffers."""

    kind: ItemKind
    columns: list[Column]
    length: Buffer
    capacity: Buffer
    before: Buffer
    """How many items fit ahead of the first."""
    site: object
    born: int
    changes: int = 0
    """How many statements that change its length have been emitted."""
    settled: Settled | None = None


@dataclass(frozen=True, slots=True)
class NumberList:
    """A read-only list of scalars of one type, such as a long list that the caller passed."""

    array: Array
    python: bool = True
    site: object = field(default=None, compare=False)


@dataclass(frozen=True, slots=True, eq=False)
class Foreign:
    """An object of the user's, whose attributes are guarded as they are read."""

    value: object
    read: int
    fields: tuple[Value, ...] | None = None
    """The items, if it is a named tuple."""


@dataclass(frozen=True, slots=True)
class Made:
    """The class and the field names of objects that the function makes."""

    cls: Any
    names: tuple[str, ...]


class Named(tuple[Value, ...]):
    """A named tuple that the function made. Each kind has a subclass: see `named`."""

    made: ClassVar[Made]


@functools.lru_cache(maxsize=1024)
def _named_class(made: Made) -> type[Named]:
    return type(made.cls.__name__, (Named,), {"made": made})


def named(made: Made, values: Iterable[Value]) -> Named:
    return _named_class(made)(values)


@dataclass(eq=False, slots=True)
class Instance:
    """An object that the function made, or a call's `nonlocal` variables. See `fields.py`.

    `mark` dates it, for joins. `born` is the clock at its creation, by the code at `site`.
    `hole` takes its cells.
    """

    cls: Any
    fields: dict[str, Value]
    mark: Expr
    born: int = -1
    site: object = None
    hole: list[Stmt] = field(default_factory=list)
    cells: dict[str, list[Buffer]] = field(default_factory=dict)
    assigned: dict[str, int] = field(default_factory=dict)
    """The clock when each field that has no cells got its value."""
    copied: bool = False
    """Whether it is a copy or has one, which a change would miss."""
    declared: frozenset[str] = frozenset()
    """The names of the `nonlocal` variables, assigned yet or not."""

    @property
    def made(self) -> Made:
        return Made(self.cls, tuple(self.fields))


@dataclass(frozen=True, slots=True)
class Super:
    """`super(after, receiver)`."""

    after: object
    receiver: Value


@dataclass(frozen=True, slots=True)
class Opaque:
    """A value that may be passed around but not used. `what` describes it."""

    what: str


@dataclass(eq=False, slots=True)
class Function:
    """A function to inline. `outer` looks up the names that are not its own."""

    node: ast.FunctionDef | ast.Lambda
    path: str | None
    """Of its source file. None for the compiler's own definitions, which have no line to show."""
    outer: Callable[[str], Value]
    default: Callable[[str], Value]
    lines: list[str] = field(default_factory=list)
    scopes: tuple[Instance, ...] = ()
    """The `nonlocal` variables of the calls that it was defined in, innermost first."""
    captured: Callable[[], Iterable[Value]] = tuple
    """What it can reach through its defaults and the variables around it. Emits nothing."""


@dataclass(frozen=True, slots=True, eq=False)
class Suspended:
    """A call of a generator function, made at `path`, on its way to the loop that runs it."""

    function: Function
    arguments: dict[str, Value]
    path: tuple[object, ...]


@dataclass(frozen=True, slots=True)
class Bound:
    """A method: `function` with its first argument given."""

    function: Value
    receiver: Value


class _Unbound:
    def __repr__(self) -> str:
        return "UNBOUND"


UNBOUND = _Unbound()


@dataclass(frozen=True, slots=True)
class Maybe:
    """`value` where `present` holds, and otherwise `absent`: None or UNBOUND."""

    value: Value
    present: Expr
    absent: Value


@dataclass(frozen=True, slots=True)
class Held:
    """A variable whose value is in a rank-0 buffer. `known` is that value, where it is simple."""

    cell: Buffer
    python: bool
    known: Expr | None = None


def parts(value: Value) -> Iterator[Expr]:
    """Every expression that a value depends on."""
    match value:
        case Scalar():
            yield value.expr
        case Array():
            yield from (value.address, *value.shape)
            yield from (step for move in value.moves for _, step in move)
        case Held():
            yield Load(value.cell)
            yield from filter(None, [value.known])
        case GrownList():
            yield Load(value.length)
        case NumberList():
            yield from parts(value.array)
        case Boxed() | Generator():
            yield value.handle
        case Listing():
            yield from (value.items.length, *parts(value.sources))
        case Flat() | Bytes():
            yield from parts(value.array)
        case Spectral():
            yield from (value.real, *parts(value.value))
        case View():
            yield from parts(value.owner)
        case Text():
            yield from parts(value.codes)
        case Range():
            yield from (value.start, value.length, value.step)
        case Maybe():
            yield value.present
            yield from parts(value.value)
        case Bound():
            yield from parts(value.receiver)
        case Instance():
            yield value.mark
        case Function():
            yield from parts(value.scopes)
        case Slice():
            yield from parts((value.start, value.stop, value.step))
        case tuple():
            yield from (part for item in value for part in parts(item))
        case List():
            yield from parts(tuple(value.items))
        case Dict():
            yield from parts(tuple(value.items.values()))


def describe(value: Value) -> str:
    """For messages."""
    match value:
        case Scalar():
            return f"a scalar of type {value.dtype}"
        case Array():
            return f"a {value.rank}-dimensional {value.dtype} array"
        case Opaque():
            return value.what
        case Foreign():
            name = getattr(value.value, "__name__", None)
            return f"`{name}`" if name else f"an object of type {type(value.value).__name__}"
        case Instance():
            return f"an object of type {value.cls.__name__}"
        case Maybe():
            return f"{describe(value.value)} or None"
        case List() | GrownList():
            return "a deque" if is_deque_site(value.site) else "a list"
        case View():
            return f"a view of a dict's {value.part}"
        case Boxed():
            return f"a {value.family.sort}"
        case Listing():
            return "a sequence whose length is computed at run time"
        case Text():
            return "a string computed at run time"
        case NumberList():
            return "a long list that came from elsewhere"
        case Stream() | Suspended():
            return "an iterator"
        case None:
            return "None"
    name = getattr(value, "__name__", None)
    return f"`{name}`" if name else f"a {type(value).__name__.lower()}"
