"""`BigramTagger`: lexical category disambiguation, word by word (Corley & Crocker 2000)."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from psylm.errors import PsylmError
from psylm.scoring.cache import digest
from psylm.scoring.protocol import Options
from psylm.theories.grammars.estimation import Treebank, bare_trees
from psylm.theories.grammars.lexicon import Reader, Token, entries, estimate_words
from psylm.theories.grammars.sentences import OK, VERSION, Outcome, SentenceModel
from psylm.theories.tokens import plain_token

Tagged = str | Sequence[tuple[str, str]]


class BigramTagger(SentenceModel):
    """Tags by P(word | tag) P(tag | previous tag). After each word, the best path so far is the current reading.

    In `psylm.score` it gives `first_tag` (when the word was read), `tag` (at the sentence's end), `reanalysis` (1
    where the best path changes an earlier tag), `revised` (how many tags it changes), and `surprisal` over all paths.

    Args:
        sentences: Each a list of (word, tag) pairs, or a string like "The_DT dog_NN".
        rare: Words seen at most this often also train the classes that stand in for unknown words.
        smoothing: The number of observations added to each word's tags, in the proportions of its class, and to
            each tag's successors, in those of the corpus. With 0, all is relative frequency.

    Examples:
        >>> corpus = ["the_D old_A man_N sleeps_V"] * 3 + ["the_D old_N man_V the_D boats_N"]
        >>> words = psylm.score("The old man the boats", BigramTagger(corpus, rare=0, smoothing=0))
        >>> words[["word", "first_tag", "tag", "reanalysis"]]
            word first_tag tag  reanalysis
        0    The         D   D         0.0
        1    old         A   N         0.0
        2    man         N   V         0.0
        3    the         D   D         1.0
        4  boats         N   N         0.0
    """

    name = "bigram tagger"

    def __init__(self, sentences: Iterable[Tagged], *, rare: int = 1, smoothing: float = 1.0) -> None:
        if isinstance(sentences, str) or not isinstance(sentences, Iterable):
            raise PsylmError("Give a list of tagged sentences, such as a file's lines. For trees, use from_treebank.")
        corpus = list(filter(None, itertools.starmap(_tagged, enumerate(sentences, 1))))
        if not corpus:
            raise PsylmError("The corpus has no tagged words.")
        counts = Counter(pair for sentence in corpus for pair in sentence)
        self.tags = sorted({tag for tag, _ in counts})
        ids = {tag: id_ for id_, tag in enumerate(self.tags)}
        self._emissions: dict[str, dict[int, float]] = defaultdict(dict)
        for (tag, word), probability in estimate_words(counts, rare=rare, smoothing=smoothing).items():
            self._emissions[word][ids[tag]] = probability
        self.reader = Reader(self._emissions, self.tags)

        pairs = [pair for sentence in corpus for pair in itertools.pairwise([-1, *(ids[tag] for tag, _ in sentence)])]
        bigrams = np.zeros((len(ids) + 1, len(ids)))  # the last row is the sentence's start
        np.add.at(bigrams, tuple(np.transpose(pairs)), 1)
        bigrams += smoothing * bigrams.sum(axis=0) / len(pairs)
        totals = bigrams.sum(axis=1, keepdims=True)
        self.transitions = np.divide(bigrams, totals, out=np.zeros_like(bigrams), where=totals > 0)
        self._record = {"corpus_tokens": len(pairs), "corpus_digest": digest(corpus), "tags": len(ids)}
        self._record |= {"rare": int(rare), "added_counts": float(smoothing)}
        self.fingerprint = digest(VERSION, self._record)

    @classmethod
    def from_treebank(cls, treebank: Treebank, *, rare: int = 1, smoothing: float = 1.0) -> Self:
        """Train on the parts of speech in Penn files, a folder of them, or NLTK trees."""
        return cls([tree.pos() for tree in bare_trees(treebank)], rare=rare, smoothing=smoothing)

    def __repr__(self) -> str:
        return f"<BigramTagger: {len(self.tags):,} tags, {len(self._emissions):,} words>"

    def emission(self, word: str) -> np.ndarray:
        """P(word | tag) for each of `tags`."""
        values, known = np.zeros(len(self.tags)), self._emissions.get(word, {})
        values[list(known)] = list(known.values())
        return values

    def describe(self, options: Options) -> dict[str, Any]:
        """The corpus and the smoothing."""
        return {"kind": "tagger", "method": "incremental Viterbi (Corley & Crocker 2000)", **self._record}

    def _columns(self, options: Options) -> dict[str, str]:
        return {"log_probability": "sum", "first_tag": "join", "tag": "join", "reanalysis": "max", "revised": "sum"}

    def _analyse(self, tokens: Sequence[Token], options: Options) -> Outcome:
        # The states are the tags that the last word can have. Both scores are rescaled at each word.
        states, forward, best = np.array([-1]), np.ones(1), np.ones(1)
        paths, reading = np.empty((1, 0), dtype=int), np.empty(0, dtype=int)
        probabilities, first_tags, revised = [], [], []
        for place, word in enumerate(entries(tokens)):
            steps = self.transitions[states] * self.emission(word)
            if not len(states := np.flatnonzero(forward @ steps)):
                return Outcome("no parse", failed_at=place)
            forward, scores = forward @ steps[:, states], best[:, None] * steps[:, states]
            probabilities.append(forward.sum())
            forward, best = forward / forward.sum(), scores.max(axis=0) / scores.max()
            # A tie is no reason to give up the current reading.
            scores = scores * (1 + 1e-9 * (paths == reading).all(axis=1))[:, None]
            paths = np.column_stack([paths[scores.argmax(axis=0)], states])
            previous, reading = reading, paths[scores.max(axis=0).argmax()]
            first_tags.append(self.tags[reading[-1]])
            revised.append(np.count_nonzero(reading[:-1] != previous))
        tags = {"first_tag": first_tags, "tag": [self.tags[tag] for tag in reading]}
        changes = {"reanalysis": np.sign(revised), "revised": np.array(revised)}
        return Outcome(OK, {"log_probability": np.log(probabilities), **tags, **changes})


def _tagged(number: int, sentence: Tagged) -> list[tuple[str, str]]:
    """One sentence of the corpus as (tag, word) pairs."""
    pairs = []
    items: Any = sentence.split() if isinstance(sentence, str) else sentence
    for item in items if isinstance(items, Iterable) else [items]:
        match item.rsplit("_", 1) if isinstance(sentence, str) else item:
            case [str(word), str(tag)] if word and tag:
                pairs.append((tag, plain_token(word)))
            case _:
                raise PsylmError(
                    f"Sentence {number} of the corpus: {item!r} is not a word with a tag. "
                    'Write "dog_NN" in a string, or ("dog", "NN") in a list.'
                )
    return pairs
