"""Ten programs in hand-tuned C, using only what a compiler could derive: the speed to aim for.

Each adapter allocates the outputs, calls the entry point `f`, and returns what the program does.
The C assumes minimum sizes and no NaN, which generated code may not.
"""

import ctypes
import platform
from pathlib import Path

import numpy as np

from benchmarks import native

_FLAGS = ("-ffp-contract=off", "-fno-math-errno", "-lmvec", "-lm")


def gray_scott(f, U, V, nsteps):
    f(U, V, *U.shape, nsteps, 0.12, 0.06, 0.035, 0.062)
    return U, V


def layered_wave1d(f, u, v, c, damp, dt, dx, receivers, nsteps):
    traces = np.empty((nsteps, len(receivers)))
    f(u, v, c, damp, u.size, dt, dx, receivers, len(receivers), nsteps, traces)
    return (v if nsteps % 2 else u), traces


def minplus_routes(f, cost, doublings):
    out = np.empty_like(cost), np.empty(len(cost), cost.dtype)
    f(cost, len(cost), doublings, *out)
    return out


def cgls_ridge(f, A, b, lam, niter):
    out = np.empty(A.shape[1]), np.empty(niter)
    f(A, b, *A.shape, lam, niter, *out)
    return out


def kmeans_step(f, X, centres):
    out = np.empty_like(centres), np.empty(len(X), np.int64), np.empty(())
    f(X, centres, len(X), *centres.shape, *out)
    return out


def corner_response(f, rgb, k):
    out = np.empty(rgb.shape[:2], np.float32)
    f(rgb, *out.shape, k, out)
    return out


def option_greeks(f, spot, strike, expiry, vol, is_call, rate, dividend):
    out = {key: np.empty_like(spot) for key in ("price", "delta", "gamma", "vega")}
    f(spot, strike, expiry, vol, is_call, spot.size, rate, dividend, *out.values())
    return out


def adi_diffusion(f, T, kappa, dt, dx, nsteps):
    f(T, kappa, *T.shape, dt, dx, nsteps)


def lbm_cylinder(f, field, solid, tau, nsteps):
    out = tuple(np.empty(solid.shape) for _ in range(3))
    f(field, solid, *solid.shape, tau, nsteps, *out)
    return out


def mp2_energy(f, eri, C, eps, nocc):
    out = np.empty(()), np.empty((nocc, len(C) - nocc) * 2)
    f(eri, C, eps, len(C), nocc, *out)
    return out


ADAPTERS = {
    a.__name__: a
    for a in (
        gray_scott,
        layered_wave1d,
        minplus_routes,
        cgls_ridge,
        kmeans_step,
        corner_response,
        option_greeks,
        adi_diffusion,
        lbm_cylinder,
        mp2_energy,
    )
}


def obstacle():
    """Why the C cannot run on this machine, or None."""
    if platform.machine() != "x86_64":
        return f"the tuned C is for x86-64, not {platform.machine()}"
    if not {"avx2", "fma"} <= set(Path("/proc/cpuinfo").read_text().split()):
        return "the tuned C needs AVX2 and FMA"
    return None


def build(name, cache):
    """The tuned version, to be called like the program."""
    entry = native.build(Path(__file__).with_name(f"{name}.c"), cache, _FLAGS).tuned
    return lambda *arguments: ADAPTERS[name](lambda *a: entry(*map(_to_c, a)), *arguments)


def _to_c(x):
    if isinstance(x, np.ndarray):
        assert x.flags.c_contiguous
        return ctypes.c_void_p(x.ctypes.data)
    return ctypes.c_double(x) if isinstance(x, float) else ctypes.c_long(x)
