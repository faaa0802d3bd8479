"""Effects as readers show them: from their times, or as a paper states them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from psylm.analysis.models import lmer
from psylm.errors import PsylmError, listing
from psylm.mixed.inference import wald_tests
from psylm.tables.aggregation import by_region
from psylm.tables.columns import numbers, ratio
from psylm.tables.words import key_text, require_columns, trial_keys

CELL = ["construction", "region"]
OBSERVED = ["observed", "observed_low", "observed_high"]
Pair = tuple[str, str]


def item_names(table: pd.DataFrame, pair: Pair, name: str) -> tuple[np.ndarray, pd.Series]:
    """Which rows are in a construction's conditions, and each row's item."""
    inside = key_text(table["condition"]).isin(pair).to_numpy()
    if "experiment" in table and table["experiment"][inside].nunique() > 1:
        raise PsylmError(f"The conditions of {name!r} occur in several experiments. Give predict_effects one of them.")
    return inside, key_text(table["item"])


def with_interval(name: str, estimate: Any, margin: Any) -> dict[str, Any]:
    """A column and the two of its interval."""
    return {name: estimate, f"{name}_low": estimate - margin, f"{name}_high": estimate + margin}


def observed_effects(
    observed: pd.DataFrame | None,
    effects: pd.DataFrame,
    pairs: Mapping[str, Pair],
    regions: list[str] | None,
    spillover: int,
    response: str,
    level: float,
    notes: list[str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The observed effects by construction and region, and by item too."""
    means: list[dict[str, Any]] = []
    items = [pd.DataFrame(columns=[*CELL, "item", *OBSERVED])]
    if isinstance(observed, pd.DataFrame) and "observed" in observed:
        means = _stated(observed, effects)
    elif observed is not None:
        require_columns(observed, [response, "item", "condition", "region"], "predict_effects, in the observed times,")
        if "position" in observed and "n_words" not in observed:
            present = [name for name in regions or () if name in set(key_text(observed["region"]))]
            columns = [*trial_keys(observed), "position", "region", response]
            observed = by_region(observed[columns], spillover=spillover, regions=present or None, sums=[response])
        times, labels = numbers(observed, response, "predict_effects"), key_text(observed["region"])
        for name, region in zip(effects["construction"], effects["region"], strict=True):
            inside, item = item_names(observed, pairs[name], name)
            is_effect = (key_text(observed["condition"]) == pairs[name][0]).to_numpy()
            trials = pd.DataFrame(
                {"item": item, "subject": observed.get("subject", 1), "x": is_effect - 0.5, "y": times}
            )
            trials = trials[inside & (labels == region).to_numpy()].dropna()
            if trials["x"].nunique() == 2:
                cell = {"construction": name, "region": region}
                items.append(_item_effects(trials, level).assign(**cell))
                try:
                    means.append(cell | _mean_effect(trials, level))
                except PsylmError as error:
                    notes.append(f"The observed effect of {name} at {region} could not be estimated: {error}")
        if len(items) == 1:
            raise PsylmError("The observed times have none of the constructions' conditions in these regions.")
    tables = pd.DataFrame(means, columns=[*CELL, *OBSERVED]), pd.concat(items[1:] or items)
    return tables[0].astype(dict.fromkeys(OBSERVED, float)), tables[1].astype(dict.fromkeys(OBSERVED, float))


def _stated(observed: pd.DataFrame, effects: pd.DataFrame) -> list[Any]:
    require_columns(observed, CELL, "predict_effects, in the observed effects,")
    table = pd.DataFrame({key: key_text(observed[key]) for key in CELL})
    if table.duplicated().any():
        raise PsylmError("The observed effects need one row for each construction and region.")
    if table.merge(effects[CELL]).empty:
        raise PsylmError(
            f"No observed effect is for a predicted construction ({listing(effects['construction'].unique())}) and "
            f"region ({listing(effects['region'].unique())}). Name them alike."
        )
    values = {name: numbers(observed, name, "predict_effects") for name in OBSERVED if name in observed}
    return table.assign(**values).to_dict("records")


def _mean_effect(trials: pd.DataFrame, level: float) -> dict[str, Any]:
    """A mixed model with an intercept and, where the design repeats the cells, a slope for subjects and items."""
    terms = ["x"]
    for group in ("subject", "item"):
        levels, cells = trials[group].nunique(), len(trials[[group, "x"]].drop_duplicates())
        if 1 < levels < len(trials):
            terms.append(f"(1 + x || {group})" if levels < cells < len(trials) else f"(1 | {group})")
    tests = wald_tests(lmer(f"y ~ {' + '.join(terms)}", trials).estimates, np.array([[0.0, 1.0]]), level)
    return with_interval("observed", tests["estimate"][0], tests["conf_high"][0] - tests["estimate"][0])


def _item_effects(trials: pd.DataFrame, level: float) -> pd.DataFrame:
    """Differences of plain means with Welch's interval: an item's conditions are read by different people."""
    cells = trials.groupby(["item", "x"])["y"].agg(["mean", "var", "size"]).unstack("x")
    variances, sizes = (cells["var"] / cells["size"]).to_numpy(), cells["size"].to_numpy(float)
    df = ratio(variances.sum(axis=1) ** 2, ratio(variances**2, sizes - 1).sum(axis=1))
    margin = special.stdtrit(df, (1 + level) / 2) * np.sqrt(variances.sum(axis=1))
    return pd.DataFrame(with_interval("observed", cells["mean"][0.5] - cells["mean"][-0.5], margin)).reset_index()
