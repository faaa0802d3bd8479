"""The opt-in rule that simplifies a singular or unconverged model, one step at a time."""

from dataclasses import replace

import numpy as np

from psylm.mixed.estimates import Estimates
from psylm.mixed.model import Model, RandomTerm
from psylm.mixed.terms import INTERCEPT

STEPS = ("correlations", "slopes")


def simpler(model: Model, estimates: Estimates, steps: tuple[str, ...]) -> tuple[Model, str] | None:
    """The next model and what was done to reach it, or None if the fit is sound or no step applies."""
    troubled = [
        number
        for number, (term, rank) in enumerate(zip(model.random, estimates.ranks, strict=True))
        if (rank < len(term.names) or estimates.unconverged) and not _hides_intercept(term)
    ]
    for step in steps:
        for number in troubled:
            term = model.random[number]
            if step == "correlations" and term.correlated and len(term.names) > 1:
                terms, action = [replace(term, correlated=False)], f"dropped the correlations by {term.group}"
            elif step == "slopes" and (column := _weakest_slope(term, estimates, number)) is not None:
                terms = [term.without(column)] if len(term.names) > 1 else []
                action = f"dropped the slope of {term.names[column]} by {term.group}"
            else:
                continue
            return replace(model, random=(*model.random[:number], *terms, *model.random[number + 1 :])), action
    return None


def _hides_intercept(term: RandomTerm) -> bool:
    """In `(0 + factor | group)` the columns and their correlations together make the group's intercept."""
    return INTERCEPT not in term.names and bool(term.layout.indicators)


def _weakest_slope(term: RandomTerm, estimates: Estimates, number: int) -> int | None:
    """The slope of the highest order and then the least variance. Without correlations, only one at zero."""
    variances = estimates.covariances[number].diagonal() * np.mean(term.values**2, axis=0)
    orders = [len(labels) for labels, span in term.layout.spans.items() for _ in range(span.start, span.stop)]
    slopes = [column for column, name in enumerate(term.names) if name != INTERCEPT]
    if not term.correlated and not estimates.unconverged:
        slopes = [column for column in slopes if variances[column] == 0]
    return min(slopes, key=lambda column: (-orders[term.kept[column]], variances[column]), default=None)
