"""A program with kernels as one C file, which holds their text and launches them.

The runtime keeps a copy of each array on the device, and moves it only when the other side needs
it. This code tells it of every array, and of every use by the host. See `runtime/device/device.h`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import resources

from tuner.codegen import index_ranges
from tuner.codegen.c import Writer, readied
from tuner.codegen.device.module import Module
from tuner.codegen.expressions import Spelling, element_type
from tuner.codegen.failures import Failure
from tuner.codegen.prelude import Prelude
from tuner.codegen.storage import Storage, is_cell
from tuner.runtime.interface import Request
from tuner.transforms import aliasing, build, walk
from tuner.transforms.expr import BOOL, ITEMSIZE, POINTER, Address, Buffer, Expr, Load, Var
from tuner.transforms.ir import (
    Alias,
    Alloc,
    Body,
    Call,
    For,
    If,
    Let,
    Program,
    Region,
    Return,
    Stmt,
    Store,
    ValueRange,
    While,
)
from tuner.transforms.loops import checks, extent
from tuner.transforms.machine import Device, Machine
from tuner.transforms.scope import Scope
from tuner.transforms.steps.gpu import kernels
from tuner.transforms.steps.gpu.mapping import mapped


def generate(
    program: Program, machine: Machine, requests: Sequence[Request] = (), timers: bool = False
) -> tuple[str, str]:
    """The C, and the text of the kernels on its own."""
    program, failures = readied(program, requests)
    writer = _HostWriter(program, machine, timers)
    writer.kernel(set())
    return writer.file(failures), writer.module.text()


class _HostSpelling(Spelling):
    """While `fetches`, a load of an array in `mirrored` asks where its element is."""

    def __init__(self, fused: bool) -> None:
        super().__init__(Prelude(frozenset()), fused)
        self.mirrored: set[str] = set()
        self.fetches = True

    def expr(self, expr: Expr, wide: bool = False) -> str:
        text = super().expr(expr, wide)
        if not (isinstance(expr, Load) and self.fetches and expr.buffer.name in self.mirrored):
            return text
        kind = element_type(expr.dtype)
        return f"(*({kind} *)tuner_device->peek(cx, &{text}, &({kind}){{0}}, sizeof({kind})))"


class _HostWriter(Writer):
    _ENTRY = "static int tuner_body"
    _c: _HostSpelling

    def __init__(self, program: Program, machine: Machine, timers: bool) -> None:
        assert machine.device is not None
        self._device, spelling = machine.device, _HostSpelling(program.math != "exact")
        self._scanning = tuple(
            stmt for scan in program.ranges for stmt in _scanned(scan, self._device, spelling)
        )
        super().__init__(program, machine, spelling, timers)
        aliases = (s.buffer.name for s in walk.statements(program.body) if isinstance(s, Alias))
        spelling.mirrored = {*(p.name for p in program.parameters), *aliases, *self.storage.homes}
        self._written = walk.written(program.body)
        self._has_checks = bool(checks(kernels.kernels_in(program.body)))
        self.module = Module(self._device.target, program.math, program.overlaps, self._has_checks)

    def file(self, failures: Sequence[Failure]) -> str:
        keeps = "".join(str(int(remedy == "raise")) for _, _, remedy in failures)
        returns = (s for s in walk.statements(self._program.body) if isinstance(s, Return))
        words = max((len(stmt.values) for stmt in returns), default=0)
        facts = f'"{keeps}", {words}, {self._has_checks:d}, {_may_fail_late(self._program):d}'
        self.functions.append(
            "int tuner_kernel(tn_context *cx, const tn_word *in, tn_word *out) {\n"
            f"    return tuner_device->run(cx, tuner_body, in, out, (tn_program){{{facts}}});\n}}"
        )
        return self.text(
            failures,
            resources.files("tuner.runtime.device").joinpath("device.h").read_text(),
            f"const tn_device *tuner_device;\nvoid *tuner_kernels[{len(self.module.names) + 1}];",
            f"const char tuner_device_source[] =\n{_literal(self.module.text())};",
            blas=False,
            target=self._device.target,
            kernels=self.module.names,
        )

    def _storage(self) -> Storage:
        whole = self._scanning + self._program.body
        roots = aliasing.roots(whole)
        used = walk.free(filter(kernels.is_launch, walk.statements(whole)))
        return Storage(whole, {root for name in used for root in roots.get(name, {name})})

    def _ask(self, function: str, *arguments: object) -> None:
        self._line(f"tuner_device->{function}({', '.join(map(str, ('cx', *arguments)))});")

    def _address(self, buffer: Buffer) -> str:
        return self._c.name(buffer.name) if buffer.shape else f"&{self._c.place(buffer, ())}"

    def _view(self, buffer: Buffer, writes: bool) -> str:
        geometry = ", ".join(map(self._c.bare, (*buffer.shape, *build.strides_of(buffer))))
        facts = f"{ITEMSIZE[buffer.dtype]}, {len(buffer.shape)}, {writes:d}"
        return f"{{{self._address(buffer)}, {facts}, (const int64_t[]){{{geometry or 0}}}}}"

    def _scans(self, tested: set[ValueRange]) -> None:
        written = aliasing.written_roots(self._program.body)
        views = [self._view(one, one.name in written) for one in self._program.parameters]
        self._ask("parameters", len(views), _array("tn_view", views))
        self._block(self._scanning)

    def _timed(self, line: str, region: int) -> tuple[str, ...]:
        return "tuner_device->begin(cx);", line, f"tuner_device->end(cx, {region});"

    def _reserve(self, buffer: Buffer, slot: str, is_result: bool) -> None:
        name = self._c.fresh("slot")
        self._line(f"tn_slot *{name} = {slot};")
        super()._reserve(buffer, name, is_result)
        self._ask("fresh", name, f"(tn_view){self._view(buffer, is_result)}")

    def _statement(self, stmt: Stmt) -> None:
        c = self._c
        if kernels.is_kernel(stmt):
            self._launch(stmt)
        elif isinstance(stmt, For | While) and c.fetches and not kernels.uses_device([stmt]):
            with self._on_host(stmt):
                super()._statement(stmt)
        elif isinstance(stmt, Store) and c.fetches and stmt.buffer.name in c.mirrored:
            kind, old = element_type(stmt.buffer.dtype), Load(stmt.buffer, stmt.index)
            how = stmt.accumulate
            value = c.accumulation(c.expr(old), how, stmt.value) if how else c.bare(stmt.value)
            place = c.place(stmt.buffer, stmt.index)
            self._ask("poke", f"&{place}", f"&({kind}){{{value}}}", f"sizeof({kind})")
        else:
            super()._statement(stmt)
            if isinstance(stmt, Alloc | Alias) and not c.fetches:
                self._bring(stmt.buffer, stmt.buffer.name in self._written)

    @contextmanager
    def _on_host(self, loop: Stmt) -> Iterator[None]:
        """A loop of the host's own has its arrays brought over whole."""
        self._ask("settle")
        written = walk.written([loop])
        for thing in walk.free([loop]).values():
            if isinstance(thing, Buffer):
                self._bring(thing, thing.name in written)
        self._c.fetches = False
        yield
        self._c.fetches = True

    def _bring(self, buffer: Buffer, writes: bool) -> None:
        if buffer.name in self._c.mirrored and not is_cell(buffer):
            self._ask("to_host", self._address(buffer), int(writes))

    def _call(self, call: Call) -> None:
        c = self._c
        if call.routine != "host":
            args = list(map(c.bare, call.args))
            matrices = (f"(tn_matrix){{{', '.join(args[k : k + 3])}}}" for k in (6, 9, 12))
            self._ask("gemm", {"sgemm": 4, "dgemm": 8}[call.routine], *args[1:6], *matrices)
            return
        self._ask("settle")
        pointed = (arg.buffer for arg in call.args if isinstance(arg, Address))
        for buffer in dict.fromkeys((*call.reads, *call.writes, *pointed)):
            self._bring(buffer, buffer in call.writes)
        for arg in call.args:
            if arg.dtype == POINTER and not isinstance(arg, Address):
                self._ask("to_host", c.bare(arg), 0)
        super()._call(call)

    def _launch(self, kernel: For) -> None:
        c, number = self._c, len(self.module.names)
        launch = self.module.add(kernel, self._function)
        counts = (build.maximum(extent(loop), 0) for loop in kernels.grid_of(kernel))
        views = [self._view(one, one.name in launch.written) for one in launch.arrays]
        values = []
        for one in launch.values:
            kind, value = element_type(one.dtype), one if isinstance(one, Var) else Load(one)
            values.append(f"{{&({kind}){{{c.bare(value)}}}, sizeof({kind})}}")
        self._ask(
            "launch",
            f"tuner_kernels[{number}]",
            " * ".join(["1.0", *map(c.expr, counts)]),
            launch.threads,
            int(launch.has_checks),
            *(len(views), _array("tn_view", views), len(values), _array("tn_value", values)),
        )


