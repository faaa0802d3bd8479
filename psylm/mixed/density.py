"""The log density of new rows under a fitted linear mixed model."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu

from psylm.errors import PsylmError
from psylm.mixed.estimates import Estimates
from psylm.mixed.expressions import Evaluator, invert
from psylm.mixed.model import Model
from psylm.mixed.prediction import Grouped, Rows, conditional_effects


def response_values(model: Model, data: pd.DataFrame) -> np.ndarray:
    """The formula's left-hand side on complete rows, scaled as in the fit."""
    response = model.formula.response
    evaluate = Evaluator(data, response.columns, model.states)
    return evaluate.numbers(response, evaluate(response), np.ones(len(data), dtype=bool))[:, 0]


def log_jacobian(model: Model, values: np.ndarray) -> np.ndarray | None:
    """What turns a log density of the left-hand side into one of its column: −log(rt), for `log(rt)`.

    None if the left-hand side is no smooth and invertible function of one column.
    """
    step = 1e-6 * np.maximum(np.abs(values), np.abs(values).mean() / 100)
    try:
        with np.errstate(all="ignore"):
            above, below = (invert(model.formula.response, values + sign * step, model.states) for sign in (1, -1))
            logs = -np.log(np.abs(above - below) / (2 * step))
    except PsylmError:
        return None
    return logs if np.isfinite(logs).all() else None


def log_densities(model: Model, estimates: Estimates, data: pd.DataFrame, blocks: np.ndarray) -> np.ndarray:
    """The joint log density of the left-hand side in each block of new, complete rows.

    A level that the fit knows enters at its conditional mode. The effects of a new level are integrated out, in each
    block by itself. Blocks are numbered from 0 without gaps.
    """
    rows = Rows.new(model, estimates, data, random=True)
    expected = rows.linear(rows.fitted_effects(conditional_effects(model, estimates)))
    if np.isnan(expected).any():
        raise PsylmError(f"The fit cannot predict the row at index {data.index[np.isnan(expected).argmax()]}.")
    residuals = (response_values(model, data) - expected) / estimates.sigma
    deviances = np.bincount(blocks, residuals**2 + np.log(2 * np.pi * estimates.sigma**2))

    parts = [_new_effects(*pair, blocks) for pair in zip(rows.random, estimates.relative_covariances, strict=True)]
    if sum(len(owners) for _, owners in parts):
        # With V = I + AA′ and M = I + A′A, log |V| = log |M| and r′V⁻¹r = r′r − r′AM⁻¹A′r. No block touches another.
        columns, owners = sparse.hstack([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        system = (columns.T @ columns + sparse.eye_array(len(owners))).tocsc()
        factors = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        right = columns.T @ residuals
        terms = np.log(factors.U.diagonal()[factors.perm_c]) - right * factors.solve(right)
        deviances += np.bincount(owners, terms, len(deviances))
    return -deviances / 2


def _new_effects(term: Grouped, covariance: np.ndarray, blocks: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """The columns of a term's spherical effects for each new level in each block, and each column's block."""
    sizes = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))  # correlations factor well in any units
    variances, axes = np.linalg.eigh(covariance / sizes / sizes[:, None])
    new, width = np.flatnonzero(term.fitted_levels[term.codes] < 0), len(covariance)
    values = (term.values[new] * sizes) @ (axes * np.sqrt(np.maximum(variances, 0)))
    codes, pairs = pd.factorize(blocks[new] * len(term.fitted_levels) + term.codes[new])
    places = np.repeat(new, width), (codes[:, None] * width + np.arange(width)).ravel()
    columns = sparse.csr_array((values.ravel(), places), shape=(len(blocks), len(pairs) * width))
    return columns, np.repeat(pairs // len(term.fitted_levels), width)
