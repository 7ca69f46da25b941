import os
import subprocess
import sys

import faiss
import numpy as np
import pytest

from tuner.embeddings.index import Index


def units(count):
    vectors = np.random.default_rng(0).normal(size=(count, 32))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_it_agrees_with_brute_force():
    vectors = units(500)
    index = Index([str(row) for row in range(300)], vectors[:300])
    index.add([str(row) for row in range(300, 500)], vectors[300:])
    distances = 1 - vectors @ vectors[400]
    expected = [(str(r), pytest.approx(distances[r], abs=1e-5)) for r in np.argsort(distances)[:9]]
    assert index.nearest(vectors[400], 9) == expected


def test_it_may_start_empty_and_holds_each_key_once():
    index = Index([], np.zeros((0, 0)))
    vectors = units(3)
    assert index.nearest(vectors[0], 5) == []
    index.add(["a", "b", "a"], vectors)
    index.add(["b"], vectors[:1])
    assert [key for key, _ in index.nearest(vectors[0], 5)] == ["a", "b"]
    assert len(index) == 2 and "a" in index


def test_vectors_that_do_not_fit_are_refused():
    index = Index(["a"], units(1))
    with pytest.raises(ValueError, match="2 vectors of 32"):
        index.add(["b", "c"], units(1))
    with pytest.raises(ValueError, match="32 numbers"):
        index.nearest(np.ones(4), 1)
    with pytest.raises(ValueError, match="NaN"):
        index.nearest(np.full(32, np.nan), 1)


def test_the_thread_limit_is_put_back():
    before = faiss.omp_get_max_threads()
    Index(["a"], units(1)).nearest(units(1)[0], 1)
    assert faiss.omp_get_max_threads() == before


TEAM = """
int team(void) {
    int members = 0;
    #pragma omp parallel reduction(+:members)
    members += 1;
    return members;
}
"""

SIDE_BY_SIDE = """
import ctypes, os, signal, sys
import numpy as np
import torch
from tuner.embeddings.index import Index

def threads():
    return len(os.listdir("/proc/self/task")) if os.path.isdir("/proc/self/task") else 0

kernel = ctypes.CDLL(sys.argv[1])
vectors = np.random.default_rng(0).normal(size=(100_000, 32))
before = threads()
index = Index([str(row) for row in range(len(vectors))], vectors)
found = index.nearest(vectors[5], 32)
assert threads() == before, "FAISS started threads"
assert kernel.team() == 2, "the kernel lost its threads"
if os.fork() == 0:
    signal.alarm(30)
    os._exit(index.nearest(vectors[5], 32) != found)
assert os.wait()[1] == 0, "FAISS failed after a fork"
"""


def test_it_lives_beside_torch_and_an_openmp_kernel_and_survives_a_fork(tmp_path):
    source, library = tmp_path / "team.c", tmp_path / "team.so"
    source.write_text(TEAM)
    subprocess.run(["cc", "-fopenmp", "-shared", "-fPIC", source, "-o", library], check=True)
    subprocess.run(
        [sys.executable, "-c", SIDE_BY_SIDE, library],
        env={**os.environ, "OMP_NUM_THREADS": "2", "MKL_DYNAMIC": "FALSE"},
        cwd=tmp_path,
        check=True,
        timeout=120,
    )
