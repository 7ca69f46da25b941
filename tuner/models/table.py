"""One row for each ATen operator that compiled code takes: the NumPy that means the same.

A row's text names the operator's arguments as its schema does. `{dtype}` is the result's type,
`{axes}` its layout, and `{dims}` the `dim` argument as a tuple. Names are from `definitions.py`.
Every row but a view's gives new arrays.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal

import torch

from tuner.models.graphs import aten, hints, order

Given = SimpleNamespace
"""An operator's arguments by name, with fake tensors. `result` is what it gives."""
Sort = Literal["map", "view", "reduction", "other", "heavy"]

_WIDEST_WINDOW = 25


@dataclass(frozen=True, slots=True)
class Row:
    """The arguments in `operands` are converted to their common type, which is of one of `kinds`.

    A `text` that is a function refuses a form by giving None. A `heavy` operator is a library
    call unless this text measures faster.
    """

    text: str | Callable[[Given], str | None]
    sort: Sort
    kinds: str
    operands: tuple[str, ...]


ROWS: dict[Any, Row] = {}
"""By operator, or by one overload."""


def row(
    names: str,
    text: str | Callable[[Given], str | None],
    kinds: str = "fib",
    operands: str = "",
    sort: Sort = "map",
) -> None:
    for name in names.split():
        packet, _, overload = name.removeprefix("prims:").partition(".")
        found = getattr(torch.ops.prims if name.startswith("prims:") else aten, packet)
        ROWS[getattr(found, overload) if overload else found] = Row(
            text, sort, kinds, tuple(operands.split())
        )


def when(condition: Callable[[Given], object], text: str) -> Callable[[Given], str | None]:
    return lambda given: text if condition(given) else None


def _is(value: object, constant: float) -> bool:
    return isinstance(value, int | float) and value == constant


# Elementwise

for _name in (
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "floor", "ceil", "trunc"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh"),
):
    row(_name, f"np.{_name}({{self}})", "f", "self")
for _name in ("sin", "cos", "tan", "sinh", "cosh", "tanh"):
    row(f"a{_name}", f"np.arc{_name}({{self}})", "f", "self")
for _name, _symbol in zip(
    ("eq", "ne", "lt", "le", "gt", "ge"), ("==", "!=", "<", "<=", ">", ">="), strict=True
):
    row(_name, f"{{self}} {_symbol} {{other}}", "fib", "self other")
for _name in ("and", "or", "xor"):
    row(f"logical_{_name}", f"np.logical_{_name}({{self}}, {{other}})")
    row(f"bitwise_{_name}", f"np.bitwise_{_name}({{self}}, {{other}})", "ib", "self other")


def _scaled(text: str) -> Callable[[Given], str]:
    return lambda given: text.replace("{alpha} * ", "") if _is(given.alpha, 1) else text


def _division(given: Given) -> str | None:
    if (mode := getattr(given, "rounding_mode", None)) is None:
        return "{self} / {other}"
    if mode == "floor":
        return _by_nonzero("{self} // {other}")(given)
    if given.result.is_floating_point():
        return "np.trunc({self} / {other})"
    return _by_nonzero("({self} - np.fmod({self}, {other})) // {other}")(given)


def _by_nonzero(text: str) -> Callable[[Given], str | None]:
    """PyTorch raises for an integer divided by zero."""
    return when(
        lambda g: g.result.is_floating_point() or (type(g.other) is int and g.other > 0), text
    )


def _power(given: Given) -> str | None:
    products: dict[float, str] = {1: "+{self}", 2: "{self} * {self}", 3: "{self} * {self} * {self}"}
    roots = {0.5: "np.sqrt({self})", -0.5: "1 / np.sqrt({self})", -1: "1 / {self}"}
    is_float, exponent = given.result.is_floating_point(), given.exponent
    known = products | roots | {-2: "1 / ({self} * {self})"} if is_float else products
    if isinstance(exponent, int | float) and exponent in known:
        return known[exponent]
    return "np.power({self}, {exponent})" if is_float else None


def _sigmoid(given: Given) -> str:
    """Where the power would overflow, its slope would be NaN."""
    least = -88 if given.result.dtype == torch.float32 else -709
    return f"np.where({{self}} < {least}, 0, 1 / (1 + np.exp(-{{self}})))"


