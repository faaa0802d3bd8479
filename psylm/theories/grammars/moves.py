"""The moves of top-down, left-corner and bottom-up parsers.

An analysis's weight is the probability of all the trees that it can still become. So the three strategies rank
readings alike, and differ in when they must choose between them.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from nltk import Tree

from psylm.theories.grammars.pcfg import PCFG
from psylm.theories.grammars.tables import closure

ROOT_RULE = -1  # stands above the start symbol, and is complete when the sentence is


class Word(NamedTuple):
    """The next token, or the sentence's end if `text` is None.

    Attributes:
        tags: P(word | symbol), for the symbols that yield it directly.
        begins: For each symbol, the probability that its first word is this one.
    """

    text: str | None
    tags: dict[int, float]
    begins: list[float]


class Move(NamedTuple):
    """A new state, the factor by which the weight changes, and whether the word was read."""

    state: Any
    factor: float
    read: bool = False


class Frame(NamedTuple):
    """A phrase in progress. Unless it is `attached` to the frame below, it is the first child of a phrase to come."""

    rule: int
    done: tuple[Tree | str, ...]
    below: Any
    attached: bool = True


class Moves:
    """A strategy. The state after reading the sentence's end is its tree."""

    def __init__(self, grammar: PCFG) -> None:
        self.tables = tables = grammar.tables
        self._beginnings, self._empty = grammar.chart.corners, grammar.chart.empty.tolist()
        self._parents, self._weights = tables.parents.tolist(), tables.weights.tolist()
        self._children = [row[row >= 0].tolist() for row in tables.children] + [[0]]
        self._by_parent, self._by_first = defaultdict(list), defaultdict(list)
        for rule, parent in enumerate(self._parents):
            self._by_parent[parent].append(rule)
            self._by_first[int(tables.children[rule, 0])].append(rule)  # -1 for an empty rule
        firsts = np.zeros((tables.size, tables.size + 1))
        np.add.at(firsts, (tables.parents, tables.children[:, 0]), tables.weights)
        self._corners = closure(firsts[:, :-1])  # unlike the chart's, past no empty child: those are moves here
        self._deeper_corners = (firsts[:, :-1] @ self._corners).tolist()

    def word(self, entry: str | None, text: str | None) -> Word:
        """What the moves need to know of a token."""
        emission = np.zeros(self.tables.size) if entry is None else self.tables.emission(entry)
        tags = {tag: float(emission[tag]) for tag in np.flatnonzero(emission).tolist()}
        return Word(text, tags, (self._beginnings @ emission).tolist())

    def start(self) -> Any:
        """The state before any move."""
        raise NotImplementedError

    def moves(self, state: Any, word: Word) -> Iterator[Move]:
        """All moves from a state."""
        raise NotImplementedError

    def outlook(self, state: Any, word: Word) -> float:
        """The probability that the word comes next in this state, or an upper bound on it."""
        return 1.0

    def _phrase(self, rule: int, children: Any) -> Tree:
        return Tree(self.tables.labels[self._parents[rule]], children)

    def _next_word(self, frame: Frame, word: Word) -> float:
        """`outlook`, from the symbols that the frames still predict."""
        total, skipped, under_way = 0.0, 1.0, 0
        while frame is not None:
            for symbol in self._children[frame.rule][len(frame.done) + under_way :]:
                total += skipped * word.begins[symbol]
                if not (skipped := skipped * self._empty[symbol]):
                    return total
            if not frame.attached:
                return total + skipped
            frame, under_way = frame.below, 1
        return skipped if word.text is None else total

    def _goal(self, frame: Frame) -> int | None:
        """The symbol that a frame needs next, if any."""
        children = self._children[frame.rule]
        return children[len(frame.done)] if len(frame.done) < len(children) else None

    def _closed(self, frame: Frame) -> Frame:
        """Hand each complete, attached phrase to the frame below."""
        while frame.attached and frame.below is not None and self._goal(frame) is None:
            frame = _with_child(frame.below, self._phrase(frame.rule, frame.done))
        return frame


def _with_child(frame: Frame, child: Tree | str) -> Frame:
    return Frame(frame.rule, (*frame.done, child), frame.below, frame.attached)


class TopDown(Moves):
    """Expand the next predicted symbol, or match it with the word. A state is a frame."""

    def start(self) -> Frame:
        return Frame(ROOT_RULE, (), None)

    def outlook(self, state: Frame, word: Word) -> float:
        return self._next_word(state, word)

    def moves(self, state: Frame, word: Word) -> Iterator[Move]:
        if (goal := self._goal(state)) is None:
            if word.text is None:
                yield Move(state.done[0], 1.0, read=True)
            return
        if word.text and goal in word.tags:
            yield Move(self._closed(_with_child(state, self.tables.leaf(goal, word.text))), word.tags[goal], read=True)
        for rule in self._by_parent[goal]:
            yield Move(self._closed(Frame(rule, (), state)), self._weights[rule])


