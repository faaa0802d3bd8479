"""Estimated marginal means and their contrasts (Searle, Speed and Milliken 1980), with emmeans' conventions."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, check_option, listing, suggestion
from psylm.mixed.contrasts import Hypotheses, describe_weights, find_level, hypothesis_matrix
from psylm.mixed.estimates import Estimates
from psylm.mixed.expressions import Evaluator
from psylm.mixed.inference import ADJUSTMENTS, adjust_p_values, wald_tests
from psylm.mixed.model import Model
from psylm.mixed.prediction import SCALES, to_response_scale
from psylm.mixed.values import column_value
from psylm.tables.words import label_text

Names = str | Sequence[str] | None
At = Mapping[str, Any] | None

METHODS = ("pairwise", "reference", "successive")
MAX_GRID = 100_000


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def _settings(model: Model, at: At) -> dict[str, list[Any]]:
    """Each factor's levels, and each numeric column's values: its mean or, if it has just two values, both."""
    settings: dict[str, list[Any]] = {}
    for label in dict.fromkeys([*itertools.chain(*model.formula.fixed), *model.formula.offsets]):
        if label in model.codings:
            settings[label] = list(model.codings[label].levels)
            continue
        for name in model.formula.variables[label].columns:
            values = column_value(model.columns[name])
            if not isinstance(values, np.ndarray):
                raise PsylmError(
                    f"{label} turns the factor {name} into numbers, so it has no marginal means. Use {name}."
                )
            values = values[model.used].astype(float)
            ends = [values.min(), values.max()]
            settings.setdefault(name, sorted(set(ends)) if np.isin(values, ends).all() else [values.mean()])
    for given, values in (at or {}).items():
        name, chosen = _resolve(model, given, settings), np.ravel(values).tolist()
        if name in model.codings:
            chosen = [find_level(value, model.codings[name].levels, name) for value in chosen]
        elif not all(isinstance(value, int | float) and np.isfinite(value) for value in chosen):
            raise PsylmError(f"at must give numbers for {given}, not {values!r}.")
        if not chosen or len(set(chosen)) < len(chosen):
            raise PsylmError(f"at must give one or more different values for {given}, not {values!r}.")
        settings[name] = chosen
    return settings


def _resolve(model: Model, name: str, settings: Mapping[str, Any]) -> str:
    """A name as the grid knows it: `x` for `factor(x)` or `scale(x)`, or the other way round."""
    related = [
        label for label in model.codings if label in settings and model.formula.variables[label].columns == [name]
    ]
    columns = model.formula.variables[name].columns if name in model.formula.variables else []
    for candidate in [name, *related[:1], *columns[: len(columns) == 1]]:
        if candidate in settings:
            return candidate
    raise PsylmError(f"{name!r} is not among the model's fixed effects. {suggestion(name, settings)}")


class Grid:
    """The weights on the coefficients that give each cell's mean, averaged equally over everything else."""

    def __init__(self, model: Model, estimates: Estimates, names: list[str], at: At, slope: bool = False) -> None:
        self.model, self.estimates = model, estimates
        settings = _settings(model, at)
        shown = [_resolve(model, name, settings) for name in names]
        if len(set(shown)) < len(shown):
            raise PsylmError(f"Name each variable once, not {listing(names)}.")
        if slope and shown[0] not in model.codings and len(settings[shown[0]]) == 1:
            settings[shown[0]] = [settings[shown[0]][0] - 0.5, settings[shown[0]][0] + 0.5]
        self.levels = {name: settings[label] for name, label in zip(names, shown, strict=True)}
        order = [*shown, *(name for name in settings if name not in shown)]
        self.size = math.prod(map(len, self.levels.values()))

        # A term's columns are linear in each factor's indicators, so an unshown factor is one row of equal weights.
        sizes = [1 if name in model.codings and name not in shown else len(settings[name]) for name in order]
        if math.prod(sizes) > MAX_GRID:
            raise PsylmError(
                f"These means need {math.prod(sizes):,} cells; the limit is {MAX_GRID:,}. Fix values with at."
            )
        places = dict(zip(order, np.indices(sizes).reshape(len(sizes), math.prod(sizes)), strict=True))
        numbers = pd.DataFrame(
            {name: np.array(settings[name], float)[places[name]] for name in order if name not in model.codings}
        )
        evaluate, values = Evaluator(numbers, list(numbers), model.states), {}
        for label in dict.fromkeys([*itertools.chain(*model.formula.fixed), *model.formula.offsets]):
            if coding := model.codings.get(label):
                weights = np.eye(len(coding.levels))[[coding.levels.index(level) for level in settings[label]]]
                values[label] = (weights if label in shown else weights.mean(axis=0, keepdims=True))[places[label]]
            else:
                variable = model.formula.variables[label]
                values[label] = evaluate.numbers(variable, evaluate(variable), np.ones(len(numbers), dtype=bool))
        rows = model.layout.matrix(values, math.prod(sizes))
        self.rows = rows.reshape(self.size, -1, rows.shape[1]).mean(axis=1)
        self.offsets = sum(
            (values[label].reshape(self.size, -1).mean(axis=1) for label in model.formula.offsets), np.zeros(self.size)
        )

    def tests(self, weights: np.ndarray, scale: str, level: float) -> dict[str, np.ndarray]:
        """Tests of weighted sums of the cells' means; on the response scale, by the delta method."""
        check_option("scale", scale, SCALES)
        model, estimates = self.model, self.estimates
        if scale == "model":
            rows = model.rank.reduce(weights @ self.rows)
            return wald_tests(estimates, rows, level, rows @ estimates.coefficients + weights @ self.offsets)
        cells = self.tests(np.eye(self.size), "model", level)
        means, step = cells["estimate"], 1e-4 * cells["std_error"]
        slopes = (to_response_scale(model, means + step) - to_response_scale(model, means - step)) / (2 * step)
        rows = (weights * np.nan_to_num(slopes)) @ self.rows[:, model.rank.kept]
        rows[weights[:, np.isnan(means)].any(axis=1)] = np.nan
        return wald_tests(
            estimates, rows, level, weights @ np.nan_to_num(to_response_scale(model, means)) + 0 * rows[:, 0]
        )


