"""Large matrix products, all on one library's threads.

NumPy and SciPy each ship a BLAS whose idle workers spin, so alternating between them loses all that threads gain.
SciPy's has the triangular routines; the other large products join it here, and NumPy's keeps to one thread.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas
from threadpoolctl import ThreadpoolController

LARGE = 1e8
"""The number of multiplications from which work is worth several threads."""


@cache
def _pools(large: bool) -> ThreadpoolController:
    pools = ThreadpoolController().select(user_api="blas")
    numpys = [pool.filepath for pool in pools.lib_controllers if "numpy" in pool.filepath]
    return pools.select(filepath=numpys) if large else pools


@contextmanager
def blas_threads(multiplications: float = 0) -> Iterator[None]:
    """Use SciPy's threads for work of this size if it is large, and otherwise none."""
    with _pools(multiplications >= LARGE).limit(limits=1):
        yield


def _as_fortran(matrix: np.ndarray) -> tuple[np.ndarray, bool]:
    """A matrix or its transpose, whichever BLAS can read in place, and whether it is the transpose."""
    return (matrix, False) if matrix.strides[0] == matrix.itemsize else (matrix.T, True)


def gram(matrix: Any) -> np.ndarray:
    """M′M, as a dense matrix."""
    if sparse.issparse(matrix):
        return (matrix.T @ matrix).toarray()
    if matrix.size * matrix.shape[1] < LARGE / 10:
        return matrix.T @ matrix
    columns, transposed = _as_fortran(matrix)
    upper = blas.dsyrk(1.0, columns, trans=not transposed)
    whole = upper + upper.T
    np.fill_diagonal(whole, upper.diagonal())
    return np.ascontiguousarray(whole)


def times(left: Any, right: np.ndarray) -> np.ndarray:
    """A dense or sparse matrix times a dense one."""
    if sparse.issparse(left) or left.size * right.shape[1] < LARGE / 10:
        return left @ right
    (one, turn_one), (other, turn_other) = _as_fortran(right.T), _as_fortran(left.T)
    return blas.dgemm(1.0, one, other, trans_a=turn_one, trans_b=turn_other).T


def times_upper(left: Any, upper: np.ndarray) -> np.ndarray:
    """A dense or sparse matrix times an upper triangular one."""
    if sparse.issparse(left) or not left.size:
        return left @ upper
    return blas.dtrmm(1.0, upper.T, left.T, lower=True).T


def multiply_levels(blocks: np.ndarray, matrix: Any) -> Any:
    """A block-diagonal matrix, given as levels × k × k, times a dense or sparse matrix."""
    levels, width, _ = blocks.shape
    if sparse.issparse(matrix):
        return sparse.bsr_array((blocks, np.arange(levels), np.arange(levels + 1))).tocsr() @ matrix
    stacked = matrix.reshape(levels, width, -1)
    return (blocks * stacked if width == 1 else blocks @ stacked).reshape(matrix.shape)
