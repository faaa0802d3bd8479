"""A parse in Universal Dependencies, recast as the links that memory-based theories assume.

Those theories take prepositions, complementisers and auxiliaries for heads, and link a relative clause to its noun
once, through the filler and its gap.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from nltk.tree import Tree

from psylm.stimuli.annotation import Annotated

Heads = Literal["function", "content"]

NOMINAL = ("NOUN", "PROPN", "PRON")
VERBAL = ("VERB", "AUX")
SUBJECTS = ("nsubj", "csubj", "expl")
COMPLEMENT = "comp"  # of a function word


class Link(NamedTuple):
    head: int
    dependent: int
    relation: str  # without its subtype
    filler: bool = False  # the dependent stands for a gap at the head
    opens: int | None = None  # the token at which a reader learns of the link, if later than its left end

    @property
    def left(self) -> int:
        return min(self.head, self.dependent)

    @property
    def right(self) -> int:
        return max(self.head, self.dependent)


class Structure:
    """A sentence's tokens, with each one's relation (without subtype), dependents and phrase."""

    def __init__(self, tokens: Sequence[Annotated]) -> None:
        self.tokens = tokens
        self.relations = [token.relation.partition(":")[0] for token in tokens]
        self.dependents: list[list[int]] = [[] for _ in tokens]
        self.first, self.last = list(range(len(tokens))), list(range(len(tokens)))
        for index, token in enumerate(tokens):
            if token.head is not None:
                self.dependents[token.head].append(index)
            for above in self.ancestors(index):
                self.first[above], self.last[above] = min(self.first[above], index), max(self.last[above], index)

    def ancestors(self, index: int) -> list[int]:
        above = []
        while (head := self.tokens[index].head) is not None:
            above.append(index := head)
        return above

    def having(self, head: int, *relations: str) -> list[int]:
        """A token's dependents in these relations."""
        return [dependent for dependent in self.dependents[head] if self.relations[dependent] in relations]

    def is_wh(self, index: int) -> bool:
        """Whether a token is a relative or interrogative word. Taggers often miss that "that" is one."""
        token = self.tokens[index]
        if token.pos in ("ADP", "DET", "SCONJ") and self.relations[index] in ("nsubj", "obj") and token.head:
            return self.tokens[token.head].relation == "acl:relcl" and self.first[token.head] == index
        return not {"Rel", "Int"}.isdisjoint(token.features.get("PronType", "").split(","))

    def fronted_phrase(self, index: int) -> int:
        """The head of the phrase that a wh-word brings along, such as "whose dog"."""
        while (head := self.tokens[index].head) is not None:
            if self.tokens[head].pos in VERBAL or self.having(head, "cop", *SUBJECTS):
                break
            index = head
        return index


def find_links(structure: Structure, heads: Heads) -> list[Link]:
    """All the links of a sentence. The noun of a relative clause may be the dependent of two."""
    tokens, relations = structure.tokens, structure.relations
    own = _plain_links(structure)
    further = []
    wh_words = [index for index in range(len(tokens)) if structure.is_wh(index)]
    for phrase in map(structure.fronted_phrase, wh_words):
        if phrase in own and phrase < own[phrase].head and relations[phrase] in ("obj", "iobj", "obl", "nmod"):
            own[phrase] = own[phrase]._replace(filler=True)

    for verb, token in enumerate(tokens):
        if token.relation != "acl:relcl" or (noun := token.head) is None or verb < noun:
            continue
        subjects, marks = structure.having(verb, *SUBJECTS), structure.having(verb, "mark")
        pronoun = next((word for word in wh_words if noun < word < verb and _clause_of(structure, word) == verb), None)
        if pronoun is not None:
            further.append(Link(noun, pronoun, "ref"))
            if (phrase := structure.fronted_phrase(pronoun)) != verb and phrase in own:
                own[phrase] = own[phrase]._replace(filler=True)
        elif subjects or token.features.get("VerbForm") == "Fin":
            further.append(Link(verb, noun, "obj" if subjects else "nsubj", True, max(structure.first[verb], noun)))
            own |= {mark: Link(noun, mark, "ref") for mark in marks}
        else:
            continue
        del own[verb]
    if heads == "function":
        _promote_function_words(structure, own)
    return [*own.values(), *further]


def as_tree(tokens: Sequence[Annotated], names: Sequence[str]) -> Tree:
    """The phrases that dependencies imply: one for each head with its dependents, function words being heads."""
    structure = Structure(tokens)
    own = _plain_links(structure)
    _promote_function_words(structure, own)
    top = len(tokens)
    heads = [own[index].head if index in own else top for index in range(top)]

    def dominates(head: int, index: int) -> bool:
        while index not in (head, top):
            index = heads[index]
        return index == head

    def crosses(index: int) -> bool:
        head = heads[index]
        return head != top and not all(dominates(head, word) for word in range(min(head, index) + 1, max(head, index)))

    # Brackets cannot cross, so a word whose link does is attached higher up (Nivre & Nilsson 2005).
    while crossing := list(filter(crosses, range(top))):
        lifted = min(crossing, key=lambda index: abs(heads[index] - index))
        heads[lifted] = heads[heads[lifted]]

    nodes = [Tree(token.pos, [name]) for token, name in zip(tokens, names, strict=True)]
    phrases = {head: Tree("ROOT" if head == top else f"{tokens[head].pos}P", []) for head in {top, *heads}}
    for index, head in enumerate(heads):
        phrases[head].append(phrases.get(index, nodes[index]))
        if index in phrases:
            phrases[index].append(nodes[index])
    return phrases[top]


def _plain_links(structure: Structure) -> dict[int, Link]:
    """Each token's link to its head. A conjunction belongs to the next conjunct in both versions of the scheme."""
    links = {}
    for index, (token, relation) in enumerate(zip(structure.tokens, structure.relations, strict=True)):
        if (head := token.head) is not None:
            if relation == "cc" and head < index:
                head = next((conjunct for conjunct in structure.having(head, "conj") if conjunct > index), head)
            links[index] = Link(head, index, relation)
    return links


def _clause_of(structure: Structure, word: int) -> int | None:
    return next((above for above in structure.ancestors(word) if structure.tokens[above].relation == "acl:relcl"), None)


def _promote_function_words(structure: Structure, links: dict[int, Link]) -> None:
    """Put each word under its function words, the farthest on top, and its subject under the outermost auxiliary."""
    for word in range(len(structure.tokens)):
        own = [dependent for dependent, link in links.items() if link.head == word]
        chain = [index for index in own if links[index].relation in ("case", "mark", "aux", "cop")]
        if not chain:
            continue
        chain.sort(key=lambda index: (links[index].relation in ("aux", "cop"), -abs(index - word)))
        chain.sort(key=lambda index: links[index].relation == "case" and bool(structure.having(word, "cop")))
        auxiliary = next((index for index in chain if links[index].relation in ("aux", "cop")), None)
        for index in own:
            link = links[index]
            if index in chain:
                continue
            if link.relation == "cc" and index < chain[0] < word:
                links[index] = link._replace(head=chain[0])
            elif auxiliary is not None and (
                link.relation in SUBJECTS or (index < auxiliary < word and not link.filler)
            ):
                links[index] = link._replace(head=auxiliary)
        outward = links.pop(word, None)
        del links[chain[0]]
        if outward is not None:
            links[chain[0]] = outward._replace(dependent=chain[0])
        for head, dependent in zip(chain, [*chain[1:], word], strict=True):
            links[dependent] = Link(head, dependent, COMPLEMENT)
