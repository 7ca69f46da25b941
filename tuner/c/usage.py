"""How one function uses its variables, which tells what a nest in it may change unseen."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from tuner.c import parsing
from tuner.c.parsing import Cursor, Kind, children, identity, kind, operator, variable

Range = tuple[int, int]
"""Offsets in the file."""

LOOPS = (Kind.FOR_STMT, Kind.WHILE_STMT, Kind.DO_STMT)


def range_of(cursor: Cursor) -> Range:
    return cursor.extent.start.offset, cursor.extent.end.offset


def is_within(inner: Range, outer: Range) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


@dataclass(frozen=True, slots=True)
class _Read:
    """`counted` is the `for` statement around it that begins by setting the variable."""

    offset: int
    counted: Range | None


class Usage:
    def __init__(self, function: Cursor, wraps: bool) -> None:
        self.function, self.wraps = function, wraps
        """Whether it is compiled so that signed integers wrap."""
        self.names: set[str] = set()
        """Those that it declares."""
        self.addressed: set[Hashable] = set()
        self._reads: dict[Hashable, list[_Read]] = defaultdict(list)
        self._loops: list[Range] = []
        self._has_labels = False
        self._visit(function, {})

    def _visit(self, cursor: Cursor, counting: dict[Hashable, Range]) -> None:
        sort, parts = kind(cursor), children(cursor)
        if sort in (Kind.VAR_DECL, Kind.PARM_DECL, Kind.TYPEDEF_DECL, Kind.ENUM_CONSTANT_DECL):
            self.names.add(cursor.spelling)
        self._has_labels |= sort == Kind.LABEL_STMT or "setjmp" in (
            (sort == Kind.CALL_EXPR and cursor.spelling) or ""
        )
        if sort in LOOPS:
            self._loops.append(range_of(cursor))
        if sort == Kind.DECL_REF_EXPR and (found := variable(cursor)) is not None:
            key = identity(found)
            self._reads[key].append(_Read(cursor.extent.start.offset, counting.get(key)))
        first = variable(parts[0]) if parts else None
        if first is not None and sort == Kind.UNARY_OPERATOR and operator(cursor) == "&":
            self.addressed.add(identity(first))
        if first is not None and operator(cursor) == "=":
            parts = parts[1:]
        if sort == Kind.FOR_STMT and len(parts) == 4 and operator(parts[0]) == "=":
            self._visit(parts[0], counting)
            if (counter := variable(children(parts[0])[0])) is not None:
                counting = counting | {identity(counter): range_of(cursor)}
            parts = parts[1:]
        for part in parts:
            self._visit(part, counting)

    def is_in_memory(self, declaration: Cursor) -> bool:
        return parsing.is_static(declaration) or identity(declaration) in self.addressed

    def repeats(self, nest: Range) -> bool:
        """Whether the code before the nest, and the nest itself, may run again after it."""
        return self._has_labels or any(
            is_within(nest, one) and one[0] < nest[0] for one in self._loops
        )

    def is_read_later(self, declaration: Cursor, nest: Range) -> bool:
        """Whether code outside the nest may see the value that the nest leaves."""

        def sees(read: _Read) -> bool:
            if nest[0] <= read.offset < nest[1]:
                return False
            is_set_anew = (
                read.counted and not is_within(nest, read.counted) and not self._has_labels
            )
            return not is_set_anew and (read.offset >= nest[1] or self.repeats(nest))

        return self.is_in_memory(declaration) or any(map(sees, self._reads[identity(declaration)]))
