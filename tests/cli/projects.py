"""Folders of users' code, and running Python in them."""

import os
import subprocess
import sys

HEAT = """\
import logging
import numpy as np

def laplacian(u, i):
    return u[i - 1] - 2 * u[i] + u[i + 1]

def diffuse(u, rate):
    out = np.zeros_like(u)
    for i in range(1, len(u) - 1):
        out[i] = u[i] + rate * laplacian(
            u, i)  # </pre><script>document.title = "ran"</script> &amp; \x1b[2J
    return out

def example_diffuse():
    return np.linspace(0, 1, 20_000) ** 2, 0.25

def relax(u, steps):
    for step in range(steps):
        for i in range(1, len(u)):
            u[i] = 0.5 * (u[i] + u[i - 1])
        logging.debug("step %d", step)

def example_relax():
    return np.linspace(0, 1, 9000), 2
"""


def python(*words, cwd=None, **environment):
    command = [sys.executable, *map(str, words)]
    changed = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(command, cwd=cwd, env=changed, capture_output=True, text=True)
