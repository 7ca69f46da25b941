"""Makes instances of the user's classes, and finds their attributes as Python does."""

from __future__ import annotations

import abc
import dataclasses
import inspect
import typing
from types import FunctionType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

from tuner.frontend import containers, fields
from tuner.frontend.builder import Builder
from tuner.frontend.functions.table import Row
from tuner.frontend.inputs import Inputs
from tuner.frontend.values import (
    Array,
    Bound,
    Boxed,
    Foreign,
    GrownList,
    Instance,
    List,
    Made,
    Named,
    Raises,
    Refusal,
    Super,
    Value,
    describe,
    named,
)

_MISSING = object()
_ROOTS = (object, tuple, SimpleNamespace, abc.ABC, typing.Generic)
_HOOKS = ("__getattr__", "__getattribute__", "__del__", "__setattr__", "__new__")
_MISMATCH = "the arguments do not match the class's fields"


def _is_generated(method: object) -> bool:
    """By `dataclass` or `namedtuple`."""
    code = getattr(getattr(method, "__func__", method), "__code__", None)
    return code is not None and code.co_filename == "<string>"


def _require_plain(cls: type) -> None:
    own = [base for base in cls.__mro__ if base not in _ROOTS]
    hooks = set(_HOOKS)
    if issubclass(cls, tuple):
        hooks |= {name for name in dir(tuple) + dir(float) if name.startswith("__")}
        hooks -= {"__doc__", "__repr__", "__str__", "__getnewargs__"}
    plain = (
        type(cls) in (type, abc.ABCMeta)
        and not inspect.isabstract(cls)
        and issubclass(cls, tuple) == _is_generated(cls.__new__)
        and all(base.__flags__ & (1 << 9) for base in own)  # Not written in C.
        and all(_is_generated(vars(base)[k]) for base in own for k in hooks & vars(base).keys())
    )
    if not plain:
        raise Refusal(f"an instance of `{cls.__name__}` cannot be made", "use a plain class")


