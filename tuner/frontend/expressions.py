"""Interprets Python expressions over what is known of their values, emitting IR for the rest."""

from __future__ import annotations

import ast
import builtins
import collections
import contextlib
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from tuner.frontend import (
    boxes,
    containers,
    desugar,
    families,
    fields,
    lists,
    operators,
    printing,
    scalars,
    ufuncs,
)
from tuner.frontend.builder import Builder
from tuner.frontend.flow import Changes, Flow
from tuner.frontend.functions.table import Row
from tuner.frontend.inputs import literal
from tuner.frontend.liveness import used, yields
from tuner.frontend.merge import scalar_of
from tuner.frontend.values import (
    UNBOUND,
    Array,
    Bound,
    Dict,
    Foreign,
    Function,
    GrownList,
    Held,
    Maybe,
    NumberList,
    Raises,
    Range,
    Refusal,
    Scalar,
    Slice,
    Spectral,
    Stream,
    Super,
    Suspended,
    Value,
)
from tuner.transforms import build
from tuner.transforms.errors import Span, Unsupported
from tuner.transforms.expr import BOOL, INDEX, Const, Expr, Op, Var
from tuner.transforms.ir import Let, Stmt
from tuner.transforms.walk import loads, variables

_CHOICE = ".choice"
_CONSTRUCTS = {
    ast.Yield: ("this `yield`", "make it a statement, and call the function in a `for`"),
    ast.YieldFrom: ("`yield from`", "write a loop"),
    ast.GeneratorExp: ("a generator that is kept for later", "use a list comprehension"),
}


class Objects(Protocol):
    """Calls and attributes: the part of interpretation that reaches other functions."""

    def call(self, function: Value, args: list[Value], kwargs: dict[str, Value]) -> Value: ...
    def attribute(self, owner: Value, name: str) -> Value: ...
    def set_attribute(self, owner: Value, name: str, value: Value) -> None: ...
    def update_attribute(self, owner: Value, name: str, old: Value, new: Value) -> None: ...


