"""Plain-NumPy functions that each exercise one known kind of miscompilation.

CASES[name] = (function, builder); builder() returns a fresh argument tuple.
The oracle is the undecorated function under NumPy 2. Compare the return value
AND every argument after the call, including dtype, shape and NaN positions.
Call builder() once per run: copying its result loses aliasing and strides.

EXACT     cases to compare bit for bit; a tolerance would hide their fault.
RAISES    other inputs, for which the original raises and so must the product.
"""

import numpy as np

GAIN = 1.5
TAPS = np.array([0.25, 0.5, 0.25])


# ---- overlap, aliasing, views


def overlap_shift(g):
    g[1:, :] += g[:-1, :]
    g[:, 2:] = 0.5 * (g[:, :-2] + g[:, 1:-1])


def aliased_args(dst, src):
    for i in range(dst.shape[0]):
        dst[i] = 0.5 * src[i] + 1.0


def view_vs_copy(m):
    kept = m[0] * 1.0
    live = m[0]
    flat = m.ravel()
    for k in range(flat.shape[0]):
        flat[k] += 2.0
    return live - kept


def inplace_accumulate(state, force, dt):
    for i in range(state.shape[0]):
        state[i] += dt * force[i]


# ---- indexing and layout


def negative_index(ring, lag):
    out = np.empty_like(ring)
    for i in range(ring.shape[0]):
        out[i] = ring[i - lag] - 2.0 * ring[-1 - i]
    return out


def checked_gather(table, where):
    out = np.empty(where.shape[0])
    for i in range(where.shape[0]):
        out[i] = 2.0 * table[where[i]]
    return out


def fortran_order(f, c):
    out = np.empty_like(f)
    for i in range(f.shape[0]):
        for j in range(f.shape[1]):
            out[i, j] = f[i, j] - c[i, j] * j
    return out, f.reshape(f.size) + 1.0


def strided_view_args(out, mat, vec):
    for i in range(mat.shape[0]):
        for j in range(mat.shape[1]):
            out[i] += mat[i, j] * vec[j]


def broadcast_size1(cube, col, row):
    out = np.empty_like(cube)
    for k in range(cube.shape[0]):
        out[k] = cube[k] * col + row
    return out


def scatter_duplicates(once, each, where, w):
    once[where] += w  # a repeated index keeps only its last update
    np.add.at(each, where, w)  # a repeated index keeps all of them


# ---- integers, booleans, dtypes


def floordiv_mod_negative(num, den):
    quo = np.empty_like(num)
    rem = np.empty_like(num)
    for i in range(num.shape[0]):
        quo[i] = num[i] // den[i]
        rem[i] = num[i] % den[i]
    return quo, rem


def narrow_int_wrap(p, q, counts):
    blend = (p + q) // 2  # the uint8 sum wraps before it is halved
    grew = counts + 1000 > counts  # false where int32 wraps
    return blend, grew


def scalar_changes_type(m):
    out = np.empty(m.shape[0])
    for i in range(m.shape[0]):
        total = 0
        for j in range(m.shape[1]):
            total += m[i, j]
        out[i] = total
    return out


def float32_weak_scalar(x, py_scale, np_scale):
    hits = 0
    for i in range(x.shape[0]):
        if x[i] == 0.1:  # compared in float32
            hits += 1
    return x * py_scale, x * np_scale, hits  # float32, float64, int


# ---- floating point


def float32_long_sum(x):
    return (x * x).sum()


def rounding_residual(big, small):
    lost = np.empty_like(big)
    for i in range(big.shape[0]):
        s = big[i] + small[i]
        lost[i] = small[i] - (s - big[i])
    return lost


def nan_max(m):
    top = np.empty(m.shape[0])
    at = np.empty(m.shape[0], dtype=np.int64)
    builtin = np.empty(m.shape[0])
    for i in range(m.shape[0]):
        top[i] = m[i].max()
        at[i] = m[i].argmax()
        builtin[i] = max(m[i, 0], m[i, 1])  # depends on operand order
    return top, at, builtin, np.minimum(m, 0.0)


# ---- loops and reductions


def empty_input(m):
    total = np.empty(m.shape[1])
    for j in range(m.shape[1]):
        total[j] = m[:, j].sum()
    low = np.empty(m.shape[0])
    for i in range(m.shape[0]):
        low[i] = m[i].min()
    return total, low, m[1:] - m[:-1]


def loop_var_after(v):
    for i in range(0, v.shape[0], 3):
        t = v[i] * 2.0
        v[i] = t
    return i, t


def histogram_race(labels, bins):
    counts = np.zeros(bins, dtype=np.int64)
    for i in range(labels.shape[0]):
        counts[labels[i]] += 1
    return counts


def lookalike_reductions(v):
    balance = 100
    flip = 0
    decay = 1 << 40
    for i in range(v.shape[0]):
        balance = balance - v[i]  # a true reduction, combined with +
        flip = v[i] - flip  # not a reduction
        decay = decay // 2 + v[i]  # not a reduction
    return balance, flip, decay


def fusion_dependency(v):
    n = v.shape[0]
    energy = np.zeros(n)
    out = np.zeros(n)
    total = 0.0
    for i in range(n):
        energy[i] = v[i] * v[i]
        total += energy[i]
    for i in range(n):
        out[i] = energy[(i + 1) % n] / total
    return out


def tile_remainder(g, sweeps):
    for _ in range(sweeps):
        for i in range(1, g.shape[0]):
            for j in range(g.shape[1] - 1):
                g[i, j] += 0.25 * (g[i - 1, j + 1] - g[i, j + 1])


# ---- state outside the arguments


