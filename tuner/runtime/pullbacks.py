"""The derivatives of the NumPy routines that compiled code calls.

Each rule takes the routine's results, their cotangents and its arguments, and gives the cotangents
of its array arguments. They follow Giles, "Collected matrix derivative results" (2008). A routine
that reads one triangle of a matrix has a gradient in that triangle alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]
Arrays: TypeAlias = Sequence[Any]
Call: TypeAlias = tuple[Arrays, dict[str, Any], Arrays]

PULL = f"{__name__}:pull"


def pull(name: str, active: Sequence[bool], primal: Call, adjoint: Call) -> None:
    """Adds to the adjoints of the arguments. `active` says which of the call's arrays have one."""
    (args, kwargs, results), flags = primal, iter(active)
    targets, seeds = (
        [one if type(one) is np.ndarray and next(flags) else None for one in arrays]
        for arrays in ((*adjoint[0], *adjoint[1].values()), adjoint[2])
    )
    given = [
        np.zeros_like(result) if seed is None and result is not None else seed
        for seed, result in zip(seeds, results, strict=True)
    ]
    if not any(seed is not None and seed.any() for seed in seeds):
        return
    with np.errstate(all="ignore"):
        shares = RULES[name](results, given, *args, **kwargs)
    for target, share in zip(targets, shares, strict=False):
        if target is not None:
            _add(target, share)


def _add(target: Array, share: Array) -> None:
    """The share may be broadcast from the target's shape, whose elements may in turn coincide."""
    share = share.sum(tuple(range(share.ndim - target.ndim)))
    share = share.sum(tuple(k for k, n in enumerate(target.shape) if n == 1), keepdims=True)
    if target.flags.forc:
        target += share
    else:
        np.add.at(target, tuple(np.indices(target.shape, sparse=True)), share)


def _t(a: Array) -> Array:
    return np.swapaxes(a, -1, -2)


def _folded(full: Array, upper: bool) -> Array:
    """The gradient for a symmetric matrix of which one triangle was read."""
    lower = np.tril(full) + np.tril(_t(full), -1)
    return _t(lower) if upper else lower


def _solve(results: Arrays, seeds: Arrays, a: Array, b: Array) -> Arrays:
    x, seed = (one[0][..., None] if b.ndim == 1 else one[0] for one in (results, seeds))
    side = np.linalg.solve(_t(a), seed)
    return -side @ _t(x), side[..., 0] if b.ndim == 1 else side


def _cholesky(results: Arrays, seeds: Arrays, a: Array, upper: bool = False) -> Arrays:
    factor, seed = (_t(one[0]) if upper else one[0] for one in (results, seeds))
    middle = np.tril(_t(factor) @ np.tril(seed))
    middle -= 0.5 * np.triu(middle)
    inverse = np.linalg.inv(factor)
    return (_folded(_t(inverse) @ middle @ inverse, upper),)


def _inv(results: Arrays, seeds: Arrays, a: Array) -> Arrays:
    return (-_t(results[0]) @ seeds[0] @ _t(results[0]),)


def _det(results: Arrays, seeds: Arrays, a: Array) -> Arrays:
    """The cofactors. Those of a singular matrix come from its singular values."""
    if results[0].all():
        return ((seeds[0] * results[0])[..., None, None] * _t(np.linalg.inv(a)),)
    u, values, vt = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
    scale = seeds[0] * np.linalg.det(u) * np.linalg.det(vt)
    return ((u * (scale[..., None] * others)[..., None, :]) @ vt,)


def _slogdet(results: Arrays, seeds: Arrays, a: Array) -> Arrays:
    return (seeds[1][..., None, None] * _t(np.linalg.inv(a)),)


def _over_gaps(numerators: Array, values: Array) -> Array:
    """Each over `values[j] - values[i]`, off the diagonal. What has no bearing stays zero."""
    gaps = values[..., None, :] - values[..., :, None]
    return np.where((numerators == 0) | np.eye(gaps.shape[-1], dtype=bool), 0, numerators / gaps)


def _diagonal(values: Array) -> Array:
    return values[..., None] * np.eye(values.shape[-1], dtype=values.dtype)


def _eigh(results: Arrays, seeds: Arrays, a: Array, UPLO: str = "L") -> Arrays:
    values, vectors = results
    middle = _diagonal(seeds[0]) + _over_gaps(_t(vectors) @ seeds[1], values)
    return (_folded(vectors @ middle @ _t(vectors), UPLO.upper() == "U"),)


def _eigvalsh(results: Arrays, seeds: Arrays, a: Array, UPLO: str = "L") -> Arrays:
    return _eigh(np.linalg.eigh(a, UPLO), (seeds[0], np.zeros_like(a)), a, UPLO)  # type: ignore[call-overload]


