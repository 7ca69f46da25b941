"""Reads C's statements, and inlines helpers."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from tuner.c import parsing, syntax
from tuner.c.counting import Counted, counted
from tuner.c.expressions import Bound, Expressions
from tuner.c.parsing import Cursor, Kind, children, identity, kind, operator
from tuner.c.places import ZERO, Path, Places, Pointer
from tuner.c.syntax import (
    Apply,
    Array,
    Assign,
    Body,
    Declare,
    Element,
    Expr,
    If,
    Jump,
    Name,
    Number,
    Outside,
    Rebind,
    Stmt,
    While,
    cast,
)

_LARGEST_HELPER = 1500
"""Nodes."""
_LARGEST_LOCAL_ARRAY = 1 << 12
_STEPS = {"++": "+", "x++": "+", "--": "-", "x--": "-"}
_NAMES = {
    Kind.RETURN_STMT: "`return`",
    Kind.GOTO_STMT: "`goto`",
    Kind.LABEL_STMT: "a label",
    Kind.SWITCH_STMT: "`switch`",
    Kind.CASE_STMT: "`case`",
}


def _is_assignment(cursor: Cursor) -> bool:
    op = operator(cursor)
    return op == "=" or op in _STEPS or kind(cursor) == Kind.COMPOUND_ASSIGNMENT_OPERATOR


def _targets(cursors: Sequence[Cursor]) -> list[Cursor]:
    every = (one for cursor in cursors for one in parsing.descendants(cursor))
    return [parsing.bare(children(one)[0]) for one in every if _is_assignment(one)]


def _variables(targets: Sequence[Cursor]) -> Counter[Hashable]:
    found = map(parsing.variable, targets)
    return Counter(identity(declaration) for declaration in found if declaration is not None)


def _counters(cursors: Sequence[Cursor]) -> Counter[Hashable]:
    every = (one for cursor in cursors for one in parsing.descendants(cursor))
    starts = (children(one)[0] for one in every if kind(one) == Kind.FOR_STMT)
    return _variables([children(one)[0] for one in starts if operator(one) == "="])


class Reader(Expressions):
    """`is_read_later` tells of a variable whether anything after the nest needs it."""

    def __init__(
        self, places: Places, nest: Sequence[Cursor], is_read_later: Callable[[Cursor], bool]
    ) -> None:
        super().__init__(places)
        self._is_read_later = is_read_later
        self._body: list[Stmt] = []
        targets = _targets(nest)
        self._assignments = _variables(targets)
        places.counters.update(_counters(nest))
        self._moves_members = any(
            kind(one) == Kind.MEMBER_REF_EXPR and parsing.pointee(one.type) for one in targets
        )
        self._pointing: set[str] = set()
        """The pointers of the nest's own that it points elsewhere."""
        self.renamed: set[Hashable] = set()
        """The outer pointers that were taken for names of rows, and so must have no other use."""
        self.uncountable: set[str] = set()
        """The counters that were left without their last values."""

    def is_fixed(self, array: str) -> bool:
        if (path := self.places.paths.get(array)) is None:
            return array not in self._pointing
        if path.declaration is None:
            return not self._moves_members or parsing.sort(path.type) != "POINTER"
        return identity(path.declaration) not in self._assignments

    def block(self, *cursors: Cursor) -> Body:
        outer, known, conditional = self._body, dict(self.bound), self.is_conditional
        self._body, self.is_conditional = [], False
        for cursor in cursors:
            self._statement(cursor)
        inner, self._body, self.bound, self.is_conditional = self._body, outer, known, conditional
        return tuple(inner)

    def _emit(self, *stmts: Stmt) -> None:
        self._body += (stmt if stmt.line else replace(stmt, line=self.line) for stmt in stmts)

    def _statement(self, cursor: Cursor) -> None:
        self.line = line = self.line if self.helpers else cursor.extent.start.line
        sort, parts = kind(cursor), children(cursor)
        if sort == Kind.COMPOUND_STMT:
            self._emit(*self.block(*parts))
        elif sort == Kind.DECL_STMT:
            for declaration in parts:
                self._declare(declaration)
        elif sort == Kind.IF_STMT:
            self._emit(If(self.truth(parts[0]), *map(self.block, parts[1:]), line=line))
        elif sort == Kind.FOR_STMT:
            self._for(cursor, parts)
        elif sort == Kind.WHILE_STMT:
            self._while(self._repeated(parts[0]), self.block(parts[1]), line)
        elif sort == Kind.DO_STMT:
            self._do(self.block(parts[0]), self._repeated(parts[1]))
        elif sort in (Kind.BREAK_STMT, Kind.CONTINUE_STMT):
            self._emit(Jump("break" if sort == Kind.BREAK_STMT else "continue"))
        elif sort is not None and sort.is_expression():
            self._effect(cursor)
        elif sort != Kind.NULL_STMT:
            raise self.refusal(_NAMES.get(sort, "this kind of statement"))

    def _repeated(self, cursor: Cursor) -> Expr:
        with self.conditionally():
            return self.truth(cursor)

    def _counted(self, start: Stmt, condition: Expr, step: Body, body: Body) -> Counted | None:
        return counted(start, condition, step, body, self.places.fresh, self.places.usage.wraps)

    def _while(self, condition: Expr, body: Body, line: int) -> None:
        """It counts if its last statement steps a variable, from what that is when it begins."""
        self.line, last = line, body[-1] if body else None
        if isinstance(last, Assign) and not syntax.jumps(body):
            before = self._body[-1] if self._body else None
            start = Assign(last.target, last.target)
            start = before if isinstance(before, Assign) and before.target == last.target else start
            if (loop := self._counted(start, condition, (last,), body[:-1])) and not loop.unknown:
                del self._body[len(self._body) - (start is before) :]
                self._emit(*loop.statements)
                return
        self._emit(While(condition, body))

    def _do(self, body: Body, condition: Expr) -> None:
        if isinstance(condition, Number) and not condition.value and not syntax.jumps(body):
            self._emit(*body)
        elif "continue" in syntax.jumps(body):
            raise self.refusal("`continue` in a `do` loop")
        else:
            self._emit(While(Number(1, "int32"), (*body, If(condition, (), (Jump("break"),)))))

    def _for(self, cursor: Cursor, parts: list[Cursor]) -> None:
        opening = [token.spelling for token in itertools.islice(cursor.get_tokens(), 3)]
        if len(parts) != 4 - (opening == ["for", "(", ";"]):
            raise self.refusal("a `for` without a condition or a step")
        line, known, count = self.line, dict(self.bound), len(self._body)
        for first in parts[:-3]:
            self._statement(first)
        start = self._body.pop() if len(self._body) > count else None
        condition, (step, body) = self._repeated(parts[-3]), map(self.block, parts[-2:])
        self.line, self.bound = line, known
        if start and (loop := self._counted(start, condition, step, body)):
            self._emit(*loop.statements)
            self.uncountable |= loop.unknown
        elif "continue" in syntax.jumps(body):
            raise self.refusal("`continue` in a loop that does not simply count")
        elif start:
            self._emit(start, While(condition, body + step))
        else:
            self._while(condition, body + step, line)

    # Assignments

    def _effect(self, cursor: Cursor) -> None:
        cursor = parsing.bare(cursor)
        op, parts = operator(cursor), children(cursor)
        if op == ",":
            self._effect(parts[0])
            self._effect(parts[1])
        elif _is_assignment(cursor) and parsing.pointee(cursor.type) is not None:
            self._repoint(op, parts)
        elif _is_assignment(cursor):
            self._assign(op, parts)
        elif kind(cursor) == Kind.CALL_EXPR:
            self.call(cursor)
        else:
            self.value(cursor)

    def _assign(self, op: str, parts: list[Cursor]) -> Name | Element:
        if op == "=" and operator(inner := parsing.bare(parts[1])) == "=":
            target = self._pinned(self.target(parts[0]))
            value: Expr = self._assign("=", children(inner))
        else:
            value = Number(1, "int32") if op in _STEPS else self.value(parts[1])
            target = self.target(parts[0])
            is_indexed_by_itself = isinstance(target, Element) and target.array in syntax.mentioned(
                *target.index
            )
            target = self._pinned(target) if is_indexed_by_itself else target
        if op != "=":
            promoted = "int32" if syntax.holds("int32", target.dtype) else target.dtype
            dtype = promoted if op in (*_STEPS, "<<=", ">>=") else value.dtype
            value = Apply(_STEPS.get(op, op[:-1]), (cast(target, dtype), cast(value, dtype)), dtype)
        self._emit(Assign(target, cast(value, target.dtype)))
        return target

    def _saved(self, value: Expr, hint: str = "at") -> Expr:
        """As it is now."""
        if isinstance(value, Number):
            return value
        self._emit(Assign(name := Name(self.places.fresh(hint), value.dtype), value))
        return name

    def _pinned(self, target: Name | Element) -> Name | Element:
        if isinstance(target, Name):
            return target
        return replace(target, index=tuple(map(self._saved, target.index)))

    def _held(self, pointer: Pointer, hint: str) -> Pointer:
        """A pointer as it is now."""
        array = pointer.array if self.is_fixed(pointer.array) else self._copy(pointer.array, hint)
        return Pointer(array, tuple(map(self._saved, pointer.index)))

    def _copy(self, array: str, hint: str) -> str:
        name = self.places.fresh(hint)
        self.places.arrays[name] = self.places.array(array, self.line)
        self._emit(Rebind(name, array))
        return name

    def _repoint(self, op: str, parts: list[Cursor]) -> None:
        if op != "=":
            raise self.refusal("a pointer that walks through its array")
        source, declaration = self.pointer(parts[1]), parsing.variable(parts[0])
        key = declaration is not None and identity(declaration)
        is_own = key in self.bound
        is_set_once = self._assignments[key] == 1 and isinstance(self.bound.get(key, _UNSET), Path)
        if is_set_once and (is_own or not self._has_other_uses(declaration)):
            self.renamed.add(key)
            self.bound[key] = self._held(source, parts[0].spelling)
            return
        target = self.place(parsing.bare(parts[0]))
        is_variable = isinstance(target, Path) or (isinstance(target, Pointer) and is_own)
        if source.index != (ZERO,) or not is_variable or target is _UNSET:
            raise self.refusal("a pointer is set to the middle of an array, or is in an array")
        name = (self.places.pointer(target) if isinstance(target, Path) else target).array  # type: ignore[union-attr]
        if self.is_fixed(name):
            raise self.refusal("a helper points a pointer elsewhere")
        for one in (name, source.array):
            self.places.array(one, self.line)
        self._emit(Rebind(name, source.array))

    def _has_other_uses(self, declaration: Cursor) -> bool:
        is_met = identity(declaration) in map(identity, self.places.declarations.values())
        return is_met or bool(self.helpers) or self._is_read_later(declaration)

    def place(self, cursor: Cursor) -> Bound:
        declaration = parsing.variable(cursor)
        if declaration is not None and identity(declaration) in self.renamed:
            found = self.bound.get(identity(declaration), _UNSET)
        else:
            found = super().place(cursor)
        if found is _UNSET:
            raise self.refusal("a pointer is used outside the block that sets it")
        return found

    # Declarations

    def _declare(self, declaration: Cursor) -> None:
        if kind(declaration) != Kind.VAR_DECL:
            raise self.refusal("the declaration of a type")
        if parsing.is_static(declaration) or any(
            kind(x) and kind(x).is_attribute() for x in children(declaration)
        ):
            raise self.refusal(f"`{declaration.spelling}` is static, or has an attribute")
        if parsing.is_array(declaration.type):
            self._declare_array(declaration)
        else:
            self._bind(declaration, self._given(declaration, parsing.initialiser(declaration)))

    def _given(self, declaration: Cursor, value: Cursor | None) -> Expr | Pointer | None:
        if value is None:
            return None
        if parsing.pointee(declaration.type) is not None:
            return self.pointer(value)
        return cast(self.value(value), self.dtype(declaration))

    def _bind(self, declaration: Cursor, value: Expr | Pointer | None) -> None:
        key, hint = identity(declaration), declaration.spelling
        if parsing.pointee(declaration.type) is None:
            name = self.bound[key] = Name(self.places.fresh(hint), self.dtype(declaration))
            if value is not None and not isinstance(value, Pointer):
                self._emit(Assign(name, value))
        elif not isinstance(value, Pointer):
            self.bound[key] = _UNSET
        elif _has_own_rows(declaration):
            self.bound[key] = self._with_rows(declaration, value)
        elif not self._assignments[key]:
            self.bound[key] = self._held(value, hint)
        elif value.index == (ZERO,):
            self._pointing.add(array := self._copy(value.array, hint))
            self.bound[key] = Pointer(array, (ZERO,))
        else:
            raise self.refusal(f"`{hint}` is set to the middle of an array, and then changed")

    def _with_rows(self, declaration: Cursor, pointer: Pointer) -> Pointer:
        """A parameter's rows of variable length must, in C, be those of its argument."""
        if self._assignments[identity(declaration)] or not self.helpers:
            raise self.refusal(f"`{declaration.spelling}` has rows of a length of its own")
        return self._held(pointer, declaration.spelling)

    def _declare_array(self, declaration: Cursor) -> None:
        dtype, extents = self.places.layout(declaration.type, Outside(""), "", self.line)
        sizes = [int(one.value) for one in extents if isinstance(one, Number)]
        given = parsing.initialiser(declaration)
        items = [] if given is None else list(map(self.value, children(given)))
        is_listed = given is None or (kind(given) == Kind.INIT_LIST_EXPR and len(sizes) == 1)
        if not is_listed or max(sizes) > (64 if items else _LARGEST_LOCAL_ARRAY):
            raise self.refusal(f"the local array `{declaration.spelling}`")
        name = self.places.fresh(declaration.spelling)
        self.places.arrays[name] = Array(dtype, extents)
        self.bound[identity(declaration)] = Pointer(name, (ZERO,), is_decayed=True)
        self._emit(Declare(name))
        values = itertools.chain(items, itertools.repeat(ZERO))
        for k, item in zip(range(0 if given is None else sizes[0]), values, strict=False):
            self._emit(Assign(Element(name, (Number(k, "int64"),), dtype), cast(item, dtype)))

    # Helpers

    def inlined(self, call: Cursor, definition: Cursor) -> Expr | None:
        name, parameters = definition.spelling, list(definition.get_arguments())
        arguments, stmts = list(call.get_arguments()), children(children(definition)[-1])
        size = sum(1 for _ in parsing.descendants(definition))
        if (
            identity(definition) in self.helpers
            or size > _LARGEST_HELPER
            or len(parameters) != len(arguments)
        ):
            raise self.refusal(f"`{name}` is long, calls itself, or takes any number of arguments")
        if parsing.may_be_replaced(definition) or parsing.has_openmp(definition):
            raise self.refusal(f"`{name}` has OpenMP, or an attribute and is not static")
        given = [self._given(*pair) for pair in zip(parameters, arguments, strict=True)]
        known, counts, targets = dict(self.bound), self._assignments, _targets([definition])
        self._assignments = counts + _variables(targets)
        self.helpers.append(identity(definition))
        if not targets and _only_chooses(stmts):
            self.bound |= {identity(k): v for k, v in zip(parameters, given, strict=True) if v}
            result: Expr | None = self._chosen(stmts)
        elif self.is_conditional:
            raise self.refusal(f"`{name}` has statements, and is called under a condition")
        else:
            for pair in zip(parameters, given, strict=True):
                self._bind(*pair)
            result = self._run(stmts)
        self.helpers.pop()
        self.bound, self._assignments = known, counts
        return result

    def _run(self, stmts: list[Cursor]) -> Expr | None:
        returns = bool(stmts) and kind(stmts[-1]) == Kind.RETURN_STMT
        for stmt in stmts[: len(stmts) - returns]:
            self._statement(stmt)
        result = children(stmts[-1]) if returns else []
        return self._saved(self.value(result[0]), "result") if result else None

    def _chosen(self, stmts: list[Cursor]) -> Expr:
        """The result of a helper that only names values and picks one."""
        first, parts = stmts[0], children(stmts[0])
        if kind(first) == Kind.RETURN_STMT:
            return self.value(parts[0])
        if kind(first) == Kind.IF_STMT:
            condition = self.truth(parts[0])
            with self.conditionally():
                arms = self._chosen([parts[1], *stmts[1:]]), self._chosen([*parts[2:], *stmts[1:]])
            return Apply("?", (condition, *arms), arms[0].dtype)
        if kind(first) == Kind.COMPOUND_STMT:
            return self._chosen([*parts, *stmts[1:]])
        for declaration in parts:
            value = self._given(declaration, parsing.initialiser(declaration))
            assert value is not None
            self.bound[identity(declaration)] = value
        return self._chosen(stmts[1:])


_UNSET = Path(Outside(""), None)
"""A pointer that has been declared without a value."""


def _has_own_rows(declaration: Cursor) -> bool:
    inner = parsing.pointee(declaration.type)
    while inner is not None and parsing.sort(inner) == "CONSTANTARRAY":
        inner = parsing.pointee(inner)
    return inner is not None and parsing.sort(inner) == "VARIABLEARRAY"


def _only_chooses(stmts: list[Cursor]) -> bool:
    """Whether every path only declares values, and ends by returning one."""
    if not stmts:
        return False
    sort, parts = kind(stmts[0]), children(stmts[0])
    if sort == Kind.RETURN_STMT:
        return bool(parts)
    if sort == Kind.IF_STMT:
        return _only_chooses([parts[1]]) and _only_chooses([*parts[2:], *stmts[1:]])
    if sort == Kind.COMPOUND_STMT:
        return _only_chooses([*parts, *stmts[1:]])
    is_plain = sort == Kind.DECL_STMT and all(
        kind(one) == Kind.VAR_DECL
        and not (parsing.is_static(one) or parsing.is_array(one.type))
        and parsing.initialiser(one) is not None
        for one in parts
    )
    return is_plain and _only_chooses(stmts[1:])
