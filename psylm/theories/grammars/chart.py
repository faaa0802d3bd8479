"""Exact prefix probabilities: Stolcke's (1995) Earley parser, with each step a product over the whole grammar."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from psylm.errors import PsylmError
from psylm.theories.grammars.tables import Tables, closure

IMAGINARY_STEP = 1e-20


class Prefixes(NamedTuple):
    """Probabilities given all earlier words: of each word before the first impossible one, and of then stopping."""

    words: np.ndarray
    end: float


class Chart:
    """The matrices of one grammar, from which each sentence's chart is filled.

    Args:
        tables: The grammar.
        mass: What each symbol counts for while it is predicted but not yet expanded.
    """

    def __init__(self, tables: Tables, mass: np.ndarray) -> None:
        self.tables = tables
        self.empty = empty = tables.empty_mass()
        count = len(tables.symbol)
        self._units = closure(tables.relation(empty, empty))
        self.corners = closure(tables.relation(empty, mass))
        # Parents × nodes: the rules through a node, where the remaining children are empty, or are anything.
        self._completion = tables.by_parent(tables.after(empty), tables.nodes, count)
        self._continuation = tables.by_parent(tables.after(mass), tables.nodes, count).T.tocsr()

        opening = np.zeros(count, empty.dtype)
        opening[tables.nodes[tables.filled]] = tables.before(empty)[tables.filled]
        self._openers = np.flatnonzero(opening)
        self._opening = opening[self._openers]
        # Nodes × nodes: from one that is found to those that can be next, over any empty children between.
        later = np.flatnonzero(tables.previous >= 0)
        step = sparse.csr_array((np.ones(len(later), empty.dtype), (later, tables.previous[later])), (count, count))
        self._advance, skip = step, step.multiply(empty[tables.symbol]).tocsr()
        skip.eliminate_zeros()
        while (step := skip @ step).nnz:
            self._advance = self._advance + step

    def prefixes(self, words: Sequence[str]) -> Prefixes:
        """Read a sentence from left to right.

        Each word's probabilities are divided by its probability in context, so no sentence underflows.
        """
        tables, length, dtype = self.tables, len(words), self.empty.dtype
        symbol, wide = tables.symbol, tables.wide
        predicted = np.empty((length + 1, tables.size), dtype)  # forward probabilities of the symbols at each place
        predicted[0] = self.corners[0]
        reaching = np.empty((length, len(symbol)), dtype)  # the same for the rules through each node
        # By start: inside probabilities of the children before each node, up to the last word and to each earlier one.
        waiting = np.empty((0, len(symbol)), dtype)
        waited = [np.empty((length - start, wide), dtype) for start in range(length)]
        ending = np.empty((length, wide), dtype)  # by start: inside probabilities of the nodes' own symbols, up to here
        probabilities: list[complex] = []
        end = self.empty[0]

        for last, word in enumerate(words):
            emission = tables.emission(word)
            probability = predicted[last] @ emission
            if not probability.real > 0:
                return Prefixes(np.array(probabilities), 0.0)
            probabilities.append(probability)
            reaching[last] = self._continuation @ predicted[last]
            expected = predicted[: last + 1].real > 0
            inside = np.empty((last + 1, tables.size), dtype)
            inside[last] = self._units @ (emission / probability.real) * expected[last]
            found = np.zeros((last + 1, len(symbol)), dtype)
            np.multiply(waiting, inside[last, symbol], out=found[:last])
            for start in reversed(range(last)):
                splits = last - start - 1
                found[start, :wide] += np.einsum("kn,kn->n", waited[start][:splits], ending[start + 1 : last])
                inside[start] = self._units @ (self._completion @ found[start]) * expected[start]
                inside[start].take(symbol[:wide], out=ending[start], mode="clip")
            found[:, self._openers] += inside[:, symbol[self._openers]] * self._opening

            waiting = np.empty_like(found)
            for start in range(last + 1):
                waiting[start] = self._advance @ found[start]
                waited[start][last - start] = waiting[start, :wide]
            wanted = np.zeros(tables.size, dtype)
            np.add.at(wanted, symbol, np.einsum("kn,kn->n", waiting, reaching[: last + 1]))
            predicted[last + 1], end = wanted @ self.corners, inside[0, 0]
        return Prefixes(np.array(probabilities), float(end.real))


class EntropyChart:
    """The entropy of the complete derivations that begin with each prefix (Hale 2006).

    With Z(t) the sum of their probabilities to the power t, the entropy is log Z(1) - Z'(1) / Z(1). The chart gives
    Z at t = 1 + ih, whose imaginary part is h Z'(1) to machine precision (Squire & Trapp 1998).
    """

    def __init__(self, tables: Tables) -> None:
        raised = tables.raised(1 + IMAGINARY_STEP * 1j)
        mass = raised.total_mass()
        if closure(tables.relation(mass.real, mass.real))[0].max() > 1e5:
            raise PsylmError(
                "The grammar's sentences have no finite mean length, so its entropy is infinite. "
                "Lower the probabilities of its recursive rules."
            )
        self._chart, self._total = Chart(raised, mass), mass[0]

    def entropies(self, words: Sequence[str]) -> np.ndarray:
        """In nats: before the first word, and after each."""
        scaled = np.append(self._total, self._chart.prefixes(words).words)
        logs = np.log(scaled.real)
        logs[1:] = np.cumsum(logs[1:])
        return np.maximum(logs - scaled.imag / scaled.real / IMAGINARY_STEP, 0)