def _leading(seed: Array, count: int, name: str) -> Array:
    """The columns that complete a basis are arbitrary, so nothing may depend on them."""
    if seed[..., count:].any():
        raise ValueError(
            f"the columns that np.linalg.{name} adds to complete a basis have no derivative"
        )
    return seed[..., :count]


def _svd(results: Arrays, seeds: Arrays, a: Array, full_matrices: bool, compute_uv: bool) -> Arrays:
    if not compute_uv:
        u, _, vt = np.linalg.svd(a, full_matrices=False)
        return ((u * seeds[0][..., None, :]) @ vt,)
    values, k = results[1], min(a.shape[-2:])
    u, v = results[0][..., :k], _t(results[2])[..., :k]
    du, dv = _leading(seeds[0], k, "svd"), _leading(_t(seeds[2]), k, "svd")
    left, right, across = _t(u) @ du, _t(v) @ dv, values[..., None, :]
    turning = (left - _t(left)) * across + values[..., None] * (right - _t(right))
    middle = _diagonal(seeds[1]) + _over_gaps(turning, values**2)
    total = u @ middle @ _t(v)
    total += (du - u @ left) / across @ _t(v) if a.shape[-2] > k and du.any() else 0
    total += u / across @ _t(dv - v @ right) if a.shape[-1] > k and dv.any() else 0
    return (total,)


def _qr(results: Arrays, seeds: Arrays, a: Array, mode: str) -> Arrays:
    k = min(a.shape[-2:])
    q = np.linalg.qr(a)[0] if mode == "r" else results[0][..., :k]
    dq = np.zeros_like(q) if mode == "r" else _leading(seeds[0], k, "qr")
    r, dr = results[-1][..., :k, :k], np.triu(seeds[-1][..., :k, :])
    dq = dq + a[..., k:] @ _t(dr[..., k:])
    middle = r @ _t(dr[..., :k]) - _t(dq) @ q
    square = np.linalg.solve(r, _t(dq + q @ (np.tril(middle) + _t(np.tril(middle, -1)))))
    return (np.concatenate([_t(square), q @ dr[..., k:]], -1),)


def _pinv(results: Arrays, seeds: Arrays, a: Array, rcond: object = None) -> Arrays:
    p, seed = results[0], _t(seeds[0])
    outside, beside = seed - a @ (p @ seed), seed - (seed @ p) @ a
    return (-_t(p @ seed @ p) + outside @ (p @ _t(p)) + (_t(p) @ p) @ beside,)


def _lstsq(results: Arrays, seeds: Arrays, a: Array, b: Array, rcond: Any = None) -> Arrays:
    inverse = np.linalg.pinv(a, np.finfo(a.dtype).eps * max(a.shape) if rcond is None else rcond)
    seed, sides = (one.reshape(len(one), -1) for one in (seeds[0], b))
    (by_solution,) = _pinv((inverse,), (seed @ sides.T,), a)
    (by_values,) = _svd((), seeds[3:], a, False, False)
    return by_solution + by_values, (inverse.T @ seed).reshape(b.shape)


def _sorted(results: Arrays, seeds: Arrays, a: Array, axis: int, **options: object) -> Arrays:
    """Each element of the result is matched with the one of the same rank in the argument."""
    ranked = np.take_along_axis(seeds[0], np.argsort(results[0], axis, kind="stable"), axis)
    share = np.empty_like(ranked)
    np.put_along_axis(share, np.argsort(a, axis, kind="stable"), ranked, axis)
    return (share,)


def _i0(results: Arrays, seeds: Arrays, x: Array) -> Arrays:
    from scipy.special import i1

    return (seeds[0] * i1(x),)


def _ldexp(results: Arrays, seeds: Arrays, x: Array, exponent: Any) -> Arrays:
    return (np.ldexp(seeds[0], exponent),)


def _frexp(results: Arrays, seeds: Arrays, x: Array) -> Arrays:
    return (np.ldexp(seeds[0], -results[1]),)


_LINEAR_ALGEBRA = (
    _solve,
    _cholesky,
    _inv,
    _det,
    _slogdet,
    _eigh,
    _eigvalsh,
    _svd,
    _qr,
    _pinv,
    _lstsq,
)
RULES: dict[str, Callable[..., Arrays]] = {
    **{f"numpy.linalg:{rule.__name__[1:]}": rule for rule in _LINEAR_ALGEBRA},
    **{f"numpy:{rule.__name__[1:]}": rule for rule in (_i0, _ldexp, _frexp)},
    "numpy:sort": _sorted,
    "numpy:partition": _sorted,
}
