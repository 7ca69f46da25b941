"""Dicts, with `defaultdict` and `Counter`."""

from __future__ import annotations

import collections
import functools

from tuner.frontend import boxes, containers, families, heap, operators
from tuner.frontend.builder import Builder
from tuner.frontend.functions import sequences
from tuner.frontend.functions.subset import inlined, intrinsic, refuse
from tuner.frontend.functions.table import methods, row
from tuner.frontend.inputs import literal
from tuner.frontend.liveness import used
from tuner.frontend.values import (
    Boxed,
    BoxedDict,
    Dict,
    Function,
    Raises,
    Refusal,
    Value,
    View,
    integer,
    number,
    parts,
)

_DICTS = (Dict, BoxedDict)


def _table(b: Builder, owner: Dict | Boxed) -> Boxed:
    if isinstance(owner, Dict):
        raise families.boxing(b, owner, "this dict is changed or searched at run time")
    if containers.is_record(owner):
        raise Refusal("a dict of mixed types is used in this way", "read and assign its keys")
    return owner


@intrinsic
def find(b: Builder, owner: Value, key: Value, removes: Value = None) -> Value:
    """The position of a key's entry, or -1."""
    return integer(boxes.find(b, _table(b, owner), key, removes is not None))


@intrinsic
def _value_at(b: Builder, owner: Boxed, position: Value) -> Value:
    return boxes.item(b, owner, position.expr)


@intrinsic
def sort_of(b: Builder, owner: Value) -> str:
    """The name of the class of a dict or a set, or else ""."""
    if isinstance(owner, Dict) or (isinstance(owner, BoxedDict) and containers.is_record(owner)):
        return "dict"
    return owner.family.sort if isinstance(owner, Boxed) else ""


@intrinsic
def _made_for(b: Builder, owner: Boxed) -> Value:
    """What a defaultdict's factory gives."""
    if owner.family.frozen:
        b.abandon_unless(number(False).expr, "a defaultdict that was passed gets a new key")
        raise Raises(KeyError, "the key is missing")
    factory = b.factories.get(owner.family.detail, owner.family.detail)
    return b.call(factory, [], {})


@methods((BoxedDict,), "__getitem__")
def _get_item(owner: Value, key: Value, /) -> Value:
    position = find(owner, key)
    if position < 0:
        if sort_of(owner) == "Counter":
            return 0
        if sort_of(owner) == "dict":
            raise KeyError("the key is missing")
        owner[key] = _made_for(owner)
        position = find(owner, key)
    return _value_at(owner, position)


def _fixed(b: Builder, owner: Dict | Boxed) -> Dict | None:
    if isinstance(owner, Dict):
        return owner
    held = containers.as_constant(b, owner) if containers.is_record(owner) else None
    return held if isinstance(held, Dict) else None


@methods(_DICTS, "__contains__", in_subset=False)
def _contains(b: Builder, owner: Value, key: Value, /) -> Value:
    if fixed := _fixed(b, owner):
        return number(containers.key_of(b, fixed, key) in fixed.items)
    return operators.binary(b, "greater_equal", integer(boxes.find(b, owner, key)), integer(0))


@inlined
def _found_or(owner: Value, key: Value, default: Value) -> Value:
    position = find(owner, key)
    return default if position < 0 else _value_at(owner, position)


@methods(_DICTS, "get", in_subset=False, takes_none=True)
def _get(b: Builder, owner: Value, key: Value, default: Value = None, /) -> Value:
    if fixed := _fixed(b, owner):
        return fixed.items.get(containers.key_of(b, fixed, operators.present(b, key)), default)
    return b.call(_found_or, [owner, key, default], {})


@methods(_DICTS, "setdefault", takes_none=True)
def _setdefault(owner: Value, key: Value, default: Value = None, /) -> Value:
    if key not in owner:
        owner[key] = default
    return owner[key]


@methods(_DICTS, "pop", takes_none=True)
def _pop(owner: Value, key: Value, /, *default: Value) -> Value:
    position = find(owner, key, True)
    if position >= 0:
        return _value_at(owner, position)
    if not default:
        raise KeyError("the key is missing")
    return default[0]


