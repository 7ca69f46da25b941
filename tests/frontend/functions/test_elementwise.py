import numpy as np
import pytest

from tests.frontend.functions.samples import awkward, check, refused, sample

UNARY = (
    *(np.absolute, np.fabs, np.negative, np.positive, np.sign, np.signbit, np.square, np.sqrt),
    *(np.cbrt, np.reciprocal, np.floor, np.ceil, np.trunc, np.rint, np.conjugate, np.logical_not),
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.sin, np.cos, np.tan),
    *(np.arcsin, np.arccos, np.arctan, np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh),
    *(np.arctanh, np.degrees, np.radians, np.deg2rad, np.rad2deg, np.isnan, np.isinf, np.isfinite),
    *(np.sinc, np.angle, np.modf, np.isposinf, np.isneginf),
)
BINARY = (
    *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.fmod),
    *(np.minimum, np.maximum, np.fmin, np.fmax, np.less, np.less_equal, np.greater, np.equal),
    *(np.greater_equal, np.not_equal, np.logical_and, np.logical_or, np.logical_xor, np.divmod),
    np.isclose,
)
ON_FLOATS = (
    *(np.power, np.float_power, np.arctan2, np.hypot, np.copysign, np.nextafter),
    *(np.logaddexp, np.heaviside),
)
ON_INTEGERS = (
    *(np.gcd, np.lcm, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    *(np.left_shift, np.right_shift),
)


def each(functions, *operands):
    return [function(*operands) for function in functions]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_unary_functions_on_special_values(dtype):
    check(each, UNARY, awkward(dtype))
    check(each, (np.nan_to_num,), awkward(dtype), exact=True)


def test_binary_functions_on_every_pair_of_special_values():
    check(each, BINARY + ON_FLOATS, awkward()[:, None], awkward())


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_binary_functions_on_integers(dtype):
    check(each, BINARY + ON_INTEGERS, sample(dtype, 9, 1), sample(dtype, 11, seed=1))


def test_out_where_and_dtype():
    def f(x, y, n):
        np.multiply(x, 2, out=y, where=x > 0)
        np.add.at(y, np.abs(n) % len(y), x)
        np.copyto(y, x, where=n == 1)
        np.copyto(n[:2], 5)
        return np.add(n, 1, dtype=np.float32), np.sqrt(y, y), np.subtract.outer(x, n), np.invert(n)

    check(f, sample("float64", 9), sample("float64", 9, seed=1), sample("int32", 9))


@pytest.mark.parametrize("dtype", ["float32", "int16"])
def test_choices_and_rounding(dtype):
    def f(x):
        return (
            *(np.where(x > 0, x, 0.5), np.where(x > 1), np.nonzero(x), x.nonzero()),
            *(np.clip(x, -1, 2), x.clip(max=1.5), np.clip(x, x[::-1], None)),
            *(np.round(x), np.around(x, 2), (x * 7).round(-1), np.round(x[0, 0], 1)),
            np.select([x < -1, x > 1], [x * 2, 3], 1),
            np.select([x[0] < 0], [1.5]),
            *(np.nan_to_num(x / 0, nan=1, posinf=2, neginf=-3), np.allclose(x, x + 1e-9)),
            *(np.array_equal(x, x), np.array_equal(x, x.T), np.isclose(1.0, 1.00000001)),
        )

    check(f, sample(dtype, 3, 5))


def test_conversions_and_complex_parts():
    def f(z, x):
        kinds = (np.bool, np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32)
        kinds += (np.uint64, np.float32, np.float64, np.complex64, np.complex128)
        z.imag[0] = 2
        return (
            [kind(x[1]) for kind in kinds],
            *(np.real(z), np.imag(z), z.real, z.conj(), z.conjugate(), np.angle(z, deg=True)),
            *(
                x.astype(np.int8),
                x.astype(float, copy=False),
                x[0].item(),
                np.nan_to_num(z / 0, posinf=1, neginf=-2),
            ),
        )

    check(f, sample("complex64", 5), abs(sample("float64", 4)))


def test_questions_about_types():
    def f(x):
        return (
            *(np.finfo(x.dtype).eps, np.iinfo(np.int32).max, np.dtype("int16").itemsize),
            *(np.result_type(x, 1.0) == np.float32, np.promote_types(x.dtype, int) == np.float64),
            *(np.issubdtype(x.dtype, np.floating), np.isscalar(x), np.isscalar(x[0])),
            *(np.iscomplexobj(x), np.isrealobj(x)),
        )

    check(f, sample("float32", 3))


def test_copying_floats_into_integers_raises():
    check(lambda n, x: np.copyto(n, x), sample("int64", 3), sample("float64", 3), raises=TypeError)


def test_half_precision_is_refused():
    refused(lambda n: np.sqrt(n), sample("int8", 3))
