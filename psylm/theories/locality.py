"""Dependency Locality Theory, and plainer measures of locality and depth."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from nltk.tree import Tree

from psylm.errors import check_option
from psylm.scoring.protocol import Text
from psylm.stimuli.annotation import Annotated
from psylm.theories.links import COMPLEMENT, SUBJECTS, VERBAL, Heads, Link, Structure, find_links
from psylm.theories.sentences import READS, Parse, StructuralModel, tree_parses

VARIANTS = ("c", "v", "m", "cv", "cm", "vm", "cvm")
PARTS_OF_A_NOUN = ("compound", "flat", "fixed", "goeswith")
MODIFIERS = (
    *("acl", "advcl", "advmod", "amod", "appos", "compound", "discourse"),
    *("nmod", "nummod", "obl", "parataxis", "vocative"),
)
REQUIRED = (COMPLEMENT, "obj", "iobj", "ccomp", "xcomp", *SUBJECTS)


def _last(values: Sequence[float]) -> float:
    return values[-1]


@dataclass(frozen=True, kw_only=True)
class DLT(StructuralModel):
    """Dependency Locality Theory (Gibson 2000), on the table's dependency columns.

    `integration`, in energy units, is 1 for a new discourse referent (a noun, a name or a tensed verb) plus, for each
    dependency that the word closes, the referents between its ends. `storage`, in memory units, is the number of
    heads and gaps that the sentence still needs after the word.

    Args:
        variants: Further integration costs after Shain et al. (2016), as `integration_cv` and so on: any of "c", "v",
            "m", "cv", "cm", "vm" and "cvm", or "all". With c, a coordination counts as its heaviest conjunct; with v,
            finite verbs weigh 2 and other verbs 1; with m, dependencies to preceding modifiers are free.
        heads: "function" makes prepositions, complementisers and auxiliaries heads, as the theory does. "content"
            keeps the heads of Universal Dependencies.
        gap: Whether an object's gap lies "after" its verb, which then intervenes, or "before" it, as in Hindi.

    Examples:
        >>> words = psylm.score(psylm.build("center_embedding", items=1), DLT())
        >>> words.query("condition == 'nested' and region.str.endswith('verb')").integration.tolist()
        [3.0, 7.0, 5.0]
    """

    variants: str | Sequence[str] = ()
    heads: Heads = "function"
    gap: Literal["after", "before"] = "after"

    name = "dlt"
    reads = READS["dependencies"]
    citation = "Gibson (2000)"
    combine = {"storage": _last}  # noqa: RUF012

    def __post_init__(self) -> None:
        listed = [self.variants] if isinstance(self.variants, str) else list(self.variants)
        for variant in listed:
            check_option("variants", variant, (*VARIANTS, "all"))
        object.__setattr__(self, "variants", VARIANTS if "all" in listed else tuple(dict.fromkeys(listed)))
        check_option("heads", self.heads, ("function", "content"))
        check_option("gap", self.gap, ("after", "before"))

    def columns(self) -> list[str]:
        return ["integration", *(f"integration_{variant}" for variant in self.variants), "storage"]

    def measure(self, parse: Parse) -> Iterator[list[float]]:
        structure = Structure(parse.structure or ())
        links = find_links(structure, self.heads)
        for variant in ("", *self.variants):
            yield self._integration(structure, links, variant)
        storage = _storage(len(parse.holders), links)
        yield [*storage[:-1], np.nan] if parse.goes_on else storage

    def _integration(self, structure: Structure, links: list[Link], variant: str) -> list[float]:
        weights = [_weight(token, "v" in variant) for token in structure.tokens]
        coordinations = _coordinations(structure) if "c" in variant else []
        costs = list(weights)
        for link in links:
            precedes = link.dependent < link.head and link.relation in MODIFIERS and not link.filler
            if link.relation == "cc" or ("m" in variant and precedes):  # the conjunct's own link spans the same words
                continue
            costs[link.right] += _intervening(weights, link, coordinations)
            if link.filler and link.relation not in SUBJECTS and self.gap == "after":
                costs[link.right] += weights[link.right]
        return costs


def _weight(token: Annotated, heavy_verbs: bool) -> float:
    if token.pos in VERBAL:
        return (token.features.get("VerbForm", "Fin") == "Fin") + heavy_verbs
    return float(token.pos in ("NOUN", "PROPN") and token.relation.partition(":")[0] not in PARTS_OF_A_NOUN)


def _coordinations(structure: Structure) -> list[list[range]]:
    """The conjuncts of each coordination, inner ones first."""
    found = []
    for word in range(len(structure.tokens)):
        if later := [conjunct for conjunct in structure.having(word, "conj") if structure.first[conjunct] > word]:
            start = structure.first[word]
            if not structure.having(later[0], *SUBJECTS):  # then the conjuncts share the subject
                shared = [structure.last[subject] + 1 for subject in structure.having(word, *SUBJECTS)]
                start = max([start, *(stop for stop in shared if stop <= word)])
            edges = [start, *(structure.first[conjunct] for conjunct in later), structure.last[later[-1]] + 1]
            found.append(list(itertools.starmap(range, itertools.pairwise(edges))))
    return sorted(found, key=lambda conjuncts: sum(map(len, conjuncts)))


def _intervening(weights: list[float], link: Link, coordinations: list[list[range]]) -> float:
    if not coordinations:
        return sum(weights[link.left + 1 : link.right])
    between = dict(enumerate(weights[link.left + 1 : link.right], link.left + 1))
    for conjuncts in coordinations if between else ():
        counted = max(conjuncts, key=lambda span: (link.right in span, sum(between.get(word, 0) for word in span)))
        for word in itertools.chain.from_iterable(span for span in conjuncts if span is not counted):
            between.pop(word, None)
    return sum(between.values())


def _storage(length: int, links: list[Link]) -> list[float]:
    heads = {link.dependent: link.head for link in links if link.opens is None and link.relation != "ref"}
    needed: list[set[int]] = [set() for _ in range(length)]
    gaps = [0] * length
    for link in links:
        if link.dependent < link.head or link.relation in REQUIRED:
            for word in range(link.left if link.opens is None else link.opens, link.right):
                gaps[word] += link.filler
                awaited = link.right
                while awaited > word and awaited not in needed[word]:
                    needed[word].add(awaited)
                    awaited = heads.get(awaited, word)
    return [len(own) + count for own, count in zip(needed, gaps, strict=True)]


@dataclass(frozen=True)
class DependencyLength(StructuralModel):
    """Distances in the dependency parse as it stands, in tokens other than punctuation. Neighbours are 1 apart.

    `dependency_length` sums the dependencies that a word closes, so a sentence's values add up to its total length.
    `longest_dependency` is the longest of them, and `open_dependencies` counts those that pass the word's end.

    Examples:
        >>> words = psylm.score(psylm.build("agreement_noun_pp", items=1), DependencyLength())
        >>> words.dependency_length[:6].tolist()  # as in "The nurse near the door speaks"
        [0.0, 1.0, 0.0, 0.0, 6.0, 4.0]
    """

    name = "dependencies"
    reads = READS["dependencies"]
    combine = {"longest_dependency": max, "open_dependencies": _last}  # noqa: RUF012

    def columns(self) -> list[str]:
        return ["dependency_length", "longest_dependency", "open_dependencies"]

    def measure(self, parse: Parse) -> np.ndarray:
        total, longest, unclosed = values = np.zeros((3, len(parse.holders)))
        for word, token in enumerate(parse.structure or ()):
            if token.head is not None:
                left, right = sorted((word, token.head))
                total[right] += right - left
                longest[right] = max(longest[right], right - left)
                unclosed[left:right] += 1
        if parse.goes_on:
            unclosed[:] = np.nan  # any word so far may be the head of one that has no parse
        return values


@dataclass(frozen=True, kw_only=True)
class OpenNodes(StructuralModel):
    """Tree depth as the number of open nodes (Nelson et al. 2017).

    `open_nodes` counts the word itself and the earlier words and finished phrases that are not yet merged into a
    larger one. `closed_nodes` counts the branching phrases that end with the word, and `tree_depth` those above it.

    Args:
        structure: "tree" reads the column that `add_trees` makes. "dependencies" takes a phrase for each head with
            its dependents, which serves templates.

    Examples:
        >>> words = psylm.build("agreement_noun_pp", items=1)
        >>> psylm.score(words, OpenNodes(structure="dependencies")).open_nodes[:6].tolist()
        [1.0, 2.0, 3.0, 4.0, 5.0, 2.0]
    """

    structure: Literal["tree", "dependencies"] = "tree"

    name = "nodes"
    citation = "Nelson et al. (2017)"
    combine = {"open_nodes": max, "tree_depth": max}  # noqa: RUF012

    def __post_init__(self) -> None:
        check_option("structure", self.structure, READS)
        object.__setattr__(self, "reads", READS[self.structure])

    def columns(self) -> list[str]:
        return ["open_nodes", "closed_nodes", "tree_depth"]

    def sentences(self, text: Text) -> Iterator[Parse]:
        return tree_parses(text, self.structure)

    def measure(self, parse: Parse) -> np.ndarray:
        values = np.array(list(_counts(parse.structure, 1, 0, 0)), dtype=float).T
        if parse.goes_on:  # the words without a parse may extend any of the last phrases
            values[1, -1] = values[2] = np.nan
        return values


def _counts(node: Tree | str, waiting: int, closing: int, depth: int) -> Iterator[tuple[int, int, int]]:
    if isinstance(node, str):
        yield waiting, closing, depth
        return
    branches = len(node) > 1
    for before, child in enumerate(node):
        yield from _counts(child, waiting + before, (closing + branches) * (before == len(node) - 1), depth + branches)
