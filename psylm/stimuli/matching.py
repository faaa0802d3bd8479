"""Measures of items by region, and choosing the items that are best matched on them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from psylm.errors import PsylmError, suggestion, whole_number
from psylm.scoring.lexical import add_lexical
from psylm.stimuli.items import Text, between_item_sets, rows_of, split_texts
from psylm.tables.columns import as_names
from psylm.tables.words import provenance, require_columns

LEXICAL = ("length", "log_freq")
WHOLE = "*"
RESTARTS = 30
MOST_ITEMS = 100_000
MOST_CHOSEN = 1_000


def match_items(
    words: pd.DataFrame,
    items: int,
    *,
    on: str | Sequence[str] = LEXICAL,
    regions: str | Sequence[str] | None = None,
    language: str | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Choose, from one experiment's pool, the items whose conditions are best matched.

    Each measure is standardised in each region. The choice minimises the variance of its mean across conditions,
    plus the mismatch that could hide behind equal means: differences within single items and, for a between-item
    factor, differences in spread. The search exchanges items until no exchange helps, from several random starts.

    Args:
        words: The pool, as a word table.
        items: How many to keep. The levels of a between-item factor get equal shares.
        on: Numeric columns. `length` and `log_freq` are computed if absent. Length and surprisal are summed over
            a region's words, and any other measure is averaged.
        regions: Where to match, with "*" for the whole text. By default the design's critical regions or, if it
            names none, the whole text.
        language: For `log_freq`, as in `add_lexical`. By default the template's.
        seed: Fixes the random starts.

    Returns:
        The rows of the chosen items, which keep their numbers.

    Examples:
        >>> pool = psylm.build("relative_clauses", items=40)
        >>> match_items(pool, 24).item.nunique()
        24
    """
    items, seed = whole_number("items", items, 1), whole_number("seed", seed, 0)
    texts, rows = split_texts(words, "match_items")
    (experiment, sets), *others = between_item_sets(texts).items()
    if others:
        raise PsylmError(f"match_items takes one experiment, and this table has {experiment!r} and {others[0][0]!r}.")
    _check_sizes(items, sets)
    design = provenance(words).get("design", {}).get(experiment, {})
    places = as_names(regions) or design.get("critical") or [WHOLE]
    values = measure(words, texts, rows, as_names(on), places, language or recorded_language(design))
    for (name, region), column in values.items():
        if column.hasnans:
            text = texts[column.isna().argmax()]
            raise PsylmError(
                f"Item {text.item}, condition {text.condition} has no {name} in region {region!r}. Fill it in, "
                "drop the item, or match on regions that every condition has."
            )

    features, costs = _features(values.to_numpy(), sets, items // len(sets))
    pool = [item for members in sets for item in members]
    levels = np.repeat(np.arange(len(sets)), [len(members) for members in sets])
    rng = np.random.default_rng(seed)
    _, chosen = min(_descend(features, costs, levels, items // len(sets), rng) for _ in range(RESTARTS))
    return words.iloc[np.sort(rows_of([text for place in chosen for text in pool[place]], rows))]


def recorded_language(design: Mapping[str, Any]) -> str | None:
    """A design's language, if there are frequencies for it."""
    code = re.split("[-_]", design.get("language", ""))[0].lower()
    with suppress(PsylmError):
        add_lexical(pd.DataFrame({"word": ["a"]}), columns="log_freq", language=code)
        return code
    return None


def measure(
    words: pd.DataFrame,
    texts: Sequence[Text],
    rows: np.ndarray,
    names: Sequence[str],
    regions: Sequence[str],
    language: str | None,
) -> pd.DataFrame:
    """A row for each text and a column for each (measure, region), missing where a word lacks it or there is none."""
    if not names:
        raise PsylmError("Name at least one measure to match on, such as length.")
    for name in names:
        if name not in (*LEXICAL, *words):
            raise PsylmError(f"There is no column {name!r} to match on. {suggestion(name, [*LEXICAL, *words])}")
    if "log_freq" in names and "log_freq" not in words and language is None:
        raise PsylmError('Frequencies depend on the language, which these items do not record. Give language="en".')
    table = words.take(rows_of(texts, rows)).reset_index(drop=True)
    if absent := [name for name in LEXICAL if name in names and name not in table]:
        table = add_lexical(table, columns=absent, language=language or "en")
    require_columns(table, ["region"] if set(regions) != {WHOLE} else [], "Matching by region")
    owners = pd.Series(np.arange(len(texts)).repeat([text.length for text in texts]))
    columns = {}
    for region in regions:
        inside = owners >= 0 if region == WHOLE else table["region"] == region
        if not inside.any():
            raise PsylmError(f"There is no region {region!r}. {suggestion(region, table['region'].dropna().unique())}")
        for name in names:
            if not pd.api.types.is_numeric_dtype(table[name]):
                raise PsylmError(f"The column {name!r} does not hold numbers, so items cannot be matched on it.")
            values = table[name][inside].astype(float).replace([np.inf, -np.inf], np.nan).groupby(owners[inside])
            adds_up = name == "length" or name.startswith("surprisal")
            columns[name, region] = values.sum(skipna=False) if adds_up else values.mean(skipna=False)
    return pd.DataFrame(columns, index=range(len(texts)))


def _check_sizes(items: int, sets: list[list[list[Text]]]) -> None:
    smallest = min(sets, key=len)
    if items > MOST_CHOSEN or sum(map(len, sets)) > MOST_ITEMS:
        raise PsylmError(f"match_items chooses at most {MOST_CHOSEN:,} items from at most {MOST_ITEMS:,}.")
    if sum(len(members[0]) for members in sets) < 2:
        raise PsylmError("These items have one condition, so there is nothing to match.")
    if items % len(sets):
        raise PsylmError(
            f"{items} items cannot be shared equally by {len(sets)} between-item levels. Ask for a multiple."
        )
    if items > len(smallest) * len(sets):
        raise PsylmError(
            f"The pool has only {len(smallest)} items with condition {smallest[0][0].condition!r}. "
            f"Ask for at most {len(smallest) * len(sets)}, or enlarge the pool."
        )


def _features(values: np.ndarray, sets: list[list[list[Text]]], share: int) -> tuple[np.ndarray, np.ndarray]:
    """For each item, a vector and a cost. A choice's mismatch is its vectors' squared sum, plus its costs."""
    spread = values.std(axis=0)
    scores = (values - values.mean(axis=0)) / np.where(spread > 1e-9, spread, np.inf)
    # Half a squared z-score changes about as fast as the standard deviation does.
    moments = np.hstack([scores, scores**2 / 2]) if len(sets) > 1 else scores
    conditions = sum(len(members[0]) for members in sets)
    vectors, costs, first = [], [], 0
    for members in sets:
        numbers = np.array([[text.number for text in item] for item in members])
        cells = np.zeros((len(members), conditions, moments.shape[1]))
        cells[:, first : first + numbers.shape[1]] = moments[numbers] / share
        first += numbers.shape[1]
        vectors.append((cells - cells.mean(axis=1, keepdims=True)).reshape(len(members), -1) / np.sqrt(conditions))
        costs.append(scores[numbers].var(axis=1).sum(axis=1) / (share * len(sets)) ** 2)
    return np.vstack(vectors), np.concatenate(costs)


def _descend(
    features: np.ndarray, costs: np.ndarray, levels: np.ndarray, share: int, rng: np.random.Generator
) -> tuple[float, list[int]]:
    """From a random choice, exchange each item for the best other of its level until that helps no more."""
    chosen = np.concatenate([rng.permutation(np.flatnonzero(levels == level))[:share] for level in np.unique(levels)])
    free = ~np.isin(np.arange(len(levels)), chosen)
    own = (features**2).sum(axis=1) + costs
    total, improved = features[chosen].sum(axis=0), True
    while improved:
        improved = False
        for place, item in enumerate(chosen):
            rest = total - features[item]
            mismatch = own + features @ (2 * rest)
            best = np.where(free & (levels == levels[item]), mismatch, np.inf).argmin()
            if free[best] and levels[best] == levels[item] and mismatch[best] < mismatch[item] - 1e-9 * own.max():
                chosen[place], free[item], free[best] = best, True, False
                total, improved = rest + features[best], True
    return round(float(total @ total + costs[chosen].sum()), 12), sorted(chosen.tolist())
