"""The normal form, keys, roles, and where a program is cut."""

import itertools

import pytest

from tests.transforms.notation import M, N, P, outputs, program, subgraph
from tuner.transforms import aliasing, dependences
from tuner.transforms.cut import cut
from tuner.transforms.expr import ZERO, Address, Buffer, Var
from tuner.transforms.ir import Alias, Alloc, For, Program, Region
from tuner.transforms.printer import show
from tuner.transforms.roles import loop_kinds, roles
from tuner.transforms.scope import Scope

EXTENTS = {"i": "n", "j": "m", "k": "p"}


def nest(order, statement):
    headings = [f"for {counter} in range({EXTENTS[counter]}):" for counter in order]
    return "".join(f"{'    ' * depth}{line}\n" for depth, line in enumerate([*headings, statement]))


def checked_cut(source, **options):
    original = program(source, **options)
    normal, subgraphs = cut(original)
    assert outputs(normal, 4, 5, 3) == outputs(original, 4, 5, 3)
    assert [one.number for one in subgraphs] == list(range(len(subgraphs)))
    return normal, subgraphs


def test_a_product_has_one_key_however_it_is_written():
    fill = nest("ij", "C[i, j] = 0.0")
    forms = [fill + nest(o, "C[i, j] += A[i, k] * B[k, j]") for o in itertools.permutations("ijk")]
    forms.append("""
        for r in range(m):
            for c in range(p):
                total = alloc()
                total = 0.0
                for q in range(n):
                    total += F[q, c] * E[r, q]
                D[r, c] = total
    """)
    forms.append("""
        for i in range(n):
            row = alloc(m)
            for j in range(m):
                row[j] = 0.0
            for k in range(p):
                a = A[i, k]
                for j in range(m):
                    row[j] += a * B[k, j]
            for j in range(m):
                C[i, j] = row[j]
    """)
    assert len({checked_cut(form)[1][0].key for form in forms}) == 1
    assert (
        subgraph(fill + nest("ijk", "C[i, j] += A[i, k] * B[j, k]")).key != subgraph(forms[0]).key
    )


def test_slices_and_loops_share_a_key():
    slices = subgraph("for i in range(n - 2): X[i + 1] = Y[i] + Y[i + 2]")
    loops = subgraph("for j in range(1, m - 1): Z[j] = X[j + 1] + X[j - 1]")
    other = subgraph("for j in range(1, m - 1): Z[j] = X[j + 1] - X[j - 1]")
    assert slices.key == loops.key != other.key


def test_distribution_reorders_statements_but_keeps_cycles():
    _, (only,) = checked_cut("""
        for i in range(1, n):
            X[i] = Y[i - 1]
            Y[i] = Z[i]
            Z[i + 1] = Y[i] + 1.0
    """)
    assert [len(loop.body) for loop in only.body] == [2, 1]
    assert len(only.written) == 1


def test_independent_nests_hop_to_their_partners():
    normal, (rates, updates) = checked_cut("""
        for step in range(p):
            u = alloc(n)
            for i in range(n):
                u[i] = X[wrap(i - 1, n)] + X[i]
            for i in range(n):
                X[i] += u[i]
            v = alloc(n)
            for i in range(n):
                v[i] = Y[wrap(i + 1, n)] + Y[i]
            for i in range(n):
                Y[i] += v[i]
    """)
    assert [type(stmt) for stmt in normal.body[0].body] == [Alloc, Alloc, Region, Region]
    assert "v[" in show(rates.body) and "u[" in show(rates.body)
    assert len(updates.body) == 2
    assert [type(stmt) for stmt in updates.context] == [For]


def test_a_sweep_that_fuses_is_one_nest_and_owns_its_temporary():
    _, (only,) = checked_cut("""
        t = alloc(size)
        for i in range(1, n):
            for j in range(m):
                t[j] = A[i - 1, j] + 1.0
            for j in range(m):
                A[i, j] = t[j]
    """)
    (sweep,) = only.body
    assert [type(stmt) for stmt in sweep.body] == [Alloc, For, For]
    assert list(loop_kinds(only).values()) == ["serial", "parallel", "parallel"]


def test_a_loop_that_may_break_drives_the_nests_inside():
    _, (only,) = checked_cut("""
        for step in range(p):
            for i in range(n):
                S += X[i]
            if S > 4.0:
                break
    """)
    assert loop_kinds(only) == {"L0": "reduction"}


def test_a_check_pins_a_nest_that_writes_parameters():
    _, (only,) = checked_cut(nest("ji", "assert I[i] >= 0, 'late'; A[i, j] = 1.0"))
    assert only.body[0].var.name == "j" and only.written is None


def test_roles_follow_the_heaviest_nest():
    only = subgraph(nest("ij", "C[i, j] = 0.0") + nest("ijk", "C[i, j] += A[i, k] * B[k, j]"))
    assert roles(only) == {
        **dict.fromkeys(["outer", "third", "free", "parallel.0"], "L2"),
        **dict.fromkeys(["next", "reduction.0"], "L3"),
        **dict.fromkeys(["inner", "unit", "parallel.1"], "L4"),
    }


def test_a_convolution_spends_its_lanes_on_outputs():
    given = roles(subgraph("for i in range(n - m):\n for k in range(m): Y[i] += X[i + k] * Z[k]"))
    assert given["unit"] == given["outer"] != given["inner"]


@pytest.mark.parametrize(
    ("statement", "kind"),
    [
        ("X[2 * i] = X[2 * i + 1]", "parallel"),
        ("X[i] = X[i + n]", "parallel"),
        ("X[i] = X[i + m]", "serial"),
        ("A[m % 3, i] = A[m % 3 + 1, i + 1]", "parallel"),
        ("X[i] = X[wrap(i + 1, n)]", "serial"),
        ("X[I[i]] += Y[i]", "reduction"),
        ("X[I[i]] = Y[i]", "serial"),
        ("S += X[i]; least(S, X[i])", "serial"),
        ("t = alloc(); t = X[i]; t += 1.0; X[i] = t", "parallel"),
        ("v = I[i]; X[i + v] = 1.0", "serial"),
        ("X[i + I[0]] = 1.0", "parallel"),
        ("X[i + I[0]] = 1.0; I[i] = 0", "serial"),
    ],
)
def test_loop_kinds(statement, kind):
    (loop,) = program(f"for i in range(n): {statement}").body
    assert dependences.kind(loop, Scope()) == kind


def test_the_cost_of_cutting_grows_in_step_with_the_program(monkeypatch):
    def questions(count):
        asked = []
        between = dependences.between
        with monkeypatch.context() as patch:
            patch.setattr(dependences, "between", lambda *args: asked.append(1) or between(*args))
            lines = (
                f"for i in range(n): X{k + 1}[i] = X{k}[i + 1] + {count}\n" for k in range(count)
            )
            cut(program("".join(lines)))
        return len(asked)

    assert questions(160) <= 3 * questions(80)


def test_views_of_one_array_in_neighbouring_loops_overlap():
    whole, i = Buffer("whole", "float64", (N,)), Var("i")
    views = [Buffer(name, "float64", (M,)) for name in ("one", "other")]
    body = tuple(For(i, ZERO, P, (Alias(view, Address(whole, (i,))),)) for view in views)
    found = aliasing.overlaps(Program("test", "safe", (N, M, P), (whole,), body), [])
    assert frozenset(("one", "other")) in found
