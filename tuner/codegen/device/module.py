"""The kernels of one program, as one text in a device's language."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tuner.codegen.device.dialects import DIALECTS
from tuner.codegen.device.library import Library
from tuner.codegen.device.spelling import DeviceSpelling
from tuner.codegen.statements import Statements
from tuner.codegen.storage import constant_size
from tuner.transforms import build, walk
from tuner.transforms.expr import ZERO, Buffer, Var
from tuner.transforms.ir import Alloc, Body, Check, For, Let, Math, Overlaps, Stmt, Store
from tuner.transforms.loops import checks, extent, relocated
from tuner.transforms.scope import Scope
from tuner.transforms.steps.gpu.kernels import grid_of, threads_of

_WARP = 32
_CHECK_BITS = 24
"""The status is 0, or the launch's number above so many bits, and one more than the check's."""


@dataclass(frozen=True, slots=True)
class Launch:
    """A kernel's parameters are the status and the launch's number, if any kernel has checks, then
    the memory and the offset in bytes of each of `arrays`, then `values`.
    """

    name: str
    threads: int
    arrays: tuple[Buffer, ...]
    values: tuple[Var | Buffer, ...]
    written: frozenset[str]
    has_checks: bool


class Module:
    def __init__(self, target: str, math: Math, overlaps: Overlaps, has_checks: bool) -> None:
        self._library, self._math = Library(DIALECTS[target]), math
        self._scope, self._has_checks = Scope(overlaps=overlaps), has_checks
        self._kernels: list[str] = []
        self.names: list[str] = []

    def add(self, kernel: For, stem: str) -> Launch:
        written, given = walk.written([kernel]), walk.free([kernel]).values()
        changing = self._scope.sharing(written)
        arrays = tuple(
            one for one in given if isinstance(one, Buffer) and (one.shape or one.name in changing)
        )
        launch = Launch(
            name=f"{stem}_kernel_{len(self.names)}",
            threads=threads_of(kernel),
            arrays=arrays,
            values=tuple(one for one in given if one not in arrays),
            written=frozenset(written),
            has_checks=bool(checks([kernel])),
        )
        spelling = DeviceSpelling(self._library, fused=self._math != "exact")
        writer = _KernelWriter(spelling, self._library, launch, self._has_checks)
        self._kernels.append(writer.text(kernel, self._scope))
        self.names.append(launch.name)
        return launch

    def text(self) -> str:
        fast = "\n#define TN_CONTRACT" * (self._math == "fast")
        head = f"/* math: {self._math} */{fast}\n{self._library.dialect.header}"
        return "\n\n".join(filter(None, [head, self._library.text(), *self._kernels])) + "\n"


class _KernelWriter(Statements):
    _UNROLL = "#pragma unroll"
    _c: DeviceSpelling

    def __init__(self, c: DeviceSpelling, library: Library, launch: Launch, status: bool) -> None:
        super().__init__(c)
        self._library, self._dialect = library, library.dialect
        self._launch, self._has_status = launch, status
        self._staging: dict[Store, str] = {}
        self._end: str | None = None
        """The label that ends the thread loop which is being written."""
        self._last: Stmt | None = None
        self._changing: set[str] = set()
        self._has_read = False
        """Whether all threads have loaded, since the last barrier, what one of them may write."""

    def text(self, kernel: For, scope: Scope) -> str:
        c, grid = self._c, grid_of(kernel)
        self._changing = scope.sharing(self._launch.written)
        body = _without_thread_subscripts(grid[-1].body)
        self._last = body[-1] if body else None
        counts = " by ".join(c.bare(extent(loop)) for loop in grid)
        self._line(f"/* {counts} blocks of {self._launch.threads} threads */")
        self._line(self._dialect.kernel.format(threads=self._launch.threads))
        parameters = ",\n    ".join(self._parameters(body, scope))
        with self._braces(f"{self._launch.name}(\n    {parameters or 'void'})"):
            self._declare_shared(body)
            if self._has_status:
                # A failure in this launch is passed over, so that all threads reach each barrier.
                self._line(f"const uint64_t tn_failed = *tn_status >> {_CHECK_BITS};")
                self._line("if (tn_failed && tn_failed != tn_launch) return;")
            for array in self._launch.arrays:
                name, kind = c.name(array.name), self._pointee(array)
                start = f"({self._dialect.memory}char *){name}memory + {name}offset"
                self._line(f"{kind} *{name} = ({kind} *)({start});")
                c.places |= {} if array.shape else {array.name: f"{name}[0]"}
            self._locate(grid)
            self._together(body)
        return str(self._out)

    def _pointee(self, array: Buffer) -> str:
        return f"{self._dialect.memory}{self._c.element_type(array.dtype)}"

    def _parameters(self, body: Body, scope: Scope) -> Iterator[str]:
        c, launch, names = self._c, self._launch, {one.name for one in self._launch.arrays}
        if self._has_status:
            yield f"{self._dialect.memory}uint64_t *tn_status, uint64_t tn_launch"
        # A compiler may keep what `restrict` points to in a register, even across a barrier.
        has_barriers = len(body) != 1 or getattr(body[0], "kind", "") != "thread"
        for array in launch.arrays:
            name, is_written = c.name(array.name), array.name in launch.written
            is_alone = scope.sharing([array.name]) & names == {array.name}
            how = f"{self._dialect.restrict} " * (is_alone and not (is_written and has_barriers))
            kind = "const " * (not is_written) + self._pointee(array)
            yield f"{kind} *{how}{name}memory, int64_t {name}offset"
        yield from (f"{c.element_type(one.dtype)} {c.name(one.name)}" for one in launch.values)

    def _declare_shared(self, body: Body) -> None:
        """OpenCL wants all of it at the top of the kernel."""
        c, shared = self._c, self._dialect.shared
        for stmt in walk.statements(body):
            if isinstance(stmt, Alloc) and stmt.buffer.space == "shared":
                self._line(f"{shared} {self._declaration(stmt.buffer)}")
            elif isinstance(stmt, Store) and stmt.collective == "block":
                name = self._staging[stmt] = c.fresh("staging")
                count = self._launch.threads // (_WARP if self._dialect.shuffle else 1)
                self._line(f"{shared} {c.element_type(stmt.buffer.dtype)} {name}[{count}];")

    def _declaration(self, buffer: Buffer) -> str:
        size = f"[{max(constant_size(buffer) or 0, 1)}]" if buffer.shape else ""
        return f"{self._c.element_type(buffer.dtype)} {self._c.name(buffer.name)}{size};"

    def _locate(self, grid: list[For]) -> None:
        """The grid has one dimension, which is the only one that may be long."""
        c = self._c
        self._line(f"const int tn_thread = {self._dialect.thread};")
        self._line(f"uint32_t tn_block = {self._dialect.block};")
        for loop in reversed(grid):
            count, is_first = f"(uint32_t){c.expr(extent(loop))}", loop is grid[0]
            if build.integer_of(extent(loop)) == 0:
                count = "1"
            number = "(int64_t)tn_block" if is_first else f"(int64_t)(tn_block % {count})"
            start = "" if loop.lower == ZERO else f"{c.expr(loop.lower)} + "
            self._line(f"const int64_t {c.name(loop.var.name)} = {start}{number};")
            if not is_first:
                self._line(f"tn_block /= {count};")

    # What all threads do together

    def _block(self, body: Body) -> None:
        self._together(body) if self._end is None else super()._block(body)

    def _together(self, body: Body) -> None:
        for stmt in body:
            if not isinstance(stmt, Let | Alloc):
                self._after_reading()
            loaded = {load.buffer.name for load in walk.loads(*walk.expressions(stmt))}
            self._statement(stmt)
            self._has_read |= bool(loaded & self._changing)
        self._after_reading()

    def _after_reading(self) -> None:
        if self._has_read:
            self._barrier()

    def _barrier(self) -> None:
        self._has_read = False
        if self._launch.threads > 1:
            self._line(self._dialect.barrier)

    def _threads(self, loop: For) -> None:
        self._end = self._c.fresh("done")
        with self._braces():
            self._line(f"const int64_t {self._c.name(loop.var.name)} = tn_thread;")
            self._block(loop.body)
        if any(not check.deferrable for check in checks(loop.body)):
            self._line(f"{self._end}:;")
        self._end = None
        if loop is not self._last:
            self._barrier()

    # What each thread does

    def _statement(self, stmt: Stmt) -> None:
        c = self._c
        match stmt:
            case For(kind="thread"):
                self._threads(stmt)
            case Alloc():
                if stmt.buffer.space != "shared":
                    self._line(self._declaration(stmt.buffer))
            case Store(collective="atomic", accumulate=str(how)):
                operation, dtype = build.ACCUMULATIONS[how], stmt.buffer.dtype
                atomic = self._library.atomic(
                    operation, dtype, lambda a, b: c.accumulation(a, how, c.verbatim(b, dtype))
                )
                self._line(f"{atomic}(&{c.place(stmt.buffer, stmt.index)}, {c.bare(stmt.value)});")
            case Store(collective="block", accumulate=str(how)):
                with self._braces():
                    self._reduce(stmt, how)
            case Check():
                with self._braces(f"if (!{c.expr(stmt.condition)})"):
                    self._line(
                        f"*tn_status = tn_launch << {_CHECK_BITS} | {int(stmt.message) + 1};"
                    )
                    if not stmt.deferrable:
                        self._line(f"goto {self._end};")
            case _:
                super()._statement(stmt)

    def _reduce(self, store: Store, how: str) -> None:
        """In a fixed order. The first thread ends up with the result, and stores it."""
        c, dtype, staging = self._c, store.buffer.dtype, self._staging[store]
        threads = self._launch.threads

        def joined(first: str, second: str) -> str:
            return f"{first} = {c.accumulation(first, how, c.verbatim(second, dtype))};"

        self._line(f"{c.element_type(dtype)} tn_own = {c.bare(store.value)};")
        if self._dialect.shuffle:
            later = f"{self._library.shuffle(dtype)}(tn_own, tn_k)"
            self._line(f"for (int tn_k = {_WARP // 2}; tn_k; tn_k /= 2) {joined('tn_own', later)}")
            self._line(f"if (tn_thread % {_WARP} == 0) {staging}[tn_thread / {_WARP}] = tn_own;")
            rest = threads // _WARP
        else:
            rest = min(threads, 8)
            self._line(f"{staging}[tn_thread] = tn_own;")
        self._barrier()
        count = threads // (_WARP if self._dialect.shuffle else 1)
        while count > rest:
            count //= 2
            pair = joined(f"{staging}[tn_thread]", f"{staging}[tn_thread + {count}]")
            self._line(f"if (tn_thread < {count}) {pair}")
            self._barrier()
        with self._braces("if (tn_thread == 0)"):
            each = joined(f"{staging}[0]", f"{staging}[tn_k]")
            self._line(f"for (int tn_k = 1; tn_k < {rest}; tn_k++) {each}")
            self._line(joined(c.place(store.buffer, store.index), f"{staging}[0]"))


def _without_thread_subscripts(body: Body) -> Body:
    """Each thread holds only its own part of a `register` array."""
    allocs = (stmt.buffer for stmt in walk.statements(body) if isinstance(stmt, Alloc))
    for old in [buffer for buffer in allocs if buffer.space == "register"]:
        new = replace(old, shape=old.shape[1:])
        body = walk.rewrite_statements(body, lambda s: (Alloc(new) if s == Alloc(old) else s,))  # noqa: B023
        body = relocated(body, old, new, lambda index: index[1:])
    return body
