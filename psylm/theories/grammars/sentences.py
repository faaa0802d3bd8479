"""What grammars, parsers and the tagger share: sentences taken one by one, and the report of those that failed."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, suggestion
from psylm.scoring.passages import gather
from psylm.scoring.protocol import Model, Options, Prediction, Text
from psylm.theories.grammars.lexicon import Reader, Token

VERSION = 1  # raise it when the same model gives other numbers, so that cached scores are dropped
MAX_TOKENS = 300
OK, INCOMPLETE = "ok", "incomplete"
CAUTIONS = {
    "unknown word": "the model lacks a word. Add it to the model",
    "no parse": "the model allows no analysis beyond some word. Add rules, or check the sentence",
    INCOMPLETE: "they end before any analysis is complete. Check their last word and punctuation",
    "gave up": 'the parser used up max_moves. Raise it, narrow the beam, or use search="best"',
    "too long": f"they have more than {MAX_TOKENS} tokens. Check the table's sentence column",
}


class Outcome(NamedTuple):
    """A sentence's columns by token or, if it failed, none of them and the token at which it did."""

    status: str
    columns: Mapping[str, Sequence[Any] | np.ndarray] | None = None
    failed_at: int = -1


class SentenceModel(Model):
    """A model that starts afresh at each sentence, and works on tokens that may be parts of words."""

    reader: Reader

    def _columns(self, options: Options) -> dict[str, str]:
        """Each column, and how a word's tokens combine in it: "sum", "max", "first", "last" or "join"."""
        raise NotImplementedError

    def _analyse(self, tokens: Sequence[Token], options: Options) -> Outcome:
        raise NotImplementedError

    def predict(self, texts: Sequence[Text], options: Options) -> Iterator[Prediction]:
        """Each text's columns, with `unknown` and `status`. A sentence that fails is NaN throughout."""
        for text in texts:
            parts = [self._sentence(text.words[part], options) for part in text.sentences()]
            yield {name: [value for part in parts for value in part[name]] for name in parts[0]}

    def _sentence(self, words: Sequence[str], options: Options) -> dict[str, list[Any]]:
        tokens = self.reader.read(words)
        entries = [token.entry for token in tokens]
        if len(tokens) > MAX_TOKENS:
            outcome = Outcome("too long")
        elif None in entries:
            outcome = Outcome("unknown word", failed_at=entries.index(None))
        else:
            outcome = self._analyse(tokens, options) if tokens else Outcome("no parse")
        edges = np.searchsorted([token.word for token in tokens], np.arange(len(words) + 1))
        spans = list(map(slice, edges[:-1], edges[1:]))
        columns: dict[str, list[Any]] = {
            name: _by_word(outcome.columns[name], spans, way) if outcome.columns else [np.nan] * len(words)
            for name, way in self._columns(options).items()
        }
        cautions = [""] * len(words)
        if not outcome.columns:
            cautions[tokens[outcome.failed_at].word if tokens else 0] = (
                f"{self.name} gives NaN for whole sentences, because {CAUTIONS[outcome.status]}. "
                "psylm.theories.coverage(table) counts them; here one word stands for each."
            )
        unknown = [any(token.unknown for token in tokens[span]) for span in spans]
        return {**columns, "unknown": unknown, "status": [outcome.status] * len(words), "caution": cautions}


def _by_word(values: Any, spans: list[slice], way: str) -> list[Any]:
    """A word without tokens, which is ignored punctuation, adds nothing and leaves the state as it was."""
    if way == "join":
        return [" ".join(values[span]) for span in spans]
    values = np.asarray(values, dtype=float)
    if way == "first":
        return [values[span.start] for span in spans]
    if way == "last":
        return [values[max(span.stop - 1, 0)] for span in spans]
    return [values[span].sum() if way == "sum" else values[span].max(initial=0) for span in spans]


def coverage(words: pd.DataFrame, column: str = "status") -> pd.DataFrame:
    """How many sentences and words got each status, counting each once however many subjects read it.

    Args:
        words: A table that `psylm.score` made with a grammar, a parser or the tagger.
        column: The status column, which has a suffix if the model was named.

    Returns:
        A row per status: `sentences`, `words`, and `share` (of the sentences).

    Examples:
        >>> grammar = psylm.theories.PCFG.from_string("S -> 'dogs' 'bark' [1]")
        >>> coverage(psylm.score(["Dogs bark.", "Dogs"], grammar))
                    sentences  words  share
        status
        ok                  1      2    0.5
        incomplete          1      1    0.5
    """
    if column not in words:
        raise PsylmError(
            f"The table has no column {column!r}. If you gave measures=, add 'status' to them. "
            + suggestion(column, words.columns)
        )
    rows = [
        (statuses[0], len(statuses))
        for text in gather(words, "coverage", reads=[column]).texts
        for part in text.sentences()
        if (statuses := [status for status in text.columns[column][part] if isinstance(status, str)])
    ]
    by_status = pd.DataFrame(rows, columns=["status", "words"]).groupby("status", sort=False)["words"]
    table = by_status.agg(sentences="size", words="sum").sort_values("sentences", ascending=False, kind="stable")
    return table.assign(share=table["sentences"] / len(rows))
