"""Likelihood-ratio tests and information criteria, for fits that can rightly be compared."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pandas as pd
from scipy import special

from psylm.errors import PsylmError, check_option, listing
from psylm.mixed.covariance import spans
from psylm.mixed.fit import Fit
from psylm.mixed.fitting import estimate, fit_formula
from psylm.mixed.identification import same_grouping
from psylm.mixed.model import Model, RandomTerm
from psylm.mixed.summary import format_p, format_table, wrap


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare`.

    Attributes:
        table: A row for each model, the smallest first: `formula`, `n_parameters`, `aic`, `bic`, `log_likelihood`,
            `deviance`, and its test against the row above in `statistic` (χ²), `df` and `p_value`.
        fits: The maximum-likelihood fits, in the same order.
        notes: What was refitted, and how to read the tests.
    """

    table: pd.DataFrame
    fits: tuple[Fit, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        headings = {"n_parameters": "npar", "aic": "AIC", "bic": "BIC", "log_likelihood": "logLik"}
        headings |= {"deviance": "deviance", "statistic": "Chisq", "df": "Df", "p_value": "Pr(>Chisq)"}
        formats: dict[str, Callable[[float], str]]
        formats = {"n_parameters": str, "df": "{:.0f}".format, "statistic": "{:.2f}".format, "p_value": format_p}
        columns = {
            heading: [
                "" if np.isnan(value) else formats.get(name, "{:.1f}".format)(value) for value in self.table[name]
            ]
            for name, heading in headings.items()
            if self.table[name].notna().any()
        }
        models = [f"  {number}: {formula}" for number, formula in self.table.formula.items()]
        table = format_table({"": list(map(str, self.table.index)), **columns})
        return "\n".join([f"Models of {self.fits[0].nobs:,} rows:", *models, "", *table, *wrap(list(self.notes))])


def compare(*fits: Fit, rows: str = "same", test: str = "likelihood_ratio") -> Comparison:
    """Compare fits of one response by likelihood-ratio tests, AIC and BIC. REML fits are refitted by ML.

    Args:
        fits: Two or more results of `lmer` or `glmer`. In the table they keep their numbers, from 1.
        rows: "same" refuses fits on different rows; "common" refits them on the rows that all of them used.
        test: "likelihood_ratio" refuses models that are not nested; "none" gives AIC and BIC alone.

    Examples:
        >>> data = pd.DataFrame({"group": list("aaabbbccc"), "x": [1, 2, 3] * 3, "y": [1, 3, 4, 4, 5, 8, 2, 2, 5]})
        >>> small, large = (psylm.lmer(f"y ~ {fixed} + (1 | group)", data) for fixed in ("1", "x"))
        >>> psylm.compare(small, large).table[["n_parameters", "statistic", "df"]].round(1)
               n_parameters  statistic   df
        model
        1                 3        NaN  NaN
        2                 4       11.9  1.0
    """
    check_option("rows", rows, ("same", "common"))
    check_option("test", test, ("likelihood_ratio", "none"))
    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise PsylmError("compare needs two or more results of lmer or glmer, as in compare(small, large).")
    if len({fit.family for fit in fits}) > 1:
        raise PsylmError(
            f"Likelihoods of different families ({listing(fit.family for fit in fits)}) cannot be compared."
        )
    notes = ["The data are simulated."] * any(fit.simulated for fit in fits)
    if rows == "common":
        fits = _on_common_rows(fits)
        notes.append(f"Refitted on the {fits[0].nobs:,} rows that all models share.")
    orders = [_row_order(fit, fits[0]) for fit in fits]
    if any(fit.reml for fit in fits):
        notes.append("Refitted by ML, because REML criteria cannot be compared across fixed effects.")
    ranked = sorted(range(len(fits)), key=lambda number: fits[number].model.n_parameters)
    for small, large in itertools.pairwise(ranked) if test != "none" else ():
        _check_nested(fits[small], orders[small], fits[large], orders[large])
    fits = tuple(_by_maximum_likelihood(fits[number]) for number in ranked)

    count, deviance = np.array([fit.model.n_parameters for fit in fits]), np.array([fit.deviance for fit in fits])
    statistic, df = -np.diff(deviance, prepend=np.nan), np.diff(count, prepend=np.nan)
    if test == "none":
        statistic = df = np.full(len(fits), np.nan)
    elif (statistic < -0.001).any():
        worse = fits[np.nanargmin(statistic)].formula
        raise PsylmError(f"{worse!r} fits worse than a model that it contains, so its search ended at a local optimum.")
    elif len({fit.model.n_parameters - len(fit.model.names) for fit in fits}) > 1:
        notes.append("Tests of variances are conservative, since a variance of zero lies on the boundary.")
    statistic = np.maximum(statistic, 0)
    table = {
        "formula": [fit.formula + f", simplified to {fit.model.random_structure}" * bool(fit.trail) for fit in fits],
        **{"n_parameters": count, "aic": deviance + 2 * count, "bic": deviance + np.log(fits[0].nobs) * count},
        **{"log_likelihood": -deviance / 2, "deviance": deviance},
        **{"statistic": statistic, "df": df, "p_value": special.chdtrc(df, statistic)},
    }
    return Comparison(pd.DataFrame(table, pd.Index(np.add(ranked, 1), name="model")), fits, tuple(notes))


def _by_maximum_likelihood(fit: Fit) -> Fit:
    if fit.reml:
        options = replace(fit.options, reml=False)
        fit = replace(fit, options=options, estimates=estimate(fit.model, options))
    if not fit.converged:
        raise PsylmError(f"The ML fit of {fit.formula!r} did not converge in {fit.estimates.unconverged}. Simplify it.")
    return fit


def _on_common_rows(fits: tuple[Fit, ...]) -> tuple[Fit, ...]:
    frames = [fit.model.frame for fit in fits]
    if all(fit.model.index.equals(fits[0].model.index) for fit in fits):
        common = np.logical_and.reduce([fit.model.used for fit in fits])
        frames = [frame[common[fit.model.used]] for frame, fit in zip(frames, fits, strict=True)]
    elif all(frame.index.is_unique for frame in frames):
        frames = [frame.loc[reduce(pd.Index.intersection, (other.index for other in frames))] for frame in frames]
    else:
        raise PsylmError(
            "The fits' tables differ and repeat index labels, so their rows cannot be matched. Use one table."
        )
    refits = (fit_formula(fit.model.formula, frame, fit.options) for fit, frame in zip(fits, frames, strict=True))
    return tuple(
        replace(new, simulated=old.simulated, provenance=old.provenance) for old, new in zip(fits, refits, strict=True)
    )


def _row_order(fit: Fit, first: Fit) -> np.ndarray:
    """Where the first fit's rows stand in another, which must have the same rows and response."""
    own, wanted = fit.model.frame, first.model.frame
    shared = [name for name in own if name in wanted]
    orders = [np.arange(len(own))] if len(own) == len(wanted) else []
    if orders and own.index.is_unique and (by_label := own.index.get_indexer(wanted.index)).min() >= 0:
        orders.insert(0, by_label)
    elif fit.model.index.equals(first.model.index) and not np.array_equal(fit.model.used, first.model.used):
        orders = []
    for order in orders:
        family, reference = fit.model.family, first.model.family
        same_trials = np.all(np.broadcast_to(family.trials, len(own))[order] == reference.trials)
        same_response = same_trials and np.allclose(family.values[order], reference.values, rtol=1e-10, atol=0)
        if same_response and all((own[name].to_numpy()[order] == wanted[name].to_numpy()).all() for name in shared):
            return order
    if orders and fit.response != first.response:
        raise PsylmError(f"Likelihoods of different responses ({first.response}, {fit.response}) cannot be compared.")
    raise PsylmError(
        f"{first.formula!r} ({first.nobs:,} rows) and {fit.formula!r} ({fit.nobs:,} rows) were fitted to different "
        'rows or values, as when a predictor has missing values. Pass rows="common" to refit on the rows they share.'
    )


def _spanned(columns: np.ndarray, by: np.ndarray) -> np.ndarray:
    basis = np.linalg.qr(by).Q
    rest = columns - basis @ (basis.T @ columns)
    spread = np.linalg.norm(columns - columns.mean(axis=0), axis=0)
    return np.linalg.norm(rest, axis=0) <= np.maximum(1e-6 * spread, 1e-10 * np.linalg.norm(columns, axis=0))


def _check_nested(small: Fit, small_order: np.ndarray, large: Fit, large_order: np.ndarray) -> None:
    lacking = _lacking(small.model, small_order, large.model, large_order)
    if lacking or small.model.n_parameters == large.model.n_parameters:
        cause = f"the second lacks {listing(lacking)}" if lacking else "they are the same model"
        raise PsylmError(
            f"{small.formula!r} is not nested in {large.formula!r}: {cause}. A likelihood-ratio test would be invalid; "
            'pass test="none" for AIC and BIC.'
        )


def _lacking(small: Model, small_order: np.ndarray, large: Model, large_order: np.ndarray) -> list[str]:
    """What the smaller model can fit and the larger cannot. Judged on the columns, so coding and scaling are free."""
    shift = small.offset[small_order] - large.offset[large_order]
    present = _spanned(np.column_stack([small.fixed[small_order], shift]), large.fixed[large_order])
    lacking = [name for name, found in zip([*small.names, "the offset"], present, strict=True) if not found]
    for term in small.random:
        for block in spans(term.block_sizes):
            own = term.values[small_order, block]
            if not any(_holds(host, large_order, term, small_order, own) for host in large.random):
                lacking.append(str(term))
    return list(dict.fromkeys(lacking))


def _holds(host: RandomTerm, host_order: np.ndarray, term: RandomTerm, order: np.ndarray, columns: np.ndarray) -> bool:
    """Whether one of the host's blocks can give these columns of another term their random effects."""
    codes = term.codes[order]
    if set(host.part.group) < set(term.part.group):  # (1 | subject:a) is a slope of a by subject, with equal variances
        inner = np.array([name not in host.part.group for name in term.part.group])
        labels = np.array(term.levels)
        outer, cell = (np.unique(labels[:, part], axis=0, return_inverse=True)[1][codes] for part in (~inner, inner))
        if cell.max() >= len(host.names):
            return False
        codes, columns = outer, np.hstack([columns * (cell == number)[:, None] for number in range(cell.max() + 1)])
    blocks = (host.values[host_order, block] for block in spans(host.block_sizes))
    return same_grouping(codes, host.codes[host_order]) and any(_spanned(columns, block).all() for block in blocks)
