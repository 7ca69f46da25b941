"""Interprets the statements of one call of a function."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import NoReturn

import numpy as np

from tuner.frontend import containers, desugar, families, fields, limits, lists, masked, operators
from tuner.frontend.builder import Builder, Restart
from tuner.frontend.expressions import Expressions, Objects, either_way
from tuner.frontend.flow import Changes, Ended, Flow, Target
from tuner.frontend.inputs import literal
from tuner.frontend.liveness import (
    Liveness,
    assigned,
    nonlocals,
    parameters,
    rebound_within,
    yields,
)
from tuner.frontend.merge import Unmergeable, scalar_of
from tuner.frontend.values import (
    UNBOUND,
    Array,
    Function,
    Held,
    Opaque,
    Raises,
    Range,
    Refusal,
    Stream,
    Suspended,
    Value,
    Watch,
    describe,
)
from tuner.runtime.identity import LIBRARIES
from tuner.runtime.interface import NATIVE
from tuner.transforms import build
from tuner.transforms.errors import Unsupported
from tuner.transforms.expr import FALSE, ONE, ZERO, Const, Expr
from tuner.transforms.ir import Check

_RETURNED = ".returned"
_LONGEST_RETRY = 32
"""A loop that cannot be compiled as a loop is unrolled if it is no longer than this."""
_CAUGHT = (ZeroDivisionError, KeyError, IndexError, LookupError, ValueError)
"""Compiled code raises these just where Python does."""
_CONSTRUCTS = {
    ast.Try: ("`try` with `finally`", "put the last part after it"),
    ast.Global: ("`global`", "pass the value in, and return the new one"),
    ast.ClassDef: ("a class definition", "define it outside the function"),
    ast.Match: ("`match`", "use if and elif"),
}

Loop = ast.For | ast.While


@functools.lru_cache(maxsize=1024)
def _analysis(
    node: ast.FunctionDef | ast.Lambda,
) -> tuple[list[ast.stmt], Liveness, frozenset[str]]:
    limits.require_modest(node)
    if isinstance(node, ast.Lambda):
        body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
    else:
        body = node.body
    return body, Liveness(body), assigned(body) | set(parameters(node.args))


@functools.lru_cache(maxsize=4096)
def _assigned_by(*nodes: ast.AST) -> frozenset[str]:
    return assigned(nodes)


class Frame:
    """`finish` takes the value of each `return` of the outermost function, and ends the path."""

    def __init__(
        self,
        b: Builder,
        objects: Objects,
        function: Function,
        arguments: dict[str, Value],
        finish: Callable[[Value], None] | None = None,
    ) -> None:
        self.b, self._finish = b, finish
        self._body, self._liveness, own = _analysis(function.node)
        self._own_names = own
        self._flow = Flow(b, arguments)
        self._eval = Expressions(b, objects, function, self._flow, own)
        self._returns: Target | None = None
        self._on_yield: Callable[[Value], None] | None = None
        self._borrowed: frozenset[str] = frozenset()
        """In a generator, the variables that the loop over it carries from `yield` to `yield`."""
        self._breaks: list[Target] = []
        self._continues: list[Target] = []
        self._share(function, arguments)

    def _share(self, function: Function, arguments: dict[str, Value]) -> None:
        """Keeps `nonlocal` variables as the fields of an object that belongs to their call."""
        declared, shared = nonlocals(*self._body), self._flow.shared
        for name in declared:
            scope = next((s for s in function.scopes if name in s.declared), None)
            if scope is None:
                raise Refusal("`nonlocal` names a variable outside the compiled function")
            shared[name] = scope
        if names := (rebound_within(*self._body) & self._own_names) - declared:
            scope = fields.new(self.b, (self.b.path, function.node))
            scope.declared, self._eval.scopes = names, (scope, *function.scopes)
            shared |= dict.fromkeys(names, scope)
            for name in sorted(names & arguments.keys()):
                self._flow.bind(name, arguments.pop(name))

    def run(self) -> Value:
        def whole(target: Target) -> None:
            self._returns = target
            self._statements(self._body)
            self._return(None)

        names = self._borrowed | {_RETURNED}
        self._flow.block("helper", whole, Changes(names, names))
        self._hide_unsettled()
        result = self._flow.variables[_RETURNED]
        return scalar_of(self.b, result) if isinstance(result, Held) else result

    def _changes(self, live: frozenset[str], *nodes: ast.AST) -> Changes:
        borrowed = self._borrowed if self._on_yield and yields(*nodes) else frozenset()
        return Changes(_assigned_by(*nodes) | borrowed, live | borrowed)

    def _hide_unsettled(self) -> None:
        """A closure may outlive this call, and must not take one `return`'s variables for all."""
        assert self._returns
        first, *others = (edge.variables for edge in self._returns.edges)
        for name in self._liveness.captured:
            if any(other.get(name) is not first.get(name) for other in others):
                self._flow.variables[name] = Opaque(f"`{name}`, which depends on the path taken")

    def _return(self, value: Value) -> NoReturn:
        if self._finish:
            self._finish(value)
            raise Ended
        assert self._returns
        self._flow.bind(_RETURNED, value)
        self._flow.jump(self._returns)

    def _statements(self, body: Sequence[ast.stmt]) -> None:
        for stmt in body:
            with self._eval.at(stmt):
                if self._eval.function.path is not None:
                    self.b.tally.count(self.b.loop_depth)
                if not self._flow.survives(functools.partial(self._statement, stmt)):
                    raise Ended

    def _statement(self, stmt: ast.stmt) -> None:
        if not desugar.arms(stmt):
            self._whole_statement(stmt)
        elif stmt in self.b.lessons.split:
            self._either_arm(stmt, stmt)
        else:
            try:
                self._whole_statement(stmt)
            except Unsupported as error:
                if not isinstance(error.__cause__, Unmergeable):
                    raise
                self.b.lessons.split.add(stmt)
                raise Restart from None

    def _either_arm(self, original: ast.stmt, stmt: ast.stmt) -> None:
        """For `a[i] = vector if t else 0.5`, whose arms have nothing in common but their use."""
        if not (arms := desugar.arms(stmt)):
            self._whole_statement(stmt)
            return
        then, otherwise = (functools.partial(self._either_arm, original, arm) for arm in arms[1:])
        changes = self._changes(self._liveness.after[original], original)
        either_way(self._flow, self._eval.condition(arms[0]), then, otherwise, changes)

    def _whole_statement(self, stmt: ast.stmt) -> None:
        match stmt:
            case ast.Assign() | ast.AugAssign() if masked.try_update(self._eval, stmt):
                pass
            case ast.Assign():
                unpacks = isinstance(stmt.targets[0], ast.Tuple | ast.List)
                value = (self._eval.iterable if unpacks else self._eval.value)(stmt.value)
                for target in stmt.targets:
                    self._assign(target, value)
            case ast.AnnAssign(value=given) if given is not None:
                self._assign(stmt.target, self._eval.value(given))
            case ast.AugAssign():
                self._augment(stmt)
            case ast.Expr(value=ast.Yield(value=given)) if self._on_yield:
                outside, self.b.path = self.b.path, (*self.b.path, stmt)
                try:
                    self._on_yield(given and self._eval.value(given))
                finally:
                    self.b.path = outside
            case ast.Expr():
                self._eval.value(stmt.value)
            case ast.If():
                then, otherwise = (
                    functools.partial(self._statements, a) for a in (stmt.body, stmt.orelse)
                )
                changes = self._changes(self._liveness.after[stmt], stmt)
                either_way(self._flow, self._eval.condition(stmt.test), then, otherwise, changes)
            case ast.For() | ast.While():
                self._loop(stmt)
            case ast.Break():
                self._flow.jump(self._breaks[-1])
            case ast.Continue():
                self._flow.jump(self._continues[-1])
            case ast.Return():
                self._return(stmt.value and self._eval.value(stmt.value))
            case ast.Pass() | ast.AnnAssign() | ast.Nonlocal():
                pass
            case _:
                self._rare_statement(stmt)

    def _rare_statement(self, stmt: ast.stmt) -> None:
        match stmt:
            case ast.Assert() if __debug__:
                holds = self._eval.condition(stmt.test)
                if stmt.msg is None or _text(stmt.msg) is not None:
                    self.b.check(holds, AssertionError, _text(stmt.msg) or "")
                else:
                    self.b.abandon_unless(holds, "an assertion failed")
            case ast.Assert():
                pass
            case ast.Raise(exc=raised) if raised is not None:
                self._raise(raised)
            case ast.FunctionDef() if not stmt.decorator_list:
                self._flow.bind(stmt.name, self._eval.closure(stmt))
            case ast.Delete() if all(isinstance(target, ast.Name) for target in stmt.targets):
                for name in sorted(assigned(stmt.targets)):
                    self._eval.lookup(name)
                    if name in self._flow.shared:
                        raise Refusal("a `nonlocal` variable is deleted", "leave it")
                    del self._flow.variables[name]
            case ast.Delete(targets=[ast.Subscript() as target]):
                owner, key = self._eval.present(target.value), self._eval.present(target.slice)
                containers.method(self.b, owner, "__delitem__", key)
            case ast.With() if all(map(self._is_quiet, stmt.items)):
                self._statements(stmt.body)
            case ast.Try() if not stmt.finalbody:
                self._try(stmt)
            case ast.Import() | ast.ImportFrom():
                self._import(stmt)
            case _:
                what, hint = _CONSTRUCTS.get(type(stmt), ("this statement", "move it out"))
                raise Refusal(f"{what} cannot be compiled", hint)

    def _is_quiet(self, item: ast.withitem) -> bool:
        """`np.errstate` that only silences warnings, which compiled code never gives."""
        call = item.context_expr
        if not isinstance(call, ast.Call) or self._eval.value(call.func) is not np.errstate:
            return False
        return not item.optional_vars and all(
            _text(k.value) in ("ignore", "warn") for k in call.keywords
        )

    def _import(self, stmt: ast.Import | ast.ImportFrom) -> None:
        for alias in stmt.names:
            plain = isinstance(stmt, ast.Import)
            module = (
                alias.name
                if isinstance(stmt, ast.Import)
                else "." * stmt.level + (stmt.module or "")
            )
            if module.split(".")[0] not in LIBRARIES:
                raise Refusal(f"`{module}` is imported in the function", "import it at the top")
            found = importlib.import_module(
                module if alias.asname or not plain else module.split(".")[0]
            )
            value = found if plain else literal(getattr(found, alias.name))
            self._flow.bind(alias.asname or alias.name.split(".")[0], value)

    def _raise(self, raised: ast.expr) -> NoReturn:
        """A built-in exception with a fixed message is raised here. Python raises the others."""
        call = raised if isinstance(raised, ast.Call) else ast.Call(raised, [], [])
        kind = self._eval.value(call.func)
        texts = [_text(argument) for argument in call.args]
        built_in = isinstance(kind, type) and kind.__module__ == "builtins"
        if built_in and issubclass(kind, BaseException) and len(texts) < 2 and None not in texts:
            raise Raises(kind, str(texts[0]) if texts else "")
        self.b.emit(Check(FALSE, "RuntimeError", f"{describe(kind)} was raised", ordered=False))
        raise Ended

    # Handlers

    def _caught(self, handler: ast.ExceptHandler) -> tuple[type, ...]:
        named = handler.type and self._eval.value(handler.type)
        kinds = named if isinstance(named, tuple) else (named,)
        read = handler.name in self._own_names or any(
            isinstance(node, ast.Name) and node.id == handler.name
            for stmt in self._body
            for node in ast.walk(stmt)
        )
        if read or not all(any(kind is known for known in _CAUGHT) for kind in kinds):
            names = ", ".join(kind.__name__ for kind in _CAUGHT)
            raise Refusal(
                "this `try` cannot be compiled", f"catch only {names}, and do not use the exception"
            )
        return kinds

    def _try(self, stmt: ast.Try) -> None:
        """Each handler follows a block around the body, which a failed check leaves."""
        b, flow, requests = self.b, self._flow, len(self.b.requests)
        caught = [self._caught(handler) for handler in stmt.handlers]
        if yields(stmt):
            raise Refusal("a `try` around `yield` cannot be compiled", "move the `yield` out")
        tried = _assigned_by(*stmt.body)

        def nested(done: Target, *targets: Target) -> None:
            if len(targets) < len(caught):
                handler = stmt.handlers[len(targets)]
                changes = Changes(tried, self._liveness.handled[stmt])
                flow.block("tried", functools.partial(nested, done, *targets), changes)
                self._statements(handler.body)
            else:
                outside, jumps = b.handlers, (functools.partial(flow.leave, t) for t in targets)
                b.handlers = outside + list(zip(caught, jumps, strict=True))[::-1]
                try:
                    finished = flow.survives(lambda: self._statements(stmt.body))
                finally:
                    b.handlers = outside
                if any(request != NATIVE for request in b.requests[requests:]):
                    problem = "a `try` around a call to NumPy or `print` cannot be compiled"
                    raise Refusal(problem, "test for the condition instead")
                if not finished:
                    raise Ended
                self._statements(stmt.orelse)
            flow.jump(done)

        flow.block("try", nested, Changes(_assigned_by(stmt), self._liveness.after[stmt]))

    # Assignment

    def _assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name():
                if isinstance(value, Stream) and self._eval.function.path:
                    raise Refusal("an iterator is kept in a variable", "use it in the `for` itself")
                self._flow.bind(target.id, value)
            case ast.Subscript():
                owner, key = self._eval.present(target.value), self._eval.present(target.slice)
                stored = operators.present(self.b, value) if isinstance(owner, Array) else value
                containers.set_item(self.b, owner, key, stored)
            case ast.Tuple() | ast.List():
                self._unpack(target.elts, operators.present(self.b, value))
            case ast.Attribute():
                owner = self._eval.present(target.value)
                self._eval.objects.set_attribute(owner, target.attr, value)

    def _unpack(self, targets: Sequence[ast.expr], value: Value) -> None:
        stars = [k for k, target in enumerate(targets) if isinstance(target, ast.Starred)]
        if stars:
            values = containers.items(self.b, value)
            start, stop = stars[0], len(values) - (len(targets) - stars[0] - 1)
            if stop < start:
                raise Raises(ValueError, "not enough values to unpack")
            values[start:stop] = [
                lists.new_list(self.b, values[start:stop], (self.b.path, targets[start]))
            ]
        else:
            values = containers.unpacked(self.b, value, len(targets))
        for target, item in zip(targets, values, strict=True):
            self._assign(target.value if isinstance(target, ast.Starred) else target, item)

    def _augment(self, stmt: ast.AugAssign) -> None:
        b, target, name = self.b, stmt.target, operators.NAMES[type(stmt.op)]
        if isinstance(target, ast.Subscript):
            owner, key = self._eval.present(target.value), self._eval.present(target.slice)
            item = containers.get_item(b, owner, key)
            operators.in_place_item(b, name, owner, key, item, self._eval.present(stmt.value))
            return
        if isinstance(target, ast.Attribute):
            objects, owner = self._eval.objects, self._eval.value(target.value)
            old = objects.attribute(owner := operators.present(b, owner), target.attr)
            new = operators.in_place(b, name, old, self._eval.value(stmt.value), (b.path, stmt))
            objects.update_attribute(owner, target.attr, old, new)
            return
        current = self._eval.value(target)
        result = operators.in_place(b, name, current, self._eval.value(stmt.value), (b.path, stmt))
        self._assign(target, result)

    # Loops

    def _loop(self, stmt: Loop) -> None:
        source = None
        if isinstance(stmt, ast.For):
            if self._is_lazy(stmt.iter):
                raise Refusal("a loop runs over a generator", "use a list comprehension")
            source = operators.present(self.b, self._eval.iterable(stmt.iter))
        after = self._changes(self._liveness.after[stmt], stmt)

        def whole(done: Target) -> None:
            if isinstance(stmt, ast.For):
                self._for(stmt, source, done)
                self._statements(stmt.orelse)
            else:
                self._while(stmt, done)

        self._flow.block("loop", whole, after)

    def _is_lazy(self, source: ast.expr) -> bool:
        """Generators are run to their end at once, so a loop's body could not affect them."""
        if isinstance(source, ast.Call) and any(map(self._is_lazy, source.args)):
            function = self._eval.value(source.func)
            return function is zip or function is enumerate
        return isinstance(source, ast.GeneratorExp)

    def _carried(self, stmt: Loop) -> Changes:
        first = stmt.target if isinstance(stmt, ast.For) else stmt.test
        return self._changes(self._liveness.head[stmt], first, *stmt.body)

    def _iteration(
        self, stmt: Loop, done: Target, fetch: Callable[[], Value] | None = None
    ) -> None:
        def body(again: Target) -> None:
            self._breaks.append(done)
            self._continues.append(again)
            try:
                self._statements(stmt.body)
            finally:
                self._breaks.pop()
                self._continues.pop()

        if isinstance(stmt, ast.For):
            assert fetch
            self._assign(stmt.target, fetch())
        else:
            self._leave_unless(self._eval.condition(stmt.test), stmt, done)
        self._flow.block("iteration", body, self._carried(stmt))

    def _leave_unless(self, holds: Expr, stmt: Loop, done: Target) -> None:
        def leave() -> None:
            self._statements(stmt.orelse)
            self._flow.jump(done)

        self._flow.branch(holds, lambda: None, leave, Changes(frozenset(), frozenset()))

    def _copy_of_body(self, stmt: Loop, done: Target, number: int, source: Stream | None) -> None:
        outside = self.b.path
        self.b.path = (*outside, number)
        try:
            self._iteration(
                stmt,
                done,
                functools.partial(self._fetched, stmt, done, source, Const(number))
                if source
                else None,
            )
        finally:
            self.b.path = outside

    def _while(self, stmt: ast.While, done: Target) -> None:
        iteration = functools.partial(self._iteration, stmt, done)
        with contextlib.suppress(Unmergeable), self._flow.undone_on_error():
            self._flow.loop(None, iteration, self._carried(stmt))
        # A variable changes its sort, as `total = 0` does with an array added. Often only once.
        self._copy_of_body(stmt, done, 0, None)
        self._flow.loop(None, iteration, self._carried(stmt))

    def _for(self, stmt: ast.For, iterable: Value, done: Target) -> None:
        if isinstance(iterable, Suspended):
            self._drive(stmt, iterable, done)
            return
        source = containers.loop_source(self.b, iterable)
        if source.eager and self._eval.function.path and desugar.RESULT not in self._own_names:
            problem = "a loop runs over an iterator that is computed all at once"
            raise Refusal(problem, "iterate over list(...) of it")
        versions = [containers.version(self.b, read) for read in source.lists]
        if source.static or (isinstance(source.length, Const) and source.length.value in (0, 1)):
            self._unrolled(stmt, source, done)
        else:
            unit = isinstance(iterable, Range) and iterable.step == ONE
            self._rolled(stmt, source, done, iterable.start if unit else ZERO)
        for read, before in zip(source.lists, versions, strict=True):
            if containers.version(self.b, read) != before and not isinstance(read, Watch):
                raise families.boxing(self.b, read, f"{describe(read)} changes in a loop over it")

    def _drive(self, stmt: ast.For, call: Suspended, done: Target) -> None:
        """Inlines a generator, with a copy of the loop's body at each `yield`."""
        b, carried, node = self.b, self._carried(stmt), call.function.node
        if b.handlers or node in b.inlining or carried.assigned & self._liveness.captured:
            problem = "a generator is recursive, or its loop is in a `try` or shared with a closure"
            raise Refusal(problem, "return a list instead")
        aliases = {name: f"^{name}" for name in carried}
        kept = {k: v for k, v in self._flow.variables.items() if k not in carried.assigned}
        inner = Frame(b, self._eval.objects, call.function, dict(call.arguments))

        def lend() -> None:
            for name, alias in aliases.items():
                inner._flow.bind(alias, self._flow.variables.get(name, UNBOUND))

        def take_back() -> None:
            theirs = inner._flow.variables
            self._flow.variables = kept | {k: theirs.get(v, UNBOUND) for k, v in aliases.items()}

        def iteration(item: Value) -> None:
            take_back()
            b.inlining.pop()
            try:
                self._iteration(stmt, done, lambda: item)
            finally:
                b.inlining.append(node)
            lend()

        inner._on_yield, inner._borrowed = iteration, frozenset(aliases.values())
        lend()
        outside, b.path = b.path, call.path
        b.inlining.append(node)
        try:
            inner.run()
        finally:
            b.inlining.pop()
            b.path = outside
        take_back()

    def _fetched(self, stmt: Loop, done: Target, source: Stream, position: Expr) -> Value:
        if source.more:
            self._leave_unless(source.more(position), stmt, done)
        return source.item(position)

    def _unrolled(self, stmt: ast.For, source: Stream, done: Target) -> None:
        b, count = self.b, self.b.constant(source.length, "the length of a sequence")
        start = b.clock
        for number in range(count):
            self._copy_of_body(stmt, done, number, source)
            containers.spare_unrolling(b, source, count, (b.clock - start) // (number + 1))

    def _rolled(self, stmt: ast.For, source: Stream, done: Target, start: Expr) -> None:
        b = self.b

        def loop(skipped: int) -> None:
            counter = b.var(stmt.target.id if isinstance(stmt.target, ast.Name) else "i")
            fetch = functools.partial(self._fetched, stmt, done, source, build.sub(counter, start))
            bounds = counter, build.add(start, skipped), build.add(start, source.length)
            self._flow.loop(bounds, lambda: self._iteration(stmt, done, fetch), self._carried(stmt))

        try:
            with contextlib.suppress(Unmergeable), self._flow.undone_on_error():
                return loop(0)
            with self._flow.undone_on_error():
                if not b.at_most(1, source.length):
                    self._leave_unless(build.less(0, source.length), stmt, done)
                self._copy_of_body(stmt, done, 0, source)
                loop(1)
        except (Refusal, Unsupported):
            count = b.assumed.example(source.length)
            if count is None or count > _LONGEST_RETRY:
                raise
            self._unrolled(stmt, source, done)
        return None


def _text(node: ast.expr | None) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None
