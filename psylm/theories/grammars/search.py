"""Searching for an analysis word by word: serially or within a beam, and back from dead ends."""

import heapq
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from psylm.theories.grammars.moves import Moves, Word

NEGLIGIBLE = 1e-12  # of the likeliest analysis. Without a floor, cycles of unit rules would hide a dead end for ever


class Analysis(NamedTuple):
    """A parser's state after `read` words.

    Attributes:
        weight: Its probability given those words.
        earlier: The analysis from which it descends, as that stood on reading its last word.
        fresh: Whether its last move read a word.
    """

    state: Any
    weight: float
    read: int
    earlier: Any
    fresh: bool


class OutOfMovesError(Exception):
    """The search used up its moves."""


class Search:
    """One sentence's search.

    Args:
        moves: The strategy.
        words: The sentence's tokens, and then its end.
        probabilities: Of each of those, given the ones before.
        beam: The greatest ratio between the best analysis and another that is kept, or None to keep only the best.
        max_moves: After how many moves to raise `OutOfMovesError`.

    Attributes:
        kept: For each word so far, the analyses that were kept when it was first passed, the best first.
        work: The moves tried until then, since the word before.
        dead_ends: Whether all that was kept at the word before had failed.
    """

    def __init__(
        self, moves: Moves, words: Sequence[Word], probabilities: Sequence[float], beam: float | None, max_moves: int
    ) -> None:
        self._moves, self._words, self._probabilities, self._beam = moves, words, probabilities, beam
        self._moves_left = max_moves
        self._order = itertools.count()
        self._set_aside: list[tuple[float, int, Analysis]] = []
        self.kept: list[list[Analysis]] = []
        self.work: list[int] = []
        self.dead_ends: list[bool] = []

    def run(self) -> None:
        """Read all the words. The grammar must have a parse for them."""
        analyses = [Analysis(self._moves.start(), 1.0, 0, None, True)]
        for place in range(1, len(self._words) + 1):
            before = self._moves_left
            analyses = self._advance(analyses)
            self.dead_ends.append(not analyses)
            while not analyses:
                analyses = [self._resume()]
                while analyses and analyses[0].read < place:
                    analyses = self._advance(analyses)
            self.kept.append(analyses)
            self.work.append(before - self._moves_left)

    def _advance(self, analyses: list[Analysis]) -> list[Analysis]:
        """Best first, to the analyses that have read one more word. All that is not pursued is set aside."""
        agenda: list[tuple[float, int, Analysis]] = []
        for analysis in analyses:
            self._expand(agenda, analysis)
        arrived: list[Analysis] = []
        floor = analyses[0].weight * NEGLIGIBLE
        while agenda and -agenda[0][0] >= floor:
            analysis = heapq.heappop(agenda)[2]
            if analysis.read == analyses[0].read:
                self._expand(agenda, analysis)
                continue
            arrived.append(analysis)
            if self._beam is None:
                break
            floor = arrived[0].weight * max((1 - 1e-9) / self._beam, NEGLIGIBLE)
        for entry in agenda:
            heapq.heappush(self._set_aside, entry)
        return arrived

    def _resume(self) -> Analysis:
        """The analysis that was most probable when it was set aside."""
        while self._set_aside:
            analysis = heapq.heappop(self._set_aside)[2]
            if analysis.fresh:
                return analysis
            self._expand(self._set_aside, analysis)
        raise OutOfMovesError  # the only parse is too improbable for floating point

    def _expand(self, agenda: list[tuple[float, int, Analysis]], analysis: Analysis) -> None:
        if self._moves_left < 0:
            raise OutOfMovesError
        read, earlier = analysis.read, analysis if analysis.fresh else analysis.earlier
        word = self._words[read]
        for state, factor, has_read in self._moves.moves(analysis.state, word):
            self._moves_left -= 1
            weight = analysis.weight * factor
            # An analysis is ranked by the most that it can weigh once it has read the word.
            if merit := weight * (1.0 if has_read else self._moves.outlook(state, word)) / self._probabilities[read]:
                successor = Analysis(state, merit if has_read else weight, read + has_read, earlier, has_read)
                heapq.heappush(agenda, (-_rounded(merit), next(self._order), successor))


def _rounded(weight: float) -> float:
    """Ties go to the analysis found first, and so to the earlier rule, rather than to rounding error."""
    fraction, exponent = math.frexp(weight)
    return math.ldexp(round(fraction * 2**36), exponent - 36)


def words_revised(old: Analysis, new: Analysis) -> int:
    """Over how many of its last words `old` differs from what `new`, which has read one more, made of them."""
    count, new = 0, new.earlier
    while old is not new:
        count, old, new = count + 1, old.earlier, new.earlier
    return count
