"""Random orders of trials under constraints, and proofs that there are none.

Trials of one kind are interchangeable, so the search runs over counts. It draws one kind after another, keeps a
draw only if each constraint, taken alone, can still be met, and backtracks. Dead ends are remembered across
restarts, which makes the search complete.
"""

import itertools
import operator
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

MOST_STEPS = 100_000  # wasted on dead ends in one search. Steps, not seconds, so that every machine agrees.


class Kind(NamedTuple):
    """All that the constraints see of a trial. None is exempt: a filler is `Kind(None, None, None, answer)`."""

    group: str | None = None  # trials of one group are kept apart
    experiment: str | None = None
    condition: str | None = None
    answer: str | None = None


@dataclass(frozen=True)
class Constraints:
    """What an order must satisfy, as described in `make_lists`."""

    spacing: int = 0
    opening: int = 0
    max_condition_run: int | None = None
    max_answer_run: int | None = None


class Undecided(Exception):
    """The search ran out of steps before it found an order or ruled all out."""


def find_order(kinds: Mapping[Kind, int], constraints: Constraints, rng: random.Random) -> list[Kind] | None:
    """A random order of so many trials of each kind, or None if there is provably none."""
    return _Search(kinds, constraints, rng).run()


def fillers_short(kinds: Mapping[Kind, int], constraints: Constraints, at_least: int = 0) -> tuple[int, bool]:
    """How many more fillers without a question make an order possible, and whether fewer were ruled out.

    The limits on runs must be satisfiable, since such fillers do nothing for them.
    """
    sizes = list(_tally(kinds, "group").values())
    largest = max(sizes, default=1)
    span = constraints.opening + max(sum(sizes), (largest - 1) * (constraints.spacing + 1) + sizes.count(largest))
    extra, step, proven = max(at_least, span - sum(kinds.values())), 1, True
    while True:
        try:
            if find_order(Counter(kinds) + Counter({Kind(): extra}), constraints, random.Random(0)) is not None:
                return extra, proven
        except Undecided:
            step, proven = 4 * step, False
            if step > 4 * span:
                raise
        extra += step


def run_counts(kinds: Mapping[Kind, int]) -> dict[str | None, Counter[str]]:
    """The counts of each experiment's conditions and, under None, of the answers."""
    counts: dict[str | None, Counter[str]] = {None: _tally(kinds, "answer")}
    for kind, count in kinds.items():
        if kind.condition is not None:
            counts.setdefault(kind.experiment, Counter())[kind.condition] += count
    return counts


