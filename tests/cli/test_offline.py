from collections import Counter

import pytest

from tuner.db import starter
from tuner.db.database import Database
from tuner.db.location import resolve
from tuner.embeddings.encoder import Encoder
from tuner.search.neighbours import load_encoder, weights_path
from tuner.transforms import templates

KERNELS = """\
import numpy as np

def damp(x):
    for i in range(len(x)):
        x[i] = 0.5 * x[i] + 1.0

def example_damp(scale=1.0):
    return (np.ones(round(6400 * scale)),)

def row_sums(a, out):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            out[i] += a[i, j]

def example_row_sums():
    return np.ones((40, 50)), np.zeros(40)
"""


@pytest.fixture(autouse=True)
def _corpus(write, monkeypatch):
    write("kernels/small.py", KERNELS)
    monkeypatch.setattr(templates, "TEMPLATES", templates.TEMPLATES[:5])


def table():
    with Database() as database:
        return Counter((one.case, one.recipe) for one in database.measurements(status="ok"))


def test_training_for_oneself_for_shipping_and_from_the_starter_records(tune):
    tune("build", "kernels")
    run = tune("train", "--epochs", 3, "--folds", 2)
    assert run.code == 0
    assert "held-out" in run.out
    own = Encoder.load(weights_path(resolve())).version
    assert load_encoder(resolve()).version == own
    assert not starter.PATH.exists()

    assert tune("train", "--ship", "--epochs", 4, "--folds", 0).code == 0
    shipped = Encoder.load().version
    assert shipped != own
    assert len(starter.read(starter.PATH).measurements) == len(table())

    assert tune("train", "--starter-only", "--db", "new.db", "--epochs", 4, "--folds", 0).code == 0
    assert load_encoder(resolve("new.db")).version == shipped

    options = ("--starter-only", "--db", "new.db", "--epochs", 4, "--folds", 0)
    assert tune("train", *options, "--optimizer", "kfac").code == 0
    assert load_encoder(resolve("new.db")).version != shipped
