"""Vector loops agree with NumPy for every type, length, stride and size of vector."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest

from tests.support import assert_same, normal
from tests.transforms.compiled import matches
from tuner import pipeline
from tuner.runtime import host, toolchain
from tuner.runtime.kernel import Failed, Kernel
from tuner.transforms import recipe
from tuner.transforms.steps import AsWritten, Fuse, Parallelise, Prefetch, Stream, Vectorise

LENGTHS = (2, 3, 7, 8, 9, 31, 33, 64, 131)
FLOATS = ["float32", "float64"]
COMPLEX = ["complex64", "complex128"]


@pytest.fixture(params=[16, 32, 64])
def every_size(request, monkeypatch):
    """A size that the processor lacks takes the helpers' portable forms."""
    machine = replace(host.machine(), vector_bytes=request.param)
    monkeypatch.setattr(host, "machine", lambda: machine)


def numbers(dtype, *shape, seed=0, special=True):
    rng = np.random.default_rng([seed, *shape])
    kind = np.dtype(dtype).kind
    if kind == "b":
        return rng.random(shape) < 0.5
    if kind == "c":
        parts = numbers(np.finfo(dtype).dtype, *shape, 2, seed=seed, special=special)
        return parts.view(dtype)[..., 0].copy()
    if kind == "f":
        odd = [np.nan, np.inf, -np.inf, 0.0, -0.0, 0.5, -2.5, 1e30]
        values = rng.integers(-40, 40, shape) / 4
        rare = rng.choice(odd, shape)
    else:
        odd = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
        values = rng.integers(-40, 40, shape).astype(dtype)
        rare = rng.choice(odd, shape)
    return np.where(special & (rng.random(shape) < 0.2), rare, values).astype(dtype)


def built(function, args, step=None, math="safe"):
    prepared = pipeline.prepare(function, args, math=math)
    steps = (Fuse(), *(step if isinstance(step, tuple) else [step or Vectorise("unit")]))
    bodies = [recipe.adapt(steps, s, host.machine())[1] for s in prepared.subgraphs]
    source = pipeline.emit(prepared, bodies)
    assert toolchain.VECTOR_MARK in source
    return Kernel(toolchain.build(source), prepared.interface), source


def check(function, make, step=None, exact=True, lengths=LENGTHS):
    kernel, source = built(function, make(50), step)
    for n in lengths:
        ours, theirs = make(n), make(n)
        with np.errstate(all="ignore"):
            assert_same(kernel(ours), function(*theirs), exact=exact, where=f"length {n}")
        assert_same(ours, theirs, exact=exact, where=f"arguments of length {n}")
    return source


def pair(dtype, **options):
    return lambda n: (numbers(dtype, n, **options), numbers(dtype, n, seed=1, **options))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "int64"])
