"""A measure across a sentence's regions or words, with an example sentence beneath."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from psylm.errors import PsylmError, check_option, listing, suggestion, warn
from psylm.humans.means import condition_means
from psylm.plots import style
from psylm.plots.labels import Labels, quantity, renamed
from psylm.tables.aggregation import by_region
from psylm.tables.columns import as_names
from psylm.tables.words import key_text, provenance, require_columns, text_keys, trial_keys

MOST_CONDITIONS = 16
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
    data = _one_experiment(data, experiment).reset_index(drop=True)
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
    longest = max((len(word) for own in sentences.values() for text in own.texts for word in text.split()), default=0)
    width = style.COLUMN if len(order) * max(longest, 4) <= 48 and names.nunique() <= 4 else style.PAGE
    own_figure, ax = ax is None, style.axes(ax, width)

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
    depth = _name_places(ax, headings)
    if sentences.keys() & looks.keys():
        depth = _print_examples(ax, sentences, looks, depth)
    made = provenance(data).get("columns", {}).get(response, {})
    style.entitle(ax, made.get("model", ""), simulated="simulated" in means and "model" not in made)
    if len(looks) > 1:
        depth += style.legend(ax, handles, looks)
    if own_figure:
        ax.figure.set_figheight(2.25 + depth / 72)  # type: ignore[union-attr]
    return ax


@style.styled()
def regions_beside(
    data: pd.DataFrame,
    responses: Sequence[str] = ("rt", "surprisal"),
    *,
    arrange: Literal["auto", "row", "column"] = "auto",
    axes: Sequence[Axes] | None = None,
    **options: Any,
) -> list[Axes]:
    """Plot reading times and surprisal, or any other columns, by region in neighbouring panels.

    A column that a language model made is averaged over items, each word counting once.

    Args:
        data: Human data joined to scored words.
        responses: A column for each panel.
        arrange: "auto" puts the panels in a row, unless the example sentence needs the page's whole width.
        axes: Axes for each panel.
        **options: Those of `regions`.
    """
    check_option("arrange", arrange, ("auto", "row", "column"))
    responses = as_names(responses) or ["rt"]
    require_columns(data, responses, "plots.regions_beside")
    record, tables = provenance(data).get("columns", {}), []
    for name in responses:
        of_words = "model" in record.get(name, {}) or name.startswith("surprisal")
        keys = [*text_keys(data), "position" if "position" in data else "region"]
        words = data.drop_duplicates(keys).drop(columns=["subject", "trial", "list", "simulated"], errors="ignore")
        tables.append(words if of_words else data)
    if axes is None:
        trial: Any = regions(tables[0], responses[0], **options).figure
        width, height = trial.get_size_inches()
        pyplot.close(trial)
        stacked = arrange == "column" or (arrange == "auto" and width > style.COLUMN)
        axes = style.several(None, len(tables), 1 if stacked else len(tables), width if stacked else style.PAGE, height)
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


class _Example(NamedTuple):
    """A condition's words in each place, and its whole sentence if the places are read in another order."""

    texts: list[str]
    reordered: str


def _examples(
    data: pd.DataFrame, by: str, compared: list[str], order: pd.Index, example: object, labels: Labels
) -> dict[str, _Example]:
    """One item's words, for each condition."""
    if example is False or example is None or not {"word", "item"} <= set(data):
        return {}
    words = data.drop_duplicates([*text_keys(data), "position" if "position" in data else by]).dropna(subset=compared)
    words = words.sort_values([name for name in ("item", "position") if name in data], kind="stable")
    words = words.reset_index(drop=True)
    names, items = _condition_names(words, compared, labels), key_text(words["item"])
    item = names.groupby(items, sort=False).nunique().idxmax() if example is True else renamed(example, None)
    if item not in set(items):
        raise PsylmError(f"The table has no item {item!r}. {suggestion(item, items.unique())}")
    sentences = {}
    for name, own in words[items == item].groupby(names, sort=False):
        if "condition" in own:  # a pooled condition has several sentences
            own = own[key_text(own["condition"]) == key_text(own["condition"]).iloc[0]]
        joined = key_text(own["word"]).groupby(key_text(own[by]), sort=False).agg(" ".join)
        shown = joined[joined.index.isin(order)]
        reordered = len(shown) == len(joined) and (np.diff(order.get_indexer(shown.index)) < 0).any()
        sentences[name] = _Example(list(joined.reindex(order, fill_value="")), " ".join(shown) if reordered else "")
    if missing := style.missing_glyphs("".join(key_text(words["word"][items == item]))):
        warn(
            f"The example sentence is left out, because matplotlib's font lacks {listing(missing, 3)}. "
            'Add a font that has them to matplotlib.rcParams["font.family"], or pass example=False.'
        )
        return {}
    return sentences


def _name_places(ax: Axes, headings: list[str]) -> float:
    """Label the ticks, slanted if need be, and return the points that this takes up."""
    room = _room(ax, len(headings))
    if (size := _size(headings, room)) >= 6:
        names = [style.fitted(name, room, size) for name in headings]
        ax.set_xticks(range(len(names)), names, size=size)
        return 12 + 1.2 * size * max(name.count("\n") + 1 for name in names)
    ax.set_xticks(range(len(headings)), map(style.literal, headings), rotation=40, ha="right", rotation_mode="anchor")
    return 18 + 0.65 * max(style.extent(name, 7) for name in headings)


def _room(ax: Axes, places: int) -> float:
    """The points that one place's text may take up, which leaves a clear gap to its neighbours."""
    return max((style.room(ax) - 6) / places - 4, 1)


def _size(texts: Iterable[str], room: float) -> float:
    """The largest type, up to 7 points, in which every word fits."""
    return min([7, *(7 * room / max(style.extent(word, 7), 1) for text in texts for word in text.split())])


def _print_examples(ax: Axes, examples: dict[str, _Example], looks: dict[str, dict[str, Any]], depth: float) -> float:
    """A line of words for each condition, or one if they are the same, and return the points taken up so far."""
    examples = {name: examples[name] for name in looks if name in examples}
    lines = [example.texts for example in examples.values()]
    room = _room(ax, len(lines[0]))
    size, alike = max(_size(map(" ".join, lines), room), 5), all(line == lines[0] for line in lines)

    def write(texts: Sequence[str], name: str | None, whole: bool = False) -> float:
        wrapped = [style.fitted(text, _room(ax, 1) if whole else room, size) for text in texts]
        place: dict[str, Any] = {
            "xycoords": ("data", "axes fraction"),
            "textcoords": "offset points",
            "annotation_clip": False,
        }
        for x, text in enumerate(wrapped):
            for number, line in enumerate(text.splitlines()):  # line by line, so that neighbours share a baseline
                below = (0, -depth - size * (0.8 + 1.2 * number))
                ax.annotate(
                    line,
                    (x - 0.5 * whole, 0),
                    below,
                    ha="left" if whole else "center",
                    size=size,
                    style="italic",
                    **place,
                )
        if name is not None:
            shift = ScaledTranslation(-9 / 72, -(depth + size / 2) / 72, ax.figure.dpi_scale_trans)
            ax.add_artist(Line2D([0], [0], transform=ax.transAxes + shift, clip_on=False, **looks[name]))
        return 1.2 * size * max(text.count("\n") + 1 for text in wrapped) + 3

    for name, example in list(examples.items())[: 1 if alike else None]:
        depth += write(example.texts, None if alike else name)
    for name, example in examples.items():
        if example.reordered:
            depth += write([f"Read in the order: {example.reordered}"], name, whole=True)
    return depth
