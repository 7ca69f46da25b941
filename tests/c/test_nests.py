"""What the front end makes of C: which loops are nests, what they mean, and why others are not."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest

from tests.c import twins
from tuner import pipeline
from tuner.c import python
from tuner.transforms.steps import Parallelise

HEAD = """#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#define EACH(i, n) for (int i = 0; i < (n); i++)
#define AT(a, i, j) a[(i) * (n + 2) + (j)]
typedef struct { double x, y; } Point;
typedef struct { int count; double *data; } Line;
static double table[40][40], scale = 1.5;
static const int WIDE = 7;
enum { FEW = 3 };
static int row, column;
__attribute__((weak)) double weak(double x) { return x; }
double named_weak(double x) { return x; }
#pragma weak named_weak
#define ATOMIC _Pragma("omp atomic")
static void add(double *sum, double x) { ATOMIC *sum += x; }
static double dot(const double *a, const double *b, int n) {
    double sum = 0; for (int k = 0; k < n; k++) sum += a[k] * b[k]; return sum; }
static double at(const Line *line, int k) { return line->data[k]; }
static void swap(double *a, double *b) { double t = *a; *a = *b; *b = t; }
"""


def function(body):
    return f"{HEAD}void f(int n, double *a, double *b, int *k) {{\n{body}\n}}\n"


def caller(n, offset=2000):
    def call(library):
        rng = np.random.default_rng(n)
        pool, whole = rng.normal(size=4000) * 3, rng.integers(-9, 9, 2000).astype(np.int32)
        addresses = pool.ctypes.data, pool.ctypes.data + 8 * offset, whole.ctypes.data
        library.f(n, *map(ctypes.c_void_p, addresses))
        return pool, whole

    return call


UNDERSTOOD = {
    "macros and padded rows": "EACH(i, n) EACH(j, n) AT(a, i + 1, j + 1) = AT(b, i, j) + AT(b, i + 2, j + 2);",
    "the end of a row": "EACH(i, n) EACH(j, n) a[i * n + n - 1 - j] = b[j * n + i];",
    "division truncates": "EACH(i, n) { k[i] = k[i] / 4 + k[i] % -3 + (i - 9) / 2; a[(i - 3) / 4 + 1] += (i - 5) % 3; }",
    "unsigned wraps": "unsigned h = 5; EACH(i, n) { h = h * 2654435761u + k[i]; table[h >> 28][0] = 1; a[i] += h < k[i]; } k[0] = h;",
    "promotions": "EACH(i, n) { uint8_t x = k[i], y = 200; x += y; a[i] = x * y + (float)b[i] * 0.1f + (int)b[i] + (x > -1); }",
    "maths": "EACH(i, n) a[i] = round(k[i] * 0.5) + fmax(b[i], 0) + sqrtf(fabsf(b[i])) + fmod(b[i], 2) + (b[i] < INFINITY);",
    "globals": "EACH(i, n) EACH(j, WIDE) table[i][j + FEW] = scale * b[i]; EACH(i, n) a[i] = table[i][5];",
    "structs": "Point *p = (Point *)a; Line line = {n, b};\nEACH(i, line.count) { p[i].x += p[i].y; p[i].y = at(&line, i); }",
    "helpers with loops": "EACH(i, n) a[i] = dot(b + i * n, b, n); EACH(i, n / 2) swap(&a[i], &a[n - 1 - i]);",
    "counters that live on": "int i, j = -1; for (i = 2; i < n; i++) for (j = n; j > i; j--) a[j] += i;\nk[0] = i; k[1] = j;",
    "rows by pointer": "double *row; int i; for (i = 0; i < n; i++) { row = a + i * n; EACH(j, n) row[j] *= b[j]; }",
    "a local array": "EACH(i, n) { double t[3] = {b[i]}; EACH(j, 3) t[j] += j; a[i] = t[0] * t[2]; }",
    "while and do": "EACH(i, n) { int m = 0; while (b[i] * m < 4 && m < 9) m++; do m -= 2; while (m > 3); k[i] = m; }",
    "blocks": "int size = FEW + n % 2; for (int i = 0; i < n; i += size) for (int j = i; j < i + size; j++) a[j] = b[i];",
    "a while that counts": "int i = 1; while (i < n) { int j = 0; while (j < i) { a[i * n + j] += b[j]; j++; } i++; }",
    "no first part": "int i = 2; for (; i < n; i++) a[i] *= b[i];",
    "global counters": "for (row = 0; row < n; row++) for (column = 0; column < row; column++) a[row * n + column] = b[row];\nk[0] = row; k[1] = column;",
    "tests of pointers": "double *none = n % 2 ? 0 : b; EACH(i, n) { if (none) a[i] += none[i]; a[i] += b != NULL && !none ? b[i] : 1; }",
    "a guarded neighbour": "for (size_t i = 0; i < (size_t)n; i++) a[i] = i > 0 ? b[i - 1] : 0;",
}  # fmt: skip


@pytest.mark.parametrize("name", UNDERSTOOD)
def test_c_keeps_its_meaning(tmp_path, name):
    parsed, functions = twins.functions_in(tmp_path, function(UNDERSTOOD[name]))
    (found,) = functions[-1].nests
    assert not functions[-1].reasons
    written, calls = twins.recorded(tmp_path, parsed, [found], caller(25))
    made = twins.swapped(tmp_path, parsed, calls, 0, optimised=True)
    for n in (25, 31, 0):
        np.testing.assert_equal(caller(n)(made), caller(n)(written))
        assert twins.swapped_calls(made) >= 1 + (n != 25 and name != "blocks")


def test_pointers_that_overlap_run_as_written(tmp_path):
    text = function("EACH(i, n) a[i + 1] = b[i] + a[i + 1] * 0.5;")
    parsed, functions = twins.functions_in(tmp_path, text)
    written, calls = twins.recorded(tmp_path, parsed, functions[-1].nests, caller(50))
    made = twins.swapped(tmp_path, parsed, calls, 0)
    for offset, count in ((0, 0), (50, 0), (51, 1)):
        np.testing.assert_equal(caller(50, offset)(made), caller(50, offset)(written))
        assert twins.swapped_calls(made) == count


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('EACH(i, n) printf("%f", a[i]);', "a call to `printf`"),
        ("EACH(i, n) if (a[i] < 0) return;", "`return`"),
        ("EACH(i, n) *a++ = 0;", "on a pointer"),
        ("EACH(i, n) a[k[0]++] = 1;", "`++` inside an expression"),
        (
            "int m = 0; EACH(i, n) if (b[i] > 0) { a[m] = b[i]; m++; }",
            "subscript of `a` cannot be known",
        ),
        ("volatile double *v = a; EACH(i, n) v[i] = 0;", "volatile"),
        ("long double s = 0; EACH(i, n) s += a[i]; a[0] = s;", "`long double`"),
        ("double **rows = (double **)a; EACH(i, n) rows[i][0] = 1;", "an array of `double *`"),
        (
            "int i; for (i = 0; i < n; i++) if (a[i] < 0) break;\nk[0] = i;",
            "last value of a counter",
        ),
        ("#pragma GCC unroll 4\nEACH(i, n) a[i] = 0;", "a pragma"),
        ("#define BOTH k[0] = 1; EACH(i, n) a[i] = 0\nBOTH;", "part of a macro"),
        ("EACH(i, n) a[i] = missing;", "does not parse"),
        ("EACH(i, n) a[i] = weak(b[i]);", "an attribute and is not static"),
        ("EACH(i, n) a[i] = named_weak(b[i]);", "an attribute and is not static"),
        ("EACH(i, n) add(a, b[i]);", "`add` has OpenMP"),
        ("EACH(i, n) { ATOMIC a[0] += b[i]; }", "by OpenMP"),
        ("#pragma omp parallel for\nEACH(i, n) a[i] = 0;", "by OpenMP"),
        ("#pragma omp taskloop simd\nEACH(i, n) a[i] = 0;", "by OpenMP"),
    ],
)
def test_what_is_not_understood_says_why(tmp_path, body, words):
    found = twins.functions_in(tmp_path, function(body), "-fopenmp")[1][-1]
    assert not found.nests
    assert words in "".join(found.reasons.values())


@pytest.mark.parametrize(
    "body",
    [
        "EACH(i, n) a[i] = i * m < 0 ? -b[i] : b[i];",
        "EACH(i, n) a[i] = b[(unsigned)(i * m / 7) % 9];",
        "EACH(i, n) a[i] = i * wide < 0 ? -b[i] : b[i];",
        "for (int i = 0; i + 70 * m < n && i < n; i++) b[0] += 1;",
    ],
)
def test_signed_integers_wrap_where_the_command_says_so(tmp_path, body):
    text = function(f"int m = n == 25 ? -1 : 1103515245; long wide = (long)m << 32;\n{body}")
    parsed, functions = twins.functions_in(tmp_path, text, "-fwrapv")
    written, calls = twins.recorded(tmp_path, parsed, functions[-1].nests, caller(25))
    made = twins.swapped(tmp_path, parsed, calls, 0, optimised=True)
    for n in (25, 31):
        np.testing.assert_equal(caller(n)(made), caller(n)(written))
    assert twins.swapped_calls(made)


def test_what_a_condition_guards_need_not_be_there(tmp_path):
    text = function("EACH(i, n) { a[i] *= 2; if (a[i] > 1e3) { k[0] += 1; a[i] += b[i]; } }")
    parsed, functions = twins.functions_in(tmp_path, text)
    calls = twins.recorded(tmp_path, parsed, functions[-1].nests, caller(1500))[1]
    made, libc = twins.swapped(tmp_path, parsed, calls, 0), ctypes.CDLL(None)
    pages = np.frombuffer(mmap.mmap(-1, 2 * mmap.PAGESIZE))
    edge = pages.ctypes.data + mmap.PAGESIZE
    assert not libc.mprotect(ctypes.c_void_p(edge), mmap.PAGESIZE, 0)
    a, b, k = np.ones(100), np.ones(100), np.zeros(1, np.int32)
    for others in ((b.ctypes.data, 0), (edge - 8, k.ctypes.data), (b.ctypes.data, k.ctypes.data)):
        assert twins.swapped_calls(made) == 0
        made.f(100, *map(ctypes.c_void_p, (a.ctypes.data, *others)))
    assert (twins.swapped_calls(made), set(a)) == (1, {8.0})


def test_errno_stays_and_another_rounding_mode_runs_as_written(tmp_path):
    text = "#include <errno.h>\n#include <fenv.h>\n" + function(
        "fesetround(n % 2 ? FE_TONEAREST : FE_UPWARD); errno = EDOM;\n"
        "EACH(i, n) a[i] += b[i] / 3;\nk[0] = errno; fesetround(FE_TONEAREST);"
    )
    parsed, functions = twins.functions_in(tmp_path, text)
    written, calls = twins.recorded(tmp_path, parsed, functions[-1].nests, caller(25))
    made = twins.swapped(tmp_path, parsed, calls, 0)
    for n in (25, 26):
        np.testing.assert_equal(caller(n)(made), caller(n)(written))
        assert twins.swapped_calls(made) == 1


def test_inner_loops_are_taken_where_the_outer_one_is_not(tmp_path):
    found = twins.functions_in(
        tmp_path, function('EACH(t, n) {\nEACH(i, n) a[i] *= 2;\nputs("");\n}')
    )[1][-1]
    ((line, why),) = found.reasons.items()
    assert ([one.lines[0] for one in found.nests], why) == ([line - 1], "a call to `puts`")


def test_a_key_follows_the_meaning_and_not_the_layout(tmp_path):
    def key(body):
        return twins.functions_in(tmp_path, function(body))[1][-1].nests[0].key

    plain = key("EACH(i, n) a[i] = FEW * b[i];")
    assert key("\n\nfor (int i = 0; i < n; ++i) { /* same */ a[i] = 3 * b[i]; }") == plain
    assert key("#define FEW 4\nEACH(i, n) a[i] = FEW * b[i];") != plain


def test_a_product_has_one_normal_form_in_every_order_and_in_numpy(tmp_path):
    def product(a, b):
        return a @ b

    keys = {tuple(s.key for s in pipeline.prepare(product, [np.ones((40, 40))] * 2).subgraphs)}
    forms = "C[i][j] += A[i][k] * B[k][j];", "c[i * n + j] += a[i * n + k] * b[k * n + j];"
    for order, form in itertools.product(itertools.permutations("ijk"), forms):
        clearing = (
            f"for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) {form.split('+=')[0]}= 0;"
        )
        loops = "".join(f"for (int {x} = 0; {x} < n; {x}++) " for x in order)
        parameters = (
            "int n, double A[n][n], double B[n][n], double C[n][n], double *a, double *b, double *c"
        )
        (found,) = twins.functions_in(
            tmp_path, f"void f({parameters}) {{ {clearing}{loops}{form} }}"
        )[1][0].nests
        given = [
            np.ones((40, 40)) if name in found.nest.arrays else 40 for name in found.nest.given
        ]
        ready = pipeline.prepare(python.function_of(found.nest, "f"), given, math="safe")
        keys.add(tuple(subgraph.key for subgraph in ready.subgraphs))
    assert len(keys) == 1


def test_each_share_runs_once_whether_or_not_it_is_worth_a_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(twins, "random_recipe", lambda *_: (Parallelise("free"),))
    parsed, functions = twins.functions_in(tmp_path, function("EACH(i, n) a[i] += b[i];"))
    written, calls = twins.recorded(tmp_path, parsed, functions[-1].nests, caller(50))
    made = twins.swapped(tmp_path, parsed, calls, 0)
    for n in sorted({int(1.3**k) for k in range(29)}):
        np.testing.assert_equal(caller(n)(made), caller(n)(written))
