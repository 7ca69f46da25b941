"""What is done to the array IR before it is lowered."""

import numpy as np
import pytest

import tuner
from tests.support import agree, normal
from tests.transforms.compiled import matches
from tuner import pipeline
from tuner.transforms.printer import show_program
from tuner.transforms.steps import Fuse, Parallelise

SHIFTS = np.array([0, 1, -1])


def shown(function, *args):
    return show_program(pipeline.prepare(function, args).array_program)


def streamed(f):
    out = np.empty_like(f)
    for q in range(len(SHIFTS)):
        out[q] = np.roll(f[q], SHIFTS[q])
    return out


def test_small_extents_of_large_arrays_are_guarded_constants():
    def lengths(p):
        return np.sqrt((p * p).sum(axis=1))

    assert "over k < 3" in shown(lengths, normal(200, 3))
    assert "over k < p_n1" in shown(lengths, normal(20, 3))
    compiled = tuner.jit(lengths, strict=True)
    for width in (3, 2, 5, 6, 3):
        agree(lengths, lambda: (normal(200, width),), compiled=compiled)  # noqa: B023


def test_a_stride_is_a_constant_but_a_number_of_steps_is_not():
    def pooled(x, stride, steps):
        for _ in range(steps):
            for i in range(len(x) // stride):
                x[i] += x[i * stride]

    text = shown(pooled, normal(300), 2, 3)
    assert "guard stride == 2" in text and "steps == 3" not in text


def test_a_global_table_is_looked_up_and_guarded(monkeypatch):
    assert "guard SHIFTS[2] == -1" in shown(streamed, normal(3, 100))
    compiled = agree(streamed, lambda: (normal(3, 100),), exact=True)
    monkeypatch.setitem(globals(), "SHIFTS", np.array([2, 1, -1]))
    agree(streamed, lambda: (normal(3, 100),), compiled=compiled, exact=True)


def test_masks_are_not_compacted():
    def rained(a, b):
        wet = a > b
        amount = (a[wet] - b[wet]) / (2 + b[wet] ** 2)
        a[wet] -= amount
        return amount.sum(), b[wet].max(), b[a < 0].mean()

    def arguments():
        a = normal(9, 7)
        a[0, 0] = np.nan
        return a, normal(9, 7, seed=1)

    assert "filled" not in shown(rained, *arguments())
    agree(rained, arguments)


@pytest.mark.parametrize("last", [-1.0, 1.0])
def test_positions_outside_a_mask_are_never_loaded(last):
    def following(a, far):
        (at,) = np.nonzero(a > 0)
        return a[at + 1].sum() + a[far[at]].sum()

    def arguments():
        a = np.append(normal(30), last)
        return a, np.where(a > 0, 3, 1 << 40)

    agree(following, arguments, raises=IndexError if last > 0 else None)


def test_a_compact_result_is_still_made():
    def positive(a):
        return a[a > 0] * 2, a[a > 0].sum()

    agree(positive, lambda: (normal(40),))


def test_a_reduction_is_repeated_only_if_its_data_changed():
    def twice(a):
        return a.sum() + a.sum()

    def around_a_write(a):
        before = a.sum()
        a[:] += 1
        return a.sum() - before

    assert shown(twice, normal(9)).count("reduce") == 1
    assert shown(around_a_write, normal(9)).count("reduce") == 2
    agree(around_a_write, lambda: (normal(9),))


def test_equal_results_stay_distinct_arrays():
    agree(lambda a: (a.sum(axis=0), a.sum(axis=0), a + 1, a + 1), lambda: (normal(4, 5),))


def test_argmin_needs_no_check_as_an_index():
    def least(d):
        return d[np.arange(len(d)), d.argmin(axis=1)]

    assert "check" not in shown(least, normal(5, 4))
    agree(least, lambda: (normal(5, 4),), exact=True)


def test_views_that_split_axes_are_seen_through():
    def pooled(x):
        y = np.abs(x * x.real + 1j).reshape(len(x) // 2, 2, -1)
        return y.max(axis=1)

    compiled = agree(pooled, lambda: (normal(6, 5) + 1j,))
    agree(pooled, lambda: (normal(5, 4) + 1j,), compiled=compiled)
    assert "alias" not in shown(
        lambda z: (z + 1).reshape(len(z) // 2, 2).sum(1).imag * 2, normal(6) + 1j
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_a_small_window_is_one_expression(dtype):
    def pooled(x):
        y = np.maximum(x - 1, 0).reshape(len(x) // 2, 2, x.shape[1] // 2, 2, x.shape[2])
        return y.max(axis=(1, 3)), y.min(axis=(1, 3)), y.sum(axis=(1, 3))

    def image():
        x = (4 * normal(18, 22, 19)).round().astype(dtype)
        x.flat[::37] = np.nan if dtype == np.float32 else -5
        return (x,)

    assert "maximum over" not in shown(pooled, *image())
    agree(pooled, image, exact=True)


@pytest.mark.parametrize("dtype", [np.float64, np.complex64])
def test_a_small_transposed_operand_is_turned_first(dtype):
    def sandwiched(m, stack):
        return m @ stack @ m.conj().T, stack @ stack.transpose(0, 2, 1)

    def matrices():
        unit = dtype(1 + 2j if dtype == np.complex64 else 1)
        return normal(6, 7).astype(dtype) * unit, normal(40, 7, 7).astype(dtype) * unit

    assert "turned" in shown(sandwiched, *matrices())
    agree(sandwiched, matrices)


def test_an_array_that_is_remade_in_other_shapes_ends_in_the_last():
    def folded(x, passes):
        y = x.reshape(1, len(x))
        for _ in range(passes):
            half = y.shape[1] // 2
            turn = np.exp(1j * np.arange(len(y)))[:, None]
            y = np.concatenate((y[:, :half] + turn * y[:, half:], y[:, :half] - y[:, half:]))
        return y

    compiled = tuner.jit(folded, strict=True)
    for passes in (5, 6, 1):
        agree(folded, lambda: (normal(64) * (1 + 2j), passes), compiled=compiled)  # noqa: B023


def test_a_product_with_very_few_long_rows_is_one_expression():
    def mixed(weights, rows):
        return weights @ rows

    assert "over k" not in shown(mixed, normal(2, 3), normal(3, 301))
    agree(mixed, lambda: (normal(2, 3), normal(3, 301)))


def test_a_size_that_each_column_works_out_stays_a_scalar():
    def running_counts(bins):
        out = np.empty((bins.shape[1], 20))
        for column in range(bins.shape[1]):
            out[column] = np.cumsum(np.bincount(bins[:, column], minlength=20))
        return out

    def arguments(rows):
        return (np.random.default_rng(0).integers(20, size=(rows, 28), dtype=np.uint8),)

    matches(running_counts, arguments, [(50,)], (Fuse(), Parallelise("free")))
