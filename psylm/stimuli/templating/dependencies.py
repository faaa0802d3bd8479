"""From what a template declares about its regions to a dependency parse of each text."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from psylm.errors import suggestion
from psylm.stimuli.annotation import COLUMNS, RENAMED, TAGS, Annotated, cells, find_cycle, relation_fault, tag_fault
from psylm.stimuli.templating.planning import Frame
from psylm.stimuli.templating.schema import Mistake
from psylm.stimuli.templating.spelling import BOUNDARY, Words

FEATURES = {
    "number": {"singular": "Sing", "plural": "Plur", "dual": "Dual"},
    "animacy": {"animate": "Anim", "inanimate": "Inan"},
    "gender": {"masculine": "Masc", "feminine": "Fem", "neuter": "Neut"},
}
# How a word depends on the head of its own phrase.
WITHIN_PHRASE = {
    **{"DET": "det", "ADP": "case", "ADJ": "amod", "ADV": "advmod", "NUM": "nummod", "NOUN": "compound"},
    **{"PROPN": "compound", "PRON": "nmod:poss", "AUX": "aux", "CCONJ": "cc", "SCONJ": "mark", "PART": "mark"},
}


class Declared(NamedTuple):
    """One region's declaration for one item, in the order of `schema.Dependency`."""

    tags: str
    relation: str
    head: str
    number: str
    animacy: str
    gender: str


class _Phrase(NamedTuple):
    tags: list[str]
    relation: str
    modifies_previous: bool


def dependency_columns(
    frames: Sequence[Frame], declarations: Sequence[str], words: Words, *, chunks: bool
) -> dict[str, Any]:
    """The dependency columns for texts, given each one's frame and filled-in declarations.

    Args:
        frames: The frame of each text.
        declarations: The `dependencies` of each text's frame, filled in.
        words: The texts' single words.
        chunks: Whether the table has a row for each region, not for each word.
    """
    edges = np.cumsum([0, *(len(frame.regions) for frame in frames)]).tolist()
    lengths = np.bincount(words.stretch, minlength=edges[-1]).tolist()
    known: dict[tuple, range] = {}  # items mostly share their structure
    distinct: list[tuple[str | None, ...]] = []
    rows: list[int] = []
    for text, (frame, declaration) in enumerate(zip(frames, declarations, strict=True)):
        counts = tuple(lengths[edges[text] : edges[text + 1]])
        if (key := (frame.condition.name, declaration, counts)) not in known:
            try:
                own = _rows(frame, declaration, counts, chunks)
            except Mistake as mistake:
                shown = " ".join(words.word.filter(words.text == text).to_pylist())
                raise Mistake(mistake.key, f"{mistake.cause} The text is: {shown}") from None
            known[key] = range(len(distinct), len(distinct) + len(own))
            distinct += own
        rows += known[key]
    taken = np.array(rows)
    columns = zip(COLUMNS, zip(*distinct, strict=True), strict=True)
    return {name: pd.array(values, dtype="str").take(taken) for name, values in columns}


def _rows(frame: Frame, declaration: str, counts: Sequence[int], chunks: bool) -> list[tuple[str | None, ...]]:
    fields = iter(declaration.split(BOUNDARY))
    declared = {name: Declared(*itertools.islice(fields, len(Declared._fields))) for name in frame.declared}
    shown = {name: count for name, count in zip(frame.regions, counts, strict=True) if count}
    parsed = list(itertools.takewhile(lambda name: name in declared and declared[name].tags, shown))
    if later := [name for name in list(shown)[len(parsed) :] if name in declared and declared[name].tags]:
        cause = f"region {list(shown)[len(parsed)]!r} needs an entry, since {later[0]!r} comes after it."
        raise Mistake("dependencies", f"{cause} Only the last regions may be left out.")

    tokens = _tokens({name: declared[name] for name in parsed}, shown)
    if chunks:
        positions = [place for place, count in enumerate(shown.values(), 1) for _ in range(count)]
    else:
        positions = list(range(1, sum(counts) + 1))
    found = cells(tokens, positions[: len(tokens)])
    return [found.get(position, (None,) * len(COLUMNS)) for position in range(1, positions[-1] + 1)]


