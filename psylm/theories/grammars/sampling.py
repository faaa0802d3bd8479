"""Random trees from a grammar."""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from nltk import Tree

from psylm.errors import PsylmError
from psylm.theories.grammars.notation import Rule, Terminal

MAX_NODES = 100_000
MAX_REJECTIONS = 10_000


def sample_trees(
    rules: Sequence[Rule], start: str, mass: Mapping[str | Terminal, float], seed: int, max_tokens: int
) -> Iterator[Tree]:
    """Trees in proportion to their probability, among those of at most `max_tokens` tokens.

    Weighting a rule by its children's `mass` keeps the proportions exact where rules do not sum to 1.
    """
    expansions, weights = defaultdict(list), defaultdict(list)
    for rule in rules:
        expansions[rule.parent].append(rule.children)
        weights[rule.parent].append(rule.probability * math.prod(mass.get(child, 1.0) for child in rule.children))
    running = {parent: list(itertools.accumulate(own)) for parent, own in weights.items()}
    generator = random.Random(seed)

    def attempt() -> Tree | None:
        pending, tokens = [root := Tree(start, [])], 0
        for node in pending:
            (children,) = generator.choices(expansions[node.label()], cum_weights=running[node.label()])
            node.extend(child.word if isinstance(child, Terminal) else Tree(child, []) for child in children)
            phrases = [child for child in node if isinstance(child, Tree)]
            pending += phrases
            tokens += len(node) - len(phrases)
            if tokens > max_tokens or len(pending) > MAX_NODES:
                return None
        return root

    while True:
        tree = next((tree for _ in range(MAX_REJECTIONS) if (tree := attempt()) is not None), None)
        if tree is None:
            raise PsylmError(f"{MAX_REJECTIONS:,} sentences in a row had over {max_tokens} tokens. Raise max_tokens.")
        yield tree
