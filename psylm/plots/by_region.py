"""A measure across a sentence's regions."""

import itertools

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes

from psylm.humans.means import condition_means

# Okabe and Ito's colours, with markers and dashes that keep the lines apart in grey.
STYLES = [("#0072B2", "o", "-"), ("#D55E00", "s", "--"), ("#009E73", "^", ":"), ("#CC79A7", "D", "-.")]


def regions(data: pd.DataFrame, response: str = "rt", *, ax: Axes | None = None) -> Axes:
    """Plot each condition's mean by region, with the intervals of `condition_means`.

    Args:
        data: One experiment's words or regions.
        response: The column to plot.
        ax: Where to draw; by default on a new figure.
    """
    ax = ax or pyplot.subplots(layout="constrained")[1]
    means = condition_means(data, response, by="region")
    order = pd.Index(means["region"].unique())
    conditions = means.groupby("condition", sort=False, observed=True)
    shifts = (np.arange(len(conditions)) - (len(conditions) - 1) / 2) * 0.08
    for (name, rows), shift, (colour, marker, dashes) in zip(conditions, shifts, itertools.cycle(STYLES), strict=False):
        rows = rows.assign(x=order.get_indexer(rows["region"]) + shift).sort_values("x")
        margin = rows["conf_high"] - rows["mean"]
        ax.errorbar(rows["x"], rows["mean"], margin, color=colour, marker=marker, ls=dashes, capsize=2, label=name)
    ax.set_xticks(range(len(order)), order, rotation=30, ha="right")
    ax.set_ylabel({"rt": "Reading time (ms)"}.get(response, response))
    ax.set_title("Simulated readers" if "simulated" in means else "")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax
