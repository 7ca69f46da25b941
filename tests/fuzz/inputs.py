"""Awkward arguments for the random programs: empty, strided, overlapping, with NaN."""

import random

import numpy as np

from tests.fuzz.programs import ARRAYS, INDICES, LONGEST, OTHER

_EXTENTS = (2, 3, 4, 5, 7, 8, 9, 11, 16, 17, 19, 24, 33, LONGEST)
_INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "int64", "int64")
_LAYOUTS = ("c",) * 8 + ("fortran", "stepped", "reversed", "padded")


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


def _overlap(arrays, style):
    """Makes one argument share memory with another."""
    how = style.choice(["same", "transposed", "shifted", "column"])
    if how == "same":
        arrays["b"] = arrays["a"]
    elif how == "transposed":
        arrays["c"] = arrays["a"].T
    elif how == "shifted":
        line = np.concatenate([arrays["x"], np.ones(1, arrays["x"].dtype)])
        arrays["x"], arrays["z"] = line[1:], line[:-1]
    elif len(arrays["q"]):
        arrays["z"] = arrays["q"][:, -1]


def arguments(seed, call, floats):
    """Calls differ in sizes and values, and now and then in layout, but never in their types."""
    types, values = random.Random(f"types {seed}"), random.Random(f"values {seed} {call}")
    style = random.Random(f"style {seed} {call if values.random() < 0.2 else 0}")
    rng = np.random.default_rng([seed, call])
    choices = ("float64", "float64", "float32") if floats else _INTEGERS
    usual, mixed = types.choice(choices), types.random() < (0.3 if floats else 0.1)
    sizes = {name: values.choice(_EXTENTS if values.random() < 0.93 else (0, 1)) for name in "nm"}
    plain, special = style.random() < 0.5, floats and values.random() < 0.2
    arrays = {}
    for name, extents in ARRAYS.items():
        dtype = types.choice(choices) if mixed else usual
        data = rng.integers(0 if dtype[0] == "u" else -6, 7, [sizes[e] for e in extents])
        data = data.astype(dtype)
        if special and data.size:
            data.flat[rng.integers(data.size)] = values.choice([np.nan, np.inf, -np.inf, 0])
        arrays[name] = _laid_out(data, "c" if plain else style.choice(_LAYOUTS))
    if style.random() < 0.15:
        _overlap(arrays, style)
    for extent, name in INDICES.items():
        low = -sizes[extent] if style.random() < 0.3 else 0
        high = max(sizes[extent], 1) + (values.random() < 0.04)
        dtype = types.choice(["int64", "int32"])
        arrays[name] = rng.integers(low, high, sizes[OTHER[extent]]).astype(dtype)
    return (
        *arrays.values(),
        values.choice([0, 1, 2, 2, 3, 3]),
        (float if floats else int)(2 + call),
    )
