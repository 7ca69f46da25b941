"""What cannot be compiled is refused at the user's own line, with a hint."""

import numpy as np
import pytest

from tests.support import normal
from tuner import Unsupported, pipeline

SEEN = []
LONG = [0.5] * 300


def with_a_set(v):
    return list({v[0], v[1]})  # this set


def with_try(v):
    try:  # `try`
        return v[9]
    except Exception:
        return 0.0


def with_global(v):
    global SEEN  # `global`
    SEEN = v


def changes_a_global_list(v):
    SEEN.append(v[0])  # came from elsewhere


def changes_a_long_list(v):
    LONG[0] = v[0]  # a long list


def rank_depends_on_data(v):
    if v[0] > 0:  # on one path
        v = v[None]
    return v + 1


def recursive(v):
    return recursive(v[1:]) if v[0] > 0 else v  # calls itself


def mixes_types(v):
    queue = [0, 1]
    for k in queue:
        if v[k] > 5:
            queue.append("more")  # different types


def skips_an_assignment(v):
    return v[0] > 0 and (x := v[1]) > 0 and x  # may be skipped


def changes_what_its_generator_reads(v):
    for i, x in enumerate(y for y in v):  # a generator
        v[i - 4] = x


def scaler(v):
    factor = 1.0

    def scale(x):
        return x * factor  # depends on the path

    if v[0] > 5:
        return scale
    factor = 3.0
    return scale


def keeps_a_closure(v):
    return scaler(v)(v)


def half_precision(v):
    return np.sqrt(v.astype(np.int8))  # float16


def calls_a_refused_helper(v):
    return 2 * with_a_set(v)


@pytest.mark.parametrize(
    "function",
    [
        *(with_a_set, with_try, with_global, changes_a_global_list, changes_a_long_list),
        *(rank_depends_on_data, recursive, mixes_types, skips_an_assignment),
        *(
            half_precision,
            calls_a_refused_helper,
            changes_what_its_generator_reads,
            keeps_a_closure,
        ),
    ],
)
def test_the_refused_line_is_the_one_whose_comment_is_in_the_problem(function):
    with pytest.raises(Unsupported) as caught:
        pipeline.prepare(function, (normal(5),))
    refusal = caught.value
    assert refusal.span.text.split("  # ")[1] in refusal.problem
    assert str(refusal).startswith(f"{__file__}:{refusal.span.line}:")
    assert refusal.hint and str(refusal).endswith(f"hint: {refusal.hint}")