def _clamp(given: Given) -> str:
    text = "{self}" if getattr(given, "min", None) is None else "np.maximum({self}, {min})"
    return text if getattr(given, "max", None) is None else f"np.minimum({text}, {{max}})"


row("erf", "erf({self})", "f", "self")
row("erfc", "erfc({self})", "f", "self")
row("rsqrt", "1 / np.sqrt({self})", "f", "self")
row("reciprocal", "1 / {self}", "f", "self")
row("sigmoid", _sigmoid, "f", "self")
row("round.default", "np.rint({self})", "f", "self")
row("abs", "np.abs({self})", "fi", "self")
row("neg", "-{self}", "fi", "self")
row("sign sgn", "({self} > 0).astype({dtype}) - ({self} < 0).astype({dtype})", "fi")
row("relu", "np.where({self} <= 0, 0, {self})", "fi", "self")
row("isnan", "np.isnan({self})")
row("isinf", "np.isinf({self})")
row("logical_not", "np.logical_not({self})")
row("bitwise_not", "~{self}", "ib", "self")
row("add", _scaled("{self} + {alpha} * {other}"), "fib", "self other alpha")
row("sub", _scaled("{self} - {alpha} * {other}"), "fi", "self other alpha")
row("rsub", _scaled("{other} - {alpha} * {self}"), "fi", "self other alpha")
row("mul", "{self} * {other}", "fib", "self other")
row("div", _division, "fi", "self other")
row("floor_divide", _by_nonzero("{self} // {other}"), "fi", "self other")
row("remainder", _by_nonzero("{self} % {other}"), "fi", "self other")
row("fmod", _by_nonzero("np.fmod({self}, {other})"), "fi", "self other")
row("pow", _power, "fi", "self exponent")
row("atan2", "np.arctan2({self}, {other})", "f", "self other")
row("hypot", "np.hypot({self}, {other})", "f", "self other")
row("copysign", "np.copysign({self}, {other})", "f", "self other")
row("maximum", "np.maximum({self}, {other})", "fib", "self other")
row("minimum", "np.minimum({self}, {other})", "fib", "self other")
row("clamp clamp_min clamp_max", _clamp, "fi", "self min max")
row("where.self", "np.where({condition}, {self}, {other})", "fib", "self other")

# Copies and constants

row("clone lift_fresh_copy", '{self}.copy("K")')
row("_to_copy", "{self}.astype({dtype})")
row("prims:convert_element_type", "{a}.astype({dtype})")
row("copy.default", "np.broadcast_to({src}, {self}.shape).astype({dtype})")
row("full", "np.full({size}, {fill_value})", "fib", "fill_value")
row("full_like", "np.full_like({self}, {fill_value}, {dtype})", "fib", "fill_value")
row("scalar_tensor", "np.full((), {s})", "fib", "s")
row("prims:iota", "(np.arange({length}) * {step} + {start}).astype({dtype})", "i")

# Views


def _subscript(given: Given, text: str) -> str:
    return f"[{':, ' * given.dim}{text}]"


def _squeezed(given: Given) -> str:
    chosen = given.dims if hasattr(given, "dim") and given.dim != [] else None
    gone = [
        n == 1 and (k in chosen if chosen is not None else not hasattr(given, "dim"))
        for k, n in enumerate(hints(given.self.shape))
    ]
    return "{self}[" + "".join("0, " if one else ":, " for one in gone) + "...]"


def _expanded(given: Given) -> str:
    extra = len(given.size) - given.self.ndim
    sizes = (
        f"{{self}}.shape[{k - extra}], " if _is(n, -1) else f"{{size[{k}]}}, "
        for k, n in enumerate(given.size)
    )
    return f"np.broadcast_to({{self}}, ({''.join(sizes)}))"


row("view.default _unsafe_view", "{self}.reshape({size})", sort="view")
row("alias detach", "{self}", sort="view")
row("permute", "{self}.transpose({dims})", sort="view")
row("t", "{self}.T", sort="view")
row("transpose.int", when(lambda g: g.self.ndim, "{self}.swapaxes({dim0}, {dim1})"), sort="view")
row("unsqueeze", "np.expand_dims({self}, {dim})", sort="view")
row("squeeze", _squeezed, sort="view")
row("expand", _expanded, sort="view")
row("slice.Tensor", lambda g: "{self}" + _subscript(g, "{start}:{end}:{step}"), sort="view")
row("select.int", lambda g: "{self}" + _subscript(g, "{index}, ..."), sort="view")

