"""`tune export`, with the wheel installed where there is only NumPy."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import pytest

from tests.cli.projects import HEAT, python

MODEL = """\
# coding: latin-1
import numpy as np, tuner as t
from tuner import jit
from constants import RATE
from .heat import diffuse  # caf\xe9

class Rod:
\tdef __init__(self, n):
\t\tself.u = np.linspace(0, 1, n)

\tdef cool(self):
\t\tfor i in range(len(self.u)):
\t\t\tself.u[i] *= RATE

@jit(math="exact", strict=True)
def spectrum(u):
\tv = diffuse(u, RATE)
\treturn np.sort(np.linalg.eigvals(v[:9].reshape(3, 3)).real), v.max()

def example_spectrum():
\treturn np.linspace(0, 1, 5000) ** 3

def main():
\tRod(30_000).cool()
"""
USE = """
import json, sys
import numpy as np
from lab import heat, model

u, rod = np.linspace(0, 1, 7001) ** 2, model.Rod(12_345)
rod.cool(), heat.relax(u, 2)
values = [heat.diffuse(u, 0.1).sum(), *model.spectrum(u)[0], rod.u.sum()]
functions = heat.diffuse, heat.relax, model.spectrum, model.Rod.cool
told = [f.explain() for f in functions if hasattr(f, "explain")]
values.append(float(heat.diffuse(u.astype(np.float32), 0.1).sum()))
told += [heat.diffuse.explain()] * hasattr(heat.diffuse, "explain") if len(told) > 1 else []
print(json.dumps([values, told, "tuner" in sys.modules]))
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "it's my lab"
    (folder / "lab").mkdir(parents=True)
    (folder / "lab" / "__init__.py").touch()
    (folder / "lab" / "heat.py").write_text(HEAT, newline="\r\n")
    (folder / "lab" / "model.py").write_text(MODEL, "latin-1")
    (folder / "constants.py").write_text("RATE = 0.125\n")
    (folder / "secret.py").write_text("import scipy\n")
    (folder / "pyproject.toml").write_text('[tool.tuner]\ndb = "t.db"\ntrials = 1\n')
    run = f"{shlex.quote(sys.executable)} -c 'import lab.model; lab.model.main()'"
    for words in (["."], [".", "--run", run], ["export", "--version", "2.1"]):
        done = python("-m", "tuner", *words, cwd=folder, TUNER_DB="")
        assert done.returncode == 0, done.stderr
    return folder


