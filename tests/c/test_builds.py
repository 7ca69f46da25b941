"""`tune --run`, `tune cc` and `tune export` on real builds, by Make and by CMake."""

import json
import os
import shlex
import shutil
import subprocess
import sys

import pytest

from benchmarks.c.command import SUITES, TUNE, are_alike
from tuner.runtime import toolchain

LAUNCHER = shlex.join([*TUNE, "cc", "gcc"])
KERNEL = """#include "sizes.h"
#include <math.h>
#warning a remark of the file's own
double weigh(int n, const double *x, double *out)
{
    double total = 0;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < REPEATS; j++) {
            double e = exp(-x[i] * j);
            out[i] += e;
            total += e;
        }
    return total;
}
const char *place(int *line) { *line = __LINE__; return __FILE__; }
"""
MAIN = """#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
double weigh(int, const double *, double *);
const char *place(int *);
static void *once(void *total)
{
    int n = 20000;
    double *x = calloc(n, 8), *out = calloc(n, 8);
    for (int i = 0; i < n; i++) x[i] = drand48() * 0 + i % 17 / 99.0;
    *(double *)total = weigh(n, x, out) + out[77];
    return 0;
}
int main(int count, char **words)
{
    double totals[3];
    int line, status = 0;
    once(totals);
    if (count > 1) {
        pthread_t other;
        pthread_create(&other, 0, once, totals + 1), once(totals + 2), pthread_join(other, 0);
        if (!fork()) return once(totals + 1), totals[1] != totals[0];
        wait(&status);
        if (status || totals[1] != totals[0] || totals[2] != totals[0]) return 1;
    }
    const char *file = place(&line);
    printf("%.8e %s:%d\\n", totals[0], file, line);
    return 0;
}
"""
MAKEFILE = """CFLAGS = -O2 -MMD -Iinclude
app: main.o src/weigh.o
\t$(CC) $^ -o $@ -lm -pthread
"""


def run(folder, *words, check=True, **variables):
    environment = os.environ | {"TUNER_DB": str(folder / "tuning.db")} | variables
    done = subprocess.run(
        words, cwd=folder, env=environment, capture_output=True, text=True, timeout=600
    )
    assert not (check and done.returncode), done.stderr
    return done


def is_swapped(path):
    return b"kindred_tuner_crew" in path.read_bytes()


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    if not shutil.which("make"):
        pytest.skip("there is no make")
    folder = tmp_path_factory.mktemp("a project")
    files = {"main.c": MAIN, "src/weigh.c": KERNEL, "src/sizes.h": "#include <repeats.h>\n"}
    for name, text in (
        files | {"include/repeats.h": "#define REPEATS 500\n", "Makefile": MAKEFILE}
    ).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    done = run(folder, *TUNE, ".", "--run", "make && ./app", "--trials", "3", "--json")
    return folder, done


@pytest.fixture
def project(tuned, tmp_path):
    return shutil.copytree(tuned[0], tmp_path / "it's here")


def test_a_run_tunes_the_hot_nest_and_changes_no_source(tuned):
    folder, done = tuned
    (row,) = json.loads(done.stdout)["functions"]
    assert (row["function"], row["status"]) == ("weigh:7-12", "tuned")
    assert "tuned under math=safe" in done.stderr
    assert (folder / "src/weigh.c").read_text() == KERNEL
    assert "9 |             double e = exp" in run(folder, *TUNE, "show", "weigh").stdout
    assert "a call to `drand48`" in run(folder, *TUNE, "show", "once").stdout


def test_make_swaps_it_in_and_all_else_is_the_compilers(project):
    built = run(project, "make", "-s", "-j2", f"CC={LAUNCHER}")
    assert is_swapped(project / "app") and not is_swapped(project / "main.o")
    depends, printed = (
        (project / "src/weigh.d").read_text(),
        run(project, "./app", "threads").stdout,
    )
    plain = run(project, "make", "-s", "-B", "CC=gcc")
    assert "a remark of the file's own" in plain.stderr
    assert (built.stderr, depends) == (plain.stderr, (project / "src/weigh.d").read_text())
    assert printed == run(project, "./app").stdout
    assert printed.endswith("src/weigh.c:15\n")


def compiled(project, *flags, compiler="gcc", **options):
    words = compiler, "-Iinclude", "-w", *flags, "-c", "src/weigh.c", "-o", "out.o"
    return run(project, *TUNE, "cc", *words, **options)


def test_the_commands_processor_decides_the_vectors(project):
    older, newer = ("x86-64", "haswell") if toolchain.is_x86() else ("armv8-a", "armv8.2-a")
    for march in (older, newer):
        compiled(project, f"-march={march}", "-std=c99", "-flto")
        assert is_swapped(project / "out.o")
        assert ("%ymm" in run(project, "objdump", "-d", "out.o").stdout) == (march == "haswell")


