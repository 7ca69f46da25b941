"""Python's operators and truth test, on any value."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tuner.frontend import arrays, containers, indexing, lists, scalars, texts, ufuncs
from tuner.frontend.builder import Builder
from tuner.frontend.functions import table
from tuner.frontend.values import (
    Array,
    Boxed,
    BoxedDict,
    BoxedList,
    BoxedSet,
    Dict,
    Foreign,
    Function,
    GrownList,
    Instance,
    List,
    Listing,
    Maybe,
    NumberList,
    Opaque,
    Range,
    Refusal,
    Scalar,
    Spectral,
    Text,
    Value,
    View,
    describe,
)
from tuner.runtime.identity import library_name
from tuner.transforms import build
from tuner.transforms.expr import BOOL, FALSE, TRUE, ZERO, Const, Expr, Load, real_part

NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.MatMult: "matmul",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "invert",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
}
_METHODS = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "truediv"}
_METHODS |= {"power": "pow", "matmul": "matmul"}
_SEQUENCES = (tuple, List, GrownList, NumberList, BoxedList, Listing)
_LISTS = (List, GrownList, NumberList, BoxedList)
_TEXTS = (str, Text)


def boolean(condition: Expr) -> Scalar:
    return Scalar(condition, python=True)


def real_parts(b: Builder, spectral: Spectral) -> Value:
    """Read-only, since writing to them would not change the complex numbers."""
    real = real_part(spectral.value.dtype)
    parts = arrays.mapped(b, lambda z: build.op("real", [z], real), spectral.value)
    return replace(parts, writeable=False) if isinstance(parts, Array) else parts


def present(b: Builder, value: Value) -> Value:
    """A value that may be None, where None would raise, or one that may be complex, as real."""
    if isinstance(value, Spectral):
        b.abandon_unless(value.real, "eigenvalues that are used as real numbers are complex")
        return real_parts(b, value)
    if not isinstance(value, Maybe):
        return value
    b.abandon_unless(value.present, "a value is None where it is used")
    return value.value


def _where_present(b: Builder, present: Expr, test: Callable[[], Expr]) -> Expr:
    """A test that may touch a value only where it is not None, and is false elsewhere."""
    verdict = b.cell("verdict", FALSE)
    with b.when(present):
        b.store(Load(verdict), test())
    return build.all_of(present, b.let(Load(verdict)))


def truth(b: Builder, value: Value) -> Expr:
    match value:
        case Scalar():
            return b.let(scalars.is_true(value.expr))
        case Array():
            b.check(build.equal(value.size, 1), ValueError, "the truth of an array is ambiguous")
            return scalars.is_true(b.let(value.at((ZERO,) * value.rank)))
        case Maybe(value=Scalar()):
            return build.all_of(value.present, truth(b, value.value))
        case Maybe():
            return _where_present(b, value.present, lambda: truth(b, value.value))
        case tuple() | List() | GrownList() | NumberList() | Dict() | Range() | str() | Text():
            return build.less(0, containers.stream(b, value).length)
        case Boxed() | View():
            return build.less(0, containers.length(b, value))
        case None:
            return FALSE
        case Function():
            return TRUE
    raise Refusal(f"the truth of {describe(value)} is not known", "compare it with something")


def binary(b: Builder, name: str, x: Value, y: Value, site: object = None) -> Value:
    x, y = present(b, x), present(b, y)
    if isinstance(x, Instance) or isinstance(y, Instance):
        return _on_instances(b, name, x, y, site)
    if name == "matmul":
        return table.ROWS["numpy:matmul"].implementation(b, x, y)
    if isinstance(y, _TEXTS) and name == "multiply":
        x, y = y, x
    if isinstance(x, (*_TEXTS, BoxedSet)):
        return containers.method(b, x, f"__{name}__", y)
    if isinstance(x, _SEQUENCES) or isinstance(y, _SEQUENCES):
        repeats = name == "multiply" and not isinstance(x, Array) and not isinstance(y, Array)
        if repeats or not any(_is_numpy(value) for value in (x, y)):
            return _on_sequences(b, name, x, y, site)
    return ufuncs.operator(b, name, x, y)


def _on_instances(
    b: Builder, name: str, x: Value, y: Value, site: object, prefix: str = ""
) -> Value:
    """Calls a special method, where no other one would get the first chance."""
    if isinstance(x, Scalar) and x.python:
        x, y, prefix = y, x, "r"
    other_class = isinstance(y, Instance) and y.cls is not getattr(x, "cls", None)
    if name in _METHODS and isinstance(x, Instance) and not other_class:
        outside, b.path = b.path, (*b.path, site)
        try:
            result = b.call(b.attribute(x, f"__{prefix}{_METHODS[name]}__"), [y], {})
        finally:
            b.path = outside
        if not isinstance(result, Foreign):  # Such as NotImplemented.
            return result
    raise Refusal(f"cannot {name} {describe(x)} and {describe(y)}", "call a method")


def _is_numpy(value: Value) -> bool:
    return isinstance(value, Array) or (isinstance(value, Scalar) and not value.python)


def _on_sequences(b: Builder, name: str, x: Value, y: Value, site: object) -> Value:
    if name == "multiply" and isinstance(x, Scalar):
        x, y = y, x
    sorts = {type(x), type(y)}
    others = (isinstance(v, Boxed) and v.family.sort not in ("list", "record") for v in (x, y))
    if any(others) or containers.is_deque(x) or containers.is_deque(y):
        raise Refusal(f"cannot {name} {describe(x)} and {describe(y)}", "use lists")
    if name == "add" and sorts != {List} and sorts <= set(_LISTS):
        both = lists.new_list(b, [], site)
        containers.extend(b, both, x)
        containers.extend(b, both, y)
        return both
    if name == "add" and type(x) is type(y):
        joined = containers.items(b, x) + containers.items(b, y)
    elif name == "multiply" and isinstance(y, Scalar):
        count = scalars.as_index(b, y)
        if isinstance(x, _LISTS) and _is_repeated_at_run_time(b, x, count):
            repeated = lists.boxed_list(b, [], site)
            with b.loop(count):
                containers.extend(b, repeated, x)
            return repeated
        unit = containers.items(b, x)
        numbers = isinstance(x, List) and len(unit) == 1 and isinstance(unit[0], Scalar)
        if numbers and not (isinstance(count, Const) and count.value in range(17)):
            return lists.filled(b, unit[0], b.maximum(count, ZERO), site)
        repeats = b.constant(count, "the number of repeats")
        if repeats * len(unit) > containers.LONGEST_UNROLLED:
            raise Refusal("a long list is made by repetition", "use an array")
        joined = unit * repeats
    else:
        raise Refusal(f"cannot {name} {describe(x)} and {describe(y)}", "use arrays")
    return tuple(joined) if isinstance(x, tuple) else lists.new_list(b, joined, site)


def _is_repeated_at_run_time(b: Builder, unit: Value, count: Expr) -> bool:
    b.lessons.wants_boxes = True
    short = isinstance(unit, List) and build.integer_of(count) in range(17)
    return b.lessons.boxing and not short


def in_place(b: Builder, name: str, target: Value, value: Value, site: object = None) -> Value:
    """`target op= value`. Gives what the name is bound to afterwards."""
    target, value = present(b, target), present(b, value)
    if isinstance(target, NumberList):
        raise Refusal(f"{describe(target)} is changed", "pass an array")
    if isinstance(target, Instance) and hasattr(target.cls, f"__i{_METHODS.get(name)}__"):
        return _on_instances(b, name, target, value, site, "i")
    if isinstance(target, BoxedSet):
        containers.method(b, target, f"__i{name}__", value)
        return target
    if isinstance(target, List | GrownList | BoxedList):
        if name != "add" or _is_numpy(value):
            raise Refusal("a list is changed in place by an operator", "use append")
        containers.extend(b, target, value)
        return target
    if not isinstance(target, Array):
        return binary(b, name, target, value, site)
    if name == "matmul":
        raise Refusal("`@=` is not supported", "write `a[...] = a @ b`")
    return ufuncs.apply(b, name, target, value, out=target)


def in_place_item(
    b: Builder, name: str, owner: Value, key: Value, item: Value, value: Value
) -> None:
    """`owner[key] op= value`, where `item` is `owner[key]`."""
    if isinstance(owner, Array) and isinstance(item, Array):
        if item.buffer == owner.buffer:
            in_place(b, name, replace(item, writeable=owner.writeable), value)
            return
        if isinstance(value, Scalar) and (masked := indexing.masked_view(b, owner, key)):
            ufuncs.apply(b, name, masked[0], value, out=masked[0], where=masked[1])
            return
        operand = arrays.broadcast_to(b, arrays.as_operand(b, value), item.shape)
        ufuncs.signature(name, [item, operand], out=item.dtype)
        result = binary(b, name, item, operand)
    else:
        result = in_place(b, name, item, value)
    if result is not item or not isinstance(owner, List | Dict | Boxed):
        containers.set_item(b, owner, key, result)


def compare(b: Builder, how: ast.cmpop, x: Value, y: Value) -> Value:
    match how:
        case ast.Is() | ast.IsNot():
            verdict = _identical(x, y)
        case ast.In() | ast.NotIn():
            verdict = _contains(b, y, x)
        case ast.Eq() | ast.NotEq() if not _are_numeric(x, y):
            verdict = _equal(b, x, y)
        case _:
            x, y = present(b, x), present(b, y)
            if isinstance(x, _LISTS) and isinstance(y, _LISTS):
                return containers.method(b, x, f"__{NAMES[type(how)]}__", y)
            if not (isinstance(x, tuple) and isinstance(y, tuple)):
                return binary(b, NAMES[type(how)], x, y)
            verdict = _ordered(b, NAMES[type(how)], x, y)
    negated = isinstance(how, ast.IsNot | ast.NotIn | ast.NotEq)
    return boolean(build.negate(verdict) if negated else verdict)


def _ordered(b: Builder, name: str, x: tuple[Value, ...], y: tuple[Value, ...]) -> Expr:
    """The first items that differ decide."""
    if not all(isinstance(item, (Scalar, tuple, *_TEXTS, *_LISTS)) for item in x + y):
        raise Refusal("tuples that hold arrays or objects are ordered", "compare their items")
    how = next(node() for node, meaning in NAMES.items() if meaning == name)
    assert isinstance(how, ast.cmpop)
    verdict: Expr = build.const(build.COMPARISONS[name](len(x), len(y)), BOOL)
    for p, q in reversed(list(zip(x, y, strict=False))):
        verdict = b.let(build.select(_equal(b, p, q), verdict, truth(b, compare(b, how, p, q))))
    return verdict


def _are_numeric(x: Value, y: Value) -> bool:
    if any(isinstance(v, Maybe) and not isinstance(v.value, Array) for v in (x, y)):
        return isinstance(x, Array) or isinstance(y, Array)
    return _is_numpy(x) or _is_numpy(y) or (isinstance(x, Scalar) and isinstance(y, Scalar))


def _identical(x: Value, y: Value) -> Expr:
    for one, other in ((x, y), (y, x)):
        if other is None:
            absent = build.negate(one.present) if isinstance(one, Maybe) else FALSE
            return TRUE if one is None else absent
        constant = isinstance(other, Scalar) and other.python and other.expr in (TRUE, FALSE)
        if constant and not isinstance(one, Maybe):
            is_bool = isinstance(one, Scalar) and one.python and one.dtype == BOOL
            return build.equal(one.expr, other.expr) if is_bool else FALSE
    if isinstance(x, Boxed) and isinstance(y, Boxed) and not (x.family.frozen or y.family.frozen):
        return build.equal(x.handle, y.handle)
    if (x is Ellipsis) != (y is Ellipsis):
        return FALSE
    if (library_name(x) or x is Ellipsis) and (library_name(y) or y is Ellipsis):
        return build.const(x is y, BOOL)
    raise Refusal("`is` compares two objects", "compare with None, or use ==")


def _equal(b: Builder, x: Value, y: Value) -> Expr:
    if any(isinstance(v, Maybe) and isinstance(v.value, Array) for v in (x, y)):
        raise Refusal("an array that may be None is compared", "test it with `is None` first")
    if x is None or y is None:
        return _identical(x, y)
    for one, other in ((x, y), (y, x)):
        if isinstance(one, Maybe) and isinstance(one.value, Scalar) and isinstance(other, Scalar):
            return build.all_of(one.present, _equal(b, one.value, other))
    if isinstance(x, Maybe) or isinstance(y, Maybe):
        return _equal_or_both_none(b, x, y)
    x, y = present(b, x), present(b, y)
    if _are_numeric(x, y):
        return truth(b, binary(b, "equal", x, y))
    if Text in (type(x), type(y)) and isinstance(x, _TEXTS) and isinstance(y, _TEXTS):
        return texts.equal(b, x, y)
    if type(x) is type(y) is List and containers.is_deque(x) != containers.is_deque(y):
        return FALSE
    lengths_vary = isinstance(x, _LISTS) and isinstance(y, _LISTS) and {type(x), type(y)} != {List}
    if lengths_vary or (isinstance(x, BoxedSet) and isinstance(y, BoxedSet)):
        return truth(b, containers.method(b, x, "__equal__", y))
    if any(isinstance(x, sort) and isinstance(y, sort) for sort in (tuple, List)):
        left, right = containers.items(b, x), containers.items(b, y)
        if any(isinstance(item, Array) for item in left + right):
            raise Refusal("sequences of arrays are compared", "use np.array_equal")
        pairs = zip(left, right, strict=False)
        return build.all_of(*(_equal(b, *p) for p in pairs)) if len(left) == len(right) else FALSE
    for value in (x, y):
        if not (isinstance(value, str | Scalar | tuple | np.dtype) or library_name(value)):
            raise Refusal(f"{describe(value)} is compared", "compare numbers, strings or tuples")
    return build.const(bool(x == y), BOOL)


def _equal_or_both_none(b: Builder, x: Value, y: Value) -> Expr:
    (p, has_p), (q, has_q) = (
        (v.value, v.present) if isinstance(v, Maybe) else (v, TRUE) for v in (x, y)
    )
    neither = build.all_of(build.negate(has_p), build.negate(has_q))
    both = _where_present(b, build.all_of(has_p, has_q), lambda: _equal(b, p, q))
    return build.any_of(neither, both)


def _cannot_hold_none(owner: Value) -> bool:
    if isinstance(owner, GrownList):
        return owner.kind.sort == "scalar"
    if isinstance(owner, Dict):
        return None not in owner.items
    return isinstance(owner, Array | NumberList | Range | BoxedDict | BoxedSet)


def _contains(b: Builder, owner: Value, item: Value) -> Expr:
    if isinstance(owner, str) and isinstance(item, str):
        return build.const(item in owner, BOOL)
    owner = present(b, owner)
    if isinstance(item, Maybe) and _cannot_hold_none(owner):
        return _where_present(b, item.present, lambda: _contains(b, owner, item.value))
    if isinstance(owner, Dict) and b.lessons.boxing and owner.site:
        return build.const(containers.key_of(b, owner, present(b, item)) in owner.items, BOOL)
    if isinstance(owner, (Boxed, View, *_TEXTS)) and not containers.is_fixed_view(owner):
        return truth(b, containers.method(b, owner, "__contains__", item))
    numbers = isinstance(owner, GrownList) and owner.kind.sort == "scalar"
    if (numbers or isinstance(owner, Array | NumberList | Range)) and isinstance(item, Scalar):
        view = arrays.as_array(b, owner, owner.kind.dtype if isinstance(owner, GrownList) else None)
        hits = arrays.as_array(b, ufuncs.apply(b, "equal", view, item))
        found = arrays.accumulated(b, (), hits.shape, "logical_or", lambda _, k: hits.at(k))
        return b.let(found.at(()))
    if isinstance(owner, GrownList):
        return truth(b, containers.method(b, owner, "__contains__", item))
    if isinstance(owner, Foreign | Opaque | Array):
        raise Refusal(f"`in` searches {describe(owner)}", "search a tuple, a list or a dict")
    return build.any_of(*(_equal(b, item, other) for other in containers.items(b, owner)))