class LeftCorner(Moves):
    """Arc-eager: build a phrase once its first child is complete, and decide then whether it is the predicted one.

    A state is a frame, and the complete constituent that awaits a parent (its symbol and tree) or None.
    """

    def start(self) -> tuple[Frame, None]:
        return Frame(ROOT_RULE, (), None), None

    def outlook(self, state: tuple[Frame, Any], word: Word) -> float:
        return 1.0 if state[1] else self._next_word(state[0], word)

    def moves(self, state: tuple[Frame, Any], word: Word) -> Iterator[Move]:
        frame, found = state
        if (goal := self._goal(frame)) is None:
            if word.text is None:
                yield Move(frame.done[0], 1.0, read=True)
            return
        deeper = self._deeper_corners[goal]
        first, done = (found[0], (found[1],)) if found else (-1, ())
        given = deeper[first] if found else 1.0  # the weight already allows for all the parents that it may get
        if not found:
            for tag, probability in word.tags.items():
                leaf = self.tables.leaf(tag, str(word.text))
                if tag == goal:
                    yield Move(self._state(_with_child(frame, leaf)), probability, read=True)
                if deeper[tag]:
                    yield Move((frame, (tag, leaf)), probability * deeper[tag], read=True)
        for rule in self._by_first[first]:
            parent, factor = self._parents[rule], self._weights[rule] / given
            if parent == goal:
                yield Move(self._state(Frame(rule, done, frame)), factor)
            if deeper[parent]:
                yield Move(self._state(Frame(rule, done, frame, attached=False)), factor * deeper[parent])

    def _state(self, frame: Frame) -> tuple[Frame, Any]:
        frame = self._closed(frame)
        if frame.attached or self._goal(frame) is not None:
            return frame, None
        return frame.below, (self._parents[frame.rule], self._phrase(frame.rule, frame.done))


class Stack(NamedTuple):
    """The top constituent and the stack below, with the rules that may be under way there.

    Attributes:
        rules, found, forward: For each such rule, its children so far and its probability given the stack.
    """

    tree: Any
    below: Any
    rules: np.ndarray
    found: np.ndarray
    forward: np.ndarray


class BottomUp(Moves):
    """Shift the word, or reduce the top constituents to a phrase. A state is a stack that some sentence can have."""

    def __init__(self, grammar: PCFG) -> None:
        super().__init__(grammar)
        self._next = np.pad(self.tables.children, ((0, 1), (0, 1)), constant_values=-1)
        self._next[ROOT_RULE, 0] = 0

    def start(self) -> Stack:
        return Stack(None, None, np.array([ROOT_RULE]), np.array([0]), np.array([1.0]))

    def moves(self, state: Stack, word: Word) -> Iterator[Move]:
        predicted = self._predicted(state)
        for tag, probability in word.tags.items():
            if predicted[tag]:
                shifted = self._pushed(state, tag, self.tables.leaf(tag, str(word.text)))
                yield Move(shifted, probability * predicted[tag], read=True)
        for rule in self._by_first[-1]:
            if predicted[parent := self._parents[rule]]:
                yield Move(self._pushed(state, parent, self._phrase(rule, [])), self._weights[rule] * predicted[parent])
        complete = self._next[state.rules, state.found] < 0
        for rule, share in zip(state.rules[complete].tolist(), state.forward[complete].tolist(), strict=True):
            if rule != ROOT_RULE:
                below, children = state, []
                for _ in self._children[rule]:
                    children.append(below.tree)
                    below = below.below
                yield Move(self._pushed(below, self._parents[rule], self._phrase(rule, children[::-1])), share)
            elif word.text is None:
                yield Move(state.tree, share, read=True)

    def _predicted(self, stack: Stack) -> np.ndarray:
        """The expected number of phrases of each symbol that begin after the stack."""
        wanted = np.bincount(self._next[stack.rules, stack.found] + 1, stack.forward, self.tables.size + 1)
        return wanted[1:] @ self._corners

    def _pushed(self, stack: Stack, symbol: int, tree: Tree | str) -> Stack:
        going_on, begun = self._next[stack.rules, stack.found] == symbol, np.array(self._by_first[symbol], dtype=int)
        fresh = self._predicted(stack)[self.tables.parents[begun]] * self.tables.weights[begun]
        begun, fresh = begun[fresh > 0], fresh[fresh > 0]
        rules, found = np.append(stack.rules[going_on], begun), np.append(stack.found[going_on], 0 * begun) + 1
        forward = np.append(stack.forward[going_on], fresh)
        return Stack(tree, stack, rules, found, forward / forward.sum())


STRATEGIES = {"top-down": TopDown, "left-corner": LeftCorner, "bottom-up": BottomUp}
