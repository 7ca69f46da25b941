"""Brings the caller's values into the front end, noting each as something to guard."""

from __future__ import annotations

import builtins
import dataclasses
import inspect
import itertools
import json
from collections.abc import Callable, Iterator
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any

import numpy as np

from tuner.frontend import source
from tuner.frontend.builder import Builder
from tuner.frontend.unpacking import unpack
from tuner.frontend.values import (
    Array,
    Bound,
    Dict,
    Foreign,
    Function,
    Generator,
    List,
    NumberList,
    Opaque,
    Raises,
    Range,
    Refusal,
    Scalar,
    Slice,
    Text,
    Value,
    describe,
    number,
)
from tuner.runtime.guards import as_numbers
from tuner.runtime.identity import identify, library_name
from tuner.runtime.interface import How, Read
from tuner.runtime.objects import Given, Maker
from tuner.runtime.packing import CONTAINERS, codes_of, pack
from tuner.runtime.wrapper import Wrapper, undecorated
from tuner.transforms import build
from tuner.transforms.expr import ITEMSIZE, ONE, POINTER, Buffer, Const, Expr, Op, Var

LONGEST_CONTAINER = 256
_SMALL = 16
"""Integers up to this size that are not arguments are mostly ranks, radii and counts: constants."""
_LONGEST_OPTION = 32
"""A longer string is data."""
_PYTHON_SCALARS = {int: "int64", float: "float64", complex: "complex128"}


def literal(value: object) -> Value:
    """A value that needs no guard: a constant of the source, or an attribute of a library."""
    if type(value) in (bool, int, float, complex):
        return number(value)  # type: ignore[arg-type]
    if isinstance(value, np.generic) and value.dtype.name in ITEMSIZE:
        return Scalar(build.const(value.item(), value.dtype.name))
    if isinstance(value, tuple):
        return tuple(map(literal, value))
    return value


