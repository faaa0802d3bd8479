"""The steps and the stack of each parsing strategy on its way to a given tree (Abney & Johnson 1991)."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from nltk import Tree

from psylm.errors import PsylmError, check_option

Strategy = Literal["top-down", "left-corner", "bottom-up"]


class Step(NamedTuple):
    """Reading a word or building a phrase, and by how much the stack grows."""

    reads: bool
    growth: int


def count_steps(tree: Tree, strategy: Strategy) -> dict[str, np.ndarray]:
    """For each leaf of a tree, the `steps` that a strategy takes and the `stack_depth` after them.

    Reading a word with its part of speech is one step, and so is building a phrase. A top-down parser's phrases
    belong to the word that follows, the others' to the word that precedes. The stack holds predicted symbols
    (top-down), unconnected incomplete phrases (left-corner) or complete constituents (bottom-up).

    Examples:
        >>> tree = Tree.fromstring("(S (NP (D the) (N dog)) (VP (V barked)))")
        >>> [count_steps(tree, strategy)["steps"].tolist() for strategy in ("top-down", "left-corner", "bottom-up")]
        [[3, 1, 2], [2, 2, 2], [1, 2, 3]]
    """
    check_option("strategy", strategy, ("top-down", "left-corner", "bottom-up"))
    if not isinstance(tree, Tree):
        raise PsylmError(f"count_steps needs an NLTK tree, not {type(tree).__name__}.")
    reads, growth = np.array(list(_steps(tree, strategy))).T
    words_read = np.cumsum(reads)
    owners = np.clip(words_read - (reads if strategy == "top-down" else 1), 0, words_read[-1] - 1)
    steps = np.bincount(owners) if words_read[-1] else np.zeros(0, dtype=int)
    depths = np.cumsum(growth) + (strategy != "bottom-up")
    return {"steps": steps, "stack_depth": depths[np.cumsum(steps) - 1]}


def _steps(tree: Tree, strategy: Strategy) -> Iterator[Step]:
    """A node comes with whether it is a first child, and whether its end is that of a first child or of the root.

    A left-corner parser's stack grows when it begins a first child, and shrinks when that child is complete.
    """
    pending: list[Step | tuple[Tree | str, bool, bool]] = [(tree, False, True)]
    while pending:
        if isinstance(item := pending.pop(), Step):
            yield item
            continue
        node, first, closes = item
        is_word = isinstance(node, str) or (len(node) == 1 and isinstance(node[0], str))
        children = [] if is_word else list(node)
        count = len(children)
        parts: list[Step | tuple[Tree | str, bool, bool]] = [
            (child, place == 1, place == count and (first or closes)) for place, child in enumerate(children, 1)
        ]
        if strategy == "top-down":
            parts.insert(0, Step(is_word, count - 1))
        elif strategy == "bottom-up":
            parts.append(Step(is_word, 1 - count))
        else:
            growth = int(first) if count > 1 else -int(closes and not first)
            parts.insert(1, Step(is_word, growth))
        pending += reversed(parts)