class Classes:
    def __init__(self, b: Builder, inputs: Inputs) -> None:
        self._b, self._inputs = b, inputs

    def _read(self, owner: Value, *names: str) -> Value:
        for name in names:
            owner = self._inputs.read(
                owner.read, "attribute", name, getattr(owner.value, name), name
            )
        return owner

    def _class(self, cls: type) -> Foreign:
        if cls not in self._b.classes:
            raise Refusal(f"a `{cls.__name__}` is used before one is made", "make one beforehand")
        return self._b.classes[cls]

    def instantiate(self, given: Foreign, args: list[Value], kwargs: dict[str, Value]) -> Value:
        b, cls = self._b, typing.cast(Any, given.value)
        _require_plain(cls)
        # Two names for one class now may stand for two classes in a later call.
        if (first := b.classes.setdefault(cls, given)) is not given:
            self._inputs.require_same(first, given)
        if issubclass(cls, tuple):
            defaults = self._read(given, "__new__", "__defaults__") or ()
            known = dict(zip(cls._fields[::-1], defaults[::-1], strict=False))
            values = known | _matched(cls._fields, cls._fields, args, kwargs)
            if len(values) < len(cls._fields):
                raise Raises(TypeError, _MISMATCH)
            return named(Made(cls, cls._fields), [values[name] for name in cls._fields])
        made = fields.new(b, (b.path, cls), cls)
        home = next(base for base in cls.__mro__ if "__init__" in vars(base))
        if home is SimpleNamespace and not args:
            for name, value in kwargs.items():
                fields.put(b, made, name, value)
        elif b.call(self.attribute(made, "__init__"), args, kwargs) is not None:
            raise Raises(TypeError, "__init__() should return None")
        return made

    def as_named(self, given: Foreign) -> Value:
        """A named tuple of the caller's, as if the function had made it."""
        cls = self._inputs.read(given.read, "class", "", type(given.value), "class")
        return self.instantiate(cls, list(given.fields or ()), {})

    def _initialise(self, home: Foreign, made: Instance, /, *args: Value, **kwargs: Value) -> None:
        """What `dataclass` writes as `__init__`."""
        b, cls = self._b, typing.cast(Any, home.value)
        declared = dataclasses.fields(cls)
        if len(declared) != len(cls.__dataclass_fields__):
            raise Refusal("a dataclass with InitVar or ClassVar is made", "write its __init__")
        names = tuple(field.name for field in declared if field.init)
        ordered = tuple(field.name for field in declared if field.init and not field.kw_only)
        values = _matched(ordered, names, list(args), kwargs)
        for field in declared:
            if field.name not in values:
                described = self._read(home, "__dataclass_fields__").items[field.name]
                if field.default_factory is not dataclasses.MISSING:
                    outside, b.path = b.path, (*b.path, field.name)
                    try:
                        factory = self._read(described, "default_factory")
                        values[field.name] = b.call(factory, [], {})
                    finally:
                        b.path = outside
                elif field.init and field.default is dataclasses.MISSING:
                    raise Raises(TypeError, _MISMATCH)
                elif field.init or (field.default is not dataclasses.MISSING and _has_slots(cls)):
                    values[field.name] = self._read(described, "default")
            if field.name in values:
                self._store(made, field.name, values[field.name])
        if hasattr(cls, "__post_init__"):
            b.call(self.attribute(made, "__post_init__"), [], {})

    def attribute(self, given: Instance | Named | Super, name: str) -> Value:
        owner = given.receiver if isinstance(given, Super) else given
        if not isinstance(owner, Instance | Named):
            raise Refusal(f"super() of {describe(owner)} is not supported", "name the base class")
        cls = owner.cls if isinstance(owner, Instance) else owner.made.cls
        first = cls.__mro__.index(given.after) + 1 if isinstance(given, Super) else 0
        home = next((base for base in cls.__mro__[first:] if name in vars(base)), object)
        found = vars(home).get(name, _MISSING)
        if given is owner and not isinstance(found, property):
            if isinstance(owner, Instance) and name in owner.fields and not _is_computed(found):
                return fields.get(self._b, owner, name)
            if isinstance(owner, Named) and type(found).__name__ == "_tuplegetter":
                return owner[owner.made.names.index(name)]
        if name == "__init__" and home is object:
            return Row(name, _takes_nothing)
        if name in _OF_NAMED_TUPLES and getattr(found, "__module__", "") == "collections":
            return Bound(Row(f".{name}", _OF_NAMED_TUPLES[name], takes_none=True), owner)
        if found is _MISSING or home in _ROOTS:
            raise Refusal(f"`.{name}` of {describe(owner)} is missing, or not written in Python")
        source = self._class(cls)
        if first or _is_generated(found):
            source = self._read(source, "__mro__")[cls.__mro__.index(home)]
        if name == "__init__" and _is_generated(found) and isinstance(owner, Instance):
            return Row(
                name,
                lambda _, /, *a, **k: self._initialise(source, owner, *a, **k),
                takes_none=True,
            )
        if isinstance(found, property):
            return self._b.call(self._read(source, name, "fget"), [owner], {})
        if isinstance(found, FunctionType):
            return Bound(self._read(source, name), owner)
        if hasattr(type(found), "__get__") and (
            first or not isinstance(found, staticmethod | classmethod)
        ):
            raise Refusal(f"`.{name}` of {describe(owner)} is not a plain attribute or method")
        return self._read(source, name)

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        if not isinstance(owner, Instance):
            raise Refusal("an attribute is assigned", "return the value, or write `x.a[...] = `")
        if name.startswith("__"):
            raise Refusal(f"the private or special attribute `{name}` is assigned", "rename it")
        if _is_generated(owner.cls.__setattr__):
            raise Refusal("a frozen dataclass is changed", "use dataclasses.replace")
        self._store(owner, name, value)

    def update_attribute(self, owner: Value, name: str, old: Value, new: Value) -> None:
        """The assignment that ends `owner.name += ...`, unless the operator worked in place."""
        if not isinstance(old, Array | List | GrownList | Boxed):
            self.set_attribute(owner, name, new)
        elif isinstance(owner, Instance):
            if owner.fields.get(name) is not old or _is_generated(owner.cls.__setattr__):
                self.set_attribute(owner, name, new)
        elif not (isinstance(old, Array) and _is_plainly_writable(owner, name)):
            self.set_attribute(owner, name, new)

    def _store(self, owner: Instance, name: str, value: Value) -> None:
        found = next((vars(k)[name] for k in owner.cls.__mro__ if name in vars(k)), None)
        if isinstance(found, property) and found.fset:
            self._b.call(self._read(self._class(owner.cls), name, "fset"), [owner, value], {})
        elif _is_computed(found) or not (
            owner.cls.__dictoffset__ or isinstance(found, MemberDescriptorType)
        ):
            raise Refusal(f"`.{name}` of {describe(owner)} cannot be assigned")
        else:
            fields.put(self._b, owner, name, value)

    def replaced(self, owner: Value, /, **changes: Value) -> Value:
        """`dataclasses.replace`."""
        if not isinstance(owner, Instance | Foreign):
            raise Refusal(f"dataclasses.replace of {describe(owner)} is not supported")
        if isinstance(owner, Instance):
            cls, get = self._class(owner.cls), self.attribute
        else:
            cls = self._inputs.read(owner.read, "class", "", type(owner.value), "class")
            get = self._read  # type: ignore[assignment]
        if not dataclasses.is_dataclass(cls.value):
            raise Refusal(f"dataclasses.replace of {describe(owner)} is not supported")
        declared = dataclasses.fields(cls.value)
        if any(field.name in changes for field in declared if not field.init):
            raise Refusal("a field with init=False is replaced")
        kept = (field.name for field in declared if field.init and field.name not in changes)
        return self.instantiate(cls, [], {name: get(owner, name) for name in kept} | changes)  # type: ignore[arg-type]


