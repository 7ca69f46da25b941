"""What the variables, members and pointers of a nest stand for."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

from tuner.c import parsing
from tuner.c.parsing import Cursor, Kind, identity
from tuner.c.syntax import (
    INDEX,
    Apply,
    Array,
    Element,
    Expr,
    Name,
    NotUnderstood,
    Number,
    Outside,
    cast,
)
from tuner.c.usage import Usage

ZERO = Number(0, "int64")


@dataclass(frozen=True, slots=True)
class Path:
    """A variable from around the nest, or a member that is reached from one."""

    where: Outside
    type: Any
    declaration: Cursor | None = None


@dataclass(frozen=True, slots=True)
class Pointer:
    """To an element, row or plane of an array. One that `is_decayed` stays within its row."""

    array: str
    index: tuple[Expr, ...]
    is_decayed: bool = False


class Places:
    """Names what the nest meets, as it meets it."""

    def __init__(self, usage: Usage) -> None:
        self.usage = usage
        self.arrays: dict[str, Array] = {}
        self.scalars: dict[str, str] = {}
        self.outside: dict[str, Outside] = {}
        self.declarations: dict[str, Cursor] = {}
        """Of what is outside and a variable."""
        self.cells: dict[str, Outside] = {}
        """The arrays of one element that stand for scalars in memory."""
        self.paths: dict[str, Path] = {}
        """Of pointers."""
        self.structs: dict[str, Path] = {}
        self.counters: set[Hashable] = set()
        """Of `for` statements. One in memory is no cell: it is stored when the nest ends."""
        self._named: dict[Hashable, str] = {}
        self._numbers = itertools.count()

    def fresh(self, hint: str) -> str:
        stem = re.sub("[^A-Za-z0-9]+", "_", hint).strip("_0123456789")[:20]
        return f"{stem or 'v'}_{next(self._numbers)}"

    def variable(self, declaration: Cursor, line: int, is_from_helper: bool) -> Path:
        """A helper's global must be within reach of the function that has the nest."""
        name, function = declaration.spelling, self.usage.function
        if is_from_helper:
            first = declaration.canonical
            is_global = parsing.kind(first.lexical_parent) == Kind.TRANSLATION_UNIT
            is_here = (
                first.location.file and first.location.file.name == function.location.file.name
            )
            is_later = is_here and first.location.offset > function.location.offset
            if not is_global or is_later or name in self.usage.names:
                raise NotUnderstood(line, f"a helper uses `{name}`, which is out of reach here")
        if declaration.type.get_canonical().is_volatile_qualified():
            raise NotUnderstood(line, f"`{name}` is volatile")
        where = Outside(name, (), self.usage.is_in_memory(declaration))
        return Path(where, declaration.type, declaration)

    def member(self, owner: Path, field: Cursor, is_arrow: bool, line: int) -> Path:
        is_union = parsing.kind(field.semantic_parent) == Kind.UNION_DECL
        if field.is_bitfield() or is_union or not field.spelling.isidentifier():
            raise NotUnderstood(line, f"`{field.spelling}` is a bit-field, or in a union")
        holder = parsing.pointee(owner.type) if is_arrow else owner.type.get_canonical()
        if holder is None or holder.is_volatile_qualified() or field.type.is_volatile_qualified():
            raise NotUnderstood(line, f"`{field.spelling}` is volatile")
        text, needs = owner.where.text, owner.where.needs
        where = Outside(
            f"{text}{'->' if is_arrow else '.'}{field.spelling}", needs + (text,) * is_arrow, True
        )
        return Path(where, field.type)

    def _name(self, path: Path) -> tuple[str, bool]:
        """Also whether it is new."""
        is_new = path.where.text not in self._named
        if is_new:
            name = self._named[path.where.text] = self.fresh(path.where.text)
            self.outside[name] = path.where
            if path.declaration is not None:
                self.declarations[name] = path.declaration
        return self._named[path.where.text], is_new

    def scalar(self, path: Path, dtype: str) -> Name | Element:
        name, where = self._name(path)[0], path.where
        is_counter = path.declaration is not None and identity(path.declaration) in self.counters
        if is_counter or not where.is_in_memory:
            self.scalars[name] = dtype
            return Name(name, dtype)
        self.cells[name], self.outside[name] = where, Outside(f"&{where.text}", where.needs)
        self.arrays[name] = Array(dtype, (Number(1),))
        return Element(name, (ZERO,), dtype)

    def pointer(self, path: Path) -> Pointer:
        name = self._name(path)[0]
        self.paths[name] = path
        if self._is_array(path):
            self.outside[name] = replace(path.where, is_in_memory=False)
        return Pointer(name, (ZERO,), self._is_array(path))

    def is_set(self, name: str) -> Expr:
        """Whether a pointer from outside is not null."""
        where = self.paths[name].where
        return self.scalar(Path(Outside(f"({where.text} != 0)", where.needs), None), "int32")

    def address(self, struct: Path) -> Pointer:
        """A pointer through which only the struct's members may be reached."""
        name = self.fresh("address")
        self.structs[name] = struct
        return Pointer(name, (ZERO,))

    def _is_array(self, path: Path) -> bool:
        """A parameter that is written as an array is a pointer."""
        is_parameter = (
            path.declaration is not None and parsing.kind(path.declaration) == Kind.PARM_DECL
        )
        return parsing.is_array(path.type) and not is_parameter

    def array(self, name: str, line: int) -> Array:
        """Its layout, from its type."""
        if name in self.structs:
            raise NotUnderstood(line, f"`{self.structs[name].where.text}` is used as an array")
        if name not in self.arrays:
            path = self.paths[name]
            inner = parsing.pointee(path.type)
            # A member's array may be the start of a longer one, allocated beyond its struct.
            is_whole = self._is_array(path) and path.declaration is not None
            first = self._extent(path.type, path.where, "") if is_whole else None
            dtype, extents = self.layout(inner, path.where, "[0]", line)
            self.arrays[name] = Array(dtype, (first, *extents))
        return self.arrays[name]

    def layout(
        self, of: Any, where: Outside, depth: str, line: int
    ) -> tuple[str, tuple[Expr | None, ...]]:
        """A struct whose members have one type is one more axis."""
        if of is not None and (dtype := parsing.scalar_type(of)):
            return dtype, ()
        if of is not None and parsing.is_array(of) and (extent := self._extent(of, where, depth)):
            dtype, extents = self.layout(parsing.pointee(of), where, depth + "[0]", line)
            return dtype, (extent, *extents)
        if of is not None and parsing.sort(of) == "RECORD" and not of.is_volatile_qualified():
            fields = list(of.get_canonical().get_fields())
            types = {not one.is_bitfield() and parsing.scalar_type(one.type) for one in fields}
            is_packed = sum(one.type.get_size() for one in fields) == of.get_size()
            if len(types) == 1 and is_packed and (dtype := types.pop() or None):
                return dtype, (Number(len(fields)),)
        what = "volatile data" if of is None else f"`{of.spelling}`"
        raise NotUnderstood(line, f"`{where.text}` is an array of {what}")

    def _extent(self, of: Any, where: Outside, depth: str) -> Expr | None:
        if parsing.sort(of) == "CONSTANTARRAY":
            return Number(of.get_canonical().get_array_size())
        if parsing.sort(of) != "VARIABLEARRAY" or not where.text:
            return None
        row = f"({where.text}){depth}"
        size = Outside(f"(sizeof {row}[0] ? sizeof {row} / sizeof {row}[0] : 0)", where.needs)
        return cast(self.scalar(Path(size, None), "int64"), INDEX)

    def moved(self, pointer: Pointer, by: Expr, sign: str, line: int) -> Pointer:
        *outer, last = pointer.index
        by = cast(by, "int64")
        if not pointer.is_decayed:
            array = self.array(pointer.array, line)
            is_declared = array.extents[len(outer)] is not None
            self.arrays[pointer.array] = replace(array, is_walked=array.is_walked or is_declared)
        total = by if last == ZERO and sign == "+" else Apply(sign, (last, by), "int64")
        return Pointer(pointer.array, (*outer, total))
