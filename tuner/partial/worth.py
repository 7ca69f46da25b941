"""Whether statements have enough work, on the values at hand, to repay a call of compiled code.

The estimate counts and never times, so a program takes the same path on every run.
"""

from __future__ import annotations

import ast
import functools
import inspect
import math
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from tuner.frontend import source
from tuner.frontend.liveness import assigned
from tuner.partial.outline import nodes
from tuner.runtime.wrapper import Wrapper
from tuner.transforms.errors import Unsupported

# In microseconds of Python's time.
_ENOUGH = 12.0
_SCALAR_OPERATION, _ARRAY_OPERATION, _ELEMENT = 0.1, 0.7, 1e-3

_LOOPS = (ast.For, ast.While, ast.comprehension)
_OPERATIONS = (ast.BinOp, ast.AugAssign, ast.Call, ast.Compare)
_DEEPEST = 4
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]))


@functools.cache
def is_users(path: str) -> bool:
    installed = "site-packages" in path or "dist-packages" in path or path.startswith("<frozen")
    return not installed and not any(Path(path).is_relative_to(top) for top in _LIBRARIES)


def may_have_work(body: Sequence[ast.stmt]) -> bool:
    every = list(nodes(body))
    operations = sum(isinstance(node, _OPERATIONS) for node in every)
    return operations > 1 or any(isinstance(node, (*_LOOPS, ast.Call)) for node in every)


class Work:
    """What can be read off the statements, once."""

    def __init__(self, body: Sequence[ast.AST]) -> None:
        every = list(nodes(body))
        self.operations = sum(isinstance(node, _OPERATIONS) for node in every)
        self.loops = [node for node in every if isinstance(node, _LOOPS)]
        self.callees = [node.func for node in every if isinstance(node, ast.Call)]
        self._changing = assigned(body)
        self._operands = _operands(every)

    def delegates(self, variables: Mapping[str, Any], outer: Mapping[str, Any]) -> bool:
        """Whether it has no loop of its own, but calls a helper that has."""
        helpers = (_value(callee, variables, outer) for callee in self.callees)
        return not self.loops and math.inf in (_helper_operations(h, _DEEPEST) for h in helpers)

    def repays(self, variables: Mapping[str, Any], outer: Mapping[str, Any]) -> bool:
        def value(node: ast.expr) -> Any:
            return _value(node, variables, outer)

        operations, trips = float(self.operations), 1.0
        for callee in self.callees:
            operations += _helper_operations(value(callee), _DEEPEST)
        for loop in self.loops:
            names = (n.id for n in ast.walk(getattr(loop, "iter", loop)) if isinstance(n, ast.Name))
            if isinstance(loop, ast.While) or not self._changing.isdisjoint(names):
                return True
            trips *= max(_trips(loop.iter, variables, outer), 1)
        if operations < 2 and not self.loops:
            return False
        return trips * max(operations, 1) * self._each(variables, outer) >= _ENOUGH

    def fewest_lines(self, variables: Mapping[str, Any], outer: Mapping[str, Any]) -> int:
        """How many lines its loops must execute, where their trip counts cannot be foreseen."""
        if not self.loops and not self.delegates(variables, outer):
            return 0
        return int(_ENOUGH / self._each(variables, outer))

    def _each(self, variables: Mapping[str, Any], outer: Mapping[str, Any]) -> float:
        operands = ((_value(node, variables, outer), indices) for node, indices in self._operands)
        sizes = [
            math.prod(array.shape[indices:])
            for array, indices in operands
            if isinstance(array, np.ndarray) and array.ndim > indices
        ]
        return _ARRAY_OPERATION + max(sizes) * _ELEMENT if sizes else _SCALAR_OPERATION


class _Enough(BaseException):
    """Stops a call that is being counted."""


