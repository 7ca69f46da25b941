"""Many processes, many threads, and functions that travel between processes."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tuner
from tests.search.kernels import blur, grids
from tuner import compilation
from tuner.db.database import Database

MANY = """
import os, sys, warnings
import numpy as np
import tuner, tuner.compilation, tuner.search.tuning, tuner.db.migrations
warnings.simplefilter("error", RuntimeWarning)

def scaled(x):
    for i in range(len(x)):
        x[i] = 0.5 * x[i] + 1

children = []
for k in range(16):
    if not (child := os.fork()):
        x = np.ones(300 << k % 8)
        tuner.jit(scaled, trials=2, strict=True)(x)
        os._exit(int(not (x == 1.5).all()))
    children.append(child)
print(*(os.waitpid(child, 0)[1] for child in children))
"""

TRAVELLING = """
import multiprocessing, os, pickle, sys
import numpy as np
import tuner

RATE = 0.5

@tuner.jit(strict=True, math="exact")
def waves(x):
    return np.sin(x) * np.exp(-RATE * x)

class Model:
    @tuner.jit(strict=True)
    def double(self, x):
        return 2 * x[:3]

def task(function, x):
    return function(x), function.source is not None, function.options.math

if __name__ == "__main__":
    x = np.linspace(0, 1, 400_000)
    expected = waves(x)
    assert "in parallel" in waves.explain() or os.cpu_count() == 1
    assert all(pickle.loads(pickle.dumps(waves, n)) is waves for n in (2, 5))
    how, jobs = sys.argv[1], [(waves, x), (tuner.jit(waves.__wrapped__, math="exact"), x)]
    if how == "os.fork":
        if not os.fork():
            os._exit(int(not np.array_equal(waves(x), expected)))
        assert os.wait()[1] == 0
        found = [task(*job) for job in jobs]
    elif how == "joblib":
        import joblib
        parallel = joblib.Parallel(2, max_nbytes=None)
        found = parallel(joblib.delayed(task)(*job) for job in jobs)
        assert parallel([joblib.delayed(Model().double)(x)])[0][1] == 2 * x[1]
    else:
        with multiprocessing.get_context(how).Pool(2) as pool:
            found = pool.starmap(task, jobs)
            assert pool.apply(Model().double, [x])[1] == 2 * x[1]
    assert all(np.allclose(y, expected) and rest == [True, "exact"] for y, *rest in found)
    assert np.array_equal(waves(x), expected)
    print("done")
"""


def output_of(text, tmp_path, *words):
    (tmp_path / "main.py").write_text(text)
    command = [sys.executable, tmp_path / "main.py", *words]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_sixteen_processes_tune_into_one_new_database(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / "cache"))
    assert output_of(MANY, tmp_path) == ["0"] * 16
    with Database() as database:
        assert len({tuning.size_class for tuning in database.tunings()}) == 8


def test_eight_threads_call_one_function_cold(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path))
    calls, real = [], compilation.compile_variant
    monkeypatch.setattr(compilation, "compile_variant", lambda *a: calls.append(a) or real(*a))
    compiled, barrier = tuner.jit(blur, strict=True), threading.Barrier(8)

    def call(k):
        a, out = grids(300)
        barrier.wait()
        compiled(a + k, out)
        return out[1:-1, 1:-1] - k

    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(call, range(8)))
    a, expected = grids(300)
    blur(a, expected)
    np.testing.assert_allclose(found, [expected[1:-1, 1:-1]] * 8)
    assert len(calls) == 1


@pytest.mark.parametrize("how", ["os.fork", "fork", "spawn", "forkserver", "joblib"])
def test_other_processes_after_a_parallel_call(how, tmp_path):
    if how == "joblib":
        pytest.importorskip("joblib")
    assert output_of(TRAVELLING, tmp_path, how) == ["done"]