def test_integer_operations(dtype):
    def operations(a, b):
        return (
            *(a * b - a + 3, -a ^ ~b, a // b, a % b, a // 4, a % 8, a // 7),
            *(a << b, a >> b, a << 3, a >> 2, np.abs(a), np.sign(a)),
            *(np.minimum(a, b), np.where(a > b, a, b & 5), (a <= b) != (b == 1)),
        )

    check(operations, pair(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_operations(every_size, dtype):
    def operations(a, b):
        return (
            *(a / b - a * 3, np.sqrt(a), np.abs(-a), np.copysign(a, b), np.sign(a), a % b),
            *(np.minimum(a, b), np.maximum(a, b), np.fmin(a, b), np.fmax(a, b)),
            *(np.floor(a), np.ceil(a), np.trunc(a), np.rint(a), np.where(a < b, a, 2)),
            *(np.isnan(a), np.isinf(a) | ~np.isfinite(b), np.signbit(a), (a > 0) < (b > 0)),
        )

    check(operations, pair(dtype))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_operations(every_size, dtype):
    def operations(a, b):
        a += b
        return a * b - a, a / b, a**2, np.conj(-a), np.abs(a), a == b, np.sqrt(a), (a * b).sum()

    check(operations, pair(dtype, special=False), exact=False)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "uint32", "int64", "uint64", *FLOATS])
def test_conversions(dtype):
    def conversions(a, b):
        small = a.astype(np.int8), a.astype(np.uint16), a.astype(np.int32), a.astype(np.uint32)
        wide = a.astype(np.int64), a.astype(np.uint64), b.astype(np.complex64)
        return *small, *wide, b.astype(np.float32), b.astype(np.float64), b.astype(bool)

    def make(n):
        a = numbers(dtype, n, special=dtype not in FLOATS)
        return np.abs(a) if dtype in FLOATS else a, numbers(dtype, n, seed=1)

    check(conversions, make)


@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
def test_strides(every_size, dtype):
    def strided(a, out, b):
        for i in range(len(out)):
            out[i] = a[2 * i] + a[3 * i + 2] - a[4 * len(out) - 1 - i] + a[4 * i + 3]
            b[3 * i + 1] += a[4 * len(out) - 1 - 2 * i]
            b[len(b) - 1 - i] = a[i] + a[i * i % len(a)]

    check(strided, lambda n: tuple(numbers(dtype, k * n, seed=k) for k in (4, 1, 5)))


@pytest.mark.parametrize(("dtype", "vectors"), [("uint8", 1), ("float32", 3), ("float64", 1)])
def test_reductions(every_size, dtype, vectors):
    def reductions(a, b):
        return a.min(), a.max(), a.argmin(), a.argmax(), (a > 0).all(), (b > 9).any(), b.sum()

    def make(n):
        return numbers(dtype, n, special=n % 2), numbers(dtype, n, special=False)

    check(reductions, make, Vectorise("unit", vectors), lengths=(*LENGTHS, 5000))


@pytest.mark.parametrize("masks", [False, True])
def test_lanes_that_are_masked_out_touch_nothing(every_size, masks):
    def guarded(x, where, table, out):
        total = np.float64(0)
        for i in range(len(x)):
            if 0 <= where[i] < len(table):
                out[i] += table[where[i]]
                total += x[i]
            elif x[i] > 0:
                out[i] = math.floor(x[i] / 2)
        return total

    def make(n):
        x, out = pair("float64", special=False)(n)
        return x, numbers("int64", n), np.arange(17.0), out

    check(guarded, make, Vectorise("unit", masks=masks))


def test_an_element_that_is_written_twice_or_read_back():
    def chained(a, b):
        for i in range(len(b)):
            a[2 * i] = b[i] + 1
            a[2 * i + 1] = a[2 * i] * 2
            a[2 * i] = a[2 * i + 1] - a[2 * i]
            b[i] = a[2 * i]

    check(chained, lambda n: (numbers("float64", 2 * n), numbers("float64", n)))


def test_a_wrong_index_is_caught_before_it_is_used():
    def looked_up(table, where):
        out = np.empty(len(where))
        for i in range(len(where)):
            out[i] = table[where[i] * where[i] % 1000]
        return out

    table, where = np.arange(50.0), np.arange(40) % 7
    kernel, _ = built(looked_up, (table, where))
    assert_same(kernel((table, where)), looked_up(table, where))
    where[21] = 30
    with pytest.raises(Failed):
        kernel((table, where))


@pytest.mark.parametrize("first", [(), (Parallelise("free", "dynamic", 4),)])
def test_lanes_leave_a_while_loop_at_their_own_time(every_size, first):
    def escape(c, out):
        total = 0.0
        for i in range(len(c)):
            z, n = 0j, 0
            while n < 30 and z.real * z.real + z.imag * z.imag < 4:
                z = z * z + c[i]
                n += 1
            out[i] = n
            total += n / 2
        return total

    def make(n):
        return np.linspace(-2.1 - 0.3j, 0.6 + 0.9j, n), np.zeros(n, np.int32)

    source = check(escape, make, (*first, Vectorise("outer", 1 + 2 * len(first))))
    assert "_any(inside" in source


def test_lanes_break_continue_and_return(every_size):
    def first_divisor(k):
        for d in range(2, 12):
            if d == 5 or k % 11 == d:
                continue
            for power in range(1, 6):
                if d * power > k:
                    break
                if d * power == k:
                    return d
        return -1

    def divisors(a, seen):
        for i in range(len(a)):
            if a[i] != 12:
                a[i] = first_divisor(a[i])
            for step in range(9):
                if step > a[i]:
                    break
                seen[step, i] += 1

    def make(n):
        return numbers("int64", n), np.zeros((9, n))

    assert "_any(inside" in check(divisors, make, Vectorise("outer"))


@pytest.mark.parametrize("dtype", FLOATS)
def test_transposed_blocks(every_size, dtype):
    def turned(a, b, c):
        for i in range(len(b) // 16):
            for j in range(len(a)):
                for k in (0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15):
                    b[16 * i + k, j] = a[j, 16 * i + k] + 1
                    c[j, 16 * i + k] = b[16 * i + k, j] * 2

    def make(n):
        return numbers(dtype, n, 35), np.zeros((35, n), dtype), np.zeros((n, 35), dtype)

    source = check(turned, make, Vectorise("inner"))
    assert "_transpose(group" in source


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_interleaved_stores(every_size, dtype):
    def woven(a, two, three):
        for i in range(len(a)):
            two[2 * i + 1], two[2 * i] = a[i], a[i] + 1
            three[3 * i], three[3 * i + 1], three[3 * i + 2] = a[i] * 2, a[i] * a[i], 7

    source = check(woven, lambda n: tuple(numbers(dtype, k * n) for k in (1, 2, 3)))
    assert "_weave_3(" in source


def test_python_integers_are_narrowed_only_where_they_fit():
    def mixed(a, b, small, large):
        for i in range(len(a)):
            gap = abs(3 * int(a[i]) - 200 * int(b[i]))
            small[i] = min(gap // 4 + 7, 9000) if gap > 50 else gap
            large[i] = int(b[i]) * int(b[i]) * 70_000 - gap

    def make(n):
        return numbers("int16", n), numbers("uint8", n), np.zeros(n), np.zeros(n, np.int64)

    assert re.search(r"tn_i32x\d+_absolute", check(mixed, make))


@pytest.mark.parametrize("dtype", ["int32", "float64"])
def test_streaming_stores_at_every_alignment(every_size, dtype):
    def filled(a, first, second):
        first[:] = a * 3
        second[:] = a - 1

    def make(n):
        room = np.zeros((2, n + 16), dtype)
        return numbers(dtype, n), room[0, n % 16 :][:n], room[1, n % 3 :][:n]

    steps = Vectorise("unit"), Stream()
    assert "_stream(" in check(filled, make, steps, lengths=(*LENGTHS, *range(100, 116)))


def test_what_is_read_again_is_not_streamed():
    def doubled(a):
        a *= 2

    assert "_stream(" not in check(
        doubled, lambda n: (numbers("float64", n),), (Vectorise("unit"), Stream())
    )


def test_only_panels_are_prefetched():
    def sweep(a, b):
        for j in range(a.shape[1]):
            for i in range(1, len(a)):
                a[i, j] = a[i - 1, j] / 2 + b[i, j]

    def make(n):
        return numbers("float64", 9, n), numbers("float64", 9, n, seed=1)

    panels = AsWritten(), Vectorise("outer"), Prefetch(64)
    assert "__builtin_prefetch(" in check(sweep, make, panels)
    assert "__builtin_prefetch(" not in check(sweep, make, (Vectorise("unit"), Prefetch()))


def test_a_row_that_is_read_many_times_is_gathered_once():
    def distances(points, centres):
        return ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=-1)

    def make(n):
        return numbers("float64", n, 19, special=False), numbers("float64", 21, 19, special=False)

    assert re.search(r"\*\)\(&row\w*\[", check(distances, make, Vectorise("outer")))


def test_limits_at_the_ends_of_the_integers():
    def between(a, low, high):
        out = np.zeros(len(a))
        for i in range(len(a)):
            if i >= low:
                out[i] += a[i]
        for i in range(len(a)):
            if i > high:
                out[i] += 2 * a[i]
        for i in range(min(low, len(a))):
            out[i] += 1
        return out

    sizes = [(20, 30), (-(2**63), 2**63 - 1), (2**63 - 1, -(2**63))]
    assert matches(
        between, lambda *ends: (normal(50), *ends), sizes, (Vectorise("unit"),), speculate=False
    )


def test_windows_that_might_be_cut_short_or_broadcast():
    def lagged(x, starts, width):
        out = np.zeros(len(starts))
        for k in range(len(starts)):
            out[k] = np.sum((x[:width] - x[abs(starts[k] * 2) :][:width]) ** 2)
        return out

    def arguments(last):
        return normal(61), np.array([0, 3, last]), 20

    assert matches(
        lagged, arguments, [(9,), (30,)], (Vectorise("unit"),), "safe", False, rtol=1e-12
    )


def rows_scaled(a, b):
    for i in range(len(a)):
        for j in range(a.shape[1]):
            old = a[i, j]
            a[i, j] += old * b[i, j]
            b[i, j] = old - b[i, j]


def row_from_any_row(a, b):
    for i in range(len(a)):
        for j in range(a.shape[1]):
            a[i, j] += 1
            b[i, j] += a[1, j]


@pytest.mark.parametrize("function", [rows_scaled, row_from_any_row])
@pytest.mark.parametrize("dtype", [np.float64, np.int16])
def test_the_last_vector_of_a_row_that_is_updated_in_place(function, dtype):
    def make(n):
        return tuple((9 * normal(23, n + 1, seed=k)).astype(dtype)[:, :n] for k in range(2))

    check(function, make, lengths=range(2, 40))


@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_sums_and_products_stay_interleaved(dtype, every_size):
    def turned(a, b):
        w = a[0]
        for i in range(1, len(a)):
            t = w * a[i] - np.conj(b[i]) * a[i]
            b[i] += -t * w
            a[i] = t + t**2

    source = check(turned, pair(dtype, special=False), exact=False)
    assert "factor" in source and "_load(" not in source


@pytest.mark.parametrize("dtype", FLOATS)
def test_both_sides_of_a_triangular_mask_take_vectors(dtype):
    def masked(a, k):
        rows, columns = np.arange(len(a))[:, None], np.arange(len(a))
        return np.where(columns <= rows + k, a + 1, a * 2)

    for k in (-5, 0, 11):
        source = check(masked, lambda n: (numbers(dtype, n, n), k))  # noqa: B023
        assert source.count(toolchain.VECTOR_MARK) == 2


@pytest.mark.parametrize("dtype", COMPLEX)
def test_a_magnitude_is_compared_without_a_root(dtype, every_size):
    def sides(z, radius):
        return abs(z) < radius, abs(z * 1) >= radius

    def points(n):
        z = numbers(dtype, n)
        z[::5], z[1::7], z[2::9] = 3 + 4j, 1e-30, complex(np.inf, np.nan)
        return z

    kernel, source = built(sides, (points(50), 5.0))
    assert "_excess(" in source
    for radius in (5.0, 0.0, -1.0, 2e-30, 2e30, np.inf, np.nan):
        with np.errstate(all="ignore"):
            assert_same(kernel((points(131), radius)), sides(points(131), radius), exact=True)


def neighbouring_rows(a, b):
    b[1:-1] += a[2:] * a[:-2]


def from_the_row_above(a, b):
    for i in range(1, len(a)):
        b[i] = b[i - 1] + a[i]


def times_a_column(a, b):
    b[:] = a * a[:, :1]


def plus_the_column_number(a, b):
    for i in range(len(a)):
        for j in range(a.shape[1]):
            b[i, j] = a[i, j] + j


def parts_of_rows(a, b):
    b[:, 1:] = 2 * a[:, 1:]


@pytest.mark.parametrize(
    "function",
    [neighbouring_rows, from_the_row_above, times_a_column, plus_the_column_number, parts_of_rows],
)
def test_rows_are_joined_only_if_nothing_tells_them_apart(function):
    source = check(function, lambda n: (normal(21, n), normal(21, n, seed=1)), lengths=range(2, 20))
    assert source.count("for (int64_t i") == (function is not neighbouring_rows)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_long_chain_runs_in_stages(dtype, every_size):
    def chained(a, b):
        total = 0.0
        for i in range(len(a)):
            j, positive = len(a) - 1 - i, a[i] > 0
            x = np.exp(-abs(a[i]) / 3)
            a[i] = x
            y = np.log(1 + x * x + abs(b[j]))
            total += np.tanh(y / 7 + a[i]) if positive else x
        return np.float32(total), np.sin(np.exp(-a * a) / 2 + 1) * b

    lengths = (*LENGTHS, 1024, 2061)
    assert "passed" in check(chained, pair(dtype, special=False), exact=False, lengths=lengths)
