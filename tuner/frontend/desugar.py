"""Comprehensions as the functions with loops that they stand for, and conditional
expressions as branches."""

from __future__ import annotations

import ast
import copy
import functools
import weakref
from typing import TypeVar

Comprehension = ast.ListComp | ast.GeneratorExp | ast.DictComp | ast.SetComp

Node = TypeVar("Node", bound=ast.AST)

RESULT = ".result"
"""No Python name, so it hides none of the user's."""

_MADE: weakref.WeakKeyDictionary[ast.AST, dict[str, ast.FunctionDef]] = weakref.WeakKeyDictionary()


def as_function(node: Comprehension, consumer: str = "list") -> ast.FunctionDef:
    """A function of the first iterable, and for `sum` also of the start.

    `consumer` is "list", or the built-in that takes a generator: "sum", "any", "all" or "next".
    "next or" is `next` with a default, which like the start of `sum` is a second argument.
    "lazy" is "list" where Python might not take all the items at once.
    """
    made = _MADE.setdefault(node, {})
    if consumer not in made:
        made[consumer] = _build(node, consumer)
    return made[consumer]


@functools.lru_cache(maxsize=1024)
def each_of(source: ast.expr) -> ast.GeneratorExp:
    """`(item for item in source)`."""
    loop = ast.comprehension(ast.Name(".item", ast.Store()), source, [], 0)
    made = ast.GeneratorExp(ast.Name(".item", ast.Load()), [loop])
    return ast.fix_missing_locations(ast.copy_location(made, source))


@functools.lru_cache(maxsize=4096)
def arms(stmt: ast.stmt) -> tuple[ast.expr, ast.stmt, ast.stmt] | None:
    """The test of a conditional expression that can be made first, and the statement either way."""
    if not isinstance(stmt, ast.Assign | ast.AugAssign):
        return None
    found = _lifted(stmt.value, isinstance(stmt, ast.Assign))
    if found is None or (isinstance(stmt, ast.AugAssign) and not _is_inert(stmt.target)):
        return None
    return found[0], _with(stmt, "value", found[1]), _with(stmt, "value", found[2])


def _lifted(node: ast.expr, is_first: bool) -> tuple[ast.expr, ast.expr, ast.expr] | None:
    if isinstance(node, ast.IfExp) and (is_first or _is_inert(node.test)):
        return node.test, node.body, node.orelse
    if not isinstance(node, ast.BinOp):
        return None
    for side in ("left", "right") if _is_inert(node.left) else ("left",):
        if found := _lifted(getattr(node, side), is_first and side == "left"):
            return found[0], _with(node, side, found[1]), _with(node, side, found[2])
    return None


def _is_inert(node: ast.expr) -> bool:
    return not any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node))


def _with(node: Node, name: str, value: ast.expr) -> Node:
    changed = copy.copy(node)
    setattr(changed, name, value)
    return changed


def _build(node: Comprehension, consumer: str) -> ast.FunctionDef:
    first, step, last = _parts(node, consumer)
    body = [step]
    for position, generator in reversed(list(enumerate(node.generators))):
        for test in reversed(generator.ifs):
            body = [ast.If(test, body, [])]
        source = generator.iter if position else ast.Name(".source", ast.Load())
        body = [ast.For(generator.target, source, body, [])]
    names = [ast.arg(".source")] + [ast.arg(RESULT)] * (consumer in ("sum", "next or"))
    template = ast.parse("def comprehension(): pass").body[0]
    assert isinstance(template, ast.FunctionDef)
    end = (
        ast.Raise(ast.Name("StopIteration", ast.Load())) if consumer == "next" else ast.Return(last)
    )
    template.args.args, template.body = names, [*first, *body, end]
    return ast.fix_missing_locations(ast.copy_location(template, node))


def _parts(node: Comprehension, consumer: str) -> tuple[list[ast.stmt], ast.stmt, ast.expr]:
    """What comes before the loops, what each item does, and the result."""
    result, target = ast.Name(RESULT, ast.Load()), ast.Name(RESULT, ast.Store())
    if isinstance(node, ast.DictComp):
        put = ast.Assign([ast.Subscript(result, node.key, ast.Store())], node.value)
        return [ast.Assign([target], ast.Dict([], []))], put, result
    if isinstance(node, ast.SetComp):
        add = ast.Call(ast.Attribute(result, "add", ast.Load()), [node.elt], [])
        return [ast.Assign([target], ast.Set([]))], ast.Expr(add), result
    if consumer == "sum":
        return [], ast.Assign([target], ast.BinOp(result, ast.Add(), node.elt)), result
    if consumer in ("next", "next or"):
        return [], ast.Return(node.elt), result
    if consumer in ("any", "all"):
        test = node.elt if consumer == "any" else ast.UnaryOp(ast.Not(), node.elt)
        found = ast.If(test, [ast.Return(ast.Constant(consumer == "any"))], [])
        return [], found, ast.Constant(consumer == "all")
    append = ast.Call(ast.Attribute(result, "append", ast.Load()), [node.elt], [])
    return [ast.Assign([target], ast.List([], ast.Load()))], ast.Expr(append), result