def test_what_has_no_record_or_does_not_compile_is_left_to_the_compiler(project):
    compiled(project, "-fsanitize=undefined")
    assert not is_swapped(project / "out.o")
    (project / "include/repeats.h").write_text("#define REPEATS 501\n")
    assert not compiled(project).stderr and not is_swapped(project / "out.o")
    (project / "include/repeats.h").write_text("#define REPEATS (\n")
    ours, plain = (
        compiled(project, check=False),
        run(project, "gcc", "-Iinclude", "-w", "-c", "src/weigh.c", check=False),
    )
    assert (ours.returncode, ours.stderr) == (1, plain.stderr)
    (project / "include/repeats.h").write_text("#define REPEATS 500\n")
    (project / "tuning.db").write_bytes(b"not a database" * 100)
    assert "not a Kindred Tuner database" in compiled(project).stderr
    assert run(project, *TUNE, "cc", "no-such-cc", check=False).returncode == 127


def test_a_header_beside_the_source_hides_no_other(project):
    for folder, level in (("src", 999), ("made", 1)):
        (project / folder).mkdir(exist_ok=True)
        (project / folder / "config.h").write_text(f'const char *level = "level {level}";\n')
    (project / "include/library.h").write_text('#include "config.h"\n')
    (project / "src/weigh.c").write_text(KERNEL + "#include <library.h>\n")
    for is_also_its_own in (False, True):
        compiled(project, "-Imade")
        assert b"level 999" not in (project / "out.o").read_bytes()
        assert is_swapped(project / "out.o") != is_also_its_own
        (project / "made/sizes.h").write_text("#error not this one\n")


def test_side_files_and_debug_paths_are_the_compilers(project):
    words = ["-g", f"-ffile-prefix-map={project}=.", "-Iinclude", "-w", "-shared", "-fPIC"]
    words += [str(project / "src/weigh.c"), "-Wl,--dependency-file=out.d", "-o", "out.so"]
    run(project, *TUNE, "cc", f"--db={project / 'tuning.db'}", "gcc", *words, TUNER_DB="none.db")
    assert is_swapped(project / "out.so")
    assert os.fsencode(project) not in (project / "out.so").read_bytes()
    assert (project / "out.d").read_text().startswith("out.so:")


def test_a_file_with_nothing_stored_loads_no_compiler_of_ours(project):
    words = "-X", "importtime", *TUNE[1:], "cc", "gcc", "-c", "main.c"
    loaded = run(project, sys.executable, *words).stderr
    assert "tuner.c.stored" in loaded
    assert not any(name in loaded for name in ("clang", "sqlalchemy", "islpy", "numpy"))


def test_the_exported_patch_builds_without_us(project):
    run(project, "make", "-s", "CC=gcc")
    expected = run(project, "./app").stdout.split()[0]
    entry = {
        "directory": str(project),
        "file": "src/weigh.c",
        "command": "cc -Iinclude -c src/weigh.c",
    }
    (project / "compile_commands.json").write_text(json.dumps([entry]))
    run(project, *TUNE, "export", ".")
    run(project, "patch", "-p1", "-i", "exported/tuned.patch")
    added = (project / "src/weigh.tuned7.c").read_text()
    assert "Remove this call if" in (project / "src/weigh.c").read_text()
    run(project, "gcc", "-Werror=implicit-function-declaration", "-c", "src/weigh.tuned7.c")
    run(
        project, "gcc", *added.split("with\n")[1].split("*/")[0].split(), "-c", "src/weigh.tuned7.c"
    )
    run(
        project,
        "gcc",
        "-Iinclude",
        "-w",
        "main.c",
        "src/weigh.c",
        "weigh.tuned7.o",
        "-lm",
        "-o",
        "patched",
    )
    assert run(project, "./patched").stdout.split()[0] == expected


CMAKE = """cmake_minimum_required(VERSION 3.16)
project(kernels C)
file(GLOB sources *.c)
foreach(source ${sources})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_compile_options(${name} PRIVATE -O2)
    target_link_libraries(${name} m)
endforeach()
"""


def test_programs_give_the_same_results_under_cmake(tmp_path):
    if not shutil.which("cmake"):
        pytest.skip("there is no cmake")
    names = ["sparse_jacobi", "viterbi_decode", "weighted_gram"]
    for name in names:
        shutil.copy(SUITES["programs"] / f"{name}.c", tmp_path)
    (tmp_path / "CMakeLists.txt").write_text(CMAKE)
    running = " && ".join(f"first/{name} > {name}.txt" for name in names)
    command = f"cmake -S . -B first && cmake --build first -j2 && {running}"
    run(tmp_path, *TUNE, ".", "--run", command, "--trials", "2")
    run(
        tmp_path,
        "cmake",
        "-S",
        ".",
        "-B",
        "second",
        f"-DCMAKE_C_COMPILER_LAUNCHER={';'.join(TUNE)};cc",
    )
    run(tmp_path, "cmake", "--build", "second", "-j2")
    assert any(is_swapped(tmp_path / "second" / name) for name in names)
    for name in names:
        assert are_alike(
            run(tmp_path, f"second/{name}").stdout, (tmp_path / f"{name}.txt").read_text()
        )
    run(tmp_path, "cmake", "--build", "first")
    assert b"TUNER_C_RECORDS" not in (tmp_path / "first" / names[0]).read_bytes()
