"""People against models: item by item, effect by effect, and in predictive power."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from psylm.analysis.correlations import Correlations
from psylm.analysis.effects import PredictedEffects
from psylm.analysis.predictive import PredictivePower
from psylm.errors import PsylmError, suggestion
from psylm.plots import style
from psylm.plots.labels import Labels, quantity, renamed

MOST_GROUPS = 8


@style.styled()
def by_item(
    result: Correlations | PredictedEffects,
    *,
    model: str | None = None,
    region: str | None = None,
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the human measure against a model's value, with a point for each item.

    Args:
        result: From `correlate`: the means, with the least-squares line and the correlation. Or from
            `predict_effects`: each item's observed and predicted effect, with the line on which they would be equal.
        model: For `correlate`, the model to show. By default the first.
        region: For `predict_effects`, the region to show. By default the first.
        labels: Names to print in place of columns, conditions and constructions.
        ax: Where to draw.
    """
    if isinstance(result, Correlations):
        human, model = result.method["human"], _chosen("model", model, result.method["models"])
        table, x, y, group = result.items, model, human, "condition"
        names = [quantity(name, result.provenance, labels).heading for name in (x, y)]
        r = result.correlations.set_index("model").loc[model, "estimate"]
        kind = "Partial " * bool(result.method["controls"]) + ("ρ" if result.method["method"] == "spearman" else "r")
        title = f"{kind} = {r:z.2f}".replace("0.", ".").replace("-", "−")
    elif isinstance(result, PredictedEffects):
        region = _chosen("region", region, list(result.items["region"].unique()))
        table, x, y, group = result.items[result.items["region"] == region], "predicted", "observed", "construction"
        if table["observed"].isna().all():
            raise PsylmError("No item has an observed effect. Give predict_effects the experiment's reading times.")
        names, title = [f"{name} effect{_unit(result)}" for name in ("Predicted", "Observed")], renamed(region, labels)
    else:
        raise PsylmError(
            f"plots.by_item needs the result of correlate or predict_effects, not {type(result).__name__}."
        )

    ax, handles = style.axes(ax, height=3), {}
    apart = group in table and 1 < table[group].nunique() <= MOST_GROUPS
    groups = table.groupby(group, sort=False, observed=True) if apart else [("", table)]
    crowd = float(np.clip(300 / len(table), 0.15, 1))
    for (name, rows), look in zip(groups, style.series(), strict=False):
        dots: dict[str, Any] = look | {
            "linestyle": "none",
            "markersize": 1.5 + 2 * crowd,
            "markeredgewidth": 0.7 * crowd,
            "alpha": 0.3 + 0.6 * crowd,
        }
        handles[renamed(name, labels)] = ax.plot(rows[x], rows[y], rasterized=len(table) > 2000, **dots)[0]
    if isinstance(result, Correlations):
        ends = np.array([table[x].min(), table[x].max()])
        ax.plot(ends, np.polyval(np.polyfit(table[x], table[y], 1), ends), color="black")
    else:
        handles["observed = predicted"] = ax.axline((0, 0), slope=1, color="black", linewidth=0.8)
    ax.set(xlabel=style.literal(names[0]), ylabel=style.literal(names[1]))
    style.entitle(ax, title, simulated=result.simulated)
    if handles := {name: handle for name, handle in handles.items() if name}:
        style.legend(ax, list(handles.values()), handles)
    return ax


def _chosen(what: str, name: str | None, known: list[Any]) -> str:
    if name is not None and name not in known:
        raise PsylmError(f"The result has no {what} {name!r}. {suggestion(name, known)}")
    return known[0] if name is None else name


def _unit(result: PredictedEffects) -> str:
    unit = quantity(result.method["response"], result.provenance).unit
    return f" ({unit})" if unit else ""


@style.styled()
def effects(result: PredictedEffects, *, labels: Labels = None, ax: Axes | None = None) -> Axes:
    """Plot the predicted and the observed effect in each construction and region, with their intervals.

    Args:
        result: From `predict_effects`.
        labels: Names to print in place of constructions and regions.
        ax: Where to draw.
    """
    if not isinstance(result, PredictedEffects):
        raise PsylmError(f"plots.effects needs the result of predict_effects, not {type(result).__name__}.")
    table = result.effects
    keys = ["construction", "region"] if table["construction"].nunique() > 1 else ["region"]
    rows = [", ".join(renamed(part, labels) for part in cell) for cell in table[keys].to_numpy()]
    points = [
        style.Point(row, kind, *values)
        for kind in ("observed", "predicted")
        for row, values in zip(rows, table[[kind, f"{kind}_low", f"{kind}_high"]].to_numpy(float), strict=True)
    ]
    title = renamed(table["construction"].iloc[0], labels) if len(keys) == 1 else ""
    heading = f"Effect{_unit(result)}, {100 * result.method['level']:g}% CI"
    return style.forest(points, heading, title, result.simulated, ax)


@style.styled()
def gains(result: PredictivePower, *, labels: Labels = None, ax: Axes | None = None) -> Axes:
    """Plot each model's held-out gain in log-likelihood, with its 95% interval.

    Args:
        result: From `predictive_power`.
        labels: Names to print in place of models.
        ax: Where to draw.
    """
    if not isinstance(result, PredictivePower):
        raise PsylmError(f"plots.gains needs the result of predictive_power, not {type(result).__name__}.")
    table, several = result.gains, result.gains["shape"].nunique() > 1
    points = [
        style.Point(renamed(model, labels), shape if several else "", *values)
        for model, shape, *values in table[["model", "shape", "gain", "conf_low", "conf_high"]].to_numpy()
    ]
    return style.forest(points, "Held-out gain (nats per word), 95% CI", "", result.method["simulated"], ax)
