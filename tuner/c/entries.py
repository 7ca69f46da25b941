"""The C file behind a hook: it surveys the arguments, and then runs the tuned nest or records.

A hook passes words: one for each of the nest's `given`, one for each that it `changed`, and then
the address of each scalar and pointer that a store could reach.
"""

from __future__ import annotations

from collections.abc import Iterator
from importlib import resources

from tuner.c import syntax
from tuner.c.inspecting import C_TYPES, in_c, inspection, is_inspected
from tuner.c.syntax import Nest, is_float

_VISIBLE = '__attribute__((weak, visibility("hidden")))'
"""Several objects may have the same nest."""


def text_of(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text()


def watched(nest: Nest) -> list[str]:
    return [
        name for name in dict.fromkeys(nest.given + nest.changed) if nest.outside[name].is_in_memory
    ]


def word_count(nest: Nest) -> int:
    return max(len(nest.given) + len(nest.changed) + len(watched(nest)), 1)


def field(nest: Nest, name: str) -> str:
    """The member of a word that holds it."""
    return "p" if name in nest.arrays else "f" if is_float(nest.scalars[name]) else "i"


def offsets(nest: Nest) -> list[int]:
    """Where each of the given begins among the kernel's words, and where the last ends."""
    found = [0]
    for name in nest.given:
        found.append(
            found[-1] + 1 + 2 * len(nest.arrays[name].extents if name in nest.arrays else ())
        )
    return found


def survey(nest: Nest) -> str:
    """Raises `NotUnderstood` if what the nest touches cannot be found beforehand."""
    arrays = [name for name in nest.given if name in nest.arrays]
    constants = {
        "IN_WORDS": offsets(nest)[-1] + 1,
        "GIVEN_WORDS": word_count(nest),
        "ARRAYS": len(arrays),
        "STRETCHES": len(arrays) + len(watched(nest)) + 1,
    }
    listed = ", ".join(f"{name} = {value}" for name, value in constants.items())
    body = "".join(f"    {line}\n" for line in _surveying(nest, arrays))
    heading = "static int survey(const tn_word *given, tn_word *in, stretch *all)"
    return f"enum {{ {listed} }};\n\n{heading} {{\n{body}}}\n"


def _surveying(nest: Nest, arrays: list[str]) -> Iterator[str]:
    for k, name in enumerate(nest.given):
        is_array = name in nest.arrays
        dtype = C_TYPES[nest.arrays[name].dtype if is_array else nest.scalars[name]]
        yield f"const {dtype} {'*' * is_array}{name} = given[{k}].{field(nest, name)};"
    kin, slots, count = syntax.families(nest.body, nest.arrays), dict[str, int](), 0
    for name, array in nest.arrays.items():
        if name not in slots:
            slots |= dict.fromkeys(kin[name], count)
            count += len(array.extents)
    nothing = ", ".join(["-1"] * (count + 1))
    yield f"int64_t least = 0, last[] = {{{nothing}}}, sure[] = {{{nothing}}};"
    for statement in inspection(nest, slots):
        yield statement
        yield from ["if (least < 0) return NEGATIVE;"] * ("REACH" in statement)
    written = syntax.written(nest)
    for k, (name, at) in enumerate(zip(nest.given, offsets(nest), strict=False)):
        yield f"in[{at}] = given[{k}];"
        if name in nest.arrays:
            yield from _described(nest, name, at, slots[name])
            rank, place = len(nest.arrays[name].extents), arrays.index(name)
            yield f"if ((uint64_t){name} % sizeof *{name}) return UNALIGNED;"
            arguments = f"all + {place}, in + {at}, {rank}, sizeof *{name}, {int(name in written)}"
            yield f"if (!measure({arguments})) return ROWS_OVERLAP;"
            if is_inspected(nest, name, 0):
                reach = f"last + {slots[name]}, sure + {slots[name]}, {rank}"
                row = f"in[{at + 1 + rank}].i * sizeof *{name}"
                yield f"if (!is_there(all + {place}, {reach}, {row})) return ABSENT;"
            yield from _same_rows(nest, name, next(one for one in arrays if one in kin[name]))
    first = len(nest.given) + len(nest.changed)
    for k, name in enumerate(watched(nest)):
        size = f"sizeof({'void *' if name in nest.arrays else C_TYPES[nest.scalars[name]]})"
        fields = f"given[{first + k}].p, {size}, {int(name in nest.changed)}"
        yield f"all[{len(arrays) + k}] = (stretch){{{fields}}};"
    yield "return any_overlap(all, STRETCHES - 1) ? OVERLAP : 0;"


def _described(nest: Nest, name: str, at: int, slot: int) -> Iterator[str]:
    array = nest.arrays[name]
    for axis, (extent, stride) in enumerate(zip(array.extents, array.strides, strict=True)):
        known = None if extent is None or is_inspected(nest, name, axis) else in_c(extent, nest)
        yield f"in[{at + 1 + axis}].i = {known or f'last[{slot + axis}] + 1'};"
        yield f"in[{at + 1 + len(array.extents) + axis}].i = {in_c(stride, nest)};"


def _same_rows(nest: Nest, name: str, other: str) -> Iterator[str]:
    """Pointers that are exchanged must have rows of one length."""
    for mine, theirs in zip(nest.arrays[name].strides, nest.arrays[other].strides, strict=True):
        if mine != theirs:
            yield f"if ({in_c(mine, nest)} != {in_c(theirs, nest)}) return ROWS_OVERLAP;"


def recorder(nest: Nest, key: str, symbol: str) -> str:
    return "\n".join(
        [
            text_of("tuner.runtime", "abi.h"),
            text_of("tuner.c", "survey.h"),
            survey(nest),
            f'#define NEST "{key}"',
            text_of("tuner.c", "recorder.c"),
            f"{_VISIBLE} int {symbol}(void *given) {{ before(given); return 0; }}",
            f"{_VISIBLE} void {symbol}_done(void *given) {{ after(given); }}\n",
        ]
    )


def runner(
    nest: Nest, symbol: str, kernel: str, constants: dict[str, int], results: list[str]
) -> str:
    """`results` has, for each status of the kernel, the statements that hand its values back."""
    cases = "".join(f"    case {k}: {text} return 1;\n" for k, text in enumerate(results))
    return "\n".join(
        [
            kernel,
            f"enum {{ {', '.join(f'{name} = {value}' for name, value in constants.items())} }};",
            text_of("tuner.runtime", "team.c"),
            text_of("tuner.c", "standalone.c"),
            text_of("tuner.c", "survey.h"),
            survey(nest),
            f"{_VISIBLE} int {symbol}(void *words) {{",
            "    tn_word *given = words, in[IN_WORDS], out[OUT_WORDS];",
            "    stretch all[STRETCHES];",
            "    int error = errno, may_run = rounds_to_nearest() && !survey(given, in, all);",
            "    int status = may_run ? run_kernel(in, out) : TN_REJECTED;",
            "    errno = error;",
            "    switch (status) {",
            f"{cases}    }}\n    return 0;\n}}\n",
        ]
    )
