"""Reads C's expressions. None has a side effect; the statement reader takes those that do."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tuner.c import parsing
from tuner.c.parsing import Cursor, Kind, children, identity, kind, operator
from tuner.c.places import ZERO, Path, Places, Pointer
from tuner.c.syntax import COMPARISONS, Apply, Element, Expr, Name, NotUnderstood, Number, cast

FUNCTIONS = frozenset(
    """
    sqrt cbrt exp exp2 expm1 log log2 log10 log1p pow hypot sin cos tan asin acos atan atan2 sinh
    cosh tanh asinh acosh atanh erf erfc fabs floor ceil trunc round rint fmod fmin fmax copysign
    """.split()  # noqa: SIM905
)
_OTHERS = {"abs": "fabs", "labs": "fabs", "llabs": "fabs", "isnan": "isnan", "isfinite": "isfinite"}
_CONSTANTS = {"inf": math.inf, "huge_val": math.inf, "nan": math.nan}
_LITERALS = (
    Kind.INTEGER_LITERAL,
    Kind.FLOATING_LITERAL,
    Kind.CHARACTER_LITERAL,
    Kind.CXX_UNARY_EXPR,
)
_CONVERSIONS = (Kind.PAREN_EXPR, Kind.UNEXPOSED_EXPR, Kind.CSTYLE_CAST_EXPR)
_ARITHMETIC = ("+", "-", "*", "/", "%", "<<", ">>", "&", "|", "^", *COMPARISONS)

Bound = Expr | Pointer | Path
"""What a variable that is declared in the nest, or in a helper, stands for."""


class Expressions(ABC):
    def __init__(self, places: Places) -> None:
        self.places = places
        self.bound: dict[Hashable, Bound] = {}
        self.line = 0
        """In the function that has the nest."""
        self.helpers: list[Hashable] = []
        self.is_conditional = False

    @abstractmethod
    def inlined(self, call: Cursor, definition: Cursor) -> Expr | None: ...

    def refusal(self, what: str) -> NotUnderstood:
        return NotUnderstood(self.line, what)

    @contextmanager
    def conditionally(self) -> Iterator[None]:
        before, self.is_conditional = self.is_conditional, True
        yield
        self.is_conditional = before

    def dtype(self, cursor: Cursor) -> str:
        if (found := parsing.scalar_type(cursor.type)) is None:
            raise self.refusal(f"a value of the type `{cursor.type.spelling}`")
        return found

    # Numbers

    def value(self, cursor: Cursor) -> Expr:
        found = self._value(cursor, self.dtype(cursor))
        is_constant = isinstance(found, Apply) and all(isinstance(x, Number) for x in found.args)
        if is_constant and kind(cursor) != Kind.CALL_EXPR and not self.helpers:
            number = parsing.constant(cursor)
            return found if number is None else Number(number, found.dtype)
        return found

    def truth(self, cursor: Cursor) -> Expr:
        """Of a condition, which may be a pointer."""
        if parsing.sort(cursor.type) != "POINTER":
            return self.value(cursor)
        pointer = self.pointer(cursor)
        is_whole = pointer.index == (ZERO,) and pointer.array in self.places.paths
        if not is_whole or not self.is_fixed(pointer.array):
            raise self.refusal("the test of a pointer that the loops set")
        return self.places.is_set(pointer.array)

    def _value(self, cursor: Cursor, dtype: str) -> Expr:
        sort, parts = kind(cursor), children(cursor)
        if sort in _LITERALS and (number := parsing.constant(cursor)) is not None:
            return Number(number, dtype)
        if sort in _CONVERSIONS and (len(parts) == 1 or sort == Kind.CSTYLE_CAST_EXPR):
            # `va_arg` looks like a conversion of its list, which is no number.
            return cast(self.value(parts[-1]), dtype)
        if sort == Kind.DECL_REF_EXPR and (number := self._constant(cursor)) is not None:
            return Number(number, dtype)
        if sort == Kind.CONDITIONAL_OPERATOR:
            condition = self.truth(parts[0])
            with self.conditionally():
                return Apply(
                    "?", (condition, *(cast(self.value(x), dtype) for x in parts[1:])), dtype
                )
        if sort == Kind.CALL_EXPR and (result := self.call(cursor)) is not None:
            return cast(result, dtype)
        if (op := operator(cursor)) and (op != "*" or len(parts) == 2):
            return self._operation(op, parts, dtype)
        return self.scalar(cursor)

    def _constant(self, reference: Cursor) -> int | float | None:
        declaration = reference.referenced
        is_fixed = kind(declaration) == Kind.VAR_DECL and declaration.type.is_const_qualified()
        if identity(declaration) in self.bound:
            return None
        is_enumerated = kind(declaration) == Kind.ENUM_CONSTANT_DECL
        return parsing.constant(reference) if is_fixed or is_enumerated else None

    def _operation(self, op: str, parts: list[Cursor], dtype: str) -> Expr:
        if len(parts) == 1 and op in ("+", "extension"):
            return cast(self.value(parts[0]), dtype)
        if len(parts) == 1 and op in ("-", "~", "!"):
            return Apply("neg" if op == "-" else op, (self.truth(parts[0]),), dtype)
        if op in ("&&", "||"):
            first = self.truth(parts[0])
            with self.conditionally():
                return Apply(op, (first, self.truth(parts[1])), dtype)
        if op in ("==", "!=") and len(others := [x for x in parts if not _is_null(x)]) == 1:
            return Apply(op, (self.truth(parsing.bare(others[0])), Number(0, "int32")), dtype)
        if len(parts) == 2 and op in _ARITHMETIC:
            left, right = map(self.value, parts)
            return Apply(op, (left, cast(right, left.dtype)), dtype)
        raise self.refusal(f"`{op.removeprefix('x')}` inside an expression")

    def call(self, cursor: Cursor) -> Expr | None:
        """None for a helper without a result."""
        callee = cursor.referenced
        if callee is None or kind(callee) != Kind.FUNCTION_DECL:
            raise self.refusal("a call through a pointer")
        name, definition = callee.spelling.removeprefix("__builtin_"), callee.get_definition()
        if definition is not None and not definition.location.is_in_system_header:
            return self.inlined(cursor, definition)
        stem = name if name in {*FUNCTIONS, *_OTHERS, *_CONSTANTS} else name.removesuffix("f")
        is_builtin = name != callee.spelling
        if is_builtin and stem in _CONSTANTS:
            return Number(_CONSTANTS[stem], self.dtype(cursor))
        if is_builtin and name == "expect":
            return self.value(next(cursor.get_arguments()))
        is_standard = is_builtin or callee.location.is_in_system_header
        if not is_standard or (stem not in FUNCTIONS and name not in _OTHERS):
            raise self.refusal(f"a call to `{callee.spelling}`")
        operands = tuple(map(self.value, cursor.get_arguments()))
        return Apply(_OTHERS.get(name, stem), operands, self.dtype(cursor))

    # Places

    def scalar(self, cursor: Cursor) -> Expr:
        place, dtype = self.place(cursor), self.dtype(cursor)
        if isinstance(place, Path):
            return self.places.scalar(place, dtype)
        if not isinstance(place, Pointer):
            return place
        array = self.places.array(place.array, self.line)
        if len(place.index) != len(array.extents) or array.dtype != dtype:
            raise self.refusal("an array is read as another type")
        return Element(place.array, place.index, dtype)

    def target(self, cursor: Cursor) -> Name | Element:
        found = self.scalar(parsing.bare(cursor))
        if not isinstance(found, Name | Element):
            raise self.refusal("an assignment to this")
        return found

    def place(self, cursor: Cursor) -> Bound:
        """Of an lvalue. For part of an array it is the pointer to that, and so for a pointer."""
        sort, parts = kind(cursor), children(cursor)
        if sort == Kind.PAREN_EXPR:
            return self.place(parts[0])
        if (declaration := parsing.variable(cursor)) is not None:
            if (key := identity(declaration)) in self.bound:
                return self.bound[key]
            return self.places.variable(declaration, self.line, bool(self.helpers))
        if sort == Kind.ARRAY_SUBSCRIPT_EXPR:
            base, offset = parts if parsing.scalar_type(parts[1].type) else parts[::-1]
            return self.places.moved(self.pointer(base), self.value(offset), "+", self.line)
        if sort == Kind.UNARY_OPERATOR and operator(cursor) == "*":
            return self.pointer(parts[0])
        if sort == Kind.MEMBER_REF_EXPR and len(parts) == 1:
            return self._member(parts[0], cursor.referenced)
        raise self.refusal("this kind of expression")

    def _member(self, base: Cursor, field: Cursor) -> Path | Pointer:
        is_arrow = parsing.pointee(base.type) is not None
        owner = self.pointer(base) if is_arrow else self.place(parsing.bare(base))
        if isinstance(owner, Pointer) and owner.array in self.places.structs:
            owner, is_arrow = self.places.structs[owner.array], False
        if isinstance(owner, Pointer) and is_arrow and owner.index == (ZERO,):
            owner = (
                self.places.paths.get(owner.array, owner) if self.is_fixed(owner.array) else owner
            )
        if isinstance(owner, Path):
            return self.places.member(owner, field, is_arrow, self.line)
        assert isinstance(owner, Pointer)
        self.places.array(owner.array, self.line)
        position = field.get_field_offsetof() // (8 * field.type.get_size())
        return Pointer(owner.array, (*owner.index, Number(position, "int64")))

    @abstractmethod
    def is_fixed(self, array: str) -> bool:
        """Whether the nest never points this elsewhere."""

    def pointer(self, cursor: Cursor) -> Pointer:
        sort, parts = kind(cursor), children(cursor)
        if parsing.pointee(cursor.type) is None:
            raise self.refusal("a pointer is made from a number, or is to volatile data")
        if sort in _CONVERSIONS and (len(parts) == 1 or sort == Kind.CSTYLE_CAST_EXPR):
            return self._converted(self.pointer(parts[-1]), cursor, parts[-1])
        if sort == Kind.BINARY_OPERATOR and (op := operator(cursor)) in ("+", "-"):
            base, offset = parts if parsing.scalar_type(parts[1].type) else parts[::-1]
            start = replace(self.pointer(base), is_decayed=False)
            return self.places.moved(start, self.value(offset), op, self.line)
        if sort == Kind.UNARY_OPERATOR and operator(cursor) == "&":
            return self._address(parts[0])
        if operator(cursor) not in ("", "*"):
            raise self.refusal(f"`{operator(cursor).removeprefix('x')}` on a pointer")
        place = self.place(cursor)
        if isinstance(place, Path):
            return self.places.pointer(place)
        if not isinstance(place, Pointer):
            raise self.refusal("this kind of pointer")
        if parsing.variable(cursor) is not None:
            return place
        self.places.array(place.array, self.line)
        return Pointer(place.array, (*place.index, ZERO), is_decayed=True)

    def _address(self, cursor: Cursor) -> Pointer:
        place = self.place(cursor)
        if isinstance(place, Pointer) and parsing.variable(cursor) is None:
            return replace(place, is_decayed=False)
        if isinstance(place, Path) and (dtype := parsing.scalar_type(place.type)):
            cell = self.places.scalar(place, dtype)
            if isinstance(cell, Element):
                return Pointer(cell.array, cell.index)
        if isinstance(place, Path) and parsing.sort(place.type) == "RECORD":
            return self.places.address(place)
        raise self.refusal("the address of a variable")

    def _converted(self, pointer: Pointer, to: Cursor, given: Cursor) -> Pointer:
        """To the same elements, or from rows to their first element."""
        wanted, had = parsing.pointee(to.type), parsing.pointee(given.type)
        while parsing.is_array(had) and parsing.scalar_type(wanted):
            pointer, had = Pointer(pointer.array, (*pointer.index, ZERO)), parsing.pointee(had)
        if wanted.is_volatile_qualified() or _shape(wanted) != _shape(had):
            raise self.refusal(f"a conversion to `{to.type.spelling}`")
        is_same_array = kind(to) != Kind.CSTYLE_CAST_EXPR
        if not is_same_array and parsing.sort(wanted) == "VARIABLEARRAY":
            raise self.refusal(f"a conversion to `{to.type.spelling}`")
        return pointer if is_same_array else replace(pointer, is_decayed=False)


def _is_null(cursor: Cursor) -> bool:
    is_pointer = parsing.sort(cursor.type) == "POINTER"
    while kind(cursor) in _CONVERSIONS and children(cursor):
        cursor = children(cursor)[-1]
    return is_pointer and kind(cursor) == Kind.INTEGER_LITERAL and parsing.constant(cursor) == 0


def _shape(of: Any) -> object:
    """A type without its qualifiers."""
    if of is None:
        return None
    if parsing.is_array(of):
        return of.get_canonical().get_array_size(), _shape(parsing.pointee(of))
    return parsing.scalar_type(of) or of.get_canonical().spelling.removeprefix("const ")
