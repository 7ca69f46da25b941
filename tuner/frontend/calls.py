"""Calls and attributes: helpers are inlined, and library functions come from the table."""

from __future__ import annotations

import ast
import builtins
import dataclasses
import functools
import inspect
from collections.abc import Callable
from types import FunctionType, ModuleType

import numpy as np

from tuner.frontend import containers, fields, folding, limits, operators, source
from tuner.frontend.builder import Builder, Restart
from tuner.frontend.classes import Classes
from tuner.frontend.functions import catalogue, vectorised
from tuner.frontend.inputs import Getter, Inputs, literal
from tuner.frontend.liveness import yields
from tuner.frontend.statements import Frame
from tuner.frontend.values import (
    Bound,
    Dict,
    Foreign,
    Function,
    Instance,
    Maybe,
    Named,
    Raises,
    Refusal,
    Spectral,
    Super,
    Suspended,
    Value,
    describe,
)
from tuner.runtime.identity import is_plain_vectorize, library_name

_MOST_RECURSIONS = 64
_SAME_FOR_COMPLEX = (
    "abs",
    "len",
    "numpy.absolute",
    "numpy.real",
    "numpy.imag",
    "numpy.isreal",
    "numpy.angle",
)
"""Functions that give the same for a real number with an imaginary part of zero."""


