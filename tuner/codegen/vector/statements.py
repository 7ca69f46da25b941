"""The body of a vector loop. Where lanes take different paths, all paths run, under masks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from tuner.codegen.prelude import C_TYPES
from tuner.codegen.storage import constant_size
from tuner.codegen.text import Text
from tuner.codegen.vector.groups import groups
from tuner.codegen.vector.helpers import mask_type
from tuner.codegen.vector.values import Values
from tuner.transforms import walk
from tuner.transforms.build import COMPARISONS
from tuner.transforms.expr import BOOL, ITEMSIZE, Buffer, Expr, Load, Op
from tuner.transforms.ir import (
    Alloc,
    Block,
    Body,
    Check,
    Exit,
    For,
    If,
    Let,
    Overlaps,
    Stmt,
    Store,
    While,
)
from tuner.transforms.loops import calls_maths

Parts = Sequence[Values]
"""The vectors that run side by side. A statement that leaves a block changes their masks."""


class Statements:
    """`totals` are the accumulators that outlive the loop, each with its stand-in in the lanes."""

    def __init__(self, out: Text, totals: Mapping[str, Buffer], overlaps: Overlaps) -> None:
        self._out, self._totals, self._overlaps = out, totals, overlaps
        self._homes: dict[str, str | None] = {}
        self._left: dict[str, Parts] = {}

    def block(self, body: Body, parts: Parts) -> None:
        """At least one lane must be active, unless the statements are light."""
        if not parts[0].mask and all(isinstance(stmt, Let | Alloc | Store) for stmt in body):
            self._assignments(body, parts)
            return
        for position, stmt in enumerate(body):
            self._statement(stmt, parts)
            if walk.leaves((stmt,)):
                self._if_any(body[position + 1 :], parts)
                return

    def _assignments(self, body: Body, parts: Parts) -> None:
        first, staging, flushes = parts[0], [], []
        loaded, stored = groups(body, first.variation, first.helpers.lanes, self._overlaps)
        for part in parts:
            staged = dict(part.staged)
            for group in (*loaded, *stored):
                name, members = part.c.fresh("group"), group.members
                self._out.line(f"{part.type(members[0].dtype)} {name}[{len(members)}];")
                staged |= {member: f"{name}[{k}]" for k, member in enumerate(members)}
                if group in loaded:
                    self._out.line(part.load_group(group, name))
                else:
                    flushes.append(part.store_group(group, name))
            staging.append(replace(part, staged=staged))
        for stmt in body:
            self._statement(stmt, staging)
        for flush in flushes:
            self._out.line(flush)

    def _if_any(self, body: Body, parts: Parts) -> None:
        if body:
            with self._out.braces("" if _is_light(body) else f"if ({_any(parts)})"):
                self.block(body, parts)

    def _masked(self, parts: Parts, hint: str, masks: Sequence[str]) -> Parts:
        """The same vectors under new masks."""
        narrowed = [replace(part, mask=part.c.fresh(hint), roomy=None) for part in parts]
        for part, mask in zip(narrowed, masks, strict=True):
            self._out.line(f"{part.type(BOOL)} {part.mask} = {mask};")
        return narrowed

    def _statement(self, stmt: Stmt, parts: Parts) -> None:
        out, first = self._out, parts[0]
        match stmt:
            case Let(var=var) if first.variation.step(var) is not None:
                value = first.c.bare(stmt.value)
                out.line(f"const {C_TYPES[var.dtype]} {first.c.name(var.name)} = {value};")
            case Let(var=var):
                for part in parts:
                    value = part.vector(stmt.value)
                    out.line(f"const {part.type(var.dtype)} {part.name(var.name)} = {value};")
            case Alloc(buffer=buffer):
                self._homes[buffer.name] = first.mask
                size = f"[{max(constant_size(buffer) or 0, 1)}]" if buffer.shape else ""
                for part in parts:
                    out.line(f"{part.type(buffer.dtype)} {part.name(buffer.name)}{size} = {{0}};")
            case Store():
                for part in parts:
                    out.line(self._store(stmt, part, first.mask))
            case Check():
                failed = f"__builtin_expect({_fails(stmt.condition, parts)}, 0)"
                out.line(f"if ({failed}) return TN_CHECK - {stmt.message};")
            case If():
                self._branch(stmt, parts)
            case For() | While():
                self._loop(stmt, parts)
            case Block():
                self._leavable(stmt, parts)
            case Exit():
                for part, left in zip(parts, self._left[stmt.label], strict=True):
                    out.line(f"{left.mask} |= {part.mask}, {part.mask} &= 0;")
            case _:
                raise AssertionError(f"{type(stmt).__name__} cannot be in a vector loop")

    def _store(self, store: Store, part: Values, level: str | None) -> str:
        name = store.buffer.name
        if name not in self._totals and name not in part.variation.locals:
            return part.store(Load(store.buffer, store.index), store.accumulate, store.value)
        buffer = self._totals.get(name, store.buffer)
        place, how = part.local(buffer, store.index), store.accumulate
        old = part.named(place, buffer.dtype)
        new = part.accumulated(old, how, store.value) if how else part.vector(store.value)
        # Lanes that are masked out where a local is made never read it.
        if part.mask and self._homes.get(name) != level:
            new = part.select(part.mask, new, place, buffer.dtype)
        return f"{place} = {new};"

    def _branch(self, branch: If, parts: Parts) -> None:
        out, first = self._out, parts[0]
        if first.variation.is_uniform(branch.condition):
            with out.braces(f"if ({first.c.bare(branch.condition)})"):
                self.block(branch.then, parts)
            if branch.otherwise:
                with out.braces("else"):
                    self.block(branch.otherwise, parts)
            return
        then = self._masked(parts, "then", [_within(p, p.vector(branch.condition)) for p in parts])
        leaves = walk.leaves((branch,))
        otherwise = then
        if branch.otherwise or leaves:
            others = [_within(p, f"~{taken.mask}") for p, taken in zip(parts, then, strict=True)]
            otherwise = self._masked(parts, "otherwise", others)
        self._if_any(branch.then, then)
        self._if_any(branch.otherwise, otherwise)
        if leaves:
            self._rejoin(parts, then, otherwise)

    def _rejoin(self, parts: Parts, some: Parts, others: Parts) -> None:
        for part, one, other in zip(parts, some, others, strict=True):
            self._out.line(f"{part.mask} = {one.mask} | {other.mask};")

    def _loop(self, loop: For | While, parts: Parts) -> None:
        c, running = parts[0].c, [_any(parts)] if walk.leaves(loop.body) else []
        heading = f"for (; {''.join(running)};)"
        if isinstance(loop, For):
            counter, end = c.name(loop.var.name), c.fresh(f"{loop.var.name}_end")
            start = f"int64_t {counter} = {c.bare(loop.lower)}, {end} = {c.bare(loop.upper)}"
            heading = f"for ({start}; {' && '.join([f'{counter} < {end}', *running])}; {counter}++)"
        with self._out.braces(heading):
            self.block(loop.body, parts)

    def _leavable(self, block: Block, parts: Parts) -> None:
        def each(number: str) -> list[str]:
            return [part.helpers.all(number, part.truth) for part in parts]

        entering = [part.mask or every for part, every in zip(parts, each("-1"), strict=True)]
        inside = self._masked(parts, "inside", entering)
        self._left[block.label] = left = self._masked(parts, "left", each("0"))
        with self._out.braces():
            self.block(block.body, inside)
        if walk.leaves((block,)):
            self._rejoin(parts, inside, left)


def _within(part: Values, mask: str) -> str:
    return f"({mask} & {part.mask})" if part.mask else mask


def _fails(condition: Expr, parts: Parts) -> str:
    """Whether it fails in an active lane. With all active, no mask needs to be widened."""
    first = parts[0]
    if first.mask or not isinstance(condition, Op) or condition.name not in COMPARISONS:
        return first.any(" | ".join(_within(p, f"~{p.vector(condition)}") for p in parts))
    own = mask_type(condition.args[0].dtype) if condition.args[0].dtype != BOOL else first.truth
    # A condition that is the same in all lanes may compare values wider than any lane.
    kind = min(first.truth, own, key=ITEMSIZE.__getitem__)
    failing = " | ".join(f"~{part.condition(condition, kind)}" for part in parts)
    return first.helpers.call("any", kind, failing)


def _any(parts: Parts) -> str:
    return parts[0].any(" | ".join(str(part.mask) for part in parts))


def is_costly(body: Body) -> bool:
    """Whether there is a loop or a maths function."""
    return any(
        isinstance(stmt, For | While) or calls_maths(*walk.expressions(stmt))
        for stmt in walk.statements(body)
    )


def _is_light(body: Body) -> bool:
    """Whether running with no lane active is harmless, and cheaper than a branch."""
    inside = list(walk.statements(body))
    loads = walk.loads(*(expr for stmt in inside for expr in walk.expressions(stmt)))
    stores = (stmt for stmt in inside if isinstance(stmt, Store))
    touches = any(load.index for load in loads) or any(store.index for store in stores)
    return not touches and not is_costly(body)