@methods(_DICTS, "__delitem__")
def _delete(owner: Value, key: Value, /) -> None:
    if find(owner, key, True) < 0 and sort_of(owner) != "Counter":
        raise KeyError("the key is missing")


@methods(_DICTS, "clear", in_subset=False)
def clear(b: Builder, owner: Value, /) -> None:
    boxes.require_changeable(_table(b, owner))
    heap.call(b, "clear", owner.handle)


def _view(part: str, b: Builder, owner: Value, /) -> Value:
    return View(owner, part)


for _part in ("keys", "values", "items"):
    methods(_DICTS, _part, in_subset=False)(functools.partial(_view, _part))


@methods((View,), "__contains__", in_subset=False)
def _in_view(b: Builder, view: View, item: Value, /) -> Value:
    if view.part == "keys":
        return _contains(b, view.owner, item)
    return containers.method(b, containers.collected(b, view, "view"), "__contains__", item)


def _assign_all(owner: Value, other: Value) -> Value:
    for key, value in other.items() if sort_of(other) in _MAPPINGS else other:
        owner[key] = value
    return owner


_MAPPINGS = ("dict", "defaultdict", "Counter")


@methods(_DICTS, "update")
def _update(owner: Value, other: Value = (), /, **entries: Value) -> None:
    if sort_of(owner) != "Counter":
        _assign_all(_assign_all(owner, other), entries)
    elif entries:
        refuse("a Counter with keywords")
    elif sort_of(other) in _MAPPINGS:
        for key, count in other.items():
            owner[key] = count + owner[key]
    else:
        for key in other:
            owner[key] += 1


@row(dict, in_subset=True)
def _dict(other: Value = (), /, **entries: Value) -> Value:
    return _assign_all(_assign_all({}, other), entries)


@intrinsic
def _another(b: Builder, owner: Value) -> Value:
    """An empty one of the same class, or the copy of one of mixed types."""
    if isinstance(owner, Dict):
        return containers.new_dict(b, [(literal(k), v) for k, v in owner.items.items()], b.path)
    if containers.is_record(owner):
        return sequences.copied(b, owner)
    return boxes.new(b, owner.family.sort, None, owner.family.detail)


@methods(_DICTS, "copy")
def _copy(owner: Value, /) -> Value:
    made = _another(owner)
    return made if _is_whole(owner) else _assign_all(made, owner)


_is_whole = intrinsic(
    lambda b, owner: number(isinstance(owner, Dict) or containers.is_record(owner))
)


@methods((type,), "fromkeys", takes_none=True)
def _fromkeys(owner: Value, keys: Value, value: Value = None, /) -> Value:
    if owner is not dict:
        refuse("`fromkeys` of this class")
    made = {}
    for key in keys:
        made[key] = value
    return made


@row(collections.defaultdict)
def _defaultdict(b: Builder, default_factory: Value, /) -> Boxed:
    if isinstance(default_factory, Function):
        # A lambda is made anew in each attempt, so it goes by its place.
        place = b.path, default_factory.node
        local = (default_factory.outer(name) for name in used(default_factory.node))
        if (b.conditional or b.inlining) and any(any(parts(value)) for value in local):
            raise Refusal("the factory of this defaultdict may outlive its variables", "use get")
        b.factories[place] = default_factory
        return boxes.new(b, "defaultdict", None, place)
    if not isinstance(default_factory, type):
        raise Refusal("this factory of a defaultdict is not supported", "use a class or a lambda")
    return boxes.new(b, "defaultdict", None, default_factory)


_new_counter = intrinsic(lambda b: boxes.new(b, "Counter"))


@row(collections.Counter, in_subset=True)
def _counter(iterable: Value = (), /) -> Value:
    counts = _new_counter()
    counts.update(iterable)
    return counts


@methods((BoxedDict,), "most_common")
def _most_common(owner: Value, n: Value = None) -> Value:
    if sort_of(owner) != "Counter":
        raise AttributeError("a dict has no attribute 'most_common'")
    ranked = sorted(owner.items(), key=lambda entry: entry[1], reverse=True)
    return ranked if n is None else ranked[: max(n, 0)]
