"""Small kernels to build, and the table that a build of them leaves."""

import sys
from collections import Counter

from tuner.db.database import Database
from tuner.transforms import recipe, templates

KERNELS = """\
from __future__ import annotations
from typing import Literal
import numpy as np

def damp(x):
    for i in range(len(x)):
        x[i] = 0.5 * x[i] + 1.0

def example_damp(scale=1.0, variant: Literal["float32", "float64"] = "float64"):
    return (np.ones(round(12800 * scale), variant),)

def damp__rows(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i] += a[i, j]

def example_damp__rows():
    return np.ones((40, 50)), np.zeros(40)
"""
CASES = 7
FEW = templates.TEMPLATES[:4]

_MAIN = f"""
from tuner.cli import main
from tuner.transforms import templates
templates.TEMPLATES = templates.TEMPLATES[:{len(FEW)}]
main()
"""
TUNE = [sys.executable, "-c", _MAIN]
"""The command, with the few templates."""


def measurements(db=None):
    with Database(db) as database:
        return database.measurements()


def cells(db=None):
    return Counter((one.case, one.recipe, one.machine, one.status) for one in measurements(db))


def assert_dense(db=None, cases=CASES, recipes=FEW):
    found = Counter((one.case, one.recipe) for one in measurements(db) if one.status == "ok")
    keys = {case for case, _ in found}
    assert len(keys) == cases
    assert found == {(key, recipe.digest(one)): 1 for key in keys for one in ((), *recipes)}
