"""From a function and the arguments of one call to a program in the array IR."""

from __future__ import annotations

import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tuner.frontend import objectives, soundness
from tuner.frontend.builder import Builder, Lessons, Restart
from tuner.frontend.calls import Interpreter
from tuner.frontend.flow import Ended
from tuner.frontend.forms import cases, result
from tuner.frontend.inputs import Inputs
from tuner.frontend.liveness import parameters
from tuner.frontend.source import FROM_C
from tuner.frontend.statements import Frame
from tuner.frontend.values import Foreign, Refusal, Value
from tuner.runtime.interface import Form, Interface
from tuner.runtime.options import Derivative
from tuner.transforms import aliasing
from tuner.transforms.errors import BEYOND_LIMITS, Span, Unsupported
from tuner.transforms.expr import FALSE, TRUE, Expr
from tuner.transforms.ir import Body, Check, Math, Program, Return, Stmt, ValueRange
from tuner.transforms.reverse.task import Task
from tuner.transforms.walk import Substitution, rewrite_statements, variables

_STACK_NEEDED = 12_000
_UNDEFINED_IN_C = ("IndexError", "OverflowError", "ZeroDivisionError")


@dataclass(frozen=True, slots=True)
class Trace:
    program: Program
    interface: Interface
    inputs: tuple[Any, ...]
    samples: dict[str, Any]
    task: Task | None = None


@contextlib.contextmanager
def deep_stack() -> Iterator[None]:
    """Interpreting and rewriting recurse several frames for each level of the user's nesting."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _STACK_NEEDED))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def trace(
    function: Callable[..., Any],
    values: Sequence[object],
    math: Math,
    speculate: bool = True,
    derivative: Derivative | None = None,
) -> Trace:
    """`values` has one entry for each parameter. Without `speculate`, fewer things are assumed."""

    def learning(lessons: Lessons) -> Trace:
        while True:
            with contextlib.suppress(Restart), deep_stack():
                return _attempt(Builder(math, lessons, speculate), function, values, derivative)

    first = Lessons(rolling=True)
    try:
        try:
            return learning(first)
        except Unsupported as refusal:
            if not first.boxed or refusal.hint == BEYOND_LIMITS:
                raise
        if first.grown or first.wants_boxes:
            with contextlib.suppress(Unsupported):
                return learning(Lessons(boxing=True, rolling=True))
        first = Lessons()
        return learning(first)
    except Unsupported as refusal:
        if refusal.hint == BEYOND_LIMITS:
            raise
        # Unrolled, a short loop may fill a list with arrays of any shapes, and change them later.
        if any(kind.sort != "scalar" for kind in first.grown.values()):
            with contextlib.suppress(Unsupported):
                return learning(Lessons(only_scalars_grow=True))
        if not first.grown and not first.wants_boxes:
            raise
    return learning(Lessons(boxing=True))


def _attempt(
    b: Builder,
    function: Callable[..., Any],
    values: Sequence[object],
    derivative: Derivative | None,
) -> Trace:
    b.from_c = function in FROM_C
    inputs = objectives.Detached(b, derivative) if derivative else Inputs(b)
    root = inputs.read(-1, "self", "", function, "")
    assert isinstance(root, Foreign)
    inlined = inputs.function(root)
    names = enumerate(zip(parameters(inlined.node.args), values, strict=not derivative))
    arguments = {name: inputs.read(-1, "argument", k, value, name) for k, (name, value) in names}
    forms: dict[Form, int] = {}

    def finish(value: Value) -> None:
        for condition, case in cases(b, value):
            with contextlib.nullcontext() if condition == TRUE else b.when(condition):
                words: list[Expr] = []
                form = result(b, case, words, inputs)
                b.emit(Return(forms.setdefault(form, len(forms)), tuple(words)))

    task = None
    try:
        with contextlib.suppress(Ended):
            if isinstance(inputs, objectives.Detached):
                task = objectives.run(b, inputs, inlined, arguments, tuple(values), finish)
            else:
                Frame(b, Interpreter(b, inputs), inlined, arguments, finish).run()
    except Refusal as refusal:
        where = Span(function.__code__.co_filename, inlined.node.lineno)
        raise Unsupported(where, refusal.problem, refusal.hint) from refusal
    program = _program(b, inputs, function.__name__)
    soundness.require_unchanged_copies(program.body, b.copies.stored)
    soundness.require_unshared_copies(program.body, b.copies)
    if b.memory:
        soundness.require_sound_boxes(program, b.memory.elements.name, b.copies)
    outputs = [k for k, request in enumerate(b.requests) if request.is_irrevocable]
    soundness.require_no_rerun_after(program.body, outputs)
    program, written, disjoint = _with_aliasing(b, inputs, program)
    if isinstance(inputs, objectives.Detached):
        disjoint = objectives.apart(b, inputs, program.body, written, inlined)
    reads, requests = tuple(inputs.reads), tuple(b.requests)
    interface = Interface(program.name, reads, tuple(forms), requests, written, disjoint)
    floats = {
        v.name: x for v, x in b.assumed.examples.items() if isinstance(x, float | np.floating)
    }
    samples = floats | dict(program.examples) | inputs.samples
    task = task and replace(task, samples=samples)
    return Trace(program, interface, tuple(inputs.values), samples, task)


def _program(b: Builder, inputs: Inputs, name: str) -> Program:
    assumed = b.assumed
    unified = Substitution(assumed.equalities)
    guards = assumed.guards()
    needed = variables(*guards)
    ranges = tuple(
        ValueRange(unified.buffer(scan.buffer), scan.least, scan.greatest)
        for scan in assumed.ranges.values()
        if scan.least in needed or scan.greatest in needed
    )
    examples = tuple((v.name, x) for v, x in assumed.examples.items() if type(x) is int)
    buffers = tuple(unified.buffer(array.buffer) for array in inputs.arrays.values())
    body = unified.body(b.filled(b.body))
    body = rewrite_statements(body, _unchecked) if b.from_c else body
    words = tuple(inputs.words)
    return Program(name, b.math, words, buffers, body, guards, ranges, examples=examples)


def _unchecked(stmt: Stmt) -> Body:
    """Where Python would raise these, C's behaviour is undefined."""
    if not isinstance(stmt, Check):
        return (stmt,)
    if stmt.condition == FALSE or stmt.exception not in _UNDEFINED_IN_C:
        raise Unsupported(stmt.span, stmt.message, "leave it as it is")
    return ()


def _with_aliasing(
    b: Builder, inputs: Inputs, program: Program
) -> tuple[Program, tuple[int, ...], tuple[tuple[int, int], ...]]:
    """Adds which buffers overlap. Also gives the inputs that are written, and must stay apart."""
    names = {position: array.buffer.name for position, array in inputs.arrays.items()}
    stored = aliasing.written_roots(program.body)
    written = tuple(position for position, name in names.items() if name in stored)
    pairs = [pair for pair in itertools.combinations(names, 2) if set(pair) & set(written)]
    shared = [(i, j) for i, j in pairs if np.may_share_memory(inputs.values[i], inputs.values[j])]
    changing = {names[position] for position in itertools.chain(written, *shared)}
    if changing & {scan.buffer.name for scan in program.ranges}:
        b.lessons.written |= changing
        raise Restart
    overlaps = aliasing.overlaps(program, [(names[i], names[j]) for i, j in shared])
    disjoint = tuple(pair for pair in pairs if pair not in shared)
    return replace(program, overlaps=overlaps), written, disjoint
