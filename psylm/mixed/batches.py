"""Many responses on one design: a grid of EEG samples, or the simulations of a power analysis."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from psylm.errors import PsylmError
from psylm.mixed.engine import Engine, engine_for
from psylm.mixed.estimates import Estimates
from psylm.mixed.inference import wald_tests
from psylm.mixed.intercepts import Intercepts
from psylm.mixed.model import Model
from psylm.mixed.products import blas_threads
from psylm.mixed.rank import Rank

FITTED = ("ok", "singular")


@dataclass(frozen=True)
class Batch:
    """Fits of several responses. All numbers are NaN for one whose status is not in `FITTED`.

    Attributes:
        estimate: Responses × coefficients, like `std_error` and `df`.
        covariances: For each random term, responses × k × k, in units of the residual variance.
        status: "ok", "singular", "flat", "not converged", or "failed: " and the reason.
    """

    estimate: np.ndarray
    std_error: np.ndarray
    df: np.ndarray
    covariances: list[np.ndarray]
    status: np.ndarray

    @classmethod
    def blank(cls, model: Model, count: int, status: str) -> "Batch":
        estimate, std_error, df = np.full((3, count, len(model.names)), np.nan)
        covariances = [np.full((count, len(term.names), len(term.names)), np.nan) for term in model.random]
        return cls(estimate, std_error, df, covariances, np.full(count, status, dtype=object))

    @property
    def fitted(self) -> np.ndarray:
        return np.isin(self.status, FITTED)

    @property
    def p_value(self) -> np.ndarray:
        return 2 * special.stdtr(self.df, -np.abs(self.estimate / self.std_error))


def fit_batch(model: Model, responses: np.ndarray, reml: bool = True) -> Batch:
    """Fit each column of `responses` (rows × responses) as `lmer` or `glmer` would. No failure stops the others."""
    batch = Batch.blank(model, responses.shape[1], "flat")
    engine = engine_for(model, reml)
    waiting = np.flatnonzero(np.ptp(responses, axis=0) > 0)
    with blas_threads():
        if model.family.name == "gaussian" and not model.random:
            waiting = _least_squares(model, responses, waiting, batch)
        elif isinstance(engine, Engine) and Intercepts.suits(engine):
            waiting = _with_intercepts(engine, responses, waiting, batch)
    similar = None
    for number in waiting.tolist():
        try:
            estimates = engine.estimate(replace(model.family, values=responses[:, number].copy()), similar)
        except PsylmError as error:
            batch.status[number] = f"failed: {error}"
            continue
        _enter(batch, number, estimates)
        similar = None if estimates.unconverged else estimates
    return batch


def _enter(batch: Batch, number: int, estimates: Estimates) -> None:
    tests = wald_tests(estimates, np.eye(len(estimates.coefficients)))
    if estimates.unconverged or np.isnan(tests["p_value"]).any():
        batch.status[number] = "not converged"
        return
    batch.estimate[number], batch.std_error[number] = tests["estimate"], tests["std_error"]
    batch.df[number] = tests["df"]
    for stack, covariance in zip(batch.covariances, estimates.relative_covariances, strict=True):
        stack[number] = covariance
    full = [len(covariance) for covariance in estimates.covariances] == list(estimates.ranks)
    batch.status[number] = "ok" if full else "singular"


def _residuals(model: Model, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Least squares: the coefficients and residuals of each response, and whether more than rounding is left."""
    back, values = model.rank.orthogonaliser(len(responses)), responses - model.offset[:, None]
    fixed = model.fixed @ back
    effects = fixed.T @ values / len(values)
    residuals = values - fixed @ effects
    left = np.einsum("nr,nr->r", residuals, residuals) > 1e-20 * np.einsum("nr,nr->r", values, values)
    return (back @ effects).T, residuals, left


def _least_squares(model: Model, responses: np.ndarray, numbers: np.ndarray, batch: Batch) -> np.ndarray:
    """Enter the responses that can be done at once, and return the numbers of the others."""
    coefficients, residuals, left = _residuals(model, responses[:, numbers])
    done, df = numbers[left], len(responses) - len(model.names)
    unscaled = (np.linalg.inv(model.rank.root) ** 2).sum(axis=1)
    batch.estimate[done], batch.df[done], batch.status[done] = coefficients[left], df, "ok"
    batch.std_error[done] = np.sqrt(np.outer((residuals**2).sum(axis=0)[left] / df, unscaled))
    return numbers[~left]


def _with_intercepts(engine: Engine, responses: np.ndarray, numbers: np.ndarray, batch: Batch) -> np.ndarray:
    """Like `_least_squares`."""
    coefficients, residuals, left = _residuals(engine.model, responses[:, numbers])
    design, search = engine.design, Intercepts(engine)
    for part in np.array_split(np.flatnonzero(left), len(numbers) // search.at_once + 1):
        found = search.fit(residuals[:, part])
        left[part] = found.converged
        done, kept = numbers[part[found.converged]], found.converged
        batch.estimate[done] = (coefficients[part] + found.correction)[kept]
        batch.std_error[done], batch.df[done] = found.std_error[kept], found.df[kept]
        batch.status[done] = np.where((found.variances[kept] > 0).all(axis=1), "ok", "singular")
        for term, (_, columns) in design.places.items():
            batch.covariances[term][done] = found.variances[kept, columns, None] * design.whiteners[term] ** 2
    return numbers[~left]


def on_rows(model: Model, keep: np.ndarray) -> Model:
    """A Gaussian or binary model on some of its rows, coded as before, so that the coefficients keep their meaning."""
    if keep.all():
        return model
    too_few = PsylmError("Too few rows are left to estimate every term.")
    if keep.sum() <= len(model.names):
        raise too_few
    rank = Rank.of(model.fixed[keep], () in model.formula.fixed)
    if len(rank.kept) < len(model.names):
        raise too_few
    random = []
    for term in model.random:
        values = term.values[keep]
        if not values.any(axis=0).all() or (term.correlated and len(Rank.of(values, False).kept) < len(term.names)):
            raise too_few
        present, codes = np.unique(term.codes[keep], return_inverse=True)
        random.append(replace(term, values=values, codes=codes, levels=[term.levels[level] for level in present]))
    used = model.used.copy()
    used[used] = keep
    return replace(
        model,
        used=used,
        family=replace(model.family, values=model.family.values[keep]),
        rank=replace(model.rank, root=rank.root),
        fixed=model.fixed[keep],
        offset=model.offset[keep],
        random=tuple(random),
    )
