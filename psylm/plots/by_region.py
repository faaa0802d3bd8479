"""A measure across a sentence's regions or words, with an example sentence beneath."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from psylm.errors import PsylmError, check_option, listing, suggestion
from psylm.humans.means import condition_means
from psylm.humans.responses import as_names
from psylm.plots import style
from psylm.plots.labels import Labels, quantity, renamed
from psylm.tables.aggregation import by_region
from psylm.tables.words import key_text, provenance, require_columns, text_keys, trial_keys

MOST_CONDITIONS = 12
MOST_PLACES = 60


@style.styled()
def regions(
    data: pd.DataFrame,
    response: str = "rt",
    *,
    by: str | None = None,
    conditions: str | Sequence[str] | None = None,
    experiment: str | None = None,
    regions: Sequence[str] | None = None,
    per: str = "word",
    example: object = True,
    interval: str = "within",
    labels: Labels = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each condition's mean by region, with 95% within-subject intervals (Cousineau 2005; Morey 2008).

    Without subjects, as for surprisal, the intervals are within items. The regions stand in the first condition's
    order, and the example shows each condition's words under the regions that they belong to.

    Args:
        data: Words, or regions from `by_region`.
        response: The column to plot.
        by: "region" or "position". By default regions, if the table has any.
        conditions: The factors to compare, pooling over the others. By default `condition`.
        experiment: Which one to show, if there are several besides fillers and practice.
        regions: The regions or positions to show, in order.
        per: For a table of words: "word" plots the mean of a region's words, and "region" their sum.
        example: The item whose words to print. True takes the first that has every condition, False none.
        interval: "between" keeps the differences between subjects.
        labels: Names to print in place of columns, conditions and regions.
        ax: Where to draw. By default on a new figure, one column wide if that is enough.

    Examples:
        >>> data = psylm.simulate(psylm.make_lists(psylm.build("relative_clauses", items=8)), subjects=8)
        >>> psylm.plots.regions(data).get_ylabel()
        'Reading time per word (ms)'
    """
    require_columns(data, [response], "plots.regions")
    check_option("per", per, ("word", "region"))
    data = _one_experiment(data, experiment)
    by = by or ("region" if "region" in data and data["region"].notna().any() else "position")
    check_option("by", by, ("region", "position"))
    require_columns(data, [by], "plots.regions")
    placed = data[data[by].notna()]
    keys = [*trial_keys(data), by]
    pooled = "position" in data and len(placed[[*keys, "position"]].drop_duplicates()) > len(
        placed[keys].drop_duplicates()
    )
    values = by_region(data, sums=[response]) if pooled and per == "region" else data
    means = condition_means(values, response, by=by, conditions=conditions, interval=interval)  # type: ignore[arg-type]
    compared = as_names(conditions) or [name for name in ["condition"] if name in data]
    names = _condition_names(means, compared, labels)
    order = _order(key_text(means[by]), names, regions, by)
    if names.nunique() > MOST_CONDITIONS or len(order) > MOST_PLACES:
        raise PsylmError(
            f"One figure can show {MOST_CONDITIONS} conditions in {MOST_PLACES} places, not {names.nunique():,} in "
            f"{len(order):,}. Choose some with conditions= or regions=."
        )
    sentences = _examples(placed, by, compared, order, example, labels)
    headings = [renamed(place, labels) for place in order]
    longest = max((len(word) for words in sentences.values() for text in words for word in text.split()), default=0)
    width = style.COLUMN if len(order) * max(longest, 4) <= 48 else style.PAGE
    ax = style.axes(ax, width, 2.6 + 0.2 * len(sentences))

    handles, looks, x = (
        [],
        dict(zip(names.unique(), style.series(), strict=False)),
        order.get_indexer(key_text(means[by])),
    )
    for (name, look), shift in zip(looks.items(), style.offsets(len(looks)), strict=True):
        rows = means.assign(x=x)[(names == name) & (x >= 0)].sort_values("x")
        margin = rows["conf_high"] - rows["mean"]
        handles.append(ax.errorbar(rows["x"] + shift, rows["mean"], margin, elinewidth=0.7, **look)[0])
    measure = quantity(response, provenance(data), labels)
    heading = quantity(response, provenance(data), {response: f"{measure.name} per {per}"}) if pooled else measure
    ax.set(ylabel=style.literal(heading.heading), xlim=(-0.5, len(order) - 0.5))
    if by == "position" and not sentences:
        ax.set_xlabel("Word position")
    _label_places(ax, headings, {name: (looks[name], words) for name, words in sentences.items() if name in looks})
    made = provenance(data).get("columns", {}).get(response, {})
    style.entitle(ax, made.get("model", ""), simulated="simulated" in means and "model" not in made)
    if len(looks) > 1:
        style.legend(ax, handles, looks)
    return ax


@style.styled()
def regions_beside(
    data: pd.DataFrame,
    responses: Sequence[str] = ("rt", "surprisal"),
    *,
    axes: Sequence[Axes] | None = None,
    **options: Any,
) -> list[Axes]:
    """Plot reading times and surprisal, or any other columns, by region in neighbouring panels.

    A column that a language model made is averaged over items, each word counting once. The panels stand side by
    side, or one above the other where the example sentence needs the page's width.

    Args:
        data: Human data joined to scored words.
        responses: A column for each panel.
        axes: Axes for each panel.
        **options: Those of `regions`.
    """
    responses = as_names(responses)
    require_columns(data, responses, "plots.regions_beside")
    record, tables = provenance(data).get("columns", {}), []
    for name in responses:
        of_words = "model" in record.get(name, {}) or name.startswith("surprisal")
        keys = [*text_keys(data), "position" if "position" in data else "region"]
        words = data.drop_duplicates(keys).drop(columns=["subject", "trial", "list", "simulated"], errors="ignore")
        tables.append(words if of_words else data)
    if axes is None:
        width, height = regions(tables[0], responses[0], **options).figure.get_size_inches()  # type: ignore[union-attr]
        axes = style.several(None, len(tables), 1 if width > style.COLUMN else min(len(tables), 2), style.PAGE, height)
    panels = style.several(axes, len(tables), 1, 0, 0)
    return [regions(table, name, ax=ax, **options) for table, name, ax in zip(tables, responses, panels, strict=True)]


