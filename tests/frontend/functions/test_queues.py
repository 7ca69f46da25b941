import collections
import heapq
import itertools

import numpy as np
import pytest

import tuner
from tests.support import agree, normal


def sizes(function, make):
    compiled = None
    for n in (40, 9, 130):
        compiled = agree(function, lambda n=n: make(n), compiled=compiled)


def test_tuples_appended_in_a_loop():
    def peaks(x):
        found = []
        for i in range(1, len(x) - 1):
            if x[i - 1] < x[i] > x[i + 1]:
                found.append((i, x[i], [float(x[i - 1]), x[i] > 1]))
        tallest = 0.0
        for _, height, _ in found:
            tallest = max(tallest, height)
        return found, found[-1][0], np.array([(i, h) for i, h, _ in found]), tallest

    sizes(peaks, lambda n: (normal(n, seed=3),))


def test_arrays_appended_in_a_loop():
    def history(u, steps):
        frames = [u.copy()]
        for _ in range(steps):
            u = 0.5 * (u + np.roll(frames[-1], 1))
            frames.append(u)
        squares = [row**2 for row in frames]
        return np.array(frames), np.stack(squares, axis=1), np.vstack(frames), squares

    sizes(history, lambda n: (normal(7), n))


def test_arrays_changed_in_place_must_be_copied():
    def history(u, steps, copying):
        frames = []
        for _ in range(steps):
            u += 1.0
            frames.append(u.copy() if copying else u)
        return np.array(frames)

    def swapped(u, v, steps):
        frames = []
        for _ in range(steps):
            v[:] = u + 1.0
            u, v = v, u
            frames.append(u)
        return np.array(frames)

    def changed_afterwards(u, steps):
        frames = []
        for k in range(steps):
            frame = u * k
            frames.append(frame)
            frame[0] = 1.0
        return np.array(frames)

    agree(history, lambda: (normal(5), 50, True))
    for function, args in [
        (history, (normal(5), 50, False)),
        (swapped, (normal(5), normal(5), 50)),
        (changed_afterwards, (normal(5), 50)),
    ]:
        with pytest.raises(tuner.Unsupported, match="changed after it is put"):
            tuner.compile(function, *args, strict=True)


def test_a_returned_list_keeps_the_identity_of_its_arrays():
    def from_the_argument(u, steps):
        frames = [u]
        for _ in range(steps):
            frames.append(frames[-1] * 0.5)
        return frames

    def also_beside_it(u, steps):
        frames = []
        for _ in range(steps):
            u = u * 0.5
            frames.append(u)
        return u, frames

    def many_times(u, steps):
        same = u + 1
        return [same for _ in range(steps)]

    def through_an_item(u, steps):
        frames = [u * k for k in range(steps)]
        return frames, frames[0]

    for function in (from_the_argument, also_beside_it, many_times):
        with pytest.raises(tuner.Unsupported, match="reached otherwise"):
            tuner.compile(function, normal(5), 50, strict=True)
    agree(through_an_item, lambda: (normal(5), 50))
    u = normal(5)
    assert tuner.jit(from_the_argument)(u, 50)[0] is u


def test_a_short_loop_may_collect_arrays_of_different_shapes():
    def pyramid(a, depth):
        levels = [a]
        for _ in range(depth):
            levels.append(levels[-1][::2] + levels[-1][1::2])
        levels[1] += 1.0
        return levels

    agree(pyramid, lambda: (normal(64), 3))


def test_nested_comprehensions():
    def table(x, m):
        rows = [[x[i] / (1 + j) for j in range(m)] for i in range(len(x))]
        return np.array(rows) @ np.arange(m), rows[2][1], rows

    sizes(table, lambda n: (normal(n), n + 5))


def test_list_methods():
    def walk(parent, start):
        path = [start]
        while parent[path[-1]] >= 0:
            path.append(int(parent[path[-1]]))
        backwards, kept = path[::-1], path.copy()
        path.reverse()
        path.extend(parent[:3].tolist())
        first, last = path.pop(0), path.pop()
        return path, backwards, kept[1:] + [first, last], 3 in kept

    sizes(walk, lambda n: (np.arange(n) - 2, n - 1))


