"""What boxed containers hold. Those that may meet in one variable or item are one family.

Families outlast an attempt at a function. When one widens after code has relied on it, the
function is interpreted again.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tuner.frontend import scalars
from tuner.frontend.builder import Builder, Restart
from tuner.frontend.values import (
    UNBOUND,
    Array,
    Boxed,
    Dict,
    Family,
    GrownList,
    ItemKind,
    List,
    Maybe,
    NumberList,
    Refusal,
    Scalar,
    Text,
    Value,
    describe,
)
from tuner.runtime import heap
from tuner.runtime.identity import library_name
from tuner.transforms.expr import is_inexact, is_integer

_DEEPEST = 8
_ALIKE = "keep items of one type and rank in it"


def boxing(b: Builder, container: List | GrownList | Dict | NumberList, problem: str) -> Exception:
    """What to raise when a container turns out to need the heap."""
    b.lessons.wants_boxes = True
    if not b.lessons.boxing or container.site is None or container.site in b.lessons.boxed:
        return Refusal(problem, "use an array")
    b.lessons.boxed.add(container.site)
    return Restart()


def at_site(b: Builder, site: object, sort: str, detail: Value = None) -> Family:
    return b.lessons.families.setdefault((site, sort), Family(sort, detail)).root


def kind_of(b: Builder, item: Value) -> ItemKind:
    match item:
        case Scalar():
            return ItemKind("scalar", item.dtype, item.python)
        case Array() if item.rank:
            return ItemKind("array", item.dtype, rank=item.rank)
        case str() | Text():
            return ItemKind("text")
        case Boxed():
            return ItemKind("boxed", family=item.family)
        case None:
            return ItemKind("optional")
        case Maybe() if item.absent is not UNBOUND:
            return ItemKind("optional", parts=(kind_of(b, item.value),))
        case tuple() if type(item) is tuple:
            return ItemKind("tuple", parts=tuple(kind_of(b, part) for part in item))
        case List() | GrownList() | Dict() | NumberList():
            raise boxing(b, item, f"{describe(item)} is put into a container at run time")
    raise Refusal(f"{describe(item)} is put into a container at run time", _ALIKE)


def joined(x: ItemKind, y: ItemKind) -> ItemKind:
    """Equal to `x` if that can hold both."""
    if "optional" in (x.sort, y.sort):
        inner = [k for kind in (x, y) for k in (kind.parts if kind.sort == "optional" else [kind])]
        return ItemKind("optional", parts=(joined(*inner),) if len(inner) > 1 else tuple(inner))
    if x.sort == y.sort == "scalar":
        return ItemKind("scalar", *scalars.joined((x.dtype, x.python), (y.dtype, y.python)))
    if x.sort == y.sort == "tuple" and len(x.parts) == len(y.parts):
        return replace(x, parts=tuple(map(joined, x.parts, y.parts)))
    if x.family and y.family:
        unite(x.family, y.family)
    elif x != y:
        raise Refusal("a container holds items of different types", _ALIKE)
    return x


def leaves(kind: ItemKind) -> Iterator[ItemKind]:
    if kind.sort != "tuple":
        yield kind
    for part in kind.parts:
        yield from leaves(part)


def _joined_keys(x: ItemKind, y: ItemKind) -> ItemKind:
    both = joined(x, y)
    for p, q in zip(leaves(x), leaves(y), strict=False):
        if p.dtype != q.dtype and (is_inexact(p.dtype) or is_inexact(q.dtype)):
            raise Refusal(f"keys are both {p.dtype} and {q.dtype}", "convert them to one type")
    return both


def require_key(kind: ItemKind) -> None:
    for leaf in leaves(kind):
        number = leaf.sort == "scalar" and not leaf.dtype.startswith(("complex", "uint64"))
        if not number and leaf.sort != "text":
            raise Refusal("this type of key is not supported", "use numbers, text or tuples")


def admit(family: Family, key: ItemKind | None = None, item: ItemKind | None = None) -> None:
    """Widens a family to hold such keys and items."""
    family = family.root
    for kind in filter(None, (key, item)):
        if family in (inner.root for inner in within(kind)):
            raise Refusal("a container holds others like itself", "number them, and hold numbers")
    before = family.key, family.item
    if key:
        require_key(key)
        family.key = _joined_keys(family.key, key) if family.key else key
    if item:
        family.item = joined(family.item, item) if family.item else item
    changes = zip(before, (family.key, family.item), strict=True)
    if any(old != new and (old or family.seen_empty) for old, new in changes):
        family.seen_empty = False
        raise Restart


def require_as_given(family: Family, key: ItemKind | None, item: ItemKind | None) -> None:
    """The caller's items keep their types, whatever else takes their container's place."""
    for mine, given in ((family.key, key), (family.item, item)):
        if mine and given and _stored(mine) != _stored(given):
            raise Refusal("a container that was passed meets one of another type", _ALIKE)


def require_same_keys(family: Family, other: Family) -> None:
    """For keys that are copied word by word."""
    assert family.key and other.key
    pairs = zip(leaves(family.key), leaves(other.key), strict=True)
    if any(x.dtype not in (y.dtype, "int64") for x, y in pairs):
        raise Refusal("sets of different types are combined", "convert their items to one type")


def _stored(kind: ItemKind) -> list[object]:
    return [(leaf.sort, leaf.dtype) for leaf in leaves(kind)]


def within(kind: ItemKind | None, depth: int = 0) -> Iterator[Family]:
    """The families of the containers in an item, at any depth."""
    if depth > _DEEPEST:
        raise Refusal("containers nest too deeply", "number them, and hold numbers")
    for leaf in leaves(kind) if kind else ():
        if leaf.family:
            yield leaf.family
            yield from within(leaf.family.root.item, depth + 1)


def unite(x: Family, y: Family) -> None:
    x, y = x.root, y.root
    if x is y:
        return
    if (x.sort, x.detail) != (y.sort, y.detail):
        raise Refusal(f"a {x.sort} takes the place of a {y.sort} of another form", _ALIKE)
    admit(x, y.key, y.item)
    admit(y, x.key, x.item)
    differ = (x.frozen, x.scrambled) != (y.frozen, y.scrambled)
    x.frozen, x.scrambled = x.frozen or y.frozen, x.scrambled or y.scrambled
    x.seen_empty, y.same = x.seen_empty or y.seen_empty, x
    if differ:
        raise Restart


def is_empty(family: Family) -> bool:
    """Whether nothing is ever put into it, as far as is known."""
    empty = (family.key if family.sort in heap.TABLES else family.item) is None
    family.seen_empty |= empty
    return empty


def scramble(family: Family) -> None:
    if not family.scrambled:
        family.scrambled = True
        raise Restart


def has_known_order(family: Family) -> bool:
    """Whether a set's items come in the order that CPython's would."""
    key = family.key
    fields = () if key is None else key.parts if len(key.parts) > 1 else (key,)
    integers = all(is_integer(field.dtype) or field.dtype == "bool" for field in fields)
    return integers and not family.scrambled


def layout(kind: ItemKind | None) -> heap.Layout | None:
    if kind is None:
        return None
    if kind.family:
        family = kind.family.root
        is_empty(family)
        detail = library_name(family.detail) if family.sort == "defaultdict" else family.detail
        if family.frozen or (family.sort == "defaultdict" and detail is None):
            what = "came from elsewhere" if family.frozen else "has a factory of your own"
            raise Refusal(f"a {family.sort} that {what} is handed back", "return a plain copy")
        return "boxed", family.sort, layout(family.key), layout(family.item), detail
    details = {"scalar": (kind.dtype, kind.python), "array": (kind.dtype, kind.rank)}
    return kind.sort, *details.get(kind.sort, map(layout, kind.parts))


def width(kind: ItemKind | None) -> int:
    """In words."""
    if kind is None:
        return 0
    if kind.sort in ("tuple", "optional"):
        return (kind.sort == "optional") + sum(map(width, kind.parts))
    return 2 if kind.sort == "scalar" and kind.dtype.startswith("complex") else 1


def stride(family: Family) -> int:
    """Words from one item or entry to the next."""
    return (family.sort in heap.TABLES) + width(family.key) + width(family.item)
