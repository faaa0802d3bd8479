"""Refuses, before any search, random effects that the data cannot determine."""

import itertools

import numpy as np

from psylm.errors import PsylmError, listing
from psylm.mixed.covariance import Covariance
from psylm.mixed.design import CrossProducts, Design, Factor
from psylm.mixed.model import Model, RandomTerm
from psylm.mixed.terms import INTERCEPT


def check_counts(model: Model) -> None:
    """Refuse what the numbers of rows and levels rule out."""
    rows = len(model.fixed)
    # Counts, unlike measurements and single trials, have a known variance, so one effect per row is overdispersion.
    counts = model.family.name == "poisson" or np.max(model.family.trials) > 1
    for term in model.random:
        if len(term.levels) < 2:
            raise PsylmError(f"{term} cannot be estimated: {term.group} has only one level in the complete rows.")
        effects = sum(other.n_effects for other in model.random if other.group == term.group)
        if effects >= rows + counts:
            slopes = effects > len(term.levels)
            raise PsylmError(
                f"{term} cannot be told from the residual: {term.group} has {effects:,} effects for {rows:,} rows. "
                + ("Leave out the highest-order slope, or fit single trials." if slopes else "Leave the term out.")
            )
    for one, other in itertools.combinations([term for term in model.random if INTERCEPT in term.names], 2):
        if one.group != other.group and same_grouping(one, other):
            raise PsylmError(f"{one.group} and {other.group} group the rows in the same way. Keep one of them.")


def same_grouping(one: RandomTerm, other: RandomTerm) -> bool:
    """Whether two terms' levels are the same sets of rows, whatever their names."""
    return len(one.levels) == len(other.levels) and _constant_within(one.codes, len(one.levels), other.codes)


def _constant_within(codes: np.ndarray, levels: int, values: np.ndarray) -> bool:
    some_value = np.empty(levels, dtype=values.dtype)
    some_value[codes] = values
    return bool((some_value[codes] == values).all())


def check_identified(model: Model, design: Design, cross: CrossProducts) -> None:
    """Refuse variances and correlations that would leave the likelihood unchanged."""
    fixed = design.rest_spans[-1]
    between = cross.between[:, fixed]
    with_fixed = np.vstack([between.toarray() if design.is_sparse else between, cross.rest[:, fixed]])
    for factor, own in zip(design.factors, design.own_blocks(cross), strict=True):
        terms = [model.random[number] for number, (place, _) in design.places.items() if place is factor]
        names, group = [name for term in terms for name in term.names], terms[0].group
        described = " + ".join(map(str, terms))
        for term in terms if INTERCEPT in names else ():
            for name, column in zip(term.names, term.values.T, strict=True):
                if name != INTERCEPT and _constant_within(term.codes, len(term.levels), column):
                    raise PsylmError(
                        f"{described} cannot be estimated: {name} does not vary within any {group}, so no {group} has "
                        "a slope for it. Leave it out of this term."
                    )
        explained = (with_fixed[factor.effects] ** 2).sum(axis=1).reshape(factor.levels, -1).sum(
            axis=0
        ) / design.rows**2
        if (explained > 1 - 1e-9).any():
            raise PsylmError(
                f"{described} cannot be estimated: the fixed effects already give each {group} its own "
                f"{names[explained.argmax()]}. Let {group} be fixed or random, not both."
            )
        if factor.width > 1 and (open_columns := _undetermined(factor, own)):
            raise PsylmError(
                f"{described} cannot be estimated: the data leave open the variances or correlations of "
                f"{listing(names[column] for column in open_columns)}. An effect may stand in two terms, or no {group} "
                "may have enough of the conditions. Leave a slope out, or use || for no correlations."
            )


def _undetermined(factor: Factor, own: np.ndarray) -> list[int]:
    """The columns involved in a change to Σ that changes no level's ZΣZ′."""
    a, b = Covariance.from_root(factor.sizes, np.eye(factor.width)).entries
    flat = (own / np.maximum(np.einsum("laa->l", own), 1e-300)[:, None, None]).reshape(factor.levels, -1)
    sums = (flat.T @ flat).reshape((factor.width,) * 4)
    gram = sums[a[:, None], a, b[:, None], b] + sums[a[:, None], b, b[:, None], a]
    sizes = np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    values, vectors = np.linalg.eigh(gram / np.outer(sizes, sizes))
    involved = (np.abs(vectors[:, values < 1e-13 * len(values)]) > 1e-3).any(axis=1)
    return sorted({*a[involved], *b[involved]})
