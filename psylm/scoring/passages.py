"""From a word table to whole texts, and from values for their words back to the table's rows."""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import regex

from psylm.errors import PsylmError, listing, suggestion, warn
from psylm.scoring.protocol import Text
from psylm.tables.texts import Texts, Variants, collect_texts
from psylm.tables.words import as_words, key_text, locate, require_columns

Source: TypeAlias = str | Iterable[str] | pd.DataFrame


DETACHED = (
    "Punctuation in a row of its own was scored with a space before it. If it was displayed without one, attach it "
    "to its word, or add a column 'text' that holds each text as it was displayed."
)
DECOMPOSED = (
    "Accents are stored apart from their letters, as macOS may do, and some models find that spelling far more "
    "surprising. Compose them with words['word'].str.normalize('NFC')."
)
# Scripts that are written without spaces, and their punctuation.
UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー、-〿！-･]")
_SURROGATE = regex.compile(r"\p{Cs}")
_CLOSING = regex.compile(r"[.,;:!?)\]”]+")
_NEXT_WORD = regex.compile(r"\s*(\S+)")


@dataclass(frozen=True)
class Passages:
    """A table's texts, made whole: with their context, and with the words that only the `text` column has.

    Attributes:
        table: The word table.
        distinct: Its distinct words.
        texts: The whole texts. "All words" are theirs, end to end.
        starts: Where each text starts among all words, and lastly their number.
        places: Where each distinct word is among all words.
        joined: Whether the texts had to be put together from their words.
    """

    table: pd.DataFrame
    distinct: Texts
    texts: list[Text]
    starts: np.ndarray
    places: np.ndarray
    joined: bool

    def order(self) -> list[int]:
        """The texts in alphabetical order, which brings together those that begin alike."""
        return sorted(range(len(self.texts)), key=lambda index: self.texts[index].string)

    def spread(self, values: pd.Series, lag: int = 0) -> pd.api.extensions.ExtensionArray:
        """Values for all words as a column of the table: each row's own, or that of `lag` words earlier."""
        earlier = np.where(self.distinct.words["position"].to_numpy() > lag, self.places - lag, -1)
        rows = np.append(earlier, -1)[self.distinct.rows]
        if pd.api.types.is_bool_dtype(values) and (rows < 0).any():
            values = values.astype("boolean")
        return values.array.take(rows, allow_fill=True)

    def doubts(self) -> dict[int, str]:
        """Cautions about words that a model may not get as readers saw them."""
        words, messages = self.distinct.words["word"], {}
        for word in words.unique().tolist():
            if self.joined and _CLOSING.fullmatch(word.strip()):
                messages[word] = DETACHED
            elif len(unicodedata.normalize("NFC", word)) < len(word):
                messages[word] = DECOMPOSED
        rows = words.isin(list(messages)).to_numpy()
        return dict(zip(self.places[rows].tolist(), map(messages.__getitem__, words[rows]), strict=True))

    def caution(self, messages: dict[int, str]) -> None:
        """Warn once of each message about some of all words, with the words' places in the table."""
        rows = np.flatnonzero(np.isin(self.places, list(messages)))
        for message, chosen in pd.Series(rows).groupby([messages[place] for place in self.places[rows]]):
            words = self.distinct.words
            shown = "; ".join(f"{words['word'].iloc[row]!r} at {locate(words, row)}" for row in chosen[:3])
            warn(f"{message} Words affected: {len(chosen):,}, such as {shown}.")


def gather(
    source: Source, purpose: str, *, context: str | None = None, variants: Variants = "error", reads: Sequence[str] = ()
) -> Passages:
    """Collect the texts of a table, a string or several strings, with the columns in `reads`."""
    strings: list[Any] = []
    if isinstance(source, pd.DataFrame):
        table = source
    elif isinstance(source, Iterable):
        strings = [source] if isinstance(source, str) else list(source)
        if broken := next((text for text in strings if isinstance(text, str) and _SURROGATE.search(text)), None):
            raise PsylmError(f"{broken[:80]!a} is not valid Unicode. Read its file again with the right encoding.")
        table = as_words(strings)
    else:
        raise PsylmError(f"{purpose} needs a word table, a string or a list of strings, not {type(source).__name__}.")
    require_columns(table, reads, purpose)
    distinct = collect_texts(table, variants=variants, purpose=purpose)
    rows, edges = distinct.words, distinct.starts.tolist()
    if rows.empty:
        raise PsylmError(f"{purpose} was given no words.")

    codes, spellings = pd.factorize(rows["word"])
    words = np.array([word.strip() for word in spellings], dtype=object)[codes].tolist()
    any_unspaced = bool(UNSPACED.search("".join(spellings)))
    positions = rows["position"].tolist()
    if not strings:
        strings = _listed(rows["text"].iloc[edges[:-1]]) if "text" in rows else [None] * (len(edges) - 1)
    columns = {name: _listed(_per_word(table[name], distinct, name)) for name in reads if name != "sentence"}
    if "sentence" in rows:
        columns["sentence"] = _listed(rows["sentence"])
    contexts = _contexts(context, table, distinct)

    texts, lead_ins = [], []
    for (start, stop), string, before in zip(itertools.pairwise(edges), strings, contexts, strict=True):
        own, numbers = words[start:stop], positions[start:stop]
        if string is not None:
            own, string = _complete(dict(zip(numbers, own, strict=True)), string, rows, start), string.strip()
        elif numbers[-1] > len(own):
            raise _gap_error(rows, start, numbers)
        else:
            string = join_words(own) if any_unspaced else " ".join(own)
        lead_in = before.split()
        if lead_in:
            own, string = lead_in + own, join_words([before.lstrip(), string])
        known = {name: values[start:stop] for name, values in columns.items()}
        if len(own) > len(numbers):
            known = {name: _placed(values, numbers, len(lead_in), len(own)) for name, values in known.items()}
        texts.append(Text(own, string, known))
        lead_ins.append(len(lead_in))

    starts = np.cumsum([0, *(len(text.words) for text in texts)])
    places = np.repeat(starts[:-1] + lead_ins, np.diff(edges)) + positions - 1
    return Passages(table, distinct, texts, starts, places, joined=None in strings)


