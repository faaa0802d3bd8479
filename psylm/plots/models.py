"""A fitted model's coefficients and residuals."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from psylm.analysis.regions import RegionFits
from psylm.errors import PsylmError, listing, suggestion
from psylm.mixed.fit import Fit
from psylm.mixed.terms import INTERCEPT
from psylm.plots import style
from psylm.plots.labels import Labels, condition_of, model_scale, renamed, term_labels
from psylm.tables.columns import as_names


@style.styled()
def coefficients(
    fits: Fit | RegionFits | Mapping[str, Fit],
    *,
    terms: str | Sequence[str] | None = None,
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot fixed effects with their 95% intervals, which are not corrected for multiple tests.

    Args:
        fits: A fit, the result of `fit_regions`, or named fits whose estimates are on one scale.
        terms: The coefficients to show, as `coefs` names them. By default all but the intercept.
        labels: Names to print in place of variables, levels and regions.
        ax: Where to draw.
    """
    named = {"": fits} if isinstance(fits, Fit) else fits.fits if isinstance(fits, RegionFits) else fits
    if not isinstance(named, Mapping) or not named or not all(isinstance(fit, Fit) for fit in named.values()):
        raise PsylmError('plots.coefficients needs a fit, the result of fit_regions, or {"name": fit, ...}.')
    if len(scales := dict.fromkeys(model_scale(fit, labels) for fit in named.values())) > 1:
        raise PsylmError(f"Estimates on different scales ({listing(scales)}) cannot share an axis. Plot them apart.")
    known = list(dict.fromkeys(name for fit in named.values() for name in fit.model.names))
    chosen = as_names(terms) or [name for name in known if name != INTERCEPT] or known
    for name in chosen:
        if name not in known:
            raise PsylmError(f"There is no coefficient {name!r}. {suggestion(name, known)}")
    points = []
    for name, fit in named.items():
        source = renamed(name, labels) + f" ({condition_of(fit)})" * bool(name and condition_of(fit))
        terms_in_print = term_labels(fit.model, labels)
        for term, row in fit.coefs.reindex([term for term in chosen if term in terms_in_print]).iterrows():
            place = terms_in_print[term], source
            place = place[::-1] if isinstance(fits, RegionFits) else place
            points.append(style.Point(*place, row["estimate"], row["conf_low"], row["conf_high"]))
    title = condition_of(fits).capitalize() if isinstance(fits, Fit) else ""
    simulated = any(fit.simulated for fit in named.values())
    return style.forest(points, f"Estimate in {next(iter(scales))}, 95% CI", title, simulated, ax)


@style.styled()
def residuals(fit: Fit, *, axes: Sequence[Axes] | None = None) -> list[Axes]:
    """Plot three checks of a fit.

    For a linear model they are the standardised residuals against the fitted values, with their mean and SD in bins;
    their normal quantile plot; and their histogram. Single binomial or Poisson residuals show little, so those get
    binned means within ±2 SE, observed against predicted means, and the histogram.

    Args:
        fit: From `lmer` or `glmer`.
        axes: Three axes to draw on.
    """
    if not isinstance(fit, Fit):
        raise PsylmError(f"plots.residuals needs the result of lmer or glmer, not {type(fit).__name__}.")
    trend, shape, histogram = panels = style.several(axes, 3, 3, style.PAGE, 2.2)
    linear, blue = fit.family == "gaussian", style.COLOURS[0]
    fitted = fit.predict(scale="model" if linear else "response").to_numpy()[fit.model.used]
    errors = fit.residuals("pearson").to_numpy()[fit.model.used]
    count = int(np.clip(np.sqrt(len(errors)) / 2, 1, 20))
    bins = pd.DataFrame({"fitted": fitted, "error": errors, "raw": fit.residuals().to_numpy()[fit.model.used]})
    # Equal predictions stay in one bin, or the order of the rows would show as a trend.
    groups = bins.groupby(np.ceil(bins["fitted"].round(10).rank(pct=True) * count))
    means, sizes = groups.mean(), groups.size()
    dots: dict[str, Any] = {
        "marker": ".",
        "linestyle": "none",
        "markersize": 2.5,
        "markeredgewidth": 0,
        "rasterized": len(errors) > 2000,
    }
    trend.axhline(0, color="black", linewidth=0.6)
    if linear:
        trend.plot(
            fitted, errors, color="#999999", alpha=float(np.clip(3000 / len(errors), 0.1, 0.8)), zorder=1, **dots
        )
        trend.errorbar(
            means["fitted"],
            means["error"],
            groups["error"].std(),
            color=blue,
            marker="o",
            markersize=2.5,
            elinewidth=0.7,
        )
        trend.set(xlabel=style.literal(f"Fitted value ({model_scale(fit)})"), ylabel="Standardised residual")
        normal = ndtri((np.arange(len(errors)) + 0.5) / len(errors))
        shape.axline((0, 0), slope=errors.std(), color="black", linewidth=0.6)
        shape.plot(normal, np.sort(errors), color=blue, **dots)
        shape.set(xlabel="Normal quantile", ylabel="Standardised residual")
    else:
        what = "probability" if fit.family == "binomial" else "count"
        trend.fill_between(means["fitted"], -2 / np.sqrt(sizes), 2 / np.sqrt(sizes), color="#DDDDDD", linewidth=0)
        trend.plot(means["fitted"], means["error"], "o", color=blue)
        trend.set(xlabel=f"Predicted {what}", ylabel="Mean Pearson residual")
        shape.axline((means["fitted"].mean(),) * 2, slope=1, color="black", linewidth=0.6)
        shape.plot(means["fitted"], means["fitted"] + means["raw"], "o", color=blue)
        shape.set(xlabel=f"Predicted {what}", ylabel="Observed mean")
    histogram.hist(errors, bins=2 * count + 5, color=blue)
    histogram.set(xlabel="Standardised residual" if linear else "Pearson residual", ylabel="Observations")
    style.entitle(trend, condition_of(fit).capitalize(), simulated=fit.simulated)
    return panels
