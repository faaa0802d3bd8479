"""Which columns of a model matrix repeat earlier ones, and which hypotheses can be tested all the same."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

TOLERANCE = 1e-7


@dataclass(frozen=True)
class Rank:
    """A matrix's independent columns.

    Attributes:
        kept: Their numbers.
        root: R of their QR decomposition.
        aliases: Columns × dropped columns; the matrix times this is zero.
        sizes: Each column's root mean square, or 1 if it is all zero.
    """

    kept: np.ndarray
    root: np.ndarray
    aliases: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, matrix: np.ndarray, has_intercept: bool) -> "Rank":
        """Keep each column unless those before it explain it."""
        width = matrix.shape[1]
        whole = np.zeros((width, width))
        if width:
            whole[: len(matrix)] = np.triu(lapack.dgeqrf(matrix)[0][:width])
        # A column's size is taken about its mean, so that a time stamp does not pass for the intercept.
        sizes = np.linalg.norm(whole[int(has_intercept) :], axis=0)
        least = np.maximum(TOLERANCE * sizes, 1e-12 * np.linalg.norm(whole, axis=0))
        kept = np.arange(width)
        root: Any = whole
        while (small := np.abs(root.diagonal()) <= least[kept]).any():
            kept = np.delete(kept, small.argmax())
            root = np.linalg.qr(whole[:, kept], mode="r")
        aliases = np.delete(np.eye(width), kept, axis=1)
        if aliases.size and len(kept):
            basis, root = np.linalg.qr(whole[:, kept])
            aliases[kept] = -linalg.solve_triangular(root, basis.T @ whole @ aliases)
        lengths = np.linalg.norm(whole, axis=0) / np.sqrt(len(matrix))
        return cls(kept, root, aliases, np.where(lengths > 0, lengths, 1.0))

    def orthogonaliser(self, rows: int) -> np.ndarray:
        """What to multiply the kept columns by, to make them orthogonal with a mean square of 1."""
        return np.linalg.inv(self.root) * np.sqrt(rows)

    def violations(self, rows: np.ndarray) -> np.ndarray:
        """How each weighted sum of the columns' coefficients depends on what the data leave open."""
        products = rows @ self.aliases
        sizes = np.outer(np.linalg.norm(rows / self.sizes, axis=1), np.linalg.norm(self.aliases.T * self.sizes, axis=1))
        return np.where(np.abs(products) > 1e-7 * sizes, products, 0.0)

    def reduce(self, rows: np.ndarray) -> np.ndarray:
        """Weights on all columns as weights on the kept ones: NaN where they cannot be estimated."""
        return np.where(self.violations(rows).any(axis=1, keepdims=True), np.nan, rows[:, self.kept])

    def testable(self, hypothesis: np.ndarray, absent: np.ndarray) -> np.ndarray:
        """The largest part of a joint hypothesis that can be tested, as weights on the kept columns.

        `absent` marks the columns that, if dropped, count as never having been in the model.
        """
        if (violations := self.violations(hypothesis)[:, ~np.delete(absent, self.kept)]).any():
            hypothesis = linalg.null_space(violations.T, rcond=1e-6).T @ hypothesis
        return hypothesis[:, self.kept]
