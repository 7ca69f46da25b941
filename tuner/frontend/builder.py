"""Emits array IR statement by statement, knowing what holds at the point of emission."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from tuner.frontend.assumptions import Assumptions, stays_in_range
from tuner.frontend.limits import Tally
from tuner.frontend.soundness import Copies
from tuner.frontend.twins import Twins
from tuner.frontend.values import (
    Array,
    Family,
    Foreign,
    Index,
    ItemKind,
    Memory,
    Raises,
    Refusal,
    Value,
)
from tuner.runtime.interface import Request
from tuner.transforms import build
from tuner.transforms.bounds import Facts
from tuner.transforms.errors import NOWHERE, Span
from tuner.transforms.expr import (
    BOOL,
    FALSE,
    INDEX,
    THREADS,
    TRUE,
    ZERO,
    Address,
    Affine,
    Buffer,
    Const,
    DType,
    Expr,
    Load,
    Op,
    Var,
)
from tuner.transforms.ir import Alloc, Body, Check, Exit, For, If, Let, Math, Stmt, Store
from tuner.transforms.walk import geometry, rewrite_statements, subexpressions, variables

_LARGEST_SYMBOLIC = 24
"""Nodes. Index arithmetic up to this size is carried as an expression, so proofs see through it."""


@dataclass
class Lessons:
    """What an attempt at a function found out too late, and the next attempt starts with."""

    written: set[str] = field(default_factory=set)
    """Input arrays that are written, so that their range of values cannot be checked on entry."""
    copied: set[str] = field(default_factory=set)
    """Input arrays that a function which is differentiated writes, and so gets copies of."""
    grown: dict[object, ItemKind] = field(default_factory=dict)
    """The items of lists that are appended to at run time, by the site that makes them."""
    recursive: set[object] = field(default_factory=set)
    """Functions that call themselves. Their branches are decided on entry, so inlining ends."""
    shapes: dict[object, list[Index | None]] = field(default_factory=dict)
    """Of the arrays in a growing list's items, for when it is read before it is first filled."""
    only_scalars_grow: bool = False
    """Whether loops that put anything else into a list must be unrolled."""
    sentinels: bool = False
    """Whether a variable may hold an integer like `sys.maxsize`, to which adding 1 overflows."""
    boxing: bool = False
    """Whether containers that change at run time go on the heap, where no loop is optimised."""
    wants_boxes: bool = False
    """Whether something was refused that the heap might allow."""
    boxed: set[object] = field(default_factory=set)
    """The sites whose lists and dicts are on the heap."""
    families: dict[object, Family] = field(default_factory=dict)
    fields: dict[tuple[object, str], Value] = field(default_factory=dict)
    """The kinds of the attributes that are assigned at run time, by their object's site."""
    split: set[object] = field(default_factory=set)
    """Statements that are compiled once for each arm of a conditional expression in them."""
    rolling: bool = False
    """Whether a long list of the caller's goes on the heap, to spare unrolling a costly loop."""
    texts_vary: bool = False
    """Whether the strings among the arguments are data, rather than names of options."""


class Restart(Exception):
    """The lessons have changed."""


