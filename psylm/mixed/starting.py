"""A cheap first guess at the covariance of a large Gaussian model, which saves half of its factorisations."""

import numpy as np

from psylm.mixed.covariance import Covariance, spans
from psylm.mixed.design import CrossProducts, Design
from psylm.mixed.gaussian import Response
from psylm.mixed.products import multiply_levels

SWEEPS = 8
LEAST_SCALE = 0.01


def backfitted(design: Design, cross: CrossProducts, response: Response) -> Covariance:
    """Fit each factor in turn to what the others leave, as if their effects were known.

    Each turn rescales the factor's covariance by the ratio of its observed to its expected spread (MacKay 1992).
    """
    right = np.concatenate([response.random, response.fixed])
    effects, root, variance = np.zeros_like(right), np.eye(sum(design.sizes)), response.squares / design.rows
    # A factor nested in another would otherwise take up the other's variance.
    coarse_first = sorted(zip(design.factors, design.own_blocks(cross), strict=True), key=lambda pair: pair[0].levels)
    for _ in range(SWEEPS):
        for factor, own in coarse_first:
            partial = (right - cross.times(effects))[factor.effects] + multiply_levels(own, effects[factor.effects])
            own_root = root[factor.columns, factor.columns]
            shrink = np.linalg.inv(np.eye(factor.width) + own_root.T @ own @ own_root)
            spherical = multiply_levels(shrink @ own_root.T, partial).reshape(factor.levels, -1)
            effects[factor.effects] = (spherical @ own_root.T).ravel()
            observed, expected = spherical.T @ spherical / variance, (np.eye(factor.width) - shrink).sum(axis=0)
            for block in spans(factor.sizes):
                ratio = _power(expected[block, block], -0.5) @ _power(observed[block, block], 0.5)
                own_root[:, block] = own_root[:, block] @ ratio
        residual = right - cross.times(effects)
        effects[design.n_effects :] += residual[design.n_effects :] / design.rows
        variance = max((response.squares - effects @ right) / design.rows, variance / 100)  # a sweep can overshoot
    return Covariance.from_root(design.sizes, root).at_least(LEAST_SCALE)


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-12) ** exponent) @ vectors.T
