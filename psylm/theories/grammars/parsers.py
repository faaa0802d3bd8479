"""`Parser`: the steps, memory load and reanalyses of an incremental parser."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal

import numpy as np
from nltk import Tree

from psylm.errors import PsylmError, check_option, whole_number
from psylm.scoring.cache import digest
from psylm.scoring.protocol import Options
from psylm.theories.grammars.lexicon import Token
from psylm.theories.grammars.moves import STRATEGIES
from psylm.theories.grammars.pcfg import PCFG, Sentence
from psylm.theories.grammars.search import OutOfMovesError, Search, words_revised
from psylm.theories.grammars.sentences import CAUTIONS, INCOMPLETE, OK, Outcome, SentenceModel
from psylm.theories.grammars.steps import Strategy, count_steps

DEFAULT_BEAM = 5.0
OF_THE_TREE = {"steps": "sum", "stack_depth": "last"}
OF_THE_SEARCH = {"work": "sum", "analyses": "last", "reanalysis": "max", "revised": "max", "garden_path": "max"}


class Parser(SentenceModel):
    """An incremental parser. Its columns in `psylm.score` are counts, or flags that are 0 or 1.

    `steps` and `stack_depth` describe the final analysis: the moves that belong to the word, and the size of the
    stack after them. A search adds `work` (the moves tried at the word), `analyses` (those kept after it),
    `reanalysis` (the best one does not continue the previous best), `revised` (how many tokens back they part) and
    `garden_path` (no kept analysis could go on, so the parser went back to one that it had set aside).

    Args:
        grammar: A `PCFG`.
        strategy: Whether a phrase is built before its children, after the first (arc-eager), or after all of them.
        search: "serial" follows the most probable analysis and backtracks. "parallel" keeps all within the beam
            (Jurafsky 1996). "best" is led by the most probable parse of the whole sentence, and suits corpora.
        beam: For "parallel", the greatest ratio between the probabilities of the best analysis and another. 5 if None.
        max_moves: For each sentence, after which the search gives up.

    Examples:
        >>> grammar = psylm.theories.PCFG.from_string('''
        ...     S -> NP V [1]
        ...     NP -> 'dogs' [0.9] | 'dogs' V [0.1]
        ...     V -> 'walked' [0.5] | 'barked' [0.5]
        ... ''')
        >>> psylm.score("Dogs walked barked.", Parser(grammar)).garden_path.tolist()
        [0.0, 0.0, 1.0]
        >>> psylm.score("Dogs walked barked.", Parser(grammar, search="parallel", beam=10)).analyses.tolist()
        [2.0, 2.0, 1.0]
    """

    def __init__(
        self,
        grammar: PCFG,
        *,
        strategy: Strategy = "left-corner",
        search: Literal["serial", "parallel", "best"] = "serial",
        beam: float | None = None,
        max_moves: int = 500_000,
    ) -> None:
        if not isinstance(grammar, PCFG):
            raise PsylmError(f"Parser needs a PCFG, not {type(grammar).__name__}. Make one with PCFG.from_string.")
        check_option("strategy", strategy, STRATEGIES)
        check_option("search", search, ("serial", "parallel", "best"))
        if beam is not None and search != "parallel":
            raise PsylmError(f'A {search!r} search has no beam. Pass search="parallel", or leave beam out.')
        if beam is not None and not (isinstance(beam, Real) and 1 <= beam < math.inf):
            raise PsylmError(f"beam is a ratio of probabilities, so it must be finite and 1 or more, not {beam!r}.")
        self.grammar, self.reader, self.name = grammar, grammar.reader, f"{search} {strategy} parser"
        self._strategy, self._search, self._max_moves = strategy, search, whole_number("max_moves", max_moves, 1)
        self._beam = float(beam or DEFAULT_BEAM) if search == "parallel" else None
        self._moves = STRATEGIES[strategy](grammar)
        self.fingerprint = digest(grammar.fingerprint, strategy, search, self._beam, self._max_moves)

    def __repr__(self) -> str:
        return f"<{self.name} for {self.grammar}>"

    def parse(self, sentence: Sentence) -> Tree | None:
        """The analysis that the parser ends with, or None if the grammar has none."""
        outcome, tree = self._run(self.grammar.tokens(sentence))
        if outcome.status == "gave up":
            raise PsylmError(f"No analysis was found, because {CAUTIONS[outcome.status]}.")
        return tree

    def describe(self, options: Options) -> dict[str, Any]:
        """The strategy, the search and the grammar."""
        settings = {"strategy": self._strategy, "search": self._search, "beam": self._beam}
        return {"kind": "parser", **settings, "max_moves": self._max_moves, "grammar": self.grammar.record}

    def _columns(self, options: Options) -> dict[str, str]:
        return OF_THE_TREE if self._search == "best" else OF_THE_TREE | OF_THE_SEARCH

    def _analyse(self, tokens: Sequence[Token], options: Options) -> Outcome:
        return self._run(tokens)[0]

    def _run(self, tokens: Sequence[Token]) -> tuple[Outcome, Tree | None]:
        if self._search == "best" and (tree := self.grammar.best_tree(tokens)) is not None:
            return Outcome(OK, count_steps(tree, self._strategy)), tree
        prefixes = self.grammar.prefixes(tokens)
        if len(prefixes.words) < len(tokens):
            return Outcome("no parse", failed_at=len(prefixes.words)), None
        if not prefixes.end:
            return Outcome(INCOMPLETE), None
        words = [*(self._moves.word(token.entry, token.text) for token in tokens), self._moves.word(None, None)]
        search = Search(self._moves, words, [*prefixes.words.tolist(), prefixes.end], self._beam, self._max_moves)
        try:
            search.run()
        except OutOfMovesError:
            return Outcome("gave up", failed_at=min(len(search.kept), len(tokens) - 1)), None
        tree = search.kept[-1][0].state
        return Outcome(OK, count_steps(tree, self._strategy) | _search_columns(search) if tokens else None), tree


def _search_columns(search: Search) -> dict[str, np.ndarray]:
    """By token. What happens at the sentence's end belongs to the last one."""
    best = [analyses[0] for analyses in search.kept]
    revised = np.array([0, *map(words_revised, best, best[1:])])
    starts = np.arange(len(best) - 1)
    return {
        "work": np.add.reduceat(search.work, starts),
        "analyses": np.array([len(analyses) for analyses in search.kept[:-1]]),
        "reanalysis": np.maximum.reduceat(revised, starts) > 0,
        "revised": np.maximum.reduceat(revised, starts),
        "garden_path": np.maximum.reduceat(search.dead_ends, starts),
    }
