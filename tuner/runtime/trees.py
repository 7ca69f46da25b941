"""Values nested in tuples, lists and dicts, as gradients and cotangents are. None holds none."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

Path = tuple[int | str, ...]


def at(tree: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, tree)


def branches(tree: Any) -> list[tuple[Any, Any]] | None:
    """The keys and items of a container."""
    if type(tree) is dict:
        return list(tree.items())
    is_sequence = type(tree) in (tuple, list) or (
        isinstance(tree, tuple) and hasattr(tree, "_make")
    )
    return list(enumerate(tree)) if is_sequence else None


def leaves(tree: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if (found := branches(tree)) is not None:
        for key, item in found:
            yield from leaves(item, (*path, key))
    elif tree is not None:
        yield path, tree


def mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    """The same containers, with each leaf changed, in order."""
    if (found := branches(tree)) is None:
        return None if tree is None else change(tree)
    if type(tree) is dict:
        return {key: mapped(change, item) for key, item in found}
    return getattr(tree, "_make", type(tree))(mapped(change, item) for _, item in found)