class Interpreter:
    def __init__(self, b: Builder, inputs: Inputs) -> None:
        self._b, self._inputs = b, inputs
        self._recursions = 0
        self._classes = Classes(b, inputs)
        b.attribute = self.attribute
        b.call, b.maker, b.field = self.call, inputs.maker, functools.partial(fields.get, b)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Instance | Named | Super):
            return self._classes.attribute(owner, name)
        if isinstance(owner, Foreign) and owner.fields and name in ("_replace", "_asdict"):
            return self._classes.attribute(self._classes.as_named(owner), name)
        if isinstance(owner, Foreign):
            found = self._inputs.attribute(owner, name)
            return self.call(found, [], {}) if isinstance(found, Getter) else found
        if name == "__getitem__":
            return Bound(catalogue.Row(name, containers.get_item), owner)
        if member := catalogue.member(owner, name):
            return self.call(member, [owner], {}) if member.is_attribute else Bound(member, owner)
        constants = isinstance(owner, ModuleType | np.dtype | np.finfo | np.iinfo)
        if constants and hasattr(owner, name):
            return literal(getattr(owner, name))
        raise Refusal(f"`.{name}` of {describe(owner)} is not supported")

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        self._classes.set_attribute(owner, name, value)

    def update_attribute(self, owner: Value, name: str, old: Value, new: Value) -> None:
        self._classes.update_attribute(owner, name, old, new)

    def call(self, function: Value, args: list[Value], kwargs: dict[str, Value]) -> Value:
        match function:
            case Bound():
                return self.call(function.function, [function.receiver, *args], kwargs)
            case Foreign(value=FunctionType()):
                return self.call(self._inputs.function(function), args, kwargs)
            case Foreign(value=given) if type(given) is functools.partial:
                inner, first, named = (
                    self._inputs.attribute(function, name) for name in ("func", "args", "keywords")
                )
                if isinstance(first, tuple) and isinstance(named, Dict):
                    return self.call(inner, [*first, *args], named.items | kwargs)
            case Foreign(value=given) if is_plain_vectorize(given):
                parts = (self._inputs.attribute(function, name) for name in ("pyfunc", "otypes"))
                return self.call(vectorised.vectorize(self._b, *parts), args, kwargs)
            case Foreign(value=type()):
                return self._classes.instantiate(function, args, kwargs)
            case Instance():
                return self.call(self.attribute(function, "__call__"), args, kwargs)
            case Foreign() if method := self._inputs.special_method(function, "__call__"):
                return self.call(method, [function, *args], kwargs)
            case Function():
                return self._inline(function, args, kwargs)
            case catalogue.Row():
                return self._row(function, args, kwargs)
        if function is dataclasses.replace and len(args) == 1:
            return self._classes.replaced(args[0], **kwargs)
        if row := catalogue.ROWS.get(library_name(function) or ""):
            return self._row(row, args, kwargs)
        if folding.is_pure(function):
            return folding.call(self._b, function, args, kwargs)
        name = (library_name(function) or "").replace("builtins:", "").replace(":", ".")
        raise Refusal(f"a call to {f'`{name}`' if name else describe(function)} cannot be compiled")

    def _row(self, row: catalogue.Row, args: list[Value], kwargs: dict[str, Value]) -> Value:
        if args and isinstance(args[0], Spectral) and row.name in _SAME_FOR_COMPLEX:
            args = [args[0].value, *args[1:]]
        if row.name == "bool" and len(args) == 1 and isinstance(args[0], Maybe) and not kwargs:
            return operators.boolean(operators.truth(self._b, args[0]))
        if not row.takes_none:
            args = [operators.present(self._b, value) for value in args]
        kwargs = {key: operators.present(self._b, value) for key, value in kwargs.items()}
        leading = [] if row.in_subset else [self._b]
        try:
            _signature(row.implementation).bind(*leading, *args, **kwargs)
        except TypeError as error:
            raise Refusal(f"this form of `{row.name}` is not supported: {error}") from None
        if row.in_subset:
            return self._inline(_definition(row.implementation), args, kwargs)
        return row.implementation(self._b, *args, **kwargs)

    def _inline(self, function: Function, args: list[Value], kwargs: dict[str, Value]) -> Value:
        b, node = self._b, function.node
        if node in b.inlining and function.path and node not in b.lessons.recursive:
            b.lessons.recursive.add(node)
            raise Restart
        # The compiler's own functions never call themselves twice over, so depth bounds them.
        self._recursions += node in b.inlining and function.path is not None
        if len(b.inlining) == limits.NESTED_CALLS or self._recursions > _MOST_RECURSIONS:
            raise Refusal(
                f"calls nest too deeply (over {limits.NESTED_CALLS}), or a function calls itself",
                "write it as a loop",
            )
        arguments = self._bind(function, args, kwargs)
        if isinstance(node, ast.FunctionDef) and yields(*node.body):
            return Suspended(function, arguments, b.path)
        b.inlining.append(node)
        try:
            return Frame(self._b, self, function, arguments).run()
        finally:
            b.inlining.pop()

    def _bind(
        self, function: Function, args: list[Value], kwargs: dict[str, Value]
    ) -> dict[str, Value]:
        formal = function.node.args
        positional = _names(formal.posonlyargs + formal.args)
        bound = dict(zip(positional, args, strict=False))
        named = _names(formal.args + formal.kwonlyargs)
        extra = {key: value for key, value in kwargs.items() if key not in named}
        too_many = (len(args) > len(positional) and not formal.vararg) or (
            extra and not formal.kwarg
        )
        if too_many or any(key in bound for key in kwargs if key in named):
            raise Raises(TypeError, "the arguments do not match the function's parameters")
        bound |= {key: value for key, value in kwargs.items() if key in named}
        bound |= {name: function.default(name) for name in positional + named if name not in bound}
        if formal.vararg:
            bound[formal.vararg.arg] = tuple(args[len(positional) :])
        if formal.kwarg:
            bound[formal.kwarg.arg] = Dict(extra, self._b.tick())
        return bound


def _names(arguments: list[ast.arg]) -> list[str]:
    return [argument.arg for argument in arguments]


_signature = functools.cache(inspect.signature)


@functools.cache
def _definition(function: Callable[..., Value]) -> Function:
    """One of the compiler's own functions, written in the supported subset."""
    assert isinstance(function, FunctionType)

    def outer(name: str) -> Value:
        value = function.__globals__.get(name, vars(builtins).get(name))
        own = isinstance(value, FunctionType) and not library_name(value)
        return _definition(value) if own else literal(value)

    def default(name: str) -> Value:
        return literal(_signature(function).parameters[name].default)

    return Function(source.definition(function)[0], None, outer, default)
