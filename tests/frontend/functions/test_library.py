import numpy as np
import pytest

from tests.frontend.functions.samples import check, refused, sample, with_gaps


def test_sorting():
    def f(a, k):
        a[1].sort()
        return (
            *(np.sort(a, 0), np.sort(a, None), np.argsort(k, kind="stable"), a.T.argsort(0)),
            *(
                np.partition(a, 2),
                np.argpartition(a, 1, 0),
                k.argpartition(3),
                np.lexsort((a[3], k)),
            ),
        )

    check(f, with_gaps(), sample("int8", 6))


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_fourier_transforms(dtype):
    def f(a):
        along_one = (np.fft.fft, np.fft.ifft, np.fft.rfft, np.fft.irfft, np.fft.hfft, np.fft.ihfft)
        in_planes = (np.fft.fft2, np.fft.ifft2, np.fft.rfft2, np.fft.irfft2)
        in_space = (np.fft.fftn, np.fft.ifftn, np.fft.rfftn, np.fft.irfftn)
        n = a.shape[-1]
        return (
            [g(a) for g in along_one + in_planes + in_space],
            [g(a, 7, axis=1, norm="ortho") for g in along_one],
            [g(a, (3, 6), (2, 0)) for g in in_space],
            *(np.fft.fftfreq(n, 0.1), np.fft.fftfreq(n + 1), np.fft.rfftfreq(n, d=2)),
            *(np.fft.fftshift(a), np.fft.ifftshift(a, axes=2)),
        )

    check(f, sample(dtype, 2, 4, 5))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_factorisations(dtype):
    def f(s, m):
        fit, _, rank, singular = np.linalg.lstsq(m.T, m[0], rcond=None)
        return (
            *(np.linalg.solve(s, m), np.linalg.solve(s, m[:, 0]), np.linalg.inv(s), fit, rank),
            *(np.linalg.det(s), np.linalg.det(s[0]), np.linalg.cholesky(s), np.linalg.pinv(m)),
            *(np.linalg.eigh(s).eigenvalues, np.linalg.eigvalsh(s, UPLO="U"), singular),
            *(*np.linalg.slogdet(s), *np.linalg.qr(m.T), np.linalg.qr(m, "r"), *np.linalg.svd(m)),
            *(*np.linalg.svd(m, full_matrices=False), np.linalg.svd(m, compute_uv=False)),
        )

    a = sample(dtype, 2, 3, 5)
    check(f, a @ a.conj().mT, sample(dtype, 3, 4))


def test_fields_of_factorisations():
    def f(s):
        qr, svd, logarithm = np.linalg.qr(s), np.linalg.svd(s), np.linalg.slogdet(s)
        vectors = np.linalg.eigh(s).eigenvectors
        return qr.Q, qr.R, svd.U, svd.S, svd.Vh, logarithm.sign, logarithm.logabsdet, vectors

    check(f, sample("float64", 3, 3))


def test_an_error_of_lapack_reaches_the_caller_after_the_earlier_writes():
    def f(a, log):
        for k in range(3):
            log[k] = 1
            a[1, 1] -= 1
            np.linalg.inv(a)
            log[k] = 2

    check(f, np.diag([1.0, 2.0]), np.zeros(3), raises=np.linalg.LinAlgError)


def test_a_call_sees_the_writes_before_it_and_not_those_after():
    def f(a):
        total = np.zeros_like(a)
        for _ in range(3):
            before = a * 2
            a[:] = np.sort(-a) + 1
            total += before * np.argsort(a)
        return total

    check(f, sample("float64", 7))


def test_random_numbers_come_from_the_global_generator_in_order():
    def f(a):
        np.random.seed(3)
        np.random.rand(2)
        for k in range(len(a)):
            a[k] += np.random.random() * np.random.randint(5)
        np.random.shuffle(a)
        plain = (np.random.random_sample, np.random.standard_normal, np.random.standard_exponential)
        located = (np.random.normal, np.random.laplace, np.random.logistic, np.random.gumbel)
        located += (np.random.uniform, np.random.lognormal, np.random.gamma, np.random.beta)
        scaled = (np.random.exponential, np.random.rayleigh, np.random.chisquare)
        scaled += (np.random.standard_t, np.random.weibull, np.random.poisson, np.random.geometric)
        return (
            *([g(2) for g in plain], [g(1, 2.0, size=(2, 1)) for g in located]),
            *(
                [g(0.5) for g in scaled],
                np.random.normal(a),
                np.random.randn(),
                np.random.rand(2, 3),
            ),
            *(np.random.binomial(9, 0.5, 3), np.random.randint(1, 9, 4, dtype=np.int8)),
            *(np.random.permutation(4), np.random.choice(5), np.random.choice(a)),
            np.random.choice(3, 2, replace=False, p=[0.2, 0.3, 0.5]),
        )

    check(f, sample("float64", 4))


def test_results_whose_type_depends_on_the_data_are_refused():
    refused(lambda a: np.linalg.eig(a), np.eye(2))
    refused(lambda a: np.linalg.lstsq(a, a)[1], np.eye(2))
