"""A grammar as arrays, and the sums over infinitely many derivations that need no sentence."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import Self

import numpy as np
from nltk import Tree
from scipy import sparse

from psylm.errors import PsylmError
from psylm.theories.grammars.notation import Rule, Terminal

MAX_SYMBOLS = 2000


class DivergenceError(PsylmError):
    """A sum over derivations is infinite."""

    def __init__(self) -> None:
        super().__init__(
            "The grammar's recursive rules are so probable that their derivations sum to infinity. "
            'Lower their probabilities, or pass probabilities="normalize".'
        )


class Tables:
    """Numbered symbols, a lexicon, and the other rules with a trie of their right-hand sides.

    Symbol 0 is the start. A word in a longer rule gets a symbol of its own, which yields only that word.
    A node of the trie stands for the first few children of all the rules that begin alike.

    Attributes:
        lexicon: For each word, the symbols that yield it and with what probabilities.
        parents, weights, lengths: By rule.
        children, nodes: Rules × places, padded with -1: the symbol there, and the node that ends with it.
        symbol, previous: By node: its last symbol, and the node before it (-1 for none).
        wide: The number of nodes whose symbol can span several words. They come first.
    """

    def __init__(self, rules: Sequence[Rule], start: str) -> None:
        lexical = [len(rule.children) == 1 and isinstance(rule.children[0], Terminal) for rule in rules]
        phrasal = [rule for rule, is_lexical in zip(rules, lexical, strict=True) if not is_lexical]
        mentioned = (child for rule in phrasal for child in rule.children)
        self.labels = list(dict.fromkeys([start, *(rule.parent for rule in rules), *mentioned]))
        self.size = len(self.labels)
        if self.size > MAX_SYMBOLS:
            raise PsylmError(
                f"The grammar has {self.size:,} categories, counting words inside longer rules. "
                f"The limit is {MAX_SYMBOLS:,}: merge categories, or give those words parts of speech."
            )
        ids = {label: id_ for id_, label in enumerate(self.labels)}

        entries = defaultdict(list)
        for rule in rules:
            if len(rule.children) == 1 and isinstance(rule.children[0], Terminal):
                entries[rule.children[0].word].append((ids[rule.parent], rule.probability))
        for label, id_ in ids.items():
            if isinstance(label, Terminal):
                entries[label.word].append((id_, 1.0))
        self.lexicon = {word: row for row, word in enumerate(entries)}
        tags, emissions = zip(*(entry for row in entries.values() for entry in row), strict=True)
        edges = np.cumsum([0, *map(len, entries.values())])
        self.emissions = sparse.csr_array((emissions, tags, edges), shape=(len(entries), self.size))

        self.parents = np.array([ids[rule.parent] for rule in phrasal], dtype=int)
        self.weights = np.array([rule.probability for rule in phrasal], dtype=float)
        self.lengths = np.array([len(rule.children) for rule in phrasal], dtype=int)
        self.filled = np.arange(self.lengths.max(initial=1)) < self.lengths[:, None]
        self.children, self.nodes = np.full((2, *self.filled.shape), -1)
        self.children[self.filled] = [ids[child] for rule in phrasal for child in rule.children]
        self._build_trie()

    def _build_trie(self) -> None:
        trie: dict[tuple[int, int], int] = {}
        for rule, (children, length) in enumerate(zip(self.children.tolist(), self.lengths, strict=True)):
            node = -1
            for place in range(length):
                self.nodes[rule, place] = node = trie.setdefault((node, children[place]), len(trie))
        previous, symbol = np.array(list(trie), dtype=int).reshape(-1, 2).T
        wide = np.isin(symbol, self.parents) & (previous >= 0)
        order = np.argsort(~wide, kind="stable")
        renumbered = np.append(np.argsort(order), -1)
        self.symbol, self.previous, self.nodes = symbol[order], renumbered[previous[order]], renumbered[self.nodes]
        self.wide = int(wide.sum())

    def raised(self, power: complex) -> Self:
        """The same grammar with every probability raised to a power."""
        other = copy.copy(self)
        other.weights, other.emissions = self.weights**power, self.emissions.astype(complex)
        other.emissions.data = other.emissions.data**power
        return other

    def emission(self, word: str) -> np.ndarray:
        """For each symbol, the probability that it is rewritten as this word."""
        row = slice(*self.emissions.indptr[self.lexicon[word] :][:2])
        values = np.zeros(self.size, self.emissions.dtype)
        values[self.emissions.indices[row]] = self.emissions.data[row]
        return values

    def leaf(self, symbol: int, word: str) -> Tree | str:
        """A word under its part of speech, or bare where a longer rule names it."""
        return word if isinstance(self.labels[symbol], Terminal) else Tree(self.labels[symbol], [word])

    def before(self, values: np.ndarray) -> np.ndarray:
        """Rules × places: the product of the symbols' `values` over the earlier children."""
        return _running_product(np.append(values, 1)[self.children])

    def after(self, values: np.ndarray) -> np.ndarray:
        """Rules × places: the rule's probability times the product of `values` over the later children."""
        return self.weights[:, None] * _running_product(np.append(values, 1)[self.children][:, ::-1])[:, ::-1]

    def by_parent(self, values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
        """Sum values (rules × places) by the rule's parent and by `columns`."""
        rows = np.repeat(self.parents, self.lengths)
        matrix = sparse.csr_array((values[self.filled], (rows, columns[self.filled])), shape=(self.size, width))
        matrix.eliminate_zeros()
        return matrix

    def relation(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """Parents × children: rule probabilities, times the `left` and `right` values of the child's sisters."""
        return self.by_parent(self.before(left) * self.after(right), self.children, self.size).toarray()

    def rule_totals(self, values: np.ndarray) -> np.ndarray:
        """Each rule's probability times the product of its children's `values`."""
        return self.weights * np.append(values, 1)[self.children].prod(axis=1)

    def empty_mass(self) -> np.ndarray:
        """For each symbol, the probability that it yields no word."""
        return self._least_solution(np.zeros(self.size, self.weights.dtype))

    def total_mass(self) -> np.ndarray:
        """For each symbol, the summed probability of its finite derivations."""
        return self._least_solution(self.emissions.sum(axis=0))

    def _least_solution(self, lexical: np.ndarray) -> np.ndarray:
        """Newton's method, which from zero rises to the least solution (Etessami & Yannakakis 2009)."""
        values = np.zeros_like(lexical)
        for _ in range(200):
            target = lexical.copy()
            np.add.at(target, self.parents, self.rule_totals(values))
            settled = np.allclose(values, target, rtol=1e-13, atol=0)
            values = values + closure(self.relation(values, values)) @ (target - values)
            if settled:
                return values
        raise DivergenceError


def _running_product(values: np.ndarray) -> np.ndarray:
    return np.cumprod(np.hstack([np.ones((len(values), 1)), values[:, :-1]]), axis=1)


def closure(matrix: np.ndarray) -> np.ndarray:
    """I + M + M² + …, by repeated squaring. An inverse would leave rounding errors where the sum is exactly zero."""
    total = np.eye(len(matrix), dtype=matrix.dtype)
    for _ in range(64):
        largest = np.abs(matrix).max()
        if largest < 1e-150:
            return total
        if largest > 1e100:
            break
        total, matrix = total + total @ matrix, matrix @ matrix
    raise DivergenceError
