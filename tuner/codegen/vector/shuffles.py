"""Moving numbers between lanes and between types, in the steps that C compilers do well."""

from __future__ import annotations

from string import Template

from tuner.codegen.prelude import C_TYPES
from tuner.codegen.vector.helpers import LANE, Helpers
from tuner.transforms.expr import ITEMSIZE, DType, is_complex, is_integer

# x86 before AVX-512 has no instruction for this. Each half is exact, so it rounds once.
_LONG_TO_DOUBLE = Template("""
#if defined __x86_64__ && !defined __AVX512DQ__
    $T high = ($T)(($U)a >> 32 ^ 0x4530000080000000);
    return (high - 0x1.00000801p84) + ($T)((($U)a & 0xffffffff) | 0x4330000000000000);
#else
    $plain
#endif
""")


def picker(helpers: Helpers, dtype: DType, stride: int) -> str | None:
    """A function that loads elements `stride` apart with few loads, none beyond the ends."""
    span = (helpers.lanes - 1) * abs(stride) + 1
    wide = max(helpers.lanes, min(16 // ITEMSIZE[dtype], 1 << span.bit_length() - 1))
    starts = [min(start, span - wide) for start in range(0, span, wide)]
    if is_complex(dtype) or len(starts) > min(helpers.lanes // 2, 4):
        return None
    many, lowest = Helpers(helpers.prelude, wide), min(0, (helpers.lanes - 1) * stride)
    wanted = [k % helpers.lanes * stride - lowest for k in range(wide)]
    kind, steps = many.type(dtype), []
    for start in starts:
        here = range(start, start + wide)
        picks = [wide + at - start if at in here else k for k, at in enumerate(wanted)]
        chunk = f"*({kind} *)(p + {lowest + start})"
        steps.append(f"a = {many.shuffle(dtype, 'a', chunk, picks)};")
    if stride == 2 and wide * ITEMSIZE[dtype] == 32 and ITEMSIZE[dtype] >= 4:
        steps = _every_other(helpers, dtype)
    new = helpers.type(dtype)
    name = f"{new}_{'every' if stride > 0 else 'back'}_{abs(stride)}"
    body = "\n    ".join([f"{kind} a = {{0}};", *steps, f"return *({new} *)&a;"])
    return helpers.prelude.define(
        name, f"TN_INLINE {new} {name}(const {C_TYPES[dtype]} *p) {{\n    {body}\n}}"
    )


def _every_other(helpers: Helpers, dtype: DType) -> list[str]:
    """AVX2 is slow to cross the middle of a vector, so that is done once, at the end."""
    kind, lanes, quarter = helpers.type(dtype), helpers.lanes, helpers.lanes // 4
    order = [part * quarter + k for part in (0, 2, 1, 3) for k in range(quarter)]
    picks = [2 * k + (2 * k >= lanes) for k in order]
    both = f"*({kind} *)p", f"*({kind} *)(p + {lanes - 1})"
    swapped = Helpers(helpers.prelude, 4)
    quarters = f"({swapped.type('float64')})a"
    return [
        f"a = {helpers.shuffle(dtype, *both, picks)};",
        f"a = ({kind}){swapped.shuffle('float64', quarters, quarters, [0, 2, 1, 3])};",
    ]


def transposer(helpers: Helpers, dtype: DType) -> str:
    """A function that transposes a square of vectors in place."""
    kind, lanes, steps = helpers.type(dtype), helpers.lanes, []
    for bit in (1 << k for k in range(lanes.bit_length() - 1)):
        low = [lanes + k - bit if k & bit else k for k in range(lanes)]
        high = [lanes + k if k & bit else k + bit for k in range(lanes)]
        steps.append(
            f"TN_LANES({lanes}) if (!({LANE} & {bit})) {{\n"
            f"        {kind} a = v[{LANE}], b = v[{LANE} + {bit}];\n"
            f"        v[{LANE}] = {helpers.shuffle(dtype, 'a', 'b', low)};\n"
            f"        v[{LANE} + {bit}] = {helpers.shuffle(dtype, 'a', 'b', high)};\n    }}"
        )
    name, body = f"{kind}_transpose", "\n    ".join(steps)
    return helpers.prelude.define(name, f"TN_INLINE void {name}({kind} *v) {{\n    {body}\n}}")


def weaver(helpers: Helpers, dtype: DType, count: int) -> str:
    """A function that stores `count` vectors with their lanes taking turns."""
    kind, lanes, steps = helpers.type(dtype), helpers.lanes, []
    for part in range(count):
        sources = [divmod(part * lanes + k, count) for k in range(lanes)]
        text = "v[0]"
        for turn in range(1, count):
            kept = [lane if turn == 1 else k for k, (lane, _) in enumerate(sources)]
            picks = [lanes + at if own == turn else kept[k] for k, (at, own) in enumerate(sources)]
            text = helpers.shuffle(dtype, text, f"v[{turn}]", picks)
        steps.append(f"(({kind} *)p)[{part}] = {text};")
    name, body = f"{kind}_weave_{count}", "\n    ".join(steps)
    heading = f"TN_INLINE void {name}({C_TYPES[dtype]} *p, const {kind} *v)"
    return helpers.prelude.define(name, f"{heading} {{\n    {body}\n}}")


def convert(helpers: Helpers, text: str, source: DType, target: DType) -> str:
    """Between real types, as a C cast would."""
    if source == target:
        return text
    grows = ITEMSIZE[target] - ITEMSIZE[source]
    if is_integer(source) and is_integer(target) and not grows:
        return f"(({helpers.type(target)}){text})"
    between = _stepping_stone(source, target, helpers.lanes)
    if between:
        return convert(helpers, convert(helpers, text, source, between), between, target)
    old, new = helpers.type(source), helpers.type(target)
    body = f"return __builtin_convertvector(a, {new});"
    if grows > 0:
        body = f"return ({new}){{{', '.join(f'a[{k}]' for k in range(helpers.lanes))}}};"
    elif is_integer(source) and is_integer(target) and helpers.lanes * ITEMSIZE[source] == 32:
        ratio = ITEMSIZE[source] // ITEMSIZE[target]
        many = Helpers(helpers.prelude, helpers.lanes * ratio)
        kind, picks = many.type(target), [k % helpers.lanes * ratio for k in range(many.lanes)]
        picked = many.shuffle(target, f"({kind})a", f"({kind})a", picks)
        body = f"{kind} b = {picked}; return *({new} *)&b;"
    elif (source, target) == ("int64", "float64"):
        body = _LONG_TO_DOUBLE.substitute(T=new, U=helpers.type("uint64"), plain=body)
    name = f"{new}_from_{source}"
    helpers.prelude.define(name, f"TN_INLINE {new} {name}({old} a) {{ {body} }}")
    return f"{name}({text})"


def _stepping_stone(source: DType, target: DType, lanes: int) -> DType | None:
    if is_integer(source) != is_integer(target):
        return "int32" if min(ITEMSIZE[source], ITEMSIZE[target]) < 4 else None
    halves_twice = ITEMSIZE[source] > 2 * ITEMSIZE[target] and lanes * ITEMSIZE[source] != 32
    return f"int{4 * ITEMSIZE[source]}" if halves_twice else None