def _cells(levels: Mapping[str, list[Any]]) -> pd.DataFrame:
    return pd.DataFrame(list(itertools.product(*levels.values())), columns=list(levels))


def marginal_means(model: Model, estimates: Estimates, of: Names, at: At, scale: str, level: float) -> pd.DataFrame:
    """See `Fit.marginal_means`."""
    if of is None:
        of = [label for label in model.codings if any(label in term for term in model.formula.fixed)]
    grid = Grid(model, estimates, _names(of), at)
    tests = grid.tests(np.eye(grid.size), scale, level)
    if scale == "response":  # the interval is transformed, not rebuilt, so it stays within the response's range
        plain = grid.tests(np.eye(grid.size), "model", level)
        ends = to_response_scale(model, np.array([plain["conf_low"], plain["conf_high"]]))
        tests["conf_low"], tests["conf_high"] = np.sort(ends, axis=0)
    return _cells(grid.levels).assign(**{name: tests[name] for name in tests if name not in ("statistic", "p_value")})


def contrast_means(
    model: Model,
    estimates: Estimates,
    of: Names,
    by: Names,
    method: str | Hypotheses,
    at: At,
    adjust: str,
    scale: str,
    level: float,
) -> pd.DataFrame:
    """See `Fit.contrast`."""
    check_option("adjust", adjust, (*ADJUSTMENTS, "tukey"))
    if adjust == "tukey" and method != "pairwise":
        raise PsylmError('adjust="tukey" is for method="pairwise". Use "holm" for other contrasts.')
    compared, groups = _names(of), _names(by)
    if not compared:
        raise PsylmError("Name the factor whose levels to compare, or give weights on the coefficients.")
    grid = Grid(model, estimates, [*compared, *groups], at, slope=True)
    cells = itertools.product(*(grid.levels[name] for name in compared))
    labels = tuple(" ".join(label_text(v) if isinstance(v, str) else f"{v:g}" for v in cell) for cell in cells)
    names, weights = _contrast_weights(" and ".join(compared), labels, method)
    table = _cells({name: grid.levels[name] for name in groups})
    weights = np.einsum("cl,gh->gclh", weights, np.eye(len(table))).reshape(-1, grid.size)
    table = table.loc[table.index.repeat(len(names))].reset_index(drop=True).assign(contrast=names * len(table))
    tests = grid.tests(weights, scale, level)
    if adjust != "tukey":
        return table.assign(**tests, p_adjusted=adjust_p_values(tests["p_value"], adjust))
    from scipy.stats import studentized_range

    tukey = studentized_range.sf(np.abs(tests["statistic"]) * 2**0.5, len(labels), tests["df"])
    # The integral loses its accuracy far out in the tail, where Bonferroni's bound is the better value.
    return table.assign(**tests, p_adjusted=np.clip(tukey, tests["p_value"], len(names) * tests["p_value"]))


def _contrast_weights(what: str, labels: tuple[str, ...], method: str | Hypotheses) -> tuple[list[str], np.ndarray]:
    if isinstance(method, Mapping):
        return list(map(str, method)), hypothesis_matrix(what, labels, method)
    check_option("method", method, METHODS)
    if not 1 < len(labels) <= 100:
        raise PsylmError(f"A contrast compares from 2 to 100 cells, and {what} has {len(labels):,}.")
    pairs = [
        (earlier, later)
        for earlier, later in itertools.combinations(range(len(labels)), 2)
        if {"pairwise": True, "reference": earlier == 0, "successive": later == earlier + 1}[method]
    ]
    unit = np.eye(len(labels))
    return [f"{labels[b]} − {labels[a]}" for a, b in pairs], np.array([unit[b] - unit[a] for a, b in pairs])


def contrast_coefficients(model: Model, estimates: Estimates, weights: Any, adjust: str, level: float) -> pd.DataFrame:
    """Tests of weighted sums of coefficients, given by name, as named sets of those, or as a vector or matrix."""
    terms = tuple(model.names)
    if isinstance(weights, Mapping):
        named = all(isinstance(value, Mapping) for value in weights.values())
        rows = hypothesis_matrix("the coefficients", terms, weights if named else {"contrast": weights})
    else:
        named, rows = False, np.atleast_2d(np.asarray(weights, dtype=float))
        if rows.ndim != 2 or rows.shape[1] != len(terms):
            raise PsylmError(
                f"A contrast needs one weight for each of the {len(terms)} coefficients: {listing(terms)}."
            )
    tests = wald_tests(estimates, rows, level)
    names = list(weights) if named else [describe_weights(terms, row) for row in rows]
    return pd.DataFrame({"contrast": names, **tests, "p_adjusted": adjust_p_values(tests["p_value"], adjust)})
