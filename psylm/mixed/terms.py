"""From terms to the columns of a model matrix, by R's rules and with R's names."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from psylm.mixed.contrasts import Coding
from psylm.mixed.covariance import spans
from psylm.mixed.formula import Term

INTERCEPT = "(Intercept)"

Indicators = frozenset[tuple[Term, str]]


def indicator_coded(terms: tuple[Term, ...], factors: "Mapping[str, object] | set[str]") -> Indicators:
    """Where a factor gets a column per level, not contrasts: in a term whose remainder no earlier term contains."""
    chosen, contrasted = set(), []
    for number, term in enumerate(terms):
        for factor in (label for label in term if label in factors):
            remainder = set(term) - {factor}
            if not remainder or any(remainder <= set(earlier) for earlier in terms[:number]):
                contrasted.append((term, factor))
            else:
                chosen.add((term, factor))
    if () not in terms:  # the first factor stands in for the intercept
        chosen.update(contrasted[:1])
    return frozenset(chosen)


def count_columns(terms: tuple[Term, ...], levels: Mapping[str, int], widths: Mapping[str, int]) -> int:
    """A model matrix's width, from the factors' numbers of levels and the other variables' widths."""
    indicators = indicator_coded(terms, levels)
    return sum(
        math.prod(levels[v] - ((term, v) not in indicators) if v in levels else widths[v] for v in term)
        for term in terms
    )


@dataclass(frozen=True)
class Layout:
    """The columns of a list of terms.

    Attributes:
        terms: The terms.
        codings: The contrasts of each factor.
        suffixes: The column names of each numeric variable.
    """

    terms: tuple[Term, ...]
    codings: Mapping[str, Coding]
    suffixes: Mapping[str, tuple[str, ...]]

    @cached_property
    def indicators(self) -> Indicators:
        return indicator_coded(self.terms, self.codings)

    @cached_property
    def _parts(self) -> list[list[tuple[str, ...]]]:
        """For each term and each of its columns, what follows each variable's label."""

        def suffixes(term: Term, label: str) -> tuple[str, ...]:
            if label not in self.codings:
                return self.suffixes[label]
            return self.codings[label].levels if (term, label) in self.indicators else self.codings[label].suffixes

        # R varies the first variable fastest.
        products = (itertools.product(*(suffixes(term, label) for label in term[::-1])) for term in self.terms)
        return [[parts[::-1] for parts in product] for product in products]

    @cached_property
    def names(self) -> list[str]:
        return [
            ":".join(map(str.__add__, term, parts)) or INTERCEPT
            for term, columns in zip(self.terms, self._parts, strict=True)
            for parts in columns
        ]

    @cached_property
    def spans(self) -> dict[Term, slice]:
        """Each term's columns."""
        return dict(zip(self.terms, spans([len(columns) for columns in self._parts]), strict=True))

    def matrix(self, values: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        """The model matrix.

        Args:
            values: Rows × width for a numeric variable. For a factor, each row's level number, or rows × levels
                of weights, which gives that weighted sum of the rows that the levels would have.
            rows: The number of rows.
        """
        matrix = np.empty((rows, len(self.names)), order="F")
        for term, span in self.spans.items() if rows else ():
            product = np.ones((1, 1))
            for label in term:
                part = values[label]
                if coding := self.codings.get(label):
                    codes = np.eye(len(coding.levels)) if (term, label) in self.indicators else coding.matrix
                    part = codes[part] if part.ndim == 1 else part @ codes
                product = part if len(term) == 1 else (part[:, :, None] * product[:, None, :]).reshape(rows, -1)
            matrix[:, span] = product
        return matrix

    def type_three(self, term: Term) -> np.ndarray:
        """The hypothesis that a term has no effect, averaged over the other factors, with other numbers at 0.

        It is stated on the cell means, so it is the same whatever the contrasts.
        """
        earlier = {effect for other in self.terms[: self.terms.index(term)] for effect in self._effects(other)}
        if earlier.isdisjoint(effects := self._effects(term)):
            return self._cell_weights(effects[0], [label for label in term if label not in effects[0]])
        return np.vstack([self._cell_weights(effect, []) for effect in effects if effect not in earlier])

    def _effects(self, term: Term) -> list[Term]:
        """The main effects and interactions that a term's columns span: indicators hold those without their factor."""
        choices = (((), (label,)) if (term, label) in self.indicators else ((label,),) for label in term)
        return [tuple(itertools.chain(*choice)) for choice in itertools.product(*choices)]

    def _cell_weights(self, effect: Term, within: list[str]) -> np.ndarray:
        """The differences or slopes that make an effect, at each level of the factors `within`."""
        own = {}
        for label in (*effect, *within):
            unit = np.eye(len(self.codings[label].levels if label in self.codings else self.suffixes[label]))
            own[label] = unit[1:] - unit[0] if label in self.codings and label in effect else unit
        rows = math.prod(map(len, own.values()))
        grid = np.indices(list(map(len, own.values()))).reshape(len(own), rows)
        values = {label: np.zeros((rows, len(suffixes))) for label, suffixes in self.suffixes.items()}
        values |= {label: np.full((rows, len(c.levels)), 1 / len(c.levels)) for label, c in self.codings.items()}
        weights = self.matrix(values | {label: own[label][at] for label, at in zip(own, grid, strict=True)}, rows)
        for other, span in self.spans.items():
            weights[:, span] *= set(effect) <= set(other)
        return weights
