"""Loop IR written as Python text, much as the printer shows it.

Capitals are float64 arrays, but for `I` and `J`, which hold indices. Each extent is `size`.
`t = alloc(n)` makes a temporary, and assigning to any other new name makes a `Let`.
`x += v` accumulates, and so does `least(x, v)`.
"""

import ast
import textwrap

import numpy as np

from tests.transforms.interpreter import run
from tuner.transforms import build
from tuner.transforms.cut import assemble, cut
from tuner.transforms.expr import BOOL, INDEX, ZERO, Buffer, Const, Load, Var
from tuner.transforms.ir import Alloc, Block, Check, Exit, For, If, Let, Program, Store
from tuner.transforms.machine import Machine
from tuner.transforms.recipe import apply

SMALL = Machine(vector_bytes=16, l1=32)
"""A machine on which a few iterations fill vectors and tiles, and repay threads."""

SIZE, N, M, P = Var("size"), Var("n"), Var("m"), Var("p")
MARGIN = 3
_NAMES = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.And: "logical_and",
    ast.Or: "logical_or",
}


def program(source, overlaps=(), math="safe"):
    reader = _Reader()
    body = reader.block(ast.parse(textwrap.dedent(source)).body)
    guards = [build.less_equal(build.add(extent, MARGIN), SIZE) for extent in (N, M, P)]
    guards += [build.less_equal(0, extent) for extent in (N, M, P)]
    pairs = frozenset(map(frozenset, overlaps))
    parameters = tuple(reader.parameters.values())
    return Program("test", math, (SIZE, N, M, P), parameters, body, tuple(guards), overlaps=pairs)


def subgraph(source, **options):
    (only,) = cut(program(source, **options))[1]
    return only


def outputs(code, n, m, p, threads=3):
    """The parameters after a run on small whole numbers, which add up exactly in any order."""
    random, size = np.random.default_rng(0), max(n, m, p) + MARGIN
    arrays = {}
    for buffer in sorted(code.parameters, key=lambda buffer: buffer.name):
        low, high = (0, size) if buffer.dtype == INDEX else (-3, 4)
        arrays[buffer.name] = random.integers(low, high, [size] * len(buffer.shape))
        arrays[buffer.name] = np.array(arrays[buffer.name], buffer.dtype)
    for first, second in map(sorted, code.overlaps):
        if {first, second} <= arrays.keys():
            arrays[second] = arrays[first][::-1]
    run(code.body, {**arrays, "size": size, "n": n, "m": m, "p": p, "alpha": 2.0}, threads)
    return {name: array.tolist() for name, array in arrays.items()}


def scheduled(source, *steps, **options):
    """The only subgraph under the steps, which are shown to keep its results."""
    original = program(source, **options)
    normal, (only,) = cut(original)
    body = apply(steps, only, SMALL)
    for sizes in [(7, 9, 5), (0, 4, 3), (5, 0, 1), (1, 1, 0)]:
        assert outputs(assemble(normal, [body]), *sizes) == outputs(original, *sizes)
    return body


def _alike(*operands):
    inexact = any(operand.dtype == "float64" for operand in operands)
    return [build.cast(operand, "float64") if inexact else operand for operand in operands]


class _Reader:
    def __init__(self):
        self.parameters = {}
        self._names = {"alpha": Var("alpha", "float64"), **{v.name: v for v in (SIZE, N, M, P)}}
        self._labels = []

    def block(self, nodes):
        outer = dict(self._names)
        body = tuple(map(self._statement, nodes))
        self._names = outer
        return body

    def _statement(self, node):
        match node:
            case ast.For():
                return self._loop(node)
            case ast.If():
                return If(self._expr(node.test), self.block(node.body), self.block(node.orelse))
            case ast.Break():
                return Exit(self._labels[-1])
            case ast.Assert():
                return Check(self._expr(node.test), "ValueError", "", deferrable=bool(node.msg))
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name("alloc"), args)):
                self._names[name] = Buffer(name, "float64", tuple(map(self._expr, args)))
                return Alloc(self._names[name])
            case ast.Assign([ast.Name(name)]) if name not in self._names and name.islower():
                value = self._expr(node.value)
                self._names[name] = Var(name, value.dtype)
                return Let(self._names[name], value)
            case ast.Assign([target]):
                return self._store(target, node.value, None)
            case ast.AugAssign():
                return self._store(node.target, node.value, _NAMES[type(node.op)])
            case ast.Expr(ast.Call(ast.Name("least"), [target, value])):
                return self._store(target, value, "minimum")
        raise NotImplementedError(ast.unparse(node))

    def _loop(self, node):
        lower, upper = [ZERO, *map(self._expr, node.iter.args)][-2:]
        var = self._names[node.target.id] = Var(node.target.id)
        self._labels.append(f"loop{node.lineno}")
        loop = For(var, lower, upper, self.block(node.body))
        label = self._labels.pop()
        del self._names[var.name]
        breaks = any(isinstance(inner, ast.Break) for inner in ast.walk(node))
        return Block(label, (loop,)) if breaks else loop

    def _store(self, target, value, accumulate):
        place = self._expr(target)
        value = build.cast(self._expr(value), place.dtype)
        return Store(place.buffer, place.index, value, accumulate)

    def _load(self, name, index):
        if name not in self._names:
            dtype = INDEX if name in "IJ" else "float64"
            buffer = self.parameters.setdefault(name, Buffer(name, dtype, (SIZE,) * len(index)))
            return Load(buffer, index)
        return Load(self._names[name], index)

    def _expr(self, node):
        match node:
            case ast.Constant(value):
                return Const(value, INDEX if isinstance(value, int) else "float64")
            case ast.Name(name):
                known = self._names.get(name)
                return known if isinstance(known, Var) else self._load(name, ())
            case ast.Subscript(ast.Name(name), index):
                parts = index.elts if isinstance(index, ast.Tuple) else [index]
                return self._load(name, tuple(map(self._expr, parts)))
            case ast.UnaryOp(ast.USub(), operand):
                return build.op("negative", [self._expr(operand)])
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]):
                return build.op(_NAMES[type(op)], _alike(self._expr(a), self._expr(b)))
            case ast.BoolOp(op, values):
                return build.op(_NAMES[type(op)], map(self._expr, values), BOOL)
            case ast.IfExp(test, a, b):
                return build.choose(self._expr(test), *_alike(self._expr(a), self._expr(b)))
            case ast.Call(ast.Name(name), args):
                return build.op(name, _alike(*map(self._expr, args)))
        raise NotImplementedError(ast.unparse(node))