def _scanned(scan: ValueRange, device: Device, c: Spelling) -> Body:
    """An index array that the caller keeps on the device is scanned there."""

    def where_it_is(nest: Body) -> Body:
        if device.target != "cuda":
            return nest
        is_lent = c.verbatim(f"tuner_device->is_lent(cx, {c.name(scan.buffer.name)})", BOOL)
        return (If(is_lent, mapped(nest, Scope(), device), nest),)

    return index_ranges.scanned_by(scan, where_it_is)


def _may_fail_late(program: Program) -> bool:
    """Whether the call does more, after the kernel that first writes to an argument."""
    parameters, roots = {one.name for one in program.parameters}, aliasing.roots(program.body)

    def writes(stmt: Stmt) -> bool:
        return any(roots.get(name, {name}) & parameters for name in walk.written([stmt]))

    def is_late(body: Body) -> bool:
        if (position := next((k for k, stmt in enumerate(body) if writes(stmt)), None)) is None:
            return False
        first, later = body[position], walk.statements(body[position + 1 :])
        if not all(isinstance(stmt, Let | Alias | Return) for stmt in later):
            return True
        if isinstance(first, Region | If):
            return any(map(is_late, walk.bodies(first)))
        return not kernels.is_kernel(first) or bool(checks([first]))

    return is_late(program.body)


def _array(kind: str, items: Sequence[str]) -> str:
    return f"(const {kind}[]){{{', '.join(items)}}}" if items else "0"


def _literal(text: str) -> str:
    """The kernels' text holds none of the user's but names, which are made of ASCII letters."""
    escaped = (re.sub(r'["\\]', r"\\\g<0>", line) for line in text.splitlines())
    return "\n".join(f'    "{line}\\n"' for line in escaped)