class Expressions:
    def __init__(
        self, b: Builder, objects: Objects, function: Function, flow: Flow, own: frozenset[str]
    ) -> None:
        self.b, self.objects, self.function, self.flow, self._own = b, objects, function, flow, own
        self.scopes = function.scopes

    @contextmanager
    def at(self, node: ast.stmt | ast.expr) -> Iterator[None]:
        """Gives statements and refusals the position of a node."""
        path, outside = self.function.path, self.b.span
        if path is None:
            yield
            return
        raw = self.function.lines[node.lineno - 1].rstrip().encode()
        text = raw.decode().lstrip()
        column = len(raw[: node.col_offset].decode(errors="ignore")) - (
            len(raw.decode()) - len(text)
        )
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        width = max(len(raw[node.col_offset : end].decode(errors="ignore")), 1)
        self.b.span = span = Span(path, node.lineno, max(column, 0), width, text)
        try:
            yield
        except Refusal as refusal:
            raise Unsupported(span, refusal.problem, refusal.hint) from refusal
        except Unsupported as error:
            error.within += (span,)
            raise
        finally:
            self.b.span = outside

    def lookup(self, name: str) -> Value:
        if scope := self.flow.shared.get(name):
            if name not in scope.fields:
                raise Refusal(f"`{name}` may be read before it is assigned", "assign it earlier")
            return fields.get(self.b, scope, name)
        if name not in self._own:
            return self.function.outer(name)
        value = self.flow.variables.get(name, UNBOUND)
        message = f"cannot access local variable '{name}' where it is not associated with a value"
        if isinstance(value, Maybe) and value.absent is UNBOUND:
            self.b.check(value.present, UnboundLocalError, message)
            value = value.value
        if isinstance(value, Maybe) and self.b.facts.holds(value.present):
            value = value.value
        if value is UNBOUND:
            raise Raises(UnboundLocalError, message)
        return scalar_of(self.b, value) if isinstance(value, Held) else value

    def value(self, node: ast.expr) -> Value:
        with self.at(node):
            return self._value(node)

    def present(self, node: ast.expr) -> Value:
        return operators.present(self.b, self.value(node))

    def _value(self, node: ast.expr) -> Value:
        b = self.b
        _refuse_conditional_assignment(node)
        match node:
            case ast.Constant():
                return literal(node.value)
            case ast.Name():
                return self.lookup(node.id)
            case ast.Attribute():
                return self._attribute(self.value(node.value), node.attr)
            case ast.Subscript():
                return self._subscript(self.value(node.value), node.slice)
            case ast.Slice():
                return Slice(*(p and self.present(p) for p in (node.lower, node.upper, node.step)))
            case ast.BinOp():
                x, y = self.value(node.left), self.value(node.right)
                return operators.binary(b, operators.NAMES[type(node.op)], x, y, (b.path, node))
            case ast.UnaryOp(op=ast.Not()):
                return operators.boolean(build.negate(self.condition(node.operand)))
            case ast.UnaryOp():
                return ufuncs.operator(
                    b, operators.NAMES[type(node.op)], self.present(node.operand)
                )
            case ast.Compare():
                return self._comparison(self.value(node.left), node.ops, node.comparators)
            case ast.BoolOp():
                return self._connected(
                    node.op, [functools.partial(self.value, v) for v in node.values]
                )
            case ast.IfExp():
                x, y = (functools.partial(self.value, arm) for arm in (node.body, node.orelse))
                return self._choice(self.condition(node.test), x, y)
            case ast.Call():
                result = self._call(node)
                if isinstance(result, Suspended):
                    raise Refusal("a generator is kept for later", "call it in the `for` itself")
                return result
        return self._display(node)

    def _attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Spectral) and name in ("real", "imag", "shape", "size"):
            return self.objects.attribute(owner.value, name)
        return self.objects.attribute(operators.present(self.b, owner), name)

    def _subscript(self, owner: Value, key: ast.expr) -> Value:
        if isinstance(owner, Spectral):
            return Spectral(self._subscript(owner.value, key), owner.real)
        return containers.get_item(self.b, operators.present(self.b, owner), self.present(key))

    def _display(self, node: ast.expr) -> Value:
        match node:
            case ast.Tuple():
                return tuple(self._spread(node.elts))
            case ast.List():
                return lists.new_list(self.b, self._spread(node.elts), (self.b.path, node))
            case ast.Dict():
                entries: list[tuple[Value, Value]] = []
                for key, item in zip(node.keys, node.values, strict=True):
                    if key:
                        entries.append((self.present(key), self.value(item)))
                    else:
                        entries += ((literal(k), v) for k, v in self._mapping(item).items())
                return containers.new_dict(self.b, entries, (self.b.path, node))
            case ast.JoinedStr():
                pieces = tuple(map(self._formatted, node.values))
                return containers.method(self.b, "", "join", pieces)
            case ast.Set():
                return self._set(node)
            case ast.ListComp() | ast.DictComp() | ast.SetComp():
                return self._comprehension(node)
            case ast.Lambda():
                return self.closure(node)
            case ast.NamedExpr():
                value = self.value(node.value)
                if isinstance(value, Stream):
                    raise Refusal("an iterator is kept in a variable", "use it in the `for` itself")
                self.flow.bind(node.target.id, value)
                return value
        what, hint = _CONSTRUCTS.get(type(node), ("this expression", "write it in another way"))
        raise Refusal(f"{what} cannot be compiled", hint)

    def _formatted(self, node: ast.expr) -> Value:
        if not isinstance(node, ast.FormattedValue):
            return self.value(node)
        value, spec = (
            self.present(node.value),
            self.value(node.format_spec) if node.format_spec else "",
        )
        if node.conversion < 0 and isinstance(spec, str):
            if isinstance(value, Scalar) and value.python and isinstance(value.expr, Const):
                with contextlib.suppress(ValueError):
                    return format(value.expr.value, spec)
            if not spec:
                return self.objects.call(str, [value], {})
        raise Refusal("this f-string cannot be compiled", "format the text outside the function")

    def _set(self, node: ast.Set) -> Value:
        items, made = self._spread(node.elts), boxes.new(self.b, "set", (self.b.path, node))
        # Python copies a longer display of constants from a frozenset, and a starred set whole.
        variable = any(isinstance(part, ast.Name) for part in ast.walk(node))
        if (len(items) > 2 and not variable) or any(isinstance(x, ast.Starred) for x in node.elts):
            families.scramble(made.family)
        for item in items:
            boxes.enter(self.b, made, operators.present(self.b, item))
        return made

    def closure(self, node: ast.FunctionDef | ast.Lambda) -> Function:
        positional = [*node.args.posonlyargs, *node.args.args]
        given = [
            *zip(
                positional[len(positional) - len(node.args.defaults) :],
                node.args.defaults,
                strict=True,
            ),
            *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
        ]
        defaults = {argument.arg: self.value(default) for argument, default in given if default}

        def default(name: str) -> Value:
            if name not in defaults:
                raise Raises(TypeError, f"missing required argument: '{name}'")
            return defaults[name]

        def captured() -> list[Value]:
            own = (self.flow.variables.get(name) for name in sorted(used(node) & self._own))
            return [*defaults.values(), *own, *self.scopes, self.function]

        path, lines = self.function.path, self.function.lines
        return Function(node, path, self.lookup, default, lines, self.scopes, captured)

    def iterable(self, node: ast.expr) -> Value:
        """A value that is iterated over at once, so that it may be a generator expression."""
        if isinstance(node, ast.Call):
            with self.at(node):
                return self._call(node)
        if isinstance(node, ast.GeneratorExp):
            return self._comprehension(node, "lazy")
        return self.value(node)

    def _is_generator_call(self, node: ast.expr | None) -> bool:
        if not isinstance(node, ast.Call) or not isinstance(node.func, ast.Name):
            return False
        called = self.value(node.func)
        if isinstance(called, Function):
            return isinstance(called.node, ast.FunctionDef) and yields(*called.node.body)
        return isinstance(called, Foreign) and inspect.isgeneratorfunction(called.value)

    def _comprehension(
        self, node: desugar.Comprehension, consumer: str = "list", *more: Value
    ) -> Value:
        _refuse_assignment_in([node])
        source = self.iterable(node.generators[0].iter)
        if isinstance(source, Suspended) and consumer == "lazy":
            raise Refusal("a generator may not be run to its end", "put list(...) around it")
        function = self.closure(desugar.as_function(node, consumer))
        result = self._called(node, function, [source, *more], {})
        (first, *others), fixed = node.generators, isinstance(source, Array | Range | NumberList)
        if isinstance(result, GrownList) and fixed and not others and not first.ifs:
            lists.settle(self.b, result, containers.length(self.b, source))
        return result

    def _spread(self, nodes: Sequence[ast.expr]) -> list[Value]:
        values: list[Value] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                values += containers.items(self.b, self.iterable(node.value))
            else:
                values.append(self.value(node))
        return values

    def _mapping(self, node: ast.expr) -> dict[Any, Value]:
        mapping = self.value(node)
        if not isinstance(mapping, Dict):
            raise Refusal("`**` needs a dict here", "pass the keywords one by one")
        return mapping.items

    def _call(self, node: ast.Call) -> Value:
        function = self.value(node.func)
        if function is builtins.print:
            printing.emit(self.b, node, self.value)
            return None
        if function is super and not node.args and self.function.node.args.args:
            receiver = self.lookup(self.function.node.args.args[0].arg)
            return Super(self.lookup("__class__").value, receiver)
        first = node.args[0] if node.args else None
        drains = any(function is f for f in _DRAINING) and not node.keywords
        if first and drains and self._is_generator_call(first):
            first = desugar.each_of(first)
        if function is next and isinstance(first, ast.GeneratorExp) and not node.keywords:
            default = self._spread(node.args[1:])
            return self._comprehension(first, "next or" if default else "next", *default)
        if isinstance(first, ast.GeneratorExp) and _consumes(function):
            rest = self._spread(node.args[1:])
            if any(function is f for f in (sum, any, all)) and not node.keywords:
                start = [rest[0] if rest else literal(0)] if function is builtins.sum else []
                return self._comprehension(first, function.__name__, *start)
            args = [self._comprehension(first, "list" if drains else "lazy"), *rest]
        elif function is zip and isinstance(first, ast.Starred) and len(node.args) == 1:
            rows = self.iterable(first.value)
            if columns := containers.transposed(self.b, rows):
                return columns
            args = containers.items(self.b, rows)
        else:
            args = self._spread(node.args)
        kwargs: dict[str, Value] = {}
        for keyword in node.keywords:
            name = keyword.arg
            kwargs |= {name: self.value(keyword.value)} if name else self._mapping(keyword.value)
        return self._called(node, function, args, kwargs)

    def _called(
        self, site: ast.AST, function: Value, args: list[Value], kwargs: dict[str, Value]
    ) -> Value:
        outside = self.b.path
        self.b.path = (*outside, site)
        try:
            return self.objects.call(function, args, kwargs)
        finally:
            self.b.path = outside

    # Conditions

    def condition(self, node: ast.expr) -> Expr:
        with self.at(node):
            if isinstance(node, ast.BoolOp):
                _refuse_conditional_assignment(node)
                tests = [lambda v=v: operators.boolean(self.condition(v)) for v in node.values]
                return operators.truth(self.b, self._connected(node.op, tests))
            return operators.truth(self.b, self._value(node))

    def _comparison(self, left: Value, ops: Sequence[ast.cmpop], rest: Sequence[ast.expr]) -> Value:
        searched = rest[0]
        if (
            isinstance(searched, ast.Set)
            and len(ops) == 1
            and isinstance(ops[0], ast.In | ast.NotIn)
        ):
            searched = ast.copy_location(ast.Tuple(searched.elts, ast.Load()), searched)
        right = self.value(searched)
        verdict = operators.compare(self.b, ops[0], left, right)
        if len(ops) == 1:
            return verdict
        further = functools.partial(self._comparison, right, ops[1:], rest[1:])
        return self._connected(ast.And(), [lambda: verdict, further])

    def _connected(self, how: ast.boolop, operands: Sequence[Callable[..., Value]]) -> Value:
        first = operands[0]()
        if len(operands) == 1:
            return first
        holds = operators.truth(self.b, first)
        rest = functools.partial(self._connected, how, operands[1:])
        conjunction = isinstance(how, ast.And)
        goes_on = holds if conjunction else build.negate(holds)
        result = self._choice(goes_on, rest, lambda: first, len(operands))
        booleans = all(isinstance(v, Scalar) and v.dtype == BOOL for v in (first, result))
        if not booleans or isinstance(holds, Const):
            return result
        # The same value, in a form from which proofs can learn.
        other = self._later_operand(result.expr, holds, conjunction)
        return Scalar((build.all_of if conjunction else build.any_of)(holds, other), result.python)

    def _later_operand(self, result: Expr, first: Expr, conjunction: bool) -> Expr:
        made = self.b.assumed.definitions.get(result) if isinstance(result, Var) else result
        test = first if conjunction else build.negate(first)
        if isinstance(made, Op) and made.name == "select" and made.args[0] == test:
            return made.args[1]
        return result

    def _choice(
        self, holds: Expr, then: Callable[[], Value], otherwise: Callable[[], Value], depth: int = 0
    ) -> Value:
        if isinstance(holds, Const):
            return (then if holds.value else otherwise)()
        # Without this memory, each link of a chain of conditions would double the work.
        b, site = self.b, (self.b.path, self.b.span, depth)
        if site not in b.branching:
            withdraw = b.assumed.checkpoint()
            if (selected := self._selection(holds, then, otherwise)) is not None:
                return selected
            withdraw()
            b.branching.add(site)
        flow = Flow(self.b, {})
        arms = [lambda arm=arm: flow.bind(_CHOICE, arm()) for arm in (then, otherwise)]
        names = frozenset({_CHOICE})
        either_way(flow, holds, arms[0], arms[1], Changes(names, names))
        value = flow.variables[_CHOICE]
        return scalar_of(self.b, value) if isinstance(value, Held) else value

    def _selection(self, holds: Expr, *arms: Callable[[], Value]) -> Scalar | None:
        """A choice without a branch, if both arms are scalars that are harmless to compute."""
        b, flow = self.b, Flow(self.b, {})
        values: list[Value] = []
        work: list[Stmt] = []
        for condition, arm in zip((holds, build.negate(holds)), arms, strict=True):
            with b.branch(b.facts.assuming(condition)) as body:
                try:
                    if not flow.survives(lambda arm=arm: values.append(arm())):  # type: ignore[misc]
                        return None
                except (Refusal, Unsupported):
                    return None  # It is met again, and reported, when the branch is built.
            work += b.filled(body)
            if not isinstance(values[-1], Scalar) or not all(map(_is_harmless, work)):
                return None
        from_both = [(value.dtype, value.python) for value in values]
        dtype, python = scalars.joined(*from_both)
        if "int" in dtype and len({kind for kind, _ in from_both}) > 1:
            return None
        b.body += work
        x, y = (scalars.converted(b, value.expr, dtype) for value in values)
        return Scalar(b.let(build.select(holds, x, y)), python)