def join_words(words: Sequence[str]) -> str:
    """Words as they are displayed: with spaces, except beside the characters of a script that has none.

    A few such characters in a text of another script are set off by spaces like any other word.
    """
    letters = "".join(words)
    unspaced = 3 * len(UNSPACED.findall(letters)) >= len(letters)
    parts = [words[0]]
    for left, right in itertools.pairwise(words):
        tight = left[-1].isspace() or (unspaced and UNSPACED.search(left[-1] + right[0]))
        parts.append(right if tight else f" {right}")
    return "".join(parts)


def _complete(known: dict[int, str], string: str, rows: pd.DataFrame, start: int) -> list[str]:
    """All the words of a text: the table's at their positions, and whitespace-separated ones elsewhere."""
    words, cursor, row = string.split(), 0, start
    if all(words[position - 1 : position] == [word] for position, word in known.items()):
        return words
    words = []
    for position in range(1, max(known) + 1):
        found = _NEXT_WORD.match(string, cursor)
        word = known.get(position, found[1] if found else "")
        cursor = found.start(1) + len(word) if found else 0
        junction = string[cursor - 1 : cursor + 1]
        cut_short = position + 1 not in known and len(junction) == 2 and junction.isalnum()
        if not found or not string.startswith(word, found.start(1)) or (cut_short and not UNSPACED.search(junction)):
            raise PsylmError(
                f"The word {rows['word'].iloc[row]!r} at {locate(rows, row)} does not fit the text column, which "
                f"{f'has {found[1]!r} at position {position}' if found else 'ends sooner'}: {string[:200]!r}. "
                "Correct the word, its position or the text."
            )
        words.append(word)
        row += position in known
    return words + string[cursor:].split()


def _gap_error(rows: pd.DataFrame, start: int, positions: list[int]) -> PsylmError:
    present = next(index for index, position in enumerate(positions) if position != index + 1)
    return PsylmError(
        f"A text lacks position {present + 1}: its next word is at {locate(rows, start + present)}. A word's values "
        "depend on the words around it. Use the table from before any rows were dropped, count positions from 1 in "
        "each text, or add a column 'text' that holds the whole text."
    )


def _placed(values: list[Any], positions: list[int], lead_in: int, length: int) -> list[Any]:
    by_position = dict(zip(positions, values, strict=True))
    return [by_position.get(index + 1 - lead_in) for index in range(length)]


def _listed(values: pd.Series) -> list[Any]:
    return values.astype(object).where(values.notna(), None).tolist()


def _per_word(column: pd.Series, distinct: Texts, name: str) -> pd.Series:
    """A column's value for each distinct word, which must be the same on all that word's rows."""
    groups = column.reset_index(drop=True).groupby(distinct.rows)
    counts = groups.nunique().drop(-1, errors="ignore")
    if (counts > 1).any():
        where = locate(distinct.words, counts.idxmax())
        raise PsylmError(f"{name} has several values at {where}. Give each version its own item or condition.")
    return groups.first().drop(-1, errors="ignore")


def _contexts(context: str | None, table: pd.DataFrame, distinct: Texts) -> list[str]:
    """What precedes each text."""
    count = len(distinct.starts) - 1
    if context is None or (isinstance(context, str) and context not in table):
        names = [str(name).lower() for name in (*table, "context") if name not in ("item", "position", "word")]
        if (
            context
            and context.isidentifier()
            and ("_" in context or get_close_matches(context.lower(), names, 1, 0.85))
        ):
            raise PsylmError(
                f"context={context!r} looks like a column, which the table lacks. {suggestion(context, table)}"
            )
        return [context or ""] * count
    if not isinstance(context, str):
        raise PsylmError("context must be one string for all texts, or the name of a column that holds each text's.")
    per_word = _per_word(key_text(table[context]).replace("", None), distinct, f"The context column {context!r}")
    groups = per_word.groupby(np.repeat(np.arange(count), np.diff(distinct.starts)))
    if (differing := np.flatnonzero(groups.nunique() > 1)).size:
        places = listing((locate(distinct.words, distinct.starts[text]) for text in differing), most=1)
        raise PsylmError(f"The context column {context!r} changes within the text that starts at {places}.")
    return groups.first().fillna("").tolist()
