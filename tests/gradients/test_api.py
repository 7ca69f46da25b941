"""The conventions of `grad`, `value_and_grad`, `vjp` and `to_torch`, and what they refuse."""

import pickle

import numpy as np
import pytest
import torch

import tuner
from examples import wave_speed
from tests.support import assert_same, normal


def energy(x, scale, offset=1.0):
    x *= scale
    return np.sum(x**2) + offset * scale


def test_argnums_and_keywords():
    x = normal(20)
    before, by_scale = x.copy(), 6 * np.sum(x**2)
    assert_same(tuner.grad(energy)(x, 3.0), 18 * x)
    assert tuner.grad(energy, -1)(x, 3.0, offset=5.0) == pytest.approx(by_scale + 5)
    value, (second, first) = tuner.value_and_grad(energy, (1, 0))(x, 3.0)
    assert (value, second) == pytest.approx((energy(x.copy(), 3.0), by_scale + 1))
    assert_same(first, 18 * x)
    assert_same(x, before, exact=True)


def test_containers_dtypes_and_auxiliary_data():
    def loss(model, x):
        hidden = x * model["layers"][0] + model["bias"]
        return (hidden * model["layers"][1]).sum(), {"hidden": hidden}

    x, w = normal(12).astype(np.float32), np.full(12, 2, np.float32)
    gradient, aux = tuner.grad(loss, has_aux=True)({"layers": [w, w + 1], "bias": 0.5}, x)
    assert_same(gradient["layers"], [3 * x, 2 * x + 0.5])
    assert gradient["bias"] == 36
    assert_same(aux, {"hidden": 2 * x + 0.5})


def test_layouts_and_sizes_of_later_calls():
    gradient = tuner.grad(lambda a: np.sin(a[1:] * a[:-1]).sum())
    for a in (normal(30, 20), normal(20, 30).T, normal(60, 41)[::-2, ::3], normal(1, 4)):
        expected, slopes = np.zeros(a.shape), np.cos(a[1:] * a[:-1])
        expected[1:] += slopes * a[:-1]
        expected[:-1] += slopes * a[1:]
        np.testing.assert_allclose(gradient(a), expected, atol=1e-13)


def test_a_pullback_keeps_the_inputs_of_its_call():
    x = normal(20)
    kept, (value, pullback) = x.copy(), tuner.vjp(lambda x: x**3, x)
    x[:] = 0
    assert_same(value, kept**3)
    for seed in (1, 2):
        assert_same(pullback(normal(20, seed=seed)), (3 * kept**2 * normal(20, seed=seed),))
    with pytest.raises(ValueError, match=r"cotangent.*\(19,\)"):
        pullback(np.ones(19))


def test_a_gradient_is_tuned_and_stored(tmp_path):
    x, db = normal(200_000), tmp_path / "tunings.db"
    assert_same(tuner.grad(energy, db=db, trials=2)(x, 3.0), 18 * x)
    later = pickle.loads(pickle.dumps(tuner.grad(energy, db=db)))
    assert_same(later(x, 3.0), 18 * x)
    assert "with the recipes that tuning stored" in later.explain()


def test_the_functions_own_errors_are_raised():
    with pytest.raises(IndexError):
        tuner.grad(lambda x, k: x[k] ** 2)(np.ones(20), 20)


def rounded(x):
    total = np.floor(x).sum()
    return total


def spectral(x):
    spectrum = np.fft.fft(x)
    return np.abs(spectrum).sum()


def noisy(x):
    draw = np.random.normal(x)
    return draw.sum()


def vector(x):
    x = x * 2
    return x


@pytest.mark.parametrize(
    ("function", "argument", "line", "problem"),
    [
        (rounded, np.ones(20), 1, "only through a comparison, a rounding"),
        (spectral, np.ones(20), 1, "complex numbers"),
        (noisy, np.ones(20), 1, "has no derivative"),
        (vector, np.ones(20), 2, "needs one number"),
        (vector, np.ones(20, int), 0, "`x`, which is int64"),
        (vector, np.ones(20, complex), 0, "`x`, which is complex128"),
        (vector, 3, 0, "`x`, which is int"),
    ],
)
def test_refusals_name_the_line(function, argument, line, problem):
    place = f"test_api.py:{function.__code__.co_firstlineno + line}"
    with pytest.raises(tuner.Unsupported, match=rf"(?s){place}\b.*{problem}"):
        tuner.grad(function)(argument)