# Reductions


def _reduction(names: str, text: str, kinds: str = "fib", operands: str = "") -> None:
    row(names, when(lambda given: given.self.ndim, text), kinds, operands, "reduction")


def _sum(given: Given) -> str | None:
    sizes = hints(given.self.shape)
    moving = [k for k in order(given.self) if sizes[k] != 1]
    summed = [k for k in moving if k in given.dims]
    if given.result.is_floating_point() and summed and summed[-1] != moving[-1]:
        return f"column_sums({{self}}, {tuple(summed[1:][-1:])}, {{dims}}, {{keepdim}})"
    return "{self}.sum({dims}, {dtype}, keepdims={keepdim})" if sizes else None


_OVER = "({dims}, keepdims={keepdim})"
row("sum", _sum, "fi", "self", "reduction")
row(
    "mean",
    lambda g: _sum(g) and f"{_sum(g)} / counted({{self}}, {{dims}})",
    "f",
    "self",
    "reduction",
)
_reduction("prod", "{self}.prod({dims}, {dtype}, keepdims={keepdim})", "fi", "self")
_reduction("amax max.default", "{self}.max" + _OVER)
_reduction("amin min.default", "{self}.min" + _OVER)
_reduction("any.default any.dim", "{self}.any" + _OVER, "b")
_reduction("all.default all.dim", "{self}.all" + _OVER, "b")
for _name in ("max", "min"):
    _position = f"{{self}}.arg{_name}({{dim}}, keepdims={{keepdim}})"
    _reduction(f"arg{_name}", _position)
    _reduction(f"{_name}.dim", f"({{self}}.{_name}{_OVER}, {_position})")


def _running_sum(given: Given) -> str | None:
    wide = "np.float64" if given.result.is_floating_point() else "np.int64"
    return f"np.cumsum({{self}}, {{dim}}, {wide}).astype({{dtype}})" if given.self.ndim else None


row("cumsum", _running_sum, "fi", "self", "other")

# Indexing, joining and padding


def _by_position(text: str) -> Callable[[Given], str | None]:
    """Masks give sizes that depend on the data."""
    signed = (torch.int32, torch.int64)
    return when(
        lambda g: all(isinstance(one, slice) or one.dtype in signed for one in g.indices), text
    )


def _with_axes(text: str) -> Callable[[Given], str | None]:
    return when(lambda g: g.self.ndim and g.self.ndim == g.index.ndim, text)


def _pad(mode: str, widths: str) -> Callable[[Given], str | None]:
    fill = "{value}" if mode == "constant" else "0"
    return when(
        lambda g: g.self.ndim and all(type(n) is int and n >= 0 for n in getattr(g, widths)),
        f'padded({{self}}, {{{widths}}}, {{axes}}, "{mode}", {fill})',
    )


def _other(
    names: str, text: str | Callable[[Given], str | None], kinds: str = "fib", operands: str = ""
) -> None:
    row(names, text, kinds, operands, "other")


