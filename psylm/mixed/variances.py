"""A fit's variance components: as a table, as shares of the whole, and where they have collapsed."""

import itertools

import numpy as np
import pandas as pd

from psylm.errors import listing
from psylm.mixed.estimates import Estimates
from psylm.mixed.model import Model

RESIDUAL = "Residual"


def variance_components(model: Model, estimates: Estimates) -> list[tuple[str, str, str, float, float]]:
    """Group, term, second term or "", (co)variance, and standard deviation or correlation."""
    rows = []
    for term, covariance in zip(model.random, estimates.covariances, strict=True):
        deviations = np.sqrt(covariance.diagonal())
        rows += [(term.group, name, "", sd**2, sd) for name, sd in zip(term.names, deviations, strict=True)]
        for a, b in itertools.combinations(range(len(term.names)), 2) if term.correlated else ():
            both = deviations[a] * deviations[b]
            correlation = np.clip(covariance[a, b] / both, -1, 1) if both else np.nan
            rows.append((term.group, term.names[a], term.names[b], covariance[a, b], correlation))
    if model.family.name == "gaussian":
        rows.append((RESIDUAL, "", "", estimates.sigma**2, estimates.sigma))
    return rows


def collapsed_components(model: Model, estimates: Estimates) -> list[str]:
    """In words, each random term whose covariance is singular."""
    found = []
    for term, covariance, rank in zip(model.random, estimates.covariances, estimates.ranks, strict=True):
        if rank == len(term.names):
            continue
        if zero := [name for name, variance in zip(term.names, covariance.diagonal(), strict=True) if variance == 0]:
            found.append(f"the variance of {listing(zero)} by {term.group} is zero")
        elif len(term.names) == 2:
            found.append(f"{' and '.join(term.names)} correlate perfectly by {term.group}")
        else:
            found.append(
                f"the {len(term.names)} effects by {term.group} vary in only {rank} dimension{'s' * (rank > 1)}"
            )
    return found


def r_squared(model: Model, estimates: Estimates) -> pd.Series:
    """See `Fit.r_squared`."""
    family, linear = model.family, model.fixed @ estimates.coefficients
    fixed, random = linear.var(ddof=1), 0.0
    if family.name == "gaussian":
        residual = estimates.sigma**2 if model.random else (family.values - model.offset - linear).var(ddof=1)
    else:
        residual = np.pi**2 / 3 if family.name == "binomial" else np.log1p(1 / family.values.mean())
    for term, covariance in zip(model.random, estimates.covariances, strict=True):
        variance = np.einsum("nk,nk->", term.values @ covariance, term.values) / len(linear)
        if len(term.levels) == len(linear):  # an effect for each row is overdispersion, which explains nothing
            residual += variance
        else:
            random += variance
    return pd.Series({"marginal": fixed, "conditional": fixed + random}) / (fixed + random + residual)
