"""Strings. Methods that depend on Unicode's tables leave text beyond ASCII to Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tuner.frontend import arrays, containers, lists, scalars, texts
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.sequences import compared
from tuner.frontend.functions.subset import inlined, intrinsic, refuse, rely_on
from tuner.frontend.functions.table import Row, methods, row
from tuner.frontend.inputs import literal
from tuner.frontend.values import (
    Array,
    Bytes,
    List,
    Raises,
    Refusal,
    Scalar,
    Text,
    Value,
    integer,
)
from tuner.transforms import build
from tuner.transforms.expr import INDEX, ZERO, Const

_TEXTS = (str, Text)
_codes = intrinsic(texts.codes)
_text = intrinsic(lambda b, codes: Text(arrays.copy(b, codes)))


def _constant(value: Value) -> Value:
    """As Python has it, or `_constant` itself if it is known only at run time."""
    if isinstance(value, Scalar) and value.python and isinstance(value.expr, Const):
        return value.expr.value
    if isinstance(value, tuple | List):
        items = tuple(map(_constant, value if isinstance(value, tuple) else value.items))
        return _constant if _constant in items else items
    return value if isinstance(value, str) else _constant


def _method(name: str, native: str, definition: Row, b: Builder, /, *args: Value) -> Value:
    """Python's own answer if all is constant, and else that of the definition."""
    known = _constant(args)
    if known is _constant:
        return b.call(definition, list(args), {})
    try:
        answer = getattr(str, native)(*known)
    except (TypeError, ValueError) as error:
        raise Raises(type(error), str(error)) from None
    if isinstance(answer, list):
        return lists.new_list(b, answer, (b.path, name))
    return literal(answer)


def _string_method(name: str, native: str = "") -> Callable[[Callable[..., Value]], None]:
    def register(definition: Callable[..., Value]) -> None:
        either = functools.partial(_method, name, native or name, inlined(definition, name))
        methods(_TEXTS, name, in_subset=False)(either)

    return register


@row(ord)
def _ord(b: Builder, c: Value, /) -> Scalar:
    if isinstance(c, str) and len(c) == 1:
        return integer(ord(c))
    codes = texts.codes(b, c)
    b.check(build.equal(codes.shape[0], 1), TypeError, "ord() expected a character")
    return integer(b.let(build.cast(codes.at((ZERO,)), INDEX)))


@row(chr)
def _chr(b: Builder, i: Value, /) -> Value:
    code = scalars.as_index(b, i)
    valid = build.all_of(build.less_equal(0, code), build.less(code, 0x110000))
    b.abandon_unless(valid, "chr() of an integer out of range")
    return Text(arrays.tabulate(b, (Const(1),), lambda _: build.cast(code, texts.CODE)))


@_string_method("__add__")
def _add(x: Value, y: Value, /) -> Value:
    return _text(np.concatenate((_codes(x), _codes(y))))


@_string_method("__multiply__", "__mul__")
def _multiply(x: Value, count: Value, /) -> Value:
    return _text(np.tile(_codes(x), len(range(count))))


@_string_method("__less__", "__lt__")
def _less(x: Value, y: Value, /) -> Value:
    return compared(_codes(x), _codes(y)) < 0


@_string_method("__less_equal__", "__le__")
def _less_equal(x: Value, y: Value, /) -> Value:
    return not y < x


@_string_method("__greater__", "__gt__")
def _greater(x: Value, y: Value, /) -> Value:
    return y < x


@_string_method("__greater_equal__", "__ge__")
def _greater_equal(x: Value, y: Value, /) -> Value:
    return not x < y


def _matches(codes: Value, part: Value, at: Value) -> Value:
    return all(codes[at + k] == part[k] for k in range(len(part)))


@_string_method("find")
def _find(text: Value, sub: Value, start: Value = 0, /) -> Value:
    codes, part = _codes(text), _codes(sub)
    first = max(start + len(codes), 0) if start < 0 else start
    for at in range(first, len(codes) - len(part) + 1):
        if _matches(codes, part, at):
            return at
    return -1


@_string_method("rfind")
def _rfind(text: Value, sub: Value, /) -> Value:
    codes, part = _codes(text), _codes(sub)
    for at in range(len(codes) - len(part), -1, -1):
        if _matches(codes, part, at):
            return at
    return -1


@_string_method("index")
def _index(text: Value, sub: Value, start: Value = 0, /) -> Value:
    at = text.find(sub, start)
    if at < 0:
        raise ValueError("substring not found")
    return at


@_string_method("__contains__")
def _contains(text: Value, sub: Value, /) -> Value:
    return text.find(sub) >= 0


@_string_method("count")
def _count(text: Value, sub: Value, /) -> Value:
    count, at = 0, text.find(sub)
    while at >= 0:
        count, at = count + 1, text.find(sub, at + max(len(sub), 1))
    return count