def _tally(kinds: Mapping[Kind, int], field: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for kind, count in kinds.items():
        if (value := getattr(kind, field)) is not None:
            counts[value] += count
    return counts


class _State(NamedTuple):
    slots: int
    left: tuple[int, ...]  # trials still to place, for each tally
    waits: tuple[int, ...]  # for each group, the trials that must pass before its next one
    runs: tuple[tuple[int, int], ...]  # for each limit, the tally of the current run and its length


class _Limit(NamedTuple):
    longest: int
    tallies: slice


class _Search:
    """One problem, as counters ("tallies") of each group, limited condition, limited answer and kind, in that order."""

    def __init__(self, kinds: Mapping[Kind, int], constraints: Constraints, rng: random.Random) -> None:
        self.kinds, self.spacing, self.rng = list(kinds), constraints.spacing, rng
        groups = _tally(kinds, "group")
        tallies: dict[tuple[object, ...], int] = {(group,): count for group, count in groups.items()}
        self.limits: list[_Limit] = []
        limit_of = {}
        for experiment, counts in run_counts(kinds).items():
            longest = constraints.max_answer_run if experiment is None else constraints.max_condition_run
            if longest is not None and counts:
                limit_of[experiment] = len(self.limits)
                self.limits.append(_Limit(longest, slice(len(tallies), len(tallies) + len(counts))))
                tallies |= {(experiment, label): count for label, count in counts.items()}
        index = {key: place for place, key in enumerate(tallies)}
        self.first_kind = len(tallies)
        # For each kind: the tallies of its group, condition and answer (-1 if exempt), and the runs that it joins.
        self.members = [
            (index.get((k.group,), -1), index.get((k.experiment, k.condition), -1), index.get((None, k.answer), -1))
            for k in self.kinds
        ]
        self.joins = [
            [(limit_of[owner], tally) for owner, tally in ((kind.experiment, condition), (None, answer)) if tally >= 0]
            for kind, (_, condition, answer) in zip(self.kinds, self.members, strict=True)
        ]
        self.start = _State(
            sum(kinds.values()),
            (*tallies.values(), *kinds.values()),
            (constraints.opening,) * len(groups),
            ((-1, 0),) * len(self.limits),
        )
        self.dead: set[_State] = set()

    def run(self) -> list[Kind] | None:
        if not self.has_room(self.start) or not all(self.can_alternate(self.start, n) for n in range(len(self.limits))):
            return None
        for attempt in itertools.count(1):
            # Mostly short attempts, as an early mistake is dear to undo, and now and then a long one.
            order = self.descend(patience=32 * (attempt & -attempt))
            if order is not None or self.start in self.dead:
                return order
            if len(self.dead) + attempt * self.start.slots > MOST_STEPS:
                break
        raise Undecided

    def descend(self, patience: int) -> list[Kind] | None:
        """Search depth first, until `patience` dead ends have been met."""
        path = [(-1, self.start, self.moves(self.start))]
        while path and patience:
            _, state, moves = path[-1]
            if not state.slots:
                return [self.kinds[kind] for kind, _, _ in path[1:]]
            if move := next(moves, None):
                path.append((*move, self.moves(move[1])))
            else:
                self.dead.add(path.pop()[1])
                patience -= 1
        return None

    def moves(self, state: _State) -> Iterator[tuple[int, _State]]:
        """The kinds that may come next, in a random order, each with the state that it leads to."""
        weights = self.weights(state)
        while any(weights):
            [kind] = self.rng.choices(range(len(weights)), weights)
            weights[kind] = 0
            after = self.advance(state, kind)
            alternates = all(self.can_alternate(after, limit) for limit, _ in self.joins[kind])
            if alternates and self.has_room(after) and after not in self.dead:
                yield kind, after

    def weights(self, state: _State) -> list[float]:
        """Each kind's count, raised where it is running out of room, and 0 where it is barred.

        By counts alone, whatever the constraints delay would pile up at the end of the list.
        """
        slots, left, waits, runs = state
        urgency = [
            0.0 if wait or not count else (slots - count + 0.01) / (slots - count - (count - 1) * self.spacing + 0.01)
            for count, wait in zip(left, waits, strict=False)
        ]
        for (longest, tallies), (current, length) in zip(self.limits, runs, strict=True):
            counts = left[tallies]
            total = sum(counts)
            shares = [1 / (1 - count / (longest * (total - count + 1) + 1)) for count in counts]
            if length == longest:
                shares[current - tallies.start] = 0.0
            # Scaled, so that a limit chooses among its own trials and takes no turns from the others.
            scale = total / (sum(map(operator.mul, counts, shares)) or 1)
            urgency += [share * scale for share in shares]
        urgency.append(1.0)
        return [
            count * urgency[group] * urgency[condition] * urgency[answer]
            for count, (group, condition, answer) in zip(left[self.first_kind :], self.members, strict=True)
        ]

    def advance(self, state: _State, kind: int) -> _State:
        left, waits, runs = list(state.left), [wait and wait - 1 for wait in state.waits], list(state.runs)
        left[self.first_kind + kind] -= 1
        if (group := self.members[kind][0]) >= 0:
            left[group] -= 1
            waits[group] = self.spacing if left[group] else 0
        for limit, tally in self.joins[kind]:
            left[tally] -= 1
            runs[limit] = (tally, runs[limit][1] + 1 if runs[limit][0] == tally else 1)
        return _State(state.slots - 1, tuple(left), tuple(waits), tuple(runs))

    def has_room(self, state: _State) -> bool:
        """Whether every group, spaced as tightly as allowed, can end in a slot of its own."""
        groups = [(count, wait) for count, wait in zip(state.left, state.waits, strict=False) if count]
        end = 0
        for earliest in sorted(wait + (count - 1) * (self.spacing + 1) + 1 for count, wait in groups):
            end = max(end + 1, earliest)
        idle = min((wait for _, wait in groups), default=0)
        return end <= state.slots and idle + sum(state.left[: len(state.waits)]) <= state.slots

    def can_alternate(self, state: _State, limit: int) -> bool:
        """Whether enough others are left to break up the commonest condition or answer."""
        (longest, tallies), (current, length) = self.limits[limit], state.runs[limit]
        counts = state.left[tallies]
        most = max(counts)
        begun = length if state.left[current] == most else 0
        return most + begun <= longest * (sum(counts) - most + 1)
