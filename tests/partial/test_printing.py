import numpy as np
import pytest

import tuner


def reporting(a, label):
    print("start")
    for i in range(len(a)):
        a[i] *= 2
        print(f"{label!r} {{{i:>{len(a)}d}}} {a[i]:.3f} {a[i]=}", end="|")
        print(f"{i} {a[i]:e}", "%d %s" % (i, a[i]), a[: i + 1], sep=";")  # noqa: UP031
    for i in range(50_000):
        if i % 9999 == 0:
            print(i, a.shape, None)


def test_strict_code_prints_what_python_does(capsys):
    reporting(np.linspace(0, 1, 5, dtype=np.float32), "x")
    expected = capsys.readouterr().out
    tuner.jit(reporting, strict=True)(np.linspace(0, 1, 5, dtype=np.float32), "x")
    assert capsys.readouterr().out == expected


def test_an_error_in_formatting_is_raised():
    with pytest.raises(ValueError, match="format code"):
        tuner.jit(lambda a: print(f"{a[0]:d}"), strict=True)(np.ones(2))


def test_other_code_leaves_print_between_pieces(capsys):
    def function(a):
        for i in range(len(a)):
            a[i] += i
        print(a[-1])

    tuned = tuner.jit(function)
    tuned(np.ones(999))
    assert capsys.readouterr().out == "999.0\n"
    assert "`print` is left to Python" in tuned.explain() and tuned.source
