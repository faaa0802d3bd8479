"""The random effects' covariance, in the coordinates in which the optimiser steps."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np


@cache
def _lower_entries(sizes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    block = np.repeat(np.arange(len(sizes)), sizes)
    rows, columns = np.nonzero(np.tril(block[:, None] == block))
    return rows, columns


def spans(sizes: "tuple[int, ...] | list[int]") -> list[slice]:
    """Consecutive slices of the given lengths."""
    ends = np.cumsum(sizes, dtype=int).tolist()
    return [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]


@dataclass(frozen=True)
class Covariance:
    """A block-diagonal Σ = U D² U′, relative to the residual variance.

    Derivatives are taken along the principal axes U, where the root L is the diagonal D. That keeps a huge
    and a vanishing variance from meeting in one floating-point sum. There are two kinds of coordinate, both
    indexed by the entries (a, b) of the blocks' lower triangles: an *entry* moves Σ by e_a e_b′ + e_b e_a′,
    and a *step* moves L[a, b] in units of max(1, D[a]). Steps need no bounds.

    Attributes:
        sizes: The width of each block.
        axes: U, orthogonal within each block.
        scales: D's diagonal, descending within each block.
    """

    sizes: tuple[int, ...]
    axes: np.ndarray
    scales: np.ndarray

    @classmethod
    def from_root(cls, sizes: tuple[int, ...], root: np.ndarray) -> "Covariance":
        """The covariance L L′ of a block-diagonal L."""
        axes, scales = np.eye(len(root)), np.abs(root.diagonal())
        for block in spans(sizes):
            if block.stop - block.start > 1:
                axes[block, block], scales[block], _ = np.linalg.svd(root[block, block])
        return cls(sizes, axes, scales)

    @classmethod
    def from_matrix(cls, sizes: tuple[int, ...], matrix: np.ndarray) -> "Covariance":
        """The covariance whose blocks are those of a positive semi-definite matrix."""
        factored = cls.from_root(sizes, matrix)
        return cls(sizes, factored.axes, np.sqrt(factored.scales))

    @property
    def entries(self) -> tuple[np.ndarray, np.ndarray]:
        """The row a and the column b of each coordinate."""
        return _lower_entries(self.sizes)

    @cached_property
    def matrix(self) -> np.ndarray:
        """Σ itself."""
        return (self.axes * self.scales**2) @ self.axes.T

    @cached_property
    def units(self) -> np.ndarray:
        """How far each step moves its element of L."""
        return np.maximum(1.0, self.scales)[self.entries[0]]

    @property
    def entries_per_step(self) -> np.ndarray:
        """The derivative of each entry in its own step; the others are zero."""
        return self.units * self.scales[self.entries[1]]

    def bend(self, gradient: np.ndarray) -> np.ndarray:
        """The part of the Hessian in steps that is due to Σ being quadratic in L, given the gradient G in Σ."""
        a, b = self.entries
        return 2 * np.outer(self.units, self.units) * gradient[a[:, None], a] * (b[:, None] == b)

    def moved(self, step: np.ndarray) -> "Covariance":
        """The covariance one step away."""
        root = np.diag(self.scales)
        root[self.entries] += self.units * step
        return Covariance.from_root(self.sizes, self.axes @ root)

    def at_least(self, scale: float) -> "Covariance":
        """The same covariance with no axis shorter than `scale`, so that a search can leave it in any direction."""
        return Covariance(self.sizes, self.axes, np.maximum(self.scales, scale))

    def along_axes(self, matrix: np.ndarray) -> np.ndarray:
        """The lower triangles of a symmetric matrix, turned to this covariance's axes."""
        return (self.axes.T @ matrix @ self.axes)[self.entries]
