"""From filled frames to displayed words: alternations such as a/an, punctuation, capitals and sentence numbers."""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from psylm.stimuli.templating.schema import Alternation, Shared, Spelling, Template, load
from psylm.tables.bundled import bundled

BOUNDARY = "\x1f"  # between regions; no user's text holds a control character
GAP = f"[ {BOUNDARY}]"
STOPS = ".?!。？！।؟"
CLOSERS = ")]”’»」\"'"
OPENERS = "([“‘«„「¿¡\"'"
# Runs of punctuation that stand alone, with the gaps that part them from their word.
TRAILING = re.compile(rf"(?:{GAP}+[{STOPS},;:…，、；：،؛)\]”」]+(?!\S))+")
LEADING = re.compile(rf"(?:(?<!\S)[(\[“「¿¡]+{GAP}+)+")
TIE = re.compile(r"(?<=\S)~(?=\S)")  # a space inside one displayed word
DOTTED = re.compile(r"(?:[^\W\d]\.){2,}|.*\.\.\.")  # as in "p.m." and "well..."
NO_GAPS = str.maketrans("", "", f" {BOUNDARY}")


@dataclass(frozen=True)
class Words:
    """Displayed words, and for each its text and its stretch (one region of one text), both counted from 0."""

    word: pa.Array
    text: np.ndarray
    stretch: np.ndarray
    sentence: np.ndarray


def spelling_of(template: Template) -> Spelling:
    """The template's own rules, and then those of its language."""
    own = template.spelling
    file = bundled("templates") / "languages" / f"{re.split('[-_]', template.language)[0].lower()}.toml"
    if not file.is_file():
        return own
    usual = load(file, Shared).spelling
    extended = {name: getattr(own, name) + getattr(usual, name) for name in ("abbreviations", "alternations")}
    return usual.model_copy(update={name: getattr(own, name) for name in own.model_fields_set} | extended)


def spell_lines(lines: list[str], spelling: Spelling) -> list[str]:
    """Questions as they are shown."""
    tidied = (" ".join(line.split()) for line in TIE.sub(" ", _polish(lines, spelling)).split("\n"))
    return [_capitalised(line) if spelling.capitals else line for line in tidied]


def spell_words(texts: list[str], spelling: Spelling) -> Words:
    """Texts, whose regions are separated by `BOUNDARY`, as words."""
    ends = (*STOPS, "…")
    closed = [
        text if text.rstrip(f" {BOUNDARY}{CLOSERS}").endswith(ends) else f"{text} {spelling.end}" for text in texts
    ]
    stretches = pc.split_pattern(pa.array(_polish(closed, spelling).split("\n"), pa.large_string()), BOUNDARY)
    pieces = pc.split_pattern(stretches.flatten(), " ")
    filled = pc.not_equal(pieces.flatten(), "")
    stretch = pc.list_parent_indices(pieces).filter(filled).to_numpy()
    text = pc.list_parent_indices(stretches).to_numpy()[stretch]

    encoded = pieces.flatten().filter(filled).dictionary_encode()
    vocabulary, codes = [TIE.sub(" ", word) for word in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()
    stops = np.array([_ends_sentence(word, spelling) for word in vocabulary], dtype=bool)[codes]
    opens_text = np.diff(text, prepend=-1) > 0
    opens_sentence = opens_text | np.roll(stops, 1)
    count = np.cumsum(opens_sentence)
    sentence = count - np.maximum.accumulate(np.where(opens_text, count, 0)) + 1
    if spelling.capitals:
        codes = codes + opens_sentence * len(vocabulary)
        vocabulary += [_capitalised(word) for word in vocabulary]
    return Words(pa.array(vocabulary, pa.large_string()).take(codes), text, stretch, sentence)


def chunked(words: Words) -> Words:
    """The words of each region as one chunk."""
    starts = np.flatnonzero(np.diff(words.stretch, prepend=-1))
    lists = pa.LargeListArray.from_arrays(np.append(starts, len(words.word)), words.word)
    chunks = pc.binary_join(lists, pa.scalar(" ", pa.large_string()))
    return Words(chunks, words.text[starts], words.stretch[starts], words.sentence[starts])


def _polish(lines: list[str], spelling: Spelling) -> str:
    text = "\n".join(lines)
    for alternation in spelling.alternations:
        text = _alternate(text, alternation)
    text = TRAILING.sub(lambda run: run[0].translate(NO_GAPS) + _boundaries(run[0]), text)
    return LEADING.sub(lambda run: _boundaries(run[0]) + run[0].translate(NO_GAPS), text)


def _boundaries(text: str) -> str:
    return BOUNDARY * text.count(BOUNDARY)


def _alternate(text: str, rule: Alternation) -> str:
    """Apply one rule. A word made of two takes the region of the second."""
    beginnings = dict.fromkeys(rule.before, True) | dict.fromkeys(rule.not_before, False)

    @cache
    def applies(following: str) -> bool:
        # The longest beginning decides, and one that is listed with capitals is preferred where they match.
        word = following.lstrip(OPENERS)
        found = [start for start in beginnings if word.startswith(start) or word.lower().startswith(start)]
        longest = max(found, key=lambda start: (len(start), start != start.lower()), default=None)
        return not rule.before if longest is None else beginnings[longest]

    def replace(match: re.Match[str]) -> str:
        written, gap, following = match.groups()
        form = rule.becomes if applies(following) else rule.otherwise
        if form is None:
            return match[0]
        if written[0].isupper():
            form = _capitalised(form)
        return _boundaries(written) + (_boundaries(gap) + form if form.endswith(("'", "’")) else form + gap)

    first = f"{GAP}+".join(map(re.escape, rule.write.split(" ")))
    if rule.write[0].isalpha():
        first = f"[{rule.write[0]}{rule.write[0].upper()}]{first[1:]}"
    return re.sub(rf"(?<![^\s~{re.escape(OPENERS[:-1])}])({first})({GAP}+|~)(?=(\S*))", replace, text)


def _ends_sentence(word: str, spelling: Spelling) -> bool:
    bare = word.rpartition(" ")[2].lstrip(OPENERS).rstrip(CLOSERS)
    initial = len(bare) == 2 and bare.isupper() and bare.endswith(".")
    return bare.endswith(tuple(STOPS)) and not (initial or DOTTED.fullmatch(bare) or bare in spelling.abbreviations)


def _capitalised(text: str) -> str:
    """With a capital first letter, unless the first word has a capital already, as "iPhone" has."""
    body = text.lstrip(OPENERS)
    if not body.partition(" ")[0].partition("-")[0].islower():
        return text
    return text[: len(text) - len(body)] + body[0].title() + body[1:]
