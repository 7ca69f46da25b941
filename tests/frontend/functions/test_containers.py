"""Lists of lists, dicts, sets and strings that change at run time, against CPython's."""

import bisect
import collections
import heapq
import itertools
import resource
from collections import deque

import numpy as np
import pytest

import tuner
from tests.support import agree, normal


def draws(count=120, below=40, seed=0):
    return np.random.default_rng(seed).integers(0, below, count)


def edges():
    return 40, draws(), draws(seed=1), normal(120) ** 2


def numbers():
    return (draws().tolist() * 3,)


def genome():
    return ("".join("ACGT"[k] for k in draws(200, 4)),)


def shortest_paths(n, tails, heads, weights):
    adj = [[] for _ in range(n)]
    for u, v, w in zip(tails, heads, weights, strict=True):
        adj[u].append((int(v), w))
    dist, parent, heap = {0: 0.0 * weights[0]}, {0: None}, [(0.0, 0)]
    while heap:
        d, u = heapq.heappop(heap)
        for v, w in adj[u]:
            if d + w < dist.get(v, np.inf):
                dist[v], parent[v] = d + w, u
                heapq.heappush(heap, (d + w, v))
    path, node = [], max(dist, key=dist.get)
    while node is not None:
        path.append(node)
        node = parent[node]
    return adj, dist, parent, path[::-1]


def components(n, tails, heads, weights):
    near = collections.defaultdict(set)
    for u, v in zip(tails[:30].tolist(), heads[:30].tolist(), strict=True):
        near[u].add(v)
        near[v].add(u)
    seen, groups = set(), []
    for start in range(n):
        if start not in seen:
            seen.add(start)
            group = [start]
            for u in group:
                fresh = near[u] - seen
                seen |= fresh
                group.extend(fresh)
            groups.append(group)
    return sorted(groups, key=len, reverse=True), near


def table(n, tails, heads, weights):
    rows = [[0] * (n + 1) for _ in range(n + 1)]
    for i in range(n):
        for j in range(n):
            step = rows[i][j] + 1 if tails[i] == heads[j] else 0
            rows[i + 1][j + 1] = max(step, rows[i][j + 1], rows[i + 1][j])
    return rows[-1], np.array(rows), rows[3] == rows[4], rows[3] < rows[9]


def shared_rows(n, tails, heads, weights):
    rows = [[0.0] * n] * n
    for u, w in zip(tails, weights, strict=True):
        rows[u][u] += float(w)
    return rows, rows[0] is rows[1]


def cells(n, tails, heads, weights):
    grid, stats = {}, {}
    for k in range(len(tails)):
        cell = int(tails[k]) // 8, int(heads[k]) // 8
        grid.setdefault(cell, []).append(k)
        entry = stats.setdefault(float(tails[k] % 3) - 1.0, [0, 0.0])
        entry[0] += 1
        entry[1] += float(weights[k])
        if k % 7 == 0:
            del grid[cell]
        grid.pop((k % 5, 0), None)
    records = [{"cell": cell, "size": len(found)} for cell, found in grid.items()]
    return grid, stats, records, -0.0 in stats, list(grid.values())


def edits(values):
    kept, recent, means = [], deque(maxlen=5), []
    for k, x in enumerate(values):
        bisect.insort(kept, x)
        recent.append(x) if k % 3 else recent.appendleft(x)
        recent.rotate(x)
        means.append(sum(recent) / len(recent))
        if len(kept) > 20:
            kept.remove(kept[k % 20])
            kept.insert(-k % 30 - 15, kept.pop(x % 20))
            kept[2:4] = [k]
            kept.sort()
    del kept[:2]
    return kept, recent, means, kept.count(3), kept.index(kept[4]), 7 in kept


