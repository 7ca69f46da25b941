"""A vector loop: whole vectors, what is left over, and the totals that the lanes keep.

The order of the additions is ours and not the C compiler's, so it is the same on every run.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from tuner.codegen.expressions import Spelling
from tuner.codegen.sums import MOST_BLOCKS, outer_scalars
from tuner.codegen.text import Text
from tuner.codegen.vector.helpers import Helpers
from tuner.codegen.vector.interleaved import interleaved_type, write_interleaved
from tuner.codegen.vector.narrowing import narrowed
from tuner.codegen.vector.sharing import shared
from tuner.codegen.vector.stages import Stage, stages, with_calls_named
from tuner.codegen.vector.statements import Statements, is_costly
from tuner.codegen.vector.tails import held_back
from tuner.codegen.vector.values import Values
from tuner.runtime.toolchain import VECTOR_MARK
from tuner.transforms import build, walk
from tuner.transforms.expr import BOOL, ZERO, Buffer, Expr, Load, Op, Var, is_complex, real_part
from tuner.transforms.ir import Alloc, Body, For, Overlaps, Stmt, Store, While
from tuner.transforms.loops import elements
from tuner.transforms.scope import Scope
from tuner.transforms.strides import itemsize
from tuner.transforms.variation import Variation

_BLOCK = 64
"""How many terms one lane of a `sum` takes before it is added to the total."""
_MOST_UNROLLED = 16
"""Vectors, in a loop with a constant trip count."""
_STAGED = 64
"""Vectors that go through one stage before the next."""
_FEW = 4
"""Lanes. What so few leave over is not worth a vector of its own, except in every row."""
_LIGHT_BODY = 8
"""Operations. Beside so few, counting and branching take much of the time."""
_LONG_BODY = 48
"""Operations. So many keep the processor busy without a second set of partial results."""


@dataclass(frozen=True, slots=True)
class Target:
    """Where a loop is written, and how the same statements are written for scalars."""

    out: Text
    c: Spelling
    scalars: Callable[[Body], None]
    vector_bytes: int
    overlaps: Overlaps
    row: Var | None
    """The counter of the loop around."""


def is_supported(loop: For) -> bool:
    alike = all(
        len({store.accumulate for store in stores}) == 1
        for stores in outer_scalars(loop.body).values()
    )
    return alike and Variation(loop).is_supported()


class VectorLoop:
    def __init__(self, loop: For, target: Target) -> None:
        loop = with_calls_named(shared(narrowed(loop), target.overlaps))
        self._scalar_body, self._target = loop.body, target
        self._out, self._c = target.out, target.c
        found = outer_scalars(loop.body)
        self._totals = {buffer: str(stores[0].accumulate) for buffer, stores in found.items()}
        self._partial = {b.name: Buffer(f"{b.name}.lanes", _kept_in(s)) for b, s in found.items()}
        self._loop = replace(loop, body=walk.rewrite_statements(loop.body, self._in_lanes))
        self._variation = Variation(self._loop)
        self._widest = self._variation.widest()
        self._lanes = target.vector_bytes // self._widest
        self._counter = self._c.name(loop.var.name)
        self._end = self._c.fresh(f"{loop.var.name}_end")
        self._count = self._side_by_side(loop)

    def _in_lanes(self, stmt: Stmt) -> Body:
        if isinstance(stmt, Store) and (partial := self._partial.get(stmt.buffer.name)):
            return (replace(stmt, value=build.cast(stmt.value, partial.dtype)),)
        return (stmt,)

    def _side_by_side(self, loop: For) -> int:
        """Several vectors pay only where each waits for its own last result."""
        wanted = max(loop.width * itemsize(loop.body) // self._target.vector_bytes, 1)
        inside = list(walk.statements(loop.body))
        if any(isinstance(stmt, For | While) for stmt in inside):
            return wanted
        waits = self._totals and _operations(loop.body) < _LONG_BODY and not is_costly(loop.body)
        return wanted if waits else 1

    def _parts(self, count: int, lanes: int | None = None) -> list[Values]:
        helpers = Helpers(self._c.prelude, lanes or self._lanes)
        truth = f"int{8 * self._widest}"
        return [Values(self._c, helpers, self._variation, truth, part) for part in range(count)]

    def _body(self, parts: list[Values]) -> None:
        row, ahead = self._target.row, self._loop.ahead
        for element in self._variation.following(row, ahead) if row and ahead else ():
            self._out.line(f"__builtin_prefetch(&{self._c.expr(element)});")
        Statements(self._out, self._partial, self._target.overlaps).block(self._loop.body, parts)

    def write(self) -> None:
        out, c, loop = self._out, self._c, self._loop
        if not self._totals and (dtype := interleaved_type(loop)):
            write_interleaved(loop, dtype, out, c, self._target.vector_bytes)
            return
        trips = build.integer_of(build.sub(loop.upper, loop.lower))
        with out.braces():
            # An end far below the start would wrap around when a vector is taken from it.
            end = loop.upper if trips is not None else build.maximum(loop.upper, loop.lower)
            out.line(f"const int64_t {self._end} = {c.bare(end)};")
            out.line(f"int64_t {self._counter} = {c.bare(loop.lower)};")
            if self._totals:
                self._reduction()
            elif trips is not None and trips <= _MOST_UNROLLED * self._lanes and self._count == 1:
                self._constant(trips)
            elif loop.streams and (store := self._streamed()):
                self._streaming(store)
            elif self._overlap_pays() and _is_idempotent(loop.body, self._target.overlaps):
                self._overlapping()
            elif self._overlap_pays() and (held := self._held()):
                self._last_first(held)
            elif self._shrinks_at_the_front():
                self._from_the_end()
            else:
                self._whole(self._end)
                self._rest(self._end)

    def _whole(self, end: str, resumes: bool = False) -> None:
        """A loop that `resumes` counts from zero, or gcc works out every address anew."""
        out, i, step = self._out, self._counter, self._lanes * self._count
        if self._count == 1 and len(found := stages(self._loop.body, self._variation)) > 1:
            self._in_stages(found, end)
            return
        at, limit = i, f"{end} - {step - 1}"
        if resumes:
            at, start = self._c.fresh("at"), self._c.fresh("start")
            limit = f"{limit} - {start}"
            out.line(f"int64_t {at} = 0, {start} = {i};")
        body = self._loop.body
        if not self._totals and not is_costly(body) and _operations(body) <= _LIGHT_BODY:
            out.line("#pragma GCC unroll 4")
        with out.braces(f"{VECTOR_MARK} for (; {at} < {limit}; {at} += {step})"):
            if resumes:
                out.line(f"const int64_t {i} = {start} + {at};")
            self._body(self._parts(self._count))
        if resumes:
            out.line(f"{i} += {at};")

    def _in_stages(self, found: list[Stage], end: str) -> None:
        out, i, lanes, (part,) = self._out, self._counter, self._lanes, self._parts(1)
        start, many, k = map(self._c.fresh, ("start", "many", "vector"))
        kept = {var: self._c.fresh("passed") for stage in found for var in stage.gives}
        with out.braces(f"while ({i} < {end} - {lanes - 1})"):
            left = f"(uint64_t)({end} - {i}) / {lanes}"
            out.line(
                f"const int64_t {start} = {i}, {many} = {left} < {_STAGED} ? {left} : {_STAGED};"
            )
            for var, name in kept.items():
                out.line(f"{part.type(var.dtype)} {name}[{_STAGED}];")
            for stage in found:
                with out.braces(f"{VECTOR_MARK} for (int64_t {k} = 0; {k} < {many}; {k}++)"):
                    out.line(f"const int64_t {i} = {start} + {k} * {lanes};")
                    for var in stage.takes:
                        taken = f"{part.type(var.dtype)} {part.name(var.name)}"
                        out.line(f"const {taken} = {kept[var]}[{k}];")
                    Statements(out, self._partial, self._target.overlaps).block(stage.body, [part])
                    for var in stage.gives:
                        out.line(f"{kept[var]}[{k}] = {part.name(var.name)};")
            out.line(f"{i} += {many} * {lanes};")

    def _constant(self, trips: int) -> None:
        """Every subscript of a register buffer becomes a constant, so it can stay in registers."""
        lanes = self._lanes
        while lanes > 1:
            if trips >= lanes:
                self._out.line("#pragma GCC unroll 64")
                counted = f"int tn_k = 0; tn_k < {trips // lanes}; tn_k++"
                with self._out.braces(f"{VECTOR_MARK} for ({counted}, {self._counter} += {lanes})"):
                    self._body(self._parts(1, lanes))
            trips, lanes = trips % lanes, lanes // 2
        if trips > 0:
            self._target.scalars(self._scalar_body)

    def _shrinks_at_the_front(self) -> bool:
        """Whether the loop around runs this one again on the same elements, less the first few."""
        row, loop = self._target.row, self._loop
        stores = (s for s in walk.statements(loop.body) if isinstance(s, Store) and s.index)
        again = any(row not in walk.variables(*store.index) for store in stores)
        return (
            again
            and self._count == 1
            and row in walk.variables(loop.lower) - walk.variables(loop.upper)
        )

    def _from_the_end(self) -> None:
        """The odd iterations come first. A load that straddled two recent stores would stall."""
        i, odd = self._counter, self._c.fresh("odd")
        self._out.line(f"const int64_t {odd} = {i} + (({self._end} - {i}) & {self._lanes - 1});")
        self._rest(odd)
        self._whole(self._end)

    def _overlap_pays(self) -> bool:
        often = self._target.row is not None
        return self._count == 1 and (self._lanes > _FEW or often or is_costly(self._loop.body))

    def _held(self) -> list[Load]:
        if is_costly(self._loop.body):
            return []
        return held_back(self._loop, self._target.row, self._target.overlaps)

    def _last_first(self, held: list[Load]) -> None:
        """The last vector is worked out before the others change its operands, and stored last."""
        out, i, end, lanes = self._out, self._counter, self._end, self._lanes
        (part,) = self._parts(1)
        staged = {element: self._c.fresh("last") for element in held}
        at_last = f"const int64_t {i} = {end} - {lanes};"
        with out.braces(f"if ({i} < {end} - {lanes - 1})"):
            for element, name in staged.items():
                out.line(f"{part.type(element.dtype)} {name};")
            with out.braces():
                out.line(at_last)
                for element, name in staged.items():
                    out.line(f"{name} = {part.vector(element)};")
                self._body([replace(part, staged=staged)])
            self._whole(f"{end} - 1")
            out.line(at_last)
            for element, name in staged.items():
                out.line(part.store(element, None, part.named(name, element.dtype)))
        with out.braces("else"):
            self._one_by_one(end)

    def _overlapping(self) -> None:
        """The last vector steps back to end with the loop, and repeats a few iterations.

        A costly body is written once, and the loop is entered again for that vector.
        """
        out, i, end, lanes = self._out, self._counter, self._end, self._lanes
        with out.braces(f"if ({i} < {end} - {lanes - 1})"):
            if is_costly(self._loop.body):
                with out.braces(f"for (;; {i} = {end} - {lanes})"):
                    self._whole(end, resumes=True)
                    out.line(f"if ({i} == {end}) break;")
            else:
                self._whole(end)
                with out.braces(f"if ({i} < {end})"):
                    out.line(f"{i} = {end} - {lanes};")
                    self._body(self._parts(1))
        with out.braces("else"):
            self._one_by_one(end)

    def _streamed(self) -> Store | None:
        """The store to align, if the loop can stream."""
        stores = [s for s in self._loop.body if isinstance(s, Store) and s.index]
        fits = self._count == 1 and _is_idempotent(self._loop.body, self._target.overlaps)
        return stores[0] if fits and stores and self._variation.fills_vectors(stores[0]) else None

    def _streaming(self, store: Store) -> None:
        """The first and last vectors overlap the aligned ones, so no bit depends on addresses."""
        out, i, end, lanes = self._out, self._counter, self._end, self._lanes
        address = f"(uint64_t)&{self._c.place(store.buffer, store.index)}"
        with out.braces(f"if ({end} - {i} >= {lanes})"):
            with out.braces(f"{VECTOR_MARK} for (;;)"):
                self._body([replace(part, streams=True) for part in self._parts(1)])
                out.line(f"if ({i} == {end} - {lanes}) break;")
                out.line(f"{i} += {lanes} - {address} / {self._widest} % {lanes};")
                out.line(f"if ({i} > {end} - {lanes}) {i} = {end} - {lanes};")
            out.line(f"{self._c.prelude.need('TN_DRAIN')};")
        with out.braces("else"):
            self._one_by_one(end)

    def _rest(self, end: str) -> None:
        if not self._masks_pay():
            self._one_by_one(end)
            return
        i, (part,) = self._counter, self._parts(1)
        helpers, mask = part.helpers, self._c.fresh("active")
        repeated = f"for (; {i} < {end}; {i} += {self._lanes})"
        with self._out.braces(repeated if self._count > 1 else f"if ({i} < {end})"):
            left = helpers.all(f"{end} - {i}", part.truth)
            self._out.line(f"{part.type(BOOL)} {mask} = {helpers.counting(part.truth)} < {left};")
            self._body([replace(part, mask=mask, roomy=self._is_roomy)])
        self._out.line(f"{i} = {end};")

    def _one_by_one(self, end: str) -> None:
        with self._out.braces(f"for (; {self._counter} < {end}; {self._counter}++)"):
            self._out.line(self._c.prelude.need("TN_SCALAR") + ";")
            self._target.scalars(self._scalar_body)

    def _masks_pay(self) -> bool:
        """Whether a part of a vector is quicker than scalars. Only AVX-512 stores one quickly."""
        if self._widest < 4:
            return False
        inside = list(walk.statements(self._loop.body))
        loads = walk.loads(*(expr for stmt in inside for expr in walk.expressions(stmt)))
        stored = [Load(s.buffer, s.index) for s in inside if isinstance(s, Store) and s.index]
        awkward = any(
            self._variation.stride(one.buffer, one.index) not in (0, 1)
            or is_complex(one.dtype)
            or one.dtype in (BOOL, "int8", "uint8", "int16", "uint16")
            for one in (*loads, *stored)
        )
        size = self._target.vector_bytes
        quick = size == 64 or (size == 32 and all(map(self._is_roomy, stored)))
        return is_costly(self._loop.body) or (quick and not awkward)

    def _is_roomy(self, element: Load) -> bool:
        buffer, loop = element.buffer, self._loop
        if buffer.space != "register" or loop.lower != ZERO or element.index[-1] != loop.var:
            return False
        return (build.integer_of(buffer.shape[-1]) or 1) % self._lanes == 0

    def _reduction(self) -> None:
        out, i, end = self._out, self._counter, self._end
        summed = [total for total, how in self._totals.items() if how == "sum"]
        if not summed:
            with out.braces(f"if ({i} < {end})"):
                self._block_of_terms(end)
            return
        size, stop = self._c.fresh("block"), self._c.fresh("stop")
        least = _BLOCK * self._lanes * self._count
        grows = all(self._partial[total.name].dtype == total.dtype for total in summed)
        times = f" * (1 + (uint64_t)({end} - {i}) / {least * MOST_BLOCKS})" if grows else ""
        if not self._is_sparse_row():
            out.line(f"const int64_t {size} = {least}{times};")
            with out.braces(f"while ({i} < {end})"):
                out.line(f"const int64_t {stop} = {end} - {i} < {size} ? {end} : {i} + {size};")
                self._block_of_terms(stop, resumes=True)
            return
        with out.braces(f"if (__builtin_expect({end} - {i} > {least}, 0))"):
            out.line(f"const int64_t {size} = {least}{times};")
            with out.braces(f"while ({end} - {i} > {size})"):
                out.line(f"const int64_t {stop} = {i} + {size};")
                self._block_of_terms(stop, is_whole=True)
        self._block_of_terms(end)

    def _is_sparse_row(self) -> bool:
        """Such a sum is mostly so short that looping over its one block would take as long."""
        gathers = any(walk.loads(*one.index) for one in elements(self._loop.body))
        return gathers and self._target.row is not None and not is_costly(self._loop.body)

    def _block_of_terms(self, stop: str, resumes: bool = False, is_whole: bool = False) -> None:
        parts = self._parts(self._count)
        for total, how in self._totals.items():
            partial = self._partial[total.name]
            for part in parts:
                start = part.vector(build.identity(how, partial.dtype))
                self._out.line(f"{part.type(partial.dtype)} {part.name(partial.name)} = {start};")
        self._whole(stop, resumes)
        if not is_whole:
            self._rest(stop)
        for total, how in self._totals.items():
            self._fold(total, how, parts)

    def _fold(self, total: Buffer, how: str, parts: list[Values]) -> None:
        """Combines the vectors, and then halves of the lanes, until one is left."""
        partial, first, helpers = self._partial[total.name], parts[0], parts[0].helpers
        dtype, name = partial.dtype, first.name(partial.name)

        def combine(other: str) -> None:
            operands = first.named(name, dtype), first.named(other, dtype)
            combined = first.vector(Op(build.ACCUMULATIONS[how], operands, dtype))
            self._out.line(f"{name} = {combined};")

        for part in parts[1:]:
            combine(part.name(partial.name))
        for half in (self._lanes >> k for k in range(1, self._lanes.bit_length())):
            picks, real = [k ^ half for k in range(self._lanes)], first.held(real_part(dtype))
            halves = (f"{name}.re", f"{name}.im") if is_complex(dtype) else (name,)
            turned = [helpers.shuffle(real, one, one, picks) for one in halves]
            combine(helpers.call("complex", dtype, *turned) if is_complex(dtype) else turned[0])
        with self._out.braces("TN_LANES(1)"):
            result = build.cast(first.in_lane(first.named(name, dtype)), total.dtype)
            self._target.scalars((Store(total, (), result, how),))


def _operations(body: Body) -> int:
    exprs = (expr for stmt in walk.statements(body) for expr in walk.expressions(stmt))
    return sum(isinstance(node, Op | Load) for node in walk.subexpressions(*exprs))


def _kept_in(stores: list[Store]) -> str:
    """A short block of single-precision terms needs no wider partial sum."""

    def is_widened(value: Expr) -> bool:
        return isinstance(value, Op) and value.name == "cast" and value.args[0].dtype == "float32"

    total = stores[0].buffer.dtype
    narrow = all(store.accumulate == "sum" and is_widened(store.value) for store in stores)
    return "float32" if narrow and total == "float64" else total


def _is_idempotent(body: Body, overlaps: Overlaps) -> bool:
    """Whether an iteration may run twice: it reads only what it has not changed, or has set."""
    inside = list(walk.statements(body))
    local = {stmt.buffer.name for stmt in inside if isinstance(stmt, Alloc)}
    stores = [s for s in inside if isinstance(s, Store) and s.buffer.name not in local]
    changed = Scope(overlaps=overlaps).sharing(store.buffer.name for store in stores)
    fresh: set[Load] = set()
    for stmt in body:
        for inner in walk.statements((stmt,)):
            needed = walk.loads(*walk.expressions(inner))
            if isinstance(inner, Store) and inner.accumulate:
                needed.append(Load(inner.buffer, inner.index))
            if any(load.buffer.name in changed and load not in fresh for load in needed):
                return False
        if isinstance(stmt, Store) and not walk.loads(*stmt.index):
            fresh.add(Load(stmt.buffer, stmt.index))
    return True
