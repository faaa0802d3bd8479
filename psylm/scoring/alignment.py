"""Which tokens make up each word. A text is tokenised once, and each token is given to one word by its place."""

import itertools
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from psylm.errors import PsylmError
from psylm.scoring.protocol import Prediction, Text

SHARED = (
    "A token runs across the boundary between two words. It counts for the first, and a word left without a token "
    "is NaN. Make such words one chunk to score them together."
)
UNKNOWN = "The tokenizer does not know some characters, and its token for the unknown was scored in their place."


@dataclass(frozen=True)
class Tokens:
    """The tokens of several texts, end to end.

    Attributes:
        ids: Each token's number in the vocabulary.
        starts: Each word's first token.
        stops: The token after each word's last.
        texts: Each text's first word, and lastly the number of words.
        columns: Values for each word that tokenising gave, such as `unknown`.
        cautions: What the user should know about some of the words.
    """

    ids: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    texts: np.ndarray
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    cautions: Mapping[int, str] = field(default_factory=dict)

    def by_text(
        self, columns: Mapping[str, np.ndarray], first: int = 0, stop: int | None = None
    ) -> Iterator[Prediction]:
        """Values for all words as a prediction for each text, from the `first` until `stop`."""
        columns = {**columns, **self.columns}
        edges = self.texts[first : None if stop is None else stop + 1].tolist()
        for start, end in itertools.pairwise(edges):
            prediction: dict[str, Any] = {name: values[start:end] for name, values in columns.items()}
            if self.cautions and any(word in self.cautions for word in range(start, end)):
                prediction["caution"] = [self.cautions.get(word) for word in range(start, end)]
            yield prediction


def offsets(lengths: Any) -> np.ndarray:
    """Where pieces of these lengths start when laid end to end, and lastly their total."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in each range from `starts` until `stops`, end to end, and the range that each is from."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owners)) + (starts - offsets(lengths)[:-1])[owners], owners


def sums(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """The sum of the values in each range, and NaN for an empty one."""
    indices, owners = ranges(starts, stops)
    return np.where(stops > starts, np.bincount(owners, values[indices], len(starts)), np.nan)


def align(texts: Sequence[Text], encodings: Sequence[Any], unknown_id: int | None) -> Tokens:
    """Give each token of the `tokenizers` encodings to the word in or before which it starts."""
    word_counts = [len(text.words) for text in texts]
    token_counts = [len(encoding) for encoding in encodings]
    origins = offsets([len(text.string) + 1 for text in texts])[:-1, None]
    words = _pairs([text.spans() for text in texts]) + np.repeat(origins, word_counts, axis=0)
    spans = _pairs([encoding.offsets for encoding in encodings]) + np.repeat(origins, token_counts, axis=0)
    ids = np.fromiter(itertools.chain.from_iterable(encoding.ids for encoding in encodings), np.int64)
    firsts = offsets(word_counts)
    _check_coverage(texts, origins[:, 0], spans)

    last_words = np.repeat(firsts[1:] - 1, token_counts)
    owners = np.minimum(np.searchsorted(words[:, 1], spans[:, 0], side="right"), last_words)
    edges = np.searchsorted(owners, np.arange(len(words) + 1))
    reached = np.minimum(np.searchsorted(words[:, 0], spans[:, 1]) - 1, last_words)
    shared = ranges(owners[reached > owners], reached[reached > owners] + 1)[0]
    if len(unseen := np.setdiff1d(np.flatnonzero(np.diff(edges) == 0), shared)):
        text = int(np.searchsorted(firsts, unseen[0], side="right")) - 1
        word = int(unseen[0] - firsts[text])
        raise PsylmError(
            f"The tokenizer gives no token for word {word + 1} of {texts[text].string[:80]!r}, "
            f"{texts[text].words[word]!r}. Remove that word if it is invisible."
        )
    cautions = dict.fromkeys(owners[ids == unknown_id].tolist(), UNKNOWN) | dict.fromkeys(shared.tolist(), SHARED)
    return Tokens(ids, edges[:-1], edges[1:], firsts, cautions=cautions)


def _pairs(lists: list[list[tuple[int, int]]]) -> np.ndarray:
    flatten = itertools.chain.from_iterable
    return np.fromiter(flatten(flatten(lists)), np.int64).reshape(-1, 2)


def _check_coverage(texts: Sequence[Text], origins: np.ndarray, spans: np.ndarray) -> None:
    """Refuse offsets that run backwards or miss a character, other than one that normalising may drop."""
    string = " ".join(text.string for text in texts)
    size = len(string) + 2
    starts, stops = np.minimum(spans, size - 1).T
    covered = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(stops, minlength=size))[: len(string)] > 0
    spaces = np.frombuffer(string.encode("utf-32-le"), np.uint32) == ord(" ")
    missed = (place for place in np.flatnonzero(~covered & ~spaces).tolist() if not _droppable(string[place]))
    place = next(itertools.chain(missed, starts[1:][np.diff(starts) < 0].tolist()), None)
    if place is not None:
        text = int(np.searchsorted(origins, place, side="right")) - 1
        place -= origins[text]
        raise PsylmError(
            f"The tokenizer's offsets do not cover {texts[text].string[:80]!r} at character {place + 1} "
            f"({texts[text].string[place : place + 12]!r}), so its tokens cannot be given to words. "
            "Remove characters that it drops, or use a model whose tokenizer covers this script."
        )


def _droppable(character: str) -> bool:
    return character.isspace() or unicodedata.category(character) in ("Mn", "Mc", "Me", "Cf", "Cc")
