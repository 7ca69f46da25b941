"""The search for one case's recipe."""

from __future__ import annotations

import itertools
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from tuner.pipeline import Choice
from tuner.search.cases import Candidate, Case
from tuner.search.sampling import Sampler, ordered
from tuner.transforms import space
from tuner.transforms.recipe import Recipe

_SEEDS_FIRST = 8
_ATTEMPTS = 12
_LEADERS = 4
_BETTER = 0.97
_PER_STEP = 1.01


class Study:
    """Proposes candidates whose code has not been seen, and keeps their times.

    Seeds come first. Then Optuna's sampler, changes to one parameter of the best so far, and the
    remaining seeds take turns. The sampler learns from all of them, and from earlier runs.
    """

    def __init__(
        self,
        case: Case,
        plain_seconds: float,
        seeds: Iterable[Choice],
        history: Iterable[tuple[Recipe, float | None]],
    ) -> None:
        self.case = case
        self.seconds: dict[Candidate, float] = {}
        self._seeds = iter(seeds)
        self._lessons = list(history)
        self._seen: set[Candidate] = set()
        self._asked = {recipe for recipe, _ in self._lessons}
        self._random = random.Random(f"{case.key} {len(self._lessons)}")
        first = [self._seeded] * max(_SEEDS_FIRST - len(self._lessons), 1)
        turns = [self._varied, self._seeded, self._varied, self._sampled]
        self._sources = itertools.chain(first, itertools.cycle(turns))
        self._exhausted = False
        self._misses: Counter[str] = Counter()
        """How often each coordinate was changed without that giving a new best."""
        self.tell(case.plain, plain_seconds)

    @property
    def best(self) -> Candidate:
        return self.ranked()[0]

    @property
    def best_seconds(self) -> float:
        return min(self.seconds.values())

    def ranked(self) -> list[Candidate]:
        """A step must gain something: one that does nothing here may do harm at other sizes."""
        return sorted(
            self.seconds, key=lambda one: self.seconds[one] * _PER_STEP ** len(one.recipe)
        )

    def propose(self) -> Candidate | None:
        """None once nothing new can be found."""
        if not self._exhausted:
            for source in (next(self._sources), self._seeded, self._varied, self._sampled):
                for choice in source():
                    if (candidate := self._fresh(choice)) is not None:
                        return candidate
        self._exhausted = True
        return None

    def tell(self, candidate: Candidate, seconds: float | None) -> None:
        """None is a failure."""
        self._seen.add(candidate)
        self._asked.add(candidate.recipe)
        if candidate not in self.seconds:
            self._lessons.append((candidate.recipe, seconds))
        if seconds is not None:
            if self._misses and seconds < _BETTER * self.best_seconds:
                ours, theirs = (
                    space.point_of(c.recipe, self._dimensions) for c in (candidate, self.best)
                )
                for name in ours:
                    self._misses[name] *= ours[name] == theirs[name]
            self.seconds[candidate] = min(seconds, self.seconds.get(candidate, seconds))

    # Finding the dimensions tries many steps, which a case that gets only seeds is spared.
    @cached_property
    def _dimensions(self) -> space.Dimensions:
        return space.dimensions(self.case.members[0], self.case.machine)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self._dimensions, self._random.getrandbits(32))

    def _fresh(self, choice: Choice) -> Candidate | None:
        if choice.recipe in self._asked:
            return None
        legal = self.case.legal(choice.recipe)
        if legal in self._asked and len(self.case.members) == 1:
            self._asked.add(choice.recipe)
            return None
        candidate = self.case.candidate(choice)
        known = candidate in self._seen or candidate.recipe in self._asked
        self._asked |= {choice.recipe, candidate.recipe}
        self._seen.add(candidate)
        return None if known else candidate

    def _seeded(self) -> Iterator[Choice]:
        return self._seeds

    def _varied(self) -> Iterator[Choice]:
        best = self.best
        point = space.point_of(best.recipe, self._dimensions)
        moves = []
        for name, values in self._dimensions.items():
            here = values.index(point[name])
            for place, value in enumerate(values):
                if place != here and space.is_open(name, point):
                    # Near values are likelier, but any may switch a step on. A parameter with
                    # many values gets no more turns than one with two, and fewer once it failed.
                    steps = abs(place - here) if here and ordered(values) else 1
                    rarity = steps * len(values) * (1 + self._misses[name]) / space.promise(name)
                    moves.append(((0.2 + self._random.random()) * rarity, name, value))
        for _, name, value in sorted(moves, key=lambda move: move[0]):
            choice = Choice(space.recipe_of({**point, name: value}), best.neighbour)
            self._misses[name] += choice.recipe not in self._asked
            yield choice

    def _sampled(self) -> Iterator[Choice]:
        """The space has the coordinates that the leaders use, so it grows as others catch up."""
        while self._lessons:
            self._sampler.teach(*self._lessons.pop(0))
        points = [space.point_of(one.recipe, self._dimensions) for one in self.ranked()[:_LEADERS]]
        used = [
            name
            for name, values in self._dimensions.items()
            if any(
                space.is_open(name, p) and (space.is_parameter(name) or p[name] != values[0])
                for p in points
            )
        ]
        for _ in range(_ATTEMPTS if used else 0):
            point = points[0] | self._sampler.sample(used)
            yield Choice(space.recipe_of(point), self._most_like(point).neighbour)

    def _most_like(self, point: Mapping[str, object]) -> Candidate:
        def differences(candidate: Candidate) -> int:
            other = space.point_of(candidate.recipe, self._dimensions)
            return sum(other[name] != value for name, value in point.items())

        return min(self.ranked(), key=differences)
