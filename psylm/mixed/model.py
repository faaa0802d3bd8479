"""A formula on a table: the response, the model matrices, and all that is needed to encode new rows alike."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from psylm.mixed.contrasts import Coding
from psylm.mixed.expressions import States
from psylm.mixed.families import Family
from psylm.mixed.formula import Formula, RandomPart
from psylm.mixed.rank import Rank
from psylm.mixed.terms import INTERCEPT, Layout
from psylm.mixed.values import Labels


@dataclass(frozen=True)
class RandomTerm:
    """One `(columns | group)`.

    Attributes:
        part: What the formula says.
        layout: The columns that it asks for.
        kept: The numbers of those that the model has.
        values: Rows × kept columns.
        codes: Each row's level of the grouping.
        levels: Each level's labels, one for each grouping column.
        correlated: Whether the columns' effects may correlate.
    """

    part: RandomPart
    layout: Layout
    kept: np.ndarray
    values: np.ndarray
    codes: np.ndarray
    levels: list[tuple[str, ...]]
    correlated: bool

    @property
    def group(self) -> str:
        return ":".join(self.part.group)

    @cached_property
    def names(self) -> list[str]:
        return [self.layout.names[number] for number in self.kept]

    @property
    def n_effects(self) -> int:
        return len(self.levels) * len(self.kept)

    @property
    def block_sizes(self) -> tuple[int, ...]:
        """The widths of the blocks of its covariance."""
        return (len(self.kept),) if self.correlated else (1,) * len(self.kept)

    def without(self, column: int) -> "RandomTerm":
        return replace(self, kept=np.delete(self.kept, column), values=np.delete(self.values, column, axis=1))

    def __str__(self) -> str:
        slopes = [name for name in self.names if name != INTERCEPT]
        bar = "|" if self.correlated or len(self.names) == 1 else "||"
        return f"({' + '.join([str(int(INTERCEPT in self.names)), *slopes])} {bar} {self.group})"


@dataclass(frozen=True)
class Model:
    """Everything about a model but its estimates.

    Attributes:
        formula: The parsed formula.
        columns: The table's columns that it reads, on all rows.
        used: The rows with nothing missing, which the arrays below describe.
        states: What functions such as `scale` learned.
        family: The response and its distribution.
        layout: The fixed terms' columns.
        rank: Which of them are independent.
        fixed: X, with those columns alone.
        offset: What is added to the linear predictor.
        random: The random terms.
        notes: What a reader of the results should know about the rows and columns.
    """

    formula: Formula
    columns: Mapping[str, pd.Series]
    used: np.ndarray
    states: States
    family: Family
    layout: Layout
    rank: Rank
    fixed: np.ndarray
    offset: np.ndarray
    random: tuple[RandomTerm, ...]
    notes: tuple[str, ...]

    @property
    def codings(self) -> Mapping[str, Coding]:
        return self.layout.codings

    @cached_property
    def names(self) -> list[str]:
        """The coefficients' names."""
        return [self.layout.names[number] for number in self.rank.kept]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The rows and columns of the table that the model uses."""
        return pd.DataFrame({name: column.array for name, column in self.columns.items()}, self.index)[self.used]

    @property
    def index(self) -> pd.Index:
        """The whole table's index."""
        return next(iter(self.columns.values())).index

    @property
    def random_structure(self) -> str:
        """The random terms, column by column."""
        return " + ".join(map(str, self.random)) or "no random effects"

    @property
    def n_parameters(self) -> int:
        covariances = sum(size * (size + 1) // 2 for term in self.random for size in term.block_sizes)
        return len(self.names) + covariances + (self.family.name == "gaussian")


def combine_labels(parts: list[Labels]) -> tuple[np.ndarray, list[tuple[str, ...]]]:
    """The codes and levels of the combinations that occur, for labels whose every level occurs."""
    codes = parts[0].codes
    levels: list[tuple[str, ...]] = [(level,) for level in parts[0].levels]
    for part in parts[1:]:
        codes, pairs = pd.factorize(codes * len(part.levels) + part.codes, sort=True)
        levels = [
            (*levels[one], part.levels[other]) for one, other in zip(*np.divmod(pairs, len(part.levels)), strict=True)
        ]
    return codes, levels
