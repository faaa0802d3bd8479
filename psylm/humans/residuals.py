"""Residual reading times: what is left after each subject's own regression on word length."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, check_option, listing, suggestion, warn
from psylm.humans.responses import is_practice
from psylm.tables.columns import as_names, group_means, logarithms, numbers
from psylm.tables.words import first_rows, group_codes, require_columns, with_columns


def add_residuals(
    data: pd.DataFrame,
    response: str = "rt",
    *,
    predictors: str | Iterable[str] = "length",
    scale: Literal["raw", "log"] = "raw",
    experiments: str | Iterable[str] | None = None,
) -> pd.DataFrame:
    """Add residual reading times (Ferreira & Clifton 1986), as `rt_residual` in ms or as `log_rt_residual`.

    Each subject's times are regressed on the predictors by least squares. Exclude outliers first. For a test, it is
    better to put the predictors in the mixed model itself, which allows for their uncertainty.

    Args:
        data: Reading times, with `subject` and the predictors (`add_lexical` adds `length`).
        response: The column of times.
        predictors: Numeric columns.
        scale: "log" regresses the natural logarithm of the times.
        experiments: Those to estimate the regression from, such as "filler". By default all but the practice.

    Examples:
        >>> import pandas as pd
        >>> data = pd.DataFrame({"subject": 1, "length": [2, 2, 6, 6], "rt": [290, 310, 370, 430]})
        >>> add_residuals(data)["rt_residual"].round().tolist()
        [-10.0, 10.0, -30.0, 30.0]
    """
    names = as_names(predictors)
    check_option("scale", scale, ("raw", "log"))
    require_columns(data, ["subject"], "add_residuals")
    if "length" in names and "length" not in data:
        raise PsylmError("add_residuals needs a column 'length'. psylm.add_lexical adds it.")
    times = (logarithms if scale == "log" else numbers)(data, response, "add_residuals")
    values = np.column_stack([times, *(numbers(data, name, "add_residuals") for name in names)])
    used = _chosen(data, as_names(experiments)) & ~np.isnan(values).any(axis=1)
    if not used.any():
        raise PsylmError(
            f"add_residuals found no row with {listing([response, *names])} to estimate the regression from."
        )

    subject = group_codes(data, ["subject"])
    for column in values.T:  # centring within subjects takes care of the intercepts
        column -= group_means(np.where(used, column, np.nan), subject)[subject]
    basis = np.where(used[:, None], values, 0)
    products = np.array([[np.bincount(subject, a * b) for a in basis.T] for b in basis.T]).transpose(2, 0, 1)
    sizes = np.sqrt(np.einsum("sii->si", products))
    sizes[sizes < 1e-9] = np.inf
    correlations = products[:, 1:, 1:] / sizes[:, 1:, None] / sizes[:, None, 1:]
    solvable = np.bincount(subject, used) > len(names) + 1
    slopes = np.full((len(solvable), len(names)), np.nan)
    if names:
        solvable &= np.linalg.eigvalsh(correlations)[:, 0] > 1e-10
        slopes[solvable] = np.linalg.solve(products[solvable, 1:, 1:], products[solvable, 1:, :1])[..., 0]
    if (lost := ~solvable & (np.bincount(subject, ~np.isnan(times)) > 0)).any():
        warn(
            f"The residuals of subject {listing(data['subject'].iloc[first_rows(subject)[lost]])} are missing: "
            f"their rows are too few, or too alike in {listing(names)}, for a regression."
        )
    residuals = np.where(solvable[subject], values[:, 0] - (values[:, 1:] * slopes[subject]).sum(axis=1), np.nan)
    made_by = {"function": "add_residuals", "predictors": names, "scale": scale, "experiments": as_names(experiments)}
    return with_columns(data, {f"{'log_' if scale == 'log' else ''}{response}_residual": residuals}, made_by)


def _chosen(data: pd.DataFrame, experiments: list[str]) -> np.ndarray:
    if not experiments:
        return ~is_practice(data)
    require_columns(data, ["experiment"], "add_residuals with experiments=")
    known = list(data["experiment"].unique())
    for name in experiments:
        if name not in known:
            raise PsylmError(f"The data have no experiment {name!r}. {suggestion(name, known)}")
    return data["experiment"].isin(experiments).to_numpy()
