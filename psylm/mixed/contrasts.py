"""How factors become columns, and what each column's coefficient then means."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from psylm.errors import PsylmError, check_option, suggestion
from psylm.tables.words import label_text

CODINGS = ("centred", "treatment", "sum", "helmert", "successive")

Hypotheses = Mapping[str, Mapping[object, float]]
Contrasts = str | Mapping[str, str | Hypotheses]


@dataclass(frozen=True)
class Coding:
    """A factor's contrasts.

    Attributes:
        name: One of `CODINGS`, or "custom".
        levels: The factor's levels, the reference first.
        matrix: Levels × columns.
        suffixes: What each column adds to the factor's name.
        meanings: The comparison that each column's coefficient estimates.
    """

    name: str
    levels: tuple[str, ...]
    matrix: np.ndarray
    suffixes: tuple[str, ...]
    meanings: tuple[str, ...]


def code_factor(factor: str, levels: tuple[str, ...], choice: str | Hypotheses) -> Coding:
    """A named coding, with R's columns and names, or the one that tests the given hypotheses."""
    if isinstance(choice, Mapping):
        return _from_hypotheses(factor, levels, choice)
    if not isinstance(choice, str):
        raise PsylmError(
            f"The contrasts of {factor} are a name or named weights, as in {{'late': {{'a': -1, 'b': 1}}}}."
        )
    name = "centred" if choice == "centered" else choice
    check_option(f"The contrasts of {factor}", name, CODINGS)
    count = len(levels)
    level, column = np.arange(count)[:, None], np.arange(1, count)
    later, numbers = levels[1:], tuple(map(str, column))
    if name in ("centred", "treatment"):
        matrix = (level == column) - (name == "centred") / count
        return Coding(name, levels, matrix, later, tuple(f"{one} − {levels[0]}" for one in later))
    if name == "sum":
        matrix = 1.0 * (level == column - 1) - (level == count - 1)
        return Coding(name, levels, matrix, numbers, tuple(f"{one} − mean of all levels" for one in levels[:-1]))
    if name == "helmert":
        matrix = 1.0 * column * (level == column) - (level < column)
        meanings = (f"({levels[j]} − {'mean of earlier levels' if j > 1 else levels[0]}) / {j + 1}" for j in column)
        return Coding(name, levels, matrix, numbers, tuple(meanings))
    pairs = list(zip(later, levels, strict=False))
    matrix = column / count - (level < column)
    return Coding(name, levels, matrix, tuple(map("-".join, pairs)), tuple(map(" − ".join, pairs)))


def find_level(value: object, levels: tuple[str, ...], what: str) -> str:
    """The level that a user means by a value."""
    text = str(value).upper() if isinstance(value, bool) else label_text(value)
    if text not in levels:
        raise PsylmError(f"There is no {value!r} in {what}. {suggestion(text, levels)}")
    return text


def hypothesis_matrix(what: str, levels: tuple[str, ...], hypotheses: Hypotheses) -> np.ndarray:
    """Named weights on levels as hypotheses × levels. Levels that are not mentioned weigh 0."""
    matrix = np.zeros((len(hypotheses), len(levels)))
    for row, (name, weights) in zip(matrix, hypotheses.items(), strict=True):
        if not isinstance(weights, Mapping) or not all(np.isreal(w) and np.isfinite(w) for w in weights.values()):
            raise PsylmError(
                f"The hypothesis {name!r} on {what} must map levels to numbers, as in {{'a': -1, 'b': 1}}."
            )
        for level, weight in weights.items():
            row[levels.index(find_level(level, levels, what))] = weight
    if not matrix.any(axis=1).all() or not len(matrix):
        raise PsylmError(f"Each hypothesis on {what} needs weights that are not all zero.")
    return matrix


def describe_weights(names: "tuple[str, ...] | list[str]", weights: np.ndarray) -> str:
    """A weighted sum in words: "b − 0.5 a − 0.5 c"."""
    order = [at for at in np.argsort(weights < 0, kind="stable") if abs(weights[at]) > 1e-12]
    sizes = ("" if np.isclose(abs(weights[at]), 1) else f"{abs(weights[at]):.3g} " for at in order)
    parts = (f"{'+' if weights[at] > 0 else '−'} {size}{names[at]}" for at, size in zip(order, sizes, strict=True))
    return " ".join(parts).removeprefix("+ ")


def _from_hypotheses(factor: str, levels: tuple[str, ...], hypotheses: Hypotheses) -> Coding:
    """The generalised inverse of the hypothesis matrix (Schad et al. 2020), filled up as R does if it is short."""
    weights = hypothesis_matrix(factor, levels, hypotheses)
    for name, row in zip(hypotheses, weights, strict=True):
        if abs(row.sum()) > 1e-6 * np.abs(row).sum():
            raise PsylmError(f"The weights of {name!r} on {factor} sum to {row.sum():g}. A contrast's must sum to 0.")
    known = np.vstack([np.full(len(levels), 1 / len(levels)), weights])
    if np.linalg.matrix_rank(known, rtol=1e-6) < len(known):
        raise PsylmError(
            f"The hypotheses on {factor} are redundant: its levels allow {len(levels) - 1} independent ones."
        )
    complete = np.vstack([known, linalg.null_space(known).T])
    suffixes = (*map(str, hypotheses), *(f"rest{number + 1}" for number in range(len(levels) - len(known))))
    meanings = tuple(describe_weights(levels, row) for row in complete[1:])
    return Coding("custom", levels, np.linalg.inv(complete)[:, 1:], suffixes, meanings)
