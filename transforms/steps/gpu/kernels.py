"""Kernels in the loop IR, and what a device can run.

A kernel is a perfect nest of `block` loops, whose bounds the host knows. All threads of a block run
its body together, which may hold only `Let`, `Alloc`, `If`, serial loops and `thread` loops. A
`thread` loop has one iteration for each thread, and ends at a barrier. An `Alloc` outside those
is `shared`, or else a `register` array whose first subscript is the thread's number.

Run in order on one processor, a kernel means the same. A failed check that is not deferrable ends
its thread's iteration, so no later thread loop of that kernel may rely on it.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeGuard

from tuner.transforms import build, walk
from tuner.transforms.expr import (
    ITEMSIZE,
    ONE,
    POINTER,
    ZERO,
    Buffer,
    Const,
    DType,
    Expr,
    Op,
    Var,
    is_complex,
    real_part,
)
from tuner.transforms.ir import Alias, Alloc, Body, Call, For, Stmt, Store
from tuner.transforms.loops import Refusal, has_loops, loops_in, obstacle, unordered, wrapped
from tuner.transforms.machine import Device
from tuner.transforms.renaming import Renamer

MOST_PRIVATE_BYTES = 1024
"""A larger array of one thread goes to the device's main memory."""

_COMPLEX_ON_HOST = frozenset({"power", "sqrt", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh"})


def is_kernel(stmt: Stmt) -> TypeGuard[For]:
    return isinstance(stmt, For) and stmt.kind == "block"


def kernels_in(body: Iterable[Stmt]) -> Iterator[For]:
    for stmt in body:
        if is_kernel(stmt):
            yield stmt
        else:
            for inner in walk.bodies(stmt):
                yield from kernels_in(inner)


def is_launch(stmt: Stmt) -> bool:
    """Whether it is a kernel, or a matrix product, which the device's BLAS makes."""
    return is_kernel(stmt) or (isinstance(stmt, Call) and stmt.routine != "host")


def uses_device(body: Iterable[Stmt]) -> bool:
    return any(map(is_launch, walk.statements(body)))


def has_host_loops(body: Body) -> bool:
    """Whether the host runs a loop that does more than launch."""
    return any(
        any(map(has_host_loops, walk.bodies(stmt))) if uses_device([stmt]) else has_loops([stmt])
        for stmt in body
        if not is_kernel(stmt)
    )


def grid_of(kernel: For) -> list[For]:
    """Its block loops, slowest first."""
    found = [kernel]
    while len(found[-1].body) == 1 and is_kernel(inner := found[-1].body[0]):
        found.append(inner)
    return found


def threads_of(kernel: For) -> int:
    counts = (loop.upper for loop in loops_in(kernel.body) if loop.kind == "thread")
    return build.integer_of(next(counts, ONE)) or 1


def size_of(buffer: Buffer) -> Expr:
    """In bytes."""
    return build.mul(build.product(buffer.shape), ITEMSIZE[buffer.dtype])


def fits(buffer: Buffer, most_bytes: int) -> bool:
    size = build.integer_of(size_of(buffer))
    return size is not None and size <= most_bytes and buffer.strides is None


def over_threads(thread: Var, count: int, body: Iterable[Stmt]) -> For:
    return For(thread, ZERO, Const(count), tuple(body), "thread")


def kernel(blocks: Iterable[For], body: Body, device: Device, like: Stmt) -> For:
    """`body` in block loops with the headings of `blocks`. Refuses what the device cannot run."""
    loops = [For(one.var, one.lower, one.upper, (), "block", span=like.span) for one in blocks]
    (whole,) = wrapped(loops, unordered(body))
    assert isinstance(whole, For)
    _require_within_limits(whole, device)
    return whole


def with_small_arrays(body: Body) -> Body:
    """The statements, unless they make an array that is too large for a thread to hold."""
    for stmt in walk.statements(body):
        if isinstance(stmt, Alloc) and not fits(stmt.buffer, MOST_PRIVATE_BYTES):
            raise Refusal(f"{stmt.buffer.name} is too large for one thread")
    return body


def on_one_thread(body: Body, device: Device, names: Renamer) -> For:
    require_portable(body, device)
    work = over_threads(names.var("thread"), 1, with_small_arrays(body))
    return kernel([For(names.var("block"), ZERO, ONE, ())], (work,), device, body[0])


def require_portable(body: Body, device: Device) -> None:
    """Refuses statements that only the host can run."""
    if reason := obstacle(body):
        raise Refusal(reason)
    for stmt in walk.statements(body):
        if isinstance(stmt, Alias | Call):
            raise Refusal("it makes a view or calls a library")
        nodes = list(walk.subexpressions(*walk.expressions(stmt)))
        dtypes = {real_part(thing.dtype) for thing in (*nodes, *walk.targets(stmt))}
        if POINTER in dtypes:
            raise Refusal("it chooses among arrays")
        if "float64" in dtypes and not device.has_float64:
            raise Refusal("the device has no float64")
        for node in nodes:
            if isinstance(node, Op) and node.name in _COMPLEX_ON_HOST and is_complex(node.dtype):
                raise Refusal(f"the device has no complex {node.name}")


def has_atomics(accumulate: str, dtype: DType, device: Device) -> bool:
    """Whether many threads can accumulate into one element. Complex parts are updated apart."""
    if is_complex(dtype) and build.ACCUMULATIONS[accumulate] != "add":
        return False
    size = ITEMSIZE[real_part(dtype)]
    return size == 4 or (size == 8 and device.has_wide_atomics)


def _require_within_limits(whole: For, device: Device) -> None:
    threads, shared = threads_of(whole), 0
    if threads > device.most_threads:
        raise Refusal(f"the device has at most {device.most_threads} threads in a block")
    for stmt in walk.statements(whole.body):
        if isinstance(stmt, Alloc) and stmt.buffer.space == "shared":
            shared += (build.integer_of(size_of(stmt.buffer)) or 0) + 16
        elif isinstance(stmt, Store) and stmt.collective == "block":
            shared += threads * ITEMSIZE[stmt.buffer.dtype]
    if shared > device.shared_bytes:
        raise Refusal(f"the device has only {device.shared_bytes} bytes of shared memory")
    given = walk.free([whole]).values()
    words = 3 + sum(2 if isinstance(one, Buffer) or is_complex(one.dtype) else 1 for one in given)
    if 8 * words > device.argument_bytes:
        raise Refusal("the kernel would have too many parameters")
