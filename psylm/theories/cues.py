"""The retrievals that a sentence's dependencies call for, and the cues that each uses."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from psylm.theories.links import NOMINAL, SUBJECTS, VERBAL, Link, Structure

STRUCTURAL_CUES = 3


class Requests(NamedTuple):
    """A sentence's retrievals.

    Attributes:
        words: The token that makes each retrieval.
        targets: The token that it should retrieve.
        stored: Whether each token is an item in memory. A relative pronoun is not: it stands for its noun.
        matches: Retrievals × tokens × cues.
        used: Retrievals × cues.
    """

    words: np.ndarray
    targets: np.ndarray
    stored: np.ndarray
    matches: np.ndarray
    used: np.ndarray


def requests(structure: Structure, links: Sequence[Link], agreement: Sequence[str]) -> Requests:
    """A retrieval for each link, of its earlier end by its later one.

    The cues ask for an item that still waits for a link of this kind, that has the target's category and that is in
    the target's clause. A verb also asks for its own `agreement` features in a subject that is marked for them.
    """
    tokens, places = structure.tokens, np.arange(len(structure.tokens))
    items = places.copy()
    waiting: dict[tuple[str, bool], list[Link]] = {}
    for link in links:
        waiting.setdefault(_kind(link), []).append(link)
        if link.relation == "ref" and _stands_for_its_noun(structure, link.dependent):
            items[link.dependent] = link.head
    categories = np.array(["N" if each.pos in NOMINAL else "V" if each.pos in VERBAL else each.pos for each in tokens])
    clauses = np.array([_clause(structure, word) for word in range(len(tokens))])
    features = [_features(structure, word) for word in range(len(tokens))]

    words, targets = np.array([link.right for link in links]), items[[link.left for link in links]]
    matches = np.zeros((len(links), len(tokens), STRUCTURAL_CUES + len(agreement)), dtype=bool)
    used = np.zeros_like(matches[:, 0])
    used[:, :STRUCTURAL_CUES] = True
    matches[..., 1], matches[..., 2] = categories[targets, None] == categories, clauses[targets, None] == clauses
    for index, link in enumerate(links):
        rivals = [other.left for other in waiting[_kind(link)] if other.left < link.right <= other.right]
        matches[index, items[rivals], 0] = True
        if _kind(link) == ("nsubj", False) and tokens[link.head].pos in VERBAL:
            for cue, name in enumerate(agreement, STRUCTURAL_CUES):
                if (wanted := tokens[link.head].features.get(name)) and name in features[targets[index]]:
                    used[index, cue], values = True, set(wanted.split(","))
                    matches[index, :, cue] = [not values.isdisjoint(own.get(name, "").split(",")) for own in features]
    return Requests(words, targets, items == places, matches, used)


def _kind(link: Link) -> tuple[str, bool]:
    return link.relation, link.head < link.dependent


def _stands_for_its_noun(structure: Structure, word: int) -> bool:
    """True of "who" and "which", but not of "whose", "where" or a complementiser."""
    return structure.relations[word] not in ("advmod", "mark") and structure.fronted_phrase(word) == word


def _clause(structure: Structure, word: int) -> int:
    """The nearest predicate at or above a token."""
    path = [word, *structure.ancestors(word)]
    predicates = (
        each
        for each in path
        if (structure.tokens[each].pos == "VERB" and structure.relations[each] not in ("aux", "cop", "amod"))
        or structure.having(each, "cop", *SUBJECTS)
    )
    return next(predicates, path[-1])


def _features(structure: Structure, word: int) -> dict[str, str]:
    """The features by which a token agrees. They are unknown for a coordination, and for "I walk" in Penn tags."""
    token = structure.tokens[word]
    unknown = structure.having(word, "conj") or token.features.get("Person") in ("1", "2")
    return dict(token.features) if token.pos in NOMINAL and not unknown else {}