def test_a_zero_gradient_among_others_is_not_silent():
    gradient = tuner.grad(lambda x, level: x[x > level].sum(), (0, 1))
    with pytest.warns(RuntimeWarning, match="`level` reaches the result only through"):
        assert gradient(np.arange(20.0), 17.5)[0].sum() == 2


@pytest.mark.parametrize(
    ("options", "error", "problem"),
    [
        ({"argnums": 2}, TypeError, "needs more arguments"),
        ({"argnums": (0, -2)}, ValueError, "twice"),
        ({"argnums": "x"}, TypeError, "must be an int"),
        ({"memory_limit": "much"}, ValueError, "memory_limit must be"),
        ({"memory": 1}, TypeError, "no option 'memory'"),
        ({"has_aux": True}, tuner.Unsupported, "must return a pair"),
    ],
)
def test_bad_options(options, error, problem):
    with pytest.raises(error, match=problem):
        tuner.grad(energy, **options)(np.ones(20), 2.0)


def test_inside_pytorch():
    def relax(u, rate, steps):
        for _ in range(steps):
            u[1:] += rate * np.sin(u[:-1])
        return u, u.sum()

    operation = tuner.to_torch(relax)
    u = torch.tensor(normal(12), requires_grad=True)
    rate = torch.tensor(normal(11, seed=1), requires_grad=True)
    before = u.detach().clone()
    assert torch.autograd.gradcheck(lambda u, rate: operation(u * 2, rate.exp(), 3), (u, rate))
    operation(u, rate.detach(), 3)[1].backward()
    assert torch.equal(u, before) and u.grad[-1] == 1 and rate.grad is None


def test_the_example_recovers_the_wave_speed():
    found = wave_speed.fit()
    assert np.abs(found.x - wave_speed.true_speed()).max() < 0.006


def zeroed(x, y):
    errors = (x[0] * np.arange(3.0) + x - y) ** 2
    errors[np.isnan(y)] = 0.0
    return errors.sum()


def chosen(x, y):
    errors = (x - y) ** 2
    return errors[~np.isnan(y)].sum() + errors[0]


@pytest.mark.parametrize(("function", "expected"), [(zeroed, [11, 0, 6]), (chosen, [-2, 0, 2])])
def test_missing_data_that_is_left_out_adds_nothing(function, expected):
    gradient = tuner.grad(function)(np.array([1.0, 2.0, 3.0]), np.array([1.5, np.nan, 2.0]))
    assert gradient.tolist() == expected


def test_a_written_argument_may_not_repeat_or_share_its_elements():
    def tripled(a, b):
        a[0, 1] *= 3.0
        return np.sum(a * a) + np.sum(b)

    gradient, line = tuner.grad(tripled), np.arange(8.0)
    strided = line.reshape(2, 4)[:, ::2]
    assert gradient(strided, np.ones(8)).tolist() == [[0, 36], [8, 12]]
    windows = np.lib.stride_tricks.sliding_window_view(np.arange(6.0)[::2], 2, writeable=True)
    for arguments in ((windows, np.ones(8)), (strided, line)):
        with pytest.raises(tuner.Unsupported, match=r"repeats|share memory"):
            gradient(*arguments)


def test_the_smallest_limit_says_what_it_leaves_out():
    def spread(x):
        return np.sum(np.diff(np.sort(x[x > 0])) ** 2)

    with pytest.raises(tuner.MemoryLimitError, match="plus room for arrays") as caught:
        tuner.grad(spread, memory_limit=1)(normal(1000))
    with pytest.raises(MemoryError, match=r"test_api\.py:\d+ whose size only the run shows"):
        tuner.grad(spread, memory_limit=caught.value.smallest)(normal(1000))