def test_breadth_first_search():
    def hops(linked, source):
        distance = np.full(len(linked), -1)
        distance[source] = 0
        queue = collections.deque([source])
        while queue:
            here = queue.popleft()
            for there in range(len(linked)):
                if linked[here, there] and distance[there] < 0:
                    distance[there] = distance[here] + 1
                    queue.append(there)
        return distance

    sizes(hops, lambda n: (normal(n, n) > 1.2, 1))


def test_both_ends_of_a_deque():
    def shuffle(x):
        ends = collections.deque()
        for value in x:
            if value > 0.3:
                ends.appendleft(value)
            elif value > -0.8 or not ends:
                ends.append(value)
            else:
                ends.popleft()
        return list(ends)

    sizes(shuffle, lambda n: (normal(5 * n),))


def test_sorting_is_stable_and_takes_keys():
    def ranked(x):
        pairs = [(x[i], i) for i in range(len(x))]
        extremes = min(pairs), max(pairs, key=lambda p: p[0]), min(range(9), key=lambda i: x[i])
        falling = sorted(pairs, key=lambda p: p[0], reverse=True)
        pairs.sort(key=lambda p: (abs(p[0]), -p[1]))
        return extremes, falling, pairs, sorted(x), sorted((x[2], x[0], x[1]))

    sizes(ranked, lambda n: (np.round(2 * normal(n)) + 0.5,))


def test_a_list_of_arrays_is_read_before_the_line_that_fills_it():
    def spaced(points):
        kept = []
        for point in points:
            if not kept or np.abs(point - kept[-1]).sum() > 2:
                kept.append(point)
        return np.array(kept)

    sizes(spaced, lambda n: (normal(n + 40, 2),))


def test_recursion_that_the_sizes_end():
    def pairwise(a):
        if len(a) <= 2:
            return a.sum()
        return pairwise(a[::2] + a[1::2]) * 0.5

    compiled = agree(pairwise, lambda: (normal(4096),))
    agree(pairwise, lambda: (normal(16),), compiled=compiled)


def test_products_of_iterables_and_operations_on_sets():
    def corners(a, b):
        total = 0
        for i, j, k in itertools.product(range(2), repeat=3):
            total += (-1) ** (i + j + k) * a[i + 2 * j] * (k + 1)
        for x, y in itertools.product(a, b):
            total += x * y
        signs = [x * s for x, s in itertools.product((a[0], a[1]), (1, -1))]
        return total, signs, np.union1d(a, b), np.setdiff1d(a, b), np.intersect1d(a, b)

    sizes(corners, lambda n: (np.arange(n + 40) * 7 % 31, np.arange(n + 40) % 11 * 2))


def test_a_heap_keeps_the_order_that_heapq_does():
    def churn(keys):
        heap, taken = [], []
        for i in range(len(keys)):
            heapq.heappush(heap, (keys[i], i % 3))
            if i % 3 == 2:
                taken.append(heapq.heappop(heap))
        return heap, taken

    sizes(churn, lambda n: (np.round(2 * normal(n)),))


def test_random_draws_are_taken_back_before_the_original_runs():
    def rare(n):
        return np.array([k for k in range(n) if np.random.rand() > 2]), np.random.rand()

    np.random.seed(0)
    expected = rare(50)
    np.random.seed(0)
    compiled = tuner.jit(rare)
    found, draw = compiled(50)
    assert (found.dtype, found.size, draw) == (np.float64, 0, expected[1])
    assert compiled.source is not None


def test_nothing_is_printed_twice(capsys):
    def report(n):
        print("counting")
        return np.array([k for k in range(n) if k > n])

    with pytest.raises(tuner.Unsupported, match="cannot be taken back"):
        tuner.compile(report, 50, strict=True)
    assert tuner.jit(report)(50).dtype == np.float64
    assert capsys.readouterr().out == "counting\n"