_CONSUMERS = (
    *(sum, any, all, min, max, tuple, list, sorted, enumerate, zip, set, dict),
    *(math.fsum, math.prod, np.fromiter, collections.Counter, collections.deque),
)


_DRAINING = (sum, any, all, next, min, max, tuple, list, sorted, set, dict, math.fsum)
"""For these, a call of a generator function is as good as a generator expression."""


def _consumes(function: Value) -> bool:
    """Whether it runs its first argument to the end before it does anything else."""
    if isinstance(function, Bound) and isinstance(function.function, Row):
        return function.function.name == ".join"
    return any(function is consumer for consumer in _CONSUMERS)


def _refuse_conditional_assignment(node: ast.expr) -> None:
    match node:
        case ast.BoolOp(values=[_, *later]) | ast.Compare(comparators=[_, *later]):
            _refuse_assignment_in(later)
        case ast.IfExp():
            _refuse_assignment_in([node.body, node.orelse])


def _refuse_assignment_in(nodes: Sequence[ast.expr]) -> None:
    if any(isinstance(part, ast.NamedExpr) for node in nodes for part in ast.walk(node)):
        problem = "`:=` in a part of an expression that may be skipped or repeated"
        raise Refusal(f"{problem} cannot be compiled", "assign in a statement of its own")


def _is_harmless(stmt: Stmt) -> bool:
    return isinstance(stmt, Let) and not any(load.index for load in loads(stmt.value))


def _is_on_integers(b: Builder, condition: Expr) -> bool:
    return all(var.dtype == INDEX for var in variables(b.assumed.on_entry(condition) or condition))


def either_way(
    flow: Flow,
    holds: Expr,
    then: Callable[..., object],
    otherwise: Callable[..., object],
    changes: Changes,
) -> None:
    """A branch. If it cannot be compiled as one but is decided on entry, the side taken."""
    b = flow.b
    if b.inlining and b.inlining[-1] in b.lessons.recursive and _is_on_integers(b, holds):
        taken = b.assumed.decide(holds)
        holds = holds if taken is None else build.const(taken, BOOL)
    try:
        with flow.undone_on_error():
            flow.branch(holds, then, otherwise, changes)
    except (Refusal, Unsupported):
        taken = None if isinstance(holds, Const) else flow.b.assumed.decide(holds)
        if taken is None:
            raise
        (then if taken else otherwise)()
