"""Refuses programs whose statements were each compiled rightly, but are wrong together."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping

from tuner.transforms import aliasing, build
from tuner.transforms.errors import Unsupported
from tuner.transforms.expr import POINTER
from tuner.transforms.ir import Body, Call, Check, For, Stmt, Update, While
from tuner.transforms.walk import bodies, defined, targets

Loops = frozenset[int]


def _in_order(body: Body, loops: Loops = frozenset()) -> Iterator[tuple[Stmt, Loops]]:
    """Each statement with the loops around it."""
    for stmt in body:
        yield stmt, loops
        inside = loops | {id(stmt)} if isinstance(stmt, For | While) else loops
        for inner in bodies(stmt):
            yield from _in_order(inner, inside)


def require_unchanged_copies(body: Body, copied: Mapping[str, str]) -> None:
    """A list holds a copy where Python's holds the array itself, so that must not change later.

    `copied` maps the name under which each copy was written to the buffer that it was taken from.
    """
    listed, roots = list(_in_order(body)), aliasing.roots(body)
    made = {
        thing.name: (position, loops)
        for position, (stmt, loops) in enumerate(listed)
        if (thing := defined(stmt)) and thing.name not in roots
    }
    writes = [
        (position, buffer.name, loops)
        for position, (stmt, loops) in enumerate(listed)
        for buffer in targets(stmt)
        if buffer.dtype != POINTER
    ]
    for position, (stmt, around) in enumerate(listed):
        if not isinstance(stmt, Update) or stmt.buffer.name not in copied:
            continue
        source = copied[stmt.buffer.name]
        sources = roots.get(source, {source})
        for when, name, loops in writes:
            # A write by an allocation's own name meets only its latest instance.
            born, renewed = made.get(name, (-1, frozenset()))
            later = born < position and (when > position or bool(loops & around - renewed))
            if later and sources & roots.get(name, {name}):
                problem = "an array may be changed after it is put into a growing list"
                raise Unsupported(stmt.span, problem, "append a copy of it")


def require_no_rerun_after(body: Body, requests: Collection[int]) -> None:
    """Output cannot be taken back, so after it no check may need the original to run again."""
    listed = list(_in_order(body))
    outputs = [
        (position, loops)
        for position, (stmt, loops) in enumerate(listed)
        if isinstance(stmt, Call) and build.integer_of(stmt.args[0]) in requests
    ]
    for position, (stmt, around) in enumerate(listed):
        reruns = isinstance(stmt, Check) and not stmt.ordered
        if reruns and any(when < position or loops & around for when, loops in outputs):
            problem = "this may have to be left to Python, after output that cannot be taken back"
            raise Unsupported(stmt.span, problem, "print outside the compiled function")
