"""`tune DIR --run COMMAND` and `tune run`, on a program with no decorator and no example."""

import json
import subprocess
import sys

import pytest

PHYSICS = """
    import threading
    import numpy as np

    RATE = 0.25

    def laplacian(u, i):
        return u[i - 1] - 2 * u[i] + u[i + 1]

    class Rod:
        def __init__(self, n):
            self.u = np.linspace(0, 1, n) ** 2
            self.lock = threading.Lock()

        def diffuse(self, steps):
            u = self.u
            for _ in range(steps):
                for i in range(1, len(u) - 1):
                    u[i] += RATE * laplacian(u, i)
"""
MAIN = """
    import sys
    from model import physics

    def shifted(source, target):
        with open("log", "a") as log:
            log.write("x")
        for _ in range(30):
            for i in range(len(target)):
                target[i] = 0.5 * (source[i] + target[i])

    def main():
        rod = physics.Rod(2000)
        rod.diffuse(15)
        shifted(rod.u[:-2:2], rod.u[2::2])
        print(repr(rod.u.sum()), __name__, sys.argv[1:], sys.modules["__main__"].main is main)
        heavy = {"torch", "optuna", "faiss", "islpy", "typer", "tuner.compilation"}
        with open("/proc/self/maps") as maps:
            kernels = {line.split()[-1] for line in maps if sys.argv[-1] in line}
        print(len(kernels), sorted(heavy & set(sys.modules)), file=sys.stderr)

    if __name__ == "__main__":
        main()
        sys.exit(int(sys.argv[1]))
"""


def python(*words):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True, text=True)


def names(run):
    return {row["function"]: row["status"] for row in json.loads(run.out)["functions"]}


@pytest.fixture
def program(write, tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / "cache"))
    write("model/__init__.py")
    write("model/physics.py", PHYSICS)
    write("main.py", MAIN)


def test_an_unedited_program_runs_on_tuned_code(tune, program, write, tmp_path):
    command = f"{sys.executable} main.py 0"
    run = tune(".", "--run", command, "--trials", 1, "--math", "exact", "--json")
    assert run.code == 0, run.err
    assert names(run) == {"Rod.diffuse": "tuned", "shifted:8-10": "tuned"}
    assert (tmp_path / "log").read_text() == "x"

    arguments = 7, "--help", tmp_path / "cache"
    expected = python("main.py", *arguments)
    for start in (["main.py"], ["-m", "main"]):
        actual = python("-m", "tuner", "run", *start, *arguments)
        assert (actual.returncode, actual.stdout) == (7, expected.stdout)
        assert actual.stderr == "3 []\n"  # The bridge and two kernels.

    write("model/physics.py", PHYSICS.replace("+= RATE", "+= 0.5 * RATE"))
    edited = python("-m", "tuner", "run", "main.py", *arguments)
    assert edited.stdout == python("main.py", *arguments).stdout != expected.stdout
    assert edited.stderr == "2 []\n"


def test_pytest_can_be_the_command(tune, program, write):
    write("test_rod.py", "from model import physics\ndef test_rod(): physics.Rod(999).diffuse(20)")
    command = f"{sys.executable} -m pytest -q test_rod.py"
    run = tune("model", "--run", command, "--trials", 0, "--json")
    assert names(run) == {"Rod.diffuse": "tuned"}, run.err


def test_a_command_with_nothing_to_tune(tune):
    assert tune(".", "--run", "true").code == 2
    failed = tune(".", "--run", "exit 5")
    assert failed.code == 1 and "status 5" in failed.err


def test_a_failing_program_shows_its_own_traceback(tune, write):
    write("bad.py", "def f():\n    return 1 / 0\nf()\n")
    expected, actual = python("bad.py"), python("-m", "tuner", "run", "bad.py")
    assert (actual.returncode, actual.stderr) == (1, expected.stderr)
    assert tune("run", "absent.py").code == tune("run").code == 2


def test_an_example_with_side_effects_is_tuned_in_pieces_and_runs_once(
    tune, program, write, tmp_path
):
    example = "\ndef example_shifted():\n    return physics.Rod(999).u, physics.Rod(999).u\n"
    write("main.py", MAIN, example)
    run = tune("main.py", "--trials", 1, "--json")
    assert names(run) == {"shifted:8-10": "tuned"}, run.err
    assert (tmp_path / "log").read_text() == "x"


def test_arguments_beyond_the_limit_are_not_recorded(tune, write):
    write(
        "main.py",
        """
        import numpy as np
        def total(x):
            return sum(x[i] * 2.0 for i in range(50_000))
        total(np.zeros(2**27 + 1))
        """,
    )
    run = tune(".", "--run", f"{sys.executable} main.py")
    assert run.code == 1 and "too large to record" in run.err