@pytest.fixture(scope="module")
def bare(project, tmp_path_factory):
    """The Python of an environment that has the wheel and NumPy."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    for path in Path(np.__file__).parent.parent.glob("numpy*"):
        (packages / path.name).symlink_to(path)
    (wheel,) = (project / "exported").glob("it_s_my_lab_tuned-2.1-*.whl")
    done = python("-m", "pip", "--python", folder / "bin/python", "install", "--no-index", wheel)
    assert done.returncode == 0, done.stderr
    return folder / "bin/python"


def use(interpreter, cwd):
    environment = {"PATH": "", "HOME": str(cwd)}
    return json.loads(subprocess.check_output([interpreter, "-c", USE], cwd=cwd, env=environment))


@pytest.fixture(scope="module")
def expected(project):
    return json.loads(python("-c", USE, cwd=project, TUNER_DB="").stdout)[0]


def test_the_wheel_runs_tuned_code_with_numpy_alone(bare, expected, tmp_path):
    values, told, has_tuner = use(bare, tmp_path)
    np.testing.assert_allclose(values, expected, rtol=1e-6)
    assert not has_tuner and not list(tmp_path.iterdir())
    assert ["tuning stored" in one for one in told] == [True, True, True, True, False]
    assert "no code was exported for such arguments" in told[-1]
    assert not list(bare.parent.parent.glob("lib/*/site-packages/secret*"))


@pytest.mark.parametrize("fault", ["processor", "library"])
def test_where_the_code_cannot_run_the_original_does(fault, bare, expected, tmp_path):
    (installed,) = bare.parent.parent.glob("lib/*/site-packages/_*_runtime")
    compiled = shutil.copytree(installed, tmp_path / installed.name) / "compiled"
    if fault == "processor":
        contents = json.loads((compiled / "contents.json").read_text())
        contents["needs"].append("AVX9000")
        (compiled / "contents.json").write_text(json.dumps(contents))
    for path in compiled.glob("*.so"):
        path.write_bytes(b"for another system")
    values, told, _ = use(bare, tmp_path)
    np.testing.assert_allclose(values, expected, rtol=1e-6)
    assert all("runs as written" in one for one in told)
    assert ("lacks AVX9000" in told[0]) == (fault == "processor")


def test_the_c_files_compile_as_their_headings_say(project, tmp_path):
    paths = sorted((project / "exported").glob("*.c"))
    assert [path.stem for path in paths] == ["Rod.cool", "diffuse", "relax", "spectrum"]
    for path in paths:
        heading = path.read_text().partition("/* math")[0].replace("\n//", "")
        words = heading.partition("compiles with:")[2].split()
        command = [os.fspath(path) if word == "FILE" else word for word in words]
        subprocess.run(command, cwd=tmp_path, check=True)


def test_a_database_is_enough_for_a_function_with_an_example(project, tmp_path):
    words = "export", "lab/heat.py", "--only", "diffuse", "--name", "Heat.Lab", "--out", tmp_path
    done = python("-m", "tuner", *words, cwd=project, TUNER_DB="", TUNER_CACHE=tmp_path / "cache")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "diffuse.c").exists() and list(tmp_path.glob("heat_lab-0.1.0-*.whl"))


def test_refusals(tune, write, tmp_path):
    write("heat.py", HEAT)
    for words, message in (
        ([], "run `tune DIR`"),
        (["--name", "../x"], "--name"),
        (["--version", "one"], "--version"),
    ):
        run = tune("export", *words)
        assert run.code == 2 and message in run.err
    assert not (tmp_path / "exported").exists()


TWINS = """
    import inspect
    import numpy as np, tuner

    def counted(f):
        assert inspect.isfunction(f) and f.__code__.co_argcount == 1
        return f

    @tuner.jit
    def usual(x):
        s = 0.0
        for i in range(len(x)):
            s += x[i] * 17
        return s

    @tuner.jit(math="fast")
    def fast(x):
        s = 0.0
        for i in range(len(x)):
            s += x[i] * 17
        return s

    @counted
    def wrapped(x):
        for i in range(len(x)):
            x[i] += 1

    def example_usual():
        return np.random.default_rng(0).standard_normal(50_000)

    def example_fast():
        return example_usual()
"""
USE_TWINS = """
import sys
sys.path.insert(0, "unpacked")
from lib.twins import *
x = example_usual()
wrapped(x)
print(open("/proc/self/maps").read().count("/compiled/") > 0)
fast(x)
print(usual(x) == sum(x * 17), usual.source and usual.source[:17], fast.source[:16])
"""


def test_modes_decorators_and_import_names_are_kept(tune, write, tmp_path, monkeypatch):
    def exported():
        run = tune("export", "project", "--out", tmp_path / "out")
        assert run.code == 0 and "needs numpy>=2." in run.err, run.err
        shutil.unpack_archive(next(tmp_path.glob("out/*.whl")), tmp_path / "unpacked", "zip")
        return run.err, python("-c", USE_TWINS).stdout

    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / "cache"))
    write("project/lib/twins.py", TWINS)
    write("project/lib/tests/test_twins.py", "import pytest")
    write("project/main.py", "from lib.twins import *\nwrapped(example_usual())\n")
    assert tune("project", "--run", f"{sys.executable} project/main.py", "--trials", 0).code == 0
    assert tune("project", "--trials", 1).code == 0
    write("project/pyproject.toml", '[tool.tuner]\nmath = "exact"\n')
    said, printed = exported()
    assert "usual has no tuned code for math=exact" in said and "wrapped has no" in said
    assert printed == "False\nTrue None /* math: fast */\n"
    assert tune("project", "--run", f"{sys.executable} project/main.py", "--trials", 0).code == 0
    assert tune("project", "--trials", 0).code == 0
    assert exported()[1] == "True\nTrue /* math: exact */ /* math: fast */\n"
