"""The statements of both IRs.

The loop IR is scalar statements in structured control flow. The array IR is the same with
whole-array statements (`Map`, `Reduce`, `Scan`, `Update`) among them, so that a user's element
loops are loop IR from the start. `lower` turns one into the other.

A name given by `Let`, `Alloc`, `Alias` or an array statement lasts to the end of its block, and
never hides another. Spans survive rewrites but do not affect equality.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from tuner.transforms.errors import NOWHERE, Span
from tuner.transforms.expr import Buffer, Expr, Var

Math: TypeAlias = Literal["exact", "safe", "fast"]
LoopKind: TypeAlias = Literal[
    "serial", "unrolled", "vector", "static", "dynamic", "block", "thread"
]


@dataclass(frozen=True, slots=True)
class _Located:
    span: Span = field(default=NOWHERE, compare=False, repr=False, kw_only=True)


# The loop IR


@dataclass(frozen=True, slots=True)
class Let(_Located):
    var: Var
    value: Expr


@dataclass(frozen=True, slots=True)
class Alloc(_Located):
    """Uninitialised storage, new each time that the statement runs."""

    buffer: Buffer


@dataclass(frozen=True, slots=True)
class Alias(_Located):
    """Existing memory under a new name and shape: a reshape, or an array chosen at run time."""

    buffer: Buffer
    address: Expr


@dataclass(frozen=True, slots=True)
class Store(_Located):
    """`buffer[index] = value`, or with `accumulate`, `buffer[index] = op(buffer[index], value)`.

    Accumulations with the same operation (see `build.ACCUMULATIONS`) may run in any order and
    grouping. An update that the `math` mode pins in order is a plain store of a load.

    In a GPU kernel an accumulation may be `collective`: `atomic` where other threads may update the
    element at the same time, and `block` where every thread of a block adds to the same one.
    """

    buffer: Buffer
    index: tuple[Expr, ...]
    value: Expr
    accumulate: str | None = None
    collective: Literal["", "atomic", "block"] = ""


@dataclass(frozen=True, slots=True)
class For(_Located):
    """`for var in range(lower, upper)`, with both bounds evaluated once, before the loop.

    serial    in order
    unrolled  in order; the trip count is a small constant
    vector    iterations are independent, but for accumulations, of which up to `width` partial
              results are kept. Any loop inside has the same bounds in all iterations
    static    iterations are independent; each thread takes one contiguous share
    dynamic   iterations are independent; idle threads take the next `width` of them
    block, thread    the two levels of a GPU grid

    `axis` names the normal-form loop that this one derives from, and survives tiling and copying.
    Two hints may be ignored: a vector loop prefetches for the iteration of the loop around it that
    is `ahead` further on, and one that `streams` stores past the caches.
    """

    var: Var
    lower: Expr
    upper: Expr
    body: Body
    kind: LoopKind = "serial"
    width: int = 1
    axis: str = field(default="", compare=False)
    ahead: int = 0
    streams: bool = False


@dataclass(frozen=True, slots=True)
class While(_Located):
    """Repeats until an `Exit` or a `Return` leaves it."""

    body: Body


@dataclass(frozen=True, slots=True)
class If(_Located):
    condition: Expr
    then: Body
    otherwise: Body = ()


@dataclass(frozen=True, slots=True)
class Block(_Located):
    """What `Exit` leaves: a loop for `break`, its body for `continue`, a helper for `return`."""

    label: str
    body: Body


@dataclass(frozen=True, slots=True)
class Exit(_Located):
    label: str


@dataclass(frozen=True, slots=True)
class Check(_Located):
    """Ends the call with the built-in `exception` unless `condition` holds.

    After a `deferrable` check fails it is safe to run on (nothing relies on it to stay inside
    its memory), so other work may go before it. An `ordered` check fails with the arguments as
    the original would have left them. A step that moves other work across a check clears
    `ordered`; the runtime then saves the arguments, to restore them and let the original raise.
    """

    condition: Expr
    exception: str
    message: str
    deferrable: bool = False
    ordered: bool = True


@dataclass(frozen=True, slots=True)
class Call(_Located):
    """A library routine, which may touch any element of the buffers in `reads` and `writes`.

    `sgemm`, `dgemm`: `C = alpha * A @ B + beta * C`, where a beta of 0 clears C. They take
    `threads, m, n, k, alpha, beta`, then for each of A, B and C an `Address` and the strides of
    its rows and columns in elements (any values; an extent of 1 makes a matrix-vector product).
    alpha and beta are float64. C shares no element with A or B.

    `host`: a request to Python. The first argument numbers it. It may fail, like a check.
    """

    routine: str
    args: tuple[Expr, ...]
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer, ...]


@dataclass(frozen=True, slots=True)
class Return(_Located):
    """Ends the call. `form` numbers the recipe by which Python rebuilds a result from `values`."""

    form: int
    values: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Region(_Located):
    """The statements of one subgraph. No `Exit`, `Return` or host call leaves a region."""

    number: int
    body: Body


# The array IR

Axes: TypeAlias = tuple[tuple[Var, Expr], ...]
"""Counters that run from 0, each with its extent, outermost first."""


@dataclass(frozen=True, slots=True)
class Map(_Located):
    """A new array: `out[axes] = value`. Views, broadcasts and gathers are the loads' indices."""

    out: Buffer
    axes: Axes
    value: Expr


