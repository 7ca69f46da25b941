"""C that finds, before a nest runs, how far each of its subscripts goes.

C does not say how long the array behind a pointer is. So each subscript is evaluated in just the
loops that it depends on, which costs little beside the nest, and reads only what the nest would.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tuner.c import syntax
from tuner.c.delinearising import polynomial
from tuner.c.syntax import (
    COMPARISONS,
    INDEX,
    Apply,
    Body,
    Declare,
    Element,
    Expr,
    If,
    Loop,
    Name,
    Nest,
    NotUnderstood,
    Number,
    Rebind,
    Require,
    While,
    is_float,
)

C_TYPES = {
    **{f"{u}int{bits}": f"{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64)},
    INDEX: "int64_t",
    "bool": "_Bool",
    "float32": "float",
    "float64": "double",
}
_EXACT_ON_FLOATS = (*COMPARISONS, "cast", "neg", "?", "!", "&&", "||")
"""Other operations may round differently here than in the nest."""
_UNKNOWN = Number(0, "unknown")

Frame = Loop | Expr
"""Around a statement: a loop without its body, or a condition, which may be `_UNKNOWN`."""


@dataclass(frozen=True, slots=True)
class _Goal:
    """`action` is C with fields for the `value`, and for whether the nest is `sure` to have it."""

    value: Expr
    action: str
    frames: tuple[Frame, ...]


def _literal(value: int | float) -> str:
    if isinstance(value, int):
        return f"{value % 2**64}u"
    return value.hex().replace("inf", "__builtin_inf()").replace("nan", '__builtin_nan("")')


def in_c(expr: Expr, nest: Nest) -> str:
    """The nest's scalars are variables of their own types, and its arrays are pointers."""
    if isinstance(expr, Number):
        return f"(({C_TYPES[expr.dtype]}){_literal(expr.value)})"
    if isinstance(expr, Name):
        return expr.name
    if isinstance(expr, Element):
        pairs = zip(expr.index, nest.arrays[expr.array].strides, strict=True)
        terms = (f"{in_c(k, nest)} * {in_c(step, nest)}" for k, step in pairs)
        return f"{expr.array}[{' + '.join(terms)}]"
    args = [in_c(arg, nest) for arg in expr.args]
    if expr.op == "?":
        return f"({args[0]} ? {args[1]} : {args[2]})"
    if expr.op == "fabs":
        return f"({args[0]} < 0 ? -{args[0]} : {args[0]})"
    before = {"cast": f"({C_TYPES[expr.dtype]})", "neg": "-"}.get(expr.op, expr.op)
    return f"({before}{args[0]})" if len(args) == 1 else f"({args[0]} {expr.op} {args[1]})"


def is_inspected(nest: Nest, name: str, axis: int) -> bool:
    array = nest.arrays[name]
    return array.extents[axis] is None or array.is_walked


def inspection(nest: Nest, slots: dict[str, int]) -> list[str]:
    """Statements that raise `last[slot + axis]` for each array. Raises `NotUnderstood`.

    They raise `sure` too, unless they leave out a condition on which the access depends.
    """
    inspector, texts = _Inspector(nest), dict[str, None]()
    for line, goal, what in inspector.goals(nest.body, (), slots):
        if (text := inspector.text(goal)) is None:
            raise NotUnderstood(line, f"{what} cannot be known before the loops run")
        texts[text] = None
    return list(texts)


def _may_trap(*exprs: Expr) -> bool:
    def traps(part: Expr) -> bool:
        divides = isinstance(part, Apply) and part.op in ("/", "%")
        return isinstance(part, Element) or (divides and not isinstance(part.args[1], Number))  # type: ignore[union-attr]

    return any(map(traps, syntax.parts(*exprs)))


def _bounds(frame: Frame) -> tuple[Expr, ...]:
    return (frame.start, frame.stop, frame.step) if isinstance(frame, Loop) else (frame,)


