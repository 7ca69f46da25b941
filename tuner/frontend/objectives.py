"""A function as what is differentiated: from inputs that it cannot change to one number."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from tuner.frontend import arrays, operators
from tuner.frontend.builder import Builder, Restart
from tuner.frontend.calls import Interpreter
from tuner.frontend.inputs import Inputs
from tuner.frontend.statements import Frame
from tuner.frontend.values import (
    Array,
    Dict,
    Function,
    GrownList,
    List,
    Refusal,
    Scalar,
    Value,
    describe,
)
from tuner.runtime import trees
from tuner.runtime.interface import NATIVE, Request
from tuner.runtime.options import Derivative
from tuner.runtime.pullbacks import RULES
from tuner.runtime.trees import Path
from tuner.transforms import aliasing, build
from tuner.transforms.errors import Span, Unsupported
from tuner.transforms.expr import Buffer, Expr, Load, Var, is_complex, is_float
from tuner.transforms.ir import Body, Let
from tuner.transforms.reverse.task import Routine, Task


class Detached(Inputs):
    """The function gets copies of the arrays that it writes, and of strided ones that are chosen.

    Nothing is assumed about the value of a chosen scalar.
    """

    def __init__(self, builder: Builder, derivative: Derivative) -> None:
        super().__init__(builder)
        self.derivative = derivative
        self.chosen: dict[Path, Array | Var] = {}
        self.originals: dict[str, str] = {}
        """By the names of their copies."""

    def _path(self) -> Path | None:
        """To the latest read, if that is part of a chosen argument."""
        read, path = self.reads[-1], Path()
        while read.how == "item":
            read, path = self.reads[read.parent], (read.key, *path)
        path = (read.key, *path)
        starts = self.derivative.arguments if read.how == "argument" else ()
        return path if any(path[: len(start)] == start for start in starts) else None

    def _array(self, data: np.ndarray[Any, Any], hint: str) -> Array:
        b, path, array = self._builder, self._path(), super()._array(data, hint)
        if path:
            self.chosen[path] = array
        if array.buffer.name not in b.lessons.copied and not (path and array.buffer.strides):
            return array
        with b.at_entry():
            copy = arrays.copy(b, array)
        self.originals[copy.buffer.name] = array.buffer.name
        return copy

    def _scalar(self, value: Any, dtype: str, hint: str, expect: Callable[..., int]) -> Scalar:
        scalar = super()._scalar(value, dtype, hint, expect)
        if not (path := self._path()) or not isinstance(scalar.expr, Var):
            return scalar
        self.chosen[path] = scalar.expr
        with self._builder.at_entry():
            self._builder.emit(Let(var := self._builder.var(hint, dtype), scalar.expr))
        return replace(scalar, expr=var)


def run(
    b: Builder,
    inputs: Detached,
    function: Function,
    arguments: dict[str, Value],
    values: tuple[Any, ...],
    finish: Callable[[Value], None],
) -> Task | None:
    """Emits the function, its objective, and the return of gradients that are yet to be filled."""
    derivative, count = inputs.derivative, len(arguments)
    with _at(b, function, function.node.lineno):
        labels = _chosen_leaves(derivative, list(arguments), values)
    returned = Frame(b, Interpreter(b, inputs), function, arguments).run()
    returns = (one.lineno for one in _own_nodes(function.node) if isinstance(one, ast.Return))
    with _at(b, function, max(returns, default=function.node.lineno)):
        given = values[count:] and inputs.read(-1, "argument", count, values[count], "cotangent")
        result, task = _concluded(b, inputs, labels, returned, given)
        finish(result)
    return task


def apart(
    b: Builder, inputs: Detached, body: Body, written: tuple[int, ...], function: Function
) -> tuple[tuple[int, int], ...]:
    """The inputs that must not overlap: a copy of one would hide its writes from the other.

    One that is paired with itself must not repeat an element.
    """
    names = {position: array.buffer.name for position, array in inputs.arrays.items()}
    if written:
        b.lessons.copied |= {names[position] for position in written}
        raise Restart
    changed = aliasing.written_roots(body)
    b.lessons.copied |= {name for copy, name in inputs.originals.items() if copy in changed}
    pairs = [(k, k) for k, name in names.items() if name in b.lessons.copied]
    for i, j in itertools.combinations(names, 2):
        if b.lessons.copied.isdisjoint((names[i], names[j])):
            continue
        if not np.may_share_memory(inputs.values[i], inputs.values[j]):
            pairs.append((i, j))
        elif np.shares_memory(inputs.values[i], inputs.values[j]):
            with _at(b, function, function.node.lineno):
                problem = f"`{names[i]}` and `{names[j]}` share memory, and one of them is written"
                raise Refusal(problem, "pass a copy of one")
    return tuple(pairs)


@contextmanager
def _at(b: Builder, function: Function, line: int) -> Iterator[None]:
    text = function.lines[line - 1].strip()
    b.span = span = Span(function.path or "", line, 0, len(text), text)
    try:
        yield
    except Refusal as refusal:
        raise Unsupported(span, refusal.problem, refusal.hint) from refusal


def _chosen_leaves(
    derivative: Derivative, names: list[str], values: tuple[Any, ...]
) -> dict[Path, str]:
    """What the user calls each, in the order of the gradients. Refuses any that has none."""
    found = {}
    for start in derivative.arguments:
        for path, leaf in trees.leaves(trees.at(values, start), start):
            label = names[int(path[0])] + "".join(f"[{key!r}]" for key in path[1:])
            is_number = type(leaf) in (np.ndarray, bool, int, float, complex) or isinstance(
                leaf, np.generic
            )
            kind = np.asarray(leaf).dtype.name if is_number else type(leaf).__name__
            if kind not in ("float32", "float64"):
                problem = f"there is no gradient with respect to `{label}`, which is {kind}"
                if kind.startswith("complex"):
                    raise Refusal(problem, "pass its real and imaginary parts")
                hint = (
                    "pass float32 or float64 numbers and arrays, or tuples, lists and dicts of them"
                )
                raise Refusal(problem, f"{hint}; or leave it out of argnums")
            found[path] = label
    return found


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef):
            yield child
            yield from _own_nodes(child)


def _concluded(
    b: Builder,
    inputs: Detached,
    labels: dict[Path, str],
    returned: Value,
    cotangent: Value,
) -> tuple[Value, Task | None]:
    """What the compiled code returns: the value, the auxiliary data and the gradients."""
    derivative = inputs.derivative
    value, aux = _split(operators.present(b, returned)) if derivative.has_aux else (returned, None)
    if missing := [label for path, label in labels.items() if path not in inputs.chosen]:
        problem = f"`{missing[0]}` is in a container that is long, or that the function changes"
        raise Refusal(problem, "pass an array")
    if value is None:
        raise Refusal("the function returns nothing", "return what is to be differentiated")
    if derivative.kind == "value":
        return (value, aux, ()), None
    terms = [_number(b, value)] if derivative.kind == "gradient" else _products(b, value, cotangent)
    total: Expr = build.const(0.0, "float64")
    for term in terms:
        total = build.op("add", [total, build.cast(term, "float64")])
    objective = b.cell("objective", total)
    gradients, buffers = list[Value](), dict[str, str]()
    for leaf in map(inputs.chosen.__getitem__, labels):
        given: Var | Buffer = leaf.buffer if isinstance(leaf, Array) else leaf
        buffer = b.alloc("gradient", given.dtype, getattr(given, "shape", ()))
        gradients.append(
            replace(leaf, buffer=buffer) if isinstance(leaf, Array) else Scalar(Load(buffer))
        )
        buffers[given.name] = buffer.name
    heap = frozenset(buffer.name for buffer in _heap(b))
    named = dict(zip(buffers, labels.values(), strict=True))
    task = Task(objective.name, buffers, named, tuple(map(_routine, b.requests)), heap)
    if derivative.kind == "pullback":
        value = aux = None
    return (value if derivative.with_value else None, aux, tuple(gradients)), task


def _heap(b: Builder) -> tuple[Buffer, ...]:
    memory = b.memory
    return (memory.words, memory.reals, memory.elements, memory.letters) if memory else ()


def _routine(request: Request) -> Routine:
    is_random = request.function.startswith(("numpy.random", "tuner.runtime.draws"))
    name = request.function.replace("numpy", "np", 1).replace(":", ".")
    name = name.replace("tuner.runtime.spectra", "np.linalg")
    repeatable = request.pure and request != NATIVE and not is_random
    return Routine(name, repeatable, request.function in RULES)


def _split(returned: Value) -> tuple[Value, Value]:
    pair = returned.items if isinstance(returned, List) else returned
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        problem = f"with has_aux the function must return a pair, not {describe(returned)}"
        raise Refusal(problem, "return (value, anything else)")
    return pair[0], pair[1]


def _number(b: Builder, value: Value) -> Expr:
    value = operators.present(b, value)
    if not isinstance(value, Scalar) and not (isinstance(value, Array) and not value.rank):
        hint = "sum it, or use tuner.vjp"
        hint = "set has_aux=True, or use tuner.vjp" if isinstance(value, tuple) else hint
        raise Refusal(f"a gradient needs one number as the result, not {describe(value)}", hint)
    if not is_float(value.dtype):
        raise Refusal(f"the result is {value.dtype}, which has no gradient", "return a real float")
    return arrays.element(value, ())


def _products(b: Builder, value: Value, cotangent: Value) -> Iterator[Expr]:
    """The cotangent has tuples for containers, but one array for a list of like items."""
    if cotangent is None:
        return
    value = operators.present(b, value)
    if isinstance(cotangent, tuple):
        if isinstance(value, GrownList) or not isinstance(value, tuple | List | Dict):
            raise Refusal(f"{describe(value)} cannot be given a cotangent", "return arrays")
        parts = value if isinstance(value, tuple) else value.items
        items = parts.values() if isinstance(parts, dict) else parts
        for pair in zip(items, cotangent, strict=True):
            yield from _products(b, *pair)
        return
    array = arrays.as_array(b, value)
    if is_complex(array.dtype):
        raise Refusal("the result is complex", "return its real and imaginary parts")
    for pair in zip(array.shape, cotangent.shape, strict=True):
        arrays.require_same(b, *pair, "the cotangent has another shape than the result")

    def product(_: tuple[Expr, ...], k: tuple[Expr, ...]) -> Expr:
        return build.op("multiply", [array.at(k), build.cast(cotangent.at(k), array.dtype)])

    yield arrays.accumulated(
        b, (), array.shape, "sum", product, inner=arrays.memory_order(array)
    ).at(())
