"""`np.einsum`, as a view or as a series of contractions."""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from tuner.frontend import arrays
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.products import Labels, contract
from tuner.frontend.functions.table import row
from tuner.frontend.values import Array, Raises, Refusal, Value
from tuner.transforms.expr import Expr

Factor = tuple[Array, Labels]

_TERM = re.compile(r"([A-Za-z]*)(\.\.\.)?([A-Za-z]*)")
_MALFORMED = "the einsum subscripts do not match the operands"


def _labels(term: str, rank: int) -> list[Hashable]:
    """Letters, and for the axes under an ellipsis their distance from its end."""
    found = _TERM.fullmatch(term)
    spare = rank - len(term.replace("...", ""))
    if not found or spare < 0 or (spare and not found[2]):
        raise Raises(ValueError, _MALFORMED)
    return [*found[1], *range(-spare, 0), *found[3]]


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[Hashable]], list[Hashable]]:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise Raises(ValueError, _MALFORMED)
    inputs = list(map(_labels, terms, ranks))
    used = [label for labels in inputs for label in labels]
    if not arrow:
        right = "..." + "".join(
            sorted(x for x in used if isinstance(x, str) and used.count(x) == 1)
        )
    spare = len({label for label in used if isinstance(label, int)})
    kept = _labels(right, len(right.replace("...", "")) + spare)
    if len(set(kept)) < len(kept) or not set(kept) <= set(used):
        raise Raises(ValueError, _MALFORMED)
    return inputs, kept


def _diagonal(b: Builder, array: Array, labels: Labels) -> Factor:
    """With one axis for each label."""
    distinct = list(dict.fromkeys(labels))
    view = array.along(tuple(map(labels.index, distinct)))
    for label, extent in zip(labels, array.shape, strict=True):
        arrays.require_same(b, view.shape[distinct.index(label)], extent, _MALFORMED)
    moves = tuple(
        tuple(step for k, own in enumerate(labels) if own == label for step in array.moves[k])
        for label in distinct
    )
    return replace(view, moves=moves), distinct


def _broadcast(b: Builder, factors: Sequence[Factor]) -> list[Factor]:
    extents: dict[Hashable, Expr] = {}
    for array, labels in factors:
        for label, extent in zip(labels, array.shape, strict=True):
            (extents[label],) = arrays.broadcast_shapes(b, (extents.get(label, extent),), (extent,))
    return [
        (arrays.broadcast_array(b, array, tuple(extents[label] for label in labels)), labels)
        for array, labels in factors
    ]


def _pairwise(b: Builder, factors: list[Factor], kept: Labels) -> list[Factor]:
    """Contracts pairs for as long as that takes fewer nested loops than the whole product."""
    everything = {label for _, labels in factors for label in labels}
    options = []
    for i, j in itertools.combinations(range(len(factors)), 2):
        rest = [factor for k, factor in enumerate(factors) if k not in (i, j)]
        needed = {*kept, *(label for _, labels in rest for label in labels)}
        own = list(dict.fromkeys([*factors[i][1], *factors[j][1]]))
        result = [label for label in own if label in needed]
        if rest and len(result) < len(own) < len(everything):
            options.append(((len(own), len(result)), [factors[i], factors[j]], result, rest))
    if not options:
        return factors
    _, pair, result, rest = min(options, key=lambda option: option[0])
    return _pairwise(b, [(contract(b, pair, result), result), *rest], kept)


@row(np.einsum)
def _einsum(
    b: Builder, subscripts: Value, /, *operands: Value, out: Value = None, optimize: Value = None
) -> Value:
    if not isinstance(subscripts, str):
        raise Refusal("np.einsum is supported with a string of subscripts only")
    given = [arrays.as_array(b, operand) for operand in operands]
    inputs, kept = _parse(subscripts, [array.rank for array in given])
    factors = [_diagonal(b, array, labels) for array, labels in zip(given, inputs, strict=True)]
    view, labels = factors[0]
    if len(factors) == 1 and len(labels) == len(kept):
        result = view.along(tuple(map(labels.index, kept)))
    else:
        dtype = np.result_type(*(array.dtype for array in given)).name
        factors = _broadcast(b, [(arrays.as_array(b, array, dtype), own) for array, own in factors])
        result = contract(b, factors if b.math == "exact" else _pairwise(b, factors, kept), kept)
    return arguments.delivered(b, arrays.unwrapped(b, result), out)
