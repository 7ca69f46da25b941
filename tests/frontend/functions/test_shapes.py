import numpy as np
import pytest

from tests.frontend.functions.samples import check, refused, sample


@pytest.mark.parametrize("order", "CF")
def test_views_and_reshapes(order):
    def f(a):
        return (
            *(
                np.shape(a),
                a.shape,
                np.ndim(a),
                a.ndim,
                np.size(a, 1),
                a.size,
                a.itemsize,
                a.nbytes,
            ),
            *(a.T, np.transpose(a, (1, 0, 2)), a.transpose(2, 0, 1), np.swapaxes(a, 0, -1)),
            *(a.swapaxes(0, 1), a.mT, np.moveaxis(a, (0, 1), (-1, 0)), np.expand_dims(a, (0, -1))),
            *(np.squeeze(a[:1]), a[:, :1].squeeze(1), np.broadcast_to(a[0, 0], (2, 4))),
            *(np.atleast_1d(a[0, 0, 0]), np.atleast_2d(a[0, 0]), np.atleast_3d(a[0, 0])),
            *(np.atleast_3d(a[0]), np.flip(a, (0, 2)), np.fliplr(a), np.flipud(a)),
            *(np.rot90(a), np.rot90(a, -1, (1, 2)), np.rot90(a, 2)),
            *(np.reshape(a, (6, -1)), a.reshape(4, 6, order="F"), a[:, ::2].reshape(-1)),
            *(np.ravel(a), a.ravel("F"), a.flatten(), np.roll(a, 5), np.roll(a, (1, -7), (0, 2))),
            np.lib.stride_tricks.sliding_window_view(a, (2, 3), (1, 2)),
        )

    check(f, np.asarray(sample("float64", 2, 3, 4), order=order))


@pytest.mark.parametrize("rows", [0, 4])
def test_joining_and_splitting(rows):
    def f(a, n):
        return (
            *(np.concatenate((a, a), axis=1), np.concatenate([a, n], None), np.stack((n, n), -1)),
            *(np.hstack((n, 1.5)), np.hstack((a, a)), np.vstack((a, n)), np.dstack((a, a))),
            *(np.column_stack((a.T, n)), np.append(a, 1), np.append(a, [n], axis=0)),
            *(np.split(a, 3, axis=1), np.split(n, [1, -2, 9]), np.array_split(n, 4)),
            *(np.hsplit(a, 2), np.vsplit(a, 2)),
        )

    check(f, sample("float32", rows, 6), sample("int16", 6))


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect", "symmetric"])
def test_pad(mode):
    def f(a, width, mode):
        return np.pad(a, width, mode), np.pad(a, ((0, 2), (width, 1)), mode=mode)

    compiled = None
    for shape, width in (((4, 5), 2), ((3, 1), 7)):
        compiled = check(f, sample("float64", *shape), width, mode, compiled=compiled)


def test_deleting_and_inserting():
    def f(a, k):
        return (
            *(np.delete(a, k), np.delete(a, [0, -1], 1), np.delete(a, slice(k), axis=0)),
            *(np.insert(a, k, 2.5), np.insert(a[0], -1, [7, 8]), np.insert(a, k, a[:, 0], axis=1)),
        )

    check(f, sample("int32", 3, 4), 2)


def test_pad_with_values_tile_and_repeat():
    def f(a, counts):
        return (
            np.pad(a, (1, 2), constant_values=((1, 2), (3, 4.5))),
            np.pad(a[:0], 1, constant_values=7),
            *(np.tile(a, 2), np.tile(a[0], (2, 1, 3)), np.tile(a, 0), np.repeat(a, 2)),
            *(
                a.repeat(3, axis=0),
                np.repeat(a, counts, 1),
                np.repeat(2.5, 3),
                np.repeat(a, [2], 0),
            ),
        )

    check(f, sample("int32", 2, 3), np.array([2, 0, 3]))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a.reshape(5, -1),
        lambda a: np.split(a, 2),
        lambda a: np.squeeze(a, 0),
        lambda a: np.concatenate((a, a.T)),
        lambda a: np.pad(a, -1),
        lambda a: np.repeat(a, [1, -1, 1], 0),
    ],
)
def test_shapes_that_do_not_fit_raise(function):
    check(function, sample("float64", 3, 4), raises=ValueError)


def test_other_modes_of_pad_are_refused():
    refused(lambda a: np.pad(a, 1, "empty"), sample("float64", 3))
    refused(lambda a: np.pad(a, 1, "mean", stat_length=2), sample("float64", 3))