class Builder:
    def __init__(self, math: Math, lessons: Lessons, speculate: bool = True) -> None:
        self.math, self.lessons, self.speculate = math, lessons, speculate
        self.assumed = Assumptions()
        self.from_c = False
        """Whether subscripts are in range and integers fit, as C has its programmer see to."""
        self.span: Span = NOWHERE
        self.body: list[Stmt] = []
        self.requests: list[Request] = []
        self.copies, self.twins = Copies(), Twins()
        self.clock = 0
        """Counts the names given, and so tells what was defined before what."""
        self.conditional: list[int] = []
        """The clock at the start of each construct around this point that may skip it."""
        self.jumps: dict[str, int] = {}
        """The same for each open block that something before this point may have left."""
        self.left: dict[str, int] = {}
        """The clock at the latest jump out of each block."""
        self.closed: list[tuple[int, int]] = []
        """The clock at both ends of each block whose variables have gone out of scope."""
        self.kept_pointers = 0
        """Counts the statements that keep an array in an attribute's cells."""
        self.classes: dict[type, Foreign] = {}
        """Those that have been instantiated."""
        self.maker: Callable[[Foreign], int]
        """Makes a class an input, so that results can be its instances. Gives its position."""
        self.attribute: Callable[[Value, str], Value]
        self.field: Callable[[Value, str], Value]
        """The interpreter's: reads what is stored in an attribute of an instance."""
        self.inlining: list[object] = []
        """The functions whose calls lead here."""
        self.handlers: list[tuple[tuple[type, ...], Callable[[], None]]] = []
        """The `except` clauses around this point, innermost last, and how to jump to each."""
        self.tally = Tally()
        self.loop_depth = 0
        self.loop_start = 0
        """The clock at the start of the innermost loop around this point."""
        self.path: tuple[object, ...] = ()
        """The calls and unrolled iterations that lead here."""
        self.branching: set[object] = set()
        """The conditional expressions that have turned out to need a branch."""
        self._order: dict[Var, int] = {}
        self.facts = Facts(order=self._order)
        self._born: dict[str, int] = {THREADS.name: 0}
        self._taken: dict[str, int] = {}
        self._holes: dict[str, list[Stmt]] = {}
        self._entry = self.hole(), self.facts
        self.call: Callable[[Value, list[Value], dict[str, Value]], Value]
        """The interpreter's, for operators that are written in the supported subset."""
        self.memory: Memory | None = None
        self.allocations = 0
        """Counts the statements that make an object on the heap."""
        self.array_handles: dict[Array, Expr] = {}
        self.factories: dict[object, Value] = {}
        self.constant_texts: dict[str, Array] = {}
        self.given_texts: set[str] = set()
        """The arguments that are taken to be constants."""

    # Names

    def name(self, hint: str) -> str:
        stem = name = re.sub(r"[^A-Za-z0-9_]", "_", hint)[:24] or "t"
        while name in self._born:
            self._taken[stem] = self._taken.get(stem, 0) + 1
            name = f"{stem}_{self._taken[stem]}"
        self._born[name] = self.tick()
        return name

    def tick(self) -> int:
        self.clock += 1
        return self.clock

    def var(self, hint: str, dtype: DType = INDEX) -> Var:
        var = Var(self.name(hint), dtype)
        self._order[var] = self.clock
        return var

    def predates(self, exprs: Iterable[Expr], clock: int) -> bool:
        """Whether all that the expressions mention was in scope at that time."""
        for node in subexpressions(*exprs):
            if isinstance(node, Load | Address):
                late = self._born[node.buffer.name] > clock
                if late or not self.predates(geometry(node.buffer), clock):
                    return False
            late = isinstance(node, Var) and self._born.get(node.name, 0) > clock
            if late and node not in self.assumed.examples:
                return False
        return True

    # Statements

    def emit(self, stmt: Stmt) -> None:
        self.body.append(stmt if stmt.span is not NOWHERE else replace(stmt, span=self.span))

    def let(self, value: Expr, hint: str = "t") -> Expr:
        """The value as it is now, whatever is stored later."""
        if isinstance(value, Const | Var):
            return value
        if value.dtype in (INDEX, BOOL):
            nodes = list(subexpressions(value))
            if len(nodes) <= _LARGEST_SYMBOLIC and not any(isinstance(n, Load) for n in nodes):
                return value
        var = self.var(hint, value.dtype)
        self.assumed.define(var, value)
        self.body.append(Let(var, value, span=self.span))
        return var

    def let_wrapping(self, value: Expr) -> Expr:
        """`let` for NumPy's arithmetic, which wraps around where proofs suppose that it cannot."""
        grows = isinstance(value, Op) and value.name in ("multiply", "absolute")
        if value.dtype != INDEX or not (grows or isinstance(value, Affine)):
            return self.let(value)
        assumed = self.assumed
        # Arithmetic with a loop's counter is mostly on indices, whose range is worth a scan.
        counted = any(
            var not in assumed.definitions and var not in assumed.wrapping
            for var in variables(value)
            if var not in assumed.examples
        )
        if (counted or assumed.on_entry(value)) and self.proves(stays_in_range(value)):
            return self.let(value)
        var = self.var("t")
        assumed.wrapping[var] = value
        self.body.append(Let(var, value, span=self.span))
        return var

    def alloc(self, hint: str, dtype: DType, shape: tuple[Expr, ...] = ()) -> Buffer:
        buffer = Buffer(self.name(hint), dtype, shape)
        self.emit(Alloc(buffer))
        return buffer

    def cell(self, hint: str, initial: Expr) -> Buffer:
        cell = self.alloc(hint, initial.dtype)
        self.store(Load(cell), initial)
        return cell

    def store(self, place: Load, value: Expr) -> None:
        assert value.dtype == place.dtype, (value.dtype, place.dtype)
        self.body.append(Store(place.buffer, place.index, value, span=self.span))

    def hole(self) -> list[Stmt]:
        """A place here for statements that are not known yet."""
        label = f"hole {len(self._holes)}"
        self.body.append(Exit(label))
        return self._holes.setdefault(label, [])

    def filled(self, body: Iterable[Stmt]) -> Body:
        def fill(stmt: Stmt) -> Body:
            if isinstance(stmt, Exit) and stmt.label in self._holes:
                return self.filled(self._holes[stmt.label])
            return (stmt,)

        return rewrite_statements(tuple(body), fill)

    @contextmanager
    def into(self, body: list[Stmt], facts: Facts | None = None) -> Iterator[list[Stmt]]:
        """Emits into another block for a while."""
        saved = self.body, self.facts, self.span
        self.body, self.facts = body, facts or self.facts
        try:
            yield body
        finally:
            self.body, self.facts, self.span = saved

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Emits before all else, for a value that any later statement may use."""
        handlers, self.handlers = self.handlers, []
        try:
            with self.into([], self._entry[1]) as body:
                yield
        finally:
            self.handlers = handlers
        self._entry[0].extend(body)

    @contextmanager
    def branch(self, facts: Facts, repeated: bool = False) -> Iterator[list[Stmt]]:
        """Collects a block that may not run, or may run many times."""
        self.conditional.append(self.tick())
        self.loop_depth += repeated
        outer = self.loop_start
        self.loop_start = self.clock if repeated else outer
        try:
            with self.into([], facts) as body:
                yield body
        finally:
            self.conditional.pop()
            self.loop_depth -= repeated
            self.loop_start = outer

    def within(self, var: Var, lower: Expr, upper: Expr) -> Facts:
        return self.facts.assuming(build.less_equal(lower, var), build.less(var, upper))

    @contextmanager
    def loop(self, upper: Expr, lower: Expr = ZERO, hint: str = "i") -> Iterator[Var]:
        var = self.var(hint)
        with self.branch(self.within(var, lower, upper), repeated=True) as body:
            yield var
        self.emit(For(var, lower, upper, tuple(body)))

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        with self.branch(self.facts.assuming(condition)) as body:
            yield
        self.emit(If(condition, tuple(body)))

    # Knowledge

    def certain_since(self, clock: int) -> bool:
        """Whether this point is reached exactly once for each time that `clock` was."""
        return clock >= 0 and all(c < clock for c in (*self.conditional, *self.jumps.values()))

    def proves(self, condition: Expr, scan: bool = False) -> bool:
        """Whether the condition holds here, perhaps thanks to a new guard."""
        if isinstance(condition, Const):
            return bool(condition.value)
        if not self.speculate:
            extents = self.assumed.extents
            floor = replace(
                self.facts, limits=lambda v, up: ZERO if v in extents and not up else None
            )
            return floor.holds(condition)
        return self.assumed.proves(condition, self.facts, scan or self.loop_depth > 0)

    def at_most(self, a: Expr | int, b: Expr | int) -> bool:
        return self.proves(build.less_equal(a, b))

    def same(self, a: Expr | int, b: Expr | int) -> bool:
        gap = build.sub(a, b)
        if isinstance(gap, Const):
            return gap == ZERO
        if self.assumed.example(gap) is not None:
            return self.assumed.unify(gap, ZERO)
        return self.proves(build.equal(a, b))

    def minimum(self, a: Expr, b: Expr) -> Expr:
        return a if self.at_most(a, b) else b if self.at_most(b, a) else build.minimum(a, b)

    def maximum(self, a: Expr, b: Expr) -> Expr:
        return a if self.at_most(b, a) else b if self.at_most(a, b) else build.maximum(a, b)

    def decide(self, condition: Expr, what: str) -> bool:
        """Whether a condition holds, where the code cannot be written for both cases."""
        verdict = self.assumed.decide(condition)
        if verdict is not None:
            return verdict
        if self.proves(condition):
            return True
        if self.proves(build.negate(condition)):
            return False
        raise Refusal(f"{what} depends on values computed at run time", "pass it as an argument")

    def constant(self, expr: Expr, what: str) -> int:
        """The value of an integer, for which the code is then specialised."""
        value = self.assumed.example(expr)
        if value is None:
            raise Refusal(f"{what} is computed at run time", "make it a constant or an argument")
        self.assumed.unify(expr, Const(int(value)))
        return int(value)

    def check(
        self,
        condition: Expr,
        exception: type[BaseException],
        message: str,
        deferrable: bool = False,
    ) -> None:
        """Raises at run time unless the condition holds. Where it can, this becomes a guard."""
        open_parts = [part for part in build.conjuncts(condition) if not self._granted(part)]
        condition = build.all_of(*open_parts)
        if condition == FALSE:
            raise Raises(exception, message)
        if condition != TRUE and (jump := self.handler(exception)):
            with self.when(build.negate(condition)):
                jump()
            self.facts = self.facts.assuming(condition)
        elif condition != TRUE:
            self.emit(Check(condition, exception.__name__, message, deferrable))
            if not deferrable:
                self.facts = self.facts.assuming(condition)

    def handler(self, exception: type[BaseException]) -> Callable[[], None] | None:
        """Emits a jump to the `except` clause that catches it, if there is one."""
        matching = (jump for kinds, jump in self.handlers[::-1] if issubclass(exception, kinds))
        return next(matching, None)

    def _granted(self, condition: Expr) -> bool:
        if self.proves(condition):
            return True
        return bool(self.assumed.example(condition) and self.assumed.decide(condition))

    def abandon_unless(self, condition: Expr, why: str) -> None:
        """Where the condition fails the original does not raise, but only Python can go on."""
        if not self._granted(condition):
            self.emit(Check(condition, "NotImplementedError", why, ordered=False))
            self.facts = self.facts.assuming(condition)
