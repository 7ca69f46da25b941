"""A program in the loop IR as one C file.

Each region and each parallel loop's body is a function of its own. That gives the C compiler
`restrict` parameters, and keeps its time linear. The runtime's `team.c` runs the parallel loops.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import resources

from tuner.codegen import index_ranges, sums, work
from tuner.codegen.expressions import Spelling, element_type, string, word_field
from tuner.codegen.failures import Failure, number_checks
from tuner.codegen.flattening import flattened, rerolled
from tuner.codegen.prelude import C_TYPES, Prelude
from tuner.codegen.statements import Statements
from tuner.codegen.storage import Storage, constant_size, extents, is_cell, with_distinct_buffers
from tuner.codegen.text import Text
from tuner.codegen.vector.loops import Target, VectorLoop, is_supported
from tuner.runtime.interface import DTYPES, Request
from tuner.transforms.expr import BOOL, FALSE, ITEMSIZE, THREADS, Buffer, Const, Expr, Var
from tuner.transforms.ir import (
    Alias,
    Alloc,
    Body,
    Call,
    Check,
    For,
    Program,
    Region,
    Return,
    Stmt,
    ValueRange,
)
from tuner.transforms.machine import Machine
from tuner.transforms.scope import THREADED
from tuner.transforms.walk import defined, free, rewrite_statements, statements, variables, written


def generate(
    program: Program,
    machine: Machine,
    vector_functions: frozenset[str] = frozenset(),
    requests: Sequence[Request] = (),
    timers: bool = False,
) -> str:
    """`requests` are what host calls ask for. `timers` times each region."""
    program, failures = readied(program, requests)
    body, tested = index_ranges.tested_in_place(program)
    spelling = Spelling(Prelude(vector_functions), fused=program.math != "exact")
    writer = Writer(replace(program, body=body), machine, spelling, timers)
    writer.kernel(tested)
    return writer.text(failures)


def readied(program: Program, requests: Sequence[Request]) -> tuple[Program, list[Failure]]:
    """The program as a `Writer` takes it, and what each of its checks means."""
    body, failures = number_checks(program, requests)
    body = with_distinct_buffers(sums.in_blocks(rewrite_statements(body, _spellable)))
    return replace(program, body=body), failures


class Writer(Statements):
    _ENTRY = "int tuner_kernel"

    def __init__(
        self, program: Program, machine: Machine, spelling: Spelling, timers: bool
    ) -> None:
        super().__init__(spelling)
        self._program, self._machine, self._timers = program, machine, timers
        self.storage = self._storage()
        self._c.places |= {name: f"cx->pointers[{k}]" for name, k in self.storage.cells.items()}
        self.functions: list[str] = []
        self._function = "region_outside"
        self._row: Var | None = None

    def text(self, failures: Sequence[Failure], *declarations: str, **more: object) -> str:
        """The whole file. `more` joins what the runtime is told about it."""
        found = list(statements(self._program.body))
        about = {
            "failures": failures,
            "scratch": self.storage.scratch_slots,
            "results": self.storage.result_slots,
            "pointers": len(self.storage.cells),
            "regions": max((s.number + 1 for s in found if isinstance(s, Region)), default=0),
            "words": max((len(s.values) for s in found if isinstance(s, Return)), default=0),
            "parallel": any(isinstance(s, For) and s.kind in THREADED for s in found),
            "blas": any(isinstance(s, Call) and s.routine != "host" for s in found),
        }
        sections = [
            f"/* math: {self._program.math} */",
            resources.files("tuner.runtime").joinpath("abi.h").read_text(),
            f"const char tuner_about[] = {string(json.dumps(about | more))};",
            *declarations,
            self._c.prelude.text(),
            *self.functions,
        ]
        return "\n\n".join(filter(None, map(str.strip, sections))) + "\n"

    def _storage(self) -> Storage:
        return Storage(self._program.body)

    @contextmanager
    def _definition(self, heading: str) -> Iterator[None]:
        outside = self._out, dict(self._c.places)
        self._out = Text()
        with self._braces(heading):
            yield
        self.functions.append(str(self._out))
        self._out, self._c.places = outside

    # The entry point

    def kernel(self, tested: set[ValueRange]) -> None:
        """The body itself tests the elements of the arrays in `tested`."""
        program, c = self._program, self._c
        arrays = {buffer.name: buffer for buffer in program.parameters}
        scanned = {var for scan in program.ranges for var in (scan.least, scan.greatest)}
        with self._definition(f"{self._ENTRY}(tn_context *cx, const tn_word *in, tn_word *out)"):
            self._line("const int thread = 0;")
            for k, word in enumerate(program.words):
                value, name = f"in[{k}].{word_field(word.dtype)}", c.name(word.name)
                if word.name not in arrays:
                    self._line(f"const {C_TYPES[word.dtype]} {name} = {value};")
                else:
                    self._pointer(arrays[word.name], value)
            self._guards([guard for guard in program.guards if not variables(guard) & scanned])
            self._scans(tested)
            self._guards([guard for guard in program.guards if variables(guard) & scanned])
            self._line("if (!out) return 0; /* The caller only asked whether the guards hold. */")
            self._block(program.body)
            self._line("__builtin_unreachable();")

    def _scans(self, tested: set[ValueRange]) -> None:
        for scan in self._program.ranges:
            briefly = self._c.verbatim("(out != 0)", BOOL) if scan in tested else FALSE
            self._block(index_ranges.scanned(scan, briefly))

    def _guards(self, guards: list[Expr]) -> None:
        for guard in guards:
            self._line(f"if (!{self._c.expr(guard, wide=True)}) return TN_REJECTED;")

    # Statements

    def _statement(self, stmt: Stmt) -> None:
        c = self._c
        match stmt:
            case Alloc():
                self._allocate(stmt.buffer)
            case Alias():
                self._pointer(stmt.buffer, f"(void *){c.expr(stmt.address)}")
            case For(kind="vector"):
                size, overlaps = self._machine.vector_bytes, self._program.overlaps
                target = Target(self._out, c, self._block, size, overlaps, self._row)
                VectorLoop(rerolled(stmt, overlaps), target).write()
            case For() if stmt.kind in THREADED:
                self._parallel(stmt)
            case Check():
                failed = f"__builtin_expect(!{c.expr(stmt.condition)}, 0)"
                self._line(f"if ({failed}) return TN_CHECK - {stmt.message};")
            case Call():
                self._call(stmt)
            case Return():
                for k, word in enumerate(stmt.values):
                    self._line(f"out[{k}].{word_field(word.dtype)} = {c.bare(word)};")
                self._line(f"return {stmt.form};")
            case Region():
                self._region(stmt)
            case _:
                super()._statement(stmt)

    def _loop(self, loop: For) -> None:
        if flat := flattened(loop, self._program.overlaps):
            with self._braces():
                self._block(flat)
            return
        outside, self._row = self._row, loop.var
        super()._loop(loop)
        self._row = outside

    def _pointer(self, buffer: Buffer, value: str) -> None:
        name = self._c.name(buffer.name)
        self._line(f"{element_type(buffer.dtype)} *{name} = {value};")
        if not buffer.shape:
            self._c.places[buffer.name] = f"{name}[0]"

    def _allocate(self, buffer: Buffer) -> None:
        c, home = self._c, self.storage.homes.get(buffer.name)
        kind, name = element_type(buffer.dtype), c.name(buffer.name)
        if is_cell(buffer):
            return
        if home is None:
            size = f"[{max(constant_size(buffer) or 0, 1)}] __attribute__((aligned(64)))"
            self._line(f"{kind} {name}{size if buffer.shape else ''};")
            return
        step = "1" if home.is_result else "cx->threads"
        slot = f"cx->results + {home.slot}"
        slot = slot if home.is_result else f"cx->scratch + {home.slot} * cx->threads + thread"
        if home.cells:
            cells = f"{len(home.cells)}, (const int[]){{{', '.join(map(str, home.cells))}}}"
            slot = f"{c.prelude.need('tn_unused')}(cx, {slot}, {step}, {cells})"
        self._reserve(buffer, slot, home.is_result)

    def _reserve(self, buffer: Buffer, slot: str, is_result: bool) -> None:
        c = self._c
        if is_result:
            shape = f"(const int64_t[]){{{', '.join(map(c.bare, buffer.shape)) or 0}}}"
            dtype = DTYPES.index(buffer.dtype)
            self._pointer(buffer, f"cx->result(cx, {slot}, {dtype}, {len(buffer.shape)}, {shape})")
        else:
            size = " * ".join([f"{ITEMSIZE[buffer.dtype]}.0", *map(c.expr, extents(buffer))])
            self._pointer(buffer, f"{c.prelude.need('tn_reserve')}(cx, {slot}, {size})")
        self._line(f"if (!{c.name(buffer.name)}) return TN_NO_MEMORY;")

    def _call(self, call: Call) -> None:
        args = list(map(self._c.bare, call.args))
        if call.routine == "host":
            fields = (word_field(arg.dtype) for arg in call.args)
            words = ", ".join(
                f"{{.{field} = {arg}}}" for field, arg in zip(fields, args, strict=True)
            )
            self._line(f"if (cx->host(cx, (const tn_word[]){{{words}}})) return TN_HOST_ERROR;")
            return
        matrices = (f"(tn_matrix){{{', '.join(args[k : k + 3])}}}" for k in (6, 9, 12))
        size = {"sgemm": 4, "dgemm": 8}[call.routine]
        self._line(f"cx->gemm(cx, {size}, {', '.join([*args[:6], *matrices])});")

    # Functions

    def _interface(
        self, body: Body, exclude: str = ""
    ) -> tuple[list[str], list[str], list[Buffer]]:
        """Parameters and arguments for what the statements use, and the scalars that they write."""
        c, stored = self._c, written(body)
        used = {k: v for k, v in free(body).items() if k not in (THREADS.name, exclude)}
        inside = {thing.name for stmt in statements(body) if (thing := defined(stmt))} | set(used)
        shared = {name for pair in self._program.overlaps if pair <= inside for name in pair}
        parameters, arguments, scalars = ["tn_context *cx", "int thread"], [], []
        for thing in used.values():
            name, kind = c.name(thing.name), element_type(thing.dtype)
            restrict = "" if thing.name in shared else "restrict "
            if isinstance(thing, Var):
                parameters.append(f"{C_TYPES[thing.dtype]} {name}")
                arguments.append(name)
            elif is_cell(thing):
                continue
            elif thing.shape:
                parameters.append(f"{kind} *{restrict}{name}")
                arguments.append(name)
            elif thing.name in stored or thing.name in c.places:
                parameters.append(f"{kind} *{restrict}{name}")
                arguments.append(f"&{c.place(thing, ())}")
                scalars.append(thing)
            else:
                parameters.append(f"{kind} {name}")
                arguments.append(name)
        return parameters, arguments, scalars

    def _through_pointers(self, scalars: list[Buffer]) -> None:
        self._c.places |= {cell.name: f"{self._c.name(cell.name)}[0]" for cell in scalars}

    def _region(self, region: Region) -> None:
        parameters, arguments, scalars = self._interface(region.body)
        outside, self._function = self._function, f"region_{region.number}"
        heading = f"__attribute__((noinline)) static int {self._function}({', '.join(parameters)})"
        with self._definition(heading):
            # Compilers keep a conditionally stored value in a register only if it is a local.
            cells = [cell for cell in scalars if cell.name not in self._c.places]
            copies = {cell.name: self._c.fresh(cell.name) for cell in cells}
            self._through_pointers(scalars)
            for cell in cells:
                outer = self._c.place(cell, ())
                self._line(f"{element_type(cell.dtype)} {copies[cell.name]} = {outer};")
            self._c.places |= copies
            self._block(region.body)
            for name, copy in copies.items():
                self._line(f"*{self._c.name(name)} = {copy};")
            self._line("return 0;")
        call = f"int status = {self._function}({', '.join(['cx', 'thread', *arguments])});"
        with self._braces():
            for line in self._timed(call, region.number) if self._timers else (call,):
                self._line(line)
            self._line("if (status) return status;")
        self._function = outside

    def _timed(self, line: str, region: int) -> tuple[str, ...]:
        began = "const double tn_began = cx->now();"
        return began, line, f"cx->timings[{region}] += cx->now() - tn_began;"

    def _parallel(self, loop: For) -> None:
        c = self._c
        parameters, arguments, scalars = self._interface(loop.body, exclude=loop.var.name)
        name = f"{self._function}_share{len(self.functions)}"
        ends = [Var(f"{loop.var.name}.{end}") for end in ("first", "stop")]
        listed = ", ".join([*parameters, *(f"int64_t {c.name(end.name)}" for end in ends)])
        with self._definition(f"__attribute__((noinline)) static int {name}({listed})"):
            self._through_pointers(scalars)
            self._loop(For(loop.var, ends[0], ends[1], _serial(loop.body)))
            self._line("return 0;")
        self._entry(name, parameters[2:])
        chunk = loop.width if loop.kind == "dynamic" else 0
        with self._braces():
            self._line(
                f"const int64_t tn_low = {c.bare(loop.lower)}, tn_high = {c.bare(loop.upper)};"
            )
            amount = c.expr(work.work((loop,), self._machine))
            self._line(f"const double tn_work = {amount} * {1 / work.WORTH_THREADS};")
            self._line("int status;")
            with self._braces("if (cx->threads > 1 && tn_high - tn_low > 1 && tn_work >= 1)"):
                self._line(f"const struct {name} tn_given = {{{', '.join(arguments)}}};")
                job = f"{name}_entry, &tn_given, tn_low, tn_high, {chunk}, tn_work"
                self._line(f"status = cx->parallel(cx, {job});")
            alone = ", ".join(["cx", "thread", *arguments, "tn_low", "tn_high"])
            self._line(f"else status = {name}({alone});")
            self._line("if (status) return status;")

    def _entry(self, name: str, parameters: list[str]) -> None:
        """A `tn_share` that calls the function with the fields of a struct."""
        fields = "".join(f"{parameter}; " for parameter in parameters)
        self.functions.append(f"struct __attribute__((aligned(64))) {name} {{ {fields}}};")
        listed = "tn_context *cx, int thread, const void *given, int64_t first, int64_t stop"
        with self._definition(f"static int {name}_entry({listed})"):
            self._line(f"const struct {name} *with = given;")
            given = (f"with->{parameter.split()[-1].lstrip('*')}" for parameter in parameters)
            self._line(f"return {name}({', '.join(['cx', 'thread', *given, 'first', 'stop'])});")


def _spellable(stmt: Stmt) -> Body:
    if isinstance(stmt, For) and stmt.kind == "vector" and not is_supported(stmt):
        return (replace(stmt, kind="serial"),)
    return (stmt,)


def _serial(body: Body) -> Body:
    """Within a team, nothing starts another."""

    def rule(stmt: Stmt) -> Body:
        if isinstance(stmt, For) and stmt.kind in THREADED:
            return (replace(stmt, kind="serial"),)
        if isinstance(stmt, Call) and stmt.routine != "host":
            return (replace(stmt, args=(Const(1), *stmt.args[1:])),)
        return (stmt,)

    return rewrite_statements(body, rule)
