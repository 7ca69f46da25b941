"""Parses a file with libclang as the user's compiler would see it: with its macros and headers."""

from __future__ import annotations

import ctypes
import functools
import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from clang import cindex

from tuner.c.commands import Command
from tuner.c.syntax import NotUnderstood

Cursor = Any
Kind, TypeKind = cindex.CursorKind, cindex.TypeKind

_MACROS = "/kindred-tuner/macros.h"
_ONLY_IN_GCC = """
#define _Float32 float
#define _Float64 double
#define _Float32x double
#define _Float64x long double
#define _Float128 long double
#define __malloc__(...) __malloc__
"""
_BINARY = "? ? ? * / % + - << >> ? < > <= >= == != & ^ | && || = *= /= %= += -= <<= >>= &= ^= |= ,"
_UNARY = "? x++ x-- ++ -- & * + - ~ ! ? ? extension"
"""In the order of libclang's enumerations."""
_EVALUATED_INTEGER, _EVALUATED_FLOAT = 1, 2
_WITH_IMPLICIT_ATTRIBUTES = 0x2000
_OPENMP_KINDS = range(232, 350)
"""With a few statements that C does not have."""
_SIGNED = ("CHAR_S", "SCHAR", "SHORT", "INT", "LONG", "LONGLONG")
_UNSIGNED = ("CHAR_U", "UCHAR", "USHORT", "UINT", "ULONG", "ULONGLONG")


@dataclass(frozen=True, slots=True)
class Parsed:
    """`faults` are the errors in the file itself, by offset. `wraps` is of signed integers."""

    path: str
    text: bytes
    unit: Any
    macros: frozenset[str]
    faults: dict[int, NotUnderstood]
    wraps: bool

    def functions(self) -> Iterator[Cursor]:
        for cursor in self.unit.cursor.get_children():
            is_here = cursor.location.file and cursor.location.file.name == self.path
            if is_here and kind(cursor) == Kind.FUNCTION_DECL and cursor.is_definition():
                yield cursor


@functools.cache
def _view(compiler: tuple[str, ...], options: tuple[str, ...]) -> tuple[str, list[str]]:
    """The macros that the compiler defines, and the folders in which it looks for headers."""
    words = [*compiler, *options, "-dM", "-E", "-v", "-x", "c", os.devnull]
    environment = os.environ | {"LC_ALL": "C"}
    done = subprocess.run(words, capture_output=True, env=environment, check=False)
    listed = re.search(r"<\.\.\.> search starts here:\n(.*)End of", os.fsdecode(done.stderr), re.S)
    if done.returncode or not listed:
        raise NotUnderstood(0, f"{compiler[-1]} does not tell its macros and headers")
    return os.fsdecode(done.stdout), [line.strip() for line in listed[1].splitlines()]


def parse(path: str, command: Command) -> Parsed:
    macros, folders = _view(command.compiler[-1:], tuple(command.for_macros()))
    names = frozenset(re.findall(r"^#define (\w+)", macros, re.M))
    own = command.for_parsing()
    named = {os.path.realpath(word.removeprefix("-I")) for word in own}
    system = (w for f in folders if os.path.realpath(f) not in named for w in ("-isystem", f))
    options = ["-x", "c", "-undef", "-nostdinc", "-w", "-ferror-limit=0", "-include", _MACROS]
    options += ["-Wno-everything", *["-Xclang", "-fopenmp"] * ("_OPENMP" in names), *own, *system]
    with open(path, "rb") as file:
        text = file.read()
    given = [(_MACROS, macros + _ONLY_IN_GCC * ("__clang__" not in names))]
    try:
        unit = cindex.Index.create().parse(path, options, given, _WITH_IMPLICIT_ATTRIBUTES)
    except cindex.TranslationUnitLoadError:
        raise NotUnderstood(0, "libclang cannot read it") from None
    faults = {}
    for said in unit.diagnostics:
        where = said.location
        if said.severity < said.Error or (said.severity < said.Fatal and where.is_in_system_header):
            continue
        is_here = bool(where.file) and where.file.name == path
        fault = NotUnderstood(where.line * is_here, f"it does not parse: {said.spelling}")
        if not is_here or said.severity == said.Fatal:
            raise fault
        faults[where.offset] = fault
    return Parsed(path, text, unit, names, faults, command.wraps)


# What the bindings lack


@functools.cache
def _library(name: str, result: Any, argument: Any) -> Any:
    function = cindex.conf.lib[f"clang_{name}"]
    function.restype, function.argtypes = result, [argument]
    return function


def kind(cursor: Cursor) -> Any:
    """None for one that the bindings have no name for."""
    try:
        return cursor.kind
    except ValueError:
        return None


