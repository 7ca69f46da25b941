"""Random C loop nests, swapped with random recipes, against gcc's code for them as written.

Every pointer lies in one pool of memory, and in some calls they overlap. The pools must end up with
the same bytes. The programs avoid what C leaves undefined, but for signed overflow, which wraps.
"""

import ctypes
import random
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from tests.c import twins
from tuner.frontend.trace import deep_stack

TYPES = {
    "double": "f8",
    "float": "f4",
    "int": "i4",
    "unsigned": "u4",
    "long": "i8",
    "short": "i2",
    "unsigned char": "u1",
    "signed char": "i1",
    "unsigned long": "u8",
}
MOST = 40
ROOM = 8 * (MOST + 4) ** 2
"""Bytes for one array."""
HEAD = """#include <math.h>
#include <stddef.h>
#include <stdlib.h>
typedef {0} A; typedef {1} B;
typedef struct {{ int count; A *data; A total; }} Box;
static int clamp(int v, int high) {{ if (v < 0) return 0; return v > high ? high : v; }}
static void bump(A *row, int k, A by) {{ row[k] += by; }}
void f(int n, int m, A *a, A *b, B *c, const int *at, Box *box, long *out) {{
    B (*grid)[m + 2] = (B (*)[m + 2])c;
    A s = 1; unsigned u = 7; int i = -1, j = -1, t, last = 0; A *row, *first = a;
"""


class Writer:
    def __init__(self, rng):
        self.rng, self.types = rng, [rng.choice(list(TYPES)) for _ in range(2)]
        self.types[0] = rng.choice([self.types[0], "double", "int"])
        self.counters, self.names, self.pitch = [], 0, rng.choice(["m", "(m + 2)", "42"])

    def pick(self, *options):
        chosen = self.rng.choice(options)
        return chosen() if callable(chosen) else chosen

    def counter(self):
        return self.rng.choice(self.counters)

    def place(self, axis):
        """Between 0 and one past the larger size."""
        own = self.counters[min(axis, len(self.counters) - 1) - 2 * (len(self.counters) > 1)]
        k = self.pick(own, own, own, self.counter)
        near = (k, k, k, k, f"{k} + 1", f"({k} > 0 ? {k} - 1 : 0)")
        far = (
            f"at[{k}]",
            f"clamp((int){k} - 2, m)",
            f"({k} + 3) % 5",
            f"{k} / 2",
            "1",
            f"({k} * 7u) & 3",
        )
        return self.rng.choice(near if self.rng.random() < 0.8 else far)

    def element(self):
        name = self.pick("a", "b")
        return self.pick(
            lambda: f"{name}[({self.place(0)}) * {self.pitch} + ({self.place(1)})]",
            lambda: f"{name}[({self.place(0)}) * {self.pitch} + ({self.place(1)})]",
            lambda: f"grid[{self.place(0)}][({self.counter()}) % (m + 2)]",
            lambda: f"box->data[{self.place(1)}]",
            lambda: f"*(box->data + ({self.place(0)}))",
        )

    def whole(self, depth):
        if depth <= 0:
            return self.pick(
                self.counter,
                "u",
                "n",
                "3",
                "-5",
                "last",
                lambda: f"at[{self.counter()}]",
                "box->count",
            )
        a, b = self.whole(depth - 1), self.whole(depth - 1)
        narrow = self.pick("unsigned char", "short", "unsigned", "size_t", "_Bool")
        return self.pick(
            *(f"({a} {op} {b})" for op in ("+", "-", "*", "&", "^", "<", "==", "&&")),
            *(f"({a} / 3)", f"({a} % -4)", f"({a} / ((int)({b} & 3) + 1))", f"({a} >> 2)"),
            *(f"((unsigned){a} << 3)", f"(({narrow}){a})", f"(~{a})", f"abs((short){a})"),
        )

    def value(self, depth):
        if depth <= 0:
            return self.pick(
                self.element,
                self.element,
                self.element,
                "s",
                "2",
                lambda: self.whole(self.pick(0, 1, 2)),
            )
        a, b = self.value(depth - 1), self.value(depth - 1)
        return self.pick(
            f"({a} + {b})", f"({a} - {b})", f"({a} * {b})", f"(- {a})", f"({a} / 4)", a,
            lambda: f"({self.condition()} ? {a} : {b})",
        )  # fmt: skip

    def stored(self, target):
        """No float may become an integer, where it might not fit."""
        is_whole = any(one not in ("double", "float") for one in self.types)
        mixed = is_whole and any(one in ("double", "float") for one in self.types)
        is_float = self.types["grid" in target] in ("double", "float")
        return self.whole(2) if mixed and not is_float else self.value(self.pick(1, 1, 2))

    def condition(self):
        k = self.counter()
        return self.pick(
            f"{k} > 1", f"{k} != {self.counter()}", f"({k} & 1)", "(!at || n > 20)",
            lambda: f"{self.value(0)} < {self.value(0)}",
            lambda: f"({k} + 1 < m && {self.element()} > 0)", lambda: self.whole(1),
        )  # fmt: skip

    def statement(self, depth):
        def assignment(target):
            return f"{target} {self.pick('=', '=', '+=', '-=')} {self.stored(target)};"

        def branch():
            other = self.pick("", lambda: f" else {{ {self.statement(0)} }}")
            return f"if ({self.condition()}) {{ {self.statement(depth - 1)} }}{other}"

        def through_row():
            start = f"{self.pick('a', 'b')} + {self.counter()} * {self.pitch}"
            return f"{{ A *own = {start}; {assignment(f'own[{self.place(1)}]')} }}"

        plain = [lambda: assignment(self.element())] * 6 + [
            lambda: assignment(self.pick("s", "box->total")),
            lambda: f"u = u * 3 + {self.whole(1)};",
            lambda: f"last = {self.counter()};",
            lambda: (
                f"bump(a + {self.counter()} * {self.pitch}, {self.place(1)}, {self.stored('a')});"
            ),
            lambda: f"if ({self.condition()}) {self.pick('continue', 'continue', 'break')};",
            through_row,
        ]
        return self.pick(*plain, *([branch] * 2 + [lambda: self.loop(depth - 1)]) * (depth > 0))

    def loop(self, depth):
        free = [name for name in "ij" if name not in self.counters]
        self.names += 1
        kind = self.pick("int ", "int ", "size_t ", "unsigned ", "long ", "" if free else "int ")
        name, size = f"k{self.names}" if kind else free[0], "m" if self.counters else "n"
        start = self.pick("0", "0", "1", *self.counters[-1:])
        headings = [f"{name} = {start}; {name} < {size}; {name}++"] * 4 + [
            f"{name} = 1; {name} + 1 < {size}; ++{name}",
            f"{name} = {size}; {name} > 0; {name}--",
            f"{name} = 0; {name} != {size}; {name} += 1",
            f"{name} = {start}; {name} <= {size}; {name} += {2 if kind else 1}",
        ]
        heading = self.rng.choice(headings)
        self.counters.append(name)
        inner = [self.loop(depth - 1)] if len(self.counters) < 2 and self.rng.random() < 0.8 else []
        body = inner + [
            self.statement(depth)
            for _ in range(self.pick(0, 0, 1) if inner else self.pick(1, 1, 2, 3))
        ]
        self.counters.pop()
        (first, test, step), text = heading.split("; "), " ".join(body)
        if "continue" not in text and self.rng.random() < 0.15:
            return f"{{ {kind}{first}; while ({test}) {{\n        {text} {step};\n    }} }}"
        return f"for ({kind}{heading}) {{\n        {text}\n    }}"

    def program(self):
        loops = "\n    ".join(self.loop(1) for _ in range(self.pick(1, 1, 2)))
        if self.rng.random() < 0.3:
            swap = self.pick("", "row = a; a = b; b = row;", "{ A *old = a; a = b; b = old; }")
            loops = f"for (t = 0; t < n % 4; t++) {{\n    {loops}\n    {swap} }}"
        seen = "out[0] = u; out[1] = last; out[2] = a == first; box->total += s;"
        seen += self.pick("", "", " out[3] = i; out[4] = j;")
        head = HEAD.format(*self.types)
        if self.rng.random() < 0.3:
            head = head.replace("int i = -1, j = -1, t", "static int i, j; i = j = -1; int t")
        return f"{head}    {loops}\n    {seen}\n}}\n"


