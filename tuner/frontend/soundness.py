"""Refuses programs whose statements were each compiled rightly, but are wrong together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from tuner.transforms import aliasing, build
from tuner.transforms.errors import Unsupported
from tuner.transforms.expr import POINTER
from tuner.transforms.ir import Body, Call, Check, For, Stmt, Update, While
from tuner.transforms.walk import bodies, defined, targets

Loops = frozenset[int]


@dataclass(slots=True)
class Copies:
    """A growing list holds copies of arrays, where Python's holds the arrays themselves."""

    stored: dict[str, str] = field(default_factory=dict)
    """The name under which each copy was written, and the buffer that it was taken from."""
    fetched: set[str] = field(default_factory=set)
    """The buffers that items were copied out to."""
    handed_over: bool = False
    """Whether such a list reaches Python."""


def _in_order(body: Body, loops: Loops = frozenset()) -> Iterator[tuple[Stmt, Loops]]:
    """Each statement with the loops around it."""
    for stmt in body:
        yield stmt, loops
        inside = loops | {id(stmt)} if isinstance(stmt, For | While) else loops
        for inner in bodies(stmt):
            yield from _in_order(inner, inside)


def require_unchanged_copies(body: Body, copied: Mapping[str, str]) -> None:
    """An array must not change after its copy is stored. `copied` is `Copies.stored`."""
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


def require_unshared_copies(body: Body, copies: Copies) -> None:
    """If the caller gets a copy, it must not be able to get the same array in any other way."""
    listed, roots = list(_in_order(body)), aliasing.roots(body)
    returned = Counter(aliasing.returned_roots(body))
    ways_out = copies.handed_over + sum(returned[name] for name in copies.fetched)
    made = {thing.name: loops for stmt, loops in listed if (thing := defined(stmt))}
    taken = set(returned) | copies.fetched | set(roots)
    for stmt, around in listed if ways_out else ():
        if isinstance(stmt, Update) and (source := copies.stored.get(stmt.buffer.name)):
            twice = ways_out > 1 and not copies.fetched.isdisjoint(returned)
            if twice or source in taken or made.get(source) != around:
                problem = "an array in a growing list is returned, and may be reached otherwise too"
                raise Unsupported(stmt.span, problem, "append a copy, or return np.array(the_list)")
            taken.add(source)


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
