"""What a formula's variables evaluate to: numbers, truth values, a factor's labels or several columns."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, listing
from psylm.tables.words import label_text

# More distinct numbers than this, stored as text, are far likelier a measurement than a factor.
MOST_NUMERALS_IN_A_FACTOR = 8
_NUMERAL = re.compile(r"\s*[-+−]?(\d[\d.,]*|[.,]\d+)([eE][-+]?\d+)?\s*")


class Labels(NamedTuple):
    """A factor. Missing has the code −1. `undeclared` marks plain text, which may be numbers gone wrong."""

    codes: np.ndarray
    levels: tuple[str, ...]
    undeclared: bool = False

    def take(self, rows: np.ndarray | slice) -> "Labels":
        """These rows, none of them missing, with only the levels that they have."""
        codes = self.codes[rows]
        used = np.bincount(codes, minlength=len(self.levels)) > 0
        if used.all():
            return self._replace(codes=codes)
        return Labels((used.cumsum() - 1)[codes], tuple(np.array(self.levels, dtype=object)[used]), self.undeclared)

    def recoded(self, levels: tuple[str, ...]) -> "Labels":
        """The same labels, numbered by other levels; those that are not among them become missing."""
        numbers = {level: number for number, level in enumerate(levels)}
        return Labels(np.array([*(numbers.get(level, -1) for level in self.levels), -1])[self.codes], levels)

    def text(self) -> np.ndarray:
        return np.array([*self.levels, None], dtype=object)[self.codes]


class Columns(NamedTuple):
    """Several numeric columns, such as a spline basis, and what each adds to the variable's name."""

    matrix: np.ndarray
    suffixes: tuple[str, ...]


def as_labels(value: "np.ndarray | pd.Series | Labels") -> Labels:
    """A factor with sorted levels, unless it already has an order."""
    if isinstance(value, Labels):
        return value
    if value.dtype == bool:
        return Labels(np.asarray(value, dtype=np.intp), ("FALSE", "TRUE"))
    if isinstance(value.dtype, pd.CategoricalDtype):
        codes, distinct = value.array.codes.astype(np.intp), value.dtype.categories  # type: ignore[union-attr]
    else:
        codes, distinct = pd.factorize(value, sort=True)
    labels = Labels(codes, tuple(map(label_text, distinct.tolist())))
    unique = tuple(dict.fromkeys(labels.levels))
    return labels if len(unique) == len(labels.levels) else labels.recoded(unique)


def column_value(column: pd.Series) -> np.ndarray | Labels:
    """A table's column as floats, truth values or labels. Integers stay integers, so long ids stay distinct."""
    if column.dtype.kind in "biuf" and isinstance(column.dtype, np.dtype):
        return column.to_numpy()
    if isinstance(column.dtype, pd.CategoricalDtype):
        return as_labels(column)
    kind = pd.api.types.infer_dtype(column)
    if kind == "boolean":
        return column.to_numpy(dtype=bool, na_value=False)
    if kind in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return column.astype("Float64").to_numpy(dtype=float, na_value=np.nan)
    if kind in ("string", "mixed", "mixed-integer"):
        return as_labels(column.astype("str"))._replace(undeclared=True)
    raise PsylmError(f"The column {column.name!r} holds {kind} values. Turn it into numbers or text first.")


def numerals_as_text(labels: Labels, name: str, index: pd.Index) -> str:
    """What is wrong with text that seems to be numbers, or "" if it is a fair factor."""
    words = [number for number, level in enumerate(labels.levels) if not _NUMERAL.fullmatch(level)]
    numerals = len(labels.levels) - len(words)
    if not labels.undeclared or numerals <= len(words) or (not words and numerals <= MOST_NUMERALS_IN_A_FACTOR):
        return ""
    if not words:
        return f"{name} holds numbers stored as text ({listing(map(repr, labels.levels), 3)}). Convert the column."
    row = np.isin(labels.codes, words).argmax()
    return (
        f"{name} holds numbers, but the row with index {index[row]} has the text {labels.levels[labels.codes[row]]!r}. "
        "Correct that cell or leave it empty."
    )
