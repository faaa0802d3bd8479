"""Finding a treebank's sentences in the displayed texts."""

import bisect
import functools
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from psylm.errors import PsylmError, warn
from psylm.scoring.passages import Passages
from psylm.tables.words import locate
from psylm.theories.tokens import is_punctuation, plain_token

MOST_LISTED = 5


class Parsed(NamedTuple):
    """A sentence of a treebank: where it stands, its tokens' spellings, and an annotation for each."""

    place: str
    forms: Sequence[str]
    annotation: tuple[Any, ...]


class Match(NamedTuple):
    """A parse in a text: the words that it covers, and the word that holds each of its tokens."""

    text: int
    span: range
    annotation: tuple[Any, ...]
    holders: list[int]


@functools.lru_cache(maxsize=2**16)
def letters(word: str) -> str:
    """What is compared of a word: all but its punctuation, spaces and capitals."""
    return "".join(mark for mark in plain_token(word).casefold() if not (mark.isspace() or is_punctuation(mark)))


def align(passages: Passages, parses: Sequence[Parsed], spellings: Mapping[str, str], missing: str) -> list[Match]:
    """Cover each text with parses. What is left uncovered is an error or, if `missing` is "skip", a warning."""
    treebank = _Treebank(parses, spellings)
    matches: list[Match] = []
    faults: list[tuple[int, int, str]] = []
    spelled = [[treebank.key(word) for word in text.words] for text in passages.texts]
    copies = Counter(map("".join, spelled))
    for number, (text, keys) in enumerate(zip(passages.texts, spelled, strict=True)):
        stream, stops = "".join(keys), list(itertools.accumulate(map(len, keys)))
        word = 0
        while word < len(keys):
            start = stops[word] - len(keys[word])
            try:
                found = treebank.take(stream, start, stops, in_order=copies[stream] == 1)
            except _NoParse as fault:
                offset, cause = fault.args
                faults.append((number, min(bisect.bisect_right(stops, start + offset), len(keys) - 1), cause))
                word = next(sentence.stop for sentence in text.sentences() if sentence.stop > word)
                continue
            lengths = treebank.lengths[found]
            # A token without letters of its own belongs to the word of the letter before it.
            firsts = [start + end - max(length, 1) for end, length in zip(np.cumsum(lengths), lengths, strict=True)]
            stop = bisect.bisect_right(stops, start + sum(lengths))
            holders = [bisect.bisect_right(stops, first) for first in firsts]
            matches.append(Match(number, range(word, stop), parses[found].annotation, holders))
            word = stop
    if faults:
        _report(passages, faults, sum(len(match.span) for match in matches), missing)
    return matches


class _NoParse(Exception):
    """Holds how many letters fit, and what is wrong after them."""


class _Treebank:
    def __init__(self, parses: Sequence[Parsed], spellings: Mapping[str, str]) -> None:
        self.parses = parses
        self.spellings = {letters(shown): letters(annotated) for shown, annotated in spellings.items()}
        tokens = [[self.key(form) for form in parse.forms] for parse in parses]
        self.lengths = [list(map(len, own)) for own in tokens]
        self.keys = list(map("".join, tokens))
        self.by_key: dict[str, list[int]] = {}
        for index, key in enumerate(self.keys):
            if key:
                self.by_key.setdefault(key, []).append(index)
        if not self.by_key:
            raise PsylmError("The treebank holds no sentence. Check that these are the files with the parses.")
        self.ordered = sorted(self.by_key)
        self.longest = max(map(len, self.ordered))
        self.next = 0

    def key(self, word: str) -> str:
        return "".join(self.spellings.get(part, part) for part in map(letters, word.split()))

    def take(self, stream: str, start: int, stops: list[int], *, in_order: bool) -> int:
        """The parse that begins here and ends with a word: of all the rest, else the file's next, else the longest.

        With `in_order`, the file's order may decide between parses of a sentence that is part of a longer text.
        """
        ends = stops[bisect.bisect_right(stops, start) : bisect.bisect_right(stops, start + self.longest)]
        fitting = [key for end in ends if (key := stream[start:end]) in self.by_key]
        if not fitting:
            raise _NoParse(*self.nearest(stream[start : start + self.longest + 1]))
        key, expected = fitting[-1], self.keys[self.next : self.next + 1]
        if start + len(key) < len(stream) and expected and expected[0] in fitting:
            key = expected[0]
        found, *others = [self.next] if in_order and [key] == expected and key != stream else self.by_key[key]
        if rivals := [index for index in others if self.parses[index].annotation != self.parses[found].annotation]:
            places = f"{self.parses[found].place} and {self.parses[rivals[0]].place}"
            raise _NoParse(0, f"its sentence has different parses, at {places}. Keep one in each file")
        self.next = found + 1
        return found

    def nearest(self, rest: str) -> tuple[int, str]:
        """How many letters the likeliest parse shares with the text, and what it has next."""
        after = bisect.bisect_left(self.ordered, rest)
        candidates = [*self.keys[self.next : self.next + 1], *self.ordered[max(after - 1, 0) : after + 1]]
        key = max(filter(None, candidates), key=lambda key: _shared_start(key, rest))
        shared, index = _shared_start(key, rest), self.by_key[key][0]
        token = int(np.searchsorted(np.cumsum(self.lengths[index]), shared, side="right"))
        parse = self.parses[index]
        self.next += self.keys[self.next : self.next + 1] == [key]
        has = f"has {parse.forms[token]!r}" if token < len(parse.forms) else f"ends with {parse.forms[-1]!r}"
        return shared, f"the nearest parse ({parse.place}) {has}"


def _shared_start(first: str, second: str) -> int:
    return sum(1 for _ in itertools.takewhile(bool, map(str.__eq__, first, second)))


def _where(passages: Passages, text: int, word: int) -> str:
    rows = passages.distinct.words
    return locate(rows.iloc[[passages.distinct.starts[text]]].assign(position=word + 1), 0)


def _report(passages: Passages, faults: list[tuple[int, int, str]], covered: int, missing: str) -> None:
    lines = [
        f"{passages.texts[text].words[word]!r} at {_where(passages, text, word)}: {cause}"
        for text, word, cause in faults[:MOST_LISTED]
    ]
    total = passages.starts[-1]
    heading = f"The parses cover {covered:,} of {total:,} words. Sentences without a parse: {len(faults):,}, such as"
    account = "\n  ".join([heading, *lines])
    if missing == "skip":
        warn(f"{account}\nTheir words get missing values.")
    else:
        raise PsylmError(
            f'{account}\nCorrect the words, pass spellings={{"displayed": "in the treebank"}}, or pass '
            'missing="skip" to leave these sentences without a parse.'
        )