_other("embedding", "np.take({weight}, unsigned({indices}), 0)")
_other(
    "embedding_dense_backward",
    when(
        lambda g: not g.scale_grad_by_freq,
        "summed_rows({grad_output}, {indices}, {num_weights}, {padding_idx})",
    ),
    "f",
)
_other(
    "index_select",
    when(lambda g: g.self.ndim and g.index.ndim, "np.take({self}, unsigned({index}), {dim})"),
)
_other("index.Tensor _unsafe_index", _by_position("{self}[{indices}]"))
_other(
    "index_put _unsafe_index_put", _by_position("put({self}, {indices}, {values}, {accumulate})")
)
_other("gather", _with_axes("gathered({self}, {dim}, {index})"))
_other("scatter.src", _with_axes("scattered({self}, {dim}, {index}, {src}, False)"))
_other(
    "scatter.value", _with_axes("scattered({self}, {dim}, {index}, {value}, False)"), "fib", "value"
)
_other("scatter_add", _with_axes("scattered({self}, {dim}, {index}, {src}, True)"), "fi")
_other("slice_scatter", "put_along({self}, {dim}, slice({start}, {end}, {step}), {src}, False)")
_other("select_scatter", "put_along({self}, {dim}, {index}, {src}, False)")
_other(
    "index_add",
    when(
        lambda g: g.self.ndim and g.index.ndim and _is(g.alpha, 1),
        "put_along({self}, {dim}, unsigned({index}), {source}, True)",
    ),
    "fi",
)
_other("flip", when(lambda g: g.self.ndim, 'np.flip({self}, {dims}).copy("K")'))
_other("repeat", when(lambda g: g.repeats, "np.tile({self}, {repeats})"))
_other(
    "cat",
    when(
        lambda g: all(one.ndim == g.result.ndim for one in g.tensors),
        "np.concatenate({tensors}, {dim})",
    ),
    "fib",
    "tensors",
)
_other("constant_pad_nd", _pad("constant", "pad"), "fib", "value")
_other("reflection_pad1d reflection_pad2d reflection_pad3d", _pad("reflect", "padding"))
_other("replication_pad1d replication_pad2d replication_pad3d", _pad("edge", "padding"))

# Windows


def _pool(name: str, is_usual: Callable[[Given], object]) -> Callable[[Given], str | None]:
    def text(given: Given) -> str | None:
        kernel, stride, padding = (
            (*sizes, *sizes)[:2]
            for sizes in (given.kernel_size, given.stride or given.kernel_size, given.padding)
        )
        is_constant = all(type(n) is int for n in (*kernel, *stride, *padding))
        if not is_constant or kernel[0] * kernel[1] > _WIDEST_WINDOW or given.ceil_mode:
            return None
        return (
            f"{name}({{self}}, {kernel}, {stride}, {padding}, {{axes}})"
            if is_usual(given)
            else None
        )

    return text


_other("max_pool2d_with_indices", _pool("window_maxima", lambda g: set(g.dilation) == {1}), "f")
_other(
    "avg_pool2d",
    _pool(
        "window_means",
        lambda g: (g.count_include_pad or not any(g.padding)) and not g.divisor_override,
    ),
    "f",
)

# Products and convolutions


def _convolution(
    depthwise: str, pointwise: str, is_backward: bool = False
) -> Callable[[Given], str | None]:
    def written(given: Given) -> str | None:
        shape = tuple(given.weight.shape)
        sizes = (*shape, *given.stride, *given.padding)
        if given.transposed or not all(type(n) is int for n in sizes) or len(sizes) != 8:
            return None
        if is_backward and (set(given.stride) != {1} or max(given.padding) >= min(shape[2:])):
            return None
        if given.groups == 1 and shape[2:] == (1, 1) and not any(given.padding):
            return pointwise
        fits = shape[:2] == (given.groups, 1) and shape[2] * shape[3] <= _WIDEST_WINDOW
        is_dilated = set(given.dilation) != {1}
        return depthwise.replace("KERNEL", str(shape[2:])) if fits and not is_dilated else None

    return written


def _with_product(left: str, right: str) -> Callable[[Given], str | None]:
    def text(given: Given) -> str | None:
        product = _scaled(f"{{alpha}} * ({{{left}}} @ {{{right}}})")(given)
        texts: dict[float, str] = {0: product, 1: f"{product} + {{self}}"}
        return texts.get(given.beta) if isinstance(given.beta, int | float) else None

    return text


row("mm.default bmm.default", "{self} @ {mat2}", "f", sort="heavy")
row("addmm.default", _with_product("mat1", "mat2"), "f", "alpha", "heavy")
row("baddbmm.default", _with_product("batch1", "batch2"), "f", "alpha", "heavy")
row(
    "convolution",
    _convolution(
        "depthwise({input}, {weight}, {bias}, {stride}, {padding}, KERNEL, {axes})",
        "pointwise({input}, {weight}, {bias}, {stride}, {axes})",
    ),
    "f",
    sort="heavy",
)
row(
    "convolution_backward",
    _convolution(
        "depthwise_backward({grad_output}, {input}, {weight}, {padding}, KERNEL, {axes})",
        "pointwise_backward({grad_output}, {input}, {weight}, {axes})",
        is_backward=True,
    ),
    "f",
    sort="heavy",
)
