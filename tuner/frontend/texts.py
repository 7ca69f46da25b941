"""Strings that are known only at run time, as packed arrays of code points."""

from __future__ import annotations

from tuner.frontend import arrays, heap, indexing, scalars
from tuner.frontend.builder import Builder, Restart
from tuner.frontend.values import Array, Refusal, Slice, Stream, Text, Value, describe
from tuner.runtime.heap import LENGTH
from tuner.transforms import build
from tuner.transforms.expr import ONE, TRUE, ZERO, Const, Expr

CODE = "uint32"
_LONGEST_UNROLLED = 8
_LONGEST_CONSTANT = 4096


def codes(b: Builder, text: Value) -> Array:
    if isinstance(text, Text):
        return text.codes
    if not isinstance(text, str) or len(text) > _LONGEST_CONSTANT:
        raise Refusal(f"a string is needed here, not {describe(text)}")
    if text not in b.constant_texts:
        with b.at_entry():
            array = b.constant_texts[text] = arrays.empty(b, (Const(len(text)),), CODE)
            for k, letter in enumerate(text):
                b.store(array.at((Const(k),)), Const(ord(letter), CODE))
    return b.constant_texts[text]


def _searched(b: Builder, text: str | Text) -> Array:
    """The codes of a string that is indexed at run time. An argument is then no constant."""
    if isinstance(text, str) and text in b.given_texts:
        b.lessons.texts_vary = True
        raise Restart
    return codes(b, text)


def length(text: str | Text) -> Expr:
    return Const(len(text)) if isinstance(text, str) else text.codes.shape[0]


def letter(b: Builder, text: str | Text, position: Expr) -> str | Text:
    if isinstance(text, str) and (known := build.integer_of(position)) is not None:
        return text[known]
    return Text(indexing.window(_searched(b, text), 0, position, ONE))


def stream(b: Builder, text: str | Text) -> Stream:
    short = isinstance(text, str) and len(text) <= _LONGEST_UNROLLED and text not in b.given_texts
    return Stream(length(text), lambda k: letter(b, text, k), static=short)


def get_item(b: Builder, text: str | Text, key: Value) -> str | Text:
    if not isinstance(key, Slice):
        index = scalars.as_index(b, key)
        return letter(b, text, indexing.position(b, index, length(text)))
    given = (key.start, key.stop, key.step)
    bounds = [x and build.integer_of(scalars.as_index(b, x)) for x in given]
    if isinstance(text, str) and bounds.count(None) == given.count(None) and bounds[2] != 0:
        return text[slice(*bounds)]
    start, count, step = indexing.slice_bounds(b, key, length(text))
    part = indexing.window(_searched(b, text), 0, start, count, step)
    return Text(part if step == ONE else arrays.copy(b, part))


def equal(b: Builder, x: str | Text, y: str | Text) -> Expr:
    x, y = (y, x) if isinstance(x, str) else (x, y)
    left, alike = codes(b, x), build.equal(length(x), length(y))
    if isinstance(y, str) and len(y) <= _LONGEST_UNROLLED:
        pairs = ((left.at((Const(k),)), Const(ord(c), CODE)) for k, c in enumerate(y))
        same = build.all_of(*(build.equal(*pair) for pair in pairs))
        return b.let(build.choose(alike, same, build.negate(TRUE)))
    right = codes(b, y)
    if left.shape == right.shape == (ONE,):
        return b.let(build.equal(left.at((ZERO,)), right.at((ZERO,))))
    count = b.let(build.select(alike, length(x), ZERO))
    every = arrays.accumulated(
        b, (), (count,), "logical_and", lambda _, k: build.equal(left.at(k), right.at(k))
    )
    return build.all_of(alike, b.let(every.at(())))


def interned(b: Builder, text: str | Text) -> Expr:
    """A handle that equal strings share."""
    array = codes(b, text)
    return heap.call(b, "intern", array.address, array.shape[0])


def at_handle(b: Builder, handle: Expr) -> Text:
    shape = (heap.natural(b, handle, LENGTH, "length"),)
    return Text(heap.array_at(b, heap.memory(b).letters, heap.data(b, handle), CODE, shape))
