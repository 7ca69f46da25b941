"""Random numbers, from NumPy's global generator or a `Generator`, in NumPy's own sequence."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tuner.frontend import arrays, containers, heap, scalars
from tuner.frontend.builder import Builder
from tuner.frontend.functions import arguments
from tuner.frontend.functions.library import given, request
from tuner.frontend.functions.subset import inlined
from tuner.frontend.functions.table import MEMBERS, Row, row
from tuner.frontend.values import (
    Array,
    Generator,
    Index,
    Refusal,
    Scalar,
    Value,
    describe,
    integer,
    number,
)
from tuner.runtime.draws import SIGNATURES
from tuner.runtime.interface import NEW_GENERATOR
from tuner.transforms import build
from tuner.transforms.expr import INDEX, ZERO, Const, DType, Expr, is_complex, is_integer
from tuner.transforms.ir import If, Stmt

Source = Generator | None
"""None is the global generator."""

_PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("random", "random_sample", "standard_normal", "standard_exponential"), ()),
    **dict.fromkeys(("normal", "laplace", "logistic", "gumbel"), ("loc", "scale")),
    **dict.fromkeys(("exponential", "rayleigh"), ("scale",)),
    **dict.fromkeys(("chisquare", "standard_t"), ("df",)),
    **dict.fromkeys(("uniform", "randint", "integers"), ("low", "high")),
    **dict.fromkeys(("weibull", "pareto", "power", "zipf"), ("a",)),
    **dict.fromkeys(("binomial", "negative_binomial"), ("n", "p")),
    "standard_cauchy": (),
    "standard_gamma": ("shape",),
    "lognormal": ("mean", "sigma"),
    "gamma": ("shape", "scale"),
    "beta": ("a", "b"),
    "poisson": ("lam",),
    "geometric": ("p",),
    "triangular": ("left", "mode", "right"),
    "vonmises": ("mu", "kappa"),
    "wald": ("mean", "scale"),
    "hypergeometric": ("ngood", "nbad", "nsample"),
}
"""Those that come before `size`."""
_DISCRETE = (
    *("randint", "integers", "poisson", "binomial", "negative_binomial"),
    *("geometric", "hypergeometric", "zipf"),
)
_VECTORS = {
    "multivariate_normal": ("mean", "cov"),
    "multinomial": ("n", "pvals"),
    "dirichlet": ("alpha",),
}


def _ask(
    b: Builder,
    source: Source,
    name: str,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    out: Array,
) -> None:
    if source is None:
        request(b, f"numpy.random:{name}", args, kwargs, [out], pure=False)
    else:
        method = f"numpy.random:Generator.{name}"
        request(b, method, [source, *args], kwargs, [out], pure=source.private)


@row(np.random.default_rng, in_library=True)
def _default_rng(b: Builder, seed: Value = None) -> Generator:
    if isinstance(seed, Generator):
        return seed
    handle = arrays.empty(b, (), INDEX)
    # From a seed it gives the same numbers in each call, and no one else can see it.
    private = seed is not None
    request(b, NEW_GENERATOR, [seed], {}, [handle], pure=private)
    return Generator(b.let(handle.at(()), "generator"), private, b.hole())


@row(np.random.seed, in_library=True)
def _seed(b: Builder, seed: Value = None) -> None:
    request(b, "numpy.random:seed", [seed], {}, [], pure=False)


@dataclass(frozen=True, slots=True)
class _Native:
    """A call of one of NumPy's C functions, which may be made where `valid` holds."""

    symbol: str
    signature: str
    parameters: tuple[Expr, Expr]
    valid: Expr


def _bounded(source: Source, low: Scalar, high: Scalar | None) -> _Native | None:
    low, high = (low, high) if high else (integer(0), low)
    if not all(is_integer(end.dtype) and end.dtype != "uint64" for end in (low, high)):
        return None
    first, stop = (build.cast(end.expr, INDEX) for end in (low, high))
    ends, valid = (first, build.sub(stop, build.add(first, 1))), build.less(first, stop)
    return _Native("random_bounded_uint64_fill", "bounded" if source else "masked", ends, valid)