@dataclass(frozen=True, slots=True)
class Reduce(_Located):
    """A new array: `out[axes] = value` accumulated over `over`, starting from `initial`.

    A contraction is the sum of a product.
    """

    out: Buffer
    axes: Axes
    over: Axes
    accumulate: str
    initial: Expr
    value: Expr


@dataclass(frozen=True, slots=True)
class Scan(_Located):
    """A new array: `value` combined in order by `operation` along the axis at `along`."""

    out: Buffer
    axes: Axes
    along: int
    operation: str
    value: Expr


@dataclass(frozen=True, slots=True)
class Update(_Located):
    """`buffer[index] = value` at every point of `axes` where `mask` holds, in order.

    All loads see the memory as it was before the statement. With loads in `index` it is a scatter.
    """

    buffer: Buffer
    axes: Axes
    index: tuple[Expr, ...]
    value: Expr
    mask: Expr
    accumulate: str | None = None


Stmt: TypeAlias = (
    Let
    | Alloc
    | Alias
    | Store
    | For
    | While
    | If
    | Block
    | Exit
    | Check
    | Call
    | Return
    | Region
    | Map
    | Reduce
    | Scan
    | Update
)
Body: TypeAlias = tuple[Stmt, ...]


@dataclass(frozen=True, slots=True)
class ValueRange:
    """The least and greatest element of an integer parameter that is never written.

    If `keeps_loads`, every rewrite still loads each element that the original loads.
    """

    buffer: Buffer
    least: Var
    greatest: Var
    keeps_loads: bool = False


Overlaps: TypeAlias = frozenset[frozenset[str]]
"""The pairs of buffers that may share memory while both are in scope."""


@dataclass(frozen=True, slots=True)
class Program:
    """One function, specialised to the types of its inputs.

    `words` are the values that the caller passes, in order: scalars, and for each array its
    pointer, extents and strides. `parameters` are the input arrays, each at the pointer word
    of the same name. `guards` are checked before anything runs, so the body may assume them.
    `examples` are the integer words' values in the call that was compiled: hints, not facts.
    """

    name: str
    math: Math
    words: tuple[Var, ...]
    parameters: tuple[Buffer, ...]
    body: Body
    guards: tuple[Expr, ...] = ()
    ranges: tuple[ValueRange, ...] = ()
    overlaps: Overlaps = frozenset()
    examples: tuple[tuple[str, int], ...] = field(default=(), compare=False)