@_string_method("startswith")
def _startswith(text: Value, prefix: Value, /) -> Value:
    return any(text[: len(p)] == p for p in (prefix if isinstance(prefix, tuple) else (prefix,)))


@_string_method("endswith")
def _endswith(text: Value, suffix: Value, /) -> Value:
    options = suffix if isinstance(suffix, tuple) else (suffix,)
    return any(text[max(len(text) - len(s), 0) :] == s for s in options)


@_string_method("join")
def _join(separator: Value, iterable: Value, /) -> Value:
    parts, between = list(iterable), _codes(separator)
    total = sum(len(part) for part in parts) + len(between) * max(len(parts) - 1, 0)
    codes, end = np.empty(total, np.uint32), 0
    for k, part in enumerate(parts):
        for code in between if k else between[:0]:
            codes[end] = code
            end += 1
        for code in _codes(part):
            codes[end] = code
            end += 1
    return _text(codes)


@_string_method("split")
def _split(text: Value, sep: Value = None, /) -> Value:
    if sep is None:
        codes = _ascii(text)
        spaced = _text(np.where(_is_space(codes), np.uint32(32), codes))
        return [word for word in _pieces(spaced, " ") if word]
    return _pieces(text, sep)


def _pieces(text: Value, sep: Value) -> Value:
    rely_on(len(sep) > 0, "the separator is empty")
    pieces, start, at = [], 0, text.find(sep)
    while at >= 0:
        pieces.append(text[start:at])
        start = at + len(sep)
        at = text.find(sep, start)
    pieces.append(text[start:])
    return pieces


@_string_method("replace")
def _replace(text: Value, old: Value, new: Value, /) -> Value:
    return new.join(_pieces(text, old))


def _ascii(text: Value) -> Value:
    codes = _codes(text)
    rely_on(np.all(codes < 128), "a string has characters beyond ASCII")
    return codes


def _is_between(codes: Value, first: Value, last: Value) -> Value:
    return (codes >= ord(first)) & (codes <= ord(last))


def _is_space(codes: Value) -> Value:
    return _is_between(codes, "\t", "\r") | _is_between(codes, "\x1c", " ")


@_string_method("strip")
def _strip(text: Value, /) -> Value:
    kept = np.flatnonzero(~_is_space(_ascii(text)))
    start, stop = (int(kept[0]), int(kept[-1]) + 1) if len(kept) else (0, 0)
    return text[start:stop]


@_string_method("upper")
def _upper(text: Value, /) -> Value:
    codes = _ascii(text)
    return _text(np.where(_is_between(codes, "a", "z"), codes - 32, codes))


@_string_method("lower")
def _lower(text: Value, /) -> Value:
    codes = _ascii(text)
    return _text(np.where(_is_between(codes, "A", "Z"), codes + 32, codes))


@_string_method("isdigit")
def _isdigit(text: Value, /) -> Value:
    return len(text) > 0 and bool(np.all(_is_between(_ascii(text), "0", "9")))


@_string_method("isalpha")
def _isalpha(text: Value, /) -> Value:
    return len(text) > 0 and bool(np.all(_is_between(_ascii(text) | 32, "a", "z")))


@row(str, in_subset=True)
def _str(value: Value, /) -> Value:
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        refuse("text made from anything but an integer")
    rest, codes, start = abs(int(value)), np.full(20, ord("-"), np.uint32), 20
    while rest or start == 20:
        start -= 1
        codes[start] = ord("0") + rest % 10
        rest //= 10
    return _text(codes[start - int(value < 0) :])


@methods((type,), "maketrans", in_subset=False)
def _maketrans(b: Builder, owner: Value, x: Value, y: Value, /) -> Value:
    if owner is not str or not isinstance(x, str) or not isinstance(y, str) or len(x) != len(y):
        raise Refusal("this form of `maketrans` is not supported", "pass two constant strings")
    entries = [(integer(ord(old)), integer(ord(new))) for old, new in zip(x, y, strict=True)]
    return containers.new_dict(b, entries, b.path)


@methods(_TEXTS, "translate")
def _translate(text: Value, table: Value, /) -> Value:
    codes = _codes(text)
    translated = codes.copy()
    for old, new in table.items():
        rely_on(0 <= new < 0x110000, "a character is out of range")
        translated[codes == old] = new
    return _text(translated)


@methods(_TEXTS, "encode")
def _encode(text: Value, encoding: Value = "utf-8", /) -> Value:
    if encoding not in ("utf-8", "utf8", "ascii"):
        refuse("this encoding")
    return _bytes(_ascii(text).astype(np.uint8))


_bytes = intrinsic(lambda b, codes: Bytes(replace(codes, writeable=False)))


@row(np.frombuffer)
def _frombuffer(b: Builder, buffer: Value, dtype: Value = None) -> Array:
    if not isinstance(buffer, Bytes) or arguments.dtype_of(dtype) != "uint8":
        raise Refusal("np.frombuffer is supported for an encoded string and uint8 only")
    return buffer.array