def ends_within(lines: int, function: FunctionType, values: Sequence[object]) -> bool:
    """Runs the function, but abandons it after so many lines."""

    def count(frame: FrameType, event: str, _: object) -> Any:
        nonlocal lines
        if not is_users(frame.f_code.co_filename) and frame.f_code is not function.__code__:
            return None
        lines -= event == "line"
        if lines < 0:
            raise _Enough
        return count

    tracer = sys.gettrace()
    with np.errstate(all="ignore"):
        sys.settrace(count)
        try:
            function(*values)
        except (_Enough, Exception):
            return False
        finally:
            sys.settrace(tracer)
    return True


def _operands(every: Sequence[ast.AST]) -> list[tuple[ast.expr, int]]:
    """Each variable or attribute, with the number of axes that its subscripts remove."""
    removed: dict[ast.AST, int] = {}
    for node in every:
        if isinstance(node, ast.Subscript):
            parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            kept = sum(
                isinstance(part, ast.Slice) or getattr(part, "value", 0) in (None, ...)
                for part in parts
            )
            removed[node.value] = removed.get(node, 0) + len(parts) - kept
        elif isinstance(node, ast.Attribute) and node.attr in ("shape", "size", "ndim", "dtype"):
            removed[node.value] = sys.maxsize
        elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "len" and node.args:
            removed[node.args[0]] = sys.maxsize
    named = (node for node in every if isinstance(node, ast.Name | ast.Attribute))
    return [(node, removed.get(node, 0)) for node in named]


def _value(node: ast.expr, variables: Mapping[str, Any], outer: Mapping[str, Any]) -> Any:
    """None unless it can be had without running any of the user's code."""
    if isinstance(node, ast.Name):
        return variables[node.id] if node.id in variables else outer.get(node.id)
    if not isinstance(node, ast.Attribute):
        return None
    owner = _value(node.value, variables, outer)
    if owner is None or type(owner) is np.ndarray:
        return None
    if type(owner) is ModuleType:
        return vars(owner).get(node.attr)
    return inspect.getattr_static(owner, node.attr, None)


def _trips(node: ast.expr, variables: Mapping[str, Any], outer: Mapping[str, Any]) -> float:
    """Infinite if unknown."""

    def length(node: ast.expr, axis: int = 0) -> float:
        found = _value(node, variables, outer)
        if type(found) is np.ndarray and axis < found.ndim:
            return int(found.shape[axis])
        return len(found) if type(found) in (list, tuple, range) else math.nan

    def number(node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int(constant)):
                return constant
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                sign = 1 if isinstance(node.op, ast.Add) else -1
                return number(node.left) + sign * number(node.right)
            case ast.Call(func=ast.Name(id="len"), args=[sized]):
                return length(sized)
            case ast.Subscript(ast.Attribute(sized, "shape"), ast.Constant(int(axis))):
                return length(sized, axis)
        found = _value(node, variables, outer)
        return int(found) if type(found) is int or isinstance(found, np.integer) else math.nan

    match node:
        case ast.Call(func=ast.Name(id="range"), args=[stop]):
            count = number(stop)
        case ast.Call(func=ast.Name(id="range"), args=[start, stop, *_]):
            count = abs(number(stop) - number(start))
        case ast.Call(func=ast.Name(id="enumerate" | "zip" | "reversed"), args=[first, *_]):
            count = _trips(first, variables, outer)
        case ast.Tuple() | ast.List():
            count = len(node.elts)
        case _:
            count = length(node)
    return math.inf if math.isnan(count) else count


_HELPERS: dict[CodeType, float] = {}


def _helper_operations(helper: object, depth: int) -> float:
    """Infinite for one with a loop."""
    if isinstance(helper, Wrapper | staticmethod | classmethod):
        helper = helper.__wrapped__
    if type(helper) is not FunctionType or not depth or not is_users(helper.__code__.co_filename):
        return 0
    code = helper.__code__
    if code not in _HELPERS:
        try:
            definition = source.definition(helper)[0]
        except Unsupported:
            return _HELPERS.setdefault(code, 0)
        work = Work([definition])
        callees = (_value(callee, {}, helper.__globals__) for callee in work.callees)
        inner = sum(_helper_operations(callee, depth - 1) for callee in callees)
        _HELPERS[code] = math.inf if work.loops else work.operations + inner
    return _HELPERS[code]
