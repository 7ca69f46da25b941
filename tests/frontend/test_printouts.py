"""Both IRs of small functions, as they are printed, and the guards that they rely on."""

import numpy as np

from tests.support import normal
from tuner.frontend.trace import trace
from tuner.transforms.ir import Alloc, Check
from tuner.transforms.lower import lower, tidy
from tuner.transforms.printer import show, show_expr
from tuner.transforms.walk import statements

ARRAYS = """\
update i_1 < u_n0 - 1: u[i_1 + 1] = u[i_1 + 1] + 0.5 * u[i_1]
a_2: float64 = reduce () by sum over k < u_n0 from 0.0: u[k] * w[k]
let t = a_2
return #0(t)"""
LOOPS = """\
alloc saved.1: float64[u_n0 - 1]
for i.2 in range(0, u_n0 - 1):
    saved.1[i.2] = u[i.2 + 1] + 0.5 * u[i.2]
for i.3 in range(0, u_n0 - 1):
    u[i.3 + 1] = saved.1[i.3]
alloc a_2: float64
a_2 = 0.0
for k.4 in range(0, u_n0):
    a_2 sum= u[k.4] * w[k.4]
let t = a_2
return #0(t)"""


def relax(u, w):
    u[1:] += 0.5 * u[:-1]
    return (u * w).sum()


def sparse_rows(starts, columns, x, out):
    for i in range(len(out)):
        total = 0
        for k in range(starts[i], starts[i + 1]):
            total += x[columns[k] + 1]
        out[i] = total


def masked(a, b):
    a[b > 0] = np.sqrt(b[b > 0]) + 1


def horner(v, n):
    total = n
    for x in v:
        total = total * n + x
    return total


def array_program(function, *args):
    return tidy(trace(function, args, "safe").program)


def test_both_irs():
    program = array_program(relax, normal(5), normal(5))
    assert show(program.body) == ARRAYS
    assert show(lower(program).body) == LOOPS


def test_indices_from_read_only_arrays_are_checked_once():
    program = array_program(sparse_rows, np.arange(4), np.arange(3), normal(4), normal(3))
    assert not any(isinstance(stmt, Check) for stmt in statements(program.body))
    assert {scan.buffer.name for scan in program.ranges} == {"starts", "columns"}


def test_a_masked_update_needs_no_temporary():
    program = lower(array_program(masked, normal(5), normal(5)))
    assert not any(isinstance(stmt, Alloc) for stmt in statements(program.body))


def test_a_discarded_pass_over_a_loop_leaves_no_guard():
    guards = array_program(horner, normal(5), 3).guards
    assert list(map(show_expr, guards)) == ["v_s0 == 1"]
