"""Stated effects: from "60 ms at the verb of object relatives" to what each word receives."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from psylm.errors import PsylmError, listing, suggestion
from psylm.humans.lags import earlier_rows
from psylm.humans.responses import factor_columns
from psylm.tables.columns import numbers
from psylm.tables.words import group_codes, key_text, require_columns, trial_keys

Milliseconds = Annotated[float, Field(ge=0)]
SUBJECT_SHARE, ITEM_SHARE = 0.5, 0.25  # of an effect's size, as its default SDs


class _Statement(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    size: float
    subject_sd: Milliseconds | None = None
    item_sd: Milliseconds | None = None
    spillover: tuple[float, ...] | None = None


@dataclass(frozen=True)
class Effect:
    """An effect in ms, its SDs over subjects and items, and the multiple of it that each row of the lists gets."""

    size: float
    subject_sd: float
    item_sd: float
    spillover: tuple[float, ...]
    exposure: np.ndarray

    def record(self) -> dict[str, Any]:
        """The effect as it could be stated, in plain data."""
        return {
            "size": self.size,
            "subject_sd": self.subject_sd,
            "item_sd": self.item_sd,
            "spillover": [*self.spillover],
        }


def plant(lists: pd.DataFrame, name: str, stated: float | Mapping[str, Any], spillover: Sequence[float]) -> Effect:
    """Work out one entry of `simulate`'s effects, which is named by a numeric column or as region[level]."""
    try:
        given = stated if isinstance(stated, Mapping) else {"size": stated}
        effect = _Statement.model_validate({"spillover": spillover, **given})
    except ValidationError as error:
        first = error.errors()[0]
        raise PsylmError(
            f"In the effect {name!r}, {first['loc'][0]!r} is wrong: {first['msg']}. An effect is a number of ms, or a "
            "mapping with size and any of subject_sd, item_sd and spillover (a list of shares)."
        ) from error
    shares = effect.spillover or ()
    trials = [key for key in ("list", *trial_keys(lists)) if key in lists]
    cell = None if name in lists else re.fullmatch(r"\s*(.+?)\s*\[(.+)\]\s*", str(name))
    exposure, source = _at_region(lists, cell[1], cell[2], trials) if cell else _of_column(lists, name)
    if shares:
        for share, rows in zip(shares, earlier_rows(lists, trials, len(shares), "simulate"), strict=True):
            exposure = exposure + share * np.where(rows >= 0, source[rows], 0)
    return Effect(
        size=effect.size,
        subject_sd=SUBJECT_SHARE * abs(effect.size) if effect.subject_sd is None else effect.subject_sd,
        item_sd=ITEM_SHARE * abs(effect.size) if effect.item_sd is None else effect.item_sd,
        spillover=shares,
        exposure=exposure,
    )


def _of_column(lists: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A numeric column, centred so that it leaves the mean time alone. A missing value counts as average."""
    if name not in lists:
        raise PsylmError(
            f"The effect {name!r} is neither a column of the lists nor of the form region[level]. "
            f"{suggestion(name, lists.select_dtypes('number'))}"
        )
    if not pd.api.types.is_numeric_dtype(lists[name]):
        level = next(iter(lists[name].dropna()), "level")
        raise PsylmError(f"{name!r} is not numeric. State the effect of one of its levels, as in '*[{name}={level}]'.")
    values = numbers(lists, name, "simulate")
    if np.isnan(values).all():
        raise PsylmError(f"The column {name!r} is empty, so it can have no effect.")
    centred = np.nan_to_num(values - np.nanmean(values))
    return centred, centred


def _at_region(lists: pd.DataFrame, region: str, levels: str, trials: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Equal shares for a region's words, and a mark on its last word, from which the whole effect spills over."""
    chosen = select_levels(lists, levels)
    if region != "*":
        require_columns(lists, ["region"], f"The effect at {region!r}")
        regions = key_text(lists["region"])
        if not (inside := chosen & (regions == region).to_numpy()).any():
            raise PsylmError(f"No region {region!r} in [{levels}]. {suggestion(region, regions[chosen].unique())}")
        chosen = inside
    trial, positions = group_codes(lists, trials), numbers(lists, "position", "simulate")
    last = np.full(trial.max() + 1, -np.inf)
    np.maximum.at(last, trial[chosen], positions[chosen])
    return chosen / np.maximum(np.bincount(trial, chosen), 1)[trial], (positions == last[trial]).astype(float)


def select_levels(lists: pd.DataFrame, levels: str) -> np.ndarray:
    """The rows that have all of these levels: "object", "object, animate", "head=plural" or "*" for every row."""
    factors = [name for name in ("experiment", "condition") if name in lists] + factor_columns(lists)
    chosen = np.ones(len(lists), dtype=bool)
    for part in str(levels).split(","):
        factor, _, level = (piece.strip() for piece in part.rpartition("="))
        if level == "*":
            continue
        if factor:
            require_columns(lists, [factor], f"The level {part.strip()!r}")
        columns = {name: key_text(lists[name]) for name in ([factor] if factor else factors)}
        found = {name: rows for name, column in columns.items() if (rows := (column == level).to_numpy()).any()}
        if not found:
            known = [value for column in columns.values() for value in column.unique() if value]
            raise PsylmError(f"The lists have no condition or level {level!r}. {suggestion(level, known)}")
        rows, *others = found.values()
        if any((rows != other).any() for other in others):
            raise PsylmError(f"{level!r} is a level of {listing(found)}. Say which, as in '{list(found)[-1]}={level}'.")
        chosen &= rows
    if not chosen.any():
        raise PsylmError(f"No row of the lists has all of the levels {levels!r}.")
    return chosen