class Inputs:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self.reads: list[Read] = []
        self.values: list[Any] = []
        """The arrays and scalars that the compiled code takes."""
        self.words: list[Var] = []
        self.arrays: dict[int, Array] = {}
        """By position in `values`."""
        self.samples: dict[str, np.ndarray[Any, Any]] = {}
        self._seen: dict[tuple[int, str, str | int], Value] = {}
        self._containers: dict[Value, tuple[int, object]] = {}
        """Each list and dict that was taken apart: its position in `reads`, and the original."""
        self._arguments: set[int] = set()
        self._sites: dict[int, object] = {}
        """By position in `reads`: the way to each, which is the same in every attempt."""

    def read(self, parent: int, how: How, key: str | int, value: object, hint: str) -> Value:
        if (parent, how, key) not in self._seen:
            if how == "argument" or parent in self._arguments:
                self._arguments.add(len(self.reads))

            site = self._sites[len(self.reads)] = self._sites.get(parent), how, key

            def expect(*expected: object) -> int:
                self.reads.append(Read(parent, how, key, expected))
                return len(self.reads) - 1

            value = undecorated(value)
            found = self._as_data(value, hint, site, expect)
            self._seen[parent, how, key] = found or self._convert(value, hint, site, expect)
        return self._seen[parent, how, key]

    def maker(self, cls: Foreign) -> int:
        if (cls.read, "maker", "") not in self._seen:
            self.reads.append(Read(cls.read, "maker", "", ("maker", "")))
            self._seen[cls.read, "maker", ""] = len(self.values)
            self.values.append(Maker(cls.value))
        return int(self._seen[cls.read, "maker", ""])

    def given(self, value: Value) -> int | None:
        """Makes a list or dict of the caller's an input, to be returned. Gives its position."""
        if value not in self._containers:
            return None
        at, original = self._containers[value]
        if (at, "given", "") not in self._seen:
            self.reads.append(Read(at, "given", "", ("maker", "")))
            self._seen[at, "given", ""] = len(self.values)
            self.values.append(Given(original))
        return int(self._seen[at, "given", ""])

    def require_same(self, first: Foreign, other: Foreign) -> None:
        read = Read(other.read, "is", first.read, ("constant", True))
        if read not in self.reads:
            self.reads.append(read)

    def _as_data(self, value: Any, hint: str, site: object, expect: Callable[..., int]) -> Value:
        """A string or a container whose contents are free to vary. None for anything else."""
        b = self._builder
        if type(value) is str:
            given = len(self.reads) in self._arguments
            if len(value) <= _LONGEST_OPTION and not (given and b.lessons.texts_vary):
                b.given_texts |= {value} if given else set()
                return None
            at = expect("identity", identify(value))
            return Text(self._copied(at, "codes", "", codes_of(value), hint))
        if type(value) not in CONTAINERS:
            return None
        if site not in b.lessons.boxed and (_is_small(value) or as_numbers(value) is not None):
            return None
        if (packed := pack(value)) is None:
            return None
        at = expect("identity", identify(value))
        self.reads.append(Read(at, "packed", "", ("sequence", "tuple", len(packed))))
        at = len(self.reads) - 1
        self.reads.append(Read(at, "item", 0, ("constant", packed[0])))
        columns = [self._copied(at, "item", k, packed[k], hint) for k in range(1, len(packed))]
        return unpack(b, json.loads(packed[0]), columns, site)

    def _copied(self, parent: int, how: How, key: str | int, data: Any, hint: str) -> Array:
        """A packed vector that the guards make, of any length."""
        self.reads.append(Read(parent, how, key, ("array", data.dtype.name, 1)))
        name = self._word(hint, None, POINTER).name
        extent = self._word(f"{name}_n0", len(data))
        self._word(f"{name}_s0", 1)
        self._builder.assumed.extents.add(extent)
        self.samples[name] = data
        array = self.arrays[len(self.values)] = Array.whole(
            Buffer(name, data.dtype.name, (extent,))
        )
        self.values.append(data)
        return array

    def _convert(self, value: Any, hint: str, site: object, expect: Callable[..., int]) -> Value:
        kind = type(value)
        small = kind is int and abs(value) <= _SMALL and len(self.reads) not in self._arguments
        if value is None or kind in (bool, str) or (small and self._builder.speculate):
            expect("constant", value)
            return literal(value)
        if kind is np.ndarray and is_plain(value):
            expect("array", value.dtype.name, value.ndim)
            return self._array(value, hint)
        if kind is np.random.Generator:
            expect("generator", "")
            self.values.append(value)
            return Generator(Const(len(self.values) - 1))
        if kind in _PYTHON_SCALARS and (kind is not int or -(1 << 63) <= value < 1 << 63):
            return self._scalar(value, _PYTHON_SCALARS[kind], hint, expect)
        if isinstance(value, np.generic) and value.dtype.name in ITEMSIZE:
            return self._scalar(value, value.dtype.name, hint, expect)
        if kind in (tuple, list) and len(value) <= LONGEST_CONTAINER:
            at = expect("sequence", kind.__name__, len(value))
            items = [self.read(at, "item", k, item, f"{hint}{k}") for k, item in enumerate(value)]
            return tuple(items) if kind is tuple else self._noted(List(items, site=site), at, value)
        if kind is dict and len(value) <= LONGEST_CONTAINER and set(map(type, value)) <= {str, int}:
            at = expect("dict", tuple(value))
            entries = {k: self.read(at, "item", k, v, f"{hint}_{k}") for k, v in value.items()}
            return self._noted(Dict(entries, site=site), at, value)
        return self._object(value, hint, expect("identity", identify(value)))

    def _noted(self, container: List | Dict, at: int, original: object) -> Value:
        self._containers[container] = at, original
        return container

    def _object(self, value: Any, hint: str, at: int) -> Value:
        def part(name: str) -> Value:
            return self.read(at, "attribute", name, getattr(value, name), hint)

        if library_name(value) or value is dataclasses.replace:
            return value
        if isinstance(value, FunctionType):
            return Foreign(value, at)
        if isinstance(value, Wrapper):
            return part("__wrapped__")
        if isinstance(value, MethodType):
            return Bound(part("__func__"), part("__self__"))
        if isinstance(value, slice):
            return Slice(part("start"), part("stop"), part("step"))
        if isinstance(value, range) and max(map(abs, (value.start, value.stop))) < 1 << 62:
            start, stop, step = (part(name) for name in ("start", "stop", "step"))
            if isinstance(step, Scalar):
                return _range(start.expr, stop.expr, step.expr)
        if isinstance(value, np.ndarray):
            subclass = type(value) is not np.ndarray
            kind = f"type {type(value).__name__}" if subclass else f"dtype {value.dtype}"
            return Opaque(f"an array of {kind}" if value.flags.aligned else "an unaligned array")
        if (numbers := as_numbers(value)) is not None:
            return NumberList(self.read(at, "numbers", "", numbers, hint), site=self._sites[at])
        if type(value) in (int, *CONTAINERS):
            return Opaque(f"a very large or irregular {type(value).__name__}")
        if _is_named_tuple(value):
            fields = (self.read(at, "item", k, item, f"{hint}{k}") for k, item in enumerate(value))
            self.read(at, "attribute", "_fields", value._fields, hint)
            return Foreign(value, at, tuple(fields))
        return Foreign(value, at)

    def _word(self, hint: str, example: object, dtype: str = "int64") -> Var:
        word = Var(self._builder.name(hint), dtype)
        self.words.append(word)
        if dtype != POINTER:
            self._builder.assumed.examples[word] = example
        return word

    def _scalar(self, value: Any, dtype: str, hint: str, expect: Callable[..., int]) -> Scalar:
        python = not isinstance(value, np.generic)
        if dtype.startswith("complex"):
            at = expect("identity", identify(value))
            halves = (
                self.read(at, "attribute", k, getattr(value, k), hint) for k in ("real", "imag")
            )
            return Scalar(Op("complex", tuple(half.expr for half in halves), dtype), python)
        expect("scalar", dtype, python)
        self.values.append(value)
        return Scalar(self._word(hint, value if python else value.item(), dtype), python)

    def _array(self, data: np.ndarray[Any, Any], hint: str) -> Array:
        assumed = self._builder.assumed
        name = self._word(hint, None, POINTER).name
        steps = [stride // data.itemsize for stride in data.strides]
        extents = [self._word(f"{name}_n{k}", extent) for k, extent in enumerate(data.shape)]
        strides = [self._word(f"{name}_s{k}", step) for k, step in enumerate(steps)]
        assumed.extents.update(extents)
        order = _memory_order(data.shape, steps)
        # An extent of 1 broadcasts, so the code is specialised for it.
        shape = tuple(ONE if assumed.unify(extents[k], ONE) else extents[k] for k in order)
        buffer = Buffer(name, data.dtype.name, shape)
        moving = [
            (strides[axis], packed)
            for axis, packed in zip(order, build.strides_of(buffer), strict=True)
            if data.shape[axis] != 1
        ]
        if all(assumed.example(build.sub(*pair)) == 0 for pair in moving):
            for stride, packed in moving:
                assumed.keep(build.equal(stride, packed))
        else:
            known: list[Expr] = [strides[axis] for axis in order]
            if assumed.unify(known[-1], ONE):
                known[-1] = ONE
            buffer = Buffer(name, buffer.dtype, shape, tuple(known))
            for condition in _same_order(order, data.shape, steps, strides):
                assumed.keep(condition)
        indices = data.dtype.kind in "iu" and data.dtype != np.uint64
        if indices and name not in self._builder.lessons.written and not self._builder.from_c:
            assumed.scannable[name] = data
        self.samples[name] = data.transpose(order)
        array = self.arrays[len(self.values)] = Array.whole(buffer, order)
        self.values.append(data)
        return array

    def attribute(self, owner: Foreign, name: str) -> Value:
        """A property comes back as a `Getter`, for the caller to inline."""
        thing = owner.value
        found = inspect.getattr_static(thing, name, _MISSING)
        if found is _MISSING:
            raise Refusal(f"the attribute `{name}` is missing, or computed by __getattr__")
        if isinstance(found, property) and not isinstance(thing, type):
            kind = self.read(owner.read, "class", "", type(thing), name)
            getter = self.read(kind.read, "attribute", name, found, name)
            return Getter(self.read(getter.read, "attribute", "fget", found.fget, name), owner)
        plain = (FunctionType, MemberDescriptorType, staticmethod, classmethod, Wrapper)
        computed = hasattr(type(found), "__get__") and not isinstance(found, plain)
        stored = name in getattr(thing, "__dict__", ()) or isinstance(thing, tuple)
        if computed and not stored:
            raise Refusal(f"`.{name}` of {describe(owner)} is not written in Python")
        return self.read(owner.read, "attribute", name, getattr(thing, name), name)

    def special_method(self, owner: Foreign, name: str) -> Value:
        """A function of the object's class, where Python looks for it. None if there is none."""
        kind = type(owner.value)
        found = inspect.getattr_static(kind, name, None)
        if isinstance(owner.value, type) or not isinstance(found, FunctionType):
            return None
        return self.read(
            self.read(owner.read, "class", "", kind, name).read, "attribute", name, found, name
        )

    def function(self, owner: Foreign) -> Function:
        function = owner.value
        assert isinstance(function, FunctionType)
        code = function.__code__

        def outer(name: str) -> Value:
            try:
                if name in code.co_freevars:
                    place = code.co_freevars.index(name)
                    contents = (function.__closure__ or ())[place].cell_contents
                    return self.read(owner.read, "cell", place, contents, name)
                scope = function.__globals__ if name in function.__globals__ else vars(builtins)
                return self.read(owner.read, "global", name, scope[name], name)
            except (KeyError, ValueError):
                raise Refusal(f"`{name}` is not defined", "define it before the call") from None

        def default(name: str) -> Value:
            place = code.co_varnames.index(name) - code.co_argcount
            field = "__defaults__" if place < 0 else "__kwdefaults__"
            given = self.read(owner.read, "attribute", field, getattr(function, field), name)
            try:
                return given[place] if place < 0 else given.items[name]
            except (TypeError, AttributeError, LookupError):
                raise Raises(TypeError, f"missing required argument: '{name}'") from None

        node, lines = source.definition(function)
        return Function(node, code.co_filename, outer, default, lines)


class Getter(Bound):
    """A property of an object, to be called at once."""


_MISSING = object()


def _range(start: Expr, stop: Expr, step: Expr) -> Range:
    """Minus the floor of minus a quotient is its ceiling, for a step of either sign."""
    return Range(start, build.sub(0, build.floordiv(build.sub(start, stop), step)), step)


def _is_small(container: Any) -> bool:
    """Whether each of its items can be an input of its own."""
    kind = type(container)
    plain = kind in (tuple, list) or (kind is dict and set(map(type, container)) <= {str, int})
    if not plain or len(container) > LONGEST_CONTAINER:
        return False
    items = container.values() if kind is dict else container
    return sum(len(x) for x in items if type(x) in CONTAINERS) <= LONGEST_CONTAINER


def _is_named_tuple(value: object) -> bool:
    kind = type(value)
    methods = ("__iter__", "__getitem__", "__len__")
    inherited = all(getattr(kind, name, None) is getattr(tuple, name) for name in methods)
    return inherited and hasattr(kind, "_fields")


def is_plain(data: np.ndarray[Any, Any]) -> bool:
    whole_steps = all(stride % max(data.itemsize, 1) == 0 for stride in data.strides)
    return (
        data.dtype.name in ITEMSIZE and data.dtype.isnative and data.flags.aligned and whole_steps
    )


def _same_order(
    order: tuple[int, ...], shape: tuple[int, ...], steps: list[int], strides: list[Var]
) -> Iterator[Expr]:
    """Keeps the order of the axes in memory, which NumPy hands on to the arrays that it makes."""
    long = [axis for axis in order if shape[axis] > 1]
    yield from (build.equal(strides[axis], 0) for axis in long if not steps[axis])
    for outer, inner in itertools.pairwise(axis for axis in long if steps[axis]):
        small, large = (build.op("absolute", [strides[axis]]) for axis in (inner, outer))
        yield (build.less_equal if outer < inner else build.less)(small, large)


def _memory_order(shape: tuple[int, ...], strides: list[int]) -> tuple[int, ...]:
    """The axes from the largest stride to the smallest. Those that do not move keep their place."""
    moving = [axis for axis, extent in enumerate(shape) if extent > 1 and strides[axis]]
    ranked = iter(sorted(moving, key=lambda axis: -abs(strides[axis])))
    return tuple(next(ranked) if axis in moving else axis for axis in range(len(shape)))
