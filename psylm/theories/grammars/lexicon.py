"""A model's vocabulary: estimating it with classes for unknown words, and reading displayed words with it."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from typing import NamedTuple

from psylm.errors import PsylmError, whole_number
from psylm.theories.tokens import is_punctuation, plain_token, split_word

UNKNOWN = "<unk>"
SUFFIXES = ("ing", "ion", "ity", "est", "ous", "ive", "ed", "ly", "er", "al", "ss", "s", "y")
SMALLEST_CLASS = 5  # rare words, below which a class is merged into the next wider one
HYPHEN_TAG = "HYPH"


def word_classes(word: str) -> list[str]:
    """The classes that could stand in for a word, from the narrowest to the widest.

    Examples:
        >>> word_classes("Blicking")
        ['<unk-capital-ing>', '<unk-capital>', '<unk>']
    """
    if any(letter.isdigit() for letter in word):
        return ["<unk-number>", UNKNOWN]
    if not any(letter.isalpha() for letter in word):
        return ["<unk-mark>", UNKNOWN]
    shape = "capital" if word[0].isupper() else "lower"
    suffixes = [suffix for suffix in SUFFIXES if word.endswith(suffix) and len(word) > len(suffix) + 1]
    return [*(f"<unk-{shape}-{suffix}>" for suffix in suffixes[:1]), f"<unk-{shape}>", UNKNOWN]


def estimate_words(
    counts: Mapping[tuple[str, str], int], *, rare: int, smoothing: float
) -> dict[tuple[str, str], float]:
    """P(word | tag) by (tag, word), from their counts.

    A word seen at most `rare` times is counted once more as its class. Each word's tags are then mixed with
    `smoothing` observations of its class's tags.
    """
    rare = whole_number("rare", rare, 0)
    if not isinstance(smoothing, Real) or not 0 <= smoothing < math.inf:
        raise PsylmError(f"smoothing must be a number, 0 or more, not {smoothing!r}.")
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for (tag, word), count in counts.items():
        seen[word][tag] += count
    classes = _classes({word: tags for word, tags in seen.items() if tags.total() <= rare})

    shares = {name: {tag: count / sum(tags.values()) for tag, count in tags.items()} for name, tags in classes.items()}
    expected: dict[tuple[str, str], float] = defaultdict(float)
    for word, tags in seen.items():
        prior = next((shares[name] for name in word_classes(word) if name in shares), {}) if smoothing else {}
        kept = tags.total() / (tags.total() + smoothing) if prior else 1.0
        for tag, count in tags.items():
            expected[tag, word] += kept * count
        for tag, share in prior.items():
            expected[tag, word] += kept * smoothing * share
    for name, class_tags in classes.items():
        for tag, weight in class_tags.items():
            expected[tag, name] += weight
    totals: dict[str, float] = defaultdict(float)
    for (tag, _), weight in expected.items():
        totals[tag] += weight
    return {(tag, word): weight / totals[tag] for (tag, word), weight in expected.items()}


def _classes(rare_words: Mapping[str, Counter[str]]) -> dict[str, dict[str, float]]:
    """The tag counts of each class. The widest gets one more word, of all their tags, so that it is never empty."""
    sizes = Counter(name for word in rare_words for name in word_classes(word))
    classes: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for word, tags in rare_words.items():
        name = next((name for name in word_classes(word) if sizes[name] >= SMALLEST_CLASS), UNKNOWN)
        for tag, count in tags.items():
            classes[name][tag] += count
            classes[UNKNOWN][tag] += count / len(rare_words)
    return classes


class Token(NamedTuple):
    """A token as written, as the vocabulary has it (None if it cannot), and the index of its displayed word."""

    text: str
    entry: str | None
    word: int
    unknown: bool


def entries(tokens: Sequence[Token]) -> list[str]:
    """The tokens as the vocabulary has them, once it is known that it has them all."""
    return [str(token.entry) for token in tokens]


class Reader:
    """Turns a sentence's displayed words into the tokens of one vocabulary."""

    def __init__(self, vocabulary: Collection[str], tags: Collection[object]) -> None:
        self._vocabulary = vocabulary
        self._spellings = {plain_token(word): word for word in vocabulary}
        self._hyphens = HYPHEN_TAG in tags
        self._open = UNKNOWN in vocabulary
        self._any_mark = self._open and any(map(is_punctuation, self._spellings))

    def read(self, words: Sequence[str]) -> list[Token]:
        """The tokens of displayed words or chunks. Punctuation that the vocabulary has no way to score is left out."""
        pieces = [(index, piece) for index, chunk in enumerate(words) for piece in chunk.split()]
        tokens: list[Token] = []
        first = True
        for place, (index, piece) in enumerate(pieces, 1):
            for text in self._split(piece, first, place == len(pieces)):
                token, mark = self._token(text, index, first), is_punctuation(text)
                if self._any_mark or not (mark and token.unknown):
                    tokens.append(token)
                first = first and mark
        return tokens

    def given(self, sentence: str | Sequence[str]) -> list[Token]:
        """The tokens of a string as it would be displayed, or of a list that holds them already."""
        if isinstance(sentence, str):
            return self.read(sentence.split())
        if not isinstance(sentence, Sequence) or not all(isinstance(text, str) and text for text in sentence):
            raise PsylmError(f"Give one sentence, as a string or a list of tokens, not {str(sentence)[:60]}.")
        return [self._token(text, index, index == 0) for index, text in enumerate(sentence)]

    def _known(self, text: str, first: bool) -> str | None:
        """Where classes exist, a capital within the sentence says more than the same word in lower case would."""
        if text in self._vocabulary:
            return text
        plain = plain_token(text)
        lower = self._spellings.get(plain.lower()) if first or not self._open else None
        return self._spellings.get(plain, lower)

    def _token(self, text: str, word: int, first: bool) -> Token:
        if entry := self._known(text, first):
            return Token(text, entry, word, False)
        return Token(text, next((name for name in word_classes(text) if name in self._vocabulary), None), word, True)

    def _split(self, piece: str, first: bool, last: bool) -> Sequence[str]:
        """Treebank tokens, unless the vocabulary lacks one of them and has the word whole."""
        tokens = split_word(piece, hyphens=self._hyphens, last=last)
        if all(self._known(token, first) for token in tokens):
            return tokens
        if self._known(piece, first):
            return [piece]
        inner = [place for place, token in enumerate(tokens) if not is_punctuation(token)]
        if inner and self._known(core := "".join(tokens[inner[0] : inner[-1] + 1]), first):
            return [*tokens[: inner[0]], core, *tokens[inner[-1] + 1 :]]
        return tokens
