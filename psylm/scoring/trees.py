"""Token sequences as a prefix tree, laid out so that a causal network computes each distinct prefix once."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from psylm.scoring.alignment import ranges

# Attention over a row of this many tokens takes about as long as all the rest of a small model.
ATTENTION_PARITY = 2000


@dataclass(frozen=True)
class Batch:
    """Rows of nodes for one pass of a network.

    Attributes:
        rows: The nodes in each row. Padding repeats a row's last node.
        nodes: The run of nodes whose states this pass is the one to give.
        slots: Where each of those is in the flattened rows.
        packed: Whether a row holds several branches, and so needs a mask and positions.
    """

    rows: np.ndarray
    nodes: range
    slots: np.ndarray
    packed: bool


class Tree:
    """The distinct prefixes of some sequences, numbered depth first.

    Sequences of up to `longest_packed` tokens are packed: a row holds a run of nodes, after the ancestors of its
    first. Longer ones get a row each, padded on the right, where no causal network looks.

    Attributes:
        nodes: The node of each token of the sequences, end to end in the order given.
        tokens: Each node's token.
        depths: Each node's position.
        lasts: Each node's last descendant, so that `b` sees `a` exactly if `a <= b <= lasts[a]`.
    """

    def __init__(self, sequences: Sequence[list[int]], longest_packed: int) -> None:
        paths: list[list[int]] = [[]] * len(sequences)
        tokens: list[int] = []
        self._branches: list[list[int]] = []  # the paths that add nodes
        self._packed = 0
        previous: list[int] = []
        path: list[int] = []
        for long, sequence, index in sorted((len(each) > longest_packed, each, i) for i, each in enumerate(sequences)):
            shared = 0
            for ours, theirs in zip(sequence, previous, strict=False):
                if ours != theirs:
                    break
                shared += 1
            paths[index] = path = [*path[:shared], *range(len(tokens), len(tokens) + len(sequence) - shared)]
            if shared < len(sequence):
                tokens += sequence[shared:]
                self._branches.append(path)
            previous = sequence
            self._packed = self._packed if long else len(tokens)

        self.nodes = np.fromiter(itertools.chain.from_iterable(paths), np.int64)
        self.tokens = np.array(tokens, dtype=np.int64)
        lengths = np.array([len(path) for path in paths], dtype=np.int64)
        positions, owners = ranges(np.zeros_like(lengths), lengths)
        self.depths = np.zeros_like(self.tokens)
        self.depths[self.nodes] = positions
        self.lasts = np.zeros_like(self.tokens)
        np.maximum.at(self.lasts, self.nodes, self.nodes[np.cumsum(lengths)[owners] - 1])
        self._leaves = np.array([path[-1] for path in self._branches])
        self._width = self._cheapest_width() if self._packed else 0

    def batch(self, first: int, size: int) -> Batch:
        """The next pass from node `first` on: about `size` tokens, and at least one row."""
        packed = first < self._packed
        rows: list[list[int]] = []
        stop, width, branch = first, 0, int(np.searchsorted(self._leaves, first))
        while stop < (self._packed if packed else len(self.tokens)):
            if packed:
                ancestors = self._branches[int(np.searchsorted(self._leaves, stop))][: self.depths[stop]]
                row = [*ancestors, *range(stop, min(stop + self._width - len(ancestors), self._packed))]
            else:
                row = self._branches[branch + len(rows)]
            if rows and (len(rows) + 1) * max(width, len(row)) > size:
                break
            rows.append(row)
            stop, width = row[-1] + 1, max(width, len(row))
        padded = np.array([row + row[-1:] * (width - len(row)) for row in rows])
        nodes, slots = np.unique(padded, return_index=True)
        return Batch(padded, range(first, stop), slots[nodes >= first], packed)

    def _cheapest_width(self) -> int:
        """Narrow rows repeat more ancestors, and wide ones spend more on attention. Products like 16s."""
        depths = self.depths[: self._packed].tolist()

        def cost(width: int) -> float:
            node = rows = 0
            while node < len(depths):
                node, rows = node + width - depths[node], rows + 1
            return rows * width * (1 + width / ATTENTION_PARITY)

        deepest = max(depths)
        return min(range((deepest // 16 + 1) * 16, 2 * deepest + 256, 16), key=cost)
