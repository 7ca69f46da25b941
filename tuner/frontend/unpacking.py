"""Builds the caller's nested containers on the heap, from the arrays of `runtime/packing.py`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

from tuner.frontend import arrays, boxes, families, heap, indexing, texts
from tuner.frontend.builder import Builder
from tuner.frontend.values import Array, Boxed, ItemKind, Scalar, Text
from tuner.runtime.heap import TABLES, Layout
from tuner.transforms import build
from tuner.transforms.expr import ONE, ZERO, Expr, Load, Op, is_float

Source: TypeAlias = tuple[ItemKind | None, Callable[[], list[Expr]]]
"""The kind of some items, and what emits the code that gives the next one's words."""


def unpack(b: Builder, layout: Layout, columns: list[Array], site: object) -> Boxed:
    heap.memory(b)
    with b.at_entry():
        kind, words = _Unpacker(b, iter(columns)).source(layout, (site,))
        assert kind and kind.family
        return boxes.at_handle(kind.family, words()[0])


class _Unpacker:
    def __init__(self, b: Builder, columns: Iterator[Array]) -> None:
        self._b, self._columns = b, columns

    def _reader(self) -> Callable[[Expr], Array]:
        """Gives the next so many elements of the next column."""
        b, column = self._b, next(self._columns)
        cursor = Load(b.cell("cursor", ZERO))

        def read(count: Expr) -> Array:
            start = b.let(cursor)
            b.store(cursor, build.add(start, count))
            return indexing.window(column, 0, start, count)

        return read

    def _numbers(self) -> Callable[[], Expr]:
        read = self._reader()
        return lambda: self._b.let(read(ONE).at((ZERO,)))

    def source(self, layout: Layout | None, site: tuple[object, ...]) -> Source:
        b = self._b
        if layout is None:
            return None, list
        sort, *details = layout
        if sort == "scalar":
            kind, number = ItemKind("scalar", *details), self._numbers()
            return kind, lambda: boxes.words_of(b, kind, Scalar(number()))
        if sort == "text":
            length, letters = self._numbers(), self._reader()
            return ItemKind("text"), lambda: [texts.interned(b, Text(letters(length())))]
        if sort == "tuple":
            parts = [self.source(part, (*site, k)) for k, part in enumerate(details)]
            kinds = tuple(part for part, _ in parts if part)
            return ItemKind("tuple", parts=kinds), lambda: [w for _, read in parts for w in read()]
        if sort == "array":
            return self._array(*details)
        return self._optional(details, site) if sort == "optional" else self._box(layout, site)

    def _optional(self, inner: list[Layout], site: tuple[object, ...]) -> Source:
        b, flag = self._b, self._numbers()
        kind, read = self.source(inner[0] if inner else None, site)

        def words() -> list[Expr]:
            present = flag()
            found = boxes.words_if(b, present, kind, read) if kind else []
            return [build.cast(present, "int64"), *found]

        return ItemKind("optional", parts=(kind,) if kind else ()), words

    def _array(self, dtype: str, rank: int) -> Source:
        b, extent, elements = self._b, self._numbers(), self._reader()

        def words() -> list[Expr]:
            shape = tuple(extent() for _ in range(rank))
            handle, copy = boxes.new_array(b, dtype, shape)
            given = elements(copy.size)
            start = build.add(heap.data(b, handle), rank)
            flat = heap.array_at(b, heap.memory(b).elements, start, dtype, given.shape)
            arrays.assign(b, flat, replace(given, writeable=False))
            b.copies.unpacked.add(flat.buffer.name)
            return [handle]

        return ItemKind("array", dtype, rank=rank), words

    def _box(self, layout: Layout, site: tuple[object, ...]) -> Source:
        b, length = self._b, self._numbers()
        key_kind, key = self.source(layout[2], (*site, "key"))
        item_kind, item = self.source(layout[3], (*site, "item"))
        family = families.at_site(b, site, layout[1])
        families.admit(family, key_kind, item_kind)
        families.require_as_given(family, key_kind, item_kind)
        family.frozen = family.scrambled = True

        def words() -> list[Expr]:
            box, count = boxes.make(b, family), length()
            if family.sort not in TABLES and item_kind:
                boxes.splice(b, box, ZERO, count)
            if key_kind or item_kind:
                with b.loop(count) as position:
                    at = boxes.enter_words(b, box, _checked(b, key())) if key_kind else position
                    boxes.put(b, box, at, item())
            return [box.handle]

        return ItemKind("boxed", family=family), words


def _checked(b: Builder, key: list[Expr]) -> list[Expr]:
    for word in (word for word in key if is_float(word.dtype)):
        b.abandon_unless(Op("equal", (word, word), "bool"), "a key is NaN")
    return key
