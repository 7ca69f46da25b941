"""Scalar expressions and buffers, shared by the array IR and the loop IR.

Expressions are pure and never trap. Build them with `tuner.transforms.build`, which keeps
64-bit integer arithmetic in one canonical form, so that `==` compares index expressions.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

DType: TypeAlias = str
"""A NumPy dtype name, or `POINTER`."""

INDEX: DType = "int64"
BOOL: DType = "bool"
POINTER: DType = "pointer"

ITEMSIZE: dict[DType, int] = {
    "bool": 1,
    **{f"{sign}int{8 * size}": size for sign in ("", "u") for size in (1, 2, 4, 8)},
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
    POINTER: 8,
}

Number: TypeAlias = bool | int | float | complex
Space: TypeAlias = Literal["main", "register", "device", "shared"]


def is_integer(dtype: DType) -> bool:
    return dtype.startswith(("int", "uint"))


def is_float(dtype: DType) -> bool:
    return dtype.startswith("float")


def is_complex(dtype: DType) -> bool:
    return dtype.startswith("complex")


def is_inexact(dtype: DType) -> bool:
    return is_float(dtype) or is_complex(dtype)


def real_part(dtype: DType) -> DType:
    return {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)


def integer_range(dtype: DType) -> tuple[int, int]:
    """The least and the greatest value of a boolean or integer type."""
    if dtype == BOOL:
        return 0, 1
    bits = 8 * ITEMSIZE[dtype]
    if dtype.startswith("u"):
        return 0, (1 << bits) - 1
    return -(1 << bits - 1), (1 << bits - 1) - 1


@dataclass(frozen=True, slots=True, eq=False)
class Const:
    value: Number
    dtype: DType = INDEX

    # Compared as text, so that NaN equals itself and -0.0 differs from 0.0.
    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Const)
            and self.dtype == other.dtype
            and repr(self.value) == repr(other.value)
        )

    def __hash__(self) -> int:
        return hash(repr(self.value))


@dataclass(frozen=True, slots=True)
class Var:
    """An immutable scalar: a parameter, a loop counter, or the name that a `Let` gives."""

    name: str
    dtype: DType = INDEX

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True, slots=True)
class Affine:
    """`constant + sum(coefficient * atom)` over int64. Atoms are neither `Const` nor `Affine`."""

    terms: tuple[tuple[Expr, int], ...]
    constant: int

    @property
    def dtype(self) -> DType:
        return INDEX


@dataclass(frozen=True, slots=True)
class Op:
    """An operation with NumPy's meaning. Operands already have the type it computes in.

    Most names are those of ufuncs (`add`, `floor_divide`, `less`, `exp`, `minimum`). Others:

    cast          the operand converted to `dtype`
    select        `b if a else c`; both arms are safe to evaluate
    choose        the same, but only the chosen arm may be evaluated
    first_min     Python's `min(a, b)`: `b if b < a else a`; `first_max` likewise
    prefetch      0, and a hint that an `Address` will soon be used; its index may be out of range
    wrap          `a % b`, given that `-b <= a < 2 * b`
    """

    name: str
    args: tuple[Expr, ...]
    dtype: DType
    _hash: int = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_hash", hash((self.name, self.args, self.dtype)))

    def __hash__(self) -> int:
        return self._hash


@dataclass(frozen=True, slots=True)
class Buffer:
    """Named storage. Rank 0 is a mutable scalar.

    `strides` are in elements; None means packed in C order. Distinct indices are distinct
    elements. A buffer in the `register` space has a constant shape and is a local array in C.
    """

    name: str
    dtype: DType
    shape: tuple[Expr, ...] = ()
    strides: tuple[Expr, ...] | None = None
    space: Space = "main"

    def __hash__(self) -> int:
        return hash(self.name)


@dataclass(frozen=True, slots=True)
class Load:
    """One element. The index is in range: whoever builds a load proves or checks that."""

    buffer: Buffer
    index: tuple[Expr, ...] = ()

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype


@dataclass(frozen=True, slots=True)
class Address:
    """A pointer to one element, through which any part of the buffer may be reached."""

    buffer: Buffer
    index: tuple[Expr, ...]

    @property
    def dtype(self) -> DType:
        return POINTER


Expr: TypeAlias = Const | Var | Affine | Op | Load | Address

ZERO = Const(0)
ONE = Const(1)
TRUE = Const(True, BOOL)
FALSE = Const(False, BOOL)

THREADS = Var("threads")
"""How many threads a parallel loop may use. It is in scope everywhere, and at least 1."""
