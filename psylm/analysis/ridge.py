"""Ridge and principal-component regression beside unpenalised covariates, at every strength from one decomposition.

Both fit a share f of each principal component of the units: s² / (s² + α) in ridge, and 1 or 0 in PCA. The covariates'
slopes come from what that leaves of them and of the target, which is the joint fit.
"""

from collections.abc import Sequence

import numpy as np

from psylm.mixed.products import gram, times

# Each grid runs from no use of the units to the freest. A penalty is relative to the components' mean s².
STRENGTHS = {
    "ridge": np.array([np.inf, *np.logspace(4, -3, 22)]),
    "pca": np.array([0, *np.unique(np.logspace(0, 3, 21).round())]),
}


def predictions(
    units: np.ndarray,
    covariates: np.ndarray,
    target: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    method: str,
    widths: Sequence[int],
) -> np.ndarray:
    """Predict the `test` words from the `train` words, on which alone the units are standardised.

    Args:
        units: Words × units.
        covariates: Words × covariates, with the intercept.
        target: A value for each word.
        train: A mask of words.
        test: Another.
        method: "ridge" or "pca".
        widths: For each model, how many of the first covariates it has.

    Returns:
        Models × strengths × test words.
    """
    known, new = units[train].astype(float), units[test].astype(float)
    centre, spread = known.mean(axis=0), np.where(np.ptp(known, axis=0) > 0, known.std(axis=0), np.inf)
    known, new = (known - centre) / spread, (new - centre) / spread
    both = np.column_stack([covariates[train], target[train]])
    if len(known) < known.shape[1]:
        squares, vectors = _components(gram(known.T))
        loadings, scores = vectors.T @ both, times(times(new, known.T), vectors) / squares
    else:
        squares, vectors = _components(gram(known))
        loadings, scores = vectors.T @ (known.T @ both) / squares[:, None] ** 0.5, times(new, vectors) / squares**0.5

    strengths, products = STRENGTHS[method], both.T @ both
    predicted = np.empty((len(widths), len(strengths), len(new)))
    for number, strength in enumerate(strengths):
        if method == "ridge":
            shares = squares / (squares + strength * (squares.mean() if len(squares) else 1))
        else:
            shares = np.arange(len(squares)) < strength
        left = products - (loadings.T * shares) @ loadings
        for model, width in enumerate(widths):
            slopes = np.linalg.lstsq(left[:width, :width], left[:width, -1], rcond=1e-11)[0]
            of_units = shares * (loadings[:, -1] - loadings[:, :width] @ slopes)
            predicted[model, number] = covariates[test, :width] @ slopes + scores @ of_units
    return predicted


def _components(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that are not zero, from the largest, and their vectors."""
    values, vectors = np.linalg.eigh(products)
    kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1]
    return values[kept], vectors[:, kept]
