"""Control flow that can be run backwards: jumps become flags, and loops learn their length."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from tuner.transforms import build, walk
from tuner.transforms.expr import BOOL, FALSE, INDEX, TRUE, ZERO, Buffer, Load
from tuner.transforms.ir import Alloc, Block, Body, Exit, For, If, Let, Stmt, Store, While
from tuner.transforms.renaming import Renamer, binders


def opened(body: Body, is_active: Callable[[Stmt], bool], names: Renamer) -> Body:
    """The statements, of which a block with an adjoint is now only ever one loop with `break`s."""
    result: list[Stmt] = []
    for stmt in body:
        if isinstance(stmt, Block) and is_active(stmt):
            loop, *others = stmt.body
            is_loop = isinstance(loop, For | While) and not others
            if not is_loop or any(map(is_active, _farewell(loop, stmt.label))):
                result += opened(without_exits(stmt, names), is_active, names)
                continue
        result.append(stmt)
    return tuple(result)


def _farewell(loop: Stmt, label: str) -> Body:
    """What a loop does just before its only exit, if that may as well come after the loop."""
    exits = [one for one in walk.statements([loop]) if one == Exit(label)]
    if not isinstance(loop, For | While) or len(exits) != 1:
        return ()
    arms = (stmt.then for stmt in loop.body if isinstance(stmt, If))
    arm = next((arm[:-1] for arm in arms if arm[-1:] == (Exit(label),)), ())
    local = {thing.name for thing in binders((loop,))}
    return () if walk.leaves(arm) or local & walk.free(arm).keys() else arm


def _exits(loop: While) -> set[str]:
    inside = list(walk.statements(loop.body))
    labels = {stmt.label for stmt in inside if isinstance(stmt, Block)}
    return {stmt.label for stmt in inside if isinstance(stmt, Exit)} - labels


def _leaves(label: str, *stmts: Stmt) -> bool:
    return any(isinstance(one, Exit) and one.label == label for one in walk.statements(stmts))


def without_exits(block: Block, names: Renamer) -> Body:
    """The block's statements, each under a test that none before it has left.

    A loop that may leave the block gets one of its own, which holds nothing else.
    """
    left, span = Buffer(names.name("left"), BOOL), block.span
    leave, mark = Exit(block.label), Store(left, (), TRUE, span=span)

    def sequence(body: Body) -> Body:
        for position, stmt in enumerate(body):
            if not _leaves(block.label, stmt):
                continue
            head, rest = body[:position], body[position + 1 :]
            if stmt == leave:
                return (*head, mark)
            if isinstance(stmt, If) and stmt.then[-1:] == (leave,):
                arms = sequence(stmt.then), sequence(stmt.otherwise + rest)
                return (*head, replace(stmt, then=arms[0], otherwise=arms[1]))
            stays, farewell = names.var("stays", BOOL), _farewell(stmt, block.label)
            if isinstance(stmt, While) and farewell and _exits(stmt) == {block.label}:
                return (*head, leaving(stmt, farewell), *farewell)
            test = Let(stays, build.negate(Load(left)), span=span)
            later = test, If(stays, sequence(rest), farewell, span=span)
            return (*head, leaving(stmt, farewell), *(later if rest or farewell else ()))
        return body

    def leaving(stmt: Stmt, farewell: Body) -> Stmt:
        def curt(one: Stmt) -> Stmt:
            is_exit = isinstance(one, If) and one.then == (*farewell, leave)
            return replace(one, then=(leave,)) if isinstance(one, If) and is_exit else one

        if isinstance(stmt, If):
            return walk.map_bodies(stmt, sequence)
        stmt = walk.map_bodies(stmt, lambda body: tuple(map(curt, body)))
        own = stmt if isinstance(stmt, Block) else Block(names.name("loop"), (stmt,), span=span)
        marked = (mark, Exit(own.label))
        body = walk.rewrite_statements(own.body, lambda one: marked if one == leave else (one,))
        return replace(own, body=body)

    return Alloc(left, span=span), Store(left, (), FALSE, span=span), *sequence(block.body)


@dataclass(frozen=True, slots=True)
class Counted:
    """`counting` runs a loop as written, and defines the bound of `loop`, which does it again.

    That one leaves out only what comes of the last test, which has no adjoint.
    """

    counting: Body
    loop: For


def counted(block: Block, is_active: Callable[[Stmt], bool], names: Renamer) -> Counted:
    (written,) = block.body
    assert isinstance(written, For | While)
    span, body = written.span, written.body
    count, stop = Buffer(names.name("count"), INDEX), names.var("stop")
    var = written.var if isinstance(written, For) else names.var("step")
    lower = written.lower if isinstance(written, For) else ZERO
    active = [position for position, stmt in enumerate(body) if is_active(stmt)]
    first, last = active[0], active[-1]
    step = Store(count, (), build.add(Load(count), 1), span=span)
    counting = (
        Alloc(count, span=span),
        Store(count, (), lower, span=span),
        replace(block, body=(replace(written, body=(*body[:first], step, *body[first:])),)),
        Let(stop, Load(count), span=span),
    )
    head = tuple(new for stmt in body[:first] for new in _passed(stmt, block.label))
    middle, tail = body[first : last + 1], body[last + 1 :]
    if _leaves(block.label, *tail):
        passed = tuple(new for stmt in tail for new in _passed(stmt, block.label))
        tail = (If(build.less(build.add(var, 1), stop), passed, span=span),) if passed else ()
    again = head + middle + tail
    if _leaves(block.label, *again):
        again = without_exits(replace(block, body=again), names)
    return Counted(counting, For(var, lower, stop, again, span=span))


def _passed(stmt: Stmt, label: str) -> Body:
    """What the statement does in an iteration that it does not end."""
    if isinstance(stmt, If) and stmt.then[-1:] == (Exit(label),):
        return stmt.otherwise
    if isinstance(stmt, If) and stmt.otherwise[-1:] == (Exit(label),):
        return stmt.then
    return (stmt,)