def _native(source: Source, name: str, bound: Mapping[str, Scalar]) -> _Native | None:
    if name in ("randint", "integers"):
        return _bounded(source, bound["low"], bound.get("high")) if "low" in bound else None
    zero = Const(0.0, scalars.FLOAT)

    def real(key: str, default: float) -> Expr:
        return build.cast(bound.get(key, number(default)).expr, scalars.FLOAT)

    scale, prefix = real("scale", 1.0), "random" if source else "tuner_legacy"
    if name in ("random", "random_sample", "uniform"):
        span = build.op("subtract", [real("high", 1.0), real("low", 0.0)])
        valid = build.all_of(scalars.is_finite(span), build.less(zero, span))
        return _Native("random_uniform", "real", (real("low", 0.0), span), valid)
    if name in ("normal", "standard_normal"):
        return _Native(
            f"{prefix}_normal", "real", (real("loc", -0.0), scale), build.less(zero, scale)
        )
    if name in ("exponential", "standard_exponential"):
        return _Native(f"{prefix}_exponential", "real", (scale, zero), build.less(zero, scale))
    if name == "poisson" and source:
        mean = real("lam", 1.0)
        valid = build.all_of(
            build.less_equal(zero, mean), build.less(mean, Const(1e18, zero.dtype))
        )
        return _Native("random_poisson", "count", (mean, zero), valid)
    return None


def _draw_one(b: Builder, source: Source, native: _Native, out: Array, ask: list[Stmt]) -> None:
    """Natively where that is possible, and else by the statements `ask`."""
    with b.into(source.made) if source and source.made is not None else b.at_entry():
        places = [arrays.empty(b, (), INDEX) for _ in range(2)]
        private = number(bool(source and source.made is not None))
        request(b, "tuner.runtime.draws:locate", [source, native.symbol, private], {}, places)
        state, function = (b.let(place.at(())) for place in places)
    with b.into([]) as quick:
        signature = Const(SIGNATURES.index(native.signature))
        heap.draw(b, [signature, out.address, state, function, *native.parameters], out.buffer)
    usable = build.all_of(build.compare("not_equal", state, ZERO), native.valid)
    b.emit(If(build.negate(usable), tuple(ask), tuple(quick)))


def _distribution(name: str, b: Builder, source: Source, /, *args: Value, **kwargs: Value) -> Value:
    names = (*_PARAMETERS[name], "size")
    bound = given(**dict(zip(names, args, strict=False)) | kwargs)
    size, typed = bound.pop("size", None), bound.pop("dtype", None)
    if len(args) > len(names) or (typed and size is None) or bound.keys() - {*names, "endpoint"}:
        raise Refusal(f"this form of np.random.{name} is not supported")
    dtype: DType = arguments.dtype_of(typed) or (INDEX if name in _DISCRETE else scalars.FLOAT)
    operands = [arrays.as_operand(b, value) for value in bound.values()]
    shape = arrays.broadcast(b, *operands)[0] if size is None else arguments.shape(b, size)
    out = arrays.empty(b, shape, dtype)
    if shape or size is not None:
        _ask(b, source, name, args, kwargs, out)
        return out
    reals = all(isinstance(x, Scalar) and not is_complex(x.dtype) for x in bound.values())
    simple = reals and "endpoint" not in bound and b.loop_depth
    if native := _native(source, name, bound) if simple else None:
        with b.into([]) as ask:
            _ask(b, source, name, args, kwargs, out)
        _draw_one(b, source, native, out, ask)
    else:
        _ask(b, source, name, args, kwargs, out)
    return Scalar(b.let(out.at(())), python=name != "integers")


def _of_extents(name: str, b: Builder, /, *extents: Value) -> Value:
    return _distribution(name, b, None, *([extents] if extents else []))


