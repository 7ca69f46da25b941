"""Long runs and long arrays."""

import subprocess
import sys

import numpy as np
import pytest

import tuner

LONG = 2**31 + 4099

LEAKS = """
import gc, sys
import numpy as np, tuner

@tuner.jit(strict=True)
def step(u, scale, where):
    u[where] *= 1.0
    sizes = {k: [k] for k in range(where)}
    return u * scale, u[1:], np.sort(u), u.sum(), len(sizes)

def calls(count):
    for k in range(count):
        try:
            step(u, 0.5, where=2 if k % 50 else 99)
        except IndexError:
            pass
    gc.collect()
    resident = int(open("/proc/self/statm").read().split()[1]) * 4096
    return np.array([resident, sys.getallocatedblocks(), sys.getrefcount(u), sys.getrefcount(None)])

u = np.ones(8)
before = calls(5000)
print(*calls(int(sys.argv[1])) - before)
"""


def test_calls_leak_nothing(tmp_path):
    """Sixteen bytes a call would show."""
    (tmp_path / "main.py").write_text(LEAKS)
    grown = subprocess.check_output([sys.executable, tmp_path / "main.py", "100000"])
    resident, *objects = map(int, grown.split())
    assert resident < 1 << 20 and max(map(abs, objects)) < 100


def bump_and_find(flat, places):
    flat += 1
    total = 0
    for i in range(len(flat)):
        if flat[i] > 1:
            total += i
    return total, flat.argmax(), np.count_nonzero(flat), flat[places], flat[::-1][:3].copy()


def row_sums(rows):
    return rows.sum(axis=1), rows[-1, -1]


@pytest.fixture
def flat():
    with open("/proc/meminfo") as lines:
        free = next(int(line.split()[1]) for line in lines if line.startswith("MemAvailable"))
    if free < 4 << 20:
        pytest.skip("less than 4 GiB of memory is free")
    return np.zeros(LONG, np.uint8)


def test_arrays_past_two_to_the_31(flat):
    flat[[5, LONG - 2]] = 3, 7
    found = tuner.jit(bump_and_find, strict=True)(flat, np.array([LONG - 2, 5, -1]))
    assert found[:3] == (LONG + 3, LONG - 2, LONG)
    assert (found[3].tolist(), found[4].tolist()) == ([8, 4, 1], [1, 8, 1])
    width = LONG // 1024
    sums, last = tuner.jit(row_sums, strict=True)(flat[-1024 * width :].reshape(1024, width))
    assert sums.tolist() == [width + 3, *[width] * 1022, width + 7] and last == 1
