"""The processors' own instructions, for the few operations that vector extensions lack.

Each is an offer: a helper uses it if the C compiler has the built-in function, and else its
portable form. They are templates, with the parameters that the helpers have.
"""

from __future__ import annotations

from collections.abc import Iterator

from tuner.transforms.expr import ITEMSIZE, DType

_ROUNDINGS = {"floor": 9, "ceil": 10, "trunc": 11, "rint": 12}
_ARM = {"sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "trunc": "btrunc", "rint": "rint"}
_MOVES = ("load_where", "store_where", "stream")
_IF_ALIGNED = "if ((uint64_t)p % sizeof a) *($T *)p = a; else"

Offer = tuple[str, str, str]
"""The macro of the instruction set, the built-in function, and statements with `@` for it."""


def offers(operation: str, dtype: DType, lanes: int) -> list[Offer]:
    element, is_float, is_signed = ITEMSIZE[dtype], dtype.startswith("f"), dtype.startswith("i")
    size = element * lanes
    if not is_float and operation in ("minimum", "maximum"):
        return list(_extreme(operation[:3], element, size, is_signed))
    if size < 16 or not (is_float or operation == "any" or operation in _MOVES):
        return []
    if operation == "any":
        return [_any(size, element)]
    if element < 4:
        return []
    x86 = _avx512(operation, element) if size == 64 else _avx(operation, element, size)
    return [*x86, *(_neon(operation, element) if size == 16 else ())]


def _raw(kind: str, size: int) -> str:
    return f"{kind} __attribute__((vector_size({size})))"


def _any(size: int, element: int) -> Offer:
    if size == 64:
        cast = f"({_raw('int', 64)})a"
        return "__AVX512F__", "__builtin_ia32_ptestmd512", f"return @({cast}, {cast}, -1);"
    if element < 4:
        name = f"__builtin_ia32_pmovmskb{8 * size}"
        return "__AVX2__" if size == 32 else "__SSE2__", name, f"return @(({_raw('char', size)})a);"
    name = f"__builtin_ia32_movmskps{'256' * (size == 32)}"
    return "__AVX__" if size == 32 else "__SSE2__", name, f"return @(({_raw('float', size)})a);"


def _extreme(which: str, element: int, size: int, is_signed: bool) -> Iterator[Offer]:
    """Of integers."""
    kind, letter = {1: ("char", "b"), 2: ("short", "w"), 4: ("int", "d"), 8: ("long long", "q")}[
        element
    ]
    name = f"__builtin_ia32_p{which}{'s' if is_signed else 'u'}{letter}{8 * size}"
    a, b = (f"({_raw(kind, size)}){operand}" for operand in "ab")
    if size == 64:
        yield "__AVX512BW__", f"{name}_mask", f"return ($T)@({a}, {b}, {a}, -1);"
    elif size >= 16 and element < 8:
        yield "__AVX2__" if size == 32 else "__SSE4_1__", name, f"return ($T)@({a}, {b});"


def _avx(operation: str, element: int, size: int) -> Iterator[Offer]:
    kind = ("pd" if element == 8 else "ps") + "256" * (size == 32)
    real = _raw("double" if element == 8 else "float", size)
    forms = {
        "sqrt": ("__SSE2__", "sqrt", "return @(a);"),
        "fma": ("__FMA__", "vfmadd", "return @(a, b, c);"),
        "first_min": ("__SSE2__", "min", "return @(b, a);"),
        "first_max": ("__SSE2__", "max", "return @(b, a);"),
        "load_where": ("__AVX__", "maskload", "return ($T)@((const void *)p, m);"),
        "stream": ("__SSE2__", "movnt", f"{_IF_ALIGNED} @((void *)p, ({real})a);"),
        "store_where": ("__AVX__", "maskstore", f"@((void *)p, m, ({real})a);"),
        **{how: ("__SSE4_1__", "round", f"return @(a, {k});") for how, k in _ROUNDINGS.items()},
    }
    if operation in forms:
        macro, stem, text = forms[operation]
        macro = "__AVX__" if size == 32 and macro.startswith("__SSE") else macro
        yield macro, f"__builtin_ia32_{stem}{kind}", text


def _avx512(operation: str, element: int) -> Iterator[Offer]:
    kind, whole = ("pd", "q") if element == 8 else ("ps", "d")
    real = _raw("double" if element == 8 else "float", 64)
    bits = f"__builtin_ia32_cvt{whole}2mask512(m)"
    forms = {
        "sqrt": (f"sqrt{kind}512", "return @(a, a, -1, 4);"),
        "fma": (f"vfmadd{kind}512", "return @(a, b, c, -1, 4);"),
        "first_min": (f"min{kind}512", "return @(b, a, a, -1, 4);"),
        "first_max": (f"max{kind}512", "return @(b, a, a, -1, 4);"),
        "load_where": (f"loadu{kind}512", f"return ($T)@((const void *)p, ({real}){{0}}, {bits});"),
        "store_where": (f"storeu{kind}512", f"@((void *)p, ({real})a, {bits});"),
        **{
            how: (f"rndscale{kind}", f"return @(a, {k}, a, -1, 4);")
            for how, k in _ROUNDINGS.items()
        },
    }
    if operation == "stream":
        text = f"{_IF_ALIGNED} @((void *)p, ({real})a);"
        yield "__AVX512F__", f"__builtin_ia32_movnt{kind}512", text
    if operation in forms:
        stem, text = forms[operation]
        yield "__AVX512DQ__", f"__builtin_ia32_{stem}_mask", text


def _neon(operation: str, element: int) -> Iterator[Offer]:
    kind = "v2df" if element == 8 else "v4sf"
    if operation == "fma":
        yield "__aarch64__", f"__builtin_aarch64_fma{kind}", "return @(a, b, c);"
    elif operation in _ARM:
        yield "__aarch64__", f"__builtin_aarch64_{_ARM[operation]}{kind}", "return @(a);"