def _vector(name: str, b: Builder, source: Source, /, *args: Value, **kwargs: Value) -> Array:
    names = (*_VECTORS[name], "size")
    bound = given(**dict(zip(names, args, strict=False)) | kwargs)
    vector = arrays.as_array(b, bound.get("pvals" if name == "multinomial" else names[0]))
    if vector.rank != 1 or not isinstance(bound.get("n", integer(0)), Scalar):
        raise Refusal(f"np.random.{name} of several vectors is not supported")
    size = arguments.shape(b, bound.get("size", ()))
    out = arrays.empty(b, size + vector.shape, INDEX if name == "multinomial" else scalars.FLOAT)
    _ask(b, source, name, args, kwargs, out)
    return out


def _pool(b: Builder, a: Value) -> tuple[Scalar | Array, Index]:
    """An array, or an integer that stands for a range, and its shape."""
    if isinstance(a, Scalar) and is_integer(a.dtype):
        return a, (b.maximum(scalars.as_index(b, a), ZERO),)
    array = arrays.as_array(b, a)
    if not array.rank:
        raise Refusal(f"random items are drawn from {describe(a)}", "pass an array or an integer")
    return array, array.shape


def _permutation(b: Builder, source: Source, x: Value, /) -> Array:
    pool, shape = _pool(b, x)
    if isinstance(pool, Scalar) and pool.dtype != INDEX:
        raise Refusal(f"a permutation of a {pool.dtype} is not supported", "convert it with int()")
    out = arrays.empty(b, shape, pool.dtype)
    _ask(b, source, "permutation", [pool], {}, out)
    return out


def _shuffle(b: Builder, source: Source, x: Value, /) -> None:
    order = _permutation(b, source, integer(containers.length(b, x)))
    if isinstance(x, Array):
        shuffled = arrays.tabulate(b, x.shape, lambda i: x.at((order.at(i[:1]), *i[1:])))
        arrays.assign(b, x, shuffled)
    else:
        b.call(_rearrange, [x, order], {})


@inlined
def _rearrange(items: Value, order: Value) -> None:
    for k, item in enumerate([items[j] for j in order]):
        items[k] = item


def _choice(
    b: Builder, source: Source, a: Value, size: Value = None, replace: Value = None, p: Value = None
) -> Value:
    pool, shape = _pool(b, a)
    drawn = () if size is None else arguments.shape(b, size)
    if size is None and p is None and replace is None and len(shape) == 1:
        b.check(build.less(0, shape[0]), ValueError, "the population is empty")
        at = _distribution("integers" if source else "randint", b, source, integer(shape[0])).expr
        return integer(at) if isinstance(pool, Scalar) else Scalar(b.let(pool.at((at,))))
    out = arrays.empty(b, drawn + shape[1:], INDEX if isinstance(pool, Scalar) else pool.dtype)
    _ask(b, source, "choice", [pool, size], given(replace=replace, p=p), out)
    return out if out.rank or size is not None else Scalar(b.let(out.at(())), isinstance(a, Scalar))


def _global(
    implementation: Callable[..., Value], b: Builder, /, *args: Value, **kwargs: Value
) -> Value:
    try:
        inspect.signature(implementation).bind(b, None, *args, **kwargs)
    except TypeError as error:
        raise Refusal(f"this form of the function is not supported: {error}") from None
    return implementation(b, None, *args, **kwargs)


_METHODS: dict[str, Callable[..., Value]] = {
    **{name: functools.partial(_distribution, name) for name in _PARAMETERS},
    **{name: functools.partial(_vector, name) for name in _VECTORS},
    "permutation": _permutation,
    "shuffle": _shuffle,
    "choice": _choice,
}
for _name, _method in _METHODS.items():
    if hasattr(np.random, _name):
        row(getattr(np.random, _name), in_library=True)(functools.partial(_global, _method))
    if hasattr(np.random.Generator, _name):
        MEMBERS[Generator, _name] = Row(f".{_name}", _method, in_library=True)
row(np.random.rand, in_library=True)(functools.partial(_of_extents, "random_sample"))
row(np.random.randn, in_library=True)(functools.partial(_of_extents, "standard_normal"))
