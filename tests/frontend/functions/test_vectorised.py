import math

import numpy as np
import pytest

from tests.support import agree, normal
from tuner import Unsupported, pipeline

ERF = np.vectorize(math.erf)


def ramp(x, knee):
    return 0 if x < knee else x


def test_vectorised_functions_broadcast():
    def applied(a, v):
        return ERF(a), ERF(v[0]), np.vectorize(ramp, otypes=[float])(a, v)

    agree(applied, lambda: (normal(3, 4), normal(4, seed=1)))


@pytest.mark.parametrize("function", [ramp, lambda x, knee: max(0, x)])
def test_a_dtype_that_depends_on_the_first_element_is_refused(function):
    with pytest.raises(Unsupported):
        pipeline.prepare(lambda v: np.vectorize(function)(v, 0.0), (normal(4),))


@pytest.mark.parametrize("terms", [1, 5])
def test_orthogonal_series(terms):
    def series(x, c):
        return (
            np.polynomial.chebyshev.chebval(x, c),
            np.polynomial.legendre.legval(x, c),
            np.polynomial.hermite.hermval(x[0], c),
            np.polynomial.hermite_e.hermeval(x, c),
        )

    agree(series, lambda: (normal(6), normal(terms, seed=1)))


@pytest.mark.parametrize("n", [0, 1, 9])
def test_bessel_windows(n):
    agree(lambda n, v: (np.kaiser(n, v[0]), np.i0(v), np.i0(n)), lambda: (n, normal(3)), exact=True)
