"""Refuses programs whose statements were each compiled rightly, but are wrong together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from tuner.transforms import aliasing, build
from tuner.transforms.errors import NOWHERE, Unsupported
from tuner.transforms.expr import POINTER, Address, Load
from tuner.transforms.ir import Body, Call, Check, For, Program, Return, Stmt, Update, While
from tuner.transforms.walk import bodies, defined, expressions, subexpressions, targets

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
    boxed: dict[str, str] = field(default_factory=dict)
    """Like `stored`, for the heap. A copy there can be written to and handed out like any array."""
    boxes_handed_over: bool = False
    unpacked: set[str] = field(default_factory=set)
    """The names under which the caller's arrays were copied to the heap."""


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


def require_sound_boxes(program: Program, elements: str, copies: Copies) -> None:
    """No program may tell an array on the heap, in `elements`, from the one that it copies."""
    body = program.body
    listed, roots = list(_in_order(body)), aliasing.roots(body)
    given, returned = {buffer.name for buffer in program.parameters}, aliasing.returned_roots(body)
    boxed, initial = roots[elements], copies.boxed.keys() | copies.unpacked
    changes = [
        roots.get(buffer.name, {buffer.name})
        for stmt, _ in listed
        for buffer in targets(stmt)
        if buffer.dtype != POINTER and buffer.name not in initial | {elements}
    ]
    written = any(boxed & change for change in changes)
    handed_out = copies.boxes_handed_over or not boxed.isdisjoint(returned)
    if copies.unpacked and (handed_out or written or any(given & change for change in changes)):
        problem = "a container of arrays is passed, and arguments or items are written or returned"
        raise Unsupported(NOWHERE, problem, "pass one array and the offsets of its parts")
    require_unchanged_copies(body, copies.boxed)
    made = {thing.name: loops for stmt, loops in listed if (thing := defined(stmt))}
    for position, (stmt, around) in enumerate(listed if written or handed_out else ()):
        if isinstance(stmt, Update) and (source := copies.boxed.get(stmt.buffer.name)):
            sources = roots.get(source, {source})
            fresh = all(made.get(name) == around and name not in boxed for name in sources)
            later = (other for other, _ in listed[position + 1 :])
            telling = (s for s in later if written or _is_way_out(s, copies))
            used = (name for other in telling for name in _mentioned(other))
            if not fresh or any(sources & roots.get(name, {name}) for name in used):
                problem = "an array is put into a container, and may be reached otherwise too"
                raise Unsupported(stmt.span, problem, "put a copy of it there")


def _is_way_out(stmt: Stmt, copies: Copies) -> bool:
    stored = isinstance(stmt, Update) and stmt.buffer.name in copies.boxed
    return stored or isinstance(stmt, Return) or any(t.dtype == POINTER for t in targets(stmt))


def _mentioned(stmt: Stmt) -> Iterator[str]:
    nodes = subexpressions(*expressions(stmt))
    return (node.buffer.name for node in nodes if isinstance(node, Load | Address))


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