def _one_experiment(data: pd.DataFrame, experiment: str | None) -> pd.DataFrame:
    if "experiment" not in data and experiment is None:
        return data
    require_columns(data, ["experiment"], "experiment=")
    names = key_text(data["experiment"])
    known = list(names.unique())
    targets = [name for name in known if name not in ("filler", "practice")] or known
    if experiment is None and len(targets) > 1:
        raise PsylmError(f"The table has several experiments ({listing(targets)}). Choose one with experiment=.")
    if experiment is not None and experiment not in known:
        raise PsylmError(f"The table has no experiment {experiment!r}. {suggestion(experiment, known)}")
    return data[names.isin(targets if experiment is None else [experiment])]


def _condition_names(table: pd.DataFrame, compared: list[str], labels: Labels) -> pd.Series:
    names = [", ".join(renamed(level, labels) for level in cell) for cell in table[compared].to_numpy(object)]
    return pd.Series(names, table.index, dtype="str")


def _order(places: pd.Series, names: pd.Series, chosen: Sequence[str] | None, by: str) -> pd.Index:
    """The first condition's order. A place that it lacks follows its predecessor in the condition that has it."""
    order: list[str] = []
    for _, own in places.groupby(names, sort=False):
        after = 0
        for place in own:
            if place not in order:
                order.insert(after, place)
            after = order.index(place) + 1
    if chosen is None:
        return pd.Index(sorted(order, key=float) if by == "position" else order)
    wanted = key_text(pd.Series([chosen] if isinstance(chosen, str) else list(chosen))).unique()
    for place in wanted:
        if place not in order:
            raise PsylmError(f"The table has no {by} {place!r}. {suggestion(place, order)}")
    return pd.Index(wanted)


def _examples(
    data: pd.DataFrame, by: str, compared: list[str], order: pd.Index, example: object, labels: Labels
) -> dict[str, list[str]]:
    """For each condition, one item's words in each place."""
    if example is False or example is None or not {"word", "item"} <= set(data):
        return {}
    within = "position" if "position" in data else by
    words = data.drop_duplicates([*text_keys(data), within]).dropna(subset=compared)
    words = words.sort_values([name for name in ("item", "position") if name in data], kind="stable")
    names, items = _condition_names(words, compared, labels), key_text(words["item"])
    item = names.groupby(items, sort=False).nunique().idxmax() if example is True else renamed(example, None)
    if item not in set(items):
        raise PsylmError(f"The table has no item {item!r}. {suggestion(item, items.unique())}")
    sentences = {}
    for name, own in words[items == item].groupby(names, sort=False):
        if "condition" in own:  # a pooled condition has several sentences
            own = own[key_text(own["condition"]) == key_text(own["condition"]).iloc[0]]
        joined = key_text(own["word"]).groupby(key_text(own[by])).agg(" ".join)
        sentences[name] = list(joined.reindex(order, fill_value=""))
    return sentences


def _label_places(ax: Axes, headings: list[str], sentences: dict[str, tuple[dict[str, Any], list[str]]]) -> None:
    """The places' names and, beneath them, a line of the example for each condition, marked like its series."""
    size, figure = 7.0, ax.get_figure(root=True)
    spec: Any = ax.get_subplotspec()
    share = len(spec.colspan) / spec.get_gridspec().ncols if spec else ax.get_position().width
    room = (share * figure.get_figwidth() * 72 - 42) / len(headings)  # type: ignore[union-attr]
    longest = max((len(word) for _, texts in sentences.values() for text in texts for word in text.split()), default=1)
    size = float(np.clip(room / (0.56 * longest), 5, size))
    fitting = max(int(room / (0.56 * size)), 1)
    names = [
        textwrap.fill(name.replace("_", "_ "), max(int(room / 3.9), 1), break_long_words=False) for name in headings
    ]
    names = [name.replace("_ ", "_") for name in names]
    if slanted := max(len(line) for name in names for line in name.splitlines() or [""]) * 3.7 > room:
        ax.set_xticks(range(len(names)), map(style.literal, headings), rotation=40, ha="right", rotation_mode="anchor")
    else:
        ax.set_xticks(range(len(names)), map(style.literal, names))
    depth = 14 + (2.6 * max(map(len, headings)) + 4 if slanted else 8.4 * max(n.count("\n") + 1 for n in names))
    alike = len({tuple(texts) for _, texts in sentences.values()}) == 1
    place = {"xycoords": ("data", "axes fraction"), "textcoords": "offset points", "annotation_clip": False}
    for look, texts in list(sentences.values())[: 1 if alike else None]:
        wrapped = [textwrap.fill(text, fitting, break_long_words=False, break_on_hyphens=False) for text in texts]
        for x, text in enumerate(wrapped):
            ax.annotate(
                style.literal(text), (x, 0), (0, -depth), ha="center", va="top", size=size, style="italic", **place
            )  # type: ignore[arg-type]
        if not alike:
            shift = ScaledTranslation(-9 / 72, -(depth + size / 2) / 72, figure.dpi_scale_trans)  # type: ignore[union-attr]
            ax.add_artist(Line2D([0], [0], transform=ax.transAxes + shift, clip_on=False, **look))
        depth += 1.2 * size * max(text.count("\n") + 1 for text in wrapped) + 3