def set_order(values):
    a, b, orders = set(), set(values[:9]), []
    for k, x in enumerate(values):
        a.add(x * 37 - k % 11 * 64)
        if k % 3 == 0:
            a.discard(values[k // 2] * 37 - k // 2 % 11 * 64)
            b.add(a.pop() if a else 1 << 61)
        if k % 40 == 0:
            orders += [list(a | b), list(a & b), list(b - a), list(a - b), list(a.copy())]
            b -= {x, k}
    return orders, list(b), list({(x, -x % 5) for x in values}), sorted(a ^ b), b <= a


def set_methods(values):
    a, b = set(values[:20]), set(values[10:40])
    found = [a.union(b, [99]), a.intersection(values[5:9]), a.difference(b)]
    tests = a.issubset(values), a.issuperset(b), a.isdisjoint([77]), a == b, max(a, default=0)
    found.append(a.symmetric_difference(b))
    a.intersection_update(b)
    b.difference_update(a)
    b.remove(min(b))
    found[0].clear()
    return found, tests, a, b


def dict_methods(values):
    seen, nested = (
        dict.fromkeys(values, 0),
        collections.defaultdict(lambda: collections.defaultdict(float)),
    )
    for x, y in itertools.pairwise(tuple(values[:6])):
        nested[x][y] += 0.5
    spare = seen.copy()
    seen.clear()
    seen.update(zip(values, range(len(values)), strict=True))
    ranked = []
    for x in values[:50]:
        bisect.insort_left(ranked, x)
        bisect.insort_right(ranked, -x)
    ends = bisect.bisect_left(ranked, 5), bisect.bisect_right(ranked, 5)
    flat = list(itertools.chain.from_iterable([list(d.values()) for d in nested.values()]))
    return seen, spare, ends, flat, {k: dict(v) for k, v in nested.items()}, 3 in spare.values()


def pyramid(n, tails, heads, weights):
    levels = [weights.copy()]
    while len(levels[-1]) > 1:
        last = levels[-1]
        levels.append(last[: len(last) // 2] + last[len(last) // 2 :][: len(last) // 2])
    for k in range(len(levels) - 1, 0, -1):
        levels[k - 1][: len(levels[k])] -= levels[k]
    return levels, levels[2][1:], np.concatenate(levels)


CODONS = {a + b + c: k for k, (a, b, c) in enumerate(zip("AACGT", "TTGCA", "GAGCA", strict=True))}


def kmers(dna):
    counts = collections.Counter(dna[k : k + 3] for k in range(len(dna) - 2))
    pairs = {"A": "T", "C": "G", "G": "C", "T": "A"}
    mirror = "".join(pairs[base] for base in reversed(dna))
    known = [CODONS.get(dna[k : k + 3], -1) for k in range(0, len(dna), 3)]
    return counts.most_common(4), counts["XYZ"], sorted(set(counts)), mirror, known, min(counts)


def words(dna):
    run, longest = "", ""
    for base in dna:
        run = run + base if base in "GC" else ""
        longest = run if len(run) > len(longest) else longest
    spaced = dna.lower().replace("ta", " ")
    found = dna.find("GG", 9), dna.count("AA"), dna.startswith(("A", "T")), dna[::-2]
    found += spaced.strip().upper(), dna.rfind("TA"), dna.index("C"), dna.endswith(run)
    found += spaced.isalpha(), dna.isdigit(), dna < longest
    found += dna.translate(str.maketrans("AC", "CA")), np.frombuffer(dna.encode(), np.uint8) + 0
    return longest, spaced.split(), found, chr(ord(dna[-1]) + 1) * 2 + f"{-len(dna)}" + str(0)


@pytest.mark.parametrize(
    ("function", "make_args"),
    [
        *((f, edges) for f in (shortest_paths, components, table, shared_rows, cells, pyramid)),
        *((f, numbers) for f in (edits, set_order, set_methods, dict_methods)),
        *((f, genome) for f in (kmers, words)),
    ],
)
def test_programs_agree(function, make_args):
    agree(function, make_args)


def test_what_was_shared_comes_back_shared():
    rows, _ = tuner.jit(shared_rows, strict=True)(*edges())
    assert rows[0] is rows[-1]


def walk(graph, blocks, names, start):
    total = 0.0
    for _ in range(50):
        for target, weight in graph[start]:
            total += weight * blocks[target].sum() + (names[target] == "ab")
            start = target
    return total, start


def test_containers_that_are_passed_may_vary_between_calls():
    def make(n):
        graph = {u: [((u * k + 1) % n, k / 2) for k in range(1, u % 4 + 2)] for u in range(n)}
        return graph, [normal(k % 5) for k in range(n)], ["ab"[: k % 3] for k in range(n)], 1

    compiled = agree(walk, lambda: make(9))
    source = compiled.source
    agree(walk, lambda: make(14), compiled=compiled)
    assert compiled.source == source


def failing(out, keys, how):
    table, rows = {}, [[] for _ in keys]
    for key in keys:
        table[key] = 1
        out[key] += 1
        if key == 7 and how == 0:
            out[0] = table[-1]
        if key == 7 and how == 1:
            rows[key].pop()
        if key == 7 and how == 2:
            rows[key].remove(3)
    for key in table:
        table[key + 1000] = 1


@pytest.mark.parametrize(
    ("how", "error"), [(0, KeyError), (1, IndexError), (2, ValueError), (3, RuntimeError)]
)
def test_exceptions_leave_the_arguments_as_python_does(how, error):
    agree(failing, lambda: (np.zeros(40), draws(), how), raises=error)


def churn(x, steps):
    levels, kept = {k: x[k:].copy() for k in range(len(x) // 10_000)}, []
    for step in range(steps):
        previous = levels[step % 4]
        levels[step % 4] = previous + 1.0
        kept = [[step, k] for k in range(step % 50)] if step % 100 == 49 else kept
    return levels, previous, kept


def test_garbage_is_collected():
    compiled = agree(churn, lambda: (normal(50_000), 150))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    agree(churn, lambda: (normal(50_000), 4000), compiled=compiled)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 500_000


def order_of_strings(dna):
    return list({dna[k : k + 2] for k in range(len(dna))})


def changes_its_argument(rows, keys):
    for key in keys:
        rows[key % 2].append(1)


def changes_a_stored_array(x, keys):
    table = {}
    for key in keys:
        table[key] = x
    table[keys[0]][0] = 1.0


def mixes_fields(keys):
    rows = []
    for key in keys:
        row = {"mean": key / 2}
        row["count"] = key
        rows.append(row)
    return rows


def holds_itself(keys):
    rows = [[] for _ in keys]
    for key in keys:
        rows[key].append(rows[0])


@pytest.mark.parametrize(
    ("function", "args", "reason"),
    [
        (order_of_strings, genome(), "order of this set"),
        (changes_its_argument, ([[1], [2, 3]], draws()), "came from elsewhere"),
        (changes_a_stored_array, (normal(3), draws()), "reached otherwise"),
        (mixes_fields, (draws(),), "integers and floats"),
        (holds_itself, (draws(),), "others like itself"),
    ],
)
def test_what_would_differ_is_refused(function, args, reason):
    with pytest.raises(tuner.Unsupported, match=reason):
        tuner.jit(function, strict=True)(*args)
