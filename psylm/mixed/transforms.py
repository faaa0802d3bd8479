"""The formula functions that learn from the data. They keep what they learn in `state`, for new data.

Each gives the numbers of R's function of that name, and learns from all rows that have a finite value.
"""

from typing import Any

import numpy as np
from formulaic import transforms

from psylm.errors import PsylmError
from psylm.mixed.values import Columns

MAX_BASIS = 50


def _numbered(matrix: np.ndarray) -> Columns:
    width = matrix.shape[1]
    return Columns(matrix, tuple(str(number + 1) for number in range(width)) if width > 1 else ("",))


def _count(name: str, value: float, least: int) -> int:
    if value != int(value) or not least <= value <= MAX_BASIS:
        raise PsylmError(f"{name} must be a whole number from {least} to {MAX_BASIS}, not {value:g}.")
    return int(value)


def _known(x: np.ndarray, needed: int) -> np.ndarray:
    known = x[np.isfinite(x)]
    if not len(known) or known.min() == known.max() or (needed > 2 and len(np.unique(known)) < needed):
        raise PsylmError(f"it needs at least {needed} different values.")
    return known


def scale(state: dict[str, Any], x: np.ndarray, center: float = True, scale: float = True) -> np.ndarray:
    """Subtract the mean and divide by the standard deviation, or by the numbers given."""
    if not state:
        known = _known(x, 2)
        state["center"] = known.mean() if center is True else float(center)
        spread = np.sqrt(np.sum((known - state["center"]) ** 2) / (len(known) - 1))
        state["scale"] = spread if scale is True else 1.0 if scale is False else float(scale)
    return (x - state["center"]) / state["scale"]


def poly(state: dict[str, Any], x: np.ndarray, degree: float = 1, raw: bool = False) -> Columns:
    """Orthogonal polynomials, or with `raw` the plain powers."""
    degree = _count("degree", degree, 1)
    if not state:
        _known(x, degree + 1)
        state["recurrence"] = {}
    finite = np.where(np.isfinite(x), x, np.nan)
    return _numbered(np.asarray(transforms.poly(finite, degree, raw, _state=state["recurrence"])))


def _spline(state: dict[str, Any], x: np.ndarray, inner: int, knots: Any, degree: int) -> Any:
    """The B-splines with the given inner knots, or with that many at quantiles."""
    from scipy.interpolate import BSpline

    if not state:
        known = _known(x, 2)
        knots = np.quantile(known, np.linspace(0, 1, inner + 2)[1:-1]) if knots is None else np.sort(np.ravel(knots))
        if len(knots) and not known.min() < knots[0] <= knots[-1] < known.max():
            raise PsylmError("its knots must lie strictly inside the values' range. Use a lower df or give knots.")
        state["knots"] = np.concatenate([[known.min()] * (degree + 1), knots, [known.max()] * (degree + 1)])
    return BSpline(state["knots"], np.eye(len(state["knots"]) - degree - 1)[:, 1:], degree)


def bs(state: dict[str, Any], x: np.ndarray, df: float | None = None, knots: Any = None, degree: float = 3) -> Columns:
    """A B-spline basis."""
    degree = _count("degree", degree, 1)
    return _numbered(_spline(state, x, 0 if df is None else _count("df", df, degree) - degree, knots, degree)(x))


def ns(state: dict[str, Any], x: np.ndarray, df: float = 1, knots: Any = None) -> Columns:
    """A natural cubic spline basis, which is linear beyond the range of the data."""
    spline = _spline(state, x, _count("df", df, 1) - 1, knots, 3)
    ends = state["knots"][[0, -1]]
    inside = np.clip(x, *ends)
    straight_at_ends = np.linalg.qr(spline(ends, 2).T, mode="complete").Q[:, 2:]
    return _numbered((spline(inside) + (x - inside)[:, None] * spline(inside, 1)) @ straight_at_ends)