def caller(types, seed, sizes, overlaps):
    """Gives a function that calls `f` of a library on fresh memory, and returns that."""
    rng, dtypes = (
        np.random.default_rng(seed),
        [TYPES[one] for one in (types[0], types[0], types[1], types[0])],
    )
    start = np.concatenate(
        [rng.integers(-3, 9, ROOM // np.dtype(d).itemsize).astype(d).view("u1") for d in dtypes]
    )
    at, offsets = rng.integers(0, sizes[1] + 1, MOST + 4).astype("i4"), [k * ROOM for k in range(4)]
    if overlaps:
        offsets[rng.choice([1, 3])] = int(rng.choice([0, 8, 8 * sizes[1], ROOM // 2]))

    def call(library):
        pool, out, box = start.copy(), np.zeros(5, "i8"), np.zeros(3, "i8")
        a, b, c, data = (ctypes.c_void_p(pool.ctypes.data + offset) for offset in offsets)
        box[:2] = 3, data.value
        library.f(*sizes, a, b, c, *(ctypes.c_void_p(x.ctypes.data) for x in (at, box, out)))
        every = [part.view(dtype) for part, dtype in zip(np.split(pool, 4), dtypes, strict=True)]
        return [*every, out, box[2:].view(dtypes[0])]

    return call


def run(seed):
    """Counts of what was compared. Raises with the program if the two differ."""
    rng = random.Random(seed)
    writer = Writer(rng)
    text, counts = writer.program(), Counter(programs=1)
    try:
        with tempfile.TemporaryDirectory() as scratch, deep_stack():
            folder, flags = Path(scratch), ["-fwrapv"] * (seed % 3 == 0)
            parsed, functions = twins.functions_in(folder, text, *flags)
            assert not parsed.faults, parsed.faults
            nests = [found for function in functions for found in function.nests]
            first = (rng.choice([17, 18, 19, 23]), rng.randint(24, MOST))
            written, calls = twins.recorded(
                folder, parsed, nests, caller(writer.types, seed, first, False)
            )
            if not calls:
                return counts + Counter(refused=1)
            made = twins.swapped(folder, parsed, calls, seed, optimised=rng.random() < 0.2)
            for k in range(8):
                sizes = (
                    first
                    if k in (0, 5)
                    else sorted(
                        rng.choice([0, 1, 2, rng.randint(3, MOST), rng.randint(3, MOST)])
                        for _ in "nm"
                    )
                )
                call, before = (
                    caller(writer.types, seed + k, sizes, k >= 5),
                    twins.swapped_calls(made),
                )
                for mine, theirs in zip(call(made), call(written), strict=True):
                    np.testing.assert_array_equal(mine, theirs, f"sizes {sizes}, call {k}")
                how = "swapped" if twins.swapped_calls(made) > before else "as written"
                counts[f"{'overlapping ' * (k >= 5)}calls {how}"] += 1
    except Exception as error:
        error.add_note(f"seed {seed}:\n{text}")
        raise
    return counts
