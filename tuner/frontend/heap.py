"""The words of `runtime/heap.c`'s objects, and calls to its operations.

Each of the four views of memory is an alias of a buffer of its own, which holds nothing. So the
compiler sees calls and stores as conflicting only within one view.
"""

from __future__ import annotations

from collections.abc import Sequence

from tuner.frontend.builder import Builder
from tuner.frontend.values import Array, Index, Memory
from tuner.runtime.heap import DATA, OPERATIONS
from tuner.runtime.interface import NATIVE
from tuner.transforms import build
from tuner.transforms.expr import INDEX, POINTER, ZERO, Address, Buffer, Const, DType, Expr, Load
from tuner.transforms.ir import Alias, Call
from tuner.transforms.walk import subexpressions

_EVERYTHING = (Const(1 << 58),)
_ANCHOR = (Const(512),)
"""Too large for the stack, where the C compiler would know its extent."""


def memory(b: Builder) -> Memory:
    if b.memory is None:
        views = []
        with b.at_entry():
            for hint in ("words", "reals", "elements", "letters"):
                anchor = Array.whole(b.alloc(f"{hint}_anchor", INDEX, _ANCHOR))
                offset = _call(b, "locate", [anchor.address], (), ())
                views.append(
                    Buffer(b.name(hint), "float64" if hint == "reals" else INDEX, _EVERYTHING)
                )
                b.emit(Alias(views[-1], Address(anchor.buffer, (offset,))))
        b.memory = Memory(*views)
    return b.memory


def _request(b: Builder) -> Expr:
    if NATIVE not in b.requests:
        b.requests.append(NATIVE)
    return Const(b.requests.index(NATIVE))


def draw(b: Builder, words: Sequence[Expr], out: Buffer) -> None:
    """Calls `runtime/draws.c`."""
    b.emit(Call("host", (_request(b), Const(-1), *words), (), (out,)))


def _call(
    b: Builder,
    operation: str,
    operands: Sequence[Expr],
    reads: tuple[Buffer, ...],
    writes: tuple[Buffer, ...],
) -> Expr:
    answer = Array.whole(b.alloc("answer", INDEX, (Const(1),)))
    given = (node.buffer for node in subexpressions(*operands) if isinstance(node, Address))
    words = _request(b), Const(OPERATIONS.index(operation)), answer.address, *operands
    b.emit(Call("host", words, tuple(dict.fromkeys((*reads, *given))), (answer.buffer, *writes)))
    return b.let(answer.at((ZERO,)), operation)


def call(b: Builder, operation: str, *operands: Expr | int) -> Expr:
    """Gives the operation's answer, if it has one."""
    m = memory(b)
    b.allocations += operation in ("make", "raw")
    views: tuple[Buffer, ...] = (m.words, m.reals)
    views += (m.elements,) if operation in ("raw", "collect") else ()
    views += (m.letters,) if operation == "intern" else ()
    return _call(b, operation, list(map(build.as_expr, operands)), views, views)


def word(b: Builder, position: Expr, offset: int = 0, dtype: DType = INDEX) -> Load:
    m = memory(b)
    return Load(m.words if dtype == INDEX else m.reals, (build.add(position, offset),))


def natural(b: Builder, position: Expr, offset: int, hint: str) -> Expr:
    value = b.let(word(b, position, offset), hint)
    b.facts = b.facts.assuming(build.less_equal(0, value))
    return value


def data(b: Builder, handle: Expr) -> Expr:
    """Where an object's items are, until it next changes its length."""
    return b.let(word(b, handle, DATA), "data")


def array_at(b: Builder, view: Buffer, position: Expr, dtype: DType, shape: Index) -> Array:
    buffer = Buffer(b.name("item"), dtype, shape)
    b.emit(Alias(buffer, Address(view, (position,))))
    return Array.whole(buffer)


def begin_loop(b: Builder) -> Array:
    """Emitted before a loop that makes objects. Gives the state for `collect`."""
    state = Array.whole(b.alloc("generation", INDEX, (Const(2),)))
    m = memory(b)
    _call(b, "begin", [state.address], (m.words,), (m.words, state.buffer))
    return state


def collect(b: Builder, state: Array, carried: Sequence[Buffer]) -> None:
    """Emitted at the head of that loop, where these cells hold all its variables."""
    roots = [Load(cell) for cell in carried if cell.dtype in (INDEX, POINTER)]
    call(b, "collect", state.address, len(roots), *roots)
