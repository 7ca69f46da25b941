"""Real programs, unedited, compile whole and match the original."""

import functools
import importlib
from pathlib import Path

import pytest

from tests.support import agree

NAMES = sorted(path.stem for path in Path(__file__).with_name("programs").glob("[!_]*.py"))


@pytest.mark.parametrize("name", NAMES)
def test_program(name):
    module = importlib.import_module(f"tests.programs.{name}")
    # The Harris response is a difference of nearly equal float32 products.
    rtol = 1e-4 if name == "corner_response" else None
    check = functools.partial(agree, rtol=rtol)
    check(getattr(module, name), getattr(module, f"example_{name}"))