def _has_slots(cls: type) -> bool:
    return "__slots__" in vars(cls)


def _is_computed(found: object) -> bool:
    """Whether it is a descriptor that comes before an instance's own attribute."""
    return hasattr(type(found), "__set__") and not isinstance(found, MemberDescriptorType)


def _is_plainly_writable(owner: Value, name: str) -> bool:
    """Whether assigning an attribute the value that it has does nothing at all."""
    if not isinstance(owner, Foreign):
        return isinstance(owner, Array) and name in ("real", "imag")
    cls = type(owner.value)
    setter = next(base for base in cls.__mro__ if "__setattr__" in vars(base))
    home = next((base for base in cls.__mro__ if name in vars(base)), object)
    found = vars(home).get(name)
    if setter not in (object, type, SimpleNamespace, ModuleType) or _is_computed(found):
        return False
    if isinstance(found, MemberDescriptorType):
        return _has_slots(home)
    return name in getattr(owner.value, "__dict__", ())


def _matched(
    ordered: tuple[str, ...], names: tuple[str, ...], args: list[Value], kwargs: dict[str, Value]
) -> dict[str, Value]:
    values = dict(zip(ordered, args, strict=False))
    if len(args) > len(ordered) or any(key in values or key not in names for key in kwargs):
        raise Raises(TypeError, _MISMATCH)
    return values | kwargs


def _takes_nothing(b: Builder) -> None:
    """`object.__init__`."""


def _replace(b: Builder, owner: Named, /, **changes: Value) -> Value:
    if not changes.keys() <= set(owner.made.names):
        raise Refusal("`_replace` names an unknown field")
    pairs = zip(owner.made.names, owner, strict=True)
    return named(owner.made, [changes.get(name, value) for name, value in pairs])


def _asdict(b: Builder, owner: Named, /) -> Value:
    return containers.new_dict(b, list(zip(owner.made.names, owner, strict=True)), b.path)


_OF_NAMED_TUPLES: dict[str, Any] = {"_replace": _replace, "_asdict": _asdict}
