"""A reference interpreter of the loop IR that takes every liberty the IR allows.

Parallel and vector loops run in shuffled order, and any race between their iterations is an
error. Fresh memory is junk, every index is checked, and so is every name's scope.
"""

import operator
import random
from collections import ChainMap

import numpy as np

from tuner.transforms import build
from tuner.transforms.expr import THREADS, Address, Affine, Const, Load, Op, Var
from tuner.transforms.ir import (
    Alloc,
    Block,
    Call,
    Check,
    Exit,
    For,
    If,
    Let,
    Region,
    Store,
    While,
)

JUNK = 987_654_321

_OPERATIONS = {
    **build.COMPARISONS,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "minimum": min,
    "maximum": max,
    "first_min": min,
    "first_max": max,
    "logical_and": lambda a, b: a and b,
    "logical_or": lambda a, b: a or b,
    "logical_not": operator.not_,
    "select": lambda condition, a, b: a if condition else b,
}


class CheckFailed(Exception):
    pass


class _Jump(Exception):
    pass


def run(body, values, threads=3, seed=0):
    """Runs the statements on `values` (arrays and scalars by name), changing arrays in place."""
    _Machine(seed).block(body, ChainMap({**values, THREADS.name: threads}))


class _Machine:
    def __init__(self, seed):
        self._random = random.Random(seed)
        self._logs = []
        self._alive = []  # Keeps addresses unique.

    def block(self, body, names):
        names = names.new_child()
        for stmt in body:
            self._statement(stmt, names)

    def _statement(self, stmt, names):
        match stmt:
            case Let():
                self._bind(names, stmt.var.name, self._value(stmt.value, names))
            case Alloc():
                self._bind(names, stmt.buffer.name, self._junk(stmt.buffer, names))
            case Store():
                self._store(stmt, names)
            case For():
                self._loop(stmt, names)
            case If():
                holds = self._value(stmt.condition, names)
                self.block(stmt.then if holds else stmt.otherwise, names)
            case Check():
                if not self._value(stmt.condition, names):
                    raise CheckFailed(stmt.message)
            case Region():
                self.block(stmt.body, names)
            case While():
                while True:
                    self.block(stmt.body, names)
            case Block():
                try:
                    self.block(stmt.body, names)
                except _Jump as jump:
                    if jump.args != (stmt.label,):
                        raise
            case Exit():
                raise _Jump(stmt.label)
            case Call(routine="sgemm" | "dgemm"):
                self._gemm(*(self._value(arg, names) for arg in stmt.args[1:]))
            case _:
                raise NotImplementedError(stmt)

    def _bind(self, names, name, value):
        assert name not in names, f"{name} hides another"
        names[name] = value

    def _junk(self, buffer, names):
        shape = [self._value(size, names) for size in buffer.shape]
        assert buffer.space != "register" or all(isinstance(s, Const) for s in buffer.shape)
        self._alive.append(np.full(shape, JUNK, buffer.dtype))
        return self._alive[-1]

    def _loop(self, loop, names):
        trips = list(range(self._value(loop.lower, names), self._value(loop.upper, names)))
        ordered = loop.kind in ("serial", "unrolled")
        if not ordered:
            self._random.shuffle(trips)
        seen = {}
        for trip in trips:
            inner = names.new_child()
            self._bind(inner, loop.var.name, trip)
            if ordered:
                self.block(loop.body, inner)
                continue
            self._logs.append(set())
            self.block(loop.body, inner)
            for place, mode in self._logs.pop():
                seen.setdefault(place, set()).add((trip, mode))
        for uses in seen.values():
            modes = {mode for _, mode in uses}
            summed = loop.kind == "vector" and len(modes) == 1 and "write" not in modes
            alone = len({trip for trip, _ in uses}) == 1
            assert alone or summed or modes == {"read"}, f"a race in loop {loop.var.name}"

    def _element(self, access, names, mode):
        array = names[access.buffer.name]
        index = tuple(self._value(subscript, names) for subscript in access.index)
        inside = all(0 <= at < size for at, size in zip(index, array.shape, strict=True))
        assert inside, f"{access.buffer.name}{list(index)} is out of bounds"
        address = array.ctypes.data + sum(map(operator.mul, index, array.strides))
        for log in self._logs:
            log.add((address, mode))
        return array, index

    def _store(self, store, names):
        value = self._value(store.value, names)
        operation = build.ACCUMULATIONS.get(store.accumulate)
        array, index = self._element(store, names, (not store.index and operation) or "write")
        array[index] = _OPERATIONS[operation](array[index].item(), value) if operation else value

    def _value(self, expr, names):
        match expr:
            case Const():
                return expr.value
            case Var():
                return names[expr.name]
            case Affine():
                return expr.constant + sum(k * self._value(atom, names) for atom, k in expr.terms)
            case Load():
                array, index = self._element(expr, names, "read")
                return array[index].item()
            case Address():
                array, index = self._element(expr, names, "read")
                return array[(*(slice(at, at + 1) for at in index), ...)]
            case Op(name="prefetch"):
                return 0
            case Op(name="choose", args=(condition, a, b)):
                return self._value(a if self._value(condition, names) else b, names)
        args = [self._value(arg, names) for arg in expr.args]
        if expr.name == "wrap":
            assert -args[1] <= args[0] < 2 * args[1]
            return args[0] % args[1]
        if expr.name == "cast":
            return np.dtype(expr.dtype).type(args[0]).item()
        return _OPERATIONS[expr.name](*args)

    def _gemm(self, m, n, k, alpha, beta, *matrices):
        def view(position, shape):
            start, *strides = matrices[3 * position : 3 * position + 3]
            steps = [stride * start.itemsize for stride in strides]
            return np.lib.stride_tricks.as_strided(start, shape, steps)

        a, b, c = view(0, (m, k)), view(1, (k, n)), view(2, (m, n))
        assert alpha != 0 and not np.shares_memory(c, a) and not np.shares_memory(c, b)
        c[...] = alpha * (a @ b) + (beta * c if beta else 0)
