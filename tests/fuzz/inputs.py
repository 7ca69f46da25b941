"""Awkward arguments for the random programs: empty, strided, overlapping, with NaN."""

from typing import NamedTuple

import numpy as np

ARRAYS = {"a": "nm", "b": "nm", "c": "mn", "q": "nn", "x": "n", "z": "n", "y": "m"}
"""Parameters, with the names of their extents."""
SHAPES = {**ARRAYS, "f": "hnm", "g": "hnm", "d": "hmn"}
INDICES = {"n": "into_n", "m": "into_m"}
"""Integer arrays, named for the extent that they index. Each has the other extent."""
OTHER = {"n": "m", "m": "n"}
_INTEGER_ARRAYS = (*INDICES.values(), "starts", "columns")
PARAMETERS = (*SHAPES, "entries", *_INTEGER_ARRAYS, "k", "steps", "w")

_DTYPES = {
    "float": ("float64", "float64", "float32"),
    "real": ("float64", "float64", "float32"),
    "int": ("int64", "int64", "int64", "int32", "uint32", "int16", "uint16", "int8", "uint8"),
    "complex": ("complex128", "complex64"),
    "bool": ("bool",),
}
_EXTENTS = (2, 3, 4, 5, 7, 8, 9, 11, 12, 16, 17, 19, 24, 33, 40, 64, 67, 129, 150)
_LAYOUTS = ("c",) * 4 + ("fortran", "stepped", "reversed", "padded")
_OVERLAPS = {
    "same": ("a", "b"),
    "same volume": ("f", "g"),
    "transposed": ("a", "c"),
    "shifted": ("x", "z"),
    "column": ("q", "z"),
}


class Call(NamedTuple):
    """All about one call's arguments but their elements, which come from `seed`."""

    sizes: dict
    layouts: dict
    overlap: str
    special: str
    negative: bool
    beyond: bool
    k: int
    steps: int
    seed: int


def draw_dtypes(choices, data, parameters):
    usual, mixed = choices.pick(_DTYPES[data]), choices.chance(0.1 if data == "int" else 0.2)
    dtypes = {}
    for name in parameters:
        if name in _INTEGER_ARRAYS:
            dtypes[name] = choices.pick(["int64", "int32"])
        elif name in SHAPES or name == "entries":
            dtypes[name] = choices.pick(_DTYPES[data]) if mixed else usual
    return dtypes


def draw_call(choices, data, dtypes, longest, first=None):
    """A later call has other sizes and values, and now and then another layout."""
    pick, chance = choices.pick, choices.chance
    extents = [extent for extent in _EXTENTS if extent <= longest]
    used = "nmh" if dtypes.keys() & set("fgd") else "nm"
    sizes = {name: pick((1, 0) if chance(0.06) else extents) for name in used}
    if first and not chance(0.2):
        layouts, overlap, negative = first.layouts, first.overlap, first.negative
    else:
        layouts = {name: pick(_LAYOUTS) for name in dtypes} if chance(0.35) else {}
        possible = [how for how, pair in _OVERLAPS.items() if set(pair) <= dtypes.keys()]
        overlap = pick(possible) if possible and chance(0.2) else ""
        negative = chance(0.3)
    special = pick(["nan", "inf", "-inf"]) if data in ("float", "real") and chance(0.2) else ""
    numbers = pick([2, 3, 1, 0, 2, 3]), pick([2, 3, 4, 5, 8, 9, 11, 1, 0]), pick(range(50))
    return Call(sizes, layouts, overlap, special, negative, chance(0.04), *numbers)


def _laid_out(data, layout):
    if layout == "fortran":
        return np.asfortranarray(data)
    if layout == "c":
        return data
    room = np.zeros([2 * extent + 1 for extent in data.shape], data.dtype)
    step = {"stepped": 2, "reversed": -1, "padded": 1}[layout]
    view = room[(slice(None, None, step),) * data.ndim][tuple(map(slice, data.shape))]
    view[...] = data
    return view


def _overlap(arrays, how):
    """Makes one argument share memory with another."""
    one, other = _OVERLAPS[how]
    array = arrays[one]
    if how == "shifted":
        line = np.concatenate([array, np.ones(1, array.dtype)])
        arrays[one], arrays[other] = line[1:], line[:-1]
    elif how == "column":
        arrays[other] = array[:, -1] if len(array) else array.reshape(0)
    else:
        arrays[other] = array.T if how == "transposed" else array


def _elements(rng, shape, dtype, data, special):
    if data == "real":
        values = rng.standard_normal(shape)
    elif data == "bool":
        values = rng.random(shape) < rng.choice([0.1, 0.5, 0.9])
    else:
        values = rng.integers(0 if dtype[0] == "u" else -6, 7, shape)
        values = values + 1j * rng.integers(-6, 7, shape) if data == "complex" else values
    values = values.astype(dtype)
    if special and values.size:
        values.flat[rng.integers(values.size)] = float(special)
    return values


def arguments(parameters, data, dtypes, call):
    """The same call always gives equal arguments, in memory of their own."""
    rng, sizes = np.random.default_rng([call.seed, *call.sizes.values()]), call.sizes
    starts = np.cumsum([0, *rng.choice([0, 1, 2, 3, 9, 20], sizes["n"]) * (sizes["m"] > 0)])
    arrays = {}
    for name, dtype in dtypes.items():
        if name == "starts":
            values = starts.astype(dtype)
        elif name in _INTEGER_ARRAYS:
            extent = "n" if name == "into_n" else "m"
            count = starts[-1] if name == "columns" else sizes[OTHER[extent]]
            low, high = -sizes[extent] * call.negative, max(sizes[extent], 1) + call.beyond
            values = rng.integers(low, high, count).astype(dtype)
        else:
            shape = [starts[-1]] if name == "entries" else [sizes[e] for e in SHAPES[name]]
            values = _elements(rng, shape, dtype, data, call.special)
        arrays[name] = _laid_out(values, call.layouts.get(name, "c"))
    if call.overlap:
        _overlap(arrays, call.overlap)
    w = 2 + call.seed % 3
    w = {"real": w / 7, "int": w, "bool": w}.get(data, float(w))
    named = {**arrays, "k": call.k, "steps": call.steps, "w": w}
    return tuple(named[name] for name in parameters)
