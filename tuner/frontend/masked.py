"""`a[m] = f(b[m])` as one masked update, where NumPy gathers, computes and scatters."""

from __future__ import annotations

import ast

import numpy as np

from tuner.frontend import arrays, indexing, operators, ufuncs
from tuner.frontend.arrays import Operand
from tuner.frontend.expressions import Expressions
from tuner.frontend.values import Array, Refusal, Scalar, Value
from tuner.transforms.errors import Unsupported
from tuner.transforms.expr import BOOL, is_integer


def try_update(evaluator: Expressions, stmt: ast.Assign | ast.AugAssign) -> bool:
    """Emits the statement if it has that form, and otherwise nothing."""
    target, *others = stmt.targets if isinstance(stmt, ast.Assign) else [stmt.target]
    if others or not isinstance(target, ast.Subscript):
        return False
    masks = [part for part in _parts(target) if _may_be_mask(evaluator, part)]
    if len(masks) != 1:
        return False
    try:
        with evaluator.flow.undone_on_error():
            _Update(evaluator, target, masks[0]).emit(stmt)
    except (Refusal, Unsupported):
        return False
    return True


def _parts(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _may_be_mask(evaluator: Expressions, key: ast.expr) -> bool:
    if isinstance(key, ast.Name):
        value = evaluator.flow.variables.get(key.id)
        return isinstance(value, Array) and value.dtype == BOOL
    logical = isinstance(getattr(key, "op", None), ast.Invert | ast.BitAnd | ast.BitOr)
    return (logical or isinstance(key, ast.Compare)) and _is_pure(key)


def _is_pure(node: ast.expr) -> bool:
    return not any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node))


def _require(condition: bool) -> None:
    if not condition:
        raise Refusal("the statement is not elementwise under one mask")


class _Update:
    """Evaluates with each `b[m]` standing for all of `b`, and each `b[i, m]` for `b[i]`."""

    def __init__(self, evaluator: Expressions, target: ast.Subscript, mask: ast.expr) -> None:
        self._evaluator, self._b, self._target = evaluator, evaluator.b, target
        self._mask, self._written = evaluator.present(mask), ast.dump(mask)
        _require(isinstance(self._mask, Array) and self._mask.dtype == BOOL and self._mask.rank > 0)

    def emit(self, stmt: ast.Assign | ast.AugAssign) -> None:
        value, owner = self._operand(stmt.value), self._whole(self._target)
        _require(isinstance(value, Array))
        if isinstance(stmt, ast.Assign):
            arrays.assign(self._b, owner, value, self._mask)
        else:
            name = _harmless(operators.NAMES[type(stmt.op)], [owner, value])
            ufuncs.apply(self._b, name, owner, value, out=owner, where=self._mask)

    def _whole(self, node: ast.Subscript) -> Array:
        _require(_is_pure(node))
        array = self._evaluator.present(node.value)
        key = tuple(
            self._mask if ast.dump(part) == self._written else self._evaluator.present(part)
            for part in _parts(node)
        )
        integers = sum(isinstance(part, Scalar) for part in key)
        _require(isinstance(array, Array) and integers == len(key) - 1)
        _require(array.rank == integers + self._mask.rank)
        masked = indexing.masked_view(self._b, array, key)
        assert masked
        return masked[0]

    def _operand(self, node: ast.expr) -> Operand:
        match node:
            case ast.Subscript() if self._written in map(ast.dump, _parts(node)):
                return self._whole(node)
            case ast.BinOp():
                operands = [self._operand(node.left), self._operand(node.right)]
                name = _harmless(operators.NAMES[type(node.op)], operands)
                return ufuncs.operator(self._b, name, *operands)
            case ast.UnaryOp(op=ast.USub() | ast.Invert()):
                name = operators.NAMES[type(node.op)]
                return ufuncs.operator(self._b, name, self._operand(node.operand))
            case ast.Call(keywords=[]) if _is_pure(node.func):
                ufunc = self._evaluator.value(node.func)
                _require(isinstance(ufunc, np.ufunc) and ufunc.__name__ in ufuncs.SUPPORTED)
                _require(ufunc.nin == len(node.args))
                operands = [self._operand(argument) for argument in node.args]
                return ufuncs.apply(self._b, _harmless(ufunc.__name__, operands), *operands)
        _require(_is_pure(node))
        scalar: Value = self._evaluator.present(node)
        _require(isinstance(scalar, Scalar))
        return Scalar(scalar.expr, scalar.python)


def _harmless(name: str, operands: list[Operand]) -> str:
    """The name of an operation that cannot raise for the elements outside the mask."""
    checked = name == "power" and isinstance(operands[1], Array) and is_integer(operands[1].dtype)
    _require(name != "matmul" and not checked)
    return name
