"""The word table's dependency columns, and Penn tags in the terms of Universal Dependencies."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from psylm.errors import suggestion

COLUMNS = ("dep_pos", "dep_features", "dep_relation", "dep_head_position")
NONE = "_"
UNIVERSAL = (
    *("ADJ", "ADP", "ADV", "AUX", "CCONJ", "DET", "INTJ", "NOUN", "NUM"),
    *("PART", "PRON", "PROPN", "PUNCT", "SCONJ", "SYM", "VERB", "X"),
)
RELATIONS = (
    *("acl", "advcl", "advmod", "amod", "appos", "aux", "case", "cc", "ccomp", "clf", "compound", "conj", "cop"),
    *("csubj", "dep", "det", "discourse", "dislocated", "expl", "fixed", "flat", "goeswith", "iobj", "list", "mark"),
    *("nmod", "nsubj", "nummod", "obj", "obl", "orphan", "parataxis", "punct", "reparandum", "root", "vocative"),
    "xcomp",
)
# The names that relations had before version 2 of Universal Dependencies.
RENAMED = {
    **{"dobj": "obj", "nsubjpass": "nsubj:pass", "csubjpass": "csubj:pass", "auxpass": "aux:pass"},
    **{"neg": "advmod", "mwe": "fixed", "name": "flat", "foreign": "flat", "remnant": "orphan"},
}
_PENN = {
    "NN": "NOUN Number=Sing",
    "NNS": "NOUN Number=Plur",
    "NNP": "PROPN Number=Sing",
    "NNPS": "PROPN Number=Plur",
    "VB": "VERB VerbForm=Inf",
    "VBD": "VERB VerbForm=Fin",
    "VBZ": "VERB Number=Sing VerbForm=Fin",
    "VBP": "VERB Number=Plur VerbForm=Fin",
    "VBG VBN": "VERB VerbForm=Part",
    "MD": "AUX VerbForm=Fin",
    "WP WP$ WDT": "PRON PronType=Int,Rel",
    "WRB": "ADV PronType=Int,Rel",
    "PRP PRP$ EX": "PRON",
    "DT PDT": "DET",
    "JJ JJR JJS AFX": "ADJ",
    "RB RBR RBS": "ADV",
    "IN RP": "ADP",
    "TO POS": "PART",
    "CC CONJ": "CCONJ",
    "CD": "NUM",
    "UH": "INTJ",
    "$ #": "SYM",
    "FW LS": "X",
    ". , : `` '' -LRB- -RRB- HYPH NFP": "PUNCT",
}
TAGS: dict[str, tuple[str, dict[str, str]]] = {tag: (tag, {}) for tag in UNIVERSAL} | {
    tag: (meaning.split()[0], dict(feature.split("=") for feature in meaning.split()[1:]))
    for tags, meaning in _PENN.items()
    for tag in tags.split()
}


class Annotated(NamedTuple):
    """One token of a dependency parse."""

    pos: str
    features: Mapping[str, str]
    relation: str
    head: int | None  # a place among the tokens, from 0


def tag_fault(tag: str) -> str:
    """What is wrong with a part of speech, if anything."""
    return "" if tag in TAGS else f"{tag!r} is no Penn or universal tag. {suggestion(tag, TAGS)}"


def relation_fault(relation: str) -> str:
    """What is wrong with a relation, if anything. Any subtype may follow a colon."""
    if relation in RENAMED or (relation.partition(":")[0] in RELATIONS and " " not in relation):
        return ""
    return f"{relation!r} is no relation of Universal Dependencies. {suggestion(relation, RELATIONS)}"


def cells(tokens: Sequence[Annotated], positions: Sequence[int]) -> dict[int, tuple[str, ...]]:
    """The cells of `COLUMNS` by position, for tokens that lie in the words at these positions.

    A word of several tokens has their values with spaces between, and its second token is called "7#2".

    Examples:
        >>> cells([Annotated("PRON", {}, "nsubj", 1), Annotated("VERB", {"Number": "Sing"}, "root", None)], [1, 1])
        {1: ('PRON VERB', '_ Number=Sing', 'nsubj root', '1#2 0')}
    """
    members: dict[int, list[Annotated]] = {}
    names = []
    for token, position in zip(tokens, positions, strict=True):
        members.setdefault(position, []).append(token)
        names.append(f"{position}#{len(members[position])}".removesuffix("#1"))

    def values(token: Annotated) -> tuple[str, ...]:
        features = "|".join(f"{name}={value}" for name, value in sorted(token.features.items())).replace(" ", "")
        return token.pos, features or NONE, token.relation, "0" if token.head is None else names[token.head]

    return {place: tuple(map(" ".join, zip(*map(values, own), strict=True))) for place, own in members.items()}


def find_cycle(heads: Sequence[int | None]) -> int | None:
    """A token that depends, through others, on itself."""
    walked: dict[int, int] = {}
    for start in range(len(heads)):
        token: int | None = start
        while token is not None and token not in walked:
            walked[token], token = start, heads[token]
        if token is not None and walked[token] == start:
            return token
    return None
