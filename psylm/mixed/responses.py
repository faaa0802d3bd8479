"""The left-hand side of a formula, checked against its family."""

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, listing
from psylm.mixed.families import FAMILIES, Family
from psylm.mixed.values import Labels, numerals_as_text


def make_family(name: str, label: str, response: np.ndarray | Labels, index: pd.Index) -> tuple[Family, list[str]]:
    """The family with its response, which is rows × width or labels, and any note on how it was read."""
    notes = []
    if isinstance(response, Labels):
        if name != "binomial" or len(response.levels) > 2:
            needed = "two labels" if name == "binomial" else "numbers (for two labels, use glmer)"
            problem = f"The response {label} has the labels {listing(response.levels)}, but the model needs {needed}."
            raise PsylmError(numerals_as_text(response, f"The response {label}", index) or problem)
        notes.append(f"The model predicts {label} = {response.levels[-1]} rather than {response.levels[0]}.")
        response = response.codes.astype(float)[:, None]
    if response.shape[1] != 1 and (name != "binomial" or response.shape[1] != 2):
        raise PsylmError(f"The response {label} has several columns. Only a binomial glmer takes cbind().")

    def require(right: np.ndarray, what: str) -> None:
        if not right.all():
            found = listing(f"{value:g}" for value in response[right.argmin()])
            raise PsylmError(f"The response {label} is {found} at index {index[right.argmin()]}. It must be {what}.")

    values = np.ascontiguousarray(response[:, 0])
    if name == "binomial" and response.shape[1] == 1:
        require((values == 0) | (values == 1), "0 or 1; for counts or proportions write cbind(successes, failures)")
    elif name != "gaussian":
        require(((response >= 0) & (np.abs(response - response.round()) < 1e-8)).all(axis=1), "whole and not negative")
        values = values.round()
    trials: np.ndarray | float = 1.0
    if response.shape[1] == 2:
        trials = response.round().sum(axis=1)
        require(trials > 0, "at least one trial")
    share = values / trials
    if share.min() == share.max() and (response.shape[1] == 1 or share[0] in (0, 1)):
        raise PsylmError(f"The response {label} is the same in every row, so there is nothing to explain.")
    return FAMILIES[name](values, trials), notes


def check_residual(squares: float, values: np.ndarray) -> None:
    """Refuse a response of which the fixed effects leave only rounding error."""
    if squares <= 1e-26 * (values @ values):
        raise PsylmError("The fixed effects predict the response exactly. Is a predictor a copy of the response?")