def children(cursor: Cursor) -> list[Cursor]:
    return list(cursor.get_children())


def descendants(cursor: Cursor) -> Iterator[Cursor]:
    waiting = [cursor]
    while waiting:
        yield (cursor := waiting.pop())
        waiting += children(cursor)[::-1]


def operator(cursor: Cursor) -> str:
    """Also where a macro has supplied it. Empty for what is no operator."""
    if kind(cursor) == Kind.UNARY_OPERATOR:
        names, asked = _UNARY.split(), "getCursorUnaryOperatorKind"
    elif kind(cursor) in (Kind.BINARY_OPERATOR, Kind.COMPOUND_ASSIGNMENT_OPERATOR):
        names, asked = _BINARY.split(), "getCursorBinaryOperatorKind"
    else:
        return ""
    number: int = _library(asked, ctypes.c_int, cindex.Cursor)(cursor)
    return names[number] if number < len(names) else "?"


def constant(cursor: Cursor) -> int | float | None:
    found = _library("Cursor_Evaluate", ctypes.c_void_p, cindex.Cursor)(cursor)
    if not found:
        return None

    def ask(what: str, result: Any) -> Any:
        return _library(f"EvalResult_{what}", result, ctypes.c_void_p)(found)

    value, sort = None, ask("getKind", ctypes.c_int)
    if sort == _EVALUATED_FLOAT:
        value = ask("getAsDouble", ctypes.c_double)
    elif sort == _EVALUATED_INTEGER and ask("isUnsignedInt", ctypes.c_uint):
        value = ask("getAsUnsigned", ctypes.c_ulonglong)
    elif sort == _EVALUATED_INTEGER:
        value = ask("getAsLongLong", ctypes.c_longlong)
    ask("dispose", None)
    return value


def sort(of: Any) -> str:
    """Of a type, whatever it is called."""
    try:
        return str(of.get_canonical().kind.name)
    except ValueError:
        return "UNKNOWN"


def scalar_type(of: Any) -> str | None:
    of, name = of.get_canonical(), sort(of)
    if of.is_volatile_qualified():
        return None
    if name == "ENUM":
        return scalar_type(of.get_declaration().enum_type)
    if name in _SIGNED or name in _UNSIGNED:
        return f"{'u' * (name in _UNSIGNED)}int{8 * of.get_size()}"
    return {"BOOL": "bool", "FLOAT": "float32", "DOUBLE": "float64"}.get(name)


def is_array(of: Any) -> bool:
    return sort(of) in ("CONSTANTARRAY", "VARIABLEARRAY", "INCOMPLETEARRAY")


def pointee(of: Any) -> Any:
    """What a pointer points to, or an array holds. None for other types."""
    of = of.get_canonical()
    if is_array(of):
        return of.get_array_element_type() if not of.is_volatile_qualified() else None
    return of.get_pointee() if sort(of) == "POINTER" else None


def bare(cursor: Cursor) -> Cursor:
    """Without parentheses and implicit conversions."""
    while kind(cursor) in (Kind.PAREN_EXPR, Kind.UNEXPOSED_EXPR) and len(children(cursor)) == 1:
        (cursor,) = children(cursor)
    return cursor


def variable(cursor: Cursor) -> Cursor | None:
    """The declaration, if the expression is just a variable."""
    cursor = bare(cursor)
    found = cursor.referenced if kind(cursor) == Kind.DECL_REF_EXPR else None
    return found if found is not None and kind(found) in (Kind.VAR_DECL, Kind.PARM_DECL) else None


def identity(declaration: Cursor) -> tuple[int, str]:
    first = declaration.canonical
    return first.hash, first.spelling


def is_static(declaration: Cursor) -> bool:
    """Whether it outlives a call."""
    return bool(
        _library("Cursor_hasVarDeclGlobalStorage", ctypes.c_int, cindex.Cursor)(declaration) == 1
    )


def has_openmp(function: Cursor) -> bool:
    """Also where a macro has supplied the pragma. The bindings have no names for the newer ones."""
    numbers = (one._kind_id for one in descendants(function))
    return any(number in _OPENMP_KINDS for number in numbers)


def may_be_replaced(function: Cursor) -> bool:
    """As a weak one may, by the linker. libclang does not tell that attribute from many others."""
    is_external = function.linkage == cindex.LinkageKind.EXTERNAL
    return is_external and any(kind(one) == Kind.UNEXPOSED_ATTR for one in children(function))


def initialiser(declaration: Cursor) -> Cursor | None:
    found = _library("Cursor_getVarDeclInitializer", cindex.Cursor, cindex.Cursor)(declaration)
    if _library("Cursor_isNull", ctypes.c_int, cindex.Cursor)(found):
        return None
    found._tu = declaration.translation_unit
    return found