def captured_global(v):
    out = np.zeros_like(v)
    for i in range(v.shape[0] - 2):
        for k in range(3):
            out[i] += GAIN * TAPS[k] * v[i + k]
    return out


def soften(x):
    return x / (1.0 + x * x)


def edited_helper(v):
    out = np.empty_like(v)
    for i in range(v.shape[0]):
        out[i] = soften(v[i])
    return out


def default_args(v, scale=2, shift=0.5, *, floor=None):
    out = np.empty(v.shape[0])
    for i in range(v.shape[0]):
        out[i] = v[i] * scale + shift
        if floor is not None and out[i] < floor:
            out[i] = floor
    return out


def fork_after_parallel(m):
    out = np.empty_like(m)
    for i in range(m.shape[0]):
        out[i] = np.sqrt(m[i] * m[i] + 1.0)
    return out


def concurrent_calls(m):
    squared = m * m
    out = np.empty(m.shape[0])
    for i in range(m.shape[0]):
        out[i] = squared[i].sum() - squared[-1 - i, 0]
    return out


# ---- inputs


def _make(build):
    return build(np.random.default_rng(0))


def _normal(*shapes):
    return _make(lambda r: tuple(r.standard_normal(s) for s in shapes))


def _aliased():
    (base,) = _normal(5004)
    return base[1:], base[:-1]


def _strided():
    out, mat, vec = _normal(134, (80, 150), 71)
    return out[::2], mat[5:72, 3:145:2], vec[::-1]


def _fortran():
    f, c = _normal((61, 47), (61, 47))
    return np.asfortranarray(f), c


def _with_nans():
    (m,) = _normal((70, 35))
    for i in range(0, 70, 2):
        m[i, i // 2] = np.nan  # one NaN in each column position
    m[1] = -np.inf
    m[3, 7] = np.inf
    return (m,)


def _tenths():
    x = _make(lambda r: r.random(3001, dtype=np.float32))
    x[::7] = 0.1
    return x, 0.3, np.float64(0.3)


CASES = {
    "overlap_shift": (overlap_shift, lambda: _normal((67, 53))),
    "aliased_args": (aliased_args, lambda: _aliased()),
    "view_vs_copy": (view_vs_copy, lambda: _normal((41, 37))),
    "inplace_accumulate": (inplace_accumulate, lambda: (*_normal(5003, 5003), 0.125)),
    "negative_index": (negative_index, lambda: (*_normal(3001), 5)),
    "checked_gather": (
        checked_gather,
        lambda: _make(lambda r: (r.standard_normal(97), r.integers(-97, 97, 3001))),
    ),
    "fortran_order": (fortran_order, lambda: _fortran()),
    "strided_view_args": (strided_view_args, lambda: _strided()),
    "broadcast_size1": (broadcast_size1, lambda: _normal((11, 29, 31), (29, 1), (1, 31))),
    "scatter_duplicates": (
        scatter_duplicates,
        lambda: _make(
            lambda r: (np.ones(17), np.ones(17), r.integers(0, 17, 4001), r.random(4001))
        ),
    ),
    "floordiv_mod_negative": (
        floordiv_mod_negative,
        lambda: _make(
            lambda r: (r.integers(-99, 100, 3001), r.choice([-7, -2, -1, 2, 3, 8], 3001))
        ),
    ),
    "narrow_int_wrap": (
        narrow_int_wrap,
        lambda: _make(
            lambda r: (
                r.integers(0, 256, 4001, dtype=np.uint8),
                r.integers(0, 256, 4001, dtype=np.uint8),
                r.integers(2**31 - 2000, 2**31 - 1, 4001, dtype=np.int32),
            )
        ),
    ),
    "scalar_changes_type": (scalar_changes_type, lambda: _normal((53, 43))),
    "float32_weak_scalar": (float32_weak_scalar, lambda: _tenths()),
    "float32_long_sum": (
        float32_long_sum,
        lambda: _make(lambda r: (0.3 + 0.001 * r.random(1_000_003, dtype=np.float32),)),
    ),
    "rounding_residual": (
        rounding_residual,
        lambda: _make(lambda r: (1e17 * (1.0 + r.random(3001)), 1.0 + r.random(3001))),
    ),
    "nan_max": (nan_max, lambda: _with_nans()),
    "empty_input": (empty_input, lambda: (np.zeros((0, 7)),)),
    "loop_var_after": (loop_var_after, lambda: _normal(5003)),
    "histogram_race": (histogram_race, lambda: _make(lambda r: (r.integers(0, 3, 30011), 3))),
    "lookalike_reductions": (
        lookalike_reductions,
        lambda: _make(lambda r: (r.integers(1, 1000, 10007),)),
    ),
    "fusion_dependency": (fusion_dependency, lambda: _normal(5003)),
    "tile_remainder": (tile_remainder, lambda: (*_normal((37, 67)), 3)),
    "captured_global": (captured_global, lambda: _normal(2003)),
    "edited_helper": (edited_helper, lambda: _normal(3001)),
    "default_args": (default_args, lambda: _normal(3001)),
    "fork_after_parallel": (fork_after_parallel, lambda: _normal((401, 503))),
    "concurrent_calls": (concurrent_calls, lambda: _normal((401, 503))),
}

EXACT = {"float32_weak_scalar", "rounding_residual"}

RAISES = {
    "checked_gather": (IndexError, lambda: (np.ones(5), np.array([0, 4, 5, 1]))),
    "empty_input": (ValueError, lambda: (np.zeros((3, 0)),)),
    "broadcast_size1": (ValueError, lambda: _normal((2, 5, 6), (4, 1), (1, 6))),
    "loop_var_after": (UnboundLocalError, lambda: (np.zeros(0),)),
}
