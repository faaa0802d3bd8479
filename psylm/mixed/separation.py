"""Starting values for binomial and Poisson models, whose absence is the sign of separated data."""

import numpy as np

from psylm.errors import PsylmError, listing
from psylm.mixed.families import Family
from psylm.mixed.model import Model


def plain_fit(model: Model, family: Family, fixed: np.ndarray) -> np.ndarray:
    """The effects of `fixed`, an orthogonal form of the model's X, without random effects. Refuses separation."""
    share = (family.values + 0.5) / (family.trials + (family.name == "binomial"))
    linear = np.log(share / (1 - share) if family.name == "binomial" else share)
    for _ in range(12):
        mean, weights = family.moments(linear)
        working = weights * (linear - model.offset) + family.values - mean
        effects = np.linalg.lstsq((fixed.T * weights) @ fixed, fixed.T @ working, rcond=0)[0]
        previous, linear = linear, fixed @ effects + model.offset
        if np.abs(linear - previous).max() < 0.01:  # separated rows move by about 1 a step, for ever
            break
    else:
        _check_separation(model, family, fixed)
    _check_groups(model, family)
    return effects


def _check_separation(model: Model, family: Family, fixed: np.ndarray) -> None:
    """Look, by linear programming, for a direction in which the likelihood only rises (Konis 2007)."""
    from scipy.optimize import linprog

    signs = 1.0 * ((family.values == family.trials) & (family.name == "binomial")) - (family.values == 0)
    rows = np.unique(np.column_stack([signs, model.fixed]), axis=0, return_index=True)[1]
    free, pinned = fixed[rows[signs[rows] != 0]] * signs[rows[signs[rows] != 0], None], fixed[rows[signs[rows] == 0]]
    found = linprog(-free.sum(0), -free, np.zeros(len(free)), pinned, np.zeros(len(pinned)), bounds=(-1, 1))
    if not found.success or -found.fun < 1e-5:
        return
    perfect = np.abs(fixed @ found.x) > 1e-6
    sizes = np.abs(np.linalg.solve(model.rank.root, found.x)) * np.linalg.norm(model.fixed, axis=0)
    names = [name for name, size in zip(model.names, sizes, strict=True) if size > 1e-5 * sizes.max()]
    read = {name for term in model.formula.fixed for label in term for name in model.formula.variables[label].columns}
    example = model.frame.iloc[[perfect.argmax()]]
    cell = listing(f"{name} = {example[name].iloc[0]}" for name in model.formula.columns if name in read)
    raise PsylmError(
        f"The data are separated: {model.formula.response.label} is predicted without error in {perfect.sum():,} rows, "
        f"such as those with {cell}, so {listing(names)} would be infinite. Merge or leave out such a cell, "
        "drop the term, or use a Bayesian model with a prior."
    )


def _check_groups(model: Model, family: Family) -> None:
    for term in model.random if family.name == "binomial" else ():
        successes, failures = (np.bincount(term.codes, part) for part in (family.values, family.trials - family.values))
        if not (successes * failures).any():
            raise PsylmError(
                f"The data are separated: {model.formula.response.label} never varies within a {term.group}, so the "
                f"variance of {term} would be infinite. Fit one row for each {term.group}, without this term."
            )