class _Inspector:
    def __init__(self, nest: Nest) -> None:
        self._nest = nest
        stmts = list(syntax.statements(nest.body))
        moved = {name for s in stmts if isinstance(s, Rebind) for name in (s.pointer, s.array)}
        self._local = {stmt.array for stmt in stmts if isinstance(stmt, Declare)}
        changing = {*syntax.assigned(nest.body), *syntax.written(nest), *moved}
        self._steady = set(nest.given) - changing
        self._left_early = {
            s.counter.name for s in stmts if isinstance(s, Loop) and "break" in syntax.jumps(s.body)
        }

    def goals(
        self, body: Body, frames: tuple[Frame, ...], slots: dict[str, int]
    ) -> Iterator[tuple[int, _Goal, str]]:
        for stmt in body:
            if isinstance(stmt, Require):
                action = f"WITHIN({{value}}, {stmt.least}, {stmt.most});"
                yield stmt.line, _Goal(stmt.value, action, frames), "whether an integer wraps"
                continue
            for expr in syntax.expressions(stmt):
                yield from ((stmt.line, *found) for found in self._subscripts(expr, frames, slots))
            if isinstance(stmt, Loop):
                yield from self.goals(stmt.body, (*frames, replace(stmt, body=())), slots)
            elif isinstance(stmt, While):
                yield from self.goals(stmt.body, (*frames, stmt.condition), slots)
            elif isinstance(stmt, If):
                failing = Apply("!", (stmt.condition,), "int32")
                yield from self.goals(stmt.then, (*frames, *_conjuncts(stmt.condition)), slots)
                yield from self.goals(stmt.otherwise, (*frames, *_conjuncts(failing)), slots)
                skips = (
                    len(stmt.then) == 1
                    and isinstance(stmt.then[0], syntax.Jump)
                    and not stmt.otherwise
                )
                frames += _conjuncts(failing) if skips else (_UNKNOWN,) * bool(syntax.jumps([stmt]))
            elif isinstance(stmt, syntax.Jump):
                return

    def _subscripts(
        self, expr: Expr, frames: tuple[Frame, ...], slots: dict[str, int]
    ) -> Iterator[tuple[_Goal, str]]:
        if isinstance(expr, Element):
            for axis, subscript in enumerate(expr.index):
                yield from self._subscripts(subscript, frames, slots)
                if expr.array not in self._local and is_inspected(self._nest, expr.array, axis):
                    named = self._nest.outside.get(expr.array)
                    what = f"the range of a subscript of `{named.text if named else 'a pointer'}`"
                    action = f"REACH({{value}}, {slots[expr.array] + axis}, {{sure}});"
                    yield _Goal(subscript, action, frames), what
        elif isinstance(expr, Apply):
            holds, fails = _conjuncts(expr.args[0]), _conjuncts(Apply("!", expr.args[:1], "int32"))
            under = {"?": ((), holds, fails), "&&": ((), holds), "||": ((), fails)}.get(expr.op)
            for k, arg in enumerate(expr.args):
                yield from self._subscripts(arg, frames + (under[k] if under else ()), slots)

    def _can_tell(self, exprs: Sequence[Expr], counters: set[str]) -> bool:
        def is_exact(part: Expr) -> bool:
            on_floats = isinstance(part, Apply) and any(is_float(arg.dtype) for arg in part.args)
            return part is not _UNKNOWN and (not on_floats or part.op in _EXACT_ON_FLOATS)  # type: ignore[union-attr]

        is_known = syntax.mentioned(*exprs) <= self._steady | counters
        return is_known and all(map(is_exact, syntax.parts(*exprs)))

    def text(self, goal: _Goal) -> str | None:
        """None if the value cannot be worked out beforehand."""
        frames, counters = goal.frames, {f.counter.name for f in goal.frames if isinstance(f, Loop)}
        needed, chosen = syntax.mentioned(goal.value), dict[int, Frame]()
        # What may trap is evaluated only where the nest itself would evaluate it.
        is_exact = _may_trap(goal.value)
        for k, frame in reversed(list(enumerate(frames))):
            is_needed = isinstance(frame, Loop) and frame.counter.name in needed
            if is_needed or is_exact:
                if not self._can_tell(_bounds(frame), counters):
                    return None
                if is_exact and is_needed and frame.counter.name in self._left_early:  # type: ignore[union-attr]
                    return None
                chosen[k] = frame if is_needed else _entered(frame)
                needed |= syntax.mentioned(*_bounds(frame))
                is_exact |= _may_trap(*_bounds(frame))
        if not self._can_tell([goal.value], counters):
            return None
        for k, frame in enumerate(frames):
            test = _entered(frame)
            is_free = isinstance(frame, Loop) and frame.counter.name in needed
            if (
                k not in chosen
                and not is_free
                and self._can_tell([test], needed & counters)
                and not _may_trap(test)
            ):
                chosen[k] = test
        is_sure = len(chosen) == len(frames) and not self._left_early & counters
        return self._nested([chosen[k] for k in sorted(chosen)], goal, is_sure)

    def _nested(self, frames: list[Frame], goal: _Goal, is_sure: bool) -> str:
        if not frames:
            return goal.action.format(value=in_c(goal.value, self._nest), sure=int(is_sure))
        frame, inner = frames[0], self._nested(frames[1:], goal, is_sure)
        if not isinstance(frame, Loop):
            return f"if ({in_c(frame, self._nest)}) {inner}"
        name, (start, stop, step) = (
            frame.counter.name,
            (in_c(x, self._nest) for x in _bounds(frame)),
        )
        others = syntax.mentioned(*(x for one in frames[1:] for x in _bounds(one)))
        macro = "ENDS" if name not in others and _is_linear(goal.value, frame.counter) else "EACH"
        return f"{macro}({name}, {start}, {stop}, {'' if frame.is_rising else '-'}{step}) {inner}"


def _entered(frame: Frame) -> Expr:
    if not isinstance(frame, Loop):
        return frame
    return Apply("<" if frame.is_rising else ">", (frame.start, frame.stop), "int32")


def _conjuncts(condition: Expr) -> tuple[Expr, ...]:
    if isinstance(condition, Apply) and condition.op == "&&":
        return _conjuncts(condition.args[0]) + _conjuncts(condition.args[1])
    inner = condition.args[0] if isinstance(condition, Apply) and condition.op == "!" else None
    if isinstance(inner, Apply) and inner.op == "||":
        return tuple(x for arg in inner.args for x in _conjuncts(Apply("!", (arg,), "int32")))
    return (condition,)


def _is_linear(value: Expr, counter: Name) -> bool:
    """Whether its least and greatest lie at the ends of the counter's range."""
    return all(
        [one for one in product if counter.name in syntax.mentioned(one)] in ([], [counter])
        for product in polynomial(value)
    )
