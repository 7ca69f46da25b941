"""An operator that the user has written in NumPy, inside a graph that is being compiled."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tuner import pipeline
from tuner.gradients.calls import Compiled
from tuner.gradients.functions import paths_of, target_of
from tuner.models import operators
from tuner.models.exchange import lent
from tuner.runtime.binding import Binder
from tuner.runtime.interface import Form
from tuner.runtime.options import Derivative, Options
from tuner.transforms import walk
from tuner.transforms.errors import Span, Unsupported
from tuner.transforms.expr import INDEX, Const, Expr, Var
from tuner.transforms.ir import Let, Return

_PLAIN = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_Outline = tuple[tuple[int, ...], torch.dtype]


def traced(function: Callable[..., Any], options: Options, args: Sequence[Any]) -> Any:
    """Its call as one operator, for these sizes and these values of what is no tensor."""
    places = [k for k, one in enumerate(args) if isinstance(one, Tensor)]
    examples = [_example(one) for one in args]
    supplied = _Supplied(function, options, examples, places)
    results = operators.apply([args[k] for k in places], operators.register(supplied))
    return tuple(results) if supplied.is_tuple else results[0]


def _example(given: Any) -> Any:
    if isinstance(given, Tensor):
        return np.zeros([int(n) for n in given.shape], str(given.dtype).removeprefix("torch."))
    return _PLAIN.get(type(given), lambda same: same)(given)


class _Supplied:
    """See `operators.Differentiable`."""

    def __init__(
        self, function: Callable[..., Any], options: Options, examples: list[Any], places: list[int]
    ) -> None:
        self._function, self._leading = target_of(function)
        self._options, self._places, self._bind = options, places, Binder(self._function)
        self._others = [None if k in places else one for k, one in enumerate(examples)]
        self._compiled = functools.cache(self._compile)
        values = self._bind((*self._leading, *examples), {})
        prepared = pipeline.prepare(self._function, values, derivative=Derivative("value"))
        self.is_tuple, self._outlines = self._foreseen(prepared)

    def _compile(self, wanted: tuple[int, ...]) -> Compiled:
        assert self._options.derivative
        paths = paths_of(self._function, [len(self._leading) + self._places[k] for k in wanted])
        back = replace(self._options.derivative, arguments=paths)
        derivative = back if wanted else Derivative("value")
        return Compiled(self._function, replace(self._options, derivative=derivative))

    def _foreseen(self, prepared: pipeline.Prepared) -> tuple[bool, list[_Outline]]:
        found = {(is_tuple, tuple(outlines)) for is_tuple, outlines in _returns(prepared)}
        if len(found) != 1 or None in next(iter(found))[1] or not prepared.pure:
            code = self._function.__code__
            raise Unsupported(
                Span(code.co_filename, code.co_firstlineno),
                "in a compiled graph, an operator must draw and print nothing, and give arrays "
                "whose shapes follow from those of its arguments",
                "wrap its call in torch.compiler.disable",
            )
        ((is_tuple, outlines),) = found
        return is_tuple, [one for one in outlines if one]

    def _values(self, inputs: Sequence[Tensor]) -> tuple[Any, ...]:
        arrays = {k: lent(one.cpu()) for k, one in zip(self._places, inputs, strict=True)}
        given = (arrays.get(k, one) for k, one in enumerate(self._others))
        return self._bind((*self._leading, *given), {})

    def outline(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        return [inputs[0].new_empty(shape, dtype=dtype) for shape, dtype in self._outlines]

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        value = self._compiled(())(self._values(inputs))[0]
        results: list[np.ndarray[Any, Any]] = []
        for one in value if self.is_tuple else (value,):
            array = np.require(one, requirements=["C", "W"])
            results.append(
                array.copy() if any(np.may_share_memory(array, r) for r in results) else array
            )
        return [torch.from_numpy(array).to(inputs[0].device) for array in results]

    def backward(
        self, inputs: Sequence[Tensor], seeds: Sequence[Tensor], wanted: Sequence[int]
    ) -> list[Tensor]:
        each = tuple(
            lent(one.cpu().contiguous()) if one.is_floating_point() else None for one in seeds
        )
        values = (*self._values(inputs), each if self.is_tuple else each[0])
        gradients = self._compiled(tuple(wanted))(values)[2]
        return [torch.as_tensor(one).to(inputs[0].device) for one in gradients]


def _returns(prepared: pipeline.Prepared) -> Iterator[tuple[bool, list[_Outline | None]]]:
    """For each way in which it may return: whether with a tuple, and what is known of its parts."""
    program = prepared.array_program
    given = ((word, prepared.samples.get(word.name)) for word in program.words)
    known: dict[Var, Expr] = {word: Const(n) for word, n in given if type(n) is int}
    for stmt in walk.statements(program.body):
        if isinstance(stmt, Let) and stmt.var.dtype == INDEX:
            known[stmt.var] = walk.substitute(stmt.value, known)
        elif isinstance(stmt, Return):
            form = prepared.interface.results[stmt.form][1]
            words = (walk.substitute(word, known) for word in stmt.values)
            parts = form[1:] if form[0] == "tuple" else [form]
            yield form[0] == "tuple", [_outline(part, words, prepared) for part in parts]


def _outline(form: Form, words: Iterator[Expr], prepared: pipeline.Prepared) -> _Outline | None:
    if form[0] == "input":
        array = np.asarray(prepared.inputs[form[1]])
        return array.shape, getattr(torch, array.dtype.name)
    if form[0] == "scalar" and not form[1].startswith("complex"):
        next(words)
        return (), getattr(torch, form[1])
    if form[0] != "array":
        return None
    extents = [next(words) for _ in range(1 + 2 * form[2])][1 : 1 + form[2]]
    shape = tuple(n.value for n in extents if isinstance(n, Const) and isinstance(n.value, int))
    return (shape, getattr(torch, form[1])) if len(shape) == form[2] else None
