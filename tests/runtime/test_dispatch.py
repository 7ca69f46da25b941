"""Guards select a variant on each call, and what cannot be compiled runs as written."""

import pickle

import numpy as np
import pytest

import tuner
from tests.support import agree, assert_same, normal
from tuner import compilation
from tuner.db.database import Database
from tuner.runtime import host


def blend(a, b, weight=0.5):
    for i in range(len(a)):
        a[i] = weight * a[i] + b[i]
    return a


@tuner.jit
def decorated(a):
    return a * 2


def with_a_set(a):
    return list({a[0], a[1]})


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    """The calls that reached the compiler, with an empty cache of variants."""
    monkeypatch.setattr("tuner.runtime.shelves._own_version", lambda: str(tmp_path))
    calls, real = [], compilation.compile_variant
    monkeypatch.setattr(compilation, "compile_variant", lambda *a: calls.append(a) or real(*a))
    return calls


def test_one_variant_serves_other_sizes_and_values(compilations):
    compiled = tuner.jit(blend, strict=True)
    for n, weight in [(50, 0.5), (77, 0.25), (20, -3.0)]:
        agree(blend, lambda n=n, w=weight: (normal(n), normal(n + 3), w), compiled=compiled)
    assert len(compilations) == 1


def test_each_assumption_is_guarded(compilations):
    def overlapping():
        base = normal(41)
        return base[1:], base[:-1]

    calls = [
        lambda: (normal(40), normal(40)),
        lambda: (normal(40, dtype=np.float32), normal(40)),
        lambda: (normal(80)[::2], normal(40)),
        lambda: (normal(40, 3), normal(40)),
        lambda: (normal(40), normal(40), 2),
        overlapping,
    ]
    compiled = tuner.jit(blend, strict=True)
    for make in calls * 2:
        agree(blend, make, compiled=compiled)
    assert len(compilations) == len(calls)
    agree(blend, lambda: (normal(40), normal(39)), compiled=compiled, raises=IndexError)


def test_a_returned_view_of_one_of_two_overlapping_arguments():
    def views(a, b):
        return a[::-1], b[::-1], a[1:], b[1:]

    def overlapping(order):
        base = normal(30)
        return (base[:20], base[5:25])[::order]

    for order in (1, -1):
        agree(views, lambda order=order: overlapping(order))


def test_a_second_wrapper_finds_the_cached_variant(compilations):
    sources = [tuner.compile(blend, normal(40), normal(40)).source for _ in range(2)]
    assert len(compilations) == 1
    assert sources[0] == sources[1]
    assert "tuner_kernel" in sources[0]


def test_a_new_tuning_replaces_the_cached_prediction(tmp_path):
    args, db = (normal(4000), normal(4000)), tmp_path / "own.db"
    assert "predicted" in tuner.compile(blend, *args, db=db).explain()
    assert not db.exists()
    tuner.compile(blend, *args, db=db, trials=2)
    assert_same(args, (normal(4000), normal(4000)), exact=True)
    assert "tuning stored" in tuner.compile(blend, *args, db=db).explain()
    with Database(db) as database:
        key = tuner.pipeline.prepare(blend, args).key
        (tuning,) = database.tunings(key, host.machine_key(), "safe", "cpu")
    assert tuning.source == tuner.compile(blend, *args, db=db).source


def test_a_read_only_array_is_not_written():
    frozen = normal(40)
    frozen.flags.writeable = False
    compiled = tuner.compile(blend, normal(40), normal(40))
    with pytest.raises(ValueError, match="read-only"):
        compiled(frozen, normal(40))
    assert_same(frozen, normal(40), exact=True)


def test_an_errstate_that_raises_is_honoured():
    huge = np.full(3, 1e308)
    with np.errstate(over="ignore"):
        assert np.isinf(decorated(huge)).all()
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        decorated(huge)
    assert decorated.source is not None


def test_an_object_of_an_extension_type_is_refused_plainly():
    def draw(rng):
        return rng.random(3)

    with pytest.raises(tuner.Unsupported, match="of type RandomState is not written in Python"):
        tuner.compile(draw, np.random.RandomState(0), strict=True)


def test_an_array_subclass_runs_as_written():
    masked = np.ma.array([1.0, 2.0], mask=[False, True])
    assert decorated(masked).mask.tolist() == [False, True]
    assert "MaskedArray" in decorated.explain()


def test_strict_names_the_line_and_gives_a_hint():
    with pytest.raises(tuner.Unsupported) as raised:
        tuner.jit(with_a_set, strict=True)(np.ones(2))
    assert (raised.value.span.path, raised.value.span.text) == (
        __file__,
        "return list({a[0], a[1]})",
    )
    assert raised.value.span.line == with_a_set.__code__.co_firstlineno + 1
    assert "this set" in raised.value.problem
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_otherwise_it_runs_as_written_and_says_why():
    compiled = tuner.jit(with_a_set)
    assert compiled(np.ones(2)) == [1]
    assert compiled.source is None
    assert "this set" in compiled.explain()


def test_without_a_compiler(monkeypatch):
    monkeypatch.setenv("TUNER_CC", "no-such-compiler")
    with pytest.warns(RuntimeWarning, match="apt install gcc"):
        assert_same(tuner.jit(blend)(np.ones(3), np.ones(3)), np.full(3, 1.5))
    with pytest.raises(RuntimeError, match="no-such-compiler"):
        tuner.jit(blend, strict=True)(np.ones(3), np.ones(3))


def test_a_damaged_database_costs_a_warning(tmp_path):
    db = tmp_path / "damaged.db"
    db.write_bytes(b"not a database" * 100)
    with pytest.warns(RuntimeWarning, match="damaged.db"):
        assert_same(tuner.jit(blend, db=db, strict=True)(np.ones(3), np.ones(3)), np.full(3, 1.5))
    assert db.read_bytes() == b"not a database" * 100


@pytest.mark.parametrize("option", [{"math": "sloppy"}, {"trials": -1}, {"target": "abacus"}])
def test_bad_options(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        tuner.jit(blend, **option)


def test_it_behaves_like_the_function():
    class Spring:
        stiffness = 3.0

        @tuner.jit(strict=True)
        def force(self, x):
            return -self.stiffness * x

    assert_same(Spring().force(np.ones(2)), np.full(2, -3.0))
    assert pickle.loads(pickle.dumps(decorated)) is decorated
    assert pickle.loads(pickle.dumps(tuner.jit(blend, math="exact"))).options.math == "exact"
    assert decorated.__name__ == "decorated"
    with pytest.raises(TypeError, match="missing 1 required"):
        decorated()
    assert_same(tuner.jit(blend)(b=np.ones(2), weight=2.0, a=np.ones(2)), np.full(2, 3.0))