def _tokens(declared: dict[str, Declared], counts: dict[str, int]) -> list[Annotated]:
    tokens: list[Annotated] = []
    heads: dict[str, int] = {}  # each region's head word
    outward: dict[int, str] = {}  # the words that depend on another region, and their own region
    for name, region in declared.items():
        key, previous = f"dependencies.{name}", None
        for phrase in _phrases(region, counts[name], key):
            marked = [place for place, tag in enumerate(phrase.tags) if tag.endswith("*")]
            head = len(tokens) + (marked[0] if marked else len(phrase.tags) - 1)
            for tag in phrase.tags:
                pos, features = TAGS[tag.removesuffix("*")]
                tokens.append(Annotated(pos, features, WITHIN_PHRASE.get(pos, "dep"), head))
            features = {**tokens[head].features, **({} if name in heads else _features(region, key))}
            tokens[head] = Annotated(tokens[head].pos, features, phrase.relation, previous)
            if not phrase.modifies_previous:
                outward[head] = name
            heads.setdefault(name, head)
            previous = head
    for token, name in outward.items():
        governor, key = declared[name].head, f"dependencies.{name}.head"
        if (tokens[token].relation == "root") == bool(governor):
            raise Mistake(key, 'a region has either a head or relation = "root".')
        if governor and governor not in heads:
            raise Mistake(key, f"no declared region {governor!r} is shown here. {suggestion(governor, heads)}")
        tokens[token] = tokens[token]._replace(head=heads.get(governor))
    if (circular := find_cycle([token.head for token in tokens])) is not None:
        name = next(name for name, head in reversed(heads.items()) if head <= circular)
        raise Mistake(f"dependencies.{name}.head", "this region depends, through others, on itself.")
    return tokens


def _phrases(region: Declared, count: int, key: str) -> list[_Phrase]:
    """A region's phrases, with a tag for each of its `count` words."""
    written = list(_written_phrases(region, key))
    tags = [tag for phrase in written for tag in phrase.tags]
    spare, stretching = count - len(tags), sum(tag.endswith("+") for tag in tags)
    if stretching > 1:
        raise Mistake(f"{key}.tags", "only one tag may end in +.")
    if spare < 0 or (spare and not stretching):
        cause = f"{region.tags!r} does not give one tag for each of the region's {count} words."
        raise Mistake(f"{key}.tags", f"{cause} A tag that ends in + stands for one word or more.")

    def stretched(tag: str) -> list[str]:
        return [tag[:-1]] * (spare + 1) if tag.endswith("+") else [tag]

    return [phrase._replace(tags=[each for tag in phrase.tags for each in stretched(tag)]) for phrase in written]


def _written_phrases(region: Declared, key: str) -> Iterator[_Phrase]:
    for index, (mark, text) in enumerate(re.findall(r"(^|[,<])([^,<]*)", region.tags)):
        tags = text.split()
        relation = tags.pop() if tags and tags[-1].islower() and len(tags) > 1 else region.relation
        if not tags or (mark and not index):
            raise Mistake(f"{key}.tags", f"in {region.tags!r}, a comma or < needs tags on both sides.")
        for tag in tags:
            if cause := tag_fault(re.sub(r"[*+]$", "", tag)):
                raise Mistake(f"{key}.tags", cause)
        if cause := relation_fault(relation):
            raise Mistake(f"{key}.relation", cause)
        yield _Phrase(tags, RENAMED.get(relation, relation), mark == "<")


def _features(region: Declared, key: str) -> dict[str, str]:
    features = {}
    for name, values in FEATURES.items():
        if value := getattr(region, name):
            if value not in values:
                raise Mistake(f"{key}.{name}", f"{value!r} is no {name}. {suggestion(value, values)}")
            features[name.title()] = values[value]
    return features
