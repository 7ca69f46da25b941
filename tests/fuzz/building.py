"""Builds several kernels in one run of the C compiler, since starting and linking are costly."""

import ctypes
import os
import re
from importlib import resources
from unittest import mock

from tuner.runtime import settings, toolchain

_SHARED = resources.files("tuner.runtime").joinpath("abi.h").read_text().strip()
_STATIC = re.compile(r"\bstatic\b[^=;({\n]*?(\w+)\s*[(\[=;]")
_VECTOR = re.compile(r"\btn_(?=[fiuc]\d+x\d+)")
_SWITCH = """
char tuner_about[%(longest)d];
static tn_kernel *chosen;
int tuner_kernel(tn_context *cx, const tn_word *in, tn_word *out) { return chosen(cx, in, out); }
void choose(int k) {
    chosen = (tn_kernel *[]){%(kernels)s}[k];
    __builtin_strcpy(tuner_about, (const char *[]){%(abouts)s}[k]);
}
"""


def build_unoptimised(code):
    with mock.patch.dict(os.environ, TUNER_CFLAGS=f"{settings.extra_flags()} -O0"):
        return toolchain.build(code)


def _numbered(code, number):
    code = code.replace(_SHARED, "")
    code = _VECTOR.sub(f"tn_of_{number}_", code)
    names = sorted({"tuner_kernel", "tuner_about", *_STATIC.findall(code)})
    before = [f"#define {name} {name}_of_{number}" for name in names]
    return "\n".join([*before, code, *(f"#undef {name}" for name in names)])


def build_together(codes):
    """An unoptimised library that stands for any one of the kernels, once that is chosen."""
    numbers = range(len(codes))
    switch = _SWITCH % {
        "longest": max(map(len, codes)),
        "kernels": ", ".join(f"tuner_kernel_of_{k}" for k in numbers),
        "abouts": ", ".join(f"tuner_about_of_{k}" for k in numbers),
    }
    return build_unoptimised("\n".join([_SHARED, *map(_numbered, codes, numbers), switch]))


def choose(library, number):
    ctypes.CDLL(str(library)).choose(number)
