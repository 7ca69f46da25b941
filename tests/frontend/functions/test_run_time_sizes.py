"""Rows inside loops and branches, on arrays whose sizes are known only at run time."""

import numpy as np

from tests.frontend.functions.samples import check, sample


def test_statistics_of_masked_values():
    def f(x):
        y = x[x > 0]
        return (
            *(np.median(y), np.percentile(y, 20), np.histogram(y, 3), np.unique(y), np.gradient(y)),
            *(np.pad(y, 2, "reflect"), np.tile(y, 2), np.cov(y), np.linalg.norm(y), np.fft.rfft(y)),
            *(np.convolve(y, [1, 2], "same"), np.linspace(0, 1, len(y)), np.array_split(y, 2)),
        )

    compiled = check(f, sample("float64", 12))
    check(f, sample("float64", 31, seed=1), compiled=compiled)


def test_growing_slices_in_a_loop():
    def f(x, m):
        out = np.zeros((len(x), 9))
        for k in range(2, len(x)):
            y, block = x[:k], m[:k, :k]
            out[k, :3] = np.median(y), np.trapezoid(y), np.interp(0.5, np.sort(y), y)
            out[k, 3:6] = np.trace(block), np.tril(block, k - 3).sum(), np.linalg.solve(block, y)[0]
            out[k, 6:8] = np.einsum("i,ij,j", y, block, y), np.append(y, k).std()
            out[k, 8] = np.pad(y, k, "edge").mean() + np.diag(block, k - 3).sum()
        return out

    check(f, sample("float64", 6), sample("float64", 6, 6))


def test_a_convolution_whose_shorter_operand_changes():
    def f(x):
        return [np.convolve(x[:k], x[:3], "same").sum() for k in range(3, len(x))]

    check(f, sample("float64", 7))
